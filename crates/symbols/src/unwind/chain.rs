//! Going on along the kernel's frame-pointer chain where a walk of the stack copy ends.
//!
//! The kernel reads the live memory, so its chain leads past the end of the copy and onto other
//! stacks. But it skips the caller of each function that keeps no frame record, and follows
//! whatever such a function left in the register.

use rustc_hash::FxHashMap;

use super::machine::Machine;
use super::rule::{Action, Rule};
use super::{
    AddressSpace, Code, Frame, Key, Located, MAX_RULES, StackEnd, Unwinder, UserState, startup,
    without_signature,
};
use crate::Arch;

/// The last frame that a walk of the copy found.
#[derive(Clone, Copy)]
pub(super) struct Stop {
    pub frame: Frame,
    pub frame_pointer: Option<u64>,
    /// The frame's stack pointer, or a lower bound for it.
    pub floor: u64,
}

/// The bits of a return address that count: the kernel may have stripped a signature.
fn address_mask(arch: Arch) -> u64 {
    match arch {
        Arch::Aarch64 => (1 << 39) - 1,
        _ => u64::MAX,
    }
}

/// The return addresses that the kernel found from the record at the stop's frame pointer on. Its
/// walk is replayed inside the copy to see where, if at all, it came to that record.
fn replayed<'a>(state: &UserState<'a>, stop: Stop) -> Option<&'a [u64]> {
    let machine = Machine::new(state)?;
    let (mut current, wanted) = (machine.frame_pointer()?, stop.frame_pointer?);
    // A record among the frames that have been walked is not one of their callers'.
    let walked = machine.floor..stop.floor;
    if walked.contains(&wanted) && walked.end - walked.start <= state.stack.len() as u64 {
        return None;
    }
    let mut rest = state.frame_pointer_chain.get(1..)?;
    while current != wanted {
        let (next, return_address) = machine.read_frame_record(current)?;
        let (&entry, tail) = rest.split_first()?;
        if (entry ^ return_address) & address_mask(state.arch) != 0 {
            return None;
        }
        (current, rest) = (next, tail);
    }
    Some(rest)
}

/// The part of the kernel's chain after those entries that are among `frames`, and whether the last
/// of those is the last frame. This serves where a record lies outside the copy.
fn unmatched<'a>(state: &UserState<'a>, frames: &[u64]) -> (&'a [u64], bool) {
    let (mut rest, mut frames) = (state.frame_pointer_chain, frames);
    let is_same =
        |entry: u64, frame: u64| entry.wrapping_sub(frame) & address_mask(state.arch) <= 1;
    // An entry that matches no frame is of a stale record, or one that Go makes up around a call.
    for (index, &entry) in state.frame_pointer_chain.iter().enumerate() {
        if let Some(at) = frames.iter().position(|&frame| is_same(entry, frame)) {
            (rest, frames) = (&state.frame_pointer_chain[index + 1..], &frames[at + 1..]);
        }
    }
    (rest, frames.is_empty())
}

/// How the next entry of the chain relates to a frame.
#[derive(Clone, Copy, PartialEq)]
enum Link {
    /// The frame has a record, so the entry is its caller.
    Known,
    /// Code without unwind data is taken to have a record, as in the walk of the copy.
    Assumed,
    /// The frame has no record. The entry is some caller further out, or noise.
    Skips,
}

impl Unwinder {
    /// Appends the callers that the kernel found beyond `out[first..]`, which `end` ended at `stop`.
    #[cold]
    pub(super) fn follow_chain(
        &mut self,
        state: &UserState,
        (stop, end): (Stop, StackEnd),
        space: &mut impl AddressSpace,
        (out, first): (&mut Vec<u64>, usize),
    ) -> StackEnd {
        let (arch, mut frame, walked) = (state.arch, stop.frame, out.len());
        let (chain, mut is_joined) = match replayed(state, stop) {
            Some(chain) => (chain, true),
            None if end == StackEnd::Whole => return end,
            None => unmatched(state, &out[first..]),
        };
        let mut chain = chain.iter();
        loop {
            let code = code_of(arch, frame, space);
            let rule = match code {
                Some(code) => self.rule(code, arch, frame),
                None => &Rule::UNKNOWN,
            };
            let mut link = match rule.action {
                Action::Outermost => return StackEnd::Whole,
                _ if !is_joined => Link::Skips,
                _ if rule.has_frame_record => Link::Known,
                Action::Unknown if code.is_none() => Link::Assumed,
                _ => Link::Skips,
            };
            let may_be_root = matches!(
                rule.action,
                Action::Root | Action::SwitchesStack { may_be_root: true }
            );
            if link == Link::Skips && code.is_some_and(|code| self.is_startup(code)) {
                return StackEnd::Whole;
            }
            // A record may hold no return address and still lead on, as in a callback into Go.
            let caller = chain.find_map(|&pc| {
                let caller = self.caller(arch, pc, link, space);
                link = if caller.is_some() { link } else { Link::Skips };
                caller
            });
            let Some((caller, shown)) = caller else {
                let is_startup = code_of(arch, frame, space).is_some_and(|it| self.is_startup(it));
                return match end {
                    _ if may_be_root || is_startup => StackEnd::Whole,
                    _ if out.len() == walked => end,
                    StackEnd::Whole | StackEnd::OtherStack => end,
                    _ => StackEnd::CopyExhausted,
                };
            };
            if out.len() - first + usize::from(link == Link::Skips) >= Self::MAX_FRAMES {
                return StackEnd::TooDeep;
            }
            out.extend((link == Link::Skips).then_some(Self::SKIPPED));
            out.push(shown);
            (frame, is_joined) = (caller, true);
        }
    }

    /// The frame for an entry of the chain and the address to show for it, unless it is noise.
    fn caller(
        &mut self,
        arch: Arch,
        pc: u64,
        link: Link,
        space: &mut impl AddressSpace,
    ) -> Option<(Frame, u64)> {
        let mut frame = Frame {
            pc,
            interrupted: false,
        };
        if matches!(space.locate(frame.lookup_address()), Located::Unmapped) {
            frame = without_signature(arch, frame, space)?;
        }
        let Some(code) = code_of(arch, frame, space) else {
            return Some((frame, frame.lookup_address()));
        };
        let rule = self.rule(code, arch, frame);
        // The kernel and Go's runtime push these return addresses without a call.
        let needs_no_call = rule.is_signal_frame || matches!(rule.action, Action::Outermost);
        let shown = frame.shown_address(rule);
        let is_caller = link == Link::Known
            || needs_no_call
            || cached(&mut self.ends_a_call, code, || ends_a_call(arch, code));
        is_caller.then_some((frame, shown))
    }

    fn is_startup(&mut self, code: Code) -> bool {
        cached(&mut self.is_startup, code, || {
            startup::is_startup(code.binary, code.offset)
        })
    }
}

fn cached(answers: &mut FxHashMap<Key, bool>, code: Code, find: impl FnOnce() -> bool) -> bool {
    if answers.len() >= MAX_RULES {
        answers.clear();
    }
    let key = (code.binary.id, code.offset);
    *answers.entry(key).or_insert_with(find)
}

fn code_of(arch: Arch, frame: Frame, space: &mut impl AddressSpace) -> Option<Code<'_>> {
    match space.locate(frame.lookup_address()) {
        Located::Code(code) if code.binary.elf.arch == Some(arch) => Some(code),
        _ => None,
    }
}

/// Whether the byte at `code` can be the last of a call instruction.
fn ends_a_call(arch: Arch, Code { binary, offset }: Code) -> bool {
    let start = binary
        .elf
        .address_of(offset)
        .and_then(|it| it.checked_sub(7));
    let bytes = start.and_then(|start| binary.elf.read_at(start, 8));
    let Some(bytes) = bytes.as_ref().and_then(|it| it.first_chunk::<8>()) else {
        return false;
    };
    let word = (u64::from_le_bytes(*bytes) >> 32) as u32;
    match arch {
        Arch::X86_64 | Arch::X86 => {
            // An indirect call is 0xff and an operand with 2 in its middle field.
            let is_indirect = |length: usize| match bytes[8 - length..] {
                [0xff, operand, ref rest @ ..] if operand >> 3 & 7 == 2 => {
                    let (mode, has_index) = (operand >> 6, operand < 0xc0 && operand & 7 == 4);
                    let base = rest.first().filter(|_| has_index).unwrap_or(&operand) & 7;
                    let displacement = [4 * usize::from(base == 5), 1, 4, 0][usize::from(mode)];
                    rest.len() == usize::from(has_index) + displacement
                }
                _ => false,
            };
            bytes[3] == 0xe8 || (2..=7).any(is_indirect)
        }
        // `bl`, and `blr` with or without authentication.
        Arch::Aarch64 => word >> 26 == 0b10_0101 || word & 0xfeff_f000 == 0xd63f_0000,
        // `jal` or `jalr` that sets `ra`, and `c.jalr`.
        Arch::Riscv64 => word & 0xff7 == 0x0e7 || word >> 16 & 0xf07f == 0x9002,
        Arch::Arm | Arch::S390x => false,
    }
}
