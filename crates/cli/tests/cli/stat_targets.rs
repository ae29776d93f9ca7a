//! `stat` on running processes, and under signals.

use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};

use corescope_testkit::{have, may_count, succeed};
use tempfile::TempDir;

use crate::support::*;

/// Starts a command that ends with its standard input, and waits for its first line.
/// Attaches to `gated`, lets it run once the first interval shows, and sums each thread's faults.
fn faults_by_thread(selection: impl Fn(u32) -> String) -> [f64; 2] {
    let folder = TempDir::new().unwrap();
    let mut gated = spawn_until_ready(&mut Command::new(workload("gated", &[], folder.path())));
    let mut stat = corescope(&format!(
        "stat -x, -I 20 --per-thread -e faults:u {}",
        selection(gated.id())
    ));
    let mut stat = stat.stderr(Stdio::piped()).spawn().unwrap();
    let (mut output, mut text) = (BufReader::new(stat.stderr.take().unwrap()), String::new());
    output.read_line(&mut text).unwrap();
    drop(gated.stdin.take());
    // The target stays a zombie meanwhile, which must count as having ended.
    output.read_to_string(&mut text).unwrap();
    assert!(stat.wait().unwrap().success(), "{text}");
    gated.wait().unwrap();
    ["first-", "second-"].map(|name| {
        let rows = csv_rows(&text)
            .into_iter()
            .filter(|row| row[1].starts_with(name));
        rows.filter_map(|row| row[2].parse::<f64>().ok()).sum()
    })
}

#[test]
fn running_threads_give_their_truth() {
    if !may_count() || !have(&["gcc"]) {
        return;
    }
    let [first, second] = faults_by_thread(|pid| format!("-p {pid}"));
    assert_near(first, 1000.0, 10.0);
    assert_near(second, 3000.0, 10.0);
    let [first, second] = faults_by_thread(|pid| {
        let is_second =
            |tid: &u32| corescope_workload::thread_name(*tid).as_deref() == Some("second");
        format!(
            "-t {}",
            corescope_workload::threads_of(pid)
                .into_iter()
                .find(is_second)
                .unwrap()
        )
    });
    assert_eq!(first, 0.0);
    assert_near(second, 3000.0, 10.0);
}

#[test]
fn a_group_attaches_to_a_process_that_is_starting_others() {
    if !may_count() {
        return;
    }
    // Each child stays until the end, with as much of the group as was open at its birth.
    let script = "exec 3<&0; echo; for i in $(seq 300); do (read x <&3) & /bin/true; done; wait";
    let mut parent = spawn_until_ready(Command::new("sh").args(["-c", script]));
    let group = ["faults:u"; 40].join(",");
    for _ in 0..3 {
        let mut stat = corescope(&format!("stat -x, -e {{{group}}} -p {} true", parent.id()));
        assert_eq!(csv_rows(&stderr(&succeed(&mut stat))).len(), 40);
    }
    drop(parent.stdin.take());
    parent.wait().unwrap();
}

#[test]
fn a_signal_reaches_the_command_and_the_counts_still_show() {
    if !may_count() {
        return;
    }
    // A shell shows death by SIGINT as 130.
    for (signal, script, status) in [
        ("INT", "echo; exec sleep 600", (None, Some(2))),
        ("TERM", "echo; exec sleep 600", (Some(143), None)),
        (
            "INT",
            "trap '' INT; echo; exec sleep 600",
            (Some(143), None),
        ),
    ] {
        let stat = spawn_until_ready(corescope("stat -x, -e faults sh -c").arg(script));
        succeed(Command::new("sh").args(["-c", &format!("kill -{signal} {}", stat.id())]));
        let output = stat.wait_with_output().unwrap();
        assert_eq!((output.status.code(), output.status.signal()), status);
        assert!(count(&stderr(&output), "faults") > 0.0);
    }
}

#[test]
fn intervals_stop_when_their_reader_has_gone() {
    if !may_count() {
        return;
    }
    let mut target = spawn_until_ready(Command::new("sh").args(["-c", "echo; read line"]));
    let mut stat = corescope(&format!("stat -I 5 -e faults -p {}", target.id()));
    let mut stat = stat.stderr(Stdio::piped()).spawn().unwrap();
    drop(stat.stderr.take());
    assert_eq!(stat.wait().unwrap().code(), Some(0));
    target.wait().unwrap();
}
