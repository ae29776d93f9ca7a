//! The flags of `record`.

use std::io::Write;
use std::process::Child;

use corescope_testkit::{stdout_of, succeed};

use crate::lab::*;
use crate::support::*;

/// Waits until the recorder has started its events, which is when its file gets records.
pub fn wait_for_records(lab: &Lab, file: &str) {
    let has_records = || {
        lab.corescope(&format!("report --stats -i {file}"))
            .output()
            .is_ok_and(|it| it.stdout.windows(4).any(|word| word == b"MMAP"))
    };
    for _ in 0..2000 {
        if has_records() {
            return;
        }
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    panic!("{file} never got records");
}

fn start_gated(lab: &Lab) -> Child {
    spawn_until_ready(&mut std::process::Command::new(lab.path("gated")))
}

#[test]
fn attaching_names_what_was_there_before() {
    let Some(lab) = Lab::new() else { return };
    lab.build("gated", &[]);
    for flag in ["-p", "-t"] {
        let mut workload = start_gated(&lab);
        let threads = corescope_workload::threads_of(workload.id());
        let is_second =
            |tid: &&u32| corescope_workload::thread_name(**tid).as_deref() == Some("second");
        let id = if flag == "-p" {
            workload.id()
        } else {
            *threads.iter().find(is_second).unwrap()
        };
        let file = format!("attached{flag}");
        let mut recorder = lab
            .corescope(&format!(
                "record -q -e page-faults -c 1 -o {file} {flag} {id}"
            ))
            .spawn()
            .unwrap();
        wait_for_records(&lab, &file);
        workload.stdin.take().unwrap().write_all(b"x").unwrap();
        assert!(workload.wait().unwrap().success() && recorder.wait().unwrap().success());
        let folded = lab.folded(&format!("-i {file}"));
        assert_eq!(folded.weight("second;work"), 3000, "{folded:?}");
        assert_eq!(
            folded.weight("first;work"),
            if flag == "-p" { 1000 } else { 0 }
        );
    }
}

#[test]
fn data_addresses_step_a_page_at_a_time() {
    let Some(lab) = Lab::new() else { return };
    lab.build("faults", &[])
        .run("record -d -e page-faults -c 1 ./faults 50");
    let addresses = lab.text("script -F addr -S touch_pages");
    let addresses: Vec<u64> = addresses
        .split_whitespace()
        .map(|hex| u64::from_str_radix(hex, 16).unwrap())
        .collect();
    assert_eq!(addresses.len(), 50);
    assert!(
        addresses
            .windows(2)
            .all(|pair| pair[1] - pair[0] == rustix::param::page_size() as u64)
    );
}

#[test]
fn frequency_sets_the_number_of_samples() {
    let Some(lab) = Lab::new() else { return };
    lab.build("split", &[])
        .run("record -e cpu-clock -F 500 ./split 1 100");
    let event = &lab.report("")["events"][0];
    assert_eq!(
        event["period"].as_u64(),
        event["samples"].as_u64().map(|samples| samples * 2_000_000)
    );
    assert_has(
        &lab.remarks("record -e cpu-clock -F 99999999 true"),
        "above kernel.perf_event_max_sample_rate",
    );
}

#[test]
fn with_any_clock_perf_knows_the_time_of_day() {
    let Some(lab) = Lab::with_perf() else { return };
    let now = || std::time::UNIX_EPOCH.elapsed().unwrap().as_secs();
    for clock in ["-k raw", "-k boottime", "-k real", "-k tai", "--regions"] {
        let start = now();
        lab.run(&format!("record {clock} -e page-faults:u -c 1 true"));
        let first = "TZ=UTC perf script -i perf.data -F tod,comm | sed -n '1s/ *true *//p' | date -uf - +%s";
        let time: u64 = stdout_of(&mut lab.shell(first)).trim().parse().unwrap();
        assert!((start..=now()).contains(&time), "{clock}: {time}");
    }
}

#[test]
fn each_event_keeps_its_own_terms() {
    let Some(lab) = Lab::new() else { return };
    lab.build("ledger", &[])
        .run("record -e page-faults/period=1,call-graph=dwarf,stack-size=1024/ -e minor-faults -c 10 ./ledger");
    assert_eq!(lab.folded("").weight("food;snack;touch"), 150);
    let flat = lab.folded("-e minor-faults");
    assert_near(flat.weight("ledger;touch") as f64, 500.0, 20.0);
    assert_has(
        &lab.remarks("export --format folded"),
        "choose another with -e",
    );
}

#[test]
fn a_breakpoint_samples_every_hit() {
    let Some(lab) = Lab::new() else { return };
    let addresses = stdout_of(
        &mut lab
            .build("watched", &["-no-pie"])
            .shell("nm watched | grep ' bump$' | cut -d' ' -f1"),
    );
    lab.run(&format!(
        "record -g -e mem:0x{}:x ./watched 77",
        addresses.trim()
    ));
    assert_eq!(lab.folded("").weight("main;bump"), 77);
}

#[test]
fn a_group_read_adds_up_across_threads() {
    let Some(lab) = Lab::new() else { return };
    let remarks = lab
        .build("ledger", &[])
        .remarks("record -e {page-faults,minor-faults}:S -c 1 ./ledger");
    let follows_threads = !remarks.contains("too old");
    for event in ["page-faults", "minor-faults"] {
        let touched = lab.folded(&format!("-e {event}")).weight("touch") as f64;
        assert_near(touched, if follows_threads { 600.0 } else { 500.0 }, 2.0);
    }
}

#[test]
fn children_are_followed_unless_that_is_declined() {
    let Some(lab) = Lab::new() else { return };
    lab.build("ledger", &[])
        .run("record -i -e page-faults -c 1 ./ledger");
    assert_eq!(lab.folded("").weight("touch"), 500);
}

#[test]
fn switch_events_frame_a_sleep() {
    let Some(lab) = Lab::new() else { return };
    lab.run("record --switch-events --sample-cpu -e cpu-clock sleep 0.2");
    let script = lab.text("script --show-switch-events -F time,cpu");
    let time = |line: &str| {
        line.split([']', ':'])
            .nth(1)
            .unwrap()
            .trim()
            .parse::<f64>()
            .unwrap()
    };
    let switches: Vec<_> = script
        .lines()
        .filter(|line| line.contains("SWITCH"))
        .collect();
    let sleeps = switches.windows(2).filter(|pair| {
        pair[0].contains("OUT") && pair[1].contains("IN") && time(pair[1]) - time(pair[0]) > 0.19
    });
    assert_ne!(sleeps.count(), 0, "{script}");
}

#[test]
fn compressed_and_piped_recordings_hold_the_same() {
    let Some(lab) = Lab::new() else { return };
    lab.build("ledger", &[WITH_FRAME_POINTERS]);
    let record = "record --call-graph fp -e page-faults -c 1";
    lab.run(&format!("{record} -o plain ./ledger"));
    lab.run(&format!("{record} -z -o packed ./ledger"));
    let size = |file| lab.path(file).metadata().unwrap().len();
    assert!(size("packed") < size("plain") / 3);
    assert_eq!(lab.folded("-i packed").weight("rent;touch"), 400);

    // The command's own output must stay out of the stream.
    let piped = stdout_of(&mut lab.shell(&format!(
        "$0 {record} -o - sh -c 'echo noise; ./ledger' | $0 export --format folded -i -"
    )));
    assert_eq!(Folded::parse(&piped).weight("rent;touch"), 400);
}

#[test]
fn a_later_rebuild_changes_no_report() {
    let Some(lab) = Lab::new() else { return };
    for flags in [&[][..], &["-Wl,--build-id=none"], &["-gsplit-dwarf"]] {
        lab.build("ledger", flags)
            .run("record -g -e page-faults -c 1 ./ledger");
        let before = lab.text("report");
        assert_has(&before, "snack (inlined)");
        corescope_testkit::compile("gcc", "split.c", flags, &lab.path("ledger"));
        succeed(&mut lab.shell("rm -f *.dwo"));
        assert_eq!(lab.text("report"), before);

        // Without the copy there are no names, which is better than those of the new file.
        std::fs::remove_dir_all(lab.path(".cache")).unwrap();
        assert_has(&lab.remarks("report"), "does not match the recording");
        assert!(!lab.text("report").contains("work_"));
    }
}

#[test]
fn a_program_that_is_replaced_between_runs_keeps_both_sets_of_names() {
    let Some(lab) = Lab::new() else { return };
    for flags in [&[][..], &["-Wl,--build-id=none"]] {
        lab.build("ledger", flags).build("faults", flags);
        let script = "mv ledger program; ./program; sleep 0.1; mv faults program; ./program 123; sleep 0.1; rm program";
        succeed(
            lab.corescope("record -e page-faults -c 1 sh -c")
                .arg(script),
        );
        let folded = lab.folded("");
        assert_eq!(
            (folded.weight("touch"), folded.weight("touch_pages")),
            (600, 123)
        );
    }
}

#[test]
fn no_copies_are_kept_on_request() {
    let Some(lab) = Lab::new() else { return };
    lab.build("ledger", &[])
        .run("record -N -e page-faults -c 1 ./ledger");
    assert!(!lab.path(".cache").exists());
    assert_eq!(lab.folded("").weight("touch"), 600);
}

#[test]
fn mistakes_are_refused_by_name_before_the_old_file_is_touched() {
    let Some(lab) = Lab::new() else { return };
    std::fs::write(lab.path("perf.data"), "precious").unwrap();
    for (arguments, expected) in [
        ("record -e cylces true", "cycles"),
        ("record -e duration_time true", "cannot be sampled"),
        ("record --call-graph orc true", "use fp, lbr, dwarf"),
        ("record --keep-stacks true", "add -g"),
        ("record -F 0 true", "samples a second"),
        ("record --intr-regs true", "--intr-regs"),
        (
            "record -o no/such/folder true",
            "cannot create no/such/folder",
        ),
        ("run -o - true", "must name a file"),
    ] {
        assert_has(&lab.refusal(arguments), expected);
    }
    assert_eq!(std::fs::read(lab.path("perf.data")).unwrap(), b"precious");
}

#[test]
fn the_command_keeps_the_signals_that_it_was_told_to_ignore() {
    let Some(lab) = Lab::new() else { return };
    for traps in ["", "trap '' PIPE USR1;"] {
        let ignored = |recorder| {
            let line = stdout_of(
                &mut lab.shell(&format!("{traps} {recorder} grep SigIgn /proc/self/status")),
            );
            // The command always gets SIGINT, which a shell ignores for its background jobs.
            u64::from_str_radix(line["SigIgn:".len()..].trim(), 16).unwrap() & !2
        };
        assert_eq!(ignored("$0 record"), ignored(""));
    }
}

#[test]
fn run_reports_even_if_the_command_deletes_the_recording() {
    let Some(lab) = Lab::new() else { return };
    let text = stdout_of(
        lab.build("split", &[])
            .corescope("run sh -c")
            .arg("./split 1 30; rm perf.data"),
    );
    assert_has(&text, "work_50");
    assert_has(&text, "report -i perf.data\n");
    assert_has(&lab.text("report"), "work_50");
}

#[test]
fn a_program_that_the_kernel_hides_is_named() {
    let Some(lab) = Lab::unprivileged().filter(|_| corescope_testkit::is_root()) else {
        return;
    };
    succeed(&mut lab.build("faults", &[]).shell("chmod 711 faults"));
    for command in ["run", "stat", "record"] {
        assert_has(
            &lab.refusal(&format!("{command} ./faults")),
            "faults cannot be read",
        );
    }
    assert_has(
        &lab.remarks("record env ./faults"),
        "nothing of faults was measured",
    );
    assert_has(&lab.remarks("report"), "nothing of faults was measured");
}

#[test]
fn mode_bits_that_the_kernel_ignores_hide_nothing() {
    let Some(lab) = Lab::unprivileged().filter(|_| corescope_testkit::is_root()) else {
        return;
    };
    std::fs::write(lab.path("script"), "#!/bin/sh\nexec ./faults 77\n").unwrap();
    succeed(
        &mut lab
            .build("faults", &[])
            .shell("chmod 6755 script; chmod 2745 faults"),
    );
    for command in ["./script", "./faults 77"] {
        lab.run(&format!("record -e page-faults -c 1 {command}"));
        assert_eq!(lab.folded("").weight("touch_pages"), 77);
    }
}

#[test]
fn too_much_locked_memory_is_diagnosed() {
    let Some(lab) = Lab::unprivileged() else {
        return;
    };
    if rustix::process::getrlimit(rustix::process::Resource::Memlock)
        .current
        .is_some_and(|limit| limit < 1 << 30)
    {
        assert_has(&lab.refusal("record -m 1G true"), "perf_event_mlock_kb");
    }
}
