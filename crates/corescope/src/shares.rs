//! Counts that are read at a drain, on their way to the samples of that drain.

/// For one thread or CPU. Each count goes to the next samples, in proportion to their periods.
#[derive(Clone, Debug)]
pub struct Shares {
    /// Each counter's latest running total.
    pub totals: Vec<u64>,
    given: Vec<u64>,
    /// Of the samples that have been announced and not served.
    periods: u128,
}

impl Shares {
    pub fn new(counters: usize) -> Self {
        Self {
            totals: vec![0; counters],
            given: vec![0; counters],
            periods: 0,
        }
    }

    /// Every sample of a drain is announced before any is served.
    pub fn announce(&mut self, period: u64) {
        self.periods += u128::from(period);
    }

    /// Gives a sample its part of each count. The last of a drain leaves nothing over.
    pub fn serve(&mut self, period: u64) -> impl Iterator<Item = u64> {
        let (period, periods) = (u128::from(period), self.periods);
        self.periods -= period.min(periods);
        let parts = self.totals.iter().zip(&mut self.given);
        parts.map(move |(total, given)| {
            let left = total.saturating_sub(*given);
            let part = match period < periods {
                true => (u128::from(left) * period / periods) as u64,
                false => left,
            };
            *given += part;
            part
        })
    }

    /// The sum of each counter's parts so far.
    pub fn given(&self) -> &[u64] {
        &self.given
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_follow_the_periods_and_add_up() {
        let mut shares = Shares::new(2);
        let mut drain = |totals: [u64; 2], periods: &[u64]| -> Vec<Vec<u64>> {
            shares.totals = totals.into();
            periods.iter().for_each(|&period| shares.announce(period));
            let serve = |&period| shares.serve(period).collect();
            periods.iter().map(serve).collect()
        };
        assert_eq!(drain([1000, 2], &[1, 3, 1]), [[200, 0], [600, 1], [200, 1]]);
        assert!(drain([1500, 2], &[]).is_empty());
        assert_eq!(drain([u64::MAX, 3], &[7]), [[u64::MAX - 1000, 1]]);
    }
}
