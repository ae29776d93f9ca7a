//! The files that one recording's searches found, each under the name of what was asked for.
//!
//! Archives store these names, so they must never change.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::Request;
use crate::Identity;
use crate::elf::Elf;
use crate::source::Bytes;

/// Files by name. Clones share them.
#[derive(Clone, Default)]
pub struct Bundle(Arc<Mutex<Files>>);

#[derive(Default)]
struct Files {
    by_name: BTreeMap<String, Bytes>,
    lost: Option<PathBuf>,
}

impl Bundle {
    fn lock(&self) -> MutexGuard<'_, Files> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn insert(&self, name: String, contents: impl AsRef<[u8]> + Send + Sync + 'static) {
        self.lock().by_name.insert(name, Bytes::new(contents));
    }

    /// In the order of their names. The error is a file that was found, and then could not be kept.
    pub fn files(&self) -> Result<Vec<(String, impl AsRef<[u8]> + use<>)>, PathBuf> {
        let files = self.lock();
        match &files.lost {
            Some(path) => Err(path.clone()),
            None => Ok(files.by_name.clone().into_iter().collect()),
        }
    }
}

impl fmt::Debug for Bundle {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter
            .debug_set()
            .entries(self.lock().by_name.keys())
            .finish()
    }
}

/// One binary's part of the bundle that is searched, and of the one that is being gathered.
#[derive(Clone, Default)]
pub(crate) struct Folder {
    packed: Option<Bundle>,
    gathered: Option<Bundle>,
    name: String,
}

impl super::SearchPaths {
    pub(crate) fn folder(&self, name: impl FnOnce() -> String) -> Folder {
        match self.packed.is_some() || self.gathered.is_some() {
            true => Folder {
                packed: self.packed.clone(),
                gathered: self.gathered.clone(),
                name: name(),
            },
            false => Folder::default(),
        }
    }
}

impl Request<'_> {
    /// Tells apart two versions or layouts of one path, and two paths of one build.
    pub(super) fn bundle_name(&self) -> String {
        let identity = match self.identity {
            Identity::BuildId(id) | Identity::Content(id) => id.padded(),
            Identity::Inode {
                major,
                minor,
                inode,
                generation,
            } => {
                format!("{major:x}.{minor:x}.{inode:x}.{generation:x}")
            }
            Identity::Unknown => String::from("unknown"),
        };
        // The name has no room for the layout in a tar header, so that seeds the hash.
        let seed = self.clues.layout.unwrap_or(0);
        let path = twox_hash::XxHash3_128::oneshot_with_seed(seed, self.path) as u64;
        format!("files/{path:016x}-{identity}")
    }
}

impl Folder {
    pub fn is_gathering(&self) -> bool {
        self.gathered.is_some()
    }

    /// What was packed as `role`. It is gathered too, so that an archive can be packed again.
    pub fn get(&self, role: &str) -> Option<Bytes> {
        let name = format!("{}/{role}", self.name);
        let bytes = self.packed.as_ref()?.lock().by_name.get(&name)?.clone();
        self.keep(role, &bytes);
        Some(bytes)
    }

    /// The same, with what stands for its path.
    pub fn elf(&self, role: &str) -> Option<(Elf, PathBuf)> {
        self.packed.as_ref()?;
        let elf = Elf::from_shared(self.get(role)?).ok()?;
        Some((elf, Path::new("[archive]").join(&self.name).join(role)))
    }

    pub fn keep(&self, role: &str, bytes: &Bytes) {
        if let Some(gathered) = &self.gathered {
            let name = format!("{}/{role}", self.name);
            gathered.lock().by_name.insert(name, bytes.clone());
        }
    }

    pub fn keep_elf(&self, role: &str, elf: &Elf, path: &Path) {
        let Some(gathered) = &self.gathered else {
            return;
        };
        match elf.source.map(0, elf.source.size()) {
            Some(bytes) => self.keep(role, &bytes),
            None => gathered.lock().lost = Some(path.to_owned()),
        }
    }
}
