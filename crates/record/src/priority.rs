//! Getting the draining thread onto a CPU as soon as it wakes.
//!
//! A burst of stack copies fills a ring in less than the time slice of whatever is running.

use rustix::process::{getpriority_process, setpriority_process};

/// Takes privilege.
const NICENESS: i32 = -15;
/// Since Linux 6.12, any thread that asks for a short slice preempts those with longer ones.
const SLICE_NANOSECONDS: u64 = 100_000;

/// Runs `work` with what urgency this user may have. Other threads and processes keep theirs.
pub(crate) fn urgently<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: the call takes no pointers.
    let is_ordinary = unsafe { libc::sched_getscheduler(0) } == libc::SCHED_OTHER;
    let Some(before) = getpriority_process(None).ok().filter(|_| is_ordinary) else {
        return work();
    };
    schedule(before, SLICE_NANOSECONDS);
    let _ = setpriority_process(None, before.min(NICENESS));
    let result = work();
    schedule(before, 0);
    result
}

/// A slice of 0 is the default one. A refusal only makes losses likelier, and those are reported.
fn schedule(niceness: i32, slice: u64) {
    let attr = libc::sched_attr {
        size: size_of::<libc::sched_attr>() as u32,
        sched_policy: libc::SCHED_OTHER as u32,
        sched_flags: 0,
        sched_nice: niceness,
        sched_priority: 0,
        sched_runtime: slice,
        sched_deadline: 0,
        sched_period: 0,
    };
    // SAFETY: the kernel only reads `attr`, which states its own size.
    unsafe { libc::syscall(libc::SYS_sched_setattr, 0, &raw const attr, 0) };
}
