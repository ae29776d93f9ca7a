//! Cuts the stored buffers of trace into the stretches that the hardware wrote in one go.

use std::ops::Range;

use corescope_perfdata::auxtrace::{Buffer, Payload, Span, SpanFlags};

use super::Moment;

/// A buffer is padded to a multiple of this.
const ALIGNMENT: u64 = 8;
const INCOMPLETE: SpanFlags = SpanFlags::TRUNCATED.union(SpanFlags::PARTIAL);

/// What a ring of trace followed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Ring {
    Cpu(u32),
    Thread(u32),
}

/// When and where the kernel announced a span.
#[derive(Clone, Debug, Default)]
pub(super) struct Occasion {
    /// All of the trace was written in between.
    pub during: Range<Moment>,
    pub cpu: Option<u32>,
    /// The thread that ran at its end.
    pub tid: Option<u32>,
}

#[derive(Clone, Debug)]
pub(super) struct Fragment {
    pub ring: Ring,
    pub payload: Payload,
    /// In the payload.
    pub bytes: Range<u64>,
    /// That of its first byte, among all that were written to the ring.
    pub offset: u64,
    pub occasion: Occasion,
    pub flags: SpanFlags,
    /// Whether it goes on with the bytes of the ring's fragment before.
    pub continues: bool,
    /// Whether it only fills its buffer up. A listing of packets shows it, as perf's does.
    pub is_padding: bool,
    /// Once it is a source's, how many of its bytes are.
    pub own_bytes: u64,
}

/// The bytes of a ring that a span covers.
fn extent(span: &Span) -> Range<u64> {
    match span.flags.contains(SpanFlags::OVERWRITE) {
        true => span.offset.saturating_sub(span.size)..span.offset,
        false => span.offset..span.offset.saturating_add(span.size),
    }
}

/// Bytes that no span announces, as after lost records, make fragments of their own.
pub(super) fn cut(
    ring: Ring,
    buffers: &[(Buffer, Payload)],
    mut spans: Vec<(Span, Occasion)>,
    last_moment: Moment,
    missing_bytes: &mut u64,
) -> Vec<Fragment> {
    // A ring that is full already gives an empty span.
    for at in 1..spans.len() {
        if spans[at].0.size == 0 {
            let flags = spans[at].0.flags & INCOMPLETE;
            spans[at - 1].0.flags |= flags;
        }
    }
    spans.retain(|(span, _)| span.size > 0);
    spans.sort_by_key(|(span, _)| extent(span).end);
    let mut stored = vec![0_u64; spans.len()];
    let mut fragments: Vec<Fragment> = Vec::new();
    let mut previous = 0..0;
    for (at, (buffer, payload)) in buffers.iter().enumerate() {
        let mut end = buffer.offset.saturating_add(payload.size());
        if let Some((next, _)) = buffers.get(at + 1)
            && (1..ALIGNMENT).contains(&end.wrapping_sub(next.offset))
        {
            end = next.offset;
        }
        // Snapshots may hold the same bytes twice.
        let repeats = previous.contains(&buffer.offset) && (at > 0 && !spans.is_empty());
        let mut done = if repeats { previous.end } else { buffer.offset };
        previous = buffer.offset..end.max(done);
        let mut index = spans.partition_point(|(span, _)| extent(span).end <= done);
        while done < end {
            let next = spans.get(index);
            let announced = next.map_or(end..end, |(span, _)| extent(span));
            let is_announced = announced.start <= done;
            let stop = match is_announced {
                true => announced.end.clamp(done, end),
                false => announced.start.min(end),
            };
            let mut fragment = Fragment {
                ring,
                payload: payload.clone(),
                bytes: done - buffer.offset..stop - buffer.offset,
                offset: done,
                occasion: Occasion::default(),
                flags: SpanFlags::empty(),
                continues: false,
                is_padding: false,
                own_bytes: 0,
            };
            if let Some((span, occasion)) = next.filter(|_| is_announced) {
                fragment.continues = stored[index] > 0 && announced.start + stored[index] == done;
                (fragment.occasion, fragment.flags) = (occasion.clone(), span.flags);
                stored[index] += stop - done;
                index += usize::from(stop >= announced.end);
            } else {
                let since = fragments.last().map_or(0, |it| it.occasion.during.end);
                let until = next.map_or(last_moment, |(_, it)| it.during.end);
                fragment.occasion.during = since..until.max(since);
                let neighbour = next.or(spans.last());
                fragment.flags = neighbour.map_or(SpanFlags::empty(), |(span, _)| {
                    span.flags & SpanFlags::CORESIGHT_RAW
                });
            }
            fragment.is_padding = !is_announced && stop - done < ALIGNMENT;
            if stop > done {
                fragments.push(fragment);
            }
            done = stop;
        }
    }
    for ((span, _), stored) in spans.iter().zip(stored) {
        if !span.flags.contains(SpanFlags::OVERWRITE) {
            let missing = span.size.saturating_sub(stored);
            *missing_bytes = missing_bytes.saturating_add(missing);
        }
    }
    fragments
}

impl Fragment {
    pub fn size(&self) -> u64 {
        self.bytes.end - self.bytes.start
    }

    /// Whether it was written at another time than the fragment that it continues.
    pub fn is_news_after(&self, before: &Fragment) -> bool {
        !self.is_padding && self.occasion.during != before.occasion.during
    }

    /// Whether the hardware had more to write.
    pub fn is_incomplete(&self) -> bool {
        self.flags.intersects(INCOMPLETE)
    }
}
