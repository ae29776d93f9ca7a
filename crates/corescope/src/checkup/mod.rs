//! What works on this machine, why the rest does not, and the fixes.

mod probes;
mod settings;

use crate::diagnosis::{Cause, Diagnosis, Fix, blocked_call};
use crate::host::check_open_is_survivable;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Ok,
    /// Something does not work, but measuring does.
    Limited,
    /// Nothing can be measured.
    Blocked,
    /// It could not be found out.
    Unknown,
}

/// The result of one check.
#[derive(Clone, Debug)]
pub struct Finding {
    pub check: &'static str,
    pub status: Status,
    pub summary: String,
    pub fix: Option<Fix>,
}

/// A finding that has yet to be given its check's name.
struct Verdict(Status, String, Option<Fix>);

impl Verdict {
    fn ok(summary: impl Into<String>) -> Self {
        Self(Status::Ok, summary.into(), None)
    }

    fn unknown(summary: impl Into<String>) -> Self {
        Self(Status::Unknown, summary.into(), None)
    }

    fn limited(summary: impl Into<String>, fix: Fix) -> Self {
        Self(Status::Limited, summary.into(), Some(fix))
    }

    fn failed(status: Status, diagnosis: Diagnosis) -> Self {
        Self(status, diagnosis.reason, Some(diagnosis.fix))
    }
}

/// Runs every check. Events are really opened, but never enabled beyond the calling thread.
pub fn checkup() -> Vec<Finding> {
    let gate = check_open_is_survivable().err().or_else(blocked_call);
    let blocked_by = |cause| {
        let diagnosis = gate.clone().filter(|it| it.cause == cause)?;
        Some(Verdict::failed(Status::Blocked, diagnosis))
    };
    let probe = |probe: fn() -> Verdict| match gate {
        Some(_) => Verdict::unknown("not tried, as perf_event_open is out of reach"),
        None => probe(),
    };
    let verdicts = [
        (
            "kernel-config",
            blocked_by(Cause::KernelConfig).unwrap_or_else(settings::kernel_config),
        ),
        (
            "seccomp",
            blocked_by(Cause::Seccomp).unwrap_or_else(settings::seccomp),
        ),
        ("privileges", settings::privileges()),
        ("user-space", probe(probes::user_space)),
        ("kernel-space", probe(probes::kernel_space)),
        ("system-wide", probe(probes::system_wide)),
        ("hardware", probe(probes::hardware)),
        ("tracepoints", probe(probes::tracepoints)),
        ("locked-memory", probe(probes::locked_memory)),
        ("kernel-symbols", settings::kernel_symbols()),
        ("nmi-watchdog", settings::nmi_watchdog()),
        ("cache-monitor", probes::cache_monitor()),
    ];
    let name = |(check, Verdict(status, summary, fix))| Finding {
        check,
        status,
        summary,
        fix,
    };
    verdicts.into_iter().map(name).collect()
}
