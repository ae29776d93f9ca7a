//! Hardware trace that stays in its file until it is wanted.

use std::ops::Range;
use std::sync::Arc;

use super::chunk::{Chunk, Held};
use super::framing::MAX_PAYLOAD;
use super::source::Storage;
use crate::error::Error;
use crate::record::RecordType;

/// The bytes that follow an `AUXTRACE` record. It holds none of them, is cheap to clone, and
/// can be read from any thread after the records are gone.
#[derive(Clone)]
pub struct Payload {
    storage: Arc<Storage>,
    place: Range<u64>,
}

impl Payload {
    /// The number of bytes: fewer than the record says, if the file was cut.
    pub fn size(&self) -> u64 {
        self.place.end - self.place.start
    }

    /// Where they start in the recording.
    pub fn position(&self) -> u64 {
        self.place.start
    }

    /// Maps those bytes of `range` that exist. They are resident until the chunk is dropped.
    pub fn read(&self, range: Range<u64>) -> Result<Chunk, Error> {
        let end = range.end.min(self.size());
        let start = range.start.min(end);
        let size = usize::try_from(end - start).map_err(std::io::Error::other)?;
        Ok(self.storage.window(self.place.start + start, size)?)
    }
}

impl std::fmt::Debug for Payload {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Payload({:#x?})", self.place)
    }
}

impl Held<'_> {
    /// The trace that follows this record, if it is an `AUXTRACE`. A stream has none to come
    /// back to, unless [`Records::duplicate`](super::Records::duplicate) has stored it.
    pub fn payload(&self) -> Option<Payload> {
        let size = self.record.payload_size();
        if self.record.kind != RecordType::AUXTRACE || size > MAX_PAYLOAD {
            return None;
        }
        let (storage, origin) = self.chunk.origin()?;
        let start = origin + (self.offset + self.record.bytes.len()) as u64;
        Some(Payload {
            storage: Arc::clone(storage),
            place: start..storage.len().min(start + size),
        })
    }
}
