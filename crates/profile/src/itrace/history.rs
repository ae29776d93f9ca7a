//! What each process had mapped over the whole recording.
//!
//! Trace is decoded ahead of the records around it, and often has no exact times. So a process's
//! life is cut into epochs, in each of which an address means one piece of code.

use std::ops::Range;
use std::sync::Arc;

use corescope_perfdata::{CpuMode, Side};
use rustc_hash::FxHashMap;

use super::Moment;
use crate::machine::{Machine, Task};
use crate::names::{NameId, Names};
use crate::space::Space;

pub(super) const NO_ID: u32 = u32::MAX;

pub(super) struct Epoch {
    pub start: Moment,
    pub end: Moment,
    /// Counts the process's calls of `exec`.
    pub program: u32,
    /// As at its end.
    pub user: Arc<Space>,
    /// The process's next one.
    pub next: Option<usize>,
}

#[derive(Default)]
pub(super) struct History {
    /// The first is that of unknown processes.
    pub epochs: Vec<Epoch>,
    /// The epochs of each process ID, in order.
    of_process: FxHashMap<u32, Vec<usize>>,
    /// For each thread ID, from when on it was of which process.
    owners: FxHashMap<u32, Vec<(Moment, u32)>>,
    /// The end of every epoch that has one, in order.
    turns: Vec<Moment>,
    /// Each thread's last.
    names: FxHashMap<u32, NameId>,
    /// The kernel's mappings at the end.
    pub kernel: Arc<Space>,
}

impl History {
    pub fn new() -> Self {
        let mut this = Self::default();
        this.begin(NO_ID, 0, 0);
        this
    }

    fn begin(&mut self, pid: u32, start: Moment, program: u32) {
        let epochs = self.of_process.entry(pid).or_default();
        if let Some(&last) = epochs.last() {
            self.epochs[last].next = Some(self.epochs.len());
        }
        epochs.push(self.epochs.len());
        self.epochs.push(Epoch {
            start,
            end: Moment::MAX,
            program,
            user: Arc::default(),
            next: None,
        });
    }

    /// Notes that a thread exists.
    pub fn meet(&mut self, pid: u32, tid: u32, moment: Moment) {
        let owners = self.owners.entry(tid).or_default();
        // A task that is being reaped has no process any more.
        if pid != NO_ID && owners.last().is_none_or(|last| last.1 != pid) {
            owners.push((moment, pid));
        }
        if !self.of_process.contains_key(&pid) {
            self.begin(pid, 0, 0);
        }
    }

    /// Lets `machine` take the record in, and ends an epoch before it if it has to.
    pub fn apply(&mut self, record: &Side<'_>, moment: Moment, machine: &mut Machine<'_>) {
        match record {
            Side::Comm(comm) => {
                self.meet(comm.pid, comm.tid, moment);
                if comm.exec {
                    self.turn(machine.task(comm.pid, comm.tid), moment, 1);
                }
            }
            Side::Fork(fork) => {
                let is_reused = fork.pid == fork.tid && self.of_process.contains_key(&fork.pid);
                self.meet(fork.pid, fork.tid, moment);
                if is_reused && !fork.synthesised {
                    self.turn(machine.task(fork.pid, fork.tid), moment, 1);
                }
            }
            // Data that takes the place of code must not hide it from the trace before.
            Side::Mmap(mmap) if mmap.mode != CpuMode::Kernel && !mmap.is_executable() => return,
            Side::Mmap(mmap) if mmap.mode != CpuMode::Kernel => {
                self.meet(mmap.pid, mmap.tid, moment);
                let before = machine.task(mmap.pid, mmap.tid);
                machine.apply(record);
                let after = machine.task(mmap.pid, mmap.tid);
                if let Some(new) = after.user.find(mmap.start)
                    && before.user.has_other_code_in(new)
                {
                    self.turn(before, moment, 0);
                }
                return;
            }
            _ => {}
        }
        machine.apply(record);
    }

    fn turn(&mut self, before: Task, moment: Moment, execs: u32) {
        let last = self.at(before.pid, Moment::MAX);
        let epoch = &mut self.epochs[last];
        (epoch.user, epoch.end) = (before.user, moment);
        self.turns.push(moment);
        let program = epoch.program.wrapping_add(execs);
        self.begin(before.pid, moment, program);
    }

    pub fn finish(&mut self, machine: &mut Machine<'_>) {
        for (&pid, epochs) in &self.of_process {
            let task = machine.task(pid, pid);
            self.epochs[epochs[epochs.len() - 1]].user = task.user;
            self.kernel = task.kernel;
        }
        let named = |(&tid, owners): (&u32, &Vec<(_, u32)>)| {
            Some((tid, machine.task(owners.last()?.1, tid).comm))
        };
        self.names = self.owners.iter().filter_map(named).collect();
    }

    pub fn name_of(&self, tid: u32, names: &Names) -> NameId {
        let unknown = || names.intern(&format!(":{}", tid as i32));
        self.names.get(&tid).copied().unwrap_or_else(unknown)
    }

    /// A thread that no record names is taken for a process.
    pub fn process_of(&self, tid: u32, moment: Moment) -> u32 {
        let owners = self.owners.get(&tid).map_or(&[][..], Vec::as_slice);
        let known = owners.partition_point(|it| it.0 <= moment);
        owners.get(known.saturating_sub(1)).map_or(tid, |it| it.1)
    }

    /// Whether any process's epoch ends strictly inside `during`.
    pub fn has_turn(&self, during: Range<Moment>) -> bool {
        let next = self
            .turns
            .get(self.turns.partition_point(|&it| it <= during.start));
        next.is_some_and(|&it| it < during.end)
    }

    /// The epoch that a process was in.
    pub fn at(&self, pid: u32, moment: Moment) -> usize {
        self.of_process.get(&pid).map_or(0, |epochs| {
            let begun = epochs.partition_point(|&it| self.epochs[it].start <= moment);
            epochs[begun.saturating_sub(1)]
        })
    }
}
