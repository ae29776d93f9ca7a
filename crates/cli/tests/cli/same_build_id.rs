//! Files that share a build ID and differ in where their code is.

use corescope_testkit::{compile, have};

use crate::lab::*;
use crate::layouts::*;
use crate::support::*;

const PATCH: &str = "patchelf --set-rpath /opt/a/long/path/that/needs/more/room/lib app";

/// `app` is `ledger` amid code that never runs, as a program with fixed addresses.
fn patchable() -> Option<Lab> {
    let lab = Lab::with_perf().filter(|_| have(&["patchelf"]))?;
    for name in ["before", "after"] {
        let code = format!(
            ".text\n.type never_{name},%function\nnever_{name}: .skip 0x20000\n.size never_{name},0x20000\n"
        );
        std::fs::write(lab.path(&format!("{name}.s")), code).unwrap();
    }
    let source = corescope_testkit::repository().join("tests/workloads/ledger.c");
    sh(
        &lab,
        &format!(
            "gcc -O2 -g -no-pie -z noexecstack before.s '{}' after.s -pthread -o app",
            source.display()
        ),
    );
    Some(lab)
}

#[track_caller]
fn assert_unnamed(lab: &Lab, arguments: &str) {
    let output = lab.run(&format!("report -s symbol {arguments}"));
    let text = String::from_utf8_lossy(&output.stdout);
    assert!(
        !text.contains("never_") && !text.contains("touch"),
        "{text}"
    );
    assert_has(
        &stderr(&output),
        "its code is not where the recording mapped it",
    );
}

#[test]
fn a_patched_program_and_its_original_each_have_their_copy() {
    let Some(lab) = patchable() else { return };
    sh(
        &lab,
        &format!("$0 {STACKS} -o old ./app; {PATCH}; $0 {STACKS} -o new ./app"),
    );
    assert_ledger(&lab, "-i old");
    assert_ledger(&lab, "-i new");
    sh(&lab, "mv .cache kept");
    assert_unnamed(&lab, "-i old");
    assert_ledger(&lab, "-i new");
    sh(&lab, "mv kept .cache; rm app");
    assert_ledger(&lab, "-i new");
}

#[test]
fn one_recording_and_its_archive_hold_both_layouts() {
    let Some(lab) = patchable() else { return };
    // Written in place, and then as a new file.
    let script = format!("cp app first; ./app; {PATCH}; ./app; mv first app; ./app");
    sh(
        &lab,
        &format!("$0 {STACKS} sh -c '{script}'; $0 archive -o packed; rm app"),
    );
    assert_eq!(lab.folded("").weight("main;rent;touch"), 900);
    sh(&lab, "rm -r .cache");
    assert_eq!(lab.folded("-i packed").weight("main;rent;touch"), 900);
}

#[test]
fn perfs_recording_is_named_only_from_the_layout_that_it_mapped() {
    let Some(lab) = patchable() else { return };
    let record = format!("perf {FAULTS} -N --no-bpf-event");
    sh(
        &lab,
        &format!("cp app first; {record} -o old ./app; {PATCH}; {record} -o new ./app"),
    );
    assert_unnamed(&lab, "-i old");
    assert_eq!(own(&lab, "-i new", "touch"), 600);
    sh(&lab, "mv app second; mv first app");
    assert_unnamed(&lab, "-i new");
    // Our cache has both, and perf's recordings do not say which they need.
    sh(
        &lab,
        &format!("$0 {FAULTS} ./app; $0 {FAULTS} ./second; rm app"),
    );
    assert_eq!(
        ["-i old", "-i new"].map(|it| own(&lab, it, "touch")),
        [600; 2]
    );
}

#[test]
fn programs_that_were_given_the_same_build_id_keep_their_own_names() {
    let Some(lab) = Lab::new() else { return };
    let build = |source| {
        compile(
            "gcc",
            source,
            &["-Wl,--build-id=0x1234567812345678"],
            &lab.path("app"),
        )
    };
    build("ledger.c");
    // The cached copy is stripped, so the file at its path is tried for its debug data.
    sh(
        &lab,
        &format!("cp app full; strip app; $0 {FAULTS} -o old ./app"),
    );
    build("faults.c");
    lab.run(&format!("{FAULTS} -o new ./app 500"));
    assert_eq!(own(&lab, "-i new", "touch_pages"), 500);
    let entries = lab.report("-i old -d app -s symbol")["events"][0]["entries"].clone();
    assert!(
        entries
            .as_array()
            .unwrap()
            .iter()
            .all(|it| it["symbol"].is_null()),
        "{entries}"
    );
    sh(&lab, "mv full app");
    assert_eq!(own(&lab, "-i old", "touch"), 600);
    assert_eq!(own(&lab, "-i new", "touch_pages"), 500);
}
