//! One recording added up by stack, with the squares of periods that its variance needs.

use std::sync::Arc;

use corescope_perfdata::{CpuMode, Records};
use corescope_symbols::demangle;
use rustc_hash::FxHashMap;

use super::judge::Tally;
use super::rates::Rates;
use crate::dso::Dsos;
use crate::error::Error;
use crate::frame::Frame;
use crate::interner::Interner;
use crate::pipeline::{Consumer, Observed, Quality, Scope, analyse};
use crate::profile::parallel::map_in_parallel;
use crate::profile::tree::{EMPTY_PATH, PathId, PathTree};
use crate::recording::Recording;
use crate::table::Filters;

pub struct Run<'a> {
    pub(super) recording: &'a Recording,
    pub(super) quality: Quality,
    pub(super) has_stacks: bool,
    pub(super) frames: Interner<Frame>,
    /// For each frame: the function that was compiled, and then those inlined into it.
    pub(super) names: Vec<Vec<Option<Arc<str>>>>,
    /// Of frames.
    pub(super) stacks: PathTree<u32>,
    /// By event, the frame that was sampled, and stack.
    pub(super) tallies: FxHashMap<(usize, u32, PathId), Tally>,
    pub(super) rates: Rates,
    /// Whether no selection left any sample out.
    pub(super) has_all_samples: bool,
}

impl<'a> Run<'a> {
    /// Applies the filters of threads and regions. Those of code wait until names are matched.
    pub fn read(
        recording: &'a Recording,
        records: Records,
        scope: &Scope,
        filters: &Filters,
        inlines: bool,
    ) -> Result<Self, Error> {
        let analysis = analyse(recording, records, scope, || Adder {
            recording,
            filters,
            stacks: PathTree::default(),
            tallies: FxHashMap::default(),
            rates: Rates::default(),
            has_filtered: false,
        })?;
        let (mut frames, mut stacks) = (Interner::default(), PathTree::default());
        let mut tallies: FxHashMap<_, Tally> = FxHashMap::default();
        let mut rates = Rates::default();
        let mut has_all_samples = scope.times.is_none() && scope.cpus.is_none();
        for adder in analysis.consumers {
            rates.merge(&adder.rates);
            has_all_samples &= !adder.has_filtered;
            let paths =
                (adder.stacks).translate(|path, frame| stacks.extend(path, frames.intern(frame)));
            for ((event, leaf, path), tally) in adder.tallies {
                let key = (event, frames.intern(leaf), paths.of(path));
                *tallies.entry(key).or_default() += tally;
            }
        }
        let listed: Vec<Frame> = frames.iter().copied().collect();
        let names = map_in_parallel(&listed, scope.threads, |&frame| {
            names_at(frame, &recording.dsos, inlines && scope.stacks)
        });
        Ok(Self {
            recording,
            quality: analysis.quality,
            has_stacks: scope.stacks,
            frames,
            names,
            stacks,
            tallies,
            rates,
            has_all_samples,
        })
    }
}

fn names_at(frame: Frame, dsos: &Dsos, inlines: bool) -> Vec<Option<Arc<str>>> {
    let compiled = dsos.symbol(frame).map(|it| demangle(it.raw_name).into());
    let source = inlines.then(|| dsos.source_frames(frame));
    let inlined = source.into_iter().flatten().rev().skip(1);
    std::iter::once(compiled)
        .chain(inlined.map(|it| it.function).filter(Option::is_some))
        .collect()
}

struct Adder<'a> {
    recording: &'a Recording,
    filters: &'a Filters,
    stacks: PathTree<Frame>,
    tallies: FxHashMap<(usize, Frame, PathId), Tally>,
    rates: Rates,
    has_filtered: bool,
}

impl Consumer for Adder<'_> {
    fn needs_names(&self) -> bool {
        true
    }

    fn sample(&mut self, observed: &Observed<'_>) {
        let Observed { task, leaf, .. } = *observed;
        self.rates.add(observed);
        let comm = &self.recording.names[task.comm];
        if !self.filters.allow_thread(comm, task.pid, task.tid)
            || !self.filters.allow_regions(task.regions, self.recording)
        {
            self.has_filtered = true;
            return;
        }
        let frames = (observed.stack.map(|stack| &stack.frames[..]))
            .filter(|frames| !frames.is_empty())
            .unwrap_or(std::slice::from_ref(&leaf));
        let path =
            (frames.iter().rev()).fold(EMPTY_PATH, |path, &frame| self.stacks.extend(path, frame));
        *self
            .tallies
            .entry((observed.event, leaf, path))
            .or_default() += Tally::of_sample(observed.period, leaf.mode == CpuMode::Kernel);
    }

    fn end_batch(&mut self) -> std::io::Result<()> {
        self.rates.end_batch();
        Ok(())
    }
}
