//! perf decodes the recordings that other tests are judged by.

use corescope_perfdata::auxtrace::SpanFlags;
use corescope_testkit::traced::{
    Etm4Stream, Image, Rings, Setup, TraceBuilder, Traced, etm4_unit, frames, wrap_real_trace,
};
use corescope_testkit::{have, stdout_of, succeed};

const NOP: u32 = 0xd503_201f;
const RET: u32 = 0xd65f_03c0;
const CALL_NEXT_BUT_ONE: u32 = 0x9400_0002;
const USER: u64 = 0x40_1000;
const KERNEL: u64 = 0xffff_8000_0800_0000;

fn program(address: u64, [caller, callee]: [&str; 2]) -> Image {
    Image::a64(
        address,
        &[
            (caller, &[NOP, CALL_NEXT_BUT_ONE, RET]),
            (callee, &[NOP, RET]),
        ],
    )
}

/// The caller calls, and the callee returns.
fn run(address: u64, level: u8, context_id: Option<u32>) -> Etm4Stream {
    let start = Etm4Stream::default()
        .sync()
        .trace_on(address, level, context_id);
    start.atoms("EE").address(address + 8).atoms("E")
}

/// The branches with both ends known.
fn branches(traced: &Traced, fields: &str) -> Vec<String> {
    let output = succeed(traced.perf("script").args(["--itrace=b", "-F", fields]));
    let [text, errors] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    assert!(!errors.contains("CS ETM"), "{errors}");
    let words = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
    text.lines()
        .filter(|line| !line.contains("[unknown]"))
        .map(words)
        .collect()
}

#[test]
fn a_thread_in_each_version_framed_or_raw() {
    if !have(&["perf"]) {
        return;
    }
    for (version, raw) in [(0, false), (1, false), (1, true)] {
        let folder = tempfile::tempdir().unwrap();
        let setup = Setup {
            version,
            ..Setup::new(Rings::PerThread, vec![etm4_unit(0, 0)])
        };
        let mut builder = TraceBuilder::new(folder.path(), setup);
        builder
            .exec("demo")
            .map("/bin/demo", &program(USER, ["main", "leaf"]))
            .start();
        let stream = run(USER, 0, None).0;
        match raw {
            true => builder.trace(&[&stream], SpanFlags::CORESIGHT_RAW),
            false => builder.trace(&[&frames(&[(0x10, &stream)])], SpanFlags::empty()),
        };
        builder.exit();
        assert_eq!(
            branches(&builder.finish(), "comm,ip,sym,addr"),
            [
                "demo 401004 main => 40100c leaf",
                "demo 401010 leaf => 401008 main"
            ]
        );
    }
}

#[test]
fn cpus_that_share_a_sink_with_user_and_kernel_code() {
    if !have(&["perf"]) {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let units = vec![etm4_unit(0, 0x840), etm4_unit(1, 0x840)];
    let mut builder = TraceBuilder::new(folder.path(), Setup::new(Rings::PerCpu, units));
    builder.map_kernel(&program(KERNEL, ["vectors", "handler"]));
    builder
        .on(0, 7, 7)
        .exec("demo")
        .map("/bin/demo", &program(USER, ["main", "leaf"]));
    builder.at(10).hardware_id(0x10, None).start();
    builder
        .on(1, 7, 8)
        .forked_from(7, 7)
        .on(1, 0, 0)
        .switch_to(7, 8);
    builder.hardware_id(0x12, None).start();
    // The idle packets keep the two timestamps out of one frame, where perf would miss one.
    let (first, second) = (
        run(USER, 0, Some(7)).settle(100, USER).0,
        run(KERNEL, 1, Some(8)).sync().sync().settle(200, KERNEL).0,
    );
    // Pieces of each length put a change of ID at every place in a frame.
    let mut pieces: Vec<(u8, &[u8])> = Vec::new();
    let mut rest = [(0x10, &first[..]), (0x12, &second[..])];
    for length in 1..15 {
        for (id, bytes) in &mut rest {
            pieces.push((*id, bytes.split_off(..length.min(bytes.len())).unwrap()));
        }
    }
    builder
        .at(300)
        .trace(&[&frames(&pieces)], SpanFlags::empty())
        .at(400)
        .exit();
    assert_eq!(
        branches(&builder.finish(), "tid,cpu,ip,sym,addr"),
        [
            "7 [000] 401004 main => 40100c leaf",
            "7 [000] 401010 leaf => 401008 main",
            "7 [000] 401008 main => 401000 main",
            "8 [001] ffff800008000004 vectors => ffff80000800000c handler",
            "8 [001] ffff800008000010 handler => ffff800008000008 vectors",
        ]
    );
}

#[test]
fn the_real_trace_gives_all_its_instructions() {
    const INSTRUCTIONS: usize = 7_581_461;
    let folder = tempfile::tempdir().unwrap();
    let Some(traced) = wrap_real_trace(folder.path(), 2).filter(|_| have(&["perf"])) else {
        return;
    };
    let samples = stdout_of(
        traced
            .perf("script")
            .args(["--itrace=i1000i", "-F", "ip,sym"]),
    );
    assert_eq!(samples.matches(" f_").count(), 2 * INSTRUCTIONS / 1000);
    succeed(
        traced
            .perf("inject")
            .args(["--itrace=i1000il", "--strip", "-o", "plain.data"]),
    );
    let plain = Traced {
        data: folder.path().join("plain.data"),
        ..traced
    };
    let stacks = stdout_of(plain.perf("script").args(["-F", "brstacksym"]));
    assert!(stacks.lines().filter(|line| line.contains(" f_")).count() > 15_000);
}
