//! The dynamic segment, which a file keeps even when it has no section headers.

use gimli::{Endianity, Reader as _};
use object::elf;

use super::Elf;

struct Dynamic(Vec<(u64, u64)>);

impl Dynamic {
    fn get(&self, tag: elf::DynamicTag) -> Option<u64> {
        self.0
            .iter()
            .find(|entry| entry.0 == tag.0 as u64)
            .map(|entry| entry.1)
    }
}

impl Elf {
    fn dynamic(&self) -> Option<Dynamic> {
        let segment = self.segment(elf::PT_DYNAMIC)?;
        let bytes = self
            .source
            .read(segment.offset, segment.size.min(1 << 20))
            .ok()?;
        let mut reader = self.reader(&bytes);
        let mut word = || reader.read_address(self.address_size()).ok();
        let entries = std::iter::from_fn(|| word().zip(word()));
        Some(Dynamic(entries.take_while(|entry| entry.0 != 0).collect()))
    }

    /// Whether a process can begin at this file's entry point. A library's is arbitrary.
    pub fn can_start_process(&self) -> bool {
        let needs_others = || {
            self.dynamic()
                .and_then(|it| it.get(elf::DT_NEEDED))
                .is_some()
        };
        self.entry != 0 && (self.segment(elf::PT_INTERP).is_some() || !needs_others())
    }

    /// The address that i386 position-independent code keeps in `ebx`.
    pub(super) fn global_offset_table(&self) -> Option<u64> {
        self.dynamic()?.get(elf::DT_PLTGOT)
    }

    /// The bytes of the dynamic symbol table and of its names.
    pub(super) fn dynamic_symbol_bytes(&self) -> Option<(Vec<u8>, Vec<u8>)> {
        let dynamic = self.dynamic()?;
        let count = match dynamic.get(elf::DT_GNU_HASH) {
            Some(table) => self.gnu_hash_symbol_count(table)?,
            None => *self.words_at(dynamic.get(elf::DT_HASH)?, 2)?.get(1)?,
        };
        let size = count.checked_mul(dynamic.get(elf::DT_SYMENT)?)?;
        let symbols = self.read_at(dynamic.get(elf::DT_SYMTAB)?, size)?;
        let names = self.read_at(dynamic.get(elf::DT_STRTAB)?, dynamic.get(elf::DT_STRSZ)?)?;
        Some((symbols, names))
    }

    fn words_at(&self, address: u64, count: u64) -> Option<Vec<u64>> {
        let bytes = self.read_at(address, count * 4)?;
        Some(
            bytes
                .chunks_exact(4)
                .map(|word| self.endian.read_u32(word).into())
                .collect(),
        )
    }

    /// The table ends with the last chain, whose last entry has its low bit set.
    fn gnu_hash_symbol_count(&self, table: u64) -> Option<u64> {
        let [buckets, first_hashed, filter_words] = *self.words_at(table, 3)?.first_chunk()?;
        let buckets_at = table.checked_add(16 + filter_words * u64::from(self.address_size()))?;
        let last_chain = self.words_at(buckets_at, buckets)?.into_iter().max()?;
        let chain_at =
            buckets_at.checked_add(4 * (buckets + last_chain.checked_sub(first_hashed)?))?;
        let length = self
            .words_at(chain_at, 4096)?
            .iter()
            .position(|hash| hash & 1 != 0)?;
        Some(last_chain + length as u64 + 1)
    }
}
