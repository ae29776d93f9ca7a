//! The integer and SSE instructions of x86, as far as they touch the stack.

use super::{Flow, State, Symbolic};

/// Machine numbers of registers.
const CX: u8 = 1;
const SP: u8 = 4;
const BP: u8 = 5;
const R10: u8 = 10;

/// Whether the thread is at the test of a system call's result, or the two short branches after
/// it. glibc leaves exactly that part of `clone` without unwind data.
pub(super) fn tests_system_call(before: &[u8], code: &[u8]) -> bool {
    let patterns: [&[u8]; 3] = [
        b"\x0f\x05\x48\x85\xc0",
        b"\xcd\x80\x85\xc0",
        b"\xcd\x80\x5f\x5e\x5b\x85\xc0",
    ];
    let bytes = [before, &code[..code.len().min(8)]].concat();
    patterns.iter().any(|pattern| {
        let is_at = |passed| {
            before
                .len()
                .checked_sub(passed)
                .is_some_and(|at| bytes[at..].starts_with(pattern))
        };
        (2..=pattern.len() + 6).any(is_at)
    })
}

/// `push %rbp; mov %rsp, %rbp`
pub(crate) fn is_prologue(code: &[u8]) -> bool {
    matches!(code, [0x55, 0x48, 0x89, 0xe5, ..] | [0x55, 0x89, 0xe5, ..])
}

/// How many registers were pushed since `mov %rsp, %rbp`, if `before` ends in nothing else.
fn pushes_since_prologue(mut before: &[u8]) -> Option<i64> {
    for count in 0.. {
        before = match before {
            [.., 0x89, 0xe5] => return Some(count),
            [rest @ .., 0x41, 0x50..=0x57] | [rest @ .., 0x50..=0x57] => rest,
            _ => break,
        };
    }
    None
}

struct Instruction {
    length: usize,
    /// `0x0fNN` for the two-byte opcodes.
    opcode: u16,
    /// The register in the opcode's low bits, or in the ModRM byte's middle field.
    register: u8,
    operand: Operand,
    immediate: i64,
}

#[derive(Clone, Copy, PartialEq)]
enum Operand {
    None,
    Register(u8),
    Based(u8, i64),
    /// At a fixed address, or one relative to the instruction.
    Fixed,
    Indexed,
}

fn take(code: &mut &[u8], size: usize) -> Option<i64> {
    let bytes = code.split_off(..size)?;
    let unsigned = bytes
        .iter()
        .rev()
        .fold(0, |value, &byte| value << 8 | u64::from(byte));
    let unused = 64 - 8 * size as u32;
    Some((unsigned.unbounded_shl(unused) as i64).unbounded_shr(unused))
}

fn decode(whole: &[u8], is_64: bool) -> Option<Instruction> {
    let whole = &whole[..whole.len().min(15)];
    let mut code = whole;
    let (mut rex, mut full) = (0, 4);
    let mut opcode = loop {
        match *code.split_off_first()? {
            0x66 => full = 2,
            0x26 | 0x2e | 0x36 | 0x3e | 0x64 | 0x65 | 0xf0 | 0xf2 | 0xf3 => {}
            prefix @ 0x40..=0x4f if is_64 => rex = prefix,
            opcode => break u16::from(opcode),
        }
    };
    if opcode == 0x0f {
        opcode = 0x0f00 | u16::from(*code.split_off_first()?);
    }
    let is_wide = rex & 8 != 0;
    if is_wide {
        full = 4;
    }
    let (has_operand, mut immediate_size) = match opcode {
        0x00..=0x3f => [(true, 0), (true, 0), (false, 1), (false, full)]
            .get(usize::from(if opcode & 4 == 0 {
                0
            } else {
                (opcode & 7) - 2
            }))
            .copied()?,
        0x40..=0x5f | 0x90..=0x99 | 0xa4..=0xa7 | 0xaa..=0xaf | 0xc3 | 0xc9 | 0xfc | 0xfd => {
            (false, 0)
        }
        0x0f05 | 0x0f31 | 0x0fa2 | 0x0fc8..=0x0fcf => (false, 0),
        0x6a | 0x70..=0x7f | 0xa8 | 0xb0..=0xb7 | 0xcd | 0xeb => (false, 1),
        0xb8..=0xbf if is_wide => (false, 8),
        0x68 | 0xa9 | 0xb8..=0xbf => (false, full),
        0xa0..=0xa3 if !is_64 => (false, 4),
        0xe8 | 0xe9 | 0x0f80..=0x0f8f => (false, 4),
        0x6b | 0x80 | 0x83 | 0xc0 | 0xc1 | 0xc6 => (true, 1),
        0x0f70..=0x0f73 | 0x0fa4 | 0x0fac | 0x0fba | 0x0fc2 | 0x0fc4..=0x0fc6 => (true, 1),
        0x69 | 0x81 | 0xc7 => (true, full),
        0x63 | 0x84..=0x8b | 0x8d | 0xd0..=0xd3 | 0xd8..=0xdf | 0xf6 | 0xf7 | 0xfe | 0xff => {
            (true, 0)
        }
        0x0f10..=0x0f1f | 0x0f28..=0x0f2f | 0x0f40..=0x0f6f | 0x0f74..=0x0f76 | 0x0f7e | 0x0f7f => {
            (true, 0)
        }
        0x0f90..=0x0f9f | 0x0fa3 | 0x0fa5 | 0x0fab | 0x0fad..=0x0fb1 | 0x0fb3 | 0x0fb6..=0x0fb8 => {
            (true, 0)
        }
        0x0fbb..=0x0fc1 | 0x0fd0..=0x0ffe => (true, 0),
        _ => return None,
    };
    let (mut register, mut operand) = (opcode as u8 & 7 | (rex & 1) << 3, Operand::None);
    if has_operand {
        let modrm = *code.split_off_first()?;
        register = modrm >> 3 & 7 | (rex & 4) << 1;
        operand = decode_operand(modrm, rex, &mut code)?;
        if matches!(opcode, 0xf6 | 0xf7) && register < 2 {
            immediate_size = if opcode == 0xf6 { 1 } else { full };
        }
    }
    let immediate = take(&mut code, immediate_size)?;
    Some(Instruction {
        length: whole.len() - code.len(),
        opcode,
        register,
        operand,
        immediate,
    })
}

fn decode_operand(modrm: u8, rex: u8, code: &mut &[u8]) -> Option<Operand> {
    let (mode, mut base, mut is_indexed) = (modrm >> 6, modrm & 7, false);
    if mode != 3 && base == SP {
        let sib = *code.split_off_first()?;
        (base, is_indexed) = (sib & 7, sib >> 3 & 7 != SP || rex & 2 != 0);
    }
    let is_fixed = mode == 0 && base == BP;
    let displacement = take(
        code,
        if is_fixed {
            4
        } else {
            [0, 1, 4, 0][usize::from(mode)]
        },
    )?;
    let base = base | (rex & 1) << 3;
    Some(match mode {
        3 => Operand::Register(base),
        _ if is_indexed => Operand::Indexed,
        _ if is_fixed => Operand::Fixed,
        _ => Operand::Based(base, displacement),
    })
}

pub(super) fn execute(state: &mut State, before: &[u8], code: &[u8]) -> Option<(usize, Flow)> {
    let word = i64::from(state.abi.word);
    let is_64 = word == 8;
    let dwarf = |number: u8| match number {
        0..8 if is_64 => [0, 2, 1, 3, 7, 6, 4, 5][usize::from(number)],
        _ => number,
    };
    let push = |state: &mut State, value| {
        state.move_sp(-word);
        state.store(0, value);
    };
    let pop = |state: &mut State, register| {
        let value = state.load(0);
        state.move_sp(word);
        state.set(register, value);
    };
    let leave = |state: &mut State| {
        pop(state, state.abi.ra);
        Flow::Leave
    };
    let (sp, bp) = (dwarf(SP), dwarf(BP));
    let is_spare = |register| register == if is_64 { R10 } else { CX };
    let Instruction {
        length,
        opcode,
        register,
        operand,
        immediate,
    } = decode(code, is_64)?;
    let mut flow = Flow::Next;
    match (opcode, register, operand) {
        (0x50..=0x57, ..) => {
            // A saved CFA is read back through the frame pointer.
            if is_spare(register)
                && let Some(count) = pushes_since_prologue(before)
            {
                state.set(bp, state.get(sp).plus(count * word));
            }
            push(state, state.get(dwarf(register)));
        }
        (0x68 | 0x6a, ..) | (0xff, 6, _) => push(state, Symbolic::Unknown),
        (0x58..=0x5f, ..) => pop(state, dwarf(register)),
        (0xc9, ..) => {
            state.set(sp, state.get(bp));
            pop(state, bp);
        }
        (0x81 | 0x83, 0, Operand::Register(SP)) => state.move_sp(immediate),
        (0x81 | 0x83, 5, Operand::Register(SP)) => state.move_sp(-immediate),
        (0x89, SP, Operand::Register(BP)) | (0x8b, BP, Operand::Register(SP)) => {
            state.set(bp, state.get(sp))
        }
        (0x89, BP, Operand::Register(SP)) | (0x8b, SP, Operand::Register(BP)) => {
            state.set(sp, state.get(bp))
        }
        (0x8d, SP, Operand::Based(base @ (SP | BP), offset)) => {
            state.set(sp, state.get(dwarf(base)).plus(offset))
        }
        // GCC realigns the stack with the CFA in a spare register.
        (0x8d, _, Operand::Based(SP, offset)) if is_spare(register) && offset == word => {
            state.set(dwarf(register), state.get(sp).plus(offset))
        }
        (0x8b, _, Operand::Based(BP, offset)) if is_spare(register) => {
            state.set(dwarf(register), state.load_from(state.get(bp).plus(offset)))
        }
        (0x8d, SP, Operand::Based(base, offset)) if is_spare(base) && offset == -word => {
            state.rebase_sp(state.get(dwarf(base)), offset)
        }
        (0x01 | 0x21 | 0x29 | 0x81 | 0x83 | 0x87 | 0x89, _, Operand::Register(SP))
        | (0x03 | 0x23 | 0x2b | 0x87 | 0x8b | 0x8d, SP, _) => state.rebase_sp(Symbolic::Unknown, 0),
        (0x90, 0, _) | (0x0f1e | 0x0f1f, ..) => flow = Flow::Padding,
        // i386 code finds its own address by calling the next instruction.
        (0xe8, ..) if immediate == 0 => push(state, Symbolic::Unknown),
        (0xe8, ..) | (0xff, 2, _) => flow = Flow::Call,
        (0xe9 | 0xeb, ..) => flow = Flow::Jump(immediate),
        (0x70..=0x7f | 0x0f80..=0x0f8f, ..) => flow = Flow::Branch(immediate),
        (0xc3, ..) => flow = leave(state),
        // A jump through the global offset table, which i386 reaches from ebx or ecx.
        (0xff, 4, Operand::Fixed | Operand::Based(1 | 3, _))
            if !is_64 || operand == Operand::Fixed =>
        {
            // A PLT's header hands two pushed words to the dynamic linker.
            if matches!(
                before,
                [.., 0xff, 0x35 | 0xb3, _, _, _, _] | [.., 0xff, 0x31]
            ) {
                state.move_sp(2 * word);
            }
            flow = leave(state);
        }
        // Any other indirect jump may be a `switch`.
        (0xff, 3..=5, _) => return None,
        _ => {}
    }
    Some((length, flow))
}
