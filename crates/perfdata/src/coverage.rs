//! The records that tell for how much of the time an event was not sampled.

use crate::attr::{Attr, ReadFormat};
use crate::bytes::Endian;
use crate::events::{Event, SampleId};
use crate::record::{self, Record, RecordType};
use crate::sample_parts::Counters;

/// In a `READ` record, the process and thread that stand for all. The kernel never writes it.
const ALL_TASKS: u32 = u32::MAX;

/// corescope's closing `READ` record for an event, added up over its CPUs and threads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RunTimes {
    /// What the event counted.
    pub count: u64,
    /// The nanoseconds for which it should have counted.
    pub enabled: u64,
    /// Those for which it had a counter.
    pub running: u64,
}

impl RunTimes {
    /// `None` for the kernel's own `READ` records, which are of one thread on one CPU.
    pub fn parse(record: Record<'_>, attr: &Attr) -> Option<Self> {
        let mut c = record.body();
        (record.kind == RecordType::READ && [c.u32()?, c.u32()?] == [ALL_TASKS; 2]).then_some(())?;
        let counters = Counters::take(&mut c, attr.read_format)?;
        Some(Self {
            count: counters.iter().next()?.value,
            enabled: counters.time_enabled()?,
            running: counters.time_running()?,
        })
    }

    /// Appends the record, for an event whose `read_format` has both times and no group.
    #[doc(hidden)]
    pub fn encode(&self, event: &Event, endian: Endian, out: &mut Vec<u8>) {
        let has = |field| event.attr.read_format.contains(field);
        let id = SampleId {
            id: event.ids.first().copied(),
            ..SampleId::default()
        };
        record::encode(out, endian, RecordType::READ, 0, |e| {
            e.u32(ALL_TASKS).u32(ALL_TASKS);
            e.u64(self.count).u64(self.enabled).u64(self.running);
            e.u64_if(has(ReadFormat::ID), id.id);
            id.encode(&event.attr, e.u64_if(has(ReadFormat::LOST), None));
        });
    }
}

/// `THROTTLE` or `UNTHROTTLE`: the kernel paused an event that took too many samples, or resumed it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Throttle {
    /// Whether the pause begins here.
    pub is_start: bool,
    /// When, in nanoseconds.
    pub time: u64,
    /// The ID of the event as it was opened.
    pub id: u64,
    /// The ID of the copy that one thread inherited.
    pub stream_id: u64,
}

impl Throttle {
    /// `None` for any other record.
    pub fn parse(record: Record<'_>) -> Option<Self> {
        matches!(record.kind, RecordType::THROTTLE | RecordType::UNTHROTTLE).then_some(())?;
        let mut c = record.body();
        Some(Self {
            is_start: record.kind == RecordType::THROTTLE,
            time: c.u64()?,
            id: c.u64()?,
            stream_id: c.u64()?,
        })
    }
}
