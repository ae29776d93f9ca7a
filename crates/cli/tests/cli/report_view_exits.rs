//! When the interactive view takes the terminal, and that it always gives it back.

use std::path::Path;

use rustix::process::{Pid, Signal, kill_process};

use crate::report::recorded;
use crate::report_view::View;
use crate::support::*;

const TAKES_SCREEN: &str = "\x1b[?1049h";

fn open_with_pid(view: &View) -> Pid {
    view.terminal.start(&format!(
        "sh -c 'ulimit -c 0; echo $$ >pid; exec \"$0\" report' '{CORESCOPE}'"
    ));
    view.terminal.wait_for("q quit");
    let pid = std::fs::read_to_string(view.lab.path("pid")).unwrap();
    Pid::from_raw(pid.trim().parse().unwrap()).unwrap()
}

#[test]
fn quitting_and_signals_restore_the_terminal() {
    let Some(view) = View::beside(recorded("helper")) else {
        return;
    };
    let terminal = &view.terminal;
    view.open("");
    assert_eq!(terminal.state("#{alternate_on}#{cursor_flag}"), "10");
    assert_eq!(terminal.press("q").status(), 0);
    terminal.assert_restored();

    for signal in [Signal::TERM, Signal::HUP, Signal::QUIT] {
        kill_process(open_with_pid(&view), signal).unwrap();
        assert_eq!(terminal.status(), 128 + signal.as_raw());
        terminal.assert_restored();
    }

    view.open("");
    terminal.press("/ C-c").assert_restored();
    // The shell drops the rest of an interrupted line.
    assert_eq!(terminal.run("(exit $?)"), 130);
}

#[test]
fn a_suspended_view_gives_the_terminal_back_and_resumes_where_it_was() {
    let Some(view) = View::of_ledger("-g count") else {
        return;
    };
    let terminal = &view.terminal;
    let before = "touch\n- Callers\n+ 300 rent\n";
    view.after("/ t o u c h Enter Enter", before);
    for detour in [
        "true",
        "bg; until jobs >jobs; grep -q Stopped jobs; do sleep 0.02; done",
    ] {
        assert_eq!(terminal.press("C-z").status(), 128 + Signal::TSTP.as_raw());
        terminal.run(detour);
        terminal.assert_restored();
        terminal.start("fg").wait_for(before);
    }
    view.after("?", "Callers and callees");
    assert_eq!(terminal.press("q q").status(), 0);
    terminal.assert_restored();
}

#[test]
fn it_ends_with_its_terminal() {
    let Some(view) = View::beside(recorded("helper")) else {
        return;
    };
    let pid = open_with_pid(&view);
    let View {
        terminal,
        lab: _lab,
    } = view;
    drop(terminal);
    // A zombie has no program either.
    let program = format!("/proc/{pid}/exe");
    let has_ended = |_| {
        std::thread::sleep(std::time::Duration::from_millis(20));
        !Path::new(&program).exists()
    };
    assert!((0..3000).any(has_ended));
}

#[test]
fn text_json_and_pipes_never_open_it() {
    let Some(view) = View::beside(recorded("helper")) else {
        return;
    };
    let terminal = &view.terminal;
    terminal.run(&format!(
        "report() {{ '{CORESCOPE}' report -S touch \"$@\"; }}"
    ));
    for (command, expected) in [
        ("report --stdio", "# Samples:"),
        ("report --tui --stdio", "# Samples:"),
        ("report --json", "\"events\":"),
        ("report | cat", "# Samples:"),
        ("report >text; cat text", "# Samples:"),
        ("report & wait", "# Samples:"),
        ("TERM=dumb report", "# Samples:"),
        ("report -n -t ,", ",500,ledger,"),
        ("report -g folded", "main;rent;touch"),
        ("report --comms nobody", "no samples match"),
    ] {
        let before = terminal.written().len();
        assert_eq!(terminal.run(command), 0, "{command}");
        assert_has(&terminal.written()[before..], expected);
    }
    assert!(!terminal.written().contains(TAKES_SCREEN));
    assert_has(
        &view.lab.refusal("report --tui"),
        "standard output is not a terminal",
    );

    // Keys then come from the terminal itself.
    terminal
        .start("cat perf.data | report -i - -n")
        .wait_for("q quit");
    terminal.wait_for("500 ledger ledger [.] touch");
    assert_eq!(terminal.press("q").status(), 0);
    terminal.assert_restored();
    assert_has(&terminal.written(), TAKES_SCREEN);
}
