//! Copies of the JIT maps and jitdumps of recorded processes, as records that perf passes over.
//!
//! A runtime may name its code long after it ran, so a piece can follow the samples that need it.
//! A mark therefore precedes those samples, and the reader delivers every piece before that mark.

use crate::bytes::{Cursor, Encoder, Endian};
use crate::record::{self, Record, RecordType};

/// "CSJIT001": a kind of `EVENT_UPDATE`.
const UPDATE_JIT_FILE: u64 = 0x4353_4a49_5430_3031;

/// A process that generates code, from its start or its last `exec` on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct JitProcess {
    /// Unlike a PID, it is never used twice in a recording.
    pub number: u32,
    /// The PID in the process's own namespace, after which it names its map.
    pub inner_pid: u32,
    /// When it started, in nanoseconds since 1970.
    pub started_at: u64,
}

impl JitProcess {
    pub(crate) fn parse(c: &mut Cursor<'_>) -> Option<Self> {
        Some(Self {
            number: c.u32()?,
            inner_pid: c.u32()?,
            started_at: c.u64()?,
        })
    }

    pub(crate) fn encode(&self, e: &mut Encoder<'_>) {
        e.u32(self.number).u32(self.inner_pid).u64(self.started_at);
    }
}

/// A piece of a JIT map or of a jitdump. The default one, which has no bytes, is the mark.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct JitFilePiece<'a> {
    /// The [`JitProcess::number`] of the file's writer.
    pub process: u32,
    /// The path under which a jitdump was mapped. It is empty for the map.
    pub path: &'a [u8],
    /// Where the piece lies in the file. At 0, the file begins anew.
    pub offset: u64,
    /// A time of the records at which the file did not have these bytes yet, or 0.
    pub written_after: u64,
    /// At most [`Self::MAX_BYTES`].
    pub bytes: &'a [u8],
}

impl<'a> JitFilePiece<'a> {
    /// What fits in a record beside the longest path.
    pub const MAX_BYTES: usize = 56 << 10;

    /// Decodes `record`, if it is such a piece and whole.
    #[inline]
    pub fn parse(record: Record<'a>) -> Option<Self> {
        (record.kind == RecordType::EVENT_UPDATE).then_some(())?;
        let mut c = record.body();
        (c.u64()? == UPDATE_JIT_FILE).then_some(())?;
        let (_event_id, offset, written_after) = (c.u64()?, c.u64()?, c.u64()?);
        let (process, path_length, length) = (c.u32()?, c.u16()?, c.u16()?);
        Some(Self {
            process,
            offset,
            written_after,
            path: c.take(path_length.into())?,
            bytes: c.take(length.into())?,
        })
    }

    /// Whether this is the mark.
    pub fn is_mark(&self) -> bool {
        self.bytes.is_empty()
    }

    /// Appends the record. perf insists that `event_id` is that of one of the recording's events.
    #[doc(hidden)]
    pub fn encode(&self, event_id: u64, endian: Endian, out: &mut Vec<u8>) {
        record::encode(out, endian, RecordType::EVENT_UPDATE, 0, |e| {
            let (path_length, length) = (self.path.len(), self.bytes.len());
            e.u64(UPDATE_JIT_FILE).u64(event_id).u64(self.offset);
            e.u64(self.written_after).u32(self.process);
            e.u16(path_length as u16).u16(length as u16);
            let padded_length = (path_length + length).next_multiple_of(8) - path_length;
            e.bytes(self.path).padded(self.bytes, padded_length);
        });
    }
}
