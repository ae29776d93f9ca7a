//! The instructions of aarch64, as far as they touch the stack.

use super::{Flow, State, Symbolic};

const FP: u8 = 29;

const SP: u8 = 31;
/// Where GCC puts the size of a frame that is too large for an immediate.
const FRAME_SIZE: u8 = 12;
/// `stp x16, x30, [sp, #-16]!`
const PLT_HEADER: u32 = 0xa9bf_7bf0;

pub(super) fn execute(state: &mut State, before: &[u8], code: &[u8]) -> Option<(usize, Flow)> {
    let word = u32::from_le_bytes(*code.first_chunk()?);
    let register = |shift: u32| (word >> shift & 31) as u8;
    let signed =
        |shift: u32, bits: u32| i64::from((word << (32 - shift - bits)) as i32 >> (32 - bits));
    let is = |mask: u32, value: u32| word & mask == value;
    let (target, base) = (register(0), register(5));
    let is_load = word & 1 << 22 != 0;
    let mut flow = Flow::Next;
    if is(0xfc00_0000, 0x1400_0000) {
        flow = Flow::Jump(4 * signed(0, 26) - 4);
    } else if is(0xff00_0000, 0x5400_0000) || is(0x7e00_0000, 0x3400_0000) {
        flow = Flow::Branch(4 * signed(5, 19) - 4);
    } else if is(0x7e00_0000, 0x3600_0000) {
        flow = Flow::Branch(4 * signed(5, 14) - 4);
    } else if is(0xfc00_0000, 0x9400_0000) || is(0xfeff_f000, 0xd63f_0000) {
        flow = Flow::Call;
    } else if matches!(
        word,
        0xd65f_03c0 | 0xd65f_0bff | 0xd65f_0fff | 0xd61f_0200 | 0xd61f_0220
    ) {
        // Returns, and tail calls through x16 or x17. A PLT's header leaves two words behind.
        if before
            .as_rchunks()
            .1
            .last_chunk::<4>()
            .is_some_and(|words| u32::from_le_bytes(words[0]) == PLT_HEADER)
        {
            state.move_sp(16);
        }
        flow = Flow::Leave;
    } else if is(0xffff_fc1f, 0xd61f_0000) {
        flow = Flow::Indirect;
    } else if is(0xfe00_0000, 0xd600_0000) || is(0xffe0_001f, 0xd420_0000) || word >> 16 == 0 {
        return None;
    } else if let Some(size) = frame_size(word) {
        state.set(FRAME_SIZE, Symbolic::Constant(size));
    } else if is(0xbfff_ffff, 0x8b2c_63ff) {
        // `add` or `sub sp, sp, x12`, whose constant may have been loaded before the scan began.
        let recent = before.as_rchunks().1.iter().rev().take(8);
        let size = match state.get(FRAME_SIZE) {
            Symbolic::Constant(size) => Some(size),
            _ => recent.copied().map(u32::from_le_bytes).find_map(frame_size),
        };
        let amount = size.map(|size| if word & 1 << 30 == 0 { size } else { -size });
        state.set(
            SP,
            amount.map_or(Symbolic::Unknown, |it| state.get(SP).plus(it)),
        );
    } else if is(0xbf80_0000, 0x9100_0000) && (target == SP || target == FP && base == SP) {
        let amount = i64::from(word >> 10 & 0xfff) << (12 * (word >> 22 & 1));
        let amount = if word & 1 << 30 == 0 { amount } else { -amount };
        state.set(
            target,
            if base >= FP {
                state.get(base).plus(amount)
            } else {
                Symbolic::Unknown
            },
        );
    } else if target == SP && (is(0xbfe0_0000, 0x8b20_0000) || is(0xff80_0000, 0x9200_0000)) {
        state.set(SP, Symbolic::Unknown);
    } else if base == SP && is(0x3a00_0000, 0x2800_0000) {
        let is_vector = word & 1 << 26 != 0;
        let size = if is_vector {
            4 << (word >> 30)
        } else {
            4 << (word >> 31)
        };
        let registers: &[u8] = if size == 8 && !is_vector {
            &[target, register(10)]
        } else {
            &[]
        };
        transfer(
            state,
            registers,
            is_load,
            signed(15, 7) * size,
            word >> 23 & 3,
        );
    } else if base == SP && is(0x3b20_0400, 0x3800_0400) {
        let registers: &[u8] = if is(0xff80_0000, 0xf800_0000) {
            &[target]
        } else {
            &[]
        };
        transfer(state, registers, is_load, signed(12, 9), word >> 10 & 3);
    } else if base == SP && is(0xff80_0000, 0xf900_0000) {
        transfer(
            state,
            &[target],
            is_load,
            8 * i64::from(word >> 10 & 0xfff),
            2,
        );
    }
    Some((4, flow))
}

/// The constant of `mov x12, #n`.
fn frame_size(word: u32) -> Option<i64> {
    (word & 0xffe0_001f == 0xd280_000c).then_some((word >> 5 & 0xffff).into())
}

/// A load or store at `sp + offset`. Mode 1 moves sp afterwards, and mode 3 before.
fn transfer(state: &mut State, registers: &[u8], is_load: bool, offset: i64, mode: u32) {
    let first = if mode == 1 { 0 } else { offset };
    // Only callee-saved registers matter to a caller.
    for (&register, at) in registers
        .iter()
        .zip([first, first + 8])
        .filter(|it| (19..SP).contains(it.0))
    {
        match is_load {
            true => state.set(register, state.load(at)),
            false => state.store(at, state.get(register)),
        }
    }
    if mode & 1 != 0 {
        state.move_sp(offset);
    }
}
