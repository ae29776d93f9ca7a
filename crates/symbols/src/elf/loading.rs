//! Whether a machine could have loaded a file in the way that a recording says.

use object::elf::PT_GNU_STACK;

use super::{Elf, Segment};
use crate::Arch;

impl Elf {
    pub fn runs_on(&self, arch: Arch) -> bool {
        self.arch == Some(arch) || self.family == Some(arch)
    }

    pub fn may_map_as_code(&self, offset: u64, length: u64) -> bool {
        let largest_page: u64 = match self.family {
            Some(Arch::X86_64) => 1 << 12,
            _ => 1 << 16,
        };
        // With an executable stack, the kernel may make all that is readable executable.
        let all_is_code = self.segment(PT_GNU_STACK).is_none_or(|it| it.executable);
        let holds_it = |segment: &Segment| {
            let last = segment
                .offset
                .saturating_add(segment.size.saturating_sub(1));
            (segment.executable || all_is_code)
                && offset >= segment.offset & !(largest_page - 1)
                && offset.saturating_add(length.saturating_sub(1)) <= last | (largest_page - 1)
        };
        // A loader first maps the whole image with the rights of its first segment.
        let is_whole = |segment: &Segment| segment.offset.saturating_add(segment.size) <= length;
        self.loaded().any(holds_it) || (offset == 0 && self.loaded().all(is_whole))
    }
}
