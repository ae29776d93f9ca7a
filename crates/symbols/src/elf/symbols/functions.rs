//! Every function of a binary, aliases included, for those who start from a name.

use std::ops::Range;

use object::elf;

use crate::Binary;
use crate::names::Binding;
use crate::source::c_string;

impl Binary {
    /// Visits each function's raw name and file offsets, and whether it is global. One that is in
    /// several tables comes as often.
    pub fn visit_functions(&self, mut visit: impl FnMut(&[u8], Range<u64>, bool)) {
        let full = self.elf.symtab().or_else(|| self.debug_elf()?.symtab());
        for table in full.into_iter().chain(self.elf.dynsym()) {
            for symbol in &table.symbols {
                let is_code = matches!(symbol.kind, elf::STT_FUNC | elf::STT_GNU_IFUNC);
                let offset = self.elf.loaded().find_map(|segment| {
                    let within = symbol.address.checked_sub(segment.address)?;
                    segment
                        .offset
                        .checked_add(within)
                        .filter(|_| within < segment.size)
                });
                if let Some(offset) = offset.filter(|_| is_code && symbol.section != elf::SHN_UNDEF)
                {
                    let name = c_string(&table.names, symbol.name as usize);
                    visit(
                        name,
                        offset..offset.saturating_add(symbol.size),
                        symbol.binding == Binding::Global,
                    );
                }
            }
        }
    }
}
