//! Why the kernel refused, and the least that fixes it.
//!
//! One errno covers many causes, so the true one is found by experiment: the open is repeated
//! with one thing changed.

mod access;
mod memory;
mod rejection;

use std::fmt;

use corescope_perfdata::Attr;
use rustix::io::Errno;

use crate::descriptor::{Descriptor, open_undiagnosed};
use crate::site::Site;

pub(crate) use access::blocked_call;
pub use memory::diagnose_mmap;

/// What kind of thing is in the way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cause {
    /// The kernel was built without perf events.
    KernelConfig,
    /// A seccomp filter, such as a container's, blocks the system call.
    Seccomp,
    /// Only the kernel's side is forbidden: the event opens for user space.
    KernelDenied,
    /// `perf_event_paranoid` forbids it, even for user space.
    Paranoid,
    /// The thread belongs to someone else.
    ForeignTask,
    /// A security module or lockdown.
    SecurityPolicy,
    /// The machine has no hardware counters.
    NoPmu,
    /// The PMU lacks the event, or cannot count it in this way.
    NotSupported,
    /// The event opens alone, but not in its group.
    GroupDoesNotFit,
    /// The thread has ended, or never was.
    NoSuchTask,
    /// The ring buffers exceed the memory that this user may lock.
    LockedMemory,
    /// resctrl, which cache monitoring needs, is not mounted.
    NotMounted,
    /// This user may not make groups in resctrl.
    ResctrlDenied,
    /// Every cache monitoring ID (RMID) is in use, or still draining.
    NoRmid,
    /// Some of the target belongs to another cache monitor.
    Overlap,
    /// There is no event of that name.
    InvalidEvent,
    /// The call cannot work as it was made; the message says why.
    InvalidUse,
    /// Anything else.
    Other,
}

impl Cause {
    /// Whether no privilege or setting would help: the machine cannot count this.
    pub fn is_unsupported(self) -> bool {
        matches!(self, Self::NoPmu | Self::NotSupported)
    }
}

/// A remedy. At least one of its parts is there.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Fix {
    /// A shell command, to be run as it stands.
    pub command: Option<String>,
    /// What to do where no command can, or the alternative to it.
    pub advice: Option<String>,
}

impl Fix {
    pub(crate) fn advice(advice: impl Into<String>) -> Self {
        Self {
            command: None,
            advice: Some(advice.into()),
        }
    }

    pub(crate) fn command(command: impl Into<String>) -> Self {
        Self {
            command: Some(command.into()),
            advice: None,
        }
    }

    pub(crate) fn sysctl(name: &str, value: impl fmt::Display) -> Self {
        Self::sysctls([(name, value)])
    }

    pub(crate) fn sysctls<'a>(
        settings: impl IntoIterator<Item = (&'a str, impl fmt::Display)>,
    ) -> Self {
        let assignment = |(name, value)| format!(" kernel.{name}={value}");
        let settings: String = settings.into_iter().map(assignment).collect();
        Self::as_root(&format!("sysctl -w{settings}"))
    }

    pub(crate) fn as_root(command: &str) -> Self {
        let sudo = if rustix::process::geteuid().is_root() {
            ""
        } else {
            "sudo "
        };
        Self::command(format!("{sudo}{command}"))
    }

    pub(crate) fn or(self, alternative: impl Into<String>) -> Self {
        Self {
            advice: Some(alternative.into()),
            ..self
        }
    }
}

impl fmt::Display for Fix {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines = self.command.iter().chain(&self.advice);
        let mut labelled = ["fix: ", "\n   or: "].iter().zip(lines);
        labelled.try_for_each(|(label, line)| write!(f, "{label}{line}"))
    }
}

/// A cause, in words, with its fix.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{reason}\n  {fix}")]
pub struct Diagnosis {
    pub cause: Cause,
    pub reason: String,
    pub fix: Fix,
}

impl Diagnosis {
    pub(crate) fn new(cause: Cause, reason: impl Into<String>, fix: Fix) -> Self {
        Self {
            cause,
            reason: reason.into(),
            fix,
        }
    }
}

/// A failed open.
#[derive(Clone, Debug, thiserror::Error)]
#[error("cannot open event '{event}': {diagnosis}")]
pub struct OpenError {
    pub event: String,
    pub errno: i32,
    pub diagnosis: Box<Diagnosis>,
}

impl OpenError {
    pub fn cause(&self) -> Cause {
        self.diagnosis.cause
    }

    /// A plan knows which counters are short, where the kernel only says no.
    #[must_use]
    pub fn because(mut self, hindrance: Option<&str>) -> Self {
        if let (Cause::GroupDoesNotFit | Cause::NotSupported, Some(reason)) =
            (self.cause(), hindrance)
        {
            reason.clone_into(&mut self.diagnosis.reason);
        }
        self
    }
}

/// The arguments of an open that failed.
#[derive(Clone, Copy)]
pub(crate) struct Attempt<'a> {
    pub attr: &'a Attr,
    pub site: &'a Site,
    pub leader: Option<&'a Descriptor>,
}

impl Attempt<'_> {
    pub fn explain(self, event: &str, errno: Errno) -> OpenError {
        // A member is refused in other words if its thread has ended since the leader's open.
        let alone = Attempt {
            leader: None,
            ..self
        };
        let has_ended = self.leader.is_some() && alone.retry() == Err(Errno::SRCH);
        let errno = if has_ended { Errno::SRCH } else { errno };
        OpenError {
            event: event.to_owned(),
            errno: errno.raw_os_error(),
            diagnosis: Box::new(self.diagnose(errno)),
        }
    }

    fn diagnose(self, errno: Errno) -> Diagnosis {
        access::blocked_call().unwrap_or_else(|| match errno {
            Errno::ACCESS | Errno::PERM => access::denial(self, errno),
            _ => rejection::rejection(self, errno),
        })
    }

    fn changed(self, change: impl FnOnce(&mut Attr)) -> Attr {
        let mut attr = self.attr.clone();
        change(&mut attr);
        attr
    }

    fn retry(self) -> Result<(), Errno> {
        open_undiagnosed(self.attr, self.site, self.leader).map(drop)
    }

    fn opens_with(self, change: impl FnOnce(&mut Attr)) -> bool {
        let attr = &self.changed(change);
        attr != self.attr && Attempt { attr, ..self }.retry().is_ok()
    }

    fn needs_core_pmu(self) -> bool {
        [Attr::TYPE_HARDWARE, Attr::TYPE_HW_CACHE, Attr::TYPE_RAW].contains(&self.attr.kind)
    }
}
