//! Regions, from C and C++ programs to every command.

use corescope_testkit::{CLibrary, Guest, have, repository, stdout_of, succeed};
use serde_json::Value;

use crate::lab::*;
use crate::support::*;

const COUNTING: &str = "record -q --region-events page-faults";
const SCENES: &str = "tests/workloads/regions/scenes.c";

pub fn with_scenes(lab: Option<Lab>) -> Option<Lab> {
    static PROGRAM: std::sync::OnceLock<Option<Vec<u8>>> = std::sync::OnceLock::new();
    let build = || {
        let library = CLibrary::new()?;
        std::fs::read(library.compile(&repository().join(SCENES), &["-Wl,-z,now"])).ok()
    };
    let lab = lab?;
    std::fs::write(lab.path("unready"), PROGRAM.get_or_init(build).as_ref()?).unwrap();
    // Another test's child might still hold a file that this process has written.
    succeed(
        std::process::Command::new("install")
            .arg(lab.path("unready"))
            .arg(lab.path("scenes")),
    );
    Some(lab)
}

pub fn regions(lab: &Lab, arguments: &str) -> Value {
    serde_json::from_str(&lab.text(format!("regions --json {arguments}").trim())).unwrap()
}

fn rows<'a>(json: &'a Value, name: &str) -> Vec<&'a Value> {
    json["regions"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|row| row["name"] == name)
        .collect()
}

#[track_caller]
pub fn row<'a>(json: &'a Value, name: &str) -> &'a Value {
    let rows = rows(json, name);
    assert_eq!(rows.len(), 1, "{name} in {json}");
    rows[0]
}

fn calls_and_faults(row: &Value) -> (u64, u64) {
    (
        row["calls"].as_u64().unwrap(),
        row["counts"]["page-faults"].as_u64().unwrap(),
    )
}

pub fn path(json: &Value) -> Vec<&str> {
    json["critical_path"]
        .as_array()
        .unwrap()
        .iter()
        .map(|step| step["name"].as_str().unwrap())
        .collect()
}

fn faults_are_exact(lab: Option<Lab>) {
    let Some(lab) = with_scenes(lab) else { return };
    // So many that each thread fills several chunks inside its outer region.
    lab.run(&format!("{COUNTING} ./scenes faults 3000"));
    let by_thread = regions(&lab, "--per-thread");
    for (name, expected) in [("inner", (3000, 3000)), ("outer", (1, 3100))] {
        let found: Vec<_> = rows(&by_thread, name)
            .into_iter()
            .map(calls_and_faults)
            .collect();
        assert_eq!(found, [expected; 5], "{name}");
    }
    let json = regions(&lab, "");
    let (inner, outer) = (row(&json, "inner"), row(&json, "outer"));
    assert_eq!(calls_and_faults(outer), (5, 15_500));
    let number = |row: &Value, field: &str| row[field].as_u64().unwrap();
    assert_eq!(
        number(outer, "self_ns") + number(inner, "time_ns"),
        number(outer, "time_ns")
    );
    assert!(
        ["min_ns", "p50_ns", "p90_ns", "p99_ns", "max_ns"]
            .map(|field| number(inner, field))
            .is_sorted()
    );
    assert_near(
        inner["ratios"]["page-faults/ms"].as_f64().unwrap(),
        15_000e6 / number(inner, "time_ns") as f64,
        1e-6,
    );
    let text = lab.text("regions");
    assert!(
        text.lines()
            .any(|line| line.contains(" 15500 ") && line.ends_with(" outer")),
        "{text}"
    );
}

#[test]
fn threads_on_one_cpu_report_their_own_faults_through_nesting() {
    faults_are_exact(Lab::new());
}

#[test]
fn so_they_do_without_privilege() {
    faults_are_exact(Lab::unprivileged());
}

#[test]
fn regions_may_overlap_and_recurse() {
    let Some(lab) = with_scenes(Lab::new()) else {
        return;
    };
    lab.run(&format!("{COUNTING} ./scenes order"));
    let json = regions(&lab, "");
    for (name, expected) in [("first", (1, 30)), ("second", (1, 60)), ("self", (3, 15))] {
        assert_eq!(calls_and_faults(row(&json, name)), expected, "{name}");
    }
    assert_eq!(row(&json, "self")["time_ns"], row(&json, "self")["max_ns"]);
    assert_eq!(row(&json, "self")["time_ns"], row(&json, "self")["self_ns"]);
}

#[test]
fn samples_belong_to_the_regions_that_were_open() {
    let Some(lab) = with_scenes(Lab::new()) else {
        return;
    };
    lab.run("record -q --regions -e page-faults:u -c 1 ./scenes faults 2000");
    for threads in [1, 3] {
        let report = lab.report(&format!("--sort region -S touch_pages --threads {threads}"));
        let entries = report["events"][0]["entries"].as_array().unwrap().iter();
        let found: Vec<_> = entries
            .map(|it| {
                (
                    it["region"].as_str().unwrap(),
                    it["self"]["samples"].as_u64().unwrap(),
                )
            })
            .collect();
        assert_eq!(found[..2], [("inner", 10_000), ("outer", 500)]);
    }
    for (names, samples) in [
        ("outer", 10_500),
        ("inner", 10_000),
        ("none,inner", 10_000),
        ("none", 0),
    ] {
        assert_eq!(
            lab.folded(&format!("--region {names}"))
                .weight("touch_pages"),
            samples
        );
        let script = lab.text(&format!("script -F ip,sym --region {names}"));
        assert_eq!(script.matches("touch_pages").count() as u64, samples);
    }
}

#[test]
fn a_task_graph_gives_its_critical_path() {
    let Some(lab) = with_scenes(Lab::new()) else {
        return;
    };
    assert_has(&lab.text("run ./scenes graph"), "Critical path: 3 regions");
    let json = regions(&lab, "");
    assert_eq!(path(&json), ["load", "slow", "join"]);
    let steps = json["critical_path"].as_array().unwrap();
    let time = |step: &Value| step["end_ns"].as_u64().unwrap() - step["start_ns"].as_u64().unwrap();
    assert_eq!(
        json["critical_path_ns"],
        steps.iter().map(time).sum::<u64>()
    );
    assert!(time(&steps[1]) >= 600_000_000 && steps[0]["tid"] != steps[1]["tid"]);
    assert!(lab.text("regions").ends_with(" join\n"));

    assert!(
        !lab.text("run --no-regions ./scenes graph")
            .contains("Critical path")
    );
    for command in ["regions", "report --sort region", "script --region slow"] {
        assert_has(&lab.refusal(command), "record --regions");
    }
}

#[test]
fn finished_regions_survive_a_crash() {
    let Some(lab) = with_scenes(Lab::new()) else {
        return;
    };
    let status = lab
        .corescope("record --regions ./scenes crash 5000")
        .output()
        .unwrap()
        .status;
    assert_eq!(status.code(), Some(128 + 9));
    let json = regions(&lab, "");
    assert_eq!(row(&json, "done")["calls"], 5000);
    assert_eq!(row(&json, "done")["time_ns"], row(&json, "done")["self_ns"]);
    assert!(rows(&json, "doomed").is_empty());
    assert_has(&lab.remarks("regions"), "2 regions never ended");
}

#[test]
fn misuse_is_named_and_names_stay_text() {
    let Some(lab) = with_scenes(Lab::new()) else {
        return;
    };
    let output = lab.run("record --regions ./scenes misuse");
    assert_eq!(output.stdout, b"-1 -1 -1\n");
    for remarks in [
        stderr(&output),
        lab.remarks("regions"),
        lab.remarks("report"),
    ] {
        assert_has(
            &remarks,
            "3 calls ended a region that was not open on their thread",
        );
        assert_has(&remarks, "44 regions were lost, as 256 were open");
    }
    assert_has(&lab.text("regions"), r"</script><img src=x>\u{1b}[2J\n");
    assert_eq!(row(&regions(&lab, ""), "deep")["calls"], 256);
}

#[test]
fn long_names_that_begin_alike_stay_apart() {
    let Some(lab) = with_scenes(Lab::new()) else {
        return;
    };
    lab.run("record --regions ./scenes long_names");
    let json = regions(&lab, "");
    let rows = json["regions"].as_array().unwrap();
    let mut calls = Vec::from_iter(rows.iter().map(|it| it["calls"].as_u64().unwrap()));
    calls.sort_unstable();
    assert_eq!(calls, [1, 2], "{json}");
    let start = format!("x{}~", "é".repeat(122));
    assert!(
        rows.iter()
            .all(|it| it["name"].as_str().unwrap().starts_with(&start)),
        "{json}"
    );
}

#[test]
fn a_full_buffer_is_counted_and_never_blocks() {
    let Some(lab) = with_scenes(Lab::new()) else {
        return;
    };
    let remarks = lab.remarks("record -z --regions ./scenes flood 500000");
    let (before, _) = remarks
        .split_once(" regions were lost, as the program's buffer was full")
        .expect(&remarks);
    let lost: u64 = before.rsplit(' ').next().unwrap().parse().unwrap();
    let json = regions(&lab, "");
    assert_eq!(
        row(&json, &("x".repeat(246) + "~24c42c5f"))["calls"],
        500_000 - lost
    );
    assert_eq!(row(&json, "around")["calls"], 1);
    assert_has(
        &json["warnings"].to_string(),
        &format!("{lost} regions were lost"),
    );
}

#[test]
fn more_threads_and_processes_than_chunks_lose_nothing() {
    let Some(lab) = with_scenes(Lab::new()) else {
        return;
    };
    lab.run("record -q --regions ./scenes churn 2500");
    let json = regions(&lab, "");
    assert_eq!(
        ["parent", "thread", "child"].map(|name| row(&json, name)["calls"].clone()),
        [1, 2500, 2500]
    );
    assert!(
        !json["warnings"].to_string().contains("region"),
        "{}",
        json["warnings"]
    );
}

#[test]
fn perf_reads_the_file_and_every_form_of_it_keeps_the_regions() {
    let Some(lab) = with_scenes(Lab::with_perf()) else {
        return;
    };
    let record = format!("{COUNTING} -e page-faults:u -c 1");
    for options in [
        "",
        " -g",
        " -g --keep-stacks -z",
        " -k boottime --switch-events --sample-cpu",
    ] {
        lab.run(&format!("{record}{options} ./scenes order"));
        assert_eq!(lab.samples_by_perf("perf.data"), lab.samples("perf.data"));
        assert_eq!(
            lab.perf("script -G -F ip,sym")
                .matches("touch_pages")
                .count(),
            86
        );
        assert_has(&lab.perf("report --stdio"), "touch_pages");
        assert_eq!(lab.folded("--region second").weight("touch_pages"), 60);
    }
    let expected = regions(&lab, "");
    lab.run("inject -o clean.data");
    lab.run("archive -o packed");
    assert_eq!(regions(&lab, "-i clean.data"), expected);
    assert_eq!(regions(&lab, "-i packed"), expected);
    let piped = stdout_of(&mut lab.shell(&format!(
        "$0 {record} -o - ./scenes order | $0 regions --json -i -"
    )));
    assert_eq!(
        calls_and_faults(row(&serde_json::from_str(&piped).unwrap(), "second")),
        (1, 60)
    );
}

#[test]
fn a_program_reads_its_own_totals_with_or_without_a_recorder() {
    let Some(lab) = with_scenes(Lab::new()) else {
        return;
    };
    for recorder in ["", "$0 record --regions"] {
        let output = succeed(&mut lab.shell(&format!("{recorder} ./scenes totals 200")));
        assert_has(
            &String::from_utf8_lossy(&output.stdout),
            "inner 1000 1000\nouter 5 1500\n",
        );
        assert_has(&stderr(&output), "page-faults");
    }
    assert_eq!(row(&regions(&lab, ""), "inner")["calls"], 1000);
}

#[test]
fn a_stale_or_foreign_address_is_left_alone() {
    let Some(lab) = with_scenes(Lab::new()) else {
        return;
    };
    let output = lab.shell("$0 record -q --regions sh -c 'CORESCOPE_REGIONS=${CORESCOPE_REGIONS}1 ./scenes order; CORESCOPE_REGIONS=1:0:0 ./scenes order'").output().unwrap();
    assert!(output.status.success());
    assert_has(&lab.remarks("regions"), "the command marked no regions");
}

#[test]
fn what_cannot_work_is_refused() {
    let Some(lab) = Lab::new() else { return };
    assert_has(
        &lab.refusal("record --region-events page-fautls true"),
        "page-faults",
    );
    assert_has(
        &lab.refusal(&format!("record --regions -p {}", std::process::id())),
        "only a command that corescope starts",
    );
    let many: Vec<_> = (0..13).map(|number| format!("r{number}")).collect();
    assert_has(
        &lab.refusal(&format!("run --region-events {} true", many.join(","))),
        "at most 12",
    );
}

#[test]
fn cpp_scopes_end_their_regions_through_the_shared_library() {
    let Some((lab, library)) = Lab::new().filter(|_| have(&["g++"])).zip(CLibrary::new()) else {
        return;
    };
    succeed(
        std::process::Command::new("g++")
            .args(["-Wall", "-Wextra", "-Werror", "-o"])
            .args([
                lab.path("scopes"),
                repository().join("tests/workloads/regions/scopes.cc"),
            ])
            .args(library.pkg_config(&["--cflags", "--libs", "corescope"])),
    );
    succeed(
        lab.corescope("record --regions ./scopes")
            .env("LD_LIBRARY_PATH", library.prefix().join("lib")),
    );
    let json = regions(&lab, "");
    assert_eq!(row(&json, "step")["calls"], 3);
    assert_eq!(path(&json), ["all", "after"]);
}

#[test]
fn instruction_counts_are_exact_in_a_guest() {
    let Some((mut guest, library)) = Guest::new().zip(CLibrary::arm64()) else {
        return;
    };
    guest.add(
        &library.compile(&repository().join(SCENES), &["-static"]),
        "scenes",
    );
    let record = "corescope record -e cpu-clock -F 1 --region-events instructions:u,cycles:u scenes instructions 1000000";
    guest.step("count", &format!("{record} && corescope regions --json"));
    let output = guest.run();
    let json: Value = serde_json::from_str(&output.succeeded("count").stdout).unwrap();
    let count = |name| {
        row(&json, name)["counts"]["instructions:u"]
            .as_i64()
            .unwrap()
    };
    let (empty, nested) = (count("short"), count("two") - count("one"));
    println!(
        "an empty region: {empty} instructions; a nested one adds {nested}; 1000 add {}",
        count("many") - count("two")
    );
    assert_eq!(count("long") - empty, 2_000_000);
    assert_eq!(count("nested"), 1006 * empty);
    // Reading the clock starts again when a tick falls into it.
    assert_near(
        (count("many") - count("two")) as f64,
        1000.0 * nested as f64,
        5.0 * nested as f64,
    );
    assert!(row(&json, "long")["ratios"]["IPC"].as_f64() > Some(0.0));
}

#[test]
fn counts_add_up_across_core_types() {
    let guest = x86_guest("--cpu alderlake");
    let Some((mut guest, library)) = guest.and_then(|it| Some((it, CLibrary::new()?))) else {
        return;
    };
    let source = repository().join("crates/capi/tests/programs/core_regions.c");
    guest.add(&library.compile(&source, &[]), "core_regions");
    let rust = format!(
        "'{}' --ignored --nocapture --exact regions_in_rust::core_regions_program",
        std::env::current_exe().unwrap().display()
    );
    let record = "corescope record -e cpu-clock -F 1 --region-events cycles,instructions";
    for (language, program) in [("c", "core_regions"), ("rust", &rust)] {
        guest.step(language, &format!("{record} -- {program}"));
        guest.step(&format!("{language}-json"), "corescope regions --json");
    }
    let output = guest.run();
    // The least cycles, at one in each nanosecond, and the instructions of each cycle.
    let truth = [
        ("first", 10e6, 2.0),
        ("second", 20e6, 1.0),
        ("both", 30e6, 4.0 / 3.0),
    ];
    for language in ["c", "rust"] {
        let totals = output.succeeded(language).stdout;
        let json = output.succeeded(&format!("{language}-json")).stdout;
        let json: Value = serde_json::from_str(&json).unwrap();
        for (name, least, ipc) in truth {
            let prefix = format!("{name} measured ");
            let own = totals.lines().find_map(|it| it.strip_prefix(&prefix));
            let own = own.expect(&totals).split(' ').map(|it| it.parse().unwrap());
            let row = row(&json, name);
            assert_eq!([&row["scaled_calls"], &row["uncounted_calls"]], [0, 0]);
            let recorded = [
                &row["time_ns"],
                &row["counts"]["cycles"],
                &row["counts"]["instructions"],
            ];
            let recorded = recorded.iter().map(|it| it.as_f64().unwrap());
            for numbers in [Vec::from_iter(own), Vec::from_iter(recorded)] {
                let [time, cycles, instructions] = numbers[..] else {
                    panic!("{totals}");
                };
                // The guest's clock, and so each count, runs on while the recorder has the other CPU.
                assert!(
                    (least..1.01 * time).contains(&cycles),
                    "{name}: {numbers:?}"
                );
                let tolerance = if name == "both" { 0.1 } else { 0.001 };
                assert_near(instructions / cycles, ipc, tolerance);
            }
        }
    }
}
