//! Decodes one source a little ahead, into runs of steps that can be merged with other sources'.

use std::collections::VecDeque;
use std::ops;

use corescope_trace::{Code, Context, Decoder, Event, Gap, Range, Sink, Space, Transaction};
use rustc_hash::FxHashMap;

use super::Moment;
use super::Plan;
use super::flags::BranchFlags;
use super::fragments::{Fragment, Ring};
use super::history::NO_ID;
use super::sources::{Reader, Source};
use crate::dso::Dsos;
use crate::error::Error;

/// The bytes of a fragment that are decoded at once.
const STRIDE: usize = 2048;
/// How many steps may wait for the timestamp after them.
const MOST_UNDATED: usize = 1 << 18;
/// The kernel's code is the same for every process.
const KERNEL: Space = Space(u64::MAX);

#[derive(Clone, Copy, Debug)]
pub(super) enum Step {
    Range(Range),
    Exception {
        flags: BranchFlags,
        resume: Option<u64>,
    },
    ExceptionReturn,
    Transaction(Transaction),
    /// The next range does not follow from the last.
    Break,
    /// With its offset among the source's bytes.
    Gap(Gap, u64),
    /// The recording lacks trace here.
    Loss,
    /// Instructions ran by a path that the trace leaves out.
    Unknown,
    End,
}

/// Runs are merged in this order: by moment, and then by the trace's own clock.
pub(super) type Key = (Moment, u64);

/// Steps of one thread, with no timestamp among them.
#[derive(Clone, Debug)]
pub(super) struct Run {
    /// No step is later than this.
    pub key: Key,
    /// The best guess at when they began and ended.
    pub during: ops::Range<Moment>,
    pub pid: u32,
    pub tid: u32,
    pub epoch: usize,
    pub steps: usize,
}

pub(super) struct Lane<'a> {
    /// The fragments that have not been begun.
    ahead: &'a [Fragment],
    current: Option<(&'a Fragment, Reader)>,
    /// It is large, and a recording may have thousands of lanes.
    decoder: Option<Box<Decoder>>,
    client: Client<'a>,
}

struct Client<'a> {
    plan: &'a Plan,
    dsos: &'a Dsos,
    source: &'a Source,
    /// Those of the runs, and after them those of the run that is open.
    steps: Vec<Step>,
    /// How many of them have been handed on.
    taken: usize,
    runs: VecDeque<Run>,
    /// How many of `runs` have their times.
    dated: usize,
    open: Run,
    /// Nothing that is still to be decoded is earlier than this, or later than `limit`.
    now: Moment,
    limit: Moment,
    /// Whether the trace names its threads.
    has_thread_ids: bool,
    /// The epochs that processes are known to have reached.
    reached: FxHashMap<u32, usize>,
    /// The fragments in which a process's code changed, at a point that the trace does not tell.
    doubts: u64,
}

impl<'a> Lane<'a> {
    pub fn new(plan: &'a Plan, dsos: &'a Dsos, source: &'a Source) -> Self {
        let open = Run {
            key: (0, 0),
            during: 0..0,
            pid: NO_ID,
            tid: NO_ID,
            epoch: 0,
            steps: 0,
        };
        Self {
            ahead: &source.fragments,
            current: None,
            decoder: None,
            client: Client {
                plan,
                dsos,
                source,
                steps: Vec::new(),
                taken: 0,
                runs: VecDeque::new(),
                dated: 0,
                open,
                now: 0,
                limit: 0,
                has_thread_ids: false,
                reached: FxHashMap::default(),
                doubts: 0,
            },
        }
    }

    /// That of the next run, or until that is decoded, an earlier one. `None` at the end.
    pub fn key(&self) -> Option<Key> {
        let client = &self.client;
        match (client.dated, &self.current, self.ahead.first()) {
            (1.., ..) => Some(client.runs[0].key),
            (_, Some(_), _) => Some((client.now, 0)),
            (_, _, next) => next.map(|it| (client.now.max(client.start_of(it)), 0)),
        }
    }

    pub fn doubts(&self) -> u64 {
        self.client.doubts
    }

    /// The next run, whose steps go to `steps`. `None` if there was none ready, in which case
    /// some more has been decoded.
    pub fn next(&mut self, steps: &mut Vec<Step>) -> Result<Option<Run>, Error> {
        if self.client.dated == 0 {
            self.decode()?;
            return Ok(None);
        }
        let client = &mut self.client;
        client.dated -= 1;
        Ok(client.runs.pop_front().inspect(|run| {
            steps.extend_from_slice(&client.steps[client.taken..][..run.steps]);
            client.taken += run.steps;
        }))
    }

    fn decode(&mut self) -> Result<(), Error> {
        let (unit, client) = (self.client.source.unit, &mut self.client);
        client.steps.drain(..std::mem::take(&mut client.taken));
        let decoder = (self.decoder).get_or_insert_with(|| Box::new(Decoder::new(&unit.config)));
        let (fragment, reader) = match &mut self.current {
            Some(current) => current,
            absent => {
                let Some(fragment) = self.ahead.split_off_first() else {
                    return Ok(());
                };
                client.begin(fragment);
                absent.insert((fragment, Reader::new(fragment, unit.config.trace_id())))
            }
        };
        reader.read(fragment, STRIDE, |bytes| match bytes {
            Some(bytes) => decoder.feed(bytes, client),
            None => {
                decoder.finish(client);
                decoder.reset();
                client.push(Step::Break);
            }
        })?;
        if reader.remaining() > 0 {
            client.pause(reader.remaining());
        } else if let Some(next) = self.ahead.first().filter(|it| it.continues) {
            reader.extend(next);
            (*fragment, self.ahead) = (next, &self.ahead[1..]);
        } else {
            decoder.finish(client);
            decoder.reset();
            client.end(fragment, self.ahead.is_empty());
            self.current = None;
            self.decoder.take_if(|_| self.ahead.is_empty());
        }
        Ok(())
    }
}

impl Client<'_> {
    /// A buffer that several CPUs share only tells when its own CPU began.
    fn start_of(&self, fragment: &Fragment) -> Moment {
        match fragment.ring == self.source.ring {
            true => fragment.occasion.during.start,
            false => 0,
        }
    }

    fn begin(&mut self, fragment: &Fragment) {
        self.now = self.now.max(self.start_of(fragment));
        self.limit = fragment.occasion.during.end.max(self.now);
        self.open.during = self.now..self.now;
        let occasion = &fragment.occasion;
        let announced = (occasion.first_tid.or(occasion.last_tid))
            .filter(|_| fragment.ring == self.source.ring);
        let tid = match self.source.ring {
            Ring::Thread(tid) => tid,
            Ring::Cpu(cpu) => {
                (announced.or_else(|| self.plan.survey.thread_on(cpu, self.now))).unwrap_or(NO_ID)
            }
        };
        self.enter(tid);
    }

    /// Goes on in a thread, in the epoch that its process has reached by now.
    fn enter(&mut self, tid: u32) {
        let history = &self.plan.survey.history;
        let pid = history.process_of(tid);
        let reached = self.reached.get(&pid).copied().unwrap_or(0);
        let epoch = history.at(pid, self.now).max(reached);
        if (tid, epoch) != (self.open.tid, self.open.epoch) {
            self.close_run();
            (self.open.pid, self.open.tid, self.open.epoch) = (pid, tid, epoch);
        }
    }

    #[inline]
    fn push(&mut self, step: Step) {
        self.steps.push(step);
        self.open.steps += 1;
    }

    fn close_run(&mut self) {
        if self.open.steps > 0 {
            self.runs.push_back(self.open.clone());
            self.open.steps = 0;
        }
    }

    /// Dates the steps so far: none is later than `latest`, and they are thought to end at `end`.
    fn date(&mut self, latest: Moment, end: Moment) {
        self.close_run();
        let start = self.open.during.end;
        let length = end.saturating_sub(start);
        let total: usize = self.runs.range(self.dated..).map(|run| run.steps).sum();
        let (epochs, mut done) = (&self.plan.survey.history.epochs, 0);
        let after =
            |done: usize| start + (u128::from(length) * done as u128 / total as u128) as u64;
        for run in self.runs.range_mut(self.dated..) {
            // Whoever reads an injected file finds the mappings by the time.
            run.key.0 = latest.min(epochs[run.epoch].end);
            run.during = after(done)..after(done + run.steps);
            done += run.steps;
        }
        (self.dated, self.open.during.end) = (self.runs.len(), start + length);
    }

    /// After a stride of a fragment that has `remaining` bytes.
    fn pause(&mut self, remaining: u64) {
        if self.plan.conversion_for(&self.source.unit).is_none() {
            let (start, share) = (self.open.during.end, 1 + remaining / STRIDE as u64);
            self.date(self.limit, start + self.limit.saturating_sub(start) / share);
        } else if self.steps.len() > MOST_UNDATED {
            self.date(self.now, self.now);
        }
    }

    fn end(&mut self, fragment: &Fragment, is_last: bool) {
        if fragment.is_incomplete() {
            self.push(Step::Loss);
        }
        self.push(if is_last { Step::End } else { Step::Break });
        let epochs = &self.plan.survey.history.epochs;
        let epoch = &epochs[self.open.epoch];
        let may_have_changed = epoch.end < self.limit && !epoch.user.is_empty();
        self.doubts += u64::from(may_have_changed);
        self.now = self.limit;
        self.date(self.limit, self.limit);
    }

    fn timestamp(&mut self, counter: u64) {
        let plan = self.plan;
        let Some(conversion) = plan.conversion_for(&self.source.unit) else {
            // It still tells the order of the CPUs that share a buffer.
            if !plan.options.ignores_timestamps && self.plan.sources.len() > 1 {
                self.close_run();
                self.open.key.1 = counter;
            }
            return;
        };
        self.now = conversion.time(counter).clamp(self.now, self.limit);
        self.date(self.now, self.now);
        let switched = match self.source.ring {
            Ring::Cpu(cpu) if !self.has_thread_ids => plan.survey.thread_on(cpu, self.now),
            _ => None,
        };
        self.enter(switched.unwrap_or(self.open.tid));
    }
}

impl Code for Client<'_> {
    fn space(&mut self, context: &Context) -> Space {
        match context.exception_level {
            Some(1..) => KERNEL,
            _ => Space(self.open.epoch as u64),
        }
    }

    /// Code that only a later epoch has shows that the process has reached that one.
    fn bytes(&mut self, _: Space, address: u64) -> Option<&[u8]> {
        let (plan, mut epoch) = (self.plan, self.open.epoch);
        let epochs = &plan.survey.history.epochs;
        loop {
            if let Some(code) = plan.memory(self.dsos, epoch).code(address) {
                if epoch != self.open.epoch {
                    self.reached.insert(self.open.pid, epoch);
                    self.enter(self.open.tid);
                }
                return Some(code);
            }
            epoch = epochs[epoch]
                .next
                .filter(|&next| epochs[next].start <= self.limit)?;
        }
    }
}

impl Sink for Client<'_> {
    #[inline]
    fn range(&mut self, range: Range) {
        self.push(Step::Range(range));
    }

    fn event(&mut self, offset: u64, event: Event) {
        let unit = &self.source.unit;
        match event {
            Event::Context(context) => {
                // A ring of one thread holds no other, and a kernel may leave the register at 0.
                let named = unit
                    .thread_in(&context)
                    .filter(|_| matches!(self.source.ring, Ring::Cpu(_)));
                self.has_thread_ids |= named.is_some_and(|tid| tid != 0);
                if let Some(tid) = named.filter(|_| self.has_thread_ids) {
                    self.enter(tid);
                }
            }
            Event::Timestamp(counter) => self.timestamp(counter),
            Event::TraceOn => self.push(Step::Break),
            Event::Exception {
                number,
                return_address,
                ..
            } => self.push(Step::Exception {
                flags: unit.exception(number),
                resume: return_address,
            }),
            Event::ExceptionReturn => self.push(Step::ExceptionReturn),
            Event::Transaction(step) => self.push(Step::Transaction(step)),
            Event::UnknownPath { .. } => self.push(Step::Unknown),
            Event::Gap(gap) => self.push(Step::Gap(gap, offset)),
            _ => {}
        }
    }
}
