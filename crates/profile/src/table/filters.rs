//! Which samples a table shows. The others still count towards its totals, as in perf.

use super::name_list::lists;
use super::sort_key::{Facet, SortKey};
use crate::attribute::{Attribute, Value};
use crate::profile::{Function, Profile};
use crate::recording::Recording;
use crate::regions::RegionPath;

/// An empty list lets everything through. Each text is a [list of names](super::name_list).
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Filters {
    pub comms: Vec<String>,
    /// Short names or whole paths.
    pub dsos: Vec<String>,
    pub symbols: Vec<String>,
    pub pids: Vec<u32>,
    pub tids: Vec<u32>,
    pub regions: Vec<String>,
}

fn allows<T>(list: &[T], matches: impl Fn(&T) -> bool) -> bool {
    list.is_empty() || list.iter().any(matches)
}

impl Filters {
    /// What a profile must keep for these filters to work.
    pub fn keys(&self) -> impl Iterator<Item = SortKey> {
        let used = [
            ("tgid", !self.pids.is_empty()),
            ("tid", !self.tids.is_empty()),
            ("symbol", !self.symbols.is_empty()),
        ];
        let regions = (!self.regions.is_empty())
            .then(|| SortKey::named("", Attribute::Regions, Facet::Plain));
        used.into_iter()
            .filter_map(|(key, used)| SortKey::built_in(|name| used && name == key))
            .chain(regions)
    }

    /// Whether any of the open regions is wanted.
    #[inline]
    pub fn allow_regions(&self, path: RegionPath, recording: &Recording) -> bool {
        allows(&self.regions, |typed| {
            let mut names = recording.region_names(path);
            names.any(|name| lists(typed, &recording.names[name], false))
        })
    }

    pub fn allow_thread(&self, comm: &str, pid: u32, tid: u32) -> bool {
        allows(&self.comms, |it| lists(it, comm, false))
            && allows(&self.pids, |it| *it == pid)
            && allows(&self.tids, |it| *it == tid)
    }

    /// `dso` is a short name. Code without a symbol goes by its offset, as reports show it.
    pub fn allow_code(&self, dso: &str, symbol: Option<&str>, offset: Option<u64>) -> bool {
        let spellings = |offset| [format!("{offset:#x}"), format!("{offset:#018x}")];
        let has_symbol = |list: &String| match symbol {
            Some(symbol) => lists(list, symbol, false),
            None => (offset.into_iter().flat_map(spellings)).any(|it| lists(list, &it, false)),
        };
        allows(&self.dsos, |it| lists(it, dso, true)) && allows(&self.symbols, has_symbol)
    }

    pub(crate) fn allow_function(&self, function: &Function) -> bool {
        self.allow_code(
            &function.dso,
            function.name.as_deref(),
            Some(function.offset),
        )
    }

    pub(crate) fn allow_context(&self, values: &[Value], profile: &Profile<'_>) -> bool {
        let (mut comm, mut pid, mut tid) = ("", u32::MAX, u32::MAX);
        let mut regions = RegionPath::OUTSIDE;
        for pair in profile.attributes.iter().zip(values) {
            match pair {
                (Attribute::Comm, Value::Name(name)) => comm = &profile.recording.names[*name],
                (Attribute::Pid, Value::Number(number)) => pid = *number as u32,
                (Attribute::Tid, Value::Number(number)) => tid = *number as u32,
                (Attribute::Regions, Value::Number(path)) => regions = RegionPath(*path as u32),
                _ => {}
            }
        }
        self.allow_thread(comm, pid, tid) && self.allow_regions(regions, profile.recording)
    }
}
