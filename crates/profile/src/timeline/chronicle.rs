//! What one worker of an analysis saw, and when.

use corescope_perfdata::{SampleId, Side};
use rustc_hash::FxHashMap;

use super::Loss;
use crate::machine::Task;
use crate::names::{NameId, Names};
use crate::pipeline::Observed;
use crate::regions::RegionPath;

/// A process and a thread.
pub(super) type TaskId = (u32, u32);

#[derive(Clone, Copy)]
pub(super) struct Sampled {
    pub time: u64,
    pub period: u64,
    pub task: TaskId,
    pub cpu: Option<u32>,
    pub comm: NameId,
    pub regions: RegionPath,
    /// The worker's number for its event and stack.
    pub key: u32,
}

/// In the order in which things of one time happen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Change {
    Lost(u64),
    Out {
        preempted: bool,
    },
    In,
    /// The thread did something, so it had the CPU.
    Seen,
    Exit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Moment {
    pub time: u64,
    pub change: Change,
    pub task: TaskId,
    pub cpu: Option<u32>,
}

impl Moment {
    pub fn loss(&self) -> Option<Loss> {
        let Self { time, cpu, .. } = *self;
        match self.change {
            Change::Lost(records) => Some(Loss { time, cpu, records }),
            _ => None,
        }
    }
}

/// Each thread's latest name, and the time of that.
#[derive(Default)]
pub(super) struct LastNames(FxHashMap<TaskId, (u64, NameId)>);

impl LastNames {
    #[inline]
    fn note(&mut self, time: u64, task: &Task, names: &Names) {
        self.update((task.pid, task.tid), (time, task.comm), names);
    }

    #[inline]
    fn update(&mut self, task: TaskId, new: (u64, NameId), names: &Names) {
        let last = self.0.entry(task).or_insert(new);
        // The names settle a tie, so that the order of the workers does not.
        if new.0 > last.0 || new.0 == last.0 && names[new.1] > names[last.1] {
            *last = new;
        }
    }

    pub fn merge(&mut self, other: Self, names: &Names) {
        for (task, named) in other.0 {
            self.update(task, named, names);
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (TaskId, NameId)> + '_ {
        self.0.iter().map(|(&task, &(_, name))| (task, name))
    }
}

#[derive(Default)]
pub(crate) struct Chronicle {
    pub(super) samples: Vec<Sampled>,
    pub(super) moments: Vec<Moment>,
    pub(super) names: LastNames,
}

impl Chronicle {
    pub fn sample(&mut self, observed: &Observed<'_>, key: u32, names: &Names) {
        let (task, time) = (observed.task, observed.sample.time.unwrap_or(0));
        self.names.note(time, task, names);
        self.samples.push(Sampled {
            time,
            period: observed.period,
            task: (task.pid, task.tid),
            cpu: observed.sample.cpu,
            comm: task.comm,
            regions: task.regions,
            key,
        });
    }

    pub fn side(&mut self, record: &Side<'_>, id: &SampleId, task: &Task, names: &Names) {
        // What a recorder made up from /proc has no time.
        let Some(time) = id.time.filter(|&time| time > 0) else {
            return;
        };
        let change = match *record {
            Side::Lost { count, .. } => Change::Lost(count),
            Side::Switch(switch) if switch.out => Change::Out {
                preempted: switch.preempted,
            },
            Side::Switch(_) => Change::In,
            Side::Comm(comm) if comm.exec => Change::Seen,
            Side::Exit(_) => Change::Exit,
            _ => return,
        };
        if matches!(record, Side::Switch(_)) && is_scheduled((task.pid, task.tid)) {
            self.names.note(time, task, names);
        }
        self.moments.push(Moment {
            time,
            change,
            task: (task.pid, task.tid),
            cpu: id.cpu,
        });
    }
}

/// Not the idle task, which is on many CPUs at once, nor one that has lost its ID by exiting.
pub(super) fn is_scheduled((_, tid): TaskId) -> bool {
    !matches!(tid, 0 | u32::MAX)
}
