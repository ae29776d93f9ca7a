//! `list`, and `--event-dir`.

use std::path::Path;

use corescope_testkit::{file_tree, have, pmu_events, pmu_tree, stdout_of};
use serde_json::{Value, json};

use crate::support::*;

fn json_of(arguments: &str) -> Value {
    serde_json::from_str(&stdout_of(&mut corescope(arguments))).unwrap()
}

fn names(arguments: &str) -> String {
    let text = stdout_of(&mut corescope(&format!("list --raw-dump {arguments}")));
    text.trim().to_owned()
}

#[test]
fn words_select_kinds_and_names() {
    let misses = "mem_load_retired.l2_miss";
    for word in [misses, "MEM_LOAD_RETIRED:L2_MISS", "mem_load_ret*.L2_m?ss"] {
        assert_eq!(names(&format!("--cpu skylake {word}")), misses);
    }
    assert_eq!(names("--cpu skylake hw cache branch-mis"), "branch-misses");
    assert_eq!(
        names("--cpu core2 L2_LINE_MISS"),
        "MEM_LOAD_RETIRED:L2_LINE_MISS"
    );
    assert_eq!(
        names("--cpu icelake metric bound"),
        "frontend_bound backend_bound"
    );
    assert_eq!(
        json_of(&format!("list --json --cpu skylake {misses}")),
        json!([{
            "EventName": misses, "EventType": "Vendor event", "Unit": "cpu",
            "Encoding": "cpu/config=0x10d1/", "type": 4, "config": 0x10d1, "config1": 0,
            "precise": true, "counters": ["general0-3"],
        }])
    );
    assert_eq!(
        stdout_of(&mut corescope(
            "list --cpu alderlake --details ld_blocks.4k_alias --deprecated"
        )),
        format!(
            "  {:50} [Vendor event, cpu_atom, precise, deprecated]\n        cpu_atom/config=0x403/ on general0-5\n",
            "ld_blocks.4k_alias"
        )
    );
    assert_has(
        &stderr_of(&mut corescope("list --cpu alderlake ld_blocks.4k_alias")),
        "--deprecated",
    );
    assert_has(
        &stderr_of(&mut corescope("list --cpu skylake nosuchthing")),
        "nothing matches",
    );
}

#[test]
fn every_listed_event_can_be_given_back() {
    for cpu in "core2 skylake alderlake arrowlake-h novalake zen4 neoverse-v2".split(' ') {
        let catalog =
            corescope_events::Catalog::of_cpu(corescope_events::CpuId::parse(cpu).unwrap());
        let listing = json_of(&format!("list --json --deprecated --cpu {cpu}"));
        let entries = listing.as_array().unwrap().iter();
        let entries: Vec<_> = entries.filter(|it| it["Encoding"].is_string()).collect();
        assert!(entries.len() > 100, "{cpu}");
        for entry in entries {
            let encodings = |key: &str| {
                let groups = catalog.parse(entry[key].as_str().unwrap()).unwrap();
                let events = groups.into_iter().flat_map(|group| group.events);
                events.map(|event| event.encoding()).collect::<Vec<_>>()
            };
            assert!(
                encodings("EventName").contains(&encodings("Encoding")[0]),
                "{cpu} {entry}"
            );
        }
    }
}

#[test]
fn software_events_are_laid_out_as_in_perf() {
    if !have(&["perf"]) {
        return;
    }
    let perfs = stdout_of(std::process::Command::new("perf").args(["list", "sw"]));
    let ours = stdout_of(&mut corescope("list sw"));
    let perfs: Vec<_> = perfs
        .lines()
        .filter(|line| line.ends_with("event]"))
        .collect();
    assert!(perfs.len() >= 12);
    perfs.iter().for_each(|line| assert_has(&ours, line));
}

/// icl-utk-edu/papi#317
#[test]
fn an_unknown_cpu_keeps_its_generic_and_sysfs_events() {
    let sysfs = pmu_tree(&[
        ("cpu/type", "4"),
        ("cpu/format/event", "config:0-7"),
        ("cpu/events/novelty", "event=0x42"),
    ]);
    let run = |arguments| {
        let mut command = corescope(arguments);
        command
            .env("SYSFS_PATH", sysfs.path())
            .env("PERF_CPUID", "GenuineIntel-6-FE");
        corescope_testkit::succeed(&mut command)
    };
    let listed = run("list hw pmu");
    let text = String::from_utf8_lossy(&listed.stdout);
    assert_has(&text, "novelty OR cpu/novelty/");
    assert_has(&text, "  instructions  ");
    assert_has(&stderr(&listed), "--event-dir");
    let plan = run("plan novelty instructions");
    assert_has(
        &String::from_utf8_lossy(&plan.stdout),
        "general0  novelty       type=4 config=0x0042",
    );
}

#[test]
fn descriptions_come_only_from_a_folder() {
    let Some(folder) = pmu_events() else {
        return;
    };
    for (cpu, name) in [
        ("skylake", "mem_load_retired.l2_miss"),
        ("neoverse-n1", "l1d_cache_refill_wr"),
    ] {
        let list = format!("list --json --cpu {cpu} {name}");
        let mut described = json_of(&format!("{list} --event-dir {}", folder.display()));
        let description = described[0]
            .as_object_mut()
            .unwrap()
            .remove("BriefDescription");
        assert!(description.unwrap().as_str().unwrap().len() > 10);
        assert_eq!(described[0], json_of(&list)[0]);
        assert_eq!(
            described[0],
            json_of(&format!(
                "{list} --no-desc --event-dir {}",
                folder.display()
            ))[0]
        );
    }
}

const PERFMON_MAP: &str =
    "\u{feff}Family-model,Version,Filename,EventType,Core Type,Native Model ID,Core Role Name\r
GenuineIntel-6-FE,V1,/NEW/events/new_core.json,core,,,\r";
const PERFMON_EVENTS: &str = r#"{"Header": {}, "Events": [
    {"EventName": "NOVEL.SOLO", "EventCode": "0x11", "UMask": "0x01", "Counter": "0,1,2,3,4,5", "TakenAlone": "1",
     "BriefDescription": "Runs \u001b[31malone"},
    {"EventName": "NOVEL.PICKY", "EventCode": "0x12", "UMask": "0x02", "Counter": "5", "CounterMask": "3", "Invert": "1"},
    {"EventName": "NOVEL.EXACT", "EventCode": "0x13", "UMask": "0x02", "UMaskExt": "0x81", "CounterMask": "3", "Equal": "1"}
]}"#;

pub fn perfmon() -> tempfile::TempDir {
    file_tree([
        ("mapfile.csv", PERFMON_MAP),
        ("NEW/events/new_core.json", PERFMON_EVENTS),
    ])
}

#[test]
fn a_folder_adds_a_newer_cpu_with_its_limits() {
    let folder = perfmon();
    let new = format!(
        "--cpu GenuineIntel-6-FE --event-dir {}",
        folder.path().display()
    );
    let listed = stdout_of(&mut corescope(&format!("list {new} alone")));
    assert!(
        listed.contains("novel.solo") && !listed.contains('\x1b'),
        "{listed}"
    );
    let exact = json_of(&format!("list --json {new} novel.exact"));
    assert_eq!(exact[0]["config"], json!(0x8110_0300_0213_u64));
    let plan = json_of(&format!("plan --json {new} NOVEL:PICKY novel.solo"));
    let picky = &plan["groups"][0]["events"][0];
    assert_eq!(
        (&picky["counter"], &picky["config"]),
        (&json!("general5"), &json!(0x380_0212))
    );
    assert_has(
        plan["reasons"][0].as_str().unwrap(),
        "novel.solo must have the general counters to itself",
    );
}

#[test]
fn a_wrong_folder_is_explained() {
    let refusal = |folder: &Path| {
        let arguments = format!("list --cpu skylake --event-dir {}", folder.display());
        let output = corescope(&arguments).output().unwrap();
        assert_eq!(output.status.code(), Some(1));
        stderr(&output)
    };
    assert_has(&refusal("/nonexistent".as_ref()), "No such file");
    assert_has(
        &refusal(perfmon().path()),
        "no core events for GenuineIntel-6-5E",
    );
    assert_has(
        &refusal(file_tree([("cache.json", "[{")]).path()),
        "cache.json",
    );
    let wide = r#"[{"EventName": "A.B", "EventCode": "1", "UMask": "0x10000"}]"#;
    assert_has(
        &refusal(file_tree([("cache.json", wide)]).path()),
        "A.B: UMask",
    );
}
