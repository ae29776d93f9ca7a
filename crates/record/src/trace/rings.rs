//! The trace rings: copying them as they fill or on request, and what was lost.

use std::io;
use std::time::{Duration, Instant};

use corescope::internal::{Filling, Ring, TraceRing, read_hardware_clock};
use corescope_perfdata::Record;
use corescope_perfdata::auxtrace::{Buffer, Clock, SpanFlags, TraceRecord};

use super::TracePlan;
use super::hardware::RingTraits;
use super::options::Snapshots;
use crate::error::{Error, failed_to};
use crate::events::{Instance, OpenEvent};

/// Hardware that stops again at once must not keep the recorder spinning.
const RETRY_AFTER: Duration = Duration::from_millis(20);

/// A buffer's record, and its trace.
pub(crate) type Piece = (Buffer, Vec<u8>);

struct Lane {
    ring: TraceRing,
    /// The [`Instance::place`] of the events that fill it.
    place: u32,
    label: Buffer,
    /// The offset at which its last piece ended.
    end: u64,
    /// When the kernel last stopped those, unless they have been started since.
    stopped_at: Option<Instant>,
}

/// One ring for each CPU or thread.
pub(crate) struct TraceRings {
    lanes: Vec<Lane>,
    snapshots: Option<Snapshots>,
    traits: RingTraits,
    /// Of trace, so far.
    pub bytes: u64,
    pieces: u64,
    truncated: u64,
    partial: u64,
}

impl TraceRings {
    /// Adds an AUX area of `size` bytes to each ring of records.
    pub fn map<'a>(
        plan: &TracePlan,
        owners: impl Iterator<Item = (&'a Instance, Ring)>,
        size: usize,
    ) -> io::Result<Self> {
        let traits = plan.ring_traits();
        let filling = match plan.snapshots {
            None => Filling::UntilFull,
            Some(_) if traits.head_wraps => Filling::OverwritingWithWrappedHead,
            Some(_) => Filling::Overwriting,
        };
        let lane = |(number, (owner, records)): (u32, (&Instance, Ring))| {
            Ok(Lane {
                ring: TraceRing::map(&owner.descriptor, records, size, filling)?,
                place: owner.place,
                // perf takes the number of a CPU's ring for that of the CPU.
                label: match plan.is_per_thread() {
                    true => Buffer::new(number, owner.tid, None, 0),
                    false => Buffer::new(owner.place, owner.tid, Some(owner.place), 0),
                },
                end: 0,
                stopped_at: None,
            })
        };
        Ok(Self {
            lanes: (0..).zip(owners).map(lane).collect::<io::Result<_>>()?,
            snapshots: plan.snapshots,
            traits,
            bytes: 0,
            pieces: 0,
            truncated: 0,
            partial: 0,
        })
    }

    pub fn clock(&self) -> Option<Clock> {
        self.lanes.first()?.ring.clock()
    }

    /// Visits the records that tell of the trace.
    pub fn drain_records(&mut self, mut visit: impl FnMut(Record<'_>)) {
        for lane in &mut self.lanes {
            lane.ring.records().drain(|record| {
                if let Some(TraceRecord::Span(span)) = TraceRecord::parse(record) {
                    self.partial += u64::from(span.flags.contains(SpanFlags::PARTIAL));
                    if span.flags.contains(SpanFlags::TRUNCATED) {
                        self.truncated += 1;
                        lane.stopped_at.get_or_insert_with(Instant::now);
                    }
                }
                visit(record);
            });
        }
    }

    /// The trace that is due while `event` runs: all that is new, or any snapshot that was asked for.
    pub fn collect(&mut self, event: &OpenEvent, is_asked: bool) -> Result<Vec<Piece>, Error> {
        let is_due = is_asked || self.snapshots.is_none();
        if is_asked {
            // Stopping is also what moves a sink's own buffer to the ring.
            event.disable()?;
        }
        let pieces = if is_due { self.take() } else { Vec::new() };
        for lane in &mut self.lanes {
            // A ring that is found full stops its events without a record.
            let has_new_room = pieces.iter().any(|(it, _)| it.ring == lane.label.ring);
            if is_asked
                || has_new_room
                || lane
                    .stopped_at
                    .is_some_and(|at| at.elapsed() >= RETRY_AFTER)
            {
                lane.stopped_at = None;
                let mut feeders = event.instances.iter().filter(|it| it.place == lane.place);
                feeders
                    .try_for_each(|it| it.descriptor.enable())
                    .map_err(failed_to("restart the trace"))?;
            }
        }
        Ok(pieces)
    }

    /// The trace that is due once the event has been stopped for good.
    pub fn collect_last(&mut self, is_asked: bool) -> Vec<Piece> {
        match is_asked || self.snapshots.is_none_or(|it| it.at_exit) {
            true => self.take(),
            false => Vec::new(),
        }
    }

    fn take(&mut self) -> Vec<Piece> {
        let limit = self.snapshots.and_then(|it| it.size).unwrap_or(usize::MAX);
        let piece = |lane: &mut Lane| {
            let (offset, mut trace) = lane.ring.take(limit)?;
            let broken = match self.traits.first_whole {
                Some(first_whole) if offset != lane.end => first_whole(&trace),
                _ => 0,
            };
            lane.end = offset.wrapping_add(trace.len() as u64);
            trace.drain(..broken);
            self.pieces += 1;
            self.bytes += trace.len() as u64;
            let mut buffer = lane.label;
            buffer.offset = offset.wrapping_add(broken as u64);
            buffer.reference = match self.traits.needs_tsc {
                true => read_hardware_clock(),
                false => self.pieces,
            };
            (!trace.is_empty()).then_some((buffer, trace))
        };
        self.lanes.iter_mut().filter_map(piece).collect()
    }

    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        if self.truncated > 0 {
            warnings.push(format!(
                "trace was lost {} times, as its ring was full{}",
                self.truncated, self.traits.advice_on_loss
            ));
        }
        if self.partial > 0 {
            warnings.push(format!(
                "{} stretches of trace have gaps, as the hardware was in other use",
                self.partial
            ));
        }
        if self.bytes == 0 {
            warnings.push(String::from(match self.snapshots {
                Some(Snapshots { at_exit: false, .. }) => {
                    "no trace was recorded; send SIGUSR2 to corescope for a snapshot, or use -Se for one at the end"
                }
                _ => "no trace was recorded; see that the code ran, and that any filter matches it",
            }));
        }
        warnings
    }
}
