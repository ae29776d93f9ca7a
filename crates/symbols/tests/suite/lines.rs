//! Inlined frames and lines, against LLVM's symbolizer, wherever the debug data is.

use std::path::Path;
use std::process::Command;

use corescope_symbols::{Binary, SourceFrame, demangle};
use corescope_testkit::{have, skip, stdout_of};

use crate::support::{Section, Workshop, open, system_libc};

/// For evenly spread offsets in `.text`, the frames that LLVM gives.
fn expected(path: &Path) -> Vec<(u64, Vec<SourceFrame>)> {
    let text = Section::text(path);
    let addresses = (text.address..text.address + text.size).step_by(1 + text.size as usize / 1500);
    let mut command = Command::new("llvm-symbolizer");
    command.args(["--no-demangle", "--obj"]).arg(path);
    let output = stdout_of(command.args(addresses.clone().map(|address| format!("{address:#x}"))));
    let frame = |lines: &[&str]| {
        let [_, line, file] = lines[1].rsplitn(3, ':').collect::<Vec<_>>()[..] else {
            panic!()
        };
        SourceFrame {
            function: Some(demangle(lines[0].as_bytes()).into()),
            file: Some(file.into()),
            line: line.parse().ok().filter(|&line| line != 0),
        }
    };
    let stacks = output.split("\n\n").map(|it| {
        it.lines()
            .collect::<Vec<_>>()
            .chunks(2)
            .map(frame)
            .collect()
    });
    addresses
        .map(|address| text.offset_of(address))
        .zip(stacks)
        .collect()
}

fn assert_agrees(binary: &Binary, expected: &[(u64, Vec<SourceFrame>)]) {
    // LLVM names the physical function by the symbol table, and may repeat a relative folder.
    let comparable = |frames: &[SourceFrame]| {
        let base_name =
            |frame: &SourceFrame| Some(frame.file.as_ref()?.rsplit("./").next()?.to_owned());
        let places: Vec<_> = frames
            .iter()
            .map(|frame| (base_name(frame), frame.line))
            .collect();
        let inlined: Vec<_> = frames
            .iter()
            .rev()
            .skip(1)
            .map(|frame| frame.function.clone())
            .collect();
        (places, inlined)
    };
    let mut inlined = 0;
    for (offset, expected) in expected {
        let frames = binary.source_frames(*offset);
        if expected.iter().all(|frame| frame.line.is_none()) {
            assert!(
                frames.iter().all(|frame| frame.line.is_none()),
                "{offset:#x}: {frames:?}"
            );
            continue;
        }
        assert_eq!(comparable(&frames), comparable(expected), "at {offset:#x}");
        assert_eq!(
            binary.source_line(*offset),
            frames[0].file.clone().zip(frames[0].line)
        );
        inlined += usize::from(frames.len() > 1);
    }
    assert!(inlined > 10, "only {inlined} addresses have inlined frames");
}

/// Builds `program`, asks LLVM about it, and asks us after `script` has rearranged it.
fn check(tools: &[&str], source: &str, command: &str, script: &str) {
    if !have(tools) || !have(&["llvm-symbolizer", "readelf", "objcopy"]) {
        return;
    }
    let workshop = Workshop::new();
    let source = corescope_testkit::repository()
        .canonicalize()
        .unwrap()
        .join("tests/workloads")
        .join(source);
    let build = |command: &str| {
        let source = source.display();
        workshop.shell(&format!("{command} -O2 -g -c '{source}' -o unit.o"));
        workshop.shell(&format!("{command} -O2 -g unit.o -pthread -o program"));
    };
    // LLVM 14 misses inlined calls in split DWARF 5. Splitting does not change the code.
    build(&command.replace("-gsplit-dwarf", ""));
    let expected = expected(&workshop.path("program"));
    if command.contains("-gsplit-dwarf") {
        build(command);
    }
    workshop.shell(script);
    assert_agrees(&open(&workshop.path("program")), &expected);
}

macro_rules! layouts {
    ($($name:ident: $tools:expr, $command:expr, $script:expr;)*) => {$(
        #[test]
        fn $name() {
            check(&$tools, "tour.c", $command, $script);
        }
    )*};
}

const SEPARATE: &str = "mkdir .debug; objcopy --only-keep-debug program .debug/p.dbg
                        objcopy -S --add-gnu-debuglink=.debug/p.dbg program";

layouts! {
    dwarf_4: ["gcc"], "gcc -gdwarf-4", "";
    dwarf_5: ["gcc"], "gcc -gdwarf-5", "";
    dwarf_64: ["clang"], "clang -gdwarf64", "";
    clang_without_aranges: ["clang"], "clang -ffunction-sections", "";
    gcc_lto: ["gcc"], "gcc -flto", "";
    clang_lto: ["clang", "ld.lld"], "clang -flto -fuse-ld=lld", "";
    zlib: ["gcc"], "gcc", "objcopy --compress-debug-sections=zlib program";
    zlib_gnu: ["gcc"], "gcc", "objcopy --compress-debug-sections=zlib-gnu program";
    zstd: ["gcc"], "gcc", "objcopy --compress-debug-sections=zstd program";
    debuglink: ["gcc"], "gcc", SEPARATE;
    debuglink_by_crc: ["gcc"], "gcc -Wl,--build-id=none", SEPARATE;
    dwo_4: ["gcc"], "gcc -gdwarf-4 -gsplit-dwarf", "";
    dwo_5: ["clang"], "clang -gdwarf-5 -gsplit-dwarf", "";
    dwo_5_gcc: ["gcc"], "gcc -gdwarf-5 -gsplit-dwarf", "";
    dwp_4: ["gcc", "dwp"], "gcc -gdwarf-4 -gsplit-dwarf", "dwp -e program; rm unit.dwo";
    dwp_5: ["clang", "llvm-dwp"], "clang -gdwarf-5 -gsplit-dwarf", "llvm-dwp unit.dwo -o program.dwp; rm unit.dwo";
    dwz: ["gcc", "dwz"], "gcc", "cp program twin; dwz -m common program twin; test -s common";
    dwz_5: ["gcc", "dwz"], "gcc", "cp program twin; dwz -5 -m common program twin; test -s common";
    big_endian: ["s390x-linux-gnu-gcc"], "s390x-linux-gnu-gcc -gz", "";
    thirty_two_bits: ["arm-linux-gnueabihf-gcc"], "arm-linux-gnueabihf-gcc -gz", "";
}

#[test]
fn cpp_with_discarded_functions() {
    check(
        &["g++"],
        "templates.cc",
        "g++ -ffunction-sections -Wl,--gc-sections",
        "",
    );
}

#[test]
fn the_systems_c_library() {
    if !have(&["gcc", "llvm-symbolizer", "readelf"]) {
        return;
    }
    let binary = open(&system_libc());
    match binary.debug_path() {
        Some(_) => assert_agrees(&binary, &expected(&system_libc())),
        None => skip("the C library's debug file (libc6-dbg)"),
    }
}

#[test]
fn this_rust_program_from_several_threads() {
    if !have(&["llvm-symbolizer", "readelf"]) {
        return;
    }
    let path = std::env::current_exe().unwrap();
    let (binary, expected) = (open(&path), expected(&path));
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| assert_agrees(&binary, &expected));
        }
    });
}
