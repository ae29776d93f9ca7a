//! A recording's trace as plain streams of bytes with their code, for `decode`.

use std::num::NonZeroUsize;
use std::sync::{Mutex, PoisonError};

use corescope_trace::parallel::{End, Intake};
use corescope_trace::{Code, Config, Context, Event, Space};
use rustc_hash::FxHashSet;

use super::Plan;
use super::fragments::{Fragment, Ring};
use super::gaps::lack;
use super::sources::{Reader, Source};
use super::tracker::{GUEST, Tracker};
use crate::dso::{DsoId, Dsos};
use crate::error::Error;
use crate::recording::Recording;

const STRIDE: usize = 64 << 10;

pub struct Streams<'a> {
    plan: &'a Plan,
    dsos: &'a Dsos,
    /// The epoch of the only program that the recording has code for, if there is just one.
    sole_epoch: Option<usize>,
    missing: Mutex<FxHashSet<DsoId>>,
}

/// The code of one stream. Unless the recording has only one program, it has to see the
/// stream's events once and in order.
#[derive(Clone)]
pub struct StreamCode<'a> {
    streams: &'a Streams<'a>,
    tracker: Tracker<'a>,
    /// The fragments that have not been begun, and the offset of the first of them.
    ahead: (&'a [Fragment], u64),
}

impl Recording {
    /// `None` before [`decode_trace`](Self::decode_trace).
    pub fn streams(&self) -> Option<Streams<'_>> {
        let plan = self.trace.as_ref()?;
        let epochs = plan.survey.history.epochs.iter().enumerate();
        let mut with_code = epochs.filter(|(_, it)| !it.user.is_empty()).map(|it| it.0);
        let first = with_code.next().unwrap_or(0);
        Some(Streams {
            sole_epoch: with_code.next().is_none().then_some(first),
            missing: Mutex::default(),
            dsos: &self.dsos,
            plan,
        })
    }
}

impl Streams<'_> {
    /// Each one's buffer, settings and code.
    pub fn iter(&self) -> impl Iterator<Item = (String, Config, StreamCode<'_>)> {
        self.plan.sources.iter().map(|source| {
            let name = match source.ring {
                Ring::Cpu(cpu) => format!("cpu{cpu}"),
                Ring::Thread(tid) => format!("thread{}", tid as i32),
            };
            let code = StreamCode {
                tracker: Tracker::new(self.plan, self.dsos, source),
                ahead: (&source.fragments, 0),
                streams: self,
            };
            (name, source.unit.config, code)
        })
    }

    /// How many of `wanted` threads can share the work.
    pub fn threads(&self, wanted: NonZeroUsize) -> NonZeroUsize {
        self.sole_epoch.map_or(NonZeroUsize::MIN, |_| wanted)
    }

    pub fn read(&self, intake: &mut dyn Intake) -> Result<(), Error> {
        let mut sources = self.plan.sources.iter().enumerate();
        sources
            .try_for_each(|(at, source)| read_source(at, source, self.sole_epoch.is_none(), intake))
    }

    /// Ask last, as decoding finds the missing code.
    pub fn warnings(&self) -> Vec<String> {
        let missing = self.missing.lock().unwrap_or_else(PoisonError::into_inner);
        let mut lacks: Vec<_> = missing
            .iter()
            .map(|&dso| format!("the trace has gaps for want of {}", lack(dso, self.dsos)))
            .collect();
        lacks.sort();
        [
            self.plan.survey.notes.clone(),
            self.plan.losses.clone(),
            lacks,
        ]
        .concat()
    }
}

/// With `marks_fragments`, each fragment starts a chunk, as its code may differ from the last one's.
fn read_source(
    at: usize,
    source: &Source,
    marks_fragments: bool,
    intake: &mut dyn Intake,
) -> Result<(), Error> {
    let mut ahead = &source.fragments[..];
    for span in source.fragments.chunk_by(|_, next| next.continues) {
        ahead = &ahead[span.len()..];
        let mut reader = Reader::new(&span[0], &source.unit);
        for fragment in span {
            reader.extend(fragment);
            if marks_fragments && fragment.continues && !source.unit.is_coresight() {
                intake.interrupt(at, End::More);
            }
            while reader.remaining() > 0 && !intake.is_closed() {
                reader.read(fragment, STRIDE, |bytes| match bytes {
                    Some(bytes) => intake.bytes(at, bytes),
                    None => intake.interrupt(at, End::Loss),
                })?;
            }
        }
        let ending = source.ending(&span[span.len() - 1], ahead);
        intake.interrupt(at, ending.loss.map_or(End::Stop, |_| End::Loss));
    }
    Ok(())
}

impl StreamCode<'_> {
    /// The next bytes are at this offset in the stream.
    pub fn seek(&mut self, offset: u64) {
        while let ([next, rest @ ..], start) = self.ahead
            && start <= offset
        {
            if !next.continues || !(next.is_padding || self.tracker.source.unit.is_coresight()) {
                self.tracker.begin(next);
            }
            self.ahead = (rest, start + next.own_bytes);
        }
    }

    pub fn observe(&mut self, event: &Event) {
        self.tracker.observe(event);
    }
}

impl Code for StreamCode<'_> {
    fn space(&mut self, context: &Context) -> Space {
        match self.streams.sole_epoch {
            Some(_) if !self.tracker.is_in_guest => Space(0),
            _ => self.tracker.space(context),
        }
    }

    fn bytes(&mut self, space: Space, address: u64) -> Option<&[u8]> {
        if space == GUEST {
            return None;
        }
        let Streams {
            plan,
            dsos,
            sole_epoch,
            missing,
        } = self.streams;
        let code = match *sole_epoch {
            Some(epoch) => plan.memory(dsos, epoch).code(address),
            None => self.tracker.code(address),
        };
        let memory = plan.memory(dsos, sole_epoch.unwrap_or(self.tracker.owner.epoch));
        if code.is_none() {
            let mut missing = missing.lock().unwrap_or_else(PoisonError::into_inner);
            missing.insert(memory.frame(address).dso);
        }
        code
    }

    fn is_traced(&mut self, _: Space, address: u64) -> bool {
        let epoch = self.streams.sole_epoch.unwrap_or(self.tracker.owner.epoch);
        self.tracker.is_traced(epoch, address)
    }
}
