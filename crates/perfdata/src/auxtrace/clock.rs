//! `TIME_CONV`: from the hardware's clock, which stamps trace, to the times of records.

use crate::bytes::Endian;
use crate::record::{self, Record, RecordType};

/// The fields of `perf_event_mmap_page` that have `time_` before these names.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct Clock {
    pub shift: u16,
    pub mult: u32,
    pub zero: u64,
    /// `cycles` and `mask`, if the counter has fewer than 64 bits.
    pub short: Option<(u64, u64)>,
}

impl Clock {
    /// Decodes `record`, if it is a `TIME_CONV`.
    pub fn parse(record: Record<'_>) -> Option<Self> {
        let mut c = (record.kind == RecordType::TIME_CONV).then(|| record.body())?;
        let (shift, mult, zero) = (c.u64()? as u16, c.u64()? as u32, c.u64()?);
        // Before Linux 5.10 the record ends here.
        let mut short = || {
            let (cycles, mask, [_, is_short]) = (c.u64()?, c.u64()?, c.array()?);
            (is_short != 0).then_some((cycles, mask))
        };
        Some(Self {
            shift,
            mult,
            zero,
            short: short(),
        })
    }

    /// The time of records, in nanoseconds, at this reading of the counter.
    pub fn time_at(&self, cycles: u64) -> u64 {
        let extend = |(base, mask): (u64, u64)| base.wrapping_add(cycles.wrapping_sub(base) & mask);
        let scaled = u128::from(self.short.map_or(cycles, extend)) * u128::from(self.mult);
        self.zero.wrapping_add((scaled >> (self.shift & 63)) as u64)
    }

    #[doc(hidden)]
    pub fn encode(&self, endian: Endian, out: &mut Vec<u8>) {
        let (cycles, mask) = self.short.unwrap_or_default();
        record::encode(out, endian, RecordType::TIME_CONV, 0, |e| {
            e.words([self.shift.into(), self.mult.into(), self.zero, cycles, mask]);
            e.padded(&[1, self.short.is_some().into()], 8);
        });
    }
}
