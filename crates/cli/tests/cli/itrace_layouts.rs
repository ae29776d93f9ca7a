//! The ways in which a recording holds trace, and says whose it is.

use std::collections::BTreeMap;

use corescope_perfdata::auxtrace::coresight::{Protocol, Unit};
use corescope_perfdata::auxtrace::{Buffer, Span, SpanFlags, TraceRecord};
use corescope_perfdata::{CpuMode, Endian, Mmap, Side};
use corescope_testkit::traced::{Etm4Stream, Image, Rings, Setup, TraceBuilder, etm4_unit, frames};
use corescope_testkit::{have, shared, stdout_of};
use serde_json::Value;

use crate::lab::Lab;
use crate::support::*;
use crate::traced_program::*;

const CONTEXT_IDS: u64 = 0x40;
const TIMESTAMPS: u64 = 0x800;
const FRAMED: SpanFlags = SpanFlags::empty();

/// Each call, with the fields before it.
fn calls(lab: &Lab, fields: &str) -> Vec<String> {
    let lines = script(lab, &format!("--ns --itrace=c -F {fields},sym,addr"));
    let known = lines.iter().filter(|line| !line.ends_with("[unknown]"));
    let without_address = |line: &String| {
        let (before, target) = line.split_once(" => ").unwrap();
        format!("{before} {}", target.split_once(' ').unwrap().1)
    };
    known.map(without_address).collect()
}

fn per_cpu(lab: &Lab, units: Vec<Unit>) -> TraceBuilder {
    let setup = Setup {
        version: 2,
        ..Setup::new(Rings::PerCpu, units)
    };
    TraceBuilder::new(lab.folder(), setup)
}

/// Process 7 runs the first program on CPU 0, and process 8 the second.
fn two_processes(lab: &Lab, units: Vec<Unit>, [first, second]: [&Program; 2]) -> TraceBuilder {
    let mut builder = per_cpu(lab, units);
    builder.bytes(&time_conversion());
    for (pid, name, program) in [(8, "second", second), (7, "first", first)] {
        builder
            .on(0, pid, pid)
            .exec(name)
            .map(&format!("/bin/{name}"), &program.image);
    }
    builder
}

/// Its timestamps are those of the kernel's counter.
fn clocked_unit(cpu: u32, config: u64) -> Unit {
    let id = 0x10 + 2 * u64::from(cpu);
    let registers = vec![
        config | TIMESTAMPS,
        id,
        0x2800_0ea1,
        0x4100_f400,
        0x488,
        0,
        0xcc,
        1,
    ];
    Unit::new(cpu, Protocol::Etm4, registers)
}

/// `TIME_CONV`: a tick is 2.5 ns, from 1000 ns on.
fn time_conversion() -> Vec<u8> {
    [79 | 56 << 48, 1, 5, 1000, 0, 0, 1_u64]
        .map(u64::to_le_bytes)
        .concat()
}

#[test]
fn every_version_framing_byte_order_and_container_reads_alike() {
    let (lab, program) = (Lab::plain(), Program::pair(USER, "main", "leaf"));
    let stream = program.visit(None).0;
    for case in 0..24 {
        let (is_raw, pipe_mode) = (case & 1 != 0, case & 2 != 0);
        let setup = Setup {
            version: case / 8,
            endian: if case & 4 == 0 {
                Endian::Little
            } else {
                Endian::Big
            },
            pipe_mode,
            ..Setup::new(Rings::PerThread, vec![etm4_unit(0, 0)])
        };
        let is_big = setup.endian == Endian::Big;
        let mut builder = TraceBuilder::new(lab.folder(), setup);
        builder
            .exec("demo")
            .map("/bin/demo", &program.image)
            .start();
        match is_raw {
            true => builder.trace(&[&stream], RAW),
            false => builder.trace(&[&frames(&[(0x10, &stream)])], FRAMED),
        };
        builder.exit();
        builder.finish();
        assert_eq!(calls(&lab, "comm,tid"), ["demo 100 leaf"], "case {case}");
        let piped = stdout_of(&mut lab.shell("cat perf.data | $0 script --symfs symfs -i -"));
        assert_eq!(piped, lab.text("script --symfs symfs"));
        if !is_big {
            lab.run("archive --symfs symfs -o packed");
            assert_eq!(piped, lab.text("script -i packed"));
        }
    }
}

#[test]
fn announced_ids_are_unique_only_within_a_sink() {
    let (lab, program) = (Lab::plain(), Program::pair(USER, "main", "leaf"));
    let mut builder = per_cpu(
        &lab,
        (0..4).map(|cpu| etm4_unit(cpu, CONTEXT_IDS)).collect(),
    );
    builder
        .on(0, 7, 7)
        .exec("demo")
        .map("/bin/demo", &program.image);
    for cpu in 0..4 {
        builder.on(cpu, 7, 10 + cpu).forked_from(7, 7);
        builder
            .hardware_id(1 + cpu as u8 % 2, Some(cpu / 2))
            .start();
    }
    for cpu in [3, 0] {
        let [even, odd] = [0, 1].map(|at| program.visit(Some(10 + cpu / 2 * 2 + at)).0);
        let trace = frames(&[(1, &even), (2, &odd), (9, &[0; 5])]);
        builder
            .at(100 - u64::from(cpu))
            .on(cpu, 7, 10 + cpu)
            .trace(&[&trace], FRAMED);
    }
    builder.finish();
    assert_eq!(
        calls(&lab, "pid,tid,cpu,time"),
        [
            "7/12 [002] 0.000000097: leaf",
            "7/13 [003] 0.000000097: leaf",
            "7/10 [000] 0.000000100: leaf",
            "7/11 [001] 0.000000100: leaf",
        ]
    );
    let remarks = lab.remarks("report --symfs symfs");
    assert_has(
        &remarks,
        "10 bytes of trace are from trace units that the recording does not describe",
    );
    assert_has(&remarks, "the time at which its buffer ended");
}

#[test]
fn context_switches_and_timestamps_tell_whose_code_ran() {
    let lab = Lab::plain();
    let [first, second] = [("a", "in_a"), ("b", "in_b")].map(|it| Program::pair(USER, it.0, it.1));
    let mut builder = two_processes(
        &lab,
        vec![clocked_unit(0, 0), clocked_unit(1, 0)],
        [&first, &second],
    );
    builder.at(1000).start().on(1, 8, 8).start();
    builder.at(1500).on(1, 8, 8).switch_to(0, 0);
    builder.at(2000).on(0, 7, 7).switch_to(8, 8);
    let visit = |stream: Etm4Stream, start| {
        let stream = stream.sync().trace_on(USER, 0, None).timestamp(start);
        first.round(stream).timestamp(start + 40)
    };
    let on_0 = visit(visit(Etm4Stream::default(), 160), 600);
    let on_1 = visit(Etm4Stream::default(), 40);
    builder.at(3000).trace(&[&on_0.0], RAW);
    builder.at(3001).on(1, 0, 0).trace(&[&on_1.0], RAW);
    builder.finish();
    let expected = [
        "second [001] 0.000001200: in_b",
        "first [000] 0.000001500: in_a",
        "second [000] 0.000002600: in_b",
    ];
    assert_eq!(calls(&lab, "comm,cpu,time"), expected);
    assert_eq!(
        calls(
            &lab,
            "comm,cpu,time --time 0.0000014,0.000002 -F comm,cpu,time"
        ),
        expected[1..2]
    );
    let last = |options: &str| {
        script(&lab, &format!("--ns --itrace=i1{options} -F time"))
            .pop()
            .unwrap()
    };
    assert_eq!(
        [last(""), last("Z"), last("T")],
        ["0.000002600:", "0.000003001:", "0.000001000:"]
    );
    assert!(!lab.remarks("script --symfs symfs").contains("warning"));
}

#[test]
fn a_buffer_that_spans_an_exec_is_read_with_each_program() {
    let lab = Lab::plain();
    let (old, new) = (
        Program::pair(USER, "shell", "wait"),
        Program::pair(2 * USER, "main", "leaf"),
    );
    let record = |new: &Program| {
        let mut builder = per_thread(&lab);
        builder.exec("sh").map("/bin/sh", &old.image).start();
        builder.exec("demo").map("/bin/demo", &new.image);
        builder.trace(&[&[old.visit(None).0, new.visit(None).0].concat()], RAW);
        builder.finish();
    };
    record(&new);
    assert_eq!(calls(&lab, "comm"), ["sh wait", "demo leaf"]);
    let ranges = lab.text("decode perf.data --symfs symfs --ranges --threads 4");
    assert_has(&ranges, "thread100 16 0x401040 0x401048 2\n");
    assert_has(&ranges, "thread100 16 0x802040 0x802048 2\n");
    lab.run("inject --symfs symfs --itrace=c --strip -o calls.data");
    assert_eq!(
        lab.text("script --symfs symfs -i calls.data"),
        lab.text("script --symfs symfs --itrace=c")
    );
    assert!(!lab.remarks("script --symfs symfs").contains("warning"));

    record(&Program::pair(USER, "main", "leaf"));
    assert_has(
        &lab.remarks("script --symfs symfs"),
        "the old code may have been read for the new",
    );
}

#[test]
fn snapshots_and_unannounced_trace_are_decoded_once() {
    let (lab, program) = (Lab::plain(), Program::pair(USER, "main", "leaf"));
    let piece = frames(&[(0x10, &program.visit(None).0)]);
    let size = piece.len() as u64;
    let mut builder = per_thread(&lab);
    builder
        .exec("demo")
        .map("/bin/demo", &program.image)
        .start();
    let mut store = |spans: &[Span], first: u64, pieces: usize| {
        spans
            .iter()
            .for_each(|span| _ = builder.record(TraceRecord::Span(*span)));
        let mut bytes = Vec::new();
        Buffer::new(0, Some(100), None, first * size).encode_with(
            &piece.repeat(pieces),
            Endian::Little,
            &mut bytes,
        );
        builder.bytes(&bytes);
    };
    let ending_at = |end| Span::new(end * size, size, SpanFlags::OVERWRITE);
    // The first span has been overwritten, the third is in both snapshots, and the fifth's record is lost.
    store(&[1, 2, 3].map(ending_at), 1, 2);
    store(&[ending_at(4)], 2, 3);
    store(&[Span::new(5 * size, 2 * size, SpanFlags::TRUNCATED)], 5, 1);
    builder.finish();
    assert_eq!(calls(&lab, "tid").len(), 5);
    let remarks = lab.remarks("report --symfs symfs");
    assert_has(
        &remarks,
        &format!("{size} bytes of trace were announced, but are not in the file"),
    );
    assert_has(&remarks, "a gap where the ring was full");
}

#[test]
fn a_missing_library_is_a_gap_with_its_offset_address_and_file() {
    let lab = Lab::plain();
    let program = Program::new(USER, "main: bl outer\nouter: blr; bl leaf\nleaf: nop; ret");
    let library = Program::new(2 * USER, "hidden: cbz hidden; ret");
    let stream = program.path("on:main E E").address(2 * USER);
    let offset = stream.0.len();
    let stream = stream
        .atoms("NE")
        .address(program.at("outer+1"))
        .atoms("EE");
    let mut builder = per_thread(&lab);
    builder
        .exec("demo")
        .map("/bin/demo", &program.image)
        .map("/lib/libhidden.so", &library.image);
    builder.start().trace(&[&stream.0], RAW);
    builder.finish();
    std::fs::remove_file(lab.path("symfs/lib/libhidden.so")).unwrap();
    std::fs::remove_dir_all(lab.path(".debug")).unwrap();
    assert_eq!(
        script(&lab, "-F ip,addr"),
        [
            "0 => 401000",
            "401000 => 401040",
            "401040 => 802000",
            &format!(
                "instruction trace error type 1 time 0 cpu 0 pid 100 tid 100 ip 0x802000 code 5: missing code, at offset {offset:#x} (/lib/libhidden.so)"
            ),
            "0 => 401044",
            "401044 => 401080",
            "401084 => 0",
        ]
    );
    assert_has(
        &lab.remarks("report --symfs symfs"),
        "a gap for want of the code of /lib/libhidden.so",
    );
    assert_has(
        &lab.text("export --format folded --symfs symfs --itrace=i1g"),
        "demo;main;outer;leaf 2\n",
    );
}

#[test]
fn what_cannot_be_done_is_refused() {
    let (lab, program) = (Lab::plain(), Program::pair(USER, "main", "leaf"));
    program.record(&lab, "on:main E E main+2 E");
    let plain = corescope_testkit::repository().join("tests/fixtures/v1/unwound.data");
    std::fs::copy(plain, lab.path("plain.data")).unwrap();
    for (arguments, message) in [
        ("script --itrace=bx", "CoreSight has nothing for 'x'"),
        ("script -i plain.data --call-trace", "no hardware trace"),
        ("report -i plain.data --itrace", "no hardware trace"),
        ("script -i plain.data -F flags", "have no flags"),
        ("inject --strip -o out.data", "--itrace"),
        ("inject --symfs symfs -o out.data", "only copies"),
    ] {
        assert_has(&lab.refusal(arguments), message);
    }
    assert_has(
        &lab.remarks("report --no-itrace"),
        "hardware trace are not decoded",
    );
    assert_has(
        &lab.remarks("report --symfs symfs --itrace=i1us"),
        "once in 1000",
    );
    assert_eq!(script(&lab, "--itrace=i1s4 -F ip"), ["401008", "40100c"]);
}

#[test]
fn simpleperfs_trace_goes_through_inject_to_perf() {
    let Some(folder) = shared("corpus/coresight/perf-data").filter(|_| have(&["perf"])) else {
        return;
    };
    let lab = Lab::plain();
    std::fs::copy(
        folder.join("simpleperf-perf_etm.data"),
        lab.path("perf.data"),
    )
    .unwrap();
    assert_has(
        &lab.remarks("report"),
        "for want of the code of /data/local/tmp/etm_test_loop",
    );
    lab.run("inject --itrace=be -o out.data");
    let text = lab.perf("script -i out.data --show-mmap-events");
    assert_has(&text, "--xp /data/local/tmp/etm_test_loop");
    assert_has(&text, "tid 17235 ip 0x582b2b1000 code 5: missing code");
}

#[test]
fn decode_counts_the_references_packets_in_each_public_recording() {
    let Some(folder) = shared("corpus/coresight/perf-data") else {
        return;
    };
    let (lab, table) = (
        Lab::plain(),
        std::fs::read_to_string(folder.join("EXPECTED-aux.tsv")).unwrap(),
    );
    let mut expected: BTreeMap<&str, BTreeMap<_, u64>> = BTreeMap::new();
    for row in table.lines().skip(1) {
        let row: Vec<_> = row.split('\t').collect();
        let source = format!("cpu{}", row[2]);
        *expected
            .entry(row[0])
            .or_default()
            .entry(source)
            .or_default() += row[7].parse::<u64>().unwrap();
    }
    let decode = |file: &str| -> Value {
        std::fs::copy(folder.join(file), lab.path("perf.data")).unwrap();
        serde_json::from_str(&lab.text("decode perf.data --summary --json")).unwrap()
    };
    for (file, expected) in expected {
        let summary = decode(file);
        let count = |it: &Value| {
            let source = it["buffer"].as_str().unwrap().to_owned();
            (source, it["packets"].as_u64().unwrap())
        };
        assert_eq!(
            summary["sources"]
                .as_array()
                .unwrap()
                .iter()
                .map(count)
                .collect::<BTreeMap<_, _>>(),
            expected,
            "{file}"
        );
    }
    let summary = decode("simpleperf-perf_with_missing_aux_data.data");
    assert_has(
        &summary["warnings"].to_string(),
        "announced, but are not in the file",
    );
}

#[test]
fn thumb_instructions_are_stepped_through_by_their_sizes() {
    let lab = Lab::plain();
    // movs r0, #1; movw r1, #2; it eq; moveq r2, r3; b.n to the start.
    let halves = [0x2001_u16, 0xf240, 0x0102, 0xbf08, 0x461a, 0xe7f9];
    let image = Image {
        address: USER,
        code: halves.map(u16::to_le_bytes).concat(),
        functions: vec![("thumb".into(), USER + 1..USER + 12)],
        is_32_bit: true,
        is_x86: false,
    };
    // A 32-bit context, and a long address of the second instruction set.
    let start = [0x04, 0x81, 0x20, 0x9b, 0x00, 0x10, 0x40, 0x00];
    let mut builder = per_thread(&lab);
    builder.exec("demo").map("/bin/demo", &image);
    builder.trace(
        &[&Etm4Stream::default().sync().packet(&start).atoms("E").0],
        RAW,
    );
    builder.finish();
    assert_eq!(
        script(&lab, "--insn-trace -F ip,insnlen,disasm"),
        [
            "401000 ilen: 2 movs r0, #1",
            "401002 ilen: 4 movw r1, #2",
            "401006 ilen: 2 it eq",
            "401008 ilen: 2 moveq r2, r3",
            "40100a ilen: 2 b 0x401000",
        ]
    );
    assert_eq!(
        script(&lab, "--itrace=i2 -F ip,insn"),
        ["401002 insn: 40 f2 02 01", "401008 insn: 1a 46"]
    );
}

#[test]
fn a_cpu_that_is_traced_throughout_goes_on_in_its_thread() {
    let lab = Lab::plain();
    let [first, second] = [("a", "in_a"), ("b", "in_b")].map(|it| Program::pair(USER, it.0, it.1));
    let record = |unit: Unit| {
        let mut builder = two_processes(&lab, vec![unit], [&first, &second]);
        let visit = |stream: Etm4Stream, start| {
            first
                .round(stream.sync().trace_on(USER, 0, None).timestamp(start))
                .timestamp(start + 40)
        };
        builder
            .at(1000)
            .start()
            .at(2000)
            .trace(&[&visit(Etm4Stream::default(), 0).0], RAW);
        builder.at(4000).switch_to(8, 8);
        builder
            .at(6000)
            .trace(&[&visit(visit(Etm4Stream::default(), 800), 1600).0], RAW);
        builder.finish();
    };
    record(clocked_unit(0, 0));
    assert_eq!(
        calls(&lab, "comm,time"),
        [
            "first 0.000001100: in_a",
            "first 0.000003100: in_a",
            "second 0.000005100: in_b"
        ]
    );
    record(etm4_unit(0, TIMESTAMPS));
    assert_has(
        &lab.remarks("script --symfs symfs"),
        "in 1 of the trace's buffers, a CPU changed threads",
    );
}

#[test]
fn each_cpu_of_a_shared_buffer_starts_in_its_own_thread_and_program() {
    let lab = Lab::plain();
    let [old, new] =
        [("shell", "wait"), ("main", "leaf")].map(|it| Program::pair(USER, it.0, it.1));
    let mut builder = per_cpu(&lab, vec![etm4_unit(0, 0), etm4_unit(1, 0)]);
    builder.on(0, 7, 7).exec("sh").map("/bin/sh", &old.image);
    builder.at(10).exec("demo").map("/bin/demo", &new.image);
    builder
        .at(1000)
        .start()
        .on(1, 7, 8)
        .forked_from(7, 7)
        .start();
    let stream = new.visit(None).0;
    builder
        .at(2000)
        .on(0, 7, 7)
        .trace(&[&frames(&[(0x10, &stream), (0x12, &stream)])], FRAMED);
    // What takes the code's address, and the thread's ID, comes too late to matter.
    let mut data = Mmap::new(CpuMode::User, USER, 0x1000, 0, b"/data");
    (data.pid, data.tid, data.protection) = (7, 7, 1);
    builder
        .at(3000)
        .side(Side::Mmap(data))
        .on(1, 8, 8)
        .forked_from(1, 1);
    builder.finish();
    assert_eq!(
        calls(&lab, "pid,tid,cpu"),
        ["7/7 [000] leaf", "7/8 [001] leaf"]
    );
}

#[test]
fn a_child_is_named_by_the_program_that_it_had() {
    let lab = Lab::plain();
    let (old, new) = (
        Program::pair(USER, "shell", "wait"),
        Program::pair(2 * USER, "main", "leaf"),
    );
    let mut builder = per_cpu(&lab, vec![etm4_unit(0, CONTEXT_IDS)]);
    builder
        .on(0, 7, 7)
        .exec("sh")
        .map("/bin/sh", &old.image)
        .at(10)
        .start();
    builder
        .at(20)
        .on(0, 8, 8)
        .forked_from(7, 7)
        .at(30)
        .exec("demo")
        .map("/bin/demo", &new.image);
    let visits = [
        old.visit(Some(7)).0,
        old.visit(Some(8)).0,
        new.visit(Some(8)).0,
    ];
    builder.at(40).trace(&[&visits.concat()], RAW);
    builder.finish();
    let expected = ["sh 7 wait", "sh 8 wait", "demo 8 leaf"];
    assert_eq!(calls(&lab, "comm,tid"), expected);
    lab.run("inject --symfs symfs --itrace=c --strip -o calls.data");
    assert_eq!(
        lab.text("script --symfs symfs -i calls.data"),
        lab.text("script --symfs symfs --itrace=c")
    );

    std::fs::remove_file(lab.path("symfs/bin/demo")).unwrap();
    std::fs::remove_dir_all(lab.path(".debug")).unwrap();
    let remarks = lab.remarks("inject --symfs symfs --itrace=e -o gaps.data");
    assert!(
        remarks.contains("the code of /bin/demo") && !remarks.contains("old code"),
        "{remarks}"
    );
    assert_has(
        &lab.text("script -i gaps.data"),
        "tid 8 ip 0x802000 code 5: missing code",
    );
}
