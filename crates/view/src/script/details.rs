//! The fields that few recordings have: memory accesses, registers, branches and tracepoints.

use corescope_perfdata::auxtrace::Synth;
use corescope_perfdata::{Attr, Branch, Registers};
use corescope_profile::{DataSource, Observed, Recording};

use super::fields::{BRANCHES, EventFields, Field, is_every_branch};
use super::places::Place;
use crate::text::{Append, printable};

/// Those that come before the address of the code, and those that come after.
pub(super) const BEFORE: Field = Field::TRACE
    .union(Field::SYNTH)
    .union(Field::ADDR)
    .union(Field::DATA_SRC)
    .union(Field::WEIGHT)
    .union(Field::INS_LAT);
pub(super) const AFTER: Field =
    Field::from_bits_truncate(Field::INSNLEN.bits() - Field::IREGS.bits());

const BRANCH_KINDS: [&str; 15] = [
    "",
    "COND",
    "UNCOND",
    "IND",
    "CALL",
    "IND_CALL",
    "RET",
    "SYSCALL",
    "SYSRET",
    "COND_CALL",
    "COND_RET",
    "ERET",
    "IRQ",
    "SERROR",
    "NO_TX",
];
const SOFTWARE_PAGE_FAULTS: [u64; 3] = [2, 5, 6];

pub(super) struct Details<'a> {
    pub recording: &'a Recording,
    pub observed: &'a Observed<'a>,
    pub fields: &'a EventFields,
}

impl Details<'_> {
    fn when<T>(&self, field: Field, value: Option<T>) -> Option<T> {
        value.filter(|_| self.fields.set.intersects(field))
    }

    pub fn write_before(&self, out: &mut Vec<u8>) {
        let Observed {
            sample,
            event,
            task,
            ..
        } = *self.observed;
        let (dsos, attr) = (
            &self.recording.dsos,
            &self.recording.header.events[event].attr,
        );
        if let Some((tracepoint, raw)) = self.recording.tracepoint(event).zip(sample.raw) {
            let whole = self
                .fields
                .set
                .contains(Field::TRACE)
                .then(|| tracepoint.describe(raw, dsos));
            let named =
                self.fields.named.iter().filter_map(|name| {
                    Some(format!("{name}={}", tracepoint.field(name)?.read(raw)?))
                });
            out.text(&*printable(
                whole
                    .into_iter()
                    .chain(named)
                    .collect::<Vec<_>>()
                    .join(" ")
                    .trim_end_matches('\n'),
            ));
        }
        if let Some(synth) =
            (self.when(Field::SYNTH, sample.raw)).and_then(|it| Synth::parse(attr, it))
        {
            super::synth::write(synth, out);
        }
        if let Some(address) = self
            .when(Field::ADDR, sample.addr)
            .filter(|_| !is_every_branch(attr))
        {
            out.hex(address, 16);
            if attr.kind == Attr::TYPE_SOFTWARE && SOFTWARE_PAGE_FAULTS.contains(&attr.config) {
                Place::new(dsos, task.locate(address), self.fields.set).write(out);
            }
        }
        if let Some(bits) = self.when(Field::DATA_SRC, sample.data_source) {
            let source = DataSource(bits);
            let (operation, level, snoop, tlb) = (
                source.operation(),
                source.level(),
                source.snoop(),
                source.tlb(),
            );
            let (locked, blocked) = (source.locked(), source.blocked());
            out.hex(bits, 16).text(format!(
                " |OP {operation}|LVL {level}|SNP {snoop}|TLB {tlb}|LCK {locked}|BLK  {blocked}"
            ));
        }
        if let Some(weight) = self.when(Field::WEIGHT, sample.cost(attr)) {
            out.decimal(weight, 16, b' ');
        }
        if let Some(weight) = self.when(Field::INS_LAT, sample.weight) {
            out.decimal(weight >> 32 & 0xffff, 16, b' ');
        }
    }

    pub fn write_after(&self, out: &mut Vec<u8>) {
        let sample = self.observed.sample;
        let sets = [
            self.when(Field::IREGS, sample.interrupt_registers),
            self.when(Field::UREGS, sample.user_registers),
        ];
        sets.into_iter()
            .flatten()
            .for_each(|registers| self.write_registers(registers, out));
        for branch in self
            .when(BRANCHES, sample.branches)
            .iter()
            .flat_map(|branches| branches.iter())
        {
            self.write_branch(branch, out);
        }
        if let Some(address) = self.when(Field::PHYS_ADDR, sample.physical_addr) {
            out.hex(address, 16);
        }
        let sizes = [
            self.when(Field::DATA_PAGE_SIZE, sample.data_page_size),
            self.when(Field::CODE_PAGE_SIZE, sample.code_page_size),
        ];
        for size in sizes.into_iter().flatten() {
            out.text(" ").text(page_size(size));
        }
        if let Some(id) = self.when(Field::CGROUP, sample.cgroup) {
            out.text(" ").text(&*printable(
                self.recording.cgroup(id).map_or("unknown", |path| path),
            ));
        }
        if let Some(flags) = self.when(Field::TRANSACTION, sample.transaction) {
            out.text(" 0x").hex(flags, 0);
        }
        let events = &self.recording.header.events;
        for counter in self
            .when(Field::COUNTERS, sample.counters)
            .iter()
            .flat_map(|counters| counters.iter())
        {
            let event = counter.id.and_then(|id| events.index_of_id(id));
            let name = event.map_or("[unknown]", |event| &events[event].name);
            out.text(" ")
                .text(&*printable(name))
                .text("=")
                .decimal(counter.value, 0, 0);
        }
    }

    fn write_registers(&self, registers: Registers<'_>, out: &mut Vec<u8>) {
        out.text(" ABI:").decimal(registers.abi, 0, 0).text(" ");
        for (number, value) in registers.iter() {
            let name = self
                .recording
                .arch
                .and_then(|arch| arch.register_name(number));
            out.padded(
                name.map_or_else(|| format!("#{number}"), str::to_owned),
                5,
                b' ',
            )
            .text(":0x")
            .hex(value, 0)
            .text(" ");
        }
    }

    fn write_branch(&self, branch: Branch, out: &mut Vec<u8>) {
        let set = self.fields.set;
        out.text(" ");
        for address in [branch.from, branch.to] {
            let frame = self.observed.task.locate(address);
            let by_name = !set.contains(Field::BRSTACK) && set.contains(Field::BRSTACKSYM);
            let place = Place::new(
                &self.recording.dsos,
                frame,
                if by_name {
                    Field::SYM | Field::SYMOFF
                } else {
                    Field::empty()
                },
            );
            match by_name {
                true => place.write_symbol(out),
                false => drop(out.text("0x").hex(
                    if set.contains(Field::BRSTACK) {
                        address
                    } else {
                        frame.offset
                    },
                    0,
                )),
            }
            if set.contains(Field::DSO) {
                place.write_dso(out);
            }
            out.text("/");
        }
        out.text(
            branch
                .mispredicted
                .map_or("-/", |missed| if missed { "M/" } else { "P/" }),
        );
        out.text(if branch.in_transaction { "X/" } else { "-/" })
            .text(if branch.abort { "A/" } else { "-/" });
        out.decimal(branch.cycles, 0, 0)
            .text("/")
            .text(BRANCH_KINDS.get(usize::from(branch.kind)).unwrap_or(&""))
            .text(" ");
    }
}

fn page_size(size: u64) -> String {
    let unit = [(30, 'G'), (20, 'M'), (10, 'K')]
        .into_iter()
        .find(|(shift, _)| size >> shift > 0);
    match unit {
        Some((shift, letter)) => format!("{}{letter}", size >> shift),
        None if size == 0 => String::from("N/A"),
        None => format!("{size}B"),
    }
}
