//! What cache monitoring says, and how far it can be trusted.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use corescope_events::CacheEvent;

use crate::diagnosis::Diagnosis;

/// A number of bytes, or the reason why there is none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CacheReading {
    /// Measured, for all or a part of the time.
    Value(CacheValue),
    /// Not measured.
    Gap(Gap),
}

/// Why something was not measured.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Gap {
    /// The target was waiting for its turn on an RMID.
    Waiting,
    /// The target was waiting for a freed RMID, whose last user still had lines in the cache.
    Draining,
    /// Some of the target belongs to another monitor.
    Overlap,
    /// resctrl did not take the target; [`CacheUsage::obstacle`] says why.
    Refused,
    /// The target has ended.
    Ended,
    /// The hardware had no data.
    Unavailable,
    /// The kernel has given the group no bandwidth counter.
    Unassigned,
    /// The hardware reported a fault, or the counter could not be read.
    Error,
    /// The counter went backwards, or lost a part of its sum.
    Reset,
    /// The monitor does not measure that event or that domain.
    NotMonitored,
}

/// A level or an amount of traffic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CacheValue {
    bytes: u64,
    covered: u64,
    span: u64,
    is_level: bool,
    is_warming_up: bool,
    missed: Option<Gap>,
}

/// What was measured of one target, from one read to the next.
#[derive(Clone, Debug, Default)]
pub struct CacheUsage {
    pub(super) layout: Arc<Layout>,
    /// For each event, one for each domain.
    pub(super) tallies: Vec<Tally>,
    /// In nanoseconds. It stops at the target's end.
    pub(super) span: u64,
    /// The last reason in that time for having no RMID.
    pub(super) lapse: Option<Lapse>,
}

#[derive(Debug, Default)]
pub(super) struct Layout {
    pub events: Vec<CacheEvent>,
    pub domains: Vec<u32>,
}

#[derive(Clone, Debug)]
pub(super) struct Lapse {
    pub gap: Gap,
    pub why: Option<Arc<Diagnosis>>,
}

/// One event in one domain.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Tally {
    bytes: u64,
    /// In nanoseconds.
    covered: u64,
    is_warm: bool,
    fault: Option<Gap>,
}

impl Tally {
    #[inline]
    pub fn add_traffic(&mut self, traffic: Result<u64, Gap>, nanoseconds: u64) {
        match traffic {
            Ok(bytes) => {
                self.bytes = self.bytes.saturating_add(bytes);
                self.covered += nanoseconds;
            }
            Err(gap) => self.fault = Some(gap),
        }
    }

    /// The level at the end of an earlier turn says more than one from the start of this turn.
    #[inline]
    pub fn set_level(&mut self, level: Result<u64, Gap>, nanoseconds: u64, is_warm: bool) {
        match level {
            Ok(bytes) if is_warm || !self.is_warm => (self.bytes, self.is_warm) = (bytes, is_warm),
            Ok(_) => {}
            Err(gap) => {
                (self.covered, self.is_warm, self.fault) = (0, false, Some(gap));
                return;
            }
        }
        self.covered += nanoseconds;
    }
}

impl CacheUsage {
    /// The sum over all caches. A gap in one of them is a gap in the sum.
    #[inline]
    pub fn total(&self, event: CacheEvent) -> CacheReading {
        self.sum(event, self.tallies_of(event))
    }

    /// The part in one of [the monitor's domains](crate::CacheMonitor::domains).
    pub fn in_domain(&self, event: CacheEvent, domain: u32) -> CacheReading {
        let at = self.layout.domains.binary_search(&domain).ok();
        let tally = at.and_then(|at| self.tallies_of(event).get(at..=at));
        self.sum(event, tally.unwrap_or_default())
    }

    /// The time that this is about: since the read before, and up to the target's end.
    pub fn elapsed(&self) -> Duration {
        Duration::from_nanos(self.span)
    }

    /// The cause of a [`Gap::Overlap`] or a [`Gap::Refused`], which names the holder, and its fix.
    pub fn obstacle(&self) -> Option<crate::Error> {
        let why = self.lapse.as_ref()?.why.as_deref()?;
        Some(crate::Error::diagnosed(why.clone(), None))
    }

    #[inline]
    fn tallies_of(&self, event: CacheEvent) -> &[Tally] {
        let Layout { events, domains } = &*self.layout;
        let at = events.iter().position(|it| *it == event);
        at.map_or(&[], |at| {
            &self.tallies[at * domains.len()..][..domains.len()]
        })
    }

    #[inline]
    fn sum(&self, event: CacheEvent, tallies: &[Tally]) -> CacheReading {
        if tallies.is_empty() {
            return CacheReading::Gap(Gap::NotMonitored);
        }
        let lapse = self.lapse.as_ref().map(|it| it.gap);
        let mut sum = CacheValue {
            bytes: 0,
            covered: self.span,
            span: self.span,
            is_level: event.is_level(),
            is_warming_up: false,
            missed: None,
        };
        for tally in tallies {
            let mut bytes = tally.bytes;
            if tally.covered == 0 {
                return CacheReading::Gap(tally.fault.or(lapse).unwrap_or(Gap::Waiting));
            } else if tally.covered < self.span {
                sum.covered = sum.covered.min(tally.covered);
                sum.missed = tally.fault.or(sum.missed).or(lapse);
                if !sum.is_level {
                    bytes = (bytes as f64 * self.span as f64 / tally.covered as f64) as u64;
                }
            }
            sum.bytes = sum.bytes.saturating_add(bytes);
            sum.is_warming_up |= sum.is_level && !tally.is_warm;
        }
        CacheReading::Value(sum)
    }
}

impl CacheReading {
    /// The value, if there is one.
    pub fn value(self) -> Option<CacheValue> {
        match self {
            Self::Value(value) => Some(value),
            Self::Gap(_) => None,
        }
    }
}

impl CacheValue {
    /// Occupancy is the last level that was seen, and is never scaled. Traffic is that of the whole
    /// [time](CacheUsage::elapsed), and so an estimate where the coverage is below 1.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// The bandwidth. `None` for occupancy.
    pub fn bytes_per_second(&self) -> Option<f64> {
        (!self.is_level).then(|| self.bytes as f64 * 1e9 / self.span.max(1) as f64)
    }

    /// The share of the time that was measured: above 0, and at most 1.
    pub fn coverage(&self) -> f64 {
        match self.covered < self.span {
            true => self.covered as f64 / self.span as f64,
            false => 1.0,
        }
    }

    /// Why the coverage is below 1.
    pub fn missed(&self) -> Option<Gap> {
        self.missed
    }

    /// Whether this occupancy was read within a second of the target's getting its RMID. Lines that
    /// it loaded before then are not counted, so the true level may be far higher.
    pub fn is_warming_up(&self) -> bool {
        self.is_warming_up
    }
}

impl Gap {
    /// What happened, as a clause.
    pub fn explanation(self) -> &'static str {
        match self {
            Self::Waiting => "the target waited for its turn on an RMID",
            Self::Draining => "the target waited for a freed RMID to drain",
            Self::Overlap => "some of the target belonged to another monitor",
            Self::Refused => "resctrl did not take the target",
            Self::Ended => "the target had ended",
            Self::Unavailable => "the hardware had no data",
            Self::Unassigned => "the kernel had given the group no bandwidth counter",
            Self::Error => "the counter could not be read",
            Self::Reset => "the counter went backwards",
            Self::NotMonitored => "the event was not monitored",
        }
    }

    /// One word, as the command prints it.
    pub fn label(self) -> &'static str {
        match self {
            Self::Waiting => "waiting",
            Self::Draining => "draining",
            Self::Overlap => "overlap",
            Self::Refused => "refused",
            Self::Ended => "ended",
            Self::Unavailable => "unavailable",
            Self::Unassigned => "unassigned",
            Self::Error => "error",
            Self::Reset => "reset",
            Self::NotMonitored => "unmonitored",
        }
    }
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.label())
    }
}

/// The bytes, with what qualifies them; or the gap's label in angle brackets.
impl fmt::Display for CacheReading {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let value = match self {
            Self::Value(value) => value,
            Self::Gap(gap) => return f.pad(&format!("<{gap}>")),
        };
        let mut text = value.bytes.to_string();
        if value.coverage() < 1.0 {
            text += &format!(" ({:.0}% covered)", 100.0 * value.coverage());
        }
        if value.is_warming_up {
            text += " (warming up)";
        }
        f.pad(&text)
    }
}
