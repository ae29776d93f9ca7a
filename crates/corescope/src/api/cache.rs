//! Cache occupancy and memory bandwidth.

use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use corescope_events::CacheEvent;

use super::error::{Error, Result, failed_to};
use super::target::Target;
use crate::resctrl::{CacheUsage, Resctrl, Scheduler, Scope};

/// The pause between two rounds of upkeep grows with their cost, within these bounds.
const PAUSES: [Duration; 2] = [Duration::from_millis(100), Duration::from_secs(1)];
const PAUSE_PER_WORK: u32 = 50;

/// Measures how much of the last-level cache targets hold, and their memory traffic.
///
/// This needs resctrl, and root for any target but [`Target::all_cpus`]. Unlike a counter, it
/// measures from the start. A thread of its own follows the targets' threads, and gives the targets
/// turns if the CPU has too few monitoring IDs (RMIDs). Monitors of the same tasks share one RMID,
/// also across processes. No task's cache allocation is changed.
///
/// ```
/// use corescope::{CacheEvent, CacheMonitor, CacheReading, Target};
///
/// # fn main() -> corescope::Result<()> {
/// # if CacheMonitor::on(&[CacheEvent::Occupancy], &[Target::this_process()]).is_err() { eprintln!("SKIPPED: no resctrl"); return Ok(()); }
/// let mut monitor = CacheMonitor::on(&[CacheEvent::Occupancy], &[Target::this_process()])?;
/// let _table = std::hint::black_box(vec![1_u8; 4 << 20]);
/// match monitor.read()[0].total(CacheEvent::Occupancy) {
///     CacheReading::Value(level) if level.is_warming_up() => println!("at least {}", level.bytes()),
///     CacheReading::Value(level) => println!("{} bytes", level.bytes()),
///     CacheReading::Gap(gap) => println!("not measured: {gap}"),
/// }
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct CacheMonitor {
    scheduler: Arc<Mutex<Scheduler>>,
    domains: Vec<u32>,
    cache_sizes: Vec<Option<u64>>,
    usages: Vec<CacheUsage>,
    /// Dropping the sender ends the thread.
    upkeep: Option<(Sender<()>, JoinHandle<()>)>,
    process: u32,
}

fn lock(scheduler: &Mutex<Scheduler>) -> MutexGuard<'_, Scheduler> {
    scheduler.lock().unwrap_or_else(PoisonError::into_inner)
}

impl CacheMonitor {
    /// Starts to measure each target by itself.
    ///
    /// It waits up to five seconds for a first RMID. A target that partly overlaps another monitor's
    /// is an error, with [`Cause::Overlap`](crate::Cause::Overlap).
    pub fn on(events: &[CacheEvent], targets: &[Target]) -> Result<Self> {
        if events.is_empty() || targets.is_empty() {
            return Err(Error::misuse("a cache monitor needs an event and a target"));
        }
        let scopes = targets.iter().map(Target::scope).collect::<Result<_>>()?;
        Self::of_scopes(Resctrl::find().map_err(Error::of)?, events, scopes)
    }

    #[doc(hidden)]
    pub fn of_scopes(resctrl: Resctrl, events: &[CacheEvent], scopes: Vec<Scope>) -> Result<Self> {
        let (domains, cache_sizes) = (resctrl.domains.clone(), resctrl.cache_sizes());
        let scheduler = Scheduler::new(resctrl, events).map_err(Error::of)?;
        let scheduler = Arc::new(Mutex::new(scheduler));
        let (sender, stop) = channel();
        let shared = scheduler.clone();
        // It starts first, or it would inherit the RMID of a target that is the calling thread.
        let thread = std::thread::Builder::new().name("cache-monitor".into());
        let thread = thread.spawn(move || {
            let mut pause = PAUSES[0];
            while stop.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
                let mut scheduler = lock(&shared);
                let started = Instant::now();
                scheduler.tend();
                pause = (started.elapsed() * PAUSE_PER_WORK).clamp(PAUSES[0], PAUSES[1]);
            }
        });
        let this = Self {
            scheduler,
            domains,
            cache_sizes,
            usages: Vec::new(),
            upkeep: Some((sender, thread.map_err(failed_to("start a thread"))?)),
            process: std::process::id(),
        };
        let mut scheduler = lock(&this.scheduler);
        scopes.into_iter().for_each(|scope| scheduler.add(scope));
        scheduler.start().map_err(Error::of)?;
        drop(scheduler);
        Ok(this)
    }

    /// Drops the scopes at the positions that `is_kept` refuses, and appends others.
    #[doc(hidden)]
    pub fn change(&mut self, is_kept: impl Fn(usize) -> bool, added: Vec<Scope>) {
        let mut scheduler = lock(&self.scheduler);
        scheduler.retain(is_kept);
        if !added.is_empty() {
            added.into_iter().for_each(|scope| scheduler.add(scope));
            scheduler.tend();
        }
    }

    /// Traffic counts from here on.
    #[doc(hidden)]
    pub fn restart(&mut self) {
        lock(&self.scheduler).restart();
    }

    /// As [`read`](Self::read), or `None` if that would have to wait.
    #[doc(hidden)]
    pub fn try_read(&mut self) -> Option<&[CacheUsage]> {
        self.scheduler.try_lock().ok()?.read(&mut self.usages);
        Some(&self.usages)
    }

    /// What each target has used since the last read, in the order in which they were given.
    ///
    /// ```no_run
    /// use corescope::{CacheEvent, CacheMonitor, Target};
    ///
    /// # fn main() -> corescope::Result<()> {
    /// let targets = ["/sys/fs/cgroup/web", "/sys/fs/cgroup/batch"].map(Target::cgroup);
    /// let mut monitor = CacheMonitor::on(&[CacheEvent::TotalTraffic], &targets)?;
    /// std::thread::sleep(std::time::Duration::from_secs(1));
    /// for usage in monitor.read() {
    ///     println!("{} bytes", usage.total(CacheEvent::TotalTraffic));
    /// }
    /// # Ok(()) }
    /// ```
    pub fn read(&mut self) -> &[CacheUsage] {
        lock(&self.scheduler).read(&mut self.usages);
        &self.usages
    }

    /// The IDs of the last-level caches, in order. A socket has one or more.
    pub fn domains(&self) -> &[u32] {
        &self.domains
    }

    /// The size of one domain's cache in bytes, if the kernel tells it.
    pub fn cache_size(&self, domain: u32) -> Option<u64> {
        self.cache_sizes[self.domains.binary_search(&domain).ok()?]
    }

    /// The size of one domain's cache, or of all together.
    #[doc(hidden)]
    pub fn capacity(&self, domain: Option<u32>) -> Option<u64> {
        domain.map_or_else(
            || self.cache_sizes.iter().copied().sum(),
            |it| self.cache_size(it),
        )
    }

    /// Where less is measured than was asked for, and why. Later calls may add to the list.
    pub fn notes(&self) -> Vec<String> {
        lock(&self.scheduler).notes().to_vec()
    }
}

/// Removes its groups, unless another monitor shares them. Those of a process that is killed are
/// removed by the next monitor.
impl Drop for CacheMonitor {
    fn drop(&mut self) {
        let Some((sender, thread)) = self.upkeep.take() else {
            return;
        };
        // A forked child has no such thread, and the groups are its parent's.
        if self.process != std::process::id() {
            return std::mem::forget((sender, thread, self.scheduler.clone()));
        }
        drop(sender);
        let _ = thread.join();
        lock(&self.scheduler).retain(|_| false);
    }
}
