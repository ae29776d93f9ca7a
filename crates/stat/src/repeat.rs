//! The mean of repeated runs.

use std::time::Duration;

use corescope::internal::{Count, Reading};
use corescope_events::Metric;

use crate::table::{Repeats, Row, Table};

/// The runs so far, in memory that does not grow with their number.
#[derive(Default)]
pub struct Runs {
    rows: Vec<RowOverRuns>,
    metrics: Vec<Metric>,
    elapsed: Spread,
    remarks: Vec<String>,
}

struct RowOverRuns {
    first: Row,
    values: Spread,
    times: Reading,
}

/// Welford's running mean and variance.
#[derive(Default)]
struct Spread {
    samples: usize,
    mean: f64,
    squares: f64,
}

impl Spread {
    fn add(&mut self, value: f64) {
        self.samples += 1;
        let distance = value - self.mean;
        self.mean += distance / self.samples as f64;
        self.squares += distance * (value - self.mean);
    }

    /// The standard error of the mean, which one sample does not have.
    fn error(&self) -> Option<f64> {
        let samples = self.samples as f64;
        (self.samples > 1).then(|| (self.squares / (samples - 1.0) / samples).sqrt())
    }
}

impl Runs {
    pub fn add(&mut self, table: Table) {
        self.metrics = table.metrics;
        for remark in table.remarks {
            if !self.remarks.contains(&remark) {
                self.remarks.push(remark);
            }
        }
        self.elapsed.add(table.elapsed.as_secs_f64());
        for (index, row) in table.rows.into_iter().enumerate() {
            let (reading, status, note) = (row.reading, row.status(), row.note.clone());
            // A run that kept off a core type adds nothing there, so that the types' means add up.
            let was_elsewhere = row.event.cpus.is_some() && reading.time_enabled == 0;
            let value = row.count.value().or(was_elsewhere.then_some(0));
            if index == self.rows.len() {
                self.rows.push(RowOverRuns {
                    first: row,
                    values: Spread::default(),
                    times: Reading::default(),
                });
            }
            let over_runs = &mut self.rows[index];
            if over_runs.times.time_enabled == 0 && reading.time_enabled > 0 {
                over_runs.first.note = note;
            }
            over_runs.times = over_runs.times + reading;
            if let (Some(first), Some(status)) = (&mut over_runs.first.cache, status) {
                first.status.get_or_insert(status);
            }
            // A run in which the event was not counted says nothing about its mean.
            value
                .into_iter()
                .for_each(|value| over_runs.values.add(value as f64));
        }
    }

    pub fn mean(self) -> Table {
        let runs = self.elapsed.samples;
        let mean_row = |RowOverRuns {
                            first,
                            values,
                            times,
                        }| {
            let mean = values.mean.round() as u64;
            let count = match times.count() {
                Count::Measured(_) => Count::Measured(mean),
                Count::Scaled(_) => Count::Scaled(mean),
                _ => first.count,
            };
            let reading = Reading {
                value: times.value / runs as u64,
                time_enabled: times.time_enabled / runs as u64,
                time_running: times.time_running / runs as u64,
            };
            let noise = values
                .error()
                .filter(|_| count.value().is_some())
                .map(|error| 100.0 * error / values.mean.max(f64::MIN_POSITIVE));
            Row {
                count,
                reading,
                noise,
                ..first
            }
        };
        Table {
            rows: self.rows.into_iter().map(mean_row).collect(),
            metrics: self.metrics,
            remarks: self.remarks,
            elapsed: Duration::from_secs_f64(self.elapsed.mean),
            repeats: self.elapsed.error().map(|elapsed_error| Repeats {
                runs,
                elapsed_error,
            }),
            ..Table::default()
        }
    }
}
