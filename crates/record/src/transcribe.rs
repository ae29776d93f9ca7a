//! From the kernel's records to the file's: stacks unwound, and files firmly identified.

use corescope_perfdata::write::Writer;
use corescope_perfdata::{
    ChainBuilder, ChainCut, ChainItem, CpuMode, Endian, Events, Held, Mmap, RecordType, Sample,
    SampleId, SampleType, Side, chain_items,
};
use corescope_profile::{Machine, StackTally, UserUnwinder};

use crate::attrs::host_arch;
use crate::backlog::MISC_SHORTENED;
use crate::code::MappedCode;
use crate::departures::Departures;
use crate::group_totals::GroupTotals;
use crate::losses::encode_lost;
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
    pub thinned: u64,
    pub throttles: u64,
    pub unwatched: Option<String>,
}

pub(crate) struct Transcriber<'a> {
    live: &'a Events,
    stored: &'a Events,
    trace: Option<&'a TracePlan>,
    pub code: MappedCode,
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
        code: MappedCode,
        trace: Option<&'a TracePlan>,
    ) -> Self {
        Self {
            live,
            stored,
            trace,
            code,
            departures: Departures::default(),
            unwinder: UserUnwinder::new(host_arch(), Endian::NATIVE),
            chains: ChainBuilder::new(Endian::NATIVE),
            kept_chains: ChainBuilder::new(Endian::NATIVE),
            group_totals: GroupTotals::default(),
            tally: Tally::default(),
        }
    }

    pub fn finish(mut self, machine: &Machine<'_>) -> (Tally, MappedCode) {
        self.tally.unwatched = machine.unwatched_warning().filter(|_| self.tally.lost == 0);
        (self.tally, self.code)
    }

    pub fn transcribe(&mut self, held: Held<'_>, machine: &mut Machine<'_>, writer: &mut Writer) {
        if held.record.kind == RecordType::SAMPLE && self.live[held.event].carries_marks() {
            return writer.pending().extend_from_slice(held.record.bytes);
        }
        if held.record.kind == RecordType::SAMPLE {
            if self.sample(held, machine, writer).is_none() {
                self.tally.lost += 1;
                encode_lost(&self.stored[0], 1, writer.pending());
            }
            return;
        }
        self.tally.throttles += u64::from(held.record.kind == RecordType::THROTTLE);
        match Side::parse(held.record) {
            Some(Side::Mmap(mmap)) => return self.mapping(mmap, held, machine, writer),
            Some(Side::Lost { count, .. }) => self.tally.lost += count,
            Some(Side::Thinned { count, .. }) => self.tally.thinned += count,
            Some(side) => self.follow(&side, machine),
            None => {}
        }
        match self.trace.is_some() {
            true => self.restamp(held, writer.pending()),
            false => writer.pending().extend_from_slice(held.record.bytes),
        }
    }

    fn follow(&mut self, side: &Side<'_>, machine: &mut Machine<'_>) {
        machine.apply(side);
        if let Side::Exit(exit) = side
            && let Some(gone) = self.departures.add(exit.tid)
        {
            for tid in machine.forget(gone) {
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

    fn mapping(
        &mut self,
        mmap: Mmap<'_>,
        held: Held<'_>,
        machine: &mut Machine<'_>,
        writer: &mut Writer,
    ) {
        let id = SampleId::parse(held.record, &self.live[held.event].attr).unwrap_or_default();
        let attr = &self.stored[held.event].attr;
        let dso = self
            .code
            .map(machine, (mmap, held.time), writer, |side, out| {
                side.encode(&id, attr, Endian::NATIVE, out)
            });
        // Trace may run through any code.
        if self.trace.is_some() && mmap.is_executable() {
            self.code.touch(dso, machine.dsos(), writer);
        }
    }

    fn sample(
        &mut self,
        held: Held<'_>,
        machine: &mut Machine<'_>,
        writer: &mut Writer,
    ) -> Option<()> {
        let out = writer.pending();
        let (live, stored) = (&self.live[held.event].attr, &self.stored[held.event].attr);
        let mut sample = Sample::parse(held.record, live)?;
        if sample.is_remainder() {
            return sample.encode(stored, Endian::NATIVE, out).then_some(());
        }
        let (pid, tid) = sample.task?;
        let task = machine.task(pid, tid);
        let was_shortened = sample.misc & MISC_SHORTENED != 0;
        sample.misc &= !MISC_SHORTENED;

        // Kept stacks are unwound too, to learn which binaries they need.
        let (mut chain, mut user_leaf) = (sample.chain, None);
        if live.sample_type.contains(SampleType::STACK_USER) {
            let (user, cut) = self
                .unwinder
                .unwind(&sample, &task, machine.dsos())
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
        for address in sample.ip.into_iter().chain(frames).chain(branch_ends) {
            self.code
                .touch(task.locate(address).dso, machine.dsos(), writer);
        }
        let time = sample.time?;
        let (first, last) = self.tally.span.unwrap_or((time, time));
        self.tally.span = Some((first.min(time), last.max(time)));
        self.tally.samples += 1;
        Some(())
    }
}
