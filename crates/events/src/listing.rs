//! Everything that a machine has a name for.

use crate::core_pmu::Core;
use crate::{Catalog, Encoding, Event, Precision, Source, generic, terms, tracefs};

/// In the order of a listing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Hardware,
    Software,
    Tool,
    Cache,
    /// Cache occupancy and memory bandwidth.
    Resctrl,
    /// An alias in sysfs.
    Pmu,
    /// A name from the table of the CPU's vendor.
    Vendor,
    /// One that only libpfm4 has.
    Libpfm,
    Tracepoint,
    Metric,
}

/// The words that select kinds, as in perf.
const SELECTORS: [(&[&str], &[Kind]); 9] = [
    (&["hw", "hardware"], &[Kind::Hardware]),
    (&["sw", "software"], &[Kind::Software, Kind::Tool]),
    (&["cache", "hwcache"], &[Kind::Cache]),
    (&["resctrl"], &[Kind::Resctrl]),
    (&["pmu"], &[Kind::Pmu, Kind::Vendor, Kind::Libpfm]),
    (&["vendor"], &[Kind::Vendor]),
    (&["pfm", "libpfm"], &[Kind::Libpfm]),
    (&["tracepoint"], &[Kind::Tracepoint]),
    (&["metric", "metrics", "metricgroup"], &[Kind::Metric]),
];

fn kinds_named(word: &str) -> Option<&'static [Kind]> {
    let has_word = |words: &[&str]| words.iter().any(|it| it.eq_ignore_ascii_case(word));
    Some(SELECTORS.iter().find(|selector| has_word(selector.0))?.1)
}

#[derive(Clone, Debug)]
pub struct Listed {
    /// As `-e` or `-M` takes it.
    pub name: String,
    pub other_name: Option<String>,
    pub kind: Kind,
    pub pmu: Option<String>,
    /// `None` for tracepoints, tools and metrics, and for an alias that needs a value.
    pub event: Option<Event>,
    /// From a folder of events.
    pub description: Option<String>,
    /// What a metric is computed from.
    pub inputs: Vec<&'static str>,
    pub is_deprecated: bool,
}

#[derive(Debug, Default)]
pub struct Listing {
    pub entries: Vec<Listed>,
    /// What is missing from it, and why.
    pub notes: Vec<String>,
}

impl Listed {
    fn new(name: impl Into<String>, kind: Kind) -> Self {
        Self {
            name: name.into(),
            other_name: None,
            kind,
            pmu: None,
            event: None,
            description: None,
            inputs: Vec::new(),
            is_deprecated: false,
        }
    }

    fn on(pmu: &str, name: &str, kind: Kind, event: Option<Event>) -> Self {
        Self {
            pmu: Some(pmu.to_owned()),
            event,
            ..Self::new(name, kind)
        }
    }

    /// A colon and a dot are the same, so that either spelling finds a name.
    fn matches(&self, word: &str) -> bool {
        let plain = |text: &str| text.to_lowercase().replace(':', ".");
        let word = plain(word);
        let is_pattern = word.contains(['*', '?', '[']);
        let mut names = [&self.name].into_iter().chain(&self.other_name);
        names.any(|name| match is_pattern {
            true => tracefs::matches(&word, &plain(name)),
            false => plain(name).contains(&word),
        }) || self.pmu.iter().any(|pmu| plain(pmu) == word)
            || self.description.iter().any(|it| plain(it).contains(&word))
    }
}

impl Catalog {
    /// The entries of the kinds among `words`, if any, that match one of the other words, if any.
    pub fn list(&self, words: &[String]) -> Listing {
        let words = words.iter().map(|word| word.trim());
        let kinds = words
            .clone()
            .filter_map(kinds_named)
            .collect::<Vec<_>>()
            .concat();
        let patterns: Vec<_> = words.filter(|word| kinds_named(word).is_none()).collect();
        let is_wanted = |kind| kinds.is_empty() || kinds.contains(&kind);
        let (mut entries, mut notes) = (self.named_entries(), Vec::new());
        for core in self
            .machine
            .cores()
            .iter()
            .filter(|_| is_wanted(Kind::Vendor))
        {
            if !core.has_names() {
                let cpu = core.title();
                notes.push(format!(
                    "the events of {cpu} are not built in; --event-dir adds them"
                ));
            }
        }
        let asks_for_tracepoints = kinds.contains(&Kind::Tracepoint);
        if asks_for_tracepoints || kinds.is_empty() && !self.machine.is_made_up() {
            match self.tracefs() {
                Ok(found) => {
                    entries.extend(found.names().map(|it| Listed::new(it, Kind::Tracepoint)))
                }
                Err(why) if asks_for_tracepoints || patterns.is_empty() => {
                    notes.push(why.to_string())
                }
                Err(_) => {}
            }
        }
        let is_found = |entry: &Listed| patterns.iter().any(|word| entry.matches(word));
        entries.retain(|entry| is_wanted(entry.kind) && (patterns.is_empty() || is_found(entry)));
        entries.sort_by_key(|entry| entry.kind);
        let needs_pmu = |entry: &Listed| {
            let encoding = entry.event.as_ref().and_then(Event::encoding);
            entry.kind == Kind::Metric || encoding.is_some_and(|it| it.is_for_cpu())
        };
        if self.core_pmus().is_empty() && entries.iter().any(needs_pmu) {
            notes.push(String::from(
                "this machine has no PMU for its CPU, so the hardware events among these do not \
                 open; 'corescope doctor' says why",
            ));
        }
        Listing { entries, notes }
    }

    /// All but the tracepoints.
    fn named_entries(&self) -> Vec<Listed> {
        let mut entries: Vec<_> = generic::spellings().filter_map(generic_entry).collect();
        for pmu in self.machine.pmus() {
            entries.extend(pmu.aliases().iter().map(|alias| {
                let terms: Vec<_> = terms::split(alias).collect();
                let event = pmu.event(alias, &terms).ok();
                Listed {
                    other_name: Some(format!("{}/{alias}/", pmu.name)),
                    ..Listed::on(&pmu.name, alias, Kind::Pmu, event)
                }
            }));
        }
        entries.extend(self.machine.cores().iter().flat_map(vendor_entries));
        entries.extend(
            self.metric_names()
                .into_iter()
                .map(|(name, inputs)| Listed {
                    inputs,
                    ..Listed::new(name, Kind::Metric)
                }),
        );
        entries
    }
}

fn generic_entry((name, other_name): (String, Option<&str>)) -> Option<Listed> {
    let source = generic::lookup(&name)?;
    let encoding = match source {
        Source::Kernel(encoding) => encoding,
        Source::Tool(_) => return Some(Listed::new(name, Kind::Tool)),
        Source::Resctrl(..) => return Some(Listed::new(name, Kind::Resctrl)),
    };
    let kind = match encoding.kind {
        Encoding::HARDWARE => Kind::Hardware,
        Encoding::SOFTWARE => Kind::Software,
        _ => Kind::Cache,
    };
    Some(Listed {
        event: Some(Event::new(&name, source)),
        other_name: other_name.map(str::to_owned),
        ..Listed::new(name, kind)
    })
}

fn vendor_entries(core: &Core) -> Vec<Listed> {
    let pmu = &core.pmu.name;
    let blank = core.raw_event("", [0; 2]).ok();
    let event = move |config: [u64; 2], precision: Precision| {
        let mut event = blank.clone()?;
        event.precision = precision;
        event.set_configs(config);
        Some(event)
    };
    let mut entries = Vec::new();
    for entry in core.entries() {
        let description = entry.details.as_ref().map(|it| it.description.clone());
        let description = description.filter(|text| !text.is_empty());
        // sysfs lists some of Arm's names as well.
        if core.pmu.alias(&entry.name).is_none() || description.is_some() {
            let event = event([entry.config, entry.config1], entry.precision);
            entries.push(Listed {
                description,
                is_deprecated: entry.is_deprecated,
                ..Listed::on(pmu, &entry.name, Kind::Vendor, event)
            });
        }
    }
    for name in core.libpfm_names() {
        // Some unit masks mean something only beside another.
        let found = core.find(&name).ok().flatten();
        let event = found.and_then(|found| event(found.config, found.precision));
        // Without its table's name, `ITLB` would be the generic cache event.
        let table = core.model.filter(|_| generic::lookup(&name).is_some());
        let name = table.map_or(name.clone(), |it| format!("{}::{name}", it.libpfm));
        entries.push(Listed::on(pmu, &name, Kind::Libpfm, event));
    }
    entries
}
