//! Why an archive could not be made or read.

use std::io;
use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Read(#[from] corescope_perfdata::Error),
    #[error(transparent)]
    Analysis(#[from] corescope_profile::Error),
    #[error(
        "it is compressed with zstd, but is not an archive of corescope's; decompress it first"
    )]
    Foreign,
    #[error(
        "it is an archive of version {0:?}, which this release does not know; read it with a later one"
    )]
    Version(String),
    #[error("the archive is cut or damaged ({0}); copy or pack it again")]
    Damaged(String),
    #[error(
        "it passes an archive's limit of {} files or {} GiB; pack a shorter recording",
        crate::MAX_MEMBERS,
        crate::MAX_BYTES >> 30
    )]
    TooLarge,
    #[error("cannot keep a temporary copy in {}: {}; set TMPDIR to a folder with room", std::env::temp_dir().display(), .0)]
    Temporary(io::Error),
    #[error("{} changed while it was being packed; try again", .0.display())]
    Changed(PathBuf),
    #[error("cannot write the archive: {0}")]
    Output(io::Error),
}
