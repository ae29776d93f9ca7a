//! From registers and a copy of the stack to a call chain.
//!
//! Each code address is turned once into a rule (`resolve`), from call frame information or,
//! failing that, from the code itself. A walk then only applies cached rules.

mod cfi;
mod chain;
mod exidx;
mod expression;
mod go;
mod go_table;
mod machine;
mod resolve;
mod rule;
mod scan;
mod signal;
mod skid;
mod startup;

use rustc_hash::FxHashMap;

pub use machine::Registers;
pub(crate) use resolve::UnwindTables;

use crate::{Arch, Binary};
use chain::Stop;
use machine::Machine;
use rule::{Action, Rule};

/// A place in a binary.
#[derive(Clone, Copy)]
pub struct Code<'a> {
    pub binary: &'a Binary,
    pub offset: u64,
}

/// What lies at an address.
pub enum Located<'a> {
    Code(Code<'a>),
    /// Mapped executable, but made by a JIT compiler or from a missing file.
    NoBinary,
    Unmapped,
}

/// The executable mappings of a process at the time of a sample.
pub trait AddressSpace {
    fn locate(&mut self, address: u64) -> Located<'_>;
}

/// What a sample holds of a thread's user-space state.
#[derive(Clone, Copy)]
pub struct UserState<'a> {
    pub arch: Arch,
    pub big_endian: bool,
    pub registers: Registers,
    /// The valid bytes, from the stack pointer up.
    pub stack: &'a [u8],
    /// The kernel's walk of the frame pointers, beginning with the program counter. May be empty.
    pub frame_pointer_chain: &'a [u64],
}

/// Why a walk stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum StackEnd {
    /// At the code that began the process or thread.
    Whole,
    CopyExhausted,
    MissingBinary,
    NoUnwindInfo,
    /// The unwind data led to something that cannot be a caller.
    BadFrame,
    TooDeep,
    /// The stack of a precise sample was copied too late to show the callers.
    Skid,
    /// The callers are on another stack, and no frame pointer leads to them.
    OtherStack,
}

/// Walks stacks, and remembers the rule for each address that it has met.
#[derive(Default)]
pub struct Unwinder {
    rules: FxHashMap<Key, Rule>,
    is_startup: FxHashMap<Key, bool>,
    ends_a_call: FxHashMap<Key, bool>,
    context: Box<gimli::UnwindContext<usize>>,
    /// Where the frames of the last stack ended.
    frame_ends: Vec<u64>,
}

/// A binary with `Frame::interrupted` in its low bit, and an offset.
type Key = (u64, u64);

/// About 20 MB.
const MAX_RULES: usize = 200_000;

#[derive(Clone, Copy)]
struct Frame {
    pc: u64,
    /// Stopped at any instruction, by a sample or a signal, and not in a call.
    interrupted: bool,
}

impl Frame {
    /// A return address may already belong to the next function.
    fn lookup_address(self) -> u64 {
        self.pc.wrapping_sub(u64::from(!self.interrupted))
    }

    /// A return to a signal trampoline follows no call, and is named by its own address.
    fn shown_address(self, rule: &Rule) -> u64 {
        if rule.is_signal_frame {
            self.pc
        } else {
            self.lookup_address()
        }
    }
}

impl Unwinder {
    pub const MAX_FRAMES: usize = 1024;
    /// Stands among the frames where the kernel's chain skipped callers. No code has this address.
    pub const SKIPPED: u64 = 1;

    /// Appends the virtual address by which to look up each frame, leaf first: the exact one for
    /// an interrupted frame or a signal trampoline, and otherwise the return address less one.
    pub fn unwind(
        &mut self,
        state: &UserState,
        space: &mut impl AddressSpace,
        out: &mut Vec<u64>,
    ) -> StackEnd {
        // The kernel starts its own chain at the interrupt, even if the sample has another address.
        match (state.registers.pc, state.frame_pointer_chain.first()) {
            (Some(pc), Some(&interrupted)) if pc != interrupted && state.arch.is_x86() => {
                self.unwind_with_skid(state, [pc, interrupted], space, out)
            }
            _ => self.walk(state, space, out),
        }
    }

    fn walk(
        &mut self,
        state: &UserState,
        space: &mut impl AddressSpace,
        out: &mut Vec<u64>,
    ) -> StackEnd {
        let Some(pc) = state.registers.pc else {
            return StackEnd::BadFrame;
        };
        let mut frame = Frame {
            pc,
            interrupted: true,
        };
        let Some(mut machine) = Machine::new(state) else {
            out.push(pc);
            return StackEnd::BadFrame;
        };
        // The next stack mostly has its outer frames at the same addresses. Reading those at once
        // overlaps the cache misses that the walk would take one after another.
        let words = self
            .frame_ends
            .drain(..)
            .filter_map(|end| machine.read(end.wrapping_sub(8)));
        std::hint::black_box(words.fold(0, |all, word| all ^ word));
        let (arch, first) = (state.arch, out.len());
        // What to report if the last step was a guess and turns out wrong.
        let mut doubt = None;
        let mut stop = Stop {
            frame,
            frame_pointer: machine.frame_pointer(),
            floor: machine.floor,
        };
        let end = loop {
            if out.len() - first >= Self::MAX_FRAMES {
                out.truncate(first + Self::MAX_FRAMES);
                return StackEnd::TooDeep;
            }
            let (rule, unknown) = match space.locate(frame.lookup_address()) {
                Located::Code(code) if code.binary.elf.arch == Some(arch) => {
                    (self.rule(code, arch, frame), StackEnd::NoUnwindInfo)
                }
                Located::Code(_) | Located::NoBinary => (&Rule::UNKNOWN, StackEnd::MissingBinary),
                Located::Unmapped => match without_signature(arch, frame, space) {
                    Some(plain) => {
                        frame = plain;
                        continue;
                    }
                    None => {
                        // The sample itself is a fact, even if its mapping was lost.
                        if out.len() == first {
                            out.push(pc);
                        }
                        break doubt.unwrap_or(StackEnd::BadFrame);
                    }
                },
            };
            out.push(frame.shown_address(rule));
            stop = Stop {
                frame,
                frame_pointer: machine.frame_pointer(),
                floor: machine.floor,
            };
            let step = match &rule.action {
                Action::Offsets(offsets) => machine.apply_offsets(offsets, rule, frame),
                Action::General(general) => machine.apply_general(general, rule, frame),
                Action::Root if stop.frame_pointer != Some(0) && !frame.interrupted => {
                    break StackEnd::Whole;
                }
                Action::Root | Action::Outermost => return StackEnd::Whole,
                Action::SwitchesStack { .. } => {
                    let caller = rule
                        .has_frame_record
                        .then(|| machine.follow_frame_pointer());
                    caller.flatten().ok_or(StackEnd::OtherStack)
                }
                Action::AfterClone(_) if machine.is_new_thread() => return StackEnd::Whole,
                Action::AfterClone(offsets) => machine.apply_offsets(offsets, rule, frame),
                Action::Frameless => {
                    let caller = machine.follow_frame_pointer().ok_or(unknown);
                    out.extend(caller.is_ok().then_some(Self::SKIPPED));
                    caller
                }
                Action::Unknown => machine.follow_frame_pointer().ok_or(unknown),
            };
            doubt = rule.is_guess.then_some(unknown);
            let is_signal_frame = rule.is_signal_frame;
            self.frame_ends.push(machine.floor);
            frame = match step {
                // Some ABIs end the stack with a null return address.
                Ok(0) => break doubt.unwrap_or(StackEnd::Whole),
                Ok(pc) if arch == Arch::Arm => Frame {
                    pc: pc & !1,
                    interrupted: is_signal_frame,
                },
                Ok(pc) => Frame {
                    pc,
                    interrupted: is_signal_frame,
                },
                Err(StackEnd::CopyExhausted) => break StackEnd::CopyExhausted,
                Err(end) => break doubt.unwrap_or(end),
            };
        };
        // The frame pointer of a frameless function may have led nowhere.
        out.pop_if(|last| *last == Self::SKIPPED && stop.frame.pc != Self::SKIPPED);
        self.follow_chain(state, (stop, end), space, (out, first))
    }

    /// The return address of the function at `ip`, if the frame-pointer chain skips it because
    /// that function has no frame record, and the link register still holds it.
    pub fn leaf_caller(
        &mut self,
        arch: Arch,
        ip: u64,
        link_register: u64,
        space: &mut impl AddressSpace,
    ) -> Option<u64> {
        let Located::Code(code) = space.locate(ip) else {
            return None;
        };
        if !arch.abi().link_register || code.binary.elf.arch != Some(arch) {
            return None;
        }
        let rule = self.rule(
            code,
            arch,
            Frame {
                pc: ip,
                interrupted: true,
            },
        );
        if !matches!(&rule.action, Action::Offsets(offsets) if !offsets.saves_return_address) {
            return None;
        }
        let thumb_bit = u64::from(arch == Arch::Arm);
        let caller = Frame {
            pc: link_register & !thumb_bit,
            interrupted: false,
        };
        match space.locate(caller.lookup_address()) {
            Located::Unmapped => without_signature(arch, caller, space).map(|plain| plain.pc),
            _ => Some(caller.pc),
        }
    }

    #[inline]
    fn rule(&mut self, code: Code, arch: Arch, frame: Frame) -> &Rule {
        if self.rules.len() >= MAX_RULES {
            self.rules.clear();
        }
        let key = (
            code.binary.id << 1 | u64::from(frame.interrupted),
            code.offset,
        );
        let resolve = || resolve::rule(code, arch, frame.interrupted, &mut self.context);
        self.rules.entry(key).or_insert_with(resolve)
    }
}

/// Pointer authentication signs a return address in the bits that addresses do not use. The
/// recording does not say how many those are, so each size of address space is tried.
#[cold]
fn without_signature(arch: Arch, frame: Frame, space: &mut impl AddressSpace) -> Option<Frame> {
    if arch != Arch::Aarch64 || frame.interrupted {
        return None;
    }
    let stripped = [52, 48, 47, 42, 39].map(|bits| Frame {
        pc: frame.pc & ((1 << bits) - 1),
        ..frame
    });
    let mut changed = stripped.into_iter().filter(|plain| plain.pc != frame.pc);
    changed.find(|plain| !matches!(space.locate(plain.lookup_address()), Located::Unmapped))
}
