//! A process's JIT map belongs to its recording, and no other process's names it.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use corescope_testkit::{have, newest_perf, stdout_of};

use crate::lab::*;
use crate::layouts::{FAULTS, own, sh};
use crate::support::*;

/// Every process in here is number 1, and has the lab's `tmp` as its `/tmp`.
const CONTAINED: &str =
    "unshare -rmpf --mount-proc sh -c 'mount --bind tmp /tmp && exec ./jit_map \"$@\"' sh";

fn compiler() -> Option<Lab> {
    let lab = Lab::with_perf().filter(Lab::has_namespaces)?;
    sh(lab.build("jit_map", &[]), "mkdir tmp");
    Some(lab)
}

fn counts<const N: usize>(lab: &Lab, arguments: &str, names: [&str; N]) -> [u64; N] {
    names.map(|name| own(lab, arguments, name))
}

/// Lets a process that has been seen alive run to its end.
fn finish(mut child: Child) {
    drop(child.stdin.take());
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "{output:?}");
}

fn wait_for_samples(lab: &Lab, samples: u64) {
    let has_them = || {
        let output = lab.corescope("script -F ip").output().unwrap();
        let lines = String::from_utf8_lossy(&output.stdout).into_owned();
        lines
            .lines()
            .filter(|it| it.trim().starts_with("20000"))
            .count() as u64
            == samples
    };
    eventually("the samples are written", has_them);
}

#[test]
fn a_containers_map_is_in_the_recording_however_that_travels() {
    let Some(lab) = compiler() else { return };
    for (flags, when) in [
        ("", ""),
        ("", "-e"),
        ("-z", "-e"),
        ("-g", ""),
        ("-o - 3>perf.data >&3", "-e"),
    ] {
        let private = CONTAINED.replace("--bind tmp", "-t tmpfs none");
        let script = format!(
            "exec 4>&1; exec $0 {FAULTS} {flags} sh -c 'exec \"$@\" >&4' sh {private} -w {when} alpha"
        );
        let recorder = spawn_until_ready(&mut lab.shell(&script));
        wait_for_samples(&lab, 30);
        finish(recorder);
        for command in [
            "$0 script",
            "cat perf.data | $0 script -i -",
            "$0 inject | $0 script -i -",
            "$0 inject -o clean; $0 script -i clean",
            "$0 archive -o packed; $0 script -i packed",
        ] {
            let text = stdout_of(&mut lab.shell(command));
            assert_eq!(
                text.matches(" alpha+").count(),
                30,
                "{flags} {when}: {command}"
            );
        }
        let samples = lab.samples("perf.data");
        for perf in std::iter::once("perf".into()).chain(newest_perf()) {
            let input = if flags.contains("-o -") {
                "- <perf.data"
            } else {
                "perf.data"
            };
            let mut script =
                lab.shell(&format!("{} script -G -F event -i {input}", perf.display()));
            assert_eq!(
                stdout_of(&mut script).lines().count() as u64,
                samples,
                "{perf:?} {flags}"
            );
        }
        sh(&lab, "rm perf.data");
    }
}

#[test]
fn processes_with_one_pid_keep_their_own_names() {
    let Some(lab) = compiler() else { return };
    // The last one writes no map, and finds that of the one before.
    let script =
        format!("{CONTAINED} -w alpha; {CONTAINED} -w beta; sleep 0.1; {CONTAINED} -w -e gamma");
    std::fs::write(lab.path("script"), script).unwrap();
    let mut recorder = spawn_until_ready(&mut lab.corescope(&format!("{FAULTS} sh script")));
    for samples in [30, 60] {
        wait_for_samples(&lab, samples);
        step(&mut recorder);
    }
    wait_for_samples(&lab, 90);
    assert_eq!(counts(&lab, "", ["alpha", "beta", "gamma"]), [30, 30, 0]);
    finish(recorder);
    sh(&lab, &format!("{CONTAINED} delta"));
    assert_eq!(
        counts(&lab, "", ["alpha", "beta", "gamma", "delta"]),
        [30, 30, 30, 0]
    );
}

#[test]
fn memory_that_a_map_names_twice_has_the_name_of_its_time() {
    let Some(lab) = compiler() else { return };
    let mut recorder = spawn_until_ready(
        &mut lab.shell(&format!("exec $0 {FAULTS} {CONTAINED} -w alpha beta gamma")),
    );
    for samples in [30, 60] {
        wait_for_samples(&lab, samples);
        // The map is checked with the next round after those samples.
        std::thread::sleep(std::time::Duration::from_millis(500));
        step(&mut recorder);
    }
    wait_for_samples(&lab, 90);
    // A killed recorder has copied the map too.
    eventually("the map is copied", || own(&lab, "", "gamma") == 30);
    recorder.kill().unwrap();
    recorder.wait().unwrap();
    sh(&lab, "rm -r tmp");
    assert_eq!(counts(&lab, "", ["alpha", "beta", "gamma"]), [30; 3]);
}

#[test]
fn a_map_that_is_a_link_is_not_copied() {
    let Some(lab) = compiler() else { return };
    sh(&lab, "ln -s /tmp/secret tmp/perf-1.map");
    let recorder =
        spawn_until_ready(&mut lab.shell(&format!("exec $0 {FAULTS} {CONTAINED} -w classified")));
    wait_for_samples(&lab, 30);
    finish(recorder);
    sh(&lab, "grep -q classified tmp/secret");
    assert_eq!(own(&lab, "", "classified"), 0);
}

#[test]
fn a_map_that_a_live_process_writes_after_the_recording_names_it() {
    let Some(lab) = compiler() else { return };
    let mut recorder =
        spawn_until_ready(&mut lab.shell(&format!("exec $0 {FAULTS} {CONTAINED} -w -e alpha")));
    wait_for_samples(&lab, 30);
    let input = recorder.stdin.take();
    recorder.kill().unwrap();
    recorder.wait().unwrap();
    sh(&lab, "echo '20000000 1000 on_request' > tmp/perf-1.map");
    assert_eq!(own(&lab, "", "on_request"), 30);
    drop(input);
}

#[test]
fn perfs_recording_is_not_named_from_a_later_map() {
    let Some(lab) = compiler().filter(|_| have(&["perf"])) else {
        return;
    };
    let text = stdout_of(&mut lab.shell(&format!(
        "perf {FAULTS} --no-bpf-event -o perf.data ./jit_map -w alpha </dev/null"
    )));
    let map = format!("/tmp/perf-{}.map", text.trim());
    let before = own(&lab, "", "alpha");
    sh(
        &lab,
        &format!("sleep 0.05; echo '20000000 1000 beta' > {map}"),
    );
    let (after, remarks) = (own(&lab, "", "beta"), lab.remarks("report"));
    let accepted = own(&lab, "--symfs /", "beta");
    std::fs::remove_file(map).unwrap();
    assert_eq!((before, after, accepted), (30, 0, 30));
    assert_has(&remarks, "written after the recording");
}

#[test]
fn a_map_that_grows_after_the_recording_adds_to_its_copy() {
    let Some(lab) = compiler() else { return };
    let script = format!("exec $0 {FAULTS} ./jit_map -w unlisted");
    let mut recorder = lab
        .shell(&script)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let pid = BufReader::new(recorder.stdout.as_mut().unwrap())
        .lines()
        .next();
    let map = format!("/tmp/perf-{}.map", pid.unwrap().unwrap());
    std::fs::write(&map, "1000 10 flushed\n").unwrap();
    wait_for_samples(&lab, 30);
    finish(recorder);
    let names = |text: &str| {
        std::fs::write(&map, text).unwrap();
        lab.run("archive -o packed");
        let names = ["", "-i packed"].map(|input| own(&lab, input, "buffered"));
        std::fs::remove_file(&map).unwrap();
        names
    };
    assert_eq!(names("1000 10 flushed\n20000000 1000 buffered\n"), [30; 2]);
    assert_eq!(names("1000 10 another\n20000000 1000 buffered\n"), [0; 2]);
}

#[test]
fn a_map_ends_at_exec_and_outlasts_a_fork() {
    let Some(lab) = compiler() else { return };
    let mut recorder =
        spawn_until_ready(&mut lab.shell(&format!("exec $0 {FAULTS} {CONTAINED} -w -x alpha")));
    wait_for_samples(&lab, 30);
    step(&mut recorder);
    wait_for_samples(&lab, 60);
    finish(recorder);
    assert_eq!(own(&lab, "", "alpha"), 30);

    sh(&lab, "rm perf.data");
    let script = "./jit_map -w -d alpha beta | tee pids";
    let recorder = spawn_until_ready(lab.corescope(&format!("{FAULTS} sh -c")).arg(script));
    wait_for_samples(&lab, 30);
    finish(recorder);
    sh(&lab, "rm /tmp/perf-$(head -1 pids).map");
    assert_eq!(counts(&lab, "", ["alpha", "beta"]), [30, 30]);
}

#[test]
fn a_service_may_give_up_root_before_it_writes_its_map() {
    let Some(lab) = compiler() else { return };
    if !corescope_testkit::is_root() {
        return corescope_testkit::announce_skip("root, to have two users");
    }
    let script = "./jit_map -u -w alpha | tee pids";
    let mut recorder = spawn_until_ready(lab.corescope(&format!("{FAULTS} sh -c")).arg(script));
    std::thread::sleep(std::time::Duration::from_millis(200));
    step(&mut recorder);
    wait_for_samples(&lab, 30);
    finish(recorder);
    sh(&lab, "rm /tmp/perf-$(head -1 pids).map");
    assert_eq!(own(&lab, "", "alpha"), 30);
}
