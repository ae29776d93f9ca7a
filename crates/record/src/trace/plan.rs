//! From a tracing event and the options to what the kernel is asked for.

use std::ffi::CString;

use corescope_events::{Catalog, Event, Group, Sampling, Source, Tracer};
use corescope_perfdata::auxtrace::Info;
use corescope_workload::Target;

use super::coresight::CoreSightHardware;
use super::options::{Snapshots, TraceOptions};
use super::{Hardware, Needs, filter};
use crate::error::Error;
use crate::options::{CallGraph, Options};

/// perf's, for those who may lock that much.
const DEFAULT_RING: usize = 4 << 20;
const SMALLEST_RING: usize = 128 << 10;

/// How the first event of a recording traces.
pub(crate) struct TracePlan {
    pub info: Info,
    /// For the kernel.
    pub filter: Option<CString>,
    pub snapshots: Option<Snapshots>,
    pub per_thread: bool,
    /// If not, the file's records have no times, or perf 6.1 would wait for them in the trace.
    pub is_timed: bool,
    pub ring_size: usize,
    /// The size to which rings may be halved to fit the locked memory.
    pub least_ring_size: usize,
    pub other_cause_of_no_memory: Option<&'static str>,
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
                    "{flag} concerns hardware trace; drop it, or record trace, as with -e cs_etm//"
                ))),
                None => Ok(None),
            };
        };
        groups[..=position].rotate_right(1);
        let (is_alone, has_rival) = (groups.len() == 1, groups[1..].iter().any(traces));
        let ([event], false) = (&mut groups[0].events[..], has_rival) else {
            return Err(Error::Usage(String::from(
                "a recording takes one tracing event, outside braces",
            )));
        };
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
                Box::new(CoreSightHardware::survey(pmu, &options.target.cpus())?)
            }
            _ => {
                return Err("corescope records no trace but CoreSight's; use 'perf record'".into());
            }
        };
        let trace = options
            .trace
            .as_ref()
            .ok_or("trace takes 'corescope record'")?;
        check_company(options, trace, event, is_alone)?;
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
            info: hardware.describe(encoding.kind, config, trace.snapshots.is_some()),
            filter: kernel_filter(&*hardware, &trace.filters, &options.target)
                .map_err(|reason| format!("--filter: {reason}"))?,
            snapshots: trace.snapshots,
            per_thread: trace.per_thread,
            is_timed: needs.times || hardware.has_timestamps(config),
            ring_size,
            least_ring_size,
            other_cause_of_no_memory: hardware.other_cause_of_no_memory(),
        })
    }
}

fn first_set<'a>(flags: &[(bool, &'a str)]) -> Option<&'a str> {
    flags
        .iter()
        .find(|(is_set, _)| *is_set)
        .map(|(_, flag)| *flag)
}

fn flag_for_trace(options: &Options) -> Option<&'static str> {
    let trace = options.trace.clone().unwrap_or_default();
    first_set(&[
        (!trace.filters.is_empty(), "--filter"),
        (trace.snapshots.is_some(), "-S"),
        (trace.per_thread, "--per-thread"),
        (options.ring_sizes.trace.is_some(), "the second size of -m"),
    ])
}

/// Refuses the options that would have no effect, or a wrong one.
fn check_company(
    options: &Options,
    trace: &TraceOptions,
    event: &Event,
    is_alone: bool,
) -> Result<(), String> {
    let modifiers = event.modifiers;
    if event.sampling != Sampling::default()
        || modifiers.precision > 0
        || modifiers.max_precision
        || modifiers.sample_read
    {
        return Err("it takes no samples; drop the terms and modifiers that concern them".into());
    }
    let for_samples = first_set(&[
        (options.rate.is_some(), "-F or -c"),
        (options.stacks.method != CallGraph::None, "a call graph"),
        (options.data_addresses, "-d or --mem"),
        (options.weights, "-W"),
    ]);
    if let Some(flag) = for_samples.filter(|_| is_alone) {
        return Err(format!(
            "{flag} concerns samples, and it takes none; drop that, or add an event to sample"
        ));
    }
    if options.clock().is_some() {
        return Err(
            "its timestamps follow only the kernel's own clock; drop -k, regions and cache events"
                .into(),
        );
    }
    if trace.per_thread && matches!(options.target, Target::Cpus(_)) {
        return Err(
            "--per-thread follows threads; give a command, -p or -t, without -a and -C".into(),
        );
    }
    Ok(())
}

/// The size to try first, and the least.
fn ring_sizes(
    given: Option<usize>,
    snapshots: Option<Snapshots>,
) -> Result<(usize, usize), String> {
    let page = rustix::param::page_size();
    match (given, snapshots.and_then(|it| it.size)) {
        (Some(ring), Some(snapshot)) if snapshot > ring => Err(format!(
            "a snapshot of {snapshot} bytes does not fit in a ring of {ring}; raise the second size of -m, or drop it"
        )),
        (Some(ring), _) => Ok((ring, ring)),
        (None, Some(snapshot)) => Ok([snapshot.max(page).next_power_of_two(); 2].into()),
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
