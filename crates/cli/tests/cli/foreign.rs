//! One architecture's recordings, read on another.

use std::path::Path;

use corescope_testkit::{Guest, compile, have, is_root, shared, stdout_of};

use crate::damaged::as_if_killed;
use crate::lab::*;
use crate::support::*;

#[test]
fn arm64_and_s390x_recordings_give_their_native_perfs_stacks() {
    let Some(recordings) = shared("recordings").filter(|_| have(&["gzip"])) else {
        return;
    };
    let lab = Lab::plain();
    for name in [
        "arm64/dwarf",
        "arm64/fp",
        "arm64/group-read",
        "s390x/dwarf",
        "s390x/group-read",
        "s390x/pipe",
    ] {
        let stem = recordings.join(name).display().to_string();
        let symfs = Path::new(&stem).with_file_name("symfs");
        let native = stdout_of(&mut lab.shell(&format!("gzip -dc {stem}.script.txt.gz")));
        let ours = lab.text(&format!(
            "script -f --no-inline --ns --symfs {} -i {stem}.data",
            symfs.display()
        ));
        let difference = native
            .lines()
            .zip(ours.lines())
            .enumerate()
            .find(|(_, (native, ours))| native != ours);
        assert_eq!(difference, None, "{name}");
        assert_eq!(native.lines().count(), ours.lines().count(), "{name}");
    }
}

#[test]
fn the_arm64_build_reports_an_x86_recording_as_the_host_does() {
    let (Some(mut guest), Some(lab)) = (Guest::new(), Lab::new()) else {
        return;
    };
    lab.build("split", &["-static"])
        .run("record -g --keep-stacks -e cpu-clock:u -F 1000 ./split 2 30");
    let inside = format!(
        "symfs{}",
        lab.path("split").canonicalize().unwrap().display()
    );
    guest
        .add(&lab.path("perf.data"), "host.data")
        .add(&lab.path("split"), &inside);
    let commands = ["report", "report --sort srcline", "script"];
    for command in commands {
        guest.step(
            command,
            &format!("corescope {command} -f -i /files/host.data --symfs /files/symfs"),
        );
    }
    let output = guest.run();
    assert_has(&lab.text("report"), "work_50\n");
    for command in commands {
        assert_eq!(
            output.succeeded(command).stdout,
            lab.text(command),
            "{command}"
        );
    }
}

#[test]
fn a_32_bit_x86_program_unwinds_in_both_recorders_files() {
    const COMPILER: &str = "i686-linux-gnu-gcc";
    let Some(lab) = Lab::with_perf().filter(|_| cfg!(target_arch = "x86_64") && have(&[COMPILER]))
    else {
        return;
    };
    compile(COMPILER, "ledger.c", &["-static"], &lab.path("ledger"));
    if !lab.shell("./ledger").status().unwrap().success() {
        return corescope_testkit::announce_skip("a kernel that runs 32-bit programs");
    }
    lab.run("record -g -e page-faults -c 1 ./ledger");
    assert_eq!(lab.folded("").weight("main;food;snack;touch"), 150);
    if is_root() {
        lab.perf("record --call-graph dwarf -e page-faults -c 1 -m 4096 -o perf.data ./ledger");
        assert_eq!(lab.folded("").weight("main;food;snack;touch"), 150);
    }
}

#[test]
fn a_32_bit_arm_program_recorded_on_arm64_unwinds_on_the_host() {
    const COMPILER: &str = "arm-linux-gnueabihf-gcc";
    let Some(mut guest) = Guest::new().filter(|_| have(&[COMPILER])) else {
        return;
    };
    let lab = Lab::plain();
    std::fs::create_dir(lab.path("files")).unwrap();
    compile(
        COMPILER,
        "ledger.c",
        &["-static"],
        &lab.path("files/ledger"),
    );
    guest.add(&lab.path("files/ledger"), "ledger");
    let output = {
        guest.step(
            "record",
            "corescope record -g --keep-stacks -e page-faults:u -c 1 ledger && chmod a+r perf.data",
        );
        guest.run()
    };
    output.succeeded("record");
    let folded = lab.folded(&format!(
        "-f --symfs . -i {}",
        output.path("perf.data").display()
    ));
    assert_eq!(folded.weight("main;food;snack;touch"), 150, "{folded:?}");
}

#[test]
fn a_killed_arm64_recording_keeps_the_callers_of_its_leaves() {
    let Some(arm64) = shared("recordings/arm64") else {
        return;
    };
    let lab = Lab::plain();
    as_if_killed(&arm64.join("fp.data"), &lab.path("perf.data"));
    let symfs = format!("-f --symfs {}/symfs", arm64.display());
    assert_eq!(
        lab.folded(&symfs),
        lab.folded(&format!("{symfs} -i {}/fp.data", arm64.display()))
    );
}

#[test]
fn export_takes_an_event_of_all_types_of_core() {
    let Some(path) = shared("corpus/perf-data/quipper-hybrid_topology.data") else {
        return;
    };
    let lab = Lab::plain();
    let weight = |event: &str| -> u64 {
        lab.folded(&format!("-f -i {} -e {event}", path.display()))
            .0
            .values()
            .sum()
    };
    assert!(weight("cycles") > 0);
    assert_eq!(
        weight("cycles"),
        weight("cpu_core/cycles:ppp/") + weight("cpu_atom/cycles:ppp/")
    );
}

#[test]
fn counter_values_are_sort_keys() {
    let Some(path) = shared("recordings/arm64/group-read.data") else {
        return;
    };
    let (lab, input) = (Lab::plain(), format!("-f -i {}", path.display()));
    let script = lab.text(&format!("script -G -F counters {input}"));
    let totals = script.lines().next().unwrap().trim();
    let (event, value) = totals.rsplit(' ').next().unwrap().split_once('=').unwrap();
    let has = |key: &str, expected: serde_json::Value| {
        let report = lab.report(&format!("--no-group --sort {key} {input}"));
        let mut entries = report["events"][0]["entries"].as_array().unwrap().iter();
        entries.any(|entry| entry[key] == expected)
    };
    assert!(has("counters", totals.into()));
    assert!(has(event, value.parse::<u64>().unwrap().into()));
}
