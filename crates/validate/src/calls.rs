//! Checks that branch records and stacks show three known, nested calls.

use corescope::perfdata::{ChainItem, CpuMode, Sample, chain_items};
use corescope::{BranchFilter, Sampling};
use corescope_symbols::{Arch, Registers, Unwinder, UserState};

use crate::core_type::CoreType;
use crate::loops::Loops;
use crate::outcome::{Outcome, Unchecked};
use crate::own_code::OwnCode;
use crate::sampling::{self, PERIOD, judge_samples};

const ITERATIONS: u64 = 10_000;
/// Enough for the frames of the nested calls.
const STACK_COPY: u32 = 256;

/// Judges the samples in the leaf, where all three calls are open.
fn judge_leaf_samples(
    event: &str,
    sampling: Sampling,
    mut is_right: impl FnMut(&Sample<'_>, &Loops) -> bool,
) -> Outcome {
    let loops = Loops::get()?;
    let judge = |sample: &Sample<'_>| {
        loops
            .is_in_leaf(sample.ip?)
            .then(|| is_right(sample, loops))
    };
    let mut sampler = sampling::open(event, sampling)?;
    judge_samples(&mut sampler, || loops.nested(ITERATIONS), judge)
}

/// The order of the records is not checked, since the CPU stops recording a little before it takes
/// the sample. Nor is their number, since Core 2 keeps only four branches of any kind.
pub fn branch_records(core: &CoreType) -> Outcome {
    let sampling = Sampling::every(PERIOD).branches(BranchFilter::ANY_CALL | BranchFilter::USER);
    judge_leaf_samples(&core.pinned("cycles"), sampling, |sample, loops| {
        let records = sample.branches.into_iter().flat_map(|it| it.iter());
        let mut ours = records.filter(|it| loops.is_in_nested(it.from)).peekable();
        let edges = loops.calls.each_ref().map(|call| (call.from, call.to));
        ours.peek().is_some() && ours.all(|record| edges.contains(&(record.from, record.to)))
    })
}

pub fn frame_pointers(event: &str) -> Outcome {
    let sampling = Sampling::every(PERIOD).call_chains();
    judge_leaf_samples(event, sampling, |sample, loops| {
        let chain = sample.chain.into_iter();
        let items = chain.flat_map(|chain| chain_items(chain, sample.mode()));
        let callers = items.filter_map(|item| match item {
            ChainItem::Return(CpuMode::User, address) => Some(address),
            _ => None,
        });
        are_known_callers(callers, loops)
    })
}

/// The unwinder is the recorder's. It gets no frame-pointer chain to fall back on.
pub fn stack_copies(event: &str) -> Outcome {
    let mut code = OwnCode::around(Loops::get()?.fast_load)?;
    let unknown = || Unchecked::new("the unwinder does not know this architecture");
    let arch = Arch::from_name(std::env::consts::ARCH).ok_or_else(unknown)?;
    let sampling = Sampling::every(PERIOD).stack_copies(arch.register_mask(), STACK_COPY);
    let mut unwinder = Unwinder::default();
    judge_leaf_samples(event, sampling, |sample, loops| {
        let Some((registers, stack)) = sample.user_registers.zip(sample.user_stack) else {
            return false;
        };
        let state = UserState {
            arch,
            big_endian: cfg!(target_endian = "big"),
            registers: Registers::from_perf(arch, registers.mask, registers.values.iter()),
            stack,
            frame_pointer_chain: &[],
        };
        let mut frames = Vec::new();
        unwinder.unwind(&state, &mut code, &mut frames);
        // The unwinder gives each caller as the last byte of its call.
        are_known_callers(frames.iter().skip(1).map(|address| address + 1), loops)
    })
}

fn are_known_callers(return_addresses: impl Iterator<Item = u64>, loops: &Loops) -> bool {
    let known = loops.calls.iter().map(|call| call.return_address);
    return_addresses.take(loops.calls.len()).eq(known)
}
