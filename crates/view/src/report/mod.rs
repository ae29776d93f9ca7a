//! `report`: tables as text.

mod graph;
mod hottest;
mod json;
mod keys;
mod memory;
mod overview;
mod style;

use std::io::{self, Write};

use corescope_perfdata::CpuMode;
use corescope_profile::{
    Attribution, Cell, Entry, Profile, Ratio, SideBySide, SortKey, Table, Weight,
};

pub use json::{groups_json, report_json};
pub use keys::{Subject, fixed_keys};
pub use memory::write_memory_overview;
pub use overview::Overview;
pub use style::GraphStyle;

use crate::text::{csv_name, file_name, function_label, percent, printable, ratio_text};
use graph::GraphPrinter;

/// How tables are shown.
#[derive(Clone)]
pub struct Layout<'a> {
    pub keys: &'a [SortKey],
    /// Keys that a filter has fixed to one value, with that value. They get no column.
    pub fixed: Vec<(&'static str, &'a str)>,
    pub sample_counts: bool,
    pub periods: bool,
    /// Whether the profile was read by weight.
    pub by_weight: bool,
    /// Replaces the padding between columns.
    pub separator: Option<&'a str>,
    /// Leaves out the comment lines.
    pub quiet: bool,
    pub graph: Option<GraphStyle>,
}

struct Column {
    heading: String,
    cells: Vec<String>,
    is_number: bool,
}

pub fn write_report(
    profile: &Profile<'_>,
    tables: &[Table],
    layout: &Layout<'_>,
    out: &mut impl Write,
) -> io::Result<()> {
    write_preface(profile, layout, out)?;
    let mut graphs = layout.graph.map(|style| GraphPrinter::new(profile, style));
    for table in tables {
        if !layout.quiet {
            write_totals(profile, table, layout, out)?;
        }
        write_table(profile, table, layout, &mut graphs, out)?;
        writeln!(out, "\n")?;
    }
    Ok(())
}

fn write_preface(
    profile: &Profile<'_>,
    layout: &Layout<'_>,
    out: &mut impl Write,
) -> io::Result<()> {
    if !layout.quiet {
        writeln!(out, "#")?;
        for (key, value) in &layout.fixed {
            writeln!(out, "# {key}: {}", printable(value))?;
        }
        writeln!(
            out,
            "#\n# Total Lost Samples: {}\n#",
            profile.quality.lost()
        )?;
    }
    Ok(())
}

fn write_table(
    profile: &Profile<'_>,
    table: &Table,
    layout: &Layout<'_>,
    graphs: &mut Option<GraphPrinter<'_>>,
    out: &mut impl Write,
) -> io::Result<()> {
    // Scripts that split perf's columns find the same ones.
    let together = SideBySide::of(table, profile.recording).filter(|_| layout.separator.is_none());
    let columns = columns(
        table,
        layout,
        together.as_ref().map_or(&[], |it| &it.ratios),
    );
    let longest = |column: &Column| {
        let texts = column.cells.iter().chain([&column.heading]);
        texts.map(|it| it.chars().count()).max().unwrap_or(0)
    };
    let widths: Vec<usize> = columns.iter().map(longest).collect();
    let row =
        |cells: &mut dyn Iterator<Item = &str>| lay_out(cells, &columns, &widths, layout.separator);
    if !layout.quiet {
        let headings = row(&mut columns.iter().map(|column| column.heading.as_str()));
        writeln!(out, "# {headings}")?;
        if layout.separator.is_none() {
            let rules: Vec<_> = widths.iter().map(|width| ".".repeat(*width)).collect();
            writeln!(out, "# {}\n#", rules.join("  "))?;
        }
    }
    let margin = if layout.separator.is_none() { "  " } else { "" };
    for (position, entry) in table.entries.iter().enumerate() {
        let cells = row(&mut columns.iter().map(|column| column.cells[position].as_str()));
        writeln!(out, "{margin}{cells}")?;
        if let Some(graphs) = graphs {
            out.write_all(graphs.render(entry, table.totals[0].period))?;
        }
    }
    Ok(())
}

fn lay_out(
    cells: &mut dyn Iterator<Item = &str>,
    columns: &[Column],
    widths: &[usize],
    separator: Option<&str>,
) -> String {
    if let Some(separator) = separator {
        // As in perf, a dot stands for the separator inside a name.
        let field = |(cell, column): (&str, &Column)| match cell.trim().replace(separator, ".") {
            number if column.is_number => number,
            name => csv_name(&name, separator),
        };
        let fields: Vec<_> = cells.zip(columns).map(field).collect();
        return fields.join(separator);
    }
    let mut line = String::new();
    for (position, cell) in cells.enumerate() {
        let padding =
            std::iter::repeat_n(' ', widths[position].saturating_sub(cell.chars().count()));
        line.push_str(if position == 0 { "" } else { "  " });
        if columns[position].is_number {
            line.extend(padding.chain(cell.chars()));
        } else {
            line.push_str(cell);
            line.extend(padding.filter(|_| position + 1 < columns.len()));
        }
    }
    line
}

fn write_totals(
    profile: &Profile<'_>,
    table: &Table,
    layout: &Layout<'_>,
    out: &mut impl Write,
) -> io::Result<()> {
    let header = &profile.recording.header;
    let names: Vec<_> = header.events[table.events.clone()]
        .iter()
        .map(|event| printable(&event.name))
        .collect();
    let subject = match &names[..] {
        [name] => format!("event '{name}'"),
        _ => {
            let mut groups = header.features.groups().into_iter().flatten();
            let name = groups
                .find(|group| group.members == table.events)
                .and_then(|group| group.name);
            format!(
                "events '{} {{ {} }}'",
                printable(name.as_deref().unwrap_or("anon group")),
                names.join(", ")
            )
        }
    };
    let mut total = Weight::default();
    table.totals.iter().for_each(|weight| total += *weight);
    let (mut samples, mut unit) = (total.samples, ' ');
    for larger in ['K', 'M', 'G'] {
        if samples > 1000 {
            (samples, unit) = (samples / 1000, larger);
        }
    }
    writeln!(out, "# Samples: {samples}{unit} of {subject}")?;
    match layout.by_weight {
        true => writeln!(out, "# Total weight : {}", total.period)?,
        false => writeln!(out, "# Event count (approx.): {}", total.period)?,
    }
    if let Some(together) = SideBySide::of(table, profile.recording) {
        writeln!(
            out,
            "# Attribution: {}",
            attribution_text(together.attribution)
        )?;
    }
    writeln!(out, "#")
}

pub fn attribution_text(attribution: Attribution) -> &'static str {
    match attribution {
        Attribution::Sampled => "each event has samples of its own",
        Attribution::ReadInSamples => {
            "read in each sample, which gets what was counted since the one before"
        }
        Attribution::ReadAtDrains => {
            "estimated: read at each drain of the buffer, and shared among its samples"
        }
    }
}

fn columns(table: &Table, layout: &Layout<'_>, ratios: &[Ratio]) -> Vec<Column> {
    let numbers =
        |heading: &str, weights: fn(&Entry) -> &[Weight], show: fn(&Weight, &Weight) -> String| {
            let cell = |entry| {
                weights(entry)
                    .iter()
                    .zip(&table.totals)
                    .map(|(part, whole)| show(part, whole))
                    .collect()
            };
            Column {
                heading: heading.to_owned(),
                cells: table.entries.iter().map(cell).collect(),
                is_number: true,
            }
        };
    let share =
        |part: &Weight, whole: &Weight| format!("{:7.2}%", percent(part.period, whole.period));
    let mut columns = Vec::new();
    if table.children {
        columns.push(numbers("Children", |entry| &entry.total, share));
    }
    columns.push(numbers(
        if table.children { "Self" } else { "Overhead" },
        |entry| &entry.own,
        share,
    ));
    if layout.sample_counts {
        columns.push(numbers(
            "Samples",
            |entry| &entry.own,
            |weight, _| format!(" {:11}", weight.samples),
        ));
    }
    if layout.periods {
        columns.push(numbers(
            "Period",
            |entry| &entry.own,
            |weight, _| format!(" {:11}", weight.period),
        ));
    }
    for ratio in ratios {
        let cell = |entry: &Entry| ratio_text(entry.ratio(ratio));
        columns.push(Column {
            heading: printable(&ratio.name).into_owned(),
            cells: table.entries.iter().map(cell).collect(),
            is_number: true,
        });
    }
    for (position, key) in layout.keys.iter().enumerate() {
        if !layout.fixed.iter().any(|(name, _)| *name == key.name) {
            let cells = table
                .entries
                .iter()
                .map(|entry| cell_text(&entry.cells[position], key))
                .collect();
            columns.push(Column {
                heading: printable(&key.heading).into_owned(),
                cells,
                is_number: false,
            });
        }
    }
    columns
}

/// A cell as its key's column shows it.
pub fn cell_text(cell: &Cell, key: &SortKey) -> String {
    match cell {
        Cell::Missing => String::from("N/A"),
        Cell::Number(cpu) if key.name == "cpu" => format!("{cpu:03}"),
        Cell::Number(least) if key.name == "latency" => format!("{least}-{}", least - 1 + least),
        Cell::Number(number) => number.to_string(),
        Cell::Address(address) => format!("{address:#018x}"),
        Cell::Text(text) => printable(text).into_owned(),
        Cell::Thread(tid, name) => format!("{:7}:{}", *tid as i32, printable(name)),
        // Where there is no line, the function stands in for it.
        Cell::Function(function) if key.name.starts_with("srcline") => function_label(function),
        Cell::Function(function) if function.name.is_none() => {
            format!("[{}] {:#018x}", level(function.mode), function.offset)
        }
        Cell::Function(function) => {
            format!("[{}] {}", level(function.mode), function_label(function))
        }
        Cell::Line(path, line) => format!("{}:{line}", printable(file_name(path))),
        Cell::File(path) => printable(file_name(path)).into_owned(),
    }
}

fn level(mode: CpuMode) -> char {
    match mode {
        CpuMode::User => '.',
        CpuMode::Kernel => 'k',
        CpuMode::GuestKernel => 'g',
        CpuMode::GuestUser => 'u',
        _ => 'H',
    }
}
