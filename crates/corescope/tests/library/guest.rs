//! Runs this very suite, built for arm64, in the guest.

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
