//! Checks that read the machine's settings.

use std::io::{BufRead, BufReader};

use rustix::thread::CapabilitySet;

use super::Verdict;
use crate::diagnosis::Fix;
use crate::host::{self, KernelConfig};

/// For a kernel whose `perf_event_open` is not known to be missing.
pub fn kernel_config() -> Verdict {
    let has_sysctl = host::sysctl("perf_event_paranoid").is_some();
    match KernelConfig::load().map(|config| (config.perf_events_option(), config.path)) {
        Some((Some(option), path)) => Verdict::ok(format!("{option}=y in {path}")),
        Some((None, path)) if has_sysctl => Verdict::limited(
            format!(
                "{path} lacks CONFIG_PERF_EVENTS, but the running kernel has it, so that file describes another kernel"
            ),
            Fix::advice("build that kernel with CONFIG_PERF_EVENTS=y before booting it"),
        ),
        Some((None, path)) => Verdict::limited(
            format!("{path} lacks CONFIG_PERF_EVENTS"),
            Fix::advice("boot a kernel built with CONFIG_PERF_EVENTS=y"),
        ),
        None if has_sysctl => Verdict::ok(
            "CONFIG_PERF_EVENTS is on, going by its sysctls: there is no /boot/config-RELEASE or /proc/config.gz",
        ),
        None => Verdict::unknown("there is no /boot/config-RELEASE or /proc/config.gz"),
    }
}

pub fn seccomp() -> Verdict {
    Verdict::ok(match host::has_seccomp_filter() {
        true => "a filter is installed, and is not what stops perf_event_open",
        false => "no filter",
    })
}

pub fn privileges() -> Verdict {
    let Some(level) = host::sysctl("perf_event_paranoid") else {
        return Verdict::unknown("there is no kernel.perf_event_paranoid to read");
    };
    let relevant = [
        (CapabilitySet::PERFMON, "CAP_PERFMON"),
        (CapabilitySet::SYS_ADMIN, "CAP_SYS_ADMIN"),
        (CapabilitySet::SYS_PTRACE, "CAP_SYS_PTRACE"),
        (CapabilitySet::SYSLOG, "CAP_SYSLOG"),
        (CapabilitySet::IPC_LOCK, "CAP_IPC_LOCK"),
    ];
    let held = relevant
        .into_iter()
        .filter(|(capability, _)| host::is_capable(*capability));
    let held = match held.map(|(_, name)| name).collect::<Vec<_>>().join(", ") {
        _ if host::in_user_namespace() => "none that count, in this user namespace".to_owned(),
        held if held.is_empty() => "none".to_owned(),
        held => held,
    };
    Verdict::ok(format!(
        "kernel.perf_event_paranoid is {level}; capabilities: {held}"
    ))
}

pub fn kernel_symbols() -> Verdict {
    let Ok(file) = std::fs::File::open("/proc/kallsyms") else {
        let fix = Fix::advice(
            "use a kernel with CONFIG_KALLSYMS=y, and a container that does not mask the file",
        );
        return Verdict::limited(
            "/proc/kallsyms cannot be read, so kernel functions have no names",
            fix,
        );
    };
    // Per-CPU symbols come first, and start at a true 0.
    let mut lines = BufReader::new(file).lines().map_while(Result::ok).take(64);
    let restriction = host::sysctl("kptr_restrict").unwrap_or(0);
    if lines.any(|line| !line.trim_start_matches('0').starts_with(' ')) {
        return Verdict::ok(format!(
            "/proc/kallsyms shows addresses; kernel.kptr_restrict is {restriction}"
        ));
    }
    let level = host::sysctl("perf_event_paranoid").unwrap_or(2);
    let has_syslog = host::is_capable(CapabilitySet::SYSLOG);
    let allowed = i64::from(has_syslog);
    let mut obstacles = Vec::new();
    if restriction > allowed {
        obstacles.push(("kptr_restrict", restriction, allowed));
    }
    if level > 1 && !has_syslog {
        obstacles.push(("perf_event_paranoid", level, 1));
    }
    let hidden = "/proc/kallsyms hides addresses, so kernel functions have no names";
    if obstacles.is_empty() {
        return Verdict::limited(
            hidden,
            Fix::advice("run outside the container or security policy that masks it"),
        );
    }
    let causes = obstacles
        .iter()
        .map(|(name, now, _)| format!("kernel.{name} is {now}"));
    let causes = causes.collect::<Vec<_>>().join(" and ");
    let fix = Fix::sysctls(obstacles.iter().map(|(name, _, wanted)| (*name, wanted)));
    Verdict::limited(format!("{hidden}: {causes}"), fix)
}

pub fn nmi_watchdog() -> Verdict {
    match host::sysctl("nmi_watchdog") {
        None | Some(0) => Verdict::ok("off"),
        _ if host::has_core_pmu() == Some(false) => {
            Verdict::ok("on, but there is no counter for it to hold")
        }
        _ => Verdict::limited(
            "the NMI watchdog holds a hardware counter, so a group that needs them all is never counted",
            Fix::sysctl("nmi_watchdog", 0),
        ),
    }
}
