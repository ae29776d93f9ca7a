//! `export --format parquet`, as DuckDB and Spark read it.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use corescope_testkit::{repository, stdout_of};
use serde_json::{Value, json};

use crate::consumers::*;
use crate::lab::*;
use crate::made_up::with_functions;
use crate::support::*;

const TABLES: [&str; 4] = ["samples", "regions", "counts", "recordings"];

/// Queries on views of the tables in the folder `tables`.
fn query<const N: usize>(consumers: &Consumers, lab: &Lab, queries: [&str; N]) -> [Value; N] {
    let view = |it| format!("create or replace view {it} as from 'tables/{it}/*.parquet';");
    let queries = queries.map(|query| TABLES.map(view).concat() + query);
    consumers.duckdb(lab, queries.each_ref().map(String::as_str))
}

fn files(lab: &Lab, table: &str) -> usize {
    lab.path("tables").join(table).read_dir().unwrap().count()
}

#[test]
fn the_tables_agree_with_report_script_regions_and_run() {
    let Some((consumers, lab)) = Consumers::new().and_then(|it| Some((it, chain()?))) else {
        return;
    };
    lab.run("export --format parquet -o tables");
    let queries = [
        "select symbol, sum(period) from samples where base_event = 'cpu-clock' group by 1",
        "select symbol, sum(period) from samples where event like 'page-faults%' group by 1",
        "select array_to_string([comm] || list_reverse(stack), ';'), sum(period) from samples
            where base_event = 'cpu-clock' group by 1",
        "select format('{}/{} [{:03}] {}.{:09}: {}', pid, tid, cpu, time_ns // 1000000000,
            time_ns % 1000000000, period) from samples",
        "select distinct regions from samples where symbol = 'recurse' order by 1",
        "select name, count(*), sum(end_ns - start_ns), sum(self_ns), sum(map_values(counts)[1]),
            any_value(counts_status) from regions group by 1 order by 3 desc",
        "select a.name, b.name, count(*) from regions a join regions b on b.id = a.depends_on[1]
            where a.critical and b.critical group by all order by 1",
        "select (select value from counts where event like 'page-faults%' and status = 'measured') >= 1000,
            (select bool_and((value is null) = (status like 'not %')) from counts)",
        "select host, path, samples, lost, selection, command_line[-1],
            epoch(now()) - epoch(first_sample_at) between 0 and 600 from recordings",
    ];
    let [
        time,
        faults,
        stacks,
        lines,
        nesting,
        regions,
        links,
        counts,
        recordings,
    ] = query(&consumers, &lab, queries);
    let report = lab.report("--sort dso,symbol");
    assert_eq!(by_name(&time), reported(&report["events"][0], "self"));
    assert_eq!(by_name(&faults), reported(&report["events"][1], "self"));
    assert_eq!(Folded(by_name(&stacks)), lab.folded(""));
    let script = lab.text("script -F pid,tid,cpu,time,period --ns");
    let squeezed = |line: &str| json!([line.split_whitespace().collect::<Vec<_>>().join(" ")]);
    assert_eq!(lines, script.lines().map(squeezed).collect::<Value>());
    assert_eq!(nesting, json!([[["inner", HOSTILE]], [["load"]]]));

    let table: Value = serde_json::from_str(&lab.text("regions --json")).unwrap();
    let row = |it: &Value| {
        let faults = it["counts"].as_object().unwrap().values().next();
        json!([
            it["name"],
            it["calls"],
            it["time_ns"],
            it["self_ns"],
            faults,
            "measured"
        ])
    };
    assert_eq!(
        regions,
        table["regions"]
            .as_array()
            .unwrap()
            .iter()
            .map(row)
            .collect::<Value>()
    );
    assert_eq!(links, json!([[HOSTILE, "load", 20], ["load", HOSTILE, 19]]));
    assert_eq!(counts, json!([[true, true]]));
    let (host, samples) = (
        &lab.report("--header-only")["hostname"],
        script.lines().count(),
    );
    assert_eq!(
        recordings,
        json!([[
            host,
            "perf.data",
            samples,
            report["lost"],
            false,
            "chain",
            true
        ]])
    );
}

#[test]
fn a_selection_leaves_out_what_it_does_in_other_formats() {
    let Some((consumers, lab)) = Consumers::new().and_then(|it| Some((it, chain()?))) else {
        return;
    };
    for selection in [
        "-c plain --no-inline",
        "-S touch -e page-faults",
        "--region inner --time 50%/2",
    ] {
        let event = if selection.contains("-e") {
            ""
        } else {
            " -e cpu-clock"
        };
        lab.run(&format!(
            "export --format parquet -o tables {selection}{event}"
        ));
        let queries = [
            "select array_to_string([comm] || list_reverse(stack), ';'), sum(period) from samples group by 1",
            "select count(*), bool_and(selection) from regions, recordings",
        ];
        let [stacks, regions] = query(&consumers, &lab, queries);
        assert_eq!(
            Folded(by_name(&stacks)),
            lab.folded(selection),
            "{selection}"
        );
        if selection.starts_with("-c") {
            assert_eq!(regions, json!([[30, true]]));
        }
    }
}

#[test]
fn the_public_recordings_share_one_folder_and_keep_their_totals() {
    let Some((consumers, corpus)) = Consumers::new().zip(corpus_files()) else {
        return;
    };
    let lab = Lab::plain();
    lab.run(&format!(
        "export --format parquet -o tables -f --symfs . {}",
        corpus.join(" ")
    ));
    let totals = "select path || ' ' || event, sum(period) from samples join recordings using (recording) group by 1";
    let mut expected = BTreeMap::new();
    for file in &corpus {
        let report = lab.report(&format!(
            "--no-group --no-branch-stack --no-children --sort comm -f --symfs . -i {file}"
        ));
        for event in report["events"].as_array().unwrap() {
            let key = format!("{file} {}", event["name"].as_str().unwrap());
            *expected.entry(key).or_default() += event["period"].as_u64().unwrap();
        }
    }
    let wrong_times = "select path from recordings join (select recording, min(time_ns) a, max(time_ns) z
        from samples group by 1) using (recording) where (a, z) is distinct from (first_sample_ns, last_sample_ns)";
    let [found, wrong_times] = query(&consumers, &lab, [totals, wrong_times]);
    assert_eq!(wrong_times, json!([]));
    assert_eq!(by_name(&found), expected);
}

/// Their sizes are either side of each width of a dictionary's numbers.
#[test]
fn row_groups_of_any_dictionary_read_back_and_do_not_depend_on_the_workers() {
    let Some(consumers) = Consumers::new() else {
        return;
    };
    let lab = Lab::plain();
    for functions in [1, 2, 256, 257, 65_536, 65_537] {
        with_functions(&lab, "perf.data", "h", 300_001, functions);
        let bytes = [3, 1].map(|threads| {
            let _ = fs::remove_dir_all(lab.path("tables"));
            lab.run(&format!(
                "export --format parquet -o tables --kallsyms kallsyms --threads {threads}"
            ));
            let file = lab.path("tables/samples").read_dir().unwrap().next();
            fs::read(file.unwrap().unwrap().path()).unwrap()
        });
        assert!(bytes[0] == bytes[1]);
        let check = format!(
            "select count(*), count(time_ns), count(cpu), bool_and(kernel and regions = [] and stack = [symbol]
                and symbol = 'f' || file_row_number % {functions})
            from read_parquet('tables/samples/*.parquet', file_row_number = true)"
        );
        let groups = "select num_row_groups from parquet_file_metadata('tables/samples/*.parquet')";
        let found = consumers.duckdb(&lab, [&check, groups]);
        assert_eq!(
            found,
            [json!([[300_001, 0, 0, true]]), json!([[3]])],
            "{functions}"
        );
    }
}

#[test]
fn a_recording_replaces_only_itself_and_a_bad_one_keeps_no_other_out() {
    let lab = Lab::plain();
    with_functions(&lab, "a.data", "a", 10, 2);
    with_functions(&lab, "b.data", "b", 10, 2);
    fs::copy(lab.path("a.data"), lab.path("copy.data")).unwrap();
    fs::write(lab.path("bad.data"), "no recording").unwrap();
    let export = "export --format parquet -o tables";
    assert_has(
        &lab.refusal(&format!("{export} bad.data")),
        "cannot read bad.data",
    );
    assert!(!lab.path("tables").exists());
    let said = lab.refusal(&format!("{export} a.data bad.data missing.data -i b.data"));
    assert_has(&said, "cannot read bad.data");
    assert_has(&said, "2 of 4 recordings were not exported");
    lab.run(&format!("{export} copy.data b.data"));
    assert_eq!(TABLES.map(|table| files(&lab, table)), [2; 4]);

    let piped = repository().join("tests/fixtures/v1/group.pipe");
    let twice = format!(
        "for _ in 1 2; do cat {} | $0 {export} - || exit; done",
        piped.display()
    );
    stdout_of(&mut lab.shell(&twice));
    assert_eq!(TABLES.map(|table| files(&lab, table)), [4; 4]);

    assert_has(
        &lab.refusal("export --format parquet a.data"),
        "name one, as in -o",
    );
    let said = lab.refusal("export --format parquet -o a.data a.data b.data");
    assert_has(&said, "cannot write to a.data: Not a directory");
}

#[test]
fn a_full_disk_is_an_error_and_leaves_no_part_of_a_table() {
    let lab = Lab::plain();
    with_functions(&lab, "perf.data", "h", 600_000, 60_000);
    let script =
        "trap '' XFSZ; ulimit -f 64; exec $0 export --format parquet -o tables --kallsyms kallsyms";
    let output = lab.shell(script).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert_has(&stderr(&output), "cannot write to tables: File too large");
    assert_eq!(TABLES.map(|table| files(&lab, table)), [0; 4]);
}

/// Queries are written against these, and folders that releases wrote are added to.
#[test]
fn the_columns_are_those_of_the_manual_and_of_the_first_release() {
    let Some(consumers) = Consumers::new() else {
        return;
    };
    let (lab, fixtures) = (Lab::plain(), repository().join("tests/fixtures/v1"));
    let recording = fixtures.join("readings.data");
    lab.run(&format!(
        "export --format parquet -o tables -f {}",
        recording.display()
    ));
    let manual = fs::read_to_string(repository().join("docs/parquet.md")).unwrap();
    for table in TABLES {
        let describe = |folder: &Path| {
            let files = folder.join(format!("tables/{table}/*.parquet"));
            format!(
                "select column_name, column_type from (describe from '{}')",
                files.display()
            )
        };
        let [now, first] = consumers.duckdb(&lab, [&describe(lab.folder()), &describe(&fixtures)]);
        let (now, first) = (now.as_array().unwrap(), first.as_array().unwrap());
        assert!(first.iter().all(|column| now.contains(column)), "{table}");
        let section = manual.split(&format!("### {table}\n")).nth(1).unwrap();
        for column in &now[2..] {
            let name = format!("`{}`", column[0].as_str().unwrap());
            assert_has(section.split("\n#").next().unwrap(), &name);
        }
        let name = |folder: &Path| {
            let mut files = folder.join("tables").join(table).read_dir().unwrap();
            files.next().unwrap().unwrap().file_name()
        };
        assert_eq!(name(lab.folder()), name(&fixtures));
    }
}

#[test]
fn spark_and_duckdb_merge_a_fleet_into_the_sum_of_its_profiles() {
    let Some((consumers, lab)) = Consumers::new().and_then(|it| Some((it, ledger()?))) else {
        return;
    };
    lab.run("record -g -e page-faults:u -c 1 -m 32M -o odd.data ./ledger it's;odd");
    lab.run("archive -i odd.data -o odd.tar.zst");
    lab.run("record -e page-faults/period=1/u -o flat.data ./ledger");
    let mut expected = BTreeMap::new();
    for file in ["perf.data", "odd.data", "flat.data"] {
        for (stack, weight) in lab.folded(file).0 {
            *expected.entry(format!("page-faults;{stack}")).or_default() += weight;
        }
    }
    let expected = Folded(expected);
    assert_eq!(expected.weight("main;food;snack;touch"), 300);
    assert!(expected.weight("it's:odd") >= 100);

    let fleet = repository().join("examples/fleet");
    let job = r#"PATH=${0%/*}:$1:$PATH SPARK_LOCAL_IP=127.0.0.1 exec spark-submit --master 'local[2]' \
        --conf spark.ui.enabled=false "$2/spark_job.py" tables perf.data odd.tar.zst flat.data"#;
    let merged = stdout_of(lab.shell(job).args([&consumers.programs(), &fleet]));
    assert_eq!(Folded::parse(&merged), expected);
    let sql = fs::read_to_string(fleet.join("profile.sql")).unwrap();
    let [rows] = consumers.duckdb(&lab, [&sql]);
    assert_eq!(Folded(by_name(&rows)), expected);
}
