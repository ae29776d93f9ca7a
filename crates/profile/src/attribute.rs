//! The things besides its stack that a sample can be grouped by.

use corescope_perfdata::{Branch, Counter, SampleType};
use corescope_symbols::Arch;

use crate::frame::Frame;
use crate::names::NameId;
use crate::pipeline::Observed;
use crate::recording::Recording;
use crate::tracepoint::FieldValue;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Attribute {
    Comm,
    Thread,
    Pid,
    Tid,
    Cpu,
    Ip,
    Period,
    Cgroup,
    /// The innermost.
    Region,
    /// All that are open, as the number of their path.
    Regions,
    Weight,
    /// The power of two that the weight reaches.
    Latency,
    InstructionLatency,
    StageCycles,
    Data,
    DataAddress,
    CacheLine,
    PhysicalAddress,
    DataPageSize,
    CodePageSize,
    DataSource,
    Transaction,
    /// By perf's number for it.
    Register(u32),
    /// The running totals that a sample read.
    Counters,
    /// One of them, by the index of its event.
    Counter(usize),
    Trace,
    /// A tracepoint's field, by name.
    Field(String),
    From,
    To,
    FromAddress,
    ToAddress,
    Mispredicted,
    InTransaction,
    Abort,
    Cycles,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Value {
    Missing,
    Number(u64),
    Name(NameId),
    Thread(u32, NameId),
    Frame(Frame),
}

impl Attribute {
    /// The sample field that it comes from, and the `record` option that adds that.
    pub fn needs(&self) -> Option<(SampleType, &'static str)> {
        use SampleType as S;
        Some(match self {
            Self::Comm
            | Self::Thread
            | Self::Pid
            | Self::Tid
            | Self::Ip
            | Self::Period
            | Self::Region
            | Self::Regions => {
                return None;
            }
            Self::Cpu => (S::CPU, "--sample-cpu"),
            Self::Cgroup => (S::CGROUP, "perf's --all-cgroups"),
            Self::Weight | Self::Latency => (S::WEIGHT | S::WEIGHT_STRUCT, "--mem or -W"),
            Self::InstructionLatency | Self::StageCycles => (S::WEIGHT_STRUCT, "--mem or -W"),
            Self::Data | Self::DataAddress | Self::CacheLine => (S::ADDR, "--mem or -d"),
            Self::DataSource => (S::DATA_SRC, "--mem or -d"),
            Self::PhysicalAddress => (S::PHYS_ADDR, "perf's --phys-data"),
            Self::DataPageSize => (S::DATA_PAGE_SIZE, "perf's --data-page-size"),
            Self::CodePageSize => (S::CODE_PAGE_SIZE, "perf's --code-page-size"),
            Self::Transaction => (S::TRANSACTION, "perf's --transaction"),
            Self::Register(_) => (S::REGS_INTR | S::REGS_USER, "perf's -I or --user-regs"),
            Self::Counters | Self::Counter(_) => (S::READ, "the :S modifier"),
            Self::Trace | Self::Field(_) => (S::RAW, "a tracepoint"),
            Self::From | Self::To | Self::FromAddress | Self::ToAddress => {
                (S::BRANCH_STACK, "perf's -b")
            }
            Self::Mispredicted | Self::InTransaction | Self::Abort | Self::Cycles => {
                (S::BRANCH_STACK, "perf's -b")
            }
        })
    }

    pub fn is_of_a_branch(&self) -> bool {
        self.needs()
            .is_some_and(|(field, _)| field == SampleType::BRANCH_STACK)
    }

    #[inline]
    pub fn value(
        &self,
        observed: &Observed<'_>,
        branch: Option<&Branch>,
        recording: &Recording,
    ) -> Value {
        match self {
            Self::Comm => Value::Name(observed.task.comm),
            _ => self
                .uncommon_value(observed, branch, recording)
                .unwrap_or(Value::Missing),
        }
    }

    fn uncommon_value(
        &self,
        observed: &Observed<'_>,
        branch: Option<&Branch>,
        recording: &Recording,
    ) -> Option<Value> {
        let Observed {
            sample,
            task,
            event,
            ..
        } = *observed;
        let attr = &recording.header.events[event].attr;
        let in_parts = attr.sample_type.contains(SampleType::WEIGHT_STRUCT);
        let name = |text: &str| Some(Value::Name(recording.names.intern(text)));
        let yes_or_no = |yes| name(if yes { "Y" } else { "N" });
        Some(Value::Number(match self {
            Self::Comm => return Some(Value::Name(task.comm)),
            Self::Thread => return Some(Value::Thread(task.tid, task.comm)),
            Self::Pid => Some(task.pid).filter(|&pid| pid != u32::MAX)?.into(),
            Self::Tid => Some(task.tid).filter(|&tid| tid != u32::MAX)?.into(),
            Self::Cpu => sample.cpu?.into(),
            Self::Ip => sample.ip?,
            Self::Period => observed.period,
            Self::Cgroup => sample.cgroup?,
            Self::Region => return recording.region_names(task.regions).next().map(Value::Name),
            Self::Regions => task.regions.0.into(),
            Self::Weight => sample.cost(attr)?,
            Self::Latency => 1 << sample.cost(attr)?.checked_ilog2()?,
            Self::InstructionLatency => sample.weight.filter(|_| in_parts)? >> 32 & 0xffff,
            Self::StageCycles => sample.weight.filter(|_| in_parts)? >> 48,
            Self::Data => {
                return Some(Value::Frame(
                    task.locate_data(sample.addr?, &recording.dsos),
                ));
            }
            Self::DataAddress => sample.addr?,
            Self::CacheLine => {
                let line_size = if recording.arch == Some(Arch::S390x) {
                    256
                } else {
                    64
                };
                sample.addr.filter(|&address| address != 0)? & !(line_size - 1)
            }
            Self::PhysicalAddress => sample.physical_addr?,
            Self::DataPageSize => sample.data_page_size?,
            Self::CodePageSize => sample.code_page_size?,
            Self::DataSource => sample.data_source?,
            Self::Transaction => sample.transaction?,
            Self::Register(wanted) => {
                let sets = [sample.interrupt_registers, sample.user_registers]
                    .into_iter()
                    .flatten();
                sets.flat_map(|set| set.iter())
                    .find(|(number, _)| number == wanted)?
                    .1
            }
            Self::Counters => {
                let events = &recording.header.events;
                let describe = |counter: Counter| {
                    let event = counter.id.and_then(|id| events.index_of_id(id));
                    let name = event.map_or("[unknown]", |event| &events[event].name);
                    format!("{name}={}", counter.value)
                };
                let totals: Vec<_> = sample.counters?.iter().map(describe).collect();
                return name(&totals.join(" "));
            }
            Self::Counter(wanted) => {
                let event_of = |counter: &Counter| match counter.id {
                    Some(id) => recording.header.events.index_of_id(id),
                    None => Some(event),
                };
                sample
                    .counters?
                    .iter()
                    .find(|it| event_of(it) == Some(*wanted))?
                    .value
            }
            Self::Trace => {
                return name(
                    &recording
                        .tracepoint(event)?
                        .describe(sample.raw?, &recording.dsos),
                );
            }
            Self::Field(field) => match recording
                .tracepoint(event)?
                .field(field)?
                .read(sample.raw?)?
            {
                FieldValue::Unsigned(number) => number,
                FieldValue::Signed(number) if number >= 0 => number as u64,
                other => return name(&other.to_string()),
            },
            Self::From => return Some(Value::Frame(task.locate(branch?.from))),
            Self::To => return Some(Value::Frame(task.locate(branch?.to))),
            Self::FromAddress => branch?.from,
            Self::ToAddress => branch?.to,
            Self::Mispredicted => return yes_or_no(branch?.mispredicted?),
            Self::InTransaction => return yes_or_no(branch?.in_transaction),
            Self::Abort => return yes_or_no(branch?.abort),
            Self::Cycles => Some(branch?.cycles).filter(|&cycles| cycles != 0)?.into(),
        }))
    }
}
