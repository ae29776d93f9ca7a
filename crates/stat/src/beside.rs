//! perf's default events, counted beside a recording of the same command.

use std::time::Duration;

use corescope::internal::{Count, Reading, host_setting};
use corescope_events::plan::Plan;
use corescope_events::{Catalog, Event, Group};
use corescope_workload::{Exit, Paused, Target};

use crate::table::{Note, Place, Row, Table};
use crate::{Counters, Error, Request, Wanted};

const INCOMPLETE: &str = "not counted: its counter also took the samples, and the kernel paused \
    that for sampling too often; sample with a lower -F";

pub struct CountersBeside {
    counters: Counters,
    /// The default events whose counts come from the sampler, each with its position among them.
    borrowed: Vec<(usize, Event)>,
}

impl CountersBeside {
    /// Plans the events around `held`, the recording's pinned groups. Without those, it takes no
    /// hardware counter. The events start when the command execs.
    pub fn open(
        catalog: Catalog,
        command: &Paused,
        held: Option<Vec<Group>>,
    ) -> Result<Self, Error> {
        let mut request = Request::new(catalog, Target::Command, Wanted::default())?;
        let borrowed = (held.as_ref()).map_or_else(Vec::new, |held| economise(&mut request, held));
        request.held = held;
        Ok(Self {
            counters: Counters::open(&request, Some(command), true)?,
            borrowed,
        })
    }

    /// `sampled` has the recording's own counts.
    pub fn read(
        &mut self,
        elapsed: Duration,
        exit: Option<Exit>,
        sampled: &[(Event, Reading)],
    ) -> Result<Table, Error> {
        let mut table = self.counters.read(elapsed, exit)?;
        for (position, event) in &self.borrowed {
            let found = sampled.iter().find(|(it, _)| it.source == event.source);
            let mut row = Row {
                place: Place::Everywhere,
                event: event.clone(),
                origin: *position,
                cgroup: None,
                count: found.map_or(Count::NotCounted, |(_, reading)| reading.count()),
                reading: found.map(|(_, reading)| *reading).unwrap_or_default(),
                noise: None,
                note: found.is_none().then(|| Note {
                    text: INCOMPLETE.to_owned(),
                    lists_events: true,
                }),
                cache: None,
            };
            if found.is_some_and(|(it, _)| it.modifiers.user) {
                row.event.name = event.user_only_name();
                row.event.modifiers.user = true;
            }
            table.rows.insert(table.rows.len().min(*position), row);
        }
        Ok(table)
    }
}

/// Where counters are short, takes the events that a sampler counts anyway out of the request and
/// returns them. If that is not enough, `instructions` is pinned, so that the IPC is exact.
fn economise(request: &mut Request, held: &[Group]) -> Vec<(usize, Event)> {
    let plan = |request: &Request| {
        let own = request.groups.iter().map(|(group, _)| group);
        let all: Vec<_> = held.iter().chain(own).cloned().collect();
        request.catalog.plan(&all, host_setting())
    };
    let is_short = |plan: Plan| plan.crowding().is_some() || !plan.refusals.is_empty();
    if held.is_empty() || !is_short(plan(request)) {
        return Vec::new();
    }
    let is_sampled = |event: &Event| {
        let mut pinned = event.clone();
        pinned.pin();
        // A named group is that of the regions, which counts only inside them.
        let mut leaders = held
            .iter()
            .filter(|it| it.name.is_none())
            .map(|it| &it.events[0]);
        leaders.any(|it| it.source == event.source && it.modifiers == pinned.modifiers)
    };
    let events = request
        .groups
        .iter()
        .map(|(group, _)| group.events[0].clone());
    let borrowed: Vec<_> = events
        .enumerate()
        .filter(|(_, it)| is_sampled(it))
        .collect();
    request
        .groups
        .retain(|(group, _)| !is_sampled(&group.events[0]));
    if !borrowed.is_empty() && plan(request).crowding().is_some() {
        let unpinned = request.groups.clone();
        let events = request
            .groups
            .iter_mut()
            .map(|(group, _)| &mut group.events[0]);
        let is_instructions =
            |it: &&mut Event| it.generic_name().as_deref() == Some("instructions");
        events.filter(is_instructions).for_each(Event::pin);
        if !plan(request).refusals.is_empty() {
            request.groups = unpinned;
        }
    }
    borrowed
}
