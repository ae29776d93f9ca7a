//! The calls of a hardware trace, as spans.

use std::cmp::Reverse;

use corescope_symbols::demangle;
use rustc_hash::FxHashMap;

use super::{Lanes, Span, SpanSource};
use crate::interner::Interner;
use crate::itrace::TracedCall;
use crate::names::NameId;
use crate::profile::Profile;

/// Calls that lie deeper count for their callers.
const MOST_ROWS: usize = 256;

/// `all` stays in the order of threads and starts. A thread's calls go under its regions.
pub(super) fn add_calls(
    profile: &Profile<'_>,
    lanes: &Lanes,
    names: &mut Interner<NameId>,
    all: &mut Vec<Span>,
) {
    let with_lane = |call: &TracedCall| Some((*lanes.get(&(call.pid, call.tid))?, *call));
    let mut calls: Vec<_> = profile.quality.calls.iter().filter_map(with_lane).collect();
    if calls.is_empty() {
        return;
    }
    calls.sort_unstable_by_key(|(thread, it)| {
        (*thread, it.start, Reverse((it.duration, it.number)))
    });
    let mut first_rows = vec![0; lanes.len()];
    for span in all.iter() {
        let first = &mut first_rows[span.thread as usize];
        *first = (span.row + 1).max(*first);
    }
    let (recording, mut known) = (profile.recording, FxHashMap::default());
    for of_thread in calls.chunk_by(|a, b| a.0 == b.0) {
        let mut open: Vec<usize> = Vec::new();
        for &(thread, call) in of_thread {
            let end = call.start + call.duration;
            while open
                .pop_if(|&mut at| all[at].end < end || all[at].end <= call.start)
                .is_some()
            {}
            if open.len() >= MOST_ROWS {
                continue;
            }
            let name = *known.entry(call.function).or_insert_with(|| {
                let symbol = recording.dsos.symbol(call.function);
                let name = symbol.map(|it| demangle(it.raw_name)).unwrap_or_default();
                names.intern(recording.names.intern(&name))
            });
            if let Some(SpanSource::Call { nested, .. }) =
                open.last().map(|&at| &mut all[at].source)
            {
                *nested += call.duration;
            }
            let source = SpanSource::Call {
                nested: 0,
                is_finished: call.is_finished,
                is_recursive: open.iter().any(|&at| all[at].name == name),
            };
            all.push(Span {
                start: call.start,
                row: first_rows[thread as usize] + open.len() as u32,
                start_cpu: None,
                end,
                name,
                thread,
                source,
            });
            open.push(all.len() - 1);
        }
    }
    all.sort_by_key(|span| (span.thread, span.start));
}
