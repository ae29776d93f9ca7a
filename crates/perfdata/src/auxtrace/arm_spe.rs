//! The settings of Arm SPE in `AUXTRACE_INFO`.

use super::{Info, Kind};

/// Version 1 has no number, and is told by its size.
const WORDS_OF_VERSION_1: usize = 2;
const START_OF_CPU: u64 = 0x1010_1010_1010_1010;

/// How Arm SPE was set up.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ArmSpe {
    /// The type of the event that traced.
    pub pmu_type: u32,
    /// Each CPU's number and `MIDR_EL1`. perf stores them from 6.13.
    pub cores: Vec<(u32, u64)>,
}

impl ArmSpe {
    /// `None` if `info` is of other hardware, or too short.
    pub fn parse(info: &Info) -> Option<Self> {
        let words = (info.kind == Kind::ARM_SPE).then_some(&info.words[..])?;
        let after = |words: &'_ [u64], count: u64| words.len().min(count as usize);
        let (pmu_type, mut rest) = match *words {
            [pmu_type, ..] if words.len() <= WORDS_OF_VERSION_1 => (pmu_type, &[][..]),
            [_version, size, pmu_type, ..] => (pmu_type, &words[after(words, size)..]),
            _ => return None,
        };
        let mut cores = Vec::new();
        while let [START_OF_CPU, cpu, count, values @ ..] = rest {
            let (own, others) = values.split_at(after(values, *count));
            cores.extend(own.first().map(|&midr| (*cpu as u32, midr)));
            rest = others;
        }
        Some(Self {
            pmu_type: pmu_type as u32,
            cores,
        })
    }

    /// Version 1, which every perf reads.
    #[doc(hidden)]
    pub fn info_of(pmu_type: u32, is_per_cpu: bool) -> Info {
        Info::new(Kind::ARM_SPE, vec![pmu_type.into(), is_per_cpu.into()])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_1_comes_back() {
        let info = ArmSpe::info_of(9, true);
        assert_eq!(info.words, [9, 1]);
        let settings = ArmSpe::parse(&info).unwrap();
        assert_eq!((settings.pmu_type, settings.cores), (9, vec![]));
    }

    #[test]
    fn version_2_names_each_core_as_far_as_it_goes() {
        let core = |cpu, midr| [START_OF_CPU, cpu, 3, midr, 9, 1024];
        let words = [
            &[2, 4, 9, 2][..],
            &core(0, 0x410f_d0c0),
            &core(5, 0x410f_d490),
        ]
        .concat();
        let cores = |length: usize| {
            ArmSpe::parse(&Info::new(Kind::ARM_SPE, words[..length].to_vec())).map(|it| it.cores)
        };
        assert_eq!(cores(16), Some(vec![(0, 0x410f_d0c0), (5, 0x410f_d490)]));
        assert_eq!(cores(13), Some(vec![(0, 0x410f_d0c0)]));
        assert_eq!(cores(0), None);
    }
}
