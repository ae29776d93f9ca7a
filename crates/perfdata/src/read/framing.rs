//! Finding where each record starts, and finding the next whole one after damage.

use std::sync::Arc;

use super::chunk::{Chunk, Held};
use super::plausible::{Candidate, Flaw, Judge};
use super::{Header, Notes};
use crate::record::{Record, RecordType};

/// A payload is one copy of a trace buffer, or the formats of the tracepoints.
pub(super) const MAX_PAYLOAD: u64 = 4 << 30;

/// The state of one byte stream between its windows.
#[derive(Default)]
pub(super) struct Framing {
    /// Bytes of a payload still to pass over.
    skip: u64,
    /// Where the current stretch of damage began, and why.
    damage: Option<(u64, &'static str)>,
    /// For decompressed bytes, the offset of the compressed record that they came from.
    pub compressed_at: Option<u64>,
    pub gives_payloads: bool,
}

/// One window of a byte stream.
pub(super) struct Window<'a> {
    pub chunk: &'a Arc<Chunk>,
    pub offset: u64,
    pub is_last: bool,
    /// Where the stream ends, if that is known.
    pub stream_end: Option<u64>,
}

impl Framing {
    /// Gives `visit` each whole record of the window, and returns how many bytes are done with.
    /// `visit` says how many bytes of the records after that one it has taken too.
    pub fn scan<E>(
        &mut self,
        window: Window<'_>,
        header: &Header,
        notes: &mut Notes,
        mut visit: impl FnMut(Held<'_>, &mut Notes) -> Result<usize, E>,
    ) -> Result<usize, E> {
        let Window {
            chunk,
            offset: base,
            is_last,
            stream_end,
        } = window;
        let judge = Judge { header, is_last };
        let bytes: &[u8] = chunk;
        let mut offset = 0;
        while offset < bytes.len() {
            if self.skip > 0 {
                let step = self.skip.min((bytes.len() - offset) as u64);
                if self.gives_payloads {
                    let record = Record {
                        kind: RecordType::PAYLOAD,
                        misc: 0,
                        bytes: &bytes[offset..][..step as usize],
                        endian: header.endian,
                    };
                    visit(
                        Held {
                            record,
                            event: 0,
                            time: None,
                            chunk,
                            offset,
                        },
                        notes,
                    )?;
                }
                self.skip -= step;
                offset += step as usize;
                continue;
            }
            let rest = &bytes[offset..];
            let found = match self.damage {
                None => judge.expected(rest),
                Some(_) => judge.after_damage(rest),
            };
            match found {
                Ok(Candidate { record, event, .. }) => {
                    if self.damage.is_some() {
                        self.end_damage(base + offset as u64, notes);
                    }
                    let time = header.events.time_of(record, event);
                    offset += visit(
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
                    if record.payload_size() > 0 {
                        self.pass_payload(record.payload_size(), base + offset as u64, stream_end);
                    }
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

    /// How much of a payload that nobody wants lies past the window. The caller passes over it.
    pub fn take_unwanted(&mut self) -> u64 {
        if self.gives_payloads {
            0
        } else {
            std::mem::take(&mut self.skip)
        }
    }

    #[cold]
    fn pass_payload(&mut self, size: u64, start: u64, stream_end: Option<u64>) {
        if size > MAX_PAYLOAD {
            self.damage = Some((start, "a record's payload passes the limit of 4 GiB"));
        } else if stream_end.is_some_and(|end| start + size > end) {
            self.damage = Some((start, "a record's payload runs past the end of the data"));
        } else {
            self.skip = size;
        }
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
