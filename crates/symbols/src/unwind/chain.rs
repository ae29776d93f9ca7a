//! Going on along the kernel's frame-pointer chain where the stack copy ends.

use super::machine::Machine;
use super::rule::Action;
use super::{
    AddressSpace, Code, Frame, Located, MAX_RULES, StackEnd, Unwinder, UserState, startup,
    without_signature,
};
use crate::Arch;

/// The return addresses that the kernel found from the record at `frame_pointer` on. Its walk is
/// replayed inside the copy to see where, if at all, it came to that record.
pub(super) fn beyond<'a>(state: &UserState<'a>, frame_pointer: Option<u64>) -> &'a [u64] {
    let replay = || {
        // The kernel may have stripped a signature that the stack still has.
        let compared = if state.arch == Arch::Aarch64 {
            (1 << 39) - 1
        } else {
            u64::MAX
        };
        let machine = Machine::new(state)?;
        let (mut current, wanted) = (machine.frame_pointer()?, frame_pointer?);
        let mut rest = state.frame_pointer_chain.get(1..)?;
        while current != wanted {
            let (next, return_address) = machine.read_frame_record(current)?;
            let (&entry, tail) = rest.split_first()?;
            if (entry ^ return_address) & compared != 0 {
                return None;
            }
            (current, rest) = (next, tail);
        }
        Some(rest)
    };
    replay().unwrap_or_default()
}

impl Unwinder {
    /// Appends the callers of `frame` from `chain`, for as long as each frame is known to keep a
    /// record. Past one that does not, the chain skips callers or is noise.
    pub(super) fn follow_chain(
        &mut self,
        arch: Arch,
        mut frame: Frame,
        chain: &[u64],
        room: usize,
        space: &mut impl AddressSpace,
        out: &mut Vec<u64>,
    ) -> StackEnd {
        let mut chain = chain.iter();
        // The first frame has been appended already.
        for appended in 0..=room {
            let code = match space.locate(frame.lookup_address()) {
                Located::Code(code) if code.binary.elf.arch == Some(arch) => code,
                Located::Unmapped => return StackEnd::CopyExhausted,
                _ => {
                    out.extend((appended > 0).then(|| frame.lookup_address()));
                    return StackEnd::CopyExhausted;
                }
            };
            let rule = self.rule(code, arch, frame);
            out.extend((appended > 0).then(|| frame.shown_address(rule)));
            if matches!(rule.action, Action::Root) {
                return StackEnd::Whole;
            }
            let Some(&pc) = chain.next().filter(|_| rule.has_frame_record) else {
                return if self.is_startup(code) {
                    StackEnd::Whole
                } else {
                    StackEnd::CopyExhausted
                };
            };
            frame = Frame {
                pc,
                interrupted: false,
            };
            if arch == Arch::Aarch64
                && matches!(space.locate(frame.lookup_address()), Located::Unmapped)
            {
                frame = without_signature(arch, frame, space).unwrap_or(frame);
            }
        }
        StackEnd::TooDeep
    }

    fn is_startup(&mut self, Code { binary, offset }: Code) -> bool {
        if self.is_startup.len() >= MAX_RULES {
            self.is_startup.clear();
        }
        let answer = self.is_startup.entry((binary.id, offset));
        *answer.or_insert_with(|| startup::is_startup(binary, offset))
    }
}
