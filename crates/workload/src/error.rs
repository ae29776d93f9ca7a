//! Why there is nothing to watch.

use std::io;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("cannot run '{program}': {reason}")]
    Exec {
        program: String,
        reason: String,
        not_found: bool,
    },
    /// The options name something that does not exist, or contradict each other.
    #[error("{0}")]
    Target(String),
    #[error("cannot open any event: {0}")]
    Host(corescope::internal::Diagnosis),
    #[error("cannot {action}: {error}")]
    System {
        action: &'static str,
        error: io::Error,
    },
}

impl Error {
    /// As in a shell: 127 for a missing command, 126 for one that cannot run, otherwise 1.
    pub fn exit_code(&self) -> u8 {
        match self {
            Self::Exec { not_found, .. } => 126 + u8::from(*not_found),
            _ => 1,
        }
    }
}

pub(crate) fn failed_to<E: Into<io::Error>>(action: &'static str) -> impl Fn(E) -> Error {
    move |error| Error::System {
        action,
        error: error.into(),
    }
}
