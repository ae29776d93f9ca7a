//! Stacks of precise samples on x86, whose address and stack copy are of different moments.
//!
//! PEBS and IBS note the address of the sampled instruction, and the interrupt that copies the stack
//! comes some instructions later. The other registers are the interrupt's with IBS and older PEBS,
//! and the instruction's with newer PEBS. The recording does not say which, so a walk is accepted
//! only if it is right for whichever they are.

use std::ops::Range;

use super::{AddressSpace, Code, Located, StackEnd, Unwinder, UserState, resolve};

impl Unwinder {
    /// Walks the stack of a sample at `sampled` whose interrupt came at `interrupted`.
    #[cold]
    pub(super) fn unwind_with_skid(
        &mut self,
        state: &UserState,
        [sampled, interrupted]: [u64; 2],
        space: &mut impl AddressSpace,
        out: &mut Vec<u64>,
    ) -> StackEnd {
        out.push(sampled);
        let Some(function) = function_at(sampled, space) else {
            return StackEnd::Skid;
        };
        let mut walk_from = |pc| {
            let (mut state, mut frames) = (*state, Vec::new());
            state.registers.pc = Some(pc);
            let end = self.walk(&state, space, &mut frames);
            (frames, end)
        };
        let (late, late_end) = walk_from(interrupted);
        let (callers, end) = match late.iter().position(|it| function.contains(it)) {
            // The function had returned, and its callers' frames may have been reused.
            None => return StackEnd::Skid,
            // It was still running, but the size of its frame may have changed.
            Some(0) => {
                let (early, early_end) = walk_from(sampled);
                match (early_end == StackEnd::Whole, late_end == StackEnd::Whole) {
                    _ if early[1..] == late[1..] => (late[1..].to_vec(), late_end),
                    (true, false) => (early[1..].to_vec(), early_end),
                    (false, true) => (late[1..].to_vec(), late_end),
                    _ => return StackEnd::Skid,
                }
            }
            // It was waiting for a call. Registers of the wrong moment would not have led to it.
            Some(depth) => (late[depth + 1..].to_vec(), late_end),
        };
        out.extend(callers);
        end
    }
}

/// The virtual addresses of the function at `address`.
fn function_at(address: u64, space: &mut impl AddressSpace) -> Option<Range<u64>> {
    let Located::Code(Code { binary, offset }) = space.locate(address) else {
        return None;
    };
    let in_file = binary.elf.address_of(offset)?;
    let (extent, bias) = (
        resolve::function(binary, in_file)?,
        address.wrapping_sub(in_file),
    );
    Some(extent.start.wrapping_add(bias)..extent.end.wrapping_add(bias))
}
