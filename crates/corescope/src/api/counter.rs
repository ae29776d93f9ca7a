//! One event's count.

use corescope_perfdata::Attr;

use super::control_page::ControlPage;
use super::group::reading;
use super::opened::{Opened, VALUES};
use super::target::own_thread;
use super::{Event, Result, Target};
use crate::attr::takes_a_counter;
use crate::count::Count;
use crate::site::Site;

/// Asks arm64's driver for a counter that user space may read.
const ARM_USER_ACCESS: u64 = 1 << 1;

/// Counts one event.
///
/// ```
/// use corescope::{Count, Counter, Software};
///
/// # fn main() -> corescope::Result<()> {
/// # if corescope::Counter::new("dummy").is_err() { eprintln!("SKIPPED: no permission"); return Ok(()); }
/// let clock = Counter::new(Software::TaskClock)?;
/// assert_eq!(clock.read()?, Count::NotCounted);
/// clock.enable()?;
/// assert!(matches!(clock.read()?, Count::Measured(_)));
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct Counter {
    page: Option<ControlPage>,
    pub(super) opened: Opened,
    baseline: [u64; VALUES + 1],
}

impl Counter {
    /// On the calling thread.
    pub fn new(event: impl Into<Event>) -> Result<Self> {
        Self::on(event, &Target::this_thread())
    }

    /// On any target. Its count is the sum over its threads or CPUs.
    pub fn on(event: impl Into<Event>, target: &Target) -> Result<Self> {
        let event = event.into();
        let is_own = |attr: &Attr, site: &Site| {
            takes_a_counter(attr.kind)
                && !target.inherits()
                && site.tid() == Some(own_thread())
                && site.cpu.is_none()
        };
        let is_arm_core = |attr: &Attr| {
            let is_generic =
                [Attr::TYPE_HARDWARE, Attr::TYPE_HW_CACHE, Attr::TYPE_RAW].contains(&attr.kind);
            cfg!(target_arch = "aarch64") && (is_generic || event.to_string().starts_with("armv"))
        };
        let opened = Opened::open(std::slice::from_ref(&event), target, false, |attr, site| {
            if is_own(attr, site) && is_arm_core(attr) {
                attr.config1 |= ARM_USER_ACCESS;
            }
        })?;
        let page = match &opened.instances[..] {
            [only] if is_own(&opened.attr, &only.site) => ControlPage::map(only.leader()),
            _ => None,
        };
        Ok(Self {
            page,
            ..Self::of(opened)
        })
    }

    pub(super) fn of(opened: Opened) -> Self {
        Self {
            page: None,
            opened,
            baseline: Default::default(),
        }
    }

    /// Starts counting, or goes on.
    pub fn enable(&self) -> Result<()> {
        self.opened.enable()
    }

    /// Stops counting. The count stays.
    pub fn disable(&self) -> Result<()> {
        self.opened.disable()
    }

    /// Makes the count start again from zero.
    pub fn reset(&mut self) -> Result<()> {
        let (mut now, mut scratch, nothing) =
            <([u64; VALUES + 1], [u64; VALUES + 1], [u64; VALUES + 1])>::default();
        self.opened.read(&mut now, &mut scratch, &nothing)?;
        self.baseline = now;
        Ok(())
    }

    /// The count so far.
    ///
    /// A thread that reads a running hardware counter of its own makes no system call, where the
    /// kernel allows that: by default on x86-64, and with `kernel.perf_user_access=1` on arm64.
    #[inline]
    pub fn read(&self) -> Result<Count> {
        self.read_unshared()
            .map_or_else(|| self.read_with_times(), Ok)
    }

    /// The count so far, or `None` where [`read`](Self::read) would make a system call.
    pub fn read_in_user_space(&self) -> Option<Count> {
        self.read_unshared().or_else(|| self.read_shared())
    }

    #[inline(always)]
    fn read_unshared(&self) -> Option<Count> {
        let now = self.page.as_ref()?.read_unshared()?;
        Some(Count::Measured(
            now.value.wrapping_sub(self.baseline[VALUES]),
        ))
    }

    /// Reads the register of an event that has not had its counter all the time.
    fn read_shared(&self) -> Option<Count> {
        let now = self.page.as_ref()?.read()?;
        let since = now.since(&reading(&self.baseline, 0).unwrap_or_default());
        (now.time_enabled != now.time_running).then(|| match self.opened.is_exact {
            true => Count::Measured(since.value),
            false => since.count(),
        })
    }

    #[inline(never)]
    fn read_with_times(&self) -> Result<Count> {
        if let Some(count) = self.read_shared() {
            return Ok(count);
        }
        let [mut sums, mut scratch] = [[0; VALUES + 1]; 2];
        self.opened.read(&mut sums, &mut scratch, &self.baseline)?;
        Ok(reading(&sums, 0).unwrap_or_default().count())
    }

    /// Counts from zero while `work` runs, and stops.
    pub fn measure<T>(&mut self, work: impl FnOnce() -> T) -> Result<(T, Count)> {
        self.disable()?;
        self.reset()?;
        self.enable()?;
        let result = work();
        self.disable()?;
        Ok((result, self.read()?))
    }

    /// The event's name. It ends in `u` if only user space could be counted.
    pub fn name(&self) -> &str {
        &self.opened.names[0]
    }

    /// Where less is counted than was asked for, and why.
    ///
    /// Without the right to watch the kernel, an event counts user space only, unless its
    /// modifiers ask for the kernel or it happens nowhere else. Then it fails to open.
    pub fn notes(&self) -> &[String] {
        &self.opened.notes
    }
}
