//! perf's own files, killed, cut and overwritten; and `inject`.

use std::collections::BTreeSet;
use std::path::Path;

use corescope_testkit::{have, shared, succeed};

use crate::lab::*;
use crate::support::*;

fn recorded(flags: &str) -> Option<Lab> {
    let lab = Lab::with_perf()?;
    lab.build("faults", &[]).perf(
        format!("record -e page-faults:u -c 1 -m 256 {flags} -o perf.data ./faults 5000")
            .replace("  ", " ")
            .as_str(),
    );
    Some(lab)
}

/// A little-endian file without its features, and without a size for its records.
pub fn as_if_killed(whole: &Path, killed: &Path) {
    let mut bytes = std::fs::read(whole).unwrap();
    let field = |at: usize| u64::from_le_bytes(bytes[at..at + 8].try_into().unwrap()) as usize;
    bytes.truncate(field(40) + field(48));
    bytes[48..56].fill(0);
    std::fs::write(killed, bytes).unwrap();
}

fn lines(lab: &Lab, file: &str) -> BTreeSet<String> {
    lab.text(&format!("script -F time,ip --ns -i {file}"))
        .lines()
        .map(str::to_owned)
        .collect()
}

/// Every sample that is left is a true one, and perf reads them all after `inject`.
fn assert_recovered(lab: &Lab, damaged: &[u8], expected: std::ops::RangeInclusive<usize>) {
    std::fs::write(lab.path("damaged.data"), damaged).unwrap();
    let left = lines(lab, "damaged.data");
    assert!(
        expected.contains(&left.len()),
        "{} samples, not {expected:?}",
        left.len()
    );
    // No checksum tells the one sample whose last values were overwritten.
    assert!(left.difference(&lines(lab, "perf.data")).count() <= 1);
    assert_has(&lab.remarks("report -i damaged.data"), "offset 0x");
    assert_has(
        &lab.remarks("inject -i damaged.data -o clean.data"),
        &format!("wrote {} samples", left.len()),
    );
    assert_eq!(lab.samples_by_perf("clean.data"), left.len() as u64);
    assert!(!lab.remarks("report -i clean.data").contains("offset 0x"));
}

#[test]
fn a_cut_or_overwritten_file_gives_every_whole_sample() {
    let Some(lab) = recorded("") else { return };
    let (bytes, all) = (
        std::fs::read(lab.path("perf.data")).unwrap(),
        lines(&lab, "perf.data").len(),
    );
    // Each sample has an address, a thread and a time.
    const SIZE: usize = 32;
    let middle = bytes.len() / 2;
    let mut overwritten = bytes.clone();
    overwritten[middle..][..100 * SIZE].fill(0xff);
    assert_recovered(&lab, &overwritten, all - 101..=all - 99);
    assert_recovered(&lab, &bytes[..middle], all * 4 / 10..=all * 6 / 10);
    assert_has(&lab.perf("report --stdio -i clean.data"), "touch_pages");
}

#[test]
fn a_killed_perfs_file_is_read_to_its_end() {
    let Some(lab) = Lab::with_perf() else { return };
    let record = "perf record -e page-faults:u -c 1 -m 16 -o killed.data sh -c './faults 5000; sleep 0.5; kill -9 $PPID'";
    lab.build("faults", &[]).shell(record).output().unwrap();
    assert_has(&lab.remarks("report -i killed.data"), "offset 0x");
    let samples = entry(&lab.report("-i killed.data"), "touch_pages")["self"]["samples"]
        .as_u64()
        .unwrap();
    assert!(samples > 1000);
    lab.run("inject -i killed.data -o clean.data");
    assert_eq!(
        lab.perf("script -F ip,sym -i clean.data")
            .matches("touch_pages")
            .count() as u64,
        samples
    );
}

#[test]
fn pipes_folders_and_compressed_files_give_the_same_report() {
    for flags in ["-z", "--threads"] {
        let Some(lab) = recorded(flags) else { return };
        assert_eq!(lab.folded("").weight("touch_pages"), 5000, "{flags}");
        let report = lab.text("report");
        lab.run("inject -o clean.data");
        assert_eq!(lab.text("report -i clean.data"), report);
        assert_eq!(
            succeed(&mut lab.shell("$0 inject | $0 report -i -")).stdout,
            report.as_bytes()
        );
        assert_eq!(
            succeed(&mut lab.shell("cat clean.data | $0 report -i -")).stdout,
            report.as_bytes()
        );
    }
}

#[test]
fn inject_may_replace_its_input() {
    let Some(lab) = recorded("-z") else { return };
    let original = std::fs::read(lab.path("perf.data")).unwrap();
    lab.run("inject -o perf.data");
    assert_eq!(std::fs::read(lab.path("perf.data.old")).unwrap(), original);
    assert_eq!(lab.folded("").weight("touch_pages"), 5000);
}

#[test]
fn inject_leaves_out_what_perf_would_stop_at() {
    let lab = Lab::plain();
    for (file, start, length, byte) in [
        (
            "corpus/perf-data/quipper-lost_samples-4.4.data",
            3792,
            4096,
            0xff,
        ),
        ("corpus/perf-data/mstracepoints-file.data", 6528, 4, 0),
        ("recordings/s390x/group-read.data", 8456, 4096, 0),
    ] {
        let Some(path) = shared(file).filter(|_| have(&["perf"])) else {
            return;
        };
        let mut bytes = std::fs::read(path).unwrap();
        bytes[start..][..length].fill(byte);
        std::fs::write(lab.path("perf.data"), bytes).unwrap();
        assert_has(&lab.remarks("inject -o clean.data"), "left out the records");
        assert!(
            !lab.perf("script -G -F tid -i clean.data").is_empty(),
            "{file}"
        );
    }
}

#[test]
fn perf_reads_tracepoints_whose_formats_were_cut_off() {
    let Some(path) = shared("corpus/perf-data/damo-tracepoint.data").filter(|_| have(&["perf"]))
    else {
        return;
    };
    let lab = Lab::plain();
    std::fs::write(
        lab.path("perf.data"),
        &std::fs::read(path).unwrap()[..1_000_000],
    )
    .unwrap();
    lab.run("inject -o clean.data");
    let samples = lab.perf("script -G -F tid -i clean.data").lines().count();
    assert!(samples > 0);
    assert_eq!(samples as u64, lab.samples("perf.data"));
}

#[test]
fn no_part_of_a_threaded_recording_is_overwritten_or_lost_unseen() {
    let Some(lab) = recorded("--threads") else {
        return;
    };
    for command in ["export --format folded", "archive", "inject"] {
        for input in ["perf.data", "perf.data/data"] {
            for part in ["data", "data.0", "data.9999"] {
                let refusal = lab.refusal(&format!("{command} -i {input} -o perf.data/{part}"));
                assert_has(&refusal, "the recording itself");
            }
        }
    }
    assert_eq!(lab.folded("").weight("touch_pages"), 5000);
    for command in [
        "$0 report -i - <perf.data/data",
        "cp perf.data/data lone; $0 report -i lone",
    ] {
        assert_has(&stderr_of(&mut lab.shell(command)), "the data.N files");
    }
    lab.run("inject -o clean.data");
    assert!(!lab.remarks("report -i clean.data").contains("data.N"));
}
