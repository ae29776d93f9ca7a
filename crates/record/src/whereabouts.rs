//! Where a recording is when it ends. Meanwhile the command may have deleted it, as `make clean`
//! does, or another recorder may have moved it aside.

use std::fs::{self, File, Metadata};
use std::io::{self, Seek};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

/// The name of `file`, which was created as `intended`, and a warning if it had lost that name. A
/// file that has no name any more is copied to a free one.
pub(crate) fn secure(file: &File, intended: &Path) -> io::Result<(PathBuf, Option<String>)> {
    let own = file.metadata()?;
    let is_own = |it: Metadata| (it.dev(), it.ino()) == (own.dev(), own.ino());
    let is_at = |path: &PathBuf| path.metadata().is_ok_and(is_own);
    let by_kernel = || fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd())).ok();
    let usual = [intended.to_owned(), intended.with_added_extension("old")];
    let (path, what) = match usual
        .into_iter()
        .find(is_at)
        .or_else(|| by_kernel().filter(is_at))
    {
        Some(path) if path == intended => return Ok((path, None)),
        Some(path) => (path, "was moved while it was written, and is now"),
        None => (
            copy_to_free_name(file, intended)?,
            "was deleted or replaced while it was written, and has been saved as",
        ),
    };
    let warning = format!("{} {what} {}", intended.display(), path.display());
    Ok((path, Some(warning)))
}

/// `intended`, or else that with a number.
fn copy_to_free_name(mut file: &File, intended: &Path) -> io::Result<PathBuf> {
    if let Some(folder) = intended.parent() {
        fs::create_dir_all(folder)?;
    }
    let mut options = File::options();
    options.write(true).create_new(true).mode(0o600);
    let (mut path, mut number) = (intended.to_owned(), 0);
    let mut copy = loop {
        match options.open(&path) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => number += 1,
            result => break result?,
        }
        path = intended.with_added_extension(number.to_string());
    };
    file.rewind()?;
    io::copy(&mut file, &mut copy)?;
    Ok(path)
}
