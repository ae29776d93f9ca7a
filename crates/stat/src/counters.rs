//! The open events of a request, and their readings as rows.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use corescope::internal::{
    Cause, Count, Descriptor, Reading, Scheduled, Site, THREADS_MAY_BE_MISSED,
    open_on_every_thread, takes_a_counter,
};
use corescope_events::{Event, Metric, Source, Tool};
use corescope_perfdata::AttrFlags;
use corescope_workload::{Exit, Paused, Target, Thread, open_cgroup, thread_name, unserved_cpus};

use crate::cache::CacheCounters;
use crate::core_types::{self, Residency};
use crate::error::{Error, failed_to};
use crate::group::{Member, OpenGroup};
use crate::table::{Note, Place, Row, Table, families};
use crate::{Breakdown, Request};

const NEVER_SCHEDULED: &str = "not counted: the PMU never had enough free counters";
const FEWER_EVENTS: &str = "fix: count fewer events at once or for longer; \
    'corescope doctor' says if the NMI watchdog holds a counter";
const IMPRECISE: &str = "counted without precision, which concerns only samples";
const SPLIT: &str = "counted apart: their weak group does not fit the PMU";
const NO_SPARE_COUNTER: &str = "the sampled events need more counters than there are";
const NEVER_THERE: &str = "not counted: the target never ran on this core type";

pub struct Counters {
    groups: Vec<OpenGroup>,
    /// See [`core_types::open_clocks`].
    clocks: Option<OpenGroup>,
    merges_core_types: bool,
    cache: CacheCounters,
    metrics: Vec<Metric>,
    breakdown: Breakdown,
    /// Where a group that was left out has its rows.
    places: Vec<Place>,
    /// Taken at the start, as a thread may be gone by the end.
    thread_names: HashMap<u32, String>,
    measures_command: bool,
}

impl Counters {
    /// With `on_exec`, events on the command start when it execs. The rest wait for `enable`.
    pub(crate) fn open(
        request: &Request,
        command: Option<&Paused>,
        on_exec: bool,
    ) -> Result<Self, Error> {
        let mut counters = Self::open_kernels(request, command, on_exec)?;
        counters.cache = CacheCounters::open(request, command)?;
        Ok(counters)
    }

    fn open_kernels(
        request: &Request,
        command: Option<&Paused>,
        on_exec: bool,
    ) -> Result<Self, Error> {
        let list = || request.target.threads(command);
        let open = |threads: &[Thread]| Self::open_on(request, threads, on_exec);
        if !request.inherit {
            return open(&list());
        }
        let (mut counters, is_complete) = open_on_every_thread(list, open)?;
        let members = counters.groups.iter_mut().flat_map(|it| &mut it.members);
        for member in members.filter(|_| !is_complete) {
            member.note.get_or_insert(Note {
                text: THREADS_MAY_BE_MISSED.to_owned(),
                lists_events: false,
            });
        }
        Ok(counters)
    }

    fn open_on(request: &Request, threads: &[Thread], on_exec: bool) -> Result<Self, Error> {
        let named = threads
            .iter()
            .filter(|_| request.breakdown == Breakdown::PerThread);
        let mut counters = Self {
            groups: Vec::new(),
            clocks: None,
            merges_core_types: request.merges_core_types,
            cache: CacheCounters::default(),
            metrics: request.metrics.clone(),
            breakdown: request.breakdown,
            places: match request.breakdown {
                Breakdown::PerCpu => request.target.cpus().into_iter().map(Place::Cpu).collect(),
                _ => vec![Place::Everywhere],
            },
            thread_names: named
                .filter_map(|it| Some((it.tid, thread_name(it.tid)?)))
                .collect(),
            measures_command: request.target == Target::Command,
        };
        let on_exec = on_exec && counters.measures_command;
        for (group, cgroup) in request.scheduled() {
            if group.events[0].is_from_resctrl() {
                continue;
            }
            let is_hardware = |it: &Event| it.encoding().is_some_and(|it| takes_a_counter(it.kind));
            if request.held.is_none() && group.events.iter().any(is_hardware) {
                let left_out = OpenGroup::not_counted(group, NO_SPARE_COUNTER)?;
                counters.groups.push(left_out);
                continue;
            }
            let open = |group: &Scheduled| open_group(request, threads, group, cgroup, on_exec);
            let is_weak = group.events.iter().any(|event| event.modifiers.weak);
            match open(group) {
                Err(Error::Open(error)) if is_weak && error.cause() == Cause::GroupDoesNotFit => {
                    for (event, origin) in group.events.iter().zip(&group.origins) {
                        let mut alone = open(&Scheduled {
                            events: vec![event.clone()],
                            origins: vec![*origin],
                            ..group.clone()
                        })?;
                        let split = Note {
                            text: SPLIT.to_owned(),
                            lists_events: true,
                        };
                        alone.members[0].note.get_or_insert(split);
                        counters.groups.push(alone);
                    }
                }
                result => counters.groups.push(result?),
            }
        }
        for member in counters.groups.iter_mut().flat_map(|it| &mut it.members) {
            if member
                .origin
                .is_some_and(|it| request.once_precise.contains(&it))
            {
                member.note.get_or_insert(Note {
                    text: IMPRECISE.to_owned(),
                    lists_events: true,
                });
            }
        }
        let flags = thread_flags(request, on_exec);
        counters.clocks = core_types::open_clocks(&counters.groups, flags)?;
        Ok(counters)
    }

    pub(crate) fn enable(&mut self) -> Result<(), Error> {
        self.cache.restart();
        // `Residency::read` needs the clocks to start last and to stop first.
        let all = self.groups.iter().chain(&self.clocks);
        let waiting = all.filter(|group| !group.starts_on_exec);
        let result = waiting
            .flat_map(OpenGroup::leaders)
            .try_for_each(Descriptor::enable);
        result.map_err(failed_to("start the counters"))
    }

    pub(crate) fn disable(&self) -> Result<(), Error> {
        let mut leaders = (self.clocks.iter().chain(&self.groups)).flat_map(OpenGroup::leaders);
        leaders
            .try_for_each(Descriptor::disable)
            .map_err(failed_to("stop the counters"))
    }

    /// What was counted in the `elapsed` time since the start, or since the last call.
    pub fn read(&mut self, elapsed: Duration, exit: Option<Exit>) -> Result<Table, Error> {
        let exit = exit.filter(|_| self.measures_command);
        let mut table = Table {
            metrics: self.metrics.clone(),
            elapsed,
            cpu_times: exit.map(|exit| (exit.user_time, exit.system_time)),
            ..Table::default()
        };
        let place_of = |site: &Site| match (self.breakdown, site.cpu, site.tid()) {
            (Breakdown::PerCpu, Some(cpu), _) => Place::Cpu(cpu),
            (Breakdown::PerThread, _, Some(tid)) => {
                let name = self.thread_names.get(&tid).cloned().unwrap_or_default();
                Place::Thread { tid, name }
            }
            _ => Place::Everywhere,
        };
        let residency = self.clocks.as_mut().map(Residency::read).transpose();
        let residency = residency.map_err(failed_to("read the time on each CPU"))?;
        let residency = residency.unwrap_or_default();
        for group in &mut self.groups {
            let sums = read_by_place(group, &residency, &self.places, place_of)?;
            for (index, member) in group.members.iter().enumerate() {
                for (place, sum) in &sums {
                    let reading = match member.event.source {
                        Source::Tool(tool) => Some(tool_reading(tool, &table)),
                        _ => sum.as_ref().map(|readings| readings[index]),
                    };
                    table.rows.extend(row(group, member, place, reading));
                }
            }
        }
        self.cache.read(&mut table.rows, &mut table.remarks);
        table.rows.sort_by_key(|row| row.origin);
        table.rows = merge_pmu_families(table.rows);
        Ok(match self.merges_core_types {
            true => table.merge_core_types(),
            false => table,
        })
    }
}

fn open_group(
    request: &Request,
    threads: &[Thread],
    group: &Scheduled,
    cgroup: &Option<String>,
    on_exec: bool,
) -> Result<OpenGroup, Error> {
    let mut sites = request.target.sites(threads, &group.events, false);
    if let Some(name) = cgroup {
        let task = open_cgroup(name)?;
        sites.iter_mut().for_each(|site| site.task = task.clone());
    }
    let flags = match sites.iter().all(|site| site.tid().is_some()) {
        true => thread_flags(request, on_exec),
        false => AttrFlags::empty(),
    };
    match unserved_cpus(&group.events).filter(|_| sites.is_empty()) {
        Some(reason) => Ok(OpenGroup::not_counted(group, &reason)?),
        None => Ok(OpenGroup::open(group, &sites, flags, cgroup.clone())?),
    }
}

fn thread_flags(request: &Request, on_exec: bool) -> AttrFlags {
    let mut flags = AttrFlags::empty();
    flags.set(AttrFlags::INHERIT, request.inherit);
    flags.set(AttrFlags::ENABLE_ON_EXEC, on_exec);
    flags
}

/// The members' readings for each place, or `None` where a pinned group lost its counters.
type Sums = BTreeMap<Place, Option<Vec<Reading>>>;

fn read_by_place(
    group: &mut OpenGroup,
    residency: &Residency,
    places: &[Place],
    place_of: impl Fn(&Site) -> Place,
) -> Result<Sums, Error> {
    let nothing = || Some(vec![Reading::default(); group.members.len()]);
    let mut sums = Sums::new();
    for instance in &mut group.instances {
        let mut added = instance
            .read(&group.members)
            .map_err(failed_to("read the counters"))?;
        if let (Some(added), Some(cpus)) = (&mut added, &group.cpus) {
            residency.confine(instance, added, cpus);
        }
        let sum = sums.entry(place_of(&instance.site)).or_insert_with(nothing);
        *sum = sum
            .take()
            .zip(added)
            .map(|(sum, added)| sum.into_iter().zip(added).map(|(a, b)| a + b).collect());
    }
    if sums.is_empty() {
        sums.extend(places.iter().map(|place| (place.clone(), nothing())));
    }
    Ok(sums)
}

fn tool_reading(tool: Tool, table: &Table) -> Reading {
    let time = match tool {
        Tool::DurationTime => Some(table.elapsed),
        Tool::UserTime => table.cpu_times.map(|times| times.0),
        Tool::SystemTime => table.cpu_times.map(|times| times.1),
    };
    let elapsed = table.elapsed.as_nanos() as u64;
    time.map_or_else(Reading::default, |time| Reading {
        value: time.as_nanos() as u64,
        time_enabled: elapsed,
        time_running: elapsed,
    })
}

fn row(group: &OpenGroup, member: &Member, place: &Place, reading: Option<Reading>) -> Option<Row> {
    let cgroup = &group.cgroup;
    let never_ran = reading.is_some_and(|it| it.time_enabled > 0 && it.time_running == 0);
    // A cgroup whose threads slept lacked no counter.
    let starved = reading.is_none() || never_ran && cgroup.is_none();
    let was_elsewhere = group.cpus.is_some() && reading.is_some_and(|it| it.time_enabled == 0);
    let reading = reading
        .filter(|_| member.absence.is_none())
        .unwrap_or_default();
    let is_scaled = (1..reading.time_enabled).contains(&reading.time_running);
    let shortage = match (&group.hindrance, member.absence) {
        (Some(why), None) if starved => Some(format!("not counted: {why}\n  {FEWER_EVENTS}")),
        (None, None) if starved => Some(format!("{NEVER_SCHEDULED}\n  {FEWER_EVENTS}")),
        (_, None) if was_elsewhere => Some(NEVER_THERE.to_owned()),
        (Some(why), None) if never_ran => Some(format!(
            "not counted: either the target never ran where they count, or {why}"
        )),
        (Some(why), None) if is_scaled && member.note.is_none() => {
            Some(format!("scaled, as they took turns: {why}"))
        }
        _ => None,
    };
    let shortage = shortage.map(|text| Note {
        text,
        lists_events: true,
    });
    Some(Row {
        place: place.clone(),
        event: member.event.clone(),
        origin: member.origin?,
        cgroup: cgroup.clone(),
        count: member.absence.unwrap_or(reading.count()),
        reading,
        noise: None,
        note: shortage.or_else(|| member.note.clone()),
        cache: None,
    })
}

/// One name that stands for several like PMUs, such as memory controllers, is shown as their sum.
fn merge_pmu_families(rows: Vec<Row>) -> Vec<Row> {
    let name = |row: &Row| {
        let is_summed = row.event.pmu.is_some() && row.count != Count::NotSupported;
        is_summed.then(|| row.event.name.clone())
    };
    let merge = |mut parts: Vec<Row>| match parts.len() {
        1 => parts.swap_remove(0),
        _ => Row::sum(&parts),
    };
    families(rows, name).into_iter().map(merge).collect()
}
