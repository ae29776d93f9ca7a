//! Merging the CPUs' records by time.
//!
//! A recorder copies one ring after another, so records come in runs that are each sorted.
//! Only the runs are queued, and memory does not grow with the number of records.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::sync::Arc;

use super::Header;
use super::chunk::{Chunk, Held};
use crate::record::Record;

struct Run {
    chunk: Arc<Chunk>,
    start: usize,
    end: usize,
    /// The time of the record at `start`, then the run's place in the file, which breaks ties.
    key: (u64, u64),
}

impl Ord for Run {
    fn cmp(&self, other: &Self) -> Ordering {
        other.key.cmp(&self.key)
    }
}

impl PartialOrd for Run {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Run {
    fn eq(&self, other: &Self) -> bool {
        self.key == other.key
    }
}

impl Eq for Run {}

/// A queue that releases records in order of time, for files and for live rings alike.
#[derive(Default)]
pub struct Order {
    runs: BinaryHeap<Run>,
    /// The run that the next record may extend, and its last time.
    open: Option<(Run, u64)>,
    run_count: u64,
    queued_bytes: usize,
    latest_in_round: u64,
    latest_in_previous_round: u64,
}

impl Order {
    /// Queues the records of a chunk that a kernel ring filled.
    pub fn push_all(&mut self, chunk: &Arc<Chunk>, header: &Header) {
        let mut offset = 0;
        for record in Record::all(chunk, header.endian) {
            let event = header.events.index_of(record).unwrap_or(0);
            let time = header.events.time_of(record, event);
            self.push(Held {
                record,
                event,
                time,
                chunk,
                offset,
            });
            offset += record.bytes.len();
        }
    }

    #[inline(always)]
    pub(super) fn push(&mut self, held: Held<'_>) {
        let (time, size) = (held.time.unwrap_or(0), held.record.bytes.len());
        self.queued_bytes += size;
        self.latest_in_round = self.latest_in_round.max(time);
        match &mut self.open {
            Some((run, last))
                if *last <= time
                    && run.end == held.offset
                    && Arc::ptr_eq(&run.chunk, held.chunk) =>
            {
                run.end += size;
                *last = time;
            }
            _ => {
                self.close_run();
                self.run_count += 1;
                let (chunk, start) = (Arc::clone(held.chunk), held.offset);
                self.open = Some((
                    Run {
                        chunk,
                        start,
                        end: start + size,
                        key: (time, self.run_count),
                    },
                    time,
                ));
            }
        }
    }

    /// Adds the `size` bytes of sorted records that follow the one pushed last.
    #[inline]
    pub(super) fn extend(&mut self, size: usize, last_time: u64) {
        if let Some((run, last)) = self.open.as_mut().filter(|_| size > 0) {
            (run.end, *last) = (run.end + size, last_time);
            self.queued_bytes += size;
            self.latest_in_round = self.latest_in_round.max(last_time);
        }
    }

    fn close_run(&mut self) {
        self.runs.extend(self.open.take().map(|(run, _)| run));
    }

    /// The time of the latest record so far.
    pub fn latest_time(&self) -> u64 {
        self.latest_in_round.max(self.latest_in_previous_round)
    }

    pub(super) fn queued_bytes(&self) -> usize {
        self.queued_bytes
    }

    /// Every ring has been read once more, so nothing older than the round before can follow.
    pub fn end_round<E>(
        &mut self,
        header: &Header,
        visit: impl FnMut(Held<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        let limit = self.latest_in_previous_round;
        if self.latest_in_round != 0 {
            self.latest_in_previous_round = std::mem::take(&mut self.latest_in_round);
        }
        self.release(limit, header, visit)
    }

    /// Releases everything.
    pub fn finish<E>(
        &mut self,
        header: &Header,
        visit: impl FnMut(Held<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        self.release(u64::MAX, header, visit)
    }

    fn release<E>(
        &mut self,
        limit: u64,
        header: &Header,
        mut visit: impl FnMut(Held<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        self.close_run();
        while let Some(mut run) = self
            .runs
            .peek_mut()
            .filter(|run| run.key.0 <= limit)
            .map(PeekMut::pop)
        {
            let bound = self
                .runs
                .peek()
                .map_or((limit, u64::MAX), |rival| rival.key.min((limit, u64::MAX)));
            let (chunk, mut offset) = (&run.chunk, run.start);
            let bytes = &chunk[..run.end];
            let mut exhausted = true;
            while let Some(record) = Record::at(&bytes[offset..], header.endian) {
                let event = header.events.index_of(record).unwrap_or(0);
                let time = header.events.time_of(record, event);
                run.key.0 = time.unwrap_or(0);
                if run.key > bound {
                    exhausted = false;
                    break;
                }
                visit(Held {
                    record,
                    event,
                    time,
                    chunk,
                    offset,
                })?;
                offset += record.bytes.len();
            }
            self.queued_bytes -= offset - run.start;
            if !exhausted {
                self.runs.push(Run {
                    start: offset,
                    ..run
                });
            }
        }
        Ok(())
    }
}
