//! Finding the recorded binaries and their debug data.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use corescope_testkit::{announce_skip, compile, have, stdout_of};

use crate::lab::*;
use crate::layouts::*;
use crate::made_up::{self, KERNEL};
use crate::support::*;

/// The warnings that name `file`.
fn warnings_about(lab: &Lab, arguments: &str, file: &str) -> Vec<String> {
    let remarks = lab.remarks(format!("report {arguments}").trim());
    remarks
        .lines()
        .filter(|line| line.contains(file))
        .map(str::to_owned)
        .collect()
}

#[test]
fn debug_data_is_read_wherever_a_toolchain_puts_it() {
    for layout in [DEBUG_LINK, DEBUG_LINK_BY_CRC, ZLIB, ZSTD, DWO, DWP, DWZ] {
        let Some(lab) = layout.lab() else { continue };
        lab.run(&format!("{STACKS} bin/ledger"));
        assert_ledger(&lab, "");
    }
}

#[test]
fn mini_debug_info_names_a_stripped_program() {
    let Some(lab) = MINI_DEBUG_INFO.lab() else {
        return;
    };
    lab.run(&format!("{STACKS} bin/ledger"));
    let folded = lab.folded("");
    assert_eq!(
        [
            folded.weight("main;rent;touch"),
            folded.weight("main;food;touch")
        ],
        [300, 200]
    );
}

#[test]
fn a_debug_file_of_another_build_is_not_used() {
    let Some(lab) = DEBUG_LINK.lab() else { return };
    lab.run(&format!("{FAULTS} -N bin/ledger"));
    assert_eq!(own(&lab, "", "touch"), 600);
    compile(
        "gcc",
        "ledger.c",
        &["-Wl,--build-id=md5"],
        &lab.path("bin/.debug/ledger.dbg"),
    );
    assert_eq!(own(&lab, "", "touch"), 0);
}

#[test]
fn perfs_cache_has_what_was_deleted() {
    let Some(lab) = PLAIN.lab().filter(|_| have(&["perf"])) else {
        return;
    };
    lab.perf(&format!(
        "{FAULTS} --no-bpf-event -o perf.data -m 16M --call-graph dwarf,1024 bin/ledger"
    ));
    sh(&lab, "rm -r bin");
    assert_ledger(&lab, "");
    sh(&lab, "mkdir copy; mv .debug copy");
    assert_eq!(own(&lab, "", "touch"), 0);
    assert_ledger(&lab, "--symfs copy");
}

#[test]
fn under_symfs_nothing_else_is_searched() {
    let Some(lab) = DEBUG_LINK.lab() else { return };
    lab.run(&format!("{STACKS} bin/ledger"));
    sh(&lab, "mkdir copy");
    assert_eq!(own(&lab, "--symfs copy", "touch"), 0);
    sh(&lab, "cp --parents \"$PWD/bin/ledger\" copy");
    assert_eq!(own(&lab, "--symfs copy", "touch"), 0);
    sh(
        &lab,
        "id=$(readelf -n bin/ledger | sed -n 's/.*Build ID: \\(..\\)/\\1\\//p')
        install -D bin/.debug/ledger.dbg copy/usr/lib/debug/.build-id/$id.debug",
    );
    assert_ledger(&lab, "--symfs copy");
}

#[test]
fn a_missing_or_other_binary_gives_one_warning() {
    let Some(lab) = PLAIN.lab() else { return };
    sh(
        &lab,
        &format!("\"$0\" {FAULTS} -N sh -c 'bin/ledger; bin/ledger'"),
    );
    assert!(warnings_about(&lab, "", "bin/ledger").is_empty());
    let report = lab.report("--sort dso");
    let entry = &report["events"][0]["entries"][0];
    assert_eq!(entry["dso"], "ledger");
    let share = format!(
        "in {:.2}% of samples",
        entry["self"]["percent"].as_f64().unwrap()
    );
    let path = lab.path("bin/ledger");

    let assert_warned = |cause: &str| {
        let warnings = warnings_about(&lab, "", "bin/ledger");
        assert_eq!(warnings.len(), 1, "{warnings:?}");
        assert_has(&warnings[0], &format!("{share}: {cause}; tried "));
        let (_, places) = warnings[0].split_once("; tried ").unwrap();
        for place in [
            ".cache/corescope/binaries/",
            path.to_str().unwrap(),
            ".debug/.build-id/",
        ] {
            assert_has(places, place);
        }
        assert_eq!(own(&lab, "", "touch"), 0);
    };
    sh(&lab, "rm bin/ledger");
    assert_warned("not found");
    compile("gcc", "ledger.c", &["-O1"], &path);
    assert_warned("does not match the recording");
}

#[test]
fn a_program_in_a_container_is_named_while_it_lives_and_after() {
    let Some(lab) = PLAIN.lab().filter(|_| have(&["unshare"])) else {
        return;
    };
    if !lab
        .shell("unshare -rm mount -t tmpfs none bin")
        .output()
        .unwrap()
        .status
        .success()
    {
        return announce_skip("the right to make a mount namespace");
    }
    // Outside, another program has the same path.
    sh(&lab, "mkdir app");
    compile("gcc", "faults.c", &[], &lab.path("app/ledger"));
    let enter = "unshare -rm sh -c 'mount -t tmpfs none app && cp bin/ledger app &&";

    sh(
        &lab,
        &format!("\"$0\" {STACKS} {enter} exec app/ledger stay' </dev/null"),
    );
    assert_ledger(&lab, "");
    sh(&lab, "rm -r .cache");

    let mut container = lab.shell(&format!(
        "exec {enter} echo && read _ && exec app/ledger stay'"
    ));
    let mut container = container
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(container.stdout.take().unwrap()).lines();
    lines.next();
    // The recorder's command lets the program start, and ends once that has done its work.
    let pid = container.id();
    let wait = format!("echo >/proc/{pid}/fd/0; read _ </proc/{pid}/fd/1");
    sh(&lab, &format!("\"$0\" {STACKS} -N -p {pid} sh -c '{wait}'"));
    assert_ledger(&lab, "");

    drop(container.stdin.take());
    container.wait().unwrap();
    assert_eq!(own(&lab, "", "touch"), 0);
    assert_has(
        &warnings_about(&lab, "", "app/ledger")[0],
        "does not match the recording",
    );
}

#[test]
fn kallsyms_and_vmlinux_name_a_kernel_that_was_moved() {
    let Some(lab) = PLAIN.lab().filter(|_| have(&["nm"])) else {
        return;
    };
    sh(&lab, "nm -n --defined-only bin/ledger > bin/kallsyms");
    let symbols = std::fs::read_to_string(lab.path("bin/kallsyms")).unwrap();
    let address = |name: &str| {
        let line = symbols
            .lines()
            .find(|line| line.ends_with(&format!(" {name}")));
        KERNEL + u64::from_str_radix(line.unwrap().split(' ').next().unwrap(), 16).unwrap()
    };
    let samples = ["touch", "touch", "rent"].map(address);
    made_up::kernel(
        &lab.path("perf.data"),
        ("main", address("main")),
        &samples,
        |_, _| {},
    );
    assert_eq!(
        warnings_about(&lab, "", "[kernel.kallsyms], which is in 100.00%").len(),
        1
    );

    let lines = |arguments| lab.text(&format!("report -s symbol,srcfile {arguments}"));
    lab.run("archive --kallsyms bin/kallsyms -o list");
    lab.run("archive --vmlinux bin/ledger -o image");
    let assert_named = |arguments, has_lines| {
        assert_eq!(
            ["touch", "rent"].map(|name| own(&lab, arguments, name)),
            [2, 1],
            "{arguments}"
        );
        assert_eq!(
            lines(arguments).contains("ledger.c"),
            has_lines,
            "{arguments}"
        );
    };
    assert_named("--kallsyms bin/kallsyms", false);
    assert_named("--vmlinux bin/ledger", true);
    assert_named("-i list --vmlinux bin/ledger", true);
    sh(&lab, "rm -r bin");
    assert_named("-i list", false);
    assert_named("-i image", true);
}

#[test]
fn a_32_bit_process_is_never_named_from_the_64_bit_vdso() {
    if !cfg!(target_arch = "x86_64") {
        return announce_skip("an x86-64 machine");
    }
    let Some(lab) = Lab::with_perf().filter(|_| have(&["i686-linux-gnu-gcc"])) else {
        return;
    };
    compile(
        "i686-linux-gnu-gcc",
        "clock.c",
        &["-static"],
        &lab.path("narrow"),
    );
    compile("gcc", "clock.c", &[], &lab.path("wide"));
    if lab
        .shell("./narrow")
        .status()
        .is_ok_and(|status| !status.success())
    {
        return announce_skip("a kernel that runs 32-bit programs");
    }
    // With the vdso known by the build ID of the 64-bit one, and by nothing.
    for flags in ["", "-B"] {
        let record = format!(
            "perf record --no-bpf-event -o perf.data -e cpu-clock:u {flags} sh -c './wide; ./narrow'"
        );
        stdout_of(&mut lab.shell(&record));
        if lab.perf("buildid-list -i perf.data").contains("[vdso32]") {
            continue;
        }
        let report = lab.report("-c narrow -d [vdso] --sort symbol");
        let entries = report["events"][0]["entries"].as_array().unwrap();
        assert!(
            !entries.is_empty() && entries.iter().all(|it| it["symbol"].is_null()),
            "{report}"
        );
        let warnings = warnings_about(&lab, "", "[vdso]");
        assert_eq!(warnings.len(), 1, "{warnings:?}");
        assert_has(&warnings[0], "the process is 32-bit");
    }
    sh(
        &lab,
        "\"$0\" record -e cpu-clock:u -g sh -c './wide; ./narrow'",
    );
    assert!(warnings_about(&lab, "", "[vdso]").is_empty());
    assert!(lab.folded("-c narrow -d [vdso]").percent("main") > 95.0);
}
