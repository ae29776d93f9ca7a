//! Finding a recording's events by the names that users give them.

use std::collections::BTreeSet;

use corescope_perfdata::{Attr, Event, Events};

use crate::error::Error;
use crate::recording::Recording;

/// One event, on every type of core that has it.
pub struct WholeEvent {
    pub name: String,
    /// Indices of the recording's events.
    pub members: Vec<usize>,
}

impl Recording {
    /// The events of these indices, with those of a hybrid CPU put together.
    pub fn across_cores(&self, indices: impl Iterator<Item = usize>) -> Vec<WholeEvent> {
        let mut found: Vec<WholeEvent> = Vec::new();
        for index in indices {
            let name = &self.header.events[index].name;
            let (common, core_type) = (without_core(name), self.core_type(index));
            let lacks_this_core_type = |other: &&mut WholeEvent| {
                let is_other = |own: Option<String>| own.is_some() && own != core_type;
                without_core(&self.header.events[other.members[0]].name) == common
                    && core_type.is_some()
                    && other.members.iter().all(|&it| is_other(self.core_type(it)))
            };
            match found.iter_mut().find(lacks_this_core_type) {
                Some(other) => {
                    other.members.push(index);
                    other.name = common;
                }
                None => found.push(WholeEvent {
                    name: name.clone(),
                    members: vec![index],
                }),
            }
        }
        found
    }

    /// The core PMU of the event at `index`: by its name or, after a `name=` term, by its attr.
    fn core_type(&self, index: usize) -> Option<String> {
        let Event { name, attr, .. } = &self.header.events[index];
        let by_attr = || {
            let kind = match attr.kind {
                Attr::TYPE_HARDWARE | Attr::TYPE_HW_CACHE => (attr.config >> 32) as u32,
                kind => kind,
            };
            let mut pmus = self.header.features.pmus()?.into_iter();
            Some(pmus.find(|(known, _)| *known == kind)?.1)
        };
        let by_name = name.split_once('/').map(|(pmu, _)| pmu.to_owned());
        let is_hybrid = |pmu: &String| is_core_pmu(pmu) && pmu != "cpu";
        (by_name.filter(is_hybrid)).or_else(|| by_attr().filter(is_hybrid))
    }

    /// Whether two events were counted on the same core types, and so have a true ratio.
    pub(crate) fn cover_the_same_cores(&self, a: usize, b: usize) -> bool {
        let types_of = |wanted: &dyn Fn(usize) -> bool| -> BTreeSet<_> {
            let members = (0..self.header.events.len()).filter(|&it| wanted(it));
            members.filter_map(|it| self.core_type(it)).collect()
        };
        let covered = |event| match types_of(&|it| self.counted_as(it) == event) {
            own if own.is_empty() => types_of(&|_| true),
            own => own,
        };
        covered(a) == covered(b)
    }

    /// Has analyses count the samples of each core type as those of one event, which is named
    /// without a core type.
    pub fn merge_core_types(&mut self) {
        let mut events = self.header.events.to_vec();
        for WholeEvent { name, members } in self.across_cores(0..events.len()) {
            for &member in &members {
                self.counted_as[member] = members[0];
            }
            events[members[0]].name = name;
        }
        self.header.events = Events::new(events);
    }

    /// By their whole name, or else by that without the type of core, or else by their base name.
    pub(crate) fn events_called(&self, typed: &str) -> Vec<usize> {
        let events = &self.header.events;
        let spellings: [fn(&str) -> String; 3] = [str::to_owned, without_core, base_event_name];
        let find = |spell: fn(&str) -> String| {
            let is_typed = |&it: &usize| spell(&events[it].name).eq_ignore_ascii_case(typed.trim());
            Some(Vec::from_iter((0..events.len()).filter(is_typed))).filter(|it| !it.is_empty())
        };
        spellings.into_iter().find_map(find).unwrap_or_default()
    }

    /// The members of the one event that is called so.
    pub fn find_events(&self, typed: &str) -> Result<Vec<usize>, Error> {
        let mut found = self.across_cores(self.events_called(typed).into_iter());
        // No spelling could tell apart two events of one name.
        found.dedup_by(|a, b| a.name == b.name);
        if found.len() == 1 {
            return Ok(found.remove(0).members);
        }
        let (problem, names): (_, Vec<&str>) = match found.is_empty() {
            true => (
                format!("the recording has no event {typed:?}; it has"),
                self.header.events.iter().map(|it| &*it.name).collect(),
            ),
            false => (
                format!("{typed:?} is ambiguous; name one of"),
                found.iter().map(|it| &*it.name).collect(),
            ),
        };
        Err(Error::Usage(format!("{problem} {}", names.join(", "))))
    }
}

fn is_core_pmu(name: &str) -> bool {
    let families = ["cpu_", "armv7_", "armv8_", "armv9_", "apple_"];
    name == "cpu" || families.iter().any(|family| name.starts_with(family))
}

/// `cpu_core/cycles/u` becomes `cycles:u`.
fn without_core(name: &str) -> String {
    match name.split('/').collect::<Vec<_>>()[..] {
        [pmu, name, ""] if is_core_pmu(pmu) => name.to_owned(),
        [pmu, name, modifiers] if is_core_pmu(pmu) => {
            format!("{name}:{}", modifiers.trim_start_matches(':'))
        }
        _ => name.to_owned(),
    }
}

/// Without the type of core, modifiers, and the terms that only say how it is sampled.
pub fn base_event_name(name: &str) -> String {
    let name = &*without_core(name);
    let is_modifier = |letter| "ukhIGHpPSDWebR".contains(letter);
    let name = match name.rsplit_once([':', '/']) {
        Some((name, last)) if last.chars().all(is_modifier) => name,
        _ => name,
    };
    let is_of_sampling = |term: &str| {
        let keys = [
            "period=",
            "freq=",
            "call-graph=",
            "stack-size=",
            "branch_type=",
        ];
        term.is_empty() || keys.iter().any(|key| term.starts_with(key))
    };
    let parts: Vec<_> = (name.split(['/', ',']))
        .filter(|term| !is_of_sampling(term))
        .collect();
    parts.join("/")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_base_name_keeps_what_is_counted_and_drops_how() {
        for (name, expected) in [
            ("cycles:ppp", "cycles"),
            ("cpu_atom/cycles/P", "cycles"),
            ("cpu_core/cycles:u/", "cycles"),
            ("page-faults/period=1/u", "page-faults"),
            ("cpu-clock/freq=99,call-graph=fp/", "cpu-clock"),
            ("cpu/event=0x3c,period=9/", "event=0x3c"),
            ("sched:sched_switch", "sched:sched_switch"),
        ] {
            assert_eq!(base_event_name(name), expected);
        }
    }
}
