//! Finds and opens the files that a snapshot names.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

/// Snapshots are often written on Windows, where `\` separates and letter case does not matter.
pub fn locate(folder: &Path, name: &str) -> PathBuf {
    let name = name.replace('\\', "/");
    let exact = folder.join(&name);
    if exact.exists() {
        return exact;
    }
    let step = |folder: PathBuf, part: &std::ffi::OsStr| {
        let entries = fs::read_dir(&folder).ok()?.flatten();
        let alike = entries
            .map(|entry| entry.file_name())
            .filter(|name| name.eq_ignore_ascii_case(part));
        Some(folder.join(alike.min().as_deref().unwrap_or(part)))
    };
    let found = Path::new(&name).iter().try_fold(folder.to_owned(), step);
    found.filter(|path| path.exists()).unwrap_or(exact)
}

/// A pipe or a device could block, or never end.
pub fn open_regular(path: &Path) -> io::Result<File> {
    match fs::metadata(path)?.is_file() {
        true => File::open(path),
        false => Err(io::Error::other("it is not a regular file")),
    }
}
