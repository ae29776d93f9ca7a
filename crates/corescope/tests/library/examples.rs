//! The programs in `examples/rust`, which `cargo test` builds unless it is given a target.

use std::process::Command;

use corescope_testkit::{announce_skip, stdout_of};

use crate::support::*;

fn output_of(name: &str, arguments: &[&str]) -> Option<String> {
    let _turn = turn().filter(|_| !is_in_guest())?;
    let suite = std::env::current_exe().unwrap();
    let example = suite.parent()?.with_file_name("examples").join(name);
    if !example.exists() {
        announce_skip("the examples (cargo build --examples)");
        return None;
    }
    Some(stdout_of(Command::new(example).args(arguments)))
}

fn first_numbers(output: &str) -> Vec<u64> {
    let number = |line: &str| line.split_whitespace().next().unwrap().parse().unwrap();
    output.lines().map(number).collect()
}

#[test]
fn count_prints_each_event_that_it_is_given() {
    let Some(output) = output_of("count", &["page-faults", "faults", "task-clock"]) else {
        return;
    };
    assert!(
        matches!(first_numbers(&output)[..], [a @ (1..), b, (1..)] if a == b),
        "{output}"
    );
}

#[test]
fn overflow_tells_its_two_events_apart() {
    let Some(output) = output_of("overflow", &[]) else {
        return;
    };
    let parts = ["page-faults overflowed", "task-clock overflowed", "stopped"];
    assert_eq!(parts.map(|part| output.matches(part).count()), [3, 2, 2]);
    assert!(output.ends_with("\n30 page faults were counted\n"));
}

#[test]
fn samples_stand_for_no_more_than_the_count() {
    let Some(output) = output_of("sample", &[]) else {
        return;
    };
    let mut numbers = first_numbers(&output);
    let total = numbers.pop().unwrap();
    assert!((16..=total).contains(&numbers.iter().sum()), "{output}");
}
