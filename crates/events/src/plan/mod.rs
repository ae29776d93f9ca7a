//! Which counter each event gets, and how events that do not fit are split.

mod assign;
mod conflict;
mod demand;
mod one_core;
mod partition;
mod ratios;
#[cfg(test)]
mod tests;

use std::fmt;

use self::demand::{IBS, Rules};
use self::one_core::CorePlanner;
use crate::cpu::{FIRST_FIXED, FIRST_METRIC};
use crate::{Catalog, Encoding, Event, Group, Modifiers};

/// What a plan depends on, besides the CPU.
#[derive(Clone, Copy, Debug, Default)]
pub struct Setting {
    /// The NMI watchdog holds a counter.
    pub watchdog: bool,
    /// How many general counters something else holds, such as a hypervisor.
    pub taken: u32,
    /// Samples of loads say where their data came from.
    pub data_sources: bool,
}

#[derive(Clone, Debug)]
pub struct Plan {
    /// In the order of their first events.
    pub groups: Vec<PlannedGroup>,
    /// Why there is more than one group, and the refusals.
    pub reasons: Vec<String>,
    pub refusals: Vec<Refusal>,
    /// What had to be assumed.
    pub notes: Vec<String>,
    /// `false` if the search for fewer groups was cut short.
    pub is_fewest: bool,
}

/// Why a group in braces had to be split, or an event has no counter.
#[derive(Clone, Debug)]
pub struct Refusal {
    /// The position of the given group.
    pub group: usize,
    pub reason: String,
}

#[derive(Clone, Debug)]
pub struct PlannedGroup {
    /// The core PMU whose counters it uses.
    pub pmu: Option<String>,
    /// In their given order, after any leader that the kernel wants first.
    pub members: Vec<Member>,
    /// Why it has to take turns with others on its core, if it has to.
    pub crowding: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Member {
    pub event: Event,
    /// Its position among all the given events. `None` for a leader that was added.
    pub origin: Option<usize>,
    /// `None` if it takes none of a core's, or they are not known.
    pub counter: Option<Counter>,
    /// As given, or the highest that fits for `P`.
    pub precision: u8,
    /// Why its count or its samples may mislead, although it opens.
    pub caution: Option<String>,
}

/// Shown as `general0`, `fixed1`, `metric2` (a field of Intel's top-down register) or `ibs`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Counter(u8);

impl Counter {
    fn kind(self) -> (&'static str, u32) {
        match u32::from(self.0) {
            ..FIRST_FIXED => ("general", 0),
            FIRST_FIXED..FIRST_METRIC => ("fixed", FIRST_FIXED),
            _ => ("metric", FIRST_METRIC),
        }
    }

    /// Whether it is a field of Intel's top-down register, which cannot overflow.
    pub fn is_metric(self) -> bool {
        self.kind().1 == FIRST_METRIC && 1 << self.0 != IBS
    }

    fn number(self) -> u32 {
        u32::from(self.0) - self.kind().1
    }
}

impl fmt::Display for Counter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match 1 << self.0 {
            IBS => f.write_str("ibs"),
            _ => write!(f, "{}{}", self.kind().0, self.number()),
        }
    }
}

/// A given event, and where it stands.
struct Item<'a> {
    event: &'a Event,
    origin: usize,
    group: usize,
    /// The modifiers of its group's leader.
    leader: Modifiers,
    is_weak: bool,
    core: Option<usize>,
}

impl Member {
    fn of(item: &Item<'_>) -> Self {
        Self {
            event: item.event.clone(),
            origin: Some(item.origin),
            counter: None,
            precision: item.event.modifiers.precision,
            caution: None,
        }
    }
}

impl PlannedGroup {
    fn has(&self, item: &Item<'_>) -> bool {
        self.members.iter().any(|it| it.origin == Some(item.origin))
    }

    /// The events to open, the leader first.
    pub fn events(&self) -> Vec<Event> {
        self.members.iter().map(|it| it.event.clone()).collect()
    }

    /// The kernel takes two modifiers from the leader, and refuses them on a member.
    fn hand_modifiers_to_leader(&mut self) {
        let (mut pinned, mut exclusive) = (false, false);
        for member in &mut self.members {
            pinned |= std::mem::take(&mut member.event.modifiers.pinned);
            exclusive |= std::mem::take(&mut member.event.modifiers.exclusive);
        }
        let leader = &mut self.members[0].event.modifiers;
        (leader.pinned, leader.exclusive) = (pinned, exclusive);
    }
}

impl Catalog {
    fn rules_for(&self, event: &Event) -> Option<Rules<'_>> {
        Rules::of(&self.machine.cores()[self.machine.core_of(event)?])
    }

    /// The PMU whose counters an event takes, if it is that of a core.
    pub fn core_pmu_of(&self, event: &Event) -> Option<&str> {
        Some(&self.machine.cores()[self.machine.core_of(event)?].pmu.name)
    }

    /// Whether it is Intel's `slots` or `mem-loads-aux`, however it was spelled.
    pub fn is_leader(&self, event: &Event) -> bool {
        let leads = |(rules, encoding): (Rules<'_>, _)| rules.demand(encoding, 0).leads.is_some();
        self.rules_for(event)
            .zip(event.encoding())
            .is_some_and(leads)
    }

    /// The highest precision at which an event yields samples by itself. `None` if it is not a
    /// core's event, or nothing is known of the core.
    pub fn highest_precision(&self, event: &Event) -> Option<u8> {
        Some(self.rules_for(event)?.highest_precision(event))
    }

    /// The counters that an event may use, as ranges such as `general0-3`.
    pub fn counters_for(&self, event: &Event) -> Option<Vec<String>> {
        let rules = self.rules_for(event)?;
        let demand = rules.demand(event.encoding()?, event.modifiers.precision);
        Some(conflict::counter_ranges(demand.counters))
    }

    /// Packs the events into the fewest groups that each fit. Those in braces stay together if
    /// they can, and so do the two sides of a ratio.
    pub fn plan(&self, groups: &[Group], setting: Setting) -> Plan {
        let mut items = Vec::new();
        for (group, Group { events, .. }) in groups.iter().enumerate() {
            let (first, is_weak) = (items.len(), events.iter().any(|it| it.modifiers.weak));
            items.extend(events.iter().enumerate().map(|(position, event)| Item {
                event,
                origin: first + position,
                group,
                leader: events[0].modifiers,
                is_weak,
                core: self.machine.core_of(event),
            }));
        }
        let mut plan = Plan {
            groups: Vec::new(),
            reasons: Vec::new(),
            refusals: Vec::new(),
            notes: Vec::new(),
            is_fewest: true,
        };
        self.plan_cores(&items, setting, &mut plan);
        plan.sort();
        for given in items.chunk_by(|a, b| a.group == b.group) {
            plan.place_others(given);
        }
        plan.sort();
        let refusals = plan.refusals.iter().map(|it| it.reason.clone());
        plan.reasons.extend(refusals);
        let mut seen = std::collections::HashSet::new();
        plan.reasons.retain(|text| seen.insert(text.clone()));
        let groups = plan.groups.iter_mut();
        groups.for_each(PlannedGroup::hand_modifiers_to_leader);
        if plan.groups.len() == 1 && plan.refusals.is_empty() {
            plan.reasons.clear();
        }
        plan
    }

    fn plan_cores(&self, items: &[Item<'_>], setting: Setting, plan: &mut Plan) {
        let mut used = Vec::new();
        for (index, core) in self.machine.cores().iter().enumerate() {
            let own: Vec<_> = items.iter().filter(|it| it.core == Some(index)).collect();
            if own.is_empty() {
                continue;
            }
            used.push(&core.pmu.name);
            let Some(rules) = Rules::of(core) else {
                let note = format!("nothing is known of the counters of {}", core.title());
                plan.notes.push(note);
                plan.groups.push(PlannedGroup {
                    pmu: Some(core.pmu.name.clone()),
                    members: own.into_iter().map(Member::of).collect(),
                    crowding: None,
                });
                continue;
            };
            if core.model.is_none() && !core.has_folder {
                plan.notes.push(format!(
                    "{} is not a known CPU, so it is taken to have {}, without limits for single events",
                    core.title(),
                    conflict::listed(conflict::counter_ranges(rules.design.counters))
                ));
            }
            CorePlanner::run(rules, setting, own, plan);
        }
        if used.len() > 1 {
            let kinds = conflict::listed(used);
            let reason =
                format!("{kinds} are different kinds of core, and a group cannot span them");
            let spans = |given: &[Item]| {
                let mut cores = given.iter().filter_map(|item| item.core);
                !given[0].is_weak
                    && cores
                        .next()
                        .is_some_and(|it| cores.any(|other| other != it))
            };
            let given = items.chunk_by(|a, b| a.group == b.group);
            plan.refusals
                .extend(given.filter(|it| spans(it)).map(|it| Refusal {
                    group: it[0].group,
                    reason: reason.clone(),
                }));
            plan.reasons.push(reason);
        }
    }
}

impl Plan {
    /// Why some groups have to take turns on a core, if they have to.
    pub fn crowding(&self) -> Option<&str> {
        self.groups.iter().find_map(|it| it.crowding.as_deref())
    }

    /// Why the given group at this position cannot be had as it stands.
    pub fn refusal_of(&self, group: usize) -> Option<&str> {
        let refusal = self.refusals.iter().find(|it| it.group == group);
        refusal.map(|it| it.reason.as_str())
    }

    /// What had to be assumed, and what may mislead.
    pub fn all_notes(&self) -> Vec<String> {
        let cautions = self.members().filter_map(|it| it.caution.clone());
        let gave_up =
            "the search for fewer groups was cut short, so there may be a plan with fewer";
        let gave_up = (!self.is_fewest).then(|| gave_up.to_owned());
        self.notes
            .iter()
            .cloned()
            .chain(cautions)
            .chain(gave_up)
            .collect()
    }

    pub fn members(&self) -> impl Iterator<Item = &Member> {
        self.groups.iter().flat_map(|group| &group.members)
    }

    fn sort(&mut self) {
        let first = |group: &PlannedGroup| group.members.iter().filter_map(|it| it.origin).min();
        self.groups.sort_by_key(first);
    }

    /// Events that take no counter of a core stay with their group, or else join the first.
    fn place_others(&mut self, given: &[Item<'_>]) {
        let others = given.iter().filter(|item| item.core.is_none());
        let is_free = |item: &Item| {
            let kinds = [
                Encoding::SOFTWARE,
                Encoding::TRACEPOINT,
                Encoding::BREAKPOINT,
            ];
            item.event
                .encoding()
                .is_none_or(|it| kinds.contains(&it.kind))
        };
        let foreign = others.clone().find(|item| !is_free(item));
        let is_alone = foreign.is_some() || given[0].leader.pinned || given[0].leader.exclusive;
        let home = match given.iter().find(|item| item.core.is_some()) {
            Some(item) => self.groups.iter().position(|group| group.has(item)),
            None => (!is_alone && !self.groups.is_empty()).then_some(0),
        };
        let Some(home) = home else {
            let name = &foreign.unwrap_or(&given[0]).event.name;
            let reason = format!("{name} is not planned with the counters of a core");
            self.reasons.extend(is_alone.then_some(reason));
            self.groups.push(PlannedGroup {
                pmu: None,
                members: others.map(Member::of).collect(),
                crowding: None,
            });
            return;
        };
        let members = &mut self.groups[home].members;
        for item in others {
            let is_later = |it: &Member| !it.event.only_leads && it.origin > Some(item.origin);
            let position = members.iter().position(is_later).unwrap_or(members.len());
            members.insert(position, Member::of(item));
        }
    }
}
