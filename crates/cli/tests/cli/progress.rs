//! The progress bar. A named pipe that nobody reads yet makes work as long as a test needs.

use std::time::Duration;

use crate::report::recorded;
use crate::report_view::View;
use crate::support::*;

const BAR: &str = "Reading the recording";

fn with_slow_output() -> Option<View> {
    let view = View::beside(recorded("helper"))?;
    view.terminal.run(&format!(
        "mkfifo slow; corescope() {{ '{CORESCOPE}' \"$@\"; }}"
    ));
    Some(view)
}

#[test]
fn long_work_shows_a_bar_and_erases_it() {
    let Some(View { terminal, lab }) = with_slow_output() else {
        return;
    };
    for (command, shown) in [
        ("inject -o slow", "] 0% of "),
        ("export --format folded -o slow", "Naming and adding up"),
    ] {
        terminal
            .start(&format!("corescope {command}"))
            .wait_for(shown);
        assert!(!std::fs::read(lab.path("slow")).unwrap().is_empty());
        assert_eq!(terminal.status(), 0);
        terminal.wait_until("no bar", |screen| !screen.contains(shown));
        terminal.assert_restored();
    }
}

#[test]
fn there_is_none_in_a_pipe_or_a_file() {
    let Some(View { terminal, lab }) = with_slow_output() else {
        return;
    };
    for command in [
        "corescope inject -o slow 2>&1 | cat",
        "corescope inject -o slow | cat",
        "corescope inject -o slow 2>log; cat log",
        "cat perf.data | corescope inject -i - -o slow",
    ] {
        terminal.start(command);
        std::thread::sleep(Duration::from_millis(900));
        std::fs::read(lab.path("slow")).unwrap();
        assert_eq!(terminal.status(), 0);
    }
    let written = terminal.written();
    assert_eq!(written.matches("corescope: wrote").count(), 4, "{written}");
    assert!(!written.contains(BAR), "{written}");
}

#[test]
fn quick_work_writes_nothing() {
    let Some(View {
        terminal,
        lab: _lab,
    }) = with_slow_output()
    else {
        return;
    };
    // On a busy machine, not every run is quick.
    let is_silent = |_| {
        let before = terminal.written().len();
        assert_eq!(terminal.run("corescope report --stats >text"), 0);
        !terminal.written()[before..].contains('\x1b')
    };
    assert!((0..20).any(is_silent));
}
