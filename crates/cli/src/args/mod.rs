//! Options that several commands share.

pub mod catalog;
pub mod input;
pub mod itrace;
pub mod output;
pub mod piped;
pub mod sampling;
pub mod selection;
pub mod target;

use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// Whether both exist and are one file, or one pipe.
pub fn is_same_file(a: impl AsRef<Path>, b: impl AsRef<Path>) -> bool {
    let identity = |path: &Path| path.metadata().ok().map(|it| (it.dev(), it.ino()));
    identity(a.as_ref()).is_some_and(|a| Some(a) == identity(b.as_ref()))
}
