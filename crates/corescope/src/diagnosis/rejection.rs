//! Refusals that are about what is asked for.

use std::os::fd::AsRawFd;

use corescope_events::{BranchFilter, Catalog};
use corescope_perfdata::{Attr, AttrFlags, SampleType};
use rustix::io::Errno;
use rustix::process::{Resource, getrlimit};

use super::{Attempt, Cause, Diagnosis, Fix};
use crate::attr::takes_a_counter;
use crate::host;
use crate::site::{Site, Task};

const EXCLUSIONS: AttrFlags = AttrFlags::EXCLUDE_USER
    .union(AttrFlags::EXCLUDE_KERNEL)
    .union(AttrFlags::EXCLUDE_HV)
    .union(AttrFlags::EXCLUDE_IDLE)
    .union(AttrFlags::EXCLUDE_HOST)
    .union(AttrFlags::EXCLUDE_GUEST);

fn advise(cause: Cause, reason: impl Into<String>, advice: impl Into<String>) -> Diagnosis {
    Diagnosis::new(cause, reason, Fix::advice(advice))
}

pub fn rejection(attempt: Attempt<'_>, errno: Errno) -> Diagnosis {
    shortage(attempt, errno)
        .or_else(|| unready_cgroup(attempt, errno))
        .or_else(|| over_limit(attempt))
        .or_else(|| misfit(attempt))
        .or_else(|| unsafe_clock(attempt))
        .or_else(|| unsupported_branches(attempt))
        .or_else(|| unsupported_use(attempt))
        .unwrap_or_else(|| unsupported_event(attempt, errno))
}

/// Something is missing, or has run out.
fn shortage(attempt: Attempt<'_>, errno: Errno) -> Option<Diagnosis> {
    if attempt.needs_core_pmu() && errno == Errno::NOENT && host::has_core_pmu() != Some(true) {
        return Some(Diagnosis::no_pmu());
    }
    if let Some(cpu) = attempt
        .site
        .cpu
        .filter(|cpu| !host::online_cpus().contains(cpu))
    {
        return Some(advise(
            Cause::Other,
            format!("CPU {cpu} is not online"),
            "choose another CPU",
        ));
    }
    Some(match errno {
        Errno::SRCH => {
            let reason = format!(
                "thread {} does not exist, or has ended",
                attempt.site.tid()?
            );
            advise(Cause::NoSuchTask, reason, "look its ID up with 'ps -eL'")
        }
        Errno::MFILE => {
            let limit = getrlimit(Resource::Nofile).current?;
            let reason = format!(
                "each event takes a descriptor per thread or CPU, and the limit of {limit} is used up"
            );
            let raise = format!("sudo prlimit --pid $$ --nofile={}", (limit * 4).max(4096));
            Diagnosis::new(
                Cause::Other,
                reason,
                Fix::command(raise).or("watch fewer events or threads"),
            )
        }
        Errno::NOSPC if attempt.attr.kind == Attr::TYPE_BREAKPOINT => advise(
            Cause::Other,
            "all of the CPU's breakpoint registers are in use",
            "set fewer breakpoints, counting those of any debugger",
        ),
        Errno::NOMEM => {
            let catalog = Catalog::host();
            let pmu = catalog.offline_core_pmu(pmu_type(attempt.attr))?;
            advise(
                Cause::NotSupported,
                format!("no CPU of the core type {pmu} is online"),
                "give the event's name without a PMU, which counts on the core types that there are",
            )
        }
        Errno::BUSY => advise(
            Cause::Other,
            "another user has exclusive use of the PMU",
            "stop the other profiler or tracer",
        ),
        _ => return None,
    })
}

/// A generic event names its PMU in the upper half of its config, if at all.
fn pmu_type(attr: &Attr) -> u32 {
    match attr.kind {
        Attr::TYPE_HARDWARE | Attr::TYPE_HW_CACHE => (attr.config >> 32) as u32,
        kind => kind,
    }
}

/// Until a controller is first enabled, some kernels give new cgroups no `perf_event` state.
fn unready_cgroup(attempt: Attempt<'_>, errno: Errno) -> Option<Diagnosis> {
    let (Task::Cgroup(folder), Errno::NOENT) = (&attempt.site.task, errno) else {
        return None;
    };
    let site = &Site::cpu(attempt.site.cpu?);
    Attempt {
        site,
        leader: None,
        ..attempt
    }
    .retry()
    .ok()?;
    let path = std::fs::read_link(format!("/proc/self/fd/{}", folder.as_raw_fd())).ok()?;
    let switches = path
        .ancestors()
        .map(|folder| folder.join("cgroup.subtree_control"));
    let Some(root) = switches.take_while(|file| file.exists()).last() else {
        return Some(advise(
            Cause::Other,
            "its cgroup has been removed",
            "choose another",
        ));
    };
    let root = root.to_string_lossy().replace('\'', r"'\''");
    Some(Diagnosis::new(
        Cause::Other,
        "its cgroup has no perf_event controller, as no controller is enabled in that hierarchy",
        Fix::command(format!("echo +pids | sudo tee '{root}'")),
    ))
}

fn over_limit(attempt: Attempt<'_>) -> Option<Diagnosis> {
    let attr = attempt.attr;
    let frequency = if attr.flags.contains(AttrFlags::FREQ) {
        attr.sample_period
    } else {
        0
    };
    let limits = [
        ("perf_event_max_sample_rate", frequency, "samples a second"),
        (
            "perf_event_max_stack",
            attr.sample_max_stack.into(),
            "frames",
        ),
    ];
    limits.into_iter().find_map(|(name, wanted, unit)| {
        let limit = u64::try_from(host::sysctl(name)?)
            .ok()
            .filter(|limit| wanted > *limit)?;
        let reason = format!("{wanted} {unit} exceed kernel.{name}, which is {limit}");
        let fix = Fix::sysctl(name, wanted).or(format!("ask for at most {limit}"));
        Some(Diagnosis::new(Cause::Other, reason, fix))
    })
}

/// The event is fine, but not as a member of this group.
fn misfit(attempt: Attempt<'_>) -> Option<Diagnosis> {
    attempt.leader?;
    if attempt.opens_with(|attr| attr.flags -= AttrFlags::PINNED | AttrFlags::EXCLUSIVE) {
        let reason = "only a group's leader can be pinned (D) or exclusive (e)";
        return Some(advise(
            Cause::Other,
            reason,
            "put the modifier after the closing brace",
        ));
    }
    Attempt {
        leader: None,
        ..attempt
    }
    .retry()
    .ok()?;
    Some(advise(
        Cause::GroupDoesNotFit,
        "it opens alone but not in its group, which needs more counters than the PMU has, or spans two PMUs",
        "split the group, or add :W to it so that its members may take turns",
    ))
}

/// The kernel reads only some clocks in the non-maskable interrupt of an overflow.
fn unsafe_clock(attempt: Attempt<'_>) -> Option<Diagnosis> {
    let alone = Attempt {
        leader: None,
        ..attempt
    };
    let has_clock = attempt.attr.flags.contains(AttrFlags::USE_CLOCKID);
    (has_clock && alone.opens_with(|attr| attr.clockid = libc::CLOCK_MONOTONIC)).then(|| {
        advise(
            Cause::NotSupported,
            "hardware events and breakpoints cannot use the clocks realtime, boottime and tai, \
             which are not safe to read in their interrupt",
            "use -k monotonic or -k monotonic_raw; the recording then has the time of day too",
        )
    })
}

/// The event opens without its branch records.
fn unsupported_branches(attempt: Attempt<'_>) -> Option<Diagnosis> {
    let without = |attr: &mut Attr| {
        attr.sample_type -= SampleType::BRANCH_STACK;
        attr.branch_sample_type = 0;
    };
    attempt.opens_with(without).then_some(())?;
    let attr = attempt.attr;
    let takes_any = attempt.opens_with(|it| it.branch_sample_type = BranchFilter::ANY.bits());
    let (reason, advice) = match () {
        () if !takes_a_counter(attr.kind) => (
            "only hardware events have branch records",
            "sample cycles instead, or add /branch_type=no/ to this event",
        ),
        () if takes_any && attr.branches_are_calls() => (
            "this CPU's branch records cannot keep a call stack, which takes Intel's Haswell or later",
            "use --call-graph dwarf or fp",
        ),
        () if takes_any => (
            "this CPU cannot filter its branch records in this way",
            "record every branch, with -b",
        ),
        () if host::is_virtual_machine() => (
            "this virtual machine's PMU has no branch records for this event",
            "have the hypervisor pass them on (QEMU: -cpu host), or sample without branches",
        ),
        () => (
            "this CPU has no branch records for this event; they take Intel's LBR, AMD's BRS or LbrExtV2, or Arm's BRBE",
            "sample without branches",
        ),
    };
    Some(advise(Cause::NotSupported, reason, advice))
}

/// The PMU has the event, but cannot count it like this.
fn unsupported_use(attempt: Attempt<'_>) -> Option<Diagnosis> {
    let unsupported =
        |reason: &str, advice: &str| Some(advise(Cause::NotSupported, reason, advice));
    let plain = |attr: &mut Attr| attr.flags -= EXCLUSIONS;
    let counting = |attr: &mut Attr| {
        (attr.sample_period, attr.sample_type) = (0, SampleType::empty());
        attr.flags -= AttrFlags::FREQ;
        attr.set_precise_ip(0);
    };
    let mut lower = (0..attempt.attr.precise_ip()).rev();
    if let Some(level) = lower.find(|level| attempt.opens_with(|it| it.set_precise_ip(*level))) {
        if attempt.attr.sample_period == 0 {
            return unsupported("precision is for samples, and not for counts", "drop the p");
        }
        if level == 0 && host::is_virtual_machine() {
            return unsupported(
                "this virtual machine's PMU cannot sample it precisely: most hypervisors hide PEBS and IBS",
                "drop the p, or use :P for the highest precision there is",
            );
        }
        let reason = format!("the PMU offers precision {level} at most for this event");
        return unsupported(
            &reason,
            "use fewer p modifiers, or :P for the highest there is",
        );
    }
    if attempt.opens_with(|attr| attr.flags |= AttrFlags::EXCLUDE_GUEST) {
        return unsupported("its PMU cannot count in guests", "drop the G modifier");
    }
    if attempt.opens_with(plain) {
        let reason = "its PMU cannot tell user, kernel, idle or guest time apart";
        return unsupported(reason, "drop the u, k, h, I, G and H modifiers");
    }
    let attr = &attempt.changed(counting);
    let counted = Attempt { attr, ..attempt };
    if attr != attempt.attr && (counted.retry().is_ok() || counted.opens_with(plain)) {
        let reason = "its PMU can count it, but not sample it in this way";
        return unsupported(reason, "use 'corescope stat', or sample another event");
    }
    None
}

fn unsupported_event(attempt: Attempt<'_>, errno: Errno) -> Diagnosis {
    if attempt.attr.kind == Attr::TYPE_BREAKPOINT {
        return advise(
            Cause::NotSupported,
            "the CPU cannot set this breakpoint",
            "align the address to a length of 1, 2, 4 or 8; on x86, watch 'w' or 'rw', not 'r' alone",
        );
    }
    let answer = std::io::Error::from(errno);
    match errno {
        Errno::NOENT | Errno::NODEV | Errno::NXIO | Errno::OPNOTSUPP | Errno::INVAL => {
            let reason = match attempt.site {
                Site { cpu: Some(_), .. } if errno == Errno::NOENT && !attempt.needs_core_pmu() => {
                    "this kernel has no such event for that CPU"
                }
                _ if attempt.needs_core_pmu()
                    && attempt.attr.kind != Attr::TYPE_RAW
                    && pmu_type(attempt.attr) != 0 =>
                {
                    "this core type has no such event"
                }
                _ if attempt.needs_core_pmu() => "this CPU has no such event",
                _ => "its PMU has no such event",
            };
            let advice = "choose another, such as one in /sys/bus/event_source/devices/*/events";
            advise(Cause::NotSupported, reason, advice)
        }
        Errno::TOOBIG => advise(
            Cause::Other,
            "the event uses a field that this kernel does not know, or its group is too large",
            "drop its newest terms, or split the group",
        ),
        _ => advise(
            Cause::Other,
            format!("the kernel answered: {answer}"),
            "run 'corescope doctor'",
        ),
    }
}

impl Diagnosis {
    pub(crate) fn no_pmu() -> Self {
        let (reason, remedy) = match host::is_virtual_machine() {
            true => (
                "this virtual machine has no PMU, so no hardware counters",
                "give it one (QEMU: -cpu host,pmu=on; cloud: an instance type with a PMU)",
            ),
            false => (
                "the kernel has no driver for this CPU's PMU, so no hardware counters",
                "boot a kernel that has one ('sudo dmesg | grep -i -e pmu -e perf' says more)",
            ),
        };
        advise(
            Cause::NoPmu,
            reason,
            format!("{remedy}, or use software events such as cpu-clock"),
        )
    }
}
