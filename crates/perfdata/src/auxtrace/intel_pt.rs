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
    /// Whether the CPU has the term `event`, with which `MODE.Exec` holds the interrupt flag.
    pub can_trace_events: bool,
}

impl IntelPt {
    /// In [`Self::switches`]: each traced task tells of its own.
    pub const SWITCHES_BY_TASK: u64 = 2;
    /// In [`Self::switches`]: each CPU tells of all.
    pub const SWITCHES_BY_CPU: u64 = 3;

    /// `None` if `info` is of other hardware, or too short.
    pub fn parse(info: &Info) -> Option<Self> {
        let word = |at: usize| info.words.get(at).copied().unwrap_or(0);
        // The filter's text ends with a zero, and is padded to whole words.
        let filter_words = match word(16) {
            0 => 0,
            length => (length / 8).min(info.words.len() as u64) as usize + 1,
        };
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
            can_trace_events: word(17 + filter_words) != 0,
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
        words.push(self.can_trace_events.into());
        Info::new(Kind::INTEL_PT, words)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settings() -> IntelPt {
        IntelPt {
            pmu_type: 8,
            clock: Some(Clock {
                shift: 31,
                mult: 715_827_882,
                zero: 1 << 63,
                short: None,
            }),
            tsc_bit: 0x400,
            noretcomp_bit: 0x800,
            mtc_bit: 0x200,
            mtc_period_bits: 0x3_c000,
            cyc_bit: 2,
            switches: IntelPt::SWITCHES_BY_CPU,
            is_snapshot: false,
            is_per_cpu: true,
            tsc_per_crystal: (250, 2),
            nominal_ratio: 30,
            can_trace_events: true,
        }
    }

    #[test]
    fn settings_come_back_after_a_filter_of_any_length() {
        for can_trace_events in [false, true] {
            let settings = IntelPt {
                can_trace_events,
                ..settings()
            };
            for (length, words) in [(0, 18), (1, 19), (7, 19), (8, 20), (15, 20), (16, 21)] {
                let info = settings.to_info(&b"filter 0x10/0x20"[..length]);
                assert_eq!(info.words.len(), words);
                assert_eq!(IntelPt::parse(&info).as_ref(), Some(&settings));
            }
        }
    }

    #[test]
    fn what_a_short_or_damaged_record_lacks_is_zero() {
        let mut info = settings().to_info(b"");
        info.words[16] = u64::MAX;
        assert!(!IntelPt::parse(&info).unwrap().can_trace_events);
        info.words.truncate(FEWEST_WORDS);
        let old = IntelPt::parse(&info).unwrap();
        assert_eq!((old.tsc_bit, old.mtc_bit, old.nominal_ratio), (0x400, 0, 0));
        info.words.pop();
        assert_eq!(IntelPt::parse(&info), None);
    }
}
