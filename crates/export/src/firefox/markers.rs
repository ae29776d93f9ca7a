//! One thread's regions and traced calls, as markers.

use serde::Serialize;
use serde_json::{Value, json};

use super::{Category, Strings};
use crate::document::InTime;
use crate::spans::SpanFacts;

const INTERVAL_PHASE: u8 = 1;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Markers {
    length: usize,
    name: Vec<usize>,
    start_time: Vec<f64>,
    end_time: Vec<f64>,
    phase: Vec<u8>,
    category: Vec<u8>,
    data: Vec<Value>,
}

/// Not the event's name, which could be that of another field.
fn count_key(event: usize) -> String {
    format!("count{event}")
}

pub fn schema(content: &InTime<'_>) -> Value {
    let field = |key: &str, label, format| json!({"key": key, "label": label, "format": format});
    let events = content.profile.regions.events.iter().enumerate();
    let mut fields: Vec<_> =
        (events.map(|(at, name)| field(&count_key(at), &**name, "integer"))).collect();
    fields.extend([
        field("counts", "Counts", "string"),
        field("cpu", "Began on CPU", "integer"),
        field("depth", "Depth", "integer"),
        field("end", "End", "string"),
    ]);
    let kind = |name, display: &[&str]| json!({"name": name, "display": display, "chartLabel": "{marker.name}", "fields": fields});
    json!([
        kind(
            "Region",
            &["marker-chart", "marker-table", "timeline-overview"]
        ),
        kind("Call", &["marker-chart", "marker-table"]),
    ])
}

impl Markers {
    pub fn of<'a>(content: &'a InTime<'a>, thread: usize, strings: &mut Strings<'a>) -> Self {
        let spans = &content.timeline.spans;
        let first = (spans.all).partition_point(|it| (it.thread as usize) < thread);
        let mut markers = Self::default();
        for span in (spans.all[first..].iter()).take_while(|it| it.thread as usize == thread) {
            let facts = SpanFacts::of(span, &content.profile.regions);
            let (kind, category) = match facts.is_region {
                true => ("Region", Category::Region),
                false => ("Call", Category::Call),
            };
            let mut data = json!({"type": kind});
            for (event, (_, count)) in facts.counts.into_iter().enumerate() {
                data[count_key(event)] = count.into();
            }
            let others = [
                ("counts", facts.doubt.map(Value::from)),
                ("cpu", span.start_cpu.map(Value::from)),
                ("depth", facts.depth.map(Value::from)),
                ("end", (!facts.is_finished).then(|| "not seen".into())),
            ];
            for (key, value) in others {
                if let Some(value) = value {
                    data[key] = value;
                }
            }
            markers.length += 1;
            (markers.name).push(strings.of((*spans.names[span.name as usize]).into()));
            markers.start_time.push(content.since_start(span.start));
            markers.end_time.push(content.since_start(span.end));
            markers.phase.push(INTERVAL_PHASE);
            markers.category.push(category as u8);
            markers.data.push(data);
        }
        markers
    }
}
