//! One line of separated fields per count.

use super::{printable, seconds, value_text};
use crate::ratios::{Ratio, Ratios, Style};
use crate::table::{Place, Row, Table};

pub fn render(table: &Table, separator: &str) -> String {
    let ratios = Ratios::new(table);
    let has_cgroups = table.rows.iter().any(|row| row.cgroup.is_some());
    let mut text = String::new();
    for row in &table.rows {
        let mut prefix = Vec::from_iter(table.timestamp.map(|it| format!("{:>16}", seconds(it))));
        prefix.extend(place(&row.place, separator));
        let mut fields = vec![
            value_text(row),
            row.event.unit.clone(),
            quoted(&row.event.name, separator),
        ];
        if has_cgroups {
            fields.push(quoted(row.cgroup.as_deref().unwrap_or_default(), separator));
        }
        fields.extend(statistics(table, row));
        let mut ratios = ratios.of(row).into_iter();
        loop {
            text += &[&prefix[..], &fields, &ratio(ratios.next())]
                .concat()
                .join(separator);
            text.push('\n');
            if ratios.len() == 0 {
                break;
            }
            // A further ratio has a line of its own, in the same columns.
            fields.fill(String::new());
        }
    }
    text
}

fn place(place: &Place, separator: &str) -> Option<String> {
    match place {
        Place::Everywhere => None,
        Place::Cpu(cpu) => Some(format!("CPU{cpu}")),
        Place::Thread { tid, name } => {
            // A spreadsheet would run it as a formula, or a script skip it as a comment.
            let guard = if name.starts_with(['=', '+', '-', '@', '#']) {
                "'"
            } else {
                ""
            };
            Some(quoted(&format!("{guard}{name}-{tid}"), separator))
        }
    }
}

fn statistics(table: &Table, row: &Row) -> impl Iterator<Item = String> {
    let noise = row.noise.map(|noise| format!("{noise:.2}%"));
    let noise = table.repeats.map(|_| noise.unwrap_or_default());
    let running = [
        row.reading.time_running.to_string(),
        format!("{:.2}", row.percent_running()),
    ];
    noise.into_iter().chain(running)
}

fn ratio(ratio: Option<Ratio>) -> [String; 2] {
    ratio.map_or_else(Default::default, |Ratio { value, style, unit }| {
        let decimals = if style == Style::ThreeDecimals { 3 } else { 2 };
        [format!("{value:.decimals$}"), unit.to_owned()]
    })
}

fn quoted(field: &str, separator: &str) -> String {
    let field = printable(field).into_owned();
    match field.contains(separator) || field.contains('"') {
        true => format!("\"{}\"", field.replace('"', "\"\"")),
        false => field,
    }
}
