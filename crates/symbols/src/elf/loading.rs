//! Whether a machine could have loaded a file in the way that a recording says.

use object::elf::{ET_EXEC, PT_GNU_STACK};

use super::{Elf, Segment};
use crate::Arch;

/// A recorded mapping of code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CodeMapping {
    pub address: u64,
    /// In the file.
    pub offset: u64,
    pub length: u64,
}

impl Elf {
    /// A hash of where the code lies in the file and in memory. `patchelf` changes that and keeps
    /// the build ID, while `strip` keeps both. Recordings store it, so it must never change.
    pub fn layout(&self) -> u64 {
        let code = self.loaded().filter(|it| it.executable);
        let words = code.flat_map(|it| [it.offset, it.address, it.size]);
        let words = std::iter::once(self.entry).chain(words);
        let bytes: Vec<u8> = words.flat_map(u64::to_le_bytes).collect();
        twox_hash::XxHash3_128::oneshot(&bytes) as u64
    }

    /// Whether `other` has its code at other addresses, and so cannot hold this file's debug data.
    pub fn has_other_code_than(&self, other: &Elf) -> bool {
        let text = |elf: &Elf| {
            let text = elf
                .sections
                .iter()
                .find(|it| elf.section_name(it) == b".text");
            text.map(|it| (it.address, it.size))
        };
        matches!((text(self), text(other)), (Some(own), Some(others)) if own != others)
    }

    pub fn runs_on(&self, arch: Arch) -> bool {
        self.arch == Some(arch) || self.family == Some(arch)
    }

    pub fn may_map_as_code(&self, mapping: CodeMapping) -> bool {
        let CodeMapping {
            address,
            offset,
            length,
        } = mapping;
        let largest_page: u64 = match self.family {
            Some(Arch::X86_64) => 1 << 12,
            _ => 1 << 16,
        };
        // With an executable stack, the kernel may make all that is readable executable.
        let all_is_code = self.segment(PT_GNU_STACK).is_none_or(|it| it.executable);
        // V8 maps a part of its program a second time, but a loader maps from a segment's start.
        let is_misplaced = |segment: &Segment| {
            self.kind == ET_EXEC
                && offset <= segment.offset
                && address.wrapping_sub(offset) != segment.address.wrapping_sub(segment.offset)
        };
        let holds_it = |segment: &Segment| {
            let last = segment
                .offset
                .saturating_add(segment.size.saturating_sub(1));
            (segment.executable || all_is_code)
                && !is_misplaced(segment)
                && offset >= segment.offset & !(largest_page - 1)
                && offset.saturating_add(length.saturating_sub(1)) <= last | (largest_page - 1)
        };
        // A loader first maps the whole image with the rights of its first segment.
        let is_whole = |segment: &Segment| segment.offset.saturating_add(segment.size) <= length;
        self.loaded().any(holds_it)
            || (offset == 0
                && self.loaded().all(is_whole)
                && !self.loaded().take(1).any(is_misplaced))
    }
}
