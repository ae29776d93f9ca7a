//! A rule for code without unwind data, found by following it forward to its return.
//!
//! This covers PLTs, `_init`, the C runtime's stubs, most handwritten assembly, and the C code of
//! Arm and RISC-V distributions, which is mostly built without unwind tables. Only what moves the
//! stack pointer, or moves a register to or from the stack, is simulated: a function must have
//! undone everything else by the time it returns.

mod aarch64;
mod arm;
mod riscv;
mod x86;

use rustc_hash::FxHashSet;

pub(super) use x86::is_prologue as is_x86_prologue;

use super::resolve;
use super::rule::{Action, General, Offsets, Rule, Value};
use crate::arch::{Abi, REGISTERS};
use crate::elf::Elf;
use crate::{Arch, Binary};

const MAX_INSTRUCTIONS: usize = 2048;
/// What a decoder sees: this many bytes before an instruction, and as many from it on.
const CONTEXT: usize = 32;

/// Where execution goes after an instruction.
enum Flow {
    Next,
    /// Nothing but alignment, or the mark of a branch target.
    Padding,
    Call,
    Jump(i64),
    Branch(i64),
    /// A return, or a tail call that has the same effect.
    Leave,
    /// A jump through a register: a tail call or a `switch`.
    Indirect,
}

/// A value in terms of the registers at the start of the scan.
#[derive(Clone, Copy, PartialEq)]
enum Symbolic {
    Register(u8, i64),
    /// What is stored at a register plus a constant.
    Memory(u8, i64),
    Constant(i64),
    Unknown,
}

impl Symbolic {
    fn plus(self, amount: i64) -> Symbolic {
        match self {
            Symbolic::Register(register, offset) => Symbolic::Register(register, offset + amount),
            Symbolic::Constant(value) => Symbolic::Constant(value + amount),
            _ if amount == 0 => self,
            _ => Symbolic::Unknown,
        }
    }

    fn sum(self, other: Symbolic) -> Symbolic {
        match (self, other) {
            // The bound keeps repeated doubling from overflowing.
            (value, Symbolic::Constant(amount)) | (Symbolic::Constant(amount), value)
                if i32::try_from(amount).is_ok() =>
            {
                value.plus(amount)
            }
            _ => Symbolic::Unknown,
        }
    }
}

#[derive(Clone)]
struct State {
    abi: &'static Abi,
    registers: [Symbolic; REGISTERS],
    stores: Vec<(Symbolic, Symbolic)>,
    /// The value of each base that `rebase_sp` made up. Their numbers follow the registers'.
    bases: Vec<Symbolic>,
}

impl State {
    fn get(&self, register: u8) -> Symbolic {
        self.registers[usize::from(register)]
    }

    fn set(&mut self, register: u8, value: Symbolic) {
        self.registers[usize::from(register)] = value;
    }

    fn move_sp(&mut self, amount: i64) {
        self.set(self.abi.sp, self.get(self.abi.sp).plus(amount));
    }

    /// Sets the stack pointer to `value + offset`. Even if that is unknown, what is pushed from
    /// here on can be popped again.
    fn rebase_sp(&mut self, value: Symbolic, offset: i64) {
        let base = match (value, u8::try_from(REGISTERS + self.bases.len())) {
            (Symbolic::Register(..), _) | (_, Err(_)) => value,
            (_, Ok(number)) => {
                self.bases.push(value);
                Symbolic::Register(number, 0)
            }
        };
        self.set(self.abi.sp, base.plus(offset));
    }

    fn store(&mut self, sp_offset: i64, value: Symbolic) {
        self.stores
            .push((self.get(self.abi.sp).plus(sp_offset), value));
    }

    fn load(&self, sp_offset: i64) -> Symbolic {
        self.load_from(self.get(self.abi.sp).plus(sp_offset))
    }

    fn load_from(&self, address: Symbolic) -> Symbolic {
        let Symbolic::Register(base, offset) = address else {
            return Symbolic::Unknown;
        };
        let stored = self.stores.iter().rfind(|store| store.0 == address);
        stored.map_or(Symbolic::Memory(base, offset), |store| store.1)
    }

    /// The rule that gives this state, which is the caller's.
    fn offsets(&self) -> Option<Offsets> {
        let abi = self.abi;
        let Symbolic::Register(base, cfa) = self.get(abi.sp) else {
            return None;
        };
        let saved = self
            .registers
            .iter()
            .zip(0..)
            .filter_map(|(value, register)| match *value {
                Symbolic::Memory(from, offset) if from == base && offset < cfa => {
                    Some((register, offset - cfa))
                }
                _ => None,
            });
        let offsets = Offsets::new((base, cfa), abi.ra, saved)?;
        let is_untouched = abi.link_register && self.get(abi.ra) == Symbolic::Register(abi.ra, 0);
        let is_real = usize::from(base) < REGISTERS && cfa >= 0;
        (is_real && (offsets.saves_return_address || is_untouched)).then_some(offsets)
    }

    /// The same for a function that realigned the stack, and keeps its CFA in a spare register or
    /// in its frame.
    fn realigned(&self) -> Option<General> {
        let abi = self.abi;
        let (word, fp) = (i64::from(abi.word), abi.frame_record?.fp);
        let Symbolic::Register(base, 0) = self.get(abi.sp) else {
            return None;
        };
        if base == abi.sp || base == fp || self.get(abi.ra) != Symbolic::Memory(base, -word) {
            return None;
        }
        let in_frame = |value: Symbolic| match value {
            Symbolic::Memory(from, offset) if from == abi.sp || from == fp => {
                Some(Value::AtRegister(from, offset))
            }
            _ => None,
        };
        let saved = self.registers.iter().zip(0..);
        Some(General {
            cfa: match usize::from(base).checked_sub(REGISTERS) {
                Some(index) => in_frame(self.bases[index])?,
                None => Value::Register(base, 0),
            },
            registers: saved
                .filter_map(|(&value, register)| Some((register, in_frame(value)?)))
                .collect(),
            return_address: Some(Value::AtCfa(-word)),
            return_register: abi.ra,
        })
    }
}

/// A window on the code, which moves as needed.
struct Window<'a> {
    elf: &'a Elf,
    start: u64,
    bytes: Vec<u8>,
}

impl Window<'_> {
    /// The bytes before `pc`, and those from it on.
    fn around(&mut self, pc: u64) -> Option<(&[u8], &[u8])> {
        let inside = CONTEXT as u64..self.bytes.len().saturating_sub(CONTEXT) as u64;
        if !inside.contains(&pc.wrapping_sub(self.start)) {
            // A segment may begin less than the whole context before.
            (self.start, self.bytes) =
                [CONTEXT as u64, 16, 6, 0].into_iter().find_map(|before| {
                    let start = pc.checked_sub(before)?;
                    let bytes = self
                        .elf
                        .read_at(start, 512)
                        .filter(|it| it.len() as u64 > before)?;
                    Some((start, bytes))
                })?;
        }
        self.bytes.split_at_checked((pc - self.start) as usize)
    }
}

pub(super) fn rule(binary: &Binary, arch: Arch, pc: u64, interrupted: bool) -> Option<Rule> {
    let mut window = Window {
        elf: &binary.elf,
        start: 0,
        bytes: Vec::new(),
    };
    let (before, code) = window.around(pc)?;
    let decode = match arch {
        Arch::X86_64 | Arch::X86 => x86::execute,
        Arch::Aarch64 => aarch64::execute,
        Arch::Arm
            if resolve::is_thumb(binary, pc)
                .unwrap_or_else(|| arm::looks_like_thumb(pc, before, code)) =>
        {
            arm::execute_thumb
        }
        Arch::Arm => arm::execute,
        Arch::Riscv64 => riscv::execute,
        Arch::S390x => return None,
    };
    let abi = arch.abi();
    let is_after_clone = arch.is_x86() && interrupted && x86::tests_system_call(before, code);
    let registers = std::array::from_fn(|number| Symbolic::Register(number as u8, 0));
    let mut paths = vec![(
        pc,
        !interrupted,
        State {
            abi,
            registers,
            stores: Vec::new(),
            bases: Vec::new(),
        },
    )];
    let mut visited = FxHashSet::default();
    while let Some((mut pc, mut after_call, mut state)) = paths.pop() {
        while visited.len() < MAX_INSTRUCTIONS && visited.insert(pc) {
            let Some((before, code)) = window.around(pc) else {
                break;
            };
            // After a call that never returns comes another function.
            if after_call && begins_function(binary, arch, pc, code) {
                break;
            }
            if after_call && abi.link_register {
                state.set(abi.ra, Symbolic::Unknown);
            }
            let Some((length, flow)) = decode(&mut state, before, code) else {
                break;
            };
            let next = pc.wrapping_add(length as u64);
            pc = match flow {
                Flow::Padding if after_call && length > 1 => break,
                Flow::Next | Flow::Padding | Flow::Call => next,
                Flow::Jump(distance) => next.wrapping_add_signed(distance),
                Flow::Branch(distance) => {
                    paths.push((next.wrapping_add_signed(distance), false, state.clone()));
                    next
                }
                // Only an epilogue reloads the link register. Otherwise a case of the `switch`
                // follows, or after a leaf's tail call another function, which does as well.
                Flow::Indirect if !matches!(state.get(abi.ra), Symbolic::Memory(..)) => next,
                Flow::Leave | Flow::Indirect => {
                    if arch.is_x86()
                        && let Some(general) = state.realigned()
                    {
                        return Some(Rule::guess(Action::General(Box::new(general))));
                    }
                    let Some(offsets) = state.offsets() else {
                        break;
                    };
                    let action = if is_after_clone {
                        Action::AfterClone
                    } else {
                        Action::Offsets
                    };
                    return Some(Rule::guess(action(offsets)));
                }
            };
            after_call = matches!(flow, Flow::Call) || after_call && matches!(flow, Flow::Padding);
        }
    }
    None
}

fn begins_function(binary: &Binary, arch: Arch, pc: u64, code: &[u8]) -> bool {
    resolve::next_function(binary, pc.wrapping_sub(1)) == Some(pc)
        || binary
            .symbol_at(pc)
            .is_some_and(|symbol| symbol.start == pc)
        || arch.is_x86() && x86::is_prologue(code)
}
