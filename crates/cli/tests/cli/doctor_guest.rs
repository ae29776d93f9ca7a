//! `doctor` names each cause, and the very fix that it prints makes the open succeed.

use corescope_testkit::{Guest, GuestOutput};

use crate::doctor::finding;
use crate::support::assert_has;

/// Each check with the highest paranoid level that allows it, and a command that needs it.
const NEEDS: [(&str, i32, &str); 3] = [
    ("user-space", 2, "corescope stat -e instructions:u true"),
    ("kernel-space", 1, "corescope stat -e instructions:k true"),
    ("system-wide", 0, "corescope stat -a -e instructions true"),
];

/// Saves what `doctor` says, runs the fix that it prints for `check` as `sudo` would for
/// `nobody`, and asks again.
fn cure(guest: &mut Guest, name: &str, doctor: &str, check: &str) {
    let fix = format!("{doctor} | grep -A1 ' {check}  *' | sed -n 's/^ *fix: //p'");
    let apply = format!("sudo() {{ \"$@\"; }}; id() {{ echo 65534; }}; eval \"$({fix})\"");
    guest.step(&format!("{name}-before"), &format!("{doctor} --json"));
    guest.step(&format!("{name}-fix"), &apply);
    guest.step(&format!("{name}-after"), &format!("{doctor} --json"));
}

#[track_caller]
fn assert_cured(output: &GuestOutput, name: &str, check: &str, cause: &str) {
    let [before, after] = ["before", "after"]
        .map(|when| finding(&output.step(&format!("{name}-{when}")).stdout, check));
    assert_ne!(before["status"], "ok", "{name}");
    assert_has(before["summary"].as_str().unwrap(), cause);
    output.succeeded(&format!("{name}-fix"));
    assert_eq!(after["status"], "ok", "{name}: {before} became {after}");
}

fn set_level(guest: &mut Guest, level: i32) {
    guest.step(
        "level",
        &format!("sysctl -w kernel.perf_event_paranoid={level}"),
    );
}

#[test]
fn each_paranoid_level_is_named_and_lowered_no_further_than_needed() {
    let Some(mut guest) = Guest::new() else {
        return;
    };
    let cases =
        || (-1..=4).flat_map(|level| NEEDS.map(|need| (format!("{}{level}", need.0), level, need)));
    for (name, level, (check, _, command)) in cases() {
        set_level(&mut guest, level);
        guest.step(&format!("{name}-refused"), &format!("nobody {command}"));
        cure(&mut guest, &name, "nobody corescope doctor", check);
        guest.step(
            &name,
            &format!("nobody {command} && sysctl -n kernel.perf_event_paranoid"),
        );
    }
    let output = guest.run();
    for (name, level, (check, allowed, _)) in cases() {
        assert_eq!(
            output.succeeded(&name).stdout.trim(),
            level.min(allowed).to_string(),
            "{name}"
        );
        let (first_try, doctor) = (
            output.step(&format!("{name}-refused")),
            output.step(&format!("{name}-before")),
        );
        assert_eq!(doctor.status, i32::from(level > 2), "{name}");
        assert_eq!(first_try.status, i32::from(level > allowed), "{name}");
        let found = finding(&doctor.stdout, check);
        if level <= allowed {
            assert_eq!(found["status"], "ok", "{name}");
            continue;
        }
        let cause = format!("kernel.perf_event_paranoid is {level}");
        assert_cured(&output, &name, check, &cause);
        for part in [
            "cannot open event 'instructions",
            &cause,
            found["fix"]["command"].as_str().unwrap(),
        ] {
            assert_has(&first_try.stderr, part);
        }
    }
}

#[test]
fn settings_are_named_and_fixed() {
    let Some(mut guest) = Guest::new() else {
        return;
    };
    let doctor = "nobody corescope doctor";
    set_level(&mut guest, 2);
    guest.step("restrict", "sysctl -w kernel.kptr_restrict=2");
    cure(
        &mut guest,
        "root-symbols",
        "corescope doctor",
        "kernel-symbols",
    );
    cure(&mut guest, "symbols", doctor, "kernel-symbols");
    guest.step("unmount", "umount /sys/kernel/tracing");
    cure(&mut guest, "mount", "corescope doctor", "tracepoints");
    set_level(&mut guest, -1);
    cure(&mut guest, "tracefs", doctor, "tracepoints");
    set_level(&mut guest, 0);
    cure(&mut guest, "raw", doctor, "tracepoints");
    set_level(&mut guest, 2);
    guest.step("lock", "sysctl -w kernel.perf_event_mlock_kb=8");
    cure(
        &mut guest,
        "memory",
        &format!("ulimit -l 0; {doctor}"),
        "locked-memory",
    );
    // This kernel has no NMI watchdog, so a file stands in for its switch.
    guest.step(
        "watchdog",
        "echo 1 >/tmp/on; mount -o bind /tmp/on /proc/sys/kernel/nmi_watchdog",
    );
    cure(&mut guest, "watchdog", doctor, "nmi-watchdog");
    let output = guest.run();
    assert_cured(
        &output,
        "root-symbols",
        "kernel-symbols",
        "kernel.kptr_restrict is 2",
    );
    assert_cured(
        &output,
        "symbols",
        "kernel-symbols",
        "kernel.kptr_restrict is 1",
    );
    assert_cured(&output, "mount", "tracepoints", "not mounted");
    assert_cured(&output, "tracefs", "tracepoints", "may not read");
    assert_cured(
        &output,
        "raw",
        "tracepoints",
        "kernel.perf_event_paranoid is 0",
    );
    assert_cured(
        &output,
        "memory",
        "locked-memory",
        "kernel.perf_event_mlock_kb (8 KiB",
    );
    assert_cured(
        &output,
        "watchdog",
        "nmi-watchdog",
        "holds a hardware counter",
    );
    assert_eq!(
        finding(&output.step("memory-after").stdout, "hardware")["status"],
        "ok"
    );
}

#[test]
fn filters_and_kernel_configurations_are_named() {
    let Some(mut guest) = Guest::new() else {
        return;
    };
    let (doctor, stat) = (
        "corescope doctor --json",
        "corescope stat -e instructions:k true",
    );
    let actions = ["eperm", "enosys", "kill"];
    guest.compile("confine.c", &[], "confine");
    guest.step("debian", &format!("confine eperm --cap-add PERFMON {stat}"));
    set_level(&mut guest, 2);
    for action in actions {
        let option = format!("$(confine {action} {doctor} | grep -o -m1 -e '--cap-add [A-Z]*')");
        guest.step(action, &format!("confine {action} {doctor}"));
        guest.step(
            &format!("{action}-stat"),
            &format!("confine {action} {stat}"),
        );
        guest.step(
            &format!("{action}-fixed"),
            &format!("confine {action} {option} {stat}"),
        );
    }
    let configure = |line| format!("mkdir -p /boot; echo '{line}' >/boot/config-$(uname -r)");
    let unset = configure("# CONFIG_PERF_EVENTS is not set");
    guest.step("no-file", doctor);
    let fake_proc = "mount -t tmpfs none /proc; echo CONFIG_PERF_EVENTS=y | gzip >/proc/config.gz";
    guest.step("gzip", &format!("{fake_proc}; {doctor}; umount /proc"));
    guest.step(
        "present",
        &format!("{}; {doctor}", configure("CONFIG_PERF_EVENTS=y")),
    );
    guest.step(
        "old-name",
        &format!("{}; {doctor}", configure("CONFIG_PERF_COUNTERS=y")),
    );
    guest.step("stale", &format!("{unset}; {doctor}"));
    // A kernel without the option answers ENOSYS.
    guest.step("absent", &format!("confine enosys {doctor}"));
    guest.step("absent-stat", &format!("confine enosys {stat}"));
    let output = guest.run();

    assert_has(
        &output.step("debian").stderr,
        "without CAP_SYS_ADMIN\n  fix: sysctl -w kernel.perf_event_paranoid=2",
    );
    for action in actions {
        assert_eq!(
            finding(&output.step(action).stdout, "seccomp")["status"],
            "blocked",
            "{action}"
        );
        assert_has(
            &output.step(&format!("{action}-stat")).stderr,
            "a seccomp filter",
        );
        output.succeeded(&format!("{action}-fixed"));
    }
    for (step, status, words) in [
        ("no-file", "ok", "going by its sysctls"),
        ("gzip", "ok", "CONFIG_PERF_EVENTS=y in /proc/config.gz"),
        ("present", "ok", "CONFIG_PERF_EVENTS=y in /boot/config-"),
        ("old-name", "ok", "CONFIG_PERF_COUNTERS=y in /boot/config-"),
        ("stale", "limited", "describes another kernel"),
        ("absent", "blocked", "built without CONFIG_PERF_EVENTS"),
    ] {
        let found = finding(&output.step(step).stdout, "kernel-config");
        assert_eq!(found["status"], status, "{step}");
        assert_has(&found.to_string(), words);
    }
    assert_has(
        &output.step("absent-stat").stderr,
        "fix: boot a kernel built with CONFIG_PERF_EVENTS=y",
    );
}
