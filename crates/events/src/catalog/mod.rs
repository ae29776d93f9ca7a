//! The events of one machine, and where they are read from.

mod hints;
mod resolve;

use std::path::PathBuf;

use crate::machine::{Cpu, Machine};
use crate::pmu::Pmu;
use crate::tracefs::Tracefs;
use crate::{CpuId, Error, Group, Problem, syntax};

/// The events that one machine offers. Nothing is read or unpacked until a name needs it.
pub struct Catalog {
    pub(crate) machine: Machine,
    tracefs: Option<PathBuf>,
}

fn variable(name: &str) -> Option<PathBuf> {
    let value = std::env::var_os(name).filter(|it| !it.is_empty());
    value.map(PathBuf::from)
}

impl Catalog {
    /// This machine's, or those that `SYSFS_PATH`, `TRACEFS_PATH` and `PERF_CPUID` stand for.
    pub fn host() -> Self {
        let sysfs = variable("SYSFS_PATH").unwrap_or_else(|| "/sys".into());
        let given = |id: PathBuf| CpuId::parse(&id.to_string_lossy());
        let cpu = variable("PERF_CPUID").map(given);
        let cpu = cpu.map_or(Cpu::Here, |id| id.map_or(Cpu::Unknown, Cpu::Given));
        Self {
            machine: Machine::new(Some(sysfs), cpu),
            tracefs: variable("TRACEFS_PATH"),
        }
    }

    /// The events of these trees, on an unknown CPU. Without `tracefs`, it is looked for among
    /// the mounts.
    pub fn at(sysfs: PathBuf, tracefs: Option<PathBuf>) -> Self {
        Self {
            machine: Machine::new(Some(sysfs), Cpu::Unknown),
            tracefs,
        }
    }

    /// The events of a CPU that need not be here: to list and plan, but not to open. Its PMUs are
    /// made up, unless `SYSFS_PATH` has them.
    pub fn of_cpu(id: CpuId) -> Self {
        let mut catalog = Self {
            machine: Machine::new(variable("SYSFS_PATH"), Cpu::Given(id.clone())),
            tracefs: variable("TRACEFS_PATH"),
        };
        if catalog.core_pmus().is_empty() {
            catalog.machine = Machine::made_up(id, &[]);
        }
        catalog
    }

    /// The ID of the first CPU.
    pub fn cpu(&self) -> Option<CpuId> {
        self.machine.id(0)
    }

    /// Adds the CPU's events from perf's pmu-events folder or Intel's perfmon, with descriptions.
    #[cfg(feature = "event-dir")]
    pub fn add_folder(&mut self, folder: &std::path::Path) -> Result<(), Problem> {
        use crate::error::invalid;
        use crate::table::folder::{ANY_CORE, read};
        let Some(id) = self.cpu() else {
            return invalid("this CPU has no ID to look its events up by; set PERF_CPUID");
        };
        let first = read(folder, &id);
        if self.machine.is_made_up() && !first.as_ref().is_ok_and(|it| it.contains_key(ANY_CORE)) {
            // Only the folder can say that an unknown CPU is hybrid.
            let mut names: Vec<_> = first.iter().flatten().map(|it| it.0.as_str()).collect();
            names.sort_by_key(|name| *name != "cpu_core");
            self.machine = Machine::made_up(id.clone(), &names);
        }
        for core in self.machine.cores_mut() {
            let other = core.id.as_ref().filter(|own| **own != id);
            let other = other.and_then(|own| read(folder, own).ok().or(Some(Default::default())));
            if let Some(tables) = other.as_ref().or(first.as_ref().ok())
                && let Some(entries) = tables.get(&core.pmu.name).or(tables.get(ANY_CORE))
            {
                core.add(entries);
            }
        }
        first.map(drop)
    }

    /// Resolves a list such as `{cycles,instructions}:u,sched:*`, keeping its order.
    pub fn parse(&self, list: &str) -> Result<Vec<Group>, Error> {
        let mut groups = Vec::new();
        for group in syntax::parse(list)? {
            groups.extend(self.group(&group).map_err(|(event, problem)| Error {
                event: event.unwrap_or(list).to_owned(),
                problem,
            })?);
        }
        Ok(groups)
    }

    /// The PMUs that drive the counters of the online CPUs.
    pub fn core_pmus(&self) -> Vec<&str> {
        let cores = self.online_core_pmus();
        cores.map(|pmu| pmu.name.as_str()).collect()
    }

    fn online_core_pmus(&self) -> impl Iterator<Item = &Pmu> {
        self.machine.online_core_pmus()
    }

    /// The name of the core PMU with this type, if none of its CPUs is online.
    pub fn offline_core_pmu(&self, kind: u32) -> Option<&str> {
        let mut offline = self.pmus().iter().filter(|pmu| pmu.is_offline());
        let pmu = offline.find(|pmu| pmu.kind().is_ok_and(|it| it == kind))?;
        Some(&pmu.name)
    }

    /// Whether the CPU's PMU has this alias in sysfs.
    pub fn core_pmu_lists(&self, alias: &str) -> bool {
        self.online_core_pmus()
            .any(|pmu| pmu.alias(alias).is_some())
    }

    /// Each core PMU's name, with the names and values in its `caps` folder.
    pub fn core_capabilities(&self) -> Vec<(String, Vec<(String, String)>)> {
        let of_pmu = |pmu: &Pmu| {
            let read = |name: String| Some((name.clone(), pmu.read(&format!("caps/{name}"))?));
            let all: Vec<_> = pmu.list("caps/").into_iter().filter_map(read).collect();
            (!all.is_empty()).then(|| (pmu.name.clone(), all))
        };
        self.online_core_pmus().filter_map(of_pmu).collect()
    }

    fn pmus(&self) -> &[Pmu] {
        self.machine.pmus()
    }

    pub(crate) fn tracefs(&self) -> Result<Tracefs, Problem> {
        Tracefs::find(self.tracefs.as_deref())
    }
}
