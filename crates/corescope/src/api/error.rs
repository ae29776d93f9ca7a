//! What went wrong, and what to do about it.

use std::{fmt, io};

use crate::diagnosis::{Cause, Diagnosis, Fix, OpenError};

/// The result of anything in this crate.
pub type Result<T> = std::result::Result<T, Error>;

/// A failure, with the cause and the fix that `corescope doctor` would give.
///
/// ```
/// use corescope::{Cause, Counter};
///
/// let error = Counter::new("page-fautls").unwrap_err();
/// assert_eq!(error.cause(), Cause::InvalidEvent);
/// assert!(error.to_string().contains("page-faults"));
/// ```
#[derive(Clone)]
pub struct Error(Box<Details>);

#[derive(Clone)]
struct Details {
    cause: Cause,
    message: String,
    fix: Option<Fix>,
    errno: Option<i32>,
}

impl Error {
    /// What kind of thing is in the way.
    pub fn cause(&self) -> Cause {
        self.0.cause
    }

    /// The least that would remove it, if it lies in the machine. The message includes this.
    pub fn fix(&self) -> Option<&Fix> {
        self.0.fix.as_ref()
    }

    /// The kernel's own answer, if it gave one.
    pub fn raw_os_error(&self) -> Option<i32> {
        self.0.errno
    }

    pub(super) fn new(cause: Cause, message: impl Into<String>) -> Self {
        Self(Box::new(Details {
            cause,
            message: message.into(),
            fix: None,
            errno: None,
        }))
    }

    pub(super) fn misuse(message: impl Into<String>) -> Self {
        Self::new(Cause::InvalidUse, message)
    }

    pub(super) fn of(diagnosis: Diagnosis) -> Self {
        Self::diagnosed(diagnosis, None)
    }

    pub(crate) fn diagnosed(diagnosis: Diagnosis, errno: Option<i32>) -> Self {
        Self(Box::new(Details {
            cause: diagnosis.cause,
            message: diagnosis.to_string(),
            fix: Some(diagnosis.fix),
            errno,
        }))
    }

    pub(super) fn opening(error: OpenError) -> Self {
        let message = error.to_string();
        let mut this = Self::diagnosed(*error.diagnosis, Some(error.errno));
        this.0.message = message;
        this
    }
}

pub(super) fn failed_to<E: Into<io::Error>>(action: &str) -> impl Fn(E) -> Error {
    move |error| {
        let error = error.into();
        let mut this = Error::new(Cause::Other, format!("cannot {action}: {error}"));
        this.0.errno = error.raw_os_error();
        this
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

/// The message, since this is what `main` and `unwrap` print.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}
