//! Which columns a report has.

use corescope_perfdata::SampleType;
use corescope_profile::{Error, Filters, Recording, SortKey, name_list};

use super::memory::memory_keys;

const DEFAULT_KEYS: &str = "comm,dso,symbol";
const BRANCH_KEYS: &str = "comm,dso_from,symbol_from,symbol_to,cycles";
/// perf's, less the one that only POWER fills in.
const MEM_MODE_KEYS: &str =
    "local_weight,mem,symbol,dso,symbol_daddr,dso_daddr,snoop,tlb,locked,blocked,local_ins_lat";

/// What a report counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    /// Branches if the recording has them and no keys are given, and else samples.
    Usual,
    Samples,
    Branches,
    /// Loads and stores, from each side of [`write_memory_overview`](super::write_memory_overview).
    Memory,
    MemoryAsInPerf,
}

impl Subject {
    /// `sort` replaces the subject's own keys, or after a `+` adds to them.
    pub fn keys(self, sort: Option<&str>, recording: &Recording) -> Result<Vec<SortKey>, Error> {
        let own = self.own_keys(sort.is_some(), recording)?;
        let list = match sort.map(str::trim) {
            Some(more) if more.starts_with('+') => format!("{own},{}", &more[1..]),
            list => list.unwrap_or(&own).to_owned(),
        };
        let mut keys: Vec<SortKey> = Vec::new();
        for name in list.split([',', ' ']).filter(|name| !name.is_empty()) {
            let key = SortKey::parse(name, recording)?;
            if keys.iter().all(|earlier| earlier.name != key.name) {
                keys.push(key);
            }
        }
        if keys.is_empty() {
            return refuse("--sort needs a key, such as symbol");
        }
        if self == Self::Branches && !keys.iter().any(SortKey::is_of_a_branch) {
            return refuse("-b needs a key that describes a branch, such as symbol_from");
        }
        Ok(keys)
    }

    fn own_keys(self, has_sort: bool, recording: &Recording) -> Result<String, Error> {
        let recorded = match self {
            Self::Usual if !has_sort && has_branches(recording) => return Ok(BRANCH_KEYS.into()),
            Self::Branches => return Ok(BRANCH_KEYS.into()),
            Self::Usual | Self::Samples => return Ok(DEFAULT_KEYS.into()),
            _ if !recording.has_field(SampleType::ADDR | SampleType::DATA_SRC) => {
                return refuse(
                    "this recording's samples have no data addresses; make one with 'corescope record --mem'",
                );
            }
            Self::Memory => memory_keys(recording),
            Self::MemoryAsInPerf => (MEM_MODE_KEYS.split(','))
                .flat_map(|name| SortKey::parse(name, recording))
                .collect(),
        };
        Ok(Vec::from_iter(recorded.iter().map(|key| &*key.name)).join(","))
    }
}

fn refuse<T>(reason: &str) -> Result<T, Error> {
    Err(Error::Usage(reason.into()))
}

fn has_branches(recording: &Recording) -> bool {
    let mut attrs = recording.header.events.iter().map(|event| &event.attr);
    attrs.any(|it| it.sample_type.contains(SampleType::BRANCH_STACK) && !it.branches_are_calls())
}

/// As in perf, a column that a filter has fixed is left out, unless that would leave none.
pub fn fixed_keys<'a>(filters: &'a Filters, keys: &[SortKey]) -> Vec<(&'static str, &'a str)> {
    let lists = [
        ("dso", &filters.dsos),
        ("comm", &filters.comms),
        ("symbol", &filters.symbols),
    ];
    let is_fixed = |(name, list): &(&str, &Vec<String>)| {
        list.iter().flat_map(|it| name_list::items(it)).count() == 1
            && keys.iter().any(|key| key.name == *name)
    };
    let fixed: Vec<_> = lists
        .into_iter()
        .filter(is_fixed)
        .map(|(name, list)| (name, list[0].trim()))
        .collect();
    if fixed.len() < keys.len() {
        fixed
    } else {
        Vec::new()
    }
}
