//! Stacks that go on where the copy of the stack does not: Go's, signal stacks and coroutines.

use std::path::Path;
use std::process::Command;

use corescope_testkit::{Guest, announce_skip, have, repository, succeed};

use crate::lab::*;
use crate::support::*;

const RECORD: &str = "record -e cpu-clock -F 1000";

fn build_go(source: &str, flags: &[&str], variables: &[(&str, &str)], output: &Path) {
    let mut command = Command::new("go");
    command.arg("build").args(flags).arg("-o").arg(output);
    command.arg(repository().join("tests/workloads/go").join(source));
    succeed(command.envs(variables.iter().copied()).env("GOFLAGS", ""));
}

fn go_lab(source: &str, flags: &[&str]) -> Option<Lab> {
    let lab = Lab::new().filter(|_| have(&["go"]))?;
    build_go(source, flags, &[("CGO_ENABLED", "1")], &lab.path("app"));
    Some(lab)
}

/// The stacks of a run, without the suffix that Go gives to functions in assembly.
fn stacks(lab: &Lab, how: &str, command: &str) -> Folded {
    lab.run(&format!("{RECORD} {how} {command}"));
    without_abi(&lab.text("export --format folded --no-inline"))
}

fn without_abi(folded: &str) -> Folded {
    let mut merged = Folded(Default::default());
    for (stack, weight) in Folded::parse(folded).0 {
        *merged.0.entry(stack.replace(".abi0", "")).or_default() += weight;
    }
    merged
}

/// The stacks that have these calls. There must be some.
#[track_caller]
fn through(folded: &Folded, calls: &str) -> Folded {
    let has_calls = |stack: &String| format!(";{stack};").contains(&format!(";{calls};"));
    let stacks = folded.0.iter().filter(|it| has_calls(it.0));
    let found = Folded(
        stacks
            .map(|(stack, &weight)| (stack.clone(), weight))
            .collect(),
    );
    assert!(!found.0.is_empty(), "no {calls} in {folded:#?}");
    found
}

#[track_caller]
fn assert_reaches(folded: &Folded, inner: &str, outer: &str) {
    let found = through(folded, inner);
    assert!(found.percent(outer) > 99.0, "{outer}: {found:#?}");
    assert!(found.percent("[truncated]") < 1.0, "{found:#?}");
}

const GO_MAIN: &str = "runtime.goexit;runtime.main;main.main";

fn check_system_stack(traceback: &Folded) {
    let caller = format!("{GO_MAIN};main.traceback");
    assert_reaches(traceback, "runtime.callers.func1", &caller);
    // Before Go 1.21 on x86-64, systemstack has no frame record, so its caller cannot be known.
    let switched = through(traceback, "runtime.callers.func1");
    let share = |caller: &str| switched.percent(&format!("{caller};runtime.systemstack"));
    assert!(
        share("[skipped]") + share("runtime.callers") > 99.0,
        "{switched:#?}"
    );
}

fn check_vdso_and_signals(stacks_of: impl Fn(&str) -> Folded) {
    let caller = format!("{GO_MAIN};main.clock;time.Now");
    let clock = stacks_of("clock");
    assert_reaches(&clock, "time.now", &caller);
    assert_reaches(
        &stacks_of("signalled"),
        "runtime.sigtrampgo",
        "runtime.goexit",
    );
    let preempted = stacks_of("preempted");
    assert!(
        through(&preempted, "main.spin").percent("runtime.goexit;main.spin") > 80.0,
        "{preempted:#?}"
    );
}

#[test]
fn go_reaches_main_across_the_system_stack_the_vdso_and_signals() {
    for flags in [&[][..], &["-ldflags=-w", "-buildmode=pie"]] {
        let Some(lab) = go_lab("switches.go", flags) else {
            return;
        };
        check_system_stack(&stacks(&lab, "-g", "./app traceback"));
        check_vdso_and_signals(|mode| stacks(&lab, "-g", &format!("./app {mode}")));
    }
}

#[test]
fn go_on_arm64_reaches_main() {
    let Some(mut guest) = Guest::new().filter(|_| have(&["go"])) else {
        return;
    };
    let folder = tempfile::tempdir().unwrap();
    let program = folder.path().join("app");
    build_go("switches.go", &[], &[("GOARCH", "arm64")], &program);
    guest.add(&program, "app");
    let cases = [
        ("traceback", "runtime.callers.func1"),
        ("clock", "time.now"),
        ("signalled", "runtime.sigtrampgo"),
        ("preempted", "main.spin"),
    ];
    for (mode, _) in cases {
        for how in ["dwarf", "fp"] {
            let record = format!("corescope {RECORD} --call-graph {how} app {mode}");
            let export = "corescope export --format folded --no-inline";
            guest.step(&format!("{mode}-{how}"), &format!("{record} && {export}"));
        }
    }
    let output = guest.run();
    // This kernel's chain never leads to a lower address, and older releases of Go leave stale
    // frame pointers, so some stacks have to be cut.
    for (mode, inner) in cases {
        let [ours, kernels] = ["dwarf", "fp"].map(|how| {
            through(
                &without_abi(&output.succeeded(&format!("{mode}-{how}")).stdout),
                inner,
            )
        });
        assert_no_less(&ours, &kernels, "main.main");
        match mode {
            "clock" => assert!(
                ours.percent("main.main;main.clock;time.Now") > 99.0,
                "{ours:#?}"
            ),
            "preempted" => assert!(ours.percent("runtime.goexit;main.spin") > 80.0, "{ours:#?}"),
            _ => {}
        }
    }
}

/// As many of our stacks reach `outer` as of the kernel's, and none has an unmarked false root.
#[track_caller]
fn assert_no_less(ours: &Folded, kernels: &Folded, outer: &str) {
    assert!(
        ours.percent(outer) > kernels.percent(outer) - 5.0,
        "{ours:#?}\n{kernels:#?}"
    );
    for stack in ours.0.keys() {
        let roots = [
            "runtime.goexit",
            "runtime.mcall",
            "runtime.mstart",
            "runtime.rt0_go",
            "[truncated]",
        ];
        assert!(roots.contains(&stack.split(';').nth(1).unwrap()), "{stack}");
    }
}

#[test]
fn go_gets_no_less_than_the_kernels_chain_and_no_false_root() {
    let Some(lab) = go_lab("switches.go", &[]) else {
        return;
    };
    for (mode, inner) in [
        ("grow", "runtime.copystack"),
        ("yield", "runtime.goschedImpl"),
    ] {
        let command = format!("./app {mode}");
        let [ours, kernels] =
            ["-g", "--call-graph fp"].map(|how| through(&stacks(&lab, how, &command), inner));
        // Newer releases clear the frame pointer here, and then neither gets to the goroutine.
        assert_no_less(&ours, &kernels, "runtime.goexit");
    }
}

#[test]
fn cgo_calls_and_callbacks_reach_main() {
    for flags in [&[][..], &["-buildmode=pie"]] {
        let Some(lab) = go_lab("cgo.go", flags) else {
            return;
        };
        let folded = stacks(&lab, "-g", "./app");
        for leaf in ["c_leaf", "main.goLeaf"] {
            assert_reaches(&folded, leaf, GO_MAIN);
            assert_reaches(&folded, leaf, "runtime.asmcgocall;c_outer");
        }
    }
}

#[test]
fn stripped_go_has_whole_stacks() {
    let Some(lab) = go_lab("switches.go", &["-ldflags=-s -w"]) else {
        return;
    };
    for mode in ["traceback", "clock"] {
        let folded = stacks(&lab, "-g", &format!("./app {mode}"));
        assert!(folded.percent("[truncated]") < 5.0, "{folded:#?}");
    }
}

#[test]
fn go_is_cut_at_a_switch_if_the_recording_has_no_chain() {
    let Some(lab) = go_lab("switches.go", &[]) else {
        return;
    };
    let folded = stacks(&lab, "-g --keep-stacks", "./app traceback");
    let switched = through(&folded, "runtime.callers.func1");
    let honest = switched.weight("[truncated]") + switched.weight(GO_MAIN);
    assert_eq!(honest, switched.0.values().sum::<u64>(), "{switched:#?}");
}

fn other_stacks() -> Option<Lab> {
    if !cfg!(target_arch = "x86_64") {
        announce_skip("x86-64");
        return None;
    }
    let lab = Lab::new()?;
    lab.build("other_stacks", &[WITH_FRAME_POINTERS]);
    Some(lab)
}

#[test]
fn frame_pointers_lead_off_signal_stacks_coroutines_and_generated_code() {
    let Some(lab) = other_stacks() else { return };
    for (mode, calls) in [
        ("fault", "main;outer;inner"),
        ("coroutine", "main;outer;inner;switch_stack;work;spin"),
        ("generated", "main;outer;inner"),
    ] {
        // The smallest copy ends before the switch does.
        for how in ["-g", "--call-graph dwarf,8"] {
            let folded = stacks(&lab, how, &format!("./other_stacks {mode}"));
            assert_reaches(
                &folded,
                "spin",
                if how == "-g" { calls } else { "main;outer" },
            );
        }
    }
}

#[test]
fn callers_that_the_chain_passes_over_are_marked() {
    let Some(lab) = other_stacks() else { return };
    for (mode, calls) in [
        ("context", "main;outer;[skipped]"),
        ("frameless", "main;outer;[skipped];never_returns;work;spin"),
    ] {
        let folded = stacks(&lab, "-g", &format!("./other_stacks {mode}"));
        assert_reaches(&folded, "spin", calls);
        assert_has(&lab.remarks("report"), "lack callers at [skipped]");
        assert_has(&lab.text("script"), "[skipped]");
        if have(&["perf"]) {
            assert_has(&lab.perf("script -F ip,sym"), " outer\n");
        }
    }
    // Whether raise keeps a frame pointer depends on the C library.
    let [ours, kernels] = ["-g", "--call-graph fp"]
        .map(|how| through(&stacks(&lab, how, "./other_stacks signal"), "spin"));
    assert!(
        ours.percent("main;outer") >= kernels.percent("main") - 1.0,
        "{ours:#?}"
    );
}

#[test]
fn noise_in_the_frame_pointer_gives_no_frames() {
    let Some(lab) = other_stacks() else { return };
    let kernels = stacks(&lab, "--call-graph fp", "./other_stacks noise");
    assert!(kernels.percent("never_ran") > 50.0, "{kernels:#?}");
    let ours = through(&stacks(&lab, "-g", "./other_stacks noise"), "spin");
    assert_eq!(
        ours.percent("[truncated];no_record;work;spin"),
        100.0,
        "{ours:#?}"
    );
}

#[test]
fn code_without_a_file_is_taken_to_keep_frame_pointers() {
    let Some(lab) = other_stacks() else { return };
    let snapshot = |how: &str| {
        lab.run(&format!("{RECORD} {how} ./other_stacks generated"));
        through(&lab.folded(""), "spin")
    };
    // The generated code has no file, and its frame is larger than the copy.
    let (ours, kernels) = (snapshot("-g"), snapshot("--call-graph fp"));
    assert!(
        ours.percent("inner") >= kernels.percent("inner"),
        "{ours:#?}"
    );
    assert_eq!(ours.weight("[skipped]"), 0, "{ours:#?}");
}
