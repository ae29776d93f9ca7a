//! The instructions of 64-bit RISC-V, as far as they touch the stack.

use super::{Flow, State, Symbolic};

const ZERO: u8 = 0;
const RA: u8 = 1;
const SP: u8 = 2;
/// Tail calls and PLTs jump through these.
const T1: u8 = 6;
const T3: u8 = 28;

/// What full-size and compressed instructions have in common. The first register is written.
enum Instruction {
    AddImmediate(u8, u8, i64),
    Add(u8, u8, u8),
    Load(u8, i64),
    Store(u8, i64),
    Clobber(u8),
    Jump(u8, i64),
    JumpRegister(u8, u8),
    Branch(i64),
    Other,
}

/// An immediate whose bits are scattered: each piece is (first bit, length, where it belongs).
fn gather(word: u32, pieces: &[(u32, u32, u32)]) -> i64 {
    let piece = |&(from, length, to): &(u32, u32, u32)| (word >> from & ((1 << length) - 1)) << to;
    pieces.iter().map(piece).sum::<u32>().into()
}

fn signed(word: u32, pieces: &[(u32, u32, u32)]) -> i64 {
    let unused = 64
        - pieces
            .iter()
            .fold(1, |bits, piece| bits.max(piece.1 + piece.2));
    gather(word, pieces) << unused >> unused
}

fn decode(word: u32) -> Option<Instruction> {
    use Instruction::*;
    let [target, first, second] = [7, 15, 20].map(|shift| (word >> shift & 31) as u8);
    let immediate = signed(word, &[(20, 12, 0)]);
    Some(match (word & 0x7f, word >> 12 & 7) {
        (0x13 | 0x1b, 0) => AddImmediate(target, first, immediate),
        (0x37, _) => AddImmediate(target, ZERO, signed(word, &[(12, 20, 12)])),
        (0x33, 0) if word >> 25 == 0 => Add(target, first, second),
        (0x03, 3) if first == SP => Load(target, immediate),
        (0x23, 3) if first == SP => Store(second, signed(word, &[(7, 5, 0), (25, 7, 5)])),
        (0x6f, _) => Jump(
            target,
            signed(word, &[(21, 10, 1), (20, 1, 11), (12, 8, 12), (31, 1, 20)]),
        ),
        (0x67, 0) => JumpRegister(target, first),
        (0x63, _) => Branch(signed(
            word,
            &[(8, 4, 1), (25, 6, 5), (7, 1, 11), (31, 1, 12)],
        )),
        (0x73, 0) if immediate != 0 => return None,
        (0x03 | 0x13 | 0x17 | 0x1b | 0x2f | 0x33 | 0x3b, _) => Clobber(target),
        _ => Other,
    })
}

fn decode_compressed(half: u32) -> Option<Instruction> {
    use Instruction::*;
    const SMALL: &[(u32, u32, u32)] = &[(2, 5, 0), (12, 1, 5)];
    let [target, second] = [7, 2].map(|shift| (half >> shift & 31) as u8);
    let [short_target, short_second] = [target, second].map(|register| 8 + (register & 7));
    Some(match (half & 3, half >> 13) {
        _ if half == 0 => return None,
        (0, 0) => AddImmediate(
            short_second,
            SP,
            gather(half, &[(6, 1, 2), (5, 1, 3), (11, 2, 4), (7, 4, 6)]),
        ),
        (0, 2 | 3) => Clobber(short_second),
        (1, 0 | 1) => AddImmediate(target, target, signed(half, SMALL)),
        (1, 2) => AddImmediate(target, ZERO, signed(half, SMALL)),
        (1, 3) if target == SP => AddImmediate(
            SP,
            SP,
            signed(
                half,
                &[(6, 1, 4), (2, 1, 5), (5, 1, 6), (3, 2, 7), (12, 1, 9)],
            ),
        ),
        (1, 3) => AddImmediate(target, ZERO, signed(half, SMALL) << 12),
        (1, 4) => Clobber(short_target),
        (1, 5) => {
            let pieces = [
                (3, 3, 1),
                (11, 1, 4),
                (2, 1, 5),
                (7, 1, 6),
                (6, 1, 7),
                (9, 2, 8),
                (8, 1, 10),
                (12, 1, 11),
            ];
            Jump(ZERO, signed(half, &pieces))
        }
        (1, 6 | 7) => Branch(signed(
            half,
            &[(3, 2, 1), (10, 2, 3), (2, 1, 5), (5, 2, 6), (12, 1, 8)],
        )),
        (2, 0 | 2) => Clobber(target),
        (2, 3) => Load(target, gather(half, &[(5, 2, 3), (12, 1, 5), (2, 3, 6)])),
        (2, 4) => match (half >> 12 & 1, target, second) {
            (_, ZERO, ZERO) => return None,
            (link, _, ZERO) => JumpRegister(link as u8, target),
            (0, ..) => Add(target, ZERO, second),
            _ => Add(target, target, second),
        },
        (2, 7) => Store(second, gather(half, &[(10, 3, 3), (7, 3, 6)])),
        _ => Other,
    })
}

pub(super) fn execute(state: &mut State, _before: &[u8], code: &[u8]) -> Option<(usize, Flow)> {
    let (length, instruction) = match u16::from_le_bytes(*code.first_chunk()?) {
        half if half & 3 != 3 => (2, decode_compressed(half.into())?),
        _ => (4, decode(u32::from_le_bytes(*code.first_chunk()?))?),
    };
    state.set(ZERO, Symbolic::Constant(0));
    let is_callee_saved = |register| matches!(register, RA | 8 | 9 | 18..=27);
    let mut flow = Flow::Next;
    match instruction {
        Instruction::AddImmediate(target, source, amount) => {
            state.set(target, state.get(source).plus(amount))
        }
        Instruction::Add(target, a, b) => state.set(target, state.get(a).sum(state.get(b))),
        Instruction::Load(target, offset) if is_callee_saved(target) => {
            state.set(target, state.load(offset))
        }
        Instruction::Load(target, _) | Instruction::Clobber(target) => {
            state.set(target, Symbolic::Unknown)
        }
        Instruction::Store(source, offset) => state.store(offset, state.get(source)),
        Instruction::Branch(distance) => flow = Flow::Branch(distance - length as i64),
        Instruction::Jump(ZERO, distance) => flow = Flow::Jump(distance - length as i64),
        Instruction::Jump(RA, _) | Instruction::JumpRegister(RA, _) => flow = Flow::Call,
        Instruction::JumpRegister(ZERO, RA | T1 | T3) | Instruction::JumpRegister(T1, T3) => {
            flow = Flow::Leave
        }
        Instruction::JumpRegister(ZERO, _) => flow = Flow::Indirect,
        Instruction::Jump(..) | Instruction::JumpRegister(..) => return None,
        Instruction::Other => {}
    }
    Some((length, flow))
}
