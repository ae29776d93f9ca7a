//! The verdicts on made-up programs, whose true costs are known. Each run has the same seed.

use super::judge::{Criteria, Family, Judge, Sampling, Tally, Verdict};

const TRIALS: u32 = 1000;

struct Random(u64);

impl Random {
    /// From 0 to 1, without either.
    fn uniform(&mut self) -> f64 {
        self.0 = (self.0.wrapping_mul(6_364_136_223_846_793_005)).wrapping_add(1);
        ((self.0 >> 11) as f64 + 0.5) / (1_u64 << 53) as f64
    }

    /// Samples fall at random on `events`, of which `period` makes one on average.
    fn sample(&mut self, events: f64, period: u64, tally: &mut Tally) {
        let mut left = events / period as f64;
        loop {
            left += self.uniform().ln();
            if left < 0.0 {
                return;
            }
            *tally += Tally::of_sample(period, false);
        }
    }
}

#[derive(Clone)]
struct Setting {
    /// The events of each function in A.
    costs: Vec<f64>,
    /// Each recording spends equal parts of each function at each of its periods.
    periods: [&'static [u64]; 2],
    /// The factors on the first function in B, and on all of them.
    slowdown: f64,
    drift: f64,
    /// The part of the second function's samples that A loses.
    loss: f64,
    criteria: Criteria,
}

/// How often in 100 trials the first function is found slower, and any other is marked.
#[derive(Debug)]
struct Rates {
    found: f64,
    false_alarms: f64,
}

impl Setting {
    /// Three hot functions, the first with so many samples, and a tail of 300 with a few each.
    fn with_samples(samples: f64) -> Self {
        let hot = [1.0, 1.2, 0.6].map(|part| part * samples);
        let tail = (0..300).map(|rank| 0.3 * samples / f64::from(rank + 3));
        Self {
            costs: hot.into_iter().chain(tail).map(|it| it * 1000.0).collect(),
            periods: [&[1000], &[1000]],
            slowdown: 1.0,
            drift: 1.0,
            loss: 0.0,
            criteria: Criteria::default(),
        }
    }

    fn verdicts(&self, random: &mut Random, allows_drift: bool) -> Vec<Verdict> {
        let mut rows = vec![[Tally::default(); 2]; self.costs.len()];
        let mut totals = [Tally::default(); 2];
        for (index, (row, cost)) in rows.iter_mut().zip(&self.costs).enumerate() {
            let slowdown = if index == 0 { self.slowdown } else { 1.0 };
            let loss = if index == 1 { self.loss } else { 0.0 };
            let factors = [1.0 - loss, self.drift * slowdown];
            for (side, periods) in self.periods.into_iter().enumerate() {
                for &period in periods {
                    let events = cost * factors[side] / periods.len() as f64;
                    random.sample(events, period, &mut row[side]);
                }
                totals[side] += row[side];
            }
        }
        let sides = [0, 1].map(|side| Sampling {
            total: totals[side],
            is_exact: false,
            lost: [self.loss * self.costs[1], 0.0][side],
            doubt: Default::default(),
        });
        let mut judge = Judge::new(sides, self.criteria);
        if allows_drift {
            judge.allow_for_drift(rows.iter().copied());
        }
        let mut family = Family::new(&judge, rows.iter());
        rows.iter().map(|&row| family.judge(row).verdict).collect()
    }

    fn rates(&self, title: &str, allows_drift: bool) -> Rates {
        let (mut random, mut found, mut false_alarms) = (Random(1), 0, 0);
        for _ in 0..TRIALS {
            let verdicts = self.verdicts(&mut random, allows_drift);
            let untouched = &verdicts[usize::from(self.slowdown != 1.0)..];
            found += u32::from(verdicts[0] == Verdict::Slower);
            false_alarms += u32::from(untouched.iter().any(|it| it.is_marked()));
        }
        let [found, false_alarms] =
            [found, false_alarms].map(|count| 100.0 * f64::from(count) / f64::from(TRIALS));
        println!("{title}: found {found}%, false alarms {false_alarms}%");
        Rates {
            found,
            false_alarms,
        }
    }
}

#[test]
fn equal_programs_raise_no_more_false_alarms_than_the_confidence_allows() {
    let periods: [[&[u64]; 2]; 4] = [
        [&[1000], &[1000]],
        [&[500], &[20_000]],
        [&[300, 1000, 10_000], &[300, 1000, 10_000]],
        [&[1000], &[300, 5000]],
    ];
    for (samples, by_share) in [(20.0, false), (500.0, false), (500.0, true)] {
        for periods in periods {
            let mut setting = Setting::with_samples(samples);
            setting.periods = periods;
            (setting.criteria.by_share, setting.criteria.min_change) = (by_share, 0.0);
            let title = format!("{samples} samples, {periods:?}, shares {by_share}");
            assert!(setting.rates(&title, false).false_alarms <= 6.0);
        }
    }
}

#[test]
fn a_function_that_is_a_fifth_slower_is_found_given_enough_samples() {
    for (samples, least) in [(250.0, 15.0), (500.0, 45.0), (1000.0, 80.0), (2000.0, 95.0)] {
        let mut setting = Setting::with_samples(samples);
        setting.slowdown = 1.2;
        let rates = setting.rates(&format!("20% slower, {samples} samples"), true);
        assert!(rates.found >= least && rates.false_alarms <= 5.0);
    }
}

#[test]
fn a_drifting_machine_marks_little_and_hides_no_slowdown() {
    for drift in [0.92, 1.0, 1.04, 1.08] {
        let mut setting = Setting::with_samples(2000.0);
        setting.drift = drift;
        let title = format!("drift {drift}");
        assert!(setting.rates(&title, true).false_alarms <= 6.0);
        setting.slowdown = 1.2;
        assert!(setting.rates(&format!("{title}, 20% slower"), true).found >= 65.0);
    }
}

#[test]
fn a_large_common_change_is_no_drift_and_leaves_shares_alone() {
    let mut setting = Setting::with_samples(1000.0);
    setting.drift = 1.5;
    assert!(setting.rates("all 50% slower", true).found >= 99.0);
    setting.criteria.by_share = true;
    assert!(setting.rates("its shares", true).false_alarms <= 5.0);
}

#[test]
fn lost_samples_do_not_make_the_other_recording_look_slower() {
    let mut setting = Setting::with_samples(1000.0);
    setting.loss = 0.3;
    assert!(setting.rates("a burst lost", true).false_alarms <= 5.0);
    setting.criteria.by_share = true;
    assert!(setting.rates("its shares", true).false_alarms <= 5.0);
}

#[test]
fn kernel_code_must_also_move_the_total() {
    let tally = |samples, in_kernel| {
        let mut tally = Tally::default();
        (0..samples).for_each(|_| tally += Tally::of_sample(1000, in_kernel));
        tally
    };
    for (in_user, added, in_kernel, expected) in [
        (4000, 50, true, Verdict::Drift),
        (4000, 50, false, Verdict::Slower),
        (4000, 150, true, Verdict::Slower),
        (400, 50, true, Verdict::Slower),
    ] {
        let row = [5, 5 + added].map(|samples| tally(samples, in_kernel));
        let sides = row.map(|mut total| {
            total += tally(in_user, false);
            Sampling {
                total,
                is_exact: false,
                lost: 0.0,
                doubt: Default::default(),
            }
        });
        let mut judge = Judge::new(sides, Criteria::default());
        judge.allow_for_drift([row].into_iter());
        let verdict = Family::new(&judge, [row].iter()).judge(row).verdict;
        assert_eq!(verdict, expected);
    }
}
