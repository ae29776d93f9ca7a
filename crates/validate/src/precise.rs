//! Checks of the addresses in precise samples.

use corescope::internal::ibs_event;
use corescope::perfdata::{CpuMode, Sample};
use corescope::{Sampler, Sampling};
use corescope_events::Catalog;

use crate::core_type::CoreType;
use crate::loops::Loops;
use crate::outcome::{Outcome, Unchecked};
use crate::sampling::{self, MIN_SAMPLES, PERIOD, judge_samples};

const ITERATIONS: u64 = 400_000;
/// A prime. The fast loop takes this many branches in about `PERIOD` cycles.
const BRANCH_PERIOD: u64 = 60_013;
/// By cycles and by operations. Older kernels cannot keep IBS to user space.
const IBS_CYCLES: &str = "cycles:ppD";
const IBS_OPERATIONS: &str = "rc1:ppD";

/// The hardware that takes precise samples.
enum Unit {
    Pebs,
    Ibs,
}

impl Unit {
    fn find() -> Result<Self, Unchecked> {
        if cfg!(target_arch = "aarch64") {
            // The kernel would accept a precise event, and sample it as any other.
            return Err(Unchecked::new("Arm's counters take no precise samples"));
        }
        Ok(ibs_event(&Catalog::host(), &[]).map_or(Self::Pebs, |_| Self::Ibs))
    }
}

fn open_pebs(core: &CoreType, name: &str, period: u64) -> Result<Sampler, Unchecked> {
    sampling::open(&core.event(name, "uppD"), Sampling::every(period))
}

fn user_address(sample: &Sample<'_>) -> Option<u64> {
    sample.ip.filter(|_| sample.mode() == CpuMode::User)
}

/// Each sample is at the start of one of the loop's instructions.
pub fn in_loop(core: &CoreType) -> Outcome {
    let loops = Loops::get()?;
    let mut sampler = match Unit::find()? {
        Unit::Pebs => open_pebs(core, "cycles", PERIOD)?,
        Unit::Ibs => sampling::open(IBS_CYCLES, Sampling::every(PERIOD))?,
    };
    let is_in_loop = |sample: &Sample<'_>| Some(loops.is_fast_instruction(user_address(sample)?));
    judge_samples(&mut sampler, || loops.fast(ITERATIONS), is_in_loop)
}

/// Each sample of something that only one instruction does is at that instruction.
pub fn on_instruction(core: &CoreType) -> Outcome {
    let loops = Loops::get()?;
    Ok(match Unit::find()? {
        Unit::Pebs => on_branch(core, loops)?.with_note("branches"),
        Unit::Ibs => on_load(loops)?.with_note("loads"),
    })
}

fn on_branch(core: &CoreType, loops: &Loops) -> Outcome {
    // On several models, the generic event is not among those that Intel lists for PEBS.
    const NAMES: [&str; 3] = [
        "br_inst_retired.near_taken",
        "br_inst_retired.all_taken_branches",
        "branches",
    ];
    // If no event at all is precise, the kernel's answer to this one says why.
    open_pebs(core, "cycles", PERIOD)?;
    let mut sampler = NAMES
        .into_iter()
        .find_map(|name| open_pebs(core, name, BRANCH_PERIOD).ok())
        .ok_or_else(|| Unchecked::new("this CPU cannot sample branches precisely"))?;
    let is_on_branch = |sample: &Sample<'_>| Some(user_address(sample)? == loops.fast_branch);
    judge_samples(&mut sampler, || loops.fast(ITERATIONS), is_on_branch)
}

/// IBS samples every kind of operation, and gives a data address only for an access to memory.
fn on_load(loops: &Loops) -> Outcome {
    let mut sampler = sampling::open(IBS_OPERATIONS, Sampling::every(PERIOD).data_addresses())?;
    let mut accesses = 0;
    let is_on_load = |sample: &Sample<'_>| {
        sample.addr.filter(|&address| address != 0)?;
        let address = user_address(sample)?;
        accesses += 1;
        Some(address == loops.fast_load)
    };
    let comparison = judge_samples(&mut sampler, || loops.fast(ITERATIONS), is_on_load)?;
    if accesses < MIN_SAMPLES {
        return Err(Unchecked::new(
            "too few IBS samples had a data address, which older kernels do not give",
        ));
    }
    Ok(comparison)
}
