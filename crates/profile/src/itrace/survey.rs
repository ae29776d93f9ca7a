//! The first pass over a recording with trace: where the trace is, and what ran when.

use std::collections::BTreeMap;
use std::ops::Range;

use corescope_perfdata::auxtrace::{
    Buffer, Clock, HardwareId, Payload, Span, SpanFlags, TraceRecord,
};
use corescope_perfdata::{
    BuildIdEntry, Header, Held, KallsymsRecords, RecordType, Records, SampleId, SampleType, Side,
};
use rustc_hash::FxHashMap;

use super::fragments::{self, Fragment, Occasion, Ring};
use super::history::{History, NO_ID};
use super::moment::{Moment, Moments};
use crate::error::Error;
use crate::machine::Machine;
use crate::recording::Recording;

pub(super) struct Survey {
    pub history: History,
    /// By ring, and in the order of their bytes.
    pub fragments: Vec<Fragment>,
    /// Announced, but not in the file.
    pub missing_bytes: u64,
    pub has_spans: bool,
    /// That of the last record.
    pub end: Moment,
    /// By CPU.
    pub hardware_ids: BTreeMap<u32, HardwareId>,
    /// For each CPU and counter, the event whose PEBS records it writes to the trace.
    pub counters: BTreeMap<(Option<u32>, u64), usize>,
    /// For each CPU, the threads that got it.
    arrivals: FxHashMap<u32, Vec<(Moment, u32)>>,
    /// For each CPU, when it ran none of the recorded threads.
    vacancies: FxHashMap<u32, Vec<Range<Moment>>>,
    /// When the tracing of each CPU and thread was turned on, and in which thread.
    starts: FxHashMap<Ring, Vec<(Moment, u32)>>,
    pub conversion: Option<Clock>,
    /// Whether moments are times.
    pub is_timed: bool,
    /// What is amiss in the records. A second pass finds the same.
    pub notes: Vec<String>,
}

struct Surveyor<'a> {
    header: &'a Header,
    machine: Machine<'a>,
    survey: Survey,
    buffers: BTreeMap<Ring, Vec<(Buffer, Payload)>>,
    /// Before it is known which kind of ring each is of.
    spans: Vec<(Span, Moment, SampleId)>,
    /// Since when each CPU has run none of the recorded threads.
    vacated: FxHashMap<u32, Moment>,
}

impl Survey {
    /// Unless it `places_snapshots`, the hardware announces those by offsets that no buffer has.
    pub fn take(
        recording: &Recording,
        records: Records,
        places_snapshots: bool,
    ) -> Result<Self, Error> {
        let header = &recording.header;
        let is_timed = Moments::are_times(header);
        let mut surveyor = Surveyor {
            header,
            machine: Machine::of(recording),
            survey: Self {
                history: History::new(),
                fragments: Vec::new(),
                missing_bytes: 0,
                has_spans: false,
                end: 0,
                hardware_ids: BTreeMap::new(),
                counters: BTreeMap::new(),
                arrivals: FxHashMap::default(),
                vacancies: FxHashMap::default(),
                starts: FxHashMap::default(),
                conversion: None,
                notes: Vec::new(),
                is_timed,
            },
            buffers: BTreeMap::new(),
            spans: Vec::new(),
            vacated: FxHashMap::default(),
        };
        let (mut moments, mut kallsyms) = (Moments::new(is_timed), KallsymsRecords::default());
        let notes = records.in_order(header, |held| {
            let moment = moments.of(&held);
            surveyor.machine.advance(held.time);
            surveyor.machine.learn_jit_file(held.record);
            if let Some(text) = kallsyms.feed(held.record) {
                recording.dsos.stored.set_kallsyms(text);
            }
            if held.record.kind != RecordType::SAMPLE {
                surveyor.note(held, moment);
            }
            Ok::<_, Error>(())
        })?;
        surveyor.survey.notes = notes.messages();
        let is_placed =
            |span: &Span| places_snapshots || !span.flags.contains(SpanFlags::OVERWRITE);
        surveyor.spans.retain(|it| is_placed(&it.0));
        surveyor.survey.has_spans = !surveyor.spans.is_empty();
        Ok(surveyor.finish(moments.latest()))
    }

    /// The first time `during` that tracing was turned on, and the thread.
    pub fn start_of(&self, ring: Ring, during: Range<Moment>) -> Option<(Moment, u32)> {
        let starts = self.starts.get(&ring)?;
        let first = starts.get(starts.partition_point(|it| it.0 < during.start));
        first.filter(|it| it.0 <= during.end).copied()
    }

    /// Whether a CPU changed threads strictly inside `during`.
    pub fn has_switch(&self, cpu: u32, during: Range<Moment>) -> bool {
        let arrivals = self.arrivals.get(&cpu).map_or(&[][..], Vec::as_slice);
        let next = arrivals.get(arrivals.partition_point(|it| it.0 <= during.start));
        next.is_some_and(|it| it.0 < during.end)
    }

    /// The thread that had a CPU, if context switches were recorded.
    pub fn thread_on(&self, cpu: u32, moment: Moment) -> Option<u32> {
        let arrivals = self.arrivals.get(&cpu)?;
        let arrived = arrivals.partition_point(|it| it.0 <= moment);
        Some(arrivals[arrived.checked_sub(1)?].1)
    }

    /// If a CPU runs none of the recorded threads at `moment`: when the next gets it.
    pub fn end_of_vacancy(&self, cpu: u32, moment: Moment) -> Option<Moment> {
        let vacancies = self.vacancies.get(&cpu)?;
        let during = vacancies.get(vacancies.partition_point(|it| it.end <= moment))?;
        during.contains(&moment).then_some(during.end)
    }

    /// Of a CPU's context switches later than `after`, the last one by `moment`, or else the next.
    pub fn switch_by(&self, cpu: u32, after: Moment, moment: Moment) -> Option<(Moment, u32)> {
        let arrivals = self.arrivals.get(&cpu)?;
        let later = &arrivals[arrivals.partition_point(|it| it.0 <= after)..];
        let passed = later.partition_point(|it| it.0 <= moment);
        later.get(passed.saturating_sub(1)).copied()
    }
}

impl Surveyor<'_> {
    fn note(&mut self, held: Held<'_>, moment: Moment) {
        let (record, attr) = (held.record, &self.header.events[held.event].attr);
        let mut id = (record.kind.is_from_kernel())
            .then(|| SampleId::parse(record, attr))
            .flatten()
            .unwrap_or_default();
        id.cpu.take_if(|cpu| *cpu == NO_ID);
        match record.kind {
            RecordType::TIME_CONV => {
                self.survey.conversion = Clock::parse(record).filter(|it| it.mult != 0)
            }
            RecordType::BUILD_ID => BuildIdEntry::parse(record)
                .into_iter()
                .for_each(|entry| self.machine.learn_build_id(entry)),
            _ => {}
        }
        match TraceRecord::parse(record) {
            Some(TraceRecord::Buffer(buffer)) => {
                let of_thread = Ring::Thread(buffer.tid.unwrap_or(NO_ID));
                let ring = self.buffers.entry(buffer.cpu.map_or(of_thread, Ring::Cpu));
                ring.or_default()
                    .extend(held.payload().map(|payload| (buffer, payload)));
            }
            Some(TraceRecord::Span(span)) => {
                if let Some((pid, tid)) = id.task {
                    self.survey.history.meet(pid, tid, moment);
                }
                self.spans.push((span, moment, id));
            }
            Some(TraceRecord::HardwareId(hardware_id)) => {
                let ids = &mut self.survey.hardware_ids;
                ids.extend(id.cpu.map(|cpu| (cpu, hardware_id)));
                self.survey
                    .counters
                    .insert((id.cpu, hardware_id.0), held.event);
            }
            Some(TraceRecord::Start { pid, tid }) => self.arrive((pid, tid), id.cpu, moment, true),
            _ => {}
        }
        match Side::parse(record) {
            Some(Side::Switch(switch)) => {
                let arriving = if switch.out { switch.other } else { id.task };
                if let Some(task) = arriving {
                    // Events that follow a task start with it, and those of a CPU just go on.
                    self.arrive(task, id.cpu, moment, switch.other.is_none());
                } else {
                    self.vacated.extend(id.cpu.map(|cpu| (cpu, moment)));
                }
            }
            Some(side) => self.survey.history.apply(&side, moment, &mut self.machine),
            None => {}
        }
    }

    fn arrive(&mut self, (pid, tid): (u32, u32), cpu: Option<u32>, moment: Moment, starts: bool) {
        self.survey.history.meet(pid, tid, moment);
        for ring in cpu
            .map(Ring::Cpu)
            .into_iter()
            .chain([Ring::Thread(tid)])
            .filter(|_| starts)
        {
            self.survey
                .starts
                .entry(ring)
                .or_default()
                .push((moment, tid));
        }
        if let Some(cpu) = cpu {
            let vacancy = self.vacated.remove(&cpu).map(|since| since..moment);
            self.survey
                .vacancies
                .entry(cpu)
                .or_default()
                .extend(vacancy);
            let arrivals = self.survey.arrivals.entry(cpu).or_default();
            if arrivals.last().is_none_or(|last| last.1 != tid) {
                arrivals.push((moment, tid));
            }
        }
    }

    fn ring_of(&self, id: &SampleId) -> Ring {
        let of_thread = Ring::Thread(id.task.map_or(NO_ID, |it| it.1));
        let mut rings = id.cpu.map(Ring::Cpu).into_iter().chain([of_thread]);
        let has_place =
            self.header.events.iter().any(|event| {
                (event.attr.sample_type).intersects(SampleType::CPU | SampleType::TID)
            });
        let only = self.buffers.keys().next().filter(|_| !has_place);
        (rings.find(|ring| self.buffers.contains_key(ring)))
            .or(only.copied())
            .unwrap_or(of_thread)
    }

    fn finish(mut self, last_moment: Moment) -> Survey {
        let mut spans: BTreeMap<Ring, Vec<(Span, Occasion)>> = BTreeMap::new();
        for &(span, moment, id) in &self.spans {
            let of_ring = spans.entry(self.ring_of(&id)).or_default();
            let occasion = Occasion {
                during: of_ring.last().map_or(0, |(_, it)| it.during.end)..moment,
                cpu: id.cpu,
                tid: id.task.map(|it| it.1),
            };
            of_ring.push((span, occasion));
        }
        for &ring in self.buffers.keys() {
            spans.entry(ring).or_default();
        }
        let survey = &mut self.survey;
        for (ring, spans) in spans {
            let buffers = self.buffers.get(&ring).map_or(&[][..], Vec::as_slice);
            let cut = fragments::cut(ring, buffers, spans, last_moment, &mut survey.missing_bytes);
            survey.fragments.extend(cut);
        }
        survey.end = last_moment;
        survey.history.finish(&mut self.machine);
        self.survey
    }
}
