//! One compilation unit, and the meaning of attribute values in it.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use gimli::{
    Abbreviations, Attribute, AttributeValue, DebugAddr, DebugAddrBase, DebugRngListsBase,
    DebugStrOffsets, DebugStrOffsetsBase, DwarfFileType, Encoding, EntriesRaw, RangeLists,
    RangeListsOffset, UnitOffset, UnitType, constants as dw,
};

use super::DebugInfo;
use super::file::DebugFile;
use super::functions::Functions;
use super::lines::Lines;
use super::split::Split;
use crate::elf::Reader;
use crate::source::{Bytes, c_string};

pub(super) type Value<'a> = AttributeValue<Reader<'a>>;

/// No function is cut into more pieces, nor does a unit hold more functions.
const MAX_RANGES: usize = 1 << 20;

pub(super) struct Unit {
    /// In `.debug_info`.
    pub offset: u64,
    pub encoding: Encoding,
    pub root: UnitOffset,
    pub split_id: Option<u64>,
    pub bases: Bases,
    bytes: Bytes,
    endian: gimli::RunTimeEndian,
    abbreviations: Arc<Abbreviations>,
    lines: OnceLock<Option<Lines>>,
    functions: OnceLock<Functions>,
    split: OnceLock<Option<Box<Split>>>,
}

/// What a unit's indices and offsets count from.
#[derive(Clone, Copy)]
pub(super) struct Bases {
    pub low_pc: u64,
    pub addresses: DebugAddrBase,
    pub range_lists: DebugRngListsBase,
    string_offsets: DebugStrOffsetsBase,
}

/// The attributes that say where an entry's code is.
#[derive(Default)]
pub(super) struct Extent<'a> {
    low: Option<Value<'a>>,
    high: Option<Value<'a>>,
    list: Option<Value<'a>>,
}

impl<'a> Extent<'a> {
    pub fn take(&mut self, attribute: &Attribute<Reader<'a>>) {
        match attribute.name() {
            dw::DW_AT_low_pc => self.low = Some(attribute.value()),
            dw::DW_AT_high_pc => self.high = Some(attribute.value()),
            dw::DW_AT_ranges => self.list = Some(attribute.value()),
            _ => {}
        }
    }
}

impl Unit {
    pub fn open(file: &DebugFile, offset: u64) -> Option<Unit> {
        let bytes = file.piece_at(&file.info, offset)?;
        let header = gimli::DebugInfo::new(&bytes, file.endian)
            .units()
            .next()
            .ok()??;
        let encoding = header.encoding();
        let kind = if file.is_split {
            DwarfFileType::Dwo
        } else {
            DwarfFileType::Main
        };
        let mut unit = Unit {
            offset,
            encoding,
            root: header.root_offset(),
            split_id: match header.type_() {
                UnitType::Skeleton(id) | UnitType::SplitCompilation(id) => Some(id.0),
                _ => None,
            },
            bases: Bases {
                low_pc: 0,
                addresses: DebugAddrBase(0),
                range_lists: DebugRngListsBase::default_for_encoding_and_file(encoding, kind),
                string_offsets: DebugStrOffsetsBase::default_for_encoding_and_file(encoding, kind),
            },
            abbreviations: file.abbreviations(header.debug_abbrev_offset())?,
            bytes,
            endian: file.endian,
            lines: OnceLock::new(),
            functions: OnceLock::new(),
            split: OnceLock::new(),
        };
        let (mut bases, mut split_id) = (unit.bases, unit.split_id);
        unit.for_each_attribute(unit.root, |attribute| match attribute.value() {
            AttributeValue::DebugAddrBase(base) => bases.addresses = base,
            AttributeValue::DebugRngListsBase(base) => bases.range_lists = base,
            AttributeValue::DebugStrOffsetsBase(base) => bases.string_offsets = base,
            AttributeValue::DwoId(id) => split_id = Some(id.0),
            _ => {}
        })?;
        (unit.bases, unit.split_id) = (bases, split_id);
        let low_pc = unit
            .root_attribute(dw::DW_AT_low_pc)
            .and_then(|it| unit.address(file, it));
        unit.bases.low_pc = low_pc.unwrap_or(0);
        Some(unit)
    }

    pub fn entries(&self, at: UnitOffset) -> Option<EntriesRaw<'_, Reader<'_>>> {
        let input = Reader::new(self.bytes.get(at.0..)?, self.endian);
        Some(EntriesRaw::new(
            input,
            self.encoding,
            &self.abbreviations,
            at,
        ))
    }

    pub fn for_each_attribute<'a>(
        &'a self,
        entry: UnitOffset,
        mut visit: impl FnMut(Attribute<Reader<'a>>),
    ) -> Option<()> {
        let mut entries = self.entries(entry)?;
        for specification in entries.read_abbreviation().ok()??.attributes() {
            visit(entries.read_attribute(*specification).ok()?);
        }
        Some(())
    }

    pub fn root_attribute(&self, name: dw::DwAt) -> Option<Value<'_>> {
        let mut found = None;
        self.for_each_attribute(self.root, |attribute| {
            if attribute.name() == name {
                found = Some(attribute.value());
            }
        });
        found
    }

    pub fn string<'a>(
        &self,
        info: &'a DebugInfo,
        file: &'a DebugFile,
        value: Value<'a>,
    ) -> Option<&'a [u8]> {
        let (section, offset) = match value {
            AttributeValue::String(text) => return Some(text.slice()),
            AttributeValue::DebugStrRef(offset) => (&file.strings, offset.0),
            AttributeValue::DebugLineStrRef(offset) => (&file.line_strings, offset.0),
            AttributeValue::DebugStrRefSup(offset) => (&info.supplement()?.strings, offset.0),
            AttributeValue::DebugStrOffsetsIndex(index) if index.0 <= u32::MAX as usize / 8 => {
                let offsets = DebugStrOffsets::from(file.reader(&file.string_offsets));
                let offset =
                    offsets.get_str_offset(self.encoding.format, self.bases.string_offsets, index);
                (&file.strings, offset.ok()?.0)
            }
            _ => return None,
        };
        Some(c_string(file.reader(section).slice(), offset)).filter(|text| !text.is_empty())
    }

    /// `main` has the table of addresses, for split units too.
    fn address(&self, main: &DebugFile, value: Value) -> Option<u64> {
        match value {
            AttributeValue::Addr(address) => Some(address),
            AttributeValue::DebugAddrIndex(index) if index.0 <= u32::MAX as usize / 8 => {
                let table = DebugAddr::from(main.reader(&main.addresses));
                table
                    .get_address(self.encoding.address_size, self.bases.addresses, index)
                    .ok()
            }
            _ => None,
        }
    }

    pub fn for_each_range(
        &self,
        info: &DebugInfo,
        file: &DebugFile,
        extent: Extent,
        mut visit: impl FnMut(Range<u64>),
    ) -> Option<()> {
        let main = &info.main;
        let mut keep = |range: Range<u64>| {
            if range.start >= info.lowest_address && !range.is_empty() {
                visit(range);
            }
        };
        let Some(list) = extent.list else {
            let low = self.address(main, extent.low?)?;
            let high = extent.high?;
            keep(
                low..self
                    .address(main, high)
                    .or_else(|| low.checked_add(high.udata_value()?))?,
            );
            return Some(());
        };
        // Before DWARF 5, a split unit's lists stay in the main file.
        let is_old = self.encoding.version < 5;
        let bytes = if is_old {
            main.reader(&main.ranges)
        } else {
            file.reader(&file.range_lists)
        };
        let lists = RangeLists::new(bytes.into(), bytes.into());
        let offset = match list {
            AttributeValue::RangeListsRef(offset) if is_old && file.is_split => {
                RangeListsOffset(offset.0.checked_add(self.bases.range_lists.0)?)
            }
            AttributeValue::RangeListsRef(offset) => RangeListsOffset(offset.0),
            AttributeValue::DebugRngListsIndex(index) if index.0 <= u32::MAX as usize / 8 => lists
                .get_offset(self.encoding, self.bases.range_lists, index)
                .ok()?,
            _ => return None,
        };
        let addresses = DebugAddr::from(main.reader(&main.addresses));
        let Bases {
            low_pc,
            addresses: base,
            ..
        } = self.bases;
        let ranges = lists
            .ranges(offset, self.encoding, low_pc, &addresses, base)
            .ok()?;
        ranges
            .map_while(Result::ok)
            .take(MAX_RANGES)
            .for_each(|range| keep(range.begin..range.end));
        Some(())
    }

    /// The code of this unit of the main file.
    pub fn ranges(&self, info: &DebugInfo) -> Vec<Range<u64>> {
        let (mut extent, mut ranges) = (Extent::default(), Vec::new());
        self.for_each_attribute(self.root, |attribute| extent.take(&attribute));
        let is_stated = self.for_each_range(info, &info.main, extent, |range| ranges.push(range));
        // Some assemblers state no extent. A unit of only types or declarations has no `low_pc`.
        if is_stated.is_none() && self.root_attribute(dw::DW_AT_low_pc).is_some() {
            ranges.extend(self.lines(info).into_iter().flat_map(Lines::ranges));
        }
        ranges
    }

    pub fn lines(&self, info: &DebugInfo) -> Option<&Lines> {
        self.lines.get_or_init(|| Lines::read(info, self)).as_ref()
    }

    pub fn functions(&self, info: &DebugInfo, file: &DebugFile) -> &Functions {
        self.functions
            .get_or_init(|| Functions::read(info, file, self))
    }

    /// The other half, if this is the skeleton of a split unit.
    pub fn split(&self, info: &DebugInfo) -> Option<&Split> {
        self.split
            .get_or_init(|| Split::find(info, self).map(Box::new))
            .as_deref()
    }
}
