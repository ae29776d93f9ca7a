//! The records that wait for the writer, and what is given up as they pile up.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use crossbeam_channel::Sender;

use crate::pins::{MappingKey, Pinned};
use crate::trace::Piece;

/// Marks a sample whose stack copy was shortened, on its way to the writer. The kernel leaves
/// this bit of `misc` unused.
pub(crate) const MISC_SHORTENED: u16 = 1 << 15;
pub(crate) const SHORT_COPY: usize = 512;
const SHORTEN_ABOVE: usize = 64 << 20;
const THIN_ABOVE: usize = 72 << 20;
/// The rate is halved for each further step of this size.
const THINNING_STEP: usize = 3 << 20;
const DROP_ABOVE: usize = 96 << 20;

/// What one pass over the rings gave.
#[derive(Default)]
pub(crate) struct Round {
    pub records: Vec<u8>,
    /// How much of that is regions.
    pub region_bytes: usize,
    pub files: Vec<(MappingKey, Pinned)>,
    pub trace: Vec<Piece>,
    /// See [`Recorder::record_with_totals`](crate::Recorder::record_with_totals).
    pub totals: Option<String>,
}

impl Round {
    fn bytes_without_regions(&self) -> usize {
        let trace: usize = self.trace.iter().map(|(_, bytes)| bytes.len()).sum();
        self.records.len() - self.region_bytes + trace
    }
}

/// Records other than samples are never given up: each names many samples.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Pressure {
    Low,
    ShortenStacks,
    /// Also keep only one sample in so many, where samples state their periods.
    ThinSamples(u64),
    DropSamples,
}

/// Regions are counted apart, so that they never cost samples their stacks.
#[derive(Default)]
pub(crate) struct Backlog {
    samples: AtomicUsize,
    regions: AtomicUsize,
}

impl Backlog {
    fn add(&self, round: &Round) {
        self.samples
            .fetch_add(round.bytes_without_regions(), Ordering::Relaxed);
        self.regions
            .fetch_add(round.region_bytes, Ordering::Relaxed);
    }

    pub fn remove(&self, round: &Round) {
        self.samples
            .fetch_sub(round.bytes_without_regions(), Ordering::Relaxed);
        self.regions
            .fetch_sub(round.region_bytes, Ordering::Relaxed);
    }

    pub fn has_room_for_regions(&self) -> bool {
        self.regions.load(Ordering::Relaxed) < DROP_ABOVE
    }

    pub fn pressure(&self) -> Pressure {
        match self.samples.load(Ordering::Relaxed) {
            ..SHORTEN_ABOVE => Pressure::Low,
            SHORTEN_ABOVE..THIN_ABOVE => Pressure::ShortenStacks,
            bytes @ THIN_ABOVE..DROP_ABOVE => {
                Pressure::ThinSamples(2 << ((bytes - THIN_ABOVE) / THINNING_STEP))
            }
            DROP_ABOVE.. => Pressure::DropSamples,
        }
    }
}

/// The way to the writing thread, which also learns when each round was sent. Dropping it ends the file.
pub(crate) struct Outlet<'a> {
    pub sender: Sender<(Round, Instant)>,
    pub backlog: &'a Backlog,
}

impl Outlet<'_> {
    /// Whether the writer is still there.
    pub fn send(&self, round: Round) -> bool {
        self.backlog.add(&round);
        self.sender.send((round, Instant::now())).is_ok()
    }
}
