//! Precise sampling on Intel's and AMD's drivers: beside counters, with stacks, and its refusals.

use corescope_testkit::Guest;
use serde_json::Value;

use crate::lab::Folded;
use crate::simulated::*;
use crate::support::*;

const WORK: &str = "steady 0 0 100";

fn record(guest: &mut Guest, step: &str, arguments: &str) {
    guest.step(step, &format!("record {step} {arguments} {WORK}"));
}

/// The group's ratio of that name in `spin`, and how its counts were attributed.
fn ratio(results: &Results, step: &str, name: &str) -> (f64, Value) {
    let report = results.report(step, "--sort symbol");
    let group = &report["groups"][0];
    let mut entries = group["entries"].as_array().unwrap().iter();
    let spin = entries.find(|it| it["symbol"] == "spin").unwrap();
    let ratio = spin["ratios"][name].as_f64();
    let ratio = ratio.unwrap_or_else(|| panic!("{step}: no {name} in {spin}"));
    (ratio, group["attribution"].clone())
}

/// Samples L2 misses precisely and counts instructions, in both ways.
fn sample_misses_beside_instructions(guest: &mut Guest, misses: &str, instructions: &str) {
    let in_samples = format!("-c 1009 -e '{{{misses},{instructions}}}:S'");
    record(guest, "in-samples", &in_samples);
    let at_drains = format!("-c 1009 -e {misses} --also-count {instructions}");
    record(guest, "at-drains", &at_drains);
}

/// There are 4 misses and 2000 instructions in a microsecond.
fn assert_misses_per_thousand_instructions(results: &Results, misses: &str) {
    for (step, attribution) in [
        ("in-samples", "read_in_samples"),
        ("at-drains", "read_at_drains"),
    ] {
        let (ratio, how) = ratio(results, step, &format!("{misses}/kinsn"));
        assert_within(ratio, 2.0, 2.0, step);
        assert_eq!(how, attribution);
        assert!(results.events(step)[0].attr.precise_ip() > 0);
    }
}

/// With interrupts that come late, `callers` is sampled precisely and by default.
fn sample_stacks_with_skid(guest: &mut Guest) {
    guest.define("fault late_interrupts 1\n");
    for (step, arguments) in [
        ("skid", "-e cycles:pp"),
        ("skid-kept", "-e cycles:pp --keep-stacks"),
        ("no-skid", ""),
    ] {
        let command = format!("record {step} -g -c 200000 {arguments} callers 150000");
        guest.step(step, &command);
    }
    guest.define("fault late_interrupts 0\n");
}

fn assert_no_stack_is_wrong_and_unmarked(results: &Results) {
    let true_stacks = [
        ("left_leaf", "main;left;left_leaf"),
        ("right_leaf", "main;right;inner;right_leaf"),
    ];
    let cut = |folded: &Folded, leaf: &str| folded.weight(&format!("[truncated];{leaf}"));
    for step in ["skid", "skid-kept"] {
        let folded = results.folded(step);
        for (leaf, stack) in true_stacks {
            let (whole, cut) = (folded.weight(stack), cut(&folded, leaf));
            assert_eq!(whole + cut, folded.weight(leaf), "{step}: {folded:#?}");
            assert!(whole > 0 && cut > 0, "{step}: {folded:#?}");
        }
        let warnings = results.report(step, "")["warnings"].to_string();
        for text in [warnings, results.step(step).stderr] {
            assert_has(&text, "after the sampled function had returned");
            assert_has(&text, "the callers in samples of 'cycles:pp' are inferred");
        }
    }
    let folded = results.folded("no-skid");
    for (leaf, stack) in true_stacks {
        assert_eq!(folded.weight(stack), folded.weight(leaf), "{folded:#?}");
        assert!(folded.percent(stack) > 30.0, "{folded:#?}");
    }
    assert!(!results.step("no-skid").stderr.contains("inferred"));
}

#[test]
fn core_2_samples_on_its_one_precise_counter() {
    let Some(mut guest) = machine("--cpu core2") else {
        return;
    };
    let (misses, instructions) = ("MEM_LOAD_RETIRED:L2_MISS", "INSTRUCTIONS_RETIRED");
    sample_misses_beside_instructions(&mut guest, &format!("{misses}:p"), instructions);
    let both = format!("-e '{{{misses}:p,{instructions}:p}}'");
    record(&mut guest, "both", &both);
    record(
        &mut guest,
        "regions",
        "--region-events branches,branch-misses,cache-misses",
    );
    let counted = format!("corescope stat -x, -e {misses}:p,{instructions} {WORK}");
    guest.step("counted", &counted);
    let crowded = "-e branches,branch-misses,cache-misses";
    let crowded = format!("corescope run --json --no-page -N {crowded} {WORK}");
    guest.step("crowded", &crowded);
    let full = "-e cycles --also-count branches,branch-misses";
    guest.step(
        "full",
        &format!("corescope run --json --no-page -N {full} {WORK}"),
    );
    let results = Results(guest.run());

    assert_misses_per_thousand_instructions(&results, misses);
    assert_has(&results.refusal("both"), "can use only general0");
    assert_has(&results.refusal("regions"), "need 3 counters");
    let text = results.succeeded("counted").stderr;
    assert_has(&text, "counted without precision");
    let per_miss = count(&text, instructions) / count(&text, &format!("{misses}:p"));
    assert_within(per_miss, 500.0, 0.1, "instructions for each miss");
    let run: Value = serde_json::from_str(&results.succeeded("full").stdout).unwrap();
    for (event, truth) in [
        ("cycles", 100e6),
        ("branches", 40e6),
        ("branch-misses", 1e6),
    ] {
        assert_within(
            value(run["counts"].as_array().unwrap(), event),
            truth,
            8.0,
            event,
        );
    }
    // Sampled events that are multiplexed already get no counters to compete with.
    let run: Value = serde_json::from_str(&results.succeeded("crowded").stdout).unwrap();
    let branches = row(run["counts"].as_array().unwrap(), "branches");
    assert_eq!(branches["counter-value"], "<not counted>");
    assert_has(&branches["note"].to_string(), "need more counters");
}

#[test]
fn skylake_has_the_interrupts_registers_and_few_precise_events() {
    let Some(mut guest) = machine("--cpu skylake --watchdog") else {
        return;
    };
    sample_misses_beside_instructions(&mut guest, "mem_load_retired.l2_miss:pp", "instructions");
    sample_stacks_with_skid(&mut guest);
    record(&mut guest, "listed", "-e MEM_LOAD_RETIRED:L2_MISS:P");
    record(&mut guest, "unlisted", "-e l1d.replacement:P");
    record(&mut guest, "forced", "-e l1d.replacement:pp");
    record(&mut guest, "slow-loads", "--mem=LOAD --ldlat 128");
    let whole_cores = format!("corescope stat -j -a -M TopdownL1 {WORK}");
    guest.step("topdown", &whole_cores);
    let results = Results(guest.run());

    assert_misses_per_thousand_instructions(&results, "mem_load_retired.l2_miss");
    assert_no_stack_is_wrong_and_unmarked(&results);
    let precision = |step| results.events(step)[0].attr.precise_ip();
    assert_eq!((precision("listed"), precision("unlisted")), (3, 0));
    assert_has(&results.succeeded("forced").stderr, "yield no samples");
    let report = results.report("slow-loads", "--mem --sort mem");
    let sources = report["events"][0]["entries"].as_array().unwrap();
    assert_eq!(sources.len(), 1, "{report:#}");
    assert_has(&sources[0]["mem"].to_string(), "RAM");
    let rows = results.rows("topdown");
    let retiring = rows.iter().find(|it| it["metric-unit"] == "retiring");
    assert_near(
        retiring.unwrap()["metric-value"].as_f64().unwrap(),
        40.0,
        0.5,
    );
}

#[test]
fn sapphire_rapids_gets_its_leaders_and_has_the_samples_registers() {
    let Some(mut guest) = machine("--cpu sapphirerapids") else {
        return;
    };
    sample_misses_beside_instructions(&mut guest, "mem_load_retired.l2_miss:pp", "instructions");
    sample_stacks_with_skid(&mut guest);
    let perfs = "-d -W -e '{cpu/mem-loads-aux/,cpu/mem-loads,ldlat=30/}:P' -e cpu/mem-stores/P";
    for (step, arguments) in [
        ("perfs-spelling", perfs),
        ("added-leader", "-c 1009 -d -e mem-loads:P"),
        (
            "loads-beside",
            "-c 1009 --mem=load --also-count instructions",
        ),
        ("slots", "-c 1000003 -e '{instructions,topdown-retiring}:S'"),
        ("no-slots", "-e cycles --also-count topdown-retiring"),
        ("sampled-metric", "-e '{slots,topdown-retiring}'"),
        ("branches", "-b -e cycles --also-count instructions"),
        ("too-precise", "-e mem-loads:ppp"),
    ] {
        record(&mut guest, step, arguments);
    }
    let led = format!("corescope stat -j -e topdown-retiring,cs,topdown-be-bound {WORK}");
    guest.step("led", &led);
    let results = Results(guest.run());

    assert_misses_per_thousand_instructions(&results, "mem_load_retired.l2_miss");
    assert_no_stack_is_wrong_and_unmarked(&results);
    let report = results.report("perfs-spelling", "");
    assert_within(samples(&report), 2.0 * 400.0, 10.0, "loads and stores");
    let stores = results.events("perfs-spelling").pop().unwrap();
    assert!(stores.attr.precise_ip() > 0);
    let outline = |step| -> Vec<_> {
        let events = results.events(step).into_iter();
        events
            .map(|it| (it.attr.config, it.attr.sample_period))
            .collect()
    };
    assert_eq!(outline("added-leader"), [(0x8203, 0), (0x1cd, 1009)]);
    assert_eq!(
        outline("loads-beside"),
        [(0x8203, 0), (0x1cd, 1009), (1, 0)]
    );
    assert_eq!(outline("slots"), [(0x400, 0), (1, 1_000_003), (0x8000, 0)]);
    // There are 10 loads in a microsecond.
    let loads = samples(&results.report("added-leader", ""));
    assert_within(loads, 1e6 / 1009.0, 10.0, "loads");
    assert_has(&results.refusal("no-slots"), "needs 'slots'");
    assert_has(&results.refusal("too-precise"), "precision 2 at most");
    assert_has(&results.refusal("sampled-metric"), "cannot take samples");
    let ipc = |arguments| results.read("branches", arguments).contains("IPC");
    assert!(!ipc("report --stdio") && ipc("report --stdio --no-branch-stack"));
    let rows = results.rows("led");
    assert_eq!(rows.len(), 3, "the leader that was added has no row");
    let ratio = value(&rows, "topdown-retiring") / value(&rows, "topdown-be-bound");
    assert_within(ratio, 40.0 / 29.8, 0.5, "retiring over back-end bound");
}

#[test]
fn zen_4_samples_with_ibs_where_that_is_the_same_thing() {
    let Some(mut guest) = machine("--cpu zen4 --watchdog") else {
        return;
    };
    sample_stacks_with_skid(&mut guest);
    let with_ipc = [
        ("counted", "-e cycles:pp --also-count instructions,cycles"),
        ("added", "-e cycles:pp --also-count instructions"),
        ("default", "--also-count instructions"),
        ("in-samples", "-e '{cycles:P,instructions}:S'"),
    ];
    let refusals = [
        ("event", "-e cache-misses:pp", "record --mem"),
        ("group", "-e '{cycles:pp,instructions}:S'", "--also-count"),
        (
            "level",
            "-e cycles:upp",
            "cannot tell user space from the kernel",
        ),
        ("loads", "--mem=load", "loads and stores alike"),
        ("latency", "--mem --ldlat 128", "drop --ldlat"),
    ];
    let refused = refusals.map(|(step, arguments, _)| (step, arguments));
    for (step, arguments) in with_ipc.into_iter().chain(refused) {
        record(&mut guest, step, arguments);
    }
    record(&mut guest, "operations", "-e rc1:p -c 600003");
    let results = Results(guest.run());

    assert_no_stack_is_wrong_and_unmarked(&results);
    for (step, _) in with_ipc {
        assert_within(ratio(&results, step, "IPC").0, 2.0, 1.5, step);
    }
    for (step, _, reason) in refusals {
        assert_has(&results.refusal(step), reason);
    }
    assert_has(
        &results.step("operations").stderr,
        "600000 instead of 600003",
    );
    // There are 2400 operations in a microsecond.
    let count = samples(&results.report("operations", ""));
    assert_within(count, 0.95 * 2400e5 / 600_000.0, 7.0, "operations");
}

#[test]
fn each_refusal_names_its_true_cause_with_and_without_privilege() {
    let Some(mut guest) = machine("--cpu skylake-vm") else {
        return;
    };
    let refusals = [
        ("precise", "-e cycles:pp", "hide PEBS"),
        (
            "branches",
            "-b",
            "virtual machine's PMU has no branch records",
        ),
        ("mem", "--mem", "most virtual machines hide them"),
        (
            "event",
            "-e L1-dcache-prefetches",
            "this CPU has no such event",
        ),
        (
            "clock",
            "-k boottime -e cycles",
            "cannot use the clocks realtime, boottime and tai",
        ),
        (
            "breakpoint",
            "-k tai -e mem:0x1000:w",
            "cannot use the clocks",
        ),
        (
            "rate",
            "-e cycles/freq=1/,cs -j any_call",
            "has no branch records",
        ),
    ];
    let package = "/var/tmp/sys/bus/event_source/devices/uncore_imc";
    guest.define(&format!(
        "mkdir -p {package}; echo 1 >{package}/type; echo 0 >{package}/cpumask\n"
    ));
    for user in ["", "nobody"] {
        guest.define(&format!("as={user}\n"));
        for (step, arguments, _) in refusals {
            record(&mut guest, &format!("{step}{user}"), arguments);
        }
        record(&mut guest, &format!("default{user}"), "");
        record(&mut guest, &format!("boottime{user}"), "-k boottime");
    }
    guest.step("msr", "nobody corescope stat -e msr/tsc/ true");
    let elsewhere = "-C 1 -e uncore_imc/config=0/ true";
    for command in ["stat", "record"] {
        let line = format!("SYSFS_PATH=/var/tmp/sys corescope {command} {elsewhere}");
        guest.step(&format!("uncore-{command}"), &line);
    }
    let results = Results(guest.run());

    for user in ["", "nobody"] {
        for (step, _, reason) in refusals {
            let message = results.refusal(&format!("{step}{user}"));
            assert_has(&message, reason);
            assert!(!message.contains("paranoid"), "{message}");
        }
        let event = results.events(&format!("default{user}")).remove(0);
        assert_eq!((event.attr.kind, event.attr.precise_ip()), (0, 0));
        let step = format!("boottime{user}");
        assert_has(&results.events(&step)[0].name, "cpu-clock");
        assert_has(&results.step(&step).stderr, "cannot use the clocks");
    }
    assert_has(&results.refusal("msr"), "paranoid is 2");
    let only_there = "only through CPU 0; add that to -C";
    assert_has(&results.succeeded("uncore-stat").stderr, only_there);
    assert_has(&results.refusal("uncore-record"), only_there);
}
