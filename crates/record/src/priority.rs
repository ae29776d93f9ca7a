//! Getting the draining thread onto a CPU as soon as it wakes.
//!
//! A burst of stack copies fills a ring in less than the time slice of whatever is running.

use std::time::{Duration, Instant};

use rustix::process::{getpriority_process, setpriority_process};

/// These take privilege.
const NICENESS: i32 = -20;
const NICENESS_OF_HELPERS: i32 = -15;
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

/// Lets a thread that works off the drain's backlog keep up among many others, if this user may.
pub(crate) fn raise_priority() {
    if let Ok(before) = getpriority_process(None) {
        let _ = setpriority_process(None, before.min(NICENESS_OF_HELPERS));
    }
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

/// The threads that may keep the drain from a CPU: the target's, and any that are runnable.
pub(crate) struct Crowd {
    /// From this many on, the drain's fair share of the CPUs is too small.
    limit: i64,
    first_threads: i64,
    next_count: Instant,
}

impl Crowd {
    pub fn new(first_threads: usize) -> Self {
        const THREADS_PER_CPU: i64 = 8;
        let cpus = rustix::thread::sched_getaffinity(None).map_or(1, |it| it.count());
        Self {
            limit: THREADS_PER_CPU * i64::from(cpus),
            first_threads: first_threads as i64,
            next_count: Instant::now(),
        }
    }

    pub fn is_large(&mut self, new_threads: i64) -> bool {
        self.first_threads + new_threads > self.limit || self.runnable().unwrap_or(0) > self.limit
    }

    /// Those of the whole machine, now and then.
    fn runnable(&mut self) -> Option<i64> {
        let now = Some(Instant::now()).filter(|now| *now >= self.next_count)?;
        self.next_count = now + Duration::from_millis(100);
        let load = std::fs::read_to_string("/proc/loadavg").ok()?;
        load.split([' ', '/']).nth(3)?.parse().ok()
    }
}
