//! Machines with several core PMUs: Intel's, big.LITTLE and Apple's.

use corescope_testkit::Guest;
use serde_json::Value;

use crate::fake_machine::{Files, Machine};
use crate::simulated::*;
use crate::support::*;

#[test]
fn intels_core_types_add_up_and_an_event_of_one_type_says_so() {
    let Some(mut guest) = machine("--cpu alderlake") else {
        return;
    };
    let (work, on_big) = ("steady 0 0 100 1 50", "taskset -c 0 corescope stat -j");
    // Big cores have eight general counters, and small ones six.
    let seven = ["branches"; 7].join(",");
    let shell = |command: &str| format!("corescope {command} {work}");
    for (step, command) in [
        (
            "merged",
            "stat -j --hybrid-merge -e instructions,cs,{branches,page-faults}",
        ),
        ("seven", &format!("stat -j -e {seven}")),
        (
            "seven-merged",
            &format!("stat -j --hybrid-merge -e {seven}"),
        ),
        (
            "named",
            "stat -j -e cpu_atom/instructions/,L1-dcache-load-misses,mem_load_retired.l2_miss",
        ),
        ("intervals", "stat -j -I 20 -e instructions"),
        ("small-only", "stat -j -C 1 --hybrid-merge -e instructions"),
        ("run", "run -N --json -o run.data"),
        ("text", "run -N --no-page -o text.data"),
    ] {
        guest.step(step, &format!("set +B; {}", shell(command)));
    }
    guest.step("one-type", &format!("{on_big} -e instructions steady 50"));
    let alternating = "sh -c 'rm flip && cpu=1 || : >flip; exec steady 0 ${cpu:-0} 50' 2>/dev/null";
    let repeated = format!("{on_big} -r 2 -o repeated.json -e instructions {alternating}");
    guest.step(
        "repeated",
        &format!("{repeated}; grep '^{{' repeated.json >&2"),
    );
    for (step, arguments) in [
        ("generic", "-e L1-dcache-load-misses"),
        ("vendor", "-e mem_load_retired.l2_miss"),
        ("beside", "-e cycles --also-count instructions"),
        ("cpu", "-C 1"),
        ("wrong-cpu", "-C 1 -e cpu_core/cycles/"),
    ] {
        guest.step(step, &format!("record {step} {arguments} {work}"));
    }
    let results = Results(guest.run());

    let rows = results.rows("merged");
    assert_within(value(&rows, "instructions"), 250e6, 2.0, "instructions");
    assert_within(value(&rows, "branches"), 50e6, 2.0, "branches");
    assert_eq!(rows.len(), 4, "{rows:#?}");
    assert!(
        rows.iter()
            .all(|it| it["pcnt-running"] == 100.0 && it["note"].is_null())
    );

    // Only the small cores' counts are multiplexed, and only by their own time.
    let rows = results.rows("seven");
    assert_eq!(row(&rows, "cpu_core/branches/")["pcnt-running"], 100.0);
    assert!(
        row(&rows, "cpu_atom/branches/")["pcnt-running"]
            .as_f64()
            .unwrap()
            < 99.0
    );
    assert_within(value(&rows, "cpu_core/branches/"), 40e6, 3.0, "big");
    assert_within(value(&rows, "cpu_atom/branches/"), 10e6, 5.0, "small");
    let rows = results.rows("seven-merged");
    assert_eq!(rows.len(), 7);
    for row in rows {
        assert_within(value(&[row], "branches"), 50e6, 2.0, "both");
    }

    let rows = results.rows("named");
    assert_within(value(&rows, "cpu_atom/instructions/"), 50e6, 5.0, "small");
    assert_within(
        value(&rows, "cpu_core/mem_load_retired.l2_miss/"),
        4e5,
        3.0,
        "big",
    );
    let note = |event| row(&rows, event)["note"].to_string();
    assert_has(
        &note("cpu_atom/L1-dcache-load-misses/"),
        "this core type has no such event",
    );
    assert_has(
        &note("cpu_core/mem_load_retired.l2_miss/"),
        "cpu_atom has no 'mem_load_retired.l2_miss'",
    );

    let rows = results.rows("intervals");
    let counts = rows
        .iter()
        .filter_map(|it| it["counter-value"].as_str()?.parse::<f64>().ok());
    assert_within(counts.sum(), 250e6, 2.0, "intervals");
    assert!(value(&results.rows("small-only"), "instructions") > 50e6);
    let rows = results.rows("one-type");
    assert_within(
        value(&rows, "cpu_core/instructions/"),
        100e6,
        3.0,
        "one type",
    );
    assert_has(
        &row(&rows, "cpu_atom/instructions/")["note"].to_string(),
        "never ran on this core type",
    );
    // One run of two is on the small core, for 50 ms less what its shell took on the big one.
    let mean = value(&results.rows("repeated"), "cpu_atom/instructions/");
    assert!((10e6..26e6).contains(&mean), "{mean}");

    let run: Value = serde_json::from_str(&results.succeeded("run").stdout).unwrap();
    let split = run["counts_by_core_type"].as_array().unwrap();
    assert_eq!(
        value(split, "cpu_core/instructions/") + value(split, "cpu_atom/instructions/"),
        value(run["counts"].as_array().unwrap(), "instructions")
    );
    let text = results.succeeded("text").stdout;
    assert_eq!(text.matches("Hottest functions").count(), 1, "{text}");
    let shares = regex_lite::Regex::new(r"6[5-8]\.\d% on cpu_core, 3[2-5]\.\d% on cpu_atom");
    assert!(shares.unwrap().is_match(&text), "{text}");
    let (apart, merged) = (
        results.report("run", ""),
        results.report("run", "--hybrid-merge"),
    );
    let names = |report: &Value| -> Vec<_> {
        let events = report["events"].as_array().unwrap().iter();
        events.map(|it| it["name"].clone()).collect()
    };
    assert_eq!(names(&apart), ["cpu_core/cycles/", "cpu_atom/cycles/"]);
    assert_eq!(names(&merged), ["cycles"]);
    assert_eq!(samples(&apart), samples(&merged));
    assert_eq!(samples(&merged), samples(&run["report"]));

    for step in ["generic", "vendor"] {
        assert_has(&results.succeeded(step).stderr, "cpu_atom has no '");
        assert_within(samples(&results.report(step, "")), 400.0, 10.0, step);
    }
    let report = results.report("beside", "--sort symbol");
    for (group, truth) in [(0, 2.0), (1, 1.0)] {
        let ipc = &report["groups"][group]["entries"][0]["ratios"]["IPC"];
        assert_within(ipc.as_f64().unwrap(), truth, 3.0, "IPC");
    }
    assert_eq!(names(&results.report("cpu", "")), ["cpu_atom/cycles/P"]);
    assert_has(&results.refusal("wrong-cpu"), "cpu_core serves only CPU 0");
}

#[test]
fn names_that_repeat_or_cover_one_core_type_are_merged_truly() {
    let Some(mut guest) = machine("--cpu alderlake") else {
        return;
    };
    let work = "steady 0 0 50 1 50";
    for (step, arguments) in [
        ("twice", "-e '{cycles,instructions}:S,{cycles,branches}:S'"),
        ("renamed", "-e cycles/name=mine/"),
        (
            "partial",
            "-e cycles --also-count L1-dcache-load-misses,instructions",
        ),
        ("mem", "--mem -C 1"),
    ] {
        guest.step(step, &format!("record {step} {arguments} {work}"));
    }
    for (step, arguments) in [
        (
            "groups",
            "--hybrid-merge -e '{cycles,cycles,duration_time},{branches,duration_time}'",
        ),
        (
            "cgroups",
            "-a -e '{cycles,instructions},branches,branches' -G /,/,,/",
        ),
        ("each-cpu", "-C 0 -A -e cycles,L1-icache-loads"),
    ] {
        guest.step(step, &format!("corescope stat -j {arguments} {work}"));
    }
    let results = Results(guest.run());

    let ratios = |step, group: usize| {
        let report = results.report(step, "--hybrid-merge --sort symbol");
        report["groups"][group]["entries"][0]["ratios"].clone()
    };
    assert_near(ratios("twice", 0)["IPC"].as_f64().unwrap(), 1.5, 0.1);
    assert_near(
        ratios("twice", 1)["branches/cycles"].as_f64().unwrap(),
        0.3,
        0.02,
    );
    let renamed = results.report("renamed", "--hybrid-merge");
    assert_eq!(renamed["events"].as_array().unwrap().len(), 1);
    // The small cores keep their samples, and their instructions divide no big core's misses.
    let partial = ratios("partial", 0);
    assert_near(partial["IPC"].as_f64().unwrap(), 1.5, 0.1);
    assert_eq!(partial.as_object().unwrap().len(), 1, "{partial}");
    assert!(
        results
            .events("mem")
            .iter()
            .all(|it| it.name.starts_with("cpu_atom/"))
    );

    let rows = results.rows("groups");
    let counts = |event: &str| -> Vec<_> {
        let own = rows.iter().filter(|it| it["event"] == event);
        own.map(|it| value(std::slice::from_ref(it), event))
            .collect()
    };
    assert_eq!(
        (counts("cycles").len(), counts("duration_time").len()),
        (2, 2)
    );
    for count in [counts("cycles"), counts("duration_time")].concat() {
        assert!((95e6..150e6).contains(&count), "{rows:#?}");
    }
    let rows = results.rows("cgroups");
    let confined: Vec<_> = rows.iter().map(|it| it["cgroup"] == "/").collect();
    assert_eq!(confined, [true, true, true, true, false, false, true, true]);
    let rows = results.rows("each-cpu");
    assert!(
        rows.len() == 4 && rows.iter().all(|it| it["cpu"] == "0"),
        "{rows:#?}"
    );
    assert_has(
        &row(&rows, "cpu_core/L1-icache-loads/")["note"].to_string(),
        "this core type",
    );
}

#[test]
fn a_core_type_without_cpus_is_left_out_or_says_so() {
    let Some(mut guest) = machine("--cpu alderlake-p --user") else {
        return;
    };
    guest.step(
        "stat",
        "corescope stat -j -e cpu_atom/cycles/,topdown-retiring steady 5",
    );
    guest.step("record", "record record -e cpu_atom/cycles/ true");
    let results = Results(guest.run());
    let rows = results.rows("stat");
    assert_eq!(rows.len(), 2);
    assert_has(
        &rows[0]["note"].to_string(),
        "no CPU of the core type cpu_atom is online",
    );
    assert!(value(&rows, "cpu_core/topdown-retiring/") > 0.0);
    assert_has(&results.refusal("record"), "no CPU of cpu_atom is online");
}

/// The guest's Linux 6.1 takes no core type in a generic event.
#[test]
fn big_little_counts_and_samples_on_both_clusters() {
    let Some(mut guest) = Guest::new() else {
        return;
    };
    let flags = ["-DITERATIONS=50000000", "-nostdlib", "-static"];
    // A run of the loop is 100 million instructions.
    let work = "sh -c 'taskset 1 loop; taskset 2 loop; taskset 2 loop'";
    let many = ["instructions:u"; 12].join(",");
    guest
        .big_little()
        .compile("arm64/loop.c", &flags, "loop")
        .step(
            "apart",
            &format!("corescope stat -j -e instructions:u,cycles:u {work}"),
        )
        .step(
            "many",
            &format!("corescope stat -j --hybrid-merge -e {many} {work}"),
        )
        .step("metric", &format!("corescope stat -j -M IPC {work}"))
        .step(
            "record",
            &format!("corescope record -N -o record.data -e cycles:u -c 1000000 {work}"),
        )
        .step("run", &format!("corescope run --json --no-page -N {work}"))
        .step("doctor", "corescope doctor");
    let results = Results(guest.run());

    let rows = results.rows("apart");
    for (pmu, truth) in [("armv8_cortex_a53", 100e6), ("armv8_cortex_a57", 200e6)] {
        for event in ["instructions", "cycles"] {
            let name = format!("{pmu}/{event}/u");
            assert_within(value(&rows, &name), truth, 2.0, &name);
            assert_eq!(row(&rows, &name)["pcnt-running"], 100.0);
        }
    }
    let rows = results.rows("many");
    assert_eq!(rows.len(), 12);
    for row in rows {
        assert_within(value(&[row], "instructions:u"), 300e6, 5.0, "multiplexed");
    }
    let rows = results.rows("metric");
    assert_eq!(
        rows.iter().filter(|it| it["metric-unit"] == "IPC").count(),
        2
    );
    assert_within(
        samples(&results.report("record", "")),
        300.0,
        2.0,
        "samples",
    );
    let run: Value = serde_json::from_str(&results.succeeded("run").stdout).unwrap();
    assert_eq!(run["report"]["events"].as_array().unwrap().len(), 1);
    let instructions = value(run["counts"].as_array().unwrap(), "instructions");
    assert!((300e6..360e6).contains(&instructions), "{instructions}");
    assert_has(
        &results.succeeded("doctor").stdout,
        "counts on armv8_cortex_a53 and armv8_cortex_a57",
    );
}

/// No emulator has Apple's PMU, so a stand-in applies its driver's rule.
#[test]
fn apples_pmus_get_events_that_leave_guests_out() {
    const APPLE: Files = &[
        ("software/type", "1"),
        ("apple_firestorm_pmu/type", "8"),
        ("apple_firestorm_pmu/cpus", "0"),
        ("apple_icestorm_pmu/type", "9"),
        ("apple_icestorm_pmu/cpus", "0"),
    ];
    let Some(mut machine) = Machine::new("0x00000000611f0230", &[APPLE], 3) else {
        return;
    };
    machine.refuses_guests = true;
    for arguments in ["-F 99", "-g", "-e cycles:uD", "-e cycles:P"] {
        let attrs = machine.attrs("$0", arguments);
        let configs: Vec<_> = attrs.iter().map(|it| it["config"]).collect();
        assert_eq!(configs, [8 << 32, 9 << 32], "{arguments}");
    }
    assert_has(
        &machine.remarks("-e cycles:G", false),
        "cannot count in guests",
    );
}
