//! Finding a binary's debug data in other files.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::{Folder, SearchPaths, by_build_id, cache, under};
use crate::Identity;
use crate::elf::Elf;
use crate::identity::hex;
use crate::source::{for_each_chunk, open_regular};

const SYSTEM: &str = "/usr/lib/debug";

#[derive(Clone)]
pub(crate) struct DebugSearch {
    /// What stands for `/` of the recorded process.
    roots: Vec<PathBuf>,
    /// Where that process saw the binary.
    recorded: PathBuf,
    cached: Vec<PathBuf>,
    /// Our cache's folder for the binary, which holds split DWARF by its role.
    entry: Option<PathBuf>,
    bundled: Folder,
}

fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

impl DebugSearch {
    /// For a file of this machine.
    pub fn beside(path: &Path) -> DebugSearch {
        DebugSearch {
            roots: vec!["/".into()],
            recorded: path.to_owned(),
            cached: Vec::new(),
            entry: None,
            bundled: Folder::default(),
        }
    }

    pub fn new(
        paths: &SearchPaths,
        roots: Vec<PathBuf>,
        recorded: &Path,
        identity: &Identity,
    ) -> DebugSearch {
        let (mut cached, mut entry) = (Vec::new(), None);
        if let Identity::BuildId(id) | Identity::Content(id) = identity {
            entry = paths.own_cache().map(|cache| cache.entry(id));
            cached.extend(entry.iter().map(|entry| entry.join(cache::DEBUG)));
            for entry in paths.perf_cache_entries(id) {
                cached.extend(["debug", "elf"].map(|name| paths.confined(entry.join(name))));
            }
        }
        DebugSearch {
            roots,
            recorded: recorded.to_owned(),
            cached,
            entry,
            bundled: Folder::default(),
        }
    }

    /// For a kernel's image, which lies outside the recorded machine's folders if the user named it.
    pub fn for_kernel(paths: &SearchPaths, image: &Path) -> DebugSearch {
        let mut search = DebugSearch::beside(image);
        if paths.packed.is_some() && paths.vmlinux.is_none() {
            search.roots = paths.symfs.iter().cloned().collect();
        }
        search
    }

    pub fn in_folder(self, folder: &Folder) -> DebugSearch {
        DebugSearch {
            bundled: folder.clone(),
            ..self
        }
    }

    /// What `accept` makes of the first file that it takes: the one packed as `role`, or else
    /// one of `places`.
    pub fn first<T>(
        &self,
        role: &str,
        places: Vec<PathBuf>,
        accept: impl Fn(&Elf) -> Option<T>,
    ) -> Option<T> {
        let places = places.into_iter().filter(|_| !self.roots.is_empty());
        let places = self
            .entry
            .iter()
            .map(|entry| entry.join(role))
            .chain(places);
        let files = places.filter_map(|path| Some((Elf::open(&path).ok()?, path)));
        self.bundled
            .elf(role)
            .into_iter()
            .chain(files)
            .find_map(|(elf, path)| {
                accept(&elf).inspect(|_| self.bundled.keep_elf(role, &elf, &path))
            })
    }

    fn rooted(&self, path: &Path) -> Vec<PathBuf> {
        self.roots.iter().map(|root| under(root, path)).collect()
    }

    fn folder(&self) -> &Path {
        self.recorded.parent().unwrap_or(Path::new(""))
    }

    fn by_build_id(&self, id: &[u8]) -> Vec<PathBuf> {
        self.rooted(&by_build_id(Path::new(SYSTEM), &hex(id), ".debug"))
    }

    fn neighbours(&self, link: &[u8]) -> Vec<PathBuf> {
        let folders = [self.folder().to_owned(), self.folder().join(".debug")];
        folders
            .iter()
            .flat_map(|folder| self.rooted(&folder.join(as_path(link))))
            .collect()
    }

    /// The file that `.gnu_debuglink` names, if it lies beside the binary.
    pub fn linked_neighbour(&self, binary: &Elf) -> Option<PathBuf> {
        let (link, _) = binary.debug_link()?;
        best_debug_file(binary, self.neighbours(&link)).map(|(_, path)| path)
    }

    /// The file with what `binary` was stripped of.
    pub fn debug_file(&self, binary: &Elf) -> Option<(Elf, PathBuf)> {
        if let Some(packed) = self.bundled.elf(cache::DEBUG) {
            return Some(packed);
        }
        let mut places = binary
            .full_build_id()
            .map(|id| self.by_build_id(&id))
            .unwrap_or_default();
        places.extend_from_slice(&self.cached);
        let in_system = |path: &Path| {
            self.rooted(&Path::new(SYSTEM).join(path.strip_prefix("/").unwrap_or(path)))
        };
        if let Some((link, _)) = binary.debug_link() {
            places.extend(self.neighbours(&link));
            places.extend(in_system(&self.folder().join(as_path(&link))));
        }
        places.extend(in_system(&self.recorded.with_added_extension("debug")));
        places.extend(in_system(&self.recorded));
        // The binary may be a stripped copy of what is still there.
        places.extend(self.rooted(&self.recorded));
        best_debug_file(binary, places)
            .inspect(|(elf, path)| self.bundled.keep_elf(cache::DEBUG, elf, path))
    }

    /// Where dwz may have put the file `name`, to which the one at `referrer` refers.
    pub fn supplements(&self, referrer: &Path, name: &[u8], id: &[u8]) -> Vec<PathBuf> {
        let name = as_path(name);
        let mut places = self.by_build_id(id);
        if name.is_relative() {
            // Files by build ID are often links, and the name is relative to their target.
            let real = referrer.canonicalize().ok();
            places.extend(real.and_then(|real| Some(real.parent()?.join(name))));
        }
        places.extend(self.rooted(&self.folder().join(name)));
        places
    }

    /// Where the package of split DWARF may be.
    pub fn packages(&self, debug_file: &Path) -> Vec<PathBuf> {
        let mut places = self.rooted(&self.recorded.with_added_extension("dwp"));
        places.push(debug_file.with_added_extension("dwp"));
        places.push(debug_file.with_extension("dwp"));
        places
    }

    /// Where the split DWARF of one unit may be.
    pub fn split_units(&self, build_folder: &[u8], name: &[u8]) -> Vec<PathBuf> {
        let name = as_path(name);
        let mut places = vec![as_path(build_folder).join(name), self.folder().join(name)];
        places.extend(name.file_name().map(|name| self.folder().join(name)));
        places.iter().flat_map(|place| self.rooted(place)).collect()
    }
}

/// The first file that belongs to `binary` and has DWARF, or else the first with symbols.
fn best_debug_file(binary: &Elf, places: Vec<PathBuf>) -> Option<(Elf, PathBuf)> {
    let id = binary.full_build_id();
    let crc = binary.debug_link().map(|(_, crc)| crc);
    let mut with_symbols = None;
    for path in places {
        let Ok(elf) = Elf::open(&path) else { continue };
        let has_dwarf = elf.has_dwarf() || elf.section(".debug_frame").is_some();
        let belongs = || match (&id, elf.full_build_id()) {
            // Some builds give every version the same ID.
            _ if binary.has_other_code_than(&elf) => false,
            (Some(id), Some(other)) => *id == other,
            _ => crc.is_some() && crc == crc_of(&path),
        };
        if has_dwarf && belongs() {
            return Some((elf, path));
        }
        if with_symbols.is_none() && !binary.has_symtab() && elf.has_symtab() && belongs() {
            with_symbols = Some((elf, path));
        }
    }
    with_symbols
}

fn crc_of(path: &Path) -> Option<u32> {
    let mut crc = flate2::Crc::new();
    let update = |chunk: &[u8]| {
        crc.update(chunk);
        Ok(())
    };
    for_each_chunk(&open_regular(path).ok()?, update).ok()?;
    Some(crc.sum())
}
