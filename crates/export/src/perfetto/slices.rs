//! Regions and traced calls as slices, and the links between regions as flows.

use std::collections::BTreeMap;
use std::io;

use corescope_profile::{Span, SpanSource};
use rustc_hash::{FxHashMap, FxHashSet};

use super::messages::{SLICE_BEGIN, SLICE_END, TrackEvent};
use super::writer::{Fact, Label, Writer, on};
use crate::document::InTime;
use crate::spans::SpanFacts;

/// A track, and the spans that are open on it, outermost first.
struct Lane {
    track: u64,
    open: Vec<u32>,
}

struct Slices<'a, 'o> {
    content: &'a InTime<'a>,
    spans: &'a [Span],
    /// The numbers of the links that leave each span, and of those that reach it.
    leaving: FxHashMap<u32, Vec<u64>>,
    reaching: FxHashMap<u32, Vec<u64>>,
    critical: FxHashSet<u32>,
    out: &'a mut Writer<'o>,
}

pub fn add(content: &InTime<'_>, threads: &[u64], out: &mut Writer<'_>) -> io::Result<()> {
    let spans = &content.timeline.spans;
    let mut slices = Slices {
        content,
        spans: &spans.all,
        leaving: FxHashMap::default(),
        reaching: FxHashMap::default(),
        critical: spans.critical_path.iter().copied().collect(),
        out,
    };
    // A flow points forward in time. From a beginning to an end, that holds for a span that
    // began by waiting for its dependency too.
    let is_forward = |(span, dependency): &&(u32, u32)| {
        spans.all[*dependency as usize].start < spans.all[*span as usize].end
    };
    for (&(span, dependency), link) in spans.links.iter().filter(is_forward).zip(1..) {
        slices.leaving.entry(dependency).or_default().push(link);
        slices.reaching.entry(span).or_default().push(link);
    }
    let mut first = 0;
    for of_thread in spans.all.chunk_by(|a, b| a.thread == b.thread) {
        let numbers = first..first + of_thread.len() as u32;
        first = numbers.end;
        let (mut regions, mut calls) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
        for number in numbers {
            match spans.all[number as usize].source {
                SpanSource::Region(_) => regions.push(number),
                SpanSource::Call { stack, depth, .. } => {
                    calls.entry(stack).or_default().push((number, depth))
                }
            }
        }
        let thread = threads[of_thread[0].thread as usize];
        slices.add_regions(&regions, thread)?;
        for of_stack in calls.values() {
            slices.add_calls(of_stack, thread)?;
        }
    }
    if !spans.critical_path.is_empty() {
        let parent = slices.out.named_track("Critical path", 0)?;
        slices.add_critical_path(parent)?;
    }
    Ok(())
}

impl Slices<'_, '_> {
    /// The slices of a track must nest, and regions may end in any order. Each takes the first
    /// track on which it does nest.
    fn add_regions(&mut self, spans: &[u32], thread: u64) -> io::Result<()> {
        let lane = |track| Lane {
            track,
            open: Vec::new(),
        };
        let mut lanes: Vec<Lane> = vec![lane(thread)];
        for &number in spans {
            let Span { start, end, .. } = self.spans[number as usize];
            let mut fitting = None;
            for (at, lane) in lanes.iter_mut().enumerate() {
                self.end_until(start, lane)?;
                if (lane.open.last()).is_none_or(|&it| self.spans[it as usize].end >= end) {
                    fitting = Some(at);
                    break;
                }
            }
            if fitting.is_none() {
                lanes.push(lane(self.out.named_track("Overlapping regions", thread)?));
            }
            let at = fitting.unwrap_or(lanes.len() - 1);
            self.begin(number, lanes[at].track)?;
            lanes[at].open.push(number);
        }
        (lanes.iter_mut()).try_for_each(|lane| self.end_until(u64::MAX, lane))
    }

    /// Each call comes with its depth, which decides what it lies in where times are equal.
    fn add_calls(&mut self, calls: &[(u32, u32)], thread: u64) -> io::Result<()> {
        let track = self.out.named_track("Traced calls", thread)?;
        let mut open = Vec::new();
        for &(number, depth) in calls {
            let over = open.drain(open.len().min(depth as usize)..);
            over.rev().try_for_each(|it| self.end(it, track))?;
            self.begin(number, track)?;
            open.push(number);
        }
        open.into_iter()
            .rev()
            .try_for_each(|it| self.end(it, track))
    }

    fn begin(&mut self, number: u32, track: u64) -> io::Result<()> {
        let span = &self.spans[number as usize];
        let known = SpanFacts::of(span, &self.content.profile.regions);
        let counts = known.counts.iter();
        let mut facts: Vec<_> = counts
            .map(|&(event, count)| Fact::Number(event, count))
            .collect();
        facts.extend(known.doubt.map(|doubt| Fact::Text("counts", doubt)));
        facts.extend(
            span.start_cpu
                .map(|cpu| Fact::Number("start_cpu", cpu.into())),
        );
        facts.extend((!known.is_finished).then_some(Fact::Flag("unfinished")));
        facts.extend((self.critical.contains(&number)).then_some(Fact::Flag("critical")));
        let label = Label {
            category: if known.is_region { "region" } else { "call" },
            name: &self.content.timeline.spans.names[span.name as usize],
            facts: &facts,
        };
        let event = TrackEvent {
            flows: self.leaving.remove(&number).unwrap_or_default(),
            ..on(track, SLICE_BEGIN)
        };
        self.out.event(span.start, event, Some(&label))
    }

    fn end_until(&mut self, time: u64, lane: &mut Lane) -> io::Result<()> {
        while let Some(number) = (lane.open).pop_if(|it| self.spans[*it as usize].end <= time) {
            self.end(number, lane.track)?;
        }
        Ok(())
    }

    fn end(&mut self, number: u32, track: u64) -> io::Result<()> {
        let event = TrackEvent {
            ending_flows: self.reaching.remove(&number).unwrap_or_default(),
            ..on(track, SLICE_END)
        };
        self.out.event(self.spans[number as usize].end, event, None)
    }

    /// As the path's time is added up: each from the end of the one before.
    fn add_critical_path(&mut self, track: u64) -> io::Result<()> {
        let (spans, mut time) = (&self.content.timeline.spans, 0);
        for &number in &spans.critical_path {
            let span = &self.spans[number as usize];
            let label = Label {
                category: "critical",
                name: &spans.names[span.name as usize],
                facts: &[],
            };
            let start = span.start.max(time);
            time = span.end.max(start);
            self.out.slice(track, start, time, &label)?;
        }
        Ok(())
    }
}
