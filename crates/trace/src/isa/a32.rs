//! The A32 instructions that change or mark the flow of control.

use super::{Instruction, Waypoints};
use crate::Kind;
use crate::bits::{bit, field, signed_field};

const SP: u32 = 13;
const LR: u32 = 14;
const PC: u32 = 15;
/// The PC reads as the instruction's address plus this.
const PC_BIAS: i32 = 8;

pub fn classify(word: u32, waypoints: Waypoints) -> Instruction {
    let condition = word >> 28;
    if condition == 0xf {
        return unconditional(word, waypoints);
    }
    let instruction = match field(word, 25, 3) {
        0b000 | 0b001 => data_processing(word, waypoints),
        0b010 => load(word),
        0b011 if word & 0x10 == 0 => load(word),
        0b100 => load_multiple(word),
        0b101 => {
            let kind = if bit(word, 24) {
                Kind::Call
            } else {
                Kind::Jump
            };
            Instruction::direct(kind, signed_field(word, 0, 24) * 4 + PC_BIAS)
        }
        0b111 => coprocessor_barrier(word, waypoints),
        _ => Instruction::PLAIN,
    };
    Instruction {
        conditional: condition != 0xe && instruction.kind.is_branch(),
        ..instruction
    }
}

fn unconditional(word: u32, waypoints: Waypoints) -> Instruction {
    const RFE: u32 = 0xf810_0000;
    if field(word, 25, 3) == 0b101 {
        let displacement = signed_field(word, 0, 24) * 4 + field(word, 24, 1) as i32 * 2;
        return Instruction::direct(Kind::Call, displacement + PC_BIAS).switching_isa();
    }
    match word & !0xf {
        0xf57f_f060 => Instruction::of(Kind::Barrier),
        0xf57f_f040 | 0xf57f_f050 => Instruction::optional(Kind::Barrier, waypoints.data_barriers),
        _ if word & 0xfe50_0000 == RFE => Instruction::of(Kind::ExceptionReturn),
        _ => Instruction::PLAIN,
    }
}

fn data_processing(word: u32, waypoints: Waypoints) -> Instruction {
    const BX: u32 = 0x012f_ff10;
    const BXJ: u32 = 0x012f_ff20;
    const BLX: u32 = 0x012f_ff30;
    const ERET: u32 = 0x0160_006e;
    const MOV_PC_LR: u32 = 0x01a0_f00e;
    const WFE: u32 = 0x0320_f002;
    const WFI: u32 = 0x0320_f003;
    let word = word & 0x0fff_ffff;
    let is_multiply_or_transfer = word & 0x0200_0090 == 0x90;
    // Comparisons write no register, and their encodings also hold the system instructions.
    let has_destination = field(word, 23, 2) != 0b10 && !is_multiply_or_transfer;
    let sets_flags = bit(word, 20);
    Instruction::of(match word {
        WFE | WFI => return Instruction::optional(Kind::Wait, waypoints.waits),
        ERET => Kind::ExceptionReturn,
        MOV_PC_LR => Kind::Return,
        _ if word == BX | LR => Kind::Return,
        _ if matches!(word & !0xf, BX | BXJ) => Kind::IndirectJump,
        _ if word & !0xf == BLX => Kind::IndirectCall,
        _ if !has_destination || field(word, 12, 4) != PC => Kind::Plain,
        _ if sets_flags => Kind::ExceptionReturn,
        _ => Kind::IndirectJump,
    })
}

fn load(word: u32) -> Instruction {
    let loads_word = word & 0x0050_0000 == 0x0010_0000;
    let pops = field(word, 16, 4) == SP && field(word, 23, 3) == 0b001;
    Instruction::of(match loads_word && field(word, 12, 4) == PC {
        false => Kind::Plain,
        true if pops => Kind::Return,
        true => Kind::IndirectJump,
    })
}

fn load_multiple(word: u32) -> Instruction {
    let loads_pc = word & 0x0010_8000 == 0x0010_8000;
    let restores_status = bit(word, 22);
    // Frames of the old procedure call standard restore SP and PC through the frame pointer.
    let uses_stack = field(word, 16, 4) == SP || bit(word, SP);
    Instruction::of(match loads_pc {
        false => Kind::Plain,
        true if restores_status => Kind::ExceptionReturn,
        true if uses_stack => Kind::Return,
        true => Kind::IndirectJump,
    })
}

/// The barriers of Armv6, which are writes to CP15. T32 encodes them alike.
pub fn coprocessor_barrier(word: u32, waypoints: Waypoints) -> Instruction {
    match word & 0x0fff_0fff {
        0x0e07_0f95 => Instruction::of(Kind::Barrier),
        0x0e07_0f9a | 0x0e07_0fba => Instruction::optional(Kind::Barrier, waypoints.data_barriers),
        _ => Instruction::PLAIN,
    }
}
