//! Narrowing the view. Each zoom is one of `report`'s filters.

use std::sync::Arc;

use corescope_profile::Filters;
use corescope_profile::name_list::exactly;
use corescope_view::printable;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Thread,
    Command,
    Dso,
    Region,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Zoom {
    Thread(u32, Arc<str>),
    Command(Arc<str>),
    Dso(Arc<str>),
    Region(Arc<str>),
}

impl Zoom {
    pub fn kind(&self) -> Kind {
        match self {
            Self::Thread(..) => Kind::Thread,
            Self::Command(_) => Kind::Command,
            Self::Dso(_) => Kind::Dso,
            Self::Region(_) => Kind::Region,
        }
    }

    pub fn apply(&self, filters: &mut Filters) {
        match self {
            Self::Thread(tid, _) => filters.tids = vec![*tid],
            Self::Command(name) => filters.comms = vec![exactly(name)],
            Self::Dso(name) => filters.dsos = vec![exactly(name)],
            Self::Region(name) => filters.regions = vec![exactly(name)],
        }
    }

    pub fn label(&self) -> String {
        match self {
            Self::Thread(tid, name) => format!("thread {tid} ({})", printable(name)),
            Self::Command(name) => format!("command {}", printable(name)),
            Self::Dso(name) => format!("shared object {}", printable(name)),
            Self::Region(name) => format!("region {}", printable(name)),
        }
    }
}

/// The flags that give `report` these filters.
pub fn flags(filters: &Filters) -> String {
    let numbers = |list: &[u32]| list.iter().map(u32::to_string).collect();
    let lists: [(_, Vec<String>); 6] = [
        ("comms", filters.comms.clone()),
        ("pid", numbers(&filters.pids)),
        ("tid", numbers(&filters.tids)),
        ("dsos", filters.dsos.clone()),
        ("symbols", filters.symbols.clone()),
        ("region", filters.regions.clone()),
    ];
    let used = lists.iter().filter(|(_, list)| !list.is_empty());
    let flags = used.map(|(flag, list)| format!("--{flag} {}", printable(&list.join(","))));
    flags.collect::<Vec<_>>().join(" ")
}
