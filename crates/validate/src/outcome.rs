//! What one check found.

use corescope::Count;

/// A busy machine disturbs a measurement now and then. A faulty counter is wrong every time.
const ATTEMPTS: usize = 3;

pub type Outcome = Result<Comparison, Unchecked>;

/// A measurement beside its known answer.
#[derive(Clone, Debug)]
pub struct Comparison {
    pub expected: u64,
    /// The largest difference that passes.
    pub tolerance: u64,
    pub measured: u64,
    /// What was measured, where that depends on the machine.
    pub note: Option<String>,
}

/// Why a check cannot be made here.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unchecked {
    pub reason: String,
}

impl Comparison {
    /// `tolerance` is a fraction of `expected`.
    pub fn new(expected: u64, tolerance: f64, measured: u64) -> Self {
        Self {
            expected,
            tolerance: (expected as f64 * tolerance).ceil() as u64,
            measured,
            note: None,
        }
    }

    /// Compares whichever of `values` is furthest from `expected`.
    pub fn of_worst(expected: u64, tolerance: f64, values: &[u64]) -> Self {
        let worst = values.iter().max_by_key(|value| value.abs_diff(expected));
        Self::new(expected, tolerance, *worst.expect("a group has an event"))
    }

    pub fn with_note(self, note: impl Into<String>) -> Self {
        Self {
            note: Some(note.into()),
            ..self
        }
    }

    /// The work is never empty, so a counter that stays at 0 does not pass by agreeing with itself.
    pub fn passes(&self) -> bool {
        self.measured > 0 && self.measured.abs_diff(self.expected) <= self.tolerance
    }
}

impl Unchecked {
    pub fn new(reason: impl Into<String>) -> Self {
        Self {
            reason: reason.into(),
        }
    }
}

impl From<corescope::Error> for Unchecked {
    /// Keeps only the cause. Rows then share a reason, and plain `doctor` has the fixes.
    fn from(error: corescope::Error) -> Self {
        let message = error.to_string();
        let line = message.lines().next().unwrap_or_default();
        let opening = line.strip_prefix("cannot open event '");
        let cause = opening.and_then(|rest| rest.split_once("': "));
        Self::new(cause.map_or(line, |(_, cause)| cause))
    }
}

/// The number in `count`.
pub fn value_of(count: Count) -> Result<u64, Unchecked> {
    let reason = "no counter was free, as other programs or the NMI watchdog hold them";
    count.value().ok_or_else(|| Unchecked::new(reason))
}

/// Repeats `check` while it fails.
pub fn with_retries(check: impl Fn() -> Outcome) -> Outcome {
    let mut comparison = check()?;
    for _ in 1..ATTEMPTS {
        if !comparison.passes() {
            comparison = check()?;
        }
    }
    Ok(comparison)
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[test]
    fn a_passing_count_is_within_the_tolerance_and_not_zero() {
        let passes = |measured| Comparison::new(1000, 0.01, measured).passes();
        assert_eq!(
            [989, 990, 1010, 1011].map(passes),
            [false, true, true, false]
        );
        assert!(!Comparison::new(0, 0.01, 0).passes());
        assert_eq!(Comparison::of_worst(10, 0.0, &[11, 7, 12]).measured, 7);
    }

    #[test]
    fn only_a_lasting_error_fails() {
        for (disturbed, passes) in [(0, true), (2, true), (3, false)] {
            let runs = Cell::new(0);
            let outcome = with_retries(|| {
                let is_disturbed = runs.replace(runs.get() + 1) < disturbed;
                Ok(Comparison::new(5, 0.0, 5 + u64::from(is_disturbed)))
            });
            assert_eq!(outcome.unwrap().passes(), passes);
            assert_eq!(runs.get(), ATTEMPTS.min(disturbed + 1));
        }
    }
}
