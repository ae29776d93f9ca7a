//! Why a recording cannot be read at all. Partial damage is a note instead.

use std::io;

/// A recording that yields nothing.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The operating system refused.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// There are no bytes.
    #[error("it is empty; the recorder failed before it wrote anything, so record again")]
    Empty,
    /// The magic number is wrong.
    #[error("it is not a perf.data file (no PERFILE2 at offset 0); name a recording with -i")]
    NotPerfData,
    /// The description of the events is unusable, and no sample can be decoded without it.
    #[error("its header is damaged at offset {offset:#x}: {cause}; copy or record it again")]
    Header {
        /// Where in the file.
        offset: u64,
        /// What is wrong there.
        cause: String,
    },
}

impl Error {
    pub(crate) fn header(offset: u64, cause: impl Into<String>) -> Self {
        Self::Header {
            offset,
            cause: cause.into(),
        }
    }
}
