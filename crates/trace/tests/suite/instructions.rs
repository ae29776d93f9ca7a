//! Each kind of branch, as LLVM assembles it.

use std::fs;
use std::process::Command;

use corescope_testkit::{have, succeed};
use corescope_trace::encode::Etm4Encoder;
use corescope_trace::{Config, Isa, Kind};

use crate::program::{BASE, Program};
use crate::recorder::{decode, ranges};

/// Each row is a kind, `?` if it is conditional, and instructions (`.inst.w` is a branch future). Direct branches go to the
/// labels `back` and `ahead`, or to `other` in the other instruction set.
const A64: &str = "
    Plain: nop; add x0, x1, x2; svc 0; dmb sy; dsb sy; ldr x0, ahead; adr x0, back; paciasp; yield
    Jump: b back; b ahead; b.al ahead
    Jump?: b.eq back; bc.ne ahead; cbz w0, back; cbnz x1, ahead; tbz w0, 3, back; tbnz x0, 40, ahead
    Call: bl back; bl ahead
    IndirectJump: br x3; braa x1, x2; brabz x1
    IndirectCall: blr x3; blrab x1, x2; blraaz x1
    Return: ret; ret x1; retaa; retab
    ExceptionReturn: eret; eretaa; eretab
    Barrier: isb
    Wait: wfi; wfe; wfit x1; wfet x2
    TransactionStart: tstart x4";
const A32: &str = "
    Plain: nop; mov r0, pc; cmp pc, r0; ldr r0, [pc]; str pc, [r0]; push {pc}; pop {r4}; svc 0; dmb sy; pld [r0]
    Plain: msr cpsr_c, r0; msr cpsr_c, #1; smmul r0, r1, r2; sdiv r0, r1, r2; vmrs APSR_nzcv, fpscr; pli [r0, r1]
    Jump: b back; b ahead
    Jump?: bne back
    Call: bl back; blx other
    Call?: bleq ahead
    IndirectJump: bx r1; mov pc, r1; add pc, pc, r0, lsl #2; ldr pc, [r0]; ldr pc, [pc, r0, lsl #2]; ldm r0, {r1, pc}
    IndirectCall: blx r2
    Return: bx lr; mov pc, lr; pop {pc}; pop {r4, pc}; ldmdb fp, {fp, sp, pc}
    Return?: bxne lr; popeq {r4, pc}
    ExceptionReturn: eret; subs pc, lr, #4; movs pc, lr; rfeia sp!; ldm sp!, {r0, pc}^
    Barrier: isb; mcr p15, 0, r0, c7, c5, 4
    Wait: wfi; wfe";
const T32: &str = "
    Plain: nop; nop.w; mov r0, pc; ldr.w r0, [pc]; pop {r4}; push.w {r4, lr}; svc 0; udf #1; udf.w #1; dmb sy
    Plain: pld [r0]; mrs r0, apsr; msr apsr_nzcvq, r0; ldrexb r0, [r1]; sdiv r0, r1, r2; clrex
    Jump: b back; b ahead; b.w back; b.w ahead
    Jump?: bne back; beq.w back; bgt.w ahead; cbz r0, ahead; cbnz r7, ahead
    Call: bl back; bl ahead; blx other
    IndirectJump: bx r1; mov pc, r1; add pc, r1; ldr pc, [r0]; ldr pc, [r0, r1]; ldm r0, {r1, pc}; tbb [pc, r0]; tbh [r0, r1, lsl #1]
    IndirectCall: blx r2
    Return: bx lr; mov pc, lr; pop {pc}; pop.w {r4, r8, pc}; ldr pc, [sp], #4
    ExceptionReturn: subs pc, lr, #4; rfeia sp!; rfedb r0
    Barrier: isb
    Wait: wfi; wfe; wfi.w";
const M_PROFILE: &str = "
    Plain: dls lr, r0; dlstp.8 lr, r0; lctp; clrm {r0, apsr}; .inst.w 0xf0c0e001
    Jump: le back
    Jump?: le lr, back; letp lr, back; wls lr, r0, ahead; wlstp.16 lr, r1, ahead
    IndirectCall: blxns r0
    Return: bxns lr";

/// Each instruction has a cell of code of its own, with a barrier at each label.
const CELL: u64 = 128;
const BACK: u64 = 0;
const SUBJECT: u64 = 28;
const AHEAD: u64 = 100;
const OTHER: u64 = 112;

fn assemble(target: [&str; 2], source: &str) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("code.s"), source).unwrap();
    succeed(
        Command::new("llvm-mc")
            .current_dir(&folder)
            .args(target)
            .args(["-filetype=obj", "code.s", "-o", "code.o"]),
    );
    succeed(Command::new("ld.lld").current_dir(&folder).args([
        "--oformat=binary",
        "-Ttext=0x1000",
        "code.o",
        "-o",
        "code",
    ]));
    fs::read(folder.path().join("code")).unwrap()
}

fn check(isa: Isa, target: [&str; 2], table: &str) {
    if !have(&["llvm-mc", "ld.lld"]) {
        return;
    }
    let rows = table
        .lines()
        .filter_map(|line| line.trim().split_once(": "));
    let cases: Vec<_> = rows
        .flat_map(|(kind, texts)| texts.split("; ").map(move |text| (kind, text)))
        .collect();
    let (mode, other_mode, other_isa) = match isa {
        Isa::A32 => (".arm", ".thumb\n.thumb_func", Isa::T32),
        Isa::T32 if table == M_PROFILE => (".thumb", "", isa),
        Isa::T32 => (".thumb", ".arm", Isa::A32),
        _ => ("", "", isa),
    };
    // T32 is put off the word boundary, which BLX rounds to.
    let subject = SUBJECT + if isa == Isa::T32 { 2 } else { 0 };
    let cell = |(index, (_, text)): (u64, &(&str, &str))| {
        let at = |offset| format!(".org {}", index * CELL + offset);
        let (back, subject, ahead, other) = (at(BACK), at(subject), at(AHEAD), at(OTHER));
        let cell = format!(
            "{mode}\n{back}\nback: isb\n{subject}\n{text}\nisb\n{ahead}\nahead: isb\n{other}\n{other_mode}\nother: isb\n"
        );
        ["back", "ahead", "other"].iter().fold(cell, |cell, label| {
            cell.replace(label, &format!("{label}{index}"))
        })
    };
    let code = assemble(target, &(0..).zip(&cases).map(cell).collect::<String>());
    let mut registers = Etm4Encoder::registers(1);
    registers.trcidr2 |= 1 << 31;

    for (index, (kind, text)) in (0..).zip(cases) {
        let (start, mut trace) = (BASE + index * CELL, Etm4Encoder::default());
        match isa {
            Isa::A64 => trace.sync().context(0, None, None).address(start + subject),
            Isa::A32 => trace.sync().context_32_bit().address(start + subject),
            _ => trace.sync().context_32_bit().thumb_address(start + subject),
        };
        let ranges = ranges(&decode(
            &Config::Ete(registers),
            Program(&code),
            &trace.atoms("EE").bytes,
        ));
        let first = ranges[0];
        let size = isa
            .instruction_size(&code[(index * CELL + subject) as usize..])
            .unwrap() as u64;
        if kind == "Plain" {
            assert_eq!(
                (first.instructions, first.kind, first.last()),
                (2, Kind::Barrier, first.start + size),
                "{text}"
            );
            continue;
        }
        let found = format!(
            "{:?}{}",
            first.kind,
            if first.conditional { "?" } else { "" }
        );
        assert_eq!(
            (
                &*found,
                first.instructions,
                first.isa,
                first.end - first.start
            ),
            (kind, 1, isa, size),
            "{text}"
        );
        let next = match text.rsplit(' ').next() {
            _ if first.kind.is_indirect() => None,
            Some("back") => Some((start + BACK, isa)),
            Some("ahead") => Some((start + AHEAD, isa)),
            Some("other") => Some((start + OTHER, other_isa)),
            _ => Some((first.end, isa)),
        };
        assert_eq!(
            ranges.get(1).map(|range| (range.start, range.isa)),
            next,
            "{text}"
        );
    }
}

#[test]
fn a64() {
    check(Isa::A64, ["-triple=aarch64", "-mattr=+v8.8a,+tme"], A64);
}

#[test]
fn a32() {
    check(Isa::A32, ["-triple=armv7-eabi", "-mcpu=cortex-a15"], A32);
}

#[test]
fn t32() {
    check(Isa::T32, ["-triple=thumbv7-eabi", "-mcpu=cortex-a15"], T32);
}

#[test]
fn t32_of_armv8_1_m() {
    check(
        Isa::T32,
        ["-triple=thumbv8.1m.main-eabi", "-mcpu=cortex-m55"],
        M_PROFILE,
    );
}

#[test]
fn an_instruction_has_no_size_unless_it_is_whole() {
    let sizes = [
        &[][..],
        &[0x00, 0xbf],
        &[0xaf, 0xf3],
        &[0xaf, 0xf3, 0x00, 0x80],
    ]
    .map(|code| Isa::T32.instruction_size(code));
    assert_eq!(sizes, [None, Some(2), None, Some(4)]);
}
