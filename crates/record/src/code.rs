//! The writer's care for mapped code: identifying it, holding it while it runs, and keeping what
//! was sampled for later reports.

use std::io;
use std::time::{Duration, Instant};

use corescope_perfdata::write::Writer;
use corescope_perfdata::{FileId, Mmap, Side};
use corescope_profile::{DsoId, DsoKind, Dsos, LiveMachine, Machine};
use corescope_symbols::Identity;
use crossbeam_channel::Sender;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::archive::Keepsake;
use crate::build_ids::BuildIdList;
use crate::jit_copies::JitCopies;
use crate::pins::{MappingKey, Pinned, mapping_key};
use crate::priority::thread_time;
use crate::shelf::Shelf;

const SWEEP_INTERVAL: Duration = Duration::from_millis(20);
/// A sweep looks at every mapping, which takes at most one part in this many of the writer's time.
const SWEEP_SHARE: u32 = 50;

pub(crate) struct MappedCode {
    /// For the mappings whose records have yet to come up.
    pub pins: FxHashMap<MappingKey, Pinned>,
    shelf: Shelf,
    jit_copies: JitCopies,
    archive: Option<Sender<Keepsake>>,
    sampled: FxHashSet<DsoId>,
    /// Mapped again from another file, which the loaded binary must give way to.
    replaced: Vec<DsoId>,
    build_ids: BuildIdList,
    next_sweep: Instant,
}

impl MappedCode {
    pub fn new(shelf: Shelf, archive: Option<Sender<Keepsake>>, event_id: u64) -> Self {
        Self {
            pins: FxHashMap::default(),
            shelf,
            jit_copies: JitCopies::new(event_id),
            archive,
            sampled: FxHashSet::default(),
            replaced: Vec::new(),
            build_ids: BuildIdList::default(),
            next_sweep: Instant::now(),
        }
    }

    /// Applies a mapping, and gives `encode` its record with all that is known of its code.
    pub fn map(
        &mut self,
        machine: &mut Machine<'_>,
        (mmap, time): (Mmap<'_>, Option<u64>),
        writer: &mut Writer,
        encode: impl FnOnce(&Side<'_>, &mut Vec<u8>),
    ) -> DsoId {
        let pinned = self.pins.remove(&mapping_key(&mmap, time));
        let mut mmap = mmap;
        match &pinned {
            Some(Pinned::Binary(pin)) => match pin.identity() {
                Some(Identity::BuildId(id)) => {
                    mmap.file = FileId::BuildId(id.as_bytes());
                    mmap.layout = Some(pin.binary.layout());
                }
                Some(Identity::Content(hash)) => mmap.content_hash = Some(hash.as_bytes()),
                _ => {}
            },
            Some(Pinned::Jit(process, _)) => {
                let known = machine.jit_process(mmap.pid);
                mmap.jit_process = known.or_else(|| Some(self.jit_copies.describe(process)));
            }
            None => {}
        }
        let Mmap {
            pid,
            tid,
            start,
            jit_process,
            ..
        } = mmap;
        let path = mmap.path.to_vec();
        let side = Side::Mmap(mmap);
        machine.apply(&side);
        encode(&side, writer.pending());
        let id = machine.task(pid, tid).locate(start).dso;
        self.build_ids.add(&machine.dsos()[id], false);
        match (pinned, jit_process) {
            (Some(Pinned::Binary(pin)), _) if pin.identity().is_some() => {
                let was_loaded = self.shelf.put(id, pin) && self.sampled.remove(&id);
                self.replaced.extend(was_loaded.then_some(id));
            }
            (Some(Pinned::Jit(process, dump)), Some(described)) => {
                let code = machine.anonymous_code(pid);
                self.jit_copies.follow(code, described, process);
                self.sampled.remove(&code);
                if let Some(dump) = dump {
                    self.jit_copies.add_dump(code, &path, dump, writer);
                }
            }
            _ => {}
        }
        id
    }

    /// Says that a report will need the names in `id`.
    #[inline]
    pub fn touch(&mut self, id: DsoId, dsos: &Dsos, writer: &mut Writer) {
        if self.sampled.insert(id) {
            self.keep(id, dsos, writer);
        }
    }

    #[cold]
    fn keep(&mut self, id: DsoId, dsos: &Dsos, writer: &mut Writer) {
        let dso = &dsos[id];
        self.build_ids.add(dso, true);
        self.jit_copies.sampled(id, writer);
        let Some(archive) = &self.archive else { return };
        let keepsake = match (&dso.kind, &dso.identity) {
            (DsoKind::Kernel { .. }, _) => Some(Keepsake::KernelSymbols),
            (DsoKind::File, Identity::BuildId(_) | Identity::Content(_)) => {
                self.shelf.get(dso).ok().map(Keepsake::File)
            }
            _ => None,
        };
        let _ = keepsake.map(|keepsake| archive.send(keepsake));
    }

    /// Now and then copies what JIT files have gained, and lets go of code that is gone. The last
    /// round was drained at `drained_at`, and had records up to `time`.
    pub fn sweep(
        &mut self,
        machine: &mut LiveMachine,
        (drained_at, time): (Instant, u64),
        writer: &mut Writer,
    ) -> io::Result<()> {
        if drained_at < self.next_sweep {
            return Ok(());
        }
        let start = thread_time();
        let users = machine.users();
        // Closing a deleted file takes long too, but is no reason to close the next ones later.
        self.next_sweep = drained_at + SWEEP_INTERVAL.max((thread_time() - start) * SWEEP_SHARE);
        let released = self.shelf.sweep(&users, drained_at);
        for id in released.into_iter().chain(self.replaced.drain(..)) {
            machine.unload(id);
        }
        if let Some(kept) =
            machine.collect(|id| self.shelf.holds(id) || self.jit_copies.follows(id))
        {
            self.sampled.retain(|id| kept.contains(id));
        }
        (self.jit_copies).copy(time, |id| users.contains_key(&id), writer)
    }

    pub fn finish(self, time: u64, writer: &mut Writer) -> io::Result<()> {
        self.build_ids.write(writer.features());
        self.jit_copies.finish(time, writer)
    }
}
