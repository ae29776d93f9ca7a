//! The value of `script -F`: which fields each event's lines have.

use corescope_perfdata::auxtrace::Synth;
use corescope_perfdata::{Attr, AttrFlags, SampleType};
use corescope_profile::Recording;

bitflags::bitflags! {
    /// Each by perf's name for it, in upper case.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub(super) struct Field: u64 {
        const COMM = 1 << 0;
        const PID = 1 << 1;
        const TID = 1 << 2;
        const CPU = 1 << 3;
        const MISC = 1 << 4;
        const TIME = 1 << 5;
        const PERIOD = 1 << 6;
        const EVENT = 1 << 7;
        const TRACE = 1 << 8;
        const ADDR = 1 << 9;
        const DATA_SRC = 1 << 10;
        const WEIGHT = 1 << 11;
        const INS_LAT = 1 << 12;
        const IP = 1 << 13;
        const SYM = 1 << 14;
        const SYMOFF = 1 << 15;
        const DSO = 1 << 16;
        const SRCLINE = 1 << 17;
        const IREGS = 1 << 18;
        const UREGS = 1 << 19;
        const BRSTACK = 1 << 20;
        const BRSTACKSYM = 1 << 21;
        const BRSTACKOFF = 1 << 22;
        const PHYS_ADDR = 1 << 23;
        const DATA_PAGE_SIZE = 1 << 24;
        const CODE_PAGE_SIZE = 1 << 25;
        const CGROUP = 1 << 26;
        const TRANSACTION = 1 << 27;
        const COUNTERS = 1 << 28;
        const INSNLEN = 1 << 29;
        const INSN = 1 << 30;
        const DISASM = 1 << 31;
        const FLAGS = 1 << 32;
        const CALLINDENT = 1 << 33;
        const SYNTH = 1 << 34;
    }
}

use Field as F;
use SampleType as S;

const PLACE: F = F::IP.union(F::SYM).union(F::SYMOFF).union(F::DSO);
pub(super) const BRANCHES: F = F::BRSTACK.union(F::BRSTACKSYM).union(F::BRSTACKOFF);
pub(super) const INSTRUCTION: F = F::INSNLEN.union(F::INSN).union(F::DISASM);
/// Only samples that are made from trace have these.
const OF_TRACE: F = INSTRUCTION.union(F::FLAGS).union(F::CALLINDENT);

/// What a sample must hold for each field.
const NEEDS: [(F, S); 18] = [
    (F::PID.union(F::TID), S::TID),
    (F::CPU, S::CPU),
    (F::TIME, S::TIME),
    (F::IP, S::IP.union(S::CALLCHAIN)),
    (F::TRACE, S::RAW),
    (F::ADDR, S::ADDR),
    (F::DATA_SRC, S::DATA_SRC),
    (F::WEIGHT, S::WEIGHT.union(S::WEIGHT_STRUCT)),
    (F::INS_LAT, S::WEIGHT_STRUCT),
    (F::IREGS, S::REGS_INTR),
    (F::UREGS, S::REGS_USER),
    (BRANCHES, S::BRANCH_STACK),
    (F::PHYS_ADDR, S::PHYS_ADDR),
    (F::DATA_PAGE_SIZE, S::DATA_PAGE_SIZE),
    (F::CODE_PAGE_SIZE, S::CODE_PAGE_SIZE),
    (F::CGROUP, S::CGROUP),
    (F::TRANSACTION, S::TRANSACTION),
    (F::COUNTERS, S::READ),
];

const EVENT_TYPES: [(&str, u32); 6] = [
    ("hw", Attr::TYPE_HARDWARE),
    ("sw", Attr::TYPE_SOFTWARE),
    ("trace", Attr::TYPE_TRACEPOINT),
    ("raw", Attr::TYPE_RAW),
    ("break", Attr::TYPE_BREAKPOINT),
    ("synth", Synth::TYPE),
];

/// The fields of one event's lines.
#[derive(Clone, Debug, Default)]
pub(super) struct EventFields {
    pub set: Field,
    /// Single fields of its tracepoint.
    pub named: Vec<String>,
}

/// For each event, in order.
pub struct Fields(pub(super) Vec<EventFields>);

impl Fields {
    /// Each list is `[TYPE:]FIELD,…`, and replaces the fields so far unless they have `+` or `-`.
    pub fn parse(lists: &[String], recording: &Recording, stacks: bool) -> Result<Self, String> {
        let events = &recording.header.events;
        let defaults = |(index, event): (usize, &corescope_perfdata::Event)| EventFields {
            set: defaults(&event.attr, stacks && recording.has_stacks(index)),
            named: Vec::new(),
        };
        let mut fields = Self(events.iter().enumerate().map(defaults).collect());
        // As in perf, a branch's target is among the fields only until they are chosen.
        for (fields, event) in fields.0.iter_mut().zip(events.iter()) {
            if lists.is_empty() && is_every_branch(&event.attr) {
                fields.set |= F::ADDR;
            }
        }
        // There, too, samples that are made from trace get the columns of the first event of their type.
        for (index, fields) in fields.0.iter_mut().enumerate() {
            let first = events
                .iter()
                .find(|it| it.attr.kind == events[index].attr.kind);
            if recording.is_synthesised(index)
                && first.is_some_and(|it| !it.attr.sample_type.contains(S::CPU))
            {
                fields.set -= F::CPU;
            }
        }
        for list in lists {
            fields.apply(&list.to_ascii_lowercase(), recording)?;
        }
        for (index, fields) in fields.0.iter_mut().enumerate() {
            fields.set &= available(recording, index);
        }
        Ok(fields)
    }

    fn apply(&mut self, list: &str, recording: &Recording) -> Result<(), String> {
        let (kind, list) = match list.split_once(':') {
            Some((name, list)) => {
                let known = EVENT_TYPES.iter().find(|(known, _)| *known == name.trim());
                (Some(known.ok_or_else(|| format!("-F does not know the event type {name:?}; use hw, sw, trace, raw, break or synth"))?.1), list)
            }
            None => (None, list),
        };
        let events = &recording.header.events;
        let is_meant = |index: &usize| kind.is_none_or(|kind| kind == events[*index].attr.kind);
        let meant: Vec<usize> = (0..events.len()).filter(is_meant).collect();
        let words: Vec<&str> = list
            .split(',')
            .map(str::trim)
            .filter(|word| !word.is_empty())
            .collect();
        let changes = words
            .iter()
            .filter(|word| word.starts_with(['+', '-']))
            .count();
        if changes == 0 {
            meant
                .iter()
                .for_each(|&index| self.0[index] = EventFields::default());
        } else if changes < words.len() {
            return Err(format!(
                "-F {list:?} both lists and changes fields; give every field a + or -, or none"
            ));
        }
        for word in words {
            let (wanted, name) = (
                !word.starts_with('-'),
                word.trim_start_matches(['+', '-']).trim(),
            );
            let field = Field::from_name(&name.to_ascii_uppercase());
            let mut is_recorded = false;
            for &index in &meant {
                is_recorded |= self.0[index].change(name, field, wanted, recording, index);
            }
            match field {
                _ if is_recorded || meant.is_empty() => {}
                Some(_) if !wanted => {}
                Some(_) => {
                    return Err(format!(
                        "this recording's samples have no {name}; leave it out of -F"
                    ));
                }
                None => {
                    let known: Vec<_> = F::all()
                        .iter_names()
                        .map(|(name, _)| name.to_ascii_lowercase())
                        .collect();
                    return Err(format!(
                        "-F does not know {name:?}; use a tracepoint's field, or one of {}",
                        known.join(" ")
                    ));
                }
            }
        }
        Ok(())
    }
}

impl EventFields {
    /// Says whether the event has the field.
    fn change(
        &mut self,
        name: &str,
        field: Option<Field>,
        wanted: bool,
        recording: &Recording,
        event: usize,
    ) -> bool {
        if let Some(field) = field {
            self.set.set(field, wanted);
            return available(recording, event).contains(field);
        }
        let mut own = recording
            .tracepoint(event)
            .into_iter()
            .flat_map(|tracepoint| &tracepoint.fields);
        let Some(own) = own.find(|own| own.name.eq_ignore_ascii_case(name)) else {
            return false;
        };
        self.named.retain(|named| *named != own.name);
        self.named.extend(wanted.then(|| own.name.clone()));
        true
    }
}

fn defaults(attr: &Attr, has_stacks: bool) -> Field {
    let start = F::COMM | F::TID | F::CPU | F::TIME | F::EVENT;
    let memory = F::ADDR
        | F::DATA_SRC
        | F::WEIGHT
        | F::INS_LAT
        | F::PHYS_ADDR
        | F::DATA_PAGE_SIZE
        | F::CODE_PAGE_SIZE;
    match attr.kind {
        Attr::TYPE_TRACEPOINT if has_stacks => start | F::TRACE | PLACE,
        Attr::TYPE_TRACEPOINT => start | F::TRACE,
        Attr::TYPE_RAW => start | F::PERIOD | PLACE | memory,
        Synth::TYPE => start | F::SYNTH | PLACE,
        _ => start | F::PERIOD | PLACE,
    }
}

/// Whether each sample is one branch, whose target is the sample's data address.
pub(super) fn is_every_branch(attr: &Attr) -> bool {
    const BRANCH_INSTRUCTIONS: u64 = 4;
    (attr.kind, attr.config, attr.sample_period) == (Attr::TYPE_HARDWARE, BRANCH_INSTRUCTIONS, 1)
        && !attr.flags.contains(AttrFlags::FREQ)
}

fn available(recording: &Recording, event: usize) -> Field {
    let attr = &recording.header.events[event].attr;
    let all = match recording.is_synthesised(event) {
        _ if attr.kind == Synth::TYPE => F::all() - F::TRACE - OF_TRACE,
        true => F::all() - F::TRACE - F::SYNTH,
        false => F::all() - OF_TRACE - F::SYNTH,
    };
    let lacking = NEEDS
        .iter()
        .filter(|(_, needs)| !attr.sample_type.intersects(*needs));
    lacking.fold(all, |fields, (field, _)| fields - *field)
}
