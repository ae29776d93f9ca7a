//! What a recording's samples leave out: counts are scaled where it says how much, and intervals
//! are widened by all that it does not say.

use corescope_perfdata::{Attr, AttrFlags, Event};

use super::collect::Run;
use super::events::EventPair;
use super::judge::Tally;
use crate::pipeline::LONGEST_TICK_NS;

/// A sample's interrupt may add this much to its thread's time. In virtual machines it comes close.
const SAMPLE_COST_NS: f64 = 10_000.0;
/// The least share of the time for which the cost of sampling is allowed, and the most.
const SAMPLING_SHARES: [f64; 2] = [0.05, 0.9];

/// Why the periods of an event's samples may not add up to what the program did.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Gap {
    Multiplexed {
        scale: f64,
    },
    /// So many groups shared the counters, for times that the recording does not have.
    MaybeMultiplexed {
        groups: usize,
    },
    /// Only for a clock does the length of the pauses tell a `scale`.
    Throttled {
        paused_ns: u64,
        scale: Option<f64>,
    },
    Damaged,
    /// Up to this `share` of a clock's time went to taking more samples than the other side did.
    SampledDensely {
        share: f64,
    },
}

/// How far a row's true count may lie from its scaled one, apart from sampling noise.
#[derive(Clone, Copy, Default)]
pub(super) struct Doubt {
    /// The parts of the row that may be too much, and that may be missing.
    excess: f64,
    shortfall: f64,
    /// Events that any row may have too many of, and that any row may lack.
    extra: f64,
    missed: f64,
}

impl Doubt {
    pub fn range(&self, count: f64) -> [f64; 2] {
        let least = (count * (1.0 - self.excess) - self.extra).max(0.0);
        [least, count * (1.0 + self.shortfall) + self.missed]
    }

    pub fn add_missed(&mut self, events: f64) {
        self.missed += events;
    }

    fn add_excess(&mut self, share: f64) {
        self.excess = 1.0 - (1.0 - self.excess) * (1.0 - share);
    }
}

/// How to weigh the samples of one event in one recording.
#[derive(Default)]
pub(super) struct Weighing {
    /// For each type of core: the index of its event, and its scale.
    scales: Vec<(usize, f64)>,
    pub overall_scale: f64,
    pub doubt: Doubt,
    pub gaps: Vec<Gap>,
    /// Before scaling.
    sampled: Tally,
    /// The most events that fell in pauses, and are not made up for by a scale.
    unscaled: f64,
}

impl Weighing {
    pub fn of_both(runs: &[Run<'_>; 2], event: &EventPair, by_share: bool) -> [Self; 2] {
        let mut both = [0, 1].map(|side| Self::new(&runs[side], &event.members[side]));
        if by_share {
            // What the pauses missed belongs to the whole that a share is of.
            for this in &mut both {
                let whole = this.sampled.period.max(1) as f64 * this.overall_scale;
                this.doubt.add_excess(1.0 - whole / (whole + this.unscaled));
            }
            // The other gaps take from every row alike.
            return both;
        }
        let [a, b] = runs.each_ref().map(|run| {
            let counted = run.recording.header.events.iter().filter(takes_a_counter);
            counted.map(|it| &it.name).collect::<Vec<_>>()
        });
        let groups = [0, 1].map(|side| rival_groups(&runs[side], &event.members[side]));
        let are_multiplexed_alike = a == b && groups[0] == groups[1];
        let costs = both.each_ref().map(|it| match it.sampled.samples {
            0 => f64::NAN,
            _ => SAMPLE_COST_NS / it.sampled.mean_period().max(SAMPLE_COST_NS),
        });
        for (side, this) in both.iter_mut().enumerate() {
            if let Some(groups) = groups[side].filter(|_| !are_multiplexed_alike) {
                // Each group leads the rotation in its turn.
                this.doubt.shortfall = groups as f64 - 1.0;
                this.gaps.push(Gap::MaybeMultiplexed { groups });
            }
            if runs[side].quality.is_damaged() {
                this.doubt.missed = f64::INFINITY;
                this.gaps.push(Gap::Damaged);
            }
            let share = costs[side] - costs[1 - side];
            if event.is_time && share > SAMPLING_SHARES[0] {
                let share = share.min(SAMPLING_SHARES[1]);
                this.doubt.add_excess(share);
                this.gaps.push(Gap::SampledDensely { share });
            }
        }
        both
    }

    fn new(run: &Run<'_>, members: &[usize]) -> Self {
        let (mut this, coverage) = (Self::default(), &run.quality.coverage);
        let (mut counted, mut inferred, mut paused_ns) = (0.0, 0.0, 0);
        for &member in members {
            let mut sampled = Tally::default();
            let own = run.tallies.iter().filter(|(key, _)| key.0 == member);
            own.for_each(|(_, &tally)| sampled += tally);
            this.sampled += sampled;
            let is_clock = run.recording.header.events[member].attr.is_clock();
            let peak = || is_clock.then_some(1.0).or_else(|| run.rates.peak(member));

            let mut scale = 1.0;
            match coverage.run_times(member) {
                Some(times) if times.running >= times.enabled => {}
                Some(times) if times.running > 0 => {
                    scale = times.enabled as f64 / times.running as f64;
                    // A short function may have run wholly between two turns, or wholly in one.
                    let rate = peak().unwrap_or(times.count as f64 / times.running as f64);
                    let between_turns = rate * LONGEST_TICK_NS as f64 * (scale - 1.0);
                    this.doubt.extra += between_turns;
                    this.doubt.missed += between_turns;
                }
                Some(_) => this.doubt.missed = f64::INFINITY,
                None => {}
            }
            counted += sampled.period as f64 * scale;

            let pause = coverage.paused_ns(member);
            paused_ns += pause;
            if pause > 0 {
                let missed = peak().map_or(f64::INFINITY, |rate| rate * pause as f64) * scale;
                this.doubt.missed += missed;
                // With a selection, the pauses may have been those of other threads or times.
                if is_clock && run.has_all_samples && sampled.period > 0 {
                    inferred += missed;
                    scale += missed / sampled.period as f64;
                } else {
                    this.unscaled += missed;
                }
            }
            this.scales.push((member, scale));
        }
        let over_sampled = |count: f64| match this.sampled.period {
            0 => 1.0,
            sampled => count / sampled as f64,
        };
        let is_scaled = this.scales.iter().any(|it| it.1 != 1.0);
        this.overall_scale = if is_scaled {
            over_sampled(counted + inferred)
        } else {
            1.0
        };
        if is_scaled && inferred == 0.0 {
            let scale = this.overall_scale;
            this.gaps.push(Gap::Multiplexed { scale });
        }
        if paused_ns > 0 {
            let scale = (inferred > 0.0).then_some(this.overall_scale);
            this.gaps.push(Gap::Throttled { paused_ns, scale });
        }
        if inferred > 0.0 {
            // A row has at least what was sampled, and at most that and all of the pauses.
            let share = inferred / (counted + inferred);
            this.doubt.add_excess(share);
            this.doubt.shortfall = -share;
        }
        this
    }

    /// `None` if that is another event.
    pub fn scale_of(&self, event: usize) -> Option<f64> {
        self.scales.iter().find(|it| it.0 == event).map(|it| it.1)
    }
}

fn takes_a_counter(event: &&Event) -> bool {
    ![
        Attr::TYPE_SOFTWARE,
        Attr::TYPE_TRACEPOINT,
        Attr::TYPE_BREAKPOINT,
    ]
    .contains(&event.attr.kind)
}

/// How many groups there were, if they may have multiplexed an event that has no running time.
fn rival_groups(run: &Run<'_>, members: &[usize]) -> Option<usize> {
    const CYCLES_AND_INSTRUCTIONS: [u64; 2] = [0, 1];
    let (header, member) = (&run.recording.header, members[0]);
    let event = &header.events[member];
    let is_unknown = takes_a_counter(&event)
        && !event.attr.flags.contains(AttrFlags::PINNED)
        && run.quality.coverage.run_times(member).is_none()
        && run.recording.trace.is_none();
    is_unknown.then_some(())?;
    let groups = header.features.groups().unwrap_or_default();
    let counted = (0..header.events.len()).filter(|&it| takes_a_counter(&&header.events[it]));
    // The types of core of a hybrid CPU do not share counters.
    let counted: Vec<_> = (run.recording.across_cores(counted).iter())
        .map(|it| it.members[0])
        .collect();
    let mut leaders: Vec<_> = (counted.iter())
        .map(|it| {
            groups
                .iter()
                .find(|group| group.members.contains(it))
                .map_or(*it, |group| group.members.start)
        })
        .collect();
    leaders.sort_unstable();
    leaders.dedup();
    // Every PMU has room for these two and one more.
    let others = counted
        .iter()
        .map(|&it| &header.events[it].attr)
        .filter(|attr| {
            attr.kind != Attr::TYPE_HARDWARE
                || !CYCLES_AND_INSTRUCTIONS.contains(&(attr.config & u64::from(u32::MAX)))
        });
    (leaders.len() > 1 && others.count() > 1).then_some(leaders.len())
}
