//! Why a snapshot cannot be read. The texts quote its files, and so are untrusted.

use std::io;
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{} has no snapshot.ini; give the folder of an Arm trace snapshot", .0.display())]
    NotSnapshot(PathBuf),
    #[error("cannot read {}: {cause}; check that the snapshot was copied whole", .path.display())]
    Unreadable { path: PathBuf, cause: io::Error },
    #[error("{}: {problem}; correct the file, or export the snapshot again", .path.display())]
    Invalid { path: PathBuf, problem: String },
}

impl Error {
    pub(super) fn unreadable(path: &Path) -> impl FnOnce(io::Error) -> Error {
        |cause| Error::Unreadable {
            path: path.to_owned(),
            cause,
        }
    }
}
