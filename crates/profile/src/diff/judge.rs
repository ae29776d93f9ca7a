//! Whether a change is more than noise.

use rustc_hash::FxHashMap;

use super::gaps::Doubt;
use super::interval::{deviations, ratio_bounds};

/// The largest common factor that is put down to the machine.
pub const MOST_DRIFT: f64 = 1.1;
/// A function needs so many in each recording to have a say in the drift.
const SAMPLES_OF_A_HOT_FUNCTION: u64 = 100;
/// An interval whose ends are further apart than this factor says too little.
const WIDEST_INTERVAL: f64 = 2.25;
/// Even exact counts differ by a few between runs, as the layout of memory does.
const FEWEST_EVENTS: f64 = 10.0;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub samples: u64,
    /// How many events those stand for.
    pub period: u64,
    /// The sum of the squares of their periods, which estimates the variance of `period`.
    squares: u128,
    /// The part of `period` that was sampled outside the kernel.
    in_user: u64,
}

impl Tally {
    pub(super) fn of_sample(period: u64, in_kernel: bool) -> Self {
        Self {
            samples: 1,
            period,
            squares: u128::from(period).pow(2),
            in_user: if in_kernel { 0 } else { period },
        }
    }

    /// As if each sample had stood for `factor` times as many events.
    pub(super) fn scaled(self, factor: f64) -> Self {
        if factor == 1.0 {
            return self;
        }
        let scale = |count: u64| (count as f64 * factor).round() as u64;
        Self {
            samples: self.samples,
            period: scale(self.period),
            squares: (self.squares as f64 * factor * factor) as u128,
            in_user: scale(self.in_user),
        }
    }

    pub(super) fn mean_period(&self) -> f64 {
        self.period as f64 / self.samples.max(1) as f64
    }
}

impl std::ops::AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.samples += other.samples;
        self.period = self.period.saturating_add(other.period);
        self.squares = self.squares.saturating_add(other.squares);
        self.in_user = self.in_user.saturating_add(other.in_user);
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Criteria {
    /// Whether to compare shares of each recording, instead of event counts.
    pub by_share: bool,
    /// The chance that all intervals of a table hold together, from 0 to 1.
    pub confidence: f64,
    /// The least change that is marked, where 0.05 is a factor of 1.05 either way.
    pub min_change: f64,
}

impl Default for Criteria {
    fn default() -> Self {
        Self {
            by_share: false,
            confidence: 0.95,
            min_change: 0.05,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Slower,
    New,
    Faster,
    Gone,
    /// It moved, but no further than the machine may have moved it.
    Drift,
    Unchanged,
    TooFew,
}

impl Verdict {
    /// Whether it is a change beyond the noise.
    pub fn is_marked(self) -> bool {
        matches!(self, Self::Slower | Self::New | Self::Faster | Self::Gone)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Change {
    pub tallies: [Tally; 2],
    /// B over A: infinite if only B has any, and NaN if neither has.
    pub ratio: f64,
    /// The least and the most that the ratio may be.
    pub bounds: [f64; 2],
    pub verdict: Verdict,
}

impl Change {
    pub fn samples(&self) -> u64 {
        samples_in(&self.tallies)
    }
}

fn samples_in([a, b]: &[Tally; 2]) -> u64 {
    a.samples + b.samples
}

/// How one recording sampled an event.
#[derive(Clone, Copy)]
pub(super) struct Sampling {
    pub total: Tally,
    pub is_exact: bool,
    /// The events that its lost samples may have stood for.
    pub lost: f64,
    pub doubt: Doubt,
}

#[derive(Clone, Copy)]
pub(super) struct Judge {
    sides: [Sampling; 2],
    criteria: Criteria,
    drift: f64,
    /// How many of A's events the kernel may gain or lose to other load.
    kernel_slack: f64,
}

impl Judge {
    pub fn new(sides: [Sampling; 2], criteria: Criteria) -> Self {
        Self {
            sides,
            criteria,
            drift: 1.0,
            kernel_slack: 0.0,
        }
    }

    /// For stacks and callers, any of which may have lost `displaced` events to another.
    pub fn of_stacks(mut self, displaced: f64) -> Self {
        for side in self.sides.iter_mut().filter(|_| displaced > 0.0) {
            side.doubt.add_missed(displaced);
            side.is_exact = false;
        }
        self
    }

    pub fn total(&self) -> Change {
        let mut by_count = *self;
        by_count.criteria.by_share = false;
        let totals = self.sides.map(|side| side.total);
        by_count.change(totals, deviations(1.0 - self.criteria.confidence))
    }

    /// Of all rows together, which finds a change that is spread too thinly to mark any one.
    /// No others can tell it from drift, so an event that `may_drift` is allowed the most.
    pub fn overall(&self, tallies: [Tally; 2], may_drift: bool) -> Verdict {
        let mut judge = *self;
        judge.drift = match (may_drift, tallies[1].period > tallies[0].period) {
            (false, _) => 1.0,
            (true, true) => MOST_DRIFT,
            (true, false) => 1.0 / MOST_DRIFT,
        };
        let deviations = deviations(1.0 - self.criteria.confidence);
        judge.change(tallies, deviations).verdict
    }

    /// Takes the own cost of every function. Returns the drift, of which only some is allowed for.
    pub fn allow_for_drift(&mut self, rows: impl Iterator<Item = [Tally; 2]>) -> Option<f64> {
        // Interrupts and preemption add kernel samples in proportion to the time that they cut into.
        self.kernel_slack = self.criteria.min_change / 2.0 * self.sides[0].total.in_user as f64;
        let is_hot = |it: &Tally| it.samples >= SAMPLES_OF_A_HOT_FUNCTION && it.period > 0;
        let (mut ratios, mut lows, mut highs) = (Vec::new(), Vec::new(), Vec::new());
        for row in rows.filter(|row| row.iter().all(is_hot)) {
            let change = self.change(row, 1.0);
            ratios.push(change.ratio);
            lows.push(change.bounds[0]);
            highs.push(change.bounds[1]);
        }
        if ratios.len() < 2 || self.criteria.by_share {
            return None;
        }
        for list in [&mut ratios, &mut lows, &mut highs] {
            list.sort_unstable_by(f64::total_cmp);
        }
        let last = ratios.len() - 1;
        // The median, but no further than three quarters of the functions may have gone.
        let median = 1.0_f64.clamp(ratios[last / 2], ratios[last - last / 2]);
        let drift = match median > 1.0 {
            true => median.min(highs[last / 4].max(1.0)),
            false => median.max(lows[last - last / 4].min(1.0)),
        };
        // A machine does not slow all code alike, so a function may go half as far again.
        self.drift = drift.powf(1.5).clamp(1.0 / MOST_DRIFT, MOST_DRIFT);
        Some(drift)
    }

    /// The period at which equal samples would have the variance of this side of a row.
    fn grain(&self, tallies: [Tally; 2], side: usize) -> f64 {
        let (tally, Sampling { total, .. }) = (tallies[side], self.sides[side]);
        let finest = 1e-9 * (tally.period as f64 + 1.0);
        if self.sides[side].is_exact {
            return finest;
        }
        let whole = if total.period > 0 {
            total
        } else {
            self.sides[1 - side].total
        };
        let usual = (whole.squares as f64 / whole.period.max(1) as f64).max(1.0);
        // A row may have missed the heavy samples by chance. Three of the usual period keep its
        // light ones from looking precise.
        let of = |squares: u128, period: u64| {
            (squares as f64 + 3.0 * usual * usual) / (period as f64 + 3.0 * usual)
        };
        let own = of(tally.squares, tally.period);
        if !self.criteria.by_share {
            return own.max(finest);
        }
        // A share has its own samples in its denominator too.
        let share_in = |side: usize| tallies[side].period as f64 / self.total_of(side);
        let share = share_in(0).min(share_in(1));
        let rest = of(total.squares - tally.squares, total.period - tally.period);
        ((1.0 - share) * ((1.0 - share) * own + share * rest)).max(finest)
    }

    fn total_of(&self, side: usize) -> f64 {
        self.sides[side].total.period.max(1) as f64
    }

    fn change(&self, tallies: [Tally; 2], deviations: f64) -> Change {
        let [a, b] = tallies.map(|tally| tally.period as f64);
        let scale_with = |[lost_a, lost_b]: [f64; 2]| match self.criteria.by_share {
            true => (self.total_of(0) + lost_a) / (self.total_of(1) + lost_b),
            false => 1.0,
        };
        let scale = scale_with([0.0; 2]);
        let ratio = b / a * scale;
        let is_exact = self.sides.iter().all(|side| side.is_exact);
        let bounds = if is_exact {
            [if ratio.is_nan() { 1.0 } else { ratio }; 2]
        } else {
            let [grain_a, grain_b] = [0, 1].map(|side| self.grain(tallies, side));
            let lost @ [lost_a, lost_b] = self.sides.map(|side| side.lost);
            let odds = |a: f64, b: f64| ratio_bounds(a / grain_a, b / grain_b, deviations);
            // Losses come in bursts, so the row may have had all of them, or none.
            let [least_a, most_a] = self.sides[0].doubt.range(a);
            let [least_b, most_b] = self.sides[1].doubt.range(b);
            let low = most_a
                .is_finite()
                .then(|| odds(most_a + lost_a, least_b)[0]);
            let high = most_b
                .is_finite()
                .then(|| odds(least_a, most_b + lost_b)[1]);
            [low.unwrap_or(0.0), high.unwrap_or(f64::INFINITY)]
                .map(|odds| odds * grain_b / grain_a * scale_with(lost))
        };
        let difference = (b * scale - a).abs();
        let excuse = if is_exact && difference < FEWEST_EVENTS * scale.max(1.0) {
            Some(Verdict::TooFew)
        } else {
            let is_kernel = tallies.iter().all(|tally| tally.in_user == 0);
            (is_kernel && difference < self.kernel_slack).then_some(Verdict::Drift)
        };
        Change {
            tallies,
            ratio,
            bounds,
            verdict: self.verdict(ratio, bounds, excuse),
        }
    }

    /// Whether what was not sampled could hide a change that would be marked.
    pub fn is_in_doubt(&self) -> bool {
        self.sides.iter().any(|side| {
            let total = side.total.period as f64;
            let [least, most] = side.doubt.range(total);
            (total - least).max(most - total) > self.criteria.min_change.max(0.01) * total
        })
    }

    /// `excuse` takes the place of any mark.
    fn verdict(&self, ratio: f64, [low, high]: [f64; 2], excuse: Option<Verdict>) -> Verdict {
        let margin = 1.0 + self.criteria.min_change;
        let is_above = |level: f64| low > level && ratio >= level * margin;
        let is_below = |level: f64| high < level && ratio <= level / margin;
        let has_moved = is_above(1.0) || is_below(1.0);
        if let Some(excuse) = excuse.filter(|_| has_moved) {
            excuse
        } else if is_above(self.drift.max(1.0)) {
            match ratio.is_infinite() {
                true => Verdict::New,
                false => Verdict::Slower,
            }
        } else if is_below(self.drift.min(1.0)) {
            match ratio == 0.0 {
                true => Verdict::Gone,
                false => Verdict::Faster,
            }
        } else if high > low * WIDEST_INTERVAL || self.is_in_doubt() {
            Verdict::TooFew
        } else if has_moved {
            Verdict::Drift
        } else {
            Verdict::Unchanged
        }
    }
}

/// The rows of one table, which share the risk of a false alarm in proportion to their samples.
/// So a long tail of small rows costs the hot ones little.
pub(super) struct Family<'a> {
    judge: &'a Judge,
    samples: f64,
    /// By the number of samples in a row.
    deviations: FxHashMap<u64, f64>,
}

impl<'a> Family<'a> {
    pub fn new<'b>(judge: &'a Judge, rows: impl Iterator<Item = &'b [Tally; 2]>) -> Self {
        Self {
            judge,
            samples: rows.map(samples_in).sum::<u64>().max(1) as f64,
            deviations: FxHashMap::default(),
        }
    }

    pub fn judge(&mut self, tallies: [Tally; 2]) -> Change {
        let samples = samples_in(&tallies);
        let risk = (1.0 - self.judge.criteria.confidence) * samples as f64 / self.samples;
        let deviations = (self.deviations.entry(samples)).or_insert_with(|| deviations(risk));
        self.judge.change(tallies, *deviations)
    }
}
