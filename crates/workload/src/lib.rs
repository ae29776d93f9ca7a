//! What corescope watches: a launched command, processes, threads, CPUs or cgroups.
//!
//! A session goes: [`Target::resolve`], [`Launch::spawn`], open events on [`Target::sites`],
//! [`Watch::new`], [`Watch::start`], wait for an [`End`], [`Watch::finish`].

mod cgroup;
mod error;
mod launch;
mod limits;
mod procfs;
mod signals;
mod target;
mod watch;

pub use cgroup::{cgroup_folder, open_cgroup};
pub use error::Error;
pub use launch::{Exit, Launch, Paused};
pub use procfs::{thread_name, threads_of};
pub use signals::{end_if_interrupted, survive_prompts};
pub use target::{Selection, Target, Thread, unserved_cpus};
pub use watch::{End, Watch};
