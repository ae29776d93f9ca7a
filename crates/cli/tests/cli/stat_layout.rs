//! `stat`'s layouts, against perf's.

use std::process::Command;

use corescope_testkit::{announce_skip, have, may_count, stdout_of};
use serde_json::Value;

use crate::support::*;

/// Each line with its numbers reduced to their number of decimals and, in text, to where they end.
pub fn shape(text: &str) -> Vec<String> {
    let is_text = text.contains("Performance counter") || text.starts_with("#    ");
    let line_shape = |line: &str| {
        let mut shape = String::new();
        let mut in_decimals = false;
        for letter in line.trim_end().chars() {
            in_decimals = letter == '.' || in_decimals && letter.is_ascii_digit();
            match letter {
                '0'..='9' if in_decimals => shape.push('9'),
                '0'..='9' if is_text => shape.push(' '),
                '0'..='9' => {}
                _ => shape.push(letter),
            }
        }
        shape
    };
    let table = text
        .lines()
        .take_while(|line| !line.starts_with("corescope:"));
    table.map(line_shape).collect()
}

fn both(options: &str) -> Option<[String; 2]> {
    if !may_count() || !have(&["perf"]) {
        return None;
    }
    if !stdout_of(Command::new("perf").arg("version")).contains(" 6.1.") {
        announce_skip("perf 6.1, whose layouts later versions change");
        return None;
    }
    let arguments = format!("stat {options} true");
    let mut perf = Command::new("perf");
    perf.args(arguments.split(' ')).env("LC_ALL", "C");
    Some([corescope(&arguments), perf].map(|mut command| stderr_of(&mut command)))
}

#[test]
fn text_and_csv_have_perfs_layout() {
    for options in [
        "-e task-clock:u,major-faults:u",
        "-e faults:u,duration_time",
        "-x; -e task-clock:u,major-faults:u",
        "-x, -r 2 -e faults:u",
        "-I 100000 -e task-clock:u",
        "-I 100000 -x, -e faults:u",
        "-j -e task-clock:u,major-faults:u",
        "-j -I 100000 -e task-clock:u",
    ] {
        let Some([ours, perfs]) = both(options) else {
            return;
        };
        assert_eq!(shape(&ours), shape(&perfs), "{options}\n{ours}\n{perfs}");
    }
}

#[test]
fn the_default_and_detailed_events_are_perfs() {
    for options in ["-j", "-j -d", "-j -ddd"] {
        let Some(outputs) = both(options) else { return };
        let [ours, perfs] = outputs.map(|text| {
            let event = |line| serde_json::from_str::<Value>(line).unwrap()["event"].to_string();
            let events = text.lines().map(event).map(|name| name.replace(":u", ""));
            // perf adds top-down events where the CPU has them.
            events
                .filter(|name| !name.contains("topdown") && !name.contains("slots"))
                .collect::<Vec<_>>()
        });
        assert_eq!(ours, perfs);
    }
}
