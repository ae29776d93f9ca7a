//! A real trace in a perf.data, against perf and objdump.

use std::collections::HashMap;
use std::process::Command;

use corescope_symbols::Isa;
use corescope_testkit::traced::wrap_real_trace;
use corescope_testkit::{Guest, have, shared, stdout_of};

use crate::lab::Lab;
use crate::objdump_spelling::Speller;
use crate::support::*;

const INSTRUCTIONS: u64 = 7_581_461;

fn lab() -> Option<Lab> {
    let lab = have(&["perf"]).then(Lab::plain)?;
    wrap_real_trace(lab.folder(), 1).map(|_| lab)
}

/// perf drops the last branch of the trace.
fn without_last_branch(text: &str) -> &str {
    let (before, _) = text.trim_end().rsplit_once('\n').unwrap();
    &text[..=before.len()]
}

#[test]
fn the_branches_are_perfs() {
    let Some(lab) = lab() else { return };
    let theirs = lab.perf("script --symfs symfs --itrace=b");
    assert!(theirs.lines().count() > 900_000);
    for threads in [1, 3] {
        let ours = lab.text(&format!(
            "script --symfs symfs --itrace=b --threads {threads}"
        ));
        assert_same_lines(without_last_branch(&ours), &theirs);
    }
}

#[test]
fn the_kinds_of_branches_are_perfs_but_for_indirect_jumps() {
    let Some(lab) = lab() else { return };
    let arguments = "script --symfs symfs --itrace=b -F flags,ip,addr,insn";
    let (ours, theirs) = (lab.text(arguments), lab.perf(arguments));
    // perf takes each `br` for a return.
    let as_perf = |line: &str| match line.ends_with(" 1f d6") {
        true => line.replace("jmp   ", "return") + "\n",
        false => format!("{line}\n"),
    };
    assert_same_lines(
        &without_last_branch(&ours)
            .lines()
            .map(as_perf)
            .collect::<String>(),
        &theirs,
    );
}

#[test]
fn perf_reads_from_inject_what_it_would_have_written() {
    let Some(lab) = lab() else { return };
    lab.perf("inject -i perf.data --itrace=i1000il --strip -o theirs.data");
    let remarks = lab.remarks("inject --symfs symfs --itrace=i1000il --strip -o ours.data");
    let read = |file: &str| {
        lab.perf(&format!(
            "script --symfs symfs -F comm,pid,period,event,ip,sym,dso,brstack -i {file}"
        ))
    };
    let (ours, theirs) = (read("ours.data"), read("theirs.data"));
    assert_has(
        &remarks,
        &format!("wrote {} samples", theirs.lines().count()),
    );
    // perf calls every branch predicted, which no trace tells.
    assert_same_lines(&ours, &theirs.replace("/P/", "/-/"));
    assert!(!lab.perf("report --stats -i ours.data").contains("AUX"));
    assert_has(
        &lab.perf("report --stdio --symfs symfs -i ours.data"),
        "Source Symbol",
    );
}

#[test]
fn decode_gives_the_ranges_of_the_snapshot() {
    let Some((lab, snapshot)) = lab().zip(shared("corpus/coresight/etm/bugfix-exact-match")) else {
        return;
    };
    let ranges = |text: String| -> String {
        let lines = text.lines().filter(|line| !line.starts_with('#'));
        lines
            .map(|line| format!("{}\n", line.split_once(' ').unwrap().1))
            .collect()
    };
    let expected = ranges(lab.text(&format!("decode --ranges {}", snapshot.display())));
    assert_eq!(expected.lines().count(), 1_740_344);
    for threads in [1, 3] {
        let text = lab.text(&format!(
            "decode perf.data --symfs symfs --ranges --threads {threads}"
        ));
        assert_same_lines(&ranges(text), &expected);
    }
}

#[test]
fn the_report_has_every_instruction() {
    let Some(lab) = lab() else { return };
    let arguments = "report --stdio -q -n --symfs symfs --itrace=i100i -s sym";
    let counts = |text: String| -> HashMap<String, u64> {
        let rows = text
            .lines()
            .map(|line| line.split_whitespace().collect::<Vec<_>>());
        rows.filter(|row| row.len() >= 4)
            .map(|row| (row[3].to_owned(), row[1].parse().unwrap()))
            .collect()
    };
    let ours = counts(lab.text(arguments));
    assert_eq!(ours.values().sum::<u64>(), INSTRUCTIONS / 100);
    assert_eq!(ours, counts(lab.perf(arguments)));
}

#[test]
fn each_instruction_is_objdumps() {
    let Some(lab) = lab().filter(|_| have(&["aarch64-linux-gnu-objdump"])) else {
        return;
    };
    let listing = stdout_of(
        Command::new("aarch64-linux-gnu-objdump")
            .args(["-dz", "--no-show-raw-insn"])
            .arg(lab.path("symfs/bin/cc1")),
    );
    let rows = listing
        .lines()
        .filter_map(|line| line.trim().split_once(":\t"));
    let theirs: HashMap<_, _> = rows.collect();
    let text = lab.text("script --symfs symfs --insn-trace -F ip,disasm");
    let ours: HashMap<_, _> = text
        .lines()
        .filter_map(|line| line.trim().split_once("\t\t"))
        .collect();
    assert_eq!(text.lines().count() as u64, INSTRUCTIONS);
    let speller = Speller::new(Isa::A64);
    let plain = |text: &str| speller.respell(text);
    let differs = |(address, ours): &(&&str, &&str)| plain(ours) != plain(theirs[**address]);
    let different: Vec<_> = ours
        .iter()
        .filter(differs)
        .map(|(at, ours)| (ours, theirs[at]))
        .collect();
    println!(
        "{} of {} distinct instructions differ",
        different.len(),
        ours.len()
    );
    assert_eq!(different[..different.len().min(10)], []);
}

#[test]
fn the_arm64_build_gives_the_same_bytes() {
    let Some((mut guest, lab)) = Guest::new().zip(lab()) else {
        return;
    };
    let commands = "corescope script -i $input --symfs symfs --itrace=b | md5sum
        corescope inject -i $input --symfs symfs --itrace=i1000il --strip | md5sum
        corescope decode $input --symfs symfs --ranges | md5sum";
    guest
        .add(&lab.path("perf.data"), "traced.data")
        .add(&lab.path("symfs/bin/cc1"), "cc1")
        .step("sums", &format!("mkdir -p symfs/bin; cp /files/cc1 symfs/bin; input=/files/traced.data; {commands}; rm -r symfs"));
    let on_host = stdout_of(&mut lab.shell(&format!(
        "corescope() {{ $0 \"$@\"; }}; input=perf.data; {commands}"
    )));
    let empty = stdout_of(&mut lab.shell("md5sum </dev/null"));
    assert!(!on_host.contains(&empty));
    assert_eq!(guest.run().succeeded("sums").stdout, on_host);
}
