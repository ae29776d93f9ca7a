//! From the options to the groups of events, and each event's part in its group.

use std::ops::Range;

use corescope::internal::{Members, direct_precise, drop_absent_core_types, ibs_event};
use corescope_events::{Catalog, Event, Group, split_list};
use corescope_workload::unserved_cpus;

use crate::error::Error;
use crate::fitting;
use crate::options::Options;
use crate::trace::TracePlan;

pub(crate) struct Lineup {
    /// As the file states them.
    pub groups: Vec<Group>,
    /// For the first of them.
    pub trace: Option<TracePlan>,
    /// See [`fitting::hold_counters`].
    pub held: Option<Vec<Group>>,
    /// Where the user gets something else than they asked for.
    pub notes: Vec<String>,
}

impl Lineup {
    /// `lists` are of the events to sample, in perf's syntax.
    pub fn new(catalog: &Catalog, options: &Options, lists: &[String]) -> Result<Self, Error> {
        let mut groups = Vec::new();
        for list in lists {
            groups.extend(catalog.parse(list)?);
        }
        for group in &mut groups {
            mark_leader(catalog, options, &mut group.events);
        }
        let trace = TracePlan::new(catalog, options, &mut groups)?;
        let mut notes = Vec::new();
        if !options.also_count.is_empty() {
            groups = with_counted(catalog, lists, &groups, &options.also_count)?;
            for group in &mut groups {
                notes.extend(count_cycles_beside_ibs(catalog, group)?);
            }
        }
        drop_absent_core_types(&mut groups, |group| &mut group.events, Members::AreOptional);
        drop_unserved(options, &mut groups)?;
        let events = groups.iter().flat_map(|group| &group.events);
        notes.extend(events.filter_map(Event::core_type_note));
        for group in &mut groups {
            for part in kernel_groups(group, options) {
                notes.extend(
                    direct_precise(catalog, &mut group.events[part]).map_err(Error::Usage)?,
                );
            }
        }
        let regrouped = |group| fitting::regroup(catalog, options, group, &mut notes);
        let mut groups: Vec<_> = groups.into_iter().flat_map(regrouped).collect();
        fitting::settle_precision(catalog, options, &mut groups);
        let multiplexing = fitting::confirm(catalog, options, &groups)?;
        let held = fitting::hold_counters(catalog, options, &mut groups, !multiplexing.is_empty())?;
        notes.extend(multiplexing);
        Ok(Self {
            groups,
            trace,
            held,
            notes,
        })
    }
}

/// Drops the core types that the chosen CPUs are not of. Any other event that could be opened
/// nowhere is refused.
fn drop_unserved(options: &Options, groups: &mut Vec<Group>) -> Result<(), Error> {
    let cpus = options.target.cpus();
    let is_served = |group: &Group| {
        let lists = || group.events.iter().filter_map(|event| event.cpus.as_ref());
        (cpus.iter()).any(|cpu| lists().all(|list| list.contains(cpu)))
    };
    // A tracer's plan has its own rules for CPUs.
    let unserved = groups.extract_if(.., |it| !is_served(it) && it.events[0].tracer().is_none());
    for Group { events, .. } in Vec::from_iter(unserved) {
        let name = events[0].name_without_core_type();
        let is_elsewhere = |group: &Group| group.events[0].name_without_core_type() == name;
        // The events of `--mem` name their PMUs, though the user did not.
        let is_ours = options.events.is_empty() && !groups.is_empty();
        if !is_ours && !groups.iter().any(is_elsewhere) {
            let reason = unserved_cpus(&events).unwrap_or_default();
            return Err(Error::Usage(format!("cannot sample '{name}': {reason}")));
        }
    }
    Ok(())
}

/// IBS stands still while each of its samples is handled, and the counters do not. Its periods
/// then add up to fewer cycles than went by, so an IPC needs a counter of cycles too.
fn count_cycles_beside_ibs(catalog: &Catalog, group: &mut Group) -> Result<Option<String>, Error> {
    let is = |event: &Event, name| event.generic_name().as_deref() == Some(name);
    let (sampled, counted) = (&group.events[0], &group.events[1..]);
    let is_precise = sampled.modifiers.precision > 0 || sampled.modifiers.max_precision;
    let Some(instructions) = counted.iter().find(|it| is(it, "instructions")) else {
        return Ok(None);
    };
    let lacks_cycles = is(sampled, "cycles") && !counted.iter().any(|it| is(it, "cycles"));
    if !(is_precise && lacks_cycles && ibs_event(catalog, &[]).is_some()) {
        return Ok(None);
    }
    let name = match instructions.name.split_once(':') {
        Some((_, modifiers)) => format!("cycles:{modifiers}"),
        None => String::from("cycles"),
    };
    group.events.extend(catalog.parse(&name)?.remove(0).events);
    Ok(Some(format!(
        "counting '{name}' too, as the periods of IBS leave out the time that its samples take"
    )))
}

/// The event whose samples carry its group's counts: the first that is not there only to lead.
pub(crate) fn reader_of(group: &Group) -> usize {
    group.events.iter().take_while(|it| it.only_leads).count()
}

/// As in perf, a `slots` or `mem-loads-aux` that the user put first leaves the reading of counters
/// to the event after it. In any other group it takes samples.
pub(crate) fn mark_leader(catalog: &Catalog, options: &Options, sampled: &mut [Event]) {
    if let [leader, next, ..] = sampled {
        let reads = next.modifiers.sample_read || !options.also_count.is_empty();
        leader.only_leads |= reads && catalog.is_leader(leader);
    }
}

/// The parts of `group` that are opened together. Events that are read at each drain stand alone,
/// as a sampler on another PMU could not lead them.
pub(crate) fn kernel_groups(group: &Group, options: &Options) -> Vec<Range<usize>> {
    let together = match options.also_count.is_empty() {
        true => group.events.len(),
        false => reader_of(group) + 1,
    };
    let alone = (together..group.events.len()).map(|position| position..position + 1);
    std::iter::once(0..together).chain(alone).collect()
}

/// The sampled event followed by the counted ones, once for each PMU that can sample it.
fn with_counted(
    catalog: &Catalog,
    lists: &[String],
    sampled: &[Group],
    also_count: &[String],
) -> Result<Vec<Group>, Error> {
    let names = |lists: &[String]| -> Result<Vec<String>, Error> {
        let names: Result<Vec<_>, _> = lists.iter().map(|list| split_list(list)).collect();
        Ok(names?.concat())
    };
    let (leaders, counted) = (names(lists)?, names(also_count)?);
    let first = &sampled[0];
    let is_one_event = leaders.len() == reader_of(first) + 1
        && (sampled.len() == 1 || first.events[0].pmu.is_some());
    if !is_one_event {
        return Err(Error::Usage(String::from(
            "--also-count shares its counts among the samples of one event; name only one with -e",
        )));
    }
    let mut groups = catalog.parse(&format!("{{{},{}}}", leaders.join(","), counted.join(",")))?;
    if groups
        .iter()
        .flat_map(|it| &it.events)
        .any(|it| it.tracer().is_some())
    {
        return Err(Error::Usage(String::from(
            "trace has no samples and no counts; drop --also-count",
        )));
    }
    let is_sampled = |event: &Event| sampled.iter().any(|it| it.events[0].source == event.source);
    groups.retain(|group| is_sampled(&group.events[0]));
    for group in &mut groups {
        group.events[0].only_leads = first.events[0].only_leads;
        group.name = Some(corescope_perfdata::Group::READ_AT_DRAINS.to_owned());
        if let Some(event) = group.events.iter().find(|it| it.modifiers.sample_read) {
            return Err(Error::Usage(format!(
                "'{}' reads counters in each sample, and --also-count at each drain; choose one of the two",
                event.name
            )));
        }
        let samples = |event: &&Event| {
            event.modifiers.precision > 0
                || event.modifiers.max_precision
                || event.sampling.frequency.is_some()
                || event.sampling.call_graph.is_some()
        };
        if let Some(event) = group.events[reader_of(group) + 1..].iter().find(samples) {
            return Err(Error::Usage(format!(
                "--also-count takes no samples of '{}'; drop what concerns them, or name it with -e",
                event.name
            )));
        }
    }
    Ok(groups)
}
