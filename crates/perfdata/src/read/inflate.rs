//! Compressed records: pieces of one zstd stream, which records may straddle.

use std::io;
use std::sync::Arc;

use zstd::stream::raw::{Decoder, InBuffer, Operation, OutBuffer};

use super::chunk::{Chunk, Held};
use super::framing::{Framing, Window};
use super::{Header, Notes};
use crate::record::{Record, RecordType};

const PIECE_SIZE: usize = 1 << 20;
/// A stream may expand to this much, plus [`MAX_RATIO`] times its own size.
const FREE_BYTES: u64 = 64 << 20;
/// Even 64 KiB stack copies that are nearly all zeros stay below this.
const MAX_RATIO: u64 = 4096;
const FRAME_MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];

pub(super) struct Inflater {
    decoder: Decoder<'static>,
    /// Decompressed bytes that do not make a whole record yet.
    pending: Vec<u8>,
    position: u64,
    framing: Framing,
    /// After an error, nothing decodes until a new frame starts.
    broken: bool,
    passed_over: u64,
    bytes_in: u64,
    bytes_out: u64,
}

impl Inflater {
    pub fn new() -> io::Result<Self> {
        let (pending, framing) = (Vec::new(), Framing::default());
        Ok(Self {
            decoder: Decoder::new()?,
            pending,
            position: 0,
            framing,
            broken: false,
            passed_over: 0,
            bytes_in: 0,
            bytes_out: 0,
        })
    }

    /// Gives `visit` the records that the compressed `record`, at `offset` in its file, completes.
    pub fn feed<E>(
        &mut self,
        record: Record<'_>,
        offset: u64,
        header: &Header,
        notes: &mut Notes,
        mut visit: impl FnMut(Held<'_>, &mut Notes) -> Result<usize, E>,
    ) -> Result<(), E> {
        if self.is_over_limit() {
            self.passed_over += 1;
            return Ok(());
        }
        let mut c = record.body();
        let data = match record.kind {
            RecordType::COMPRESSED2 => c.u64().and_then(|size| c.take(size)),
            _ => Some(c.rest),
        };
        let Some(data) = data else {
            self.fail(offset, "its length overruns it", notes);
            return Ok(());
        };
        if self.broken && !(data.starts_with(&FRAME_MAGIC) && self.decoder.reinit().is_ok()) {
            self.passed_over += 1;
            return Ok(());
        }
        self.broken = false;
        self.framing.compressed_at = Some(offset);
        let mut input = InBuffer::around(data);
        self.bytes_in += data.len() as u64;
        loop {
            let kept = self.pending.len();
            self.pending.reserve(PIECE_SIZE);
            let result = self.decoder.run(
                &mut input,
                &mut OutBuffer::around_pos(&mut self.pending, kept),
            );
            let filled = self.pending.len() == self.pending.capacity();
            self.bytes_out += (self.pending.len() - kept) as u64;
            self.scan(false, header, notes, &mut visit)?;
            match result {
                Err(error) => self.fail(offset, &error.to_string(), notes),
                Ok(_) if self.is_over_limit() => {
                    let cause = format!("it expands past the limit of {MAX_RATIO} times its size");
                    self.fail(offset, &cause, notes);
                }
                Ok(_) if filled || input.pos() < data.len() => continue,
                Ok(_) => {}
            }
            return Ok(());
        }
    }

    pub fn finish<E>(
        mut self,
        header: &Header,
        notes: &mut Notes,
        visit: impl FnMut(Held<'_>, &mut Notes) -> Result<usize, E>,
    ) -> Result<(), E> {
        if self.passed_over > 0 {
            let count = self.passed_over;
            notes.damage(format!(
                "{count} more compressed records depend on damaged ones and are lost"
            ));
        }
        self.scan(true, header, notes, visit)
    }

    fn scan<E>(
        &mut self,
        is_last: bool,
        header: &Header,
        notes: &mut Notes,
        visit: impl FnMut(Held<'_>, &mut Notes) -> Result<usize, E>,
    ) -> Result<(), E> {
        let chunk = Arc::new(Chunk::from(self.pending.clone()));
        let window = Window {
            chunk: &chunk,
            offset: self.position,
            is_last,
            stream_end: None,
        };
        let consumed = self.framing.scan(window, header, notes, visit)?;
        self.pending.drain(..consumed);
        self.position += consumed as u64;
        Ok(())
    }

    fn fail(&mut self, offset: u64, cause: &str, notes: &mut Notes) {
        notes.damage(format!(
            "the compressed record at offset {offset:#x} is damaged: {cause}"
        ));
        self.interrupt();
    }

    /// Part of the stream is gone. What follows would decode against the wrong history.
    pub fn interrupt(&mut self) {
        self.broken = true;
        self.pending.clear();
        self.framing = Framing::default();
    }

    fn is_over_limit(&self) -> bool {
        self.bytes_out > FREE_BYTES + MAX_RATIO * self.bytes_in
    }
}
