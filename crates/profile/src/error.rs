//! Why an analysis gave no result.

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Read(#[from] corescope_perfdata::Error),
    #[error("cannot write the output")]
    Output(#[from] std::io::Error),
    /// An option does not make sense, or not for this recording.
    #[error("{0}")]
    Usage(String),
}
