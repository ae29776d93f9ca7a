//! Compressed records: pieces of one zstd stream, which records may straddle.

use std::io;
use std::sync::Arc;

use zstd::stream::raw::{Decoder, InBuffer, Operation, OutBuffer};

use super::chunk::{Chunk, Held};
use super::framing::{Framing, Window};
use super::{Header, Notes};
use crate::record::{Record, RecordType};

const PIECE_SIZE: usize = 1 << 20;
/// 4,096 times the largest record. Real recordings compress less than 200 times.
const MAX_BYTES_PER_RECORD: usize = 256 << 20;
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
        })
    }

    /// Gives `visit` the records that the compressed `record`, at `offset` in its file, completes.
    pub fn feed<E>(
        &mut self,
        record: Record<'_>,
        offset: u64,
        header: &Header,
        notes: &mut Notes,
        mut visit: impl FnMut(Held<'_>, &mut Notes) -> Result<(), E>,
    ) -> Result<(), E> {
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
        let mut produced = 0;
        loop {
            let kept = self.pending.len();
            self.pending.reserve(PIECE_SIZE);
            let result = self.decoder.run(
                &mut input,
                &mut OutBuffer::around_pos(&mut self.pending, kept),
            );
            let filled = self.pending.len() == self.pending.capacity();
            produced += self.pending.len() - kept;
            self.scan(false, header, notes, &mut visit)?;
            match result {
                Err(error) => self.fail(offset, &error.to_string(), notes),
                Ok(_) if produced > MAX_BYTES_PER_RECORD => {
                    self.fail(offset, "it expands past the limit of 256 MiB", notes);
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
        visit: impl FnMut(Held<'_>, &mut Notes) -> Result<(), E>,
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
        visit: impl FnMut(Held<'_>, &mut Notes) -> Result<(), E>,
    ) -> Result<(), E> {
        let chunk = Arc::new(Chunk::from(self.pending.clone()));
        let window = Window {
            chunk: &chunk,
            offset: self.position,
            is_last,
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
        self.broken = true;
        self.pending.clear();
    }
}
