//! Finding the very file that was recorded.

mod cache;
mod debug;
mod missing;
mod verify;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;

pub use cache::Cache;
pub(crate) use debug::DebugSearch;
pub use missing::{Missing, Reason};

use crate::source::read_regular;
use crate::{Binary, BuildId, Identity, JitMap};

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
        let mut missing = Missing::default();
        if path == "[vdso]"
            && let Some((id, image)) = Binary::own_vdso()
        {
            let is_ours = match request.identity {
                Identity::BuildId(recorded) => *recorded == id,
                _ => request.same_machine,
            };
            match Binary::from_bytes(image, path) {
                Ok(binary) if is_ours => return Ok(binary),
                _ => missing.note(
                    "this kernel's vdso",
                    Reason::Mismatch,
                    "not the recorded one",
                ),
            }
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
        let mut places = Vec::new();
        if let Identity::BuildId(id) | Identity::Content(id) = request.identity {
            places.extend(
                self.own_cache()
                    .map(|cache| cache.entry(id).join(cache::BINARY)),
            );
        }
        if path.is_absolute() {
            places.extend(roots.iter().map(|root| under(root, path)));
        }
        if let Identity::BuildId(id) = request.identity {
            for entry in self.perf_cache_entries(id) {
                // Before perf 4.8 the entry was the file itself.
                places.push(match entry.is_file() {
                    true => entry,
                    false => entry.join(if is_vdso { "vdso" } else { "elf" }),
                });
            }
        }
        for place in places {
            match verify::open(&place, request, self.symfs.is_some()) {
                Ok(elf) => {
                    let search = DebugSearch::new(self, roots, path, request.identity);
                    return Ok(Binary::new(elf, &place, search));
                }
                Err((reason, detail)) => missing.note(place.display(), reason, detail),
            }
        }
        Err(missing)
    }

    /// The names in `/tmp/perf-PID.map`, also from inside the container of a live process.
    pub fn jit_map(&self, pid: u32) -> Option<JitMap> {
        let in_container = || {
            let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
            let ids = status
                .lines()
                .find_map(|line| line.strip_prefix("NSpid:"))?;
            let inner: u32 = ids.split_whitespace().next_back()?.parse().ok()?;
            Some(PathBuf::from(format!(
                "/proc/{pid}/root/tmp/perf-{inner}.map"
            )))
        };
        let live = self.symfs.is_none().then(in_container).flatten();
        let plain = self.root().join(format!("tmp/perf-{pid}.map"));
        // Anyone can write to /tmp, so a stranger's file is not believed.
        let is_trusted = |path: &PathBuf| {
            let owner = |path: &Path| path.metadata().map(|metadata| metadata.uid()).ok();
            let user = rustix::process::geteuid().as_raw();
            self.symfs.is_some() || user == 0 || owner(path).is_some_and(|it| it == 0 || it == user)
        };
        let mut places = live.into_iter().chain([plain]).filter(is_trusted);
        places
            .find_map(|path| read_regular(&path).ok())
            .map(|text| JitMap::parse(&text))
    }

    pub(crate) fn root(&self) -> PathBuf {
        self.symfs.clone().unwrap_or_else(|| "/".into())
    }

    pub(crate) fn own_cache(&self) -> Option<&Cache> {
        self.cache.as_ref().filter(|_| self.symfs.is_none())
    }

    pub(crate) fn perf_cache_dir(&self) -> Option<PathBuf> {
        match &self.symfs {
            Some(symfs) => Some(symfs.join(".debug")),
            None => self.perf_cache.clone(),
        }
    }

    pub(crate) fn perf_cache_entries(&self, id: &BuildId) -> Vec<PathBuf> {
        let Some(dir) = self.perf_cache_dir() else {
            return Vec::new();
        };
        id.spellings()
            .iter()
            .map(|id| by_build_id(&dir, id, ""))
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

/// `path` as seen from inside `root`, which `..` cannot leave.
pub(crate) fn under(root: &Path, path: &Path) -> PathBuf {
    if root == "/" {
        return path.to_owned();
    }
    let mut inside = PathBuf::new();
    for component in path.components() {
        match component {
            Component::Normal(name) => inside.push(name),
            Component::ParentDir => drop(inside.pop()),
            _ => {}
        }
    }
    root.join(inside)
}
