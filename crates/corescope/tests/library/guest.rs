//! Runs this very suite in the guests: all of it on arm64, and `simulated_x86` on x86.

use corescope_testkit::{Guest, announce_skip};

use crate::support::{is_in_guest, turn};

#[test]
fn the_whole_suite_passes_on_an_emulated_pmu() {
    if is_in_guest() {
        return;
    }
    let Some(suite) = std::env::var_os("CORESCOPE_TEST_ARM64_LIBRARY_SUITE") else {
        return announce_skip("a guest (scripts/test --guests)");
    };
    let _turn = turn();
    // Counts are exact with one CPU, and the tests of several need two.
    for (cpus, filter) in [(1, ""), (2, "hardware_cycles cpu")] {
        let Some(mut guest) = Guest::new() else {
            return;
        };
        guest.cpus(cpus).add(suite.as_ref(), "suite").step(
            "mount",
            "mkdir -p /tmp/cgroups && mount -t cgroup2 none /tmp/cgroups && echo +pids >/tmp/cgroups/cgroup.subtree_control",
        );
        guest.step(
            "suite",
            &format!("CORESCOPE_TEST_IN_GUEST=1 suite --test-threads 1 {filter}"),
        );
        let step = guest.run().succeeded("suite");
        assert!(
            step.stdout
                .contains("hardware_cycles_overflow_in_the_same_way ... ok")
                && !step.stderr.contains("SKIPPED"),
            "{step:?}"
        );
    }
}

#[test]
fn x86_pmus_give_the_simulated_counts() {
    // The guest's options, the start of the names of its tests, and how many those are.
    const MACHINES: [(&str, &[&str], usize); 4] = [
        ("--cpu core2", &["plain_", "core2_"], 4),
        ("--cpu sapphirerapids --watchdog", &["plain_", "pebs_"], 5),
        ("--cpu zen4", &["plain_", "ibs_"], 4),
        ("--cpu alderlake", &["hybrid_"], 4),
    ];
    if is_in_guest() {
        return;
    }
    let _turn = turn();
    std::thread::scope(|threads| {
        for (options, prefixes, tests) in MACHINES {
            let Some(mut guest) = Guest::x86(options) else {
                return;
            };
            let filters = prefixes.iter().map(|it| format!(" simulated_x86::{it}"));
            let suite = "suite --ignored --test-threads 1".to_owned() + &String::from_iter(filters);
            // The guest's clock, and so each count, runs on while its other CPU works.
            if !prefixes.contains(&"hybrid_") {
                guest.step("offline", "echo 0 >/sys/devices/system/cpu/cpu1/online");
            }
            guest
                .add(&std::env::current_exe().unwrap(), "suite")
                .step(options, &suite);
            threads.spawn(move || {
                let summary = guest.run().succeeded(options).stdout;
                assert!(
                    summary.contains(&format!("ok. {tests} passed")),
                    "{summary}"
                );
            });
        }
    });
}
