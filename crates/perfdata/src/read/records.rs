//! The pass over a recording's records: frame, decompress, order.

use std::io;
use std::sync::Arc;

use super::chunk::Held;
use super::framing::{Framing, Window};
use super::inflate::Inflater;
use super::lookahead::visit_jit_files;
use super::order::Order;
use super::plausible::streak;
use super::source::Source;
use super::{Header, Notes, Progress};
use crate::error::Error;
use crate::jit_files::JitFilePiece;
use crate::record::{HEADER_SIZE, RecordType};

/// Past this, waiting records of a mapped file are left to the page cache.
const MAX_RESIDENT_BYTES: usize = 8 << 20;
/// Past this, waiting records that only memory holds are released early.
pub(super) const MAX_QUEUED_BYTES: usize = 1 << 30;

/// The records of a recording, which can be read once.
pub struct Records {
    pub(super) sources: Vec<Source>,
    pub(super) notes: Notes,
    gives_payloads: bool,
    progress: Progress,
}

impl Records {
    pub(super) fn new(source: Source, notes: Notes) -> Self {
        Self {
            sources: vec![source],
            notes,
            gives_payloads: false,
            progress: Progress::default(),
        }
    }

    /// Follows the pass over these records, up to their [`size`](Self::size).
    #[doc(hidden)]
    pub fn progress(&self) -> Progress {
        self.progress.clone()
    }

    /// In bytes as they are stored, unless they come from a stream.
    #[doc(hidden)]
    pub fn size(&self) -> Option<u64> {
        let size = |source: &Source| Some(source.end()?.saturating_sub(source.offset));
        self.sources.iter().map(size).sum()
    }

    /// The same records, for another pass. A stream is first read to its end, into a temporary
    /// file, which then serves both.
    pub fn duplicate(&mut self) -> Result<Self, Error> {
        let sources = self.sources.iter_mut().map(Source::duplicate);
        Ok(Self {
            sources: sources.collect::<io::Result<_>>()?,
            notes: self.notes.clone(),
            gives_payloads: self.gives_payloads,
            progress: Progress::default(),
        })
    }

    /// Also gives the hardware trace that follows an `AUXTRACE` record, in pieces.
    #[doc(hidden)]
    pub fn with_payloads(self) -> Self {
        Self {
            gives_payloads: true,
            ..self
        }
    }

    /// Gives `visit` every whole record in order of time; those without a time come as they
    /// are met. Compressed records come before their contents. Every [`JitFilePiece`] comes
    /// where the first is met, for which the rest of a stream is read into a temporary file.
    pub fn in_order<E: From<Error>>(
        self,
        header: &Header,
        visit: impl FnMut(Held<'_>) -> Result<(), E>,
    ) -> Result<Notes, E> {
        let Self {
            sources,
            mut notes,
            gives_payloads,
            progress,
        } = self;
        // One thread's rounds say nothing about the files of the others.
        let trust_rounds = sources.len() == 1;
        let mut pass = Pass {
            header,
            order: Order::default(),
            trust_rounds,
            progress,
            visit,
        };
        for source in sources {
            pass.read(source, gives_payloads, &mut notes)?;
        }
        pass.order.finish(header, &mut pass.visit)?;
        Ok(notes)
    }
}

struct Pass<'a, V> {
    header: &'a Header,
    order: Order,
    trust_rounds: bool,
    progress: Progress,
    visit: V,
}

impl<E: From<Error>, V: FnMut(Held<'_>) -> Result<(), E>> Pass<'_, V> {
    fn read(
        &mut self,
        mut source: Source,
        gives_payloads: bool,
        notes: &mut Notes,
    ) -> Result<(), E> {
        let header = self.header;
        let failure = |error: io::Error| E::from(error.into());
        let mut framing = Framing::default();
        framing.gives_payloads = gives_payloads;
        let mut inflater: Option<Inflater> = None;
        let mut expected_offset = source.offset;
        let mut has_jit_files = false;
        notes.thread = source.thread;
        loop {
            let (chunk, offset, is_last) =
                (Arc::clone(&source.window), source.offset, source.at_end());
            let window = Window {
                chunk: &chunk,
                offset,
                is_last,
                stream_end: source.end(),
            };
            let consumed = framing.scan(window, header, notes, |held, notes| {
                let taken = match JitFilePiece::parse(held.record) {
                    None => self.accept(held, notes)?,
                    Some(_) if std::mem::replace(&mut has_jit_files, true) => 0,
                    Some(_) => {
                        let rest = source.duplicate_from(held.offset).map_err(failure)?;
                        visit_jit_files(rest, header, &mut self.visit).map(|()| 0)?
                    }
                };
                let offset = offset + held.offset as u64;
                // Damage that is larger than a round marker may have held part of the zstd stream.
                if let Some(inflater) = &mut inflater
                    && offset > expected_offset.saturating_add(HEADER_SIZE as u64)
                {
                    inflater.interrupt();
                }
                expected_offset = (offset + (held.record.bytes.len() + taken) as u64)
                    .saturating_add(held.record.payload_size());
                if !held.record.kind.is_compressed() {
                    return Ok::<_, E>(taken);
                }
                let inflater = match &mut inflater {
                    Some(inflater) => inflater,
                    absent => absent.insert(Inflater::new().map_err(failure)?),
                };
                inflater.feed(held.record, offset, header, notes, |held, notes| {
                    self.accept(held, notes)
                })?;
                Ok(taken)
            })?;
            if self.order.queued_bytes() > MAX_RESIDENT_BYTES {
                chunk.release_pages();
            }
            if is_last {
                self.progress.add(chunk.len());
                break;
            }
            self.progress.add(consumed);
            match source.end().map_or(0, |_| framing.take_unwanted()) {
                0 => source.advance(consumed),
                unread => {
                    self.progress.add(unread as usize);
                    source.jump(unread)
                }
            }
            .map_err(failure)?;
        }
        inflater.map_or(Ok(()), |inflater| {
            inflater.finish(header, notes, |held, notes| self.accept(held, notes))
        })
    }

    #[inline(always)]
    fn accept(&mut self, held: Held<'_>, notes: &mut Notes) -> Result<usize, E> {
        let kind = held.record.kind;
        if kind != RecordType::SAMPLE && kind != RecordType::PAYLOAD && kind.name().is_none() {
            *notes.unknown_records.entry(kind).or_default() += 1;
        }
        if held.time.is_some() {
            self.order.push(held);
            let (streak, last_time) = streak(&self.header.events, held).unwrap_or_default();
            self.order.extend(streak, last_time);
            if self.order.queued_bytes() > MAX_QUEUED_BYTES && !held.chunk.is_mapped() {
                notes.order_abandoned = true;
                self.order.finish(self.header, &mut self.visit)?;
            }
            return Ok(streak);
        }
        if kind == RecordType::FINISHED_ROUND && self.trust_rounds {
            self.order.end_round(self.header, &mut self.visit)?;
        }
        (self.visit)(held).map(|()| 0)
    }
}
