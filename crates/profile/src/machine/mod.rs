//! The recorded machine's threads and mappings, as the records so far leave them.

mod live;
mod mappings;
mod task;

use std::collections::BTreeSet;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use corescope_files::name_from_bytes;
use corescope_perfdata::{BuildIdEntry, Comm, CpuMode, JitProcess, Side, TaskChange};
use corescope_symbols::BuildId;
use rustc_hash::{FxHashMap, FxHashSet};

pub use live::{CodeUser, LiveMachine};
pub use mappings::is_anonymous;
pub use task::Task;
pub(crate) use task::TaskIdentity;

use crate::dso::{DsoId, Dsos};
use crate::jit;
use crate::jit_files::JitFiles;
use crate::names::{NameId, Names};
use crate::recording::Recording;
use crate::regions::RegionPath;
use crate::space::Space;

const KERNEL_NAME: &[u8] = b"[kernel.kallsyms]";

#[derive(Clone, Copy)]
struct Thread {
    pid: u32,
    /// `None` until a record names it.
    comm: Option<NameId>,
    has_ended: bool,
}

impl Thread {
    fn new(pid: u32, comm: Option<NameId>) -> Self {
        Self {
            pid,
            comm,
            has_ended: false,
        }
    }
}

pub struct Machine<'a> {
    dsos: &'a Dsos,
    names: &'a Names,
    state: State,
}

#[derive(Default)]
struct State {
    threads: FxHashMap<u32, Thread>,
    processes: FxHashMap<u32, Arc<Space>>,
    kernel: Arc<Space>,
    kernel_path: Vec<u8>,
    /// Processes that have called `exec` and mapped nothing since, and the names of those that ended so.
    starting: FxHashSet<u32>,
    unwatched: BTreeSet<Arc<str>>,
    /// For mappings that carry no build ID themselves.
    build_ids: FxHashMap<Vec<u8>, BuildId>,
    jit: jit::Schedule,
    /// By PID, where the recorder has described a process that generates code.
    jit_processes: FxHashMap<u32, JitProcess>,
    /// For each forked child that has inherited generated code, the process that mapped it.
    jit_ancestors: FxHashMap<u32, u32>,
    /// The pieces so far, until the mark that follows them all.
    jit_files: JitFiles,
    /// Files whose first mapping no record with a time has followed yet.
    undated: Vec<DsoId>,
}

impl<'a> Machine<'a> {
    pub fn new(dsos: &'a Dsos, names: &'a Names) -> Self {
        let idle = Thread::new(0, Some(names.intern("swapper")));
        let state = State {
            threads: [(0, idle)].into_iter().collect(),
            kernel_path: KERNEL_NAME.to_vec(),
            ..State::default()
        };
        Self { dsos, names, state }
    }

    pub fn dsos(&self) -> &'a Dsos {
        self.dsos
    }

    /// Knows the build IDs that the header lists.
    pub(crate) fn of(recording: &'a Recording) -> Self {
        let mut this = Self::new(&recording.dsos, &recording.names);
        let entries = recording.header.features.build_ids().into_iter();
        entries.for_each(|entry| this.learn_build_id(entry));
        this
    }

    pub(crate) fn learn_build_id(&mut self, entry: BuildIdEntry) {
        // perf lists the kernel under the path of a vmlinux if it found one.
        let is_image = |path: &[u8]| memchr::memmem::find(path, b"vmlinux").is_some();
        if entry.mode == CpuMode::Kernel && is_image(&entry.path) {
            self.state.kernel_path.clone_from(&entry.path);
        }
        self.state
            .build_ids
            .extend(BuildId::new(&entry.id).map(|id| (entry.path, id)));
    }

    pub fn task(&mut self, pid: u32, tid: u32) -> Task {
        let thread = self
            .state
            .threads
            .entry(tid)
            .or_insert(Thread::new(pid, None));
        let comm = thread
            .comm
            .unwrap_or_else(|| self.names.intern(&format!(":{}", tid as i32)));
        let user = Arc::clone(self.state.processes.entry(pid).or_default());
        Task {
            pid,
            tid,
            comm,
            regions: RegionPath::OUTSIDE,
            user,
            kernel: Arc::clone(&self.state.kernel),
        }
    }

    /// Takes in a record, and says whether any [`Task`] is now out of date.
    pub fn apply(&mut self, record: &Side<'_>) -> bool {
        match record {
            Side::Mmap(mmap) if mmap.mode == CpuMode::Kernel => self.map_kernel(mmap),
            Side::Mmap(mmap) if mmap.mode != CpuMode::GuestKernel => self.map_user(mmap),
            Side::Comm(comm) => self.rename(comm),
            Side::Fork(fork) => self.fork(fork),
            Side::KernelSymbol(symbol) if !symbol.removed => self.add_kernel_symbol(symbol),
            Side::Exit(exit) => return self.end(exit),
            _ => return false,
        }
        true
    }

    /// A thread is sampled on its way out too, so this removes nothing.
    fn end(&mut self, exit: &TaskChange) -> bool {
        let is_hidden = self.state.starting.remove(&exit.tid);
        if is_hidden {
            let comm = self.task(exit.pid, exit.tid).comm;
            self.state.unwatched.insert(Arc::clone(&self.names[comm]));
        }
        if let Some(thread) = self.state.threads.get_mut(&exit.tid) {
            thread.has_ended = true;
        }
        is_hidden
    }

    /// The events of a whole CPU go on seeing a private program after that end.
    fn revive(&mut self, tid: u32) {
        if let Some(thread) = self.state.threads.get_mut(&tid)
            && std::mem::take(&mut thread.has_ended)
            && let Some(comm) = thread.comm
        {
            self.state.unwatched.remove(&self.names[comm]);
        }
    }

    /// Drops those of `tids` that have ended, and gives them back. So goes each process that has
    /// no other thread.
    pub fn forget(&mut self, mut tids: Vec<u32>) -> Vec<u32> {
        let mut deserted = FxHashSet::default();
        tids.retain(|tid| match self.state.threads.entry(*tid) {
            Entry::Occupied(thread) if thread.get().has_ended => {
                deserted.insert(thread.remove().pid);
                true
            }
            _ => false,
        });
        for thread in self.state.threads.values() {
            deserted.remove(&thread.pid);
        }
        for pid in deserted {
            self.state.processes.remove(&pid);
            self.end_generated_code(pid);
        }
        tids
    }

    /// The kernel takes a task's events away when it starts a program that it keeps private, and
    /// reports that as the task's end.
    pub fn unwatched_warning(&self) -> Option<String> {
        let names: Vec<&str> = self
            .state
            .unwatched
            .iter()
            .take(5)
            .map(|name| &**name)
            .collect();
        (!names.is_empty()).then(|| {
            format!(
                "nothing of {} was measured: the kernel hides a program that is setuid, has capabilities or cannot be read; \
                 profile it as root",
                names.join(", ")
            )
        })
    }

    /// The PID is free, or has become another program's.
    fn end_generated_code(&mut self, pid: u32) {
        self.state.jit.cancel(pid);
        self.state.jit_processes.remove(&pid);
        self.state.jit_ancestors.remove(&pid);
    }

    fn rename(&mut self, comm: &Comm<'_>) {
        let name = self.names.intern(&name_from_bytes(comm.name));
        self.state
            .threads
            .insert(comm.tid, Thread::new(comm.pid, Some(name)));
        if comm.exec {
            self.end_generated_code(comm.pid);
            self.state.starting.insert(comm.pid);
            let space = self.state.processes.entry(comm.pid).or_default();
            *space = Arc::new(space.after_exec());
        }
    }

    fn fork(&mut self, fork: &TaskChange) {
        let parent = self
            .state
            .threads
            .get(&fork.parent_tid)
            .filter(|parent| parent.pid == fork.parent_pid);
        let comm = parent.and_then(|parent| parent.comm);
        self.state
            .threads
            .insert(fork.tid, Thread::new(fork.pid, comm));
        if fork.pid != fork.parent_pid && fork.pid == fork.tid {
            self.end_generated_code(fork.pid);
            let parent = fork.parent_pid;
            let generates_code =
                self.jit_process(parent).is_some() || self.state.jit.has_code_of(parent);
            let ancestor = self.state.jit_ancestors.get(&parent).copied();
            if let Some(ancestor) = ancestor.or(generates_code.then_some(parent)) {
                self.state.jit_ancestors.insert(fork.pid, ancestor);
            }
            let inherited = self
                .state
                .processes
                .get(&fork.parent_pid)
                .filter(|_| !fork.synthesised);
            let space = inherited.cloned().unwrap_or_default();
            self.state.processes.insert(fork.pid, space);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::binaries::Loader;
    use crate::dso::Dso;

    struct NoFiles;

    impl Loader for NoFiles {
        fn binary(&self, _: &Dso) -> Result<corescope_symbols::Binary, String> {
            Err(String::new())
        }
    }

    fn change(pid: u32, tid: u32) -> TaskChange {
        TaskChange {
            pid,
            parent_pid: if pid == tid { 1 } else { pid },
            tid,
            parent_tid: 1,
            time: 0,
            synthesised: false,
        }
    }

    #[test]
    fn a_process_is_forgotten_with_its_last_thread() {
        let (dsos, names) = (Dsos::new(Box::new(NoFiles)), Names::default());
        let mut machine = Machine::new(&dsos, &names);
        for tid in [7, 8, 9] {
            machine.apply(&Side::Fork(change(7, tid)));
            machine.apply(&Side::Exit(change(7, tid)));
        }
        machine.apply(&Side::Fork(change(7, 9)));
        assert_eq!(machine.forget(vec![7, 8, 9]), [7, 8]);
        assert!(machine.state.processes.contains_key(&7));

        machine.apply(&Side::Exit(change(7, 9)));
        assert_eq!(machine.forget(vec![9]), [9]);
        assert!(machine.state.processes.is_empty() && machine.state.threads.keys().eq([&0]));
    }
}
