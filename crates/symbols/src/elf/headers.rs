//! The file header, program headers and section headers.

use std::io;

use gimli::RunTimeEndian;
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader};
use object::{Endianness, Pod, elf, pod};

use super::{Elf, Section, Segment};
use crate::Arch;
use crate::source::{Source, invalid};

const MAX_SECTIONS: u64 = 1 << 20;

pub(super) fn parse(source: Source) -> io::Result<Elf> {
    let start = source.read(0, source.size().min(64))?;
    match start.as_slice() {
        [0x7f, b'E', b'L', b'F', 1, ..] => {
            parse_as::<elf::FileHeader32<Endianness>>(source, &start)
        }
        [0x7f, b'E', b'L', b'F', 2, ..] => {
            parse_as::<elf::FileHeader64<Endianness>>(source, &start)
        }
        _ => Err(invalid("not an ELF file")),
    }
}

/// As many whole records as `bytes` holds.
pub(super) fn records<T: Pod>(bytes: &[u8]) -> &[T] {
    pod::slice_from_bytes(bytes, bytes.len() / size_of::<T>()).map_or(&[], |(records, _)| records)
}

fn parse_as<H: FileHeader<Endian = Endianness>>(source: Source, start: &[u8]) -> io::Result<Elf> {
    let damaged = |_| invalid("damaged ELF header");
    let header = H::parse(start).map_err(damaged)?;
    let endian = header.endian().map_err(damaged)?;
    let size = u64::from(header.e_phnum(endian)) * size_of::<H::ProgramHeader>() as u64;
    let table = source.read(header.e_phoff(endian).into(), size)?;
    let segments = records::<H::ProgramHeader>(&table)
        .iter()
        .map(|it| Segment {
            kind: it.p_type(endian),
            offset: it.p_offset(endian).into(),
            address: it.p_vaddr(endian).into(),
            size: it.p_filesz(endian).into(),
            size_in_memory: it.p_memsz(endian).into(),
            align: it.p_align(endian).into(),
            executable: it.p_flags(endian).0 & elf::PF_X.0 != 0,
        });
    // A program runs without its section headers, so damage to them is no reason to refuse it.
    let (sections, section_names) = sections(&source, header, endian).unwrap_or_default();
    let is_64 = header.is_type_64();
    Ok(Elf {
        arch: match (header.e_machine(endian), is_64) {
            (elf::EM_X86_64, true) => Some(Arch::X86_64),
            (elf::EM_386, false) => Some(Arch::X86),
            (elf::EM_AARCH64, true) => Some(Arch::Aarch64),
            (elf::EM_ARM, false) => Some(Arch::Arm),
            (elf::EM_RISCV, true) => Some(Arch::Riscv64),
            (elf::EM_S390, true) => Some(Arch::S390x),
            _ => None,
        },
        family: match header.e_machine(endian) {
            elf::EM_X86_64 | elf::EM_386 => Some(Arch::X86_64),
            elf::EM_AARCH64 | elf::EM_ARM => Some(Arch::Aarch64),
            elf::EM_RISCV => Some(Arch::Riscv64),
            elf::EM_S390 => Some(Arch::S390x),
            _ => None,
        },
        endian: match endian {
            Endianness::Little => RunTimeEndian::Little,
            Endianness::Big => RunTimeEndian::Big,
        },
        is_64,
        entry: header.e_entry(endian).into(),
        kind: header.e_type(endian),
        segments: segments.collect(),
        sections,
        section_names,
        source,
    })
}

fn sections<H: FileHeader<Endian = Endianness>>(
    source: &Source,
    header: &H,
    endian: Endianness,
) -> Option<(Vec<Section>, Vec<u8>)> {
    let offset: u64 = header.e_shoff(endian).into();
    let read = |count: u64| {
        let table = source
            .read(offset, count * size_of::<H::SectionHeader>() as u64)
            .ok()?;
        let sections = records::<H::SectionHeader>(&table)
            .iter()
            .map(|it| Section {
                name: it.sh_name(endian),
                kind: it.sh_type(endian),
                flags: it.sh_flags(endian).0,
                address: it.sh_addr(endian).into(),
                offset: it.sh_offset(endian).into(),
                size: it.sh_size(endian).into(),
                link: it.sh_link(endian),
                align: it.sh_addralign(endian).into(),
                entry_size: it.sh_entsize(endian).into(),
            });
        Some(sections.collect::<Vec<_>>())
    };
    // Numbers too large for the file header are in the first section header.
    let count = match header.e_shnum(endian) {
        _ if offset == 0 => return None,
        0 => read(1)?.first()?.size.min(MAX_SECTIONS),
        count => count.into(),
    };
    let sections = read(count)?;
    let names = match header.e_shstrndx(endian) {
        elf::SHN_XINDEX => sections.get(sections.first()?.link as usize)?,
        index => sections.get(usize::from(index.0))?,
    };
    let names = source.read(names.offset, names.size).ok()?;
    Some((sections, names))
}
