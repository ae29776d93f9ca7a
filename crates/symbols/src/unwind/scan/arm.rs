//! The A32 and Thumb instructions of 32-bit Arm, as far as they touch the stack.

use super::{Flow, State, Symbolic};

const THUMB_FP: u8 = 7;
const FP: u8 = 11;
const IP: u8 = 12;
const SP: u8 = 13;
const LR: u8 = 14;
const PC: u8 = 15;
const ALWAYS: u32 = 14;

/// For code without a symbol, since a sample does not say which instruction set was running.
/// Most A32 instructions are unconditional, which shows in their top four bits.
pub(super) fn looks_like_thumb(pc: u64, before: &[u8], code: &[u8]) -> bool {
    let before = before.as_rchunks::<4>().1.iter().rev().take(2);
    let mut votes = 0;
    for &word in before.chain(code.as_chunks().0.iter().take(24)) {
        votes += match word {
            // Returns: `bx lr`, and Thumb's `pop {..., pc}`.
            [0x1e, 0xff, 0x2f, 0xe1] => 8,
            [0x70, 0x47, _, _] | [_, _, 0x70, 0x47] | [_, 0xbd, _, _] | [.., 0xbd] => -8,
            // Small constants, and floating-point and vector instructions, look alike in both.
            [.., 0 | 0xec..=0xef | 0xf2..=0xf4] => 0,
            [.., 0xe0..=0xeb] => 2,
            _ => -1,
        };
        // Looking further could only reach a function in the other set.
        if i32::abs(votes) >= 12 {
            break;
        }
    }
    pc & 2 != 0 || votes <= 0
}

fn signed(value: u32, bits: u32) -> i64 {
    i64::from((value << (32 - bits)) as i32 >> (32 - bits))
}

/// Moves `registers` from or to consecutive words at `sp + offset`, and then adds `step` to sp.
fn transfer(
    state: &mut State,
    registers: impl IntoIterator<Item = u8>,
    is_load: bool,
    (offset, step): (i64, i64),
) -> Flow {
    let mut flow = Flow::Next;
    for (register, at) in registers.into_iter().zip((offset..).step_by(4)) {
        match (register, is_load) {
            (PC, true) => {
                state.set(LR, state.load(at));
                flow = Flow::Leave;
            }
            (4..=FP | LR, true) => state.set(register, state.load(at)),
            (_, true) => {}
            (_, false) => state.store(at, state.get(register)),
        }
    }
    state.move_sp(step);
    flow
}

fn push_or_pop(state: &mut State, list: u32, is_pop: bool) -> Flow {
    let size = 4 * i64::from((list & 0xffff).count_ones());
    let registers = (0..16).filter(|register| list >> register & 1 != 0);
    transfer(
        state,
        registers,
        is_pop,
        if is_pop { (0, size) } else { (-size, -size) },
    )
}

/// The offset and step of `[sp, #n]`, `[sp, #n]!` and `[sp], #n`.
fn addressing(amount: u32, is_indexed: bool, is_up: bool, writes_back: bool) -> (i64, i64) {
    let amount = i64::from(amount) * if is_up { 1 } else { -1 };
    (
        amount * i64::from(is_indexed),
        amount * i64::from(writes_back || !is_indexed),
    )
}

/// `target = source + amount`, of which only the stack and frame pointers matter.
fn add(state: &mut State, target: u8, source: u8, amount: i64) -> Flow {
    match (target, source) {
        (SP | FP | THUMB_FP, SP | FP | THUMB_FP) => {
            state.set(target, state.get(source).plus(amount))
        }
        (SP, _) => state.set(SP, Symbolic::Unknown),
        (PC, LR) => return Flow::Leave,
        (PC, _) => return Flow::Indirect,
        _ => {}
    }
    Flow::Next
}

fn clobber(state: &mut State, target: u8) -> Flow {
    if target == SP {
        state.set(SP, Symbolic::Unknown);
    }
    Flow::Next
}

/// A conditional instruction is taken to execute: either way leads to the function's end.
pub(super) fn execute(state: &mut State, before: &[u8], code: &[u8]) -> Option<(usize, Flow)> {
    let word = u32::from_le_bytes(*code.first_chunk()?);
    let is = |mask: u32, value: u32| word & mask == value;
    let bit = |number: u32| word >> number & 1 != 0;
    let (condition, target, base) = (word >> 28, (word >> 12 & 15) as u8, (word >> 16 & 15) as u8);
    let place = |amount| addressing(amount, bit(24), bit(23), bit(21));
    let flow = if is(0xfe00_0000, 0xfa00_0000) {
        Flow::Call
    } else if condition > ALWAYS {
        Flow::Next
    } else if is(0x0f00_0000, 0x0b00_0000) || is(0x0fff_fff0, 0x012f_ff30) {
        Flow::Call
    } else if is(0x0f00_0000, 0x0a00_0000) {
        let distance = 4 * signed(word, 24) + 4;
        let previous = before.last_chunk().map_or(0, |&it| u32::from_le_bytes(it));
        let follows_its_pop = previous >> 16 == condition << 12 | 0x8bd;
        if condition == ALWAYS || follows_its_pop {
            Flow::Jump(distance)
        } else {
            Flow::Branch(distance)
        }
    } else if is(0x0fff_fff0, 0x012f_ff10) {
        Flow::Leave
    } else if is(0x0fff_0000, 0x092d_0000) || is(0x0fff_0000, 0x08bd_0000) {
        push_or_pop(state, word, bit(20))
    } else if is(0x0fbf_0e00, 0x0d2d_0a00) || is(0x0fbf_0e00, 0x0cbd_0a00) {
        transfer(state, [], false, place(4 * (word & 0xff)))
    } else if is(0x0e4f_0000, 0x040d_0000) {
        transfer(state, [target], bit(20), place(word & 0xfff))
    } else if is(0x0e5f_00d0, 0x004d_00d0) {
        transfer(
            state,
            [target, target | 1],
            !bit(5),
            place(word >> 4 & 0xf0 | word & 0xf),
        )
    } else if is(0x0fe0_0000, 0x0280_0000) || is(0x0fe0_0000, 0x0240_0000) {
        let amount = (word & 0xff).rotate_right(2 * (word >> 8 & 15));
        add(
            state,
            target,
            base,
            addressing(amount, true, bit(23), false).0,
        )
    } else if is(0x0fef_0ff0, 0x01a0_0000) {
        add(state, target, (word & 15) as u8, 0)
    } else if is(0xfc10_f000, 0xe410_f000) {
        // A PLT loads the program counter through ip.
        if base == IP {
            Flow::Leave
        } else {
            Flow::Indirect
        }
    } else if word == 0 || is(0x0ff0_00f0, 0x07f0_00f0) {
        return None;
    } else if is(0x0c00_0000, 0) {
        clobber(state, target)
    } else {
        Flow::Next
    };
    Some((4, flow))
}

pub(super) fn execute_thumb(
    state: &mut State,
    before: &[u8],
    code: &[u8],
) -> Option<(usize, Flow)> {
    let half = u32::from(u16::from_le_bytes(*code.first_chunk()?));
    if half >= 0xe800 {
        let second = u16::from_le_bytes(*code[2..].first_chunk()?);
        return Some((
            4,
            execute_wide(state, half << 16 | u32::from(second), &code[4..])?,
        ));
    }
    let (target, source) = ((half & 7 | half >> 4 & 8) as u8, (half >> 3 & 15) as u8);
    let byte = i64::from(half & 0xff);
    let flow = match half >> 8 {
        0x37 => add(state, THUMB_FP, THUMB_FP, byte),
        0x44 => clobber(state, target),
        0x46 => add(state, target, source, 0),
        0x47 if half & 0x80 != 0 => Flow::Call,
        // A `switch` adds a table's entry to its address just before.
        0x47 if source < IP && before.last() == Some(&0x44) => return None,
        0x47 => Flow::Leave,
        0xaf => add(state, THUMB_FP, SP, 4 * byte),
        0xb0 => add(
            state,
            SP,
            SP,
            4 * if byte < 0x80 { byte } else { 0x80 - byte },
        ),
        0xb1 | 0xb3 | 0xb9 | 0xbb => {
            Flow::Branch(i64::from(half >> 2 & 0x3e | half >> 3 & 0x40) + 2)
        }
        0xb4 | 0xb5 => push_or_pop(state, half & 0xff | (half >> 8 & 1) << LR, false),
        0xbc | 0xbd => push_or_pop(state, half & 0xff | (half >> 8 & 1) << PC, true),
        0xd0..=0xdd => Flow::Branch(2 * signed(half, 8) + 2),
        0xe0..=0xe7 => Flow::Jump(2 * signed(half, 11) + 2),
        0xbe | 0xde => return None,
        // The upper half of a small number in a literal pool.
        _ if half == 0 => return None,
        _ => Flow::Next,
    };
    Some((2, flow))
}

fn execute_wide(state: &mut State, word: u32, after: &[u8]) -> Option<Flow> {
    let is = |mask: u32, value: u32| word & mask == value;
    let bit = |number: u32| word >> number & 1 != 0;
    let [base, loaded, target] = [16, 12, 8].map(|shift| (word >> shift & 15) as u8);
    let twelve_bits = word >> 15 & 0x800 | word >> 4 & 0x700 | word & 0xff;
    let in_words = addressing(4 * (word & 0xff), bit(24), bit(23), bit(21));
    Some(if is(0xf800_8000, 0xf000_8000) {
        branch(word)
    } else if is(0xffff_0000, 0xe92d_0000) || is(0xffff_0000, 0xe8bd_0000) {
        push_or_pop(state, word, bit(20))
    } else if is(0xffbf_0e00, 0xed2d_0a00) || is(0xffbf_0e00, 0xecbd_0a00) {
        transfer(state, [], false, in_words)
    } else if is(0xffff_ffe0, 0xe8df_f000) {
        // A table of branches follows, and its first case is as good as any.
        let first = u16::from_le_bytes(*after.first_chunk()?);
        Flow::Jump(2 * i64::from(if bit(4) { first } else { first & 0xff }))
    } else if is(0xfe4f_0000, 0xe84d_0000) && (bit(24) || bit(21)) {
        transfer(state, [loaded, target], bit(20), in_words)
    } else if is(0xffef_0800, 0xf84d_0800) {
        transfer(
            state,
            [loaded],
            bit(20),
            addressing(word & 0xff, bit(10), bit(9), bit(8)),
        )
    } else if is(0xffef_0000, 0xf8cd_0000) {
        transfer(state, [loaded], bit(20), ((word & 0xfff).into(), 0))
    } else if is(0xff70_f000, 0xf850_f000) {
        Flow::Indirect
    } else if target != PC && (is(0xfbe0_0000, 0xf100_0000) || is(0xfbe0_0000, 0xf1a0_0000)) {
        let amount = match twelve_bits {
            ..0x100 => twelve_bits,
            0x400.. => (twelve_bits & 0x7f | 0x80).rotate_right(twelve_bits >> 7),
            // A byte repeated over the word is no frame size.
            _ => return Some(clobber(state, target)),
        };
        add(
            state,
            target,
            base,
            addressing(amount, true, !bit(23), false).0,
        )
    } else if is(0xfbf0_0000, 0xf200_0000) || is(0xfbf0_0000, 0xf2a0_0000) {
        add(
            state,
            target,
            base,
            addressing(twelve_bits, true, !bit(23), false).0,
        )
    } else if is(0xfe00_0000, 0xea00_0000) || is(0xf800_0000, 0xf000_0000) {
        clobber(state, target)
    } else {
        Flow::Next
    })
}

fn branch(word: u32) -> Flow {
    let [sign, first, second] = [26, 13, 11].map(|number| word >> number & 1);
    let low = word & 0x7ff;
    if word & 0x4000 != 0 {
        Flow::Call
    } else if word & 0x1000 != 0 {
        let top = sign << 2 | (first ^ sign ^ 1) << 1 | second ^ sign ^ 1;
        Flow::Jump(2 * signed(top << 21 | (word >> 16 & 0x3ff) << 11 | low, 24))
    } else if word >> 22 & 15 < ALWAYS {
        let top = sign << 2 | second << 1 | first;
        Flow::Branch(2 * signed(top << 17 | (word >> 16 & 0x3f) << 11 | low, 20))
    } else {
        Flow::Next
    }
}
