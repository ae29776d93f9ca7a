//! The DWARF sections of one file, and the units that have been opened in it.

use std::sync::{Arc, Mutex, OnceLock};

use gimli::{Abbreviations, DebugAbbrev, DebugAbbrevOffset, Reader as _, RunTimeEndian};
use rustc_hash::FxHashMap;

use super::unit::Unit;
use crate::elf::{DebugSection, Elf, Reader};
use crate::source::Bytes;

pub(super) struct DebugFile {
    pub endian: RunTimeEndian,
    pub info: DebugSection,
    pub line: Option<DebugSection>,
    pub abbrev: Option<DebugSection>,
    pub strings: Option<DebugSection>,
    pub string_offsets: Option<DebugSection>,
    pub line_strings: Option<DebugSection>,
    pub addresses: Option<DebugSection>,
    pub ranges: Option<DebugSection>,
    pub range_lists: Option<DebugSection>,
    /// Whether this is the split half of some unit.
    pub is_split: bool,
    units: Shared<Arc<Unit>>,
    abbreviations: Shared<Arc<Abbreviations>>,
    /// Where units begin, as far as anyone has had to look. The last is not yet known to be one.
    boundaries: Mutex<Vec<u64>>,
}

/// Results by offset, each computed once, and without holding up threads that want another.
pub(super) struct Shared<T>(Mutex<FxHashMap<u64, Arc<OnceLock<Option<T>>>>>);

impl<T> Default for Shared<T> {
    fn default() -> Shared<T> {
        Shared(Mutex::default())
    }
}

impl<T: Clone> Shared<T> {
    pub fn get(&self, offset: u64, compute: impl FnOnce() -> Option<T>) -> Option<T> {
        let cell = self.0.lock().ok()?.entry(offset).or_default().clone();
        cell.get_or_init(compute).clone()
    }
}

impl DebugFile {
    /// `suffix` is `.dwo` for split DWARF.
    pub fn new(elf: &Elf, suffix: &str) -> Option<DebugFile> {
        let section = |name: &str| elf.debug_section(&format!("{name}{suffix}"));
        DebugFile::with_sections(elf.endian, !suffix.is_empty(), section)
    }

    pub fn with_sections(
        endian: RunTimeEndian,
        is_split: bool,
        section: impl Fn(&str) -> Option<DebugSection>,
    ) -> Option<DebugFile> {
        Some(DebugFile {
            endian,
            info: section("info")?,
            line: section("line"),
            abbrev: section("abbrev"),
            strings: section("str"),
            string_offsets: section("str_offsets"),
            line_strings: section("line_str"),
            addresses: section("addr"),
            ranges: section("ranges"),
            range_lists: section("rnglists"),
            is_split,
            units: Shared::default(),
            abbreviations: Shared::default(),
            boundaries: Mutex::new(vec![0]),
        })
    }

    /// All of a section, which is empty if it is absent or damaged.
    pub fn reader<'a>(&self, section: &'a Option<DebugSection>) -> Reader<'a> {
        let bytes = section.as_ref().and_then(DebugSection::whole);
        Reader::new(bytes.map_or(&[], |bytes| bytes), self.endian)
    }

    /// The size of the unit or line program at `offset`, which begins with its length.
    fn size_at(&self, section: &DebugSection, offset: u64) -> Option<u64> {
        let start = section.slice(offset, section.size().checked_sub(offset)?.min(12))?;
        let (length, format) = Reader::new(&start, self.endian)
            .read_initial_length()
            .ok()?;
        (length as u64).checked_add(format.initial_length_size().into())
    }

    pub fn piece_at(&self, section: &DebugSection, offset: u64) -> Option<Bytes> {
        section.slice(offset, self.size_at(section, offset)?)
    }

    pub fn unit(&self, offset: u64) -> Option<Arc<Unit>> {
        self.units
            .get(offset, || Unit::open(self, offset).map(Arc::new))
    }

    pub fn abbreviations(&self, offset: DebugAbbrevOffset) -> Option<Arc<Abbreviations>> {
        let parse = || DebugAbbrev::from(self.reader(&self.abbrev)).abbreviations(offset);
        self.abbreviations
            .get(offset.0 as u64, || parse().ok().map(Arc::new))
    }

    fn with_boundaries<T>(&self, past: u64, read: impl FnOnce(&[u64]) -> T) -> Option<T> {
        let mut boundaries = self.boundaries.lock().ok()?;
        while let Some(&last) = boundaries.last().filter(|&&last| last <= past)
            // Shorter than any header: padding, or damage.
            && let Some(size @ 11..) = self.size_at(&self.info, last)
            && let Some(next) = last.checked_add(size)
        {
            boundaries.push(next);
        }
        Some(read(&boundaries[..boundaries.len() - 1]))
    }

    pub fn unit_offsets(&self) -> Vec<u64> {
        self.with_boundaries(u64::MAX, <[u64]>::to_vec)
            .unwrap_or_default()
    }

    /// The unit that holds `offset` of `.debug_info`.
    pub fn unit_around(&self, offset: u64) -> Option<Arc<Unit>> {
        let start = |starts: &[u64]| {
            starts[..starts.partition_point(|&it| it <= offset)]
                .last()
                .copied()
        };
        self.unit(self.with_boundaries(offset, start)??)
    }
}
