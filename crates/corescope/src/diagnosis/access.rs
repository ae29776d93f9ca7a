//! Refusals that are about who is asking.

use corescope_events::BranchFilter;
use corescope_perfdata::{Attr, AttrFlags, SampleType};
use rustix::io::Errno;
use rustix::thread::CapabilitySet;

use super::{Attempt, Cause, Diagnosis, Fix};
use crate::attr::{restrict_to_user, takes_a_counter};
use crate::descriptor::{knock, open_undiagnosed};
use crate::host::{self, KernelConfig};
use crate::site::Site;

const PARANOID: &str = "perf_event_paranoid";

/// Why no call at all reaches the kernel's perf code, if none does.
pub fn blocked_call() -> Option<Diagnosis> {
    let errno = knock();
    if errno == Errno::INVAL {
        return None;
    }
    // A filter may answer ENOSYS too, but then the kernel still has its sysctl.
    let config = KernelConfig::load().filter(|config| config.perf_events_option().is_none());
    let built_without =
        errno == Errno::NOSYS && (config.is_some() || host::sysctl(PARANOID).is_none());
    if host::has_seccomp_filter() && !built_without {
        return Some(Diagnosis::seccomp("blocks"));
    }
    let reason = match config {
        Some(config) => format!(
            "the kernel was built without CONFIG_PERF_EVENTS, says {}",
            config.path
        ),
        None => "perf_event_open is missing: the kernel lacks CONFIG_PERF_EVENTS, or an emulator \
                 or sandbox stands in for it"
            .to_owned(),
    };
    let fix = Fix::advice("boot a kernel built with CONFIG_PERF_EVENTS=y");
    Some(Diagnosis::new(Cause::KernelConfig, reason, fix))
}

pub fn denial(attempt: Attempt<'_>, errno: Errno) -> Diagnosis {
    // No privilege makes up for a missing PMU, so that comes first.
    if attempt.needs_core_pmu() && host::has_core_pmu() == Some(false) {
        return Diagnosis::no_pmu();
    }
    let attr = &attempt.changed(restrict_to_user);
    let user_only = Attempt { attr, ..attempt };
    let (needed, what) = needed_level(attempt, errno);
    let level = host::sysctl(PARANOID).unwrap_or(2);
    if !opens_at_all(&Site::thread(0)) {
        return everything_denied(level, needed);
    }
    if host::may_monitor() {
        return Diagnosis::security_policy();
    }
    if let Some(tid) = attempt.site.tid().filter(|_| !opens_at_all(attempt.site)) {
        return foreign_task(tid);
    }
    match user_only.retry() {
        Ok(()) => Diagnosis::kernel_denied(Cause::KernelDenied),
        Err(Errno::INVAL | Errno::OPNOTSUPP) if level > needed && !can_leave_kernel_out(attr) => {
            let mut diagnosis = paranoid(Cause::Paranoid, level, needed, what);
            diagnosis.reason += ", and this event's PMU cannot leave the kernel out";
            diagnosis
        }
        // The kernel checks the privilege first, which hides what else is wrong.
        Err(errno) if !matches!(errno, Errno::ACCESS | Errno::PERM) => {
            super::rejection::rejection(user_only, errno)
        }
        Err(_) if level > needed => paranoid(Cause::Paranoid, level, needed, what),
        Err(_) => {
            let reason = "this event needs CAP_PERFMON, whatever kernel.perf_event_paranoid says";
            Diagnosis::new(Cause::Other, reason, grant("cap_perfmon"))
        }
    }
}

/// Whether the PMU of `attr` takes any event that is limited to user space. IBS, `msr` and uncore
/// PMUs take none, so for them it is the privilege that is missing.
fn can_leave_kernel_out(attr: &Attr) -> bool {
    const CORE_TYPE: u64 = !0 << 32;
    let mut simplest = match attr.kind {
        kind if !takes_a_counter(kind) => return true,
        Attr::TYPE_HARDWARE | Attr::TYPE_HW_CACHE => {
            Attr::new(Attr::TYPE_HARDWARE, attr.config & CORE_TYPE)
        }
        kind => Attr::new(kind, 0),
    };
    simplest.flags = AttrFlags::DISABLED | attr.flags & AttrFlags::EXCLUDE_GUEST;
    restrict_to_user(&mut simplest);
    !matches!(
        open_undiagnosed(&simplest, &Site::thread(0), None),
        Err(Errno::INVAL | Errno::OPNOTSUPP)
    )
}

/// The highest `perf_event_paranoid` that allows the attempt, and what the next one forbids.
fn needed_level(attempt: Attempt<'_>, errno: Errno) -> (i64, &'static str) {
    let attr = attempt.attr;
    let privileged_branches = BranchFilter::KERNEL | BranchFilter::HYPERVISOR;
    if attr.kind == Attr::TYPE_TRACEPOINT
        && attr.sample_type.contains(SampleType::RAW)
        && errno == Errno::PERM
    {
        (-1, "reading the data of tracepoints")
    } else if attempt.site.tid().is_none() {
        (0, "watching whole CPUs")
    } else if attr.branch_sample_type & privileged_branches.bits() != 0 {
        (1, "recording the kernel's branches")
    } else if *attr != attempt.changed(restrict_to_user) {
        (1, "watching the kernel")
    } else {
        (2, "this event")
    }
}

/// Whether the most harmless event opens there.
fn opens_at_all(site: &Site) -> bool {
    let mut dummy = Attr::dummy();
    restrict_to_user(&mut dummy);
    !matches!(
        open_undiagnosed(&dummy, site, None),
        Err(Errno::ACCESS | Errno::PERM)
    )
}

fn everything_denied(level: i64, needed: i64) -> Diagnosis {
    if level <= 2 || host::is_capable(CapabilitySet::SYS_ADMIN) {
        return Diagnosis::security_policy();
    }
    let reason = format!(
        "kernel.perf_event_paranoid is {level}, which on Debian and Ubuntu kernels forbids every \
         event without CAP_SYS_ADMIN"
    );
    let needed = if host::may_monitor() { 2 } else { needed };
    Diagnosis::new(Cause::Paranoid, reason, Fix::sysctl(PARANOID, needed))
}

fn paranoid(cause: Cause, level: i64, needed: i64, what: &str) -> Diagnosis {
    let reason =
        format!("kernel.perf_event_paranoid is {level}, which forbids {what} without CAP_PERFMON");
    let capability = grant("cap_perfmon");
    let fix = match capability.command {
        Some(command) => Fix::sysctl(PARANOID, needed).or(command),
        None => Fix {
            command: Fix::sysctl(PARANOID, needed).command,
            ..capability
        },
    };
    Diagnosis::new(cause, reason, fix)
}

/// How this program can come by a capability.
pub fn grant(capability: &str) -> Fix {
    let short = capability.trim_start_matches("cap_").to_ascii_uppercase();
    if host::in_user_namespace() {
        return Fix::advice(format!(
            "run with CAP_{short} outside this user namespace, where it has no effect"
        ));
    }
    if rustix::process::geteuid().is_root() {
        return Fix::advice(format!("start the container with --cap-add {short}"));
    }
    let program = std::env::current_exe().unwrap_or_else(|_| "PROGRAM".into());
    let program = program.to_string_lossy().replace('\'', r"'\''");
    Fix::command(format!("sudo setcap {capability}+ep '{program}'"))
}

fn foreign_task(tid: u32) -> Diagnosis {
    let owner = host::task_status(&tid.to_string(), "Uid");
    let (reason, fix) = match owner.filter(|uid| *uid != rustix::process::getuid().as_raw()) {
        Some(uid) => (
            format!("thread {tid} belongs to user {uid}"),
            Fix::advice(format!(
                "run the command as that user: sudo -u '#{uid}' COMMAND"
            )),
        ),
        None => (
            format!("thread {tid} is privileged or not dumpable, so its owner may not watch it"),
            grant("cap_perfmon"),
        ),
    };
    Diagnosis::new(Cause::ForeignTask, reason, fix)
}

impl Diagnosis {
    pub(crate) fn kernel_denied(cause: Cause) -> Self {
        match host::sysctl(PARANOID).unwrap_or(2) {
            level @ 2.. if !host::may_monitor() => paranoid(cause, level, 1, "watching the kernel"),
            _ => Self {
                cause,
                ..Self::security_policy()
            },
        }
    }

    pub(crate) fn seccomp(does: &str) -> Self {
        let reason =
            format!("a seccomp filter, as containers and services have, {does} perf_event_open");
        let fix = Fix::advice(
            "start the container with --cap-add PERFMON, or allow the call in the filter \
             (systemd: SystemCallFilter=perf_event_open)",
        );
        Self::new(Cause::Seccomp, reason, fix)
    }

    fn security_policy() -> Self {
        let reason = "the process has the privilege for this, so a security module (SELinux, \
                      AppArmor, BPF), kernel lockdown or the event's own driver denies it";
        let fix =
            Fix::advice("find the denial with 'sudo dmesg', and allow perf_event in that policy");
        Self::new(Cause::SecurityPolicy, reason, fix)
    }
}
