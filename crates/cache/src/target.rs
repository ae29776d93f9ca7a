//! What gets a row.

use std::path::PathBuf;

use corescope::internal::CacheScope;
use corescope_workload::{cgroup_folder, thread_name, threads_of};

use crate::Error;

/// The targets that the user named. Without any, the busiest processes are watched.
#[derive(Clone, Debug, Default)]
pub struct Choice {
    pub pids: Vec<u32>,
    pub tids: Vec<u32>,
    pub cgroups: Vec<String>,
    pub cpus: Vec<u32>,
    /// Also a row for the whole machine.
    pub machine: bool,
    /// A row for each thread of a process, in place of the process's.
    pub per_thread: bool,
    /// How many of the busiest processes. The default follows the free RMIDs.
    pub top: Option<usize>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    Machine,
    /// With all that it starts.
    Command(u32),
    /// `inherits` if the row includes what it starts.
    Process {
        pid: u32,
        inherits: bool,
    },
    Thread {
        tid: u32,
        inherits: bool,
    },
    Cgroup(String, PathBuf),
    Cpu(u32),
}

impl Choice {
    /// Whether it names no target.
    pub fn is_empty(&self) -> bool {
        self.pids.is_empty()
            && self.tids.is_empty()
            && self.cgroups.is_empty()
            && self.cpus.is_empty()
            && !self.machine
    }

    /// Those whose rows stay throughout.
    pub(crate) fn lasting(&self) -> Result<Vec<Target>, Error> {
        let mut all = Vec::from_iter(self.machine.then_some(Target::Machine));
        let (pids, inherits) = (
            self.pids.iter().filter(|_| !self.per_thread),
            !self.per_thread,
        );
        all.extend(pids.map(|&pid| Target::Process { pid, inherits }));
        all.extend(
            self.tids
                .iter()
                .map(|&tid| Target::Thread { tid, inherits }),
        );
        for name in &self.cgroups {
            all.push(Target::Cgroup(name.clone(), cgroup_folder(name)?));
        }
        all.extend(self.cpus.iter().copied().map(Target::Cpu));
        Ok(all)
    }

    /// With `per_thread`, the threads that the processes have now.
    pub(crate) fn threads(&self) -> Vec<Target> {
        let pids = self.pids.iter().filter(|_| self.per_thread);
        let tids = pids.flat_map(|pid| threads_of(*pid));
        tids.map(|tid| Target::Thread {
            tid,
            inherits: false,
        })
        .collect()
    }
}

impl Target {
    pub fn scope(&self) -> CacheScope {
        match self {
            Self::Machine => CacheScope::machine(),
            Self::Command(pid) => CacheScope::command(*pid, true),
            Self::Process { pid, inherits } => CacheScope::tasks(&[*pid], &[], *inherits),
            Self::Thread { tid, inherits } => CacheScope::tasks(&[], &[*tid], *inherits),
            Self::Cgroup(_, folder) => CacheScope::cgroup(folder),
            Self::Cpu(cpu) => CacheScope::cpus(&[*cpu]),
        }
    }

    /// The same, for counters. A process's new threads can only be had with its children.
    pub fn counted(&self) -> corescope::Target {
        use corescope::Target as Counted;
        match self {
            Self::Machine => Counted::all_cpus(),
            Self::Command(pid) | Self::Process { pid, .. } => Counted::process(*pid),
            Self::Thread { tid, inherits } => Counted::thread(*tid).inherit(*inherits),
            Self::Cgroup(_, folder) => Counted::cgroup(folder),
            Self::Cpu(cpu) => Counted::cpu(*cpu),
        }
    }

    pub fn kind(&self) -> &'static str {
        match self {
            Self::Machine => "machine",
            Self::Command(_) | Self::Process { .. } => "process",
            Self::Thread { .. } => "thread",
            Self::Cgroup(..) => "cgroup",
            Self::Cpu(_) => "cpu",
        }
    }

    pub fn id(&self) -> Option<u32> {
        match *self {
            Self::Command(id)
            | Self::Process { pid: id, .. }
            | Self::Thread { tid: id, .. }
            | Self::Cpu(id) => Some(id),
            Self::Machine | Self::Cgroup(..) => None,
        }
    }

    /// As of now. `None` once a task has gone.
    pub fn name(&self) -> Option<String> {
        match self {
            Self::Machine => Some(String::from("(machine)")),
            Self::Cgroup(name, _) => Some(name.clone()),
            Self::Cpu(cpu) => Some(format!("CPU{cpu}")),
            _ => thread_name(self.id()?),
        }
    }
}
