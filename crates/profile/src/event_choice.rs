//! Finding a recording's events by the names that users give them.

use corescope_perfdata::Events;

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
            let common = without_core(name);
            let is_of_another_core = |other: &&mut WholeEvent| {
                let first = &self.header.events[other.members[0]].name;
                first != name && without_core(first) == common
            };
            match found.iter_mut().find(is_of_another_core) {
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

/// `cpu_core/cycles/u` becomes `cycles:u`.
fn without_core(name: &str) -> String {
    let is_core = |pmu: &str| {
        let families = ["cpu_", "armv7_", "armv8_", "armv9_", "apple_"];
        pmu == "cpu" || families.iter().any(|family| pmu.starts_with(family))
    };
    match name.split('/').collect::<Vec<_>>()[..] {
        [pmu, name, ""] if is_core(pmu) => name.to_owned(),
        [pmu, name, modifiers] if is_core(pmu) => {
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
