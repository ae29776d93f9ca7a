//! Files that the installed perf makes now.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use corescope_perfdata::RecordType;
use corescope_testkit::{compile, have, may_count, succeed};
use tempfile::TempDir;

use crate::made_up::{DATA_SIZE, FEATURE_BITS, with_word, word};
use crate::support::{Contents, perf, perf_lines, sorted};

/// A folder that holds the `split` workload.
pub fn workshop() -> Option<TempDir> {
    (have(&["perf", "gcc"]) && may_count()).then(|| {
        let folder = TempDir::new().unwrap();
        compile("gcc", "split.c", &[], &folder.path().join("split"));
        folder
    })
}

fn recorder(folder: &Path, options: &[&str]) -> Command {
    let mut command = perf(folder);
    command.args(["record", "-q", "-N", "--no-bpf-event", "-F", "4000"]);
    command.args(options);
    command
}

pub fn record(folder: &Path, options: &[&str]) -> PathBuf {
    succeed(recorder(folder, options).args(["-o", "perf.data", "./split", "2", "30"]));
    folder.join("perf.data")
}

fn agrees_with_perf(options: &[&str]) -> Option<Contents> {
    let folder = workshop()?;
    let path = record(folder.path(), options);
    let contents = Contents::at(&path);
    assert_eq!(contents.warnings(), "");
    assert!(!contents.samples().is_empty());
    assert_eq!(sorted(contents.lines()), sorted(perf_lines(&path, false)));
    Some(contents)
}

#[test]
fn plain() {
    agrees_with_perf(&["-e", "cpu-clock:u"]);
}

#[test]
fn compressed_stack_copies() {
    let options = [
        "-e",
        "cpu-clock:u",
        "-z",
        "--user-callchains",
        "--call-graph",
        "dwarf",
    ];
    if let Some(contents) = agrees_with_perf(&options) {
        assert!(contents.records.iter().any(
            |kept| kept.kind == RecordType::COMPRESSED || kept.kind == RecordType::COMPRESSED2
        ));
        assert!(contents.decode(contents.samples()[0]).user_stack.is_some());
    }
}

#[test]
fn several_events() {
    if let Some(contents) =
        agrees_with_perf(&["-e", "cpu-clock:u,task-clock:u,page-faults:u", "-d"])
    {
        assert!((0..3).all(|event| contents.samples().iter().any(|kept| kept.event == event)));
    }
}

#[test]
fn group_reads() {
    if let Some(contents) = agrees_with_perf(&["-e", "{cpu-clock:u,page-faults:u}:S"]) {
        assert!(
            contents
                .lines()
                .iter()
                .any(|line| line.event.starts_with("page-faults"))
        );
    }
}

#[test]
fn a_folder_of_threads_is_merged_by_time() {
    for options in [&["--threads"][..], &["--threads", "-z"]] {
        if let Some(contents) = agrees_with_perf(&[options, &["-e", "cpu-clock:u"]].concat()) {
            assert!(contents.lines().is_sorted_by_key(|line| line.time));
        }
    }
}

#[test]
fn damage_in_a_folder_names_the_file() {
    let Some(folder) = workshop() else { return };
    let path = record(folder.path(), &["--threads", "-e", "cpu-clock:u"]);
    let whole = Contents::at(&path.join("data"));
    let mut bytes = fs::read(path.join("data.0")).unwrap();
    bytes.extend([0; 24]);
    fs::remove_file(path.join("data.0")).unwrap();
    fs::write(path.join("data.9999"), bytes).unwrap();
    let damaged = Contents::at(&path);
    assert_eq!(sorted(damaged.lines()), sorted(whole.lines()));
    let warnings = damaged.warnings();
    assert!(warnings.contains("data.0 is missing"), "{warnings}");
    assert!(warnings.contains("data.9999: skipped 24"), "{warnings}");
}

#[test]
fn pipe_mode() {
    let Some(folder) = workshop() else { return };
    let path = folder.path().join("stream");
    let mut command = recorder(
        folder.path(),
        &["-e", "cpu-clock:u,page-faults:u", "-o", "-"],
    );
    succeed(
        command
            .args(["./split", "2", "30"])
            .stdout(File::create(&path).unwrap()),
    );
    let expected = sorted(perf_lines(&path, true));
    assert!(!expected.is_empty());
    let piped = Contents::piped(&fs::read(&path).unwrap(), 100).unwrap();
    for contents in [Contents::at(&path), piped] {
        assert_eq!(contents.warnings(), "");
        assert_eq!(sorted(contents.lines()), expected);
    }
}

#[test]
fn a_killed_perf_loses_no_written_sample() {
    let Some(folder) = workshop() else { return };
    let path = folder.path().join("perf.data");
    let mut split = Command::new(folder.path().join("split"));
    let mut split = split
        .args(["1", "100000"])
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    let options = [
        "-e",
        "cpu-clock:u",
        "-o",
        "perf.data",
        "-m",
        "2",
        "-p",
        &split.id().to_string(),
    ];
    let mut perf = recorder(folder.path(), &options).spawn().unwrap();
    while fs::metadata(&path).map_or(0, |file| file.len()) < 30_000
        && perf.try_wait().unwrap().is_none()
    {
        std::thread::sleep(Duration::from_millis(10));
    }
    for child in [&mut perf, &mut split] {
        child.kill().unwrap();
        child.wait().unwrap();
    }

    let contents = Contents::at(&path);
    let (bytes, endian) = (fs::read(&path).unwrap(), contents.header.endian);
    let data = contents.header.data.clone().unwrap();
    assert_eq!(word(&bytes, DATA_SIZE, endian), 0);
    let warnings = contents.warnings();
    assert!(
        warnings.contains(&format!("offset {:#x}, as after a killed perf", data.start)),
        "{warnings}"
    );

    // perf reads the same records once the header has their size and promises no features.
    let records = corescope_perfdata::Record::all(&bytes[data.start as usize..], endian);
    let size = records.map(|record| record.bytes.len() as u64).sum();
    let mut repaired = with_word(&bytes, DATA_SIZE, size, endian);
    repaired[FEATURE_BITS].fill(0);
    fs::write(&path, repaired).unwrap();
    assert!(contents.samples().len() > 100);
    assert_eq!(sorted(contents.lines()), sorted(perf_lines(&path, false)));
}
