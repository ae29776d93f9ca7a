//! The results, as a table and as JSON.

use std::fmt;

use serde_json::{Map, Value, json};

use crate::machine::Fact;
use crate::outcome::Outcome;

const PASS: &str = "pass";
const FAIL: &str = "FAIL";
const UNCHECKED: &str = "cannot be checked";

pub struct Report {
    pub(crate) machine: Vec<Fact>,
    pub(crate) rows: Vec<Row>,
}

pub(crate) struct Row {
    pub check: &'static str,
    /// A core type's PMU, `software`, or `all` for every core type. `None` without a PMU.
    pub pmu: Option<String>,
    pub outcome: Outcome,
}

impl Row {
    fn status(&self) -> &'static str {
        match &self.outcome {
            Ok(comparison) if comparison.passes() => PASS,
            Ok(_) => FAIL,
            Err(_) => UNCHECKED,
        }
    }

    /// A reason becomes a footnote, which the rows with that reason share.
    fn cells<'a>(&'a self, footnotes: &mut Vec<&'a str>) -> [String; 6] {
        let ([expected, tolerance, measured], remark) = match &self.outcome {
            Ok(found) => (
                [found.expected, found.tolerance, found.measured].map(|it| it.to_string()),
                found.note.as_ref().map(|note| format!(" ({note})")),
            ),
            Err(unchecked) => {
                let known = footnotes.iter().position(|it| *it == unchecked.reason);
                let position = known.unwrap_or_else(|| {
                    footnotes.push(&unchecked.reason);
                    footnotes.len() - 1
                });
                (
                    ["-"; 3].map(String::from),
                    Some(format!(" [{}]", position + 1)),
                )
            }
        };
        let pmu = self.pmu.as_deref().unwrap_or("-").to_owned();
        let result = self.status().to_owned() + &remark.unwrap_or_default();
        [
            self.check.into(),
            pmu,
            expected,
            tolerance,
            measured,
            result,
        ]
    }

    fn to_json(&self) -> Value {
        let found = self.outcome.as_ref().ok();
        json!({
            "check": self.check,
            "pmu": self.pmu,
            "status": self.status().to_lowercase(),
            "expected": found.map(|it| it.expected),
            "tolerance": found.map(|it| it.tolerance),
            "measured": found.map(|it| it.measured),
            "note": found.and_then(|it| it.note.as_ref()),
            "reason": self.outcome.as_ref().err().map(|it| &it.reason),
        })
    }
}

impl Report {
    fn count(&self, status: &str) -> usize {
        self.rows.iter().filter(|it| it.status() == status).count()
    }

    /// Whether no check failed, and at least one could be made.
    pub fn is_success(&self) -> bool {
        self.count(FAIL) == 0 && self.count(PASS) > 0
    }

    pub fn to_json(&self) -> Value {
        let facts = self.machine.iter();
        let machine: Map<_, _> = facts
            .map(|(name, it)| (name.to_string(), json!(it)))
            .collect();
        json!({"machine": machine, "checks": self.rows.iter().map(Row::to_json).collect::<Value>()})
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (name, value) in &self.machine {
            writeln!(f, "{name:<21} {}", value.as_deref().unwrap_or("unknown"))?;
        }
        writeln!(f)?;
        let titles = ["check", "pmu", "expected", "+/-", "measured", "result"];
        let (mut lines, mut footnotes) = (vec![titles.map(String::from)], Vec::new());
        lines.extend(self.rows.iter().map(|row| row.cells(&mut footnotes)));
        let width = |column: usize| lines.iter().map(|it| it[column].len()).max().unwrap_or(0);
        for line in &lines {
            for (column, cell) in line[..5].iter().enumerate() {
                match column {
                    0 | 1 => write!(f, "{cell:<0$}  ", width(column))?,
                    _ => write!(f, "{cell:>0$}  ", width(column))?,
                }
            }
            writeln!(f, "{}", line[5])?;
        }
        writeln!(f)?;
        for (reason, number) in footnotes.iter().zip(1..) {
            writeln!(f, "[{number}] {reason}")?;
        }
        let [passed, failed, unchecked] = [PASS, FAIL, UNCHECKED].map(|it| self.count(it));
        writeln!(
            f,
            "{passed} passed, {failed} failed, {unchecked} {UNCHECKED}"
        )
    }
}
