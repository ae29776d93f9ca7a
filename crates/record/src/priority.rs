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
pub(crate) fn urgently<T>(work: impl FnOnce(RealTime) -> T) -> T {
    // SAFETY: the call takes no pointers.
    let is_ordinary = unsafe { libc::sched_getscheduler(0) } == libc::SCHED_OTHER;
    let Some(before) = getpriority_process(None).ok().filter(|_| is_ordinary) else {
        return work(RealTime(None));
    };
    schedule(libc::SCHED_OTHER, before, SLICE_NANOSECONDS);
    let _ = setpriority_process(None, before.min(NICENESS));
    // At any niceness a wake may wait for a tick, in which a short program is run and deleted.
    let has_real_time = schedule(libc::SCHED_FIFO, 0, 0);
    let result = work(RealTime(
        has_real_time.then(|| (Instant::now(), thread_time())),
    ));
    schedule(libc::SCHED_OTHER, before, 0);
    result
}

/// While the drain has a real-time priority: when its load was last checked, and its CPU time then.
pub(crate) struct RealTime(Option<(Instant, Duration)>);

impl RealTime {
    /// A real-time thread that is always busy would shut all others out of its CPU.
    pub fn give_up_if_busy(&mut self) {
        const INTERVAL: Duration = Duration::from_millis(50);
        let Some((since, used_before)) = self.0.take_if(|it| it.0.elapsed() >= INTERVAL) else {
            return;
        };
        let used = thread_time();
        if used - used_before < since.elapsed() * 3 / 4 {
            self.0 = Some((Instant::now(), used));
        } else {
            let niceness = getpriority_process(None).unwrap_or(0);
            schedule(libc::SCHED_OTHER, niceness, SLICE_NANOSECONDS);
        }
    }
}

/// The CPU time of the calling thread.
pub(crate) fn thread_time() -> Duration {
    let time = rustix::time::clock_gettime(rustix::time::ClockId::ThreadCPUTime);
    Duration::try_from(time).unwrap_or_default()
}

/// Lets a thread that works off the drain's backlog keep up among many others, if this user may.
pub(crate) fn raise_priority() {
    if let Ok(before) = getpriority_process(None) {
        let _ = setpriority_process(None, before.min(NICENESS_OF_HELPERS));
    }
}

/// A slice of 0 is the default one. A refusal only makes losses likelier, and those are reported.
fn schedule(policy: i32, niceness: i32, slice: u64) -> bool {
    let attr = libc::sched_attr {
        size: size_of::<libc::sched_attr>() as u32,
        sched_policy: policy as u32,
        sched_flags: 0,
        sched_nice: niceness,
        sched_priority: (policy == libc::SCHED_FIFO).into(),
        sched_runtime: slice,
        sched_deadline: 0,
        sched_period: 0,
    };
    // SAFETY: the kernel only reads `attr`, which states its own size.
    unsafe { libc::syscall(libc::SYS_sched_setattr, 0, &raw const attr, 0) == 0 }
}

/// The threads that may keep the drain from a CPU.
pub(crate) struct Crowd {
    cpus: f64,
    /// Of the target, whether they are runnable or not.
    pub threads: i64,
    runnable: f64,
    counted_at: Option<Instant>,
}

impl Crowd {
    pub fn new() -> Self {
        Self {
            cpus: (rustix::thread::sched_getaffinity(None).map_or(1, |it| it.count())).into(),
            threads: 0,
            runnable: 0.0,
            counted_at: None,
        }
    }

    /// Whether the drain's fair share of a CPU is too small, or may become so at any moment.
    pub fn is_large(&mut self) -> bool {
        const THREADS_PER_CPU: f64 = 8.0;
        self.rivals().max(self.threads as f64 / self.cpus) > THREADS_PER_CPU
    }

    /// The machine's runnable threads for each CPU, in units of this thread's own weight.
    pub fn rivals(&mut self) -> f64 {
        const WEIGHT_PER_NICENESS: f64 = 0.8;
        if self
            .counted_at
            .is_none_or(|it| it.elapsed() > Duration::from_millis(20))
        {
            let load = std::fs::read_to_string("/proc/loadavg").unwrap_or_default();
            let count = load.split([' ', '/']).nth(3).and_then(|it| it.parse().ok());
            let weight = WEIGHT_PER_NICENESS.powi(getpriority_process(None).unwrap_or(0));
            self.runnable = count.unwrap_or(0.0) / weight;
            self.counted_at = Some(Instant::now());
        }
        self.runnable / self.cpus
    }
}
