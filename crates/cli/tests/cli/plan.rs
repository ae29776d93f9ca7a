//! `plan`, on CPUs that are not here.

use corescope_testkit::stdout_of;
use serde_json::Value;

use crate::support::*;

fn plan(arguments: &str) -> Value {
    serde_json::from_str(&stdout_of(&mut corescope(&format!(
        "plan --json {arguments}"
    ))))
    .unwrap()
}

/// Each group as `COUNTER=CONFIG`, with a `p` for each level of precision.
fn outline(plan: &Value) -> String {
    let event = |event: &Value| {
        let counter = event["counter"].as_str().unwrap_or("-");
        let precision = "p".repeat(event["precise_ip"].as_u64().unwrap() as usize);
        format!(
            "{counter}={:x}{precision}",
            event["config"].as_u64().unwrap()
        )
    };
    let group = |group: &Value| {
        let events = group["events"].as_array().unwrap().iter();
        events.map(event).collect::<Vec<_>>().join(" ")
    };
    let groups = plan["groups"].as_array().unwrap().iter();
    groups.map(group).collect::<Vec<_>>().join(" | ")
}

fn refusal(arguments: &str) -> String {
    let output = corescope(&format!("plan {arguments}")).output().unwrap();
    assert_eq!(output.status.code(), Some(1), "{arguments}");
    stderr(&output)
}

#[test]
fn core_2_samples_misses_precisely_while_counting_instructions() {
    let (misses, instructions) = ("MEM_LOAD_RETIRED:L2_MISS:p", "INSTRUCTIONS_RETIRED");
    let pair = format!("--cpu GenuineIntel-6-17 {misses} {instructions}");
    assert_eq!(outline(&plan(&pair)), "general0=4cbp fixed0=c0");
    assert_eq!(plan(&pair)["reasons"], serde_json::json!([]));
    assert_eq!(
        stdout_of(&mut corescope(&format!("plan {pair}"))),
        "Group 1, on cpu\n  \
           general0  MEM_LOAD_RETIRED:L2_MISS:p  type=4 config=0x04cb precise_ip=1\n  \
           fixed0    INSTRUCTIONS_RETIRED        type=4 config=0x00c0\n"
    );

    let reason =
        "need 2 counters, but can use only general0; precise sampling (PEBS) sets that limit";
    let both = plan(&format!("{pair}:p"));
    assert_eq!(outline(&both), "general0=4cbp | general0=c0p");
    assert_has(both["reasons"][0].as_str().unwrap(), reason);
    assert_has(
        &refusal(&format!("--cpu core2 {{{misses},{instructions}:p}}")),
        reason,
    );
    assert_has(&refusal(&format!("--cpu merom {misses}")), "errata");

    for cpu in ["skylake", "icelake", "sapphirerapids"] {
        for pair in [
            format!("{misses} {instructions}"),
            "mem_load_retired.l2_miss:p inst_retired.any".into(),
        ] {
            let planned = outline(&plan(&format!("--cpu {cpu} {pair}")));
            assert_eq!(planned, "general0=10d1p fixed0=c0", "{cpu} {pair}");
        }
    }
}

/// The group of andikleen/pmu-tools#429.
#[test]
fn the_five_events_that_crowd_ice_lakes_first_counters_are_named() {
    let crowding = [
        "cpu/event=0x32,umask=0x2/u",
        "cpu/event=0xd1,umask=0x8/",
        "cpu/event=0x24,umask=0xe1/",
        "cpu/event=0xd1,umask=0x10/",
        "cpu/event=0x24,umask=0x21/",
    ];
    let others = "cpu/event=0xc0,umask=0x0/,cpu/event=0x3c,umask=0x0/,cpu/slots/,cpu/event=0x0,umask=0x3/,\
                  cpu/event=0xc6,umask=0x1,frontend=0x1/,cpu/event=0xc5,umask=0x0/";
    let message = refusal(&format!(
        "--cpu icelake {{{others},{}}}",
        crowding.join(",")
    ));
    let (first, last) = (crowding[..4].join(", "), crowding[4]);
    assert_eq!(
        message,
        format!(
            "corescope: refused: {first} and {last} need 5 counters, but can use only general0-3\n"
        )
    );
    let fewer = plan(&format!(
        "--cpu icelake {{{others},{}}}",
        crowding[..4].join(",")
    ));
    assert_eq!(fewer["groups"].as_array().unwrap().len(), 1);
}

/// andikleen/pmu-tools#386
#[test]
fn the_inputs_of_a_ratio_share_a_group() {
    let crowd = "r01d1 r02d1 r04d1 r08d1 r10d1";
    for (events, pair) in [
        (format!("cycles {crowd} cycles:k"), ["cycles", "cycles:k"]),
        (format!("{crowd} -M kernel_share"), ["cycles", "cycles:k"]),
        (
            format!("r20d1 r40d1 r80d1 branches {crowd} branch-misses"),
            ["branches", "branch-misses"],
        ),
    ] {
        let plan = plan(&format!("--cpu skylake --watchdog {events}"));
        let groups = plan["groups"].as_array().unwrap();
        let home = |name| {
            let has = |group: &Value| {
                group["events"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .any(|it| it["name"] == name)
            };
            groups.iter().position(has).unwrap()
        };
        assert!(groups.len() > 1 && home(pair[0]) == home(pair[1]), "{plan}");
    }
}

#[test]
fn each_rule_of_the_drivers_is_kept() {
    let offcore = |value| format!("cpu/event=0xb7,umask=1,offcore_rsp={value}/");
    let offmodule = |values: std::ops::Range<u32>| {
        let event = |value| format!("cpu_atom/event=0xb7,umask=1,offmodule_rsp={value}/");
        format!("novalake {}", Vec::from_iter(values.map(event)).join(" "))
    };
    for (arguments, expected, reason) in [
        (
            "core2 cycles r01c4 r02c4".into(),
            "fixed1=0 general0=1c4 general1=2c4",
            "",
        ),
        (
            "core2 --watchdog cycles r01c4 r02c4".into(),
            "general0=0 | general0=1c4 general1=2c4",
            "NMI watchdog",
        ),
        (
            "core2 --watchdog --no-watchdog cycles".into(),
            "fixed1=0",
            "",
        ),
        (
            format!("skylake {} {} {}", offcore(1), offcore(2), offcore(1)),
            "general0=1b7 general1=1b7 general2=1b7",
            "",
        ),
        (
            format!("skylake {} {} {}", offcore(1), offcore(2), offcore(4)),
            "general0=1b7 general1=1b7 | general0=1b7",
            "off-core response registers",
        ),
        (
            offmodule(1..5),
            "general0=1b7 general1=1b7 general2=1b7 general3=1b7",
            "",
        ),
        (
            offmodule(1..6),
            "general0=1b7 general1=1b7 general2=1b7 general3=1b7 | general0=1b7",
            "four off-module response registers",
        ),
        (
            "clearwaterforest -M TopdownL1".into(),
            "fixed5=19c fixed4=73 fixed6=2c2 general0=2a4",
            "",
        ),
        (
            "novalake cpu_core/mem_load_retired.l2_miss/p cpu_core/mem-loads/pp".into(),
            "general0=8000000000d1p general2=1cdpp",
            "",
        ),
        (
            "lunarlake cpu_atom/mem-loads/p cpu_atom/mem-loads/kp cpu_atom/mem-loads/up".into(),
            "general0=5d0p general1=5d0p | general0=5d0p",
            "only general0-1",
        ),
        (
            "pantherlake cpu_atom/mem-loads/p cpu_atom/mem-loads/kp cpu_atom/mem-loads/up".into(),
            "general0=5d0p general1=5d0p general2=5d0p",
            "",
        ),
        (
            "skylake frontend_retired.l2_miss frontend_retired.dsb_miss".into(),
            "general0=1c6 | general0=1c6",
            "front-end register",
        ),
        (
            "icelake topdown-retiring cycles".into(),
            "fixed3=400 metric0=8000 fixed1=0",
            "",
        ),
        (
            "icelake topdown-retiring slots".into(),
            "fixed3=400 metric0=8000",
            "",
        ),
        (
            "sapphirerapids mem-loads:pp".into(),
            "general0=8203 general1=1cdpp",
            "",
        ),
        ("graniterapids mem-loads:P".into(), "general1=1cdpp", ""),
        (
            "skylake cycles:P l1d.replacement:P cs".into(),
            "general1=0ppp general0=151 -=3",
            "",
        ),
        (
            "skylake cycles:e instructions".into(),
            "fixed1=0 | fixed0=1",
            "exclusive",
        ),
        (
            "alderlake instructions".into(),
            "fixed0=400000001 | fixed0=a00000001",
            "different kinds of core",
        ),
        (
            "zen4 cycles:pp instructions".into(),
            "ibs=0pp | general0=1",
            "runs beside the counters",
        ),
        (
            "zen4 {cycles:P,instructions}".into(),
            "general0=0 general1=1",
            "",
        ),
        (
            "icelake slots topdown-retiring:u".into(),
            "fixed3=400 | fixed3=400 metric0=8000",
            "different privilege levels",
        ),
        (
            "zen3 fp_ret_sse_avx_ops.all instructions".into(),
            "general0=ff03 general2=1",
            "",
        ),
        (
            "neoverse-n1 cycles l1d_cache".into(),
            "fixed0=0 general0=4",
            "",
        ),
    ] {
        let plan = plan(&format!("--cpu {arguments}"));
        assert_eq!(outline(&plan), expected, "{arguments}");
        assert_eq!(reason.is_empty(), plan["reasons"][0].is_null(), "{plan}");
        assert_has(&plan["reasons"].to_string(), reason);
    }
}

#[test]
fn what_is_impossible_or_doubtful_is_said() {
    for (arguments, expected) in [
        (
            "--cpu zen4 instructions:p",
            "IBS samples only cycles and operations",
        ),
        (
            "--cpu zen4 {cycles:pp,instructions}:S",
            "cannot share a group",
        ),
        (
            "--cpu icelake {slots,topdown-retiring:u}",
            "privilege levels",
        ),
        ("--cpu core2 cycles:ppp", "at most ':pp'"),
        ("--cpu skylake r400", "a counter that skylake does not have"),
        (
            "--cpu alderlake {cpu_core/r1c4/,cpu_atom/r1c4/}",
            "cannot span",
        ),
        ("--cpu skylkae cycles", "did you mean 'skylake'"),
    ] {
        assert_has(&refusal(arguments), expected);
    }
    for (arguments, expected) in [
        ("skylake l1d.replacement:pp", "yield no samples"),
        (
            "skylake mem_trans_retired.load_latency_gt_4",
            "without ':p'",
        ),
        (
            "pantherlake mem_trans_retired.load_latency_gt_4",
            "without ':p'",
        ),
        ("neoverse-n1 cycles:pp", "without precision"),
        ("GenuineIntel-6-FE cycles", "not a known CPU"),
    ] {
        assert_has(
            &plan(&format!("--cpu {arguments}"))["notes"].to_string(),
            expected,
        );
    }
}
