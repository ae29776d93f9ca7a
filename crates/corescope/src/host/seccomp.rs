//! Filters that kill the caller of `perf_event_open`, as systemd's do by default.

use rustix::process::{DumpableBehavior, Pid, WaitOptions, set_dumpable_behavior, waitpid};

use crate::diagnosis::Diagnosis;

/// Fails if opening an event would kill this process. Under a seccomp filter it forks a child
/// to find out.
pub fn check_open_is_survivable() -> Result<(), Diagnosis> {
    if !super::has_seccomp_filter() {
        return Ok(());
    }
    // SAFETY: the child makes only async-signal-safe calls before it exits.
    let pid = unsafe { libc::fork() };
    if pid == 0 {
        // Its death is to leave no core file.
        let _ = set_dumpable_behavior(DumpableBehavior::NotDumpable);
        let _ = crate::descriptor::knock();
        // SAFETY: `_exit` runs none of the parent's destructors.
        unsafe { libc::_exit(0) }
    }
    let Some(child) = Pid::from_raw(pid.max(0)) else {
        return Ok(());
    };
    match rustix::io::retry_on_intr(|| waitpid(Some(child), WaitOptions::empty())) {
        Ok(Some((_, status))) if status.terminating_signal() == Some(libc::SIGSYS) => {
            Err(Diagnosis::seccomp("kills any process that calls"))
        }
        _ => Ok(()),
    }
}
