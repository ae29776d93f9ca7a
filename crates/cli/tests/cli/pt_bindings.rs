//! Which instruction each Intel PT packet binds to, against libipt.

use std::fs;

use corescope_perfdata::auxtrace::{IntelPt, SpanFlags};
use corescope_testkit::have;
use corescope_testkit::pt::{self, Libipt, Mapping, PtPackets, RandomTrace, Settings};
use corescope_testkit::traced::{Image, Rings, TraceBuilder};

use crate::lab::Lab;
use crate::traced_program::script;

const START: u64 = 0x40_1000;
const TSC: u64 = 20_000_000_000;
/// In the config of `intel_pt`.
const BRANCHES: u64 = 1 << 13;

/// The address of each instruction, and the gaps other than overflows.
fn decoded(lab: &Lab, trace: &RandomTrace) -> (Vec<u64>, Vec<String>) {
    fs::write(lab.path("pt.bin"), &trace.bytes).unwrap();
    let text = lab.text("decode pt.bin --protocol pt --image code.bin@0x1000 --ranges");
    let (events, ranges): (Vec<_>, Vec<_>) = text.lines().partition(|it| it.starts_with('#'));
    let instructions = |line: &str| {
        let words: Vec<_> = line.split(' ').collect();
        let start = u64::from_str_radix(&words[2][2..], 16).unwrap();
        let first = trace.addresses.binary_search(&start).unwrap();
        &trace.addresses[first..][..words[4].parse().unwrap()]
    };
    let gaps = events
        .iter()
        .filter(|it| it.contains("gap") && !it.contains("overflow"));
    let path = ranges.into_iter().flat_map(instructions);
    (
        path.copied().collect(),
        gaps.map(|it| it.to_string()).collect(),
    )
}

#[track_caller]
fn assert_same_path(what: &str, found: &[u64], truth: &[u64]) {
    let same = found.iter().zip(truth).take_while(|(a, b)| a == b).count();
    let around = |path: &[u64]| path[same.saturating_sub(4)..path.len().min(same + 4)].to_vec();
    assert!(
        found == truth,
        "{what}: {:x?} for {:x?} at {same}",
        around(found),
        around(truth)
    );
}

/// `PROPTEST_RNG_SEED` picks other streams.
#[test]
fn random_streams_give_libipts_path() {
    let lab = Lab::plain();
    let Some(libipt) = Libipt::new(lab.folder()) else {
        return;
    };
    let first: u64 = std::env::var("PROPTEST_RNG_SEED").map_or(0, |it| it.parse().unwrap());
    for seed in (0..100).map(|it| first.wrapping_mul(100).wrapping_add(it)) {
        let [old, new] = [false, true].map(|it| RandomTrace::new(seed, it));
        fs::write(lab.path("code.bin"), &old.code).unwrap();
        let code = Mapping {
            start: RandomTrace::START,
            size: old.code.len() as u64,
            offset: 0,
            path: lab.path("code.bin"),
        };
        let theirs = libipt.path(&old.bytes, &[code]);
        assert_same_path(&format!("libipt, seed {seed}"), &theirs, &old.path);
        for (packets, trace) in [("old", old), ("new", new)] {
            let (path, gaps) = decoded(&lab, &trace);
            assert!(gaps.is_empty(), "seed {seed}, {packets} packets: {gaps:?}");
            assert_same_path(
                &format!("seed {seed}, {packets} packets"),
                &path,
                &trace.path,
            );
        }
    }
}

/// A recording of `code`, with `filter` as its address filter and without the bits `off` in its config.
fn recording(
    code: &[u8],
    filter: impl Fn(u64) -> String,
    off: u64,
    write: impl Fn(&mut PtPackets) -> &mut PtPackets,
) -> Lab {
    let image = Image {
        address: START,
        code: code.into(),
        functions: vec![("work".into(), START..START + code.len() as u64)],
        is_x86: true,
        ..Image::default()
    };
    let (pages, offset) = image.mapping();
    let mut setup = pt::setup(Rings::PerCpu, &Settings::default(), false);
    let tracer = setup.tracer.as_mut().unwrap();
    let info = IntelPt::parse(&tracer.info).unwrap();
    tracer.info = info.to_info(filter(offset + START - pages.start).as_bytes());
    tracer.config &= !off;
    let (lab, mut packets, time) = (Lab::plain(), PtPackets::default(), pt::clock().time_at(TSC));
    write(packets.psb().tsc(TSC).psb_end().mode(64));
    let mut builder = TraceBuilder::new(lab.folder(), setup);
    builder
        .at(time - 1000)
        .exec("work")
        .map("/bin/work", &image)
        .start();
    builder.at(time + 1_000_000).referring_to(TSC + 2_000_000);
    builder.trace(&[&packets.bytes], SpanFlags::empty()).exit();
    builder.finish();
    lab
}

fn unfiltered(code: &[u8], write: impl Fn(&mut PtPackets) -> &mut PtPackets) -> Lab {
    recording(code, |_| String::new(), 0, write)
}

#[track_caller]
fn assert_as_perf(lab: &Lab, arguments: &str, expected: &[&str]) {
    assert_eq!(script(lab, arguments), expected);
    if have(&["perf"]) {
        let arguments = format!("script --symfs symfs {arguments}");
        assert_eq!(lab.text(&arguments), lab.perf(&arguments));
    }
}

#[test]
fn the_recordings_filter_tells_which_direct_branch_left_it() {
    // jmp on; on: call further; nop; further: nop; syscall
    let code = [0xeb, 0x00, 0xe8, 1, 0, 0, 0, 0x90, 0x90, 0x0f, 0x05];
    for (size, path) in [
        (2, &["401000"][..]),
        (7, &["401000", "401002"]),
        (11, &["401000", "401002", "401008", "401009"]),
    ] {
        let filter = |offset| format!("filter {offset:#x}/{size:#x}@/bin/work");
        let lab = recording(&code, filter, 0, |it| it.enable(START).disable(None));
        assert_as_perf(&lab, "--itrace=i1ie -F ip", path);
        let summary = lab.text("decode perf.data --symfs symfs --json");
        let summary: serde_json::Value = serde_json::from_str(&summary).unwrap();
        assert_eq!(summary["sources"][0]["instructions"], path.len());
    }
}

/// This is how a kernel with page-table isolation returns to user space that is not traced.
#[test]
fn a_mov_to_cr3_that_gave_a_pip_did_not_end_the_trace() {
    // mov %rax,%cr3; nop; sysretq
    let code = [0x0f, 0x22, 0xd8, 0x90, 0x48, 0x0f, 0x07];
    let lab = unfiltered(&code, |it| {
        it.enable(START).pip(0x5000, false).disable(None)
    });
    assert_as_perf(&lab, "--itrace=i1ie -F ip", &["401000", "401003", "401004"]);
}

#[test]
fn events_keep_their_addresses_while_tracing_is_off() {
    // ptwrite %eax; nop; ptwrite %eax; hlt
    let code = [0xf3, 0x0f, 0xae, 0xe0, 0x90, 0xf3, 0x0f, 0xae, 0xe0, 0xf4];
    for off in [0, BRANCHES] {
        let lab = recording(
            &code,
            |_| String::new(),
            off,
            |it| {
                it.ptwrite(1, 4, true)
                    .fup(START)
                    .ptwrite(2, 4, true)
                    .fup(START + 5);
                it.halt(true).fup(START + 9)
            },
        );
        assert_eq!(
            script(&lab, "--itrace=i1ibwpe -F event,ip")[1..],
            ["ptwrite: 401000", "ptwrite: 401005", "exstop: 401009"]
        );
    }
}

#[test]
fn a_ptwrite_without_a_fup_gets_its_address_from_the_code() {
    // again: nop; ptwrite %eax; jmp again
    let code = [0x90, 0xf3, 0x0f, 0xae, 0xe0, 0xeb, 0xf9];
    let lab = unfiltered(&code, |it| {
        it.enable(START).ptwrite(1, 4, false).ptwrite(2, 4, false)
    });
    assert_eq!(script(&lab, "--itrace=w -F ip"), ["401001", "401001"]);
    assert_eq!(
        script(&lab, "--itrace=i1ie -F ip"),
        ["401000", "401001", "401005", "401000", "401001"]
    );
}

#[test]
fn the_last_branch_is_listed_however_the_path_ends() {
    // jz next; next: jmp *%rax; ret; (bad)
    let code = [0x74, 0x00, 0xff, 0xe0, 0xc3, 0x06];
    type Write = fn(&mut PtPackets) -> &mut PtPackets;
    let endings: [(Write, &str); 7] = [
        (|it| it, "401000 => 401002"),
        (|it| it.overflow(), "401000 => 401002"),
        (
            |it| it.tip(START + 4).put(&[0x19], 0, 3),
            "401002 => 401004",
        ),
        (|it| it.tip(START + 5).tnt(&[true]), "401002 => 401005"),
        // A deferred `TIP` is cut off, a `TIP` has no address, and the call of a return was not seen.
        (|it| it.tnt(&[true]), "401002 => 0"),
        (|it| it.put(&[0x0d], 0, 0), "401002 => 0"),
        (|it| it.tip(START + 4).tnt(&[true]), "401004 => 0"),
    ];
    for (write, last) in endings {
        let lab = unfiltered(&code, |it| write(it.enable(START).tnt(&[true])));
        assert_eq!(script(&lab, "--itrace=b -F ip,addr").last().unwrap(), last);
    }
}
