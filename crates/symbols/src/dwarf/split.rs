//! DWARF that lives in yet other files: `.dwo`, `.dwp`, and what dwz factored out.

use std::path::PathBuf;

use gimli::{DebugCuIndex, IndexSectionId, Reader as _, constants as dw};

use super::DebugInfo;
use super::file::DebugFile;
use super::unit::Unit;
use crate::elf::{DebugSection, Elf};
use crate::source::{Bytes, c_string};

const PACKAGE_ROLE: &str = "dwp";

fn unit_role(id: u64) -> String {
    format!("{id:016x}.dwo")
}

/// The half of a unit that the linker never saw.
pub(super) struct Split {
    pub file: DebugFile,
    pub unit: Box<Unit>,
}

/// A `.dwp` file: the split halves of all units.
pub(super) struct Package {
    index: Bytes,
    whole: DebugFile,
}

impl Split {
    pub fn find(info: &DebugInfo, skeleton: &Unit) -> Option<Split> {
        let id = skeleton.split_id?;
        let packed = info.package().and_then(|package| package.extract(id));
        packed
            .and_then(|file| Split::in_file(file, skeleton))
            .or_else(|| {
                info.search
                    .first(&unit_role(id), info.places_of(skeleton)?, |elf| {
                        Split::in_file(DebugFile::new(elf, ".dwo")?, skeleton)
                    })
            })
    }

    fn in_file(file: DebugFile, skeleton: &Unit) -> Option<Split> {
        let mut units = file
            .unit_offsets()
            .into_iter()
            .filter_map(|it| Unit::open(&file, it));
        let mut unit = units.find(|unit| unit.split_id == skeleton.split_id)?;
        unit.bases.low_pc = skeleton.bases.low_pc;
        unit.bases.addresses = skeleton.bases.addresses;
        if unit.encoding.version < 5 {
            unit.bases.range_lists = skeleton.bases.range_lists;
        }
        Some(Split {
            file,
            unit: Box::new(unit),
        })
    }
}

impl Package {
    fn open(elf: &Elf) -> Option<Package> {
        let index = elf.debug_section("cu_index")?.whole()?.clone();
        Some(Package {
            index,
            whole: DebugFile::new(elf, ".dwo")?,
        })
    }

    /// One unit's share of each section, as if it were a `.dwo` file.
    fn extract(&self, id: u64) -> Option<DebugFile> {
        let whole = &self.whole;
        let index = DebugCuIndex::new(&self.index, whole.endian).index().ok()?;
        let shares: Vec<_> = index.sections(index.find(id)?).ok()?.collect();
        let share = |section: Option<&DebugSection>, kind| {
            let share = shares.iter().find(|share| share.section == kind)?;
            section?.slice(share.offset.into(), share.size.into())
        };
        DebugFile::with_sections(whole.endian, true, |name| {
            let bytes = match name {
                "info" => share(Some(&whole.info), IndexSectionId::DebugInfo),
                "abbrev" => share(whole.abbrev.as_ref(), IndexSectionId::DebugAbbrev),
                "str_offsets" => share(
                    whole.string_offsets.as_ref(),
                    IndexSectionId::DebugStrOffsets,
                ),
                "rnglists" => share(whole.range_lists.as_ref(), IndexSectionId::DebugRngLists),
                "str" => whole.strings.as_ref()?.whole().cloned(),
                _ => None,
            };
            bytes.map(DebugSection::Plain)
        })
    }
}

impl DebugInfo {
    fn places_of(&self, skeleton: &Unit) -> Option<Vec<PathBuf>> {
        let text = |name| skeleton.string(self, &self.main, skeleton.root_attribute(name)?);
        let name = text(dw::DW_AT_dwo_name).or_else(|| text(dw::DW_AT_GNU_dwo_name))?;
        Some(
            self.search
                .split_units(text(dw::DW_AT_comp_dir).unwrap_or_default(), name),
        )
    }

    /// The files that seem to hold its split DWARF now, each with its role.
    pub fn split_files(&self) -> Vec<(String, PathBuf)> {
        let existing = |places: Vec<PathBuf>| places.into_iter().find(|place| place.is_file());
        let units = self
            .main
            .unit_offsets()
            .into_iter()
            .filter_map(|offset| Unit::open(&self.main, offset));
        let file =
            |unit: Unit| Some((unit_role(unit.split_id?), existing(self.places_of(&unit)?)?));
        let package =
            existing(self.search.packages(&self.path)).map(|path| (PACKAGE_ROLE.to_owned(), path));
        units.filter_map(file).chain(package).collect()
    }

    fn package(&self) -> Option<&Package> {
        let find = || {
            let places = self.search.packages(&self.path);
            self.search.first(PACKAGE_ROLE, places, Package::open)
        };
        self.package.get_or_init(find).as_ref()
    }

    /// The file with the entries and strings that dwz found in several binaries.
    pub(super) fn supplement(&self) -> Option<&DebugFile> {
        let find = || {
            let (name, id) = alternate_link(&self.elf).or_else(|| supplement_link(&self.elf))?;
            let places = self.search.supplements(&self.path, &name, &id);
            self.search.first("dwz", places, |elf| {
                let own = supplement_link(elf)
                    .map(|(_, id)| id)
                    .or_else(|| elf.full_build_id())?;
                // It may hold nothing but strings.
                let empty = |name| (name == "info").then(|| DebugSection::Plain(Bytes::new([])));
                let section =
                    |name: &str| elf.debug_section(name).or_else(|| empty(name.to_owned()));
                (own == id).then(|| DebugFile::with_sections(elf.endian, false, section))?
            })
        };
        self.supplement.get_or_init(find).as_ref()
    }
}

/// The name and build ID in `.gnu_debugaltlink`.
fn alternate_link(elf: &Elf) -> Option<(Vec<u8>, Vec<u8>)> {
    let link = elf.read_section(elf.section(".gnu_debugaltlink")?)?;
    let name = c_string(&link, 0);
    Some((name.to_vec(), link.get(name.len() + 1..)?.to_vec()))
}

/// The name and checksum in DWARF 5's `.debug_sup`.
fn supplement_link(elf: &Elf) -> Option<(Vec<u8>, Vec<u8>)> {
    let section = elf.read_debug_section("sup")?;
    let mut link = elf.reader(section.get(3..)?);
    let name = link.read_null_terminated_slice().ok()?;
    let length = link.read_uleb128().ok()?.try_into().ok()?;
    Some((name.to_vec(), link.split(length).ok()?.to_vec()))
}
