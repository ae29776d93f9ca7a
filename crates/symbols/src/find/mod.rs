//! Finding the very file that was recorded.

mod bundle;
mod cache;
mod debug;
mod jit;
mod mapped;
mod missing;
mod process;
mod root;
mod verify;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

pub use bundle::Bundle;
pub(crate) use bundle::Folder;
pub use cache::{Cache, CacheUsage};
pub(crate) use debug::DebugSearch;
pub use jit::JitRequest;
pub use mapped::{Hold, MappedFile};
pub use missing::{Missing, Reason};
pub use process::LiveProcess;
pub(crate) use root::under;
pub use verify::Clues;

use crate::elf::Elf;
use crate::{Binary, BuildId, Identity};

/// Where binaries are looked for.
#[derive(Clone, Debug, Default)]
pub struct SearchPaths {
    /// A copy of the recorded machine's files. If set, no other folder is searched.
    pub symfs: Option<PathBuf>,
    pub cache: Option<Cache>,
    /// perf's build-ID cache.
    pub perf_cache: Option<PathBuf>,
    pub kallsyms: Option<PathBuf>,
    pub vmlinux: Option<PathBuf>,
    /// A copy of the kernel's code as it ran, which `perf record --kcore` leaves.
    pub kcore: Option<PathBuf>,
    /// The files of an archive. They come first, and after them only what the user names.
    pub packed: Option<Bundle>,
    /// Receives every file that is used.
    pub gathered: Option<Bundle>,
}

/// A mapped file, as a recording describes it.
#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    /// As recorded: it may be `[vdso]`, or end in ` (deleted)`.
    pub path: &'a [u8],
    pub identity: &'a Identity,
    pub pid: u32,
    pub same_machine: bool,
    /// A file that is known by neither build ID nor hash must not have been modified since.
    pub recorded_at: Option<SystemTime>,
    pub clues: Clues,
}

impl SearchPaths {
    /// The user's own caches: ours and perf's.
    pub fn user() -> SearchPaths {
        let in_home = || Some(folder_from_env("HOME")?.join(".debug"));
        SearchPaths {
            cache: Cache::user(),
            perf_cache: folder_from_env("PERF_BUILDID_DIR").or_else(in_home),
            ..SearchPaths::default()
        }
    }

    pub fn find(&self, request: &Request) -> Result<Binary, Missing> {
        let path = request
            .path
            .strip_suffix(b" (deleted)")
            .unwrap_or(request.path);
        let is_vdso = path.starts_with(b"[vdso");
        let path = Path::new(OsStr::from_bytes(path));
        let folder = self.folder(|| request.bundle_name());
        let roots = self.roots(request);
        let found = |elf: Elf, place: &Path| {
            folder.keep_elf(cache::BINARY, &elf, place);
            let search = DebugSearch::new(self, roots.clone(), path, request.identity);
            Binary::new(elf, place, search.in_folder(&folder))
        };
        if let Some((elf, place)) = folder.elf(cache::BINARY) {
            return Ok(found(elf, &place));
        }
        let mut missing = self.not_in_archive()?;
        if path == "[vdso]"
            && let Some((id, image)) = Binary::own_vdso()
        {
            let is_ours = match request.identity {
                Identity::BuildId(recorded) => *recorded == id,
                _ => request.same_machine,
            };
            match Elf::from_bytes(image) {
                Ok(elf) if is_ours => return Ok(found(elf, path)),
                _ => missing.note(
                    "this kernel's vdso",
                    Reason::Mismatch,
                    "not the recorded one",
                ),
            }
        }

        let entry = match request.identity {
            Identity::BuildId(id) | Identity::Content(id) => self.own_cache().zip(Some(id)),
            _ => None,
        };
        let mut places = entry.map_or_else(Vec::new, |(cache, id)| {
            cache.copies(id, request.clues.layout)
        });
        if path.is_absolute() {
            places.extend(roots.iter().map(|root| under(root, path)));
        }
        if let Identity::BuildId(id) = request.identity {
            for entry in self.perf_cache_entries(id) {
                // Before perf 4.8 the entry was the file itself.
                places.push(match entry.is_file() {
                    true => entry,
                    false => self.confined(entry.join(if is_vdso { "vdso" } else { "elf" })),
                });
            }
        }
        for place in places {
            match verify::open(&place, request, self.symfs.is_some()) {
                Ok(elf) => {
                    entry.inspect(|(cache, id)| cache.mark_used(id));
                    return Ok(found(elf, &place));
                }
                Err((reason, detail)) => missing.note(place.display(), reason, detail),
            }
        }
        if entry.is_some_and(|(cache, id)| cache.has_evicted(id)) {
            missing.blame(Reason::Evicted);
        }
        Err(missing)
    }

    /// What may stand for `/` of the process.
    fn roots(&self, request: &Request) -> Vec<PathBuf> {
        if self.is_archive_only() {
            return Vec::new();
        }
        let mut roots = vec![self.root()];
        if self.symfs.is_none() && request.same_machine && request.pid != 0 {
            // A process in a container sees other files. Without a firm identity, ask it first.
            let root = PathBuf::from(format!("/proc/{}/root", request.pid));
            match request.identity {
                _ if !root.exists() => {}
                Identity::BuildId(_) | Identity::Content(_) => roots.push(root),
                _ => roots.insert(0, root),
            }
        }
        roots
    }

    /// Whether the files of this machine are searched where they lie.
    pub fn is_local(&self) -> bool {
        self.symfs.is_none() && self.packed.is_none()
    }

    fn is_archive_only(&self) -> bool {
        self.packed.is_some() && self.symfs.is_none()
    }

    /// The search so far, after an archive had nothing. It is an error if the search ends there.
    pub(crate) fn not_in_archive(&self) -> Result<Missing, Missing> {
        let mut missing = Missing::default();
        if self.packed.is_some() {
            missing.note("the archive", Reason::Absent, "");
        }
        match self.is_archive_only() {
            true => Err(missing),
            false => Ok(missing),
        }
    }

    pub(crate) fn root(&self) -> PathBuf {
        self.symfs.clone().unwrap_or_else(|| "/".into())
    }

    /// Keeps the links of a path that begins with `symfs` inside it.
    pub(crate) fn confined(&self, path: PathBuf) -> PathBuf {
        let inside = |root: &PathBuf| {
            Some(under(
                root,
                &Path::new("/").join(path.strip_prefix(root).ok()?),
            ))
        };
        self.symfs.as_ref().and_then(inside).unwrap_or(path)
    }

    pub(crate) fn own_cache(&self) -> Option<&Cache> {
        self.cache.as_ref().filter(|_| self.is_local())
    }

    pub(crate) fn perf_cache_dir(&self) -> Option<PathBuf> {
        match &self.symfs {
            Some(symfs) => Some(symfs.join(".debug")),
            None => self.perf_cache.clone().filter(|_| self.is_local()),
        }
    }

    pub(crate) fn perf_cache_entries(&self, id: &BuildId) -> Vec<PathBuf> {
        let Some(dir) = self.perf_cache_dir() else {
            return Vec::new();
        };
        id.spellings()
            .iter()
            .map(|id| self.confined(by_build_id(&dir, id, "")))
            .collect()
    }
}

fn folder_from_env(variable: &str) -> Option<PathBuf> {
    std::env::var_os(variable)
        .filter(|value| !value.is_empty())
        .map(PathBuf::from)
}

/// `DIR/.build-id/ab/cdef…SUFFIX`
pub(crate) fn by_build_id(dir: &Path, hex: &str, suffix: &str) -> PathBuf {
    let (folder, rest) = hex.split_at(hex.len().min(2));
    dir.join(format!(".build-id/{folder}/{rest}{suffix}"))
}
