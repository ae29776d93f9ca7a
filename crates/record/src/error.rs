//! Why a recording did not start, or stopped early.

use std::io;

use corescope::internal::{Diagnosis, OpenError};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Event(#[from] corescope_events::Error),
    #[error(transparent)]
    Open(#[from] OpenError),
    #[error(transparent)]
    Diagnosed(#[from] Diagnosis),
    #[error(transparent)]
    Workload(#[from] corescope_workload::Error),
    #[error(transparent)]
    Cache(corescope::Error),
    #[error("--region-events: {0}")]
    RegionEvents(#[from] corescope::Error),
    #[error(
        "cannot make the System V shared memory that regions need: {0}; check kernel.shmmax, kernel.shmmni and any sandbox"
    )]
    NoSharedMemory(io::Error),
    #[error(
        "'{0}' found no free counter, so recording stopped; give --also-count fewer events, or stop other profilers"
    )]
    NoCounter(String),
    #[error(
        "'{events}' cannot be on the counters at once: {reason}; 'corescope plan' shows what can"
    )]
    DoesNotFit { events: String, reason: String },
    #[error("{0}")]
    Usage(String),
    #[error("cannot create {path}: {error}; name another file with -o")]
    Create { path: String, error: io::Error },
    #[error(
        "cannot write {path}: {error}; recording stopped, and the {samples} samples that were written are readable"
    )]
    Write {
        path: String,
        error: io::Error,
        samples: u64,
    },
    #[error("{path} was deleted while it was written, and cannot be saved again: {error}")]
    Deleted { path: String, error: io::Error },
    #[error("cannot {action}: {error}")]
    System {
        action: &'static str,
        error: io::Error,
    },
}

pub(crate) fn failed_to<E: Into<io::Error>>(action: &'static str) -> impl Fn(E) -> Error {
    move |error| Error::System {
        action,
        error: error.into(),
    }
}
