//! For how much of the time each event was not sampled, because it was throttled or multiplexed.

use corescope_perfdata::{Attr, Header, Held, RunTimes, Throttle};
use rustc_hash::FxHashMap;

/// The kernel resumes a throttled event, and rotates multiplexed ones, at each tick of its clock.
pub(crate) const LONGEST_TICK_NS: u64 = 10_000_000;

#[derive(Default)]
pub(crate) struct Coverage {
    pub throttles: u64,
    /// By event: the longest that its target can have run while it was throttled.
    paused_ns: FxHashMap<usize, u64>,
    /// The event and the start of each pause that has not ended, by stream.
    open_pauses: FxHashMap<u64, (usize, u64)>,
    run_times: FxHashMap<usize, RunTimes>,
    pub warnings: Vec<String>,
}

impl Coverage {
    pub(super) fn add(&mut self, held: Held<'_>, header: &Header) {
        if let Some(times) = RunTimes::parse(held.record, &header.events[held.event].attr) {
            self.run_times.insert(held.event, times);
        }
        let Some(throttle) = Throttle::parse(held.record) else {
            return;
        };
        if let Some((event, start)) = self.open_pauses.remove(&throttle.stream_id) {
            // A pause lasts longer than a tick only while its thread is off the CPU.
            let length = throttle.time.saturating_sub(start).min(LONGEST_TICK_NS);
            *self.paused_ns.entry(event).or_default() += length;
        }
        if throttle.is_start {
            let event = header.events.index_of_id(throttle.id).unwrap_or(held.event);
            self.open_pauses
                .insert(throttle.stream_id, (event, throttle.time));
            self.throttles += 1;
        }
    }

    pub(super) fn finish(&mut self, header: &Header) {
        for (_, (event, _)) in self.open_pauses.drain() {
            *self.paused_ns.entry(event).or_default() += LONGEST_TICK_NS;
        }
        // From Linux 6.16, a group is paused as a whole, and only its leader says so.
        for group in header.features.groups().unwrap_or_default() {
            let of_leader = self.paused_ns(group.members.start);
            for member in group.members.take_while(|&it| it < header.events.len()) {
                let own = self.paused_ns.entry(member).or_default();
                *own = of_leader.max(*own);
            }
        }
        for (index, event) in header.events.iter().enumerate() {
            if event.attr.outruns_its_clock() {
                self.warnings.push(format!(
                    "the period of '{}' is inferred to be {} ns: it asked for less, but the kernel's timer fires no faster",
                    event.name,
                    Attr::SHORTEST_CLOCK_PERIOD
                ));
            }
            if let Some(times) = self.run_times(index).filter(|it| it.running < it.enabled) {
                self.warnings.push(format!(
                    "'{}' was multiplexed, so its samples cover only {:.0}% of the time",
                    event.name,
                    100.0 * times.running as f64 / times.enabled as f64
                ));
            }
        }
    }

    pub fn paused_ns(&self, event: usize) -> u64 {
        self.paused_ns.get(&event).copied().unwrap_or(0)
    }

    pub fn run_times(&self, event: usize) -> Option<RunTimes> {
        self.run_times.get(&event).copied()
    }
}
