//! The address filters that Intel PT was recorded with.

use std::ops::Range;

use corescope_perfdata::CpuMode;
use corescope_perfdata::auxtrace::{Info, Kind};

use super::memory::Memory;

/// The word of `AUXTRACE_INFO` that has the length of the filters' text, which follows it.
const LENGTH_WORD: usize = 16;

struct Filter {
    /// Whether it ends the trace, and does not select code for it.
    stops: bool,
    /// Offsets in the file, or the kernel's addresses.
    range: Range<u64>,
    file: Option<String>,
}

#[derive(Default)]
pub(super) struct AddressFilters(Vec<Filter>);

impl Filter {
    /// `START/SIZE[@FILE]`.
    fn parse(action: &str, place: &str) -> Option<Self> {
        let (numbers, file) = place
            .split_once('@')
            .map_or((place, None), |it| (it.0, Some(it.1)));
        let number = |text: &str| u64::from_str_radix(text.strip_prefix("0x")?, 16).ok();
        let (start, size) = numbers.split_once('/')?;
        let start = number(start)?;
        Some(Self {
            stops: action != "filter",
            range: start..start.saturating_add(number(size)?),
            file: file.map(String::from),
        })
    }
}

impl AddressFilters {
    pub fn of(info: &Info) -> Self {
        let (Kind::INTEL_PT, Some([length, words @ ..])) =
            (info.kind, info.words.get(LENGTH_WORD..))
        else {
            return Self::default();
        };
        let bytes = words.iter().flat_map(|it| it.to_le_bytes());
        let bytes: Vec<u8> = bytes.take(*length as usize).collect();
        let text = String::from_utf8_lossy(&bytes);
        let words: Vec<_> = text
            .split([' ', ',', '\0'])
            .filter(|it| !it.is_empty())
            .collect();
        let parse = |[action, place]: &[&str; 2]| Filter::parse(action, place);
        Self(words.as_chunks().0.iter().filter_map(parse).collect())
    }

    /// For the target of a branch from traced code, which is in the same file.
    pub fn allow(&self, memory: Memory<'_>, address: u64) -> bool {
        if self.0.is_empty() {
            return true;
        }
        let frame = memory.frame(address);
        let (is_kernel, path) = (frame.mode == CpuMode::Kernel, &memory.dsos[frame.dso].path);
        let names_it = |it: &Filter| it.file.as_ref().is_some_and(|it| it.as_bytes() == path);
        // A filter may spell the file's path otherwise than the mapping does.
        let is_named = self.0.iter().any(names_it);
        let place = if is_kernel { address } else { frame.offset };
        let mut hits = self
            .0
            .iter()
            .filter(|it| it.file.is_none() == is_kernel && it.range.contains(&place));
        let is_stopped = hits
            .clone()
            .any(|it| it.stops && (is_kernel || names_it(it)));
        let is_selected = self.0.iter().all(|it| it.stops)
            || hits.any(|it| !it.stops && (!is_named || names_it(it)));
        is_selected && !is_stopped
    }
}
