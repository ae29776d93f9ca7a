//! What is particular to Arm's trace in a recording: its units, thread IDs and exceptions.

use corescope_perfdata::auxtrace::CoreSight;
use corescope_perfdata::auxtrace::coresight::{Protocol, Register, Unit};
use corescope_trace::{Config, Context, Etm3Registers, Etm4Registers, Isa};

use super::flags::BranchFlags;
use super::survey::Survey;
use super::unit::TraceUnit;

/// In `TRCCONFIGR`: both say that the virtual context ID is `CONTEXTIDR_EL2`.
const TRACES_EL2_CONTEXT: u32 = 1 << 7 | 1 << 15;
const ETM4_TIMESTAMPS: u32 = 1 << 11;
const ETM3_TIMESTAMPS: u32 = 1 << 28;
const VIRTUAL_COUNTER: u32 = 1;

pub(super) struct Units(Vec<TraceUnit>);

fn config(unit: &Unit, id: Option<u8>) -> Config {
    let get = |register| unit.register(register).unwrap_or(0);
    if unit.protocol == Protocol::Etm3 {
        let mut registers = Etm3Registers::default();
        (registers.etmcr, registers.etmccer) = (get(Register::Config), get(Register::Ccer));
        (registers.etmidr, registers.etmtraceidr) = (get(Register::Idr), id.unwrap_or(0).into());
        return Config::etm3_or_ptm(registers);
    }
    let mut registers = Etm4Registers::default();
    registers.trcconfigr = get(Register::Config);
    registers.trctraceidr = id.unwrap_or(0).into();
    (registers.trcidr0, registers.trcidr1) = (get(Register::Idr0), get(Register::Idr1));
    (registers.trcidr2, registers.trcidr8) = (get(Register::Idr2), get(Register::Idr8));
    registers.trcdevarch = get(Register::DevArch);
    match unit.protocol {
        Protocol::Ete => Config::Ete(registers),
        _ => Config::Etm4(registers),
    }
}

impl Units {
    pub fn new(settings: &CoreSight, survey: &Survey) -> Self {
        let announced = &survey.hardware_ids;
        let describe = |unit: &Unit| {
            let label = announced.get(&unit.cpu).and_then(|it| it.coresight());
            let expected = unit.trace_id().filter(|_| announced.is_empty());
            let id = label.map(|it| it.0).or(expected);
            let timestamps = match unit.protocol {
                Protocol::Etm3 => ETM3_TIMESTAMPS,
                _ => ETM4_TIMESTAMPS,
            };
            TraceUnit {
                cpu: unit.cpu,
                id,
                sink: label.and_then(|it| it.1),
                config: config(unit, id),
                has_timestamps: unit.register(Register::Config).unwrap_or(0) & timestamps != 0,
                conversion: (survey.conversion)
                    .filter(|_| unit.register(Register::TimestampSource) == Some(VIRTUAL_COUNTER)),
            }
        };
        Self(settings.units.iter().map(describe).collect())
    }

    /// A ring that followed a thread may not say its CPU, and units seldom differ.
    pub fn on(&self, cpu: Option<u32>) -> Option<&TraceUnit> {
        let mut units = self.0.iter();
        units.find(|unit| cpu.is_none_or(|cpu| cpu == unit.cpu))
    }

    /// The unit that has this ID in the buffer of `cpu`.
    pub fn with_id(&self, id: u8, cpu: Option<u32>) -> Option<&TraceUnit> {
        let sink = cpu.and_then(|_| self.on(cpu)?.sink);
        let shares_sink = |unit: &&TraceUnit| sink.is_none() || unit.sink == sink;
        let candidates = self.0.iter().filter(|unit| unit.id == Some(id));
        (candidates.filter(shares_sink)).min_by_key(|unit| Some(unit.cpu) != cpu)
    }
}

impl TraceUnit {
    /// Linux keeps the running thread's ID in the context register of its own exception level.
    pub fn thread_in(&self, context: &Context) -> Option<u32> {
        match self.config {
            Config::Etm4(registers) | Config::Ete(registers)
                if registers.trcconfigr & TRACES_EL2_CONTEXT == TRACES_EL2_CONTEXT =>
            {
                context.vmid
            }
            Config::Etm4(_) | Config::Ete(_) => context.context_id,
            // The low byte of a 32-bit core's register is the address space's ID.
            _ => context.context_id.map(|id| id >> 8),
        }
    }

    /// What an exception of this number is, short of telling a system call from a hypercall.
    pub fn exception(&self, number: u16) -> BranchFlags {
        let (is_call, is_asynchronous) = match self.config {
            Config::Etm4(_) | Config::Ete(_) => {
                (number == 2, matches!(number, 0 | 1 | 4 | 6 | 7 | 14 | 15))
            }
            _ => (number == 10, matches!(number, 1 | 4 | 8 | 14 | 15)),
        };
        match (is_call, is_asynchronous) {
            (true, _) => BranchFlags::SYSTEM_CALL,
            (_, true) => BranchFlags::FAULT | BranchFlags::ASYNC,
            _ => BranchFlags::FAULT,
        }
    }
}

/// The size of a supervisor call.
pub(super) fn size_of_svc(isa: Isa) -> u64 {
    if isa == Isa::T32 { 2 } else { 4 }
}

pub(super) fn is_svc(isa: Isa, code: &[u8]) -> bool {
    let word = code.first_chunk().map(|it| u32::from_le_bytes(*it));
    match isa {
        Isa::A64 => word.is_some_and(|word| word & 0xffe0_001f == 0xd400_0001),
        Isa::A32 => word.is_some_and(|word| word >> 24 & 0xf == 0xf && word >> 28 != 0xf),
        Isa::T32 => code.get(1) == Some(&0xdf),
        _ => false,
    }
}
