//! A recorder that gets too little CPU time or memory gives up stack bytes or rate, and no time.

use std::io::Read;
use std::process::Stdio;

use corescope_testkit::succeed;

use crate::lab::*;
use crate::support::*;

/// That the weights of `alone` and `together` are the CPU times that `stampede` printed. Each
/// thread ends with a part of a period on each CPU, which no profiler samples.
#[track_caller]
fn assert_weights(lab: &Lab, printed: &[u8], tolerance: f64) {
    let (folded, printed) = (lab.folded(""), String::from_utf8_lossy(printed));
    for (name, truth) in ["alone", "together"]
        .into_iter()
        .zip(printed.split_whitespace())
    {
        let ratio = folded.weight(name) as f64 / truth.parse::<f64>().unwrap();
        assert!(
            (ratio - 1.0).abs() < tolerance,
            "{name} has {ratio} of its time"
        );
    }
}

#[test]
fn a_thousand_runnable_threads_cost_no_samples() {
    for new_lab in [Lab::new, Lab::unprivileged] {
        let Some(lab) = new_lab() else { continue };
        let output = lab
            .build("stampede", &[])
            .run("record -g -e cpu-clock ./stampede 1000 4000");
        assert_eq!(lab.report("")["lost"], 0, "{}", stderr(&output));
        assert_weights(&lab, &output.stdout, 0.2);
    }
}

#[test]
fn a_stopped_recorder_with_small_rings_loses_stack_bytes_alone() {
    let Some(lab) = Lab::unprivileged() else {
        return;
    };
    // The ring holds 8 ms of whole samples.
    let stops = "for _ in 1 2 3 4 5 6 7 8; do sleep 0.1; kill -STOP $PPID; sleep 0.1; kill -CONT $PPID; done";
    let line = format!(
        "ulimit -l 0; corescope record -g -F 999 -e cpu-clock sh -c '({stops}) & ./stampede 2 1000; wait'"
    );
    let output = succeed(&mut lab.build("stampede", &[]).typed(&line));
    assert_has(&stderr(&output), "stacks were shortened");
    assert_eq!(lab.report("")["lost"], 0, "{}", stderr(&output));
    assert_weights(&lab, &output.stdout, 0.1);
}

#[test]
fn the_first_stall_of_a_clock_loses_nothing_either() {
    let Some(lab) = Lab::new() else { return };
    let line = "corescope record -g -e cpu-clock sh -c 'kill -STOP $PPID; ./stampede 2 200; kill -CONT $PPID'";
    let output = succeed(&mut lab.build("stampede", &[]).typed(line));
    assert_eq!(lab.report("")["lost"], 0, "{}", stderr(&output));
    assert_weights(&lab, &output.stdout, 0.2);
}

#[test]
fn a_stalled_output_thins_samples_and_scales_their_periods() {
    let Some(lab) = Lab::with_perf() else { return };
    let mut command = lab
        .build("stampede", &[])
        .corescope("record -g -e cpu-clock -F 25000 -o - sh -c");
    command.arg("./stampede 2 4000 >times; touch done");
    let mut recorder = command
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    while !lab.path("done").exists() && recorder.try_wait().unwrap().is_none() {
        std::thread::sleep(std::time::Duration::from_millis(50));
    }
    let mut stream = Vec::new();
    recorder
        .stdout
        .take()
        .unwrap()
        .read_to_end(&mut stream)
        .unwrap();
    assert!(recorder.wait().unwrap().success());
    std::fs::write(lab.path("perf.data"), stream).unwrap();
    assert_has(
        &lab.remarks("report"),
        "the periods of the others are scaled",
    );
    assert_weights(&lab, &std::fs::read(lab.path("times")).unwrap(), 0.15);
    assert_eq!(lab.samples_by_perf("perf.data"), lab.samples("perf.data"));
}

#[test]
fn larger_rings_are_advised_only_to_a_user_who_can_have_them() {
    let Some(lab) = Lab::unprivileged() else {
        return;
    };
    let remarks = |limit: &str, flags: &str| {
        let stopped = "sh -c 'kill -STOP $PPID; ./faults 60000; kill -CONT $PPID'";
        let line = format!("{limit} corescope record -e page-faults -c 1 {flags} {stopped}");
        stderr(&succeed(&mut lab.typed(&line)))
    };
    lab.build("faults", &[]);
    let limited = remarks("ulimit -l 0;", "");
    assert_has(&limited, "were lost while recording");
    assert!(!limited.contains("-m"), "{limited}");
    assert_has(&remarks("", "-m 4"), "K doubles them");
}
