//! Why an event list was refused.

use std::path::PathBuf;

/// A problem, and the event that has it.
#[derive(Debug, thiserror::Error)]
#[error("event '{}': {problem}", event.escape_debug())]
pub struct Error {
    pub event: String,
    pub problem: Problem,
}

/// What is wrong with an event.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Problem {
    #[error("{0}")]
    Invalid(String),
    #[error("no such {what}{}", advice(suggestions, otherwise))]
    Unknown {
        what: String,
        suggestions: Vec<String>,
        otherwise: String,
    },
    #[error(
        "tracepoints need tracefs, which is not mounted\n  \
         fix: sudo mount -t tracefs tracefs /sys/kernel/tracing"
    )]
    TracefsNotMounted,
    #[error(
        "this user may not read {0}, which lists the tracepoints\n  \
         fix: sudo mount -o remount,mode=750,gid=$(id -g) {0}"
    )]
    TracefsDenied(PathBuf),
}

fn advice(suggestions: &[String], otherwise: &str) -> String {
    match suggestions {
        [] => format!("; {otherwise}"),
        _ => format!("; did you mean '{}'?", suggestions.join("' or '")),
    }
}

pub(crate) fn invalid<T>(reason: impl Into<String>) -> Result<T, Problem> {
    Err(Problem::Invalid(reason.into()))
}
