//! Follows each thread through its marks, in step with the samples.

use std::collections::{BTreeMap, VecDeque};

use corescope_files::name_from_bytes;
use corescope_perfdata::marks::{Accuracy, Mark, Marks, Miss};
use corescope_perfdata::{Endian, Sample, Side};
use rustc_hash::FxHashMap;

use super::{Region, RegionPath, Regions};
use crate::machine::Machine;
use crate::names::NameId;
use crate::recording::Recording;

/// Far above what a program records. They bound the work that a damaged file can ask for.
const MOST_OPEN: usize = 1024;
const MOST_EVENTS: usize = 64;
const MOST_NOTES: usize = 16;

struct Step {
    time: u64,
    id: u64,
    cpu: Option<u32>,
    kind: StepKind,
}

enum StepKind {
    Begin(NameId),
    /// With where its counts start.
    End(Accuracy, usize),
}

struct Open {
    id: u64,
    name: NameId,
    path: RegionPath,
    instance: usize,
}

#[derive(Default)]
struct Thread {
    pid: u32,
    /// Marks come in batches, ahead of the samples between them.
    ahead: VecDeque<Step>,
    open: Vec<Open>,
    /// Of the last step taken.
    time: u64,
    exit: Option<u64>,
}

pub(crate) struct Follower<'a> {
    threads: FxHashMap<u32, Thread>,
    ledger: Ledger<'a>,
    names: FxHashMap<Box<[u8]>, NameId>,
    links: Vec<(u64, u64)>,
    notes: Vec<String>,
    missed: BTreeMap<Miss, u64>,
    damaged: u64,
}

/// What the steps of all threads add up to.
struct Ledger<'a> {
    recording: &'a Recording,
    /// Without it, memory does not grow with the number of instances.
    keeps_instances: bool,
    regions: Regions,
    /// For each instance.
    ids: Vec<u64>,
    /// Each instance that ended inside one of its own name, and the nearest such one.
    recursions: Vec<(usize, usize)>,
    paths: FxHashMap<(RegionPath, NameId), RegionPath>,
    unfinished: u64,
    unmatched: u64,
}

impl<'a> Follower<'a> {
    pub fn new(recording: &'a Recording, keeps_instances: bool) -> Self {
        Self {
            threads: FxHashMap::default(),
            ledger: Ledger {
                recording,
                keeps_instances,
                regions: Regions::default(),
                ids: Vec::new(),
                recursions: Vec::new(),
                paths: FxHashMap::default(),
                unfinished: 0,
                unmatched: 0,
            },
            names: FxHashMap::default(),
            links: Vec::new(),
            notes: Vec::new(),
            missed: BTreeMap::new(),
            damaged: 0,
        }
    }

    #[inline]
    pub fn is_idle(&self) -> bool {
        self.threads.is_empty()
    }

    /// Takes in a sample of the event that carries marks.
    pub fn add(&mut self, sample: &Sample<'_>, endian: Endian) {
        let (pid, tid) = sample.task.unwrap_or_default();
        let mut marks = Marks::new(sample.raw.unwrap_or_default(), endian);
        let steps: Vec<Step> = marks.by_ref().filter_map(|mark| self.step(mark)).collect();
        self.damaged += u64::from(marks.is_damaged());
        let Some(first) = steps.first().map(|step| step.time) else {
            return;
        };
        let thread = self.threads.entry(tid).or_default();
        thread.pid = pid;
        thread.advance(first, tid, &mut self.ledger);
        // A program may hold two copies of the library, each with batches of its own.
        let overlaps = !thread.ahead.is_empty();
        thread.ahead.extend(steps);
        if overlaps {
            thread.ahead.make_contiguous().sort_by_key(|step| step.time);
        }
    }

    fn step(&mut self, mark: Mark<'_>) -> Option<Step> {
        let Ledger {
            recording,
            keeps_instances,
            regions,
            ..
        } = &mut self.ledger;
        let text = |bytes| name_from_bytes(bytes).into_owned();
        match mark {
            Mark::Begin {
                time,
                id,
                cpu,
                name,
            } => {
                let name = self.names.get(name).copied().unwrap_or_else(|| {
                    let id = recording.names.intern(&text(name));
                    self.names.insert(name.into(), id);
                    id
                });
                return Some(Step {
                    time,
                    id,
                    cpu,
                    kind: StepKind::Begin(name),
                });
            }
            Mark::End {
                time,
                id,
                cpu,
                accuracy,
                counts,
            } => {
                let kind = if *keeps_instances && counts.len() == regions.events.len() {
                    regions.counts.extend(counts.iter());
                    StepKind::End(accuracy, regions.counts.len() - counts.len())
                } else {
                    StepKind::End(Accuracy::NotCounted, 0)
                };
                return Some(Step {
                    time,
                    id,
                    cpu,
                    kind,
                });
            }
            Mark::Link { id, dependency, .. } if *keeps_instances => {
                self.links.push((id, dependency))
            }
            Mark::Event(name)
                if regions.events.len() < MOST_EVENTS && regions.counts.is_empty() =>
            {
                regions.events.push(text(name));
            }
            Mark::Reading(gauge) if *keeps_instances => regions.gauges.add(&gauge),
            Mark::Note(note) if self.notes.len() < MOST_NOTES => self.notes.push(text(note)),
            Mark::Missed(what, count) => {
                let total = self.missed.entry(what).or_default();
                *total = total.saturating_add(count);
            }
            _ => {}
        }
        None
    }

    /// The regions that a thread is in. Times must not go back.
    pub fn path_at(&mut self, tid: u32, time: u64) -> RegionPath {
        self.threads
            .get_mut(&tid)
            .map_or(RegionPath::OUTSIDE, |thread| {
                thread.advance(time, tid, &mut self.ledger);
                thread
                    .open
                    .last()
                    .map_or(RegionPath::OUTSIDE, |open| open.path)
            })
    }

    pub fn apply(&mut self, record: &Side<'_>, time: u64) {
        let (tid, starts_anew) = match record {
            Side::Exit(exit) => (exit.tid, false),
            Side::Fork(fork) => (fork.tid, true),
            Side::Comm(comm) if comm.exec => (comm.tid, true),
            _ => return,
        };
        let Some(thread) = self.threads.get_mut(&tid) else {
            return;
        };
        thread.advance(time, tid, &mut self.ledger);
        thread.ahead.shrink_to_fit();
        // A thread's last marks may follow its exit, if the recorder was behind.
        thread.exit.get_or_insert(time);
        if starts_anew {
            thread.abandon(time, &mut self.ledger);
        }
    }

    /// Gives the regions, and the warnings about them.
    pub fn finish(mut self, last_time: u64, machine: &mut Machine<'_>) -> (Regions, Vec<String>) {
        let mut threads: Vec<_> = self.threads.into_iter().collect();
        threads.sort_unstable_by_key(|(tid, _)| *tid);
        for (tid, thread) in &mut threads {
            thread.advance(u64::MAX, *tid, &mut self.ledger);
        }
        let last_time = threads
            .iter()
            .map(|(_, thread)| thread.time)
            .fold(last_time, u64::max);
        for (tid, thread) in &mut threads {
            thread.abandon(last_time, &mut self.ledger);
            self.ledger
                .regions
                .thread_names
                .insert(*tid, machine.task(thread.pid, *tid).comm);
        }
        let Ledger {
            mut regions,
            ids,
            recursions,
            unfinished,
            unmatched,
            ..
        } = self.ledger;
        for (inner, outer) in recursions {
            regions.instances[inner].is_recursive = regions.instances[outer].is_finished;
        }
        let index: FxHashMap<u64, usize> = match self.links.is_empty() {
            true => FxHashMap::default(),
            false => ids.into_iter().zip(0..).collect(),
        };
        let resolve =
            |(id, dependency): &(u64, u64)| Some((*index.get(id)?, *index.get(dependency)?));
        regions.links = self.links.iter().filter_map(resolve).collect();
        let dangling = (self.links.len() - regions.links.len()) as u64;
        regions.links.sort_unstable();
        regions.links.dedup();
        let backward = regions
            .links
            .iter()
            .filter(|link| !regions.is_waited_for(**link))
            .count() as u64;

        let counted = [
            (
                unfinished,
                "regions never ended, and are left out of totals",
            ),
            (
                unmatched,
                "regions have an end, but their beginning is lost",
            ),
            (
                self.damaged,
                "batches of region marks are damaged, and partly lost",
            ),
            (dangling, "links are to regions that were not recorded"),
            (
                backward,
                "links are to regions that did not end first, and are left out of the critical path",
            ),
        ];
        let missed = self
            .missed
            .into_iter()
            .map(|(what, count)| (count, explain(what)));
        let counted = missed.chain(counted).filter(|(count, _)| *count > 0);
        self.notes
            .extend(counted.map(|(count, text)| format!("{count} {text}")));
        (regions, self.notes)
    }
}

/// What follows a number.
pub fn explain(what: Miss) -> &'static str {
    match what {
        Miss::REGION_FOUND_NO_ROOM => {
            "regions were lost, as the program's buffer was full; mark fewer and larger ones"
        }
        Miss::LINK_FOUND_NO_ROOM => {
            "links between regions were lost, as the program's buffer was full"
        }
        Miss::REGION_TOO_DEEP => "regions were lost, as 256 were open on their thread already",
        Miss::END_WITHOUT_BEGIN => "calls ended a region that was not open on their thread",
        Miss::THREAD_WITHOUT_COUNTERS => {
            "threads could not open the region events, so their regions are not counted; check 'ulimit -n' and any sandbox"
        }
        Miss::THREAD_IN_OTHER_NAMESPACE => {
            "threads' regions were lost, as they ran in another PID namespace; run corescope in it"
        }
        _ => "region marks were lost, for a reason that only a later corescope knows",
    }
}

impl Thread {
    fn advance(&mut self, time: u64, tid: u32, ledger: &mut Ledger<'_>) {
        while let Some(step) = self.ahead.pop_front_if(|step| step.time <= time) {
            self.pass_time(step.time, ledger);
            match step.kind {
                StepKind::Begin(name) => self.begin(&step, name, tid, ledger),
                StepKind::End(accuracy, counts) => self.end(&step, accuracy, counts, ledger),
            }
        }
    }

    fn pass_time(&mut self, time: u64, ledger: &mut Ledger<'_>) {
        if let Some(region) = self.open.last().and_then(|open| ledger.instance(open)) {
            region.self_time += time.saturating_sub(self.time);
        }
        self.time = self.time.max(time);
    }

    fn begin(&mut self, step: &Step, name: NameId, tid: u32, ledger: &mut Ledger<'_>) {
        if self.open.len() == MOST_OPEN {
            return;
        }
        let instance = ledger.regions.instances.len();
        if ledger.keeps_instances {
            ledger.ids.push(step.id);
            ledger.regions.instances.push(Region {
                name,
                pid: self.pid,
                tid,
                start: self.time,
                end: self.time,
                self_time: 0,
                start_cpu: step.cpu,
                end_cpu: None,
                depth: self.open.len() as u16,
                is_finished: false,
                is_recursive: false,
                accuracy: Accuracy::NotCounted,
                counts: 0,
            });
        }
        let path = ledger.path(self.open.last(), name);
        self.open.push(Open {
            id: step.id,
            name,
            path,
            instance,
        });
    }

    fn end(&mut self, step: &Step, accuracy: Accuracy, counts: usize, ledger: &mut Ledger<'_>) {
        let Some(position) = self.open.iter().rposition(|open| open.id == step.id) else {
            return ledger.unmatched += 1;
        };
        let ended = self.open.remove(position);
        let outer = self.open[..position]
            .iter()
            .rfind(|it| it.name == ended.name);
        if let Some(outer) = outer.filter(|_| ledger.keeps_instances) {
            ledger.recursions.push((ended.instance, outer.instance));
        }
        if let Some(region) = ledger.instance(&ended) {
            (region.end, region.end_cpu, region.is_finished) = (self.time, step.cpu, true);
            (region.accuracy, region.counts) = (accuracy, counts);
        }
        // Regions may end in any order.
        for at in position..self.open.len() {
            self.open[at].path = ledger.path(self.open[..at].last(), self.open[at].name);
        }
    }

    fn abandon(&mut self, time: u64, ledger: &mut Ledger<'_>) {
        let end = self.exit.take().unwrap_or(time);
        self.pass_time(end, ledger);
        for open in self.open.drain(..) {
            ledger.unfinished += 1;
            if let Some(region) = ledger.instance(&open) {
                region.end = self.time;
            }
        }
    }
}

impl Ledger<'_> {
    fn instance(&mut self, open: &Open) -> Option<&mut Region> {
        self.regions.instances.get_mut(open.instance)
    }

    fn path(&mut self, outer: Option<&Open>, name: NameId) -> RegionPath {
        let outer = outer.map_or(RegionPath::OUTSIDE, |open| open.path);
        *self
            .paths
            .entry((outer, name))
            .or_insert_with(|| self.recording.region_paths.add(outer, name))
    }
}
