//! Puts the runs of all sources in order. It depends on no record, so it can work ahead on a thread of its own.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crossbeam_channel::Receiver;

use super::Plan;
use super::gaps::Doubts;
use super::lane::Lane;
use super::step::{Key, Stretch};
use crate::dso::Dsos;
use crate::error::Error;

/// Few enough to stay in the CPU's cache until they are used.
const STEPS: usize = 4096;
/// For another thread, which takes too long to wake for so few.
const SHARED_STEPS: usize = 1 << 15;

pub(super) struct Schedule<'a> {
    lanes: Vec<Lane<'a>>,
    queue: BinaryHeap<Reverse<(Key, usize)>>,
    /// Stretches that have been played. New ones would cost their page faults each time.
    spares: Receiver<Stretch>,
    /// In a stretch.
    steps: usize,
}

impl<'a> Schedule<'a> {
    pub fn new(plan: &'a Plan, dsos: &'a Dsos, spares: Receiver<Stretch>, is_shared: bool) -> Self {
        let lanes: Vec<_> = (plan.sources.iter())
            .map(|source| Lane::new(plan, dsos, source))
            .collect();
        let entry = |(at, lane): (usize, &Lane<'_>)| Some(Reverse((lane.key()?, at)));
        Self {
            queue: lanes.iter().enumerate().filter_map(entry).collect(),
            lanes,
            spares,
            steps: if is_shared { SHARED_STEPS } else { STEPS },
        }
    }

    fn fill(&mut self, stretch: &mut Stretch) -> Result<(), Error> {
        while stretch.steps.len() < self.steps
            && let Some(Reverse((_, at))) = self.queue.pop()
        {
            let lane = &mut self.lanes[at];
            lane.advance(at, self.queue.peek().map(|it| it.0.0), stretch)?;
            self.queue.extend(lane.key().map(|key| Reverse((key, at))));
        }
        Ok(())
    }

    pub fn doubts(&self) -> Doubts {
        self.lanes
            .iter()
            .map(Lane::doubts)
            .fold(Doubts::default(), Doubts::and)
    }
}

impl Iterator for Schedule<'_> {
    type Item = Result<Stretch, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        let mut stretch = self.spares.try_recv().unwrap_or_default();
        stretch.runs.clear();
        stretch.steps.clear();
        stretch.notes.clear();
        match self.fill(&mut stretch) {
            Ok(()) if stretch.runs.is_empty() => None,
            result => Some(result.map(|()| stretch)),
        }
    }
}
