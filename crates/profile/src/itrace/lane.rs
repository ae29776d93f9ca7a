//! Decodes one source a little ahead, into runs of steps that can be merged with other sources'.

use std::collections::VecDeque;
use std::ops;

use corescope_trace::{Code, Context, Decoder, Event, Gap, Range, Sink, Space, Transaction};

use super::Moment;
use super::Plan;
use super::flags::BranchFlags;
use super::fragments::Fragment;
use super::gaps::Doubts;
use super::sources::{Reader, Source};
use super::tracker::{Owner, Tracker};
use crate::dso::Dsos;
use crate::error::Error;

/// The bytes of a fragment that are decoded at once.
const STRIDE: usize = 2048;
/// How many steps may wait for what comes after them to bound their time.
const MOST_UNDATED: usize = 1 << 19;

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
    pub owner: Owner,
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
    tracker: Tracker<'a>,
    /// Whether timestamps are times.
    is_precise: bool,
    /// Those of the runs, and after them those of the run that is open.
    steps: Vec<Step>,
    /// How many of them have been handed on.
    taken: usize,
    runs: VecDeque<Run>,
    /// How many of `runs` have their times.
    dated: usize,
    open: Run,
    /// Whether the fragment has had a range of user space.
    has_user_code: bool,
    doubts: Doubts,
}

impl<'a> Lane<'a> {
    pub fn new(plan: &'a Plan, dsos: &'a Dsos, source: &'a Source) -> Self {
        let tracker = Tracker::new(plan, dsos, source);
        let open = Run {
            key: (0, 0),
            during: 0..0,
            owner: tracker.owner,
            steps: 0,
        };
        Self {
            ahead: &source.fragments,
            current: None,
            decoder: None,
            client: Client {
                is_precise: plan.conversion_for(&source.unit).is_some(),
                steps: Vec::new(),
                taken: 0,
                runs: VecDeque::new(),
                dated: 0,
                has_user_code: false,
                doubts: Doubts::default(),
                tracker,
                open,
            },
        }
    }

    /// That of the next run, or until that is decoded, an earlier one. `None` at the end.
    pub fn key(&self) -> Option<Key> {
        let client = &self.client;
        match (client.dated, &self.current, self.ahead.first()) {
            (1.., ..) => Some(client.runs[0].key),
            (_, Some(_), _) => Some((client.tracker.now, 0)),
            (_, _, next) => next.map(|it| (client.tracker.start_of(it).0, 0)),
        }
    }

    pub fn doubts(&self) -> Doubts {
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
        let (unit, client) = (self.client.tracker.source.unit, &mut self.client);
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
            None => decoder.interrupt(client),
        })?;
        if reader.remaining() > 0 {
            client.pause(reader.remaining());
        } else if let Some(next) = self.ahead.first().filter(|it| it.continues) {
            reader.extend(next);
            (*fragment, self.ahead) = (next, &self.ahead[1..]);
        } else {
            decoder.finish(client);
            client.end(fragment, self.ahead.iter().all(|it| it.is_padding));
            self.current = None;
            self.decoder.take_if(|_| self.ahead.is_empty());
        }
        Ok(())
    }
}

impl Client<'_> {
    fn begin(&mut self, fragment: &Fragment) {
        self.tracker.begin(fragment);
        self.has_user_code = false;
        self.open.during = self.tracker.now..self.tracker.now;
        self.follow_owner();
    }

    fn follow_owner(&mut self) {
        if self.open.owner != self.tracker.owner {
            self.close_run();
            self.open.owner = self.tracker.owner;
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
        let (epochs, mut done) = (&self.tracker.plan.survey.history.epochs, 0);
        let after =
            |done: usize| start + (u128::from(length) * done as u128 / total as u128) as u64;
        for run in self.runs.range_mut(self.dated..) {
            // Whoever reads an injected file finds the mappings by the time.
            run.key.0 = latest.min(epochs[run.owner.epoch].end);
            run.during = after(done)..after(done + run.steps);
            done += run.steps;
        }
        let mut bound = latest;
        for run in self.runs.range_mut(self.dated..).rev() {
            bound = bound.min(run.key.0);
            run.key.0 = bound;
        }
        (self.dated, self.open.during.end) = (self.runs.len(), start + length);
    }

    /// After a stride of a fragment that has `remaining` bytes.
    fn pause(&mut self, remaining: u64) {
        let Tracker {
            plan, now, limit, ..
        } = self.tracker;
        let may_wait = self.steps.len() <= MOST_UNDATED;
        match self.is_precise {
            true if may_wait => {}
            true => self.date(now, now),
            // A later run may turn out to be from before an `exec`, and then so are these.
            false if may_wait && plan.survey.history.has_turn(now..limit) => {}
            false => {
                let (start, share) = (self.open.during.end, 1 + remaining / STRIDE as u64);
                self.date(limit, start + limit.saturating_sub(start) / share);
            }
        }
    }

    fn end(&mut self, fragment: &Fragment, is_last: bool) {
        if fragment.is_incomplete() {
            self.push(Step::Loss);
        }
        self.push(if is_last { Step::End } else { Step::Break });
        if self.has_user_code {
            self.doubts.of_code += u64::from(self.tracker.is_code_in_doubt());
            self.doubts.of_threads +=
                u64::from(!self.is_precise && self.tracker.is_thread_in_doubt());
        }
        self.date(self.tracker.limit, self.tracker.limit);
    }

    fn timestamp(&mut self, counter: u64) {
        let Tracker { plan, now, .. } = self.tracker;
        if self.is_precise {
            self.date(now, now);
        } else if !plan.options.ignores_timestamps && plan.sources.len() > 1 {
            // It still tells the order of the CPUs that share a buffer.
            self.close_run();
            self.open.key.1 = counter;
        }
    }
}

impl Code for Client<'_> {
    fn space(&mut self, context: &Context) -> Space {
        self.tracker.space(context)
    }

    fn bytes(&mut self, _: Space, address: u64) -> Option<&[u8]> {
        let code = self.tracker.code(address);
        self.follow_owner();
        code
    }
}

impl Sink for Client<'_> {
    #[inline]
    fn range(&mut self, range: Range) {
        self.has_user_code |= range.start < self.tracker.plan.kernel_start;
        self.push(Step::Range(range));
    }

    fn event(&mut self, offset: u64, event: Event) {
        self.tracker.observe(&event);
        match event {
            Event::Timestamp(counter) => self.timestamp(counter),
            Event::TraceOn => self.push(Step::Break),
            Event::Exception {
                number,
                return_address,
                ..
            } => self.push(Step::Exception {
                flags: self.tracker.source.unit.exception(number),
                resume: return_address,
            }),
            Event::ExceptionReturn => self.push(Step::ExceptionReturn),
            Event::Transaction(step) => self.push(Step::Transaction(step)),
            Event::UnknownPath { .. } => self.push(Step::Unknown),
            Event::Gap(gap) => self.push(Step::Gap(gap, offset)),
            _ => {}
        }
        self.follow_owner();
    }
}
