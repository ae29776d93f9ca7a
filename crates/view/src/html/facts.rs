//! The small parts of a page's data, as JSON. `viewer/src/data/types.ts` describes them.

use corescope_perfdata::{Attr, CpuMode};
use corescope_profile::{FunctionId, Ratio, Reading, SpanSource, Thread, Track, Unit};
use serde_json::{Value, json};

use super::Page;
use crate::header::header_json;
use crate::text::{function_label, printable};

const CPU_CLOCK: u64 = 0;
const TASK_CLOCK: u64 = 1;

pub(super) fn of(page: &Page<'_>) -> Value {
    let (profile, timeline) = (page.profile, page.timeline);
    let recording = profile.recording;
    let totals: Value = (recording.totals())
        .and_then(|text| serde_json::from_str(&text).ok())
        .unwrap_or_default();
    let mut warnings = profile.warnings();
    let of_recorder = totals["warnings"].as_array().into_iter().flatten();
    for warning in of_recorder.filter_map(Value::as_str) {
        let warning = warning.replace("\n  ", "; ");
        if !warnings.contains(&warning) {
            warnings.push(warning);
        }
    }
    let counts = totals["counts"].as_array().into_iter().flatten();

    let mut samples = vec![0_u64; recording.header.events.len()];
    for sample in &timeline.samples {
        samples[sample.event as usize] += 1;
    }
    let event = |(number, event): (usize, &corescope_perfdata::Event)| {
        let Attr { kind, config, .. } = event.attr;
        json!({
            "name": event.name,
            "samples": samples[number],
            "isTime": kind == Attr::TYPE_SOFTWARE && matches!(config, CPU_CLOCK | TASK_CLOCK),
            "hasStacks": recording.has_stacks(number),
        })
    };
    let function = |&id: &FunctionId| {
        let function = profile.function(id);
        json!({
            "name": function_label(function),
            "dso": &*function.dso,
            "isNamed": function.name.is_some(),
            "isInlined": function.inlined,
            "isKernel": matches!(function.mode, CpuMode::Kernel | CpuMode::GuestKernel),
        })
    };
    let thread =
        |it: &Thread| json!({"pid": it.pid as i32, "tid": it.tid as i32, "name": &*it.name});
    let ratio = |it: &Ratio| json!({"name": it.name, "numerator": it.numerator, "denominator": it.denominator, "scale": it.scale});
    let origin = timeline.range.start;
    let mut facts = json!({
        "header": header_json(&recording.header),
        "elapsed": totals["elapsed_ns"].as_u64(),
        "counts": counts.filter_map(count).collect::<Value>(),
        "warnings": warnings,
        "isPartial": page.is_partial,
        "countsInstructions": recording.is_timed_by_instructions(),
        "hasCalls": timeline.spans.all.iter().any(|it| matches!(it.source, SpanSource::Call { .. })),
        "origin": origin.to_string(),
        "duration": timeline.range.end - origin,
        "events": recording.header.events.iter().enumerate().map(event).collect::<Value>(),
        "firstEvent": page.event,
        "threads": timeline.threads.iter().map(thread).collect::<Value>(),
        "cores": timeline.cores,
        "functions": timeline.calls.functions.iter().map(function).collect::<Value>(),
        "regionNames": timeline.spans.names.iter().map(|name| &**name).collect::<Value>(),
        "regionEvents": profile.regions.events,
        "ratios": Ratio::between(&profile.regions.events).iter().map(ratio).collect::<Value>(),
        "criticalTime": timeline.spans.critical_time,
        "tracks": timeline.tracks.iter().map(|it| track(it, origin)).collect::<Value>(),
    });
    make_printable(&mut facts);
    facts
}

/// One of `stat -j`'s objects, whose fields may be anything in a damaged file.
fn count(count: &Value) -> Option<Value> {
    Some(json!({
        "event": count["event"].as_str()?,
        "value": count["counter-value"].as_str()?,
        "unit": count["unit"].as_str().unwrap_or_default(),
        "percentRunning": count["pcnt-running"].as_f64(),
        "metric": count["metric-value"].as_f64(),
        "metricUnit": count["metric-unit"].as_str().unwrap_or_default(),
    }))
}

fn track(track: &Track, origin: u64) -> Value {
    let points = track.points.iter();
    let times = points.clone().map(|it| it.time.wrapping_sub(origin) as i64);
    let readings = points.map(|point| match point.reading {
        Reading::Level(level) => json!(level),
        Reading::Gap(reason) => json!(reason),
    });
    json!({
        "name": track.name,
        "unit": match track.unit {
            Unit::Number => "number",
            Unit::Bytes => "bytes",
        },
        "resolution": track.resolution,
        "times": times.collect::<Value>(),
        "readings": readings.collect::<Value>(),
    })
}

/// A name could otherwise reorder the text around it.
fn make_printable(value: &mut Value) {
    match value {
        Value::String(text) => *text = printable(text).into_owned(),
        Value::Array(values) => values.iter_mut().for_each(make_printable),
        Value::Object(fields) => fields.values_mut().for_each(make_printable),
        _ => {}
    }
}
