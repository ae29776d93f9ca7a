//! `stat` on a launched command, against programs whose counts are known.

use std::process::Command;

use corescope_testkit::{
    Unprivileged, announce_skip, have, is_root, may_count, paranoid_level, pmu_tree, stdout_of,
};
use tempfile::TempDir;

use crate::support::*;

/// Start-up faults vary by a few with the address-space layout.
const JITTER: f64 = 10.0;

fn assert_faults_are_true(stat: impl Fn() -> Command, faults: &std::path::Path) {
    let counted = |pages| count(&stderr_of(stat().arg(faults).arg(pages)), "page-faults");
    assert_near(counted("10000") - counted("0"), 10000.0, JITTER);
}

#[test]
fn faults_gives_its_truth() {
    if !may_count() || !have(&["gcc"]) {
        return;
    }
    let folder = TempDir::new().unwrap();
    assert_faults_are_true(
        || corescope("stat -x,"),
        &workload("faults", &[], folder.path()),
    );
}

#[test]
fn faults_gives_its_truth_without_privilege() {
    let Some(user) = Unprivileged::new().filter(|_| have(&["gcc"])) else {
        return;
    };
    let stat = || {
        let mut command = user.command(CORESCOPE);
        command.args(["stat", "-x,"]);
        command
    };
    assert_faults_are_true(stat, &workload("faults", &[], user.folder()));
    if paranoid_level() == 2 {
        let text = stderr_of(stat().arg("true"));
        assert_has(&text, "<not counted>,,context-switches,");
        assert_has(&text, ",page-faults:u,");
        assert_eq!(text.matches("user space only").count(), 1, "{text}");
    }
}

#[test]
fn children_are_counted_unless_inheritance_is_off() {
    if !may_count() || !have(&["gcc"]) {
        return;
    }
    let folder = TempDir::new().unwrap();
    let faults = workload("faults", &[], folder.path());
    let counted = |options| {
        let script = ["sh", "-c", "$0 20000; true"];
        count(
            &stderr_of(corescope(options).args(script).arg(&faults)),
            "faults",
        )
    };
    assert_near(counted("stat -x, -e {faults,task-clock}"), 20000.0, 500.0);
    assert!(counted("stat -x, -i -e faults") < 500.0);
}

#[test]
fn breakpoints_count_exactly() {
    if !may_count() || !have(&["gcc"]) {
        return;
    }
    let folder = TempDir::new().unwrap();
    let watched = workload("watched", &["-no-pie"], folder.path());
    let addresses = stdout_of(&mut Command::new(&watched));
    let (data, code) = addresses.trim().split_once(' ').unwrap();
    let events = [format!("mem:{data}/8:w:u"), format!("mem:{code}:x:u")];
    let text = stderr_of(
        corescope("stat -x, -e")
            .arg(events.join(","))
            .arg(watched)
            .arg("777"),
    );
    assert_eq!(events.map(|event| count(&text, &event)), [777.0; 2]);
}

#[test]
fn repeats_intervals_and_delays_divide_the_same_faults() {
    if !may_count() || !have(&["gcc"]) {
        return;
    }
    let folder = TempDir::new().unwrap();
    let faults = workload("faults", &[], folder.path());
    let run = |options: &str, script| {
        let mut stat = corescope(&format!("stat -x, -e faults {options} sh -c"));
        stderr_of(stat.arg(script).arg(&faults).current_dir(folder.path()))
    };
    let growing = "echo >>runs; exec $0 $(( $(wc -l <runs) * 10000 ))";
    let repeated = run("-r 3", growing);
    assert_near(count(&repeated, "faults"), 20000.0, 500.0);
    let noise = csv_rows(&repeated)[0][3].trim_end_matches('%');
    assert_near(noise.parse().unwrap(), 28.5, 0.6);

    let intervals = run("-I 20", "$0 20000; sleep 0.2; $0 20000");
    let rows = csv_rows(&intervals);
    assert!(rows.len() > 1, "{intervals}");
    assert_near(
        rows.iter()
            .filter_map(|row| row[1].parse::<f64>().ok())
            .sum(),
        40000.0,
        800.0,
    );

    assert_has(&run("-D 600000", "$0 100"), "<not counted>,,faults");
}

#[test]
fn a_sysfs_alias_is_scaled_and_a_pmu_family_is_summed() {
    if !may_count() {
        return;
    }
    // Both stand for the kernel's software PMU, whose event 2 is page faults.
    let sysfs = pmu_tree(&[
        ("uncore_box_0/type", "1"),
        ("uncore_box_0/events/touch", "config=2"),
        ("uncore_box_0/events/touch.scale", "0.25"),
        ("uncore_box_0/events/touch.unit", "quads"),
        ("uncore_box_1/type", "1"),
        ("uncore_box_1/events/touch", "config=2"),
    ]);
    let text = stderr_of(
        corescope("stat -x, -e faults:u,box/touch/u true").env("SYSFS_PATH", sysfs.path()),
    );
    assert_eq!(count(&text, "box/touch/u"), count(&text, "faults:u") / 2.0);
    assert_has(&text, ",quads,");
}

#[test]
fn tracepoints_count_system_calls() {
    if !is_root() {
        return announce_skip("root, to mount tracefs");
    }
    let script = "mount -t tracefs tracefs /sys/kernel/tracing; \
                  exec $0 stat -x, -e 'syscalls:sys_e*_write' dd if=/dev/zero of=/dev/null count=321 status=none";
    let output = Command::new("unshare")
        .args(["-m", "sh", "-c", script, CORESCOPE])
        .output()
        .unwrap();
    let text = stderr(&output);
    if text.contains("unshare:") || text.contains("no such tracepoint") {
        return announce_skip("a mount namespace, and a kernel with system-call tracepoints");
    }
    for event in ["syscalls:sys_enter_write", "syscalls:sys_exit_write"] {
        assert_eq!(count(&text, event), 321.0);
    }
}

#[test]
fn the_commands_status_is_returned() {
    if !may_count() {
        return;
    }
    let status = |arguments: &[&str]| {
        corescope("stat --")
            .args(arguments)
            .output()
            .unwrap()
            .status
            .code()
    };
    assert_eq!(status(&["sh", "-c", "exit 42"]), Some(42));
    // Rust ignores SIGPIPE, which the command must not inherit.
    assert_eq!(status(&["sh", "-c", "kill -PIPE $$"]), Some(141));
    assert_eq!(status(&["no-such-command"]), Some(127));
    assert_eq!(status(&["/etc/passwd"]), Some(126));

    let folder = TempDir::new().unwrap();
    let script = folder.path().join("script");
    let write = "echo '#!/no/interpreter' >$0; chmod +x $0";
    stdout_of(Command::new("sh").args(["-c", write]).arg(&script));
    assert_eq!(status(&[script.to_str().unwrap()]), Some(127));
}

#[test]
fn the_command_inherits_nothing_of_ours() {
    if !may_count() {
        return;
    }
    let inspect = "ulimit -n; ls /proc/self/fd; grep -E 'Sig(Blk|Cgt)' /proc/self/status | head -1";
    let seen = |wrapper: &[&str]| {
        let mut shell = Command::new("sh");
        shell.args(["-c", "ulimit -Sn 200; exec \"$@\"", "sh"]);
        stdout_of(shell.args(wrapper).args(["sh", "-c", inspect]))
    };
    assert_eq!(seen(&[CORESCOPE, "stat"]), seen(&[]));
}

#[test]
fn an_output_file_is_replaced_only_by_a_result() {
    if !may_count() {
        return;
    }
    let folder = TempDir::new().unwrap();
    let rows_after = |arguments: &str| {
        corescope(&format!("stat -x, -o out {arguments}"))
            .current_dir(folder.path())
            .output()
            .unwrap();
        csv_rows(&std::fs::read_to_string(folder.path().join("out")).unwrap()).len()
    };
    assert_eq!(rows_after("-e faults,faults true"), 2);
    assert_eq!(rows_after("--append -e faults true"), 3);
    assert_eq!(rows_after("-e {faults,faults:D} true"), 3);
    assert_eq!(rows_after("-e faults true"), 1);
    let full = corescope("stat -o /dev/full true").output().unwrap();
    assert_eq!(full.status.code(), Some(1));
    assert_has(&stderr(&full), "No space left");
}

#[test]
fn meaningless_requests_are_refused_with_the_next_step() {
    for (arguments, expected) in [
        ("-e cylces true", "did you mean 'cycles'?"),
        ("-e faults/call-graph=fp/ true", "corescope record"),
        ("-A true", "needs -a or -C"),
        ("-G x true", "needs -a or -C"),
        ("--per-thread true", "needs -p or -t"),
        ("-p 2000000000", "there is no process 2000000000"),
        ("-p 2000000000 -a", "not both"),
        ("-C 9-3", "not a list of CPUs"),
        ("-C 60000", "CPU 60000 is not online"),
        ("-r 2 -I 10 true", "cannot be used with"),
        ("--topdown true", "--topdown"),
    ] {
        let output = corescope(&format!("stat {arguments}")).output().unwrap();
        assert!(!output.status.success(), "{arguments}");
        assert_has(&stderr(&output), expected);
    }
}
