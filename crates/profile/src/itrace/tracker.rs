//! Follows whose code one source's trace is in.

use corescope_trace::{Context, Event, Space};
use rustc_hash::FxHashMap;

use super::fragments::{Fragment, Ring};
use super::history::NO_ID;
use super::sources::Source;
use super::{Moment, Plan};
use crate::dso::Dsos;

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

    /// A buffer that several CPUs share only tells when its own CPU began.
    pub fn start_of(&self, fragment: &Fragment) -> Moment {
        match fragment.ring == self.source.ring {
            true => fragment.occasion.during.start.max(self.limit),
            false => self.limit,
        }
    }

    pub fn begin(&mut self, fragment: &Fragment) {
        let occasion = &fragment.occasion;
        self.now = self.start_of(fragment);
        self.limit = occasion.during.end.max(self.now);
        let announced = (occasion.first_tid.or(occasion.last_tid))
            .filter(|_| fragment.ring == self.source.ring);
        self.enter(match self.source.ring {
            Ring::Thread(tid) => tid,
            Ring::Cpu(cpu) => {
                (announced.or_else(|| self.plan.survey.thread_on(cpu, self.now))).unwrap_or(NO_ID)
            }
        });
    }

    /// Goes on in a thread, in the epoch that its process has reached by now.
    fn enter(&mut self, tid: u32) {
        let history = &self.plan.survey.history;
        let pid = history.process_of(tid);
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
                self.now = conversion.time(*counter).clamp(self.now, self.limit);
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

    /// Whether the process replaced its code during the fragment, and the trace has not shown where.
    pub fn is_in_doubt(&self) -> bool {
        let epoch = &self.plan.survey.history.epochs[self.owner.epoch];
        epoch.end < self.limit && !epoch.user.is_empty()
    }

    /// Code that only a later epoch has shows that the process has reached that one.
    pub fn code(&mut self, address: u64) -> Option<&'a [u8]> {
        let (epochs, mut epoch) = (&self.plan.survey.history.epochs, self.owner.epoch);
        loop {
            if let Some(code) = self.plan.memory(self.dsos, epoch).code(address) {
                if epoch != self.owner.epoch {
                    self.reached.insert(self.owner.pid, epoch);
                    self.owner.epoch = epoch;
                }
                return Some(code);
            }
            epoch = (epochs[epoch].next).filter(|&next| epochs[next].start <= self.limit)?;
        }
    }

    pub fn space(&self, context: &Context) -> Space {
        match context.exception_level {
            Some(1..) => KERNEL,
            _ => Space(self.owner.epoch as u64),
        }
    }
}
