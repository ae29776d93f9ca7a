//! One JSON object per count, with perf's keys.

use serde_json::{Map, Value, json};

use super::value_text;
use crate::ratios::Ratios;
use crate::table::{Place, Row, Table};

type Object = Map<String, Value>;

impl Table {
    /// The objects that `stat -j` prints.
    pub fn to_json(&self) -> Vec<Value> {
        objects(self).map(Value::Object).collect()
    }
}

pub fn render(table: &Table) -> String {
    let line = |object: Object| {
        let field =
            |(key, value): (&String, &Value)| match value.as_f64().filter(|_| value.is_f64()) {
                Some(number) => format!("\"{key}\" : {number:.*}", decimals(key)),
                None => format!("\"{key}\" : {value}"),
            };
        let fields: Vec<_> = object.iter().map(field).collect();
        format!("{{{}}}\n", fields.join(", "))
    };
    objects(table).map(line).collect()
}

fn decimals(key: &str) -> usize {
    match key {
        "interval" => 9,
        "metric-value" => 6,
        _ => 2,
    }
}

fn objects(table: &Table) -> impl Iterator<Item = Object> {
    let ratios = Ratios::new(table);
    table.rows.iter().flat_map(move |row| {
        let mut all = ratios.of(row).into_iter();
        // perf has these keys on a row without a count too, with a 0 that nothing measured.
        let missing = row.count.value().is_none().then_some((Value::Null, ""));
        let metric = all.next().map(|it| (json!(it.value), it.unit)).or(missing);
        let place = match &row.place {
            Place::Everywhere => ("", None),
            Place::Cpu(cpu) => ("cpu", Some(json!(cpu.to_string()))),
            Place::Thread { tid, name } => ("thread", Some(json!(format!("{name}-{tid}")))),
        };
        let fields = [
            (
                "interval",
                table.timestamp.map(|time| json!(time.as_secs_f64())),
            ),
            place,
            ("counter-value", Some(json!(counter_value(row)))),
            ("unit", Some(json!(row.event.unit))),
            ("event", Some(json!(row.event.name))),
            ("cgroup", row.cgroup.as_ref().map(|name| json!(name))),
            ("variance", row.noise.map(|noise| json!(noise))),
            ("event-runtime", Some(json!(row.reading.time_running))),
            ("pcnt-running", Some(json!(row.percent_running()))),
            ("metric-value", metric.as_ref().map(|it| it.0.clone())),
            ("metric-unit", metric.map(|it| json!(it.1))),
            ("status", row.status().map(|status| json!(status))),
            ("note", row.note.as_ref().map(|note| json!(note.text))),
        ];
        let present = |(key, value): (&str, Option<Value>)| Some((key.to_owned(), value?));
        let mut objects: Vec<Object> = vec![fields.into_iter().filter_map(present).collect()];
        // As in perf, a further metric has an object of its own, without the count.
        for further in all.filter(|_| ratios.is_input(row)) {
            let mut object = objects[0].clone();
            object.retain(|key, _| ["interval", "cpu", "thread", "cgroup"].contains(&key.as_str()));
            object.insert("metric-value".into(), json!(further.value));
            object.insert("metric-unit".into(), json!(further.unit));
            objects.push(object);
        }
        objects
    })
}

fn counter_value(row: &Row) -> String {
    match row.value() {
        // A float would lose the low digits of a large count.
        Some(_) if row.event.scale == 1.0 => value_text(row) + ".000000",
        Some(value) => format!("{value:.6}"),
        None => value_text(row),
    }
}
