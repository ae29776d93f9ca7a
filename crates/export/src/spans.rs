//! What the formats with times say of a region or a traced call, besides its name and times.

use corescope_profile::{Counted, Regions, Span, SpanSource};

pub struct SpanFacts<'a> {
    pub is_region: bool,
    /// If not, it ends with its thread or the recording.
    pub is_finished: bool,
    /// Of a call.
    pub depth: Option<u32>,
    /// Events and their counts. Those that were not counted are left out.
    pub counts: Vec<(&'a str, u64)>,
    /// What is amiss with the counts.
    pub doubt: Option<&'static str>,
}

impl<'a> SpanFacts<'a> {
    pub fn of(span: &Span, regions: &'a Regions) -> Self {
        match span.source {
            SpanSource::Region(instance) => Self {
                is_region: true,
                depth: None,
                is_finished: regions.instances[instance].is_finished,
                counts: counts(regions, instance).collect(),
                doubt: status(regions, instance).filter(|it| *it != MEASURED),
            },
            SpanSource::Call {
                is_finished, depth, ..
            } => Self {
                depth: Some(depth),
                is_region: false,
                is_finished,
                counts: Vec::new(),
                doubt: None,
            },
        }
    }
}

pub const MEASURED: &str = "measured";
pub const SCALED: &str = "scaled";
pub const NOT_COUNTED: &str = "not counted";

pub fn counts(regions: &Regions, instance: usize) -> impl Iterator<Item = (&str, u64)> {
    let events = regions.events.iter().enumerate();
    events.filter_map(move |(event, name)| Some((&**name, regions.count(instance, event).value()?)))
}

/// Of all of an instance's counts, as they are one group. `None` if regions count no events.
pub fn status(regions: &Regions, instance: usize) -> Option<&'static str> {
    (!regions.events.is_empty()).then(|| match regions.count(instance, 0) {
        Counted::Measured(_) => MEASURED,
        Counted::Scaled(_) => SCALED,
        Counted::NotCounted => NOT_COUNTED,
    })
}
