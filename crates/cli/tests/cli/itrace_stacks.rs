//! The stacks that are rebuilt from a trace.

use corescope_perfdata::Reader;
use corescope_profile::{Filters, ProfileOptions, Purpose, Recording, Scope, Timeline};
use corescope_symbols::SearchPaths;
use corescope_testkit::traced::{Etm4Stream, Rings, Setup, TraceBuilder, etm4_unit};
use serde_json::{Value, json};

use crate::consumers::Consumers;
use crate::lab::Lab;
use crate::support::*;
use crate::traced_program::*;

const SOURCE: &str = "
    main: bl tail; bl setjmp; cbz main+4; bl outer; bl probe; bl waiter; bl deep; bl probe; ret
    probe: nop; ret
    tail: nop; b target
    target: bl probe; ret
    setjmp: ret
    outer: bl inner
    inner: bl probe; bl longjmp
    longjmp: br
    waiter: svc; bl probe; ret
    handler: bl probe; ret
    trampoline: svc
    deep: bl deeper; bl probe; ret
    deeper: bl lost; nop; bl probe; ret
    lost: nop; ret";

const PATH: &str = "
    on:main E E E E target+1 E main+1
    E E main+2 N E E E E inner+1 E E main+2 E E E main+5
    E svc:waiter+1 on:handler E E handler+1 E trampoline svc:trampoline+1 on:waiter+1 E E waiter+2 E main+6
    E E E overflow on:deeper+2 E E deeper+3 E deep+1 E E deep+2 E main+7 E E main+8";

/// Of each time that `probe` is entered, outermost first.
fn stacks_at_probe(lab: &Lab, arguments: &str) -> Vec<String> {
    let lines = script(lab, &format!("-F ip,sym,symoff {arguments}")).join("\n");
    let stacks = lines.split("\n\n").map(str::trim).filter(|it| {
        it.lines()
            .next()
            .is_some_and(|it| it.ends_with("probe+0x0"))
    });
    let name = |line: &str| line.split([' ', '+']).nth(1).unwrap().to_owned();
    stacks
        .map(|stack| stack.lines().rev().map(name).collect::<Vec<_>>().join(";"))
        .collect()
}

#[test]
fn stacks_survive_tail_calls_longjmp_signals_and_overflow() {
    let lab = Lab::plain();
    Program::new(USER, SOURCE).record(&lab, PATH);
    let expected = [
        "main;target;probe",
        "main;outer;inner;probe",
        "main;probe",
        "main;waiter;handler;probe",
        "main;waiter;probe",
        // Nothing shows yet that the calls from before the overflow are still open.
        "deeper;probe",
        "main;deep;probe",
        "main;probe",
    ];
    assert_eq!(stacks_at_probe(&lab, "--itrace=i1g"), expected);
    lab.run("inject --symfs symfs --itrace=i1g --strip -o stacks.data");
    assert_eq!(stacks_at_probe(&lab, "-i stacks.data"), expected);
    assert_eq!(
        stacks_at_probe(&lab, "--itrace=i1g2")[0],
        "[truncated];target;probe"
    );
    assert_has(
        &lab.remarks("report --symfs symfs"),
        "a gap: trace overflow",
    );
    let folded = lab.text("export --format folded --symfs symfs --itrace=i1g");
    assert_has(&folded, "demo;main;outer;inner;probe 2\n");
}

#[test]
fn calls_are_indented_by_their_depth() {
    let lab = Lab::plain();
    let program = Program::new(USER, SOURCE);
    program.record(&lab, "on:main E E E E target+1 E main+1 E E main+2 N");
    let lines = |flag: &str| lab.text(&format!("script --symfs symfs {flag} -F -comm,-tid,-dso"));
    assert_eq!(
        lines("--call-trace"),
        "    tail\n        probe\n    setjmp\n"
    );
    let text = lines("--call-ret-trace");
    let rows: Vec<_> = text
        .lines()
        .map(|line| (line[..24].trim(), &line[24..]))
        .collect();
    assert_eq!(
        rows,
        [
            ("tr strt", "main"),
            ("call", "    tail"),
            ("call", "        probe"),
            ("return", "        probe"),
            ("return", "    target"),
            ("call", "    setjmp"),
            ("return", "    setjmp"),
        ]
    );
    assert_has(
        &lab.text("script --symfs symfs --call-trace"),
        "demo   100 (/bin/demo   ",
    );
}

#[test]
fn stacks_lead_through_the_kernel() {
    let lab = Lab::plain();
    let user = Program::new(USER, "main: bl waiter; bl waiter\nwaiter: svc; nop; ret");
    let kernel = Program::new(KERNEL, "vectors: bl probe; eret\nprobe: nop; ret");
    let to_level = |stream: Etm4Stream, level: u8, address| {
        stream.packet(&[0x81, 0x30 | level]).address(address)
    };
    let visit = |stream, number, resume| {
        let stream = to_level(exception(stream, number, resume), 1, KERNEL);
        let stream = stream
            .atoms("EE")
            .address(kernel.at("vectors+1"))
            .atoms("E");
        to_level(stream.packet(&[0x07]), 0, resume)
    };
    let stream = visit(user.path("on:main E"), CALL_EXCEPTION, user.at("waiter+1"));
    // The interrupt comes between a return and its target.
    let stream = visit(
        stream.atoms("E").address(user.at("main+1")),
        INTERRUPT,
        user.at("main+1"),
    );
    let mut builder = per_thread(&lab);
    builder
        .map_kernel(&kernel.image)
        .exec("demo")
        .map("/bin/demo", &user.image);
    builder.start().trace(&[&stream.atoms("E").0], RAW).exit();
    builder.finish();

    assert_eq!(
        stacks_at_probe(&lab, "-k vmlinux --itrace=i1g"),
        ["main;waiter;vectors;probe", "main;vectors;probe"]
    );
    assert_eq!(
        script(&lab, "-k vmlinux --itrace=b -F misc,flags,ip,addr"),
        [
            "U tr strt 0 => 401000",
            "U call 401000 => 401040",
            "U syscall 401040 => ffff800008000000",
            "K call ffff800008000000 => ffff800008000040",
            "K return ffff800008000044 => ffff800008000004",
            "K sysret ffff800008000004 => 401044",
            "U hw int 401048 => ffff800008000000",
            "K call ffff800008000000 => ffff800008000040",
            "K return ffff800008000044 => ffff800008000004",
            "K iret ffff800008000004 => 401004",
            "U call 401004 => 401040",
        ]
    );
    let returns = script(&lab, "-k vmlinux --itrace=r -F flags,ip,addr");
    assert!(
        returns.contains(&"return 401048 => 401004".into()),
        "{returns:?}"
    );
    let branches = script(&lab, "-k vmlinux -F ip,sym,addr");
    std::fs::create_dir_all(lab.path("copied/kcore_dir")).unwrap();
    std::fs::rename(
        lab.path("symfs/vmlinux"),
        lab.path("copied/kcore_dir/kcore"),
    )
    .unwrap();
    std::fs::remove_dir_all(lab.path(".debug")).unwrap();
    std::fs::copy(lab.path("perf.data"), lab.path("copied/data")).unwrap();
    let list = [
        ("_text", 0),
        ("vectors", 0),
        ("probe", 0x40),
        ("_etext", 0x80),
    ];
    let list = list.map(|(name, offset)| format!("{:x} T {name}\n", KERNEL + offset));
    std::fs::write(lab.path("copied/kcore_dir/kallsyms"), list.concat()).unwrap();
    assert_eq!(script(&lab, "-i copied -F ip,sym,addr"), branches);
    lab.run("archive --symfs symfs -i copied -o packed");
    assert_eq!(script(&lab, "-i packed -F ip,sym,addr"), branches);
    assert_has(
        &lab.remarks("report --symfs symfs"),
        "name its image with --vmlinux",
    );
}

pub fn timeline(lab: &Lab) -> Timeline {
    let (header, mut records) = Reader::open(&lab.path("perf.data")).unwrap().split();
    let paths = SearchPaths {
        symfs: Some(lab.path("symfs")),
        ..SearchPaths::default()
    };
    let mut recording = Recording::new(header, paths, None);
    recording
        .decode_trace(&mut records, "i".parse().unwrap(), Purpose::Timeline)
        .unwrap();
    let options = ProfileOptions {
        scope: Scope::new(std::num::NonZeroUsize::MIN),
        keys: Vec::new(),
        inlines: false,
    };
    let read = Timeline::read(&recording, records, &options, &Filters::default());
    read.unwrap().0
}

/// `calls` are the names and depths of one thread's calls, in the order in which they began.
pub fn assert_exported_depths(lab: &Lab, calls: &[(String, u32)]) {
    let profile = lab.text("export --format firefox --symfs symfs");
    let profile: Value = serde_json::from_str(&profile).unwrap();
    let markers = profile["threads"][0]["markers"]["data"].as_array().unwrap();
    assert!(
        markers
            .iter()
            .map(|it| &it["depth"])
            .eq(calls.iter().map(|it| it.1))
    );
    if let Some(consumers) = Consumers::new() {
        lab.run("export --format perfetto --symfs symfs -o t");
        let query = "select name, depth from slice where category = 'call' order by id";
        let [slices] = consumers.perfetto(lab, "t", [query]);
        assert!(slices == json!(calls), "{slices:.2000}");
    }
}

#[test]
fn calls_that_take_no_time_keep_their_depth() {
    let program = Program::new(
        USER,
        "main: bl outer; bl leaf; b main\nouter: bl leaf; b leaf\nleaf: ret",
    );
    let rounds = " E E E outer+1 E E main+1 E E main+2 E".repeat(20);
    let (lab, stream) = (Lab::plain(), program.path(&format!("on:main{rounds}")));
    let setup = Setup {
        timed: true,
        ..Setup::new(Rings::PerThread, vec![etm4_unit(0, 0)])
    };
    let mut builder = TraceBuilder::new(lab.folder(), setup);
    builder
        .at(1000)
        .exec("demo")
        .map("/bin/demo", &program.image)
        .start();
    builder.at(1003).trace(&[&stream.0], RAW).exit();
    builder.finish();

    let round = [("outer", 1), ("leaf", 2), ("leaf", 1), ("leaf", 1)];
    let calls = [("main", 0)].into_iter().chain(round.repeat(20));
    let calls = Vec::from_iter(calls.map(|(name, depth)| (name.to_owned(), depth)));
    let spans = timeline(&lab).spans;
    assert!(spans.all.iter().filter(|it| it.start == it.end).count() > 70);
    let rows = spans
        .all
        .iter()
        .map(|it| (spans.names[it.name as usize].to_string(), it.row));
    assert_eq!(Vec::from_iter(rows), calls);
    assert_exported_depths(&lab, &calls);
}

#[test]
fn the_last_branch_is_listed_however_the_stream_ends() {
    let program = Program::new(USER, "main: bl leaf; cbz main; svc\nleaf: nop; ret");
    for (words, last) in [
        ("on:main E", "call 401000 => 401040"),
        ("on:main E E main+1", "return 401044 => 401004"),
        ("on:main E E", "tr end return 401044 => 0"),
        ("on:main E E main+1 E", "jcc 401004 => 401000"),
        ("on:main E E main+1 N", "return 401044 => 401004"),
        (
            "on:main E E main+1 N svc:main+3",
            "tr end syscall 401008 => 0",
        ),
        ("on:main E overflow", "tr end call 401000 => 0"),
    ] {
        let lab = Lab::plain();
        program.record(&lab, words);
        let branches = script(&lab, "--itrace=b -F flags,ip,addr");
        assert_eq!(branches.last().unwrap(), last, "{words}");
    }
}

#[test]
fn an_exception_after_a_branch_without_a_target_invents_no_instructions() {
    let program = Program::new(USER, "main: br; nop; nop; nop\nleaf: ret; nop; nop; nop");
    for (words, path) in [
        ("on:main E irq:main+3", "401000"),
        ("on:leaf E irq:leaf+2", "401040"),
    ] {
        let lab = Lab::plain();
        program.record(&lab, words);
        assert_eq!(script(&lab, "--itrace=i1i -F ip"), [path]);
    }
}

#[test]
fn the_timeline_has_each_call() {
    let lab = Lab::plain();
    Program::new(USER, SOURCE).record(&lab, "on:main E E E E target+1 E main+1 E E main+2 N");
    let timeline = timeline(&lab);
    let spans = &timeline.spans;
    let calls: Vec<_> = (spans.all.iter())
        .map(|it| {
            (
                &*spans.names[it.name as usize],
                it.row,
                it.start - 1..it.end - 1,
            )
        })
        .collect();
    // Without times, they count instructions.
    assert_eq!(
        calls,
        [
            ("main", 0, 0..10),
            ("tail", 1, 1..3),
            ("target", 1, 3..7),
            ("probe", 2, 4..6),
            ("setjmp", 1, 8..9)
        ]
    );
    assert_eq!(&*timeline.threads[0].name, "demo");
}
