//! The ways in which a program's names and lines are spread over files, for `ledger`.

use corescope_testkit::{have, repository, succeed};

use crate::lab::*;

pub const FAULTS: &str = "record -e page-faults:u -c 1";
/// Copies of the usual size would fill the ring.
pub const STACKS: &str = "record -e page-faults:u -c 1 --call-graph dwarf,2048";

/// The tools that it needs, the compiler's flags, and what is done to `bin/ledger` afterwards.
pub struct Layout(&'static [&'static str], &'static str, &'static str);

const SEPARATE: &str = "mkdir .debug; objcopy --only-keep-debug ledger .debug/ledger.dbg
    objcopy -S --add-gnu-debuglink=.debug/ledger.dbg ledger";

pub const PLAIN: Layout = Layout(&[], "", "");
pub const NO_BUILD_ID: Layout = Layout(&[], "-Wl,--build-id=none", "");
pub const DEBUG_LINK: Layout = Layout(&[], "", SEPARATE);
pub const DEBUG_LINK_BY_CRC: Layout = Layout(&[], "-Wl,--build-id=none", SEPARATE);
pub const ZLIB: Layout = Layout(&[], "-gz", SEPARATE);
pub const ZSTD: Layout = Layout(&[], "", "objcopy --compress-debug-sections=zstd ledger");
pub const DWO: Layout = Layout(&[], "-gsplit-dwarf", "test -s ledger.dwo");
pub const DWP: Layout = Layout(
    &["dwp"],
    "-gdwarf-4 -gsplit-dwarf",
    "dwp -e ledger; rm ledger.dwo",
);
pub const DWZ: Layout = Layout(
    &["dwz"],
    "",
    "cp ledger twin; dwz -m common ledger twin; rm twin; ! grep -q snack ledger",
);
pub const MINI_DEBUG_INFO: Layout = Layout(
    &["xz"],
    "",
    "objcopy --only-keep-debug ledger mini; objcopy -g mini; xz mini
    objcopy -S --add-section .gnu_debugdata=mini.xz ledger; rm mini.xz",
);

impl Layout {
    /// A lab whose `bin` holds the program and all that describes it.
    pub fn lab(&self) -> Option<Lab> {
        let Self(tools, flags, script) = self;
        let lab = Lab::new().filter(|_| have(tools) && have(&["objcopy"]))?;
        let mut build = lab.shell(&format!(
            "set -e; mkdir bin; cd bin; gcc -O2 -g {flags} -c \"$1\"
            gcc {flags} ledger.o -pthread -o ledger; rm ledger.o; {script}"
        ));
        succeed(build.arg(repository().join("tests/workloads/ledger.c")));
        Some(lab)
    }
}

pub fn sh(lab: &Lab, script: &str) {
    succeed(&mut lab.shell(&format!("set -e; {script}")));
}

/// The samples that are the own of a function.
pub fn own(lab: &Lab, arguments: &str, symbol: &str) -> u64 {
    let report = lab.report(&format!("--no-children --sort symbol {arguments}"));
    let entries = report["events"][0]["entries"].as_array().unwrap().iter();
    let named = entries.filter(|entry| entry["symbol"] == symbol);
    named
        .map(|entry| entry["self"]["samples"].as_u64().unwrap())
        .sum()
}

/// The line of `ledger.c` that takes every fault, as a report prints it.
pub fn faulting_line() -> String {
    let source = std::fs::read_to_string(repository().join("tests/workloads/ledger.c")).unwrap();
    let index = source
        .lines()
        .position(|line| line.contains("/* every fault */"));
    format!("ledger.c:{}", index.unwrap() + 1)
}

/// That one run of `ledger` with stacks has its names, its inlined frame and its line.
#[track_caller]
pub fn assert_ledger(lab: &Lab, arguments: &str) {
    let folded = lab.folded(arguments);
    let stacks = [
        "main;rent;touch",
        "main;food;snack;touch",
        "main;food;touch",
        "helper;rent;touch",
    ];
    assert_eq!(
        stacks.map(|calls| folded.weight(calls)),
        [300, 150, 50, 100],
        "{folded:?}"
    );
    let lines =
        lab.text(format!("report -q -n -g none --no-children -s srcline {arguments}").trim());
    let first: Vec<_> = lines.split_whitespace().skip(1).take(2).collect();
    assert_eq!(first, ["600", &faulting_line()], "{lines}");
}
