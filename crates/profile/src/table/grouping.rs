//! Reduces a profile to what the sort keys can tell apart, before any stack is walked.

use rustc_hash::FxHashMap;

use super::cell::Cell;
use super::{SortKey, TableOptions};
use crate::interner::Interner;
use crate::profile::naming::Site;
use crate::profile::tree::{PathId, PathTree};
use crate::profile::{FunctionId, Profile, Weight};

/// Samples that fall into the same entries by the same calls.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Group {
    pub event: usize,
    pub context: u32,
    pub leaf: u32,
    pub path: PathId,
}

/// An entry is a class of contexts and a class of sites. A class is the cells of its keys.
pub(super) struct Grouping {
    pub groups: FxHashMap<Group, Weight>,
    /// Each step is a function and the class of its site.
    pub paths: PathTree<(FunctionId, u32)>,
    context_classes: Interner<Vec<Cell>>,
    site_classes: Interner<Vec<Cell>>,
}

impl Grouping {
    pub fn new(profile: &Profile<'_>, options: &TableOptions) -> Self {
        let mut context_classes = Interner::default();
        let classify_context = |(event, values): &(usize, Vec<_>)| {
            options
                .filters
                .allow_context(values, profile)
                .then_some(())?;
            let cells = options.keys.iter().filter_map(|key| {
                let position = profile
                    .attributes
                    .iter()
                    .position(|it| Some(it) == key.attribute())?;
                Some(Cell::of_value(values[position], key, profile))
            });
            Some((*event, context_classes.intern(cells.collect::<Vec<_>>())))
        };
        let contexts: Vec<_> = profile.contexts.iter().map(classify_context).collect();

        let mut site_classes = Interner::default();
        let mut known: FxHashMap<Site, u32> = FxHashMap::default();
        let mut classify_site = |site: Site| {
            *known.entry(site).or_insert_with(|| {
                let keys = options.keys.iter().filter(|key| key.attribute().is_none());
                site_classes.intern(
                    keys.map(|key| Cell::of_site(site, key, profile))
                        .collect::<Vec<_>>(),
                )
            })
        };
        let mut paths = PathTree::default();
        let translation = profile.stacks.translate(|path, frame| {
            let from_outside = profile.naming.sites(frame).iter().rev();
            from_outside.fold(path, |path, &site| {
                paths.extend(path, (site.function, classify_site(site)))
            })
        });

        let mut groups: FxHashMap<Group, Weight> = FxHashMap::default();
        for (row, weight) in &profile.rows {
            let site = profile.naming.own_site(row.leaf);
            if let Some((event, context)) = contexts[row.context as usize]
                && options
                    .filters
                    .allow_function(profile.function(site.function))
            {
                let group = Group {
                    event,
                    context,
                    leaf: classify_site(site),
                    path: translation.of(row.stack),
                };
                *groups.entry(group).or_default() += *weight;
            }
        }
        Self {
            groups,
            paths,
            context_classes,
            site_classes,
        }
    }

    /// An entry's cells, in the order of the keys.
    pub fn cells(&self, context: u32, site: u32, keys: &[SortKey]) -> Vec<Cell> {
        let (mut of_context, mut of_site) = (
            self.context_classes[context].iter(),
            self.site_classes[site].iter(),
        );
        let next = |key: &SortKey| {
            if key.attribute().is_some() {
                of_context.next()
            } else {
                of_site.next()
            }
        };
        keys.iter().filter_map(next).cloned().collect()
    }
}
