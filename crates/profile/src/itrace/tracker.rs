//! Follows whose code one source's trace is in.

use corescope_trace::{Context, Event, Space};
use rustc_hash::FxHashMap;

use super::fragments::{Fragment, Ring};
use super::history::NO_ID;
use super::sources::Source;
use super::{Moment, Plan};
use crate::dso::{DsoId, Dsos};

/// The kernel's code is the same for every process.
const KERNEL: Space = Space(u64::MAX);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Owner {
    pub pid: u32,
    pub tid: u32,
    pub epoch: usize,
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
}

impl<'a> Tracker<'a> {
    pub fn new(plan: &'a Plan, dsos: &'a Dsos, source: &'a Source) -> Self {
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
            plan,
            dsos,
            source,
        }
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
        (self.now, self.limit) = (start, occasion.during.end.max(start));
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
        let (unit, ring) = (&self.source.unit, self.source.ring);
        match event {
            // A ring of one thread holds no other, and a kernel may leave the register at 0.
            Event::Context(context) if matches!(ring, Ring::Cpu(_)) => {
                let named = unit.thread_in(context);
                self.has_thread_ids |= named.is_some_and(|tid| tid != 0);
                if let Some(tid) = named.filter(|_| self.has_thread_ids) {
                    self.enter(tid);
                }
            }
            Event::Timestamp(counter) => {
                let Some(conversion) = self.plan.conversion_for(unit) else {
                    return;
                };
                self.now = conversion.time_at(*counter).clamp(self.now, self.limit);
                let switched = match ring {
                    Ring::Cpu(cpu) if !self.has_thread_ids => {
                        self.plan.survey.thread_on(cpu, self.now)
                    }
                    _ => None,
                };
                self.enter(switched.unwrap_or(self.owner.tid));
            }
            _ => {}
        }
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

    /// Code that only a later epoch has shows that the process has reached that one.
    pub fn code(&mut self, address: u64) -> Option<&'a [u8]> {
        let (plan, dsos, limit) = (self.plan, self.dsos, self.limit);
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

    pub fn space(&self, context: &Context) -> Space {
        match context.exception_level {
            Some(1..) => KERNEL,
            _ => Space(self.owner.epoch as u64),
        }
    }
}
