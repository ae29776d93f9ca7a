//! Where an event counts.

use std::os::fd::OwnedFd;
use std::sync::Arc;

/// Whose work is counted.
#[derive(Clone, Debug)]
pub enum Task {
    /// Everything that runs on the CPU.
    Any,
    /// One thread. 0 is the caller.
    Thread(u32),
    /// The members of the cgroup with this open folder.
    Cgroup(Arc<OwnedFd>),
}

/// A task on one CPU or, for a thread, on whichever it runs.
#[derive(Clone, Debug)]
pub struct Site {
    pub task: Task,
    pub cpu: Option<u32>,
}

impl Site {
    /// A thread, on any CPU.
    pub const fn thread(tid: u32) -> Self {
        Self {
            task: Task::Thread(tid),
            cpu: None,
        }
    }

    /// Everything on a CPU.
    pub const fn cpu(cpu: u32) -> Self {
        Self {
            task: Task::Any,
            cpu: Some(cpu),
        }
    }

    pub fn tid(&self) -> Option<u32> {
        match self.task {
            Task::Thread(tid) => Some(tid),
            _ => None,
        }
    }
}
