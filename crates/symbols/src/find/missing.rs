//! Why a binary could not be used.

use std::{fmt, io};

/// In rising order of how much it tells the user.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    #[default]
    Absent,
    Unreadable,
    /// There is a file, but not the one that was recorded.
    Mismatch,
    /// Our cache had a copy, and gave it up for newer ones.
    Evicted,
    /// The kernel hides its addresses from this user.
    Restricted,
}

/// A failed search. It displays as the reason and the places tried.
#[derive(Clone, Debug, Default)]
pub struct Missing {
    reason: Reason,
    tried: Vec<String>,
}

impl Missing {
    pub fn reason(&self) -> Reason {
        self.reason
    }

    pub(crate) fn blame(&mut self, reason: Reason) {
        self.reason = self.reason.max(reason);
    }

    pub(crate) fn note(
        &mut self,
        place: impl fmt::Display,
        reason: Reason,
        detail: impl fmt::Display,
    ) {
        self.blame(reason);
        self.tried.push(match reason {
            Reason::Absent => place.to_string(),
            _ => format!("{place} ({detail})"),
        });
    }
}

impl Reason {
    pub(crate) fn of(error: io::Error) -> (Reason, String) {
        let reason = match error.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => Reason::Absent,
            _ => Reason::Unreadable,
        };
        (reason, error.to_string())
    }
}

impl fmt::Display for Missing {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self.reason {
            Reason::Absent => "not found",
            Reason::Unreadable => "cannot be read",
            Reason::Mismatch => "does not match the recording",
            Reason::Evicted => {
                "its copy was evicted from the cache, whose limit CORESCOPE_CACHE_SIZE raises"
            }
            Reason::Restricted => {
                "addresses are hidden by kernel.kptr_restrict or perf_event_paranoid"
            }
        })?;
        match self.tried.is_empty() {
            true => Ok(()),
            false => write!(formatter, "; tried {}", self.tried.join(", ")),
        }
    }
}

impl std::error::Error for Missing {}
