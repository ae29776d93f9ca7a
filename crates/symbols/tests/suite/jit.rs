//! The files in which JIT compilers name their code.

use std::io::Cursor;

use corescope_symbols::{JitCode, JitDump, JitMap, JitRequest, SearchPaths, Symbol};
use corescope_testkit::have;
use proptest::prelude::*;

use crate::damage::seeded;
use crate::support::{Workshop, hex};

fn name_at(code: &[JitCode], address: u64, time: u64) -> Option<&str> {
    let covers = |it: &&JitCode| it.time <= time && it.addresses.contains(&address);
    std::str::from_utf8(code.iter().rfind(covers)?.name.as_ref()?).ok()
}

fn name(symbol: Option<Symbol<'_>>) -> Option<&str> {
    symbol.map(|symbol| std::str::from_utf8(symbol.raw_name).unwrap())
}

fn process(pid: u32) -> JitRequest<'static> {
    JitRequest {
        pid,
        ..JitRequest::default()
    }
}

#[test]
fn an_untidy_map() {
    let workshop = Workshop::new();
    workshop.shell(r"mkdir tmp; printf '1000 20 JS:*fib app.js:1 \r\n\r\n  0x2000  0x10  stub\r\nnoise\n3000 8' > tmp/perf-7.map");
    let paths = SearchPaths {
        symfs: Some(workshop.path("")),
        ..SearchPaths::default()
    };
    let map = paths.jit_map(&process(7)).unwrap();
    let names = [0x101f, 0x1020, 0x2000, 0x3000].map(|address| name(map.symbol(address)));
    assert_eq!(names, [Some("JS:*fib app.js:1"), None, Some("stub"), None]);
    assert!(paths.jit_map(&process(8)).is_err());
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn the_last_entry_over_an_address_names_it(entries in prop::collection::vec((0..60u64, 0..20u64), 0..20)) {
        let lines = entries.iter().enumerate().map(|(index, (start, size))| format!("{start:x} {size:x} f{index}\n"));
        let map = JitMap::parse(lines.collect::<String>().as_bytes());
        for address in 0..80 {
            let last = entries.iter().rposition(|&(start, size)| (start..start + size).contains(&address));
            let expected = last.map(|index| format!("f{index}"));
            prop_assert_eq!(name(map.symbol(address)), expected.as_deref());
        }
    }

    /// The map is seen at time N with N entries, and a part of the next line.
    #[test]
    fn a_map_that_was_seen_to_grow_names_each_address_by_time(
        entries in prop::collection::vec((0..60u64, 1..20u64, 0..4usize), 1..20),
    ) {
        let (mut text, mut growth) = (String::new(), Vec::new());
        for (time, (start, size, seen)) in (0..).zip(&entries) {
            growth.push((text.len() + seen, time));
            text += &format!("{start:x} {size:x} f{time}\n");
        }
        let (map, reused) = JitMap::parse_growing(text.as_bytes(), &growth);
        for (time, address) in (0..entries.len()).flat_map(|time| (0..80).map(move |it| (time, it))) {
            let covers = |&(start, size, _): &(u64, u64, usize)| (start..start + size).contains(&address);
            if let Some(last) = entries[..=time].iter().rposition(covers) {
                let found = name_at(&reused, address, time as u64).or(name(map.symbol(address)));
                prop_assert_eq!(found.map(str::to_owned), Some(format!("f{last}")));
            }
        }
    }
}

/// Loads `old` at time 10 and `new` over it at 20, and moves `new` at 30.
pub fn dump(big_endian: bool) -> Vec<u8> {
    let short = |value: u32| {
        if big_endian {
            value.to_be_bytes()
        } else {
            value.to_le_bytes()
        }
    };
    let long = |value: u64| {
        if big_endian {
            value.to_be_bytes()
        } else {
            value.to_le_bytes()
        }
    };
    let record = |kind, time, fields: &[u64], tail: &[u8]| {
        let fields: Vec<u8> = fields.iter().flat_map(|&field| long(field)).collect();
        let size = (24 + fields.len() + tail.len()) as u32;
        [
            &short(kind)[..],
            &short(size),
            &long(time),
            &short(7),
            &short(7),
            &fields,
            tail,
        ]
        .concat()
    };
    [
        [0x4a69_5444, 1, 40, 62, 0, 7, 0, 0, 0, 0]
            .map(short)
            .concat(),
        record(
            0,
            10,
            &[0x1000, 0x1000, 5000, 1],
            &[&b"old\0"[..], &[0x90; 5000]].concat(),
        ),
        record(99, 15, &[1, 2], b""),
        record(0, 20, &[0x1002, 0x1002, 2, 2], b"new\0\x90\xc3"),
        record(1, 30, &[0x9000, 0x1002, 0x9000, 2, 2], b""),
    ]
    .concat()
}

#[test]
fn a_dump_names_code_by_time_in_both_byte_orders_even_when_cut() {
    for big_endian in [false, true] {
        let bytes = dump(big_endian);
        let cut = [&bytes[..], &bytes[40..70]].concat();
        let read = |bytes: &[u8], timed| JitDump::read(Cursor::new(bytes)).unwrap().code(timed);
        let code = read(&cut, true);
        let queries = [
            (0x1002, 9),
            (0x1002, 19),
            (0x1002, 20),
            (0x1004, 20),
            (0x9001, 29),
            (0x9001, 30),
        ];
        let names = queries.map(|(address, time)| name_at(&code, address, time));
        assert_eq!(
            names,
            [
                None,
                Some("old"),
                Some("new"),
                Some("old"),
                None,
                Some("new")
            ]
        );

        let mut by_processor_clock = bytes.clone();
        by_processor_clock[if big_endian { 39 } else { 32 }] = 1;
        for code in [read(&bytes, false), read(&by_processor_clock, true)] {
            let names = [0x1001, 0x1002, 0x1003, 0x1004, 0x9001].map(|at| name_at(&code, at, 0));
            assert_eq!(names, [Some("old"), None, None, Some("old"), Some("new")]);
        }
    }
}

#[test]
fn nodes_map_and_dump_name_the_same_functions() {
    if !have(&["node"]) {
        return;
    }
    let workshop = Workshop::new();
    let program = "function fib(n) { return n < 2 ? n : fib(n - 1) + fib(n - 2) } fib(32); console.log(process.pid)";
    let pid = workshop.shell(&format!(
        "node --perf-basic-prof --perf-prof -e '{program}'"
    ));
    let pid: u32 = pid.trim().parse().unwrap();
    let map = SearchPaths::default().jit_map(&process(pid));
    let lines = workshop.shell(&format!("mv /tmp/perf-{pid}.map map; grep -F '*fib' map"));
    let (map, dump) = (
        map.unwrap(),
        JitDump::read(std::fs::File::open(workshop.path(&format!("jit-{pid}.dump"))).unwrap())
            .unwrap()
            .code(true),
    );
    let address = hex(lines.lines().last().unwrap().split(' ').next().unwrap()) + 4;
    assert!(name(map.symbol(address)).unwrap().contains("*fib"));
    assert_eq!(name_at(&dump, address, u64::MAX), name(map.symbol(address)));
    assert_eq!(name_at(&dump, address, 0), None);
}
