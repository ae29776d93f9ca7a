//! From a tracing event and the options to what the kernel is asked for.

use std::ffi::CString;

use corescope_events::{Catalog, Event, Group, Source, Tracer};
use corescope_perfdata::Attr;
use corescope_perfdata::auxtrace::{Clock, Info};
use corescope_workload::Target;
use rustix::io::Errno;

use super::arm_spe::ArmSpeHardware;
use super::company::{check_company, check_cpus, explain_rivalry, flag_for_trace, wanted_period};
use super::coresight::CoreSightHardware;
use super::filter;
use super::hardware::{Hardware, Needs, RingTraits, Scope, Setup};
use super::intel_pt::IntelPtHardware;
use super::options::Snapshots;
use crate::error::Error;
use crate::options::Options;

/// perf's, for those who may lock that much.
const DEFAULT_RING: usize = 4 << 20;
const SMALLEST_RING: usize = 128 << 10;

/// How the first event of a recording traces.
pub(crate) struct TracePlan {
    hardware: Box<dyn Hardware>,
    pmu_type: u32,
    config: u64,
    period: u64,
    scope: Scope,
    notes: Vec<String>,
    /// For the kernel.
    pub filter: Option<CString>,
    pub snapshots: Option<Snapshots>,
    /// If not, the file's records have no times, or perf 6.1 would wait for them in the trace.
    pub is_timed: bool,
    pub ring_size: usize,
    /// The size to which rings may be halved to fit the locked memory.
    pub least_ring_size: usize,
}

impl TracePlan {
    /// If one of `groups` traces, completes its config and puts it first.
    pub fn new(
        catalog: &Catalog,
        options: &Options,
        groups: &mut [Group],
    ) -> Result<Option<Self>, Error> {
        let traces = |group: &Group| group.events.iter().any(|it| it.tracer().is_some());
        let Some(position) = groups.iter().position(traces) else {
            return match flag_for_trace(options) {
                Some(flag) => Err(Error::Usage(format!(
                    "{flag} concerns hardware trace; drop it, or record trace, as with -e intel_pt//, -e cs_etm// or -e arm_spe//"
                ))),
                None => Ok(None),
            };
        };
        groups[..=position].rotate_right(1);
        let (is_alone, has_rival) = (groups.len() == 1, groups[1..].iter().any(traces));
        if has_rival || groups[0].events.len() > 1 {
            return Err(Error::Usage(explain_rivalry(groups)));
        }
        let event = &mut groups[0].events[0];
        let plan = Self::for_event(catalog, options, event, is_alone);
        plan.map(Some)
            .map_err(|reason| Error::Usage(format!("cannot record '{}': {reason}", event.name)))
    }

    fn for_event(
        catalog: &Catalog,
        options: &Options,
        event: &mut Event,
        is_alone: bool,
    ) -> Result<Self, String> {
        let pmu = catalog.pmu_files(event).ok_or("its PMU is not in sysfs")?;
        let hardware: Box<dyn Hardware> = match event.tracer() {
            Some(Tracer::CoreSight) => {
                Box::new(CoreSightHardware::survey(&pmu, &options.target.cpus())?)
            }
            Some(Tracer::IntelPt) => Box::new(IntelPtHardware(pmu)),
            Some(Tracer::ArmSpe) => Box::new(ArmSpeHardware(pmu)),
            Some(Tracer::IntelBts) | None => {
                return Err(
                    "corescope does not record BTS; use intel_pt//, or 'perf record'".into(),
                );
            }
        };
        let trace = options
            .trace
            .as_ref()
            .ok_or("trace takes 'corescope record'")?;
        let samples = hardware.period(None).is_some();
        check_company(options, trace, event, is_alone, samples)?;
        let mut notes = Vec::from_iter(check_cpus(&options.target, event)?);
        let wanted = match samples {
            true => wanted_period(options, event, is_alone)?,
            false => None,
        };
        let period = hardware.period(wanted).unwrap_or(1);
        notes.extend(wanted.filter(|it| *it != period).map(|wanted| {
            format!(
                "the period of '{}' is {period} instead of {wanted}, which this hardware cannot keep",
                event.name
            )
        }));
        let needs = Needs {
            threads: !trace.per_thread,
            times: !trace.per_thread || !is_alone || options.switch_events,
        };
        let Source::Kernel(encoding) = &mut event.source else {
            return Err("it is not one of the kernel's events".into());
        };
        let config = hardware.configure(encoding.config[0], event.given_config, needs)?;
        encoding.config[0] = config;
        let (ring_size, least_ring_size) = ring_sizes(options.ring_sizes.trace, trace.snapshots)?;
        Ok(Self {
            pmu_type: encoding.kind,
            config,
            period,
            scope: match options.target {
                _ if trace.per_thread => Scope::Thread,
                Target::Cpus(_) => Scope::AllOnCpu,
                _ => Scope::TargetOnCpu,
            },
            notes,
            filter: kernel_filter(&*hardware, &trace.filters, &options.target)
                .map_err(|reason| format!("--filter: {reason}"))?,
            snapshots: trace.snapshots,
            is_timed: needs.times || hardware.has_timestamps(config),
            ring_size,
            least_ring_size,
            hardware,
        })
    }

    pub fn is_per_thread(&self) -> bool {
        self.scope == Scope::Thread
    }

    /// Finishes the attr of the tracing event, whose rings will have `ring_size` bytes.
    pub fn complete(&self, attr: &mut Attr, ring_size: usize) {
        attr.sample_period = self.period;
        self.hardware.complete(attr, ring_size);
        if self.snapshots.is_some() {
            // Nothing waits for such a ring to fill.
            attr.aux_watermark = 0;
        }
    }

    fn setup(&self, ring_size: usize, clock: Option<Clock>) -> Setup<'_> {
        Setup {
            pmu_type: self.pmu_type,
            config: self.config,
            scope: self.scope,
            snapshot_size: self.snapshots.map(|it| it.size.unwrap_or(ring_size)),
            filter: self.filter.as_ref().map_or(&[], |it| it.as_bytes()),
            clock,
        }
    }

    /// What a decoder must know.
    pub fn info(&self, clock: Option<Clock>) -> Info {
        self.hardware.describe(self.setup(self.ring_size, clock))
    }

    /// Where the user gets less than they asked for, with the rings that there are.
    pub fn notes(&self, ring_size: usize, clock: Option<Clock>) -> Vec<String> {
        let cautions = self.hardware.cautions(self.setup(ring_size, clock));
        [self.notes.clone(), cautions].concat()
    }

    pub fn cause_of_refusal(&self, errno: i32) -> Option<&'static str> {
        self.hardware
            .cause_of_refusal(self.config, Errno::from_raw_os_error(errno))
    }

    pub fn other_cause_of_no_memory(&self) -> Option<&'static str> {
        self.hardware.other_cause_of_no_memory()
    }

    pub(super) fn ring_traits(&self) -> RingTraits {
        self.hardware.ring_traits()
    }
}

/// The size to try first, and the least.
fn ring_sizes(
    given: Option<usize>,
    snapshots: Option<Snapshots>,
) -> Result<(usize, usize), String> {
    // Drivers fill one part of a ring while another is read.
    let least = 2 * rustix::param::page_size();
    match (given, snapshots.and_then(|it| it.size)) {
        (Some(ring), _) if ring < least => Err(String::from(
            "a trace ring takes at least 2 pages; raise the second size of -m",
        )),
        (Some(ring), Some(snapshot)) if snapshot > ring => Err(format!(
            "a snapshot of {snapshot} bytes does not fit in a ring of {ring}; raise the second size of -m, or drop it"
        )),
        (Some(ring), _) => Ok((ring, ring)),
        (None, Some(snapshot)) => Ok([snapshot.max(least).next_power_of_two(); 2].into()),
        (None, None) => Ok((DEFAULT_RING, SMALLEST_RING)),
    }
}

fn kernel_filter(
    hardware: &dyn Hardware,
    texts: &[String],
    target: &Target,
) -> Result<Option<CString>, String> {
    let mut filters = Vec::new();
    for text in texts {
        filters.extend(filter::parse(text)?);
    }
    if filters.is_empty() {
        return Ok(None);
    }
    if matches!(target, Target::Cpus(_)) && filters.iter().any(|it| it.file.is_some()) {
        return Err("the kernel filters by file only for tasks; give a command, -p or -t, without -a and -C".into());
    }
    hardware.check_filters(&filters)?;
    let texts: Vec<_> = filters.iter().map(ToString::to_string).collect();
    CString::new(texts.join(","))
        .map(Some)
        .map_err(|error| error.to_string())
}
