//! `doctor` and failed opens on the host, whose settings stay as they are.

use std::process::Command;

use corescope_testkit::{Unprivileged, announce_skip, have, is_root, paranoid_level, succeed};
use serde_json::Value;

use crate::support::*;

/// One finding of `doctor --json`.
pub fn finding(json: &str, check: &str) -> Value {
    let report: Value = serde_json::from_str(json).unwrap_or_else(|_| panic!("not JSON:\n{json}"));
    let mut findings = report["findings"].as_array().unwrap().iter();
    findings.find(|it| it["check"] == check).unwrap().clone()
}

#[test]
fn doctor_agrees_with_perf_about_hardware_counters() {
    let Some(user) = Unprivileged::new().filter(|_| have(&["perf"])) else {
        return;
    };
    let report = corescope_testkit::stdout_of(user.command(CORESCOPE).args(["doctor", "--json"]));
    assert_eq!(finding(&report, "user-space")["status"], "ok");
    let perfs = stderr_of(Command::new("perf").args(["stat", "-e", "cycles:u", "true"]));
    let summary = finding(&report, "hardware")["summary"].to_string();
    assert_eq!(
        summary.contains("no hardware counters"),
        perfs.contains("<not supported>"),
        "{summary}"
    );
}

#[test]
fn the_offered_capability_opens_the_kernels_side() {
    if !is_root() || paranoid_level() != 2 {
        return announce_skip("root, and kernel.perf_event_paranoid of 2");
    }
    let Some(user) = Unprivileged::new().filter(|_| have(&["setcap"])) else {
        return;
    };
    let stat = || {
        user.command(CORESCOPE)
            .args(["stat", "-e", "cs:k", "true"])
            .output()
            .unwrap()
    };
    let refusal = stderr(&stat());
    assert_has(
        &refusal,
        "cannot open event 'cs:k': kernel.perf_event_paranoid is 2",
    );
    let (_, setcap) = refusal.split_once("or: sudo ").unwrap();
    assert!(setcap.starts_with("setcap "), "{refusal}");
    succeed(Command::new("sh").args(["-c", setcap]));
    assert!(stat().status.success());
}

#[test]
fn another_users_process_is_named_as_the_cause() {
    if !is_root() {
        return announce_skip("root, to have two users");
    }
    let Some(user) = Unprivileged::new() else {
        return;
    };
    let pid = std::process::id().to_string();
    let output = user
        .command(CORESCOPE)
        .args(["stat", "-p", &pid, "true"])
        .output()
        .unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert_has(&stderr(&output), "belongs to user 0");
}

#[test]
fn running_out_of_descriptors_is_named_as_the_cause() {
    if !corescope_testkit::may_count() {
        return;
    }
    let script = format!(
        "ulimit -n 40; exec $0 stat -e {} true",
        ["faults:u"; 50].join(",")
    );
    let output = Command::new("sh")
        .args(["-c", &script, CORESCOPE])
        .output()
        .unwrap();
    assert_has(&stderr(&output), "the limit of 40 is used up");
}
