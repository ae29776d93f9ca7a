//! One type of core: its events, and running on it.

use std::sync::OnceLock;

use corescope::{Cause, Group};
use corescope_events::Catalog;
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use crate::loops::Loops;
use crate::outcome::{Unchecked, value_of};

/// Arm allows the most: 31 counters, and one each for cycles and instructions.
const MAX_COUNTERS: usize = 33;

#[derive(Default)]
pub struct CoreType {
    /// `None` on a machine without a PMU.
    pub pmu: Option<String>,
    /// The online CPUs of this type. `None` if the machine has no other type.
    pub cpus: Option<Vec<u32>>,
    instruction_counters: OnceLock<usize>,
}

impl CoreType {
    /// Those that have a CPU online. A machine without a PMU has one, whose events do not open.
    pub fn all(catalog: &Catalog) -> Vec<Self> {
        let pmus = catalog.core_pmus();
        let cpus_of = |pmu| {
            let groups = catalog.parse(&format!("{pmu}/cycles/")).ok()?;
            groups.first()?.events.first()?.cpus.clone()
        };
        let types = pmus.iter().map(|&pmu| Self {
            pmu: Some(pmu.to_owned()),
            cpus: (pmus.len() > 1).then(|| cpus_of(pmu)).flatten(),
            ..Self::default()
        });
        let mut types: Vec<_> = types.collect();
        if types.is_empty() {
            types.push(Self::default());
        }
        types
    }

    /// The event's name on this type alone.
    pub fn event(&self, name: &str, modifiers: &str) -> String {
        match (&self.pmu, &self.cpus) {
            (Some(pmu), Some(_)) => format!("{pmu}/{name}/{modifiers}"),
            _ => format!("{name}:{modifiers}"),
        }
    }

    /// An event in user space. It is pinned, so that other programs' events do not multiplex it.
    pub fn pinned(&self, name: &str) -> String {
        self.event(name, "uD")
    }

    /// A pinned group in user space.
    pub fn group(&self, names: &[&str]) -> corescope::Result<Group> {
        let members = names[1..].iter().map(|name| self.event(name, "u"));
        Group::new([self.pinned(names[0])].into_iter().chain(members))
    }

    /// Confines the calling thread to those CPUs of this type that the process may use.
    pub fn move_here(&self) -> Result<(), Unchecked> {
        let Some(cpus) = &self.cpus else {
            return Ok(());
        };
        let allowed = sched_getaffinity(Some(rustix::process::getpid()));
        let mut chosen = CpuSet::new();
        let known = cpus.iter().map(|&cpu| cpu as usize);
        known
            .filter(|&cpu| cpu < CpuSet::MAX_CPU && allowed.is_ok_and(|set| set.is_set(cpu)))
            .for_each(|cpu| chosen.set(cpu));
        sched_setaffinity(None, &chosen).map_err(|_| {
            let pmu = self.pmu.as_deref().unwrap_or_default();
            Unchecked::new(format!(
                "the affinity or cpuset of this process has no CPU of {pmu}"
            ))
        })
    }

    /// How many counters can count `instructions` at once.
    pub fn instruction_counters(&self) -> Result<usize, Unchecked> {
        if let Some(known) = self.instruction_counters.get() {
            return Ok(*known);
        }
        let found = self.counters_for("instructions")?;
        Ok(*self.instruction_counters.get_or_init(|| found))
    }

    /// How many counters can count the event at once. A group must be seen to run, since the
    /// kernel opens it without regard to the NMI watchdog.
    pub fn counters_for(&self, name: &str) -> Result<usize, Unchecked> {
        let loops = Loops::get()?;
        for size in 1..=MAX_COUNTERS {
            let mut group = match self.group(&vec![name; size]) {
                Err(error) if error.cause() == Cause::GroupDoesNotFit => return Ok(size - 1),
                group => group?,
            };
            match count_group(&mut group, || loops.fast(1000)) {
                Err(_) if size > 1 => return Ok(size - 1),
                counts => drop(counts?),
            }
        }
        Ok(MAX_COUNTERS)
    }
}

/// The group's counts of `work`.
pub fn count_group(group: &mut Group, work: impl FnOnce()) -> Result<Vec<u64>, Unchecked> {
    let counts = group.measure(work)?.1;
    counts.iter().map(|(_, count)| value_of(count)).collect()
}
