//! What the topics share.

use std::io::{BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

use corescope_testkit::{Guest, compile, succeed};

pub const CORESCOPE: &str = env!("CARGO_BIN_EXE_corescope");

/// The command, with arguments that are separated by single spaces.
pub fn corescope(arguments: &str) -> Command {
    let mut command = Command::new(CORESCOPE);
    command.args(arguments.split(' ')).env("LC_ALL", "C");
    command
}

/// The x86 guest, with `corescope` on its `PATH`. `options` are those of `scripts/x86-guest`.
pub fn x86_guest(options: &str) -> Option<Guest> {
    let mut guest = Guest::x86(options)?;
    guest.add(CORESCOPE.as_ref(), "corescope");
    Some(guest)
}

/// Builds `tests/workloads/NAME.c` in `folder`.
pub fn workload(name: &str, flags: &[&str], folder: &Path) -> PathBuf {
    let program = folder.join(name);
    compile("gcc", &format!("{name}.c"), flags, &program);
    program
}

pub fn stderr(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into_owned()
}

/// The standard error of a command that must succeed.
pub fn stderr_of(command: &mut Command) -> String {
    stderr(&succeed(command))
}

/// Starts a command on pipes, and waits for its first line.
pub fn spawn_until_ready(command: &mut Command) -> Child {
    let piped = command.stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = piped.stderr(Stdio::piped()).spawn().unwrap();
    BufReader::new(child.stdout.as_mut().unwrap())
        .read_line(&mut String::new())
        .unwrap();
    child
}

/// Sends a line to a command from [`spawn_until_ready`], and waits for its next one.
pub fn step(child: &mut Child) {
    child.stdin.as_mut().unwrap().write_all(b"\n").unwrap();
    BufReader::new(child.stdout.as_mut().unwrap())
        .read_line(&mut String::new())
        .unwrap();
}

/// Waits for something that another process is about to do.
#[track_caller]
pub fn eventually(what: &str, mut has_happened: impl FnMut() -> bool) {
    let start = Instant::now();
    while !has_happened() {
        assert!(
            start.elapsed().as_secs() < 30,
            "waited in vain until {what}"
        );
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[track_caller]
pub fn assert_quiet_on_a_closed_pipe(command: &mut Command) {
    let piped = command.stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = piped.spawn().unwrap();
    child
        .stdout
        .take()
        .unwrap()
        .read_exact(&mut [0; 10])
        .unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(
        output.status.success() && output.stderr.is_empty(),
        "{output:?}"
    );
}

pub fn single_spaced(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ")
}

/// The fields of each line of `stat -x,`, without its comments.
pub fn csv_rows(text: &str) -> Vec<Vec<&str>> {
    let rows = text
        .lines()
        .filter(|line| !line.is_empty() && !line.starts_with('#'));
    rows.map(|line| line.split(',').map(str::trim).collect())
        .collect()
}

/// The counts of `event`, with or without a forced `:u`, in the output of `stat -x,`.
pub fn counts(text: &str, event: &str) -> Vec<f64> {
    let count = |row: Vec<&str>| {
        let is_event = |field: &&str| *field == event || field.strip_suffix(":u") == Some(event);
        let value = row[row.iter().position(is_event)? - 2];
        Some(
            value
                .parse()
                .unwrap_or_else(|_| panic!("{event} has no count:\n{text}")),
        )
    };
    csv_rows(text).into_iter().filter_map(count).collect()
}

pub fn count(text: &str, event: &str) -> f64 {
    let counts = counts(text, event);
    assert_eq!(counts.len(), 1, "rows of {event}:\n{text}");
    counts[0]
}

#[track_caller]
pub fn assert_near(actual: f64, expected: f64, tolerance: f64) {
    assert!(
        (actual - expected).abs() <= tolerance,
        "{actual} is not within {tolerance} of {expected}"
    );
}

#[track_caller]
pub fn assert_has(text: &str, expected: &str) {
    assert!(text.contains(expected), "no {expected:?} in:\n{text}");
}

#[track_caller]
pub fn assert_same_lines(ours: &str, theirs: &str) {
    let mut pairs = ours.lines().zip(theirs.lines()).enumerate();
    assert_eq!(pairs.find(|(_, (ours, theirs))| ours != theirs), None);
    assert_eq!(ours.lines().count(), theirs.lines().count());
}
