//! From the times of records to the time of day, on the machine that recorded.

use std::time::{Duration, SystemTime};

use corescope_perfdata::Header;
use rustix::time::{ClockId, clock_gettime};

/// perf's clock starts a little apart from the system's, and is not corrected as that is.
const SLACK: Duration = Duration::from_millis(250);
/// It may lose one part in this many.
const DRIFT: u64 = 5_000;

pub(crate) struct Clock {
    /// One moment, as the time of day and in the records' nanoseconds.
    reference: Option<(SystemTime, u64)>,
}

impl Clock {
    pub fn of(header: &Header) -> Self {
        let recorded = header.features.clock_reference().and_then(|(day, own)| {
            Some((
                SystemTime::UNIX_EPOCH.checked_add(Duration::from_nanos(day))?,
                own,
            ))
        });
        // Records count from boot. If theirs was an earlier one, or the machine has slept, this
        // start is too late, which leaves the bound true.
        let boot = || {
            let awake = Duration::try_from(clock_gettime(ClockId::Monotonic)).ok()?;
            Some((SystemTime::now().checked_sub(awake)?, 0))
        };
        Self {
            reference: recorded.or_else(boot),
        }
    }

    /// The latest that a record with this time can have been made.
    pub fn latest(&self, time: u64) -> Option<SystemTime> {
        let (day, own) = self.reference?;
        let since = time.saturating_sub(own);
        day.checked_add(Duration::from_nanos(since.saturating_add(since / DRIFT)) + SLACK)
    }
}
