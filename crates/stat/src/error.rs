//! Why counting failed.

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Event(#[from] corescope_events::Error),
    #[error(transparent)]
    Metric(#[from] corescope_events::Problem),
    #[error(transparent)]
    Open(#[from] corescope::internal::OpenError),
    #[error(transparent)]
    Resctrl(#[from] corescope::internal::Diagnosis),
    #[error(transparent)]
    Cache(#[from] corescope::Error),
    #[error("cannot count")]
    Workload(#[from] corescope_workload::Error),
    /// The options make no sense together.
    #[error("{0}")]
    Usage(String),
    #[error("cannot {action}: {error}")]
    Io {
        action: String,
        error: std::io::Error,
    },
}

pub(crate) fn failed_to(action: impl Into<String>) -> impl FnOnce(std::io::Error) -> Error {
    move |error| Error::Io {
        action: action.into(),
        error,
    }
}
