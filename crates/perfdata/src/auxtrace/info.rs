//! `AUXTRACE_INFO`: which hardware traced, and its settings.

use crate::bytes::{Endian, Words};
use crate::record::{self, Record, RecordType, named_numbers};

/// The hardware that traced: `PERF_AUXTRACE_*`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Kind(pub u32);

named_numbers! { Kind:
    INTEL_PT = 1, INTEL_BTS = 2, CS_ETM = 3, ARM_SPE = 4, S390_CPUMSF = 5, HISI_PTT = 6,
}

/// What a decoder must know before the first byte of trace.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Info {
    /// The hardware.
    pub kind: Kind,
    /// The settings, in a layout that depends on `kind`. See [`CoreSight`](super::CoreSight),
    /// [`IntelPt`](super::IntelPt) and [`ArmSpe`](super::ArmSpe).
    pub words: Vec<u64>,
}

impl Info {
    #[doc(hidden)]
    pub fn new(kind: Kind, words: Vec<u64>) -> Self {
        Self { kind, words }
    }

    /// Decodes `record`, if it is an `AUXTRACE_INFO`.
    pub fn parse(record: Record<'_>) -> Option<Self> {
        if record.kind != RecordType::AUXTRACE_INFO {
            return None;
        }
        let mut c = record.body();
        let (kind, _reserved) = (Kind(c.u32()?), c.u32()?);
        let words = Words::new(c.rest, record.endian).iter().collect();
        Some(Self { kind, words })
    }

    /// Appends the record, unless it outgrows one.
    #[doc(hidden)]
    #[must_use]
    pub fn encode(&self, endian: Endian, out: &mut Vec<u8>) -> bool {
        record::encode(out, endian, RecordType::AUXTRACE_INFO, 0, |e| {
            e.u32(self.kind.0).u32(0).words(self.words.iter().copied());
        })
    }
}
