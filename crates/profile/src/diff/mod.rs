//! Two recordings compared, by function and by stack. Each pair is in the order A, B.

mod calls;
mod collect;
mod events;
mod gaps;
mod interval;
mod judge;
mod matching;
mod rates;
#[cfg(test)]
mod simulations;

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

pub use calls::{Node, StackRow};
pub use collect::Run;
pub use events::EventPair;
pub use gaps::Gap;
pub use judge::{Change, Criteria, MOST_DRIFT, Tally, Verdict};
pub use matching::Code;

use crate::error::Error;
use crate::table::Filters;
use calls::Calls;
use gaps::Weighing;
use judge::{Family, Judge, Sampling};
use matching::Matching;

pub const SIDES: [&str; 2] = ["A", "B"];

pub struct Diff {
    /// What rows and nodes refer to, sorted.
    pub functions: Vec<Code>,
    pub events: Vec<Comparison>,
    pub criteria: Criteria,
    pub has_stacks: bool,
    /// Binaries that were taken for one another.
    pub renamed: Vec<[String; 2]>,
    pub lost: [u64; 2],
    /// Whether nothing is missing but what `lost` counts.
    pub is_complete: [bool; 2],
    pub truncated: [u64; 2],
    pub warnings: Vec<String>,
}

/// One event in both recordings.
pub struct Comparison {
    pub event: EventPair,
    /// Of the selected threads and times, in all functions. It is never of shares.
    pub total: Change,
    /// Of the functions that are shown, together. Shares have none.
    pub overall: Option<Verdict>,
    /// The factor by which most hot functions moved alike, if that can be estimated.
    pub drift: Option<f64>,
    /// Whether each recording has every event, and not a sample of them.
    pub is_exact: bool,
    /// What each recording's samples leave out, and how that was allowed for.
    pub gaps: [Vec<Gap>; 2],
    /// The factor by which each recording's counts were scaled.
    pub scales: [f64; 2],
    /// Whether the gaps are large enough to hide a change, so that no row is called unchanged.
    pub is_in_doubt: bool,
    /// Whether stacks were cut so differently that their intervals, and those of callers, are wider.
    pub is_cut_unevenly: bool,
    pub functions: Vec<FunctionRow>,
    /// The call tree from its root, each node before its callees.
    pub nodes: Vec<Node>,
}

pub struct FunctionRow {
    pub function: usize,
    pub own: Change,
    /// With its callees.
    pub whole: Change,
}

impl Diff {
    /// `filters` are those that both were read with.
    pub fn new(
        runs: [Run<'_>; 2],
        events: Vec<EventPair>,
        filters: &Filters,
        criteria: Criteria,
    ) -> Result<Self, Error> {
        let matching = Matching::new(&runs);
        let shown = matching.allowed_by(filters);
        let mut warnings = Vec::new();
        for (run, side) in runs.iter().zip(SIDES) {
            let own = run.quality.warnings(&run.recording.dsos);
            warnings.extend(own.iter().map(|warning| format!("in {side}, {warning}")));
        }
        warnings.extend(matching.warnings.iter().cloned());

        let lost = runs.each_ref().map(|run| run.quality.lost());
        let is_complete = runs.each_ref().map(|run| !run.quality.has_uncounted_gaps());
        let mut comparisons = Vec::new();
        for event in events {
            let weighings = Weighing::of_both(&runs, &event, criteria.by_share);
            let calls = Calls::new(&runs, &weighings, &matching, &shown);
            let totals = calls.totals;
            if let Some(side) = totals.iter().position(|total| total.period == 0) {
                if totals[1 - side].period == 0 {
                    continue;
                }
                let (name, side) = (&event.names[side], SIDES[side]);
                if criteria.by_share {
                    warnings.push(format!("{side} has no samples of {name}, and so no shares"));
                    continue;
                }
                warnings.push(format!("{side} has no selected samples of {name}"));
            }
            warnings.extend(event.warning.clone());
            let sides = [0, 1].map(|side| Sampling {
                total: totals[side],
                is_exact: event.counts_all[side]
                    && is_complete[side]
                    && lost[side] == 0
                    && runs[side].quality.thinned == 0,
                lost: lost[side] as f64 * totals[side].mean_period(),
                doubt: weighings[side].doubt,
            });
            comparisons.push(Comparison::new(event, &calls, sides, weighings, criteria));
        }
        if comparisons.iter().all(|it| it.functions.is_empty()) {
            let advice = "there is nothing to compare: both recordings need samples that match the selection";
            return Err(Error::Usage(advice.into()));
        }
        Ok(Self {
            functions: matching.functions,
            events: comparisons,
            criteria,
            has_stacks: runs.iter().all(|run| run.has_stacks),
            renamed: matching.renamed,
            lost,
            is_complete,
            truncated: runs.each_ref().map(|run| run.quality.stacks.truncated()),
            warnings,
        })
    }
}

impl Comparison {
    fn new(
        event: EventPair,
        calls: &Calls,
        sides: [Sampling; 2],
        weighings: [Weighing; 2],
        criteria: Criteria,
    ) -> Self {
        let mut judge = Judge::new(sides, criteria);
        let total = judge.total();
        let drift = (event.follows_speed)
            .then(|| judge.allow_for_drift(calls.own.values().copied()))
            .flatten();
        let nodes = calls.judge(&judge.of_stacks(calls.displaced));
        Self {
            functions: function_rows(calls, &judge),
            overall: (!criteria.by_share)
                .then(|| judge.overall(nodes[0].whole.tallies, event.follows_speed)),
            nodes,
            is_exact: sides.iter().all(|side| side.is_exact),
            scales: weighings.each_ref().map(|it| it.overall_scale),
            gaps: weighings.map(|it| it.gaps),
            is_cut_unevenly: calls.displaced > 0.0,
            is_in_doubt: judge.is_in_doubt(),
            event,
            total,
            drift,
        }
    }

    /// What a cost is shown as: the event count, or its percentage of the recording.
    pub fn costs(&self, change: &Change, by_share: bool) -> [f64; 2] {
        [0, 1].map(|side| {
            let count = change.tallies[side].period as f64;
            match by_share {
                true => 100.0 * count / self.total.tallies[side].period.max(1) as f64,
                false => count,
            }
        })
    }

    /// Whether a row is marked, or has this percentage of either recording.
    pub fn is_worth_showing(&self, change: &Change, percent_limit: f64) -> bool {
        let is_heavy = |&share: &f64| share > 0.0 && share >= percent_limit;
        change.verdict.is_marked() || self.costs(change, true).iter().any(is_heavy)
    }

    /// What got slower, then what got faster, each by how much; then the rest, by weight.
    pub fn sort<T>(&self, rows: &mut [T], by_share: bool, change: impl Fn(&T) -> &Change) {
        rows.sort_by_cached_key(|row| {
            let [a, b] = self.costs(change(row), by_share);
            let (rank, size) = match change(row).verdict.is_marked() {
                true => (u8::from(b < a), (b - a).abs()),
                false => (2, a.max(b)),
            };
            // The bits of a positive float are in its order.
            (rank, Reverse(size.to_bits()))
        });
    }
}

fn function_rows(calls: &Calls, judge: &Judge) -> Vec<FunctionRow> {
    let whole = calls.with_callees();
    let of = |map: &FxHashMap<usize, [Tally; 2]>, function| {
        map.get(&function).copied().unwrap_or_default()
    };
    let mut own_tests = Family::new(judge, calls.own_shown.values());
    let of_stacks = judge.of_stacks(calls.displaced);
    let mut whole_tests = Family::new(&of_stacks, whole.values());
    let mut rows: Vec<_> = (whole.iter())
        .map(|(&function, &tallies)| FunctionRow {
            function,
            own: own_tests.judge(of(&calls.own_shown, function)),
            whole: whole_tests.judge(tallies),
        })
        .collect();
    rows.sort_unstable_by_key(|row| row.function);
    rows
}
