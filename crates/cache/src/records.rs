//! Lines for programs: CSV and JSON.

use std::time::Duration;

use corescope::{CacheEvent, CacheReading};
use corescope_view::csv_name;
use serde_json::{Value, json};

use crate::line::Line;

pub const CSV_HEADING: &str = "time,target,id,name,domain,ipc,llc_percent,\
    llc_occupancy,llc_coverage,llc_status,\
    mbm_total_per_second,mbm_total_coverage,mbm_total_status,\
    mbm_local_per_second,mbm_local_coverage,mbm_local_status\n";

fn status(reading: CacheReading) -> &'static str {
    match reading {
        CacheReading::Gap(gap) => gap.label(),
        CacheReading::Value(value) if value.is_warming_up() => "warming up",
        CacheReading::Value(value) if value.coverage() < 1.0 => "partial",
        CacheReading::Value(_) => "ok",
    }
}

pub fn csv(line: &Line, time: Duration) -> String {
    let whole = |number: Option<u32>| number.map(|it| it.to_string()).unwrap_or_default();
    let decimal = |number: Option<f64>| number.map(|it| format!("{it:.3}")).unwrap_or_default();
    let mut fields = vec![
        decimal(Some(time.as_secs_f64())),
        line.target.kind().to_owned(),
        whole(line.target.id()),
        csv_name(&line.name, ","),
        whole(line.domain),
        decimal(line.ipc),
        decimal(line.share()),
    ];
    for reading in &line.readings {
        let value = reading.value();
        let number = value.map(|it| it.bytes_per_second().map_or(it.bytes(), |rate| rate as u64));
        fields.push(number.map(|it| it.to_string()).unwrap_or_default());
        fields.push(decimal(Some(value.map_or(0.0, |it| it.coverage()))));
        fields.push(status(*reading).to_owned());
    }
    fields.join(",") + "\n"
}

pub fn json(line: &Line, time: Duration) -> String {
    let mut object = json!({
        "time": time.as_secs_f64(),
        "target": line.target.kind(),
        "id": line.target.id(),
        "name": line.name,
        "domain": line.domain,
        "ipc": line.ipc,
    });
    for event in CacheEvent::ALL {
        let reading = line.reading(*event);
        let value = reading.value();
        let (key, derived): (_, Value) = match event.is_level() {
            true => ("percent", line.share().into()),
            false => (
                "per_second",
                value.and_then(|it| it.bytes_per_second()).into(),
            ),
        };
        object[event.name()] = json!({
            "bytes": value.map(|it| it.bytes()),
            key: derived,
            "coverage": value.map_or(0.0, |it| it.coverage()),
            "status": status(reading),
        });
    }
    format!("{object}\n")
}
