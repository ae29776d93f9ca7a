//! Whether bytes can be a true record. perf.data has no checksums, so only structure can tell.

use super::Header;
use super::chunk::Held;
use crate::events::Events;
use crate::record::{self, CpuMode, HEADER_SIZE, Record, RecordType};
use crate::sample::Sample;

/// More than a day of cycles. A larger period is damage, and would outweigh all real samples.
const MAX_PERIOD: u64 = 1 << 48;
/// Room for a path, the fixed fields and the sample ID.
const MAX_NAMED_RECORD: usize = 4096 + 256;
const MAX_SMALL_RECORD: usize = 256;

pub(super) enum Flaw {
    Incomplete,
    Damaged(&'static str),
}

/// A record whose type, size and event are possible.
pub(super) struct Candidate<'a> {
    pub record: Record<'a>,
    pub event: usize,
    /// How many of its bytes its fields are known to fill.
    filled: usize,
}

impl Candidate<'_> {
    #[inline]
    fn is_exact_sample(&self) -> bool {
        self.record.kind == RecordType::SAMPLE && self.filled == self.record.bytes.len()
    }
}

#[derive(Clone, Copy)]
pub(super) struct Judge<'h> {
    pub header: &'h Header,
    /// No more bytes follow the ones being judged.
    pub is_last: bool,
}

impl Judge<'_> {
    /// The record that starts `bytes`, where the one before says that one does.
    #[inline(always)]
    pub fn expected<'a>(self, bytes: &'a [u8]) -> Result<Candidate<'a>, Flaw> {
        let found = self.candidate(bytes)?;
        let (kind, size) = (found.record.kind, found.record.bytes.len());
        // A size that was overwritten with a larger one would swallow whole samples. Only the
        // bytes at hand are searched: waiting for more would hold a sound record past its round.
        let at_hand = Self {
            is_last: true,
            ..self
        };
        if found.filled < size
            && !kind.is_compressed()
            && at_hand.has_sample_inside(bytes, found.filled..size)?
        {
            return Err(Flaw::Damaged("a record is larger than its fields"));
        }
        Ok(found)
    }

    /// Stricter, as it is tried at every byte: a sample must fit exactly, and any other record
    /// must be of a known type and have another after it.
    pub fn after_damage<'a>(self, bytes: &'a [u8]) -> Result<Candidate<'a>, Flaw> {
        let unconvincing = Err(Flaw::Damaged("no record starts here"));
        let (kind, ..) = record::header(bytes, self.header.endian).ok_or(Flaw::Incomplete)?;
        if kind.name().is_none() {
            return unconvincing;
        }
        let found = self.expected(bytes)?;
        let size = found.record.bytes.len();
        let convincing = if kind == RecordType::SAMPLE {
            // The unused part of a stack copy holds stale ring contents, sample headers included.
            found.is_exact_sample()
                && (self.starts_record(&bytes[size..])?
                    || !self.has_sample_inside(bytes, HEADER_SIZE..size)?)
        } else {
            (size % 8 == 0 || kind.is_compressed())
                && found.record.payload_size() == 0
                && self.starts_record(&bytes[size..])?
        };
        if convincing { Ok(found) } else { unconvincing }
    }

    /// The candidate that starts `bytes`, if any. It is an error if only more bytes can tell.
    fn peek<'a>(self, bytes: &'a [u8]) -> Result<Option<Candidate<'a>>, Flaw> {
        match self.candidate(bytes) {
            Err(Flaw::Incomplete) if !self.is_last => Err(Flaw::Incomplete),
            found => Ok(found.ok()),
        }
    }

    fn starts_record(self, bytes: &[u8]) -> Result<bool, Flaw> {
        Ok(match self.peek(bytes)? {
            Some(next) => next.record.kind.name().is_some(),
            None => bytes.is_empty(),
        })
    }

    fn has_sample_inside(self, bytes: &[u8], range: std::ops::Range<usize>) -> Result<bool, Flaw> {
        let sample = self.header.endian.u32_bytes(RecordType::SAMPLE.0);
        let lead = sample.iter().take_while(|&&byte| byte == 0).count();
        for found in memchr::memchr_iter(sample[lead], &bytes[range.clone()]) {
            let rest = &bytes[range.start + found - lead..];
            if rest.starts_with(&sample)
                && let Some(inner) = self.peek(rest)?
                && inner.is_exact_sample()
                // Without a mode, any big-endian 9 and size would do, as in an attr of PMU 9.
                && inner.record.mode() != CpuMode::Unknown
                && self.starts_record(&rest[inner.filled..])?
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    #[inline(always)]
    fn candidate<'a>(self, bytes: &'a [u8]) -> Result<Candidate<'a>, Flaw> {
        let (endian, events) = (self.header.endian, &self.header.events);
        let (kind, misc, size) = record::header(bytes, endian).ok_or(Flaw::Incomplete)?;
        if size < HEADER_SIZE {
            return Err(Flaw::Damaged("a record is smaller than its header"));
        }
        if kind != RecordType::SAMPLE {
            check_type_and_size(kind, size)?;
        }
        let record = Record {
            kind,
            misc,
            bytes: bytes.get(..size).ok_or(Flaw::Incomplete)?,
            endian,
        };
        let event = events
            .index_of(record)
            .ok_or(Flaw::Damaged("a sample belongs to no event"))?;
        let mut filled = HEADER_SIZE;
        if kind == RecordType::SAMPLE {
            let shape = events.shape(event);
            filled = size;
            if shape.size != Some(size) {
                filled -= Sample::default()
                    .fill(record, &events[event].attr)
                    .ok_or(Flaw::Damaged("a sample's fields overrun it"))?;
            }
            let period = shape.period.and_then(|offset| record.u64_at(offset));
            if period.is_some_and(|period| period > MAX_PERIOD) {
                return Err(Flaw::Damaged("a sample has an impossible period"));
            }
        }
        Ok(Candidate {
            record,
            event,
            filled,
        })
    }
}

/// Samples without stacks come by the thousand, alike and in order. This gives the size and the
/// last time of those that follow `first`, which pass every check at a fraction of its cost.
#[inline]
pub(super) fn streak(events: &Events, first: Held<'_>) -> Option<(usize, u64)> {
    let (shape, size) = (events.shape(first.event), first.record.bytes.len());
    (first.record.kind == RecordType::SAMPLE && shape.size == Some(size)).then_some(())?;
    let (mut length, mut last_time) = (0, first.time?);
    for bytes in first.chunk[first.offset + size..].chunks_exact(size) {
        let record = Record {
            bytes,
            ..first.record
        };
        let is_alike = bytes[..4] == first.record.bytes[..4]
            && bytes[6..HEADER_SIZE] == first.record.bytes[6..HEADER_SIZE]
            && events.index_of(record) == Some(first.event)
            && shape
                .period
                .and_then(|offset| record.u64_at(offset))
                .is_none_or(|period| period <= MAX_PERIOD);
        match events.time_of(record, first.event) {
            Some(time) if is_alike && time >= last_time => {
                (length, last_time) = (length + size, time)
            }
            _ => break,
        }
    }
    Some((length, last_time))
}

fn check_type_and_size(kind: RecordType, size: usize) -> Result<(), Flaw> {
    use RecordType as T;
    let largest = match kind {
        T::FINISHED_ROUND | T::FINISHED_INIT => HEADER_SIZE,
        T::COMM | T::FORK | T::EXIT | T::LOST | T::LOST_SAMPLES | T::THROTTLE | T::UNTHROTTLE => {
            MAX_SMALL_RECORD
        }
        T::SWITCH | T::SWITCH_CPU_WIDE | T::AUXTRACE => MAX_SMALL_RECORD,
        T::MMAP | T::MMAP2 | T::BUILD_ID => MAX_NAMED_RECORD,
        // Later perfs, then simpleperf's and hiperf's own types.
        T(1..=255 | 0x8000..=0x80ff | 0x7fff_ffff) => usize::MAX,
        _ => return Err(Flaw::Damaged("a record has an impossible type")),
    };
    if size > largest {
        return Err(Flaw::Damaged("a record is too large for its type"));
    }
    Ok(())
}
