//! Which options and events go with a tracing event, so that none is taken and has no effect.

use corescope_events::{Event, Group, Sampling, Tracer};
use corescope_workload::Target;

use super::options::TraceOptions;
use crate::options::{CallGraph, Options, Rate};

fn first_set<'a>(flags: &[(bool, &'a str)]) -> Option<&'a str> {
    flags
        .iter()
        .find(|(is_set, _)| *is_set)
        .map(|(_, flag)| *flag)
}

pub(super) fn flag_for_trace(options: &Options) -> Option<&'static str> {
    let trace = options.trace.clone().unwrap_or_default();
    first_set(&[
        (!trace.filters.is_empty(), "--filter"),
        (trace.snapshots.is_some(), "-S"),
        (trace.per_thread, "--per-thread"),
        (options.ring_sizes.trace.is_some(), "the second size of -m"),
    ])
}

/// Refuses the options that would have no effect, or a wrong one.
pub(super) fn check_company(
    options: &Options,
    trace: &TraceOptions,
    event: &Event,
    is_alone: bool,
    samples: bool,
) -> Result<(), String> {
    let (modifiers, terms) = (event.modifiers, event.sampling);
    let has_modifiers = modifiers.precision > 0 || modifiers.max_precision || modifiers.sample_read;
    let has_stacks = options.stacks.method != CallGraph::None;
    if samples {
        if has_modifiers {
            return Err(
                "it is always precise, and reads no counters; drop the modifiers p, P and S".into(),
            );
        }
        if terms.call_graph.is_some() || terms.stack_size.is_some() || has_stacks && is_alone {
            return Err(
                "its samples have no stacks; drop the call graph, or add an event to sample".into(),
            );
        }
    } else {
        if has_modifiers || terms != Sampling::default() {
            return Err(
                "it takes no samples; drop the terms and modifiers that concern them".into(),
            );
        }
        let for_samples = first_set(&[
            (options.rate.is_some(), "-F or -c"),
            (has_stacks, "a call graph"),
            (options.data_addresses, "-d or --mem"),
            (options.weights, "-W"),
        ]);
        if let Some(flag) = for_samples.filter(|_| is_alone) {
            return Err(format!(
                "{flag} concerns samples, and it takes none; drop that, or add an event to sample"
            ));
        }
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

/// Why `groups` have too many tracing events, or one in the wrong place.
pub(super) fn explain_rivalry(groups: &[Group]) -> String {
    let events = groups.iter().flat_map(|group| &group.events);
    let mut units: Vec<_> = events
        .filter(|it| it.tracer() == Some(Tracer::ArmSpe))
        .filter_map(|it| it.pmu.as_deref())
        .collect();
    units.dedup();
    match units.len() {
        0 | 1 => String::from("a recording takes one tracing event, outside braces"),
        _ => format!(
            "a recording takes one tracing event, and each kind of core has its own SPE; name one of {}",
            units.join(", ")
        ),
    }
}

/// The period that was asked of hardware that samples. Beside other events, `-F` is theirs.
pub(super) fn wanted_period(
    options: &Options,
    event: &Event,
    is_alone: bool,
) -> Result<Option<u64>, String> {
    const NO_FREQUENCY: &str = "it samples one in so many operations, at no set frequency; give -c or the term period instead";
    match options.rate {
        _ if event.sampling.frequency.is_some() => Err(NO_FREQUENCY.into()),
        Some(Rate::Period(period)) => Ok(event.sampling.period.or(Some(period))),
        Some(_) if is_alone => Err(NO_FREQUENCY.into()),
        _ => Ok(event.sampling.period),
    }
}

/// A note, if `event` cannot trace some of the target's CPUs.
pub(super) fn check_cpus(target: &Target, event: &Event) -> Result<Option<String>, String> {
    let (Some(able), wanted) = (&event.cpus, target.cpus()) else {
        return Ok(None);
    };
    let missed = wanted.iter().filter(|cpu| !able.contains(cpu));
    let missed: Vec<_> = missed.map(u32::to_string).collect();
    match missed.len() {
        0 => Ok(None),
        count if count == wanted.len() => Err(String::from(
            "none of the CPUs to trace has it; see the file cpumask of its PMU in sysfs for those that do",
        )),
        _ => Ok(Some(format!(
            "'{}' misses what runs on CPU {}; keep the work off there with taskset",
            event.name,
            missed.join(",")
        ))),
    }
}
