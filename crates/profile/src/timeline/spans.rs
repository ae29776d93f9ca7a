//! Named stretches of a thread's work, stacked in rows, with the links between them.

use std::sync::Arc;

use super::{Lanes, traced};
use crate::interner::Interner;
use crate::profile::Profile;
use crate::regions::Region;

/// Where to look up what else is known of a span.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SpanSource {
    /// In [`Regions::instances`](crate::Regions::instances).
    Region(usize),
    /// A call in a hardware trace.
    Call {
        /// Which of its thread's stacks it is on. The idle task has one for each CPU.
        stack: u32,
        /// How many of the calls that are shown it lies in. Times cannot tell, as calls between two timestamps may take none.
        depth: u32,
        /// The time of the calls under it that are shown.
        nested: u64,
        is_finished: bool,
        is_recursive: bool,
    },
}

#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub start: u64,
    pub end: u64,
    /// In [`Spans::names`].
    pub name: u32,
    /// In [`Timeline::threads`](super::Timeline::threads).
    pub thread: u32,
    /// Spans in one row of a thread never overlap. Where they nest, it is their depth.
    pub row: u32,
    pub start_cpu: Option<u32>,
    pub source: SpanSource,
}

#[derive(Default)]
pub struct Spans {
    pub names: Vec<Arc<str>>,
    /// By thread, and then in the order in which they began.
    pub all: Vec<Span>,
    /// A span, and one that it depends on.
    pub links: Vec<(u32, u32)>,
    /// Earliest first. It is that of the whole recording, without the spans that were left out.
    pub critical_path: Vec<u32>,
    /// For the whole of that path.
    pub critical_time: u64,
}

impl Spans {
    pub(super) fn of(
        profile: &Profile<'_>,
        lanes: &Lanes,
        is_shown: impl Fn(&Region) -> bool,
    ) -> Self {
        let regions = &profile.regions;
        let mut names = Interner::default();
        let span = |(instance, region): (usize, &Region)| {
            let thread = lanes.get(&(region.pid, region.tid));
            Some(Span {
                thread: *thread.filter(|_| is_shown(region))?,
                start: region.start,
                end: region.end,
                name: names.intern(region.name),
                row: 0,
                start_cpu: region.start_cpu,
                source: SpanSource::Region(instance),
            })
        };
        let mut all: Vec<Span> = (regions.instances.iter().enumerate().filter_map(span)).collect();
        all.sort_by_key(|span| span.thread);
        all.chunk_by_mut(|a, b| a.thread == b.thread)
            .for_each(assign_rows);
        traced::add_calls(profile, lanes, &mut names, &mut all);

        let mut span_of = vec![None; regions.instances.len()];
        for (span, number) in all.iter().zip(0_u32..) {
            if let SpanSource::Region(instance) = span.source {
                span_of[instance] = Some(number);
            }
        }
        let link =
            |&(instance, dependency): &(usize, usize)| span_of[instance].zip(span_of[dependency]);
        let path = regions.critical_path();
        let spell = |&name| Arc::clone(&profile.recording.names[name]);
        Self {
            names: names.iter().map(spell).collect(),
            all,
            links: regions.links.iter().filter_map(link).collect(),
            critical_path: path.iter().filter_map(|&it| span_of[it]).collect(),
            critical_time: regions.path_time(&path),
        }
    }
}

/// Each takes the first row that is free, since regions may end in any order.
fn assign_rows(of_thread: &mut [Span]) {
    let mut free_from: Vec<u64> = Vec::new();
    for span in of_thread {
        let free = free_from.iter().position(|&time| time <= span.start);
        let row = free.unwrap_or_else(|| {
            free_from.push(0);
            free_from.len() - 1
        });
        (free_from[row], span.row) = (span.end, row as u32);
    }
}
