//! One program or library, and everything that is read from it on demand.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use crate::dwarf::{DebugInfo, SourceFrame};
use crate::elf::Elf;
use crate::find::DebugSearch;
use crate::names::{Symbol, Table, TableBuilder, demangle};
use crate::source::Bytes;
use crate::unwind::UnwindTables;
use crate::{Arch, BuildId, Identity};

/// An ELF file and its debug data. Each table is loaded once, when it is first needed.
pub struct Binary {
    /// Unique in this process.
    pub(crate) id: u64,
    pub(crate) elf: Arc<Elf>,
    pub(crate) unwind: UnwindTables,
    path: PathBuf,
    search: DebugSearch,
    debug_file: OnceLock<Option<(Arc<Elf>, PathBuf)>>,
    symbols: OnceLock<Table>,
    plt_symbols: OnceLock<Table>,
    debug_info: OnceLock<Option<DebugInfo>>,
    code: OnceLock<Vec<(u64, u64, Bytes)>>,
}

impl Binary {
    /// Reads the headers and unwind tables of `file` at once, so that it may be overwritten
    /// afterwards. Debug files are looked for beside `path` and in the system's folders.
    pub fn from_file(file: File, path: &Path) -> io::Result<Binary> {
        Ok(Binary::new(Elf::from_file(file)?, path, DebugSearch::beside(path)).preloaded())
    }

    /// Another view of the same open file, whose unwind tables are read at once.
    pub fn preloaded(&self) -> Binary {
        let binary = Binary::new(Arc::clone(&self.elf), &self.path, self.search.clone());
        binary.unwind.preload(&binary.elf);
        binary
    }

    /// An image in memory, such as the vdso.
    pub fn from_bytes(bytes: Vec<u8>, name: &Path) -> io::Result<Binary> {
        Ok(Binary::new(
            Elf::from_bytes(bytes)?,
            name,
            DebugSearch::beside(name),
        ))
    }

    pub(crate) fn new(elf: impl Into<Arc<Elf>>, path: &Path, search: DebugSearch) -> Binary {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Binary {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            elf: elf.into(),
            unwind: UnwindTables::default(),
            path: path.to_owned(),
            search,
            debug_file: OnceLock::new(),
            symbols: OnceLock::new(),
            plt_symbols: OnceLock::new(),
            debug_info: OnceLock::new(),
            code: OnceLock::new(),
        }
    }

    /// The build ID and image of the vdso that the running kernel gave this process.
    pub fn own_vdso() -> Option<(BuildId, Vec<u8>)> {
        let maps = std::fs::read("/proc/self/maps").ok()?;
        // SAFETY: `getauxval` has no preconditions.
        let start = unsafe { libc::getauxval(libc::AT_SYSINFO_EHDR) } as usize;
        let size = String::from_utf8_lossy(&maps).lines().find_map(|line| {
            let (range, rest) = line.split_once(' ')?;
            let (from, to) = range.split_once('-')?;
            let [from, to] = [from, to].map(|text| usize::from_str_radix(text, 16).ok());
            (from? == start && rest.starts_with('r')).then_some(to?.checked_sub(start)?)
        })?;
        // SAFETY: the kernel says that this range is the vdso and is readable, and it stays
        // mapped and unchanged for the life of the process.
        let image = unsafe { std::slice::from_raw_parts(start as *const u8, size) }.to_vec();
        Some((Elf::from_bytes(image.clone()).ok()?.build_id()?, image))
    }

    /// The file that is being read, which may be a cached copy.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The separate debug file in use, if there is one.
    pub fn debug_path(&self) -> Option<&Path> {
        self.separate_debug_file().map(|(_, path)| path.as_path())
    }

    /// Its build ID, or else a hash, which takes reading all of it.
    pub fn identity(&self) -> io::Result<Identity> {
        self.elf.identity()
    }

    /// A hash of where its code lies in the file, which a build ID does not fix.
    pub fn layout(&self) -> u64 {
        self.elf.layout()
    }

    /// Whether the file has not been written to since it was opened.
    pub fn is_unchanged(&self) -> bool {
        self.elf.source.is_unchanged()
    }

    /// The descriptor that it holds, if any.
    pub fn open_file(&self) -> Option<&File> {
        self.elf.source.open_file()
    }

    pub fn arch(&self) -> Option<Arch> {
        self.elf.arch
    }

    pub fn is_64_bit(&self) -> bool {
        self.elf.is_64
    }

    /// The link-time address of a file offset.
    pub fn address_of(&self, offset: u64) -> Option<u64> {
        self.elf.address_of(offset)
    }

    /// The instructions from `offset` to the end of their segment.
    pub fn code(&self, offset: u64) -> Option<&[u8]> {
        let mut segments = self.code.get_or_init(|| self.elf.map_code()).iter();
        segments.find_map(|(start, _, bytes)| tail(bytes, offset.checked_sub(*start)?))
    }

    /// The same from a link-time address.
    pub fn code_at(&self, address: u64) -> Option<&[u8]> {
        let mut segments = self.code.get_or_init(|| self.elf.map_code()).iter();
        segments.find_map(|(_, start, bytes)| tail(bytes, address.checked_sub(*start)?))
    }

    pub fn symbol(&self, offset: u64) -> Option<Symbol<'_>> {
        let address = self.address_of(offset)?;
        Some(self.symbol_at(address)?.rebased(address, offset))
    }

    /// The functions that are running at `offset`, innermost first. All but the last were
    /// inlined. Empty without debug info.
    pub fn source_frames(&self, offset: u64) -> Vec<SourceFrame> {
        self.address_of(offset)
            .map(|address| self.source_frames_at(address))
            .unwrap_or_default()
    }

    /// The file and line of the innermost frame.
    pub fn source_line(&self, offset: u64) -> Option<(Arc<str>, u32)> {
        self.debug_info()?.line(self.address_of(offset)?)
    }

    pub(crate) fn symbol_at(&self, address: u64) -> Option<Symbol<'_>> {
        let symbols = self.symbols.get_or_init(|| self.load_symbols());
        symbols.find(address).or_else(|| {
            self.elf.plt_sections().find(|plt| plt.contains(address))?;
            self.plt_symbols
                .get_or_init(|| self.elf.plt_symbols(symbols))
                .find(address)
        })
    }

    pub(crate) fn source_frames_at(&self, address: u64) -> Vec<SourceFrame> {
        let mut frames = self
            .debug_info()
            .map(|it| it.frames(address))
            .unwrap_or_default();
        // Assembly has lines, but often no functions.
        if let Some(physical) = frames.last_mut().filter(|frame| frame.function.is_none()) {
            physical.function = self
                .symbol_at(address)
                .map(|it| demangle(it.raw_name).into());
        }
        frames
    }

    pub(crate) fn debug_elf(&self) -> Option<&Elf> {
        self.separate_debug_file().map(|(elf, _)| &**elf)
    }

    fn separate_debug_file(&self) -> Option<&(Arc<Elf>, PathBuf)> {
        let find = || {
            let is_complete = self.elf.has_dwarf() && self.elf.has_symtab();
            let (elf, path) = (!is_complete).then(|| self.search.debug_file(&self.elf))??;
            Some((Arc::new(elf), path))
        };
        self.debug_file.get_or_init(find).as_ref()
    }

    fn load_symbols(&self) -> Table {
        let mut table = TableBuilder::default();
        let mini_debug_info;
        let full = match self.debug_elf().filter(|debug| debug.has_symtab()) {
            Some(debug) => Some(debug),
            None if self.elf.has_symtab() => Some(&*self.elf),
            None => {
                mini_debug_info = self.elf.mini_debug_info();
                mini_debug_info.as_ref()
            }
        };
        if let Some((elf, symbols)) = full.and_then(|elf| Some((elf, elf.symtab()?))) {
            elf.add_symbols(symbols, &mut table);
        }
        if let Some(symbols) = self.elf.dynsym() {
            self.elf.add_symbols(symbols, &mut table);
        }
        table.finish()
    }

    fn debug_info(&self) -> Option<&DebugInfo> {
        let load = || {
            let (elf, path) = match self.elf.has_dwarf() {
                true => (&self.elf, &self.path),
                false => self.separate_debug_file().map(|(elf, path)| (elf, path))?,
            };
            DebugInfo::new(elf, path, &self.search)
        };
        self.debug_info.get_or_init(load).as_ref()
    }
}

fn tail(bytes: &[u8], skipped: u64) -> Option<&[u8]> {
    (bytes.get(usize::try_from(skipped).ok()?..)).filter(|rest| !rest.is_empty())
}

impl std::fmt::Debug for Binary {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.debug_tuple("Binary").field(&self.path).finish()
    }
}
