//! Looks the names of an event list up.

use std::path::PathBuf;
use std::sync::OnceLock;

use crate::error::invalid;
use crate::pmu::Pmu;
use crate::syntax::{self, EventSyntax, GroupSyntax};
use crate::terms::{self, Term};
use crate::tracefs::Tracefs;
use crate::{Error, Event, Group, Modifiers, Problem, Source, breakpoint, generic, suggest};

/// The events that one machine offers.
pub struct Catalog {
    sysfs: PathBuf,
    tracefs: Option<PathBuf>,
    pmus: OnceLock<Vec<Pmu>>,
}

impl Catalog {
    /// This machine's, or with `SYSFS_PATH` and `TRACEFS_PATH` those of other trees.
    pub fn host() -> Self {
        let path = |name| {
            Some(PathBuf::from(
                std::env::var_os(name).filter(|it| !it.is_empty())?,
            ))
        };
        let sysfs = path("SYSFS_PATH").unwrap_or_else(|| "/sys".into());
        Self::at(sysfs, path("TRACEFS_PATH"))
    }

    /// The events of these trees. Without `tracefs`, it is looked for among the mounts.
    pub fn at(sysfs: PathBuf, tracefs: Option<PathBuf>) -> Self {
        Self {
            sysfs,
            tracefs,
            pmus: OnceLock::new(),
        }
    }

    /// Resolves a list such as `{cycles,instructions}:u,sched:*`, keeping its order.
    pub fn parse(&self, list: &str) -> Result<Vec<Group>, Error> {
        let mut groups = Vec::new();
        for group in syntax::parse(list)? {
            groups.extend(self.group(&group).map_err(|(event, problem)| Error {
                event: event.unwrap_or(list).to_owned(),
                problem,
            })?);
        }
        Ok(groups)
    }

    /// The PMUs that drive the CPU's own counters.
    pub fn core_pmus(&self) -> Vec<&str> {
        let cores = self.pmus().iter().filter(|pmu| pmu.is_core());
        cores.map(|pmu| pmu.name.as_str()).collect()
    }

    /// Whether the CPU's PMU has this alias in sysfs.
    pub fn core_pmu_lists(&self, alias: &str) -> bool {
        let mut pmus = self.pmus().iter();
        pmus.any(|pmu| pmu.is_core() && pmu.alias(alias).is_some())
    }

    fn pmus(&self) -> &[Pmu] {
        self.pmus.get_or_init(|| Pmu::all(&self.sysfs))
    }

    fn tracefs(&self) -> Result<Tracefs, Problem> {
        Tracefs::find(self.tracefs.as_deref())
    }

    fn group<'a>(&self, group: &GroupSyntax<'a>) -> Result<Vec<Group>, (Option<&'a str>, Problem)> {
        let mut members = Vec::new();
        for event in &group.events {
            members.push(self.event(event).map_err(|it| (Some(event.text), it))?);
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
        let modifiers = Modifiers::parse(&[head_modifiers, syntax.modifiers].concat())?;
        for event in &mut events {
            if matches!(event.source, Source::Tool(_)) && modifiers != Modifiers::default() {
                return invalid("this time is not a kernel event, and takes no modifiers");
            }
            event.modifiers = modifiers;
        }
        Ok(events)
    }

    /// The events with their terms applied, and the modifiers found in the head.
    fn resolve<'a>(
        &self,
        syntax: &EventSyntax<'a>,
        terms: &[Term<'_>],
    ) -> Result<(Vec<Event>, &'a str), Problem> {
        let name = &display_name(syntax.text);
        if let Some(rest) = breakpoint::strip_prefix(syntax.head) {
            let (encoding, modifiers) = breakpoint::parse(rest)?;
            let event = Event::new(name, Source::Kernel(encoding));
            return Ok((with_common_terms(vec![event], terms)?, modifiers));
        }
        let (first, rest) = syntax.head.split_once(':').unwrap_or((syntax.head, ""));
        let first = first.trim();
        if Modifiers::parse(rest).is_err() && self.is_tracepoint_system(first) {
            let (second, modifiers) = rest.split_once(':').unwrap_or((rest, ""));
            let mut events = self.tracefs()?.events(first, second.trim())?;
            let shown = display_name(&[modifiers, syntax.modifiers].concat());
            for event in events.iter_mut().filter(|_| !shown.is_empty()) {
                event.name = format!("{}:{shown}", event.name);
            }
            return Ok((with_common_terms(events, terms)?, modifiers));
        }
        let mut events = Vec::new();
        if syntax.terms.is_some() {
            events = self.pmu_events(first, name, terms)?;
        }
        if events.is_empty() {
            events = self.named_events(first, name, &[rest, syntax.modifiers].concat(), terms)?;
        }
        if events.is_empty() {
            return Err(self.unknown(first, syntax.terms.is_some()));
        }
        Ok((events, rest))
    }

    /// Tells `sched:x`, a tracepoint, from `cycles:x`, a wrong modifier.
    fn is_tracepoint_system(&self, first: &str) -> bool {
        let is_event = generic::lookup(first).is_some()
            || self.pmus().iter().any(|pmu| pmu.alias(first).is_some());
        !is_event || self.tracefs().is_ok_and(|it| it.has_system(first))
    }

    fn pmu_events(&self, typed: &str, name: &str, terms: &[Term]) -> Result<Vec<Event>, Problem> {
        let mut pmus = self.pmus().iter();
        if let Some(pmu) = pmus.find(|pmu| pmu.name.eq_ignore_ascii_case(typed)) {
            return Ok(vec![pmu.event(name, terms)?]);
        }
        let family = self.pmus().iter().filter(|pmu| pmu.is_in_family(typed));
        family.map(|pmu| pmu.event(name, terms)).collect()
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
            let owners = self.pmus().iter().filter(|pmu| pmu.alias(typed).is_some());
            return owners.map(|pmu| pmu.event(&name_on(pmu), &terms)).collect();
        };
        let mut events = Vec::new();
        if let Source::Kernel(encoding) = source
            && encoding.is_for_cpu()
        {
            for pmu in self.pmus().iter().filter(|pmu| pmu.is_hybrid()) {
                let mut event = pmu.blank_event(&name_on(pmu))?;
                event.source = pmu.direct(encoding)?;
                events.push(event);
            }
        }
        if events.is_empty() {
            events.push(Event::new(name, source));
        }
        with_common_terms(events, terms)
    }

    fn unknown(&self, typed: &str, has_terms: bool) -> Problem {
        let mut known: Vec<_> = generic::names().collect();
        known.extend(self.pmus().iter().flat_map(Pmu::aliases));
        if !has_terms {
            known.extend(self.tracefs().iter().flat_map(Tracefs::names));
            let otherwise = "give a generic name such as 'cycles', an alias from sysfs, rNNN, \
                             PMU/TERMS/, SYSTEM:TRACEPOINT or mem:ADDRESS";
            return suggest::unknown("event", typed, known, otherwise);
        }
        let pmus: Vec<_> = self.pmus().iter().map(|pmu| pmu.name.clone()).collect();
        let mut otherwise = format!("this machine has {}", pmus.join(", "));
        if self.core_pmus().is_empty() {
            otherwise += ", and none for the CPU: 'corescope doctor' says why";
        }
        known.extend(pmus);
        suggest::unknown("PMU", typed, known, otherwise)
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
    let group_on = |pmu: &&String| {
        let place = |event: &Event| match &event.pmu {
            Some(own) if pmus.contains(&own) => (own == *pmu).then(|| event.clone()),
            _ => Some(Event {
                name: format!("{pmu}/{}/", event.name),
                ..event.clone()
            }),
        };
        members.iter().flatten().filter_map(place).collect()
    };
    pmus.iter().map(group_on).collect()
}
