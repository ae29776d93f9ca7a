//! Lines for people.

use std::time::Duration;

use corescope::{CacheEvent, CacheReading};
use corescope_view::printable;

use crate::line::Line;
use crate::target::Target;

const MIB: f64 = (1 << 20) as f64;
const NAME_WIDTH: usize = 15;
const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const LEGEND: &str = "~ warming up, so it may be higher   * measured for a part of the time";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    Occupancy,
    Bandwidth,
    Ipc,
}

pub struct Table<'a> {
    pub lines: &'a [Line],
    pub time: Duration,
    /// How many there are, and their size together.
    pub caches: (usize, Option<u64>),
    pub order: Order,
}

/// A target that waits for its turn keeps its place.
fn weight(line: &Line, order: Order) -> f64 {
    let rate = line
        .reading(CacheEvent::TotalTraffic)
        .value()
        .and_then(|it| it.bytes_per_second());
    match order {
        _ if line.target == Target::Machine => Some(f64::INFINITY),
        Order::Occupancy => line
            .history
            .iter()
            .flatten()
            .next_back()
            .map(|it| *it as f64),
        Order::Bandwidth => rate,
        Order::Ipc => line.ipc,
    }
    .unwrap_or(-1.0)
}

fn cell(reading: CacheReading) -> String {
    let value = match reading {
        CacheReading::Gap(gap) => return format!("{gap} "),
        CacheReading::Value(value) => value,
    };
    let mark = match (value.is_warming_up(), value.coverage() < 1.0) {
        (true, _) => '~',
        (_, true) => '*',
        _ => ' ',
    };
    let number = value
        .bytes_per_second()
        .map_or(value.bytes() as f64 / MIB, |it| it / 1e6);
    format!("{number:.1}{mark}")
}

/// Each bar is a share of the row's own peak. A gap is blank.
fn sparkline(history: &[Option<u64>], width: usize) -> String {
    let shown = &history[history.len().saturating_sub(width)..];
    let peak = shown.iter().flatten().max().map_or(1, |it| *it).max(1) as f64;
    let bar = |level: u64| BARS[(level as f64 / peak * 7.0).round() as usize];
    shown.iter().map(|level| level.map_or(' ', bar)).collect()
}

impl Table<'_> {
    /// A title, the headings, the rows, and what their marks mean if they have any.
    pub fn render(&self, width: usize) -> Vec<String> {
        let has_domains = self.lines.iter().any(|line| line.domain.is_some());
        let columns = |[id, name, domain, level, share, total, local, ipc]: [&str; 8]| {
            let domain = if has_domains {
                format!(" {domain:>3}")
            } else {
                String::new()
            };
            format!(
                "{id:>7} {name:<NAME_WIDTH$.NAME_WIDTH$}{domain}{level:>12}{share:>6}{total:>12}{local:>12}{ipc:>5}  "
            )
        };
        let heading = columns([
            "ID",
            "NAME",
            "L3",
            "LLC MiB ",
            "LLC%",
            "TOTAL MB/s ",
            "LOCAL MB/s ",
            "IPC",
        ]);
        let room = width.saturating_sub(heading.len());
        let size = self
            .caches
            .1
            .map(|it| format!(", {:.0} MiB in all", it as f64 / MIB));
        let order = match self.order {
            Order::Occupancy => "occupancy",
            Order::Bandwidth => "bandwidth",
            Order::Ipc => "IPC",
        };
        let (seconds, caches) = (self.time.as_secs_f64(), self.caches.0);
        let title = format!(
            "{seconds:.1} s   Last-level caches: {caches}{}   By {order}",
            size.unwrap_or_default()
        );
        let mut text = vec![title, heading + "HISTORY"];
        let mut lines: Vec<_> = self.lines.iter().collect();
        lines.sort_by(|a, b| weight(b, self.order).total_cmp(&weight(a, self.order)));
        let mut has_marks = false;
        for line in lines {
            let cells: Vec<_> = line.readings.iter().copied().map(cell).collect();
            has_marks |= cells.iter().any(|it| it.ends_with(['~', '*']));
            let number = |it: Option<u32>| it.map(|it| it.to_string()).unwrap_or_default();
            let row = columns([
                &number(line.target.id()),
                &printable(&line.name),
                &number(line.domain),
                &cells[0],
                &line.share().map_or("-".into(), |it| format!("{it:.1}")),
                &cells[1],
                &cells[2],
                &line.ipc.map_or("-".into(), |it| format!("{it:.2}")),
            ]);
            text.push(
                (row + &sparkline(&line.history, room))
                    .trim_end()
                    .to_owned(),
            );
        }
        text.extend(has_marks.then(|| LEGEND.to_owned()));
        text
    }
}
