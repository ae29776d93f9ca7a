//! Regions of Rust programs. Each program is this executable, running one ignored test.

use serde_json::Value;

use crate::lab::*;
use crate::regions::{path, regions, row};

#[path = "../../../../examples/rust/pipeline.rs"]
mod pipeline;

fn recorded(program: &str) -> Option<Value> {
    let lab = Lab::new()?;
    let mut record = lab.corescope("record -F 10 --region-events page-faults,task-clock --");
    record.arg(std::env::current_exe().unwrap());
    corescope_testkit::succeed(record.args([
        "--ignored",
        "--exact",
        &format!("regions_in_rust::{program}"),
    ]));
    Some(regions(&lab, ""))
}

#[test]
#[ignore = "a program for another test"]
fn pipeline_program() {
    pipeline::main();
}

#[test]
fn the_examples_critical_path_runs_from_a_read_to_the_check() {
    let Some(json) = recorded("pipeline_program") else {
        return;
    };
    let calls = ["read", "sort", "partition", "sort half", "merge", "check"]
        .map(|name| row(&json, name)["calls"].clone());
    assert_eq!(calls, [16, 16, 16, 32, 15, 1]);
    assert_eq!(
        path(&json),
        ["read", "sort", "merge", "merge", "merge", "merge", "check"]
    );
}

#[test]
#[ignore = "a program for another test"]
fn unwinding_program() {
    corescope::keep_region_totals(&[]).unwrap();
    assert!(corescope::keep_region_totals(&[]).is_err());
    let fails = || {
        corescope::region!("fails");
        std::panic::resume_unwind(Box::new(()))
    };
    assert!(std::thread::spawn(fails).join().is_err());
    for number in 0..1000 {
        corescope::region!(&format!("größe {}", number % 2));
    }
    let totals: Vec<_> = corescope::region_totals()
        .iter()
        .map(|total| format!("{} {}", total.name(), total.calls()))
        .collect();
    assert_eq!(totals, ["fails 1", "größe 0 500", "größe 1 500"]);
}

#[test]
fn a_panic_ends_its_regions_and_names_may_be_computed() {
    let Some(json) = recorded("unwinding_program") else {
        return;
    };
    assert_eq!(
        ["fails", "größe 1"].map(|name| row(&json, name)["calls"].clone()),
        [1, 500]
    );
}

#[cfg(feature = "test-tracing")]
#[test]
#[ignore = "a program for another test"]
fn tracing_program() {
    use tracing_subscriber::prelude::*;
    let subscriber = tracing_subscriber::registry().with(corescope::RegionLayer::new());
    tracing::subscriber::set_global_default(subscriber).unwrap();
    let (fetch, parse) = (tracing::info_span!("fetch"), tracing::info_span!("parse"));
    parse.follows_from(&fetch);
    // As a future is polled: twice, and on two threads.
    std::thread::scope(|threads| drop(threads.spawn(|| fetch.in_scope(|| {}))));
    fetch.in_scope(|| tracing::info_span!("connect").in_scope(|| {}));
    drop(fetch);
    parse.in_scope(|| {});
    tracing::info_span!("store").entered().follows_from(&parse);
}

#[test]
fn spans_become_regions_and_links() {
    if !cfg!(feature = "test-tracing") {
        return corescope_testkit::skip("--all-features");
    }
    let Some(json) = recorded("tracing_program") else {
        return;
    };
    assert_eq!(row(&json, "connect")["calls"], 1);
    assert_eq!(path(&json), ["fetch", "fetch", "parse", "store"]);
}

/// As `core_regions.c`.
#[test]
#[ignore = "a program for another test"]
#[cfg(target_arch = "x86_64")]
fn core_regions_program() {
    corescope::keep_region_totals(&["cycles:u", "instructions:u"]).unwrap();
    let both = corescope::region("both");
    for (cpu, name, microseconds) in [(0, "first", 10_000_u64), (1, "second", 20_000)] {
        let mut only = rustix::thread::CpuSet::new();
        only.set(cpu);
        rustix::thread::sched_setaffinity(None, &only).unwrap();
        corescope::region!(name);
        // SAFETY: the loop touches only its own register.
        unsafe { std::arch::asm!("2: sub {0}, 1", "jnz 2b", inout(reg) microseconds * 250 => _) };
    }
    drop(both);
    for total in corescope::region_totals() {
        let counts = [total.count(0), total.count(1)];
        let [
            corescope::Count::Measured(cycles),
            corescope::Count::Measured(instructions),
        ] = counts
        else {
            panic!("{}: {counts:?}", total.name());
        };
        let (name, time) = (total.name(), total.time().as_nanos());
        println!("\n{name} measured {time} {cycles} {instructions}");
    }
}
