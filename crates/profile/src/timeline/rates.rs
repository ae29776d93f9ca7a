//! Tracks of what the regions counted.
//!
//! Counters are read only where regions begin and end. What a region counted outside those nested
//! in it is therefore spread evenly over that time.

use super::{Point, Reading, Span, SpanSource, Spans, Track, Unit};
use crate::ratio::Ratio;
use crate::regions::Regions;

const OUTSIDE: Reading = Reading::Gap("outside counted regions");
const UNDEFINED: Reading = Reading::Gap("nothing to divide by");

/// A counted span that lies wholly inside its parent.
struct Nested {
    start: u64,
    end: u64,
    instance: usize,
    parent: Option<usize>,
}

/// A track for each ratio, over all threads.
pub(super) fn of_regions(regions: &Regions, spans: &Spans) -> Vec<Track> {
    let nested = nest(regions, &spans.all);
    if nested.is_empty() {
        return Vec::new();
    }
    let mut steps: Vec<(u64, bool, u32)> = (nested.iter().zip(0..))
        .flat_map(|(span, at)| [(span.start, true, at), (span.end, false, at)])
        .collect();
    steps.sort_unstable();
    let own_times = own(&nested, |span| span.end - span.start);
    let own_rates = |event| -> Vec<f64> {
        let count = |span: &Nested| regions.count(span.instance, event).value().unwrap_or(0);
        let rate = |(count, &time): (u64, &u64)| count as f64 / time.max(1) as f64;
        let counts = own(&nested, count).into_iter();
        counts.zip(&own_times).map(rate).collect()
    };
    let track = |ratio: Ratio| {
        let mut above = Total::of(own_rates(ratio.numerator));
        let mut below = ratio.denominator.map(|event| Total::of(own_rates(event)));
        let mut open = 0;
        let point = |&(time, begins, at): &(u64, bool, u32)| {
            let (at, sign) = (at as usize, if begins { 1 } else { -1 });
            let parent = nested[at].parent;
            open += sign;
            let above = above.step(sign, at, parent);
            let below = below.as_mut().map_or(1.0, |it| it.step(sign, at, parent));
            let reading = match (open, below > 0.0) {
                (0, _) => OUTSIDE,
                (_, true) => Reading::Level(ratio.scale * above / below),
                (_, false) => UNDEFINED,
            };
            Point { time, reading }
        };
        let points = steps.iter().map(point).collect();
        Track::new(ratio.name, Unit::Number, points)
    };
    let ratios = Ratio::between(&regions.events);
    ratios.into_iter().map(track).collect()
}

fn nest(regions: &Regions, spans: &[Span]) -> Vec<Nested> {
    let mut nested: Vec<Nested> = Vec::new();
    for of_thread in spans.chunk_by(|a, b| a.thread == b.thread) {
        let mut open: Vec<usize> = Vec::new();
        for span in of_thread {
            let (SpanSource::Region(instance), start, end) = (span.source, span.start, span.end)
            else {
                continue;
            };
            while open.pop_if(|&mut at| nested[at].end <= start).is_some() {}
            let parent = open.last().copied();
            let is_counted = regions.count(instance, 0).value().is_some();
            if is_counted && start < end && parent.is_none_or(|at| end <= nested[at].end) {
                open.push(nested.len());
                nested.push(Nested {
                    start,
                    end,
                    instance,
                    parent,
                });
            }
        }
    }
    nested
}

/// Each span's amount, without those of its children.
fn own(nested: &[Nested], amount: impl Fn(&Nested) -> u64) -> Vec<u64> {
    let mut own: Vec<u64> = nested.iter().map(&amount).collect();
    for span in nested {
        if let Some(parent) = span.parent {
            own[parent] = own[parent].saturating_sub(amount(span));
        }
    }
    own
}

/// The sum of the rates of each thread's innermost span.
struct Total {
    rates: Vec<f64>,
    /// In fixed point, so that what is added comes off again exactly.
    sum: i128,
}

impl Total {
    const ONE: f64 = (1_u64 << 48) as f64;

    fn of(rates: Vec<f64>) -> Self {
        Self { rates, sum: 0 }
    }

    fn step(&mut self, sign: i128, span: usize, parent: Option<usize>) -> f64 {
        let fixed = |span: usize| (self.rates[span] * Self::ONE) as i128;
        let change = sign * (fixed(span) - parent.map_or(0, fixed));
        self.sum = self.sum.wrapping_add(change);
        self.sum as f64 / Self::ONE
    }
}
