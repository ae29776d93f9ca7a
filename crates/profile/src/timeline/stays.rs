//! From context switches to the stretches that each thread spent on a CPU.

use rustc_hash::FxHashMap;

use super::Lanes;
use super::blind::BlindSpots;
use super::chronicle::{Change, Moment, Sampled, is_scheduled};

/// Why a thread left its CPU, which is also its state until its next stay.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Departure {
    /// It could have run on.
    Preempted,
    /// It slept. When it was woken is not recorded.
    Blocked,
    Exited,
    /// Records were lost, or the recording ended. The stay ends at the last sign of the thread.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stay {
    pub start: u64,
    pub end: u64,
    /// In [`Timeline::threads`](super::Timeline::threads).
    pub thread: u32,
    pub cpu: Option<u32>,
    /// The CPU of the thread's stay before, if that was another.
    pub migrated_from: Option<u32>,
    pub departure: Departure,
    /// When the thread next ran, on any CPU, if no record of that can have been lost.
    pub resumed: Option<u64>,
}

#[derive(Clone, Copy, Default)]
struct Thread {
    /// Its end is the last sign of the thread so far.
    open: Option<Stay>,
    last_cpu: Option<u32>,
}

struct Scheduler {
    threads: Vec<Thread>,
    occupants: FxHashMap<u32, u32>,
    stays: Vec<Stay>,
}

/// `moments` are in order. Samples show a thread to be running where no switch does: before its
/// first one, and after a loss.
pub(super) fn follow<'a>(
    moments: &[Moment],
    samples: impl Iterator<Item = &'a Sampled>,
    lanes: &Lanes,
) -> (Vec<Stay>, BlindSpots) {
    let is_switch = |moment: &Moment| matches!(moment.change, Change::In | Change::Out { .. });
    if !moments.iter().any(is_switch) {
        return Default::default();
    }
    let mut all = moments.to_vec();
    all.extend(samples.filter(|seen| seen.time > 0).map(|seen| Moment {
        time: seen.time,
        change: Change::Seen,
        task: seen.task,
        cpu: seen.cpu,
    }));
    all.sort();

    let mut scheduler = Scheduler {
        threads: vec![Thread::default(); lanes.len()],
        occupants: FxHashMap::default(),
        stays: Vec::new(),
    };
    for moment in &all {
        let thread = lanes
            .get(&moment.task)
            .filter(|_| is_scheduled(moment.task));
        match (moment.change, thread) {
            (Change::Lost(_), _) => scheduler.lose_track(moment.cpu),
            (_, Some(&thread)) => scheduler.apply(moment, thread),
            _ => {}
        }
    }
    scheduler.lose_track(None);
    scheduler.stays.sort_by_key(|stay| (stay.start, stay.end));
    let blind = BlindSpots::between(&all);
    end_waits(&mut scheduler.stays, lanes.len(), &blind);
    (scheduler.stays, blind)
}

fn end_waits(stays: &mut [Stay], threads: usize, blind: &BlindSpots) {
    let mut next_starts = vec![None; threads];
    for stay in stays.iter_mut().rev() {
        let next = next_starts[stay.thread as usize].replace(stay.start);
        let waits = matches!(stay.departure, Departure::Preempted | Departure::Blocked);
        stay.resumed = next.filter(|&next| waits && !blind.overlap(stay.end..next));
    }
}

impl Scheduler {
    fn apply(&mut self, moment: &Moment, thread: u32) {
        let open = self.threads[thread as usize].open.as_mut();
        let here = open.filter(|stay| stay.cpu == moment.cpu && moment.change != Change::In);
        let departure = match moment.change {
            Change::Out { preempted: true } => Some(Departure::Preempted),
            Change::Out { preempted: false } => Some(Departure::Blocked),
            Change::Exit => Some(Departure::Exited),
            _ => None,
        };
        match here {
            Some(stay) => {
                stay.end = moment.time;
                departure.inspect(|&departure| self.leave(thread, departure));
            }
            None => {
                self.leave(thread, Departure::Unknown);
                if departure.is_none() {
                    self.arrive(thread, moment);
                }
            }
        }
    }

    fn arrive(&mut self, thread: u32, &Moment { time, cpu, .. }: &Moment) {
        if let Some(cpu) = cpu {
            self.lose_track(Some(cpu));
            self.occupants.insert(cpu, thread);
        }
        let state = &mut self.threads[thread as usize];
        state.open = Some(Stay {
            start: time,
            end: time,
            thread,
            cpu,
            migrated_from: state.last_cpu.filter(|&last| Some(last) != cpu),
            departure: Departure::Unknown,
            resumed: None,
        });
    }

    fn leave(&mut self, thread: u32, departure: Departure) {
        let state = &mut self.threads[thread as usize];
        let Some(stay) = state.open.take() else {
            return;
        };
        if let Some(cpu) = stay.cpu {
            self.occupants.remove(&cpu);
        }
        // A sample can fall inside a switch, on the wrong side of its record.
        if stay.end > stay.start || departure != Departure::Unknown {
            state.last_cpu = stay.cpu;
            self.stays.push(Stay { departure, ..stay });
        }
    }

    /// Of one CPU, or of all.
    fn lose_track(&mut self, cpu: Option<u32>) {
        let threads = match cpu {
            Some(cpu) => self.occupants.get(&cpu).map_or(0..0, |&it| it..it + 1),
            None => 0..self.threads.len() as u32,
        };
        threads.for_each(|thread| self.leave(thread, Departure::Unknown));
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::Change::*;
    use super::Departure::*;
    use super::*;

    const SLEEP: Change = Out { preempted: false };
    const YIELD: Change = Out { preempted: true };

    /// Each moment is a time, a change, a thread and a CPU.
    fn stays(moments: &[(u64, Change, u32, u32)]) -> Vec<Stay> {
        let moment = |&(time, change, thread, cpu)| Moment {
            time,
            change,
            task: (1, thread + 1),
            cpu: Some(cpu),
        };
        let moments: Vec<_> = moments.iter().map(moment).collect();
        let lanes = (0..3).map(|thread| ((1, thread + 1), thread)).collect();
        follow(&moments, [].iter(), &lanes).0
    }

    fn outline(stays: Vec<Stay>) -> Vec<(u64, u64, Option<u32>, Departure)> {
        let outline = |it: Stay| (it.start, it.end, it.migrated_from, it.departure);
        stays.into_iter().map(outline).collect()
    }

    #[test]
    fn a_thread_runs_from_its_first_sign_and_migrates() {
        let found = stays(&[
            (10, Seen, 0, 0),
            (20, YIELD, 0, 0),
            (30, In, 0, 0),
            (40, SLEEP, 0, 0),
            (50, In, 0, 1),
            (60, Exit, 0, 1),
        ]);
        assert_eq!(
            outline(found),
            [
                (10, 20, None, Preempted),
                (30, 40, None, Blocked),
                (50, 60, Some(0), Exited)
            ]
        );
    }

    #[test]
    fn no_stay_reaches_across_a_loss() {
        let found = stays(&[
            (10, In, 0, 0),
            (15, Seen, 0, 0),
            (80, Lost(9), 0, 0),
            (85, Seen, 0, 0),
            (90, SLEEP, 0, 0),
        ]);
        assert_eq!(
            outline(found),
            [(10, 15, None, Unknown), (85, 90, None, Blocked)]
        );
    }

    #[test]
    fn a_wait_ends_on_any_cpu_and_never_reaches_across_a_loss() {
        let found = stays(&[
            (10, In, 0, 0),
            (20, YIELD, 0, 0),
            (30, In, 0, 1),
            (40, SLEEP, 0, 1),
            (60, In, 0, 0),
            (70, SLEEP, 0, 0),
            (80, Lost(2), 0, 1),
            (85, In, 0, 0),
            (90, SLEEP, 0, 0),
            (95, In, 0, 0),
            (99, Exit, 0, 0),
        ]);
        let resumed: Vec<_> = found.iter().map(|stay| stay.resumed).collect();
        assert_eq!(resumed, [Some(30), None, None, Some(95), None]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), ..Default::default() })]

        #[test]
        fn stays_never_overlap_in_a_lane(
            moments in prop::collection::vec(
                (1..40_u64, prop::sample::select(vec![In, SLEEP, YIELD, Seen, Exit, Lost(1)]), 0..3_u32, 0..2_u32),
                0..60,
            )
        ) {
            let stays = stays(&moments);
            for (at, a) in stays.iter().enumerate() {
                for b in stays[at + 1..].iter().filter(|b| a.thread == b.thread || a.cpu == b.cpu) {
                    prop_assert!(a.end <= b.start, "{a:?} {b:?}");
                }
            }
        }
    }
}
