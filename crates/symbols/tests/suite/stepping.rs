//! Unwinding at every instruction of a run, against the calls that were seen to happen.

use std::path::Path;
use std::process::Command;

use corescope_symbols::{Arch, Binary, Identity, SearchPaths, StackEnd, Unwinder};
use corescope_testkit::{announce_skip, have};

use crate::emulator;
use crate::snapshot::{Snapshot, open_mapped, parse};
use crate::support::{Workshop, hex, on_x86_64, remove_section_headers, request};

/// The stepper's output, or an announced skip.
fn trace(workshop: &Workshop, arguments: &[&str]) -> Option<Vec<u8>> {
    if !on_x86_64() {
        return None;
    }
    let stepper = workshop.build("stepper", "stepper.c", "gcc -O0");
    let mut command = Command::new(stepper);
    let status = command
        .current_dir(workshop.path(""))
        .arg("steps")
        .args(arguments)
        .status();
    if status.as_ref().unwrap().code() == Some(77) {
        announce_skip("a kernel that lets it trace this program");
        return None;
    }
    assert!(status.unwrap().success());
    Some(std::fs::read(workshop.path("steps")).unwrap())
}

fn assert_true(arch: Arch, snapshots: &[Snapshot], exceptions: usize) {
    assert!(snapshots.len() > 300);
    let mut unwinder = Unwinder::default();
    let mut wrong = Vec::new();
    for snapshot in snapshots {
        let (frames, end) = snapshot.unwind(arch, &mut unwinder);
        if frames != snapshot.truth || end != StackEnd::Whole {
            let [found, truth] = [&frames, &snapshot.truth].map(|it| snapshot.maps.names(it));
            wrong.push(format!(
                "{:#x}: {found:?} {end:?}, not {truth:?}",
                frames[0]
            ));
        }
    }
    let shown = wrong[..wrong.len().min(20)].join("\n");
    assert!(
        wrong.len() <= exceptions,
        "{} of {} are wrong:\n{shown}",
        wrong.len(),
        snapshots.len()
    );
}

fn tour(tools: &[&str], command: &str, from: &str, prepare: impl Fn(&Workshop)) {
    if !have(tools) {
        return;
    }
    let workshop = Workshop::new();
    workshop.build("tour", "tour.c", command);
    prepare(&workshop);
    if let Some(steps) = trace(&workshop, &[from, "./tour"]) {
        assert_true(Arch::X86_64, &parse(&steps, open_mapped), 0);
    }
}

macro_rules! tours {
    ($($name:ident: $tools:expr, $command:expr;)*) => {$(
        #[test]
        fn $name() {
            tour(&$tools, $command, "entry", |_| ());
        }
    )*};
}

tours! {
    frame_pointers: ["gcc"], "gcc -fno-omit-frame-pointer";
    fixed_address_and_large_pages: ["gcc"], "gcc -no-pie -Wl,-z,noseparate-code,-z,max-page-size=0x200000";
    branch_tracking_plt_without_cfi: ["gcc"], "gcc -fcf-protection -Wl,-z,ibtplt,--no-ld-generated-unwind-info";
    static_without_index: ["gcc"], "gcc -static -Wl,--no-eh-frame-hdr";
    static_pie: ["gcc"], "gcc -static-pie";
    gold: ["gcc", "ld.gold"], "gcc -fuse-ld=gold";
    lld: ["clang", "ld.lld"], "clang -fuse-ld=lld";
    mold: ["gcc", "mold"], "gcc -fuse-ld=mold";
    compressed_debug_frame: ["gcc"], "gcc -fno-asynchronous-unwind-tables -gz";
}

#[test]
fn from_the_dynamic_linkers_first_instruction() {
    tour(&["gcc"], "gcc", "all", |_| ());
}

#[test]
fn without_section_headers() {
    tour(&["gcc"], "gcc", "entry", |workshop| {
        remove_section_headers(&workshop.path("tour"))
    });
}

#[test]
fn debug_frame_in_a_separate_file() {
    tour(
        &["gcc", "objcopy"],
        "gcc -fno-asynchronous-unwind-tables",
        "entry",
        |workshop| {
            workshop.shell("objcopy --only-keep-debug tour tour.dbg; objcopy -S --add-gnu-debuglink=tour.dbg tour");
        },
    );
}

#[test]
fn without_any_unwind_data() {
    tour(
        &["gcc"],
        "gcc -g0 -fno-asynchronous-unwind-tables -fno-omit-frame-pointer",
        "entry",
        |_| (),
    );
}

#[test]
fn i386() {
    if !have(&["gcc", "i686-linux-gnu-gcc"]) {
        return;
    }
    let workshop = Workshop::new();
    let lib = "/usr/i686-linux-gnu/lib";
    let command =
        format!("i686-linux-gnu-gcc -Wl,-rpath,{lib},--dynamic-linker,{lib}/ld-linux.so.2");
    workshop.build("tour", "tour.c", &command);
    // This process has the 64-bit vdso, so a 32-bit one has to hand over its own.
    let script = r#"
        echo '#include <sys/auxv.h>
              #include <unistd.h>
              int main(void) {
                  for (char *p = (char *)getauxval(AT_SYSINFO_EHDR), *end = p + 65536; p < end; p += 4096)
                      write(1, p, 4096);
              }' | i686-linux-gnu-gcc -static -xc - -o copy_vdso
        ./copy_vdso > vdso || true"#;
    workshop.shell(script);
    let vdso = workshop.path("vdso");
    let open = |name: &str| {
        open_mapped(if name == "[vdso]" {
            vdso.to_str().unwrap()
        } else {
            name
        })
    };
    if let Some(steps) = trace(&workshop, &["entry", "./tour"]) {
        let mut snapshots = parse(&steps, open);
        // `_start` calls into itself to learn its address, and is rightly one frame.
        snapshots.retain(|it| it.maps.names(&it.truth) != ["_start", "_start"]);
        assert_true(Arch::X86, &snapshots, 0);
    }
}

fn emulated(arch: Arch, flags: &str, exceptions: usize) {
    let (triple, qemu) = emulator::tools(arch);
    if !have(&[&format!("{triple}-gcc"), qemu]) {
        return;
    }
    let workshop = Workshop::new();
    let lib = format!("/usr/{triple}/lib");
    let loader = workshop.shell(&format!("ls {lib}/ld*.so.?"));
    let command =
        format!("{triple}-gcc -no-pie {flags} -Wl,-rpath,{lib},--dynamic-linker,{loader}");
    let program = workshop.build("frames", "frames.c", &command);
    let begin = workshop.shell(&format!("{triple}-nm frames | sed -n 's/ T begin$//p'"));
    let mut snapshots = emulator::step_through(arch, &program, hex(begin.trim()) & !1);

    // The frames outside `begin` were not stepped into, and are known by name.
    let (outer, _) = snapshots[0].unwind(arch, &mut Unwinder::default());
    let names = snapshots[0].maps.names(&outer);
    assert!(
        matches!(&names[..], [_, main, _, libc, start] if [main, libc, start] == ["main", "__libc_start_main", "_start"]),
        "{names:?}"
    );
    for snapshot in &mut snapshots {
        snapshot.truth.extend(&outer[2..]);
    }
    assert_true(arch, &snapshots, exceptions);
}

macro_rules! emulated {
    ($($name:ident: $arch:ident, $flags:expr, $exceptions:expr;)*) => {$(
        #[test]
        fn $name() {
            emulated(Arch::$arch, $flags, $exceptions);
        }
    )*};
}

const NO_UNWIND_DATA: &str = "-g0 -fno-asynchronous-unwind-tables -fno-unwind-tables";

// The last column is how many of about 2,000 stacks may be wrong.
emulated! {
    // glibc's unwind data is wrong at the first instruction of lazy binding.
    aarch64: Aarch64, "-fomit-frame-pointer", 2;
    aarch64_signed_returns: Aarch64, "-mbranch-protection=standard", 2;
    aarch64_without_unwind_data: Aarch64, NO_UNWIND_DATA, 2;
    aarch64_unoptimised: Aarch64, &format!("-O0 {NO_UNWIND_DATA}"), 2;
    arm_exidx: Arm, "-g0 -marm -funwind-tables", 0;
    arm_without_unwind_data: Arm, "-g0 -marm -mtune=cortex-a15", 0;
    arm_unoptimised: Arm, "-g0 -marm -O0", 0;
    thumb_exidx: Arm, "-g0 -mthumb -funwind-tables", 0;
    thumb_without_unwind_data: Arm, "-g0 -mthumb -mtune=cortex-a15", 0;
    thumb_unoptimised: Arm, "-g0 -mthumb -O0", 0;
    // GCC describes only the second of the two instructions that free a large frame.
    thumb_debug_frame: Arm, "-mthumb", 1;
    riscv64: Riscv64, "", 0;
    // A large frame's size is in a register that was set before the sample.
    riscv64_without_unwind_data: Riscv64, NO_UNWIND_DATA, 7;
    riscv64_uncompressed: Riscv64, &format!("-march=rv64g {NO_UNWIND_DATA}"), 7;
    s390x: S390x, "", 0;
}

/// Opens a file where no debug files can be found for it.
fn open_without_debug_files(workshop: &Workshop, name: &str) -> Option<Binary> {
    let Some(relative) = name.strip_prefix('/') else {
        return open_mapped(name);
    };
    let copy = workshop.path("symfs").join(relative);
    std::fs::create_dir_all(copy.parent()?).unwrap();
    std::fs::copy(name, copy).unwrap();
    let paths = SearchPaths {
        symfs: Some(workshop.path("symfs")),
        ..SearchPaths::default()
    };
    Some(
        paths
            .find(&request(Path::new(name), &Identity::Unknown))
            .unwrap(),
    )
}

fn snapshots_of(
    source: &str,
    command: &str,
    arguments: &[&str],
) -> Option<(Workshop, Vec<Snapshot>)> {
    let workshop = have(&["gcc"]).then(Workshop::new)?;
    workshop.build("program", source, command);
    let steps = trace(&workshop, &[&["entry", "./program"], arguments].concat())?;
    let snapshots = parse(&steps, |name| open_without_debug_files(&workshop, name));
    Some((workshop, snapshots))
}

/// The names and end of the stack in `spin`, with 32 KiB of it copied.
fn deep(command: &str, depth: &str) -> Option<(Vec<String>, StackEnd)> {
    let (_workshop, mut snapshots) = snapshots_of("deep.c", command, &[depth, "0"])?;
    snapshots.retain(|snapshot| snapshot.maps.names(&snapshot.truth[..1]) == ["spin"]);
    let mut middle = snapshots.swap_remove(snapshots.len() / 2);
    middle.stack.truncate(32 << 10);
    Some(middle.names(Arch::X86_64))
}

#[test]
fn frame_pointers_carry_a_deep_stack_past_the_copy() {
    let Some((names, end)) = deep("gcc -fno-omit-frame-pointer", "64") else {
        return;
    };
    assert_eq!(
        names[..66],
        [&["spin"][..], &["recurse"; 64], &["main"]].concat()
    );
    assert_eq!(end, StackEnd::Whole);
}

#[test]
fn a_deep_stack_is_cut_without_frame_pointers_or_past_the_kernels_chain() {
    for (command, depth) in [("gcc", "64"), ("gcc -fno-omit-frame-pointer", "140")] {
        let Some((names, end)) = deep(command, depth) else {
            return;
        };
        assert!(
            names.len() > 24 && names[1..].iter().all(|name| name == "recurse"),
            "{names:?}"
        );
        assert_eq!(end, StackEnd::CopyExhausted);
    }
}

/// How many of the true frames lie beyond `frames`. `None` if one is false, or is left out unmarked.
fn frames_left(truth: &[u64], frames: &[u64]) -> Option<usize> {
    let mut runs = frames.split(|&frame| frame == Unwinder::SKIPPED);
    let mut rest = truth.strip_prefix(runs.next()?)?;
    for run in runs {
        rest = (0..rest.len()).find_map(|skipped| rest[skipped..].strip_prefix(run))?;
    }
    Some(rest.len())
}

#[test]
fn a_short_copy_never_gives_a_false_frame_or_a_false_root() {
    let Some((_workshop, snapshots)) = snapshots_of("tour.c", "gcc -fno-omit-frame-pointer", &[])
    else {
        return;
    };
    let mut unwinder = Unwinder::default();
    let mut whole_by_chain = Vec::new();
    for mut snapshot in snapshots {
        for size in [1024, 200, 64, 12, 0] {
            snapshot.stack.truncate(size);
            let (frames, end) = snapshot.unwind(Arch::X86_64, &mut unwinder);
            let names = || snapshot.maps.names(&snapshot.truth);
            let Some(missing) = frames_left(&snapshot.truth, &frames) else {
                panic!("{size}: {frames:x?} of {:?}", names());
            };
            // Nothing is lost that the kernel's chain has.
            for entry in snapshot.chain.iter().skip(1) {
                let is_true = snapshot.truth.contains(&(entry - 1));
                assert!(
                    !is_true || frames.contains(&(entry - 1)),
                    "{size}: {frames:x?} lacks {entry:x} of {:?}",
                    names()
                );
            }
            match end {
                // Only the C library's own start-up frames may be missing.
                StackEnd::Whole => {
                    assert!(missing <= 2, "{:?}", names())
                }
                StackEnd::CopyExhausted => {}
                _ => assert!(size < 1024, "{end:?} in {:?}", names()),
            }
            if size == 0 && end == StackEnd::Whole {
                whole_by_chain.extend(names());
            }
        }
    }
    for function in ["main", "in_thread", "variable_frame"] {
        assert!(
            whole_by_chain.iter().any(|name| name == function),
            "{function}"
        );
    }
}
