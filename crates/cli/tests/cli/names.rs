//! Any name that is printed can be selected, stays apart from others, and stays text.

use corescope_testkit::{stdout_of, succeed};
use serde_json::Value;

use crate::lab::*;
use crate::support::*;

/// Records a copy of `faults` under each name, which the shell's `printf` expands. The nth takes
/// 100 n faults.
fn record_programs(names: &[&str]) -> Option<Lab> {
    let lab = Lab::new()?;
    lab.build("faults", &[]);
    let run = |(name, number)| {
        format!("name=$(printf -- '{name}'); cp faults \"./$name\"; \"./$name\" {number}00\n")
    };
    let script: String = names.iter().zip(1..).map(run).collect();
    succeed(
        lab.corescope("record -e page-faults:u -c 1 sh -c")
            .arg(script),
    );
    Some(lab)
}

fn selected(lab: &Lab, flag: &str, names: &str) -> usize {
    let mut script = lab.corescope("script -F ip,sym -S touch_pages");
    stdout_of(script.arg(format!("{flag}={names}")))
        .lines()
        .count()
}

#[test]
fn threads_and_binaries_are_selected_by_their_printed_names() {
    let names = ["a,b", "b", r"x\377", r"x\376", r"two\nlines"];
    let Some(lab) = record_programs(&names) else {
        return;
    };
    let printed = lab.text("report -q -n --sort comm -S touch_pages");
    let rows = single_spaced(&printed);
    for (row, count) in [
        ("a,b", 100),
        (r"x\xff", 300),
        (r"x\xfe", 400),
        (r"two\nlines", 500),
    ] {
        assert_has(&rows, &format!("% {count} {row}"));
    }
    for flag in ["--comms", "--dsos"] {
        for (names, count) in [
            (r"a\,b", 100),
            ("a,b", 300),
            (r"x\xff", 300),
            (r"x\xfe, two\nlines", 900),
        ] {
            assert_eq!(selected(&lab, flag, names), count, "{flag} {names}");
        }
    }
}

#[test]
fn functions_are_selected_with_their_commas_or_by_their_offset() {
    let Some(lab) = Lab::new() else { return };
    lab.build("faults", &[]);
    let prepare = "objcopy --redefine-sym touch_pages=_Z3hotIilEvv faults template
                   strip -R .note.gnu.build-id faults";
    succeed(&mut lab.shell(prepare));
    let record = "record -e page-faults:u -c 1";
    lab.run(&format!("{record} -o stripped.data ./faults 200"));
    lab.run(&format!("{record} ./template 100"));
    let samples = |command: &str, names: &str| {
        let text = stdout_of(lab.corescope(command).args(["-S", names]));
        let report: Value = serde_json::from_str(&text).unwrap();
        report["events"][0]["entries"][0]["self"]["samples"].clone()
    };
    for names in ["hot<int, long>", "main,hot<int, long>, other"] {
        assert_eq!(samples("report --json", names), 100);
        let diff = stdout_of(
            lab.corescope("diff perf.data perf.data --json -S")
                .arg(names),
        );
        assert_has(&diff, "hot<int, long>");
    }
    let text = lab.text("report -q --sort symbol -i stripped.data");
    let offset = text.split_whitespace().nth(2).unwrap();
    assert_eq!(samples("report --json -i stripped.data", offset), 200);
}

#[test]
fn separated_values_hold_no_formula_and_no_bare_quote() {
    let Some(lab) = record_programs(&["=1+2", r"\042q", "@x,y", "#z"]) else {
        return;
    };
    let text = lab.text("report -q -t , --sort comm -S touch_pages");
    let names: Vec<_> = text
        .lines()
        .filter_map(|it| Some(it.split_once(',')?.1))
        .collect();
    assert_eq!(names, ["'#z", "'@x.y", "\"\"\"q\"", "'=1+2"]);
}

#[test]
fn stats_json_has_a_threads_name_as_it_is_and_perfs_keys_without_a_count() {
    let Some(lab) = Lab::new() else { return };
    let mut thread = lab.shell(r"printf 'a\tb' >/proc/$$/comm; echo; read line");
    let mut thread = spawn_until_ready(&mut thread);
    let stat = format!("stat -j --per-thread -p {} -e faults true", thread.id());
    let row: Value = serde_json::from_str(&lab.remarks(&stat)).unwrap();
    assert_eq!(row["thread"], format!("a\tb-{}", thread.id()));
    assert_eq!(row["counter-value"], "<not counted>");
    assert_eq!(row.get("metric-value"), Some(&Value::Null));
    assert_eq!(row["metric-unit"], "");
    drop(thread.stdin.take());
    thread.wait().unwrap();
}
