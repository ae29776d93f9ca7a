//! The lengths and branches of x86.

use iced_x86::{Code, Decoder, DecoderError, DecoderOptions, Mnemonic, OpKind, Register};

use super::{Emitter, Instruction};
use crate::Kind;

/// `None` if `code` ends too early to tell.
#[inline(never)]
pub fn classify(bits: u32, code: &[u8]) -> Option<Instruction> {
    let mut decoder = Decoder::new(bits, code, DecoderOptions::NONE);
    let decoded = decoder.decode();
    match decoder.last_error() {
        DecoderError::None => {}
        DecoderError::NoMoreBytes => return None,
        _ => return Some(Instruction::INVALID),
    }
    // The instruction was decoded as if at address 0.
    let displacement = match decoded.op0_kind() {
        OpKind::NearBranch16 => Some((decoded.near_branch16() as i16).into()),
        OpKind::NearBranch32 => Some(decoded.near_branch32() as i32),
        OpKind::NearBranch64 => Some(decoded.near_branch64() as i32),
        _ => None,
    };
    use Mnemonic as M;
    let instruction = match (decoded.mnemonic(), displacement) {
        // Its operand is where an abort goes, which the trace tells again.
        (M::Xbegin, _) => Instruction::PLAIN,
        (M::Jmp, Some(distance)) => Instruction::direct(Kind::Jump, distance),
        (M::Call, Some(distance)) => Instruction::direct(Kind::Call, distance),
        (_, Some(distance)) => Instruction::direct(Kind::Jump, distance).conditional(),
        (M::Jmp, _) => Instruction::of(Kind::IndirectJump),
        (M::Call, _) => Instruction::of(Kind::IndirectCall),
        (M::Ret | M::Retf, _) => Instruction::of(Kind::Return),
        (M::Syscall | M::Sysenter, _) => Instruction::of(Kind::SystemCall),
        (M::Sysret | M::Sysretq | M::Sysexit | M::Sysexitq, _) => {
            Instruction::of(Kind::SystemReturn)
        }
        (M::Int | M::Int1 | M::Int3, _) => Instruction::of(Kind::Trap),
        (M::Iret | M::Iretd | M::Iretq | M::Uiret | M::Erets | M::Eretu, _) => {
            Instruction::of(Kind::ExceptionReturn)
        }
        (M::Vmlaunch | M::Vmresume, _) => Instruction::of(Kind::GuestEntry),
        _ => Instruction::PLAIN,
    };
    let is_far_call = matches!(
        decoded.code(),
        Code::Call_ptr1616
            | Code::Call_ptr1632
            | Code::Call_m1616
            | Code::Call_m1632
            | Code::Call_m1664
    );
    use Kind::*;
    let is_far_kind = matches!(
        instruction.kind,
        SystemCall | SystemReturn | Trap | ExceptionReturn | GuestEntry
    );
    let emitter = match decoded.mnemonic() {
        M::Ptwrite => Some(Emitter::Ptwrite),
        M::Mov if decoded.op0_register() == Register::CR3 => Some(Emitter::MovToCr3),
        M::Vmptrld => Some(Emitter::Vmptrld),
        _ => None,
    };
    Some(Instruction {
        emitter,
        size: decoded.len() as u8,
        is_far: is_far_call || is_far_kind || decoded.mnemonic() == M::Retf,
        ..instruction
    })
}
