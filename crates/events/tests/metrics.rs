//! The metrics' formulas, against known answers and those of Linux's own files.

use std::collections::BTreeMap;
use std::process::Command;

use corescope_events::plan::Setting;
use corescope_events::{Catalog, CpuId};
use corescope_testkit::{have, pmu_events, repository, stdout_of};

/// Each metric's value, given `NAME=COUNT,...`.
fn evaluate(cpu: &str, metrics: &str, counts: &str) -> BTreeMap<&'static str, f64> {
    let catalog = Catalog::of_cpu(CpuId::parse(cpu).unwrap());
    let counts: BTreeMap<_, _> = counts
        .split(',')
        .filter_map(|it| it.split_once('='))
        .collect();
    let mut groups = Vec::new();
    let metrics = catalog.add_metrics(&[metrics.into()], &mut groups, Setting::default());
    let events: Vec<_> = groups.iter().flat_map(|group| &group.events).collect();
    let value = |input: &usize| {
        counts[&*events[*input].name].parse::<f64>().unwrap() * events[*input].scale
    };
    let metrics = metrics.unwrap().into_iter();
    metrics
        .map(|it| {
            (
                it.name,
                it.evaluate(&it.inputs.iter().map(value).collect::<Vec<_>>())
                    .unwrap(),
            )
        })
        .collect()
}

fn shown(values: BTreeMap<&str, f64>) -> String {
    let values = values
        .iter()
        .map(|(name, value)| format!("{name}={value:.2}"));
    values.collect::<Vec<_>>().join(" ")
}

#[test]
fn quotients_have_their_known_values() {
    let counts = "cycles=400,cycles:k=60,instructions=1000,branches=200,branch-misses=5,\
                  cache-references=50,cache-misses=10,L1-dcache-loads=300,L1-dcache-load-misses=9,\
                  LLC-loads=8,LLC-load-misses=2";
    let metrics =
        "ipc, CPI,branch-miss-rate,Cache_Miss_Rate,l1d_miss_rate,llc_miss_rate,kernel_share,IPC";
    assert_eq!(
        shown(evaluate("skylake", metrics, counts)),
        "CPI=0.40 IPC=2.50 branch_miss_rate=2.50 cache_miss_rate=20.00 kernel_share=15.00 \
         l1d_miss_rate=3.00 llc_miss_rate=25.00"
    );
}

#[test]
fn intels_slots_add_up() {
    let expected = "backend_bound=30.00 bad_speculation=10.00 frontend_bound=20.00 retiring=40.00";
    let by_kind =
        "topdown-fe-bound=200,topdown-bad-spec=100,topdown-retiring=400,topdown-be-bound=300";
    assert_eq!(shown(evaluate("spr", "TopdownL1", by_kind)), expected);
    assert_eq!(shown(evaluate("alderlaken", "topdown", by_kind)), expected);
    // With SMT on, sysfs doubles the first and the last.
    let by_bubbles = "topdown-total-slots=500,topdown-slots-issued=460,topdown-slots-retired=400,\
                      topdown-fetch-bubbles=200,topdown-recovery-bubbles=20";
    assert_eq!(
        shown(evaluate("skylake", "TopdownL1", by_bubbles)),
        expected
    );
}

#[test]
fn amds_and_arms_slots_are_those_of_linuxs_formulas() {
    let folder = pmu_events();
    let Some(folder) = folder.filter(|_| have(&["python3"])) else {
        return;
    };
    let zen = "ls_not_halted_cyc=1009,de_no_dispatch_per_slot.no_ops_from_frontend=1213,ex_ret_ops=2111,\
               de_src_op_disp.all=2437,de_no_dispatch_per_slot.backend_stalls=1777,\
               de_no_dispatch_per_slot.smt_contention=619";
    let arm = "cpu_cycles=1009,stall_slot=3301,stall_slot_frontend=1607,stall_slot_backend=1694,\
               op_retired=1511,op_spec=1741,br_mis_pred=13,stall_frontend_flush=47,cpu_slot=5051,\
               stall_slot_frontend_without_mispred=1499";
    let neoverse = "arm64/sbsa.json arm64/arm/neoverse-n2-v2/metrics.json";
    for (cpu, slots, counts, files) in [
        ("zen4", "0", zen, "x86/amdzen4/pipeline.json"),
        ("zen5", "0", zen, "x86/amdzen5/pipeline.json"),
        ("zen6", "0", zen, "x86/amdzen6/pipeline.json"),
        (
            "0x410fd8e0",
            "5",
            arm,
            "arm64/sbsa.json arm64/arm/neoverse-n3/metrics.json",
        ),
        (
            "0x410fd830",
            "10",
            arm,
            "arm64/sbsa.json arm64/arm/neoverse-v3/metrics.json",
        ),
        ("0x4e0f0100", "0", arm, "arm64/nvidia/t410/metrics.json"),
        (
            "0x410fd400",
            "8",
            arm,
            "arm64/sbsa.json arm64/arm/neoverse-v1/metrics.json",
        ),
        ("0x410fd490", "5", arm, neoverse),
        ("0x410fd493", "5", arm, neoverse),
        ("0x410fd4f0", "8", arm, neoverse),
    ] {
        let mut python = Command::new("python3");
        python.arg(repository().join("tests/oracles/metrics.py"));
        python.args([slots, cpu, counts]).args(files.split(' '));
        let answers = stdout_of(python.current_dir(folder.join("arch")));
        let answers: BTreeMap<_, _> = answers
            .lines()
            .filter_map(|it| it.split_once(' '))
            .collect();
        let ours = evaluate(cpu, "TopdownL1", counts);
        assert!(ours.len() >= 4);
        for (name, value) in ours {
            let theirs: f64 = answers[name].parse().unwrap();
            assert!(
                (value - theirs).abs() < 1e-9,
                "{cpu} {name}: {value} against {theirs}"
            );
        }
    }
}

/// Linux's formulas for small cores divide these events by the slots, which are their sum.
#[test]
fn small_cores_count_the_slots_of_their_tables() {
    for (cpu, pmu) in [
        ("arrowlake", "cpu_atom"),
        ("arrowlake-h", "cpu_atom"),
        ("pantherlake", "cpu_atom"),
        ("novalake", "cpu_atom"),
        ("clearwaterforest", "cpu"),
    ] {
        let catalog = Catalog::of_cpu(CpuId::parse(cpu).unwrap());
        let mut groups = Vec::new();
        let metrics = catalog.add_metrics(&["TopdownL1".into()], &mut groups, Setting::default());
        let metrics = metrics.unwrap();
        assert_eq!(metrics.len(), 4 * catalog.core_pmus().len(), "{cpu}");
        let events: Vec<_> = groups.iter().flat_map(|group| &group.events).collect();
        for (metric, name) in [
            ("frontend_bound", "fe_bound"),
            ("bad_speculation", "bad_speculation"),
            ("retiring", "retiring"),
            ("backend_bound", "be_bound"),
        ] {
            let named = catalog
                .parse(&format!("{pmu}/topdown_{name}.all_p/"))
                .unwrap();
            let mut shown = metrics.iter().filter(|it| it.name == metric);
            let wanted = named[0].events[0].encoding();
            assert!(
                shown.any(|it| events[it.shown_at].encoding() == wanted),
                "{cpu} {metric}"
            );
        }
    }
}

#[test]
fn what_a_cpu_lacks_is_explained() {
    let catalog = Catalog::of_cpu(CpuId::parse("zen2").unwrap());
    for (metric, expected) in [
        ("TopdownL1", "amdzen2"),
        ("IPD", "did you mean 'IPC'"),
        ("", "list metric"),
    ] {
        let result = catalog.add_metrics(&[metric.into()], &mut Vec::new(), Setting::default());
        let message = result.unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}
