//! How a trace unit was set up, which decides how its bytes are read.

use crate::{etm3, etm4};

/// A protocol and its settings.
///
/// ```
/// use corescope_trace::{Config, Etm4Registers};
///
/// let mut registers = Etm4Registers::default();
/// registers.trctraceidr = 0x12;
/// registers.trcidr1 = 0x4100_f403;
/// assert_eq!(Config::Etm4(registers).trace_id(), 0x12);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Config {
    /// ETMv4 instruction trace.
    Etm4(Etm4Registers),
    /// The Embedded Trace Extension of Armv9.
    Ete(Etm4Registers),
    /// ETMv3.
    Etm3(Etm3Registers),
    /// Program Flow Trace.
    Ptm(Etm3Registers),
    /// Intel Processor Trace.
    Pt(PtSettings),
    /// Arm's Statistical Profiling Extension. It gives [`Operation`](crate::Operation)s, and needs no code.
    Spe,
}

/// What Intel PT's packets leave unsaid. The default does for all but the times between `TSC` packets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct PtSettings {
    /// `MTCFreq`: the crystal clock ticks 2 to the power of this for each `MTC`.
    pub mtc_period: u8,
    /// So many ticks of the TSC for so many of the crystal: `EBX` and `EAX` of CPUID leaf 0x15.
    pub tsc_per_crystal: (u32, u32),
    /// The TSC's rate over the bus's: the greatest ratio without turbo.
    pub nominal_ratio: u8,
    /// Give the events alone, with one [`Reached`](crate::Event::Reached) for each traced address.
    pub ignores_code: bool,
}

/// The registers of an ETMv4 or ETE unit that shape its trace.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Etm4Registers {
    /// The options that were switched on.
    pub trcconfigr: u32,
    /// The trace ID.
    pub trctraceidr: u32,
    /// The unit's features.
    pub trcidr0: u32,
    /// The ETM version.
    pub trcidr1: u32,
    /// The sizes of fields.
    pub trcidr2: u32,
    /// The greatest speculation depth.
    pub trcidr8: u32,
    /// The ETE version.
    pub trcdevarch: u32,
    /// Whether the core is a Cortex-M, which no register of the unit tells.
    pub m_profile: bool,
    /// As OpenCSD does, take an exception after a missing branch target to have come at the end of
    /// the code that follows the branch in memory. That code may not have run. Snapshots set it,
    /// so that their ranges are those of Arm's listings.
    pub guesses_after_gaps: bool,
}

/// The registers of an ETMv3 or PTM unit that shape its trace.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Etm3Registers {
    /// The options that were switched on.
    pub etmcr: u32,
    /// The trace ID.
    pub etmtraceidr: u32,
    /// The unit's features.
    pub etmccer: u32,
    /// The protocol's version.
    pub etmidr: u32,
}

impl Config {
    /// The settings of a 32-bit core's unit: PTM or ETMv3, as its `ETMIDR` says.
    pub fn etm3_or_ptm(registers: Etm3Registers) -> Config {
        match registers.etmidr >> 8 & 0xf {
            3 => Config::Ptm(registers),
            _ => Config::Etm3(registers),
        }
    }

    /// The ID that marks this unit's bytes in formatted trace. 0, which marks no source, if it has none.
    pub fn trace_id(&self) -> u8 {
        let register = match self {
            Config::Etm4(registers) | Config::Ete(registers) => registers.trctraceidr,
            Config::Etm3(registers) | Config::Ptm(registers) => registers.etmtraceidr,
            Config::Pt(_) | Config::Spe => 0,
        };
        register as u8 & 0x7f
    }

    /// `etmv4`, `ete`, `etmv3`, `ptm`, `pt` or `spe`.
    pub fn protocol(&self) -> &'static str {
        match self {
            Config::Etm4(_) => "etmv4",
            Config::Ete(_) => "ete",
            Config::Etm3(_) => "etmv3",
            Config::Ptm(_) => "ptm",
            Config::Pt(_) => "pt",
            Config::Spe => "spe",
        }
    }
}

/// What the registers mean, for each family of protocols.
pub(crate) enum Settings {
    Etm4(etm4::Settings),
    Etm3(etm3::Settings),
    Pt(PtSettings),
    Spe,
}

impl Settings {
    pub fn of(config: &Config) -> Settings {
        match config {
            Config::Etm4(registers) => Settings::Etm4(etm4::Settings::new(registers, false)),
            Config::Ete(registers) => Settings::Etm4(etm4::Settings::new(registers, true)),
            Config::Etm3(registers) => Settings::Etm3(etm3::Settings::new(registers, false)),
            Config::Ptm(registers) => Settings::Etm3(etm3::Settings::new(registers, true)),
            Config::Pt(settings) => Settings::Pt(*settings),
            Config::Spe => Settings::Spe,
        }
    }
}
