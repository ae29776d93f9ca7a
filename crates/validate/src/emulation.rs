//! Telling a PMU that is emulated from a clock from one that is faulty.

use std::cell::LazyCell;

use crate::core_type::{CoreType, count_group};
use crate::loops::Loops;
use crate::outcome::Unchecked;
use crate::report::Row;

const ITERATIONS: u64 = 100_000;
/// On a real core, each ratio of the fast loop is at least 1.5 times that of the slow one.
const SAME_RATIO: f64 = 0.02;
/// The checks that a clock cannot pass, or passes only while nothing disturbs it.
const NEED_REAL_EVENTS: [&str; 4] = [
    "instructions",
    "branches",
    "double-work",
    "precise-instruction",
];

/// Turns the failures of those checks into `cannot be checked`, if the PMU proves to be a clock.
pub fn excuse_if_emulated(core: &CoreType, rows: &mut [Row]) {
    let is_emulated = LazyCell::new(|| counts_time(core));
    for row in rows
        .iter_mut()
        .filter(|row| NEED_REAL_EVENTS.contains(&row.check))
    {
        if row.outcome.as_ref().is_ok_and(|it| !it.passes()) && *is_emulated {
            row.outcome = Err(Unchecked::new(
                "this PMU is emulated from a clock: loops of very different instructions give the \
                 same ratios of counts, which no real CPU does",
            ));
        }
    }
}

fn counts_time(core: &CoreType) -> bool {
    let count_both = || {
        let loops = Loops::get().ok()?;
        let events = ["cycles", "instructions", "branches"];
        let group = core.group(&events).or_else(|_| core.group(&events[..2]));
        let mut group = group.ok()?;
        let fast = count_group(&mut group, || loops.fast(ITERATIONS)).ok()?;
        Some((
            fast,
            count_group(&mut group, || loops.slow(ITERATIONS)).ok()?,
        ))
    };
    count_both().is_some_and(|(fast, slow)| are_proportional(&fast, &slow))
}

/// Whether every count changes by the same factor as the first. A count of 0 has no factor.
fn are_proportional(before: &[u64], after: &[u64]) -> bool {
    let factor = |event: usize| after[event] as f64 / before[event] as f64;
    (1..before.len()).all(|event| (factor(event) / factor(0) - 1.0).abs() < SAME_RATIO)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_faulty_real_pmu_is_not_taken_for_a_clock() {
        assert!(are_proportional(&[1000, 2000, 400], &[2001, 4000, 799]));
        // Instructions count 25% too much.
        assert!(!are_proportional(&[200, 1250, 100], &[5400, 2500, 100]));
        // Instructions count cycles.
        assert!(!are_proportional(&[200, 200, 100], &[5400, 5400, 100]));
        assert!(!are_proportional(&[0, 0, 0], &[0, 0, 0]));
        assert!(!are_proportional(&[200, 0], &[5400, 0]));
    }
}
