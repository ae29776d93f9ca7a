//! The check of scaled counts.

use std::time::Duration;

use corescope::{Count, Group};

use crate::core_type::{CoreType, count_group};
use crate::loops::Loops;
use crate::outcome::{Comparison, Outcome, Unchecked};

/// Eight rotations at the kernel's slowest tick rate.
const RUN_TIME: Duration = Duration::from_millis(80);
const ITERATIONS: u64 = 100_000;
/// Scaling assumes an even pace, which changes of the clock rate and a hypervisor's pauses upset.
/// A count that was not scaled would be 50% low.
const TOLERANCE: f64 = 0.15;

/// Two groups that do not fit the counters together each estimate the count of one that has them
/// all the time.
pub fn multiplexing(core: &CoreType) -> Outcome {
    let loops = Loops::get()?;
    let size = core.instruction_counters()? / 2 + 1;
    let mut alone = core.group(&["instructions"])?;
    let per_round = count_group(&mut alone, || loops.slow(ITERATIONS))?[0];
    let round_time = alone.read()?.time_running();
    let rounds = RUN_TIME.div_duration_f64(round_time).ceil().min(1000.0) as u64;

    let open = || Group::new(vec![core.event("instructions", "u"); size]);
    let mut groups = [open()?, open()?];
    groups.iter().try_for_each(Group::enable)?;
    loops.slow(rounds * ITERATIONS);
    groups.iter().try_for_each(Group::disable)?;

    let mut estimates = Vec::new();
    for group in &mut groups {
        for (_, count) in group.read()?.iter() {
            let Count::Scaled(estimate) = count else {
                return Err(Unchecked::new(format!(
                    "the kernel did not multiplex two groups in {} ms; other programs may hold \
                     the counters, or perf_event_mux_interval_ms in sysfs may be longer",
                    RUN_TIME.as_millis()
                )));
            };
            estimates.push(estimate);
        }
    }
    let comparison = Comparison::of_worst(rounds * per_round, TOLERANCE, &estimates);
    Ok(comparison.with_note(format!("{} events", estimates.len())))
}
