//! What a table of several events says about them together.

use corescope_perfdata::{Group, SampleType};

use super::{Entry, Table};
use crate::ratio::Ratio;
use crate::recording::Recording;

/// How the counts of a group came to belong to functions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Attribution {
    /// Each event has samples of its own.
    Sampled,
    ReadInSamples,
    ReadAtDrains,
}

pub struct SideBySide {
    pub attribution: Attribution,
    pub ratios: Vec<Ratio>,
}

impl SideBySide {
    /// `None` for a table of one event.
    pub fn of(table: &Table, recording: &Recording) -> Option<Self> {
        let events =
            Some(&recording.header.events[table.events.clone()]).filter(|it| it.len() > 1)?;
        let is_shared = |group: &Group| group.members == table.events && group.is_read_at_drains();
        let groups = recording.header.features.groups().unwrap_or_default();
        let attribution = if groups.iter().any(is_shared) {
            Attribution::ReadAtDrains
        } else if events[0].attr.sample_type.contains(SampleType::READ) {
            Attribution::ReadInSamples
        } else {
            Attribution::Sampled
        };
        let names: Vec<String> = events.iter().map(|event| event.name.clone()).collect();
        let mut ratios = Ratio::without_time(&names);
        // An event that never fired, such as one that only leads, would give a column of blanks.
        ratios.retain(|it| it.denominator.is_some_and(|at| table.totals[at].period > 0));
        let covers_the_same = |ratio: &Ratio| {
            let [above, below] = [ratio.numerator, ratio.denominator.unwrap_or(0)];
            recording.cover_the_same_cores(table.events.start + above, table.events.start + below)
        };
        // Each branch of a sample counts once for every event, whatever the event counted.
        ratios.retain(|it| !table.counts_branches && covers_the_same(it));
        Some(Self {
            attribution,
            ratios,
        })
    }
}

impl Entry {
    /// Of the counts that the table is sorted by: with callees if it has children.
    pub fn ratio(&self, ratio: &Ratio) -> Option<f64> {
        let counts: Vec<u64> = self.total.iter().map(|weight| weight.period).collect();
        ratio.of(&counts, 0)
    }
}
