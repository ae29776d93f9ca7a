//! Names for the entries of procedure linkage tables.
//!
//! Each entry is decoded to find the slot that it jumps through, since neither the order of the
//! relocations nor the size of the header is the same for all linkers.

use gimli::Reader as _;
use object::elf;
use rustc_hash::FxHashMap;

use super::{Elf, ElfSymbols, Section};
use crate::Arch;
use crate::names::{Table, TableBuilder};
use crate::source::c_string;

struct Entry {
    address: u64,
    size: u64,
    slot: u64,
}

/// What the dynamic linker writes to a slot.
enum Target {
    Symbol(usize),
    /// The result of calling the indirect function at this address.
    Resolver(u64),
}

impl Elf {
    pub fn plt_sections(&self) -> impl Iterator<Item = &Section> {
        [".plt", ".plt.sec", ".plt.got", ".iplt"]
            .into_iter()
            .filter_map(|name| self.section(name))
    }

    /// The `name@plt` symbols. `functions` names the indirect functions of this file.
    pub fn plt_symbols(&self, functions: &Table) -> Table {
        let mut entries = Vec::new();
        for section in self.plt_sections() {
            let code = self.read_section(section).unwrap_or_default();
            self.decode_plt(section, &code, &mut entries);
        }
        let targets = self.slot_targets(&entries);
        let dynsym = self.dynsym();
        let mut table = TableBuilder::default();
        for entry in &entries {
            let name = match (targets.get(&entry.slot), &dynsym) {
                (Some(Some(Target::Symbol(index))), Some(ElfSymbols { symbols, names })) => symbols
                    .get(*index)
                    .map(|it| c_string(names, it.name as usize).to_vec()),
                (Some(&Some(Target::Resolver(address))), _) => Some(
                    match functions.find(address).filter(|it| it.start == address) {
                        Some(resolver) => resolver.raw_name.to_vec(),
                        None => format!("*ABS*+{address:#x}").into_bytes(),
                    },
                ),
                _ => None,
            };
            if let Some(name) = name {
                let unversioned = name.split(|&byte| byte == b'@').next().unwrap_or_default();
                table.add(entry.address, entry.size, &[unversioned, b"@plt"].concat());
            }
        }
        table.finish()
    }

    fn decode_plt(&self, section: &Section, code: &[u8], entries: &mut Vec<Entry>) {
        let Some(arch) = self.arch else { return };
        let table = if arch == Arch::X86 {
            self.global_offset_table()
        } else {
            None
        };
        let step = match arch {
            // Entries that are a bare jump take 8 bytes, and not every linker says so.
            Arch::X86_64 | Arch::X86 if section.entry_size == 8 => 8,
            Arch::X86_64 | Arch::X86 if matches!(code, [0xff, _, _, _, _, _, 0x66, 0x90, ..]) => 8,
            Arch::X86_64 | Arch::X86 | Arch::Riscv64 => 16,
            Arch::Aarch64 | Arch::Arm => 4,
            Arch::S390x => 32,
        };
        for offset in (0..code.len()).step_by(step) {
            let address = section.address.wrapping_add(offset as u64);
            let rest = &code[offset..];
            let found = match arch {
                Arch::X86_64 | Arch::X86 => {
                    x86_slot(arch, address, rest, table).zip(Some(step as u64))
                }
                Arch::Aarch64 => aarch64_slot(address, rest),
                Arch::Arm => arm_slot(address, rest),
                Arch::Riscv64 => riscv_slot(address, rest).zip(Some(16)),
                Arch::S390x => s390_slot(address, rest).zip(Some(32)),
            };
            let is_new = entries
                .last()
                .is_none_or(|it| address.wrapping_sub(it.address) >= it.size);
            if let Some((slot, size)) = found.filter(|_| is_new) {
                entries.push(Entry {
                    address,
                    size,
                    slot,
                });
            }
        }
    }

    fn slot_targets(&self, entries: &[Entry]) -> FxHashMap<u64, Option<Target>> {
        let mut targets: FxHashMap<_, _> = entries.iter().map(|it| (it.slot, None)).collect();
        let word = self.address_size();
        let is_table = |it: &&Section| matches!(it.kind, elf::SHT_REL | elf::SHT_RELA);
        let loaded = self.sections.iter().filter(|it| it.has(elf::SHF_ALLOC));
        for section in loaded.filter(is_table).take(8) {
            let bytes = self.read_section(section).unwrap_or_default();
            let fields = if section.kind == elf::SHT_RELA { 3 } else { 2 };
            for relocation in bytes.chunks_exact(fields * usize::from(word)) {
                let mut reader = self.reader(relocation);
                let [slot, info, addend] = [(); 3].map(|()| reader.read_address(word).ok());
                let Some((slot, info)) = slot.zip(info) else {
                    continue;
                };
                let Some(target) = targets.get_mut(&slot) else {
                    continue;
                };
                let stored = || self.reader(&self.read_at(slot, 8)?).read_address(word).ok();
                *target = match info >> if self.is_64 { 32 } else { 8 } {
                    0 => addend.or_else(stored).map(Target::Resolver),
                    index => Some(Target::Symbol(index as usize)),
                };
            }
        }
        targets
    }
}

fn words<const N: usize>(code: &[u8]) -> Option<[u32; N]> {
    Some(
        code.as_chunks()
            .0
            .first_chunk::<N>()?
            .map(u32::from_le_bytes),
    )
}

fn x86_slot(arch: Arch, address: u64, entry: &[u8], table: Option<u64>) -> Option<u64> {
    let mut code = entry;
    loop {
        code = match code {
            // endbr, mold's load of the relocation index, and the bnd prefix.
            [0xf3, 0x0f, 0x1e, _, rest @ ..]
            | [0x41, 0xbb, _, _, _, _, rest @ ..]
            | [0xb9, _, _, _, _, rest @ ..]
            | [0xf2, rest @ ..]
                if entry.len() - rest.len() < 16 =>
            {
                rest
            }
            _ => break,
        };
    }
    let displacement = i64::from(words::<1>(code.get(2..)?)?[0] as i32);
    let base = match (arch, code) {
        (Arch::X86_64, [0xff, 0x25, ..]) => {
            address.wrapping_add((entry.len() - code.len()) as u64 + 6)
        }
        (Arch::X86, [0xff, 0x25, ..]) => 0,
        (Arch::X86, [0xff, 0xa3, ..]) => table?,
        _ => return None,
    };
    Some(base.wrapping_add_signed(displacement) & arch.abi().address_mask())
}

/// `[bti c;] adrp x16, page; ldr x17, [x16, offset]; add; [autia1716;] br x17`
fn aarch64_slot(address: u64, code: &[u8]) -> Option<(u64, u64)> {
    let skipped = if words(code)? == [0xd503_245f] { 4 } else { 0 };
    let [adrp, ldr, _, last] = words(&code[skipped..])?;
    if adrp & 0x9f00_001f != 0x9000_0010 || ldr & 0xffc0_03ff != 0xf940_0211 {
        return None;
    }
    let pages = ((adrp >> 5 << 13 | (adrp >> 29 & 3) << 11) as i32) >> 11;
    let page =
        (address.wrapping_add(skipped as u64) & !0xfff).wrapping_add_signed(i64::from(pages) << 12);
    let size = if skipped == 0 && last == 0xd61f_0220 {
        16
    } else {
        24
    };
    Some((page.wrapping_add(u64::from(ldr >> 10 & 0xfff) * 8), size))
}

/// `[bx pc;] add ip, pc, #a; add ip, ip, #b; ...; ldr pc, [ip, #c]!`
fn arm_slot(address: u64, code: &[u8]) -> Option<(u64, u64)> {
    let first = usize::from(code.starts_with(&[0x78, 0x47]));
    let mut slot = (address as u32).wrapping_add(8 + 4 * first as u32);
    for index in first..first + 4 {
        let [word] = words(code.get(4 * index..)?)?;
        match (index - first, word >> 12) {
            (0, 0xe28fc) | (1.., 0xe28cc) => {
                slot = slot.wrapping_add((word & 0xff).rotate_right(2 * (word >> 8 & 0xf)));
            }
            (1.., 0xe5bcf) => {
                return Some((slot.wrapping_add(word & 0xfff).into(), 4 * index as u64 + 4));
            }
            _ => break,
        }
    }
    None
}

/// `auipc t3, high; ld t3, low(t3)`
fn riscv_slot(address: u64, code: &[u8]) -> Option<u64> {
    let [auipc, ld] = words(code)?;
    let distance = i64::from((auipc & !0xfff) as i32) + i64::from(ld as i32 >> 20);
    (auipc & 0xfff == 0xe17 && ld & 0xf_ffff == 0xe_3e03)
        .then(|| address.wrapping_add_signed(distance))
}

/// `larl %r1, slot`
fn s390_slot(address: u64, code: &[u8]) -> Option<u64> {
    let halfwords = i32::from_be_bytes(*code.strip_prefix(&[0xc0, 0x10])?.first_chunk()?);
    Some(address.wrapping_add_signed(2 * i64::from(halfwords)))
}
