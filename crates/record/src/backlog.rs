//! The records that wait for the writer, and what is given up as they pile up.

use std::sync::atomic::{AtomicUsize, Ordering};

use crate::pins::Pinned;

/// Marks a sample whose stack copy was shortened, on its way to the writer. The kernel leaves
/// this bit of `misc` unused.
pub(crate) const MISC_SHORTENED: u16 = 1 << 15;
pub(crate) const SHORT_COPY: usize = 512;
const SHORTEN_ABOVE: usize = 64 << 20;
const DROP_ABOVE: usize = 96 << 20;

/// What one pass over the rings gave.
#[derive(Default)]
pub(crate) struct Round {
    pub records: Vec<u8>,
    pub files: Vec<Pinned>,
}

/// Records other than samples are never given up: each names many samples.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Pressure {
    Low,
    ShortenStacks,
    DropSamples,
}

#[derive(Default)]
pub(crate) struct Backlog(AtomicUsize);

impl Backlog {
    pub fn add(&self, round: &Round) {
        self.0.fetch_add(round.records.len(), Ordering::Relaxed);
    }

    pub fn remove(&self, round: &Round) {
        self.0.fetch_sub(round.records.len(), Ordering::Relaxed);
    }

    pub fn pressure(&self) -> Pressure {
        match self.0.load(Ordering::Relaxed) {
            ..SHORTEN_ABOVE => Pressure::Low,
            SHORTEN_ABOVE..DROP_ABOVE => Pressure::ShortenStacks,
            DROP_ABOVE.. => Pressure::DropSamples,
        }
    }
}
