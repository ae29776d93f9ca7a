//! A machine that is followed for as long as a recorder runs, and so must let go of what is gone.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Machine, State};
use crate::binaries::Loader;
use crate::dso::{DsoId, Dsos};
use crate::names::Names;

/// Fewer DSOs and names than this are not worth a collection.
const MIN_COLLECTED: usize = 1024;

/// One mapping of a DSO in a live process.
#[derive(Clone, Copy)]
pub struct CodeUser {
    pub pid: u32,
    pub address: u64,
}

pub struct LiveMachine {
    dsos: Dsos,
    names: Names,
    state: State,
    /// How many DSOs and names the last collection left.
    survivors: usize,
}

impl LiveMachine {
    pub fn new(loader: Box<dyn Loader>) -> Self {
        let (dsos, names) = (Dsos::new(loader), Names::default());
        let state = Machine::new(&dsos, &names).state;
        Self {
            dsos,
            names,
            state,
            survivors: 0,
        }
    }

    /// No [`Task`](super::Task) may outlive `work`.
    pub fn with<T>(&mut self, work: impl FnOnce(&mut Machine<'_>) -> T) -> T {
        let mut machine = Machine {
            dsos: &self.dsos,
            names: &self.names,
            state: std::mem::take(&mut self.state),
        };
        let result = work(&mut machine);
        self.state = machine.state;
        result
    }

    /// Each DSO that a live process maps or generates code for, with those processes. The
    /// kernel reports no unmapping, so they may have dropped it since.
    pub fn users(&mut self) -> FxHashMap<DsoId, Vec<CodeUser>> {
        self.with(|machine| {
            let live = machine.state.threads.values().filter(|it| !it.has_ended);
            let mut users = FxHashMap::<DsoId, Vec<CodeUser>>::default();
            for pid in FxHashSet::from_iter(live.map(|it| it.pid)) {
                let space = machine.state.processes.get(&pid);
                for mapping in space.iter().flat_map(|it| it.mappings()) {
                    let (users, address) = (users.entry(mapping.dso).or_default(), mapping.start);
                    users.push(CodeUser { pid, address });
                }
                if machine.jit_process(pid).is_some() {
                    users.entry(machine.anonymous_code(pid)).or_default();
                }
            }
            users
        })
    }

    /// Closes the binary of `id`, which is loaded again if it is needed.
    pub fn unload(&mut self, id: DsoId) {
        self.dsos.unload(id);
    }

    /// Now and then frees the names and DSOs that no process refers to, but for those that
    /// `is_held`. If it did, it gives the DSOs that are left.
    pub fn collect(&mut self, is_held: impl Fn(DsoId) -> bool) -> Option<FxHashSet<DsoId>> {
        if self.dsos.count() + self.names.count() < MIN_COLLECTED + 2 * self.survivors {
            return None;
        }
        let State {
            processes, kernel, ..
        } = &self.state;
        let spaces = processes.values().chain([kernel]);
        let spaces = spaces.flat_map(|space| std::iter::once(space).chain(&space.before_exec));
        let mut kept: FxHashSet<DsoId> = spaces
            .flat_map(|it| it.mappings())
            .map(|it| it.dso)
            .collect();
        kept.extend(self.dsos.iter().map(|(id, _)| id).filter(|id| is_held(*id)));
        self.dsos.retain(|id| kept.contains(&id));
        self.state.undated.clear();

        let old = std::mem::take(&mut self.names);
        for thread in self.state.threads.values_mut() {
            thread.comm = thread.comm.map(|name| self.names.intern(&old[name]));
        }
        self.survivors = self.dsos.count() + self.names.count();
        Some(kept)
    }
}
