//! perf's own files, killed, cut and overwritten; and `inject`.

use std::collections::BTreeSet;

use corescope_testkit::succeed;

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
