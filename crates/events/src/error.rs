//! Why an event list was refused.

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
    /// Tracepoints are out of reach until the shell command `fix` is run.
    #[error("{reason}\n  fix: {fix}")]
    Tracefs { reason: String, fix: String },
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
