//! What signals do to the commands that measure, and to the shell around them.

use std::os::unix::process::CommandExt;
use std::process::Command;

use corescope_testkit::succeed;

use crate::lab::*;
use crate::support::*;

fn send(signal: &str, target: &str) {
    succeed(Command::new("sh").args(["-c", &format!("kill -s {signal} -- {target}")]));
}

#[test]
fn ctrl_c_ends_a_loop_unless_the_command_survives_it() {
    let Some(lab) = Lab::new() else { return };
    for command in ["record -q", "run", "stat"] {
        for (work, goes_on) in [
            ("echo; exec sleep 600", false),
            (
                "trap \"exit 0\" INT; echo; while :; do sleep 0.05; done",
                true,
            ),
        ] {
            let script = format!("for i in 1; do $0 {command} sh -c '{work}'; done; echo went on");
            let mut bash = Command::new("env");
            bash.args(["--default-signal", "bash", "-c", &script, CORESCOPE]);
            bash.current_dir(lab.folder()).env("HOME", lab.folder());
            let bash = spawn_until_ready(bash.process_group(0));
            send("INT", &format!("-{}", bash.id()));
            let output = bash.wait_with_output().unwrap();
            let text = String::from_utf8_lossy(&output.stdout);
            assert_eq!(text.contains("went on"), goes_on, "{command}: {work}");
        }
    }
    // Each recording was finished first.
    assert!(!lab.remarks("report").contains("unfinished"));
}

#[test]
fn sigusr2_ends_no_recording() {
    let Some(lab) = Lab::new() else { return };
    for command in ["record", "run"] {
        let mut recorder = lab.corescope(&format!("{command} sh -c"));
        let recorder = spawn_until_ready(recorder.arg("echo; read line; exit 7"));
        send("USR2", &recorder.id().to_string());
        assert_eq!(recorder.wait_with_output().unwrap().status.code(), Some(7));
    }
    // The command gets the signal's usual meaning.
    let mut recorder = lab.corescope("record sh -c");
    let output = recorder.arg("kill -USR2 $$").output().unwrap();
    assert_eq!(output.status.code(), Some(128 + 12));
}
