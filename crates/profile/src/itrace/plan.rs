//! What the first pass over a recording with trace leaves for the second.

use corescope_perfdata::auxtrace::{Clock, SpanFlags};
use corescope_perfdata::{AttrFlags, Header, Records, SampleType};

use super::address_filters::AddressFilters;
use super::events::{Maker, Synthesised};
use super::fragments::Ring;
use super::hardware::{Hardware, TraceKind, has_branches};
use super::memory::{self, Memory};
use super::options::{ItraceOptions, Unit};
use super::sampling::Period;
use super::sources::Source;
use super::spe::Cores;
use super::survey::Survey;
use super::unit::TraceUnit;
use super::{Purpose, ticks_in};
use crate::dso::Dsos;
use crate::error::Error;
use crate::recording::Recording;

/// In instructions, or for Intel PT in nanoseconds.
const DEFAULT_PERIOD: u64 = 100_000;

pub(crate) struct Plan {
    /// The header without the synthesised events.
    pub(super) recorded: Header,
    pub(super) options: ItraceOptions,
    pub(super) purpose: Purpose,
    kind: TraceKind,
    hardware: Hardware,
    pub(super) filters: AddressFilters,
    pub(super) cores: Cores,
    pub(super) period: Option<Period>,
    pub(super) events: Synthesised,
    pub(super) survey: Survey,
    pub(super) sources: Vec<Source>,
    pub(super) kernel_start: u64,
    /// Sentences on trace that cannot be decoded at all, and on the samples that are made.
    pub(super) losses: Vec<String>,
    pub(super) caveats: Vec<String>,
}

impl Plan {
    /// Adds the events that the trace gives to the recording's header.
    pub(super) fn make(
        recording: &mut Recording,
        records: &mut Records,
        options: ItraceOptions,
        purpose: Purpose,
    ) -> Result<Self, Error> {
        let (kind, info) = recording.expect_trace()?;
        options.check(kind).map_err(Error::Usage)?;
        let (hardware, recorded) = (Hardware::parse(kind, info)?, recording.header.clone());
        let survey = Survey::take(
            recording,
            records.duplicate()?,
            kind == TraceKind::CoreSight,
        )?;
        let (sources, unclaimed_bytes) =
            hardware.sources(&survey, hardware.attr(&recorded), &options)?;
        let mut plan = Plan {
            cores: match &hardware {
                Hardware::Spe(settings) => Cores::new(settings, &recorded),
                _ => Cores::default(),
            },
            filters: AddressFilters::of(info),
            period: None,
            events: Synthesised::default(),
            kernel_start: memory::kernel_start(&survey.history.kernel),
            losses: Vec::new(),
            caveats: Vec::new(),
            recorded,
            options,
            purpose,
            kind,
            hardware,
            survey,
            sources,
        };
        plan.explain_absences()?;
        plan.choose_period();
        plan.add_events(&mut recording.header);
        plan.explain_losses(unclaimed_bytes);
        plan.explain_times();
        Ok(plan)
    }

    pub(super) fn conversion_for(&self, unit: &TraceUnit) -> Option<Clock> {
        let is_usable =
            unit.has_timestamps && self.survey.is_timed && !self.options.ignores_timestamps;
        let conversion = match self.options.timestamps_are_nanoseconds {
            true => {
                let mut identity = Clock::default();
                identity.mult = 1;
                Some(identity)
            }
            false => unit.conversion,
        };
        conversion.filter(|_| is_usable)
    }

    /// The TSC's rate over the bus's, or 0.
    pub(super) fn nominal_ratio(&self) -> u8 {
        match &self.hardware {
            Hardware::Pt(settings) => settings.nominal_ratio,
            _ => 0,
        }
    }

    pub(super) fn memory<'a>(&'a self, dsos: &'a Dsos, epoch: usize) -> Memory<'a> {
        let history = &self.survey.history;
        Memory {
            user: &history.epochs[epoch].user,
            kernel: &history.kernel,
            kernel_start: self.kernel_start,
            dsos,
        }
    }

    fn has_path(&self) -> bool {
        match self.kind {
            TraceKind::CoreSight => true,
            TraceKind::IntelPt => {
                self.options.haste == 0 && has_branches(self.hardware.attr(&self.recorded))
            }
            TraceKind::ArmSpe => false,
        }
    }

    pub(super) fn follows_calls(&self) -> bool {
        let is_wanted = self.options.stack_depth.is_some()
            || self.purpose == Purpose::Timeline
            || self.purpose == Purpose::Analysis && self.options.has_branches();
        is_wanted && self.has_path()
    }

    /// What was asked for, but not recorded or not in a form that is read.
    fn explain_absences(&mut self) -> Result<(), Error> {
        let attrs = || self.recorded.events.iter().map(|it| &it.attr);
        let has_pebs = attrs().any(|it| it.flags.contains(AttrFlags::AUX_OUTPUT));
        let is_pathless =
            self.kind == TraceKind::IntelPt && !has_branches(self.hardware.attr(&self.recorded));
        let lacks_path = is_pathless && self.options.drop_path();
        let pathless =
            "the trace was recorded with branch=0, so it has no instructions or branches";
        if lacks_path && !"xwpo".chars().any(|it| self.options.has(it)) {
            let letters = if has_pebs { "wpo" } else { "wp" };
            return Err(Error::Usage(format!(
                "{pathless}; its other events come with --itrace={letters}"
            )));
        }
        let wants_pebs = self.options.is_typed && self.options.has('o');
        let remarks = [
            (lacks_path, pathless),
            (
                wants_pebs && !has_pebs,
                "no event was recorded with aux-output, so the trace has no PEBS records",
            ),
            (
                attrs().any(|it| it.sample_type.contains(SampleType::AUX)),
                "the trace inside samples, from --aux-sample, is not decoded; record it whole, or with -S",
            ),
        ];
        self.caveats.extend(
            remarks
                .into_iter()
                .filter(|it| it.0)
                .map(|it| it.1.to_owned()),
        );
        Ok(())
    }

    fn choose_period(&mut self) {
        if !self.options.has('i') {
            return;
        }
        let is_sampled = self.kind == TraceKind::ArmSpe || self.options.haste > 0;
        let usual = (if is_sampled { 1 } else { DEFAULT_PERIOD }, Unit::Unsaid);
        let (count, unit) = self.options.period.unwrap_or(usual);
        let first = self.sources.first().filter(|it| it.unit.is_pt());
        let clock = first.and_then(|it| self.conversion_for(&it.unit));
        self.period = Some(match (unit, clock) {
            _ if self.options.haste > 0 => {
                let remark = "with q, each address in the trace is a sample, whatever the period";
                self.caveats.extend((count > 1).then(|| remark.into()));
                Period::Instructions(1)
            }
            (Unit::Ticks, Some(clock)) => Period::Time {
                nanoseconds: clock.time_at(count).wrapping_sub(clock.zero).max(1),
                ticks: count,
            },
            (Unit::Nanoseconds | Unit::Unsaid, Some(clock)) => Period::Time {
                nanoseconds: count,
                ticks: ticks_in(count, &clock).max(1),
            },
            (Unit::Nanoseconds | Unit::Ticks, None) => {
                self.caveats.push(match self.kind {
                    TraceKind::IntelPt => format!("the trace has no timestamps, so it is sampled once in {count} instructions"),
                    kind => format!("{} trace is sampled by instructions, not by time: as in perf, once in {count}", kind.name()),
                });
                Period::Instructions(count)
            }
            _ => Period::Instructions(count),
        });
    }

    fn add_events(&mut self, header: &mut Header) {
        let traced = self.hardware.attr(&self.recorded);
        let has_cpu = |it: &Source| it.unit.is_coresight() || matches!(it.ring, Ring::Cpu(_));
        let mut place = traced.sample_type & SampleType::CPU;
        if !self.sources.iter().all(has_cpu) {
            place = SampleType::empty();
        }
        place.set(
            SampleType::TIME,
            self.survey.is_timed || self.purpose == Purpose::Timeline,
        );
        let period = self.period.map(|period| match period {
            Period::Instructions(count) | Period::Time { ticks: count, .. } => count,
        });
        let maker = Maker::new(header, traced, &self.options, self.purpose, place);
        self.events = maker.finish(header, self.kind, period);
    }

    fn explain_losses(&mut self, unclaimed_bytes: u64) {
        let (say, missing_bytes) = (&mut self.losses, self.survey.missing_bytes);
        if missing_bytes > 0 {
            say.push(format!(
                "{missing_bytes} bytes of trace were announced, but are not in the file"
            ));
        }
        if unclaimed_bytes > 0 {
            say.push(format!("{unclaimed_bytes} bytes of trace are from trace units that the recording does not describe"));
        }
        let fragments = self.survey.fragments.iter();
        let collisions = fragments
            .filter(|it| it.flags.contains(SpanFlags::COLLISION) && !it.continues)
            .count();
        if collisions > 0 {
            say.push(format!("in {collisions} of the trace's buffers, samples were lost as they collided with others; record with a longer period"));
        }
    }

    fn explain_times(&mut self) {
        let is_precise = |source: &Source| self.conversion_for(&source.unit).is_some();
        let has_calls = self.purpose == Purpose::Timeline && self.has_path();
        let remark = match (
            self.survey.is_timed,
            self.sources.iter().all(is_precise),
            has_calls,
        ) {
            (true, true, true) => "the times of calls are estimates between the trace's timestamps",
            (true, false, true) => {
                "the trace has no timestamps on the kernel's clock, so calls are spread evenly over the time of their buffer"
            }
            (true, false, false) => {
                "the trace has no timestamps on the kernel's clock, so a sample has the time at which its buffer ended"
            }
            (false, ..) if self.purpose == Purpose::Timeline => {
                "the recording has no times, so the timeline counts instructions"
            }
            _ => return,
        };
        self.caveats.push(remark.into());
    }
}
