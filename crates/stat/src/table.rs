//! Counts, ready to be shown.

use std::collections::HashMap;
use std::time::Duration;

use corescope::internal::{Count, Reading};
use corescope_events::{Event, Metric};

/// What a row covers.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Place {
    Everywhere,
    Cpu(u32),
    Thread { tid: u32, name: String },
}

/// Why a row is not what was asked for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Note {
    pub text: String,
    /// Whether the text makes sense only after the names of its events.
    pub lists_events: bool,
}

#[derive(Clone, Debug)]
pub struct Row {
    pub place: Place,
    /// As it was opened, with any `:u` that was forced on it.
    pub event: Event,
    /// The position of the event among those that were asked for.
    pub origin: usize,
    pub cgroup: Option<String>,
    pub count: Count,
    pub reading: Reading,
    /// Over repeated runs, the standard error of the mean in percent.
    pub noise: Option<f64>,
    pub note: Option<Note>,
    pub cache: Option<CacheFacts>,
}

/// What a reading of cache monitoring has besides its count.
#[derive(Clone, Copy, Debug)]
pub struct CacheFacts {
    /// `warming up`, or why some or all of it was not measured.
    pub status: Option<&'static str>,
    /// For occupancy, the size of the caches that it is in.
    pub capacity: Option<u64>,
    pub is_level: bool,
}

/// The result of a run, an interval, or repeated runs.
#[derive(Clone, Debug, Default)]
pub struct Table {
    pub(crate) rows: Vec<Row>,
    pub(crate) metrics: Vec<Metric>,
    /// Notes that belong to no row.
    pub(crate) remarks: Vec<String>,
    pub(crate) elapsed: Duration,
    /// The command's user and system time.
    pub(crate) cpu_times: Option<(Duration, Duration)>,
    /// For an interval, the time from the start of counting to its end.
    pub(crate) timestamp: Option<Duration>,
    pub(crate) repeats: Option<Repeats>,
}

#[derive(Clone, Copy, Debug)]
pub struct Repeats {
    pub runs: usize,
    /// The standard error of the mean elapsed time, in seconds.
    pub elapsed_error: f64,
}

/// Puts together the rows that have the same `name`, place and cgroup, and are of different PMUs.
/// A name that was given twice makes two families, and a row without a name stays alone.
pub fn families(rows: Vec<Row>, name: impl Fn(&Row) -> Option<String>) -> Vec<Vec<Row>> {
    let mut families: Vec<Vec<Row>> = Vec::with_capacity(rows.len());
    let mut by_key: HashMap<_, Vec<usize>> = HashMap::new();
    for row in rows {
        let Some(name) = name(&row) else {
            families.push(vec![row]);
            continue;
        };
        let key = (name, row.place.clone(), row.cgroup.clone());
        let candidates = by_key.entry(key).or_default();
        // A software event in a group of one core type has that PMU only in its name.
        let is_twin = |it: &Row| it.event.pmu == row.event.pmu && it.event.name == row.event.name;
        match candidates
            .iter()
            .find(|&&at| !families[at].iter().any(is_twin))
        {
            Some(&at) => families[at].push(row),
            None => {
                candidates.push(families.len());
                families.push(vec![row]);
            }
        }
    }
    families
}

impl Row {
    /// One event's rows on several PMUs, as one. Each part is scaled by its own times, and a part
    /// that never got a counter is estimated from the others.
    pub fn sum(parts: &[Self]) -> Self {
        let add = |all, row: &Self| all + row.reading;
        let reading = parts.iter().fold(Reading::default(), add);
        let counted = parts.iter().filter(|row| row.count.value().is_some());
        let estimate = Reading {
            value: counted.clone().filter_map(|row| row.count.value()).sum(),
            time_enabled: reading.time_enabled,
            time_running: counted.map(|row| row.reading.time_enabled).sum(),
        };
        let count = match estimate.count().value() {
            Some(value) if reading.time_running >= reading.time_enabled => Count::Measured(value),
            Some(value) => Count::Scaled(value),
            None => parts[0].count,
        };
        // That the target never ran on one core type is no news about the whole.
        let mut active = parts.iter().filter(|row| row.reading.time_enabled > 0);
        let note = match reading.time_enabled {
            0 => parts[0].note.clone(),
            _ => active.find_map(|row| row.note.clone()),
        };
        Self {
            count,
            reading,
            note,
            ..parts[0].clone()
        }
    }

    pub fn status(&self) -> Option<&'static str> {
        self.cache?.status
    }

    /// The count in the event's unit.
    pub fn value(&self) -> Option<f64> {
        Some(self.count.value()? as f64 * self.event.scale)
    }

    /// The share of its time that the event was on a counter, in percent.
    pub fn percent_running(&self) -> f64 {
        let Reading {
            time_enabled,
            time_running,
            ..
        } = self.reading;
        match time_running >= time_enabled {
            true => 100.0,
            false => 100.0 * time_running as f64 / time_enabled as f64,
        }
    }
}

impl Table {
    /// Each fallback and each missing count, once, with its cause and fix.
    pub fn notes(&self) -> Vec<String> {
        const MOST_NAMES: usize = 8;
        let mut notes: Vec<(&Note, Vec<&str>)> = Vec::new();
        for row in &self.rows {
            let Some(note) = &row.note else { continue };
            match notes.iter_mut().find(|(known, _)| *known == note) {
                Some((_, names)) if names.contains(&row.event.name.as_str()) => {}
                Some((_, names)) => names.push(&row.event.name),
                None => notes.push((note, vec![&row.event.name])),
            }
        }
        let describe = |(note, names): (&Note, Vec<&str>)| match names.split_at_checked(MOST_NAMES)
        {
            _ if !note.lists_events => note.text.clone(),
            Some((first, rest)) if !rest.is_empty() => {
                format!(
                    "{} and {} more: {}",
                    first.join(", "),
                    rest.len(),
                    note.text
                )
            }
            _ => format!("{}: {}", names.join(", "), note.text),
        };
        notes
            .into_iter()
            .map(describe)
            .chain(self.remarks.clone())
            .collect()
    }
}
