//! Whether the groups to sample fit the counters: by the plan, and then by the kernel's word.

use corescope::internal::{host_setting, needs_plan, run_at_once};
use corescope_events::plan::{Member, Plan, PlannedGroup, Setting};
use corescope_events::{Catalog, Event, Group};

use crate::error::Error;
use crate::lineup::{kernel_groups, mark_leader};
use crate::options::{Options, Regions};
use crate::regions;

const TOO_FEW: &str =
    "the kernel finds too few free counters; 'corescope doctor' may say who holds them";

fn setting(options: &Options) -> Setting {
    Setting {
        data_sources: options.data_addresses,
        ..host_setting()
    }
}

fn names(events: &[Event]) -> String {
    let names: Vec<_> = events.iter().map(|event| event.name.as_str()).collect();
    names.join(",")
}

/// Gives a group the leader that the kernel wants, and splits a weak one that does not fit.
pub(crate) fn regroup(
    catalog: &Catalog,
    options: &Options,
    group: Group,
    notes: &mut Vec<String>,
) -> Vec<Group> {
    if !needs_plan(catalog, &group.events) {
        return vec![group];
    }
    let together = kernel_groups(&group, options).swap_remove(0);
    let (events, counted) = group.events.split_at(together.end);
    let named = |events: Vec<Event>| Group {
        name: group.name.clone(),
        events,
    };
    let plan = |taken| {
        catalog.plan(
            &[named(events.to_vec())],
            Setting {
                taken,
                ..setting(options)
            },
        )
    };
    let is_weak = events.len() > 1 && events.iter().any(|event| event.modifiers.weak);
    let runs = |plan: &Plan| {
        let mut groups = plan.groups.iter();
        !is_weak || groups.all(|it| run_at_once(&[&it.events()]) != Some(false))
    };
    let mut plans = (0..events.len() as u32).map(plan);
    let Some(plan) = plans.find(runs).filter(|it| it.refusals.is_empty()) else {
        return vec![group];
    };
    if let Some(why) = plan.crowding() {
        notes.push(format!(
            "the weak group {{{}}} is split: {why}",
            names(events)
        ));
    }
    let event = |member: &Member| {
        let mut event = member.event.clone();
        event.only_leads &= member.origin.is_none();
        event
    };
    let complete = |planned: &PlannedGroup| {
        let mut sampled: Vec<_> = planned.members.iter().map(event).collect();
        mark_leader(catalog, options, &mut sampled);
        named([&sampled, counted].concat())
    };
    plan.groups.iter().map(complete).collect()
}

/// The groups as the kernel gets them, without those that take no counter of a core.
fn parts_on_cores(catalog: &Catalog, options: &Options, groups: &[Group]) -> Vec<Group> {
    let mut parts = Vec::new();
    for group in groups {
        parts.extend(kernel_groups(group, options).into_iter().map(|part| Group {
            name: None,
            events: group.events[part].to_vec(),
        }));
    }
    parts.retain(|part| needs_plan(catalog, &part.events));
    parts
}

/// Lowers each `P` to the precision at which all the groups fit together. Alone, each would take
/// the highest, which on some CPUs only one counter has.
pub(crate) fn settle_precision(catalog: &Catalog, options: &Options, groups: &mut [Group]) {
    let mut all = groups.iter().flat_map(|group| &group.events);
    let takes_any = |it: &Event| it.modifiers.max_precision && needs_plan(catalog, [it]);
    if groups.len() < 2 || !all.any(takes_any) {
        return;
    }
    let parts = parts_on_cores(catalog, options, groups);
    let plan = catalog.plan(&parts, setting(options));
    for planned in plan.groups.iter().filter(|it| it.crowding.is_none()) {
        for member in planned.members.iter().filter(|it| it.counter.is_some()) {
            let events = groups.iter_mut().flat_map(|group| &mut group.events);
            for event in events.filter(|it| it.name == member.event.name) {
                event.most_precision = event.most_precision.min(member.precision);
            }
        }
    }
}

/// The group that each thread counts in its regions, for each core type. It is named `regions`.
fn region_groups(catalog: &Catalog, options: &Options) -> Result<Vec<Group>, Error> {
    let names = match &options.regions {
        Regions::On(lists) if !lists.is_empty() => regions::event_names(lists)?,
        _ => return Ok(Vec::new()),
    };
    // Whoever opens the regions reports a wrong name.
    let groups = catalog.parse(&format!("regions{{{}}}", names.join(",")));
    let on_cores = |group: &Group| needs_plan(catalog, &group.events);
    Ok(groups.into_iter().flatten().filter(on_cores).collect())
}

/// Pins the sampled groups if this command counts hardware events too, so that those cannot
/// multiplex them. Returns all that then holds counters, the regions' events included, or `None`
/// if the sampled groups are multiplexed among themselves.
pub(crate) fn hold_counters(
    catalog: &Catalog,
    options: &Options,
    groups: &mut [Group],
    are_multiplexed: bool,
) -> Result<Option<Vec<Group>>, Error> {
    let of_regions = region_groups(catalog, options)?;
    let has_regions = !of_regions.is_empty();
    let mut held = [parts_on_cores(catalog, options, groups), of_regions].concat();
    if has_regions && let Some((events, reason)) = shortages(catalog, options, &held).pop() {
        return Err(Error::DoesNotFit { events, reason });
    }
    if are_multiplexed || !has_regions && !options.has_counters_beside {
        return Ok(None);
    }
    let sampled = groups
        .iter_mut()
        .filter(|it| needs_plan(catalog, &it.events));
    sampled.chain(&mut held).for_each(|it| it.events[0].pin());
    Ok(Some(held))
}

/// Refuses what would open and then never run. Returns a note for each core type on which the
/// groups are multiplexed.
pub(crate) fn confirm(
    catalog: &Catalog,
    options: &Options,
    groups: &[Group],
) -> Result<Vec<String>, Error> {
    let parts = parts_on_cores(catalog, options, groups);
    let plan = catalog.plan(&parts, setting(options));
    let leader_of = |part: &Group| {
        let alone = catalog.plan(std::slice::from_ref(part), setting(options));
        let leader = alone.members().find(|it| it.origin.is_none());
        leader.filter(|_| !options.also_count.is_empty()).cloned()
    };
    if let Some(leader) = parts.iter().find_map(leader_of) {
        return Err(Error::Usage(format!(
            "--also-count opens each event by itself, and one of them needs '{0}' as its leader; \
             use -e '{{{0},SAMPLED,COUNTED}}:S'",
            leader.event.name
        )));
    }
    for planned in &plan.groups {
        let is_read = planned
            .members
            .iter()
            .any(|it| it.event.modifiers.sample_read);
        let is_metric = |it: &&Member| it.counter.is_some_and(|it| it.is_metric());
        if let Some(member) = planned.members.iter().find(is_metric).filter(|_| !is_read) {
            return Err(Error::Usage(format!(
                "'{0}' is a share of the top-down register, which cannot take samples; count it with \
                 'corescope stat', or read it in another event's samples with -e '{{cycles,{0}}}:S'",
                member.event.name
            )));
        }
    }
    for (position, Group { events, .. }) in parts.iter().enumerate() {
        let refusal = plan.refusal_of(position);
        let is_doubtful = events.len() > 1 || refusal.is_some();
        match (is_doubtful.then(|| run_at_once(&[events])), refusal) {
            (Some(Some(false)), why) | (Some(None), why @ Some(_)) => {
                return Err(Error::DoesNotFit {
                    events: names(events),
                    reason: why.unwrap_or(TOO_FEW).to_owned(),
                });
            }
            _ => {}
        }
    }
    let mut notes = Vec::new();
    for (events, reason) in shortages(catalog, options, &parts) {
        if !options.also_count.is_empty() {
            return Err(Error::DoesNotFit { events, reason });
        }
        notes.push(format!(
            "the events take turns, so each is sampled for only a part of the time: {reason}"
        ));
    }
    Ok(notes)
}

/// For each core type on which the groups do not all run at once: their names, and why.
fn shortages(catalog: &Catalog, options: &Options, parts: &[Group]) -> Vec<(String, String)> {
    let mut shortages = Vec::new();
    for pmu in catalog.core_pmus() {
        let is_own =
            |events: &&[Event]| events.iter().any(|it| catalog.core_pmu_of(it) == Some(pmu));
        let own: Vec<_> = parts
            .iter()
            .map(|it| &it.events[..])
            .filter(is_own)
            .collect();
        if own.len() < 2 || run_at_once(&own) != Some(false) {
            continue;
        }
        let plan = catalog.plan(parts, setting(options));
        let planned = plan
            .groups
            .iter()
            .filter(|it| it.pmu.as_deref() == Some(pmu));
        let reason = planned.filter_map(|it| it.crowding.as_deref()).next();
        shortages.push((names(&own.concat()), reason.unwrap_or(TOO_FEW).to_owned()));
    }
    shortages
}
