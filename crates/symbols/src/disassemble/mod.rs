//! Machine code as text.

mod a64;
mod arm;
mod x86;

use capstone::Capstone;

/// An instruction set. Arm code is little-endian, even where data is not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Isa {
    A64,
    A32,
    T32,
    X86_64,
    X86_32,
    X86_16,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Instruction {
    /// In bytes.
    pub size: usize,
    /// Such as `bl 0x400a10`, with branch targets as addresses. One that is not understood is
    /// `.inst 0x…`, or in x86 its first byte as `.byte 0x…`.
    pub text: String,
}

/// Each thread needs its own. It sets an instruction set up when it first meets it.
#[derive(Default)]
pub struct Disassembler {
    a64: a64::Decoder,
    arm: arm::Decoder,
    x86: x86::Decoder,
}

impl Disassembler {
    /// The instruction at the start of `code`, which lies at `address`. `None` if it is not all
    /// there.
    ///
    /// In T32, an instruction gets the condition of an `it` only if the calls since that have
    /// followed the code. Other text depends on nothing but the arguments.
    pub fn instruction(&mut self, isa: Isa, address: u64, code: &[u8]) -> Option<Instruction> {
        match isa {
            Isa::X86_64 => self.x86.instruction(64, address, code),
            Isa::X86_32 => self.x86.instruction(32, address, code),
            Isa::X86_16 => self.x86.instruction(16, address, code),
            Isa::A64 | Isa::A32 | Isa::T32 => self.arm_instruction(isa, address, code),
        }
    }

    fn arm_instruction(&mut self, isa: Isa, address: u64, code: &[u8]) -> Option<Instruction> {
        let size = match isa {
            Isa::T32 if !arm::is_wide(*code.get(1)?) => 2,
            _ => 4,
        };
        let code = code.get(..size)?;
        let text = match isa {
            Isa::A64 => self.a64.text(address, code),
            Isa::A32 => self.arm.a32_text(address, code),
            _ => self.arm.t32_text(address, code),
        };
        let text = text.unwrap_or_else(|| {
            // The halves of a wide T32 instruction are stored with the high one first.
            let unit = if isa == Isa::T32 { 2 } else { 4 };
            let bytes = code.chunks(unit).flat_map(|unit| unit.iter().rev());
            bytes.fold(String::from(".inst 0x"), |text, byte| {
                format!("{text}{byte:02x}")
            })
        });
        Some(Instruction { size, text })
    }
}

/// The mnemonic and the operands of the `count`th instruction, if `code` ends with it.
fn last_of(engine: &Capstone, code: &[u8], address: u64, count: usize) -> Option<(String, String)> {
    let all = engine.disasm_count(code, address, count).ok()?;
    let is_whole = all.iter().map(|it| it.len()).sum::<usize>() == code.len();
    let last = all.get(count - 1).filter(|_| is_whole)?;
    let mnemonic = last.mnemonic().filter(|it| !it.is_empty())?;
    Some((mnemonic.to_owned(), last.op_str()?.to_owned()))
}

/// With `ends_in_address`, the last operand loses its `#` and is always in hexadecimal.
fn join(mnemonic: String, operands: &str, ends_in_address: bool) -> String {
    match operands.rsplit_once('#').filter(|_| ends_in_address) {
        Some((head, address)) => format!("{mnemonic} {head}0x{}", address.trim_start_matches("0x")),
        None if operands.is_empty() => mnemonic,
        None => format!("{mnemonic} {operands}"),
    }
}
