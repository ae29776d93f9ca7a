//! Hardware trace as ordinary samples.
//!
//! A first pass finds the trace and each process's code. In the second, each source is decoded a
//! little ahead into steps, and the steps become samples among the file's own records, in order.

mod address_filters;
mod call_stack;
mod calls;
mod coresight;
mod events;
mod flags;
mod flow;
mod fragments;
mod gaps;
mod hardware;
mod history;
mod lane;
mod last_branches;
mod memory;
mod merge;
mod moment;
mod notes;
mod options;
mod outlet;
mod pebs;
mod plan;
mod runs;
mod sampling;
mod scene;
mod schedule;
mod sources;
mod spe;
mod step;
mod streams;
mod survey;
mod tracker;
mod unit;

use std::num::NonZeroUsize;
use std::ops::Range;
use std::sync::Arc;

use corescope_perfdata::auxtrace::{Clock, Info, Synth};
use corescope_perfdata::{Header, Held, Notes, Records};

pub(crate) use calls::{TracedCall, TracedCalls};
pub use flags::{BranchFlags, Traced};
pub use hardware::TraceKind;
pub use options::ItraceOptions;
pub(crate) use plan::Plan;
pub use streams::{StreamCode, Streams};

use crate::error::Error;
use crate::pipeline::Observed;
use crate::recording::Recording;
use crate::space::Space;
use merge::Merger;
use moment::{Moment, Moments};
use outlet::Outlet;
use schedule::Schedule;
use step::Stretch;

const STRETCHES_AHEAD: usize = 4;

/// Takes a record. One that was made from trace comes with the mappings of its addresses.
pub(crate) type Visit<'a> = dyn FnMut(Held<'_>, Option<&Arc<Space>>) -> Result<(), Error> + 'a;

/// What the samples are for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Analysis,
    /// An analysis that also keeps the calls, and gives everything a time of its own.
    Timeline,
    /// To be stored, with the fields that perf knows and no others.
    File,
}

/// What a pass over the records found besides them.
#[derive(Default)]
pub(crate) struct Findings {
    pub notes: Notes,
    pub warnings: Vec<String>,
    pub calls: TracedCalls,
}

/// How often the trace's clock ticks in so many nanoseconds.
fn ticks_in(nanoseconds: u64, clock: &Clock) -> u64 {
    let ticks = (u128::from(nanoseconds) << (clock.shift & 63)).checked_div(clock.mult.into());
    ticks.map_or(0, |it| it.try_into().unwrap_or(u64::MAX))
}

impl Recording {
    /// The kind of its trace, if it has one that can be decoded.
    pub fn trace_kind(&self) -> Option<TraceKind> {
        TraceKind::of(self.header.trace_info.as_ref()?)
    }

    /// Fails unless it has.
    pub fn expect_trace(&self) -> Result<(TraceKind, &Info), Error> {
        let reason = match (self.trace_kind(), &self.header.trace_info) {
            (Some(kind), Some(info)) => return Ok((kind, info)),
            (_, Some(info)) => format!(
                "the recording's hardware trace is {}, and only CoreSight, Intel PT and Arm SPE can be decoded",
                info.kind.name().unwrap_or("of an unknown kind")
            ),
            _ => "the recording has no hardware trace; record one with -e cs_etm//, intel_pt// or arm_spe//".into(),
        };
        Err(Error::Usage(reason))
    }

    /// Adds the events that the trace gives, whose samples every later pass then has.
    pub fn decode_trace(
        &mut self,
        records: &mut Records,
        options: ItraceOptions,
        purpose: Purpose,
    ) -> Result<(), Error> {
        self.trace = Some(Plan::make(self, records, options, purpose)?);
        Ok(())
    }

    /// The header that the file's own records go by.
    pub fn recorded_header(&self) -> &Header {
        self.trace
            .as_ref()
            .map_or(&self.header, |plan| &plan.recorded)
    }

    /// Whether the samples of the event at `index` are made from trace.
    pub fn is_synthesised(&self, index: usize) -> bool {
        index >= self.recorded_header().events.len()
    }

    /// Whether a timeline's times are numbers of instructions.
    pub fn is_timed_by_instructions(&self) -> bool {
        (self.trace.as_ref())
            .is_some_and(|plan| plan.purpose == Purpose::Timeline && !plan.survey.is_timed)
    }

    #[inline]
    pub fn traced(&self, observed: &Observed<'_>) -> Option<Traced> {
        let is_synth = || self.header.events[observed.event].attr.kind == Synth::TYPE;
        Traced::decode(observed.sample)
            .filter(|_| self.is_synthesised(observed.event) && !is_synth())
    }

    /// Gives `visit` the file's records in order, with those that its trace turns into.
    /// A timeline keeps the calls within `window`.
    #[inline]
    pub(crate) fn in_order(
        &self,
        records: Records,
        window: Range<u64>,
        threads: NonZeroUsize,
        mut visit: impl FnMut(Held<'_>, Option<&Arc<Space>>) -> Result<(), Error>,
    ) -> Result<Findings, Error> {
        let Some(plan) = &self.trace else {
            let notes = records.in_order(&self.header, |held| visit(held, None))?;
            return Ok(Findings {
                notes,
                ..Findings::default()
            });
        };
        let (spares, played) = crossbeam_channel::unbounded();
        let mut schedule = Schedule::new(plan, &self.dsos, played, threads.get() > 1);
        let mut findings = match threads.get() {
            1 => self.merge(plan, records, &mut schedule, spares, window, &mut visit),
            _ => std::thread::scope(|scope| {
                let (sender, receiver) = crossbeam_channel::bounded(STRETCHES_AHEAD);
                let schedule = &mut schedule;
                scope.spawn(move || schedule.all(|stretch| sender.send(stretch).is_ok()));
                self.merge(
                    plan,
                    records,
                    &mut receiver.into_iter(),
                    spares,
                    window,
                    &mut visit,
                )
            }),
        }?;
        findings.warnings.extend(schedule.doubts().warnings());
        Ok(findings)
    }

    fn merge<'a>(
        &'a self,
        plan: &'a Plan,
        records: Records,
        stretches: &'a mut dyn Iterator<Item = Result<Stretch, Error>>,
        spares: crossbeam_channel::Sender<Stretch>,
        window: Range<u64>,
        visit: &'a mut Visit<'a>,
    ) -> Result<Findings, Error> {
        let outlet = Outlet::new(&self.header, plan.options.skip, visit);
        let mut merger = Merger::new(plan, &self.dsos, stretches, spares, outlet, window);
        let mut moments = Moments::new(plan.survey.is_timed);
        let notes = records.in_order(&plan.recorded, |held| {
            merger.run_until(moments.of(&held))?;
            merger.outlet.pass(Some(held))
        })?;
        merger.run_until(Moment::MAX)?;
        merger.outlet.pass(None)?;
        merger.finish(&self.names);
        let mut warnings = [&plan.losses[..], &plan.caveats].concat();
        warnings.extend(merger.gaps.warnings(&self.dsos));
        warnings.extend(merger.calls.warning());
        Ok(Findings {
            notes,
            warnings,
            calls: merger.calls,
        })
    }
}
