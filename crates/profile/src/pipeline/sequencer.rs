//! The part of an analysis that must see every record in order.

use std::sync::Arc;

use corescope_files::name_from_bytes;
use corescope_perfdata::auxtrace::TraceRecord;
use corescope_perfdata::{
    AttrFlags, BuildIdEntry, Chunk, CpuMode, Group, Header, Held, KallsymsRecords, Record,
    RecordType, Records, Sample, SampleId, SampleType, Side,
};
use crossbeam_channel::Sender;
use rustc_hash::FxHashMap;

use super::Scope;
use super::batch::{Batch, Item};
use super::deferred::{Deferred, Waiting};
use super::group_reads::GroupReads;
use super::quality::Quality;
use crate::error::Error;
use crate::machine::Machine;
use crate::recording::Recording;
use crate::regions::{Follower, Regions};
use crate::space::Space;

const NO_TASK: (u32, u32) = (u32::MAX, u32::MAX);

pub(super) struct Sequencer<'a, D> {
    recording: &'a Recording,
    header: &'a Header,
    side_records: bool,
    machine: Machine<'a>,
    /// While samples come from hardware trace, the mappings that it was decoded with.
    traced_space: Option<Arc<Space>>,
    regions: Follower<'a>,
    /// The event that carries marks.
    carrier: Option<usize>,
    /// Of the latest record, in a recording with regions.
    time: u64,
    group_reads: GroupReads,
    deferred: Deferred,
    kallsyms: KallsymsRecords,
    quality: Quality,
    batch: Batch,
    /// The batch's snapshots that are still current, and the one used last.
    task_indices: FxHashMap<(u32, u32), u32>,
    last_task: Option<((u32, u32), u32)>,
    /// Is told of the first sample in the kernel.
    kernel_seen: Option<Sender<()>>,
    dispatch: D,
}

impl<'a, D: FnMut(Batch) -> Result<(), Error>> Sequencer<'a, D> {
    pub fn run(
        recording: &'a Recording,
        records: Records,
        scope: &Scope,
        kernel_seen: Option<Sender<()>>,
        dispatch: D,
    ) -> Result<(Quality, Regions), Error> {
        let header = &recording.header;
        let mut this = Self {
            recording,
            header,
            side_records: scope.side_records,
            machine: Machine::of(recording),
            traced_space: None,
            regions: Follower::new(recording, scope.regions),
            carrier: header.events.iter().position(|event| event.carries_marks()),
            time: 0,
            group_reads: GroupReads::default(),
            deferred: Deferred::default(),
            kallsyms: KallsymsRecords::default(),
            quality: Quality::default(),
            batch: Batch::default(),
            task_indices: FxHashMap::default(),
            last_task: None,
            kernel_seen,
            dispatch,
        };
        let window = scope.window();
        let findings = recording.in_order(records, window, scope.threads, |held, space| {
            if space.map(Arc::as_ptr) != this.traced_space.as_ref().map(Arc::as_ptr) {
                this.traced_space = space.cloned();
                this.forget_tasks();
            }
            if this.machine.advance(held.time) {
                this.forget_tasks();
            }
            match held.record.kind {
                RecordType::SAMPLE if this.carrier.is_some() => this.sample_or_marks(held),
                RecordType::SAMPLE => this.sample(held),
                _ => this.side(held),
            }
            if this.batch.is_full() {
                this.end_batch()
            } else {
                Ok(())
            }
        })?;
        let abandoned = this.deferred.abandon();
        this.resume(abandoned);
        this.end_batch()?;
        this.quality.coverage.finish(header);
        this.quality.notes = findings.notes;
        this.quality.of_trace = findings.warnings;
        this.quality.calls = findings.calls;
        let groups = header.features.groups().unwrap_or_default();
        this.quality.has_shared_counts = groups.iter().any(Group::is_read_at_drains);
        this.quality.unwatched = this.machine.unwatched_warning();
        let regions;
        (regions, this.quality.of_regions) = this.regions.finish(this.time, &mut this.machine);
        Ok((this.quality, regions))
    }

    fn end_batch(&mut self) -> Result<(), Error> {
        self.forget_tasks();
        (self.dispatch)(self.batch.take())
    }

    fn forget_tasks(&mut self) {
        self.task_indices.clear();
        self.last_task = None;
    }

    #[inline(always)]
    fn item(&mut self, chunk: &Arc<Chunk>, offset: usize, event: usize, ids: (u32, u32)) -> Item {
        let task = match self.last_task {
            Some((last, index)) if last == ids => index,
            _ => *self.task_indices.entry(ids).or_insert_with(|| {
                let mut task = self.machine.task(ids.0, ids.1);
                task.user = self.traced_space.clone().unwrap_or(task.user);
                self.batch.tasks.push(task);
                self.batch.tasks.len() as u32 - 1
            }),
        };
        self.last_task = Some((ids, task));
        let event = event as u16;
        Item {
            chunk: self.batch.keep(chunk),
            offset: offset as u32,
            task,
            layout: event,
            event,
            delta: None,
        }
    }

    #[inline(never)]
    fn sample_or_marks(&mut self, held: Held<'_>) {
        self.time = self.time.max(held.time.unwrap_or(0));
        if self.carrier == Some(held.event) {
            if let Some(sample) = Sample::parse(held.record, &self.header.events[held.event].attr) {
                self.regions.add(&sample, self.header.endian);
            }
            return;
        }
        let task = self.header.events.task_of(held.record, held.event);
        if let Some((pid, tid)) = task.filter(|_| !self.regions.is_idle()) {
            let regions = self.regions.path_at(tid, self.time);
            let current = self.task_indices.get(&(pid, tid));
            if current.is_none_or(|&index| self.batch.tasks[index as usize].regions != regions) {
                self.task_indices
                    .insert((pid, tid), self.batch.tasks.len() as u32);
                let mut task = self.machine.task(pid, tid);
                task.user = self.traced_space.clone().unwrap_or(task.user);
                task.regions = regions;
                self.batch.tasks.push(task);
                self.last_task = None;
            }
        }
        self.sample(held);
    }

    #[inline(always)]
    fn sample(&mut self, held: Held<'_>) {
        if let Some(listener) = self
            .kernel_seen
            .take_if(|_| held.record.mode() == CpuMode::Kernel)
        {
            let _ = listener.send(());
        }
        let attr = &self.header.events[held.event].attr;
        if attr.flags.contains(AttrFlags::DEFER_CALLCHAIN)
            && Sample::parse(held.record, attr)
                .is_some_and(|sample| self.deferred.hold(held, &sample))
        {
            return;
        }
        self.queue(held.record, held.chunk, held.offset, held.event);
    }

    #[inline(always)]
    fn queue(&mut self, record: Record<'_>, chunk: &Arc<Chunk>, offset: usize, event: usize) {
        let ids = self.header.events.task_of(record, event).unwrap_or(NO_TASK);
        let item = self.item(chunk, offset, event, ids);
        self.batch.bytes += record.bytes.len();
        let has_counters = self.header.events[event]
            .attr
            .sample_type
            .contains(SampleType::READ);
        if !has_counters || self.queue_members(record, item, ids.1).is_none() {
            self.batch.items.push(item);
        }
    }

    /// `None` if the counters do not say which events they are.
    fn queue_members(&mut self, record: Record<'_>, item: Item, tid: u32) -> Option<()> {
        let events = &self.header.events;
        let attr = &events[usize::from(item.layout)].attr;
        for counter in Sample::parse(record, attr)?.counters?.iter() {
            let id = counter.id?;
            if let Some(event) = events.index_of_id(id)
                && let delta @ Some(_) = self.group_reads.delta(id, counter, attr, tid)
            {
                self.batch.items.push(Item {
                    event: event as u16,
                    delta,
                    ..item
                });
            }
        }
        Some(())
    }

    fn resume(&mut self, samples: Vec<Waiting>) {
        for (bytes, event) in samples {
            let chunk = Arc::new(Chunk::from(bytes));
            if let Some(record) = Record::at(&chunk, self.header.endian) {
                self.queue(record, &chunk, 0, event);
            }
        }
    }

    fn side(&mut self, held: Held<'_>) {
        let record = held.record;
        match record.kind {
            RecordType::THROTTLE | RecordType::UNTHROTTLE | RecordType::READ => {
                self.quality.coverage.add(held, self.header)
            }
            RecordType::AUXTRACE if self.recording.trace.is_none() => {
                self.quality.trace_records += 1
            }
            RecordType::AUXTRACE_ERROR if self.side_records => {
                if let Some(TraceRecord::Failure(failure)) = TraceRecord::parse(record) {
                    let ids = failure.pid.zip(failure.tid).unwrap_or(NO_TASK);
                    let item = self.item(held.chunk, held.offset, held.event, ids);
                    self.batch.items.push(item);
                }
            }
            RecordType::BUILD_ID => BuildIdEntry::parse(record)
                .into_iter()
                .for_each(|entry| self.machine.learn_build_id(entry)),
            _ => {}
        }
        self.machine.learn_jit_file(record);
        if let Some(text) = self.kallsyms.feed(record) {
            self.recording.dsos.stored.set_kallsyms(text);
        }
        let Some(side) = Side::parse(record) else {
            return;
        };
        match side {
            Side::Lost { count, .. } => {
                self.quality.lost_records = self.quality.lost_records.saturating_add(count)
            }
            Side::LostSamples(count) => {
                self.quality.lost_samples = self.quality.lost_samples.saturating_add(count)
            }
            Side::Thinned { count, .. } => {
                return self.quality.thinned = self.quality.thinned.saturating_add(count);
            }
            Side::DeferredChain { cookie, chain } => {
                let completed = self.deferred.complete(cookie, chain, self.header);
                self.resume(completed);
            }
            Side::Cgroup { id, path } => {
                self.recording.name_cgroup(id, &name_from_bytes(path));
            }
            _ => {}
        }
        if !self.regions.is_idle() {
            self.time = self.time.max(held.time.unwrap_or(0));
            self.regions.apply(&side, self.time);
        }
        if self.machine.apply(&side) {
            self.forget_tasks();
        }
        if self.side_records {
            let id = SampleId::parse(record, &self.header.events[held.event].attr);
            // A record that a recorder made up from /proc has zeros for the task that wrote it.
            let subject = match side {
                Side::Mmap(it) if it.pid != NO_TASK.0 => Some((it.pid, it.tid)),
                Side::Comm(it) => Some((it.pid, it.tid)),
                Side::Fork(it) | Side::Exit(it) => Some((it.pid, it.tid)),
                _ => id.and_then(|id| id.task),
            };
            let item = self.item(
                held.chunk,
                held.offset,
                held.event,
                subject.unwrap_or(NO_TASK),
            );
            self.batch.bytes += record.bytes.len();
            self.batch.items.push(item);
        }
    }
}
