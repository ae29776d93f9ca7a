//! What to count.

use std::cell::OnceCell;
use std::ops::Range;

use corescope::internal::{Scheduled, host_setting, online_cpus, schedule_beside};
use corescope_events::{Catalog, Event, Group, Metric, Sampling};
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
    pub(crate) catalog: Catalog,
    /// Each with the name of its cgroup.
    pub(crate) groups: Vec<(Group, Option<String>)>,
    /// The same, as they are opened.
    scheduled: OnceCell<Vec<(Scheduled, Option<String>)>>,
    pub(crate) metrics: Vec<Metric>,
    /// The positions of the events that were given with a precision.
    pub(crate) once_precise: Vec<usize>,
    pub(crate) breakdown: Breakdown,
    /// Whether to follow new threads and processes.
    pub inherit: bool,
    pub(crate) per_domain: bool,
    /// Whether to add up each event over the core types of a hybrid CPU.
    pub merges_core_types: bool,
    /// The pinned groups that this command opens besides. `None` if it has no counter to spare.
    pub(crate) held: Option<Vec<Group>>,
}

/// The names that the user gave, each a list.
#[derive(Clone, Copy, Debug, Default)]
pub struct Wanted<'a> {
    pub events: &'a [String],
    pub metrics: &'a [String],
    /// How often `-d` was given.
    pub detail: usize,
}

fn usage<T>(reason: impl Into<String>) -> Result<T, Error> {
    Err(Error::Usage(reason.into()))
}

impl Request {
    /// The wanted events or perf's default ones, then those of `-d`, then the metrics' inputs.
    pub fn new(catalog: Catalog, target: Target, wanted: Wanted<'_>) -> Result<Self, Error> {
        let wants_defaults = wanted.events.is_empty() && wanted.metrics.is_empty();
        let defaults = wants_defaults.then(|| default_events(&catalog, &target));
        let given = defaults.iter().chain(wanted.events).map(String::as_str);
        let mut groups = Vec::new();
        for list in given.chain(DETAILS.into_iter().take(wanted.detail)) {
            groups.extend(catalog.parse(list)?);
        }
        let metrics = match wanted.metrics {
            [] => Vec::new(),
            lists => catalog.add_metrics(lists, &mut groups, host_setting())?,
        };
        for event in groups.iter().flat_map(|group| &group.events) {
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
            once_precise: drop_precision(&catalog, &mut groups),
            target,
            catalog,
            groups: groups.into_iter().map(|group| (group, None)).collect(),
            scheduled: OnceCell::new(),
            metrics,
            breakdown: Breakdown::Total,
            inherit: true,
            per_domain: false,
            merges_core_types: false,
            held: Some(Vec::new()),
        })
    }

    /// Every event that was asked for, with its cgroup.
    pub(crate) fn events(&self) -> impl Iterator<Item = (&Event, &Option<String>)> {
        let groups = self.groups.iter();
        groups.flat_map(|(group, cgroup)| group.events.iter().map(move |event| (event, cgroup)))
    }

    /// Gives each cache its own rows of cache monitoring.
    pub fn split_domains(&mut self) -> Result<(), Error> {
        if !self.events().any(|(event, _)| event.is_from_resctrl()) {
            return usage("--per-domain is for llc_occupancy and the mbm events; add one with -e");
        }
        self.per_domain = true;
        Ok(())
    }

    /// The groups to open, each with its cgroup. Those of different cgroups do not compete.
    pub(crate) fn scheduled(&self) -> &[(Scheduled, Option<String>)] {
        self.scheduled.get_or_init(|| {
            let (mut all, mut first) = (Vec::new(), 0);
            let held = self.held.as_deref().unwrap_or_default();
            for run in self.groups.chunk_by(|a, b| a.1 == b.1) {
                let groups: Vec<_> = run.iter().map(|(group, _)| group.clone()).collect();
                for mut group in schedule_beside(&self.catalog, held, &groups) {
                    group
                        .origins
                        .iter_mut()
                        .flatten()
                        .for_each(|it| *it += first);
                    all.push((group, run[0].1.clone()));
                }
                first += groups.iter().map(|it| it.events.len()).sum::<usize>();
            }
            all
        })
    }

    /// Some of Intel's top-down events count for both threads of a core.
    pub(crate) fn check_metrics(&self) -> Result<(), Error> {
        let Some(metric) = self.metrics.iter().find(|it| it.needs_whole_cores) else {
            return Ok(());
        };
        let covers_all = self.target == Target::Cpus(online_cpus())
            && self.breakdown == Breakdown::Total
            && self.groups.iter().all(|(_, cgroup)| cgroup.is_none());
        match covers_all {
            true => Ok(()),
            false => usage(format!(
                "on this CPU with SMT on, {} holds only for whole cores; use -a, without -A and -G",
                metric.name
            )),
        }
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
        let typed = self.typed_groups();
        let events: usize = typed.iter().map(|(_, members)| members).sum();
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
        for (parts, members) in typed {
            let mut own: Vec<_> = names.by_ref().take(members).collect();
            own.dedup();
            let [name] = own[..] else {
                return usage("the events of a group must share one cgroup; name it once for each");
            };
            for (_, cgroup) in &mut self.groups[parts] {
                *cgroup = (!name.is_empty()).then(|| name.to_owned());
            }
        }
        Ok(())
    }

    /// Each group as it was typed: the positions of its parts, of which a hybrid CPU has one for
    /// each core type, and its number of members.
    fn typed_groups(&self) -> Vec<(Range<usize>, usize)> {
        let leader = |at: usize| &self.groups[at].0.events[0];
        let mut typed: Vec<(Range<usize>, usize)> = Vec::new();
        for (at, (group, _)) in self.groups.iter().enumerate() {
            let is_other_part = |earlier: usize| {
                let (a, b) = (leader(earlier), leader(at));
                (a.is_per_core_type && b.is_per_core_type)
                    && (&a.pmu, &a.name) != (&b.pmu, &b.name)
                    && a.name_without_core_type() == b.name_without_core_type()
            };
            match typed.last_mut() {
                Some((parts, members)) if parts.clone().all(is_other_part) => {
                    (parts.end, *members) = (at + 1, group.events.len().max(*members));
                }
                _ => typed.push((at..at + 1, group.events.len())),
            }
        }
        typed
    }
}

/// x86 refuses to count a precise event. Returns the positions of those that were.
fn drop_precision(catalog: &Catalog, groups: &mut [Group]) -> Vec<usize> {
    let mut positions = Vec::new();
    for (position, event) in groups.iter_mut().flat_map(|it| &mut it.events).enumerate() {
        let given = event.modifiers;
        if (given.precision > 0 || given.max_precision) && catalog.core_pmu_of(event).is_some() {
            (event.modifiers.precision, event.modifiers.max_precision) = (0, false);
            event.modifiers.host |= given.excludes_guest();
            positions.push(position);
        }
    }
    positions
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
