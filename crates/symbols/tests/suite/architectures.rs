//! The known call tree of `self_portrait.c`, on each architecture.

use std::process::Command;

use corescope_symbols::{Arch, StackEnd, Unwinder};
use corescope_testkit::{have, succeed};

use crate::emulator::tools;
use crate::snapshot::{Snapshot, open_mapped, parse};
use crate::support::{Workshop, on_x86_64};

pub fn portrait(workshop: &Workshop, arch: Arch, flags: &str, mode: &str) -> Option<Snapshot> {
    (arch != Arch::X86_64 || on_x86_64()).then_some(())?;
    let (triple, emulator) = tools(arch);
    let compiler = format!("{triple}-gcc");
    have(&[&compiler, emulator]).then_some(())?;
    let program = workshop.build(
        "portrait",
        "self_portrait.c",
        &format!("{compiler} -static {flags}"),
    );
    let output = succeed(Command::new(emulator).arg(program).arg(mode));
    parse(&output.stdout, open_mapped).pop()
}

fn assert_known_tree((names, end): (Vec<String>, StackEnd)) {
    assert!(names.len() > 10, "{names:?} {end:?}");
    assert_eq!(names[..3], ["leaf", "middle", "on_signal"]);
    assert!(names[3].contains("restore"), "{names:?}");
    assert_eq!(
        names[4..10],
        [
            "interrupted",
            "variable_frame",
            "recurse",
            "recurse",
            "recurse",
            "main"
        ]
    );
    assert_eq!(
        (names.last().unwrap().as_str(), end),
        ("_start", StackEnd::Whole),
        "{names:?}"
    );
}

macro_rules! known_trees {
    ($($name:ident: $arch:ident, $flags:expr;)*) => {$(
        #[test]
        fn $name() {
            for mode in ["plain", "siginfo"] {
                let workshop = Workshop::new();
                let Some(snapshot) = portrait(&workshop, Arch::$arch, $flags, mode) else { return };
                assert_known_tree(snapshot.names(Arch::$arch));
            }
        }
    )*};
}

known_trees! {
    x86_64: X86_64, "";
    i386: X86, "";
    aarch64: Aarch64, "-fomit-frame-pointer";
    aarch64_pointer_authentication: Aarch64, "-mbranch-protection=pac-ret+leaf";
    aarch64_without_unwind_data: Aarch64, "-g0 -fno-asynchronous-unwind-tables -fno-unwind-tables";
    arm_exidx: Arm, "-g0 -marm -funwind-tables";
    thumb_exidx: Arm, "-g0 -mthumb -funwind-tables";
    thumb_debug_frame: Arm, "-mthumb";
    riscv64: Riscv64, "";
    s390x: S390x, "";
}

#[test]
fn the_link_register_gives_only_a_leafs_caller() {
    let workshop = Workshop::new();
    let Some(snapshot) = portrait(
        &workshop,
        Arch::Aarch64,
        "-mbranch-protection=pac-ret+leaf",
        "plain",
    ) else {
        return;
    };
    let mut unwinder = Unwinder::default();
    let (frames, _) = snapshot.unwind(Arch::Aarch64, &mut unwinder);
    let mut caller_at = |ip| {
        unwinder.leaf_caller(
            Arch::Aarch64,
            ip,
            snapshot.registers[30],
            &mut &snapshot.maps,
        )
    };
    assert_eq!(caller_at(frames[0]), Some(frames[1] + 1));
    assert_eq!(caller_at(frames[1] + 1), None);
}

#[test]
fn a_missing_binary_ends_the_stack_unless_it_keeps_frame_pointers() {
    let workshop = Workshop::new();
    let Some(mut snapshot) = portrait(&workshop, Arch::X86_64, "-O0", "plain") else {
        return;
    };
    let (frames, _) = snapshot.unwind(Arch::X86_64, &mut Unwinder::default());
    let mut hole = snapshot.maps.0[0].clone();
    (hole.range, hole.binary) = (frames[1]..frames[1] + 1, None);
    snapshot.maps.0.insert(0, hole.clone());
    assert_eq!(
        snapshot.unwind(Arch::X86_64, &mut Unwinder::default()),
        (frames.clone(), StackEnd::Whole)
    );

    hole.range = frames[0]..frames[0] + 1;
    snapshot.maps.0.insert(0, hole);
    snapshot.registers[6] = 1;
    let cut = snapshot.unwind(Arch::X86_64, &mut Unwinder::default());
    assert_eq!(cut, (frames[..1].to_vec(), StackEnd::MissingBinary));
}

#[test]
fn unwinding_survives_the_file_being_overwritten() {
    let workshop = Workshop::new();
    let Some(snapshot) = portrait(&workshop, Arch::X86_64, "", "plain") else {
        return;
    };
    let copy = workshop.path("copy");
    std::fs::copy(workshop.path("portrait"), &copy).unwrap();
    let mut other = snapshot.clone();
    other.maps.0[0].binary = Some(crate::support::open(&copy).into());
    std::fs::write(copy, "gone").unwrap();
    let mut unwinder = Unwinder::default();
    assert_eq!(
        other.unwind(Arch::X86_64, &mut unwinder),
        snapshot.unwind(Arch::X86_64, &mut unwinder)
    );
}
