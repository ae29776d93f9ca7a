//! An entry's callers and callees, grown one fork at a time.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::Table;
use super::grouping::Grouping;
use crate::profile::{FunctionId, Weight};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Direction {
    #[default]
    Callees,
    Callers,
}

/// What is left of some stacks.
#[derive(Default)]
pub struct Calls {
    direction: Direction,
    /// Parts of [`Stacks::steps`], none of them empty.
    strands: Vec<(Range<usize>, Weight)>,
}

impl Calls {
    pub fn is_empty(&self) -> bool {
        self.strands.is_empty()
    }
}

/// A run of calls that all of its samples share.
pub struct Fork {
    pub functions: Vec<FunctionId>,
    pub weight: Weight,
    pub rest: Calls,
}

/// The distinct stacks of a table's first event.
#[derive(Default)]
pub(super) struct Stacks {
    /// Each stack from its leaf to its root: a function, and the class of its site.
    steps: Vec<(FunctionId, u32)>,
    stacks: Vec<(Range<usize>, Weight)>,
    /// The stacks that count towards each entry.
    by_class: FxHashMap<(u32, u32), Vec<u32>>,
}

impl Stacks {
    pub fn new(grouping: &Grouping, table: &Table) -> Self {
        let mut this = Self::default();
        for (group, &weight) in &grouping.groups {
            if group.event != table.events.start {
                continue;
            }
            let (number, start) = (this.stacks.len() as u32, this.steps.len());
            this.steps.extend(grouping.paths.towards_root(group.path));
            this.stacks.push((start..this.steps.len(), weight));
            let callers = this.steps[start..].iter().filter(|_| table.children);
            for site in callers.map(|&(_, site)| site).chain([group.leaf]) {
                let stacks = this.by_class.entry((group.context, site)).or_default();
                if stacks.last() != Some(&number) {
                    stacks.push(number);
                }
            }
        }
        this
    }

    /// Under recursion, callees start at the outermost call and callers at the innermost.
    pub fn of(&self, class: (u32, u32), direction: Direction, without_itself: bool) -> Calls {
        let skip = usize::from(without_itself);
        let strand = |&number: &u32| {
            let (Range { start, end }, weight) = self.stacks[number as usize];
            let mut sites = self.steps[start..end].iter().map(|&(_, site)| site);
            let is_entry = |site| site == class.1;
            let part = match direction {
                Direction::Callees => start..start + sites.rposition(is_entry)? + 1 - skip,
                // A sample's own line may be that of a function which was inlined into its own.
                Direction::Callers => {
                    start + sites.position(is_entry).map_or(0, |at| at + skip)..end
                }
            };
            (!part.is_empty()).then_some((part, weight))
        };
        let stacks = self.by_class.get(&class).into_iter().flatten();
        Calls {
            direction,
            strands: stacks.filter_map(strand).collect(),
        }
    }

    pub fn split(&self, mut calls: Calls) -> Vec<Fork> {
        let direction = calls.direction;
        let take = |part: &mut Range<usize>| {
            let step = match direction {
                Direction::Callees => part.next_back(),
                Direction::Callers => part.next(),
            };
            step.map(|step| self.steps[step].0)
        };
        let next = |(part, _): &(Range<usize>, Weight)| take(&mut part.clone());
        calls
            .strands
            .sort_unstable_by_key(|strand| next(strand).map(|function| function.0));
        let fork = |strands: &mut [(Range<usize>, Weight)]| {
            let mut functions = Vec::new();
            while let Some(function) = next(&strands[0])
                && strands.iter().all(|strand| next(strand) == Some(function))
            {
                functions.push(function);
                for (part, _) in strands.iter_mut() {
                    take(part);
                }
            }
            let mut weight = Weight::default();
            strands.iter().for_each(|(_, part)| weight += *part);
            let rest = strands.iter().filter(|(part, _)| !part.is_empty());
            Fork {
                functions,
                weight,
                rest: Calls {
                    direction,
                    strands: rest.cloned().collect(),
                },
            }
        };
        let groups = calls.strands.chunk_by_mut(|a, b| next(a) == next(b));
        groups.map(fork).collect()
    }
}
