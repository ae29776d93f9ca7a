//! The table for people.

use super::{printable, seconds, value_text};
use crate::ratios::{Ratio, Ratios, Style};
use crate::table::{Place, Repeats, Row, Table};

const RATIO_WIDTH: usize = 35;

pub fn render(table: &Table, subject: &str, group_digits: bool) -> String {
    let rows = rows(table, group_digits);
    if table.timestamp.is_some() {
        return rows;
    }
    let runs = table
        .repeats
        .map(|it| format!(" ({} runs)", it.runs))
        .unwrap_or_default();
    let subject = printable(subject);
    format!(
        "\n Performance counter stats for {subject}{runs}:\n\n{rows}\n{}\n",
        footer(table)
    )
}

fn rows(table: &Table, group_digits: bool) -> String {
    let ratios = Ratios::new(table);
    let unit_width = table
        .rows
        .iter()
        .map(|row| row.event.unit.len())
        .fold(4, usize::max);
    let time = table
        .timestamp
        .map(|it| format!("{:>16} ", seconds(it)))
        .unwrap_or_default();
    let mut text = String::new();
    for row in &table.rows {
        let prefix = time.clone() + &place(&row.place);
        let value = match value_text(row) {
            value if group_digits && row.count.value().is_some() => with_separators(&value),
            value => value,
        };
        let (unit, name) = (&row.event.unit, printable(&row.event.name));
        let cgroup = row
            .cgroup
            .as_ref()
            .map(|it| format!(" {}", printable(it)))
            .unwrap_or_default();
        let counts = format!("{value:>18} {unit:<unit_width$} {name:<32}{cgroup}");
        let ratios: Vec<_> = ratios.of(row).iter().map(ratio).collect();
        let ratios = ratios.join(&format!(
            "\n{prefix}{:width$}",
            "",
            width = counts.chars().count()
        ));
        text += &format!("{prefix}{counts}{ratios:<RATIO_WIDTH$}{}\n", caveats(row));
    }
    text
}

fn place(place: &Place) -> String {
    match place {
        Place::Everywhere => String::new(),
        Place::Cpu(cpu) => format!("CPU{cpu:<7} "),
        Place::Thread { tid, name } => format!("{:>16}-{tid:<8} ", printable(name)),
    }
}

fn ratio(Ratio { value, style, unit }: &Ratio) -> String {
    let text = match style {
        Style::ThreeDecimals => format!(" # {value:8.3} {unit}"),
        Style::TwoDecimals => format!(" # {value:7.2}  {unit}"),
        Style::Percent => format!(" # {value:7.2}% {unit}"),
    };
    format!("{text:<RATIO_WIDTH$}")
}

fn caveats(row: &Row) -> String {
    let mut text = row
        .noise
        .filter(|it| *it > 0.0)
        .map(noise)
        .unwrap_or_default();
    if row.reading.time_running < row.reading.time_enabled {
        text += &format!("  ({:.2}%)", row.percent_running());
    }
    if let Some(status) = row.status() {
        text += &format!("  ({status})");
    }
    text
}

fn noise(percent: f64) -> String {
    format!("  ( +-{percent:6.2}% )")
}

fn footer(table: &Table) -> String {
    if let Some(Repeats {
        elapsed_error: error,
        ..
    }) = table.repeats
    {
        let mean = table.elapsed.as_secs_f64();
        // Three digits of the error, and as many decimals of the mean.
        let decimals = (-error.log10()).ceil().clamp(0.0, 7.0) as usize + 2;
        let noise = noise(100.0 * error / mean.max(f64::MIN_POSITIVE));
        return format!(" {mean:17.decimals$} +- {error:.decimals$} seconds time elapsed{noise}\n");
    }
    let mut text = format!(" {:>17} seconds time elapsed\n", seconds(table.elapsed));
    if let Some((user, system)) = table.cpu_times {
        text += &format!(
            "\n {:>17} seconds user\n {:>17} seconds sys\n\n",
            seconds(user),
            seconds(system)
        );
    }
    text
}

fn with_separators(number: &str) -> String {
    let whole = number.find('.').unwrap_or(number.len());
    let mut text = String::new();
    for (index, digit) in number.char_indices() {
        if (1..whole).contains(&index) && (whole - index).is_multiple_of(3) {
            text.push(',');
        }
        text.push(digit);
    }
    text
}
