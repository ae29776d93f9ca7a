//! The first pass over a recording with trace: where the trace is, and what ran when.

use std::collections::BTreeMap;

use corescope_perfdata::auxtrace::{Buffer, HardwareId, Payload, Span, TraceRecord};
use corescope_perfdata::{
    BuildIdEntry, Header, Held, KallsymsRecords, RecordType, Records, SampleId, SampleType, Side,
};
use rustc_hash::FxHashMap;

use super::Moment;
use super::clock::{Conversion, Moments};
use super::fragments::{self, Fragment, Occasion, Ring};
use super::history::{History, NO_ID};
use crate::error::Error;
use crate::machine::Machine;
use crate::recording::Recording;

pub(super) struct Survey {
    pub history: History,
    /// By ring, and in the order of their bytes.
    pub fragments: Vec<Fragment>,
    /// Announced, but not in the file.
    pub missing_bytes: u64,
    /// By CPU.
    pub hardware_ids: BTreeMap<u32, HardwareId>,
    /// For each CPU, the threads that got it.
    pub arrivals: FxHashMap<u32, Vec<(Moment, u32)>>,
    pub conversion: Option<Conversion>,
    /// Whether moments are times.
    pub is_timed: bool,
    /// What is amiss in the records. A second pass finds the same.
    pub notes: Vec<String>,
}

/// A span's announcement, before it is known which kind of ring it is of.
struct Announcement {
    span: Span,
    moment: Moment,
    id: SampleId,
    /// When tracing began, and with which thread, if a record since the span before tells.
    began_on_cpu: Option<(Moment, u32)>,
    began_in_thread: Option<Moment>,
}

struct Surveyor<'a> {
    header: &'a Header,
    machine: Machine<'a>,
    survey: Survey,
    buffers: BTreeMap<Ring, Vec<(Buffer, Payload)>>,
    announcements: Vec<Announcement>,
    /// The first `ITRACE_START` or context switch of each CPU and thread since its last span.
    began: FxHashMap<Ring, (Moment, u32)>,
}

impl Survey {
    pub fn take(recording: &Recording, records: Records) -> Result<Self, Error> {
        let header = &recording.header;
        let is_timed = Moments::are_times(header);
        let mut surveyor = Surveyor {
            header,
            machine: Machine::of(recording),
            survey: Self {
                history: History::new(),
                fragments: Vec::new(),
                missing_bytes: 0,
                hardware_ids: BTreeMap::new(),
                arrivals: FxHashMap::default(),
                conversion: None,
                notes: Vec::new(),
                is_timed,
            },
            buffers: BTreeMap::new(),
            announcements: Vec::new(),
            began: FxHashMap::default(),
        };
        let (mut moments, mut kallsyms) = (Moments::new(is_timed), KallsymsRecords::default());
        let notes = records.in_order(header, |held| {
            let moment = moments.of(&held);
            surveyor.machine.advance(held.time);
            if let Some(text) = kallsyms.feed(held.record) {
                recording.dsos.stored.set_kallsyms(text);
            }
            if held.record.kind != RecordType::SAMPLE {
                surveyor.note(held, moment);
            }
            Ok::<_, Error>(())
        })?;
        surveyor.survey.notes = notes.messages();
        Ok(surveyor.finish(moments.latest()))
    }

    /// The thread that had a CPU, if context switches were recorded.
    pub fn thread_on(&self, cpu: u32, moment: Moment) -> Option<u32> {
        let arrivals = self.arrivals.get(&cpu)?;
        let arrived = arrivals.partition_point(|it| it.0 <= moment);
        Some(arrivals[arrived.checked_sub(1)?].1)
    }
}

impl Surveyor<'_> {
    fn note(&mut self, held: Held<'_>, moment: Moment) {
        let (record, attr) = (held.record, &self.header.events[held.event].attr);
        let id = (record.kind.is_from_kernel())
            .then(|| SampleId::parse(record, attr))
            .flatten()
            .unwrap_or_default();
        match record.kind {
            RecordType::TIME_CONV => self.survey.conversion = Conversion::parse(record),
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
                    self.survey.history.meet(pid, tid);
                }
                let mut take = |ring: Option<Ring>| self.began.remove(&ring?);
                self.announcements.push(Announcement {
                    began_on_cpu: take(id.cpu.map(Ring::Cpu)),
                    began_in_thread: take(id.task.map(|it| Ring::Thread(it.1))).map(|it| it.0),
                    span,
                    moment,
                    id,
                });
            }
            Some(TraceRecord::HardwareId(hardware_id)) => {
                let ids = &mut self.survey.hardware_ids;
                ids.extend(id.cpu.map(|cpu| (cpu, hardware_id)));
            }
            Some(TraceRecord::Start { pid, tid }) => self.arrive((pid, tid), id.cpu, moment),
            _ => {}
        }
        match Side::parse(record) {
            Some(Side::Switch(switch)) => {
                let arriving = if switch.out { switch.other } else { id.task };
                if let Some(task) = arriving {
                    self.arrive(task, id.cpu, moment);
                }
            }
            Some(side) => self.survey.history.apply(&side, moment, &mut self.machine),
            None => {}
        }
    }

    fn arrive(&mut self, (pid, tid): (u32, u32), cpu: Option<u32>, moment: Moment) {
        self.survey.history.meet(pid, tid);
        self.began.entry(Ring::Thread(tid)).or_insert((moment, tid));
        if let Some(cpu) = cpu {
            self.began.entry(Ring::Cpu(cpu)).or_insert((moment, tid));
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
        for announcement in &self.announcements {
            let Announcement {
                span, moment, id, ..
            } = *announcement;
            let ring = self.ring_of(&id);
            let of_ring = spans.entry(ring).or_default();
            let last_tid = id.task.map(|it| it.1);
            let began = match ring {
                Ring::Cpu(_) => announcement.began_on_cpu,
                Ring::Thread(tid) => announcement.began_in_thread.map(|it| (it, tid)),
            };
            let previous = of_ring.last().map_or(0, |(_, it)| it.during.end);
            let occasion = Occasion {
                during: began.map_or(previous, |it| it.0).min(moment)..moment,
                cpu: id.cpu,
                first_tid: began.map(|it| it.1),
                last_tid,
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
        survey.history.finish(&mut self.machine);
        self.survey
    }
}
