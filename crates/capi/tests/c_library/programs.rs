//! The programs in `tests/programs` and `examples/c`, which check their own answers.

use std::path::Path;
use std::process::Command;

use corescope_testkit::{Unprivileged, have, stdout_of, succeed};

use crate::support::{example, program, usable_library};

const EXAMPLES: [&str; 3] = ["count", "overflow", "sample"];

fn passes(name: &str) {
    if let Some(library) = usable_library() {
        succeed(&mut Command::new(library.compile(&program(name), &[])));
    }
}

#[test]
fn overflows_are_counted_and_told_apart_on_several_threads_and_cpus() {
    passes("overflow");
}

#[test]
fn the_kernels_traps_are_handled_or_refused() {
    passes("traps");
}

#[test]
fn counts_are_exact_in_every_read_format() {
    passes("counts");
}

#[test]
fn rings_give_every_sample() {
    passes("rings");
}

#[test]
fn maps_parse_and_combine() {
    passes("maps");
}

#[test]
fn misuse_gets_errors() {
    passes("misuse");
}

#[test]
fn ten_thousand_opens_and_failures_leave_nothing_open() {
    passes("leaks");
}

#[test]
fn group_reads_and_what_handlers_may_call_allocate_nothing() {
    passes("allocations");
}

#[test]
fn the_examples_work_without_privilege() {
    let Some((library, user)) = usable_library().zip(Unprivileged::new()) else {
        return;
    };
    let [count, overflow, sample] =
        EXAMPLES.map(|name| stdout_of(&mut user.command(library.compile(&example(name), &[]))));
    let numbers = count.split_whitespace().flat_map(str::parse::<u64>);
    let numbers: Vec<_> = numbers.collect();
    assert!(matches!(numbers[..], [1000..=1010, (1..)]), "{count}");
    assert_eq!(overflow, "3 overflows in 300 page faults\n");
    assert_eq!(sample, "page 5\npage 2\npage 7\n");
}

/// The sanitizer sees the library's allocations, frees and copies, and valgrind its every access.
/// Both take page faults of their own, so the programs that need exact ones are left out.
fn assert_clean(flags: &[&str], programs: &[&str], command: fn(&Path) -> Command) {
    let Some(library) = usable_library() else {
        return;
    };
    let sources = programs.iter().map(|name| program(name));
    for source in sources.chain(EXAMPLES.map(example)) {
        succeed(command(&library.compile(&source, flags)).env("MEMORY_CHECKER", "1"));
    }
}

#[test]
fn programs_run_clean_under_address_sanitizer() {
    let programs = [
        "maps", "counts", "rings", "misuse", "leaks", "overflow", "traps",
    ];
    assert_clean(&["-fsanitize=address"], &programs, |path| {
        Command::new(path)
    });
}

#[test]
fn programs_run_clean_under_valgrind() {
    if have(&["valgrind"]) {
        assert_clean(&[], &["maps", "counts", "rings", "misuse"], |path| {
            let mut valgrind = Command::new("valgrind");
            valgrind.args(["-q", "--error-exitcode=9", "--leak-check=full"]);
            // A forked child ends without freeing what its parent made.
            valgrind.arg("--child-silent-after-fork=yes").arg(path);
            valgrind
        });
    }
}
