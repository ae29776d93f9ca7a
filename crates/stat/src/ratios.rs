//! perf's derived ratios, and the metrics of `-M`.

use std::collections::HashMap;

use crate::core_types;
use crate::table::{Place, Row, Table};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ratio {
    pub value: f64,
    pub style: Style,
    pub unit: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    ThreeDecimals,
    TwoDecimals,
    Percent,
}

/// A part, its whole, and the words after the percentage.
const SHARES: [(&str, &str, &str); 9] = [
    ("branch-misses", "branches", "of all branches"),
    ("cache-misses", "cache-references", "of all cache refs"),
    (
        "L1-dcache-load-misses",
        "L1-dcache-loads",
        "of all L1-dcache accesses",
    ),
    (
        "L1-icache-load-misses",
        "L1-icache-loads",
        "of all L1-icache accesses",
    ),
    ("LLC-load-misses", "LLC-loads", "of all LL-cache accesses"),
    (
        "dTLB-load-misses",
        "dTLB-loads",
        "of all dTLB cache accesses",
    ),
    (
        "iTLB-load-misses",
        "iTLB-loads",
        "of all iTLB cache accesses",
    ),
    ("stalled-cycles-frontend", "cycles", "frontend cycles idle"),
    ("stalled-cycles-backend", "cycles", "backend cycles idle"),
];

/// A place and a cgroup.
type Scope<'a> = (&'a Place, &'a Option<String>);

/// The counts of a table that others are divided by.
pub struct Ratios<'a> {
    table: &'a Table,
    generic: HashMap<Scope<'a>, Vec<(String, &'a Row)>>,
    /// The values that metrics take, by the position of their event.
    inputs: HashMap<(&'a Place, usize), f64>,
}

/// Two counts make a ratio only if they cover the same work.
fn covers_same_work(a: &Row, b: &Row) -> bool {
    let coverage = |row: &Row| {
        let it = row.event.modifiers;
        [
            it.user,
            it.kernel,
            it.hypervisor,
            it.non_idle,
            it.excludes_host(),
            it.excludes_guest(),
        ]
    };
    coverage(a) == coverage(b) && a.event.cpus == b.event.cpus
}

impl<'a> Ratios<'a> {
    pub fn new(table: &'a Table) -> Self {
        let mut generic: HashMap<_, Vec<_>> = HashMap::new();
        for row in table.rows.iter().filter(|row| row.count.value() > Some(0)) {
            let named = row.event.generic_name().map(|name| (name, row));
            generic
                .entry((&row.place, &row.cgroup))
                .or_default()
                .extend(named);
        }
        let rows = table.rows.iter().filter(|_| !table.metrics.is_empty());
        let inputs = rows.filter_map(|row| Some(((&row.place, row.origin), row.value()?)));
        Self {
            table,
            generic,
            inputs: inputs.collect(),
        }
    }

    /// The ratios to show beside a row.
    pub fn of(&self, row: &Row) -> Vec<Ratio> {
        match self.is_input(row) {
            true => self.metrics_at(row),
            false => self.usual(row),
        }
    }

    /// Whether it was counted for a metric.
    pub fn is_input(&self, row: &Row) -> bool {
        let mut metrics = self.table.metrics.iter();
        metrics.any(|metric| metric.inputs.contains(&row.origin))
    }

    /// A metric has no value unless all of its inputs have one.
    fn metrics_at(&self, row: &Row) -> Vec<Ratio> {
        let value = |origin: &usize| self.inputs.get(&(&row.place, *origin)).copied();
        let own = self
            .table
            .metrics
            .iter()
            .filter(|it| it.shown_at == row.origin);
        own.filter_map(|metric| {
            let inputs: Option<Vec<_>> = metric.inputs.iter().map(value).collect();
            Some(Ratio {
                value: metric.evaluate(&inputs?)?,
                style: match metric.is_percent {
                    true => Style::Percent,
                    false => Style::TwoDecimals,
                },
                unit: metric.name,
            })
        })
        .collect()
    }

    /// Only `instructions` may have two.
    fn usual(&self, row: &Row) -> Vec<Ratio> {
        let Some(count) = row.count.value().map(|count| count as f64) else {
            return Vec::new();
        };
        let ratio =
            |value: f64, style, unit| value.is_finite().then_some(Ratio { value, style, unit });
        if let Some(cache) = row.cache {
            let per_second = count * 1e9 / row.reading.time_enabled as f64;
            return Vec::from_iter(match (cache.is_level, cache.capacity) {
                (true, Some(size)) => {
                    ratio(100.0 * count / size as f64, Style::Percent, "of the cache")
                }
                (true, None) => None,
                (false, _) => ratio(per_second / 1e6, Style::ThreeDecimals, "MB/sec"),
            });
        }
        let peer = |wanted: &str| {
            self.find(row, |name, other| {
                name == wanted && covers_same_work(row, other)
            })
        };
        let clock = self.find(row, |name, _| name.ends_with("-clock"));
        // One core type's count covers only the time that was spent on that type.
        let is_partial = core_types::cpus_of([&row.event]).is_some();
        let clock = clock.map(|all| match is_partial {
            true => row.reading.time_enabled as f64,
            false => all,
        });
        let name = row.event.generic_name().unwrap_or_default();
        let mut second = None;
        let first = match name.as_str() {
            "task-clock" | "cpu-clock" => ratio(
                count / self.table.elapsed.as_nanos() as f64,
                Style::ThreeDecimals,
                "CPUs utilized",
            ),
            "cycles" => clock
                .and_then(|nanoseconds| ratio(count / nanoseconds, Style::ThreeDecimals, "GHz")),
            "instructions" => {
                let stalls = ["stalled-cycles-frontend", "stalled-cycles-backend"]
                    .into_iter()
                    .filter_map(peer);
                let stalls = stalls.reduce(f64::max);
                second = stalls.and_then(|it| {
                    ratio(it / count, Style::TwoDecimals, "stalled cycles per insn")
                });
                peer("cycles")
                    .and_then(|cycles| ratio(count / cycles, Style::TwoDecimals, "insn per cycle"))
            }
            _ => match SHARES.iter().find(|share| share.0 == name) {
                Some((_, whole, unit)) => {
                    peer(whole).and_then(|it| ratio(100.0 * count / it, Style::Percent, unit))
                }
                None => clock
                    .zip(row.value())
                    .map(|(nanoseconds, value)| rate(value * 1e9 / nanoseconds)),
            },
        };
        first.into_iter().chain(second).collect()
    }

    fn find(&self, beside: &Row, wanted: impl Fn(&str, &Row) -> bool) -> Option<f64> {
        let candidates = self.generic.get(&(&beside.place, &beside.cgroup))?;
        let (_, row) = candidates.iter().find(|(name, row)| wanted(name, row))?;
        Some(row.count.value()? as f64)
    }
}

fn rate(per_second: f64) -> Ratio {
    let prefixes = [(1e9, "G/sec"), (1e6, "M/sec"), (1e3, "K/sec")];
    let fitting = prefixes.into_iter().find(|(size, _)| per_second > *size);
    let (size, unit) = fitting.unwrap_or((1.0, "/sec"));
    Ratio {
        value: per_second / size,
        style: Style::ThreeDecimals,
        unit,
    }
}
