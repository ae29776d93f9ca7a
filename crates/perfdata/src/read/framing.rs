//! Finding where each record starts, and finding the next whole one after damage.

use std::sync::Arc;

use super::chunk::{Chunk, Held};
use super::{Header, Notes};
use crate::record::{self, HEADER_SIZE, Record, RecordType};
use crate::sample::Sample;

/// More than a day of cycles. A larger period is damage, and would outweigh all real samples.
const MAX_PERIOD: u64 = 1 << 48;
/// Room for a path, the fixed fields and the sample ID.
const MAX_NAMED_RECORD: usize = 4096 + 256;
const MAX_SMALL_RECORD: usize = 256;

enum Flaw {
    Incomplete,
    Damaged(&'static str),
}

/// The state of one byte stream between its windows.
#[derive(Default)]
pub(super) struct Framing {
    /// Bytes of a payload still to pass over.
    skip: u64,
    /// Where the current stretch of damage began, and why.
    damage: Option<(u64, &'static str)>,
    /// For decompressed bytes, the offset of the compressed record that they came from.
    pub compressed_at: Option<u64>,
}

/// One window of a byte stream.
pub(super) struct Window<'a> {
    pub chunk: &'a Arc<Chunk>,
    pub offset: u64,
    pub is_last: bool,
}

impl Framing {
    /// Gives `visit` each whole record of the window, and returns how many bytes are done with.
    pub fn scan<E>(
        &mut self,
        window: Window<'_>,
        header: &Header,
        notes: &mut Notes,
        mut visit: impl FnMut(Held<'_>, &mut Notes) -> Result<(), E>,
    ) -> Result<usize, E> {
        let Window {
            chunk,
            offset: base,
            is_last,
        } = window;
        let bytes: &[u8] = chunk;
        let mut offset = 0;
        while offset < bytes.len() {
            if self.skip > 0 {
                let step = self.skip.min((bytes.len() - offset) as u64);
                self.skip -= step;
                offset += step as usize;
                continue;
            }
            let rest = &bytes[offset..];
            let found = match self.damage {
                None => check(rest, header),
                Some(_) => check_after_damage(rest, header, is_last),
            };
            match found {
                Ok((record, event)) => {
                    if self.damage.is_some() {
                        self.end_damage(base + offset as u64, notes);
                    }
                    if record.kind != RecordType::SAMPLE {
                        self.skip = payload_size(record);
                    }
                    let time = header.events.time_of(record, event);
                    visit(
                        Held {
                            record,
                            event,
                            time,
                            chunk,
                            offset,
                        },
                        notes,
                    )?;
                    offset += record.bytes.len();
                }
                Err(Flaw::Incomplete) if !is_last => return Ok(offset),
                Err(flaw) => {
                    let cause = match flaw {
                        Flaw::Incomplete => "a record runs past the end of the data",
                        Flaw::Damaged(cause) => cause,
                    };
                    self.damage.get_or_insert((base + offset as u64, cause));
                    offset += 1;
                }
            }
        }
        if is_last {
            let end = base + offset as u64;
            if std::mem::take(&mut self.skip) > 0 {
                notes.damage(format!(
                    "a record's payload runs past the end of the data at offset {end:#x}"
                ));
            }
            self.end_damage(end, notes);
        }
        Ok(offset)
    }

    #[cold]
    fn end_damage(&mut self, end: u64, notes: &mut Notes) {
        let Some((start, cause)) = self.damage.take() else {
            return;
        };
        let place = match self.compressed_at {
            Some(offset) => format!("in the compressed record at offset {offset:#x}"),
            None => format!("at offset {start:#x}"),
        };
        notes.damage(format!(
            "skipped {} damaged bytes {place}: {cause}",
            end - start
        ));
    }
}

/// The size of what follows a record without being counted in its header.
pub(super) fn payload_size(record: Record<'_>) -> u64 {
    match record.kind {
        RecordType::AUXTRACE => record.body().u64().unwrap_or(0),
        RecordType::TRACING_DATA => record
            .body()
            .u32()
            .map_or(0, |size| u64::from(size).next_multiple_of(8)),
        _ => 0,
    }
}

/// The record that starts `bytes` and the index of its event, if it can be a true one.
#[inline]
fn check<'a>(bytes: &'a [u8], header: &Header) -> Result<(Record<'a>, usize), Flaw> {
    let (kind, misc, size) = record::header(bytes, header.endian).ok_or(Flaw::Incomplete)?;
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
        endian: header.endian,
    };
    let event = header
        .events
        .index_of(record)
        .ok_or(Flaw::Damaged("a sample belongs to no event"))?;
    if kind == RecordType::SAMPLE {
        let shape = header.events.shape(event);
        if shape.size != Some(size) {
            check_sample_size(record, event, header)?;
        }
        if shape
            .period
            .and_then(|offset| record.u64_at(offset))
            .is_some_and(|period| period > MAX_PERIOD)
        {
            return Err(Flaw::Damaged("a sample has an impossible period"));
        }
    }
    Ok((record, event))
}

fn check_type_and_size(kind: RecordType, size: usize) -> Result<(), Flaw> {
    use RecordType as T;
    let largest = match kind {
        T::FINISHED_ROUND | T::FINISHED_INIT => HEADER_SIZE,
        T::COMM | T::FORK | T::EXIT | T::LOST | T::LOST_SAMPLES | T::THROTTLE | T::UNTHROTTLE => {
            MAX_SMALL_RECORD
        }
        T::SWITCH | T::SWITCH_CPU_WIDE | T::AUXTRACE | T::TRACING_DATA => MAX_SMALL_RECORD,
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

/// A sample's fields must fill it, or a wrong size would swallow the records after it.
fn check_sample_size(record: Record<'_>, event: usize, header: &Header) -> Result<(), Flaw> {
    let attr = &header.events[event].attr;
    let spare = Sample::default()
        .fill(record, attr)
        .ok_or(Flaw::Damaged("a sample's fields overrun it"))?;
    let spare = &record.bytes[record.bytes.len() - spare..];
    let hides_a_record = record::header(spare, record.endian)
        .is_some_and(|(kind, _, size)| kind.name().is_some() && size >= HEADER_SIZE);
    if hides_a_record {
        return Err(Flaw::Damaged("a sample is larger than its fields"));
    }
    Ok(())
}

/// Stricter, as it is tried at every byte: a sample must fit exactly, and any other record
/// must be of a known type and have another after it.
fn check_after_damage<'a>(
    bytes: &'a [u8],
    header: &Header,
    is_last: bool,
) -> Result<(Record<'a>, usize), Flaw> {
    let unconvincing = Err(Flaw::Damaged("no record starts here"));
    let (kind, ..) = record::header(bytes, header.endian).ok_or(Flaw::Incomplete)?;
    if kind.name().is_none() {
        return unconvincing;
    }
    let (record, event) = check(bytes, header)?;
    let convincing = if kind == RecordType::SAMPLE {
        Sample::default().fill(record, &header.events[event].attr) == Some(0)
    } else if payload_size(record) > 0 {
        false
    } else {
        let next = &bytes[record.bytes.len()..];
        match check(next, header) {
            Err(Flaw::Incomplete) if !is_last => return Err(Flaw::Incomplete),
            Err(_) => next.is_empty(),
            Ok((next, _)) => next.kind.name().is_some(),
        }
    };
    if convincing {
        Ok((record, event))
    } else {
        unconvincing
    }
}
