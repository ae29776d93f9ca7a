//! Signal trampolines, known by their instructions. Few of them have usable unwind data.

use super::rule::{Action, General, Rule, Value};
use crate::Arch;
use crate::elf::Elf;

/// Where the kernel put the interrupted registers, from the trampoline's stack pointer.
struct Context {
    pc: i64,
    first: i64,
    /// The DWARF numbers of the consecutive words at `first`.
    registers: &'static [u8],
}

const ASCENDING: [u8; 32] = {
    let mut numbers = [0; 32];
    let mut index = 0;
    while index < numbers.len() {
        numbers[index] = index as u8;
        index += 1;
    }
    numbers
};

const fn ascending(from: usize, to: usize) -> &'static [u8] {
    ASCENDING.split_at(to).0.split_at(from).1
}

const X86_64: Context = Context {
    first: 40,
    pc: 168,
    registers: &[8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 3, 1, 0, 2, 7],
};
const X86: Context = Context {
    first: 20,
    pc: 60,
    registers: &[7, 6, 5, 4, 3, 2, 1, 0],
};
const X86_RT: Context = Context {
    first: 176,
    pc: 216,
    ..X86
};
const AARCH64: Context = Context {
    first: 312,
    pc: 568,
    registers: ascending(0, 32),
};
const ARM: Context = Context {
    first: 32,
    pc: 92,
    registers: ascending(0, 15),
};
const ARM_RT: Context = Context {
    first: 160,
    pc: 220,
    ..ARM
};
const RISCV64: Context = Context {
    first: 312,
    pc: 304,
    registers: ascending(1, 32),
};
const S390X: Context = Context {
    first: 192,
    pc: 184,
    registers: ascending(0, 16),
};
const S390X_RT: Context = Context {
    first: 352,
    pc: 344,
    ..S390X
};

/// The code that asks for `sigreturn` or `rt_sigreturn`.
fn trampolines(arch: Arch) -> &'static [(&'static [u8], Context)] {
    match arch {
        Arch::X86_64 => &[(b"\x48\xc7\xc0\x0f\0\0\0\x0f\x05", X86_64)],
        Arch::X86 => &[
            (b"\x58\xb8\x77\0\0\0\xcd\x80", X86),
            (b"\xb8\xad\0\0\0\xcd\x80", X86_RT),
        ],
        Arch::Aarch64 => &[(b"\x68\x11\x80\xd2\x01\0\0\xd4", AARCH64)],
        Arch::Arm => &[
            (b"\x77\x70\xa0\xe3\0\0\0\xef", ARM),
            (b"\x4f\xf0\x77\x07\0\xdf", ARM),
            (b"\x77\x27\0\xdf", ARM),
            (b"\xad\x70\xa0\xe3\0\0\0\xef", ARM_RT),
            (b"\x4f\xf0\xad\x07\0\xdf", ARM_RT),
            (b"\xad\x27\0\xdf", ARM_RT),
        ],
        Arch::Riscv64 => &[(b"\x93\x08\xb0\x08\x73\0\0\0", RISCV64)],
        Arch::S390x => &[(b"\x0a\x77", S390X), (b"\x0a\xad", S390X_RT)],
    }
}

/// The rule for `pc` if it is at a trampoline's first instruction or, with `inside`, anywhere in
/// it or just past it: that is where a thread is while the kernel serves the call.
pub(super) fn rule(elf: &Elf, arch: Arch, pc: u64, inside: bool) -> Option<Rule> {
    const LONGEST: u64 = 9;
    let before = if inside { LONGEST } else { 0 };
    let code = elf.read_at(pc.checked_sub(before)?, before + LONGEST)?;
    let (context, executed) = trampolines(arch).iter().find_map(|(pattern, context)| {
        let is_at = |executed: &usize| {
            code.get(before as usize - executed..)
                .is_some_and(|it| it.starts_with(pattern))
        };
        Some((
            context,
            (0..=pattern.len().min(before as usize)).find(is_at)?,
        ))
    })?;
    let word = i64::from(arch.abi().word);
    // The old i386 trampoline begins by popping the signal number.
    let popped = if arch == Arch::X86 && context.pc == X86.pc && executed > 0 {
        word
    } else {
        0
    };
    let places = (0..).map(|index| Value::AtCfa(context.first + index * word));
    let general = General {
        cfa: Value::Register(arch.abi().sp, -popped),
        registers: context.registers.iter().copied().zip(places).collect(),
        return_address: Some(Value::AtCfa(context.pc)),
        return_register: arch.abi().ra,
    };
    Some(Rule {
        is_signal_frame: true,
        ..Rule::known(Action::General(Box::new(general)))
    })
}
