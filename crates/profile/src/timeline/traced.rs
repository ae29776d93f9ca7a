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
    calls.sort_unstable_by_key(|(thread, it)| (*thread, it.stack, it.began, Reverse(it.ended)));
    let mut first_rows = vec![0; lanes.len()];
    for span in all.iter() {
        let first = &mut first_rows[span.thread as usize];
        *first = (span.row + 1).max(*first);
    }
    let (recording, mut known) = (profile.recording, FxHashMap::default());
    for of_stack in calls.chunk_by(|a, b| (a.0, a.1.stack) == (b.0, b.1.stack)) {
        let free_row = &mut first_rows[of_stack[0].0 as usize];
        let first_row = *free_row;
        // Each caller's place in `all`, and the tick at which it ended.
        let mut open: Vec<(usize, u64)> = Vec::new();
        for &(thread, call) in of_stack {
            let end = call.start + call.duration;
            while open.pop_if(|it| it.1 < call.ended).is_some() {}
            if open.len() >= MOST_ROWS {
                continue;
            }
            let name = *known.entry(call.function).or_insert_with(|| {
                let symbol = recording.dsos.symbol(call.function);
                let name = symbol.map(|it| demangle(it.raw_name)).unwrap_or_default();
                names.intern(recording.names.intern(&name))
            });
            if let Some(SpanSource::Call { nested, .. }) =
                open.last().map(|&(at, _)| &mut all[at].source)
            {
                *nested += call.duration;
            }
            let depth = open.len() as u32;
            *free_row = (first_row + depth + 1).max(*free_row);
            let source = SpanSource::Call {
                stack: call.stack,
                depth,
                nested: 0,
                is_finished: call.is_finished,
                is_recursive: open.iter().any(|&(at, _)| all[at].name == name),
            };
            all.push(Span {
                start: call.start,
                row: first_row + depth,
                start_cpu: None,
                end,
                name,
                thread,
                source,
            });
            open.push((all.len() - 1, call.ended));
        }
    }
    all.sort_by_key(|span| (span.thread, span.start));
}
