//! The settings of Arm CoreSight trace: a block of registers for each CPU.

use super::info::{Info, Kind};

const NEWEST_VERSION: u64 = 2;

/// The kind of a CPU's trace unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Protocol {
    /// ETMv3 or PTM, which [`Register::Idr`] tells apart.
    Etm3,
    /// ETMv4.
    Etm4,
    /// The Embedded Trace Extension of Armv9.
    Ete,
}

/// A value that is recorded for a trace unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Register {
    /// `ETMCR` or `TRCCONFIGR`.
    Config,
    /// `ETMTRACEIDR` or `TRCTRACEIDR`. See [`Unit::trace_id`].
    TraceId,
    /// `ETMCCER`.
    Ccer,
    /// `ETMIDR`.
    Idr,
    /// `TRCIDR0`.
    Idr0,
    /// `TRCIDR1`.
    Idr1,
    /// `TRCIDR2`.
    Idr2,
    /// `TRCIDR8`.
    Idr8,
    /// `TRCAUTHSTATUS`.
    AuthStatus,
    /// `TRCDEVARCH`.
    DevArch,
    /// 1 if timestamps are those of the virtual counter, which the kernel's clock follows.
    TimestampSource,
}

impl Protocol {
    const ALL: [Self; 3] = [Self::Etm3, Self::Etm4, Self::Ete];

    fn magic(self) -> u64 {
        u64::from_ne_bytes(match self {
            Self::Etm3 => [0x30; 8],
            Self::Etm4 => [0x40; 8],
            Self::Ete => [0x50; 8],
        })
    }

    /// The registers of a block, in their order.
    #[doc(hidden)]
    #[rustfmt::skip]
    pub fn registers(self) -> &'static [Register] {
        use Register::*;
        match self {
            Self::Etm3 => &[Config, TraceId, Ccer, Idr],
            Self::Etm4 => &[Config, TraceId, Idr0, Idr1, Idr2, Idr8, AuthStatus, TimestampSource],
            Self::Ete => &[Config, TraceId, Idr0, Idr1, Idr2, Idr8, AuthStatus, DevArch, TimestampSource],
        }
    }

    /// How many of them every block has. Version 0 has exactly these.
    #[doc(hidden)]
    pub fn required(self) -> usize {
        let optional = self.registers().ends_with(&[Register::TimestampSource]);
        self.registers().len() - usize::from(optional)
    }
}

/// The trace unit of one CPU.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unit {
    /// The CPU's number.
    pub cpu: u32,
    /// What it speaks.
    pub protocol: Protocol,
    values: Vec<u64>,
}

impl Unit {
    /// `values` follow [`Protocol::registers`]. Required ones that it lacks are zero.
    #[doc(hidden)]
    pub fn new(cpu: u32, protocol: Protocol, mut values: Vec<u64>) -> Self {
        values.resize(values.len().max(protocol.required()), 0);
        Self {
            cpu,
            protocol,
            values,
        }
    }

    #[doc(hidden)]
    pub fn set_config(&mut self, value: u64) {
        self.values[0] = value;
    }

    /// A register, if this protocol has it and the recorder stored it.
    pub fn register(&self, register: Register) -> Option<u32> {
        let mut stored = self.protocol.registers().iter().zip(&self.values);
        stored.find_map(|(name, value)| (*name == register).then_some(*value as u32))
    }

    /// The ID that the recorder expected in this unit's frames. If the recording has
    /// [`HardwareId`](super::HardwareId) records, they are right and this is not.
    pub fn trace_id(&self) -> Option<u8> {
        // Some recorders set the top bit to say just that.
        let id = self.register(Register::TraceId)? as u8 & 0x7f;
        is_trace_id(id).then_some(id)
    }
}

/// The other values are reserved by the frame format.
pub(super) fn is_trace_id(id: u8) -> bool {
    (0x01..0x70).contains(&id)
}

/// The [`Info`] of a `cs_etm` recording by perf or simpleperf.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CoreSight {
    /// The layout's version: 0, 1 or 2.
    pub version: u64,
    /// The [`Attr::kind`](crate::Attr::kind) of the event that traced.
    pub pmu_type: u32,
    /// Whether the buffers are snapshots of a ring that was being overwritten.
    pub snapshot: bool,
    /// One for each CPU that could have traced.
    pub units: Vec<Unit>,
}

/// Why an [`Info`] gives no [`CoreSight`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum CoreSightError {
    /// It describes other hardware.
    #[error("the trace is not from CoreSight")]
    OtherHardware,
    /// Its version is a later one.
    #[error("the CoreSight settings have version {0}, past {NEWEST_VERSION}; update corescope")]
    Version(u64),
    /// A block starts with this unknown number.
    #[error("a trace unit is of the unknown kind {0:#x}; update corescope, or record again")]
    Protocol(u64),
    /// It ends early, or a block lacks registers.
    #[error("the CoreSight settings lack registers; copy or record the file again")]
    Incomplete,
}

impl CoreSight {
    /// Decodes the settings.
    pub fn parse(info: &Info) -> Result<Self, CoreSightError> {
        if info.kind != Kind::CS_ETM {
            return Err(CoreSightError::OtherHardware);
        }
        let mut words = info.words.iter().copied();
        let mut next = || words.next().ok_or(CoreSightError::Incomplete);
        let version = next()?;
        if version > NEWEST_VERSION {
            return Err(CoreSightError::Version(version));
        }
        let (type_and_count, snapshot) = (next()?, next()? != 0);
        let unit = |_| {
            let (magic, cpu) = (next()?, next()? as u32);
            let known = Protocol::ALL.into_iter().find(|it| it.magic() == magic);
            let protocol = known.ok_or(CoreSightError::Protocol(magic))?;
            let required = protocol.required() as u64;
            let count = if version == 0 { required } else { next()? };
            if count < required {
                return Err(CoreSightError::Incomplete);
            }
            let values = (0..count).map(|_| next()).collect::<Result<_, _>>()?;
            Ok(Unit::new(cpu, protocol, values))
        };
        Ok(Self {
            version,
            pmu_type: (type_and_count >> 32) as u32,
            snapshot,
            units: (0..type_and_count as u32)
                .map(unit)
                .collect::<Result<_, _>>()?,
        })
    }

    #[doc(hidden)]
    pub fn new(version: u64, pmu_type: u32, snapshot: bool, units: Vec<Unit>) -> Self {
        Self {
            version,
            pmu_type,
            snapshot,
            units,
        }
    }

    #[doc(hidden)]
    pub fn to_info(&self) -> Info {
        let type_and_count = u64::from(self.pmu_type) << 32 | self.units.len() as u64;
        let mut words = vec![self.version, type_and_count, self.snapshot.into()];
        for unit in &self.units {
            words.extend([unit.protocol.magic(), unit.cpu.into()]);
            if self.version == 0 {
                words.extend(&unit.values[..unit.protocol.required()]);
            } else {
                words.push(unit.values.len() as u64);
                words.extend(&unit.values);
            }
        }
        Info::new(Kind::CS_ETM, words)
    }
}
