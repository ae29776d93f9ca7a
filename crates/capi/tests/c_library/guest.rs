//! Hardware events and system-wide modes, on the guests' PMUs.

use std::fs;
use std::path::PathBuf;

use corescope_testkit::{CLibrary, Guest};

use crate::libperf::assert_two_clocks_ran;
use crate::support::{KernelTools, include_flag, program};

/// libperf's tests of events and lists, without the lines that reach into its private structs.
fn public_part_of_test(tools: &KernelTools, library: &CLibrary, name: &str) -> PathBuf {
    let whole = fs::read_to_string(tools.libperf(&format!("tests/test-{name}.c"))).unwrap();
    let private = ["internal/evsel.h", "->leader", "->nr_members"];
    let public = whole.split_inclusive('\n');
    let public = public.filter(|line| !private.iter().any(|it| line.contains(it)));
    let source = library.prefix().join(format!("test-{name}.c"));
    fs::write(&source, public.collect::<String>()).unwrap();

    let mut more = vec![String::from("-D_GNU_SOURCE"), String::from("-w")];
    more.extend(["lib", "lib/api", "include"].map(|folder| include_flag(&tools.path(folder))));
    let helpers = ["lib/api/fs/fs.c", "lib/api/debug.c", "lib/str_error_r.c"];
    more.extend(helpers.map(|file| tools.path(file).display().to_string()));
    tools.test(library, name, &source, &more)
}

#[test]
fn cycles_overflow_and_libperfs_programs_pass() {
    let Some(((library, mut guest), tools)) = CLibrary::arm64()
        .and_then(|library| Some((library, Guest::new()?)))
        .zip(KernelTools::get())
    else {
        return;
    };
    guest.cpus(2);
    for name in ["overflow", "user_read"] {
        guest.add(&library.compile(&program(name), &[]), name);
    }
    for name in ["counting", "sampling"] {
        guest
            .add(&tools.example(&library, name), name)
            .step(name, name);
    }
    guest
        .step("cycles", "overflow cycles")
        .step("faults", "overflow");
    guest.step(
        "settings",
        "sysctl -w kernel.perf_user_access=1 && mount -t debugfs none /sys/kernel/debug",
    );
    guest.step("user_read", "user_read");
    for name in ["evsel", "evlist"] {
        guest
            .add(&public_part_of_test(&tools, &library, name), name)
            .step(name, name);
    }

    let output = guest.run();
    for name in ["cycles", "faults"] {
        assert!(output.succeeded(name).stdout.ends_with("CPUs: 2\n"));
    }
    assert_two_clocks_ran(&output.succeeded("counting").stdout);
    let samples = output.succeeded("sampling").stdout;
    let is_sample = |line: &str| line.starts_with("cpu ") && line.contains(", period ");
    assert!(
        !samples.is_empty() && samples.lines().all(is_sample),
        "{samples}"
    );
    output.succeeded("settings");
    output.succeeded("user_read");
    for name in ["evsel", "evlist"] {
        assert!(output.succeeded(name).stdout.ends_with("...OK\n"));
    }
}

#[test]
fn x86_counters_overflow_are_multiplexed_and_are_read_by_rdpmc() {
    let guest = Guest::x86("--cpu skylake --watchdog");
    let Some((mut guest, library)) = guest.and_then(|it| Some((it, CLibrary::new()?))) else {
        return;
    };
    for name in ["overflow", "simulated_x86"] {
        guest.add(&library.compile(&program(name), &[]), name);
    }
    // The emulator alternates its CPUs on one clock. The work of one would add to the other's
    // counts, and make its interrupts come in bursts, which share a signal.
    guest
        .step("offline", "echo 0 >/sys/devices/system/cpu/cpu1/online")
        .step("overflow", "overflow cycles")
        .step("reads", "simulated_x86");
    let output = guest.run();
    assert!(output.succeeded("overflow").stdout.ends_with("CPUs: 1\n"));
    output.succeeded("reads");
}
