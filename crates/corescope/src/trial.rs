//! Asking the kernel whether events really get their counters.
//!
//! An open checks a group against an empty PMU. Only running time shows what else holds counters.

use std::time::{Duration, Instant};

use corescope_events::Event;
use corescope_perfdata::{AttrFlags, ReadFormat};
use rustix::thread::{CpuSet, sched_setaffinity};

use crate::adapt::{Latitude, open_adapting};
use crate::attr::{base_attr, restrict_to_user, takes_a_counter};
use crate::descriptor::Descriptor;
use crate::diagnosis::Cause;
use crate::site::Site;

/// Two turns of the kernel's rotation at its slowest, in case other programs count too.
const PATIENCE: Duration = Duration::from_millis(25);
/// Precise events must sample. With this period they never do.
const ENDLESS_PERIOD: u64 = 1 << 40;

/// Whether `groups`, all of one kind of core, were seen on its counters at the same time. `None`
/// if that cannot be found out, as when this thread may not run on such a core.
pub fn run_at_once(groups: &[&[Event]]) -> Option<bool> {
    let first = groups
        .iter()
        .copied()
        .flatten()
        .find(|it| is_hardware(it))?;
    on_cpus_of(first, || {
        if are_seen_running(groups)? {
            return Some(true);
        }
        // It is no lack of counters if one event does not run either.
        are_seen_running(&[std::slice::from_ref(first)])?.then_some(false)
    })?
}

/// Runs `work` on a CPU where `event` counts. `None` if this process may run on none.
pub fn on_cpus_of<T: Send>(event: &Event, work: impl FnOnce() -> T + Send) -> Option<T> {
    let attempt = || {
        if let Some(cpus) = &event.cpus {
            let mut allowed = CpuSet::new();
            let known = cpus.iter().filter(|cpu| (**cpu as usize) < CpuSet::MAX_CPU);
            known.for_each(|cpu| allowed.set(*cpu as usize));
            sched_setaffinity(None, &allowed).ok()?;
        }
        Some(work())
    };
    // A thread of its own keeps the caller's affinity and events out of it.
    std::thread::scope(|threads| {
        let thread = std::thread::Builder::new().spawn_scoped(threads, attempt);
        thread.ok()?.join().ok()?
    })
}

/// Whether the machine lacks the event, so that it takes no counter.
pub fn is_absent(event: &Event) -> bool {
    open(event, None).is_err_and(Cause::is_unsupported)
}

/// Whether a core type's group is of use without one of the events after its leader.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Members {
    AreOptional,
    AreNeeded,
}

/// Drops each core type's part of a generic name that only other core types can count, with its
/// group if that needs it. The same events of those other types then say what is left out.
pub fn drop_absent_core_types<G>(
    groups: &mut Vec<G>,
    events_of: fn(&mut G) -> &mut Vec<Event>,
    members: Members,
) {
    const ON_EVERY_CORE: [&str; 2] = ["cycles", "instructions"];
    let is_missing = |event: &Event| {
        let is_doubtful = |name: String| !ON_EVERY_CORE.contains(&name.as_str());
        event.is_per_core_type && event.generic_name().is_some_and(is_doubtful) && is_absent(event)
    };
    let mut position = 0;
    while position < groups.len() {
        let events = events_of(&mut groups[position]);
        let Some(member) = events.iter().position(is_missing) else {
            position += 1;
            continue;
        };
        let (pmu, name) = (
            events[member].pmu.clone(),
            events[member].name_without_core_type(),
        );
        let mut is_elsewhere = false;
        for other in groups.iter_mut().flat_map(events_of) {
            if other.pmu != pmu && other.name_without_core_type() == name {
                other.missing_on.extend(pmu.clone());
                is_elsewhere = true;
            }
        }
        match (is_elsewhere, members) {
            (false, _) => position += 1,
            (_, Members::AreOptional) if member > 0 => {
                events_of(&mut groups[position]).remove(member);
            }
            _ => drop(groups.remove(position)),
        }
    }
}

fn is_hardware(event: &Event) -> bool {
    event.encoding().is_some_and(|it| takes_a_counter(it.kind))
}

fn open(event: &Event, leader: Option<&Descriptor>) -> Result<Descriptor, Cause> {
    let mut attr = base_attr(event).ok_or(Cause::InvalidEvent)?;
    // That needs no privilege, and takes the same counter.
    restrict_to_user(&mut attr);
    attr.flags -= AttrFlags::EXCLUDE_USER;
    attr.flags.set(AttrFlags::DISABLED, leader.is_none());
    attr.read_format = ReadFormat::TOTAL_TIME_ENABLED | ReadFormat::TOTAL_TIME_RUNNING;
    if attr.precise_ip() > 0 {
        attr.sample_period = ENDLESS_PERIOD;
    }
    let opened = open_adapting("", &mut attr, Latitude::of(event), &Site::thread(0), leader);
    opened.map(|it| it.0).map_err(|error| error.cause())
}

fn are_seen_running(groups: &[&[Event]]) -> Option<bool> {
    let mut opened = Vec::new();
    for group in groups {
        let mut descriptors = Vec::new();
        for event in group.iter().filter(|it| is_hardware(it)) {
            match open(event, descriptors.first()) {
                Ok(descriptor) => descriptors.push(descriptor),
                Err(Cause::GroupDoesNotFit) => return Some(false),
                Err(cause) if cause.is_unsupported() => {}
                Err(_) => return None,
            }
        }
        opened.push(descriptors);
    }
    let leaders: Vec<_> = opened.iter().filter_map(|group| group.first()).collect();
    leaders.iter().try_for_each(|it| it.enable()).ok()?;
    let start = Instant::now();
    let mut before = times(&leaders);
    while start.elapsed() < PATIENCE {
        // A pinned group that has lost its counters has no times, and never gets them back.
        let (Some(earlier), Some(now)) = (before, times(&leaders)) else {
            break;
        };
        let ran_throughout = |(earlier, now): (&[u64; 2], &[u64; 2])| {
            let [enabled, running] = [0, 1].map(|it| now[it].wrapping_sub(earlier[it]));
            running > 0 && running == enabled
        };
        if earlier.iter().zip(&now).all(ran_throughout) {
            return Some(true);
        }
        before = Some(now);
    }
    Some(false)
}

/// How long each group has been enabled, and has run.
fn times(leaders: &[&Descriptor]) -> Option<Vec<[u64; 2]>> {
    let read = |leader: &&Descriptor| {
        let mut words = [0; 3];
        let has_counters = leader.read_words(&mut words).ok()?;
        has_counters.then_some([words[1], words[2]])
    };
    leaders.iter().map(read).collect()
}
