//! Opening the events with the largest rings that this user may lock.

use std::io::{self, ErrorKind};

use corescope::internal::diagnose_mmap;
use corescope_events::Group;
use corescope_workload::Thread;
use rustix::process::{Resource, Rlimit, geteuid, getrlimit, setrlimit};

use crate::error::Error;
use crate::events::OpenEvents;
use crate::options::Options;
use crate::rings::{Rings, SMALLEST_RING, locked_bytes, preferred_size};
use crate::trace::{TracePlan, TraceRings};

/// The kernel alone knows how much locked memory is left, so rings are halved until they fit.
/// Their size is in the attrs, which is why the events are opened again.
pub(crate) fn open_and_map(
    options: &Options,
    groups: &[Group],
    plan: Option<&TracePlan>,
    threads: &[Thread],
) -> Result<(OpenEvents, Rings), Error> {
    // The command has been forked, and keeps its own limit.
    let maximum = getrlimit(Resource::Memlock).maximum;
    let _ = setrlimit(
        Resource::Memlock,
        Rlimit {
            current: maximum,
            maximum,
        },
    );
    let given = options.ring_sizes.records;
    let mut size = given.unwrap_or_else(|| preferred_size(options, groups));
    let least_size = given.unwrap_or(SMALLEST_RING);
    let mut trace = plan.map(|plan| (plan, plan.ring_size));
    let mut may_pair = true;
    loop {
        let mut events = OpenEvents::open(options, groups, threads, size, trace, may_pair)
            .map_err(|error| explain_refusal(error, &groups[0], plan))?;
        let is_last_try =
            size <= least_size && trace.is_none_or(|(plan, size)| size <= plan.least_ring_size);
        match Rings::map(&events, size, trace, is_last_try) {
            Ok(rings) => {
                if let Some((plan, size)) = trace {
                    let clock = rings.trace.as_ref().and_then(TraceRings::clock);
                    events.notes.extend(plan.notes(size, clock));
                    ready_trace(&mut events, plan, size)?;
                }
                return Ok((events, rings));
            }
            Err(_) if is_last_try && events.has_twins() => may_pair = false,
            Err(error)
                if is_last_try
                    || !matches!(
                        error.kind(),
                        ErrorKind::PermissionDenied | ErrorKind::OutOfMemory
                    ) =>
            {
                let places = match options.is_per_thread() {
                    true => threads.len(),
                    false => options.target.cpus().len(),
                };
                return Err(explain(
                    &error,
                    locked_bytes(size, trace.map(|it| it.1), places),
                    plan,
                ));
            }
            Err(_) => match &mut trace {
                // Trace fills its rings the fastest, so they shrink last.
                Some((_, trace_size)) if size <= least_size => *trace_size /= 2,
                _ => size /= 2,
            },
        }
    }
}

/// After a loss: advises larger rings, if this user can have them.
pub(crate) fn advice_on_rings(options: &Options, groups: &[Group], size: usize) -> Option<String> {
    let was_halved = options.ring_sizes.records.is_none() && size < preferred_size(options, groups);
    let needed = locked_bytes(4 * size, None, options.target.cpus().len());
    let may_lock = getrlimit(Resource::Memlock)
        .current
        .is_none_or(|it| it >= needed);
    (!was_halved && (may_lock || geteuid().is_root())).then(|| {
        format!(
            "larger rings lose less: -m {}K doubles them",
            2 * (size >> 10)
        )
    })
}

fn ready_trace(events: &mut OpenEvents, plan: &TracePlan, size: usize) -> Result<(), Error> {
    if size < plan.ring_size {
        events.notes.push(format!(
            "the trace rings hold {} KiB instead of {}, as this user may lock no more memory; an administrator can raise 'ulimit -l'",
            size >> 10,
            plan.ring_size >> 10
        ));
    }
    let Some(filter) = &plan.filter else {
        return Ok(());
    };
    let mut instances = events.samplers[0].instances.iter();
    instances
        .try_for_each(|it| it.descriptor.set_filter(filter))
        .map_err(|error| {
            Error::Usage(format!(
                "the kernel refuses the filter {filter:?}: {error}; try fewer filters, or none"
            ))
        })
}

fn explain_refusal(mut error: Error, first: &Group, plan: Option<&TracePlan>) -> Error {
    if let Error::Open(refusal) = &mut error
        && refusal.event == first.events[0].name
        && let Some(cause) = plan.and_then(|it| it.cause_of_refusal(refusal.errno))
    {
        refusal.diagnosis.reason += &format!("; {cause}");
    }
    error
}

fn explain(error: &io::Error, bytes: u64, plan: Option<&TracePlan>) -> Error {
    let mut diagnosis = diagnose_mmap(error, bytes);
    if let (Some(cause), ErrorKind::OutOfMemory) = (
        plan.and_then(TracePlan::other_cause_of_no_memory),
        error.kind(),
    ) {
        diagnosis.reason += &format!("; {cause}");
    }
    diagnosis.into()
}
