//! An ELF file of any class and byte order, reduced to what profiling needs.

mod compressed;
mod dynamic;
mod headers;
mod loading;
mod plt;
mod symbols;

use std::fs::File;
use std::io;
use std::path::Path;

use gimli::{EndianSlice, Endianity, RunTimeEndian};
use object::elf;

pub(crate) use compressed::DebugSection;
pub use loading::CodeMapping;
pub(crate) use symbols::ElfSymbols;

use crate::source::{Bytes, Source, c_string, open_regular};
use crate::{Arch, BuildId};

pub(crate) type Reader<'a> = EndianSlice<'a, RunTimeEndian>;

pub(crate) struct Elf {
    pub source: Source,
    pub arch: Option<Arch>,
    pub endian: RunTimeEndian,
    pub is_64: bool,
    pub entry: u64,
    pub segments: Vec<Segment>,
    pub sections: Vec<Section>,
    kind: elf::FileType,
    /// The 64-bit architecture that runs it.
    family: Option<Arch>,
    section_names: Vec<u8>,
}

pub(crate) struct Segment {
    pub kind: elf::ProgramType,
    pub offset: u64,
    pub address: u64,
    /// In the file.
    pub size: u64,
    size_in_memory: u64,
    align: u64,
    executable: bool,
}

pub(crate) struct Section {
    pub address: u64,
    pub offset: u64,
    pub size: u64,
    name: u32,
    kind: elf::SectionType,
    flags: u64,
    link: u32,
    align: u64,
    entry_size: u64,
}

impl Section {
    fn has(&self, flag: elf::SectionFlags) -> bool {
        self.flags & flag.0 != 0
    }

    fn end(&self) -> u64 {
        self.address.saturating_add(self.size)
    }

    pub fn contains(&self, address: u64) -> bool {
        (self.address..self.end()).contains(&address)
    }
}

impl Elf {
    pub fn open(path: &Path) -> io::Result<Elf> {
        Elf::from_source(Source::from_file_at(open_regular(path)?, path)?)
    }

    pub fn from_source(source: Source) -> io::Result<Elf> {
        headers::parse(source)
    }

    pub fn from_file(file: File) -> io::Result<Elf> {
        Elf::from_source(Source::from_file(file)?)
    }

    pub fn from_bytes(bytes: Vec<u8>) -> io::Result<Elf> {
        Elf::from_shared(Bytes::new(bytes))
    }

    pub fn from_shared(bytes: Bytes) -> io::Result<Elf> {
        Elf::from_source(Source::Memory(bytes))
    }

    pub fn address_size(&self) -> u8 {
        if self.is_64 { 8 } else { 4 }
    }

    pub fn reader<'a>(&self, bytes: &'a [u8]) -> Reader<'a> {
        Reader::new(bytes, self.endian)
    }

    fn object_endian(&self) -> object::Endianness {
        match self.endian {
            RunTimeEndian::Little => object::Endianness::Little,
            RunTimeEndian::Big => object::Endianness::Big,
        }
    }

    fn section_name(&self, section: &Section) -> &[u8] {
        c_string(&self.section_names, section.name as usize)
    }

    /// The section of that name, if it has contents in this file.
    pub fn section(&self, name: &str) -> Option<&Section> {
        self.sections.iter().find(|section| {
            section.kind != elf::SHT_NOBITS
                && section.size != 0
                && self.section_name(section) == name.as_bytes()
        })
    }

    pub fn segment(&self, kind: elf::ProgramType) -> Option<&Segment> {
        self.segments.iter().find(|segment| segment.kind == kind)
    }

    pub fn read_section(&self, section: &Section) -> Option<Vec<u8>> {
        self.source.read(section.offset, section.size).ok()
    }

    fn loaded(&self) -> impl Iterator<Item = &Segment> {
        self.segments
            .iter()
            .filter(|segment| segment.kind == elf::PT_LOAD)
    }

    /// The link-time address of a file offset.
    pub fn address_of(&self, offset: u64) -> Option<u64> {
        if self.kind == elf::ET_REL {
            return Some(offset);
        }
        let holding = self
            .loaded()
            .filter(|it| offset >= it.offset && offset - it.offset < it.size);
        // Zeroed variables have the offsets that they would have if the file held them.
        let zeroed = || {
            let last = self.loaded().max_by_key(|it| it.address)?;
            (offset.checked_sub(last.offset)? < last.size_in_memory).then_some(last)
        };
        let segment = holding
            .min_by_key(|segment| !segment.executable)
            .or_else(zeroed)?;
        segment.address.checked_add(offset - segment.offset)
    }

    /// Up to `limit` bytes at a link-time address: fewer where the segment ends.
    pub fn read_at(&self, address: u64, limit: u64) -> Option<Vec<u8>> {
        let holds = |it: &&Segment| address >= it.address && address - it.address < it.size;
        let segment = self.loaded().find(holds)?;
        let skipped = address - segment.address;
        let offset = segment.offset.checked_add(skipped)?;
        self.source
            .read(offset, limit.min(segment.size - skipped))
            .ok()
    }

    /// Each piece of code, with its segment's offset and address.
    pub fn map_code(&self) -> Vec<(u64, u64, Bytes)> {
        let map =
            |it: &Segment| Some((it.offset, it.address, self.source.map(it.offset, it.size)?));
        self.loaded()
            .filter(|it| it.executable)
            .filter_map(map)
            .collect()
    }

    /// Linkers leave the debug data of discarded functions at addresses below this one.
    pub fn lowest_code_address(&self) -> u64 {
        let code = self.sections.iter().filter(|it| it.has(elf::SHF_EXECINSTR));
        code.map(|section| section.address).min().unwrap_or(1)
    }

    pub fn has_dwarf(&self) -> bool {
        self.section(".debug_info")
            .or_else(|| self.section(".zdebug_info"))
            .is_some()
    }

    pub fn has_symtab(&self) -> bool {
        self.sections.iter().any(|it| it.kind == elf::SHT_SYMTAB)
    }

    pub fn build_id(&self) -> Option<BuildId> {
        BuildId::new(&self.full_build_id()?)
    }

    /// The build ID at its own length, by which debug files are named.
    pub fn full_build_id(&self) -> Option<Vec<u8>> {
        const MAX_NOTES: usize = 64;
        let sections = self.sections.iter().filter(|it| it.kind == elf::SHT_NOTE);
        let segments = self.segments.iter().filter(|it| it.kind == elf::PT_NOTE);
        let sections = sections.map(|it| (it.offset, it.size, it.align));
        let segments = segments.map(|it| (it.offset, it.size, it.align));
        sections
            .chain(segments)
            .take(MAX_NOTES)
            .find_map(|(offset, size, align)| {
                let notes = self.source.read(offset, size.min(1 << 16)).ok()?;
                build_id_in_notes(&notes, align, self.object_endian()).map(<[u8]>::to_vec)
            })
    }

    /// The file name and CRC in `.gnu_debuglink`.
    pub fn debug_link(&self) -> Option<(Vec<u8>, u32)> {
        let link = self.read_section(self.section(".gnu_debuglink")?)?;
        let name = c_string(&link, 0);
        let crc = link.get((name.len() + 1).next_multiple_of(4)..)?.get(..4)?;
        Some((name.to_vec(), self.endian.read_u32(crc)))
    }
}

pub(crate) fn build_id_in_notes(
    notes: &[u8],
    align: u64,
    endian: object::Endianness,
) -> Option<&[u8]> {
    type Notes<'a> = object::read::elf::NoteIterator<'a, elf::FileHeader64<object::Endianness>>;
    let mut notes = Notes::new(endian, if align == 8 { 8 } else { 4 }, notes).ok()?;
    while let Some(note) = notes.next().ok()? {
        if note.name() == b"GNU" && note.n_type(endian) == elf::NT_GNU_BUILD_ID {
            return Some(note.desc());
        }
    }
    None
}
