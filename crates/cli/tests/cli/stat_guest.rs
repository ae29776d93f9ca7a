//! `stat` on an emulated PMU, and its system-wide modes.

use corescope_testkit::Guest;

use crate::stat_layout::shape;
use crate::support::*;

fn loop_flags(iterations: &str) -> [&str; 3] {
    [iterations, "-nostdlib", "-static"]
}

#[test]
fn hardware_counts_are_exact_and_multiplexed_ones_close() {
    let Some(mut guest) = Guest::new() else {
        return;
    };
    let twelve = ["instructions:u"; 12].join(",");
    let stat = "corescope stat -x, -e";
    guest
        .compile("arm64/loop.c", &loop_flags("-DITERATIONS=1000000"), "short")
        // Long enough for the kernel to rotate the counters, whenever its next tick is.
        .compile("arm64/loop.c", &loop_flags("-DITERATIONS=30000000"), "medium")
        .compile("arm64/loop.c", &loop_flags("-DITERATIONS=2200000000"), "long")
        .step("short", &format!("{stat} '{{cycles,instructions}}:u,r08:u,inst_retired:u,armv8_pmuv3/event=0x11/u' short"))
        .step("perf", "perf stat -x, -e instructions:u short")
        .step("long", &format!("{stat} instructions:u long"))
        .step("multiplexed", &format!("{stat} {twelve} long"))
        .step("strong", &format!("{stat} '{{{twelve}}}' short"))
        .step("weak", &format!("{stat} '{{{twelve}}}:W' medium"))
        .step("starved", &format!("{stat} 'cycles:uD,cycles:uD,{{{}}}' short", ["instructions:u"; 6].join(",")))
        .step("defaults", "corescope stat -x, short")
        .step("user", "sysctl -w kernel.perf_event_paranoid=2; nobody corescope stat -x, short")
        .step("our-text", "corescope stat -e task-clock,cycles,instructions,branches short")
        .step("perfs-text", "perf stat -e task-clock,cycles,instructions,branches short");
    let output = guest.run();
    let text = |step| output.succeeded(step).stderr;

    assert_eq!(count(&text("perf"), "instructions:u"), 2_000_004.0);
    for event in [
        "cycles",
        "instructions",
        "r08:u",
        "inst_retired:u",
        "armv8_pmuv3/event=0x11/u",
    ] {
        assert_eq!(count(&text("short"), event), 2_000_004.0, "{event}");
    }
    assert_eq!(count(&text("user"), "instructions:u"), 2_000_004.0);
    let truth = 4_400_000_004.0;
    assert_eq!(count(&text("long"), "instructions:u"), truth);

    let multiplexed = text("multiplexed");
    let errors = counts(&multiplexed, "instructions:u")
        .into_iter()
        .map(|it| (it / truth - 1.0).abs());
    let worst = errors.reduce(f64::max).unwrap();
    println!("worst multiplexing error: {:.4}%", worst * 100.0);
    assert!(worst <= 0.005, "{multiplexed}");
    assert!(
        csv_rows(&multiplexed)
            .iter()
            .all(|row| row[4].parse::<f64>().unwrap() < 60.0)
    );

    assert_eq!(output.step("strong").status, 1);
    assert_has(&output.step("strong").stderr, "add :W");
    assert_has(&text("weak"), "scaled, as they took turns");
    assert_eq!(
        text("starved")
            .matches("<not counted>,,instructions:u,0,")
            .count(),
        6,
        "{}",
        text("starved")
    );
    assert_has(&text("defaults"), ",1.00,insn per cycle");
    assert_has(&text("defaults"), "<not supported>,,branches");
    assert_eq!(shape(&text("our-text")), shape(&text("perfs-text")));
}

#[test]
fn cpus_cgroups_and_delays_select_their_faults() {
    let Some(mut guest) = Guest::new() else {
        return;
    };
    let stat = "corescope stat -x, -e faults";
    let in_cgroup = "sh -c 'faults 9000; echo $$ >/sys/fs/cgroup/a/cgroup.procs; faults 5000'";
    guest
        .cpus(2)
        .compile("faults.c", &[], "faults")
        .step("all", &format!("{stat} -a faults 5000"))
        .step(
            "each",
            &format!("taskset 1 {stat} -a -A taskset 2 faults 5000"),
        )
        .step("other", &format!("taskset 2 {stat} -C 0 faults 5000"))
        .step(
            "mount",
            "mount -t cgroup2 none /sys/fs/cgroup && mkdir /sys/fs/cgroup/a",
        )
        .step("unready", &format!("{stat} -a -G a true"))
        .step(
            "ready",
            "sudo() { \"$@\"; }; eval \"$(sed -n 's/^ *fix: //p' unready.stderr)\"",
        )
        .step("cgroup", &format!("{stat},faults -a -G a,/ {in_cgroup}"))
        .step("no-cgroup", &format!("{stat} -a -G b true"))
        .step(
            "delay",
            &format!("{stat} -D 300 sh -c 'faults 9000; sleep 0.5; faults 5000'"),
        )
        .step(
            "tracepoint",
            "corescope stat -x, -e sched:sched_process_exec sh -c 'faults 1; faults 1; :'",
        );
    let layouts = [
        "-a -A -e faults",
        "-a -A -I 9999 -e faults",
        "-C 1 -e faults -G a",
        "-a -A -x, -e faults -G /",
    ];
    for (index, options) in layouts.iter().enumerate() {
        for tool in ["corescope", "perf"] {
            let busy =
                "sh -c 'echo $$ >/sys/fs/cgroup/a/cgroup.procs; taskset 1 true; taskset 2 true'";
            guest.step(
                &format!("{tool}{index}"),
                &format!("{tool} stat {options} {busy}"),
            );
        }
    }
    let output = guest.run();
    let text = |step: &str| output.succeeded(step).stderr;
    let assert_faults = |step, expected: &[f64]| {
        let counts = counts(&text(step), "faults");
        assert_eq!(counts.len(), expected.len(), "{step}");
        counts
            .iter()
            .zip(expected)
            .for_each(|(count, truth)| assert_near(*count, truth + 200.0, 200.0));
    };
    assert_faults("all", &[5000.0]);
    assert_faults("each", &[0.0, 5000.0]);
    assert_faults("other", &[0.0]);
    assert_has(&output.step("unready").stderr, "no perf_event controller");
    output.succeeded("ready");
    assert_faults("cgroup", &[5000.0, 14000.0]);
    assert_faults("delay", &[5000.0]);
    assert_has(&output.step("no-cgroup").stderr, "cannot open cgroup 'b'");
    assert_eq!(count(&text("tracepoint"), "sched:sched_process_exec"), 3.0);
    for index in 0..layouts.len() {
        assert_eq!(
            shape(&text(&format!("corescope{index}"))),
            shape(&text(&format!("perf{index}")))
        );
    }
}
