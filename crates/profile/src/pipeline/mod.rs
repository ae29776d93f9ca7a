//! Runs a recording through workers.
//!
//! One thread reads the records in order and follows the machine. It cuts the samples into
//! batches, each sample with a snapshot of its thread, so workers can take batches in any order.

mod batch;
mod coverage;
mod deferred;
mod group_reads;
mod quality;
mod sequencer;
mod sums;
mod worker;

use std::io;
use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicBool, Ordering};

use corescope_perfdata::auxtrace::Failure;
use corescope_perfdata::{Feature, Records, Sample, SampleId, SampleType, Side};
use crossbeam_channel::{Receiver, Sender};

pub(crate) use coverage::LONGEST_TICK_NS;
pub(crate) use deferred::Deferred;
pub use group_reads::GroupReads;
pub use quality::{
    Quality, StackTally, loss_warning, skid_warning, thinning_warning, throttle_warning,
};

use crate::error::Error;
use crate::frame::Frame;
use crate::machine::Task;
use crate::recording::Recording;
use crate::regions::Regions;
use crate::stack::Stack;
use crate::time_ranges::TimeRanges;
use batch::Batch;
use sequencer::Sequencer;
use worker::Worker;

/// Which samples to look at, and how closely.
#[derive(Clone, Debug)]
pub struct Scope {
    pub threads: NonZeroUsize,
    pub times: Option<TimeRanges>,
    pub cpus: Option<Vec<u32>>,
    /// Whether to build stacks.
    pub stacks: bool,
    /// Whether a sample counts for its weight, such as a load's latency, instead of its period.
    pub by_weight: bool,
    /// Whether consumers also get the records that are not samples.
    pub side_records: bool,
    /// Whether to keep every instance of a region, whatever its time and CPU.
    pub regions: bool,
}

impl Scope {
    /// Every sample, and nothing more.
    pub fn new(threads: NonZeroUsize) -> Self {
        Self {
            threads,
            times: None,
            cpus: None,
            stacks: false,
            by_weight: false,
            side_records: false,
            regions: false,
        }
    }

    /// From the start of the first range of times to the end of the last.
    pub(crate) fn window(&self) -> std::ops::Range<u64> {
        self.times.as_ref().map_or(0..u64::MAX, TimeRanges::hull)
    }

    /// Whether something that lasts, such as a region, reaches into the window on a wanted CPU.
    pub fn touches(&self, start: u64, end: u64, cpu: Option<u32>) -> bool {
        let window = self.window();
        (start < window.end && end >= window.start)
            && (self.cpus.as_ref().zip(cpu)).is_none_or(|(wanted, cpu)| wanted.contains(&cpu))
    }
}

pub struct Analysis<C> {
    pub consumers: Vec<C>,
    /// Ask it for its warnings last, as naming frames finds missing binaries.
    pub quality: Quality,
    /// Without instances, unless the scope asks for them.
    pub regions: Regions,
}

/// A sample in its context. A sample with a group's counters gives one for each that moved.
pub struct Observed<'a> {
    pub event: usize,
    /// How many of the event it stands for.
    pub period: u64,
    /// 1, unless the consumer [takes sums](Consumer::takes_sums).
    pub samples: u64,
    pub sample: &'a Sample<'a>,
    pub task: &'a Task,
    pub leaf: Frame,
    pub stack: Option<&'a Stack>,
}

/// Takes samples on a worker thread. Within a batch they come in order of time.
pub trait Consumer: Send {
    /// Whether the workers must take turns at [`Self::end_batch`], in the order of the batches.
    const ORDERED: bool = false;

    /// Whether it looks at no field of a sample but the address, so that samples without stacks
    /// may come added up, and in any order.
    fn takes_sums(&self) -> bool {
        false
    }

    /// Whether it will ask for the names of functions.
    fn needs_names(&self) -> bool;

    fn sample(&mut self, observed: &Observed<'_>);

    /// Whether it wants the other records even outside the scope's times and CPUs.
    fn takes_every_side_record(&self) -> bool {
        false
    }

    fn side(&mut self, _record: &Side<'_>, _id: &SampleId, _task: &Task) {}

    /// Comes with the other records that are not samples.
    fn trace_failure(&mut self, _failure: &Failure<'_>, _task: &Task) {}

    fn end_batch(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A batch, which may end once `previous` is disconnected, and disconnects `_next` by ending.
struct Turn {
    batch: Batch,
    previous: Receiver<()>,
    _next: Sender<()>,
}

/// Gives each sample to one of several consumers.
pub fn analyse<C: Consumer>(
    recording: &Recording,
    records: Records,
    scope: &Scope,
    new_consumer: impl Fn() -> C,
) -> Result<Analysis<C>, Error> {
    let mut workers: Vec<_> = (0..scope.threads.get())
        .map(|_| Worker::new(recording, scope, new_consumer()))
        .collect();
    let (mut quality, regions) = match workers.as_mut_slice() {
        [worker] => Sequencer::run(recording, records, scope, None, |batch| {
            worker.process(&batch);
            Ok(worker.consumer.end_batch()?)
        })?,
        workers => share_out(recording, records, scope, workers)?,
    };
    if scope.stacks && recording.arch.is_none() && recording.has_field(SampleType::STACK_USER) {
        quality.unknown_arch = Some(
            recording
                .header
                .features
                .string(Feature::ARCH)
                .unwrap_or_else(|| "of this recording".into()),
        );
    }
    if workers.iter().any(|worker| worker.tally.has_unwound) {
        quality.skid = skid_warning(&recording.header);
    }
    for worker in &mut workers {
        worker.hand_on_sums();
        quality.add(&worker.tally);
    }
    Ok(Analysis {
        consumers: workers.into_iter().map(|worker| worker.consumer).collect(),
        quality,
        regions,
    })
}

fn share_out<C: Consumer>(
    recording: &Recording,
    records: Records,
    scope: &Scope,
    workers: &mut [Worker<'_, C>],
) -> Result<(Quality, Regions), Error> {
    let (sender, receiver) = crossbeam_channel::bounded::<Turn>(workers.len());
    let failed = &AtomicBool::new(false);
    let (kernel_seen, load_kernel) = crossbeam_channel::bounded(1);
    let kernel_seen = workers
        .iter()
        .any(|worker| worker.consumer.needs_names())
        .then_some(kernel_seen);
    std::thread::scope(|threads| {
        // The kernel takes as long to list its symbols as a million samples take here.
        threads.spawn(move || load_kernel.recv().map(|()| recording.dsos.kernel()));
        let spawn = |worker| {
            let turns = receiver.clone();
            threads.spawn(move || work(worker, &turns, failed))
        };
        let handles: Vec<_> = workers.iter_mut().map(spawn).collect();
        drop(receiver);
        let mut last = crossbeam_channel::bounded(0).1;
        let sequenced = Sequencer::run(recording, records, scope, kernel_seen, |batch| {
            let (_next, done) = crossbeam_channel::bounded(0);
            let turn = Turn {
                batch,
                previous: std::mem::replace(&mut last, done),
                _next,
            };
            // The worker that failed has the real error.
            sender
                .send(turn)
                .map_err(|_| Error::Output(io::ErrorKind::BrokenPipe.into()))
        });
        drop(sender);
        for handle in handles {
            handle
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        }
        sequenced
    })
}

fn work<C: Consumer>(
    worker: &mut Worker<'_, C>,
    turns: &Receiver<Turn>,
    failed: &AtomicBool,
) -> io::Result<()> {
    for Turn {
        batch,
        previous,
        _next,
    } in turns
    {
        worker.process(&batch);
        drop(batch);
        if C::ORDERED {
            let _ = previous.recv();
        }
        if failed.load(Ordering::Relaxed) {
            break;
        }
        worker
            .consumer
            .end_batch()
            .inspect_err(|_| failed.store(true, Ordering::Relaxed))?;
    }
    worker.hand_on_sums();
    Ok(())
}
