//! A unit's functions, and the calls that were inlined into each.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use gimli::{Abbreviation, UnitOffset, constants as dw};

use super::DebugInfo;
use super::file::DebugFile;
use super::ranges::RangeMap;
use super::unit::{Extent, Unit};

const MAX_INLINE_DEPTH: usize = 1024;
/// Entries can share a range list, so ranges are not bounded by the size of the file.
const MAX_RANGES: usize = 1 << 22;

pub(super) struct Functions {
    by_address: RangeMap<usize>,
    functions: Vec<(UnitOffset, OnceLock<CallTree>)>,
}

/// A function and the calls inlined into it, each before those inside it.
#[derive(Default)]
struct CallTree {
    calls: Vec<Call>,
    ranges: Vec<Range<u64>>,
}

pub(super) struct Call {
    /// Where the call was made.
    pub file: Option<u32>,
    pub line: Option<u32>,
    entry: UnitOffset,
    ranges: Range<u32>,
    /// The index of the first call that is not inside this one.
    end: u32,
    name: OnceLock<Option<Arc<str>>>,
}

impl Call {
    pub fn name(&self, info: &DebugInfo, file: &DebugFile, unit: &Unit) -> Option<Arc<str>> {
        self.name
            .get_or_init(|| info.function_name(file, unit, self.entry))
            .clone()
    }
}

fn is_function_with_code(abbreviation: &Abbreviation) -> bool {
    let is_extent = |name| matches!(name, dw::DW_AT_low_pc | dw::DW_AT_ranges);
    abbreviation.tag() == dw::DW_TAG_subprogram
        && abbreviation
            .attributes()
            .iter()
            .any(|attribute| is_extent(attribute.name()))
}

impl Functions {
    /// Keeps what comes before any damage.
    pub fn read(info: &DebugInfo, file: &DebugFile, unit: &Unit) -> Functions {
        let (mut ranges, mut functions) = (Vec::new(), Vec::new());
        let mut scan = || {
            let mut entries = unit.entries(unit.root)?;
            while !entries.is_empty() && ranges.len() < MAX_RANGES {
                let offset = entries.next_offset();
                let Some(abbreviation) = entries.read_abbreviation().ok()? else {
                    continue;
                };
                if !is_function_with_code(abbreviation) {
                    entries.skip_attributes(abbreviation.attributes()).ok()?;
                    continue;
                }
                let mut extent = Extent::default();
                for specification in abbreviation.attributes() {
                    extent.take(&entries.read_attribute(*specification).ok()?);
                }
                unit.for_each_range(info, file, extent, |range| {
                    ranges.push((range, functions.len()))
                });
                functions.push((offset, OnceLock::new()));
            }
            Some(())
        };
        scan();
        Functions {
            by_address: RangeMap::new(ranges),
            functions,
        }
    }

    /// The function at `address`, and then each call that was inlined there, outermost first.
    pub fn calls_at(
        &self,
        info: &DebugInfo,
        file: &DebugFile,
        unit: &Unit,
        address: u64,
    ) -> Vec<&Call> {
        let Some(&index) = self.by_address.find(address).next() else {
            return Vec::new();
        };
        let (entry, tree) = &self.functions[index];
        let tree =
            tree.get_or_init(|| CallTree::read(info, file, unit, *entry).unwrap_or_default());
        let mut path: Vec<&Call> = tree.calls.first().into_iter().collect();
        let (mut next, mut end) = (1, tree.calls.len());
        while next < end && path.len() < MAX_INLINE_DEPTH {
            let call = &tree.calls[next];
            let ranges = &tree.ranges[call.ranges.start as usize..call.ranges.end as usize];
            if ranges.iter().any(|range| range.contains(&address)) {
                path.push(call);
                (next, end) = (next + 1, call.end as usize);
            } else {
                next = call.end as usize;
            }
        }
        path
    }
}

impl CallTree {
    fn read(
        info: &DebugInfo,
        file: &DebugFile,
        unit: &Unit,
        function: UnitOffset,
    ) -> Option<CallTree> {
        let mut tree = CallTree::default();
        let mut entries = unit.entries(function)?;
        // The calls whose children are being read, and the depth of each.
        let mut open: Vec<(usize, isize)> = Vec::new();
        // The depth of a nested function, whose calls are its own.
        let mut nested = None;
        loop {
            let (entry, depth) = (entries.next_offset(), entries.next_depth());
            let is_done = entries.is_empty() || depth <= 0 && entry != function;
            while let Some((index, _)) = open.pop_if(|call| is_done || call.1 >= depth) {
                tree.calls[index].end = tree.calls.len() as u32;
            }
            if is_done {
                return Some(tree);
            }
            let Some(abbreviation) = entries.read_abbreviation().ok()? else {
                continue;
            };
            nested = nested.filter(|&nested| depth > nested);
            if nested.is_none() && entry != function && abbreviation.tag() == dw::DW_TAG_subprogram
            {
                nested = Some(depth);
            }
            let is_call = entry == function || abbreviation.tag() == dw::DW_TAG_inlined_subroutine;
            if !is_call || nested.is_some() {
                entries.skip_attributes(abbreviation.attributes()).ok()?;
                continue;
            }
            let (mut extent, mut source, mut line) = (Extent::default(), None, None);
            for specification in abbreviation.attributes() {
                let attribute = entries.read_attribute_inline(*specification).ok()?;
                let number = || u32::try_from(attribute.udata_value()?).ok();
                match attribute.name() {
                    dw::DW_AT_call_file => source = number(),
                    dw::DW_AT_call_line => line = number().filter(|&line| line != 0),
                    _ => extent.take(&attribute),
                }
            }
            let first = tree.ranges.len();
            if first >= MAX_RANGES {
                return None;
            }
            unit.for_each_range(info, file, extent, |range| tree.ranges.push(range));
            let ranges = first as u32..tree.ranges.len() as u32;
            open.push((tree.calls.len(), depth));
            tree.calls.push(Call {
                file: source,
                line,
                entry,
                ranges,
                end: 0,
                name: OnceLock::new(),
            });
        }
    }
}
