//! perf on our files, and corescope on perf's.

use corescope_testkit::{is_root, stdout_of};

use crate::lab::*;
use crate::support::*;

/// Each sample's first line and frames, from the text of `script`.
pub fn samples(script: &str) -> Vec<(&str, Vec<&str>)> {
    let mut samples: Vec<(&str, Vec<&str>)> = Vec::new();
    for line in script.lines().filter(|line| !line.is_empty()) {
        match (line.starts_with('\t'), samples.last_mut()) {
            (true, Some((_, frames))) => frames.push(line),
            _ => samples.push((line, Vec::new())),
        }
    }
    samples
}

/// Where perf has no name, we may have one.
fn agrees(perfs: &str, ours: &str) -> bool {
    match perfs
        .split_once(" [unknown] ")
        .or(perfs.split_once(" @plt+"))
    {
        Some((address, _)) => ours.starts_with(address),
        None => perfs == ours,
    }
}

/// We may add frames, and `[truncated]` stands where perf has its false root.
#[track_caller]
pub fn assert_same_samples(perfs: &str, ours: &str) {
    let (perfs, ours) = (samples(perfs), samples(ours));
    assert_eq!(perfs.len(), ours.len());
    assert!(!ours.is_empty());
    for ((perfs_line, perfs_frames), (our_line, our_frames)) in perfs.iter().zip(&ours) {
        assert!(agrees(perfs_line, our_line), "\n{perfs_line}\n{our_line}");
        let mut rest = our_frames.iter();
        for frame in perfs_frames
            .iter()
            .filter(|frame| !frame.contains("([unknown])"))
        {
            assert!(
                rest.any(|ours| agrees(frame, ours)),
                "{our_line}\n{}\nagainst\n{}",
                perfs_frames.join("\n"),
                our_frames.join("\n")
            );
        }
    }
}

/// The totals of `report`, and the rows of the functions that have names, in a set order.
fn named_rows(report: &str) -> Vec<String> {
    // perf ends with a comment that it picks at random, and that may look like a row.
    let is_compared = |line: &&str| match line.strip_prefix("# ") {
        Some(comment) => comment.starts_with("Samples") || comment.starts_with("Event count"),
        None => line.contains("% ") && !line.contains("] 0x") && !line.contains("] @plt"),
    };
    // perf has no ratios between the events of a group.
    let is_ratio = |word: &str| word.contains('.') && word.parse::<f64>().is_ok();
    let mut rows: Vec<String> = report
        .lines()
        .filter(is_compared)
        .map(|row| {
            row.split_whitespace()
                .filter(|word| !is_ratio(word))
                .collect::<Vec<_>>()
                .join(" ")
        })
        .collect();
    rows.sort();
    rows
}

fn assert_tools_agree(lab: &Lab) {
    let script = "script --no-inline --ns -i perf.data";
    assert_same_samples(&lab.perf(script), &lab.text(script));
    let report = "report --stdio --no-inline --no-children -n -g none -i perf.data";
    let ours = named_rows(&lab.text(report));
    for row in named_rows(&lab.perf(report)) {
        assert!(ours.contains(&row), "{row} is not in {ours:#?}");
    }
    assert_eq!(lab.samples("perf.data"), lab.samples_by_perf("perf.data"));
}

const RECORDINGS: [&str; 7] = [
    "-e cpu-clock:u ./split 2 50",
    "-e cpu-clock:u --call-graph dwarf ./split 2 50",
    "-e cpu-clock:u --call-graph dwarf,4096 -z ./deep 24 30",
    "-e page-faults:u -c 1 --call-graph fp ./ledger",
    "-e page-faults:u,cpu-clock:u -c 50000 --switch-events ./split 1 20",
    "-e {cpu-clock,page-faults}:uS --call-graph dwarf ./faults 50000",
    "-e page-faults:u -c 7 -d ./ledger",
];

fn lab() -> Option<Lab> {
    let lab = Lab::with_perf()?;
    // perf wrongly names the PLT's header `_init`. Only lazy binding runs it.
    let at_once = "-Wl,-z,now";
    lab.build("split", &[at_once])
        .build("deep", &[at_once])
        .build("faults", &[at_once])
        .build("ledger", &[at_once, WITH_FRAME_POINTERS]);
    Some(lab)
}

#[test]
fn perf_reads_our_files() {
    let Some(lab) = lab() else { return };
    for arguments in RECORDINGS.into_iter().chain([
        "-e cpu-clock:u -g --keep-stacks ./split 2 50",
        "-e cpu-clock -g ./faults 50000",
    ]) {
        println!("{arguments}");
        lab.run(&format!("record {arguments}"));
        assert_tools_agree(&lab);
        // In our own files, perf must find every frame that we do.
        let mains = |script: String| script.matches(" main+0x").count();
        assert_eq!(
            mains(lab.perf("script --no-inline -i perf.data")),
            mains(lab.text("script --no-inline"))
        );
    }
    assert_has(&lab.perf("script -i perf.data"), " main+0x");
    assert_has(&lab.perf("buildid-list -i perf.data"), "/faults");
}

#[test]
fn perf_reads_our_pipe() {
    let Some(lab) = lab() else { return };
    for flags in ["", "-z"] {
        let script = format!(
            "$0 record {flags} -e page-faults -c 1 --call-graph fp -o - ./ledger | perf script -F ip,sym -i -"
        );
        assert_eq!(
            stdout_of(&mut lab.shell(&script))
                .matches(" touch\n")
                .count(),
            600
        );
    }
}

#[test]
fn we_read_perfs_files() {
    let Some(lab) = lab() else { return };
    let in_kernel = [
        "-e cpu-clock -g ./faults 50000",
        "-e cpu-clock --call-graph dwarf ./faults 50000",
    ];
    for arguments in RECORDINGS.into_iter().chain(in_kernel) {
        // Without privilege, perf 6.1 cannot open an event with stacks on every kernel.
        if is_root() || !arguments.contains("--call-graph") && !arguments.contains(" -g") {
            println!("{arguments}");
            lab.perf(&format!("record -o perf.data {arguments}"));
            assert_tools_agree(&lab);
        }
    }
}

#[test]
fn truncated_replaces_perfs_false_root() {
    let Some(lab) = lab().filter(|_| is_root()) else {
        return;
    };
    lab.perf("record -o perf.data -e cpu-clock:u --call-graph dwarf,8192 ./deep 64 30");
    assert_has(&lab.perf("script -i perf.data"), "ffffffffffffffff");
    assert!(!lab.text("script").contains("ffffffffffffffff"));
    let folded = lab.folded("");
    assert!(
        folded.weight("deep;[truncated];recurse") >= folded.weight("spin")
            && folded.percent("spin") > 90.0
    );
    assert!(lab.report("")["stacks"]["truncated"].as_u64() > Some(0));
}

#[test]
fn records_made_up_from_proc_have_the_names_of_their_threads() {
    let Some(lab) = lab() else { return };
    let records = |script: String| {
        let lines = script.lines().filter(|it| it.contains("PERF_RECORD_"));
        Vec::from_iter(lines.map(String::from))
    };
    let targets = ["-p $!"].into_iter().chain(is_root().then_some("-a"));
    for (recorder, target) in targets.flat_map(|it| [("perf", it), ("corescope", it)]) {
        let record =
            format!("{recorder} record -o perf.data -e page-faults {target} -- sleep 0.05");
        let named = "until grep -qx sleep /proc/$!/comm; do :; done";
        stdout_of(&mut lab.typed(&format!(
            "sleep 60 & {named}; {record}; status=$?; kill $!; exit $status"
        )));
        let script =
            "script -i perf.data --show-task-events --show-mmap-events -F comm,pid,tid,time";
        // The other processes of the machine may be in any state.
        let [mut ours, mut theirs] = [lab.text(script), lab.perf(script)].map(records);
        for lines in [&mut ours, &mut theirs] {
            lines.retain(|it| {
                it.contains(" 0.000000: ") && (it.contains("/sleep") || it.contains(": sleep:"))
            });
        }
        assert!(
            ours.len() >= 2 && ours.iter().all(|it| it.trim().starts_with("sleep ")),
            "{ours:#?}"
        );
        assert_eq!(ours, theirs);
    }
}

#[test]
fn fields_and_graphs_are_laid_out_as_in_perf() {
    let Some(lab) = lab() else { return };
    lab.run(
        "record -e page-faults:u -c 1 --call-graph fp -d --sample-cpu --switch-events ./ledger",
    );
    for fields in [
        "comm,pid,tid,cpu,time,period,event",
        "pid,misc",
        "comm,addr",
        "ip,sym,symoff,dso -G",
        "-period,-dso",
    ] {
        let script = format!("script -i perf.data --no-inline -S touch -F {fields}");
        assert_same_samples(&lab.perf(&script), &lab.text(&script));
    }
    let others = |script: String| -> Vec<String> {
        let lines = script.lines().filter(|it| it.contains("PERF_RECORD_"));
        lines.map(String::from).collect()
    };
    let script =
        "script -i perf.data --show-task-events --show-mmap-events --show-switch-events -G";
    assert_eq!(others(lab.perf(script)), others(lab.text(script)));

    let body = |report: String| -> Vec<String> {
        let lines = report
            .lines()
            .filter(|line| !line.starts_with('#') && !line.trim().is_empty());
        lines.map(|line| line.trim_end().to_owned()).collect()
    };
    for style in [
        "--no-children",
        "--no-children -g caller",
        "--no-children -g fractal",
        "--no-children -g folded,count",
        "--no-children -g flat",
    ] {
        let report = format!(
            "report --stdio -i perf.data --no-inline --sort dso,sym --percent-limit 5 {style}"
        );
        let mut perfs = body(lab.perf(&report));
        let mut ours = body(lab.text(&report));
        // Column widths follow the rows that are left out, too.
        for lines in [&mut perfs, &mut ours] {
            lines[0] = lines[0].split_whitespace().collect();
        }
        assert_eq!(perfs, ours, "{style}");
    }
}
