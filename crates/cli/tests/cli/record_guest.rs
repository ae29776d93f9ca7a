//! `record` on an emulated PMU, and its system-wide modes.

use corescope_testkit::Guest;

use crate::lab::*;
use crate::support::*;

#[test]
fn hardware_sample_counts_are_exact() {
    let Some(mut guest) = Guest::new() else {
        return;
    };
    let record = "corescope record -q -c 100000";
    guest
        .compile("arm64/loop.c", &["-DITERATIONS=50000000", "-nostdlib", "-static"], "loop")
        .compile("split.c", &[], "split")
        .step("cycles", &format!("{record} -e cycles:u -o cycles.data loop; perf report --stats -i cycles.data"))
        .step("group", &format!("{record} -e '{{cycles,instructions}}:uS' -o group.data loop; chmod a+r *.data"))
        .step("run", "corescope run split 1 20")
        .step("user", "sysctl -w kernel.perf_event_paranoid=2; HOME=/out nobody corescope run -o user.data split 1 20");
    let output = guest.run();
    let lab = Lab::plain();
    let report = |file| lab.report(&format!("-f -i {}", output.path(file).display()));

    // The loop runs 100,000,004 instructions, at one cycle each.
    assert_has(
        &output.succeeded("cycles").stdout,
        "SAMPLE events:       1000",
    );
    assert_eq!(report("cycles.data")["events"][0]["samples"], 1000);
    for event in report("group.data")["events"].as_array().unwrap() {
        assert_eq!(event["samples"], 1000);
        assert_near(event["period"].as_f64().unwrap(), 100_000_000.0, 4.0);
    }
    for step in ["run", "user"] {
        let text = output.succeeded(step).stdout;
        assert_has(&text, "samples of cycles");
        assert_has(
            &text,
            "    mix (inlined)\n    work_50\n    worker\n    main\n",
        );
    }
}

#[test]
fn system_wide_modes_and_tracepoints_see_other_processes() {
    let Some(mut guest) = Guest::new() else {
        return;
    };
    let folded = "corescope export --format folded";
    let calls = "dd if=/dev/zero of=/dev/null bs=7 count=123";
    guest
        .cpus(2)
        .compile("ledger.c", &[WITH_FRAME_POINTERS], "ledger")
        .compile("split.c", &[], "split")
        .step("all", &format!("corescope record -a -e page-faults -c 1 --call-graph fp ledger && {folded}"))
        .step("one", &format!("corescope record -C 1 -e page-faults -c 1 sh -c 'taskset 1 ledger; taskset 2 ledger' && {folded}"))
        .step("running", &format!("split 1 1000000 & sleep 1; corescope record -a -g -e cpu-clock -F 100 sleep 2; kill $!; {folded}"))
        .step("tracepoint", &format!("corescope record -e syscalls:sys_enter_write {calls} && corescope script"))
        .step("perf", "perf script -i perf.data")
        .step("field", "corescope report --sort count -n -q -t ,")
        .step("runtime", "corescope record -e sched:sched_stat_runtime split 1 1 && perf script -F period,trace")
        .step("private", "cp /files/ledger /private; chmod 711 /private; corescope record -a -e page-faults -c 1 start-stop-daemon -S -c nobody -n none -a /private")
        .step("private-stacks", folded)
        .step("denied", "nobody corescope record -a -o denied.data true");
    let output = guest.run();
    let folded = |step| Folded::parse(&output.succeeded(step).stdout);

    assert_eq!(folded("all").weight("main;food;snack;touch"), 150);
    assert_eq!(folded("one").weight("touch"), 600);
    let running = folded("running");
    assert!(
        running.weight("main;worker") > 0
            && running.weight("main;worker") == running.weight("worker"),
        "{running:?}"
    );

    let writes = output.succeeded("tracepoint").stdout;
    assert_eq!(writes.matches("count: 0x00000007").count(), 123, "{writes}");
    assert_eq!(writes, output.succeeded("perf").stdout);
    assert_has(&output.succeeded("field").stdout, ",123,7\n");
    // A hit of this tracepoint counts as its nanoseconds, and is still one sample.
    let slices = output.succeeded("runtime").stdout;
    assert!(!slices.is_empty());
    for line in slices.lines() {
        let period = line.split_whitespace().next().unwrap();
        assert_has(line, &format!(" runtime={period} "));
    }
    assert_eq!(folded("private-stacks").weight("private;touch"), 500);
    assert_eq!(folded("private-stacks").weight("helper;touch"), 100);
    assert!(!output.succeeded("private").stderr.contains("nothing of"));
    assert_has(&output.step("denied").stderr, "perf_event_paranoid");
}

#[test]
fn a_full_disk_leaves_a_readable_file() {
    let Some(mut guest) = Guest::new() else {
        return;
    };
    guest
        .compile("split.c", &[], "split")
        .step(
            "mount",
            "mkdir /small && mount -t tmpfs -o size=128k none /small",
        )
        .step(
            "record",
            "corescope record -g -e cycles:u -c 1000000 -o /small/full.data split 1 1000000",
        )
        .step(
            "ours",
            "corescope script -F ip -G -i /small/full.data | wc -l",
        )
        .step("perfs", "perf script -F ip -G -i /small/full.data | wc -l");
    let output = guest.run();
    let samples = output.succeeded("ours").stdout;
    assert!(samples.trim().parse::<u32>().unwrap() > 100);
    assert_eq!(samples, output.succeeded("perfs").stdout);
    let record = output.step("record");
    assert_eq!(record.status, 1);
    assert_has(&record.stderr, "No space left on device");
    assert_has(
        &record.stderr,
        &format!("the {} samples that were written", samples.trim()),
    );
}
