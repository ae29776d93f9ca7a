//! Lines and inlined functions from DWARF.
//!
//! Work is done only for what is asked about: a unit is opened when an address falls in it, and
//! a function's inlined calls are read when an address falls in that. Each result is kept, and
//! threads share them.

mod file;
mod functions;
mod lines;
mod names;
mod ranges;
mod split;
mod unit;

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashSet;

use crate::elf::Elf;
use crate::find::DebugSearch;
use file::DebugFile;
use names::Names;
use ranges::RangeMap;
use split::Package;
use unit::Unit;

/// A function that is running at some address, and the line that it is at.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SourceFrame {
    /// Demangled.
    pub function: Option<Arc<str>>,
    pub file: Option<Arc<str>>,
    pub line: Option<u32>,
}

pub(crate) struct DebugInfo {
    main: DebugFile,
    elf: Arc<Elf>,
    path: PathBuf,
    search: DebugSearch,
    /// Ranges that begin lower belong to discarded code.
    lowest_address: u64,
    /// The offsets of units, by `.debug_aranges`.
    listed: RangeMap<u64>,
    /// The same for units that it leaves out.
    unlisted: OnceLock<RangeMap<u64>>,
    supplement: OnceLock<Option<DebugFile>>,
    package: OnceLock<Option<Package>>,
    names: Names,
}

impl DebugInfo {
    pub fn new(elf: &Arc<Elf>, path: &Path, search: &DebugSearch) -> Option<DebugInfo> {
        let lowest_address = elf.lowest_code_address();
        Some(DebugInfo {
            main: DebugFile::new(elf, "")?,
            listed: RangeMap::new(read_aranges(elf, lowest_address)),
            elf: elf.clone(),
            path: path.to_owned(),
            search: search.clone(),
            lowest_address,
            unlisted: OnceLock::new(),
            supplement: OnceLock::new(),
            package: OnceLock::new(),
            names: Names::default(),
        })
    }

    pub fn line(&self, address: u64) -> Option<(Arc<str>, u32)> {
        self.units_at(address).find_map(|unit| {
            let (file, line) = unit.lines(self)?.find(address)?;
            file.zip(line)
        })
    }

    pub fn frames(&self, address: u64) -> Vec<SourceFrame> {
        let mut without_function = Vec::new();
        for unit in self.units_at(address) {
            let lines = unit.lines(self);
            let place = lines.and_then(|lines| lines.find(address));
            let (file, owner) = match unit.split(self) {
                Some(split) => (&split.file, &*split.unit),
                None => (&self.main, &*unit),
            };
            let calls = owner
                .functions(self, file)
                .calls_at(self, file, owner, address);
            if calls.is_empty() {
                if let Some((file, line)) = place.filter(|_| without_function.is_empty()) {
                    without_function.push(SourceFrame {
                        function: None,
                        file,
                        line,
                    });
                }
                continue;
            }
            // Each function is at the line from which it called the one inside it.
            let mut place = place.unwrap_or_default();
            let frame = |call: &&functions::Call| {
                let caller = (lines.and_then(|lines| lines.file(call.file?)), call.line);
                let (source, line) = std::mem::replace(&mut place, caller);
                SourceFrame {
                    function: call.name(self, file, owner),
                    file: source,
                    line,
                }
            };
            return calls.iter().rev().map(frame).collect();
        }
        without_function
    }

    fn units_at(&self, address: u64) -> impl Iterator<Item = Arc<Unit>> {
        let unlisted = move || {
            self.unlisted
                .get_or_init(|| self.read_unlisted())
                .find(address)
        };
        let offsets = self
            .listed
            .find(address)
            .chain(std::iter::once_with(unlisted).flatten());
        offsets.filter_map(|&offset| self.main.unit(offset))
    }

    /// Clang writes no `.debug_aranges`, so a program may have them for some units only.
    fn read_unlisted(&self) -> RangeMap<u64> {
        let listed: FxHashSet<u64> = self.listed.values().copied().collect();
        let mut ranges = Vec::new();
        for offset in self
            .main
            .unit_offsets()
            .into_iter()
            .filter(|it| !listed.contains(it))
        {
            if let Some(unit) = self.main.unit(offset) {
                ranges.extend(unit.ranges(self).into_iter().map(|range| (range, offset)));
            }
        }
        RangeMap::new(ranges)
    }
}

fn read_aranges(elf: &Elf, lowest_address: u64) -> Vec<(std::ops::Range<u64>, u64)> {
    let mut ranges = Vec::new();
    let section = elf.debug_section("aranges");
    let bytes = section
        .as_ref()
        .and_then(|it| it.whole())
        .map_or(&[][..], |bytes| bytes);
    let mut headers = gimli::DebugAranges::from(elf.reader(bytes)).headers();
    while let Ok(Some(header)) = headers.next() {
        let mut entries = header.entries();
        while let Ok(Some(entry)) = entries.next_raw() {
            if entry.address() >= lowest_address
                && let Some(end) = entry.address().checked_add(entry.length())
            {
                ranges.push((entry.address()..end, header.debug_info_offset().0 as u64));
            }
        }
    }
    ranges
}
