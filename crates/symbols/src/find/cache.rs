//! Our copies of recorded binaries: `DIR/ID/elf`, and beside it its debug files or `kallsyms`.

use std::fs::{DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use corescope_files::Draft;

use super::{DebugSearch, folder_from_env};
use crate::dwarf::DebugInfo;
use crate::elf::Elf;
use crate::names::Kallsyms;
use crate::source::{Stamp, for_each_chunk, invalid, open_regular, read_regular};
use crate::{BuildId, Identity, identify, running_kernel_build_id};

pub(super) const BINARY: &str = "elf";
pub(super) const DEBUG: &str = "debug";
const KALLSYMS: &str = "kallsyms";

/// Copies of binaries by build ID or content hash, private to the user.
#[derive(Clone, Debug)]
pub struct Cache {
    dir: PathBuf,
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
        Cache { dir }
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    pub(super) fn entry(&self, id: &BuildId) -> PathBuf {
        self.dir.join(id.padded())
    }

    pub(crate) fn kallsyms(&self, id: &BuildId) -> PathBuf {
        self.entry(id).join(KALLSYMS)
    }

    /// Keeps a copy of `file`, which was opened at `path`, and of its linked or split debug files.
    /// An earlier copy stays, unless it was stripped of something that this one has.
    pub fn store(&self, identity: &Identity, file: &File, path: &Path) -> io::Result<()> {
        let (Identity::BuildId(id) | Identity::Content(id)) = identity else {
            return Err(invalid(
                "a file without a build ID or hash cannot be cached",
            ));
        };
        let entry = self.entry(id);
        let elf = Elf::from_file(file.try_clone()?)?;
        let richness = |elf: &Elf| (elf.has_dwarf(), elf.has_symtab());
        let kept = Elf::open(&entry.join(BINARY)).ok();
        let kept = kept.filter(|kept| kept.build_id() == elf.build_id());
        let is_current = |kept: &Elf| match richness(kept).cmp(&richness(&elf)) {
            // A copy that a crash cut short has lost its section headers.
            std::cmp::Ordering::Equal => kept.sections.is_empty() == elf.sections.is_empty(),
            order => order.is_gt(),
        };
        if !kept.as_ref().is_some_and(is_current) {
            write_atomically(&entry, BINARY, |copy| {
                copy_unchanged(file, copy)?;
                match identify(copy)? == *identity {
                    true => Ok(()),
                    false => Err(invalid("the file is no longer the one that was mapped")),
                }
            })?;
        }
        if !elf.has_dwarf()
            && !entry.join(DEBUG).exists()
            && let Some(debug) = DebugSearch::beside(path).linked_neighbour(&elf)
        {
            write_atomically(&entry, DEBUG, |copy| {
                copy_unchanged(&open_regular(&debug)?, copy)
            })?;
        }
        // Split units keep their addresses in this section of the binary.
        if elf.debug_section("addr").is_some()
            && let Some(info) = DebugInfo::new(&Arc::new(elf), path, &DebugSearch::beside(path))
        {
            for (role, file) in info
                .split_files()
                .into_iter()
                .filter(|(role, _)| !entry.join(role).exists())
            {
                write_atomically(&entry, &role, |copy| {
                    copy_unchanged(&open_regular(&file)?, copy)
                })?;
            }
        }
        Ok(())
    }

    /// Keeps the running kernel's symbols, once for each build of it. They outlive an upgrade,
    /// and are read many times faster than `/proc/kallsyms`.
    pub fn store_kallsyms(&self) -> io::Result<()> {
        let id = running_kernel_build_id().ok_or_else(|| invalid("the kernel has no build ID"))?;
        if self.kallsyms(&id).exists() {
            return Ok(());
        }
        let text = read_regular(Path::new("/proc/kallsyms"))?;
        // Either every address is hidden or none is, but some kernels begin with offsets.
        if Kallsyms::read(&text[..text.len().min(256 << 10)], None)?.is_empty() {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        write_atomically(&self.entry(&id), KALLSYMS, |copy| copy.write_all(&text))
    }
}

fn copy_unchanged(file: &File, copy: &mut File) -> io::Result<()> {
    let stamp = Stamp::of(file)?;
    // The kernel copies faster, or shares the blocks, but not between all file systems.
    let size = file.metadata()?.len();
    let mut copied = 0;
    while copied < size {
        let step = (size - copied).min(1 << 30) as usize;
        let mut written = copied;
        let result =
            rustix::fs::copy_file_range(file, Some(&mut copied), &*copy, Some(&mut written), step);
        if !matches!(result, Ok(1..)) {
            for_each_chunk(file, |chunk| copy.write_all(chunk))?;
            break;
        }
    }
    stamp.check(file)
}

fn write_atomically(
    dir: &Path,
    name: &str,
    fill: impl FnOnce(&mut File) -> io::Result<()>,
) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(dir)?;
    let copy = Draft::in_folder(dir, 0o600)?;
    fill(&mut copy.file().try_clone()?)?;
    copy.finish(&dir.join(name))
}
