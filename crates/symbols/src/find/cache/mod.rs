//! Our copies of recorded binaries: `DIR/ID/elf`, and beside it its debug files or `kallsyms`.

mod eviction;

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use corescope_files::Draft;

pub use eviction::CacheUsage;
use eviction::Eviction;

use super::{DebugSearch, folder_from_env};
use crate::dwarf::DebugInfo;
use crate::elf::Elf;
use crate::names::Kallsyms;
use crate::source::{Bytes, Source, invalid, open_regular, read_regular};
use crate::{Binary, BuildId, Identity, running_kernel_build_id};

pub(super) const BINARY: &str = "elf";
pub(super) const DEBUG: &str = "debug";
const KALLSYMS: &str = "kallsyms";

/// Copies of binaries by build ID or content hash, private to the user.
#[derive(Clone, Debug)]
pub struct Cache {
    dir: PathBuf,
    eviction: Arc<Eviction>,
}

impl Cache {
    /// `$CORESCOPE_CACHE_DIR`, or `corescope/binaries` in the user's cache folder.
    pub fn user() -> Option<Cache> {
        let standard = || {
            let base = folder_from_env("XDG_CACHE_HOME").filter(|dir| dir.is_absolute());
            let base = base.or_else(|| Some(folder_from_env("HOME")?.join(".cache")))?;
            Some(base.join("corescope/binaries"))
        };
        folder_from_env("CORESCOPE_CACHE_DIR")
            .or_else(standard)
            .map(Cache::at)
    }

    pub fn at(dir: PathBuf) -> Cache {
        let eviction = Arc::new(Eviction::new(dir.clone()));
        Cache { dir, eviction }
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// Measures every entry. It is an error if `$CORESCOPE_CACHE_SIZE` is not a size.
    pub fn usage(&self) -> io::Result<CacheUsage> {
        self.eviction.usage()
    }

    pub(super) fn entry(&self, id: &BuildId) -> PathBuf {
        self.dir.join(id.padded())
    }

    pub(crate) fn kallsyms(&self, id: &BuildId) -> PathBuf {
        self.entry(id).join(KALLSYMS)
    }

    /// Where a binary may be: the first copy with its ID, and those with other layouts.
    pub(super) fn copies(&self, id: &BuildId, layout: Option<u64>) -> Vec<PathBuf> {
        let entry = self.entry(id);
        let others: Vec<PathBuf> = match layout {
            Some(layout) => vec![entry.join(name_by_layout(layout))],
            None => {
                let files = fs::read_dir(&entry).into_iter().flatten().flatten();
                let others =
                    files.filter(|it| it.file_name().to_str().is_some_and(is_named_by_layout));
                others.map(|it| it.path()).collect()
            }
        };
        let others = others.into_iter().filter(|path| path.exists());
        std::iter::once(entry.join(BINARY)).chain(others).collect()
    }

    /// Makes the entry the last to be evicted. A cache that cannot be written evicts nothing.
    pub(super) fn mark_used(&self, id: &BuildId) {
        let _ = File::open(self.entry(id)).and_then(|it| it.set_modified(SystemTime::now()));
    }

    pub(crate) fn has_evicted(&self, id: &BuildId) -> bool {
        self.eviction.has_evicted(&id.padded())
    }

    /// Keeps a copy of `binary`, and of its linked or split debug files. An earlier copy stays,
    /// unless it was stripped of something that this one has.
    pub fn store(&self, identity: &Identity, binary: &Binary) -> io::Result<()> {
        let (Identity::BuildId(id) | Identity::Content(id)) = identity else {
            return Err(invalid(
                "a file without a build ID or hash cannot be cached",
            ));
        };
        self.mark_used(id);
        let (entry, elf, path) = (self.entry(id), &binary.elf, binary.path());
        let open = |name: &str| {
            let kept = Elf::open(&entry.join(name)).ok();
            kept.filter(|kept| kept.build_id() == elf.build_id())
        };
        let (mut name, mut kept) = (BINARY.to_owned(), open(BINARY));
        if kept.as_ref().is_some_and(|it| it.layout() != elf.layout()) {
            name = name_by_layout(elf.layout());
            kept = open(&name);
        }
        let richness = |elf: &Elf| (elf.has_dwarf(), elf.has_symtab());
        let is_current = |kept: &Elf| match richness(kept).cmp(&richness(elf)) {
            // A copy that a crash cut short has lost its section headers.
            std::cmp::Ordering::Equal => kept.sections.is_empty() == elf.sections.is_empty(),
            order => order.is_gt(),
        };
        if !kept.as_ref().is_some_and(is_current) {
            self.write(id, &name, &elf.source, |copy| {
                match Elf::from_file(copy.try_clone()?)?.identity()? == *identity {
                    true => Ok(()),
                    false => Err(invalid("the file is no longer the one that was mapped")),
                }
            })?;
        }
        let search = DebugSearch::beside(path);
        let mut others = Vec::new();
        if !elf.has_dwarf() && !entry.join(DEBUG).exists() {
            others.extend(
                search
                    .linked_neighbour(elf)
                    .map(|it| (DEBUG.to_owned(), it)),
            );
        }
        // Split units keep their addresses in this section of the binary.
        if elf.debug_section("addr").is_some() {
            let info = DebugInfo::new(elf, path, &search);
            others.extend(info.iter().flat_map(DebugInfo::split_files));
        }
        others.retain(|(role, _)| !entry.join(role).exists());
        others.iter().try_for_each(|(role, file)| {
            let source = Source::from_file(open_regular(file)?)?;
            self.write(id, role, &source, |_| Ok(()))
        })
    }

    /// Keeps the running kernel's symbols, once for each build of it. They outlive an upgrade,
    /// and are read many times faster than `/proc/kallsyms`.
    pub fn store_kallsyms(&self) -> io::Result<()> {
        let id = running_kernel_build_id().ok_or_else(|| invalid("the kernel has no build ID"))?;
        if self.kallsyms(&id).exists() {
            self.mark_used(&id);
            return Ok(());
        }
        let text = read_regular(Path::new("/proc/kallsyms"))?;
        // Either every address is hidden or none is, but some kernels begin with offsets.
        if Kallsyms::read(&text[..text.len().min(256 << 10)], None)?.is_empty() {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        self.write(&id, KALLSYMS, &Source::Memory(Bytes::new(text)), |_| Ok(()))
    }

    /// The copy gets its name only once it is whole and `check` has passed.
    fn write(
        &self,
        id: &BuildId,
        name: &str,
        source: &Source,
        check: impl FnOnce(&File) -> io::Result<()>,
    ) -> io::Result<()> {
        let create = |dir: &Path| DirBuilder::new().recursive(true).mode(0o700).create(dir);
        create(&self.dir)?;
        self.eviction.make_room(source.size())?;
        let entry = self.entry(id);
        create(&entry)?;
        let copy = Draft::in_folder(&entry, 0o600)?;
        source.copy_to(copy.file())?;
        check(copy.file())?;
        copy.finish(&entry.join(name))?;
        self.mark_used(id);
        Ok(())
    }
}

fn name_by_layout(layout: u64) -> String {
    format!("{BINARY}-{layout:016x}")
}

fn is_named_by_layout(name: &str) -> bool {
    name.strip_prefix(BINARY)
        .is_some_and(|rest| rest.starts_with('-'))
}

/// Whether an entry's file has a name that the cache gives.
fn is_own_file(name: &str) -> bool {
    [BINARY, DEBUG, KALLSYMS, "dwp"].contains(&name)
        || is_named_by_layout(name)
        || name.ends_with(".dwo")
}
