//! The regions that are open on a thread, as one number.

use crate::names::NameId;

/// Only those of one recording can be compared. See [`Recording::region_names`](crate::Recording::region_names).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct RegionPath(pub(crate) u32);

impl RegionPath {
    pub const OUTSIDE: Self = Self(0);
}

/// Any thread may read them while one adds more.
#[derive(Default)]
pub(crate) struct RegionPaths(boxcar::Vec<(RegionPath, NameId)>);

impl RegionPaths {
    pub fn add(&self, outer: RegionPath, name: NameId) -> RegionPath {
        RegionPath(self.0.push((outer, name)) as u32 + 1)
    }

    /// Innermost first.
    pub fn names(&self, mut path: RegionPath) -> impl Iterator<Item = NameId> + '_ {
        std::iter::from_fn(move || {
            let name;
            (path, name) = *self.0.get(path.0.checked_sub(1)? as usize)?;
            Some(name)
        })
    }
}
