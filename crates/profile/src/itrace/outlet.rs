//! Encodes the records that trace is turned into, and hands them on.

use std::sync::Arc;

use corescope_perfdata::auxtrace::{Failure, TraceRecord};
use corescope_perfdata::{Attr, Chunk, Endian, Event, Header, Held, Record, Sample, SampleId};

use super::Visit;
use crate::error::Error;
use crate::space::Space;

const CHUNK_BYTES: usize = 64 << 10;

/// Gathers records into chunks, and hands those on.
pub(super) struct Outlet<'a> {
    header: &'a Header,
    visit: &'a mut Visit<'a>,
    bytes: Vec<u8>,
    /// The event and the time of each record.
    labels: Vec<(usize, Option<u64>)>,
    /// The mappings that their addresses are in.
    space: Arc<Space>,
    /// How many samples are still to be left out.
    skip: u64,
    failure: Option<Error>,
}

impl<'a> Outlet<'a> {
    pub fn new(header: &'a Header, skip: u64, visit: &'a mut Visit<'a>) -> Self {
        Self {
            header,
            visit,
            bytes: Vec::new(),
            labels: Vec::new(),
            space: Arc::default(),
            skip,
            failure: None,
        }
    }

    pub fn endian(&self) -> Endian {
        self.header.endian
    }

    pub fn attr(&self, event: usize) -> &'a Attr {
        &self.header.events[event].attr
    }

    pub fn move_to(&mut self, space: &Arc<Space>) {
        if !Arc::ptr_eq(space, &self.space) {
            self.flush();
            self.space = Arc::clone(space);
        }
    }

    #[inline]
    pub fn sample(&mut self, event: usize, sample: &mut Sample<'_>) {
        if self.skip > 0 {
            self.skip -= 1;
            return;
        }
        let Event { attr, ids, .. } = &self.header.events[event];
        (sample.id, sample.stream_id) = (Some(ids[0]), Some(ids[0]));
        // The limits on stacks and last branches keep it well within a record.
        if sample.encode(attr, self.header.endian, &mut self.bytes) {
            self.label(event, sample.time);
        }
    }

    pub fn error(&mut self, failure: Failure<'_>) {
        let (attr, endian) = (&self.header.events[0].attr, self.header.endian);
        TraceRecord::Failure(failure).encode(&SampleId::default(), attr, endian, &mut self.bytes);
        self.label(0, None);
    }

    #[inline]
    fn label(&mut self, event: usize, time: Option<u64>) {
        self.labels.push((event, time));
        if self.bytes.len() >= CHUNK_BYTES {
            self.flush();
        }
    }

    fn flush(&mut self) {
        if self.labels.is_empty() {
            return;
        }
        // A full buffer is handed over, and one that would keep its room for nothing is copied.
        let bytes = match self.bytes.len() >= CHUNK_BYTES {
            true => std::mem::replace(
                &mut self.bytes,
                Vec::with_capacity(CHUNK_BYTES + CHUNK_BYTES / 2),
            ),
            false => self.bytes.clone(),
        };
        let chunk = &Arc::new(Chunk::from(bytes));
        let mut offset = 0;
        for (record, (event, time)) in
            Record::all(chunk, self.header.endian).zip(self.labels.drain(..))
        {
            if self.failure.is_none() {
                let held = Held::new(record, event, time, chunk, offset);
                self.failure = (self.visit)(held, Some(&self.space)).err();
            }
            offset += record.bytes.len();
        }
        self.bytes.clear();
    }

    pub fn check(&mut self) -> Result<(), Error> {
        self.failure.take().map_or(Ok(()), Err)
    }

    /// Hands on what has gathered, and then a record of the file, if there is one.
    pub fn pass(&mut self, held: Option<Held<'_>>) -> Result<(), Error> {
        self.flush();
        self.check()?;
        held.map_or(Ok(()), |held| (self.visit)(held, None))
    }
}
