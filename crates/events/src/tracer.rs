//! The PMUs that trace instead of counting, and where they send it.

use crate::error::{Problem, invalid};
use crate::pmu::Pmu;
use crate::{Catalog, Event, Source};

/// Hardware whose output goes to an AUX area.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tracer {
    CoreSight,
    IntelPt,
    IntelBts,
    ArmSpe,
}

impl Tracer {
    pub(crate) fn of_pmu(name: &str) -> Option<Self> {
        match name.to_ascii_lowercase().as_str() {
            "cs_etm" => Some(Self::CoreSight),
            "intel_pt" => Some(Self::IntelPt),
            "intel_bts" => Some(Self::IntelBts),
            other => other.starts_with("arm_spe").then_some(Self::ArmSpe),
        }
    }

    /// What a machine must have for the kernel to list this PMU.
    pub(crate) fn requirements(self) -> &'static str {
        match self {
            Self::CoreSight => {
                "it takes an Arm machine whose firmware describes its CoreSight devices, and their drivers: \
                 try 'sudo modprobe -a coresight-etm4x coresight-funnel coresight-replicator coresight-tmc coresight-trbe'"
            }
            Self::IntelPt | Self::IntelBts => {
                "it takes an Intel CPU that has it, and few virtual machines pass it on"
            }
            Self::ArmSpe => {
                "it takes an Arm CPU with SPE that its firmware describes, a kernel without page table isolation (kpti=off), \
                 and 'sudo modprobe arm_spe_pmu'"
            }
        }
    }
}

impl Event {
    /// The hardware that it traces with, if it does.
    pub fn tracer(&self) -> Option<Tracer> {
        Tracer::of_pmu(self.pmu.as_deref()?)
    }
}

impl Pmu {
    /// Applies `@NAME`. The kernel knows a sink by the hash in its file.
    pub(crate) fn choose_sink(&self, event: &mut Event, name: &str) -> Result<(), Problem> {
        if event.tracer() != Some(Tracer::CoreSight) {
            return invalid(format!("only CoreSight has sinks; drop @{name}"));
        }
        let sinks = self.list("sinks/");
        if sinks.is_empty() {
            return invalid(format!(
                "{} has no sinks; load a sink's driver, such as coresight-tmc",
                self.name
            ));
        }
        let Some(sink) = sinks.iter().find(|sink| sink.eq_ignore_ascii_case(name)) else {
            return invalid(format!(
                "no such sink {name:?}; name one of {}, or none for the default",
                sinks.join(", ")
            ));
        };
        let file = format!("sinks/{sink}");
        let parse = |text: String| u32::from_str_radix(text.trim_start_matches("0x"), 16).ok();
        let hash = self
            .read(&file)
            .and_then(parse)
            .ok_or_else(|| self.unreadable(&file))?;
        if let Source::Kernel(encoding) = &mut event.source {
            if encoding.config[2] as u32 != 0 {
                return invalid("trace goes to one sink; name only one");
            }
            encoding.config[2] |= u64::from(hash);
        }
        Ok(())
    }
}

/// What sysfs says of one PMU.
#[derive(Clone)]
pub struct PmuFiles(Pmu);

impl PmuFiles {
    /// The trimmed text of a file in its folder.
    pub fn read(&self, file: &str) -> Option<String> {
        self.0.read(file)
    }

    /// The names in a folder in its folder.
    pub fn list(&self, folder: &str) -> Vec<String> {
        self.0.list(folder)
    }

    /// The bits of `config` that a term stands for: none, if it is unknown.
    pub fn config_bits(&self, term: &str) -> u64 {
        self.0.config_bits(term)
    }
}

impl Catalog {
    /// The PMU that `event` was resolved through.
    pub fn pmu_files(&self, event: &Event) -> Option<PmuFiles> {
        let mut pmus = self.machine.pmus().iter();
        pmus.find(|pmu| event.pmu.as_ref() == Some(&pmu.name))
            .cloned()
            .map(PmuFiles)
    }
}
