//! The large parts of a page's data, as columns. `viewer/src/data/types.ts` describes them.

use corescope_profile::{Counted, Departure, RegionPath, Span, SpanSource};
use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};
use serde_json::Value;

use super::Page;
use super::columns::Columns;
use crate::text::printable;

const UNFINISHED: u32 = 1;
const RECURSIVE: u32 = 2;
const SCALED: u32 = 4;
const UNCOUNTED: u32 = 8;

/// Adds to `index` what it takes to read the columns.
pub(super) fn of(page: &Page<'_>, index: &mut Value) -> Vec<u8> {
    let mut columns = Columns::default();
    index["regionPaths"] = samples(page, &mut columns);
    index["files"] = calls(page, &mut columns);
    spans(page, &mut columns);
    stays(page, &mut columns);
    index["tables"] = columns.index.into();
    columns.bytes
}

/// The position of a CPU among the timeline's.
fn core(page: &Page<'_>, cpu: Option<u32>) -> Option<u32> {
    Some(page.timeline.cores.binary_search(&cpu?).ok()? as u32)
}

/// Gives the names of the regions in each path that the samples refer to.
fn samples(page: &Page<'_>, columns: &mut Columns) -> Value {
    let (timeline, recording) = (page.timeline, page.profile.recording);
    let mut paths: IndexSet<RegionPath, FxBuildHasher> = IndexSet::default();
    columns
        .table("samples", &timeline.samples)
        .times("time", timeline.range.start, |it| it.time)
        .numbers("period", |it| it.period)
        .indices("event", |it| it.event)
        .indices("thread", |it| it.thread)
        .indices("core", |it| core(page, it.cpu))
        .indices("call", |it| it.call)
        .indices("regions", |it| paths.insert_full(it.regions).0 as u32);
    let numbers: FxHashMap<_, u32> = timeline.spans.names.iter().zip(0..).collect();
    let spell = |path: RegionPath| -> Value {
        let number = |name| numbers.get(&recording.names[name]).copied();
        recording.region_names(path).filter_map(number).collect()
    };
    paths.into_iter().map(spell).collect()
}

/// Gives the files that the lines refer to.
fn calls(page: &Page<'_>, columns: &mut Columns) -> Value {
    let tree = &page.timeline.calls;
    columns
        .table("calls", &tree.calls)
        .indices("caller", |it| it.caller)
        .indices("function", |it| it.function)
        .indices("line", |it| it.line);
    let mut files: IndexSet<_, FxBuildHasher> = IndexSet::default();
    columns
        .table("lines", &tree.lines)
        .indices("file", |(file, _)| files.insert_full(file.clone()).0 as u32)
        .numbers("number", |&(_, number)| number.into());
    files.iter().map(|file| printable(file)).collect()
}

fn spans(page: &Page<'_>, columns: &mut Columns) {
    let (spans, regions) = (&page.timeline.spans, &page.profile.regions);
    let count = |span: &Span, event| match span.source {
        SpanSource::Region(instance) => regions.count(instance, event),
        SpanSource::Call { .. } => Counted::NotCounted,
    };
    let flags = |span: &Span| {
        let (is_finished, is_recursive) = match span.source {
            SpanSource::Region(at) => (
                regions.instances[at].is_finished,
                regions.instances[at].is_recursive,
            ),
            SpanSource::Call {
                is_finished,
                is_recursive,
                ..
            } => (is_finished, is_recursive),
        };
        let accuracy = match count(span, 0) {
            Counted::Measured(_) => 0,
            Counted::Scaled(_) => SCALED,
            Counted::NotCounted => UNCOUNTED,
        };
        accuracy | (UNFINISHED * u32::from(!is_finished)) | (RECURSIVE * u32::from(is_recursive))
    };
    let duration = |span: &Span| span.end.saturating_sub(span.start);
    let mut table = columns.table("spans", &spans.all);
    table
        .times("start", page.timeline.range.start, |it| it.start)
        .numbers("duration", duration)
        .numbers("nested", |it| match it.source {
            SpanSource::Region(at) => duration(it).saturating_sub(regions.instances[at].self_time),
            SpanSource::Call { nested, .. } => nested,
        })
        .indices("name", |it| it.name)
        .indices("thread", |it| it.thread)
        .indices("row", |it| it.row)
        .indices("core", |it| core(page, it.start_cpu))
        .indices("flags", flags);
    let mut counts = columns.table("spanCounts", &spans.all);
    for event in 0..regions.events.len() {
        counts.numbers(&event.to_string(), |it| {
            count(it, event).value().unwrap_or(0)
        });
    }
    columns
        .table("links", &spans.links)
        .indices("span", |link| link.0)
        .indices("dependency", |link| link.1);
    columns
        .table("criticalPath", &spans.critical_path)
        .indices("span", |&span| span);
}

fn stays(page: &Page<'_>, columns: &mut Columns) {
    let timeline = page.timeline;
    columns
        .table("stays", &timeline.stays)
        .times("start", timeline.range.start, |it| it.start)
        .numbers("duration", |it| it.end - it.start)
        .numbers("wait", |it| it.resumed.map_or(0, |time| time - it.end))
        .indices("thread", |it| it.thread)
        .indices("core", |it| core(page, it.cpu))
        .indices("migratedFrom", |it| it.migrated_from)
        .indices("departure", |it| match it.departure {
            Departure::Preempted => 0,
            Departure::Blocked => 1,
            Departure::Exited => 2,
            Departure::Unknown => 3,
        });
    columns
        .table("losses", &timeline.losses)
        .times("time", timeline.range.start, |it| it.time)
        .numbers("records", |it| it.records);
}
