//! Files that a recording knows by neither build ID nor hash.

use std::time::Duration;

use corescope_testkit::{compile, shared};

use crate::damaged::as_if_killed;
use crate::lab::*;
use crate::layouts::*;
use crate::support::*;

const RECORD: &str = "record -e page-faults:u -c 1 -m 256 -B -N --no-bpf-event";

fn recorded() -> Option<Lab> {
    let lab = Lab::with_perf()?;
    lab.build("faults", &["-Wl,--build-id=none"])
        .perf(&format!("{RECORD} -o perf.data ./faults 500"));
    Some(lab)
}

fn named(lab: &Lab, arguments: &str) -> u64 {
    own(lab, arguments, "touch_pages")
}

#[test]
fn another_machines_recording_is_not_named_from_this_ones_files() {
    let Some(lab) = recorded() else { return };
    let header = lab.perf("report --header-only");
    // Many machines share a name, so the kernel and the CPU count too.
    for fact in ["hostname", "os release", "cpudesc"] {
        let Some((_, rest)) = header.split_once(&format!("# {fact} : ")) else {
            continue;
        };
        let text = [rest.lines().next().unwrap().as_bytes(), b"\0"].concat();
        let mut bytes = std::fs::read(lab.path("perf.data")).unwrap();
        let size = (text.len().next_multiple_of(64) as u32).to_ne_bytes();
        let feature = |at: &usize| bytes[*at..].starts_with(&text) && bytes[at - 4..*at] == size;
        let at = (4..bytes.len()).find(feature).unwrap();
        bytes[at] = b'?';
        std::fs::write(lab.path("foreign.data"), bytes).unwrap();
        assert_eq!(named(&lab, "-i foreign.data"), 0, "{fact}");
        assert_has(
            &lab.remarks("report -i foreign.data"),
            "put it under --symfs",
        );
        assert_eq!(named(&lab, "-i foreign.data --symfs /"), 500);
    }
    assert_eq!(named(&lab, "-i perf.data"), 500);
}

#[test]
fn a_file_rewritten_in_place_is_refused_however_the_recording_comes() {
    let Some(lab) = recorded() else { return };
    as_if_killed(&lab.path("perf.data"), &lab.path("killed.data"));
    let commands = [
        "$0 report -i - <perf.data",
        "cat perf.data | $0 report -i -",
        "cp perf.data copy; $0 report -i copy",
        "$0 inject -o clean; $0 report -i clean",
        "$0 inject | $0 report -i -",
        "cat killed.data | $0 report -i -",
        "cat perf.data | $0 archive -i - -o packed; $0 report -i packed",
    ];
    let is_named = |command: &str| {
        corescope_testkit::stdout_of(&mut lab.shell(command)).contains("touch_pages")
    };
    assert!(is_named(&format!(
        "perf {RECORD} -o - ./faults 500 | $0 report -i -"
    )));
    for command in commands {
        assert!(is_named(command), "{command}");
    }
    // Beyond any doubt about perf's clock, without a wait.
    let program = std::fs::File::open(lab.path("faults")).unwrap();
    program
        .set_modified(std::time::SystemTime::now() + Duration::from_secs(86_400))
        .unwrap();
    for command in commands {
        assert!(!is_named(command), "{command}");
    }
    let time = |name| lab.path(name).metadata().unwrap().modified().unwrap();
    assert_eq!(time("clean"), time("perf.data"));
}

#[test]
fn a_killed_perfs_file_is_named_only_from_the_recorded_inode() {
    let Some(lab) = recorded() else { return };
    as_if_killed(&lab.path("perf.data"), &lab.path("killed.data"));
    assert_eq!(named(&lab, "-i killed.data"), 500);
    sh(&lab, "cp -p faults twin; mv twin faults");
    assert_eq!(named(&lab, "-i killed.data"), 0);
}

#[test]
fn a_copy_under_symfs_must_fit_the_mapping_and_links_stay_inside() {
    let Some(lab) = recorded() else { return };
    sh(
        &lab,
        "mkdir -p \"copy$PWD\"; ln -s \"$PWD/faults\" \"copy$PWD/faults\"",
    );
    assert_eq!(named(&lab, "--symfs copy"), 0);
    sh(
        &lab,
        "cp faults copy/real; ln -sf /real \"copy$PWD/faults\"",
    );
    assert_eq!(named(&lab, "--symfs copy"), 500);
    compile(
        "gcc",
        "faults.c",
        &["-Wl,-z,max-page-size=0x200000,-z,separate-code"],
        &lab.path("copy/real"),
    );
    assert_has(
        &lab.remarks("report --symfs copy"),
        "its code is not where the recording mapped it",
    );
}

#[test]
fn a_copy_under_symfs_must_be_of_the_recorded_architecture() {
    let Some(recordings) = shared("recordings") else {
        return;
    };
    let remarks = Lab::plain().remarks(&format!(
        "report -f -i {0}/s390x/pipe.data --symfs {0}/arm64/symfs",
        recordings.display()
    ));
    assert_has(&remarks, "built for another architecture");
}
