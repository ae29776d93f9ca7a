//! One line of separated fields per count.

use corescope_view::{csv_field, csv_name};

use super::{seconds, value_text};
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
            csv_field(&row.event.name, separator),
        ];
        if has_cgroups {
            fields.push(csv_field(
                row.cgroup.as_deref().unwrap_or_default(),
                separator,
            ));
        }
        fields.extend(statistics(table, row));
        let mut ratios = ratios.of(row).into_iter();
        loop {
            let mut ratio = ratio(ratios.next());
            if let Some(status) = row.status() {
                ratio[1] = format!("{} ({status})", ratio[1]).trim().to_owned();
            }
            text += &[&prefix[..], &fields, &ratio].concat().join(separator);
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
        Place::Thread { tid, name } => Some(csv_name(&format!("{name}-{tid}"), separator)),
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
