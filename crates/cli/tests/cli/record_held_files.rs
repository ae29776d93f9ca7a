//! The recorder holds a binary no longer than the recorded program does.

use std::process::Child;

use corescope_testkit::{compile, succeed};

use crate::lab::*;
use crate::layouts::{FAULTS, own, sh};
use crate::support::*;

pub fn with_short_lived(lab: Lab) -> Lab {
    let same_id = "-Wl,--build-id=0x5858585858585858";
    compile(
        "gcc",
        "short_lived.c",
        &[same_id, "-DTEMPLATE"],
        &lab.path("template"),
    );
    lab.build("short_lived", &[]);
    lab
}

/// The deleted files of the lab that the recorder has open.
fn deleted_files(lab: &Lab, recorder: &Child) -> usize {
    let descriptors = std::fs::read_dir(format!("/proc/{}/fd", recorder.id())).unwrap();
    let files = descriptors.filter_map(|it| it.ok()?.path().read_link().ok());
    let is_deleted = |path: &std::path::PathBuf| {
        path.parent() == Some(lab.folder()) && path.to_string_lossy().ends_with(" (deleted)")
    };
    files.filter(is_deleted).count()
}

/// How many of the short-lived programs have all their samples under their own name.
pub fn named_programs(lab: &Lab) -> usize {
    let report = succeed(&mut lab.shell("ulimit -n 128; $0 report --json -s comm,symbol"));
    let report: serde_json::Value = serde_json::from_slice(&report.stdout).unwrap();
    let entries = report["events"][0]["entries"].as_array().unwrap().iter();
    let works = entries.filter_map(|it| Some((it["symbol"].as_str()?.strip_prefix("work_")?, it)));
    works
        .inspect(|(number, entry)| assert_eq!(entry["comm"], *number, "{entry}"))
        .filter(|(_, entry)| entry["self"]["samples"] == 3)
        .count()
}

#[test]
fn deleted_programs_are_closed_and_keep_their_names() {
    for new_lab in [Lab::new, Lab::unprivileged] {
        let Some(lab) = new_lab().map(with_short_lived) else {
            continue;
        };
        // Each stays for long enough to be opened on any machine.
        let script = "for n in 1 2 3 4 5; do sed s/XXXXXXXX/0000000$n/g template > 0000000$n
            truncate -s 1M 0000000$n; chmod +x 0000000$n; ./0000000$n; done; echo; read _; rm 0000000*; echo; read _";
        let mut recorder =
            spawn_until_ready(lab.corescope(&format!("{FAULTS} -g sh -c")).arg(script));
        eventually("they are named", || {
            lab.corescope("report").output().unwrap().status.success()
                && own(&lab, "", "work_00000005") == 3
        });
        step(&mut recorder);
        eventually("they are closed", || deleted_files(&lab, &recorder) == 0);
        step(&mut recorder);
        recorder.wait().unwrap();
        assert_eq!(own(&lab, "", "work_00000001"), 3);
    }
}

#[test]
fn a_deleted_library_is_held_until_it_is_unloaded() {
    for new_lab in [Lab::new, Lab::unprivileged] {
        let Some(lab) = new_lab() else { continue };
        compile(
            "gcc",
            "plugin_host.c",
            &["-DPLUGIN", "-shared", "-fPIC"],
            &lab.path("built"),
        );
        let mut command = lab
            .build("plugin_host", &[])
            .corescope(&format!("{FAULTS} -g sh -c"));
        let mut recorder =
            spawn_until_ready(command.arg("cp built plugin.so; exec ./plugin_host ./plugin.so"));
        eventually("its mapping is written", || {
            let script = lab.corescope("script --show-mmap-events").output().unwrap();
            String::from_utf8_lossy(&script.stdout).contains("plugin.so")
        });
        step(&mut recorder);
        std::thread::sleep(std::time::Duration::from_secs(1));
        assert_eq!(deleted_files(&lab, &recorder), 1);
        step(&mut recorder);
        eventually("it is closed", || deleted_files(&lab, &recorder) == 0);
        step(&mut recorder);
        recorder.wait().unwrap();
        assert_eq!(lab.folded("").weight("main;plugin_work"), 25);
    }
}

#[test]
fn thousands_of_programs_need_few_descriptors_and_give_few_warnings() {
    let Some(lab) = Lab::new().map(with_short_lived) else {
        return;
    };
    if !corescope_testkit::is_root() {
        return corescope_testkit::announce_skip("root, whose recorder is never kept waiting");
    }
    for (count, padding) in [(3000, 0), (600, 200_000)] {
        let record =
            format!("$0 {FAULTS} --call-graph dwarf,1024 ./short_lived template {count} {padding}");
        sh(&lab, &format!("rm -rf .cache; ulimit -n 256; {record}"));
        // A host may stall the recorder for longer than a program lives.
        let named = named_programs(&lab);
        assert!(named >= count * 98 / 100, "{named} of {count}");
    }
    sh(&lab, "rm -r .cache");
    let remarks = lab.remarks("report");
    assert_eq!(remarks.matches("no symbols for").count(), 5, "{remarks}");
    assert_has(&remarks, "no symbols for 596 more binaries");
}
