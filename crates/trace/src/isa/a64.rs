//! The A64 instructions that change or mark the flow of control.

use super::{Instruction, Waypoints};
use crate::Kind;
use crate::bits::{field, signed_field};

#[inline(always)]
pub fn classify(word: u32, waypoints: Waypoints) -> Instruction {
    // One group of the encoding holds all branches and system instructions.
    if field(word, 26, 3) != 0b101 {
        return Instruction::PLAIN;
    }
    let conditional =
        |width| Instruction::direct(Kind::Jump, signed_field(word, 5, width) * 4).conditional();
    match word >> 24 {
        0x14..=0x17 => Instruction::direct(Kind::Jump, signed_field(word, 0, 26) * 4),
        0x94..=0x97 => Instruction::direct(Kind::Call, signed_field(word, 0, 26) * 4),
        // CBZ and CBNZ.
        0x34 | 0x35 | 0xb4 | 0xb5 => conditional(19),
        // TBZ and TBNZ.
        0x36 | 0x37 | 0xb6 | 0xb7 => conditional(14),
        // B.cond and BC.cond, of which the last two conditions mean "always".
        0x54 => Instruction {
            conditional: word & 0xe != 0xe,
            ..conditional(19)
        },
        // CB<cc>, CBB<cc> and CBH<cc>.
        0x74 | 0x75 | 0xf4 | 0xf5 => conditional(9),
        // RETAASPPC and RETABSPPC.
        0x55 if word & 0x00c0_001f == 0x1f => Instruction::of(Kind::Return),
        0xd5 => system(word, waypoints),
        0xd6 | 0xd7 if field(word, 16, 5) == 0x1f => Instruction::of(through_register(word)),
        _ => Instruction::PLAIN,
    }
}

fn through_register(word: u32) -> Kind {
    match field(word, 21, 4) {
        0b0000 | 0b1000 => Kind::IndirectJump,
        0b0001 | 0b1001 => Kind::IndirectCall,
        0b0010 => Kind::Return,
        // ERET and TEXIT.
        0b0100 | 0b0111 => Kind::ExceptionReturn,
        _ => Kind::Plain,
    }
}

fn system(word: u32, waypoints: Waypoints) -> Instruction {
    const WFE: u32 = 0xd503_205f;
    const WFI: u32 = 0xd503_207f;
    const WFET_OR_WFIT: u32 = 0xd503_1000;
    const ISB: u32 = 0xd503_30df;
    const TSTART: u32 = 0xd523_3060;
    if word & !0xf00 == ISB {
        Instruction::of(Kind::Barrier)
    } else if word == WFE || word == WFI || word & !0x3f == WFET_OR_WFIT {
        Instruction::optional(Kind::Wait, waypoints.waits)
    } else if word & !0x1f == TSTART {
        Instruction::optional(Kind::TransactionStart, waypoints.transaction_starts)
    } else {
        Instruction::PLAIN
    }
}
