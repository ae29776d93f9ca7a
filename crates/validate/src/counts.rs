//! Checks of counting.

use corescope::Counter;

use crate::core_type::{CoreType, count_group};
use crate::loops::{FAST_INSTRUCTIONS, Loops};
use crate::outcome::{Comparison, Outcome, Unchecked, value_of};

const ITERATIONS: u64 = 1_000_000;
/// Starting and stopping a counter takes some hundred instructions. On x86, each interrupt and
/// page fault adds an instruction and a branch.
const EXACT: f64 = 0.001;
/// For two counts of the same work, whose counters start and stop at different moments.
const AGREEING: f64 = 0.01;

fn count_fast_loop(core: &CoreType, event: &str, iterations: u64) -> Result<u64, Unchecked> {
    let loops = Loops::get()?;
    let mut counter = Counter::new(core.pinned(event))?;
    value_of(counter.measure(|| loops.fast(iterations))?.1)
}

fn exact(core: &CoreType, event: &str, in_each_iteration: u64) -> Outcome {
    let measured = count_fast_loop(core, event, ITERATIONS)?;
    let expected = in_each_iteration * ITERATIONS;
    Ok(Comparison::new(expected, EXACT, measured))
}

pub fn instructions(core: &CoreType) -> Outcome {
    exact(core, "instructions", FAST_INSTRUCTIONS)
}

pub fn branches(core: &CoreType) -> Outcome {
    exact(core, "branches", 1)
}

/// Twice the work gives twice the count.
pub fn double_work(core: &CoreType) -> Outcome {
    let once = count_fast_loop(core, "instructions", ITERATIONS / 2)?;
    let twice = count_fast_loop(core, "instructions", ITERATIONS)?;
    Ok(Comparison::new(2 * once, AGREEING, twice))
}

pub fn instruction_counters(core: &CoreType) -> Outcome {
    every_counter_agrees(core, "instructions", core.instruction_counters()?)
}

pub fn cycle_counters(core: &CoreType) -> Outcome {
    every_counter_agrees(core, "cycles", core.counters_for("cycles")?)
}

fn every_counter_agrees(core: &CoreType, event: &str, counters: usize) -> Outcome {
    if counters < 2 {
        return Err(Unchecked::new(format!(
            "only one counter is free for {event}"
        )));
    }
    let loops = Loops::get()?;
    let mut group = core.group(&vec![event; counters])?;
    let mut counts = count_group(&mut group, || loops.fast(ITERATIONS / 2))?;
    counts.sort_unstable();
    let comparison = Comparison::of_worst(counts[counters / 2], AGREEING, &counts);
    Ok(comparison.with_note(format!("{counters} counters")))
}

/// A read of the counter's register agrees with the kernel's.
pub fn user_read(core: &CoreType) -> Outcome {
    let loops = Loops::get()?;
    let counter = Counter::new(core.pinned("instructions"))?;
    counter.enable()?;
    loops.fast(ITERATIONS / 2);
    let direct = counter.read_in_user_space();
    // The kernel alone reads a stopped counter.
    counter.disable()?;
    let expected = value_of(counter.read()?)?;
    let switch = match cfg!(target_arch = "aarch64") {
        true => "kernel.perf_user_access",
        false => "the PMU's rdpmc file in sysfs",
    };
    let forbidden = format!("the kernel lets no thread read its own counters; see {switch}");
    let direct = direct.ok_or_else(|| Unchecked::new(forbidden))?;
    Ok(Comparison::new(expected, AGREEING, value_of(direct)?))
}

/// The count of a thread that visits each type of core is the sum of each type's count.
pub fn migration(types: &[CoreType]) -> Outcome {
    let loops = Loops::get()?;
    let everywhere = Counter::new("instructions:u")?;
    let mut sum = 0;
    let mut parts = Vec::new();
    for core in types {
        parts.push(Counter::new(core.pinned("instructions"))?);
    }
    everywhere.enable()?;
    for (core, part) in types.iter().zip(&mut parts) {
        core.move_here()?;
        sum += value_of(part.measure(|| loops.fast(ITERATIONS))?.1)?;
    }
    everywhere.disable()?;
    Ok(Comparison::new(
        sum,
        AGREEING,
        value_of(everywhere.read()?)?,
    ))
}
