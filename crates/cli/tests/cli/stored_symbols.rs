//! The names that simpleperf's and hiperf's recordings carry.

use std::collections::BTreeSet;

use corescope_perfdata::{Feature, Reader, SymbolTable};
use corescope_testkit::shared;

use crate::lab::*;
use crate::layouts::own;
use crate::made_up::{self, KERNEL, MODULE, MODULE_PATH};
use crate::support::*;

fn copied(name: &str) -> Option<Lab> {
    let (path, lab) = (
        shared(&format!("corpus/perf-data/{name}.data"))?,
        Lab::plain(),
    );
    std::fs::write(lab.path("perf.data"), std::fs::read(path).unwrap()).unwrap();
    Some(lab)
}

/// The figures are those that simpleperf's own test `print_event_count_option` expects.
#[test]
fn a_function_has_the_counts_that_simpleperf_gives_it() {
    let Some(lab) = copied("simpleperf-perf_with_add_counter") else {
        return;
    };
    lab.run("archive");
    for input in ["perf.data", "perf.data.tar.zst"] {
        let report = lab.report(&format!("--no-children --no-group -S _dl_addr -i {input}"));
        let period =
            |event: usize| report["events"][event]["entries"][0]["self"]["period"].as_u64();
        assert_eq!(
            [0, 1].map(period),
            [Some(175_099), Some(140_443)],
            "{report}"
        );
        assert_has(
            &report["warnings"].to_string(),
            "the recording's own symbols",
        );
    }
}

/// Both recorders store a symbol only if they found a sample in it.
#[test]
fn every_stored_symbol_is_found_again() {
    for name in [
        "hiperf-fp",
        "simpleperf-perf_lbr",
        "simpleperf-perf_no_unwind",
        "simpleperf-perf_with_add_counter",
        "simpleperf-perf_with_tracepoint_event",
    ] {
        let Some(lab) = copied(name) else { return };
        let reader = Reader::open(&lab.path("perf.data")).unwrap();
        let tables = SymbolTable::all(&reader.header().features);
        let symbols = tables.iter().flat_map(|table| &table.symbols);
        let stored: BTreeSet<_> = symbols
            .map(|(_, _, name)| corescope_symbols::demangle(name).to_string())
            .collect();
        let script = lab.text("script -F ip,sym");
        let found: BTreeSet<_> = script
            .lines()
            .filter_map(|line| Some(line.trim().split_once(' ')?.1.to_owned()))
            .collect();
        let lost: Vec<_> = stored.difference(&found).collect();
        assert!(!stored.is_empty() && lost.is_empty(), "{name}: {lost:?}");
    }
}

#[test]
fn a_split_copy_of_kallsyms_and_a_modules_table_name_the_kernel() {
    let lab = Lab::plain();
    let sized = |bytes: &[u8]| [&(bytes.len() as u32).to_le_bytes(), bytes].concat();
    let record = |kind: u32, body: &[u8]| {
        [
            &kind.to_le_bytes()[..],
            &[0, 0],
            &(body.len() as u16 + 8).to_le_bytes(),
            body,
        ]
        .concat()
    };
    let samples = [
        KERNEL + 0x10,
        KERNEL + 0x110,
        KERNEL + 0x120,
        MODULE + 0x1010,
    ];
    made_up::kernel(
        &lab.path("perf.data"),
        ("", 0),
        &samples,
        |features, records| {
            let text = format!("{KERNEL:x} T boot\n{:x} t idle\n", KERNEL + 0x100);
            for piece in record(0x8001, &sized(text.as_bytes())).chunks(24) {
                records.extend(record(0x8004, piece));
            }
            records.extend(record(0x8005, &[]));
            // The module's address 0x40 is 0x1000 bytes into its memory.
            let table = [
                MODULE_PATH.as_bytes(),
                b"\0\x01\0\0\0",
                &0x40_u64.to_le_bytes(),
                &1_u32.to_le_bytes(),
                &0x50_u64.to_le_bytes(),
                b"\x04\0\0\0tune\0",
                &0x1000_u64.to_le_bytes(),
            ];
            features.set_payload(Feature::SIMPLEPERF_FILE, sized(&table.concat()));
        },
    );
    assert_eq!(
        ["boot", "idle", "tune"].map(|name| own(&lab, "", name)),
        [1, 2, 1]
    );
    assert!(!lab.remarks("report").contains("no symbols"));
}
