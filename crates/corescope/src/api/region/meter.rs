//! One thread's counters, and their values at the start of each open region.

use corescope_perfdata::AttrFlags;
use corescope_perfdata::marks::Accuracy;

use super::thread::MOST_OPEN;
use crate::api::opened::{ENABLED, Opened, RUNNING, VALUES};
use crate::api::{Event, Result, Target};
use crate::count::{Count, Reading};

pub(super) struct Meter {
    opened: Opened,
    now: Vec<u64>,
    scratch: Vec<u64>,
    /// What the library's own housekeeping has counted, which no region is charged for.
    excluded: Vec<u64>,
    /// A reading for each open region.
    starts: Vec<u64>,
}

impl Meter {
    pub fn open(events: &[Event]) -> Result<Self> {
        Self::open_with(events, AttrFlags::empty())
    }

    /// For a recorder, which has planned these counters and multiplexes its own around them.
    pub fn open_pinned(events: &[Event]) -> Result<Self> {
        Self::open_with(events, AttrFlags::PINNED)
    }

    fn open_with(events: &[Event], leader_flags: AttrFlags) -> Result<Self> {
        let opened = Opened::open(events, &Target::this_thread(), false, |attr, _| {
            // Only a group's leader is opened disabled.
            if attr.flags.contains(AttrFlags::DISABLED) {
                attr.flags |= leader_flags;
            }
        })?;
        opened.enable()?;
        let width = VALUES + events.len();
        // Not zeros, whose pages would be faulted in later, inside a region.
        let touched = |words| vec![1; words];
        Ok(Self {
            opened,
            now: touched(width),
            scratch: touched(width),
            excluded: vec![0; width],
            starts: touched(MOST_OPEN * width),
        })
    }

    pub fn events(&self) -> usize {
        self.now.len() - VALUES
    }

    #[inline]
    fn read(&mut self) {
        if self
            .opened
            .read(&mut self.now, &mut self.scratch, &self.excluded)
            .is_err()
        {
            self.now.fill(0);
        }
    }

    /// Runs `work` without any open region counting it.
    pub fn aside<T>(meter: Option<&mut Self>, work: impl FnOnce() -> T) -> T {
        let Some(meter) = meter else { return work() };
        let mut before = [0; VALUES + crate::arena::MOST_EVENTS];
        meter.read();
        before[..meter.now.len()].copy_from_slice(&meter.now);
        let result = work();
        meter.read();
        if before[RUNNING] != 0 {
            for ((excluded, now), before) in meter
                .excluded
                .iter_mut()
                .zip(&meter.now)
                .zip(before)
                .skip(VALUES)
            {
                *excluded += now.saturating_sub(before);
            }
        }
        result
    }

    #[inline]
    pub fn start(&mut self, position: usize) {
        let width = self.now.len();
        let start = &mut self.starts[position * width..][..width];
        if self
            .opened
            .read(start, &mut self.scratch, &self.excluded)
            .is_err()
        {
            start.fill(u64::MAX);
        }
    }

    /// Takes the reading that [`Self::counts`] ends with.
    #[inline]
    pub fn stop(&mut self) {
        self.read();
    }

    #[inline]
    pub fn counts(&self, position: usize) -> (Accuracy, impl Iterator<Item = u64>) {
        let start = &self.starts[position * self.now.len()..][..self.now.len()];
        let since = |word: usize| self.now[word].saturating_sub(start[word]);
        let (time_enabled, time_running) = (since(ENABLED), since(RUNNING));
        let accuracy = match time_running {
            _ if self.now[RUNNING] == 0 || self.now[RUNNING] < start[RUNNING] => {
                Accuracy::NotCounted
            }
            _ if time_running >= time_enabled => Accuracy::Measured,
            0 => Accuracy::NotCounted,
            _ => Accuracy::Scaled,
        };
        let count = move |word| match accuracy {
            Accuracy::Measured => since(word),
            _ => Count::value(
                Reading {
                    value: since(word),
                    time_enabled,
                    time_running,
                }
                .count(),
            )
            .unwrap_or(0),
        };
        (accuracy, (VALUES..self.now.len()).map(count))
    }

    /// Forgets a region that ended before those that began inside it.
    pub fn remove(&mut self, position: usize, open: usize) {
        let width = self.now.len();
        self.starts
            .copy_within((position + 1) * width..open * width, position * width);
    }
}
