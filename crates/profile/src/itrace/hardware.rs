//! The kinds of trace that a recording may hold, and their sources.

use corescope_perfdata::auxtrace::{ArmSpe, CoreSight, Info, IntelPt, Kind};
use corescope_perfdata::{Attr, Header};
use corescope_trace::{Config, PtSettings};

use super::coresight::Units;
use super::history::NO_ID;
use super::options::ItraceOptions;
use super::sources::{self, Source};
use super::survey::Survey;
use super::unit::TraceUnit;
use crate::error::Error;

/// In the config of `intel_pt`: whether the next bit has a say, and whether branches are traced.
const PT_CHOOSES_BRANCHES: u64 = 1 << 0;
const PT_BRANCHES: u64 = 1 << 13;
/// In that of `arm_spe`.
const SPE_TIMESTAMPS: u64 = 1 << 0;

/// A kind of trace that can be decoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TraceKind {
    CoreSight,
    IntelPt,
    ArmSpe,
}

impl TraceKind {
    pub(super) fn of(info: &Info) -> Option<Self> {
        match info.kind {
            Kind::CS_ETM => Some(Self::CoreSight),
            Kind::INTEL_PT => Some(Self::IntelPt),
            Kind::ARM_SPE => Some(Self::ArmSpe),
            _ => None,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::CoreSight => "CoreSight",
            Self::IntelPt => "Intel PT",
            Self::ArmSpe => "Arm SPE",
        }
    }
}

pub(super) enum Hardware {
    CoreSight(CoreSight),
    Pt(IntelPt),
    Spe(ArmSpe),
}

impl Hardware {
    pub fn parse(kind: TraceKind, info: &Info) -> Result<Self, Error> {
        let cut_short = || {
            format!(
                "the recording's settings of {} are cut short, so its trace cannot be decoded; pass it over with --no-itrace",
                kind.name()
            )
        };
        let hardware = match kind {
            TraceKind::CoreSight => CoreSight::parse(info)
                .map(Self::CoreSight)
                .map_err(|it| it.to_string()),
            TraceKind::IntelPt => IntelPt::parse(info).map(Self::Pt).ok_or_else(cut_short),
            TraceKind::ArmSpe => ArmSpe::parse(info).map(Self::Spe).ok_or_else(cut_short),
        };
        hardware.map_err(Error::Usage)
    }

    /// That of the event that traced.
    pub fn attr<'a>(&self, header: &'a Header) -> &'a Attr {
        let pmu_type = match self {
            Self::CoreSight(it) => it.pmu_type,
            Self::Pt(it) => it.pmu_type,
            Self::Spe(it) => it.pmu_type,
        };
        let mut attrs = header.events.iter().map(|event| &event.attr);
        (attrs.find(|attr| attr.kind == pmu_type)).unwrap_or(&header.events[0].attr)
    }

    /// Also gives the number of bytes whose unit the recording does not describe.
    pub fn sources(
        &self,
        survey: &Survey,
        attr: &Attr,
        options: &ItraceOptions,
    ) -> Result<(Vec<Source>, u64), Error> {
        let (config, has_timestamps, conversion) = match self {
            Self::CoreSight(it) => {
                return Ok(sources::in_frames(
                    &survey.fragments,
                    &Units::new(it, survey),
                )?);
            }
            Self::Pt(it) => {
                let mut settings = PtSettings::default();
                let period = (attr.config & it.mtc_period_bits)
                    .checked_shr(it.mtc_period_bits.trailing_zeros());
                settings.mtc_period = period.unwrap_or(0) as u8;
                (settings.tsc_per_crystal, settings.nominal_ratio) =
                    (it.tsc_per_crystal, it.nominal_ratio);
                settings.ignores_code = options.haste > 0 || !has_branches(attr);
                let has_tsc = it.tsc_bit == 0 || attr.config & it.tsc_bit != 0;
                (
                    Config::Pt(settings),
                    has_tsc,
                    it.clock.or(survey.conversion),
                )
            }
            Self::Spe(_) => (
                Config::Spe,
                attr.config & SPE_TIMESTAMPS != 0,
                survey.conversion,
            ),
        };
        let are_snapshots = match self {
            Self::Pt(it) => it.is_snapshot,
            _ => !survey.has_spans,
        };
        let unit = TraceUnit {
            cpu: NO_ID,
            id: None,
            sink: None,
            config,
            has_timestamps,
            conversion,
        };
        Ok((sources::by_ring(&survey.fragments, unit, are_snapshots)?, 0))
    }
}

/// Whether an event of Intel PT traced the path, and not just other events.
pub(super) fn has_branches(attr: &Attr) -> bool {
    attr.config & (PT_CHOOSES_BRANCHES | PT_BRANCHES) != PT_CHOOSES_BRANCHES
}
