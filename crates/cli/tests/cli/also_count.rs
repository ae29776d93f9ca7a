//! Sampling one event while counting others, in both ways.

use corescope_testkit::Guest;
use serde_json::Value;

use crate::lab::*;
use crate::support::*;

const WRITES: &str = "mem:0x10000000:w:u";
const FIXED_TALLY: [&str; 2] = ["-no-pie", "-Wl,--section-start=.tally=0x10000000"];

fn group(lab: &Lab, arguments: &str) -> Value {
    lab.report(&format!("-f --no-children --sort symbol {arguments}"))["groups"][0].clone()
}

/// What the second event counted in a function.
fn counted(group: &Value, symbol: &str) -> f64 {
    let mut entries = group["entries"].as_array().unwrap().iter();
    let entry = entries.find(|entry| entry["symbol"] == symbol);
    entry.map_or(0.0, |entry| entry["self"][1].as_f64().unwrap())
}

fn assert_adds_up(group: &Value) {
    for (column, total) in group["totals"].as_array().unwrap().iter().enumerate() {
        let entries = group["entries"].as_array().unwrap().iter();
        let sum: u64 = entries
            .map(|entry| entry["self"][column].as_u64().unwrap())
            .sum();
        assert_eq!(sum, *total);
    }
}

#[test]
fn counts_in_each_sample_go_to_its_function() {
    let Some(lab) = Lab::new() else { return };
    lab.build("phases", &FIXED_TALLY);
    lab.run(&format!(
        "record -c 10 -e {{page-faults:upp,{WRITES}}}:S ./phases"
    ));
    let group = group(&lab, "");
    assert_eq!(group["attribution"], "read_in_samples");
    assert_adds_up(&group);
    assert_near(counted(&group, "heavy"), 20_000.0, 100.0);
    assert_near(counted(&group, "light"), 2000.0, 100.0);
    let text = lab.text("report --sort symbol");
    assert_has(&text, "# Attribution: read in each sample");
    let heavy = text.lines().find(|line| line.ends_with("heavy")).unwrap();
    assert_near(
        heavy.split_whitespace().nth(2).unwrap().parse().unwrap(),
        10.0,
        0.1,
    );
}

#[test]
fn counts_at_each_drain_add_up_to_the_exact_total() {
    for (lab, flags) in [
        (Lab::new as fn() -> _, "-g"),
        (Lab::unprivileged, "--sample-cpu"),
    ] {
        let Some(lab) = lab() else { continue };
        lab.build("phases", &FIXED_TALLY);
        let remarks = lab.remarks(&format!(
            "record {flags} -c 10 -e page-faults:upp --also-count {WRITES} ./phases"
        ));
        let group = group(&lab, "");
        assert_eq!(group["attribution"], "read_at_drains");
        assert_eq!(group["totals"][1], 22_777);
        assert_adds_up(&group);
        assert_near(counted(&group, "heavy"), 20_000.0, 300.0);
        assert_near(counted(&group, "light"), 2000.0, 300.0);
        assert_near(counted(&group, "[after the last sample]"), 777.0, 10.0);
        let report = lab.report("");
        let samples = &report["events"][0]["samples"];
        assert_has(&remarks, &format!("({samples} samples)"));
        assert_eq!(
            report["events"][0]["period"],
            10 * samples.as_u64().unwrap()
        );
        assert_has(
            &lab.remarks("script"),
            "each sample's part of them is an estimate",
        );
        assert_has(&lab.text("report"), "# Attribution: estimated");
    }
}

#[test]
fn perf_reads_the_shared_counts_and_they_survive_a_pipe_and_inject() {
    let Some(lab) = Lab::with_perf() else { return };
    lab.build("phases", &FIXED_TALLY);
    let record = format!("record -F 500 -e cpu-clock --also-count {WRITES},minor-faults:u");
    corescope_testkit::succeed(&mut lab.shell(&format!(
        "$0 {record} -o - ./phases | $0 inject -i - -o perf.data"
    )));
    let ours = group(&lab, "");
    assert_eq!(
        (&ours["attribution"], &ours["totals"][1]),
        (&"read_at_drains".into(), &22_777.into())
    );
    assert!(
        ours["entries"][0]["ratios"]["minor-faults/ms"].is_number(),
        "{ours}"
    );
    let perfs = lab.perf("report --stdio --no-group");
    for total in ours["totals"].as_array().unwrap() {
        assert_has(&perfs, &format!("# Event count (approx.): {total}\n"));
    }
}

#[test]
fn the_counts_of_all_threads_are_kept() {
    let Some(lab) = Lab::new() else { return };
    lab.build("ledger", &[]);
    lab.run("record -c 1 -e page-faults:u --also-count minor-faults:u ./ledger");
    let group = group(&lab, "");
    assert_near(
        group["totals"][1].as_f64().unwrap(),
        group["totals"][0].as_f64().unwrap(),
        20.0,
    );
    assert_near(counted(&group, "touch"), 600.0, 20.0);
}

#[test]
fn separate_events_go_side_by_side_on_request() {
    let Some(lab) = Lab::new() else { return };
    lab.build("ledger", &[]);
    lab.run("record -c 1 -e page-faults:u,minor-faults:u ./ledger");
    assert!(group(&lab, "").is_null());
    let group = group(&lab, "--group");
    assert_eq!(
        (&group["attribution"], counted(&group, "touch")),
        (&"sampled".into(), 600.0)
    );
}

#[test]
fn what_cannot_be_shared_is_refused() {
    let Some(lab) = Lab::new() else { return };
    for (arguments, reason) in [
        ("-e cpu-clock,faults --also-count cs", "name only one"),
        ("-e {cpu-clock,faults} --also-count cs", "name only one"),
        (
            "-e cpu-clock:S --also-count faults",
            "choose one of the two",
        ),
        (
            "-e cpu-clock --also-count faults:p",
            "takes no samples of 'faults:p'",
        ),
        ("-e cpu-clock --also-count fautls", "did you mean 'faults'"),
    ] {
        assert_has(&lab.refusal(&format!("record {arguments} true")), reason);
    }
}

#[test]
fn both_ways_are_exact_on_an_emulated_pmu() {
    let Some(mut guest) = Guest::new() else {
        return;
    };
    let record = "corescope record -c 100000";
    let many = ["instructions:u"; 9].join(",");
    guest
        .compile(
            "arm64/loop.c",
            &["-DITERATIONS=50000000", "-nostdlib", "-static"],
            "loop",
        )
        .step("stat", "corescope stat -x, -e instructions:u loop")
        .step(
            "samples",
            &format!("{record} -e '{{cycles:pp,instructions}}:uS' -o samples.data loop"),
        )
        .step(
            "drains",
            &format!("{record} -e cycles:upp --also-count instructions:u -o drains.data loop"),
        )
        .step(
            "many",
            &format!("{record} -e cycles:u --also-count {many} -o many.data loop"),
        )
        .step("share", "chmod a+r *.data");
    let output = guest.run();
    let lab = Lab::plain();
    let instructions = count(&output.succeeded("stat").stderr, "instructions");
    for (way, tolerance) in [("samples", 8.0), ("drains", 0.0)] {
        assert_has(
            &output.succeeded(way).stderr,
            "Arm's counters are not precise",
        );
        let group = group(
            &lab,
            &format!("-i {}", output.path(&format!("{way}.data")).display()),
        );
        assert_adds_up(&group);
        assert_near(
            group["totals"][1].as_f64().unwrap(),
            instructions,
            tolerance,
        );
        assert_near(
            group["entries"][0]["ratios"]["IPC"].as_f64().unwrap(),
            1.0,
            0.1,
        );
    }
    let many = output.step("many");
    assert!(
        many.status != 0 && many.stderr.contains("counter"),
        "{many:?}"
    );
}
