//! Whatever happens to the recorder, its file is readable and every loss is told.

use std::io::Read;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Stdio};
use std::time::Duration;

use corescope_testkit::{have, repository, succeed};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use crate::lab::*;
use crate::support::*;

fn start_endless(lab: &Lab, flags: &str) -> Child {
    let _ = std::fs::remove_file(lab.path("perf.data"));
    let mut command = lab.corescope(&format!(
        "record -e cpu-clock -F 1000 {flags} ./split 1 100000000"
    ));
    let recorder = command
        .process_group(0)
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    crate::record_options::wait_for_records(lab, "perf.data");
    while lab.samples("perf.data") < 100 {
        std::thread::sleep(Duration::from_millis(20));
    }
    recorder
}

#[test]
fn a_killed_recorder_leaves_a_file_that_both_tools_read() {
    let Some(lab) = Lab::with_perf() else { return };
    lab.build("split", &[]);
    for flags in ["-g", "-g -z"] {
        let mut recorder = start_endless(&lab, flags);
        let written = lab.samples("perf.data");
        kill_process_group(Pid::from_child(&recorder), Signal::KILL).unwrap();
        recorder.wait().unwrap();
        assert!(lab.samples("perf.data") >= written);
        assert!(lab.folded("").percent("main;worker") > 90.0);
        assert_has(&lab.remarks("report"), "warning");
        if flags == "-g" {
            assert_eq!(lab.samples_by_perf("perf.data"), lab.samples("perf.data"));
        }
    }
}

#[test]
fn samples_reach_the_file_while_the_command_is_idle() {
    let Some(lab) = Lab::new() else { return };
    lab.build("ledger", &[]);
    let mut command = lab.corescope("record -e page-faults -c 1 sh -c");
    let mut recorder = command
        .arg("./ledger; read line")
        .stdin(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    crate::record_options::wait_for_records(&lab, "perf.data");
    let has_all = |_: &u32| {
        std::thread::sleep(Duration::from_millis(20));
        lab.folded("").weight("touch") == 600
    };
    assert!((0..500).any(|attempt| has_all(&attempt)));
    recorder.kill().unwrap();
    recorder.wait().unwrap();
    assert_eq!(lab.folded("").weight("touch"), 600);
}

#[test]
fn an_interrupt_finishes_the_file() {
    let Some(lab) = Lab::with_perf() else { return };
    lab.build("split", &[]);
    // After Ctrl-C the recorder dies of the signal, so that a shell's loop stops too.
    for (send, signal, end) in [
        (
            kill_process_group as fn(_, _) -> _,
            Signal::INT,
            (None, Some(2)),
        ),
        (kill_process, Signal::TERM, (Some(143), None)),
    ] {
        let mut recorder = start_endless(&lab, "-g");
        send(Pid::from_child(&recorder), signal).unwrap();
        let status = recorder.wait().unwrap();
        assert_eq!((status.code(), status.signal()), end);
        assert!(lab.report("--header-only")["last_sample_ns"].is_u64());
        assert_eq!(lab.samples_by_perf("perf.data"), lab.samples("perf.data"));
    }
}

#[test]
fn a_write_that_fails_keeps_what_came_before() {
    let Some(lab) = Lab::with_perf() else { return };
    let script = "ulimit -f 200; exec $0 record -N -g -e cpu-clock ./split 1 100000000";
    let output = lab.build("split", &[]).shell(script).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    let samples = lab.samples("perf.data");
    assert!(samples > 100);
    assert_has(
        &stderr(&output),
        &format!("the {samples} samples that were written are readable"),
    );
    assert_eq!(lab.samples_by_perf("perf.data"), samples);
}

#[test]
fn an_existing_output_becomes_old() {
    let Some(lab) = Lab::new() else { return };
    lab.run("record -e page-faults -c 1 -o out true");
    let first = std::fs::read(lab.path("out")).unwrap();
    lab.run("record -e page-faults -c 1 -o out true");
    assert_eq!(std::fs::read(lab.path("out.old")).unwrap(), first);
    assert_ne!(std::fs::read(lab.path("out")).unwrap(), first);
}

#[test]
fn a_full_ring_loses_samples_openly() {
    let Some(lab) = Lab::new() else { return };
    lab.build("faults", &[]);
    // The command stops the recorder, so that nothing drains the ring.
    let script = "kill -STOP $PPID; ./faults 20000; kill -CONT $PPID";
    let output = succeed(
        lab.corescope("record -e page-faults -c 1 -m 8 sh -c")
            .arg(script),
    );
    assert_has(&stderr(&output), "were lost while recording");
    let report = lab.report("");
    let (seen, lost) = (
        report["events"][0]["samples"].as_f64().unwrap(),
        report["lost"].as_f64().unwrap(),
    );
    assert!(lost > 10_000.0);
    assert_near(seen + lost, 20_200.0, 200.0);
    assert_has(
        &lab.text("report"),
        &format!("# Total Lost Samples: {lost}"),
    );
}

#[test]
fn lost_mappings_are_not_taken_for_lost_samples() {
    let Some(lab) = Lab::with_perf() else { return };
    // Nothing is sampled, and the recorder stays stopped until the command is all but over.
    let script = "taskset -pc $(cut -d\" \" -f39 /proc/$$/stat) $$; kill -STOP $PPID; for n in $(seq 600); do /bin/true; done; kill -CONT $PPID";
    let output = succeed(lab.corescope("record -e dummy -m 8 sh -c").arg(script));
    let remarks = stderr(&output);
    let lost = lab.report("")["lost"].as_u64().unwrap();
    assert_has(
        &remarks,
        &format!(" {lost} records of mappings and tasks were lost"),
    );
    assert!(!lab.perf("report --stats").contains("LOST_SAMPLES"));
}

#[test]
fn a_short_soak_accounts_for_every_sample() {
    let Some(lab) = Lab::with_perf().filter(|_| have(&["python3"])) else {
        return;
    };
    let soak = format!("CORESCOPE=$0 '{}/scripts/soak' 3", repository().display());
    succeed(&mut lab.shell(&soak));
}

#[test]
fn a_burst_shortens_stacks_instead_of_losing_samples() {
    for new_lab in [Lab::new, Lab::unprivileged] {
        let Some(lab) = new_lab() else { continue };
        let script = "kill -STOP $PPID; ./faults 500; kill -CONT $PPID; sleep 0.2; ./faults 7";
        let output = succeed(
            lab.build("faults", &[])
                .corescope("record -g -e page-faults -c 1 -m 1M sh -c")
                .arg(script),
        );
        assert_has(&stderr(&output), "stacks were shortened");
        assert_eq!(lab.folded("").weight("main;touch_pages"), 507);
        assert_eq!(lab.report("")["lost"], 0);
    }
}

#[test]
fn a_recorder_whose_output_stalls_can_still_be_stopped() {
    let Some(lab) = Lab::new() else { return };
    let mut command = lab
        .build("faults", &[])
        .corescope("record -e page-faults -c 1 -o - sh -c");
    let mut recorder = command
        .arg("./faults 10000; touch done")
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let has_ended = |_| {
        std::thread::sleep(Duration::from_millis(100));
        lab.path("done").exists()
            && kill_process(Pid::from_child(&recorder), Signal::TERM).is_ok()
            && recorder.try_wait().unwrap().is_some()
    };
    assert!((0..300).any(has_ended));
    assert!(!recorder.wait().unwrap().success());
}

#[test]
fn a_stalled_output_shortens_stacks_before_it_drops_samples() {
    let Some(lab) = Lab::new() else { return };
    lab.build("deep", &[]);
    let mut command = lab.corescope("record -g -e cpu-clock -c 250000 -o - sh -c");
    command.arg("timeout 60 ./deep 24 1500; touch done");
    let mut recorder = command
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    while !lab.path("done").exists() && recorder.try_wait().unwrap().is_none() {
        std::thread::sleep(Duration::from_millis(50));
    }
    let mut stream = Vec::new();
    recorder
        .stdout
        .take()
        .unwrap()
        .read_to_end(&mut stream)
        .unwrap();
    assert_has(
        &stderr(&recorder.wait_with_output().unwrap()),
        "stacks were shortened",
    );
    std::fs::write(lab.path("perf.data"), stream).unwrap();
    assert_has(
        &lab.remarks("report"),
        "shortened so that the recorder could keep up",
    );
    let folded = lab.folded("");
    assert!(
        folded.percent("main") > 0.0
            && folded.percent("[truncated]") > 0.0
            && folded.percent("spin") > 90.0
    );
}
