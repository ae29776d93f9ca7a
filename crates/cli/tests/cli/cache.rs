//! Cache monitoring on a plain folder in resctrl's layout.

use std::process::Command;

use corescope_testkit::{Terminal, add_resctrl, have, pmu_tree, resctrl_group, stdout_of};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::fake_machine::CORE;
use crate::lab::Lab;
use crate::support::*;

const ALL: &str = "llc_occupancy mbm_total_bytes mbm_local_bytes";

fn machine(features: &str, counts: &str) -> TempDir {
    let sysfs = pmu_tree(CORE);
    add_resctrl(sysfs.path(), features, &[0, 3], counts);
    sysfs
}

fn on(sysfs: &TempDir, arguments: &str) -> Command {
    let mut command = corescope(arguments);
    command.env("SYSFS_PATH", sysfs.path());
    command
}

#[test]
fn stat_sums_the_caches_or_shows_each() {
    let sysfs = machine("llc_occupancy mbm_total_bytes", "262144");
    let stat = |arguments: &str| {
        let text = stderr_of(&mut on(&sysfs, &format!("stat -a -x, {arguments} true")));
        let row = |row: &Vec<&str>| [row[0], row[1], row[2], row[5], row[6]].join(" ");
        (csv_rows(&text).iter().map(row).collect::<Vec<_>>(), text)
    };
    let (rows, text) =
        stat("-e LLC_Occupancy,mbm_total_bytes,mbm_local_bytes,intel_cqm/llc_occupancy/");
    assert_eq!(
        rows,
        [
            "524288 Bytes LLC_Occupancy 25.00 of the cache",
            "0 Bytes mbm_total_bytes 0.000 MB/sec",
            "<not supported> Bytes mbm_local_bytes  ",
            "524288 Bytes intel_cqm/llc_occupancy/ 25.00 of the cache",
        ]
    );
    assert_has(&text, "does not offer mbm_local_bytes");
    let each =
        [0, 3].map(|it| format!("262144 Bytes llc_occupancy/domain={it}/ 25.00 of the cache"));
    assert_eq!(stat("-e llc_occupancy --per-domain").0, each);
    assert_eq!(stat("-e llc_occupancy/domain=3/").0, each[1..]);
}

#[test]
fn a_gap_is_labelled_in_every_layout() {
    let sysfs = machine(ALL, "Unavailable");
    let stat = |layout: &str| {
        stderr_of(&mut on(
            &sysfs,
            &format!("stat -a {layout} -e mbm_total_bytes true"),
        ))
    };
    let text = stat("--no-big-num");
    assert!(
        text.contains("<not counted>")
            && text.contains("(unavailable)")
            && text.contains("had no data")
    );
    assert_has(
        &stat("-x,"),
        "<not counted>,Bytes,mbm_total_bytes,0,0.00,,(unavailable)",
    );
    assert_has(&stat("-j"), r#""status" : "unavailable""#);
    let cache = |layout: &str| stdout_of(&mut on(&sysfs, &format!("cache -a -n 1 -I 10 {layout}")));
    assert_has(
        &cache("--csv"),
        ",,0.000,unavailable,,0.000,unavailable,,0.000,unavailable\n",
    );
    assert_eq!(cache("--stdio").matches("unavailable").count(), 3);
    assert_eq!(
        serde_json::from_str::<Value>(&cache("--json")).unwrap()["mbm_total_bytes"],
        json!({"bytes": null, "per_second": null, "coverage": 0.0, "status": "unavailable"})
    );
}

#[test]
fn mistakes_are_explained() {
    let sysfs = machine(ALL, "1");
    for (arguments, expected) in [
        ("stat -e llc_ocupancy true", "did you mean 'llc_occupancy'"),
        ("stat -e llc_occupancy:u true", "takes no modifiers"),
        ("stat -e {cs,llc_occupancy} true", "after the braces"),
        ("stat -e llc_occupancy/period=9/ true", "domain=N"),
        ("stat -a -e llc_occupancy/domain=1/ true", "use one of 0, 3"),
        ("stat --per-domain true", "add one with -e"),
        ("record --region-events llc_occupancy true", "CacheMonitor"),
        ("cache --per-thread", "give one of the two"),
        ("cache -p 4194305", "there is no process"),
    ] {
        let output = on(&sysfs, arguments).output().unwrap();
        assert_eq!(output.status.code(), Some(1), "{arguments}");
        assert_has(&stderr(&output), expected);
    }
}

/// A sleeping process with an awkward name, in another tool's group.
fn sleeper(lab: &Lab, sysfs: &TempDir, name: &str, counts: &str) -> std::process::Child {
    std::fs::copy("/bin/sleep", lab.path(name)).unwrap();
    let child = lab
        .shell("exec \"./$NAME\" 60")
        .env("NAME", name)
        .spawn()
        .unwrap();
    let pid = child.id();
    while std::fs::read_to_string(format!("/proc/{pid}/comm")).unwrap() == "sh\n" {}
    resctrl_group(
        sysfs.path(),
        &format!("mon_groups/{pid}"),
        &pid.to_string(),
        &[0, 3],
        counts,
    );
    child
}

#[test]
fn names_stay_text_and_the_live_table_gives_the_terminal_back() {
    let (lab, sysfs) = (Lab::plain(), machine(ALL, "1048576"));
    let sleepers = [("=a,\x1b[31m", "131072"), ("large", "524288")];
    let mut sleepers = sleepers.map(|(name, counts)| sleeper(&lab, &sysfs, name, counts));
    let pids = format!("-p {},{}", sleepers[0].id(), sleepers[1].id());

    let csv = stdout_of(&mut on(&sysfs, &format!("cache {pids} -n 2 -I 10")));
    let lines: Vec<_> = csv.lines().collect();
    assert_eq!(
        (
            lines.len(),
            lines[0].split(',').count(),
            lines[2].split(',').count()
        ),
        (5, 16, 16)
    );
    assert_has(lines[1], r#","'=a,\u{1b}[31m",,,12.500,262144,1.000,"#);

    if let Some(terminal) = Terminal::new(lab.folder(), 100, 20) {
        let sysfs = sysfs.path().display();
        let command = format!("SYSFS_PATH={sysfs} {CORESCOPE} cache -a {pids} -I 100");
        terminal.start(&command);
        let screen = terminal.wait_for("█████");
        let place = |text| {
            screen
                .find(text)
                .unwrap_or_else(|| panic!("no {text} in {screen}"))
        };
        assert!(place("(machine)") < place("large") && place("large") < place(r"=a,\u{1b}[31m"));
        assert!(place("2 MiB in all") < place(" 50.0 "));
        terminal.press("b").wait_for("By bandwidth");
        assert_eq!(terminal.press("q").status(), 0);
        terminal.assert_restored();
        terminal.start(&command).wait_for("█");
        assert_eq!(terminal.press("C-c").status(), 0);
        terminal.assert_restored();
    }
    for sleeper in &mut sleepers {
        sleeper.kill().and_then(|()| sleeper.wait()).unwrap();
    }
}

#[test]
fn ipc_comes_from_counters_on_the_same_target() {
    let Some(lab) = Lab::new().filter(|_| have(&["python3"])) else {
        return;
    };
    let sysfs = machine(ALL, "1");
    lab.build("fake_pmu", &["-shared", "-fPIC"]);
    // The stand-in counts page faults for both events, and this keeps having some.
    let script = "import mmap\nwhile True: mmap.mmap(-1, 4096)[0] = 1";
    let mut busy = Command::new("python3")
        .args(["-c", script])
        .spawn()
        .unwrap();
    let pid = busy.id();
    resctrl_group(
        sysfs.path(),
        "mon_groups/other",
        &pid.to_string(),
        &[0, 3],
        "1",
    );
    let mut cache = lab.shell(&format!(
        "LD_PRELOAD=./fake_pmu $0 cache -j -n 1 -I 300 -t {pid}"
    ));
    cache
        .env("SYSFS_PATH", sysfs.path())
        .env("FAKE_PMU_LOG", "attrs");
    let output = cache.env("FAKE_PMU_PRECISION", "0").output().unwrap();
    busy.kill().and_then(|()| busy.wait()).unwrap();
    let line: Value =
        serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{}", stderr(&output)));
    assert_near(line["ipc"].as_f64().unwrap(), 1.0, 0.01);
}
