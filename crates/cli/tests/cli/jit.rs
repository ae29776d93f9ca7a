//! The names of generated code.

use corescope_testkit::{have, repository};

use crate::lab::*;
use crate::layouts::{FAULTS, STACKS, own, sh};
use crate::support::*;

const FUNCTIONS: [&str; 3] = ["first", "second", "steady"];

fn compiler() -> Option<Lab> {
    let lab = Lab::new()?;
    lab.build("jit", &[WITH_FRAME_POINTERS]);
    Some(lab)
}

#[test]
fn reused_memory_is_named_by_time() {
    let Some(lab) = compiler() else { return };
    lab.run(&format!("{STACKS} -k mono ./jit"));
    lab.run("archive -o packed");
    let assert_stacks = |arguments| {
        let folded = lab.folded(arguments);
        assert_eq!(
            FUNCTIONS.map(|name| folded.weight(&format!("main;run;{name}"))),
            [30, 20, 10]
        );
    };
    assert_stacks("--threads 1");
    assert_stacks("--threads 3");

    sh(&lab, "rm jit-*.dump");
    assert_stacks("-i packed");
    assert_stacks("--threads 2");
}

#[test]
fn perfs_recording_needs_no_inject() {
    let Some(lab) = compiler().filter(|_| have(&["perf"])) else {
        return;
    };
    lab.perf(&format!("{FAULTS} --no-bpf-event -o perf.data -k 1 ./jit"));
    assert_eq!(FUNCTIONS.map(|name| own(&lab, "", name)), [30, 20, 10]);
    // A later process with the same ID wrote another.
    sh(
        &lab,
        "for dump in jit-*.dump; do cp $dump new; mv new $dump; done",
    );
    assert_eq!(FUNCTIONS.map(|name| own(&lab, "", name)), [0, 0, 0]);
    sh(&lab, "rm jit-*.dump");
    let remarks = lab.remarks("report");
    assert_eq!(remarks.matches("its jitdump").count(), 1, "{remarks}");
    assert_has(&remarks, ".dump: not found");

    // Without a common clock, nothing else tells a dump that was written again in place.
    lab.perf(&format!("{FAULTS} --no-bpf-event -o perf.data ./jit"));
    assert_eq!(own(&lab, "", "steady"), 10);
    sh(&lab, "sleep 0.05; touch jit-*.dump");
    assert_eq!(own(&lab, "", "steady"), 0);
}

#[test]
fn on_another_clock_reused_memory_has_no_name() {
    let Some(lab) = compiler() else { return };
    for clock in ["", " --clockid CLOCK_REALTIME"] {
        lab.run(&format!("{FAULTS}{clock} ./jit"));
        assert_eq!(FUNCTIONS.map(|name| own(&lab, "", name)), [0, 0, 10]);
        let remarks = lab.remarks("report");
        let share = 5000.0 / lab.samples("perf.data") as f64;
        assert_has(
            &remarks,
            &format!("in {share:.2}% of samples: its memory held several"),
        );
        assert_has(&remarks, "-k monotonic");
    }
    assert_has(&lab.refusal("record -k sundial true"), "use monotonic");
}

#[test]
fn node_shows_its_javascript() {
    let Some(lab) = Lab::new().filter(|_| have(&["node"])) else {
        return;
    };
    std::fs::copy(
        repository().join("tests/workloads/hot.js"),
        lab.path("hot.js"),
    )
    .unwrap();
    for (ours, nodes) in [
        ("-g", "--perf-basic-prof"),
        ("-g -k mono", "--perf-prof"),
        ("--call-graph fp", "--perf-prof"),
    ] {
        let pid = lab.text(&format!(
            "record -N -e cpu-clock:u -F 999 {ours} node --always-sparkplug --no-turbo-inlining {nodes} hot.js"
        ));
        let folded = lab.folded("");
        lab.run("archive -o packed");
        sh(
            &lab,
            &format!("rm -f /tmp/perf-{}.map jit-*.dump", pid.trim()),
        );
        assert_eq!(lab.folded("-i packed"), folded);
        assert_eq!(lab.folded(""), folded);

        let weight = |is_wanted: fn(&[&str]) -> bool| -> u64 {
            let stacks = folded
                .0
                .iter()
                .filter(|(stack, _)| is_wanted(&stack.rsplit(';').collect::<Vec<_>>()));
            stacks.map(|(_, weight)| weight).sum()
        };
        let inner = weight(|stack| stack[0].contains("inner"));
        let whole = weight(|stack| {
            stack[0].contains("inner")
                && stack[1].contains("outer")
                && stack.contains(&"node::Start")
        });
        assert!(2 * inner > weight(|_| true), "{ours} {nodes}: {folded:?}");
        assert!(2 * whole > inner, "{ours} {nodes}: {folded:?}");
    }
}

/// Node keeps the end of its dump in a buffer until it exits.
#[test]
fn a_dump_that_is_flushed_after_the_recording_names_it() {
    let Some(lab) = Lab::new().filter(|_| have(&["node"])) else {
        return;
    };
    let program = "function hot(x) { for (let i = 0; i < 1e6; i++) x = (x * 31 + i) | 0; return x }
        for (let i = 0; i < 300; i++) hot(i);
        console.log(); while (!require('fs').existsSync('stop')) hot(1)";
    let mut node = lab.shell("exec node --perf-prof --no-turbo-inlining -e \"$1\"");
    let mut node = spawn_until_ready(node.arg(program));
    let record = format!("record -k mono -e cpu-clock:u -p {} sleep 0.5", node.id());
    let recorded = lab.corescope(&record).output().unwrap();
    sh(&lab, "touch stop");
    node.wait().unwrap();
    assert!(recorded.status.success(), "{recorded:?}");
    let folded = lab.folded("");
    let weight = |name: &str| -> u64 {
        folded
            .0
            .iter()
            .filter(|it| it.0.contains(name))
            .map(|it| it.1)
            .sum()
    };
    assert!(2 * weight("hot") > weight(""), "{folded:?}");
}
