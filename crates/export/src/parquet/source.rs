//! Which recording a row is from.

use std::fs::File;
use std::hash::{BuildHasher, Hasher, RandomState};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use twox_hash::XxHash64;

/// Holds a header and records with times, which no two recordings share.
const BYTES_AT_EACH_END: u64 = 1 << 20;

pub struct Source {
    pub(super) path: PathBuf,
    /// Names its files, so a job that is run again replaces its own rows and no others.
    pub(super) id: String,
    /// The permissions of its files.
    pub(super) mode: u32,
}

impl Source {
    /// A file is known by its contents, under any name. What comes through a pipe is always new.
    pub fn new(path: &Path, file: &File, mode: u32) -> io::Result<Self> {
        let metadata = file.metadata()?;
        let hash = match metadata.is_file() {
            true => hash_of_ends(file, metadata.len())?,
            false => RandomState::new().hash_one(()),
        };
        Ok(Self {
            path: path.to_owned(),
            mode,
            id: format!("{hash:016x}"),
        })
    }
}

/// It is stored, so it must never change.
fn hash_of_ends(file: &File, size: u64) -> io::Result<u64> {
    let mut hasher = XxHash64::with_seed(size);
    let mut bytes = vec![0; size.min(BYTES_AT_EACH_END) as usize];
    for offset in [0, size - bytes.len() as u64] {
        file.read_exact_at(&mut bytes, offset)?;
        hasher.write(&bytes);
    }
    Ok(hasher.finish())
}
