//! Tracks of the recorder's readings: cache occupancy and memory bandwidth.

use std::ops::Range;

use corescope_files::name_from_bytes;
use corescope_perfdata::marks::Gauge;

use super::{Point, Reading, Track, Unit};

/// A recorder makes one for each event and cache.
const MOST_SERIES: usize = 1024;
const UNMEASURED: &str = "not measured";
/// A gap's word in a recording, and what a page says for it.
const GAPS: [(&str, &str); 9] = [
    ("waiting", "waiting for an RMID"),
    ("draining", "waiting for an RMID to drain"),
    ("overlap", "held by another monitor"),
    ("refused", "refused by resctrl"),
    ("ended", "ended"),
    ("unavailable", "the hardware had no data"),
    ("unassigned", "no bandwidth counter"),
    ("error", "the counter could not be read"),
    ("reset", "the counter went backwards"),
];

struct Series {
    name: Box<[u8]>,
    is_level: bool,
    stretches: Vec<(Range<u64>, Reading)>,
}

#[derive(Default)]
pub(crate) struct Gauges(Vec<Series>);

fn reading(gauge: &Gauge<'_>) -> Reading {
    let mut gaps = GAPS.iter();
    match gauge {
        Gauge { covered: 0, .. } => Reading::Gap(
            gaps.find(|it| it.0.as_bytes() == gauge.gap)
                .map_or(UNMEASURED, |it| it.1),
        ),
        // Such a level may be far too low.
        Gauge {
            is_warming_up: true,
            ..
        } => Reading::Gap("warming up"),
        Gauge { is_level: true, .. } => Reading::Level(gauge.bytes as f64),
        // The amount is an estimate, which a track has no way to mark.
        Gauge { gap: [_, ..], .. } => Reading::Gap("measured only in part"),
        _ => Reading::Level(gauge.bytes as f64 * 1e9 / (gauge.end - gauge.start) as f64),
    }
}

impl Gauges {
    pub fn add(&mut self, gauge: &Gauge<'_>) {
        let is_its = |it: &Series| *it.name == *gauge.name && it.is_level == gauge.is_level;
        if !self.0.iter().any(is_its) && self.0.len() < MOST_SERIES {
            self.0.push(Series {
                name: gauge.name.into(),
                is_level: gauge.is_level,
                stretches: Vec::new(),
            });
        }
        if let Some(series) = self.0.iter_mut().find(|it| is_its(it)) {
            // The clock is read a moment apart from the counters, so stretches may overlap a little.
            let start = gauge
                .start
                .max(series.stretches.last().map_or(0, |it| it.0.end));
            series
                .stretches
                .extend((start < gauge.end).then(|| (start..gauge.end, reading(gauge))));
        }
    }

    /// The time that each series covers.
    pub(super) fn extents(&self) -> impl Iterator<Item = (u64, u64, Option<u32>)> {
        let extent = |it: &Series| {
            Some((
                it.stretches.first()?.0.start,
                it.stretches.last()?.0.end,
                None,
            ))
        };
        self.0.iter().filter_map(extent)
    }

    pub(super) fn tracks(&self, window: &Range<u64>) -> impl Iterator<Item = Track> {
        self.0.iter().filter_map(|series| {
            let mut points = Vec::new();
            let is_shown = |time: &Range<u64>| time.start < window.end && time.end > window.start;
            for (time, reading) in series.stretches.iter().filter(|it| is_shown(&it.0)) {
                points.push(Point {
                    time: time.start,
                    reading: *reading,
                });
                points.push(Point {
                    time: time.end,
                    reading: Reading::Gap(UNMEASURED),
                });
            }
            let name = name_from_bytes(&series.name);
            let name = format!("{name}{}", if series.is_level { "" } else { " per second" });
            (!points.is_empty()).then(|| Track::new(name, Unit::Bytes, points))
        })
    }
}
