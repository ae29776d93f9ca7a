//! Tables whose entries can be looked into afterwards, one question at a time.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::calls::{Calls, Direction, Fork, Stacks};
use super::grouping::Grouping;
use super::sort_key::Facet;
use super::{Cell, SortKey, Sums, Table, TableOptions};
use crate::attribute::Attribute;
use crate::profile::{Profile, Weight};
use crate::recording::Recording;
use crate::regions::RegionPath;

/// Tables and entries are given by position. Answers are for a table's first event.
pub struct Explorer<'a> {
    pub profile: &'a Profile<'a>,
    pub options: TableOptions,
    pub tables: Vec<Table>,
    grouping: Grouping,
    /// For each table.
    stacks: Vec<OnceCell<Stacks>>,
}

fn hidden_key(attribute: Attribute) -> SortKey {
    SortKey::named("", attribute, Facet::Plain)
}

impl<'a> Explorer<'a> {
    /// What a profile must keep to be split, and filtered, by thread and by region.
    pub fn keys(recording: &Recording) -> impl Iterator<Item = SortKey> {
        let regions = recording.expect_regions().ok().map(|()| Attribute::Regions);
        [Attribute::Thread, Attribute::Tid]
            .into_iter()
            .chain(regions)
            .map(hidden_key)
    }

    pub fn new(profile: &'a Profile<'a>, options: TableOptions) -> Self {
        let grouping = Grouping::new(profile, &options);
        let tables = Table::all_of(profile, &grouping, &options);
        Self {
            profile,
            options,
            grouping,
            stacks: tables.iter().map(|_| OnceCell::new()).collect(),
            tables,
        }
    }

    fn stacks(&self, table: usize) -> &Stacks {
        self.stacks[table].get_or_init(|| Stacks::new(&self.grouping, &self.tables[table]))
    }

    /// The stacks of an entry's samples, from the entry on.
    pub fn calls(&self, table: usize, entry: usize, direction: Direction) -> Calls {
        let class = self.tables[table].entries[entry].class;
        let is_one_function = self.options.keys.iter().any(|key| key.name == "symbol");
        self.stacks(table).of(class, direction, is_one_function)
    }

    /// Where `calls` go next, the heaviest first.
    pub fn forks(&self, table: usize, calls: Calls) -> Vec<Fork> {
        let mut forks = self.stacks(table).split(calls);
        let function = |fork: &Fork| self.profile.function(fork.functions[0]);
        forks.sort_unstable_by(|a, b| {
            (b.weight.period.cmp(&a.weight.period)).then_with(|| function(a).cmp(function(b)))
        });
        forks
    }

    /// The IDs and names of the threads that an entry's samples are from.
    pub fn threads(&self, table: usize, entry: usize) -> Vec<((u32, Arc<str>), Weight)> {
        let parts = self.split(table, entry, Attribute::Thread).into_iter();
        heaviest_first(parts.filter_map(|(cell, weight)| match cell {
            Cell::Thread(tid, name) if tid != u32::MAX => Some(((tid, name), weight)),
            _ => None,
        }))
    }

    /// The regions that an entry's samples are in, at any depth.
    pub fn regions(&self, table: usize, entry: usize) -> Vec<(Arc<str>, Weight)> {
        let recording = self.profile.recording;
        let mut parts = Vec::new();
        for (cell, weight) in self.split(table, entry, Attribute::Regions) {
            let Cell::Number(path) = cell else { continue };
            let names = recording.region_names(RegionPath(path as u32));
            let mut names: Vec<_> = names.map(|name| &recording.names[name]).collect();
            names.sort_unstable();
            names.dedup();
            parts.extend(names.into_iter().map(|name| (Arc::clone(name), weight)));
        }
        heaviest_first(parts.into_iter())
    }

    /// The entries that this one would become with one more sort key.
    fn split(&self, table: usize, entry: usize, by: Attribute) -> Vec<(Cell, Weight)> {
        if !self.profile.attributes.contains(&by) {
            return Vec::new();
        }
        let table = &self.tables[table];
        let mut options = self.options.clone();
        options.keys.push(hidden_key(by));
        let grouping = Grouping::new(self.profile, &options);
        let sums = Sums::new(&grouping, &options, &table.events, table.children);
        let parts = sums.entries.iter().filter_map(|sum| {
            let mut cells = grouping.cells(sum.class.0, sum.class.1, &options.keys);
            let cell = cells.pop()?;
            (cells == table.entries[entry].cells).then_some((cell, sum.total[0]))
        });
        parts.collect()
    }
}

fn heaviest_first<K: Ord>(parts: impl Iterator<Item = (K, Weight)>) -> Vec<(K, Weight)> {
    let mut sums: BTreeMap<K, Weight> = BTreeMap::new();
    parts.for_each(|(key, weight)| *sums.entry(key).or_default() += weight);
    let mut sums: Vec<_> = sums.into_iter().collect();
    sums.sort_by_key(|(_, weight)| std::cmp::Reverse(weight.period));
    sums
}
