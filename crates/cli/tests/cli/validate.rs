//! `doctor --validate`, on this machine and on the simulated PMUs of the guests.

use std::process::Command;

use corescope_testkit::{Guest, GuestOutput, have, may_count, stdout_of};
use serde_json::Value;

use crate::support::*;

const VALIDATE: &str = "corescope doctor --validate --json";
const SOFTWARE: [&str; 4] = [
    "page-faults",
    "overflow-signals",
    "frame-pointers",
    "stack-copies",
];
const HARDWARE: [&str; 14] = [
    "instructions",
    "branches",
    "double-work",
    "instruction-counters",
    "cycle-counters",
    "user-read",
    "multiplexing",
    "overflow-signals",
    "overflow-samples",
    "precise-loop",
    "precise-instruction",
    "branch-records",
    "frame-pointers",
    "stack-copies",
];

/// Checks that cannot be made, each with a part of its reason.
type Exceptions<'a> = &'a [(&'a str, &'a str)];

const CLOCK: &str = "emulated from a clock";
/// The simulator's counts depend on time alone, and it does not know which instruction counted.
const SIMULATED: Exceptions = &[
    ("instructions", CLOCK),
    ("branches", CLOCK),
    ("precise-instruction", CLOCK),
];
const NO_BRANCHES: (&str, &str) = ("branch-records", "has no branch records");
/// QEMU's Arm PMU has only cycles and instructions.
const ARM: Exceptions = &[
    ("branches", "no such event"),
    ("precise-loop", "Arm's counters"),
    ("precise-instruction", "Arm's counters"),
    NO_BRANCHES,
];

struct Report(Value);

impl Report {
    #[track_caller]
    fn of(output: &GuestOutput, name: &str, status: i32) -> Self {
        let step = output.step(name);
        assert_eq!(
            step.status, status,
            "{name}: {}{}",
            step.stdout, step.stderr
        );
        Self(serde_json::from_str(&step.stdout).unwrap())
    }

    fn rows(&self) -> &[Value] {
        self.0["checks"].as_array().unwrap()
    }

    #[track_caller]
    fn row(&self, pmu: &str, check: &str) -> &Value {
        let mut rows = self.rows().iter();
        let row = rows.find(|row| row["pmu"] == pmu && row["check"] == check);
        row.unwrap_or_else(|| panic!("no {check} on {pmu}: {:#}", self.0))
    }

    /// The rows of `pmu` are `checks`. All pass, but for the first exception that names each.
    #[track_caller]
    fn assert_rows(&self, pmu: impl Into<Value>, checks: &[&str], exceptions: Exceptions) {
        let pmu = pmu.into();
        let rows: Vec<_> = self.rows().iter().filter(|it| it["pmu"] == pmu).collect();
        assert_eq!(Vec::from_iter(rows.iter().map(|it| &it["check"])), checks);
        for row in rows {
            let Some((_, reason)) = exceptions.iter().find(|it| row["check"] == it.0) else {
                assert_eq!(row["status"], "pass", "{row}");
                continue;
            };
            assert_eq!(row["status"], "cannot be checked", "{row}");
            assert_eq!(row["measured"], Value::Null);
            assert_has(row["reason"].as_str().unwrap(), reason);
        }
    }

    /// `pmus` has each core type, with how many counters are free for instructions and for cycles.
    #[track_caller]
    fn assert_machine(&self, pmus: &[(&str, [u32; 2])], exceptions: Exceptions) {
        self.assert_rows("software", &SOFTWARE, &[]);
        for (pmu, counters) in pmus {
            self.assert_rows(*pmu, &HARDWARE, exceptions);
            let notes = ["instruction-counters", "cycle-counters"];
            assert_eq!(
                notes.map(|check| self.row(pmu, check)["note"].clone()),
                counters.map(|count| format!("{count} counters"))
            );
        }
        let hybrid: &[_] = if pmus.len() > 1 { &["migration"] } else { &[] };
        self.assert_rows("all", hybrid, &[]);
        let rows = SOFTWARE.len() + pmus.len() * HARDWARE.len() + hybrid.len();
        assert_eq!(self.rows().len(), rows);
    }

    fn failures(&self) -> Vec<&Value> {
        let failed = self.rows().iter().filter(|row| row["status"] == "fail");
        failed.map(|row| &row["check"]).collect()
    }

    /// The measured value of a row, over the expected one.
    fn ratio(&self, pmu: &str, check: &str) -> f64 {
        let row = self.row(pmu, check);
        row["measured"].as_f64().unwrap() / row["expected"].as_f64().unwrap()
    }
}

/// Validates as root and as nobody, and then takes more steps in the same boot.
fn boot(options: &str, more: &[(&str, &str)]) -> Option<GuestOutput> {
    let mut guest = x86_guest(options)?;
    guest.step("root", VALIDATE);
    guest.step("nobody", &format!("nobody {VALIDATE}"));
    for (name, preparation) in more {
        guest.step(name, &format!("{preparation} {VALIDATE}"));
    }
    Some(guest.run())
}

#[track_caller]
fn assert_for_both_users(output: &GuestOutput, pmus: &[(&str, [u32; 2])], more: Exceptions) {
    for user in ["root", "nobody"] {
        Report::of(output, user, 0).assert_machine(pmus, &[more, SIMULATED].concat());
    }
}

#[test]
fn core2_passes_with_a_counter_held_by_the_watchdog() {
    let Some(output) = boot("--cpu core2 --watchdog", &[]) else {
        return;
    };
    let no_precise_branches = [("precise-instruction", "cannot sample branches precisely")];
    assert_for_both_users(&output, &[("cpu", [3, 2])], &no_precise_branches);
    assert_eq!(
        Report::of(&output, "root", 0).0["machine"]["nmi_watchdog"],
        "1"
    );
}

#[test]
fn skylake_passes_until_a_counter_or_an_address_is_wrong() {
    let faults = [
        ("true-rate", "fault instruction_rate 500;"),
        ("general", "fault fast_counter 1;"),
        ("fixed", "fault fast_counter 33;"),
        ("address", "fault fast_counter -1; fault address_error 1;"),
    ];
    let Some(output) = boot("--cpu skylake", &faults) else {
        return;
    };
    assert_for_both_users(&output, &[("cpu", [5, 5])], &[]);
    Report::of(&output, "true-rate", 0).assert_machine(&[("cpu", [5, 5])], &SIMULATED[1..]);

    let general = Report::of(&output, "general", 1);
    let failures = ["instruction-counters", "cycle-counters", "multiplexing"];
    assert_eq!(general.failures(), failures);
    assert_near(general.ratio("cpu", "instruction-counters"), 1.25, 0.01);
    let fixed = Report::of(&output, "fixed", 1);
    assert_eq!(fixed.failures(), ["cycle-counters"]);
    assert_near(fixed.ratio("cpu", "cycle-counters"), 1.25, 0.01);
    assert_eq!(
        Report::of(&output, "address", 1).failures(),
        ["precise-loop", "branch-records"]
    );
}

#[test]
fn a_virtual_machine_cannot_check_precise_samples_or_branch_records() {
    let Some(output) = boot("--cpu skylake-vm", &[]) else {
        return;
    };
    let missing = [
        ("precise-loop", "hypervisors hide PEBS"),
        ("precise-instruction", "hypervisors hide PEBS"),
        NO_BRANCHES,
    ];
    assert_for_both_users(&output, &[("cpu", [5, 5])], &missing);
    let machine = &Report::of(&output, "nobody", 0).0["machine"];
    assert_eq!([&machine["hypervisor"], &machine["root"]], ["yes", "no"]);
    assert_eq!(machine["cpu_id"], "GenuineIntel-6-55-4");
}

#[test]
fn sapphire_rapids_passes_and_says_when_rdpmc_is_off() {
    let off = "echo 0 >/sys/bus/event_source/devices/cpu/rdpmc;";
    let Some(output) = boot("--cpu sapphirerapids --watchdog", &[("off", off)]) else {
        return;
    };
    assert_for_both_users(&output, &[("cpu", [9, 8])], &[]);
    let exceptions = [&[("user-read", "rdpmc")], SIMULATED].concat();
    Report::of(&output, "off", 0).assert_machine(&[("cpu", [9, 8])], &exceptions);
}

#[test]
fn alder_lake_is_checked_on_each_core_type_that_the_process_may_use() {
    let Some(output) = boot("--cpu alderlake", &[("confined", "taskset -c 1")]) else {
        return;
    };
    assert_for_both_users(&output, &[("cpu_core", [9, 9]), ("cpu_atom", [7, 7])], &[]);
    let confined = Report::of(&output, "confined", 0);
    let reason = "has no CPU of cpu_core";
    confined.assert_rows("cpu_core", &HARDWARE, &HARDWARE.map(|it| (it, reason)));
    confined.assert_rows("cpu_atom", &HARDWARE, SIMULATED);
    confined.assert_rows("all", &["migration"], &[("migration", reason)]);
}

#[test]
fn alder_lake_without_small_cores_has_one_core_type() {
    if let Some(output) = boot("--cpu alderlake-p", &[]) {
        assert_for_both_users(&output, &[("cpu_core", [9, 9])], &[]);
    }
}

#[test]
fn zen4_checks_ibs_as_root_only() {
    let wrong_address = [("address", "fault address_error 64;")];
    let Some(output) = boot("--cpu zen4 --watchdog", &wrong_address) else {
        return;
    };
    let exceptions = [&[NO_BRANCHES], SIMULATED].concat();
    Report::of(&output, "root", 0).assert_machine(&[("cpu", [5, 5])], &exceptions);
    let denied = ["precise-loop", "precise-instruction"].map(|it| (it, "perf_event_paranoid"));
    let exceptions = [&denied[..], &exceptions].concat();
    Report::of(&output, "nobody", 0).assert_machine(&[("cpu", [5, 5])], &exceptions);
    assert_eq!(
        Report::of(&output, "address", 1).failures(),
        ["precise-loop"]
    );
}

#[test]
fn arm64_counts_instructions_exactly_and_a_user_without_access_checks_nothing() {
    let Some(mut guest) = Guest::new() else {
        return;
    };
    let allow = "sysctl -qw kernel.perf_event_paranoid=2 kernel.perf_user_access=1";
    guest
        .step("root", VALIDATE)
        .step("denied", &format!("nobody {VALIDATE}"))
        .step("allowed", &format!("{allow} && nobody {VALIDATE}"));
    let output = guest.run();
    let exceptions = [&[("user-read", "kernel.perf_user_access")], ARM].concat();
    let root = Report::of(&output, "root", 0);
    let pmus = [(root.0["machine"]["pmus"].as_str().unwrap(), [6, 7])];
    root.assert_machine(&pmus, &exceptions);
    Report::of(&output, "allowed", 0).assert_machine(&pmus, ARM);
    let denied = Report::of(&output, "denied", 1);
    let reason = "perf_event_paranoid is 3";
    denied.assert_rows("software", &SOFTWARE, &SOFTWARE.map(|it| (it, reason)));
    denied.assert_rows(pmus[0].0, &HARDWARE, &HARDWARE.map(|it| (it, reason)));
}

#[test]
fn big_little_is_checked_on_each_cluster() {
    let Some(mut guest) = Guest::new() else {
        return;
    };
    let allow = "sysctl -qw kernel.perf_user_access=1";
    guest
        .big_little()
        .step("root", &format!("{allow} && {VALIDATE}"));
    let report = Report::of(&guest.run(), "root", 0);
    for pmu in ["armv8_cortex_a53", "armv8_cortex_a57"] {
        // QEMU counts by its clock, which runs on whenever the other CPU wakes.
        let is_disturbed = report.row(pmu, "instructions")["status"] != "pass";
        let disturbance = &SIMULATED[..usize::from(is_disturbed)];
        report.assert_rows(pmu, &HARDWARE, &[ARM, disturbance].concat());
    }
    report.assert_rows("all", &["migration"], &[]);
}

#[test]
fn a_filter_that_kills_is_named_and_nothing_is_opened() {
    if !have(&["gcc"]) {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let mut confined = Command::new(workload("confine", &[], folder.path()));
    let output = confined
        .args(["kill", CORESCOPE, "doctor", "--validate"])
        .output()
        .unwrap();
    assert_eq!(output.status.code(), Some(1), "{output:?}");
    let table = String::from_utf8_lossy(&output.stdout);
    assert_has(&table, "[1] a seccomp filter");
    assert_has(&table, "\n0 passed, 0 failed, ");
}

#[test]
fn this_machine_passes_and_its_table_agrees_with_its_json() {
    if !may_count() {
        return;
    }
    let json = stdout_of(&mut corescope("doctor --validate --json"));
    let report = Report(serde_json::from_str(&json).unwrap());
    report.assert_rows("software", &SOFTWARE, &[]);
    let table = stdout_of(&mut corescope("doctor --validate"));
    assert_has(&single_spaced(&table), "page-faults software 500 10 50");
    if report.0["machine"]["pmus"] == "none" {
        let reason = "no hardware counters";
        report.assert_rows(Value::Null, &HARDWARE, &HARDWARE.map(|it| (it, reason)));
        assert_has(
            &single_spaced(&table),
            "user-read - - - - cannot be checked [1]",
        );
        assert_has(
            &table,
            &format!("{reason}\n4 passed, 0 failed, 14 cannot be checked\n"),
        );
    }
}
