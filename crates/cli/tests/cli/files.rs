//! No command destroys, exposes or leaves behind a file.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use corescope_testkit::{stdout_of, succeed};

use crate::lab::*;
use crate::support::*;

/// With `./faults`, and two recordings of it.
fn recorded() -> Option<Lab> {
    let lab = Lab::new()?;
    lab.build("faults", &[]);
    for name in ["before.data", "perf.data"] {
        lab.run(&format!(
            "record -g -e page-faults:u -c 1 -o {name} ./faults 300"
        ));
    }
    Some(lab)
}

fn listing(lab: &Lab) -> String {
    stdout_of(&mut lab.shell("find . -type f | sort"))
}

#[test]
fn no_output_replaces_a_recording_or_an_archive() {
    let Some(lab) = recorded() else { return };
    lab.run("archive -o kept.tar.zst");
    let contents = || ["before.data", "kept.tar.zst"].map(|it| fs::read(lab.path(it)).unwrap());
    let before = contents();
    for command in [
        "export --format folded -o NAME",
        "export --format pprof -o NAME",
        "diff perf.data perf.data -o NAME",
        "stat -e faults -o NAME true",
        "stat -e faults --append -o NAME true",
    ] {
        for name in ["before.data", "kept.tar.zst"] {
            assert_has(
                &lab.refusal(&command.replace("NAME", name)),
                "would overwrite",
            );
        }
    }
    assert_has(&lab.refusal("archive -o before.data"), "is a recording");
    assert!(contents() == before);
    for _ in 0..2 {
        lab.run("export --format folded -o stacks");
        lab.run("archive -o kept.tar.zst");
    }
}

#[test]
fn what_is_made_of_a_private_recording_is_private() {
    let Some(lab) = recorded() else { return };
    let make = |folder: &str| {
        let script = format!(
            "set -e; umask 022; mkdir {folder}; : >{folder}/earlier
             $0 export --format html -o {folder}/page
             $0 export --format folded -o {folder}/earlier
             $0 export --format parquet -o {folder}/tables
             $0 diff before.data perf.data -o {folder}/diff.html
             find {folder} -type f -printf '%m\\n' | sort | uniq -c"
        );
        single_spaced(&stdout_of(&mut lab.shell(&script)))
    };
    assert_eq!(make("private"), "7 600");
    let publish = |name| fs::set_permissions(lab.path(name), fs::Permissions::from_mode(0o644));
    publish("perf.data").unwrap();
    assert_eq!(make("mixed"), "1 600 6 644");
    publish("before.data").unwrap();
    assert_eq!(make("public"), "7 644");
    let piped = "umask 022; cat perf.data | $0 export --format folded -o piped; stat -c %a piped";
    assert_eq!(stdout_of(&mut lab.shell(piped)), "600\n");
}

#[test]
fn a_recording_that_loses_its_name_is_found_or_saved() {
    let Some(lab) = Lab::new() else { return };
    lab.build("faults", &[]);
    let other = format!("{CORESCOPE} record -q -e faults true");
    for (folder, meanwhile, name, what) in [
        ("a", "rm a/p", "a/p", "deleted"),
        ("b", "rm -r b", "b/p", "deleted"),
        ("c", "mv c/p c/kept", "c/kept", "moved"),
        (
            "d",
            &format!("cd d; {}", other.replace("-q", "-q -o p")),
            "d/p.old",
            "moved",
        ),
        (
            "e",
            &format!("cd e; {0}; {0}", other.replace("-q", "-q -o p")),
            "e/p.1",
            "replaced",
        ),
    ] {
        fs::create_dir(lab.path(folder)).unwrap();
        let record = format!("record -e page-faults:u -c 1 -o {folder}/p sh -c");
        let script = format!("./faults 300; {meanwhile}");
        let remarks = stderr_of(lab.corescope(&record).arg(script));
        assert_has(&remarks, what);
        assert_has(remarks.lines().last().unwrap(), &format!("{name} ("));
        let report = lab.report(&format!("-i {name}"));
        assert_eq!(entry(&report, "touch_pages")["self"]["samples"], 300);
    }
    let text = stdout_of(
        lab.corescope("run -e faults -c 1 sh -c")
            .arg(format!("./faults 300; {other}")),
    );
    assert_has(&text, "report -i perf.data.old\n");
    assert_has(&text, "perf.data.old.html\n");
}

#[test]
fn a_recording_that_shrinks_under_its_reader_is_an_error() {
    let Some(lab) = Lab::new() else { return };
    lab.build("faults", &[]);
    lab.run("record -g -e page-faults:u -c 1 -o whole.data ./faults 30000");
    for threads in [1, 2] {
        fs::copy(lab.path("whole.data"), lab.path("perf.data")).unwrap();
        // The reader stalls on its output, with most of its window still to be read.
        let script = spawn_until_ready(&mut lab.corescope(&format!("script --threads {threads}")));
        fs::File::create(lab.path("perf.data")).unwrap();
        let output = script.wait_with_output().unwrap();
        assert_eq!(output.status.code(), Some(1), "{}", stderr(&output));
        assert_has(&stderr(&output), "shrank while it was being read");
    }
}

#[test]
fn a_killed_export_leaves_no_file() {
    let Some(lab) = recorded() else { return };
    let stream = lab.run("inject").stdout;
    let before = listing(&lab);
    let mut export = lab.corescope("export --format parquet -o tables -i -");
    let mut export = export.stdin(Stdio::piped()).spawn().unwrap();
    std::io::Write::write_all(export.stdin.as_mut().unwrap(), &stream).unwrap();
    // It waits for the end of its input, with its first table open.
    let is_writing = format!("ls -l /proc/{}/fd | grep -q tables/samples", export.id());
    succeed(&mut lab.shell(&format!(
        "timeout 20 sh -c 'until {is_writing}; do sleep 0.02; done'"
    )));
    export.kill().and_then(|()| export.wait()).unwrap();
    assert_eq!(listing(&lab), before);
}

#[test]
fn a_command_in_a_pipeline_reads_the_pipe_and_not_an_old_recording() {
    let Some(lab) = recorded() else { return };
    let record = "(sleep 0.3; $0 record -q -e page-faults:u -c 1 -o - ./faults 77)";
    for reader in [
        "$0 script -F ip,sym",
        "$0 inject | $0 script -F ip,sym",
        "$0 inject -o clean.data && $0 script -F ip,sym -i clean.data",
        "$0 archive -o - | $0 script -F ip,sym",
    ] {
        let text = stdout_of(&mut lab.shell(&format!("{record} | {reader}")));
        assert_eq!(text.matches("touch_pages").count(), 77, "{reader}");
    }
    let folded = stdout_of(&mut lab.shell(&format!("{record} | $0 export --format folded")));
    assert_eq!(Folded::parse(&folded).weight("touch_pages"), 77);

    // A script's own input is not a recording, and may stay silent.
    let in_script = lab.shell("$0 script -G -F ip,sym | grep -c touch_pages");
    for mut silent in [in_script, lab.corescope("report")] {
        assert!(spawn_until_ready(&mut silent).wait().unwrap().success());
    }
    let other = "echo text | $0 script -G -F ip,sym | grep -c touch_pages";
    assert_eq!(stdout_of(&mut lab.shell(other)), "300\n");
}
