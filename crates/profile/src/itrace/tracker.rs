//! Follows whose code one source's trace is in.

use corescope_perfdata::auxtrace::Clock;
use corescope_trace::{Context, Event, Space};
use rustc_hash::FxHashMap;

use super::fragments::{Fragment, Ring};
use super::history::NO_ID;
use super::sources::Source;
use super::{Moment, Plan};
use crate::dso::{DsoId, Dsos};

/// The kernel's code is the same for every process.
const KERNEL: Space = Space(u64::MAX);
/// No record tells a virtual machine's code.
pub(super) const GUEST: Space = Space(u64::MAX - 1);
/// Intel PT leaves out the top byte of the TSC.
const TSC_BITS: u32 = 56;
/// How much later than the last record, in nanoseconds, a timestamp is still believed.
const MOST_EXCESS: u64 = 10_000_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Owner {
    pub pid: u32,
    pub tid: u32,
    pub epoch: usize,
}

impl Owner {
    /// The idle task and unknown threads have a stack for each CPU. Other threads have one.
    pub fn stack_on(&self, cpu: u32) -> u32 {
        if matches!(self.tid, 0 | NO_ID) {
            cpu
        } else {
            0
        }
    }
}

#[derive(Clone)]
pub(super) struct Tracker<'a> {
    pub plan: &'a Plan,
    dsos: &'a Dsos,
    pub source: &'a Source,
    pub owner: Owner,
    /// Nothing that is still to be decoded of the fragment is earlier than this, or later than `limit`.
    pub now: Moment,
    pub limit: Moment,
    /// Whether the trace names its threads.
    has_thread_ids: bool,
    /// The epochs that processes are known to have reached.
    reached: FxHashMap<u32, usize>,
    /// From timestamps to moments, if they are of use.
    pub conversion: Option<Clock>,
    /// The nanoseconds after which its timestamps wrap, or 0.
    lap: u64,
    pub is_in_guest: bool,
    /// Whether Intel PT is in the kernel.
    pub is_in_kernel: bool,
    /// Whether it has shown where the kernel changes threads.
    pub shows_switches: bool,
    /// The context switches recorded until then are behind it.
    settled: Moment,
    /// Whether the owner is certain, as the path leads unbroken from its user space or from a switch.
    is_anchored: bool,
    is_off: bool,
    /// How many timestamps were passed over, as they lie far beyond the recording.
    pub wild_timestamps: u64,
}

impl<'a> Tracker<'a> {
    pub fn new(plan: &'a Plan, dsos: &'a Dsos, source: &'a Source) -> Self {
        let conversion = plan.conversion_for(&source.unit);
        let lap = |clock: Clock| clock.time_at(1 << TSC_BITS).wrapping_sub(clock.zero);
        Self {
            owner: Owner {
                pid: NO_ID,
                tid: NO_ID,
                epoch: 0,
            },
            now: 0,
            limit: 0,
            has_thread_ids: false,
            reached: FxHashMap::default(),
            conversion,
            lap: conversion.filter(|_| source.unit.is_pt()).map_or(0, lap),
            is_in_guest: false,
            is_in_kernel: false,
            shows_switches: false,
            settled: 0,
            is_anchored: false,
            is_off: true,
            wild_timestamps: 0,
            plan,
            dsos,
            source,
        }
    }

    /// Whether the trace alone tells the time. CoreSight's is kept within the time of its buffer.
    pub fn keeps_own_time(&self) -> bool {
        self.conversion.is_some() && !self.source.unit.is_coresight()
    }

    /// When the source's part of a fragment began, and in which thread if a record says so.
    pub fn start_of(&self, fragment: &Fragment) -> (Moment, Option<u32>) {
        let during = &fragment.occasion.during;
        let since = during.start.max(self.limit);
        let start = self
            .plan
            .survey
            .start_of(self.source.ring, since..during.end);
        (start.map_or(since, |it| it.0), start.map(|it| it.1))
    }

    pub fn begin(&mut self, fragment: &Fragment) {
        let (occasion, (start, starter)) = (&fragment.occasion, self.start_of(fragment));
        self.limit = occasion.during.end.max(start);
        if !self.keeps_own_time() {
            self.now = start;
        } else if fragment.continues {
            return;
        }
        // In a buffer that CPUs share, that thread is of the one that stopped last.
        let announcer = occasion.tid.filter(|_| fragment.ring == self.source.ring);
        self.enter(match self.source.ring {
            Ring::Thread(tid) => tid,
            Ring::Cpu(cpu) => (starter
                .or_else(|| self.plan.survey.thread_on(cpu, start))
                .or(announcer))
            .unwrap_or(NO_ID),
        });
    }

    /// Goes on in a thread, in the epoch that its process has reached by now.
    fn enter(&mut self, tid: u32) {
        let history = &self.plan.survey.history;
        let pid = history.process_of(tid, self.now);
        let reached = self.reached.get(&pid).copied().unwrap_or(0);
        let epoch = history.at(pid, self.now).max(reached);
        self.owner = Owner { pid, tid, epoch };
    }

    pub fn observe(&mut self, event: &Event) {
        match *event {
            Event::Context(context) => self.name_thread(self.source.unit.thread_in(&context)),
            // A guest has a TSC and addresses of its own.
            Event::Timestamp(_) | Event::Reached(_) if self.is_in_guest => {}
            Event::Timestamp(counter) => self.advance(counter),
            Event::Operation(operation) => {
                operation
                    .timestamp
                    .into_iter()
                    .for_each(|counter| self.advance(counter));
                self.name_thread(operation.context_id);
                self.find_epoch_of(operation.address);
            }
            Event::PageTable { is_guest, .. } => self.is_in_guest = is_guest,
            Event::Reached(address) => {
                if !self.is_in_kernel {
                    self.settled = self.settled.max(self.now);
                }
                self.is_in_kernel = address >= self.plan.kernel_start;
                self.is_anchored |= !self.is_in_kernel;
                self.catch_up();
                if self.plan.options.haste > 0 {
                    self.find_epoch_of(address);
                }
            }
            Event::OffPath(address) if !self.is_in_guest => self.find_epoch_of(address),
            // A switch may pass unseen.
            Event::Gap(_) | Event::TraceOff { .. } => {
                (self.is_in_kernel, self.is_anchored) = (false, false);
                self.is_off = matches!(event, Event::TraceOff { .. });
            }
            Event::TraceOn if self.source.unit.is_pt() && std::mem::take(&mut self.is_off) => {
                self.turn_on()
            }
            _ => {}
        }
    }

    /// The kernel turns a thread's tracing on before it records that the thread has the CPU.
    fn turn_on(&mut self) {
        if let (Ring::Cpu(cpu), Some(_)) = (self.source.ring, self.conversion)
            && let Some(moment) = self.plan.survey.end_of_vacancy(cpu, self.now)
        {
            self.settled = self.settled.max(moment);
        }
    }

    /// A ring of one thread holds no other, and a kernel may leave the register at 0.
    fn name_thread(&mut self, named: Option<u32>) {
        if matches!(self.source.ring, Ring::Cpu(_)) {
            self.has_thread_ids |= named.is_some_and(|tid| tid != 0);
            if let Some(tid) = named.filter(|_| self.has_thread_ids) {
                self.enter(tid);
            }
        }
    }

    fn time_at(&self, counter: u64) -> Option<Moment> {
        let (conversion, lap) = (self.conversion?, self.lap);
        let time = conversion.time_at(counter);
        // The counter has wrapped as often as brings it closest to the time of the records.
        let lag = self.plan.survey.end.wrapping_sub(time);
        Some(match lap > 0 && (lap / 2..1 << 63).contains(&lag) {
            true => conversion.time_at(counter | (lag.saturating_add(lap / 2) / lap) << TSC_BITS),
            false => time,
        })
    }

    /// The trace's clock has come to `counter`.
    pub fn advance(&mut self, counter: u64) {
        if let Some(time) = self.time_at(counter) {
            // Time never goes back, so one such would hold it up for good.
            if self.keeps_own_time()
                && self.plan.survey.has_spans
                && time.saturating_sub(self.plan.survey.end) > MOST_EXCESS
            {
                self.wild_timestamps += 1;
                return;
            }
            self.now = match self.keeps_own_time() {
                true => time.max(self.now),
                false => time.clamp(self.now, self.limit),
            };
            self.catch_up();
        }
    }

    /// Goes on in the thread and the epoch that the records give for now.
    fn catch_up(&mut self) {
        let awaits_switch = self.is_in_kernel && self.shows_switches && self.is_anchored;
        let switched = match self.source.ring {
            _ if self.conversion.is_none() => return,
            Ring::Cpu(cpu) if !self.has_thread_ids && !awaits_switch => {
                let moment = self.now.max(self.settled);
                self.plan.survey.thread_on(cpu, moment)
            }
            _ => None,
        };
        self.enter(switched.unwrap_or(self.owner.tid));
    }

    /// The kernel changes stacks here. It has recorded that, though the timestamps may lag behind.
    pub fn switch_threads(&mut self) {
        if let (Ring::Cpu(cpu), Some(_)) = (self.source.ring, self.conversion)
            && let Some((moment, tid)) = (self.plan.survey).switch_by(cpu, self.settled, self.now)
        {
            (self.shows_switches, self.is_anchored, self.settled) = (true, true, moment);
            self.enter(tid);
        }
    }

    /// Whether the kernel's function that changes threads starts at `address`.
    pub fn is_switch(&self, address: u64) -> bool {
        let frame = self.plan.memory(self.dsos, self.owner.epoch).frame(address);
        let symbol = self.dsos.symbol(frame);
        symbol.is_some_and(|it| it.start == frame.offset && it.raw_name == b"__switch_to")
    }

    /// Whether the CPU changed threads in what is left of the fragment, and the trace does not name them.
    pub fn is_thread_in_doubt(&self) -> bool {
        let has_switch = |cpu| self.plan.survey.has_switch(cpu, self.now..self.limit);
        !self.has_thread_ids && matches!(self.source.ring, Ring::Cpu(cpu) if has_switch(cpu))
    }

    /// Whether the process replaced its code during the fragment, and the trace has not shown where.
    pub fn is_code_in_doubt(&self) -> bool {
        let epoch = &self.plan.survey.history.epochs[self.owner.epoch];
        epoch.end < self.limit && !epoch.user.is_empty()
    }

    /// For an address that ran, but whose code is not read.
    fn find_epoch_of(&mut self, address: u64) {
        let epoch = &self.plan.survey.history.epochs[self.owner.epoch];
        if epoch.next.is_some()
            && address < self.plan.kernel_start
            && epoch.user.find(address).is_none()
        {
            self.code(address);
        }
    }

    /// Code that only a later epoch has shows that the process has reached that one.
    pub fn code(&mut self, address: u64) -> Option<&'a [u8]> {
        let (plan, dsos, limit) = (self.plan, self.dsos, self.limit.max(self.now));
        let epochs = &plan.survey.history.epochs;
        let next = |&epoch: &usize| epochs[epoch].next.filter(|&it| epochs[it].start <= limit);
        let mut candidates = std::iter::successors(Some(self.owner.epoch), next);
        let memory = |epoch| plan.memory(dsos, epoch);
        let epoch = (candidates
            .clone()
            .find(|&it| memory(it).code(address).is_some()))
        .or_else(|| candidates.find(|&it| memory(it).frame(address).dso != DsoId::UNKNOWN))?;
        if epoch != self.owner.epoch {
            self.reached.insert(self.owner.pid, epoch);
            self.owner.epoch = epoch;
        }
        memory(epoch).code(address)
    }

    pub fn is_traced(&self, epoch: usize, address: u64) -> bool {
        (self.plan.filters).allow(self.plan.memory(self.dsos, epoch), address)
    }

    pub fn space(&self, context: &Context) -> Space {
        match context.exception_level {
            _ if self.is_in_guest => GUEST,
            Some(1..) => KERNEL,
            _ => Space(self.owner.epoch as u64),
        }
    }
}
