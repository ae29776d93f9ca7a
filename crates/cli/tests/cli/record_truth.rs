//! Workloads whose profile is known: with and without frame pointers, with and without privilege.

use corescope_testkit::{compile, have, is_root, succeed};

use crate::lab::*;
use crate::support::*;

fn in_every_setting(check: impl Fn(&Lab, &str)) {
    for new_lab in [Lab::new, Lab::unprivileged] {
        let Some(lab) = new_lab() else { continue };
        for frames in [WITH_FRAME_POINTERS, WITHOUT_FRAME_POINTERS] {
            check(&lab, frames);
        }
    }
}

#[test]
fn split_takes_half_three_tenths_and_a_fifth() {
    in_every_setting(|lab, frames| {
        lab.build("split", &[frames])
            .run("record -g -e cpu-clock -F 3001 ./split 2 300");
        let folded = lab.folded("");
        let work: f64 = folded.percent("worker");
        assert!(work > 95.0, "{folded:?}");
        for (function, share) in [("work_50", 50.0), ("work_30", 30.0), ("work_20", 20.0)] {
            assert_near(
                100.0 * folded.percent(&format!("worker;{function};mix")) / work,
                share,
                3.0,
            );
        }
        assert_near(folded.percent("main;worker"), 50.0, 10.0);
        assert!(folded.percent("[truncated]") < 1.0, "{folded:?}");
        assert!(lab.path("perf.data").metadata().unwrap().len() < 420 * lab.samples("perf.data"));
    });
}

#[test]
fn every_fault_is_sampled() {
    in_every_setting(|lab, frames| {
        lab.build("faults", &[frames])
            .run("record -e page-faults -c 1 ./faults 10000");
        assert_eq!(
            entry(&lab.report(""), "touch_pages")["self"]["samples"],
            10_000
        );

        // On a busy machine, a burst of stacks can outrun even the short copies, but never unsaid.
        lab.run("record -g -e page-faults -c 1 ./faults 10000");
        let (seen, lost) = (
            lab.folded("").weight("main;touch_pages"),
            lab.report("")["lost"].as_u64().unwrap(),
        );
        assert!(
            seen <= 10_000 && seen + lost >= 10_000,
            "{seen} seen, {lost} lost"
        );

        lab.run("record -g -e page-faults -c 100 ./faults 10000");
        assert_near(
            lab.folded("").weight("main;touch_pages") as f64,
            10_000.0,
            200.0,
        );
    });
}

#[test]
fn deep_stacks_are_whole_or_marked() {
    let calls = |depth| format!("main;{}spin", "recurse;".repeat(depth));
    in_every_setting(|lab, frames| {
        lab.build("deep", &[frames])
            .run("record -g -e cpu-clock -F 1000 ./deep 24 100");
        let folded = lab.folded("");
        assert!(folded.percent(&calls(24)) > 90.0, "{folded:?}");
        assert_eq!(folded.weight(&calls(24)), folded.weight("spin"));

        let recording = lab.remarks("record -g -e cpu-clock -F 1000 ./deep 64 100");
        let folded = lab.folded("");
        assert!(folded.percent("spin") > 90.0, "{folded:?}");
        if frames == WITH_FRAME_POINTERS {
            assert_eq!(folded.weight(&calls(64)), folded.weight("spin"));
            assert_eq!(folded.weight("[truncated];recurse"), 0);
            assert_has(
                &lab.remarks("record -g -e cpu-clock ./deep 200 10"),
                "kernel.perf_event_max_stack",
            );
        } else {
            assert!(
                folded.weight("deep;[truncated];recurse") >= folded.weight("spin"),
                "{folded:?}"
            );
            assert_has(&recording, "are [truncated]");
            assert_has(&lab.remarks("report"), "reaching outside the stack copy");
        }
    });
}

#[test]
fn churn_is_named_through_threads_exec_and_dlclose() {
    in_every_setting(|lab, frames| {
        for plugin in ["plugin_a", "plugin_b"] {
            let flags = [frames, "-shared", "-fPIC", &format!("-DPLUGIN={plugin}")];
            compile("gcc", "churn.c", &flags, &lab.path(&format!("{plugin}.so")));
        }
        lab.build("churn", &[frames])
            .run("record -g -e cpu-clock -F 3001 ./churn 100");
        let folded = lab.folded("--no-inline");
        let parts = [
            "thread_work",
            "main;child_work",
            "run_plugin;plugin_a",
            "run_plugin;plugin_b",
        ];
        let work: f64 = parts.iter().map(|part| folded.percent(part)).sum();
        assert!(work > 60.0, "{folded:?}");
        parts
            .iter()
            .for_each(|part| assert_near(100.0 * folded.percent(part) / work, 25.0, 3.0));
        assert!(folded.percent("[truncated]") < 1.0, "{folded:?}");
    });
}

#[test]
fn frame_pointer_stacks_have_inlined_frames_too() {
    for new_lab in [Lab::new, Lab::unprivileged] {
        let Some(lab) = new_lab() else { continue };
        lab.build("ledger", &[WITH_FRAME_POINTERS])
            .run("record --call-graph fp -e page-faults -c 1 ./ledger");
        let folded = lab.folded("");
        assert_eq!(folded.weight("main;food;snack;touch"), 150);
        assert_eq!(folded.weight("main;food;touch"), 50);
    }
}

#[test]
fn stacks_pass_through_the_vdso_a_signal_frame_and_the_kernel() {
    let Some(lab) = Lab::new() else { return };
    lab.build("busy_handler", &[])
        .run("record -g -e cpu-clock ./busy_handler");
    let folded = lab.folded("--no-inline");
    assert!(folded.percent("on_signal") > 80.0, "{folded:?}");
    assert!(
        folded.weight("main;interrupted") >= folded.weight("on_signal"),
        "{folded:?}"
    );
    assert_has(&lab.text("report --sort dso"), "[vdso]");

    if is_root() {
        lab.build("faults", &[])
            .run("record -g -e cpu-clock ./faults 100000");
        let script = lab.text("script -F ip,sym,dso");
        let through_kernel = |stack: &&str| {
            stack.contains(" handle_mm_fault ([kernel.kallsyms])")
                && stack.contains(" touch_pages (")
        };
        let stacks: Vec<_> = script.split("\n\n").filter(through_kernel).collect();
        assert!(
            !stacks.is_empty() && stacks.iter().all(|stack| stack.contains(" main (")),
            "{script}"
        );
    }
}

#[test]
fn every_linkers_layout_gives_the_same_stacks() {
    let Some(lab) = Lab::new().filter(|_| have(&["ld.lld", "ld.mold", "ld.gold"])) else {
        return;
    };
    for flags in [
        "-fuse-ld=gold",
        "-fuse-ld=lld",
        "-fuse-ld=mold -no-pie",
        "-static",
        "-Wl,--build-id=none",
        "-fno-asynchronous-unwind-tables -gz",
        "-gsplit-dwarf",
    ] {
        lab.build("ledger", &flags.split(' ').collect::<Vec<_>>())
            .run("record -g -e page-faults -c 1 ./ledger");
        assert_eq!(
            lab.folded("").weight("main;food;snack;touch"),
            150,
            "{flags}"
        );
    }
}

#[test]
fn rust_and_cpp_names_are_demangled() {
    let Some(lab) = Lab::new().filter(|_| have(&["g++", "rustc"])) else {
        return;
    };
    let cpp = "namespace shop { template <class T> struct Till { __attribute__((noipa)) static void ring(char *at) \
               { for (int i = 0; i < 64; i++) at[i << 16] = 1; } }; } \
               int main() { shop::Till<int>::ring(new char[64 << 16]); }";
    let rust = "mod shop { #[inline(never)] pub fn ring(at: &mut [u8]) { at.chunks_mut(1 << 16).for_each(|page| page[0] = 1) } } \
                fn main() { shop::ring(std::hint::black_box(&mut vec![0; 64 << 16])) }";
    std::fs::write(lab.path("till.cc"), cpp).unwrap();
    std::fs::write(lab.path("till.rs"), rust).unwrap();
    for (build, name) in [
        ("g++ -O2 -g till.cc -o till", "shop::Till<int>::ring"),
        ("HOME=$REAL_HOME rustc -O -g till.rs", "till::shop::ring"),
        (
            "HOME=$REAL_HOME rustc -O -g -C symbol-mangling-version=v0 till.rs",
            "till::shop::ring",
        ),
    ] {
        succeed(
            lab.shell(build)
                .env("REAL_HOME", std::env::var_os("HOME").unwrap_or_default()),
        );
        lab.run("record -g -e page-faults -c 1 ./till");
        assert!(lab.folded("").weight(name) > 0, "{build}");
    }
}

#[test]
fn run_counts_profiles_and_passes_on_the_exit_status() {
    for new_lab in [Lab::new, Lab::unprivileged] {
        let Some(lab) = new_lab() else { continue };
        let text = lab.build("split", &[]).text("run -- ./split 1 300");
        assert_has(&text, "msec task-clock");
        assert_has(
            &text,
            "    mix (inlined)\n    work_50\n    worker\n    main\n",
        );
        let rows = text
            .lines()
            .skip_while(|line| !line.contains("Shared Object"))
            .skip(1);
        assert_eq!(
            rows.take(3)
                .filter_map(|row| row.rsplit(' ').next())
                .collect::<Vec<_>>(),
            ["work_50", "work_30", "work_20"]
        );

        let json: serde_json::Value =
            serde_json::from_str(&lab.build("faults", &[]).text("run --json ./faults 50000"))
                .unwrap();
        let mut counts = json["counts"].as_array().unwrap().iter();
        let faults = counts
            .find(|count| count["event"].as_str().unwrap().starts_with("page-faults"))
            .unwrap();
        assert_near(
            faults["counter-value"].as_str().unwrap().parse().unwrap(),
            50_100.0,
            100.0,
        );
        assert_eq!(
            json["report"]["events"][0]["samples"],
            lab.samples("perf.data")
        );

        let status = |command: &mut std::process::Command| command.output().unwrap().status.code();
        assert_eq!(status(lab.corescope("run sh -c").arg("exit 7")), Some(7));
        assert_eq!(
            status(lab.corescope("record sh -c").arg("kill -9 $$")),
            Some(137)
        );
        assert_eq!(status(&mut lab.corescope("run no-such-program")), Some(127));
    }
}

#[test]
fn run_works_where_its_process_group_is_outside_its_pid_namespace() {
    let Some(lab) = Lab::new() else { return };
    let unshare = "unshare --pid --fork --mount-proc";
    if !lab
        .shell(&format!("{unshare} true"))
        .status()
        .unwrap()
        .success()
    {
        return corescope_testkit::announce_skip("the right to make a PID namespace");
    }
    let output = lab
        .shell(&format!("{unshare} $0 run sh -c 'exit 7'"))
        .output()
        .unwrap();
    assert_eq!(output.status.code(), Some(7), "{}", stderr(&output));
}
