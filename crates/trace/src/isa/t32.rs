//! The T32 instructions that change or mark the flow of control.

use super::{Instruction, Waypoints, a32};
use crate::Kind;
use crate::bits::{bit, field, signed_field};

const SP: u32 = 13;
const PC: u32 = 15;
/// The PC reads as the instruction's address plus this.
const PC_BIAS: i32 = 4;

/// The size of the instruction that starts with this halfword.
pub fn size(first: u16) -> u8 {
    if first >= 0xe800 { 4 } else { 2 }
}

pub fn classify_narrow(half: u16, waypoints: Waypoints) -> Instruction {
    const BX_LR: u32 = 0x4770;
    const BXNS_LR: u32 = 0x4774;
    const MOV_PC_LR: u32 = 0x46f7;
    const WFE: u32 = 0xbf20;
    const WFI: u32 = 0xbf30;
    let half = u32::from(half);
    let jump = |halfwords: i32| Instruction::direct(Kind::Jump, halfwords * 2 + PC_BIAS);
    let instruction = match half {
        BX_LR | BXNS_LR | MOV_PC_LR => Instruction::of(Kind::Return),
        0x4700..=0x477f => Instruction::of(Kind::IndirectJump),
        0x4780..=0x47ff => Instruction::of(Kind::IndirectCall),
        // ADD and MOV to the PC.
        _ if half & 0xfd87 == 0x4487 => Instruction::of(Kind::IndirectJump),
        // CBZ and CBNZ.
        _ if half & 0xf500 == 0xb100 => {
            jump((field(half, 9, 1) << 5 | field(half, 3, 5)) as i32).conditional()
        }
        // POP with the PC.
        0xbd00..=0xbdff => Instruction::of(Kind::Return),
        WFE | WFI => Instruction::optional(Kind::Wait, waypoints.waits),
        0xd000..=0xddff => jump(signed_field(half, 0, 8)).conditional(),
        0xe000..=0xe7ff => jump(signed_field(half, 0, 11)),
        _ => Instruction::PLAIN,
    };
    Instruction {
        size: 2,
        ..instruction
    }
}

/// `word` has the first halfword on top.
pub fn classify_wide(word: u32, address: u64, waypoints: Waypoints) -> Instruction {
    if word & 0xf800_8000 == 0xf000_8000 {
        return branch_or_control(word, address, waypoints);
    }
    let base = field(word, 16, 4);
    let loads_pc = word & 0xff70_0000 == 0xf850_0000 && field(word, 12, 4) == PC;
    let post_increments = !bit(word, 23) && field(word, 8, 4) == 0b1011;
    Instruction::of(match word & 0xffd0_0000 {
        // TBB and TBH.
        _ if word & 0xfff0_00e0 == 0xe8d0_0000 => Kind::IndirectJump,
        // RFE.
        0xe810_0000 | 0xe990_0000 => Kind::ExceptionReturn,
        // LDM, where a base of PC would make it CLRM.
        0xe890_0000 | 0xe910_0000 if bit(word, PC) && base != PC => match base {
            SP => Kind::Return,
            _ => Kind::IndirectJump,
        },
        0xee00_0000 => return a32::coprocessor_barrier(word, waypoints),
        0xf850_0000 | 0xf8d0_0000 if loads_pc && base == SP && post_increments => Kind::Return,
        0xf850_0000 | 0xf8d0_0000 if loads_pc => Kind::IndirectJump,
        _ => Kind::Plain,
    })
}

fn branch_or_control(word: u32, address: u64, waypoints: Waypoints) -> Instruction {
    let (sign, j1, j2) = (field(word, 26, 1), field(word, 13, 1), field(word, 11, 1));
    let low = field(word, 0, 11);
    let top = sign << 2 | (j1 ^ sign ^ 1) << 1 | (j2 ^ sign ^ 1);
    let far = signed_field(top << 21 | field(word, 16, 10) << 11 | low, 0, 24) * 2 + PC_BIAS;
    match word & 0x5000 {
        0x1000 => Instruction::direct(Kind::Jump, far),
        0x5000 => Instruction::direct(Kind::Call, far),
        0x4000 if word & 1 == 1 => low_overhead_loop(word),
        // BLX counts from the PC rounded down to a word.
        0x4000 => Instruction::direct(Kind::Call, far - (address & 2) as i32).switching_isa(),
        _ if field(word, 23, 3) == 0b111 => control(word, waypoints),
        _ => {
            let near = sign << 19 | j2 << 18 | j1 << 17 | field(word, 16, 6) << 11 | low;
            Instruction::direct(Kind::Jump, signed_field(near, 0, 20) * 2 + PC_BIAS).conditional()
        }
    }
}

/// The loops of Armv8.1-M. `DLS`, `LCTP` and the branch futures beside them do not branch.
fn low_overhead_loop(word: u32) -> Instruction {
    if word & 0xff80_f001 != 0xf000_c001 {
        return Instruction::PLAIN;
    }
    let distance = (field(word, 1, 10) << 2 | field(word, 11, 1) << 1) as i32;
    let is_loop_end = field(word, 16, 4) == PC && !bit(word, 22);
    let displacement = if is_loop_end { -distance } else { distance };
    let jump = Instruction::direct(Kind::Jump, displacement + PC_BIAS);
    let loops_for_ever = is_loop_end && field(word, 20, 2) == 0b10;
    Instruction {
        conditional: !loops_for_ever,
        ..jump
    }
}

fn control(word: u32, waypoints: Waypoints) -> Instruction {
    match word {
        0xf3af_8002 | 0xf3af_8003 => Instruction::optional(Kind::Wait, waypoints.waits),
        0xf3bf_8f40..=0xf3bf_8f5f => Instruction::optional(Kind::Barrier, waypoints.data_barriers),
        0xf3bf_8f60..=0xf3bf_8f6f => Instruction::of(Kind::Barrier),
        // BXJ.
        0xf3c0_0000..=0xf3cf_ffff => Instruction::of(Kind::IndirectJump),
        // SUBS PC, LR and ERET.
        0xf3d0_0000..=0xf3df_ffff => Instruction::of(Kind::ExceptionReturn),
        _ => Instruction::PLAIN,
    }
}
