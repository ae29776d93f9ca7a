//! Shortening stacks, instead of losing samples, when a burst fills a ring.
//!
//! A sample takes its whole stack copy in the ring, so page faults or system calls can fill one
//! before the recorder is even awake. Such events hit in lockstep with a twin, the understudy,
//! whose copies are short and whose ring lasts many times longer. The two streams of a CPU are
//! numbered alike, and each number is taken once: from the lead if it got there.

use std::collections::VecDeque;
use std::ops::Range;

/// Numbers in the understudy's stream, and what became of them.
struct Waiting {
    numbers: Range<u64>,
    /// `None` if its ring was full too.
    record: Option<Vec<u8>>,
    is_overdue: bool,
}

/// The two streams of one CPU.
#[derive(Default)]
pub(crate) struct Pairing {
    next_lead: u64,
    next_understudy: u64,
    /// All below this are decided.
    settled: u64,
    /// What the lead is known to have lost.
    gaps: VecDeque<Range<u64>>,
    waiting: VecDeque<Waiting>,
}

impl Pairing {
    /// Whether to keep the lead's next sample.
    pub fn lead_sample(&mut self) -> bool {
        self.next_lead += 1;
        self.next_lead > self.settled
    }

    pub fn lead_lost(&mut self, count: u64) {
        self.gaps.push_back(self.next_lead..self.next_lead + count);
        self.next_lead += count;
    }

    pub fn understudy_sample(&mut self, record: &[u8]) {
        let number = self.next_understudy;
        self.next_understudy += 1;
        if number >= self.next_lead || self.gaps.iter().any(|gap| gap.contains(&number)) {
            self.waiting.push_back(Waiting {
                numbers: number..number + 1,
                record: Some(record.to_vec()),
                is_overdue: false,
            });
        }
    }

    pub fn understudy_lost(&mut self, count: u64) {
        let numbers = self.next_understudy..self.next_understudy + count;
        self.next_understudy += count;
        self.waiting.push_back(Waiting {
            numbers,
            record: None,
            is_overdue: false,
        });
    }

    /// Takes in the understudy's total loss, part of which its ring may not have told yet.
    pub fn close(&mut self, untold_loss: u64) {
        self.understudy_lost(untold_loss);
        self.waiting
            .iter_mut()
            .for_each(|waiting| waiting.is_overdue = true);
    }

    /// Ends a round: gives `stand_in` the samples that only the understudy has, and returns how
    /// many neither has. A ring tells of a loss only with its next record, so a sample whose lead
    /// has not come within a round is taken to be alone.
    pub fn settle(&mut self, mut stand_in: impl FnMut(&[u8])) -> u64 {
        let mut lost = 0;
        while let Some(Waiting {
            numbers, record, ..
        }) = self
            .waiting
            .pop_front_if(|it| it.is_overdue || it.numbers.end <= self.next_lead)
        {
            let overlap = |other: &Range<u64>| {
                other
                    .end
                    .min(numbers.end)
                    .saturating_sub(other.start.max(numbers.start))
            };
            let without_lead =
                self.gaps.iter().map(overlap).sum::<u64>() + overlap(&(self.next_lead..u64::MAX));
            self.settled = self.settled.max(numbers.end);
            match record {
                Some(record) if without_lead > 0 => stand_in(&record),
                _ => lost += without_lead,
            }
        }
        self.waiting
            .iter_mut()
            .for_each(|waiting| waiting.is_overdue = true);
        let undecided = self
            .waiting
            .front()
            .map_or(self.next_understudy, |waiting| waiting.numbers.start);
        self.gaps.retain(|gap| gap.end > undecided);
        lost
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// A ring's reader: it hears of a loss only before the next record that fitted.
    struct Stream<'a> {
        fitted: &'a [bool],
        position: usize,
        untold: u64,
    }

    impl Stream<'_> {
        /// Gives each record's number, and the loss before it.
        fn read_to(&mut self, end: usize, mut visit: impl FnMut(usize, u64)) {
            for number in self.position..end.clamp(self.position, self.fitted.len()) {
                match self.fitted[number] {
                    true => visit(number, std::mem::take(&mut self.untold)),
                    false => self.untold += 1,
                }
                self.position += 1;
            }
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn every_hit_is_kept_once_or_counted_lost(
            hits in prop::collection::vec((any::<bool>(), prop::bool::weighted(0.9)), 0..200),
            rounds in prop::collection::vec((0..30_usize, 0..4_usize, 0..4_usize), 0..20),
        ) {
            let (leads, understudies): (Vec<_>, Vec<_>) = hits.iter().copied().unzip();
            let mut lead = Stream { fitted: &leads, position: 0, untold: 0 };
            let mut understudy = Stream { fitted: &understudies, position: 0, untold: 0 };
            let (mut pairing, mut kept, mut lost, mut now) = (Pairing::default(), Vec::new(), 0, 0);
            for (step, lead_ahead, understudy_ahead) in rounds.into_iter().chain([(hits.len(), 0, 0)]) {
                now += step;
                lead.read_to(now + lead_ahead, |number, loss| {
                    pairing.lead_lost(loss);
                    kept.extend(pairing.lead_sample().then_some(number as u8));
                });
                understudy.read_to(now + understudy_ahead, |number, loss| {
                    pairing.understudy_lost(loss);
                    pairing.understudy_sample(&[number as u8]);
                });
                lost += pairing.settle(|record| kept.push(record[0]));
            }
            pairing.close(understudy.untold);
            lost += pairing.settle(|record| kept.push(record[0]));

            prop_assert_eq!(kept.len() as u64 + lost, hits.len() as u64);
            kept.sort_unstable();
            prop_assert!(kept.windows(2).all(|pair| pair[0] != pair[1]));
            prop_assert!((0..hits.len()).all(|number| !understudies[number] || kept.contains(&(number as u8))));
        }
    }
}
