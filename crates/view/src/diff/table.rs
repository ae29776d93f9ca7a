//! `diff` as text.

use std::io::{self, Write};

use corescope_profile::diff::{Change, Comparison, Diff, SIDES, StackRow};

use super::{
    DiffLayout, conclusion, event_name, growth_text, interval_text, label, notes, verdict_text,
};
use crate::text::printable;

/// Under the table of functions.
const MOST_STACKS: usize = 5;
const HEADINGS: [&str; 6] = ["A", "B", "Delta", "Change", "Interval", "Verdict"];

/// The cells under [`HEADINGS`], and lines of names.
type Row = ([String; 6], Vec<String>);

pub fn write_diff(diff: &Diff, layout: &DiffLayout, out: &mut impl Write) -> io::Result<()> {
    for (side, path) in SIDES.iter().zip(&layout.paths) {
        writeln!(out, "# {side}: {}", printable(path))?;
    }
    for event in &diff.events {
        let table = Table {
            diff,
            event,
            layout,
        };
        table.write_summary(out)?;
        if !layout.stacks {
            table.write_functions(out)?;
        }
        table.write_stacks(out)?;
    }
    Ok(())
}

struct Table<'a> {
    diff: &'a Diff,
    event: &'a Comparison,
    layout: &'a DiffLayout,
}

impl Table<'_> {
    fn write_summary(&self, out: &mut impl Write) -> io::Result<()> {
        let Self { diff, event, .. } = *self;
        let total = &event.total;
        let [a, b] = [0, 1].map(|side| {
            let tally = total.tallies[side];
            let scaled = if event.scales[side] == 1.0 {
                ""
            } else {
                ", scaled"
            };
            let count = self.amount(tally.period as f64, false, "");
            format!("{count} ({} samples{scaled})", tally.samples)
        });
        writeln!(
            out,
            "\n# {}: from {a} to {b}, {} ({})",
            event_name(event),
            growth_text(total.ratio),
            interval_text(total)
        )?;
        for note in notes(diff, event) {
            writeln!(out, "# {note}")?;
        }
        let changes = event.functions.iter().map(|row| self.layout.change_of(row));
        writeln!(out, "#\n# {}", conclusion(diff, event, changes))
    }

    fn write_functions(&self, out: &mut impl Write) -> io::Result<()> {
        let Self {
            diff,
            event,
            layout,
        } = *self;
        let mut rows: Vec<_> = (event.functions.iter())
            .map(|row| (&diff.functions[row.function], layout.change_of(row)))
            .filter(|(_, change)| change.samples() > 0)
            .collect();
        let all = rows.len();
        rows.retain(|(_, change)| event.is_worth_showing(change, layout.percent_limit));
        event.sort(&mut rows, diff.criteria.by_share, |(_, change)| change);

        let heading = "Shared Object";
        let width = (rows
            .iter()
            .map(|(code, _)| printable(&code.dso).chars().count()))
        .fold(heading.len(), usize::max);
        let lines = rows.iter().map(|(code, change)| {
            let names = format!("{:width$}  {}", printable(&code.dso), label(code));
            (self.cells(change), vec![names])
        });
        let heading = format!("{heading:width$}  Symbol");
        write_rows(&heading, &lines.collect::<Vec<_>>(), out)?;
        match all - rows.len() {
            0 => Ok(()),
            more => writeln!(
                out,
                "# {more} more, unmarked and under {}% each; --percent-limit 0 shows them",
                layout.percent_limit
            ),
        }
    }

    fn write_stacks(&self, out: &mut impl Write) -> io::Result<()> {
        let mut stacks = self.layout.stack_rows(self.diff, self.event);
        let mut more = 0;
        if !self.layout.stacks {
            stacks.retain(|row| row.change.verdict.is_marked());
            more = stacks.len().saturating_sub(MOST_STACKS);
            stacks.truncate(MOST_STACKS);
        }
        let rows: Vec<_> = (stacks.iter())
            .map(|row| (self.cells(row.change), self.stack_lines(row)))
            .collect();
        write_rows("Stack", &rows, out)?;
        match more {
            0 => Ok(()),
            _ => writeln!(out, "# {more} more changed; --stacks shows them"),
        }
    }

    fn stack_lines(&self, row: &StackRow<'_>) -> Vec<String> {
        let functions: Vec<usize> = self.event.towards_root(row.node).collect();
        let line = |repeats: &[usize]| {
            let label = label(&self.diff.functions[repeats[0]]);
            match repeats.len() {
                1 => label,
                count => format!("{label} ({count} times)"),
            }
        };
        let mut lines: Vec<_> = functions.chunk_by(|a, b| a == b).map(line).collect();
        if row.has_callees {
            lines[0].push_str(" and its callees");
        }
        lines
    }

    fn cells(&self, change: &Change) -> [String; 6] {
        let by_share = self.diff.criteria.by_share;
        let [a, b] = self.event.costs(change, by_share);
        let sign = if b < a { "-" } else { "+" };
        [
            self.amount(a, by_share, ""),
            self.amount(b, by_share, ""),
            self.amount((b - a).abs(), by_share, sign),
            growth_text(change.ratio),
            interval_text(change),
            verdict_text(change.verdict).to_owned(),
        ]
    }

    fn amount(&self, cost: f64, is_share: bool, sign: &str) -> String {
        match (is_share, self.event.event.is_time) {
            (true, _) => format!("{sign}{cost:.2}%"),
            (false, true) => format!("{sign}{:.2} ms", cost / 1e6),
            (false, false) => format!("{sign}{cost:.0}"),
        }
    }
}

fn write_rows(last_heading: &str, rows: &[Row], out: &mut impl Write) -> io::Result<()> {
    if rows.is_empty() {
        return Ok(());
    }
    let widths: [usize; 6] = std::array::from_fn(|column| {
        (rows.iter().map(|(cells, _)| cells[column].len())).fold(HEADINGS[column].len(), usize::max)
    });
    let aligned = |cells: [&str; 6]| -> String {
        let cells = cells.iter().zip(widths);
        cells.map(|(cell, it)| format!(" {cell:>it$} ")).collect()
    };
    writeln!(out, "\n#{} {last_heading}", aligned(HEADINGS))?;
    for (cells, names) in rows {
        let figures = aligned(cells.each_ref().map(String::as_str));
        writeln!(out, " {figures} {}", names[0])?;
        for caller in &names[1..] {
            writeln!(out, " {:width$}   {caller}", "", width = figures.len())?;
        }
    }
    Ok(())
}
