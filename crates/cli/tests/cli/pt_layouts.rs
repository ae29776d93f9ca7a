//! Whose Intel PT it is, and what is lacking of it, in small recordings that are written by hand.

use corescope_perfdata::auxtrace::SpanFlags;
use corescope_perfdata::{Side, Switch};
use corescope_testkit::pt::{self, Kernel, PtPackets, Settings};
use corescope_testkit::traced::{Image, Rings, Setup, TraceBuilder};

use crate::lab::Lab;
use crate::support::*;

const USER: u64 = 0x40_1000;
const KERNEL: u64 = 0xffff_ffff_8100_0000;
const SYSTEM_CALL: u64 = KERNEL + 0x10;
/// The `ret` of `schedule`, and the `iretq`.
const BACK_FROM_SWITCH: u64 = KERNEL + 0x45;
const END_OF_INTERRUPT: u64 = KERNEL + 0x26;
const WHOLE: SpanFlags = SpanFlags::empty();

fn tsc(microseconds: u64) -> u64 {
    20_000_000_000 + 2000 * microseconds
}

fn time(microseconds: u64) -> u64 {
    pt::clock().time_at(tsc(microseconds))
}

/// A function that loops while a choice is "taken", and then makes a system call.
fn program(name: &str, nops: usize) -> Image {
    let code = [vec![0x90; nops], vec![0x75, (254 - nops) as u8, 0x0f, 0x05]].concat();
    Image {
        functions: vec![(name.into(), USER..USER + code.len() as u64)],
        address: USER,
        is_x86: true,
        code,
        ..Image::default()
    }
}

fn setup(is_snapshot: bool) -> Setup {
    let settings = Settings {
        filter: Settings::ALL,
        ..Settings::default()
    };
    pt::setup(Rings::PerCpu, &settings, is_snapshot)
}

/// Thread 100 runs `first`, and 200 runs `second` at the same address.
fn start(lab: &Lab, setup: Setup) -> TraceBuilder {
    let mut builder = TraceBuilder::new(lab.folder(), setup);
    builder
        .at(time(0))
        .referring_to(tsc(0))
        .map_kernel(&Kernel::new(lab.folder()).image);
    builder
        .on(0, 200, 200)
        .exec("b")
        .map("/bin/b", &program("second", 2));
    builder
        .on(0, 100, 100)
        .exec("a")
        .map("/bin/a", &program("first", 1))
        .start();
    builder
}

fn from(microseconds: u64, address: u64) -> PtPackets {
    let mut packets = PtPackets::default();
    packets
        .psb()
        .tsc(tsc(microseconds))
        .psb_end()
        .mode(64)
        .enable(address);
    packets
}

fn finish(mut builder: TraceBuilder, trace: &[(&PtPackets, SpanFlags)]) {
    builder.at(time(1000));
    for (packets, flags) in trace {
        builder.trace(&[&packets.bytes], *flags);
    }
    builder.finish();
}

/// The lines, each once in a row.
fn script(lab: &Lab, arguments: &str) -> Vec<String> {
    let text = lab.text(&format!(
        "script --symfs symfs --vmlinux vmlinux {arguments}"
    ));
    let tidy = |line: &str| {
        let is_address = |word: &&str| word.len() >= 6 && u64::from_str_radix(word, 16).is_ok();
        Vec::from_iter(line.split_whitespace().filter(|it| !is_address(it))).join(" ")
    };
    let mut lines: Vec<_> = text.lines().map(tidy).collect();
    lines.dedup();
    lines
}

fn of_task(out: bool) -> Side<'static> {
    Side::Switch(Switch {
        out,
        preempted: false,
        other: None,
    })
}

#[test]
fn a_thread_that_is_traced_before_its_switch_is_recorded_gets_its_own_trace() {
    let lab = Lab::plain();
    let (mut builder, mut packets) = (start(&lab, setup(false)), from(1, USER));
    // One traced thread hands over to the other, which then sleeps.
    packets
        .fup(USER)
        .tip(KERNEL + 0x20)
        .tsc(tsc(3))
        .tnt(&[false, true, true, true])
        .tip(USER);
    builder
        .at(time(2))
        .side(of_task(true))
        .on(0, 200, 200)
        .at(time(4))
        .side(of_task(false));
    packets
        .tsc(tsc(5))
        .tnt(&[false])
        .tip(SYSTEM_CALL)
        .fup(SYSTEM_CALL)
        .disable(None);
    builder.at(time(6)).side(of_task(true));
    packets
        .tsc(tsc(10))
        .enable(BACK_FROM_SWITCH)
        .tip(END_OF_INTERRUPT)
        .tip(USER)
        .tnt(&[false])
        .disable(None);
    builder.on(0, 100, 100).at(time(11)).side(of_task(false));
    finish(builder, &[(&packets, WHOLE)]);
    let lines = script(&lab, "--itrace=i1ie -F tid,ip,sym");
    assert_eq!(
        lines.join(", "),
        "100 interrupt, 100 work, 100 schedule, 100 __switch_to_asm, 200 __switch_to, 200 schedule, \
         200 work, 200 interrupt, 200 second, 100 schedule, 100 interrupt, 100 first"
    );
}

#[test]
fn cpus_are_merged_by_time_as_a_thread_moves_and_starts_another_program() {
    let lab = Lab::plain();
    let (mut builder, mut first, mut second) =
        (start(&lab, setup(false)), from(1, USER), from(20, USER));
    first.tnt(&[true, false]).disable(None);
    builder
        .at(time(10))
        .side(of_task(true))
        .on(1, 100, 100)
        .at(time(19))
        .side(of_task(false));
    second.tnt(&[false]).disable(None);
    builder
        .at(time(30))
        .exec("c")
        .map("/bin/c", &program("third", 3));
    second.tsc(tsc(40)).enable(USER).tnt(&[false]).disable(None);
    builder
        .at(time(50))
        .side(of_task(true))
        .trace(&[&second.bytes], WHOLE);
    builder.on(0, 100, 100).at(time(59)).side(of_task(false));
    first.tsc(tsc(60)).enable(USER).tnt(&[false]).disable(None);
    finish(builder, &[(&first, WHOLE)]);
    assert_eq!(
        script(&lab, "--itrace=i1ie -F comm,cpu,ip,sym"),
        [
            "a [000] first",
            "a [001] first",
            "c [001] third",
            "c [000] third"
        ]
    );
    assert_has(&lab.text("decode perf.data --symfs symfs"), " 10 ");
}

#[test]
fn a_full_ring_is_a_gap_that_ends_at_the_next_psb() {
    let lab = Lab::plain();
    let (mut before, mut after) = (from(1, USER), PtPackets::default());
    before.tnt(&[true, true]);
    after
        .tnt(&[true])
        .bytes
        .extend(&from(9, USER).tnt(&[false]).disable(None).bytes);
    finish(
        start(&lab, setup(false)),
        &[(&before, SpanFlags::TRUNCATED), (&after, WHOLE)],
    );
    let lines = script(&lab, "--itrace=be -F flags");
    assert_eq!(
        [&lines[..2], &lines[3..]].concat(),
        ["tr strt", "jcc", "tr strt", "tr end syscall"]
    );
    assert_has(&lines[2], "the ring was full");
}

#[test]
fn snapshots_are_joined_if_they_adjoin_and_else_have_a_gap() {
    for (distance, instructions, gaps) in [(0, 11, 0), (4096, 4, 1)] {
        let lab = Lab::plain();
        let (mut builder, mut before, mut after) = (
            start(&lab, setup(true)),
            from(1, USER),
            PtPackets::default(),
        );
        builder
            .at(time(500))
            .trace(&[&before.tnt(&[true, true]).bytes], SpanFlags::OVERWRITE)
            .move_head(distance);
        finish(
            builder,
            &[(
                after.tnt(&[true, true, false]).disable(None),
                SpanFlags::OVERWRITE,
            )],
        );
        let text = lab.text("script --symfs symfs --itrace=i1ie -F ip");
        assert_eq!(
            (
                text.lines().count() - gaps,
                text.matches("lost bytes").count()
            ),
            (instructions, gaps)
        );
        let summary: serde_json::Value =
            serde_json::from_str(&lab.text("decode perf.data --symfs symfs --json")).unwrap();
        assert_eq!(summary["sources"][0]["gaps"], gaps);
    }
}

#[test]
fn a_guest_is_one_gap_and_gets_none_of_the_hosts_names() {
    let (lab, mut packets) = (Lab::plain(), from(1, USER));
    packets
        .fup(USER + 1)
        .pip(0x7000, true)
        .tip(SYSTEM_CALL)
        .tsc(1 << 55)
        .tnt(&[true])
        .tip(USER);
    packets
        .fup(USER)
        .pip(0x5000, false)
        .tsc(tsc(7))
        .tip(USER + 1)
        .tnt(&[false])
        .disable(None);
    finish(start(&lab, setup(false)), &[(&packets, WHOLE)]);
    for letters in ["i1ie", "qie"] {
        let lines = script(&lab, &format!("--itrace={letters} -F time,ip,sym"));
        assert_eq!(
            [&lines[0], &lines[2]],
            ["5.000001: first", "5.000007: first"],
            "{lines:?}"
        );
        assert!(
            lines.len() == 3 && lines[1].contains("a virtual machine ran"),
            "{lines:?}"
        );
    }
}

#[test]
fn a_wild_timestamp_does_not_stop_the_clock() {
    let (lab, mut packets) = (Lab::plain(), from(1, USER));
    packets.tsc(1 << 50).tnt(&[true]).tsc(tsc(8)).tnt(&[true]);
    finish(start(&lab, setup(false)), &[(&packets, WHOLE)]);
    assert_eq!(
        script(&lab, "--itrace=b -F time"),
        ["5.000001:", "5.000008:"]
    );
    assert_has(
        &lab.remarks("script --symfs symfs"),
        "1 of the trace's timestamps lie far beyond",
    );
}

#[test]
fn an_overflow_ends_a_transaction() {
    let (lab, mut packets) = (Lab::plain(), from(1, USER));
    packets
        .tsx(true, false)
        .fup(USER)
        .tnt(&[true])
        .overflow()
        .fup(USER)
        .tnt(&[true]);
    packets.tsx(true, false).fup(USER).tnt(&[true]);
    finish(start(&lab, setup(false)), &[(&packets, WHOLE)]);
    assert_eq!(
        script(&lab, "--itrace=b -F flags"),
        ["tr strt", "jcc (x)", "tr strt", "jcc", "jcc (x)"]
    );
}

#[test]
fn a_trace_without_branches_has_its_other_events_and_says_so() {
    let (lab, mut setup, mut packets) = (Lab::plain(), setup(false), PtPackets::default());
    setup.tracer.as_mut().unwrap().config &= !(1 << 13);
    packets
        .psb()
        .tsc(tsc(1))
        .psb_end()
        .ptwrite(5, 4, true)
        .fup(USER + 1);
    finish(start(&lab, setup), &[(&packets, WHOLE)]);
    assert_eq!(
        script(&lab, "--itrace=ibw -F event,ip,sym"),
        ["ptwrite: first"]
    );
    assert_has(
        &lab.refusal("script --call-trace"),
        "recorded with branch=0",
    );
    assert_has(
        &lab.remarks("script --itrace=o"),
        "no event was recorded with aux-output",
    );
}
