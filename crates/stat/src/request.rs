//! What to count.

use corescope_events::{Catalog, Group, Sampling};
use corescope_workload::Target;

use crate::Error;

/// What each further `-d` adds.
const DETAILS: [&str; 3] = [
    "L1-dcache-loads,L1-dcache-load-misses,LLC-loads,LLC-load-misses",
    "L1-icache-loads,L1-icache-load-misses,dTLB-loads,dTLB-load-misses,iTLB-loads,iTLB-load-misses",
    "L1-dcache-prefetches,L1-dcache-prefetch-misses",
];

/// What gets rows of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Breakdown {
    Total,
    PerCpu,
    PerThread,
}

/// The events, and where to count them.
pub struct Request {
    pub(crate) target: Target,
    /// Each with the name of its cgroup.
    pub(crate) groups: Vec<(Group, Option<String>)>,
    pub(crate) breakdown: Breakdown,
    /// Whether to follow new threads and processes.
    pub inherit: bool,
}

fn usage<T>(reason: impl Into<String>) -> Result<T, Error> {
    Err(Error::Usage(reason.into()))
}

impl Request {
    /// The events of `lists`, or perf's default ones, and then those of `detail` levels of `-d`.
    pub fn new(target: Target, lists: &[String], detail: usize) -> Result<Self, Error> {
        let catalog = Catalog::host();
        let defaults = lists.is_empty().then(|| default_events(&catalog, &target));
        let given = defaults.iter().chain(lists).map(String::as_str);
        let mut groups = Vec::new();
        for list in given.chain(DETAILS.into_iter().take(detail)) {
            groups.extend(catalog.parse(list)?.into_iter().map(|group| (group, None)));
        }
        for event in groups.iter().flat_map(|(group, _)| &group.events) {
            // A period is left alone, as some sysfs aliases bring one.
            let mut sampling = event.sampling;
            sampling.period = None;
            if sampling != Sampling::default() {
                return usage(format!(
                    "event '{}' has terms for sampling; use 'corescope record'",
                    event.name
                ));
            }
        }
        Ok(Self {
            target,
            groups,
            breakdown: Breakdown::Total,
            inherit: true,
        })
    }

    pub fn break_down(&mut self, breakdown: Breakdown) -> Result<(), Error> {
        let mut events = self.groups.iter().flat_map(|(group, _)| &group.events);
        match (breakdown, &self.target) {
            (Breakdown::PerCpu, Target::Command | Target::Tasks { .. }) => {
                return usage("-A shows each CPU, so it needs -a or -C");
            }
            (Breakdown::PerThread, Target::Command | Target::Cpus(_)) => {
                return usage("--per-thread shows running threads, so it needs -p or -t");
            }
            (Breakdown::PerThread, _) => {
                if let Some(event) = events.find(|event| event.system_wide_only) {
                    return usage(format!(
                        "'{}' cannot be counted by thread; drop --per-thread",
                        event.name
                    ));
                }
            }
            _ => {}
        }
        self.breakdown = breakdown;
        Ok(())
    }

    /// As in perf, one name is for every event, and several go to the events in order. An empty
    /// name means no cgroup.
    pub fn confine(&mut self, cgroups: &[String]) -> Result<(), Error> {
        if cgroups.is_empty() {
            return Ok(());
        }
        if !matches!(self.target, Target::Cpus(_)) {
            return usage("-G counts a cgroup on each CPU, so it needs -a or -C");
        }
        let events: usize = self
            .groups
            .iter()
            .map(|(group, _)| group.events.len())
            .sum();
        if cgroups.len() > events {
            return usage(
                "-G names more cgroups than there are events; repeat the event: -e cs,cs -G a,b",
            );
        }
        let rest = if let [only] = cgroups {
            only.as_str()
        } else {
            ""
        };
        let mut names = cgroups
            .iter()
            .map(String::as_str)
            .chain(std::iter::repeat(rest));
        for (group, cgroup) in &mut self.groups {
            let mut own: Vec<_> = names.by_ref().take(group.events.len()).collect();
            own.dedup();
            let [name] = own[..] else {
                return usage("the events of a group must share one cgroup; name it once for each");
            };
            *cgroup = (!name.is_empty()).then(|| name.to_owned());
        }
        Ok(())
    }
}

fn default_events(catalog: &Catalog, target: &Target) -> String {
    let clock = match target {
        Target::Cpus(_) => "cpu-clock",
        _ => "task-clock",
    };
    let mut events = vec![
        clock,
        "context-switches",
        "cpu-migrations",
        "page-faults",
        "cycles",
    ];
    let stalls = ["stalled-cycles-frontend", "stalled-cycles-backend"];
    events.extend(
        stalls
            .into_iter()
            .filter(|name| catalog.core_pmu_lists(name)),
    );
    events.extend(["instructions", "branches", "branch-misses"]);
    events.join(",")
}
