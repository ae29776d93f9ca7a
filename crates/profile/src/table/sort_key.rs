//! The keys of `--sort`: which part of a sample, shown in which way.

use corescope_perfdata::SampleType;

use crate::attribute::Attribute as A;
use crate::data_source::DataSource;
use crate::error::Error;
use crate::recording::Recording;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Facet {
    Plain,
    Hex,
    Cgroup,
    Memory(fn(DataSource) -> String),
    Dso,
    Symbol,
    Line,
    File,
}

#[derive(Clone, Debug)]
pub struct SortKey {
    /// The full form of what the user typed.
    pub name: String,
    pub heading: String,
    /// `None` for the code that was running.
    attribute: Option<A>,
    pub(crate) facet: Facet,
}

/// As in perf, a prefix means the first key that it starts.
const KEYS: &[(&str, &str, Option<A>, Facet)] = &[
    ("pid", "    Pid:Command", Some(A::Thread), Facet::Plain),
    ("comm", "Command", Some(A::Comm), Facet::Plain),
    ("dso", "Shared Object", None, Facet::Dso),
    ("symbol", "Symbol", None, Facet::Symbol),
    ("cpu", "CPU", Some(A::Cpu), Facet::Plain),
    ("srcline", "Source:Line", None, Facet::Line),
    ("srcfile", "Source File", None, Facet::File),
    ("tid", "Tid", Some(A::Tid), Facet::Plain),
    ("tgid", "Tgid", Some(A::Pid), Facet::Plain),
    ("ip", "Instruction", Some(A::Ip), Facet::Hex),
    (
        "sample_period",
        "Sample Period",
        Some(A::Period),
        Facet::Plain,
    ),
    ("cgroup", "Cgroup", Some(A::Cgroup), Facet::Cgroup),
    (
        "local_weight",
        "Local Weight",
        Some(A::Weight),
        Facet::Plain,
    ),
    ("weight", "Weight", Some(A::Weight), Facet::Plain),
    ("latency", "Latency", Some(A::Latency), Facet::Plain),
    (
        "local_ins_lat",
        "Local INSTR Latency",
        Some(A::InstructionLatency),
        Facet::Plain,
    ),
    (
        "ins_lat",
        "INSTR Latency",
        Some(A::InstructionLatency),
        Facet::Plain,
    ),
    (
        "p_stage_cyc",
        "Pipeline Stage Cycle",
        Some(A::StageCycles),
        Facet::Plain,
    ),
    (
        "transaction",
        "Transaction",
        Some(A::Transaction),
        Facet::Hex,
    ),
    ("trace", "Trace output", Some(A::Trace), Facet::Plain),
    ("addr", "Address", Some(A::DataAddress), Facet::Hex),
    ("symbol_daddr", "Data Symbol", Some(A::Data), Facet::Symbol),
    ("dso_daddr", "Data Object", Some(A::Data), Facet::Dso),
    (
        "dcacheline",
        "Data Cacheline",
        Some(A::CacheLine),
        Facet::Hex,
    ),
    (
        "phys_daddr",
        "Data Physical Address",
        Some(A::PhysicalAddress),
        Facet::Hex,
    ),
    (
        "data_page_size",
        "Data Page Size",
        Some(A::DataPageSize),
        Facet::Plain,
    ),
    (
        "code_page_size",
        "Code Page Size",
        Some(A::CodePageSize),
        Facet::Plain,
    ),
    (
        "op",
        "Mem Op",
        Some(A::DataSource),
        Facet::Memory(DataSource::operation),
    ),
    (
        "mem",
        "Memory access",
        Some(A::DataSource),
        Facet::Memory(DataSource::level),
    ),
    (
        "snoop",
        "Snoop",
        Some(A::DataSource),
        Facet::Memory(DataSource::snoop),
    ),
    (
        "tlb",
        "TLB access",
        Some(A::DataSource),
        Facet::Memory(DataSource::tlb),
    ),
    (
        "locked",
        "Locked",
        Some(A::DataSource),
        Facet::Memory(DataSource::locked),
    ),
    (
        "blocked",
        "Blocked",
        Some(A::DataSource),
        Facet::Memory(DataSource::blocked),
    ),
    (
        "dso_from",
        "Source Shared Object",
        Some(A::From),
        Facet::Dso,
    ),
    ("dso_to", "Target Shared Object", Some(A::To), Facet::Dso),
    ("symbol_from", "Source Symbol", Some(A::From), Facet::Symbol),
    ("symbol_to", "Target Symbol", Some(A::To), Facet::Symbol),
    (
        "srcline_from",
        "From Source:Line",
        Some(A::From),
        Facet::Line,
    ),
    ("srcline_to", "To Source:Line", Some(A::To), Facet::Line),
    (
        "addr_from",
        "Source Address",
        Some(A::FromAddress),
        Facet::Hex,
    ),
    ("addr_to", "Target Address", Some(A::ToAddress), Facet::Hex),
    (
        "mispredict",
        "Branch Mispredicted",
        Some(A::Mispredicted),
        Facet::Plain,
    ),
    (
        "in_tx",
        "Branch in transaction",
        Some(A::InTransaction),
        Facet::Plain,
    ),
    ("abort", "Transaction abort", Some(A::Abort), Facet::Plain),
    (
        "cycles",
        "Basic Block Cycles",
        Some(A::Cycles),
        Facet::Plain,
    ),
    ("region", "Region", Some(A::Region), Facet::Plain),
    ("counters", "Counters", Some(A::Counters), Facet::Plain),
];

impl SortKey {
    /// A key, a tracepoint's field, a register or a counter, which `recording` must have.
    pub fn parse(text: &str, recording: &Recording) -> Result<Self, Error> {
        let typed = text.trim().to_ascii_lowercase();
        if ["overhead", "sample", "period"].contains(&typed.as_str()) {
            let advice = "rows are always in order of overhead; -n and --show-total-period add the other two columns";
            return Err(Error::Usage(format!(
                "{typed} is not a sort key here: {advice}"
            )));
        }
        let key = Self::built_in(|name| name == typed)
            .or_else(|| Self::field(&typed, recording))
            .or_else(|| Self::register(&typed, recording))
            .or_else(|| Self::counter(&typed, recording))
            .or_else(|| Self::built_in(|name| !typed.is_empty() && name.starts_with(&typed)))
            .ok_or_else(|| {
                let known: Vec<&str> = KEYS.iter().map(|(name, ..)| *name).collect();
                Error::Usage(format!(
                    "unknown sort key {text:?}; use a tracepoint's field, a recorded register, or one of {}",
                    known.join(" ")
                ))
            })?;
        if key.attribute == Some(A::Region) {
            recording.expect_regions()?;
        }
        match key.attribute.as_ref().and_then(A::needs) {
            Some((field, option)) if !recording.has_field(field) => Err(Error::Usage(format!(
                "this recording's samples lack what the sort key {} needs; record with {option}",
                key.name
            ))),
            _ => Ok(key),
        }
    }

    pub(crate) fn built_in(is_meant: impl Fn(&str) -> bool) -> Option<Self> {
        let (name, heading, attribute, facet) =
            KEYS.iter().find(|(name, ..)| is_meant(name))?.clone();
        Some(Self {
            name: name.to_owned(),
            heading: heading.to_owned(),
            attribute,
            facet,
        })
    }

    fn field(typed: &str, recording: &Recording) -> Option<Self> {
        // perf qualifies a field as EVENT.FIELD; here it applies to each event that has it.
        let typed = typed.rsplit('.').next()?;
        let tracepoints =
            (0..recording.header.events.len()).filter_map(|event| recording.tracepoint(event));
        let field = tracepoints
            .flat_map(|it| &it.fields)
            .find(|field| field.name.eq_ignore_ascii_case(typed))?;
        Some(Self::named(
            &field.name,
            A::Field(field.name.clone()),
            Facet::Plain,
        ))
    }

    fn register(typed: &str, recording: &Recording) -> Option<Self> {
        let arch = recording
            .arch
            .filter(|_| recording.has_field(SampleType::REGS_INTR | SampleType::REGS_USER))?;
        let names = (0..64).filter_map(|number| Some((number, arch.register_name(number)?)));
        let (number, name) = names
            .into_iter()
            .find(|(_, name)| name.eq_ignore_ascii_case(typed))?;
        Some(Self::named(name, A::Register(number), Facet::Hex))
    }

    fn counter(typed: &str, recording: &Recording) -> Option<Self> {
        let events = &recording.header.events;
        let index = events
            .iter()
            .position(|event| event.name.eq_ignore_ascii_case(typed));
        let index = index.filter(|_| recording.has_field(SampleType::READ))?;
        Some(Self::named(
            &events[index].name,
            A::Counter(index),
            Facet::Plain,
        ))
    }

    pub(super) fn named(name: &str, attribute: A, facet: Facet) -> Self {
        Self {
            name: name.to_owned(),
            heading: name.to_owned(),
            attribute: Some(attribute),
            facet,
        }
    }

    pub(crate) fn attribute(&self) -> Option<&A> {
        self.attribute.as_ref()
    }

    /// Whether it makes a table count branches instead of samples.
    pub fn is_of_a_branch(&self) -> bool {
        self.attribute.as_ref().is_some_and(A::is_of_a_branch)
    }

    pub(crate) fn needs_symbols(&self) -> bool {
        matches!(self.facet, Facet::Symbol | Facet::Line)
    }

    pub(crate) fn needs_lines(&self) -> bool {
        matches!(self.facet, Facet::Line | Facet::File)
    }
}
