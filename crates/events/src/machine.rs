//! The PMUs of a machine that is here, or that is only named.

use std::path::PathBuf;
use std::sync::OnceLock;

use crate::core_pmu::Core;
use crate::cpu::{Design, Vendor};
use crate::pmu::Pmu;
use crate::{CpuId, Encoding, Event, Model};

/// The kernel picks the type of a second core PMU at boot. This stands in for it.
const SECOND_TYPE: u32 = 10;

/// How the CPU is known.
pub enum Cpu {
    Unknown,
    /// It runs this process.
    Here,
    Given(CpuId),
}

pub struct Machine {
    /// `None` if its PMUs are made up from what is known of the CPU.
    sysfs: Option<PathBuf>,
    cpu: Cpu,
    pmus: OnceLock<Vec<Pmu>>,
    cores: OnceLock<Vec<Core>>,
}

impl Machine {
    pub fn new(sysfs: Option<PathBuf>, cpu: Cpu) -> Self {
        Self {
            sysfs,
            cpu,
            pmus: OnceLock::new(),
            cores: OnceLock::new(),
        }
    }

    /// A CPU's core PMUs as its kernel would list them, given their names.
    pub fn made_up(id: CpuId, names: &[&str]) -> Self {
        let machine = Self::new(None, Cpu::Given(id.clone()));
        let pmus = made_up_pmus(&id, names, SECOND_TYPE);
        machine.pmus.get_or_init(|| pmus);
        machine
    }

    pub fn is_made_up(&self) -> bool {
        self.sysfs.is_none()
    }

    pub fn pmus(&self) -> &[Pmu] {
        let read = || self.sysfs.as_deref().map(Pmu::all).unwrap_or_default();
        self.pmus.get_or_init(read)
    }

    pub fn online_core_pmus(&self) -> impl Iterator<Item = &Pmu> {
        let pmus = self.pmus().iter();
        pmus.filter(|pmu| pmu.is_core() && !pmu.is_offline())
    }

    /// The ID of CPU number `cpu`.
    pub fn id(&self, cpu: u32) -> Option<CpuId> {
        match &self.cpu {
            Cpu::Unknown => None,
            Cpu::Here => CpuId::detect(self.sysfs.as_ref()?, cpu),
            Cpu::Given(id) => Some(id.clone()),
        }
    }

    /// Where the kernel drives no counters, as in most virtual machines, the CPU's names still
    /// resolve: to raw events, whose opening then says what is missing.
    pub fn cores(&self) -> &[Core] {
        self.cores.get_or_init(|| {
            let mut pmus: Vec<_> = self.online_core_pmus().cloned().collect();
            let is_here = matches!(self.cpu, Cpu::Here) && !pmus.is_empty();
            if pmus.is_empty() {
                let stand_ins = |id| made_up_pmus(&id, &[], Encoding::RAW);
                pmus = self.id(0).map(stand_ins).unwrap_or_default();
            }
            let core = |pmu: Pmu| {
                let first_cpu = pmu.cpus().and_then(|cpus| cpus.first().copied());
                Core::new(pmu, self.id(first_cpu.unwrap_or(0)), is_here)
            };
            pmus.into_iter().map(core).collect()
        })
    }

    #[cfg(feature = "event-dir")]
    pub fn cores_mut(&mut self) -> &mut [Core] {
        self.cores();
        self.cores.get_mut().map_or(&mut [], Vec::as_mut_slice)
    }

    /// The position of the core whose counters an event uses.
    pub fn core_of(&self, event: &Event) -> Option<usize> {
        match &event.pmu {
            Some(name) => self.cores().iter().position(|it| it.pmu.name == *name),
            None => (event.encoding()?.is_for_cpu() && !self.cores().is_empty()).then_some(0),
        }
    }
}

/// Without `names`, those that are usual for the CPU.
fn made_up_pmus(id: &CpuId, names: &[&str], second_type: u32) -> Vec<Pmu> {
    let model = Model::of(id);
    let assumed = Design::assumed_for(id);
    let names = match (model, names) {
        (Some(model), _) => model.pmus(),
        (_, []) if assumed.is_some_and(|it| it.vendor == Vendor::Arm) => &["armv8_pmuv3_0"],
        (_, []) => &["cpu"],
        (_, names) => names,
    };
    let pmu = |(index, name): (usize, &&str)| {
        let design = model.map(|model| model.cores[index]).or(assumed);
        let kind = match index {
            0 => Encoding::RAW,
            _ if second_type == Encoding::RAW => second_type,
            _ => second_type + index as u32 - 1,
        };
        Pmu::made_up(name, kind, design.map_or(&[], |design| design.files))
    };
    names.iter().enumerate().map(pmu).collect()
}
