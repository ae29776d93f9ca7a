//! The table of samples. Workers name them, and one more thread encodes and writes row groups.

use std::io;

use corescope_files::Draft;
use corescope_perfdata::Records;
use corescope_profile::{
    Analysis, Consumer, Error, Frame, Observed, Quality, Recording, Regions, Scope, Speller,
    analyse, base_event_name,
};
use crossbeam_channel::{Receiver, Sender};

use super::sample_rows::{Batch, Context, EventNames, Samples};
use super::table::{ROWS_IN_A_GROUP, Rows, TableFile};
use crate::request::Request;

/// Ends a row group of deep stacks early, which bounds the memory.
const NAMES_IN_A_GROUP: usize = 2 << 20;
const BATCHES_IN_FLIGHT: usize = 16;
const LEAVES_AT_ONCE: usize = 128;

struct Tabulator<'a> {
    recording: &'a Recording,
    request: &'a Request,
    has_filters: bool,
    /// For each event that is wanted.
    event_names: &'a [Option<EventNames>],
    speller: Speller<'a>,
    batch: Batch,
    /// Of the batch's last rows, which have no stacks. Naming many at once is faster.
    unnamed: Vec<Frame>,
    out: Sender<Batch>,
}

impl Tabulator<'_> {
    fn name_the_rest(&mut self) {
        for leaves in self.unnamed.chunks(LEAVES_AT_ONCE) {
            self.speller.prefetch(leaves);
            for &leaf in leaves {
                self.batch.add_code(&mut self.speller, leaf, &[]);
            }
        }
        self.unnamed.clear();
    }
}

impl Consumer for Tabulator<'_> {
    const ORDERED: bool = true;

    fn needs_names(&self) -> bool {
        true
    }

    #[inline]
    fn sample(&mut self, observed: &Observed<'_>) {
        let (filters, task) = (&self.request.filters, observed.task);
        let is_selected = || {
            filters.allow_thread(&self.recording.names[task.comm], task.pid, task.tid)
                && filters.allow_regions(task.regions, self.recording)
        };
        let event = self.event_names[observed.event];
        let Some(event) = event.filter(|_| !self.has_filters || is_selected()) else {
            return;
        };
        if observed.stack.is_none() && !self.has_filters {
            self.unnamed.push(observed.leaf);
        } else {
            self.name_the_rest();
            let frames = observed.stack.map_or(&[][..], |stack| &stack.frames);
            if !self
                .batch
                .add_code(&mut self.speller, observed.leaf, frames)
            {
                return;
            }
        }
        let batch = &mut self.batch;
        let regions = batch.regions.len();
        (batch.regions).extend(self.recording.region_names(task.regions));
        batch.times.push(observed.sample.time);
        batch.periods.push(observed.period);
        batch.contexts.push(Context {
            pid: task.pid,
            tid: task.tid,
            cpu: observed.sample.cpu,
            comm: task.comm,
            event,
            regions: batch.regions.len() - regions,
        });
    }

    fn end_batch(&mut self) -> io::Result<()> {
        self.name_the_rest();
        if self.batch.times.is_empty() {
            return Ok(());
        }
        let next = self.batch.successor();
        // The writer has the real error.
        let sent = self.out.send(std::mem::replace(&mut self.batch, next));
        sent.map_err(|_| io::ErrorKind::Other.into())
    }
}

/// What the table holds.
#[derive(Default)]
pub struct Extent {
    pub rows: u64,
    /// The earliest and the latest.
    pub times: Option<(u64, u64)>,
}

impl Extent {
    fn add(&mut self, batch: &Batch) {
        self.rows += batch.times.len() as u64;
        for &time in batch.times.iter().flatten() {
            let (first, last) = self.times.unwrap_or((time, time));
            self.times = Some((first.min(time), last.max(time)));
        }
    }
}

pub struct Streamed {
    pub file: Draft,
    pub extent: Extent,
    pub quality: Quality,
    pub regions: Regions,
}

pub fn stream(
    recording: &Recording,
    records: Records,
    request: &Request,
    file: TableFile<'_>,
) -> Result<Streamed, Error> {
    let name = |(number, event): (usize, &corescope_perfdata::Event)| {
        let is_wanted = (request.events.as_ref()).is_none_or(|it| it.contains(&number));
        is_wanted.then(|| EventNames {
            whole: recording.names.intern(&event.name),
            base: recording.names.intern(&base_event_name(&event.name)),
        })
    };
    let event_names: Vec<_> = recording
        .header
        .events
        .iter()
        .enumerate()
        .map(name)
        .collect();
    let scope = Scope {
        regions: true,
        ..request.scope.clone()
    };
    let (sender, batches) = crossbeam_channel::bounded(BATCHES_IN_FLIGHT);
    std::thread::scope(|threads| {
        let writer = threads.spawn(move || write(&batches, file));
        let analysis = analyse(recording, records, &scope, || Tabulator {
            recording,
            request,
            has_filters: request.is_partial(),
            event_names: &event_names,
            speller: Speller::new(recording, &request.filters, request.inlines),
            batch: Batch::default(),
            unnamed: Vec::new(),
            out: sender.clone(),
        });
        // The writer ends when the last sender is gone.
        let analysis = analysis.map(
            |Analysis {
                 quality, regions, ..
             }| (quality, regions),
        );
        drop(sender);
        let written = writer.join();
        let (file, extent) = written.unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        let (quality, regions) = analysis?;
        Ok(Streamed {
            file,
            extent,
            quality,
            regions,
        })
    })
}

fn write(batches: &Receiver<Batch>, mut file: TableFile<'_>) -> io::Result<(Draft, Extent)> {
    let (mut group, mut extent, mut names) = (Samples::default(), Extent::default(), 0);
    for batch in batches {
        extent.add(&batch);
        names += batch.functions.len() + batch.regions.len();
        group.0.push(batch);
        if group.count() >= ROWS_IN_A_GROUP || names >= NAMES_IN_A_GROUP {
            file.add(&std::mem::take(&mut group))?;
            names = 0;
        }
    }
    file.add(&group)?;
    Ok((file.close()?, extent))
}
