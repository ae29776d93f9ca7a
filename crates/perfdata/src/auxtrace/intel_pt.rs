//! The settings of Intel PT in `AUXTRACE_INFO`.

use super::{Clock, Info, Kind};

/// The first perf to record it wrote no more.
const FEWEST_WORDS: usize = 10;

/// How Intel PT was set up. What an old recording lacks is 0.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct IntelPt {
    /// The type of the event that traced.
    pub pmu_type: u32,
    /// From the TSC to the times of records, if the kernel told.
    pub clock: Option<Clock>,
    /// The bit of the event's config for the term `tsc`.
    pub tsc_bit: u64,
    /// That for `noretcomp`.
    pub noretcomp_bit: u64,
    /// That for `mtc`.
    pub mtc_bit: u64,
    /// Those for `mtc_period`.
    pub mtc_period_bits: u64,
    /// That for `cyc`.
    pub cyc_bit: u64,
    /// How context switches were recorded: 0 not, 1 as a tracepoint, 2 by task and 3 by CPU.
    pub switches: u64,
    /// Whether the buffers are snapshots of a ring that was being overwritten.
    pub is_snapshot: bool,
    /// Whether each ring is a CPU's, and not a thread's.
    pub is_per_cpu: bool,
    /// So many ticks of the TSC for so many of the crystal clock.
    pub tsc_per_crystal: (u32, u32),
    /// The TSC's rate over the bus's.
    pub nominal_ratio: u8,
}

impl IntelPt {
    /// `None` if `info` is of other hardware, or too short.
    pub fn parse(info: &Info) -> Option<Self> {
        let word = |at: usize| info.words.get(at).copied().unwrap_or(0);
        let clock = Clock {
            shift: word(1) as u16,
            mult: word(2) as u32,
            zero: word(3),
            short: None,
        };
        (info.kind == Kind::INTEL_PT && info.words.len() >= FEWEST_WORDS).then(|| Self {
            pmu_type: word(0) as u32,
            clock: (word(4) != 0 && clock.mult != 0).then_some(clock),
            tsc_bit: word(5),
            noretcomp_bit: word(6),
            switches: word(7),
            is_snapshot: word(8) != 0,
            is_per_cpu: word(9) != 0,
            mtc_bit: word(10),
            mtc_period_bits: word(11),
            tsc_per_crystal: (word(12) as u32, word(13) as u32),
            cyc_bit: word(14),
            nominal_ratio: word(15) as u8,
        })
    }

    /// `filter` holds the address filters as the kernel got them, if there were any.
    #[doc(hidden)]
    pub fn to_info(&self, filter: &[u8]) -> Info {
        let clock = self.clock.unwrap_or_default();
        let mut words = vec![
            self.pmu_type.into(),
            clock.shift.into(),
            clock.mult.into(),
            clock.zero,
            self.clock.is_some().into(),
            self.tsc_bit,
            self.noretcomp_bit,
            self.switches,
            self.is_snapshot.into(),
            self.is_per_cpu.into(),
            self.mtc_bit,
            self.mtc_period_bits,
            self.tsc_per_crystal.0.into(),
            self.tsc_per_crystal.1.into(),
            self.cyc_bit,
            self.nominal_ratio.into(),
            filter.len() as u64,
        ];
        if !filter.is_empty() {
            let mut text = filter.to_vec();
            text.resize((filter.len() + 1).next_multiple_of(8), 0);
            words.extend(text.as_chunks().0.iter().copied().map(u64::from_le_bytes));
        }
        Info::new(Kind::INTEL_PT, words)
    }
}
