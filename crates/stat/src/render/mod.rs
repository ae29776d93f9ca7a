//! perf stat's three layouts.

mod csv;
mod json;
#[cfg(test)]
mod tests;
mod text;

use std::time::Duration;

use corescope::internal::Count;
use corescope_view::printable;

use crate::table::{Place, Row, Table};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Format {
    Text { group_digits: bool },
    Csv { separator: String },
    Json,
}

impl Format {
    /// Text. As in perf, digits are grouped in any locale but C.
    pub fn text() -> Self {
        let set = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
        let locale = ["LC_ALL", "LC_NUMERIC", "LANG"].into_iter().find_map(set);
        let is_plain = |locale: String| matches!(locale.split('.').next(), Some("C" | "POSIX"));
        Self::Text {
            group_digits: !locale.is_none_or(is_plain),
        }
    }

    /// Lays a table out. `subject` is what text says the counts are for, such as `'ls -l'`.
    pub fn render(&self, table: &Table, subject: &str) -> String {
        match self {
            Self::Text { group_digits } => text::render(table, subject, *group_digits),
            Self::Csv { separator } => csv::render(table, separator),
            Self::Json => json::render(table),
        }
    }

    /// What precedes the first interval.
    pub(crate) fn interval_heading(&self, first: &Table) -> &'static str {
        match (self, first.rows.first().map(|row| &row.place)) {
            (Self::Csv { .. } | Self::Json, _) => "",
            (_, Some(Place::Cpu(_))) => {
                "#           time CPU                    counts unit events\n"
            }
            (_, Some(Place::Thread { .. })) => {
                "#           time             comm-pid                  counts unit events\n"
            }
            _ => "#           time             counts unit events\n",
        }
    }
}

/// The count in its unit, or perf's words for a missing one.
fn value_text(row: &Row) -> String {
    match row.count {
        Count::NotCounted => "<not counted>".to_owned(),
        Count::NotSupported => "<not supported>".to_owned(),
        Count::Measured(count) | Count::Scaled(count) => match row.event.scale {
            1.0 => count.to_string(),
            scale if scale.fract() == 0.0 => format!("{:.0}", count as f64 * scale),
            scale => format!("{:.2}", count as f64 * scale),
        },
    }
}

fn seconds(time: Duration) -> String {
    format!("{}.{:09}", time.as_secs(), time.subsec_nanos())
}
