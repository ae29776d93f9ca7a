//! Intel PT: what this CPU's can do, and how it is set up by default.

use corescope_events::PmuFiles;
use corescope_perfdata::Attr;
use corescope_perfdata::auxtrace::{Info, IntelPt};
use rustix::io::Errno;

use super::filter::{Action, Filter};
use super::hardware::{Hardware, Needs, RingTraits, Scope, Setup, timing_caution};

/// Terms of one bit, and the file in `caps` that says whether the CPU has each.
const OPTIONAL: [(&str, &str); 7] = [
    ("cyc", "psb_cyc"),
    ("mtc", "mtc"),
    ("ptw", "ptwrite"),
    ("fup_on_ptw", "ptwrite"),
    ("pwr_evt", "power_event_trace"),
    ("event", "event_trace"),
    ("notnt", "tnt_disable"),
];

/// Terms that do nothing without another.
const DEPENDENT: [(&str, &str); 5] = [
    ("mtc_period", "mtc"),
    ("cyc_thresh", "cyc"),
    ("fup_on_ptw", "ptw"),
    ("noretcomp", "branch"),
    ("notnt", "branch"),
];

/// perf's, for both: an MTC for 8 ticks of the crystal, and a PSB for 16 KiB.
const PREFERRED_PERIOD: u64 = 3;

/// A term's place in `config`, which is empty if the kernel lacks the term.
#[derive(Clone, Copy)]
struct Field(u64);

impl Field {
    fn value_in(self, config: u64) -> u64 {
        (config & self.0).unbounded_shr(self.0.trailing_zeros())
    }

    fn holding(self, value: u64) -> u64 {
        value.unbounded_shl(self.0.trailing_zeros()) & self.0
    }
}

pub(super) struct IntelPtHardware(pub PmuFiles);

impl IntelPtHardware {
    fn field(&self, term: &str) -> Field {
        Field(self.0.config_bits(term))
    }

    fn capability(&self, name: &str) -> u64 {
        let text = self.0.read(&format!("caps/{name}"));
        text.and_then(|it| u64::from_str_radix(&it, 16).ok())
            .unwrap_or(0)
    }

    /// The values that the CPU lists for `term`, ascending.
    fn listed_values(&self, term: &str) -> Vec<u64> {
        let (feature, list) = match term {
            "mtc_period" => ("mtc", "mtc_periods"),
            "psb_period" => ("psb_cyc", "psb_periods"),
            _ => ("psb_cyc", "cycle_thresholds"),
        };
        let bits = match self.capability(feature) {
            0 => 0,
            _ => self.capability(list),
        };
        (0..64).filter(|value| bits >> value & 1 != 0).collect()
    }

    fn default_period(&self, term: &str) -> Option<u64> {
        let values = self.listed_values(term);
        let not_above = values.iter().rfind(|it| **it <= PREFERRED_PERIOD);
        Some(self.field(term).holding(*not_above.or(values.first())?))
    }

    fn default_config(&self) -> u64 {
        let always = self.field("tsc").0 | self.field("pt").0 | self.field("branch").0;
        // PSBs bring the only timestamps where there are no MTCs, so they stay frequent there.
        let timing = self.default_period("mtc_period").map_or(0, |period| {
            self.field("mtc").0 | period | self.default_period("psb_period").unwrap_or(0)
        });
        always | timing
    }

    /// Without the bit `pt`, the driver traces branches whatever `branch` says.
    fn is_on(&self, term: &str, config: u64) -> bool {
        config & self.field(term).0 != 0 || term == "branch" && config & self.field("pt").0 == 0
    }

    fn check_abilities(&self, config: u64) -> Result<(), String> {
        for (term, capability) in OPTIONAL {
            if self.is_on(term, config) && self.capability(capability) == 0 {
                return Err(format!(
                    "this CPU's PT has no {term}, as caps/{capability} in sysfs says; drop that term"
                ));
            }
        }
        for term in ["mtc_period", "psb_period", "cyc_thresh"] {
            let (value, mut valid) = (self.field(term).value_in(config), self.listed_values(term));
            let takes_zero = term != "mtc_period" || !self.is_on("mtc", config);
            if takes_zero && !valid.contains(&0) {
                valid.insert(0, 0);
            }
            if valid.is_empty() {
                return Err("this CPU lists no period for mtc; drop that term".into());
            }
            if !valid.contains(&value) {
                let valid: Vec<_> = valid.iter().map(u64::to_string).collect();
                return Err(format!(
                    "this CPU has no {term}={value}; give one of {}",
                    valid.join(", ")
                ));
            }
        }
        Ok(())
    }

    fn check_effects(&self, config: u64, given: u64) -> Result<(), String> {
        if config & self.field("branch").0 != 0 && !self.is_on("pt", config) {
            return Err("the kernel takes the term branch only with pt=1; set that".into());
        }
        // A whole `config=` is taken as it stands.
        if given == u64::MAX {
            return Ok(());
        }
        if given & !config & self.field("pt").0 != 0 {
            return Err("with pt=0 the kernel passes over the term branch; drop pt=0".into());
        }
        let is_idle = |(term, base): &&(&str, &str)| {
            config & given & self.field(term).0 != 0 && !self.is_on(base, config)
        };
        match DEPENDENT.iter().find(is_idle) {
            Some((term, base)) => Err(format!(
                "{term} does nothing without {base}; give {base}=1, or drop {term}"
            )),
            None => Ok(()),
        }
    }

    /// The bytes from one PSB to the next.
    fn sync_distance(&self, config: u64) -> u64 {
        match self.capability("topa_multiple_entries") {
            // The first CPUs with PT wrote one at every chance.
            0 => 256,
            _ => 2048 << self.field("psb_period").value_in(config).min(15),
        }
    }

    fn tsc_per_crystal(&self) -> Option<(u32, u32)> {
        let text = self.0.read("tsc_art_ratio")?;
        let (tsc, crystal) = text.split_once(':')?;
        Some((tsc.parse().ok()?, crystal.parse().ok()?))
    }
}

impl Hardware for IntelPtHardware {
    fn configure(&self, config: u64, given: u64, _: Needs) -> Result<u64, String> {
        let config = config | self.default_config() & !given;
        self.check_abilities(config)?;
        self.check_effects(config, given)?;
        Ok(config)
    }

    fn has_timestamps(&self, config: u64) -> bool {
        self.is_on("tsc", config)
    }

    fn check_filters(&self, filters: &[Filter]) -> Result<(), String> {
        let most = self.capability("num_address_ranges");
        let is_range = |filter: &Filter| filter.size.is_some() && filter.action != Action::Start;
        if most == 0 {
            Err("this CPU's PT has no address filters; drop it".into())
        } else if !filters.iter().all(is_range) {
            Err("PT takes only ranges; use 'filter' or 'tracestop'".into())
        } else if filters.len() as u64 > most {
            Err(format!(
                "this CPU's PT takes at most {most} filters; join some into one range"
            ))
        } else {
            Ok(())
        }
    }

    fn describe(&self, setup: Setup<'_>) -> Info {
        let mut settings = IntelPt::default();
        settings.pmu_type = setup.pmu_type;
        settings.clock = setup.clock;
        settings.tsc_bit = self.field("tsc").0;
        settings.noretcomp_bit = self.field("noretcomp").0;
        settings.mtc_bit = self.field("mtc").0;
        settings.mtc_period_bits = self.field("mtc_period").0;
        settings.cyc_bit = self.field("cyc").0;
        // Told of switches, perf asks them which thread ran, and no longer the buffer.
        settings.switches = match setup.scope {
            _ if !self.has_timestamps(setup.config) => 0,
            Scope::Thread => 0,
            Scope::TargetOnCpu => IntelPt::SWITCHES_BY_TASK,
            Scope::AllOnCpu => IntelPt::SWITCHES_BY_CPU,
        };
        settings.is_snapshot = setup.snapshot_size.is_some();
        settings.is_per_cpu = setup.scope != Scope::Thread;
        settings.tsc_per_crystal = self.tsc_per_crystal().unwrap_or_default();
        let nominal_ratio = self.0.read("max_nonturbo_ratio");
        settings.nominal_ratio = nominal_ratio.and_then(|it| it.parse().ok()).unwrap_or(0);
        settings.can_trace_events = self.capability("event_trace") != 0;
        settings.to_info(setup.filter)
    }

    /// PT fills megabytes in milliseconds, so the kernel's default of half a ring is late.
    fn complete(&self, attr: &mut Attr, ring_size: usize) {
        attr.aux_watermark = u32::try_from(ring_size / 4).unwrap_or(u32::MAX);
    }

    fn ring_traits(&self) -> RingTraits {
        RingTraits {
            head_wraps: true,
            needs_tsc: true,
            first_whole: None,
            advice_on_loss: "; raise the second size of -m, or trace less with --filter or -S",
        }
    }

    fn cautions(&self, setup: Setup<'_>) -> Vec<String> {
        let distance = self.sync_distance(setup.config);
        let too_small = setup.snapshot_size.filter(|it| *it as u64 <= distance);
        let too_small = too_small.map(|size| {
            format!(
                "a snapshot of {size} bytes may not decode, as that starts at a PSB, of which there is one in \
                 {distance} bytes; take larger ones, or lower the term psb_period"
            )
        });
        let timing = timing_caution(setup, self.has_timestamps(setup.config), "tsc");
        timing.into_iter().chain(too_small).collect()
    }

    fn cause_of_refusal(&self, config: u64, errno: Errno) -> Option<&'static str> {
        match errno {
            Errno::BUSY => Some(
                "PT serves one recording at a time, and on some CPUs none while LBR or BTS is in use",
            ),
            Errno::INVAL if !self.is_on("branch", config) => {
                Some("some CPUs, such as Broadwell, cannot do with branch=0")
            }
            _ => None,
        }
    }
}
