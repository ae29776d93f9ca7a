//! Several events that count together.

use std::time::Duration;

use super::opened::{ENABLED, Opened, RUNNING, VALUES};
use super::{Event, Result, Target};
use crate::count::{Count, Reading};

/// Events that the kernel schedules together, so that their ratios mean something.
///
/// ```
/// # fn main() -> corescope::Result<()> {
/// # if corescope::Counter::new("dummy").is_err() { eprintln!("SKIPPED: no permission"); return Ok(()); }
/// let mut group = corescope::Group::new(["page-faults", "task-clock"])?;
/// let (_pages, counts) = group.measure(|| vec![1_u8; 64 << 20])?;
/// for (name, count) in counts.iter() {
///     println!("{count:>12} {name}");
/// }
/// # assert!(counts.iter().all(|(_, count)| count.value() > Some(0)));
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct Group {
    opened: Opened,
    sums: Vec<u64>,
    scratch: Vec<u64>,
    baseline: Vec<u64>,
}

/// A group's counts, at one instant for each thread or CPU.
#[derive(Clone, Copy, Debug)]
pub struct Counts<'a> {
    names: &'a [String],
    words: &'a [u64],
}

impl Group {
    /// On the calling thread.
    pub fn new(events: impl IntoIterator<Item = impl Into<Event>>) -> Result<Self> {
        Self::on(events, &Target::this_thread())
    }

    /// On any target. Its counts are the sums over its threads or CPUs.
    pub fn on(events: impl IntoIterator<Item = impl Into<Event>>, target: &Target) -> Result<Self> {
        let events: Vec<Event> = events.into_iter().map(Into::into).collect();
        let words = vec![0; VALUES + events.len()];
        let opened = Opened::open(&events, target, false, |_, _| {})?;
        Ok(Self {
            opened,
            sums: words.clone(),
            scratch: words.clone(),
            baseline: words,
        })
    }

    /// Starts counting, or goes on.
    pub fn enable(&self) -> Result<()> {
        self.opened.enable()
    }

    /// Stops counting. The counts stay.
    pub fn disable(&self) -> Result<()> {
        self.opened.disable()
    }

    /// Makes the counts and their times start again from zero.
    pub fn reset(&mut self) -> Result<()> {
        self.baseline.fill(0);
        self.read()?;
        self.baseline.copy_from_slice(&self.sums);
        Ok(())
    }

    /// Takes one system call for each thread or CPU, and allocates nothing.
    #[inline]
    pub fn read(&mut self) -> Result<Counts<'_>> {
        self.opened
            .read(&mut self.sums, &mut self.scratch, &self.baseline)?;
        Ok(Counts {
            names: &self.opened.names,
            words: &self.sums,
        })
    }

    /// Counts from zero while `work` runs, and stops.
    pub fn measure<T>(&mut self, work: impl FnOnce() -> T) -> Result<(T, Counts<'_>)> {
        self.disable()?;
        self.reset()?;
        self.enable()?;
        let result = work();
        self.disable()?;
        Ok((result, self.read()?))
    }

    /// Where less is counted than was asked for, and why: see [`Counter::notes`](crate::Counter::notes).
    pub fn notes(&self) -> &[String] {
        &self.opened.notes
    }
}

pub(super) fn reading(words: &[u64], position: usize) -> Option<Reading> {
    Some(Reading {
        value: *words.get(position.checked_add(VALUES)?)?,
        time_enabled: words[ENABLED],
        time_running: words[RUNNING],
    })
}

impl<'a> Counts<'a> {
    /// The count of the event that was given at this position.
    #[inline]
    pub fn get(&self, position: usize) -> Option<Count> {
        Some(reading(self.words, position)?.count())
    }

    /// Each event's name and count, in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&'a str, Count)> + use<'a> {
        let counts = *self;
        self.names.iter().enumerate().map(move |(position, name)| {
            (
                name.as_str(),
                counts.get(position).unwrap_or(Count::NotCounted),
            )
        })
    }

    /// How long the target ran while the group was enabled.
    pub fn time_enabled(&self) -> Duration {
        Duration::from_nanos(self.words[ENABLED])
    }

    /// For how much of that the group had its counters.
    pub fn time_running(&self) -> Duration {
        Duration::from_nanos(self.words[RUNNING])
    }
}
