//! Named ratios of events, as `stat -M` shows them.

mod definitions;

use std::fmt;

use self::definitions::{Definition, Formula, QUOTIENTS, TOPDOWN, TOPDOWN_PARTS};
use crate::core_pmu::Core;
use crate::cpu::Vendor;
use crate::error::invalid;
use crate::plan::Setting;
use crate::{Catalog, Event, Group, Problem, suggest};

const ANY_THREAD: u64 = 1 << 21;

/// A metric on one kind of core.
#[derive(Clone)]
pub struct Metric {
    pub name: &'static str,
    pub is_percent: bool,
    /// Positions among the events that were asked for.
    pub inputs: Vec<usize>,
    /// The one of those beside which it is shown.
    pub shown_at: usize,
    /// Some inputs cover both threads of a core, so it holds only for a sum over whole cores.
    pub needs_whole_cores: bool,
    formula: Formula,
}

impl fmt::Debug for Metric {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {:?}", self.name, self.inputs)
    }
}

impl Metric {
    /// Its value, given those of its inputs. `None` after a division by zero.
    pub fn evaluate(&self, inputs: &[f64]) -> Option<f64> {
        let value = (self.formula)(inputs) * if self.is_percent { 100.0 } else { 1.0 };
        value.is_finite().then_some(value)
    }
}

/// A definition, with its inputs looked up.
struct Resolved {
    definition: Definition,
    events: Vec<Event>,
    needs_whole_cores: bool,
}

impl Resolved {
    fn is_same_as(&self, other: &Self) -> bool {
        self.definition.name == other.definition.name && self.events == other.events
    }
}

fn names_in(lists: &[String]) -> impl Iterator<Item = &str> {
    lists.iter().flat_map(|list| list.split(',')).map(str::trim)
}

/// The metrics that a name stands for.
fn expand(typed: &str) -> Result<Vec<&'static str>, Problem> {
    let lower = typed.to_ascii_lowercase().replace('-', "_");
    let bare = lower.strip_prefix("tma_").unwrap_or(&lower);
    if ["topdown", "topdownl1", "pipelinel1"].contains(&bare) {
        return Ok(TOPDOWN_PARTS.to_vec());
    }
    let names = || QUOTIENTS.iter().map(|it| it.0).chain(TOPDOWN_PARTS);
    let found = names().find(|name| name.eq_ignore_ascii_case(bare));
    found.map(|name| vec![name]).ok_or_else(|| {
        let names = names().chain([TOPDOWN]).map(str::to_owned);
        let otherwise = "'corescope list metric' shows them";
        suggest::unknown(format!("metric {typed:?}"), typed, names, otherwise)
    })
}

impl Catalog {
    /// The names of this CPU's metrics, each with its inputs.
    pub(crate) fn metric_names(&self) -> Vec<(&'static str, Vec<&'static str>)> {
        let topdown = self.machine.cores().iter().map(definitions::topdown);
        let parts = topdown
            .into_iter()
            .find(|it| !it.is_empty())
            .unwrap_or_default();
        let whole = (TOPDOWN, parts.iter().map(|part| part.name).collect());
        let whole = Some(whole).filter(|_| !parts.is_empty());
        let named = |it: Definition| (it.name, it.inputs);
        let quotients = definitions::quotients().map(named);
        quotients
            .chain(whole)
            .chain(parts.into_iter().map(named))
            .collect()
    }

    /// Appends the inputs of the metrics in `lists` to `groups`, as weak groups that each hold
    /// whole metrics. Metrics share an input wherever they fit the counters together.
    pub fn add_metrics(
        &self,
        lists: &[String],
        groups: &mut Vec<Group>,
        setting: Setting,
    ) -> Result<Vec<Metric>, Problem> {
        let mut wanted: Vec<Resolved> = Vec::new();
        for typed in names_in(lists) {
            let mut found = self.resolve_metrics(typed)?;
            found.retain(|new| !wanted.iter().any(|it| it.is_same_as(new)));
            wanted.extend(found);
        }
        let first = groups.len();
        let place = |it: &Resolved| first + self.share_or_add(&it.events, groups, first, setting);
        let homes: Vec<_> = wanted.iter().map(place).collect();
        let metric = |(resolved, home): (Resolved, usize)| {
            let before: usize = groups[..home].iter().map(|it| it.events.len()).sum();
            let position = |event| groups[home].events.iter().position(|it| it == event);
            let inputs = resolved.events.iter().filter_map(position);
            let inputs: Vec<_> = inputs.map(|position| before + position).collect();
            Metric {
                name: resolved.definition.name,
                is_percent: resolved.definition.is_percent,
                shown_at: inputs[resolved.definition.shown_at],
                inputs,
                needs_whole_cores: resolved.needs_whole_cores,
                formula: resolved.definition.formula,
            }
        };
        Ok(wanted.into_iter().zip(homes).map(metric).collect())
    }

    /// Which of the groups from `first` on has come to hold `events`.
    fn share_or_add(
        &self,
        events: &[Event],
        groups: &mut Vec<Group>,
        first: usize,
        setting: Setting,
    ) -> usize {
        for (index, group) in groups[first..].iter_mut().enumerate() {
            let mut joined = group.clone();
            let is_new = |event: &&Event| !group.events.contains(event);
            joined.events.extend(events.iter().filter(is_new).cloned());
            let shares = joined.events.len() < group.events.len() + events.len();
            let fits = || {
                self.plan(std::slice::from_ref(&joined), setting)
                    .crowding()
                    .is_none()
            };
            if joined == *group || shares && fits() {
                *group = joined;
                return index;
            }
        }
        groups.push(Group {
            name: None,
            events: events.to_vec(),
        });
        groups.len() - 1 - first
    }

    fn resolve_metrics(&self, typed: &str) -> Result<Vec<Resolved>, Problem> {
        let names = expand(typed)?;
        let cores = self.machine.cores();
        let is_hybrid = self.core_pmus().len() > 1;
        let mut all: Vec<(Definition, Option<&Core>)> = Vec::new();
        if !is_hybrid {
            all.extend(definitions::quotients().map(|it| (it, None)));
        }
        for core in cores {
            let quotients = definitions::quotients().filter(|_| is_hybrid);
            let own = quotients.chain(definitions::topdown(core));
            all.extend(own.map(|it| (it, Some(core))));
        }
        all.retain(|(definition, _)| names.contains(&definition.name));
        if all.is_empty() {
            let cpu = cores.first().map_or("this CPU".into(), Core::title);
            return invalid(format!(
                "metric {typed:?} needs top-down events that {cpu} or its kernel does not offer"
            ));
        }
        let resolve = |(definition, core): (Definition, Option<&Core>)| {
            let events = definition
                .inputs
                .iter()
                .map(|it| self.metric_input(it, core));
            let events = events.collect::<Result<Vec<_>, _>>()?;
            let is_intel = core
                .and_then(|it| it.design)
                .is_some_and(|it| it.vendor == Vendor::Intel);
            let mut encodings = events.iter().filter_map(Event::encoding);
            Ok(Resolved {
                needs_whole_cores: is_intel && encodings.any(|it| it.config[0] & ANY_THREAD != 0),
                definition,
                events,
            })
        };
        all.into_iter().map(resolve).collect()
    }

    fn metric_input(&self, input: &str, core: Option<&Core>) -> Result<Event, Problem> {
        let (name, modifiers) = input.split_once(':').unwrap_or((input, ""));
        let text = match core {
            Some(core) if self.core_pmus().len() > 1 => {
                format!("{}/{name}/{modifiers}", core.pmu.name)
            }
            _ => input.to_owned(),
        };
        let mut groups = self.parse(&text).or_else(|_| {
            invalid(format!(
                "the metric needs '{text}', which this machine does not offer; 'corescope doctor' says why"
            ))
        })?;
        let mut event = groups.swap_remove(0).events.swap_remove(0);
        // Both sides of a ratio must leave guests out, as a plain event does.
        event.modifiers.host = !modifiers.is_empty();
        event.modifiers.weak = true;
        Ok(event)
    }
}
