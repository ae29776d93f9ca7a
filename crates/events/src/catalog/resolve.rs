//! Looks the names of an event list up.

use super::Catalog;
use crate::error::invalid;
use crate::pmu::Pmu;
use crate::syntax::{EventSyntax, GroupSyntax};
use crate::terms::{self, Term};
use crate::{CacheEvent, Event, Group, Modifiers, Problem, Source, breakpoint, generic, suggest};

impl Catalog {
    pub(super) fn group<'a>(
        &self,
        group: &GroupSyntax<'a>,
    ) -> Result<Vec<Group>, (Option<&'a str>, Problem)> {
        let mut members = Vec::new();
        for event in &group.events {
            members.push(self.event(event).map_err(|it| (Some(event.text), it))?);
        }
        if group.braced && members.iter().flatten().any(Event::is_from_resctrl) {
            let reason =
                "cache monitoring is read apart from the counters; put it after the braces";
            return invalid(reason).map_err(|problem| (None, problem));
        }
        let parts = match group.braced {
            true => split_by_pmu(members),
            false => members.into_iter().flatten().map(|it| vec![it]).collect(),
        };
        let finish = |mut events: Vec<Event>| {
            for (index, event) in events.iter_mut().enumerate() {
                let merged = event.modifiers.in_group(group.modifiers, index == 0);
                event.modifiers = merged.map_err(|problem| (None, problem))?;
            }
            let name = group.name.map(str::to_owned);
            Ok(Group { name, events })
        };
        parts.into_iter().map(finish).collect()
    }

    /// Every event that one name stands for.
    fn event(&self, syntax: &EventSyntax<'_>) -> Result<Vec<Event>, Problem> {
        let terms: Vec<_> = terms::split(syntax.terms.unwrap_or_default()).collect();
        let (mut events, head_modifiers) = self.resolve(syntax, &terms)?;
        let modifiers = Modifiers::parse(&(head_modifiers + syntax.modifiers))?;
        for event in &mut events {
            if matches!(event.source, Source::Tool(_)) && modifiers != Modifiers::default() {
                return invalid("this time is not a kernel event, and takes no modifiers");
            }
            if event.is_from_resctrl() && modifiers != Modifiers::default() {
                return invalid(
                    "the cache cannot tell in which mode a line was loaded, so this takes no modifiers",
                );
            }
            event.modifiers = modifiers;
        }
        Ok(events)
    }

    /// The events with their terms applied, and the modifiers found in the head.
    fn resolve(
        &self,
        syntax: &EventSyntax<'_>,
        terms: &[Term<'_>],
    ) -> Result<(Vec<Event>, String), Problem> {
        let name = &display_name(syntax.text);
        if let Some(rest) = breakpoint::strip_prefix(syntax.head) {
            let (encoding, modifiers) = breakpoint::parse(rest)?;
            let event = Event::new(name, Source::Kernel(encoding));
            return Ok((with_common_terms(vec![event], terms)?, modifiers.into()));
        }
        let (first, rest) = syntax.head.split_once(':').unwrap_or((syntax.head, ""));
        let first = first.trim();
        let is_plain = Modifiers::parse(rest).is_ok();
        if !is_plain && self.is_tracepoint(first, rest) {
            let (second, modifiers) = rest.split_once(':').unwrap_or((rest, ""));
            let events = self
                .tracefs()
                .and_then(|it| it.events(first, second.trim()));
            let mut events = events.map_err(|problem| self.or_mistyped(problem, syntax.head))?;
            let shown = display_name(&[modifiers, syntax.modifiers].concat());
            for event in events.iter_mut().filter(|_| !shown.is_empty()) {
                event.name = format!("{}:{shown}", event.name);
            }
            return Ok((with_common_terms(events, terms)?, modifiers.into()));
        }
        if let (true, [term]) = (first.eq_ignore_ascii_case("intel_cqm"), terms) {
            // Until Linux 4.14, perf had these as `intel_cqm/llc_occupancy/` and `/total_bytes/`.
            let event =
                CacheEvent::named(term.key).or(CacheEvent::named(&format!("mbm_{}", term.key)));
            if let Some(event) = event {
                return Ok((
                    vec![Event::new(name, Source::Resctrl(event, None))],
                    rest.into(),
                ));
            }
        }
        let mut events = Vec::new();
        if syntax.terms.is_some() {
            events = self.pmu_events(first, name, terms)?;
        }
        if events.is_empty() && (is_plain || !self.is_vendors(first)) {
            events = self.named_events(first, name, &[rest, syntax.modifiers].concat(), terms)?;
        }
        if events.is_empty() {
            return self.vendor_events(syntax, terms);
        }
        Ok((events, rest.into()))
    }

    /// Marks the events that one name gave on the core types of a hybrid CPU.
    fn per_core_type(&self, mut events: Vec<Event>) -> Vec<Event> {
        let cores = self.machine.cores().iter().map(|core| &core.pmu);
        let has_it = |name: &&String| events.iter().any(|it| it.pmu.as_ref() == Some(name));
        let names = cores.filter(|pmu| pmu.is_hybrid()).map(|pmu| &pmu.name);
        let (having, missing): (Vec<_>, Vec<_>) = names.partition(has_it);
        for event in &mut events {
            if event.pmu.as_ref().is_some_and(|it| having.contains(&it)) {
                event.is_per_core_type = true;
                event.missing_on = missing.iter().copied().cloned().collect();
            }
        }
        events
    }

    /// Tells `sched:x`, a tracepoint, from `cycles:x`, a wrong modifier, and from `L1D:REPL`.
    fn is_tracepoint(&self, first: &str, rest: &str) -> bool {
        let is_event = || {
            rest.starts_with(':')
                || generic::lookup(first).is_some()
                || self.is_vendors(first)
                || self.pmus().iter().any(|pmu| pmu.alias(first).is_some())
        };
        self.tracefs().is_ok_and(|it| it.has_system(first)) || !is_event()
    }

    fn is_vendors(&self, typed: &str) -> bool {
        self.machine.cores().iter().any(|it| it.has_event(typed))
    }

    /// A name from the vendor's table, once for each kind of core that has it.
    fn vendor_events(
        &self,
        syntax: &EventSyntax<'_>,
        terms: &[Term<'_>],
    ) -> Result<(Vec<Event>, String), Problem> {
        let (mut events, mut letters) = (Vec::new(), String::new());
        for core in self.machine.cores() {
            let Some(found) = core.find(syntax.head)? else {
                continue;
            };
            letters.clone_from(&found.suffix.letters);
            let name = match core.pmu.is_hybrid() {
                true => {
                    let bare = syntax.head.strip_suffix(&format!(":{letters}"));
                    let (bare, shown) = bare.map_or((syntax.head, ""), |it| (it, &letters));
                    format!("{}/{bare}/{shown}{}", core.pmu.name, syntax.modifiers)
                }
                false => syntax.text.to_owned(),
            };
            events.push(core.event(&display_name(&name), &found, terms)?);
        }
        if events.is_empty() {
            return Err(self.unknown(syntax.head, syntax.terms.is_some()));
        }
        Ok((self.per_core_type(events), letters))
    }

    fn pmu_events(&self, typed: &str, name: &str, terms: &[Term]) -> Result<Vec<Event>, Problem> {
        let mut pmus = self.pmus().iter();
        if let Some(pmu) = pmus.find(|pmu| pmu.name.eq_ignore_ascii_case(typed)) {
            return Ok(vec![self.pmu_event(pmu, name, terms)?]);
        }
        let family = self.pmus().iter().filter(|pmu| pmu.is_in_family(typed));
        family.map(|pmu| self.pmu_event(pmu, name, terms)).collect()
    }

    /// On a core PMU, one of the terms may be a vendor's name.
    fn pmu_event(&self, pmu: &Pmu, name: &str, terms: &[Term]) -> Result<Event, Problem> {
        let is_foreign = |term: &Term| term.value.is_none() && !pmu.takes(term.key);
        let foreign = terms.iter().position(is_foreign).and_then(|position| {
            let mut cores = self.machine.cores().iter();
            Some((position, cores.find(|core| core.pmu.name == pmu.name)?))
        });
        let Some((position, core)) = foreign else {
            return pmu.event(name, terms);
        };
        let mut rest = terms.to_vec();
        let typed = rest.remove(position).key;
        match core.find(typed)? {
            Some(found) if found.suffix.letters.is_empty() => core.event(name, &found, &rest),
            Some(_) => invalid("put the modifiers after the closing slash"),
            None => pmu.event(name, terms).map_err(|problem| {
                let what = format!("event on {}", core.title());
                suggest::if_near(what, typed, core.names_like(typed)).unwrap_or(problem)
            }),
        }
    }

    /// A generic event or a bare sysfs alias, once for each PMU that has it.
    fn named_events(
        &self,
        typed: &str,
        name: &str,
        modifiers: &str,
        terms: &[Term<'_>],
    ) -> Result<Vec<Event>, Problem> {
        let name_on = |pmu: &Pmu| match pmu.is_hybrid() {
            true => display_name(&format!("{}/{typed}/{modifiers}", pmu.name)),
            false => name.to_owned(),
        };
        let Some(source) = generic::lookup(typed) else {
            let alias = Term {
                key: typed,
                value: None,
            };
            let terms = [&[alias], terms].concat();
            let is_owner = |pmu: &&Pmu| pmu.alias(typed).is_some() && !pmu.is_offline();
            let owners = self.pmus().iter().filter(is_owner);
            let events: Result<_, _> = owners.map(|pmu| pmu.event(&name_on(pmu), &terms)).collect();
            return Ok(self.per_core_type(events?));
        };
        let mut events = Vec::new();
        if let Source::Kernel(encoding) = source
            && encoding.is_for_cpu()
        {
            for pmu in self.online_core_pmus().filter(|pmu| pmu.is_hybrid()) {
                let mut event = pmu.blank_event(&name_on(pmu))?;
                pmu.direct(&mut event, encoding)?;
                event.is_per_core_type = true;
                events.push(event);
            }
        }
        if events.is_empty() {
            events.push(Event::new(name, source));
        }
        with_common_terms(events, terms)
    }
}

fn display_name(text: &str) -> String {
    text.split_whitespace().collect()
}

fn with_common_terms(mut events: Vec<Event>, terms: &[Term<'_>]) -> Result<Vec<Event>, Problem> {
    for event in &mut events {
        for term in terms {
            if !terms::apply_common(event, *term)? {
                return Err(terms::unknown(term.key, terms::common_names().collect()));
            }
        }
    }
    Ok(events)
}

/// The kernel keeps a group on one PMU, so members that stand for several PMUs give a group for
/// each. The other members join every one of those groups.
fn split_by_pmu(members: Vec<Vec<Event>>) -> Vec<Vec<Event>> {
    let mut pmus: Vec<&String> = Vec::new();
    let expanded = members.iter().filter(|events| events.len() > 1).flatten();
    for pmu in expanded.filter_map(|event| event.pmu.as_ref()) {
        if !pmus.contains(&pmu) {
            pmus.push(pmu);
        }
    }
    if pmus.is_empty() {
        return vec![members.concat()];
    }
    let events_of = |pmu: &String| {
        let (all, pmu) = (members.iter().flatten(), Some(pmu.clone()));
        all.filter(move |event| event.pmu == pmu)
    };
    let group_on = |pmu: &&String| {
        let place = |event: &Event| match &event.pmu {
            Some(own) if pmus.contains(&own) => (own == *pmu).then(|| event.clone()),
            _ => Some(Event {
                name: format!("{pmu}/{}/", event.name),
                is_per_core_type: events_of(pmu).any(|it| it.is_per_core_type),
                ..event.clone()
            }),
        };
        members.iter().flatten().filter_map(place).collect()
    };
    pmus.iter().map(group_on).collect()
}
