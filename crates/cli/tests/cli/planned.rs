//! `stat` and `record` plan their events, and let the kernel confirm it.

use corescope_testkit::Guest;
use serde_json::Value;

use crate::fake_machine::*;
use crate::support::*;

const HYBRID: Files = &[
    ("software/type", "1"),
    ("cpu_core/type", "4"),
    ("cpu_core/cpus", "0"),
    ("cpu_atom/type", "10"),
    ("cpu_atom/cpus", "0"),
];
const TOPDOWN: Files = &[
    ("cpu/events/slots", "umask=0x4"),
    ("cpu/events/topdown-retiring", "umask=0x80"),
    ("cpu/events/topdown-bad-spec", "umask=0x81"),
    ("cpu/events/topdown-fe-bound", "umask=0x82"),
    ("cpu/events/topdown-be-bound", "umask=0x83"),
];
const BUBBLES: Files = &[
    ("cpu/format/any", "config:21"),
    ("cpu/events/topdown-total-slots", "event=0x3c,any=1"),
    ("cpu/events/topdown-slots-retired", "event=0xc2,umask=0x2"),
    (
        "cpu/events/topdown-recovery-bubbles",
        "event=0xd,umask=0x1,any=1",
    ),
];

fn opened(machine: &Machine, arguments: &str) -> Vec<[u64; 2]> {
    let attrs = machine.attrs("$0", arguments).into_iter();
    let mut opened: Vec<_> = attrs.map(|it| [it["config"], it["is_member"]]).collect();
    opened.dedup();
    opened
}

/// icl-utk-edu/papi#317
#[test]
fn a_generic_event_opens_on_both_core_types_of_an_unknown_cpu() {
    if let Some(machine) = Machine::for_stat("GenuineIntel-6-FE-0", &[HYBRID]) {
        assert_eq!(
            opened(&machine, "-e instructions"),
            [[4 << 32 | 1, 0], [10 << 32 | 1, 0]]
        );
    }
}

#[test]
fn slots_takes_samples_unless_it_only_leads() {
    let Some(machine) = Machine::new("GenuineIntel-6-7E-5", &[CORE, TOPDOWN], 0) else {
        return;
    };
    let sampled = |arguments: &str| -> Vec<_> {
        let attrs = machine
            .attrs("$0", &format!("-c 1009 {arguments}"))
            .into_iter();
        attrs
            .filter(|it| it["period"] > 0)
            .map(|it| it["config"])
            .collect()
    };
    assert_eq!(sampled("-e slots --also-count instructions"), [0x400]);
    assert_eq!(
        sampled("-e '{topdown.slots,instructions,topdown-retiring}:S'"),
        [1]
    );
    assert_eq!(sampled("-e '{instructions,topdown-retiring,slots}:S'"), [1]);
    assert_eq!(sampled("-e '{instructions,topdown-retiring}:S'"), [1]);
    assert_has(
        &machine.remarks("-e cycles --also-count topdown-retiring", false),
        "needs 'slots'",
    );
}

#[test]
fn a_metric_of_whole_cores_needs_them() {
    let Some(machine) = Machine::for_stat("GenuineIntel-6-55-4", &[CORE, BUBBLES]) else {
        return;
    };
    assert_has(&machine.remarks("-M retiring", false), "use -a");
}

#[test]
fn a_folders_names_can_be_counted_and_sampled() {
    let folder = crate::list::perfmon();
    let arguments = format!("-e novel.solo --event-dir {}", folder.path().display());
    let Some(machine) = Machine::for_stat("GenuineIntel-6-FE-0", &[CORE]) else {
        return;
    };
    assert_eq!(opened(&machine, &arguments), [[0x111, 0]]);
    assert_has(&machine.remarks("-e novel.solo", false), "--event-dir");
    drop(machine);
    let machine = Machine::new("GenuineIntel-6-FE-0", &[CORE], 0).unwrap();
    assert_eq!(opened(&machine, &arguments), [[0x111, 0]]);
}

#[test]
fn a_real_kernel_has_the_last_word() {
    let Some(mut guest) = Guest::new() else {
        return;
    };
    let many = |count| vec!["r08:u"; count].join(",");
    let stat = "corescope stat -x,";
    let record = "corescope record -N -c 1000000";
    let flags = ["-DITERATIONS=400000000", "-nostdlib", "-static"];
    // Pinned events of another profiler hold two of the six general counters.
    let stranger = "perf stat -a -o /dev/null -e r08:D,r08:D";
    guest
        .compile("arm64/loop.c", &flags, "loop")
        .step("plan", "corescope plan cycles instructions inst_retired")
        .step("list", "corescope list --raw-dump pmu")
        .step("fits", &format!("{stat} -e cycles:u,{} loop", many(6)))
        .step(
            "ratio",
            &format!("{stat} -e cycles:u,{},instructions:u loop", many(10)),
        )
        .step("strong", &format!("{stat} -e '{{{}}}' loop", many(7)))
        .step("beside", &format!("{stranger} {stat} -e {} loop", many(12)))
        .step(
            "weak-beside",
            &format!("{stranger} {stat} -e '{{{}}}:W' loop", many(6)),
        )
        .step(
            "strong-beside",
            &format!("{stranger} {stat} -e '{{{}}}' loop", many(6)),
        )
        .step(
            "braces-beside",
            &format!(
                "{stranger} {stat} -e '{{{0}}},{{{0}}},{{{0}}}' loop",
                many(3)
            ),
        )
        .step(
            "named-beside",
            &format!(
                "{stranger} {stat} -e '{{{}}}' loop",
                ["inst_retired"; 6].join(",")
            ),
        )
        .step(
            "metrics",
            &format!("{stat} -M IPC,cpi,kernel_share,branch_miss_rate loop"),
        )
        .step(
            "json",
            "corescope stat -j -r 2 -e cs -M kernel_share,CPI,IPC loop",
        )
        .step(
            "too-many",
            &format!("{record} -e '{{cycles,{}}}:S' loop", many(7)),
        )
        .step(
            "starved",
            &format!("{stranger} {record} -e '{{cycles,{}}}:S' loop", many(5)),
        )
        .step(
            "counted",
            &format!("{record} -e cycles --also-count {} loop", many(7)),
        )
        .step("split", &format!("{record} -e '{{{}}}:W' loop", many(7)))
        .step("turns", &format!("{record} -e {} loop", many(7)))
        .step("no-turns", &format!("{record} -e cycles,{} loop", many(6)));
    let output = guest.run();
    let text = |step| output.succeeded(step).stderr;
    let running = |text: &str| -> Vec<f64> {
        csv_rows(text)
            .iter()
            .map(|row| row[4].parse().unwrap())
            .collect()
    };
    let assert_all_counted = |step, rows| {
        let counts = counts(&text(step), "r08");
        assert_eq!(counts.len(), rows, "{}", text(step));
        counts
            .iter()
            .for_each(|count| assert_near(count / 800_000_004.0, 1.0, 0.02));
    };
    let crowded = "need 7 counters, but can use only general0-5";

    assert_has(&output.succeeded("plan").stdout, "fixed0    cycles");
    assert_has(&output.succeeded("list").stdout, " l1d_cache_refill_rd ");
    assert_eq!(running(&text("fits")), [100.0; 7]);
    assert!(!text("fits").contains('#'));

    let ratio = text("ratio");
    assert_all_counted("ratio", 10);
    let rows = csv_rows(&ratio);
    assert_eq!([rows[0][2], rows[11][2]], ["cycles:u", "instructions:u"]);
    assert_eq!(
        rows[0][3], rows[11][3],
        "both sides of IPC run at the same times: {ratio}"
    );
    assert!(
        running(&ratio).iter().all(|it| (45.0..55.0).contains(it)),
        "{ratio}"
    );
    assert_has(&ratio, "scaled, as they took turns");
    assert_has(&ratio, crowded);
    assert_has(&output.step("strong").stderr, crowded);

    assert_all_counted("beside", 12);
    assert_has(&text("beside"), "another profiler");
    assert_all_counted("weak-beside", 6);
    assert_all_counted("braces-beside", 9);
    assert_has(&text("named-beside"), "never had enough free counters");
    assert_eq!(text("strong-beside").matches("<not counted>").count(), 6);

    let metrics = text("metrics");
    assert_has(&metrics, ",1.00,IPC\n");
    assert_has(&metrics, ",1.00,CPI\n");
    assert!(!metrics.contains("branch_miss_rate") && metrics.contains("<not supported>,,branches"));
    let objects: Vec<Value> = text("json")
        .lines()
        .map(|it| serde_json::from_str(it).unwrap())
        .collect();
    let find = |key: &str, name: &str| objects.iter().find(|it| it[key] == name).unwrap();
    let count = |event| {
        find("event", event)["counter-value"]
            .as_str()
            .unwrap()
            .parse::<f64>()
            .unwrap()
    };
    let share = find("metric-unit", "kernel_share")["metric-value"]
        .as_f64()
        .unwrap();
    assert_near(share, 100.0 * count("cycles:k") / count("cycles"), 1e-5);
    assert_near(count("cycles") - count("cycles:k"), 800_000_004.0, 1e4);

    for (step, reason) in [
        ("too-many", crowded),
        ("starved", "too few free counters"),
        ("counted", crowded),
    ] {
        assert_has(&output.step(step).stderr, reason);
        assert_has(
            &output.step(step).stderr,
            "cannot be on the counters at once",
        );
    }
    assert_eq!(output.step("too-many").status, 1);
    assert_has(&text("split"), "is split");
    assert_has(&text("turns"), "the events take turns");
    assert!(!text("no-turns").contains("turns"));
}

#[test]
fn a_name_whose_unit_mask_the_kernel_would_cut_is_refused() {
    const NARROW: Files = &[
        ("cpu_core/format/event", "config:0-7"),
        ("cpu_core/format/umask", "config:8-15"),
    ];
    let Some(machine) = Machine::for_stat("GenuineIntel-6-BD-1", &[HYBRID, NARROW]) else {
        return;
    };
    let refusal = machine.remarks("-e cpu_core/br_inst_retired.cond_taken_fwd/", false);
    assert_has(&refusal, "needs a 16-bit unit mask");
    machine.remarks("-e cpu_core/br_inst_retired.cond_ntaken/", true);
}
