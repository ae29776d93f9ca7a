//! Hardware trace as ordinary samples.
//!
//! A first pass finds the trace and each process's code. In the second, each source is decoded a
//! little ahead into steps, and the steps become samples among the file's own records, in order.

mod call_stack;
mod calls;
mod coresight;
mod events;
mod flags;
mod flow;
mod fragments;
mod gaps;
mod history;
mod lane;
mod last_branches;
mod memory;
mod merge;
mod moment;
mod options;
mod scene;
mod schedule;
mod sources;
mod streams;
mod survey;
mod tracker;

use std::num::NonZeroUsize;
use std::ops::Range;
use std::sync::Arc;

use corescope_perfdata::auxtrace::{Clock, CoreSight, Info, Kind};
use corescope_perfdata::{Header, Held, Notes, Records};

pub(crate) use calls::{TracedCall, TracedCalls};
pub use flags::{BranchFlags, Traced};
pub use options::ItraceOptions;
pub use streams::{StreamCode, Streams};

use crate::dso::Dsos;
use crate::error::Error;
use crate::pipeline::Observed;
use crate::recording::Recording;
use crate::space::Space;
use coresight::{TraceUnit, Units};
use events::{Outlet, Synthesised};
use memory::Memory;
use merge::Merger;
use moment::{Moment, Moments};
use schedule::{Schedule, Stretch};
use sources::Source;
use survey::Survey;

const STRETCHES_AHEAD: usize = 8;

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

/// All that the second pass needs.
pub(crate) struct Plan {
    /// The header without the synthesised events.
    recorded: Header,
    options: ItraceOptions,
    purpose: Purpose,
    events: Synthesised,
    survey: Survey,
    sources: Vec<Source>,
    kernel_start: u64,
    /// Sentences on trace that cannot be decoded at all, and on the samples that are made.
    losses: Vec<String>,
    caveats: Vec<String>,
}

/// What a pass over the records found besides them.
#[derive(Default)]
pub(crate) struct Findings {
    pub notes: Notes,
    pub warnings: Vec<String>,
    pub calls: TracedCalls,
}

impl Plan {
    fn conversion_for(&self, unit: &TraceUnit) -> Option<Clock> {
        let is_usable =
            unit.has_timestamps && self.survey.is_timed && !self.options.ignores_timestamps;
        let conversion = match self.options.timestamps_are_nanoseconds {
            true => {
                let mut identity = Clock::default();
                identity.mult = 1;
                Some(identity)
            }
            false => self.survey.conversion.filter(|_| unit.has_kernel_counter),
        };
        conversion.filter(|_| is_usable)
    }

    fn memory<'a>(&'a self, dsos: &'a Dsos, epoch: usize) -> Memory<'a> {
        let history = &self.survey.history;
        Memory {
            user: &history.epochs[epoch].user,
            kernel: &history.kernel,
            kernel_start: self.kernel_start,
            dsos,
        }
    }

    fn follows_calls(&self) -> bool {
        self.options.stack_depth.is_some()
            || self.purpose == Purpose::Timeline
            || self.purpose == Purpose::Analysis && self.options.has_branches()
    }

    fn explain(&mut self, unclaimed_bytes: u64) {
        let mut say = Vec::new();
        let missing_bytes = self.survey.missing_bytes;
        if missing_bytes > 0 {
            say.push(format!(
                "{missing_bytes} bytes of trace were announced, but are not in the file"
            ));
        }
        if unclaimed_bytes > 0 {
            say.push(format!("{unclaimed_bytes} bytes of trace are from trace units that the recording does not describe"));
        }
        self.losses = std::mem::take(&mut say);
        if let Some(period) = self
            .options
            .period
            .filter(|_| self.options.is_period_a_time)
        {
            say.push(format!("CoreSight trace is sampled by instructions, not by time: as in perf, once in {period}"));
        }
        let is_precise = |source: &Source| self.conversion_for(&source.unit).is_some();
        let is_timeline = self.purpose == Purpose::Timeline;
        say.extend(
            match (self.survey.is_timed, self.sources.iter().all(is_precise), is_timeline) {
                (true, true, true) => Some("the times of calls are estimates between the trace's timestamps"),
                (true, false, true) => Some("the trace has no timestamps on the kernel's clock, so calls are spread evenly over the time of their buffer"),
                (true, false, false) => Some("the trace has no timestamps on the kernel's clock, so a sample has the time at which its buffer ended"),
                (false, _, true) => Some("the recording has no times, so the timeline counts instructions"),
                _ => None,
            }
            .map(String::from),
        );
        self.caveats = say;
    }
}

impl Recording {
    /// Whether it has trace of a kind that can be decoded.
    pub fn has_decodable_trace(&self) -> bool {
        (self.header.trace_info.as_ref()).is_some_and(|info| info.kind == Kind::CS_ETM)
    }

    /// Fails unless it has.
    pub fn expect_trace(&self) -> Result<&Info, Error> {
        let reason = match &self.header.trace_info {
            Some(info) if self.has_decodable_trace() => return Ok(info),
            Some(info) => format!(
                "the recording's hardware trace is {}, and only CoreSight's can be decoded",
                info.kind.name().unwrap_or("of an unknown kind")
            ),
            None => "the recording has no hardware trace; record one with -e cs_etm//".into(),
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
        let settings = CoreSight::parse(self.expect_trace()?)
            .map_err(|error| Error::Usage(error.to_string()))?;
        let survey = Survey::take(self, records.duplicate()?)?;
        let (sources, unclaimed_bytes) =
            sources::find(&survey.fragments, &Units::new(&settings, &survey))?;
        let recorded = self.header.clone();
        let mut attrs = recorded.events.iter().map(|event| &event.attr);
        let traced = attrs.find(|attr| attr.kind == settings.pmu_type);
        let traced = traced.unwrap_or(&recorded.events[0].attr);
        let has_times = survey.is_timed || purpose == Purpose::Timeline;
        let mut plan = Plan {
            events: Synthesised::add_to(&mut self.header, traced, &options, purpose, has_times),
            kernel_start: memory::kernel_start(&survey.history.kernel),
            losses: Vec::new(),
            caveats: Vec::new(),
            recorded,
            options,
            purpose,
            survey,
            sources,
        };
        plan.explain(unclaimed_bytes);
        self.trace = Some(plan);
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
        Traced::decode(observed.sample).filter(|_| self.is_synthesised(observed.event))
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
        let mut schedule = Schedule::new(plan, &self.dsos);
        let mut findings = match threads.get() {
            1 => self.merge(plan, records, &mut schedule, window, &mut visit),
            _ => std::thread::scope(|scope| {
                let (sender, receiver) = crossbeam_channel::bounded(STRETCHES_AHEAD);
                let schedule = &mut schedule;
                scope.spawn(move || schedule.all(|stretch| sender.send(stretch).is_ok()));
                self.merge(plan, records, &mut receiver.into_iter(), window, &mut visit)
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
        window: Range<u64>,
        visit: &'a mut Visit<'a>,
    ) -> Result<Findings, Error> {
        let outlet = Outlet::new(&self.header, plan.options.skip, visit);
        let mut merger = Merger::new(plan, &self.dsos, stretches, outlet, window);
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
