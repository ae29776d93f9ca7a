//! Intel PT of single-stepped programs in a perf.data, against their true paths and against perf.

use std::fs;
use std::process::Command;
use std::sync::LazyLock;

use corescope_perfdata::auxtrace::SpanFlags;
use corescope_profile::Span;
use corescope_testkit::pt::{self, Build, Kernel, Settings, Stream, Walk};
use corescope_testkit::traced::{Rings, TraceBuilder};
use corescope_testkit::{Guest, have, stdout_of};
use serde_json::Value;
use tempfile::TempDir;

use crate::lab::Lab;
use crate::support::*;

const CODE: &str = "--symfs symfs --vmlinux vmlinux";
const BRANCHES: &str = "--itrace=b --ns -F comm,tid,cpu,time,flags,ip,addr";

struct Programs {
    kernel: Kernel,
    static_: Walk,
    dynamic: Walk,
    narrow: Option<Walk>,
    _folder: TempDir,
}

static PROGRAMS: LazyLock<Option<Programs>> = LazyLock::new(|| {
    let folder = have(&["perf"]).then(TempDir::new)?.unwrap();
    let kernel = Kernel::new(folder.path());
    let walk = |build| Some(kernel.serve(&Walk::of_winding(folder.path(), build, 1)?, 2003));
    Some(Programs {
        static_: walk(Build::Static)?,
        dynamic: walk(Build::Dynamic)?,
        narrow: walk(Build::Narrow),
        kernel,
        _folder: folder,
    })
});

fn with_kernel() -> Settings {
    Settings {
        filter: Settings::ALL,
        psb_period: 2048,
        ..Settings::default()
    }
}

impl Programs {
    /// Several `walks` take turns.
    fn record(&self, rings: Rings, walks: &[Walk], settings: &Settings) -> (Lab, Stream) {
        let shared = (walks.len() > 1).then(|| Kernel::share(walks));
        let (lab, stream) = (
            Lab::plain(),
            pt::trace(shared.as_ref().unwrap_or(&walks[0]), settings),
        );
        pt::record(
            lab.folder(),
            pt::setup(rings, settings, false),
            &self.kernel,
            walks,
            &stream,
            // perf neither joins a packet nor times cycles across buffers.
            1 << 20,
        );
        (lab, stream)
    }

    fn of(&self, walk: &Walk, settings: &Settings) -> (Lab, Stream) {
        self.record(Rings::PerCpu, std::slice::from_ref(walk), settings)
    }
}

#[track_caller]
fn assert_as_perf(lab: &Lab, arguments: &str) -> String {
    let arguments = format!("script {CODE} {arguments}");
    let theirs = lab.perf(&arguments);
    assert!(
        theirs.lines().count() > 5 && !theirs.contains("error"),
        "{theirs:.2000}"
    );
    assert_same_lines(&lab.text(&arguments), &theirs);
    theirs
}

#[track_caller]
fn assert_true_path(lab: &Lab, stream: &Stream) {
    let truth: String = stream
        .path
        .iter()
        .map(|it| format!(" {:16x}\n", it.0))
        .collect();
    for threads in [1, 3] {
        assert_same_lines(
            &lab.text(&format!(
                "script {CODE} --itrace=i1ie -F ip --threads {threads}"
            )),
            &truth,
        );
    }
}

#[test]
fn the_path_is_the_stepped_one_and_the_branches_and_their_times_are_perfs() {
    let Some(programs) = &*PROGRAMS else { return };
    let variants = [
        Settings::default(),
        with_kernel(),
        Settings {
            counts_cycles: true,
            ..with_kernel()
        },
        Settings {
            counts_cycles: true,
            mtc_period: Some(9),
            ..Settings::default()
        },
        Settings {
            mtc_period: None,
            compresses_returns: false,
            ..with_kernel()
        },
        Settings {
            mtc_period: None,
            defers_tips: true,
            most_choices: 47,
            ..Settings::default()
        },
        Settings {
            transaction_period: Some(311),
            ..with_kernel()
        },
    ];
    for walk in [&programs.static_, &programs.dynamic]
        .into_iter()
        .chain(&programs.narrow)
    {
        for settings in &variants {
            println!("{:?}: {settings:?}", walk.mappings[0].path);
            let (lab, stream) = programs.of(walk, settings);
            assert_true_path(&lab, &stream);
            assert_as_perf(&lab, BRANCHES);
        }
    }
}

#[test]
fn so_they_are_with_an_address_filter_and_with_overflows() {
    let Some(programs) = &*PROGRAMS else { return };
    let program = &programs.dynamic.mappings[0];
    let variants = [
        Settings {
            filter: program.start..program.start + program.size,
            ..Settings::default()
        },
        Settings {
            overflow_period: Some(4999),
            ..Settings::default()
        },
    ];
    for settings in variants {
        assert_as_perf(&programs.of(&programs.dynamic, &settings).0, BRANCHES);
    }
}

#[test]
fn where_the_buffers_end_changes_nothing() {
    let Some(programs) = &*PROGRAMS else { return };
    let settings = Settings {
        counts_cycles: true,
        ..with_kernel()
    };
    let (lab, stream) = programs.of(&programs.dynamic, &settings);
    let script = format!("script {CODE} {BRANCHES}");
    let (whole, walks) = (lab.text(&script), std::slice::from_ref(&programs.dynamic));
    let setup = pt::setup(Rings::PerCpu, &settings, false);
    pt::record(lab.folder(), setup, &programs.kernel, walks, &stream, 333);
    assert_same_lines(&lab.text(&script), &whole);
}

#[test]
fn a_thread_without_times_reads_as_in_perf() {
    let Some(programs) = &*PROGRAMS else { return };
    let (lab, stream) = programs.record(
        Rings::PerThread,
        std::slice::from_ref(&programs.dynamic),
        &Settings::default(),
    );
    assert_true_path(&lab, &stream);
    assert_as_perf(
        &lab,
        "--itrace=b -F comm,tid,period,event,flags,ip,addr,dso",
    );
}

#[test]
fn sampled_instructions_and_injected_samples_are_perfs() {
    let Some(programs) = &*PROGRAMS else { return };
    let (lab, _) = programs.of(&programs.static_, &Settings::default());
    assert_as_perf(
        &lab,
        "--itrace=i7i --ns -F time,period,event,ip,insn,insnlen",
    );
    lab.perf("inject -i perf.data --itrace=i100il --strip -o theirs.data");
    lab.run("inject --symfs symfs --itrace=i100il --strip -o ours.data");
    let read = |file: &str| {
        lab.perf(&format!(
            "script --ns -F comm,pid,time,period,event,ip,sym,brstack -i {file}"
        ))
    };
    // perf calls every branch predicted, which no trace tells.
    assert_same_lines(
        &read("ours.data"),
        &read("theirs.data").replace("/P/", "/-/"),
    );
}

#[test]
fn a_period_of_time_spreads_samples_over_the_time() {
    let Some(programs) = &*PROGRAMS else { return };
    let (lab, stream) = programs.of(&programs.dynamic, &with_kernel());
    let text = lab.text(&format!("script {CODE} --itrace=i2us -F period"));
    let periods: Vec<f64> = text.lines().map(|it| it.trim().parse().unwrap()).collect();
    // The TSC ticks twice in a nanosecond.
    assert_near(
        periods.len() as f64,
        (stream.during.end - stream.during.start) as f64 / 4000.0,
        2.0,
    );
    assert_near(periods.iter().sum(), stream.path.len() as f64, 2000.0);
}

#[test]
fn processes_are_followed_through_context_switches() {
    let Some(programs) = &*PROGRAMS else { return };
    let walks: Vec<_> = [&programs.static_, &programs.dynamic]
        .into_iter()
        .cloned()
        .collect();
    for settings in [Settings::default(), with_kernel()] {
        let (lab, stream) = programs.record(Rings::PerCpu, &walks, &settings);
        assert!(stream.switches.len() > 50);
        assert_true_path(&lab, &stream);
        // In the kernel, perf misses a switch now and then.
        if settings.filter == Settings::USER {
            assert_as_perf(&lab, BRANCHES);
        }
        let mut owner = "100";
        for line in lab
            .text(&format!("script {CODE} --itrace=i1i -F tid,ip,sym"))
            .lines()
        {
            let words: Vec<_> = line.split_whitespace().collect();
            owner = match (words[1].len(), words[1], owner) {
                (..=6, ..) => "100",
                (..=12, ..) => "101",
                (_, "ffffffff81000060", "100") => "101",
                (_, "ffffffff81000060", _) => "100",
                _ => owner,
            };
            assert_eq!(words[0], owner, "{line}");
        }
        assert_stacks_of_probe(&lab, "winding100");
        let summary: Value =
            serde_json::from_str(&lab.text(&format!("decode perf.data {CODE} --json"))).unwrap();
        assert_eq!(summary["sources"][0]["instructions"], stream.path.len());
    }
}

#[track_caller]
fn assert_stacks_of_probe(lab: &Lab, process: &str) {
    let folded = lab.folded(&format!("{CODE} --no-inline --itrace=i1ig"));
    let is_of_probe = |it: &&String| it.starts_with(process) && it.ends_with(";probe");
    let stacks: Vec<_> = folded.0.keys().filter(is_of_probe).collect();
    assert!(
        stacks.len() == 1 && stacks[0].ends_with("start_call_main;main;after_turn;probe"),
        "{stacks:?}"
    );
}

/// As janestreet/magic-trace #318 asks.
#[test]
fn stacks_stay_right_across_tail_calls_longjmp_and_signals() {
    let Some(programs) = &*PROGRAMS else { return };
    for settings in [Settings::default(), with_kernel()] {
        let (lab, _) = programs.of(&programs.static_, &settings);
        assert_stacks_of_probe(&lab, "winding100");
        let folded = lab.folded(&format!("{CODE} --no-inline --itrace=i1ig"));
        assert!(
            folded.weight("main;tail_callee") > 0 && folded.weight("tail_caller;tail_callee") == 0
        );
        assert!(folded.weight("main;fault;on_signal;tail_callee") > 0);
        assert!(
            folded.weight(&["recurse"; 101].join(";")) > 0
                && folded.weight(&["recurse"; 102].join(";")) == 0
        );
        let calls = lab.text(&format!(
            "script {CODE} --call-trace -F-comm,-tid,-cpu,-time,-dso"
        ));
        let probes: Vec<_> = calls.lines().filter(|it| it.trim() == "probe").collect();
        assert_eq!(probes, [probes[0]; 6]);
    }
}

#[test]
fn and_across_overflows() {
    let Some(programs) = &*PROGRAMS else { return };
    let settings = Settings {
        overflow_period: Some(3001),
        ..Settings::default()
    };
    let (lab, _) = programs.of(&programs.static_, &settings);
    assert_stacks_of_probe(&lab, "winding100");
    assert_has(
        &lab.remarks(&format!("report --stdio {CODE}")),
        "gaps: trace overflow",
    );
}

/// As intel/libipt #64 asks.
#[test]
fn each_gap_of_a_withheld_library_has_its_offset_address_and_file() {
    let Some(programs) = &*PROGRAMS else { return };
    let (lab, _) = programs.of(&programs.dynamic, &Settings::default());
    let libc = programs
        .dynamic
        .mappings
        .iter()
        .find(|it| it.path.ends_with("libc.so.6"))
        .unwrap();
    fs::remove_file(lab.path(&format!("symfs{}", libc.path.display()))).unwrap();
    let output = lab.run("script --symfs symfs --itrace=e");
    let errors = String::from_utf8_lossy(&output.stdout);
    let first = errors.lines().next().unwrap();
    assert!(
        first.contains(" ip 0x7ff")
            && first.contains("missing code, at offset 0x")
            && first.ends_with("libc.so.6)"),
        "{first}"
    );
    let summary: Value =
        serde_json::from_str(&lab.text("decode perf.data --symfs symfs --json")).unwrap();
    assert_eq!(summary["sources"][0]["gaps"], errors.lines().count());
    assert_has(
        &stderr(&output),
        &format!(
            "{} bytes of trace were skipped",
            summary["sources"][0]["skipped_bytes"]
        ),
    );
}

#[test]
fn overlapping_snapshots_tell_each_instruction_once() {
    let Some(programs) = &*PROGRAMS else { return };
    let (lab, settings) = (
        Lab::plain(),
        Settings {
            psb_period: 1000,
            ..Settings::default()
        },
    );
    let stream = pt::trace(&programs.static_, &settings);
    let mut builder = TraceBuilder::new(lab.folder(), pt::setup(Rings::PerThread, &settings, true));
    builder
        .map_kernel(&programs.kernel.image)
        .exec("winding")
        .map_file(&programs.static_.mappings[0]);
    let size = stream.bytes.len();
    for part in [0..size / 2 + 3, size / 5..size * 3 / 4, size / 3..size] {
        builder
            .trace(&[&stream.bytes[part]], SpanFlags::OVERWRITE)
            .move_head(4096);
    }
    builder.finish();
    assert_true_path(&lab, &stream);
}

#[test]
fn a_bare_stream_is_decoded_with_the_images_that_are_named() {
    let Some(programs) = &*PROGRAMS else { return };
    let (lab, walk) = (Lab::plain(), &programs.dynamic);
    let stream = pt::trace(walk, &with_kernel());
    fs::write(lab.path("a stream"), stream.bytes.repeat(40)).unwrap();
    let image =
        |it: &pt::Mapping| format!("--image {}@{:#X}", it.path.display(), it.start - it.offset);
    let images: Vec<_> = walk.mappings.iter().map(image).collect();
    let run = |rest: &str| {
        stdout_of(&mut lab.shell(&format!(
            "$0 decode 'a stream' --protocol PT {} {rest}",
            images.join(" ")
        )))
    };
    let summary: Value = serde_json::from_str(&run("--summary --json")).unwrap();
    let source = &summary["sources"][0];
    assert_eq!(
        (&source["protocol"], &source["gaps"]),
        (&"pt".into(), &0.into())
    );
    assert_eq!(source["instructions"], 40 * stream.path.len());
    assert_eq!(
        run("--ranges --threads 1 | cksum"),
        run("--ranges --threads 3 | cksum")
    );

    let stream = pt::trace(&programs.static_, &Settings::default());
    fs::write(lab.path("stream"), &stream.bytes).unwrap();
    let program = programs.static_.mappings[0].path.display();
    let text = stdout_of(&mut lab.shell(&format!(
        "$0 decode - --protocol pt --image {program} <stream"
    )));
    assert_has(&text, &format!(" {} ", stream.path.len()));
    assert_has(
        &lab.remarks("decode stream --protocol pt"),
        "name it with --image",
    );
    for (arguments, hint) in [
        ("--protocol pt --image stream", "FILE@0x400000"),
        ("--protocol pt --image stream@400000", "with 0x"),
        (
            "--protocol pt --image absent",
            "cannot use the image absent",
        ),
        ("--protocol spe --image stream", "drop --image"),
        ("--image stream", "--protocol"),
        ("--summary", "--protocol"),
    ] {
        assert_has(&lab.refusal(&format!("decode stream {arguments}")), hint);
    }
}

#[test]
fn each_instruction_is_objdumps() {
    let Some(programs) = PROGRAMS.as_ref().filter(|_| have(&["objdump"])) else {
        return;
    };
    let (lab, stream) = programs.of(&programs.static_, &Settings::default());
    let listing = stdout_of(
        Command::new("objdump")
            .args(["-d", "-w"])
            .arg(&programs.static_.mappings[0].path),
    );
    fn row(line: &str) -> Option<(&str, (&str, &str))> {
        let (address, rest) = line.trim().split_once(":\t")?;
        Some((address, rest.split_once('\t')?))
    }
    let theirs: std::collections::HashMap<_, _> = listing.lines().filter_map(row).collect();
    let text = lab.text("script --symfs symfs --insn-trace -F ip,insn,disasm");
    assert_eq!(text.lines().count(), stream.path.len());
    let mut spelt_alike = 0;
    for line in text.lines() {
        let (address, rest) = line.trim().split_once(" insn: ").unwrap();
        let ((bytes, assembly), theirs) = (rest.split_once("\t\t").unwrap(), theirs[address]);
        assert_eq!(bytes, theirs.0.trim());
        spelt_alike +=
            usize::from(assembly.split_whitespace().next() == theirs.1.split_whitespace().next());
    }
    assert!(
        spelt_alike > stream.path.len() * 99 / 100,
        "{spelt_alike} of {}",
        stream.path.len()
    );
}

#[test]
fn the_timeline_has_the_calls() {
    let Some(programs) = &*PROGRAMS else { return };
    // Without `MTC` packets and further `PSB`s, the trace has one timestamp.
    let untimed = Settings {
        mtc_period: None,
        psb_period: usize::MAX,
        ..Settings::default()
    };
    let rows = [Settings::default(), untimed].map(|settings| {
        let (lab, _) = programs.of(&programs.static_, &settings);
        let spans = crate::itrace_stacks::timeline(&lab).spans;
        let name = |span: &Span| spans.names[span.name as usize].to_string();
        let calls = |wanted: &str| Vec::from_iter(spans.all.iter().filter(|it| name(it) == wanted));
        let (probes, main, nested) = (calls("probe"), calls("main")[0], calls("recurse"));
        assert_eq!((probes.len(), nested.len()), (6, 101));
        for probe in probes {
            assert!(probe.row == main.row + 2 && main.start < probe.start && probe.end < main.end);
        }
        assert!(nested.windows(2).all(|it| it[1].row == it[0].row + 1));
        lab.run("export --format html --symfs symfs -o page.html");

        let rows = Vec::from_iter(spans.all.iter().map(|it| (name(it), it.row)));
        crate::itrace_stacks::assert_exported_depths(&lab, &rows);
        rows
    });
    assert!(rows[0] == rows[1]);
}

#[test]
fn letters_for_other_hardware_are_refused() {
    let Some(programs) = &*PROGRAMS else { return };
    let (lab, _) = programs.of(&programs.static_, &Settings::default());
    assert_has(
        &lab.refusal("script --itrace=M"),
        "Intel PT has nothing for 'M'",
    );
    assert_has(
        &lab.refusal("decode perf.data --protocol pt"),
        "drop --protocol",
    );
}

#[test]
fn the_arm64_build_injects_the_same_bytes() {
    let Some((mut guest, programs)) = Guest::new().zip(PROGRAMS.as_ref()) else {
        return;
    };
    let (lab, _) = programs.of(
        &programs.static_,
        &Settings {
            counts_cycles: true,
            ..with_kernel()
        },
    );
    let program = &programs.static_.mappings[0].path;
    let commands = "corescope inject -i $input --symfs symfs --vmlinux $kernel --itrace=i100ibl --strip | md5sum
        corescope script -i $input --symfs symfs --vmlinux $kernel --insn-trace | md5sum";
    let stored = format!("symfs{}", program.display());
    guest
        .add(&lab.path("perf.data"), "pt.data")
        .add(program, "winding")
        .add(&lab.path("vmlinux"), "vmlinux");
    guest.step(
        "sums",
        &format!("mkdir -p $(dirname {stored}); cp /files/winding {stored}; cp /files/vmlinux symfs; input=/files/pt.data; kernel=symfs/vmlinux; {commands}; rm -r symfs"),
    );
    let on_host = stdout_of(&mut lab.shell(&format!(
        "corescope() {{ $0 \"$@\"; }}; input=perf.data; kernel=symfs/vmlinux; {commands}"
    )));
    assert!(!on_host.contains(&stdout_of(&mut lab.shell("md5sum </dev/null"))));
    assert_eq!(guest.run().succeeded("sums").stdout, on_host);
}
