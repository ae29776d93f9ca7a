//! What a release stored opens, whole, in every later one.
//!
//! The files were made in a guest or a container, or from generated trace, and are never made again.

use corescope_testkit::{have, repository, stdout_of};
use serde_json::{Value, json};

use crate::cache_guest::{median, tracks_of};
use crate::lab::Lab;
use crate::support::{assert_has, assert_near, single_spaced};

/// And the flags that read one of them.
fn with_fixtures() -> (Lab, fn(&str) -> String) {
    let lab = Lab::plain();
    std::os::unix::fs::symlink(repository().join("tests/fixtures"), lab.path("fixtures")).unwrap();
    (lab, |name| {
        format!("-f --symfs fixtures/symfs -i fixtures/v1/{name}")
    })
}

/// `tests/workloads/arm64/calls.c`, with a sample every 250,000 cycles and a stack copy of 256 bytes.
#[test]
fn recordings_of_the_first_format_open_whole() {
    let (lab, input) = with_fixtures();
    for name in [
        "unwound.data",
        "kept-stacks.data",
        "compressed.data",
        "killed.data",
    ] {
        let folded = lab.folded(&format!("-c calls {}", input(name)));
        assert_eq!(
            folded.weight("calls;_start;shallow;spin"),
            3_000_000,
            "{name}"
        );
        assert_eq!(
            (folded.weight("deep;spin"), folded.weight("[truncated]")),
            (1_000_000, 1_000_000),
            "{name}"
        );
    }
    assert_has(
        &lab.remarks(&format!("report {}", input("killed.data"))),
        "unfinished",
    );
    for event in ["cycles", "instructions"] {
        assert_eq!(
            lab.folded(&format!("-e {event} {}", input("group.pipe")))
                .weight("spin"),
            4_000_000
        );
    }
}

/// `calls.c` again, with `--also-count instructions:u`.
#[test]
fn counts_at_drains_of_the_first_format_open_whole() {
    let (lab, input) = with_fixtures();
    let report = lab.report(&input("also-counted.data"));
    assert_eq!(report["groups"][0]["attribution"], "read_at_drains");
    assert_eq!(report["groups"][0]["totals"], json!([4_000_000, 4_000_028]));
}

/// `order` and `graph` of `tests/workloads/regions/scenes.c`, by `run` and by `record`.
#[test]
fn regions_of_the_first_format_open_whole() {
    let (lab, _) = with_fixtures();
    let regions = |name| -> Value {
        serde_json::from_str(&lab.text(&format!("regions -f --json -i fixtures/v1/{name}")))
            .unwrap()
    };
    let order = regions("regions.data");
    let rows = order["regions"].as_array().unwrap();
    let faults = |row: &Value| json!([row["name"], row["calls"], row["counts"]["page-faults"]]);
    assert_eq!(
        rows[..3].iter().map(faults).collect::<Value>(),
        json!([["second", 1, 60], ["first", 1, 30], ["self", 3, 15]])
    );
    // Two calls of "warm-up" overlap, and neither lies inside the other.
    assert!(rows[3]["time_ns"].as_u64() >= rows[3]["self_ns"].as_u64());

    let graph = regions("links.data");
    let path = graph["critical_path"].as_array().unwrap().iter();
    assert_eq!(
        path.map(|step| &step["name"]).collect::<Vec<_>>(),
        ["load", "slow", "join"]
    );
}

/// `holder 6 0 1 1`, with `record -e llc_occupancy,mbm_total_bytes`.
#[test]
fn cache_readings_of_the_first_format_open_whole() {
    let path = repository().join("tests/fixtures/v1/readings.data");
    let tracks = tracks_of(&path);
    assert_near(median(&tracks["llc_occupancy"]), 6.2 * 1048576.0, 3e5);
    assert_near(median(&tracks["mbm_total_bytes per second"]), 1e9, 1e8);
    if have(&["perf"]) {
        let mut perf = std::process::Command::new("perf");
        let stats = stdout_of(perf.args(["report", "-f", "--stats", "-i"]).arg(path));
        assert_has(&stats, "readings stats");
    }
}

/// One CPU's ETMv4 trace of `main`, which calls `leaf` and then returns to its own start.
#[test]
fn hardware_trace_of_the_first_format_opens_whole() {
    let (lab, input) = with_fixtures();
    let text = lab.text(&format!("script {} -F ip,sym,addr", input("trace.data")));
    assert_eq!(
        single_spaced(&text),
        "0 [unknown] => 401000 main 401004 main => 40100c leaf \
         401010 leaf => 401008 main 401008 main => 401000 main 401004 main => 40100c leaf"
    );
}

/// A thread runs `main`, which calls `leaf`, twice.
#[test]
fn intel_pt_of_the_first_format_opens_whole() {
    let (lab, input) = with_fixtures();
    let text = lab.text(&format!(
        "script {} --itrace=cre -F flags,ip,sym",
        input("pt.data")
    ));
    assert_eq!(
        single_spaced(&text),
        ["tr strt 0 [unknown] call 401001 main return 401009 leaf tr end 401006 main"; 2].join(" ")
    );
}

/// Each of two CPUs sampled one load.
#[test]
fn arm_spe_of_the_first_format_opens_whole() {
    let (lab, input) = with_fixtures();
    let text = lab.text(&format!(
        "script {} --itrace=Me -F cpu,addr,weight,ip,phys_addr",
        input("spe.data")
    ));
    assert_eq!(
        single_spaced(&text),
        "[000] 7000 9 40100c c000 [001] 7000 9 40100c c000"
    );
}

/// `jit_map -w alpha beta` and `jit`, whose map and dump are in the recording alone.
#[test]
fn copied_jit_files_open_whole() {
    let (lab, _) = with_fixtures();
    let folded = lab.folded("-f -i fixtures/v2/jit.data");
    let names = ["alpha", "beta", "first", "second", "steady"];
    assert_eq!(names.map(|it| folded.weight(it)), [30, 30, 30, 20, 10]);
}
