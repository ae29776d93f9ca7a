//! PEBS records that were written to Intel PT, as samples of their own events.

use std::collections::BTreeMap;

use corescope_perfdata::{Attr, Branches, Endian, Registers, SampleType, Words};

use super::flow::Flow;
use super::last_branches::bytes_of;

/// A field's block and ID.
type Field = (u8, u8);

const REGISTERS: u8 = 1;
const IP: Field = (4, 0);
const COUNTERS: Field = (4, 1);
const TSC: Field = (4, 2);
const DATA_ADDRESS: Field = (5, 0);
const LATENCY: Field = (5, 2);
/// Each has sources, targets and details of branches, in turn.
const LAST_BRANCHES: [u8; 3] = [8, 9, 10];
/// By perf's number for a register, its ID. The segment registers have none.
const REGISTER_IDS: [Option<u8>; 24] = {
    let mut ids = [None; 24];
    let (first, mut at) = ([2, 5, 3, 4, 8, 9, 7, 6, 1, 0], 0);
    while at < ids.len() {
        ids[at] = match at {
            0..10 => Some(first[at]),
            16.. => Some(at as u8 - 6),
            _ => None,
        };
        at += 1;
    }
    ids
};
const ABI_64: u64 = 2;

/// The fields so far.
#[derive(Default)]
pub(super) struct PebsRecord(BTreeMap<Field, u64>);

/// Leaves in `attr` only what a record can fill.
pub(super) fn keep_known_fields(attr: &mut Attr, recorded: &Attr) {
    use SampleType as S;
    let known = S::ADDR | S::WEIGHT | S::WEIGHT_STRUCT | S::REGS_INTR | S::BRANCH_STACK;
    attr.sample_type |= recorded.sample_type & known;
    attr.branch_sample_type = recorded.branch_sample_type & !BRANCH_EXTRAS;
    let has_id = |number: &usize| REGISTER_IDS[*number].is_some();
    let mask: u64 = (0..REGISTER_IDS.len())
        .filter(has_id)
        .map(|number| 1 << number)
        .sum();
    attr.sample_regs_intr = recorded.sample_regs_intr & mask;
    if attr.sample_regs_intr == 0 {
        attr.sample_type -= S::REGS_INTR;
    }
}

/// The hardware's index and the counters of a branch stack.
const BRANCH_EXTRAS: u64 = 1 << 17 | 1 << 19;

fn words(values: impl Iterator<Item = u64>, endian: Endian) -> Vec<u8> {
    values.flat_map(|word| bytes_of(word, endian)).collect()
}

impl PebsRecord {
    pub fn set(&mut self, group: u8, index: u8, value: u64) {
        self.0.insert((group, index), value);
    }

    fn get(&self, field: Field) -> Option<u64> {
        self.0.get(&field).copied()
    }

    /// Which of those in `mask` it has, and their values.
    fn registers(&self, mask: u64) -> (u64, Vec<u64>) {
        let known = |(number, id): (usize, &Option<u8>)| {
            Some((1 << number & mask, self.get((REGISTERS, (*id)?))?))
        };
        let wanted = REGISTER_IDS
            .iter()
            .enumerate()
            .filter_map(known)
            .filter(|it| it.0 != 0);
        let (bits, values): (Vec<u64>, _) = wanted.unzip();
        (bits.iter().sum(), values)
    }

    /// As a sample has them.
    fn branches(&self) -> impl Iterator<Item = u64> {
        let entry = |(group, first): Field| {
            let [from, to, details] = [0, 1, 2].map(|at| self.get((group, first + at)));
            let details = details?;
            let (is_mispredicted, in_transaction, is_abort) =
                (details >> 63, details >> 62 & 1, details >> 61 & 1);
            let flags = (2 - is_mispredicted)
                | in_transaction << 2
                | is_abort << 3
                | (details & 0xffff) << 4;
            Some([from?, to?, flags])
        };
        let places = |group| (0..30).step_by(3).map(move |first| (group, first));
        LAST_BRANCHES
            .into_iter()
            .flat_map(places)
            .filter_map(entry)
            .flatten()
    }
}

impl Flow<'_, '_> {
    pub fn sample_pebs(&mut self) {
        let (record, plan) = (std::mem::take(&mut self.progress.pebs), self.plan);
        let reached = self.address_of_event();
        let Some(ip) = record.get(IP).or(record.get((REGISTERS, 1))).or(reached) else {
            return;
        };
        let (endian, cpu) = (self.outlet.endian(), self.scene.cpu);
        let counters = record.get(COUNTERS).unwrap_or(0);
        let owner = |counter: u64| {
            let mut places = [Some(cpu), None].into_iter();
            places.find_map(|cpu| plan.survey.counters.get(&(cpu, counter)))
        };
        let owners = (0..64)
            .filter(|counter| counters >> counter & 1 == 1)
            .filter_map(owner);
        let owners: Vec<_> = owners.collect();
        let branches = words(record.branches(), endian);
        for &(recorded, event) in &plan.events.pebs {
            if plan.events.pebs.len() > 1 && !owners.contains(&&recorded) {
                continue;
            }
            let attr = self.outlet.attr(event);
            let (mask, values) = record.registers(attr.sample_regs_intr);
            let values = words(values.into_iter(), endian);
            let mut sample =
                (self.scene).sample(ip, self.scene.memory.mode(ip), attr.sample_period, &[]);
            if let Some((tsc, clock)) = record.get(TSC).zip(plan.conversion_for(self.unit)) {
                sample.time = Some(clock.time_at(tsc));
            }
            sample.addr = record.get(DATA_ADDRESS);
            // From Alder Lake on, the cache's latency lies above the instruction's.
            sample.weight = record.get(LATENCY).map(|it| match it >> 32 & 0xffff {
                0 => it & 0xffff_ffff,
                cache if attr.sample_type.contains(SampleType::WEIGHT_STRUCT) => {
                    cache | (it & 0xffff) << 32
                }
                cache => cache,
            });
            sample.interrupt_registers = (mask == attr.sample_regs_intr)
                .then(|| Registers::new(ABI_64, mask, Words::new(&values, endian)));
            sample.branches = Some(Branches::new(Words::new(&branches, endian)));
            self.outlet.sample(event, &mut sample);
        }
    }
}
