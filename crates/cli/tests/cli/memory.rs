//! `report --mem`.

use std::collections::BTreeMap;

use corescope_testkit::{have, shared};

use crate::lab::*;
use crate::support::*;

#[test]
fn shares_of_latency_agree_with_perfs() {
    let Some(file) = shared("corpus/perf-data/quipper-weight_struct.data") else {
        return;
    };
    if !have(&["perf"]) {
        return;
    }
    let lab = Lab::plain();
    let rows = |text: String| {
        let lines = text.lines().filter(|line| line.contains('%'));
        // perf names each level twice, and anonymous memory without its slashes.
        let cell = |cell: &str| match cell.trim().split_once(" or ") {
            Some((first, second)) if second.starts_with(first) => second.to_owned(),
            _ => cell.trim().to_owned(),
        };
        let is_empty_ipc = |cell: &str| cell.split_whitespace().eq(["-", "-"]);
        let mut rows: Vec<Vec<_>> = lines
            .map(|line| {
                line.split(',')
                    .filter(|it| !is_empty_ipc(it))
                    .map(cell)
                    .collect()
            })
            .collect();
        rows.sort();
        rows
    };
    for keys in [
        "mem",
        "local_weight",
        "dso",
        "symbol",
        "symbol_daddr",
        "dso_daddr",
        "snoop,tlb,locked",
    ] {
        let arguments = format!(
            "report --mem-mode --stdio -f -n -q -t , --sort {keys} -i {}",
            file.display()
        );
        let ours = rows(lab.text(&arguments));
        assert!(!ours.is_empty());
        // Two addresses lie in files, by the recording's mappings, and we give their offsets there.
        let perfs = (lab.perf(&arguments))
            .replace("[k] 0x000055ffba5cda08", "[.] 0x00000000045cda08")
            .replace("0x0000000004e7ca80", "0x000000000487ca80");
        let mut perfs = rows(perfs);
        // The kernel loaded the first, so perf does not look for it among the process's mappings.
        if keys == "dso_daddr" {
            assert_eq!(perfs.pop().unwrap(), ["60.17%", "9", "[unknown]"]);
            let parts = [
                ["13.04%", "1", "islandserver"],
                ["47.13%", "8", "[unknown]"],
            ];
            perfs.extend(parts.map(|row| row.map(String::from).to_vec()));
            perfs.sort();
        }
        assert_eq!(ours, perfs, "{keys}");
    }

    let overview = lab.text(&format!("report --mem -f -i {}", file.display()));
    let overview = overview
        .split(' ')
        .filter(|it| !it.is_empty())
        .collect::<Vec<_>>()
        .join(" ");
    for row in [
        "# Total weight : 1725",
        "42.26% 5 LOAD LFB/MAB hit",
        "48.87% 10 64-127\n",
        "51.13% 4 128-255\n",
        "0x0000448253ad3300",
    ] {
        assert_has(&overview, row);
    }
}

#[test]
fn accesses_go_to_their_variables_and_cache_lines() {
    let Some(lab) = Lab::new().filter(|_| have(&["ld.lld", "mold"])) else {
        return;
    };
    for layout in ["-pie", "-static", "-fuse-ld=lld", "-fuse-ld=mold"] {
        lab.build("variables", &[layout]);
        lab.run("record --mem -e page-faults:u -c 1 ./variables");
        let report = lab.report("--mem -S fill");
        let mut samples: BTreeMap<_, u64> = BTreeMap::new();
        for entry in report["events"][0]["entries"].as_array().unwrap() {
            *samples.entry(entry["symbol_daddr"].as_str()).or_default() +=
                entry["self"]["samples"].as_u64().unwrap();
            assert!(
                entry["dcacheline"].as_str().unwrap().ends_with("040"),
                "{entry}"
            );
            assert_eq!(
                entry["dso_daddr"] == "variables",
                entry["symbol_daddr"].is_string()
            );
            assert!(entry["latency"].is_null());
        }
        assert_eq!(
            samples,
            [(None, 50), (Some("initialised"), 20), (Some("zeroed"), 300)].into(),
            "{layout}"
        );
    }
    assert_has(
        &lab.text("report --mem"),
        "more: --mem --sort dcacheline,tgid,dso_daddr",
    );
}

#[test]
fn a_recording_without_addresses_is_refused() {
    let Some(lab) = Lab::new() else { return };
    lab.run("record -e page-faults true");
    assert_has(&lab.refusal("report --mem"), "record --mem");
}
