//! Rules for Go's code.
//!
//! Its `.debug_frame` is no use past a function that switches stacks, does not say where the frame
//! pointer is saved, and is often stripped.

use super::go_table::{GoFunction, GoTable};
use super::rule::{Action, General, Offsets, Rule, Value};
use super::signal;
use crate::Arch;
use crate::elf::Elf;

pub(super) fn rule(
    table: &GoTable,
    elf: &Elf,
    arch: Arch,
    address: u64,
    interrupted: bool,
) -> Option<Rule> {
    let pc = address.wrapping_add(u64::from(!interrupted));
    // A return to Go's signal trampoline looks like the end of the function before it.
    if let Some(rule) = signal::rule(elf, arch, pc, interrupted) {
        return Some(rule);
    }
    let function = table.function(elf, address)?;
    // The kernel calls the signal handler, on top of the code that it interrupted.
    if function.is_top_frame && function.name != b"runtime.sigtramp" {
        return Some(Rule::known(Action::Outermost));
    }
    // A signal handler makes it look as if the interrupted instruction had called one of these.
    let is_injected = matches!(function.name, b"runtime.asyncPreempt" | b"runtime.sigpanic");
    let rule = match arch {
        Arch::X86_64 => x86_64(elf, &function, pc),
        Arch::Aarch64 => aarch64(elf, &function, pc, is_injected),
        _ => None,
    };
    let has_frame_record = rule.as_ref().is_some_and(|rule| rule.has_frame_record);
    // A function that has a frame switches only between its prologue and its epilogue.
    let may_have_switched =
        has_frame_record || !interrupted || !has_prologue(table, elf, &function);
    if function.switches_stack && may_have_switched {
        let action = Action::SwitchesStack {
            // The scheduler runs on no goroutine's behalf.
            may_be_root: function.name == b"runtime.mcall",
        };
        return Some(Rule {
            has_frame_record,
            ..Rule::known(action)
        });
    }
    Some(Rule {
        is_signal_frame: is_injected,
        ..rule?
    })
}

/// Whether its first instruction makes a frame, as in all assembly that has one.
fn has_prologue(table: &GoTable, elf: &Elf, function: &GoFunction) -> bool {
    let second = table.function(elf, function.start.wrapping_add(4));
    second.is_some_and(|it| it.frame_size > 0)
}

fn x86_64(elf: &Elf, function: &GoFunction, pc: u64) -> Option<Rule> {
    const FP: u8 = 6;
    let abi = Arch::X86_64.abi();
    let (mut is_saved, mut has_frame_record) = (false, false);
    if let Some(allocated_at) = function.allocated_at.filter(|_| function.frame_size > 0) {
        // The lengths of the instructions that still have to save the frame pointer, and set it.
        let lengths = match elf.read_at(allocated_at.checked_sub(1)?, 5)?[..] {
            // From Go 1.21: `push %rbp; mov %rsp, %rbp`.
            [0x55, 0x48, 0x89, 0xe5, _] => Some((0, 3)),
            // Before: `sub $n, %rsp; mov %rbp, m(%rsp); lea m(%rsp), %rbp`.
            [_, 0x48, 0x89, 0x2c, 0x24] => Some((4, 4)),
            [_, 0x48, 0x89, 0x6c, 0x24] => Some((5, 5)),
            [_, 0x48, 0x89, 0xac, 0x24] => Some((8, 8)),
            _ => None,
        };
        if let Some((saving, setting)) = lengths {
            // The old epilogue restores the frame pointer just before `add $n, %rsp; ret`.
            let is_restored = saving > 0
                && matches!(
                    elf.read_at(pc, 8)?[..],
                    [0x48, 0x83, 0xc4 | 0xec, _, 0xc3, ..] | [0x48, 0x81, 0xc4, _, _, _, _, 0xc3]
                );
            is_saved = pc - allocated_at >= saving;
            has_frame_record = pc - allocated_at >= saving + setting && !is_restored;
        }
    }
    let saved = [(abi.ra, -8)]
        .into_iter()
        .chain(is_saved.then_some((FP, -16)));
    let offsets = Offsets::new((abi.sp, function.frame_size + 8), abi.ra, saved)?;
    Some(Rule {
        has_frame_record,
        ..Rule::known(Action::Offsets(offsets))
    })
}

/// The link register is saved at the bottom of the frame, and the frame pointer just below it.
fn aarch64(elf: &Elf, function: &GoFunction, pc: u64, is_injected: bool) -> Option<Rule> {
    const FP: u8 = 29;
    /// `sub x29, sp, #8`
    const SET_FP: [u8; 4] = 0xd100_23fd_u32.to_le_bytes();
    let (abi, size) = (Arch::Aarch64.abi(), function.frame_size);
    let prologue = (function.allocated_at.filter(|_| size > 0))
        .and_then(|at| elf.read_at(at, (pc - at).min(16)));
    let is_set = prologue.is_some_and(|code| code.as_chunks().0.contains(&SET_FP));
    // An epilogue restores the frame pointer just before it frees the frame.
    let frees_frame =
        |word: u32| word & 0xffe0_0fff == 0xf840_07fe || word & 0xff80_03ff == 0x9100_03ff;
    let next = u32::from_le_bytes(*elf.read_at(pc, 4)?.first_chunk()?);
    let has_frame_record = is_set && !frees_frame(next);
    let saved = [(abi.ra, -size), (FP, -size - 8)];
    let saved = &saved[..usize::from(size > 0) + usize::from(has_frame_record)];
    let offsets = Offsets::new((abi.sp, size), abi.ra, saved.iter().copied());
    let action = match offsets.filter(|_| !is_injected) {
        Some(offsets) => Action::Offsets(offsets),
        None => {
            // An injected call has 16 more bytes, with the interrupted code's link register.
            let cfa = size + if is_injected { 16 } else { 0 };
            let fp = has_frame_record.then_some((FP, Value::Cfa(-8)));
            let link = is_injected.then_some((abi.ra, Value::AtCfa(-16)));
            Action::General(Box::new(General {
                cfa: Value::Register(abi.sp, cfa),
                registers: fp.into_iter().chain(link).collect(),
                return_address: (size > 0).then_some(Value::AtCfa(-cfa)),
                return_register: abi.ra,
            }))
        }
    };
    Some(Rule {
        has_frame_record,
        saves_below_sp: true,
        ..Rule::known(action)
    })
}
