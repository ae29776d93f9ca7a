//! Whose work to count.

use std::path::PathBuf;
use std::sync::Arc;

use rustix::fs::{Mode, OFlags};

use super::error::{Error, Result, failed_to};
use crate::diagnosis::Cause;
use crate::host::{online_cpus, threads_of};
use crate::resctrl::Scope;
use crate::site::{Site, Task};

/// A thread, a process, CPUs or a cgroup. The default is the thread that opens the event.
///
/// ```
/// use corescope::{Counter, Target};
///
/// # fn main() -> corescope::Result<()> {
/// # if corescope::Counter::new("dummy").is_err() { eprintln!("SKIPPED: no permission"); return Ok(()); }
/// let mut faults = Counter::on("page-faults", &Target::this_process())?;
/// let (_, count) = faults.measure(|| std::thread::spawn(|| vec![1_u8; 64 << 20]).join())?;
/// assert!(count.value() > Some(0));
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Target {
    subject: Subject,
    cpu: Option<u32>,
    inherits: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
enum Subject {
    #[default]
    ThisThread,
    Thread(u32),
    Process(u32),
    Everything,
    Cgroup(PathBuf),
}

pub(super) fn own_thread() -> u32 {
    rustix::thread::gettid().as_raw_pid().unsigned_abs()
}

impl Target {
    fn of(subject: Subject) -> Self {
        Self {
            subject,
            ..Self::default()
        }
    }

    /// The thread that opens the event.
    pub fn this_thread() -> Self {
        Self::default()
    }

    /// One thread, by the kernel's ID for it.
    pub fn thread(id: u32) -> Self {
        Self::of(Subject::Thread(id))
    }

    /// As [`Self::process`], for this one.
    pub fn this_process() -> Self {
        Self::process(std::process::id())
    }

    /// Every thread of a process, and [all that they start](Self::inherit).
    pub fn process(id: u32) -> Self {
        Self::of(Subject::Process(id)).inherit(true)
    }

    /// Everything on one CPU. This takes privilege.
    pub fn cpu(number: u32) -> Self {
        Self::all_cpus().on_cpu(number)
    }

    /// Everything on every CPU. This takes privilege.
    pub fn all_cpus() -> Self {
        Self::of(Subject::Everything)
    }

    /// The members of a cgroup, by its folder, such as `/sys/fs/cgroup/batch`. This takes privilege.
    pub fn cgroup(folder: impl Into<PathBuf>) -> Self {
        Self::of(Subject::Cgroup(folder.into()))
    }

    /// Only while it runs on this CPU. A thread's counters are then its own, and never scaled.
    #[must_use]
    pub fn on_cpu(self, number: u32) -> Self {
        Self {
            cpu: Some(number),
            ..self
        }
    }

    /// Whether to follow the threads and processes that a thread or process starts later.
    ///
    /// Each of them counts a period by itself: 100 threads of 50 events never overflow at 100.
    #[must_use]
    pub fn inherit(self, inherits: bool) -> Self {
        Self { inherits, ..self }
    }

    pub(super) fn inherits(&self) -> bool {
        self.inherits && !matches!(self.subject, Subject::Everything | Subject::Cgroup(_))
    }

    /// The threads of a process whose new threads are to be counted too.
    pub(super) fn threads_to_keep_up_with(&self) -> Vec<u32> {
        match self.subject {
            Subject::Process(id) if self.inherits => threads_of(id),
            _ => Vec::new(),
        }
    }

    /// Whether all of its threads have this process's signal handlers.
    pub(super) fn is_in_this_process(&self) -> bool {
        match self.subject {
            Subject::ThisThread | Subject::Thread(0) => true,
            Subject::Thread(id) | Subject::Process(id) => {
                threads_of(std::process::id()).contains(&id)
            }
            Subject::Everything | Subject::Cgroup(_) => false,
        }
    }

    pub(super) fn is_a_task_on_one_cpu(&self) -> bool {
        self.cpu.is_some() && !matches!(self.subject, Subject::Everything | Subject::Cgroup(_))
    }

    /// Whose cache lines these are.
    pub(super) fn scope(&self) -> Result<Scope> {
        let inherits = self.inherits;
        match (&self.subject, self.cpu) {
            (Subject::Everything, None) => Ok(Scope::machine()),
            (Subject::Everything, Some(cpu)) if online_cpus().contains(&cpu) => {
                Ok(Scope::cpus(&[cpu]))
            }
            (Subject::Everything, Some(cpu)) => {
                Err(Error::misuse(format!("CPU {cpu} is not online")))
            }
            (_, Some(_)) => Err(Error::misuse(
                "a task has one RMID on all CPUs; drop on_cpu",
            )),
            (Subject::ThisThread | Subject::Thread(0), _) => {
                Ok(Scope::tasks(&[], &[own_thread()], inherits))
            }
            (Subject::Thread(id), _) => Ok(Scope::tasks(&[], &[*id], inherits)),
            (Subject::Process(id), _) => Ok(Scope::tasks(&[*id], &[], inherits)),
            (Subject::Cgroup(folder), _) if folder.join("cgroup.procs").exists() => {
                Ok(Scope::cgroup(folder))
            }
            (Subject::Cgroup(folder), _) => Err(Error::misuse(format!(
                "{} is not a cgroup's folder",
                folder.display()
            ))),
        }
    }

    /// A ring cannot be mapped for an inherited event on all CPUs at once.
    pub(super) fn sites(&self, needs_ring: bool) -> Result<Vec<Site>> {
        let tasks = match &self.subject {
            Subject::ThisThread | Subject::Thread(0) => vec![Task::Thread(own_thread())],
            Subject::Thread(id) => vec![Task::Thread(*id)],
            Subject::Process(id) => threads_of(*id).into_iter().map(Task::Thread).collect(),
            Subject::Everything => vec![Task::Any],
            Subject::Cgroup(path) => {
                let folder =
                    rustix::fs::open(path, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty());
                vec![Task::Cgroup(Arc::new(folder.map_err(failed_to(
                    &format!("open the cgroup {}", path.display()),
                ))?))]
            }
        };
        let is_per_cpu = match (tasks.first(), &self.subject) {
            (None, Subject::Process(id)) => {
                return Err(Error::new(
                    Cause::NoSuchTask,
                    format!("there is no process {id}"),
                ));
            }
            (Some(Task::Thread(_)), _) => needs_ring && self.inherits,
            _ => true,
        };
        let cpus = match self.cpu {
            None if is_per_cpu => online_cpus().into_iter().map(Some).collect(),
            cpu => vec![cpu],
        };
        Ok(cpus
            .into_iter()
            .flat_map(|cpu| {
                tasks.iter().map(move |task| Site {
                    task: task.clone(),
                    cpu,
                })
            })
            .collect())
    }
}
