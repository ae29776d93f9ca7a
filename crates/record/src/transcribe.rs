//! From the kernel's records to the file's: stacks unwound, and files firmly identified.

use std::sync::Arc;

use corescope_perfdata::{
    ChainBuilder, ChainCut, ChainItem, CpuMode, Endian, Events, FileId, Held, Mmap, RecordType,
    Sample, SampleId, SampleType, Side, chain_items,
};
use corescope_profile::{DsoId, DsoKind, Dsos, Machine, Names, StackTally, Task, UserUnwinder};
use corescope_symbols::Identity;
use crossbeam_channel::Sender;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::archive::Keepsake;
use crate::attrs::host_arch;
use crate::backlog::MISC_SHORTENED;
use crate::departures::Departures;
use crate::group_totals::GroupTotals;
use crate::losses::encode_lost;
use crate::pins::{MappingKey, Pin, mapping_key};
use crate::shelf::Shelf;
use crate::trace::TracePlan;

/// What went into the file.
#[derive(Default)]
pub(crate) struct Tally {
    pub samples: u64,
    /// The first sample's time and the last one's.
    pub span: Option<(u64, u64)>,
    pub stacks: StackTally,
    /// As the rings' own records tell.
    pub lost: u64,
    pub throttles: u64,
    pub unwatched: Option<String>,
    pub sampled: FxHashSet<DsoId>,
}

pub(crate) struct Transcriber<'a> {
    live: &'a Events,
    stored: &'a Events,
    dsos: &'a Dsos,
    shelf: &'a Shelf,
    archive: Option<Sender<Keepsake>>,
    trace: Option<&'a TracePlan>,
    /// The files of the mappings whose records have yet to come up.
    pub pins: FxHashMap<MappingKey, Arc<Pin>>,
    machine: Machine<'a>,
    departures: Departures,
    unwinder: UserUnwinder,
    chains: ChainBuilder,
    /// For what the file gets of the kernel's chain, if it keeps the copy of the stack.
    kept_chains: ChainBuilder,
    group_totals: GroupTotals,
    pub tally: Tally,
}

impl<'a> Transcriber<'a> {
    pub fn new(
        (live, stored): (&'a Events, &'a Events),
        dsos: &'a Dsos,
        names: &'a Names,
        shelf: &'a Shelf,
        archive: Option<Sender<Keepsake>>,
        trace: Option<&'a TracePlan>,
    ) -> Self {
        Self {
            live,
            stored,
            dsos,
            shelf,
            archive,
            trace,
            pins: FxHashMap::default(),
            machine: Machine::new(dsos, names),
            departures: Departures::default(),
            unwinder: UserUnwinder::new(host_arch(), Endian::NATIVE),
            chains: ChainBuilder::new(Endian::NATIVE),
            kept_chains: ChainBuilder::new(Endian::NATIVE),
            group_totals: GroupTotals::default(),
            tally: Tally::default(),
        }
    }

    pub fn finish(self) -> Tally {
        Tally {
            unwatched: self
                .machine
                .unwatched_warning()
                .filter(|_| self.tally.lost == 0),
            ..self.tally
        }
    }

    pub fn transcribe(&mut self, held: Held<'_>, out: &mut Vec<u8>) {
        if held.record.kind == RecordType::SAMPLE && self.live[held.event].carries_marks() {
            return out.extend_from_slice(held.record.bytes);
        }
        if held.record.kind == RecordType::SAMPLE {
            if self.sample(held, out).is_none() {
                self.tally.lost += 1;
                encode_lost(&self.stored[0], 1, out);
            }
            return;
        }
        self.tally.throttles += u64::from(held.record.kind == RecordType::THROTTLE);
        match Side::parse(held.record) {
            Some(Side::Mmap(mmap)) => return self.mapping(mmap, held, out),
            Some(Side::Lost { count, .. }) => self.tally.lost += count,
            Some(side) => self.follow(&side),
            None => {}
        }
        match self.trace.is_some() {
            true => self.restamp(held, out),
            false => out.extend_from_slice(held.record.bytes),
        }
    }

    fn follow(&mut self, side: &Side<'_>) {
        self.machine.apply(side);
        if let Side::Exit(exit) = side
            && let Some(gone) = self.departures.add(exit.tid)
        {
            for tid in self.machine.forget(gone) {
                self.group_totals.forget(tid);
            }
        }
    }

    /// Ends a record as perf 6.1 needs it beside trace.
    fn restamp(&self, held: Held<'_>, out: &mut Vec<u8>) {
        let (live, stored) = (&self.live[held.event].attr, &self.stored[held.event].attr);
        let mut id = SampleId::parse(held.record, live).unwrap_or_default();
        if held.record.kind == RecordType::AUX && self.trace.is_some_and(TracePlan::is_per_thread) {
            // It would look for a buffer of that CPU.
            id.cpu = Some(u32::MAX);
        }
        id.restamp(held.record, [live, stored], out);
    }

    fn mapping(&mut self, mmap: Mmap<'_>, held: Held<'_>, out: &mut Vec<u8>) {
        let mut mmap = mmap;
        let pin = self.pins.remove(&mapping_key(&mmap, held.time));
        if let Some((pin, identity)) = pin.as_ref().and_then(|pin| Some((pin, pin.identity()?))) {
            self.shelf.put(identity, pin);
            match identity {
                Identity::BuildId(id) => mmap.file = FileId::BuildId(id.as_bytes()),
                Identity::Content(hash) => mmap.content_hash = Some(hash.as_bytes()),
                _ => {}
            }
        }
        let attr = &self.stored[held.event].attr;
        let side = Side::Mmap(mmap);
        self.machine.apply(&side);
        // Trace may run through any code.
        if self.trace.is_some() && mmap.is_executable() {
            let task = self.machine.task(mmap.pid, mmap.tid);
            let dsos = first_sampled(&mut self.tally.sampled, &task, [mmap.start].into_iter());
            self.keep(dsos);
        }
        side.encode(
            &SampleId::parse(held.record, &self.live[held.event].attr).unwrap_or_default(),
            attr,
            Endian::NATIVE,
            out,
        );
    }

    fn sample(&mut self, held: Held<'_>, out: &mut Vec<u8>) -> Option<()> {
        let (live, stored) = (&self.live[held.event].attr, &self.stored[held.event].attr);
        let mut sample = Sample::parse(held.record, live)?;
        if sample.is_remainder() {
            return sample.encode(stored, Endian::NATIVE, out).then_some(());
        }
        let (pid, tid) = sample.task?;
        let task = self.machine.task(pid, tid);
        let was_shortened = sample.misc & MISC_SHORTENED != 0;
        sample.misc &= !MISC_SHORTENED;

        // Kept stacks are unwound too, to learn which binaries they need.
        let (mut chain, mut user_leaf) = (sample.chain, None);
        if live.sample_type.contains(SampleType::STACK_USER) {
            let (user, cut) = self
                .unwinder
                .unwind(&sample, &task, self.dsos)
                .unwrap_or_default();
            let cut = cut.map(|cut| {
                if was_shortened && cut == ChainCut::CopyExhausted {
                    ChainCut::Shortened
                } else {
                    cut
                }
            });
            self.tally.stacks.count(cut);
            // The interrupt of a precise sample of user code may have come in the kernel.
            let kernel = sample.chain.filter(|_| sample.mode() != CpuMode::User);
            chain = Some(self.chains.unwound(kernel, user, cut));
            user_leaf = user.first().copied();
        }
        sample.chain = match stored.sample_type.contains(SampleType::STACK_USER) {
            true => (sample.chain).map(|it| self.kept_chains.up_to_user_leaf(it, user_leaf)),
            false => chain,
        };
        if let Some(counters) = sample.counters {
            sample.counters = Some(self.group_totals.merge(counters, live, tid)?);
        }
        sample.encode(stored, Endian::NATIVE, out).then_some(())?;

        let items = chain
            .into_iter()
            .flat_map(|chain| chain_items(chain, sample.mode()));
        let frames = items.filter_map(|item| match item {
            ChainItem::Instruction(_, address) | ChainItem::Return(_, address) => Some(address),
            _ => None,
        });
        let branches = sample.branches.into_iter().flat_map(|it| it.iter());
        let branch_ends = branches.flat_map(|branch| [branch.from, branch.to]);
        let dsos = first_sampled(
            &mut self.tally.sampled,
            &task,
            sample.ip.into_iter().chain(frames).chain(branch_ends),
        );
        let time = sample.time?;
        self.keep(dsos);
        let (first, last) = self.tally.span.unwrap_or((time, time));
        self.tally.span = Some((first.min(time), last.max(time)));
        self.tally.samples += 1;
        Some(())
    }

    fn keep(&self, dsos: Vec<DsoId>) {
        for dso in dsos {
            let keepsake = match self.dsos[dso].kind {
                DsoKind::Kernel { .. } => Some(Keepsake::KernelSymbols),
                _ => self.shelf.get(&self.dsos[dso]).map(Keepsake::File),
            };
            if let Some((archive, keepsake)) = self.archive.as_ref().zip(keepsake) {
                let _ = archive.send(keepsake);
            }
        }
    }
}

/// The DSOs at `addresses` that no sample was in before.
fn first_sampled(
    sampled: &mut FxHashSet<DsoId>,
    task: &Task,
    addresses: impl Iterator<Item = u64>,
) -> Vec<DsoId> {
    addresses
        .map(|address| task.locate(address).dso)
        .filter(|dso| sampled.insert(*dso))
        .collect()
}
