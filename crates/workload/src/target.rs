//! From `-p`, `-t`, `-a` and `-C` to the places where events are opened.

use corescope::internal::{CacheScope, Site, Task, check_open_is_survivable, online_cpus};
use corescope_events::{Event, parse_cpu_list};

use crate::{Error, Paused, limits, procfs};

/// The options as given.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    pub pids: Vec<u32>,
    pub tids: Vec<u32>,
    pub all_cpus: bool,
    pub cpu_list: Option<String>,
}

/// What is measured. Beside any target but the first, a command only sets the duration.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    /// The launched command.
    Command,
    /// Running processes, and single threads.
    Tasks { pids: Vec<u32>, tids: Vec<u32> },
    /// Everything on these CPUs.
    Cpus(Vec<u32>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Thread {
    pub pid: u32,
    pub tid: u32,
}

fn refuse<T>(reason: impl Into<String>) -> Result<T, Error> {
    Err(Error::Target(reason.into()))
}

/// Why `events` have no site, if their PMU serves only some CPUs and the target has none of those.
pub fn unserved_cpus(events: &[Event]) -> Option<String> {
    let event = events.iter().find(|event| event.cpus.is_some())?;
    let (pmu, cpus) = (event.pmu.as_ref()?, event.cpus.as_ref()?);
    let list = cpu_ranges(cpus);
    Some(match (cpus.is_empty(), event.system_wide_only) {
        (true, _) => format!("no CPU of {pmu} is online"),
        (_, true) => format!(
            "{pmu} counts for a whole package or device, and only through CPU {list}; add that to -C, or use -a"
        ),
        (_, false) => format!("{pmu} serves only CPU {list}, which -C leaves out"),
    })
}

/// Such as `0-3,8`.
fn cpu_ranges(cpus: &[u32]) -> String {
    let range = |run: &[u32]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    let ranges: Vec<_> = cpus.chunk_by(|a, b| a + 1 == *b).map(range).collect();
    ranges.join(",")
}

impl Target {
    /// Checks the selection, and readies this process to open many events. As in perf, no
    /// selection and no command mean the whole system.
    pub fn resolve(selection: &Selection, has_command: bool) -> Result<Self, Error> {
        limits::raise();
        check_open_is_survivable().map_err(Error::Host)?;
        let by_cpu = selection.all_cpus || selection.cpu_list.is_some();
        let by_task = !(selection.pids.is_empty() && selection.tids.is_empty());
        match (by_task, by_cpu) {
            (true, true) => refuse("choose tasks (-p, -t) or CPUs (-a, -C), not both"),
            (true, false) => Self::tasks(selection),
            (false, false) if has_command => Ok(Self::Command),
            (false, _) => Self::cpus_of(selection.cpu_list.as_deref()),
        }
    }

    fn tasks(selection: &Selection) -> Result<Self, Error> {
        let owner = |id: &u32, what: &str| match procfs::process_of(*id) {
            Some(pid) => Ok(pid),
            None => refuse(format!(
                "there is no {what} {id}; look its ID up with 'ps -eL'"
            )),
        };
        let pids = selection.pids.iter().map(|pid| owner(pid, "process"));
        let pids = pids.collect::<Result<_, _>>()?;
        for tid in &selection.tids {
            owner(tid, "thread")?;
        }
        let tids = selection.tids.clone();
        Ok(Self::Tasks { pids, tids })
    }

    fn cpus_of(list: Option<&str>) -> Result<Self, Error> {
        let online = online_cpus();
        let Some(list) = list else {
            return Ok(Self::Cpus(online));
        };
        let Some(cpus) = parse_cpu_list(list) else {
            return refuse(format!("{list:?} is not a list of CPUs, such as 0,2-3"));
        };
        match cpus.iter().find(|cpu| !online.contains(cpu)) {
            Some(cpu) => refuse(format!(
                "CPU {cpu} is not online; see /sys/devices/system/cpu/online"
            )),
            None => Ok(Self::Cpus(cpus)),
        }
    }

    /// The threads to open events on, as of now. None for CPUs.
    pub fn threads(&self, command: Option<&Paused>) -> Vec<Thread> {
        let mut threads = Vec::new();
        match self {
            Self::Cpus(_) => {}
            Self::Command => threads.extend(command.map(|it| Thread {
                pid: it.pid(),
                tid: it.pid(),
            })),
            Self::Tasks { pids, tids } => {
                for &pid in pids {
                    threads.extend(
                        procfs::threads_of(pid)
                            .into_iter()
                            .map(|tid| Thread { pid, tid }),
                    );
                }
                let single = |&tid| {
                    Some(Thread {
                        pid: procfs::process_of(tid)?,
                        tid,
                    })
                };
                threads.extend(tids.iter().filter_map(single));
            }
        }
        threads.sort_unstable();
        threads.dedup();
        threads
    }

    /// All of it, under one RMID.
    pub fn cache_scope(&self, command: Option<&Paused>, inherits: bool) -> CacheScope {
        match self {
            Self::Command => CacheScope::command(command.map_or(0, Paused::pid), inherits),
            Self::Tasks { pids, tids } => CacheScope::tasks(pids, tids, inherits),
            Self::Cpus(cpus) => CacheScope::cpus(cpus),
        }
    }

    /// The CPUs on which the target may run.
    pub fn cpus(&self) -> Vec<u32> {
        match self {
            Self::Cpus(cpus) => cpus.clone(),
            _ => online_cpus(),
        }
    }

    /// Where to open a group of `events`, given the target's [`threads`](Self::threads). With
    /// `per_cpu` each thread has a site on every CPU, as mapping an inherited event requires.
    pub fn sites(&self, threads: &[Thread], events: &[Event], per_cpu: bool) -> Vec<Site> {
        let is_for_cpus =
            matches!(self, Self::Cpus(_)) || events.iter().any(|it| it.system_wide_only);
        if !is_for_cpus && !per_cpu {
            return threads.iter().map(|it| Site::thread(it.tid)).collect();
        }
        let mut cpus = self.cpus();
        for allowed in events.iter().filter_map(|event| event.cpus.as_ref()) {
            cpus.retain(|cpu| allowed.contains(cpu));
        }
        if is_for_cpus {
            return cpus.into_iter().map(Site::cpu).collect();
        }
        let on = |cpu| {
            threads.iter().map(move |it| Site {
                task: Task::Thread(it.tid),
                cpu: Some(cpu),
            })
        };
        cpus.into_iter().flat_map(on).collect()
    }
}
