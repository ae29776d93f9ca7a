//! Where overflows arrive.

use std::collections::VecDeque;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::{Duration, Instant};

use super::alarm::RingReader;
use super::handler::{QUEUE_OVERRUNS, is_real_time};
use super::mailbox::Mailbox;
use super::{Alarm, Delivery, Overflow};
use crate::api::rings::Waiter;
use crate::api::{Error, Event, Result, Target};

/// Hears the overflows of any number of [`Alarm`]s.
///
/// ```
/// use corescope::{Delivery, Listener};
///
/// # fn main() -> corescope::Result<()> {
/// # if corescope::Counter::new("dummy").is_err() { eprintln!("SKIPPED: no permission"); return Ok(()); }
/// let listener = Listener::new(Delivery::RealTime)?;
/// let faults = listener.alarm("page-faults", 5)?;
/// faults.refresh(3)?;
/// std::hint::black_box(vec![1_u8; 64 << 20]);
///
/// let mut stops = Vec::new();
/// while let Some(overflow) = listener.try_next()? {
///     assert_eq!(overflow.alarm, faults.id());
///     stops.push(overflow.stopped);
/// }
/// assert_eq!(stops, [false, false, true]);
/// assert_eq!(faults.read()?.value(), Some(15));
/// # Ok(()) }
/// ```
///
/// Its descriptor, for `poll` or an async runtime, becomes readable when an overflow arrives.
/// That is an edge: before each wait, call [`try_next`](Self::try_next) until it gives `None`.
#[derive(Debug)]
pub struct Listener {
    pub(super) delivery: Delivery,
    pub(super) mailbox: Arc<Mailbox>,
    pub(super) waiter: Waiter,
    overruns_before: u64,
    inbox: Mutex<Inbox>,
}

#[derive(Debug, Default)]
struct Inbox {
    readers: Vec<Weak<RingReader>>,
    overflows: VecDeque<Overflow>,
}

impl Listener {
    /// No signal is touched until the first alarm.
    pub fn new(delivery: Delivery) -> Result<Self> {
        if matches!(delivery, Delivery::Signal(signal) if signal != libc::SIGIO && !is_real_time(signal))
        {
            return Err(Error::misuse(
                "overflows come by SIGIO or a real-time signal; for SIGTRAP use Delivery::SigTrap",
            ));
        }
        let (mailbox, waiter) = (Arc::new(Mailbox::new()?), Waiter::new()?);
        waiter.add(&mailbox.reader)?;
        Ok(Self {
            delivery,
            mailbox,
            waiter,
            overruns_before: QUEUE_OVERRUNS.load(Ordering::SeqCst),
            inbox: Mutex::default(),
        })
    }

    /// An alarm for every `period` events of the calling thread.
    ///
    /// A period that is shorter than taking a signal starves the thread: give hardware events tens
    /// of thousands. The kernel gives clocks at least 10,000 nanoseconds.
    pub fn alarm(&self, event: impl Into<Event>, period: u64) -> Result<Alarm> {
        self.alarm_on(event, period, &Target::this_thread())
    }

    /// The same for any target, each of whose threads or CPUs counts the period by itself.
    pub fn alarm_on(&self, event: impl Into<Event>, period: u64, target: &Target) -> Result<Alarm> {
        let alarm = Alarm::open(self, event.into(), period, target)?;
        let mut inbox = self.inbox.lock().unwrap_or_else(PoisonError::into_inner);
        inbox.readers.retain(|reader| reader.strong_count() > 0);
        inbox
            .readers
            .extend(alarm.reader.as_ref().map(Arc::downgrade));
        Ok(alarm)
    }

    /// The next overflow, if one has arrived. Those of one alarm on one thread or CPU are in order.
    pub fn try_next(&self) -> Result<Option<Overflow>> {
        let mut inbox = self.inbox.lock().unwrap_or_else(PoisonError::into_inner);
        let Inbox { readers, overflows } = &mut *inbox;
        if overflows.is_empty() {
            self.waiter.wait(Some(Duration::ZERO))?;
            self.mailbox.take(overflows);
        }
        if overflows.is_empty() {
            for reader in readers.iter().filter_map(Weak::upgrade) {
                reader.drain(|overflow| overflows.push_back(overflow));
            }
        }
        Ok(overflows.pop_front())
    }

    /// The next overflow, if one arrives within `timeout`. [`Duration::MAX`] waits for ever.
    pub fn wait(&self, timeout: Duration) -> Result<Option<Overflow>> {
        let deadline = Instant::now().checked_add(timeout);
        loop {
            let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
            match self.try_next()? {
                None if left != Some(Duration::ZERO) => self.waiter.wait(left)?,
                overflow => return Ok(overflow),
            }
        }
    }

    /// How many overflows are known to be lost: because they were not taken in time, or because
    /// a thread blocked more signals than `ulimit -i` allows. Signals that do not queue get lost
    /// without a trace.
    pub fn lost(&self) -> u64 {
        let queues = matches!(self.delivery, Delivery::RealTime | Delivery::Signal(_));
        let overruns = if queues {
            QUEUE_OVERRUNS.load(Ordering::SeqCst) - self.overruns_before
        } else {
            0
        };
        self.mailbox.lost.load(Ordering::Relaxed) + overruns
    }
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.waiter.as_fd()
    }
}
