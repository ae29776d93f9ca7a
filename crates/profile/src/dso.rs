//! The files and other sources of code in a recording, each loaded at most once.

use std::io::Cursor;
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use corescope_files::name_from_bytes;
use corescope_perfdata::{CpuMode, JitProcess};
use corescope_symbols::{
    Binary, CodeMapping, Identity, JitCode, JitDump, JitMap, Kernel, SourceFrame, Symbol,
};
use rustc_hash::FxHashMap;

use crate::binaries::Loader;
use crate::frame::Frame;
use crate::jit_files::JitFiles;
use crate::stored_symbols::{StoredNames, StoredSymbols};

const REUSED: &str = "its memory held several functions, and the times of the samples cannot be compared with \
                      the jitdump's; record with -k monotonic, and have the runtime use that clock";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DsoId(u32);

impl DsoId {
    /// Addresses that nothing is known to map.
    pub const UNKNOWN: Self = Self(0);
    pub const TRUNCATED: Self = Self(1);
    pub const REMAINDER: Self = Self(2);
    pub const SKIPPED: Self = Self(3);

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum DsoKind {
    /// A program, a library or the vdso.
    File,
    /// The vdso of a 32-bit process, which a recording may not tell from that of the others.
    NarrowVdso,
    /// Anonymous code, which the process may describe in a file of its own.
    Jit {
        pid: u32,
        /// Tells apart the programs that had this PID.
        process: Option<JitProcess>,
    },
    /// One function that the jitdump at its path announced. Without a name, memory that had several.
    Dumped {
        pid: u32,
        function: Option<(Range<u64>, Arc<[u8]>)>,
    },
    /// With a symbol and its recorded address, to undo address randomisation.
    Kernel {
        reference: Option<(String, u64)>,
    },
    Module,
    /// One function that the kernel made, such as a BPF program, named by its path.
    Generated {
        start: u64,
        size: u64,
    },
    /// Memory without symbols.
    Nameless,
}

enum Contents {
    Binary(Box<Binary>),
    Jit(JitMap),
    /// The recording's copy of a map.
    CopiedJit {
        map: JitMap,
        /// The entries that reuse memory, which hold from their times on.
        reused: Vec<JitCode>,
        /// The map as it is now, for what the runtime had yet to write.
        later: OnceLock<Option<JitMap>>,
    },
    /// The recording's own names, in place of a binary.
    Stored(StoredNames),
}

pub struct Dso {
    pub id: DsoId,
    pub kind: DsoKind,
    /// As recorded.
    pub path: Vec<u8>,
    /// As `report` prints it.
    pub short_name: Arc<str>,
    pub identity: Identity,
    /// See [`Binary::layout`].
    pub layout: Option<u64>,
    /// The first process that mapped it.
    pub pid: u32,
    /// The frame offset at which its first mapping of code begins.
    pub(crate) first_mapped: OnceLock<u64>,
    /// That mapping, if it was a process's.
    pub first_code: OnceLock<CodeMapping>,
    /// A time of the records by which it had been mapped.
    pub(crate) mapped_by: OnceLock<u64>,
    /// For anonymous code: why the process's jitdump does not name it.
    dump_failure: OnceLock<String>,
    contents: OnceLock<Result<Contents, String>>,
}

impl Dso {
    fn new(id: DsoId, (kind, path, identity, layout): DsoKey, pid: u32) -> Self {
        let text = name_from_bytes(&path);
        let file_name = text.rsplit('/').next().unwrap_or_default();
        let short_name = match (&kind, file_name.split_once(".ko")) {
            (DsoKind::Jit { pid, .. } | DsoKind::Dumped { pid, .. }, _) => {
                format!("[JIT] tid {pid}").into()
            }
            (DsoKind::Module, Some((module, _))) => {
                format!("[{}]", module.replace('-', "_")).into()
            }
            (DsoKind::Kernel { .. }, _) if text.contains("vmlinux") => "[kernel.vmlinux]".into(),
            _ => file_name.into(),
        };
        Self {
            id,
            kind,
            path,
            short_name,
            identity,
            layout,
            pid,
            first_mapped: OnceLock::new(),
            first_code: OnceLock::new(),
            mapped_by: OnceLock::new(),
            dump_failure: OnceLock::new(),
            contents: OnceLock::new(),
        }
    }
}

/// With its path and its layout.
type DsoKey = (DsoKind, Vec<u8>, Identity, Option<u64>);

#[derive(Default)]
struct Ids {
    by_key: FxHashMap<DsoKey, DsoId>,
    /// Those that [`Dsos::retain`] has freed.
    vacant: Vec<DsoId>,
}

/// Every [`Dso`] so far. One thread adds to it while the others read.
pub struct Dsos {
    dsos: boxcar::Vec<OnceLock<Dso>>,
    ids: Mutex<Ids>,
    loader: Box<dyn Loader>,
    pub(crate) stored: StoredSymbols,
    pub(crate) jit_files: OnceLock<JitFiles>,
    /// The kernel's symbols also cover its modules.
    kernel_dso: OnceLock<DsoId>,
    kernel: OnceLock<Result<Kernel, String>>,
    kernel_memory: OnceLock<Option<Binary>>,
}

impl std::ops::Index<DsoId> for Dsos {
    type Output = Dso;

    #[inline]
    fn index(&self, id: DsoId) -> &Dso {
        (self.dsos[id.index()].get()).expect("a DSO is freed only when nothing refers to it")
    }
}

impl Dsos {
    pub fn new(loader: Box<dyn Loader>) -> Self {
        let nameless = |id, name: &[u8]| {
            let key = (DsoKind::Nameless, name.to_vec(), Identity::Unknown, None);
            OnceLock::from(Dso::new(id, key, 0))
        };
        let dsos = [
            nameless(DsoId::UNKNOWN, b"[unknown]"),
            nameless(DsoId::TRUNCATED, b"[truncated]"),
            nameless(DsoId::REMAINDER, b"[after the last sample]"),
            nameless(DsoId::SKIPPED, b"[skipped]"),
        ]
        .into_iter()
        .collect();
        Self {
            dsos,
            ids: Mutex::default(),
            loader,
            stored: StoredSymbols::default(),
            jit_files: OnceLock::new(),
            kernel_dso: OnceLock::new(),
            kernel: OnceLock::new(),
            kernel_memory: OnceLock::new(),
        }
    }

    pub(crate) fn with_stored(self, stored: StoredSymbols) -> Self {
        Self { stored, ..self }
    }

    /// Each pass over a recording gets the same ID for the same code.
    pub(crate) fn intern(&self, kind: DsoKind, path: &[u8], identity: Identity, pid: u32) -> DsoId {
        self.intern_key((kind, path.to_vec(), identity, None), pid)
    }

    pub(crate) fn intern_key(&self, key: DsoKey, pid: u32) -> DsoId {
        let mut ids = self.ids.lock().unwrap_or_else(PoisonError::into_inner);
        let Ids { by_key, vacant } = &mut *ids;
        *by_key.entry(key).or_insert_with_key(|key| {
            let id =
                (vacant.pop()).unwrap_or_else(|| DsoId(self.dsos.push(OnceLock::new()) as u32));
            let dso = self.dsos[id.index()].get_or_init(|| Dso::new(id, key.clone(), pid));
            if matches!(dso.kind, DsoKind::Kernel { .. }) {
                self.kernel_dso.get_or_init(|| id);
            }
            id
        })
    }

    pub fn iter(&self) -> impl Iterator<Item = (DsoId, &Dso)> {
        let dsos = self.dsos.iter().filter_map(|(_, slot)| slot.get());
        dsos.map(|dso| (dso.id, dso))
    }

    /// Closes the binary of `id`, which is loaded again if it is needed.
    pub(crate) fn unload(&mut self, id: DsoId) {
        if let Some(dso) = self.dsos.get_mut(id.index()).and_then(OnceLock::get_mut) {
            dso.contents.take();
        }
    }

    pub(crate) fn count(&mut self) -> usize {
        self.ids
            .get_mut()
            .unwrap_or_else(PoisonError::into_inner)
            .by_key
            .len()
    }

    /// Frees the other DSOs, whose IDs will stand for new ones.
    pub(crate) fn retain(&mut self, is_kept: impl Fn(DsoId) -> bool) {
        let Ids { by_key, vacant } = self.ids.get_mut().unwrap_or_else(PoisonError::into_inner);
        for (_, id) in by_key.extract_if(|_, id| !is_kept(*id)) {
            self.dsos.get_mut(id.index()).map(OnceLock::take);
            vacant.push(id);
        }
    }

    #[inline]
    fn contents(&self, id: DsoId) -> Option<&Contents> {
        let dso = &self[id];
        let loaded = match dso.kind {
            DsoKind::File | DsoKind::NarrowVdso => dso.contents.get_or_init(|| self.load_file(dso)),
            DsoKind::Jit { pid, process } => {
                dso.contents.get_or_init(|| self.load_jit_map(pid, process))
            }
            _ => return None,
        };
        loaded.as_ref().ok()
    }

    fn load_jit_map(&self, pid: u32, process: Option<JitProcess>) -> Result<Contents, String> {
        match self.copied_jit_map(process) {
            Some(copied) => Ok(copied),
            None => self.loader.jit(pid, process, &[]).map(Contents::Jit),
        }
    }

    fn copied_jit_map(&self, process: Option<JitProcess>) -> Option<Contents> {
        let (map, reused) = self.jit_files.get()?.map(process?)?;
        let later = OnceLock::new();
        Some(Contents::CopiedJit { map, reused, later })
    }

    /// The process of `anonymous`, and what the recording has of its file with this path.
    fn copied_jit_file(&self, anonymous: &Dso, path: &[u8]) -> (Option<JitProcess>, &[u8]) {
        let process = match anonymous.kind {
            DsoKind::Jit { process, .. } => process,
            _ => None,
        };
        let copies = self.jit_files.get().zip(process);
        (
            process,
            copies.map_or(&[], |(files, it)| files.bytes(it, path)),
        )
    }

    /// The entries of the map of `anonymous` that reuse memory, if the recording has their times.
    pub(crate) fn reused_code(&self, anonymous: DsoId) -> Vec<JitCode> {
        let dso = &self[anonymous];
        if let (DsoKind::Jit { process, .. }, None) = (&dso.kind, dso.contents.get())
            && let Some(copied) = self.copied_jit_map(*process)
        {
            dso.contents.get_or_init(|| Ok(copied));
        }
        match dso.contents.get() {
            Some(Ok(Contents::CopiedJit { reused, .. })) => reused.clone(),
            _ => Vec::new(),
        }
    }

    fn load_file(&self, dso: &Dso) -> Result<Contents, String> {
        let stored = || self.stored.names(dso).map(Contents::Stored);
        if let Some(stored) = self.loader.is_guess(dso).then(stored).flatten() {
            return Ok(stored);
        }
        let failure = match self.loader.binary(dso) {
            Ok(binary) if dso.kind == DsoKind::NarrowVdso && binary.is_64_bit() => String::from(
                "the process is 32-bit, and only the 64-bit vdso was found; 'corescope record' keeps both",
            ),
            Ok(binary) => return Ok(Contents::Binary(binary.into())),
            Err(failure) => failure,
        };
        stored().ok_or(failure)
    }

    /// The recording's own names for the kernel or a module.
    fn stored_for_kernel(&self, id: DsoId) -> Option<&StoredNames> {
        let load = || {
            self.stored
                .names(&self[id])
                .map(Contents::Stored)
                .ok_or_else(String::new)
        };
        match self[id].contents.get_or_init(load) {
            Ok(Contents::Stored(names)) => Some(names),
            _ => None,
        }
    }

    /// Whether the names of `id` were asked for, and came from the recording itself.
    pub(crate) fn has_stored_names(&self, id: DsoId) -> bool {
        matches!(self[id].contents.get(), Some(Ok(Contents::Stored(_))))
    }

    /// The code in the jitdump `file`, which describes the memory of `anonymous`.
    pub(crate) fn dumped_code(&self, file: DsoId, anonymous: DsoId) -> Vec<JitCode> {
        let (process, copy) = self.copied_jit_file(&self[anonymous], &self[file].path);
        let dump = (self.loader.jit_dump(&self[file], process, copy))
            .or_else(|failure| JitDump::read(Cursor::new(copy)).or(Err(failure)));
        let code = dump.map(|dump| dump.code(self.loader.is_monotonic()));
        let path = name_from_bytes(&self[file].path);
        self[anonymous].dump_failure.get_or_init(|| match &code {
            Ok(_) => format!("it is generated code that {path} does not list, or not yet if its writer still runs"),
            Err(failure) => format!("its jitdump {path}: {failure}"),
        });
        code.unwrap_or_default()
    }

    #[inline]
    pub fn binary(&self, id: DsoId) -> Option<&Binary> {
        // Generated code has no binary, and its map may not have been reached yet.
        (!matches!(self[id].kind, DsoKind::Jit { .. })).then_some(())?;
        match self.contents(id)? {
            Contents::Binary(binary) => Some(binary),
            _ => None,
        }
    }

    pub(crate) fn kernel(&self) -> Option<&Kernel> {
        let dso = &self[*self.kernel_dso.get()?];
        self.kernel
            .get_or_init(|| self.loader.kernel(dso))
            .as_ref()
            .ok()
    }

    /// The DSO whose symbols name the code of `id`.
    pub(crate) fn symbol_source(&self, id: DsoId) -> DsoId {
        match self[id].kind {
            DsoKind::Module | DsoKind::Kernel { .. } => {
                self.kernel_dso.get().copied().unwrap_or(id)
            }
            _ => id,
        }
    }

    /// Why `id` could not be loaded, if that was tried.
    pub fn failure(&self, id: DsoId) -> Option<&str> {
        let dso = &self[id];
        let failure = match dso.kind {
            DsoKind::Kernel { .. } if !self.has_stored_names(id) => {
                self.kernel.get()?.as_ref().err()?
            }
            DsoKind::Dumped { function: None, .. } => return Some(REUSED),
            DsoKind::Module => return None,
            _ => dso.contents.get()?.as_ref().err()?,
        };
        Some(dso.dump_failure.get().unwrap_or(failure))
    }

    /// The function that holds `frame`. Its start is in the same terms as the frame's offset.
    pub fn symbol(&self, frame: Frame) -> Option<Symbol<'_>> {
        // A kernel chain mixes interrupted addresses in with return addresses, and its
        // functions end in padding, so the address itself is the better guess there.
        if !frame.is_return || frame.mode == CpuMode::Kernel {
            return self.symbol_at(frame.dso, frame.offset);
        }
        // A call may be a function's last instruction, and perf then names the wrong one. But a
        // signal handler returns to the start of its trampoline, and a label runs on into the next.
        let caller = self.symbol_at(frame.dso, frame.instruction_offset());
        caller
            .filter(|caller| !caller.is_label)
            .or_else(|| self.symbol_at(frame.dso, frame.offset))
            .or(caller)
    }

    fn symbol_at(&self, id: DsoId, offset: u64) -> Option<Symbol<'_>> {
        let dso = &self[id];
        match dso.kind {
            DsoKind::Kernel { .. } | DsoKind::Module => match self.kernel() {
                Some(kernel) => kernel.symbol(offset),
                None => [id, self.symbol_source(id)]
                    .into_iter()
                    .find_map(|id| self.stored_for_kernel(id)?.symbol(&self[id], offset)),
            },
            DsoKind::Dumped { ref function, .. } => function.as_ref().map(|(range, name)| Symbol {
                is_label: false,
                start: range.start,
                size: range.end - range.start,
                raw_name: name,
            }),
            DsoKind::Generated { start, size } => Some(Symbol {
                is_label: false,
                start,
                size,
                raw_name: &dso.path,
            }),
            _ => match self.contents(id)? {
                Contents::Binary(binary) => binary.symbol(offset),
                Contents::Jit(map) => map.symbol(offset),
                Contents::CopiedJit { map, later, .. } => map.symbol(offset).or_else(|| {
                    let (process, copy) = self.copied_jit_file(dso, b"");
                    let load = || self.loader.jit(dso.pid, process, copy).ok();
                    later.get_or_init(load).as_ref()?.symbol(offset)
                }),
                Contents::Stored(names) => names.symbol(dso, offset),
            },
        }
    }

    /// The instructions from `frame` on, as far as its file has them in one piece.
    pub fn code(&self, frame: Frame) -> Option<&[u8]> {
        match self[frame.dso].kind {
            DsoKind::Kernel { .. } | DsoKind::Module | DsoKind::Generated { .. } => {
                let memory = self
                    .kernel_memory
                    .get_or_init(|| self.loader.kernel_memory());
                let as_it_ran = memory.as_ref().and_then(|it| it.code_at(frame.offset));
                as_it_ran.or_else(|| self.kernel()?.code(frame.offset))
            }
            _ => self.binary(frame.dso)?.code(frame.offset),
        }
    }

    /// The kernel's function at `address`, for a tracepoint's pointer to code.
    pub(crate) fn kernel_symbol(&self, address: u64) -> Option<Symbol<'_>> {
        self.kernel()?.symbol(address)
    }

    /// The inlined calls at `frame`, innermost first, and last the function that holds them.
    pub fn source_frames(&self, frame: Frame) -> Vec<SourceFrame> {
        let offset = frame.instruction_offset();
        let frames = match self[frame.dso].kind {
            DsoKind::Kernel { .. } => self.kernel().map(|kernel| kernel.source_frames(offset)),
            _ => self
                .binary(frame.dso)
                .map(|binary| binary.source_frames(offset)),
        };
        frames.unwrap_or_default()
    }

    /// The file and line of the instruction at `frame`.
    pub fn source_line(&self, frame: Frame) -> Option<(Arc<str>, u32)> {
        if let Some(binary) = self.binary(frame.dso) {
            return binary.source_line(frame.instruction_offset());
        }
        let innermost = self.source_frames(frame).into_iter().next()?;
        innermost.file.zip(innermost.line)
    }
}
