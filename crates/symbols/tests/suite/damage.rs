//! Damaged input gives fewer answers, and never a panic or a hang.

use std::path::Path;
use std::process::Command;

use corescope_symbols::{
    AddressSpace, Arch, Binary, JitDump, JitMap, Located, Symbol, Unwinder, demangle,
};
use corescope_testkit::{have, repository, succeed};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::architectures::portrait;
use crate::snapshot::{Map, Maps, Snapshot};
use crate::support::{Section, Workshop, open};

/// `PROPTEST_CASES` asks for a longer search.
pub fn seeded(cases: u32) -> Config {
    let cases = if std::env::var_os("PROPTEST_CASES").is_some() {
        Config::default().cases
    } else {
        cases
    };
    Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 50,
        ..Config::default()
    }
}

/// Which part of the input, where in it, and what is written there.
type Damage = Vec<(Index, Index, Vec<u8>)>;

fn damage() -> impl Strategy<Value = Damage> {
    let bytes = prop_oneof![
        3 => prop::collection::vec(any::<u8>(), 1..3),
        1 => (1..10usize).prop_map(|length| vec![0xff; length]),
        1 => (1..10usize).prop_map(|length| vec![0; length]),
    ];
    prop::collection::vec((any::<Index>(), any::<Index>(), bytes), 1..12)
}

fn apply(original: &[u8], parts: &[(usize, usize)], damage: &Damage) -> Vec<u8> {
    let mut bytes = original.to_vec();
    for (part, position, patch) in damage {
        let &(start, size) = part.get(parts);
        let damaged = bytes[start + position.index(size)..].iter_mut();
        damaged.zip(patch).for_each(|(byte, new)| *byte = *new);
    }
    bytes
}

fn apply_anywhere(original: &[u8], damage: &Damage) -> Vec<u8> {
    apply(original, &[(0, original.len())], damage)
}

fn for_each_damage(cases: u32, check: impl Fn(Damage)) {
    let run = |damage| {
        check(damage);
        Ok(())
    };
    TestRunner::new(seeded(cases)).run(&damage(), run).unwrap();
}

/// The headers, and each section that is parsed.
fn parts(path: &Path) -> Vec<(usize, usize)> {
    let names = ".text .plt .dynamic .dynsym .symtab .rela.plt .eh_frame .eh_frame_hdr .ARM.exidx \
                 .note.gnu.build-id .debug_info .debug_abbrev .debug_line .debug_aranges \
                 .debug_ranges .debug_rnglists .debug_addr .debug_str_offsets .debug_frame";
    let sections = names
        .split(' ')
        .filter_map(|name| Section::find(path, name));
    let size = path.metadata().unwrap().len() as usize;
    let headers = [(0, 64), (64, 700), (size - 1500, 1500)];
    sections
        .map(|it| (it.offset as usize, it.size as usize))
        .chain(headers)
        .collect()
}

fn assert_covers(symbol: Option<Symbol>, address: u64) {
    assert!(symbol.is_none_or(|symbol| address.wrapping_sub(symbol.start) < symbol.size));
}

#[test]
fn names_and_lines_of_a_damaged_file() {
    if !have(&["gcc", "clang", "readelf"]) {
        return;
    }
    for command in [
        "gcc -gdwarf-4",
        "clang -gdwarf-5 -ffunction-sections",
        "gcc -gz",
    ] {
        let workshop = Workshop::new();
        let path = workshop.build("tour", "tour.c", command);
        let (original, parts, text) = (
            std::fs::read(&path).unwrap(),
            parts(&path),
            Section::text(&path),
        );
        for_each_damage(300, |damage| {
            let bytes = apply(&original, &parts, &damage);
            let Ok(binary) = Binary::from_bytes(bytes, Path::new("damaged")) else {
                return;
            };
            for offset in (text.offset - 200..text.offset + text.size).step_by(23) {
                assert_covers(binary.symbol(offset), offset);
                assert!(binary.source_frames(offset).len() <= 1024);
            }
        });
    }
}

#[test]
fn unwinding_with_a_damaged_table_of_go_functions() {
    if !have(&["go", "readelf"]) {
        return;
    }
    for (arch, name) in [(Arch::X86_64, "amd64"), (Arch::Aarch64, "arm64")] {
        let workshop = Workshop::new();
        let path = workshop.path("app");
        let mut build = Command::new("go");
        build.args(["build", "-ldflags=-s -w", "-o"]).arg(&path);
        build.arg(repository().join("tests/workloads/go/switches.go"));
        succeed(build.env("GOARCH", name));
        let (original, text) = (std::fs::read(&path).unwrap(), Section::text(&path));
        let table = Section::find(&path, ".gopclntab").unwrap();
        let parts = [72, table.size as usize].map(|size| (table.offset as usize, size));
        for_each_damage(100, |damage| {
            let binary =
                Binary::from_bytes(apply(&original, &parts, &damage), Path::new("damaged"));
            let maps = Maps(vec![Map {
                range: 0..original.len() as u64,
                offset: 0,
                binary: binary.ok().map(Into::into),
            }]);
            let mut unwinder = Unwinder::default();
            for pc in (text.offset..text.offset + text.size).step_by(4004) {
                let snapshot = Snapshot {
                    maps: maps.clone(),
                    registers: vec![pc; 33],
                    stack: (pc + 4).to_le_bytes().repeat(64),
                    ..Snapshot::default()
                };
                assert_eq!(snapshot.unwind(arch, &mut unwinder).0[0], pc);
            }
        });
    }
}

#[test]
fn unwinding_with_a_damaged_file_stack_or_registers() {
    for (arch, flags) in [
        (Arch::X86_64, ""),
        (Arch::X86, "-g0 -fno-asynchronous-unwind-tables"),
        (
            Arch::Aarch64,
            "-g0 -fno-asynchronous-unwind-tables -fno-unwind-tables",
        ),
        (Arch::Arm, "-g0 -funwind-tables"),
        (Arch::Arm, "-g0 -marm"),
        (Arch::Riscv64, "-g0"),
        (Arch::S390x, ""),
    ] {
        let workshop = Workshop::new();
        let Some(snapshot) =
            portrait(&workshop, arch, flags, "siginfo").filter(|_| have(&["readelf"]))
        else {
            return;
        };
        let path = workshop.path("portrait");
        let original = std::fs::read(&path).unwrap();
        // The program's own code and unwind data come first, before the C library's.
        let parts: Vec<_> = parts(&path)
            .into_iter()
            .map(|(start, size)| (start, size.min(2500)))
            .collect();
        for_each_damage(200, |damage| {
            let mut snapshot = snapshot.clone();
            let binary =
                Binary::from_bytes(apply(&original, &parts, &damage), Path::new("damaged"));
            snapshot.maps.0[0].binary = binary.ok().map(Into::into);
            let (which, _, patch) = &damage[0];
            match damage.len() % 3 {
                0 => snapshot.stack = apply_anywhere(&snapshot.stack, &damage),
                1 => *which.get_mut(&mut snapshot.registers) = i64::from(patch[0] as i8) as u64,
                _ => {}
            }
            let mut unwinder = Unwinder::default();
            let (frames, end) = snapshot.unwind(arch, &mut unwinder);
            assert!((1..=Unwinder::MAX_FRAMES).contains(&frames.len()));
            let is_mapped =
                |&address: &u64| !matches!((&snapshot.maps).locate(address), Located::Unmapped);
            // A mark for skipped callers stands only between frames.
            let mut runs = frames[1..].split(|&frame| frame == Unwinder::SKIPPED);
            assert!(runs.next().unwrap().iter().all(is_mapped));
            assert!(runs.all(|run| !run.is_empty() && run.iter().all(is_mapped)));
            assert_eq!(
                snapshot.unwind(arch, &mut unwinder),
                (frames, end),
                "the cache changed the result"
            );
        });
    }
}

/// Decoders also meet data, and the middle of instructions.
#[test]
fn unwinding_from_any_address() {
    for arch in [
        Arch::X86_64,
        Arch::X86,
        Arch::Aarch64,
        Arch::Arm,
        Arch::Riscv64,
        Arch::S390x,
    ] {
        let workshop = Workshop::new();
        let Some(mut snapshot) = portrait(&workshop, arch, "-g0", "plain") else {
            continue;
        };
        let objcopy = format!("{}-objcopy", crate::emulator::tools(arch).0);
        workshop.shell(&format!(
            "{objcopy} -S --rename-section .eh_frame=.hidden portrait bare"
        ));
        snapshot.maps.0[0].binary = Some(open(&workshop.path("bare")).into());
        let pc = snapshot.state(arch).registers.pc();
        let index = snapshot
            .registers
            .iter()
            .rposition(|&it| Some(it) == pc)
            .unwrap();
        let mut unwinder = Unwinder::default();
        for address in snapshot.maps.0[0].range.clone().step_by(202) {
            snapshot.registers[index] = address;
            assert_eq!(snapshot.unwind(arch, &mut unwinder).0[0], address);
        }
    }
}

#[test]
fn damaged_lists_maps_dumps_and_names() {
    for_each_damage(300, |damage| {
        let list = apply_anywhere(crate::kernel::LIST.as_bytes(), &damage);
        if let Ok(kernel) = crate::kernel::from_list(&list, Some(0x1000)) {
            (0..0x2000)
                .step_by(0x80)
                .for_each(|address| assert_covers(kernel.symbol(address), address));
        }
        let map = JitMap::parse(&apply_anywhere(
            b"1000 20 a\nffffffffffffff00 ff b\n1010 ffffffff c\n",
            &damage,
        ));
        for address in [0, 0x1002, 0x1015, u64::MAX] {
            assert_covers(map.symbol(address), address);
        }
        let dump = apply(&crate::jit::dump(false), &[(0, 100), (5100, 150)], &damage);
        for timed in [false, true] {
            let code = JitDump::read(std::io::Cursor::new(&dump)).map(|dump| dump.code(timed));
            let code = code.unwrap_or_default();
            assert!(code.is_sorted_by_key(|it| it.time));
            assert!(code.iter().all(|it| !it.addresses.is_empty()));
        }
        for name in [
            "_ZNSt6vectorIS_IiSaIiEESaIS1_EE9push_backERKS1_",
            "_ZN4core3fmt5write17h0123456789abcdefE.1",
            "_RINvNtC3std3mem8align_ofjEC3foo",
        ] {
            assert!(!demangle(&apply_anywhere(name.as_bytes(), &damage)).is_empty());
        }
    });
}

#[test]
fn a_section_that_claims_to_be_huge_is_refused() {
    if !crate::support::on_x86_64() || !have(&["gcc", "readelf", "nm"]) {
        return;
    }
    let workshop = Workshop::new();
    let path = workshop.build("deep", "deep.c", "gcc -gz");
    let spin = crate::support::offset_of(&path, "spin");
    assert!(open(&path).source_line(spin).is_some());
    let mut bytes = std::fs::read(&path).unwrap();
    let header = Section::find(&path, ".debug_info").unwrap().offset as usize;
    bytes[header + 8..][..8].copy_from_slice(&(3u64 << 30).to_le_bytes());
    let binary = Binary::from_bytes(bytes, &path).unwrap();
    assert!(binary.source_line(spin).is_none() && binary.symbol(spin).is_some());
}
