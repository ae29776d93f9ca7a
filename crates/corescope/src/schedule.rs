//! The groups in which to count events: planned first, and then confirmed by the kernel.

use corescope_events::plan::{Member, Plan, PlannedGroup, Setting};
use corescope_events::{Catalog, Event, Group};

use crate::host::{has_core_pmu, sysctl};
use crate::trial::{is_absent, run_at_once};

/// No core has more general counters that something else could hold.
const MOST_TAKEN: u32 = 8;

/// Events to open as one group, the leader first.
#[derive(Clone, Debug)]
pub struct Scheduled {
    pub events: Vec<Event>,
    /// Each one's position among all the given events. `None` for a leader that was added.
    pub origins: Vec<Option<usize>>,
    /// Why it may not have its counters, or not all the time.
    pub hindrance: Option<String>,
    /// Whether it holds events of several given groups.
    pub is_merged: bool,
}

/// What a plan for this machine has to reckon with.
pub fn host_setting() -> Setting {
    Setting {
        watchdog: sysctl("nmi_watchdog").is_some_and(|it| it != 0) && has_core_pmu() == Some(true),
        ..Setting::default()
    }
}

/// Whether any of the events takes a counter that this machine has.
pub fn needs_plan<'a>(catalog: &Catalog, events: impl IntoIterator<Item = &'a Event>) -> bool {
    let is_core = |event| catalog.core_pmu_of(event).is_some();
    !catalog.core_pmus().is_empty() && events.into_iter().any(is_core)
}

/// The groups in which to count `groups`, on the counters that the pinned groups `held` leave free.
pub fn schedule_beside(catalog: &Catalog, held: &[Group], groups: &[Group]) -> Vec<Scheduled> {
    let first: usize = held.iter().map(|group| group.events.len()).sum();
    let mut scheduled = schedule(catalog, &[held, groups].concat());
    scheduled.retain(|group| group.origins.iter().flatten().all(|it| *it >= first));
    let origins = scheduled.iter_mut().flat_map(|group| &mut group.origins);
    origins.flatten().for_each(|origin| *origin -= first);
    scheduled
}

/// Events stay as they were given if they all fit. Otherwise they are regrouped, so that the
/// kernel's turns keep ratios together. A strong group that does not fit stays too, for the kernel
/// to judge.
fn schedule(catalog: &Catalog, groups: &[Group]) -> Vec<Scheduled> {
    let mut next = 0..;
    let as_given = groups.iter().map(|group| Scheduled {
        events: group.events.clone(),
        origins: next.by_ref().take(group.events.len()).map(Some).collect(),
        hindrance: None,
        is_merged: false,
    });
    let (mut planned, mut rest): (Vec<_>, Vec<_>) =
        as_given.partition(|it| needs_plan(catalog, &it.events));
    if planned.is_empty() {
        return rest;
    }
    let setting = host_setting();
    if plan(catalog, &planned, setting).crowding().is_some() {
        rest.extend(planned.extract_if(.., |it| it.events.iter().all(is_absent)));
    }
    let attempt = |taken| arrange(catalog, planned.clone(), Setting { taken, ..setting });
    let is_confirmed = |groups: &Vec<Scheduled>| all_run(catalog, groups);
    let confirmed = (0..=MOST_TAKEN).map(attempt).find(is_confirmed);
    // Unconfirmed groups are worth the risk only for the leaders that they add.
    let adds_leader = |groups: &Vec<Scheduled>| groups.iter().any(|it| it.origins.contains(&None));
    let confirmed = confirmed.or_else(|| Some(attempt(0)).filter(adds_leader));
    rest.extend(confirmed.unwrap_or(planned));
    rest.sort_by_key(|group| group.origins.iter().flatten().min().copied());
    rest
}

fn plan(catalog: &Catalog, groups: &[Scheduled], setting: Setting) -> Plan {
    let group = |it: &Scheduled| Group {
        name: None,
        events: it.events.clone(),
    };
    catalog.plan(&groups.iter().map(group).collect::<Vec<_>>(), setting)
}

fn arrange(catalog: &Catalog, mut groups: Vec<Scheduled>, setting: Setting) -> Vec<Scheduled> {
    let first = plan(catalog, &groups, setting);
    for (position, group) in groups.iter_mut().enumerate() {
        group.hindrance = first.refusal_of(position).map(str::to_owned);
    }
    let (refused, mut groups): (Vec<_>, Vec<_>) =
        groups.into_iter().partition(|it| it.hindrance.is_some());
    let plan = match refused[..] {
        [] => first,
        _ => plan(catalog, &groups, setting),
    };
    if plan.crowding().is_some() || plan.members().any(|it| it.event.only_leads) {
        let origins: Vec<_> = groups.iter().flat_map(|it| &it.origins).copied().collect();
        let homes = groups
            .iter()
            .zip(0..)
            .flat_map(|(it, at)| vec![at; it.events.len()]);
        let homes: Vec<usize> = homes.collect();
        let home = |member: &Member| Some(homes[member.origin?]);
        let spans_groups = |group: &PlannedGroup| {
            let homes = group.members.iter().filter_map(home);
            homes.clone().min() != homes.max()
        };
        // No company was asked for an event outside braces, so it may be parted from it again.
        let event = |member: &Member| {
            let mut event = member.event.clone();
            event.modifiers.weak |= home(member).is_some_and(|it| groups[it].events.len() == 1);
            event
        };
        let regroup = |group: &PlannedGroup| Scheduled {
            events: group.members.iter().map(event).collect(),
            origins: group.members.iter().map(|it| origins[it.origin?]).collect(),
            hindrance: group.crowding.clone(),
            is_merged: spans_groups(group),
        };
        groups = plan.groups.iter().map(regroup).collect();
    }
    [groups, refused].concat()
}

/// Whether each group that may be split runs, beside the pinned ones of its core.
fn all_run(catalog: &Catalog, groups: &[Scheduled]) -> bool {
    let core = |group: &Scheduled| group.events.iter().find_map(|it| catalog.core_pmu_of(it));
    let is_pinned = |group: &Scheduled| group.events[0].modifiers.pinned;
    let is_ours = |group: &&Scheduled| {
        let is_weak = group.events.iter().any(|it| it.modifiers.weak);
        (is_weak || group.is_merged) && group.events.len() > 1 && !is_pinned(group)
    };
    groups.iter().filter(is_ours).all(|group| {
        let pinned = groups
            .iter()
            .filter(|it| is_pinned(it) && core(it) == core(group));
        let together: Vec<_> = pinned.chain([group]).map(|it| &it.events[..]).collect();
        run_at_once(&together) != Some(false)
    })
}

/// Why a group cannot be had as it stands, as far as the tables know.
pub fn refusal(catalog: &Catalog, events: &[Event], setting: Setting) -> Option<String> {
    let group = Group {
        name: None,
        events: events.to_vec(),
    };
    let plan = needs_plan(catalog, events).then(|| catalog.plan(&[group], setting))?;
    let leader = plan
        .members()
        .find(|it| it.event.only_leads && it.origin != Some(0));
    let lacks = leader.map(|it| format!("its group must start with '{}'", it.event.name));
    plan.refusal_of(0).map(str::to_owned).or(lacks)
}
