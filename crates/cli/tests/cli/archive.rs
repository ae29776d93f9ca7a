//! `archive`, and reading what it writes.

use corescope_testkit::{compile, have, repository};

use crate::lab::*;
use crate::layouts::*;
use crate::support::*;

/// Packs `perf.data`, deletes every binary and cache, and compares each view of the archive.
#[track_caller]
fn assert_archive_stands_alone(lab: &Lab) {
    let views = |input: &str| {
        [
            "report",
            "report --sort srcline",
            "script -F +srcline",
            "export --format folded",
        ]
        .map(|command| lab.text(&format!("{command} -i {input}")))
    };
    let before = views("perf.data");
    lab.run("archive");
    sh(lab, "rm -rf bin .cache .debug perf.data");
    assert_eq!(views("perf.data.tar.zst"), before);
}

#[test]
fn debug_data_of_every_layout_comes_along() {
    for layout in [NO_BUILD_ID, DEBUG_LINK, DEBUG_LINK_BY_CRC, DWO, DWP, DWZ] {
        let Some(lab) = layout.lab() else { continue };
        lab.run("record -e page-faults -c 1 --call-graph dwarf,2048 bin/ledger");
        assert_archive_stands_alone(&lab);
        assert_ledger(&lab, "-i perf.data.tar.zst");
    }
}

#[test]
fn perfs_files_pipes_and_folders_are_unwound_from_it() {
    for output in ["-o perf.data", "-o - >perf.data", "-o perf.data --threads"] {
        // Without a build ID, perf knows the program only by its inode.
        let Some(lab) = NO_BUILD_ID.lab().filter(|_| have(&["perf"])) else {
            return;
        };
        let flags = "--no-bpf-event -e page-faults -c 1 -m 16M --call-graph dwarf,1024";
        sh(&lab, &format!("perf record {flags} {output} bin/ledger"));
        assert_archive_stands_alone(&lab);
        assert_ledger(&lab, "-i perf.data.tar.zst");
    }
}

#[test]
fn two_versions_of_one_path_and_the_vdso_stay_apart() {
    let Some(lab) = NO_BUILD_ID.lab() else { return };
    compile(
        "gcc",
        "ledger.c",
        &["-Wl,--build-id=none", "-Dtouch=later"],
        &lab.path("bin/next"),
    );
    compile("gcc", "clock.c", &[], &lab.path("bin/clock"));
    let commands = "bin/ledger; mv bin/next bin/ledger; bin/ledger; bin/clock";
    sh(
        &lab,
        &format!(
            "\"$0\" record -e page-faults/period=1/u,cpu-clock:u --call-graph dwarf,2048 sh -c '{commands}'"
        ),
    );
    assert_archive_stands_alone(&lab);
    assert_eq!(
        ["touch", "later"].map(|name| own(&lab, "-i perf.data.tar.zst", name)),
        [600, 600]
    );
    let report = lab.report("-i perf.data.tar.zst -d [vdso]");
    assert_ne!(report["events"][1]["entries"][0], serde_json::Value::Null);
    assert!(
        !report["warnings"].to_string().contains("no symbols"),
        "{report}"
    );
}

#[test]
fn it_goes_through_pipes_and_can_be_completed_later() {
    let Some(lab) = PLAIN.lab() else { return };
    lab.run(&format!("{STACKS} -N bin/ledger"));
    sh(
        &lab,
        "cat perf.data | \"$0\" archive -i - -o - | \"$0\" archive -i - -o whole",
    );
    sh(
        &lab,
        "mkdir copy; cp --parents \"$PWD/bin/ledger\" copy; mv bin gone",
    );
    let remarks = lab.remarks("archive -o partial");
    assert_eq!(
        remarks.matches("bin/ledger, which is in").count(),
        1,
        "{remarks}"
    );

    // What this machine has is not used for an archive.
    sh(&lab, "mv gone bin");
    assert_has(
        &lab.remarks("report -i partial"),
        "not found; tried the archive\n",
    );
    assert_ledger(&lab, "-i partial --symfs copy");
    lab.run("archive -i partial --symfs copy -o completed");
    sh(&lab, "cmp whole completed");

    assert_has(
        &lab.refusal("archive -o ./perf.data"),
        "names the recording itself",
    );
    assert_has(
        &lab.refusal("archive -i bin/ledger -o whole"),
        "not a perf.data",
    );
    assert_ledger(&lab, "-i whole");
}

fn fixture() -> Vec<u8> {
    std::fs::read(repository().join("tests/fixtures/archive-1.tar.zst")).unwrap()
}

/// perf on arm64 recorded `ledger` with a separate debug file, and then a copy without a build ID.
#[test]
fn version_1_still_opens() {
    let lab = Lab::plain();
    std::fs::write(lab.path("perf.data"), fixture()).unwrap();
    for thread in ["ledger", "plain"] {
        let folded = lab.folded(&format!("-c {thread}"));
        let stacks = [
            "main;rent;touch",
            "main;food;snack;touch",
            "main;food;touch",
        ];
        assert_eq!(stacks.map(|calls| folded.weight(calls)), [300, 150, 50]);
    }
    assert_eq!(own(&lab, "", "__arch_clear_user"), 6);
}

/// The fixture with more members, which have only a header, or with another version.
fn altered(version: u8, more: &[(&str, tar::EntryType, u64)]) -> Vec<u8> {
    let mut bytes = zstd::decode_all(&fixture()[..]).unwrap();
    bytes[512] = version;
    bytes.truncate(bytes.len() - 1024);
    for &(name, kind, size) in more {
        let mut header = tar::Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_entry_type(kind);
        header.set_size(size);
        header.set_cksum();
        bytes.extend(header.as_bytes());
    }
    zstd::encode_all(&bytes[..], 1).unwrap()
}

#[test]
fn bad_archives_are_refused_with_the_cause() {
    use tar::EntryType::{GNULongName, Link, Regular, Symlink};
    let (lab, whole) = (Lab::plain(), fixture());
    let assert_refused = |bytes: &[u8], cause: &str| {
        std::fs::write(lab.path("perf.data"), bytes).unwrap();
        assert_has(&lab.refusal("report"), cause);
    };
    for length in [1, 4, 100, whole.len() / 2, whole.len() - 1] {
        assert_refused(&whole[..length], "cut or damaged");
    }
    for offset in (200..whole.len()).step_by(2000) {
        let mut bytes = whole.clone();
        bytes[offset] ^= 0x55;
        assert_refused(&bytes, "cannot read perf.data");
    }
    assert_refused(&altered(b'2', &[]), "version \"2\"");
    for kind in [Symlink, Link, GNULongName] {
        assert_refused(&altered(b'1', &[("link", kind, 0)]), "not a regular file");
    }
    assert_refused(&altered(b'1', &[("big", Regular, 257 << 30)]), "256 GiB");
    assert_refused(
        &altered(b'1', &vec![("many", Regular, 0); 200_000]),
        "200000 files",
    );
    assert_refused(
        &zstd::encode_all(&[b'x'; 2000][..], 1).unwrap(),
        "decompress it first",
    );
}

#[test]
fn the_names_of_members_never_become_files() {
    let lab = Lab::plain();
    let absolute = lab.path("absolute");
    let members = ["../escaped", "inside", absolute.to_str().unwrap()]
        .map(|name| (name, tar::EntryType::Regular, 0));
    std::fs::write(lab.path("perf.data"), altered(b'1', &members)).unwrap();
    sh(
        &lab,
        "mkdir tmp; TMPDIR=tmp \"$0\" report | grep -q touch; rmdir tmp",
    );
    assert_eq!(std::fs::read_dir(lab.folder()).unwrap().count(), 1);
    let output = lab
        .corescope("report")
        .env("TMPDIR", "absent")
        .output()
        .unwrap();
    assert_has(&stderr(&output), "set TMPDIR");
}
