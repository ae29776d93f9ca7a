//! ELF symbol tables, filtered as perf filters them.

mod functions;

use std::ops::Range;

use object::read::elf::Sym;
use object::{Endianness, elf};

use super::Elf;
use super::headers::records;
use crate::Arch;
use crate::names::{Binding, Candidate, TableBuilder};
use crate::source::c_string;

/// One symbol table and its names.
pub(crate) struct ElfSymbols {
    pub(super) symbols: Vec<ElfSymbol>,
    pub(super) names: Vec<u8>,
}

pub(super) struct ElfSymbol {
    pub name: u32,
    pub address: u64,
    size: u64,
    section: elf::SymbolSection,
    kind: elf::SymbolType,
    binding: Binding,
    hidden: bool,
    is_thumb: bool,
}

impl ElfSymbols {
    /// The functions in order, and whether each is Thumb code.
    pub fn instruction_sets(&self) -> Vec<(Range<u64>, bool)> {
        let functions = self
            .symbols
            .iter()
            .filter(|it| it.kind == elf::STT_FUNC && it.size != 0);
        let mut sets: Vec<_> = functions
            .map(|it| (it.address..it.address.saturating_add(it.size), it.is_thumb))
            .collect();
        sets.sort_unstable_by_key(|(range, _)| range.start);
        sets
    }

    /// The address and size of the symbol defined under `name`.
    pub fn find(&self, name: &str) -> Option<(u64, u64)> {
        let is_named = |symbol: &&ElfSymbol| {
            let tail = self.names.get(symbol.name as usize..).unwrap_or_default();
            matches!(tail.strip_prefix(name.as_bytes()), Some([0 | b'@', ..]))
        };
        let mut defined = self
            .symbols
            .iter()
            .filter(|it| it.section != elf::SHN_UNDEF);
        defined
            .find(is_named)
            .map(|symbol| (symbol.address, symbol.size))
    }
}

impl Elf {
    pub fn symtab(&self) -> Option<ElfSymbols> {
        self.symbols_in(elf::SHT_SYMTAB)
    }

    pub fn dynsym(&self) -> Option<ElfSymbols> {
        if !self.sections.is_empty() {
            return self.symbols_in(elf::SHT_DYNSYM);
        }
        let (symbols, names) = self.dynamic_symbol_bytes()?;
        Some(self.parse_symbols(&symbols, names))
    }

    fn symbols_in(&self, kind: elf::SectionType) -> Option<ElfSymbols> {
        let table = self.sections.iter().find(|section| section.kind == kind)?;
        let names = self.read_section(self.sections.get(table.link as usize)?)?;
        Some(self.parse_symbols(&self.read_section(table)?, names))
    }

    fn parse_symbols(&self, table: &[u8], names: Vec<u8>) -> ElfSymbols {
        let symbols = match self.is_64 {
            true => self.convert::<elf::Sym64<Endianness>>(table),
            false => self.convert::<elf::Sym32<Endianness>>(table),
        };
        ElfSymbols { symbols, names }
    }

    fn convert<S: Sym<Endian = Endianness>>(&self, table: &[u8]) -> Vec<ElfSymbol> {
        let endian = self.object_endian();
        let convert = |symbol: &S| {
            let is_code = matches!(symbol.st_type(), elf::STT_FUNC | elf::STT_GNU_IFUNC);
            let thumb_bit = u64::from(is_code && self.arch == Some(Arch::Arm));
            ElfSymbol {
                name: symbol.st_name(endian),
                address: symbol.st_value(endian).into() & !thumb_bit,
                size: symbol.st_size(endian).into(),
                section: symbol.st_shndx(endian),
                kind: symbol.st_type(),
                is_thumb: symbol.st_value(endian).into() & thumb_bit != 0,
                binding: match symbol.st_bind() {
                    elf::STB_GLOBAL => Binding::Global,
                    elf::STB_WEAK => Binding::Weak,
                    _ => Binding::Local,
                },
                hidden: matches!(symbol.st_visibility(), elf::STV_HIDDEN | elf::STV_INTERNAL),
            }
        };
        records::<S>(table).iter().map(convert).collect()
    }

    /// Adds the functions, objects and labels of `symbols`, a table of this file.
    pub fn add_symbols(&self, symbols: ElfSymbols, table: &mut TableBuilder) {
        let takes_labels = |section| {
            let name = self.section_name(section);
            name.windows(4)
                .take(64)
                .any(|part| part == b"text" || part == b"data")
        };
        let takes_labels: Vec<bool> = self.sections.iter().map(takes_labels).collect();
        let plts: Vec<_> = self.plt_sections().collect();
        let ElfSymbols { symbols, names } = symbols;
        let candidate = |symbol: &ElfSymbol| {
            if symbol.name == 0
                || symbol.section == elf::SHN_UNDEF
                || symbol.section == elf::SHN_ABS
            {
                return None;
            }
            let index = usize::from(symbol.section.0);
            let wanted = match symbol.kind {
                elf::STT_FUNC | elf::STT_GNU_IFUNC | elf::STT_OBJECT => true,
                elf::STT_NOTYPE => {
                    // `$x` and its kin mark kinds of code, and `.L` is the assembler's own.
                    let name = c_string(&names, symbol.name as usize);
                    let is_marker = matches!(name, [b'$', ..] | [b'.', b'L', ..]);
                    !symbol.hidden && !is_marker && takes_labels.get(index) == Some(&true)
                }
                _ => false,
            };
            // mold names PLT entries in a style of its own.
            if !wanted || plts.iter().any(|plt| plt.contains(symbol.address)) {
                return None;
            }
            let (address, limit) = match self.sections.get(index) {
                Some(section) if !section.has(elf::SHF_ALLOC) => return None,
                Some(section) if self.kind == elf::ET_REL => {
                    let end = section.offset.checked_add(section.size)?;
                    (section.offset.checked_add(symbol.address)?, end)
                }
                Some(section) => (symbol.address, section.end()),
                None => (symbol.address, symbol.address),
            };
            let (size, name, binding) = (symbol.size, symbol.name, symbol.binding);
            Some(Candidate {
                address,
                size,
                limit,
                name,
                binding,
            })
        };
        let candidates = symbols.iter().filter_map(candidate).collect();
        table.add_all(candidates, names);
    }
}
