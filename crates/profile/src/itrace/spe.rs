//! The operations that Arm SPE sampled, as samples of the events that befell them.

use corescope_perfdata::auxtrace::ArmSpe;
use corescope_perfdata::{Feature, Header};
use corescope_trace::{Isa, Operation, OperationKind};

use super::flags::{BranchFlags, Traced};
use super::flow::Flow;

/// What makes an operation a sample of an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Trigger {
    Event(u64),
    LoadOrStore,
    Any,
}

/// In perf's order, each with its letter of `--itrace` and its name.
pub(super) const EVENTS: [(char, &str, Trigger); 10] = [
    ('f', "l1d-miss", Trigger::Event(Operation::L1D_REFILL)),
    ('f', "l1d-access", Trigger::Event(Operation::L1D_ACCESS)),
    ('m', "llc-miss", Trigger::Event(Operation::LLC_MISS)),
    ('m', "llc-access", Trigger::Event(Operation::LLC_ACCESS)),
    ('t', "tlb-miss", Trigger::Event(Operation::TLB_WALK)),
    ('t', "tlb-access", Trigger::Event(Operation::TLB_ACCESS)),
    ('b', "branch-miss", Trigger::Event(Operation::MISPREDICTED)),
    (
        'a',
        "remote-access",
        Trigger::Event(Operation::REMOTE_ACCESS),
    ),
    ('M', "memory", Trigger::LoadOrStore),
    ('i', "instructions", Trigger::Any),
];

/// Arm's cores that number the sources of data as Neoverse N1 does: N1, V1, N2, X1C, X3, V2, A720,
/// X925 and A725.
const PARTS_LIKE_N1: [u64; 9] = [
    0xd0c, 0xd40, 0xd49, 0xd4c, 0xd4e, 0xd4f, 0xd81, 0xd85, 0xd87,
];
const MADE_BY_ARM: u64 = 0x41;

/// The bits of `perf_mem_data_src`.
mod source {
    pub const LOAD: u64 = 1 << 1;
    pub const STORE: u64 = 1 << 2;
    pub const NO_LEVEL: u64 = 1 << 5;
    pub const HIT: u64 = 1 << 6;
    pub const MISS: u64 = 1 << 7;
    pub const L1: u64 = 1 << 8;
    pub const L2: u64 = 1 << 10;
    pub const L3: u64 = 1 << 11;
    pub const RAM: u64 = 1 << 12;
    pub const SNOOP_UNKNOWN: u64 = 1 << 19;
    pub const NO_SNOOP: u64 = 1 << 20;
    pub const SNOOP_HIT: u64 = 1 << 21;
    pub const TLB_HIT: u64 = 1 << 27;
    pub const TLB_MISS: u64 = 1 << 28;
    pub const TLB_WALKER: u64 = 1 << 31;
    pub const REMOTE: u64 = 1 << 37;
    pub const PEER: u64 = 1 << 39;
    pub const ANY_RAM: u64 = level(0xd);
    pub const LEVEL_UNKNOWN: u64 = level(0xf);

    pub const fn level(number: u64) -> u64 {
        number << 33
    }
}

/// Tells which cores' sources of data are understood.
#[derive(Default)]
pub(super) struct Cores {
    by_cpu: Vec<(u32, u64)>,
    /// That of the recording's first CPU.
    usual: Option<u64>,
}

impl Cores {
    pub fn new(settings: &ArmSpe, header: &Header) -> Self {
        let id = header.features.string(Feature::CPUID);
        let hex = |id: &str| u64::from_str_radix(id.trim().trim_start_matches("0x"), 16).ok();
        Self {
            by_cpu: settings.cores.clone(),
            usual: id.and_then(|id| hex(&id)),
        }
    }

    fn is_like_n1(&self, cpu: u32) -> bool {
        let own = self.by_cpu.iter().find(|it| it.0 == cpu).map(|it| it.1);
        (own.or(self.usual)).is_some_and(|id| {
            id >> 24 & 0xff == MADE_BY_ARM && PARTS_LIKE_N1.contains(&(id >> 4 & 0xfff))
        })
    }
}

fn data_source(operation: &Operation, is_like_n1: bool) -> u64 {
    use source::*;
    let has = |event: u64| operation.events & event != 0;
    let outcome = |access, miss, [if_hit, if_missed]: [u64; 2], place: u64| {
        has(access | miss).then(|| place | if has(miss) { if_missed } else { if_hit })
    };
    let kind = match operation.kind {
        OperationKind::Load => LOAD,
        OperationKind::Store => STORE,
        _ => return 0,
    };
    let place = match operation.data_source.filter(|_| is_like_n1) {
        // These cores tell nothing of where a store went.
        _ if is_like_n1 && kind == STORE => NO_LEVEL | LEVEL_UNKNOWN | SNOOP_UNKNOWN,
        Some(0x0) => L1 | HIT | level(1) | NO_SNOOP,
        Some(0x8) => L2 | HIT | level(2) | NO_SNOOP,
        Some(0x9) => L2 | HIT | level(2) | PEER,
        Some(0xa | 0xc) => L3 | HIT | level(3) | PEER,
        Some(0xb) => L3 | HIT | level(3) | SNOOP_HIT,
        Some(0xd) => NO_LEVEL | LEVEL_UNKNOWN | REMOTE | PEER,
        Some(0xe) => RAM | HIT | ANY_RAM | NO_SNOOP,
        Some(_) => 0,
        None => {
            let last_level = outcome(Operation::LLC_ACCESS, Operation::LLC_MISS, [HIT, MISS], L3);
            let first_level = outcome(
                Operation::L1D_ACCESS,
                Operation::L1D_REFILL,
                [HIT, MISS],
                L1,
            );
            let remote = if has(Operation::REMOTE_ACCESS) {
                REMOTE
            } else {
                0
            };
            last_level.or(first_level).unwrap_or(0) | remote
        }
    };
    let tlb = outcome(
        Operation::TLB_ACCESS,
        Operation::TLB_WALK,
        [TLB_HIT, TLB_MISS],
        TLB_WALKER,
    );
    kind | place | tlb.unwrap_or(0)
}

impl Flow<'_, '_> {
    pub fn sample_operation(&mut self, operation: &Operation) {
        let (plan, address) = (self.plan, operation.address);
        let data_source = data_source(operation, plan.cores.is_like_n1(self.scene.cpu));
        let traced = Traced {
            flags: BranchFlags::empty(),
            isa: Some(Isa::A64),
            depth: 0,
        };
        let (traced, mode) = (traced.encode(), self.scene.memory.mode(address));
        for &(trigger, event) in &plan.events.operations {
            let period = match trigger {
                Trigger::Event(bit) => (operation.events & bit != 0).then_some(1),
                Trigger::LoadOrStore => (data_source != 0).then_some(1),
                Trigger::Any => self.count_operation(),
            };
            let Some(period) = period else {
                continue;
            };
            let mut sample = self.scene.sample(address, mode, period, &traced);
            sample.weight = operation.total_latency.map(u64::from);
            if trigger == Trigger::Event(Operation::MISPREDICTED) {
                sample.addr = operation.target;
            } else {
                (sample.addr, sample.physical_addr) =
                    (operation.data_address, operation.physical_address);
                sample.data_source = Some(data_source);
            }
            self.outlet.sample(event, &mut sample);
        }
        self.scene.instructions += 1;
    }
}
