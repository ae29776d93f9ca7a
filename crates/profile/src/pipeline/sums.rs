//! The short way for samples that are only added up by thread and address.
//!
//! Millions of samples have some thousands of addresses. Each costs one table update here, and
//! each address is placed in its binary once.

use corescope_perfdata::{CpuMode, Events, Record};
use rustc_hash::FxHashMap;

use super::batch::Batch;
use super::worker::true_period;
use crate::machine::{Task, TaskIdentity};
use crate::profile::Weight;

/// Past these, sums are handed on, so that a busy machine's many tasks take little memory.
const MAX_SUMS: usize = 100_000;
const MAX_TASKS: usize = 1024;

#[derive(Default)]
pub(super) struct Sums {
    tasks: Vec<Task>,
    task_numbers: FxHashMap<TaskIdentity, u32>,
    /// By address, and by the task's number, the event and the mode in one word.
    weights: FxHashMap<(u64, u64), Weight>,
}

pub(super) struct Sum<'a> {
    pub event: usize,
    pub task: &'a Task,
    pub mode: CpuMode,
    pub ip: u64,
    pub weight: Weight,
}

impl Sums {
    /// The batch must hold only samples.
    pub fn add(&mut self, batch: &Batch, events: &Events, endian: corescope_perfdata::Endian) {
        let number = |task: &Task| {
            *self.task_numbers.entry(task.identity()).or_insert_with(|| {
                self.tasks.push(task.clone());
                self.tasks.len() as u32 - 1
            })
        };
        let numbers: Vec<u32> = batch.tasks.iter().map(number).collect();
        let chunks: Vec<&[u8]> = batch.chunks.iter().map(|chunk| &chunk[..]).collect();
        // For each event: the period of a sample that states none, and whether a stated one is true.
        let periods: Vec<(u64, bool)> = events
            .iter()
            .map(|it| (true_period(&it.attr, None), !it.attr.outruns_its_clock()))
            .collect();
        for item in &batch.items {
            let Some(record) =
                Record::at(&chunks[item.chunk as usize][item.offset as usize..], endian)
            else {
                continue;
            };
            let event = usize::from(item.event);
            let (ip, period) = events.ip_and_period_of(record, event);
            let (fixed, is_true) = periods[event];
            let owner = u64::from(numbers[item.task as usize]) << 32
                | u64::from(item.event) << 16
                | u64::from(record.misc & 7);
            *self.weights.entry((ip.unwrap_or(0), owner)).or_default() += Weight {
                samples: 1,
                period: period.filter(|_| is_true).unwrap_or(fixed),
            };
        }
    }

    pub fn is_full(&self) -> bool {
        self.weights.len() > MAX_SUMS || self.tasks.len() > MAX_TASKS
    }

    pub fn drain(&mut self, mut visit: impl FnMut(Sum<'_>)) {
        for ((ip, owner), weight) in self.weights.drain() {
            let (task, event, mode) = (
                &self.tasks[(owner >> 32) as usize],
                usize::from((owner >> 16) as u16),
                CpuMode::from_misc(owner as u16),
            );
            visit(Sum {
                event,
                task,
                mode,
                ip,
                weight,
            });
        }
        self.tasks.clear();
        self.task_numbers.clear();
    }
}
