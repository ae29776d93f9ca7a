//! A profile grouped by sort keys, as `report` shows it.

mod calls;
mod cell;
mod explorer;
mod filters;
mod graph;
mod grouping;
pub mod name_list;
mod side_by_side;
mod sort_key;

use std::num::NonZeroUsize;
use std::ops::Range;

use rustc_hash::FxHashMap;

pub use calls::{Calls, Direction, Fork};
pub use cell::Cell;
pub use explorer::Explorer;
pub use filters::Filters;
pub use graph::{Branch, GraphOptions, GraphOrder};
pub use side_by_side::{Attribution, SideBySide};
pub use sort_key::SortKey;

use crate::profile::parallel::map_in_parallel;
use crate::profile::{FunctionId, Profile, Weight};
use graph::Grower;
use grouping::Grouping;

#[derive(Clone)]
pub struct TableOptions {
    pub keys: Vec<SortKey>,
    pub filters: Filters,
    /// Whether callers get entries too, for all that runs under them.
    pub children: bool,
    pub graph: Option<GraphOptions>,
    /// Entries below this percentage are left out.
    pub percent_limit: f64,
    /// Whether a group's events share a table.
    pub join_groups: bool,
    pub threads: NonZeroUsize,
}

pub struct Entry {
    /// One for each key.
    pub cells: Vec<Cell>,
    /// For each event of the table, the samples that were taken right here.
    pub own: Vec<Weight>,
    /// Likewise, with those that have the entry anywhere in their stack.
    pub total: Vec<Weight>,
    /// For the table's first event.
    pub graph: Vec<Branch>,
    /// Its classes of contexts and of sites.
    class: (u32, u32),
    /// How near to a root it was seen.
    depth: usize,
}

pub struct Table {
    /// One event, or a group.
    pub events: Range<usize>,
    /// For each of those, all its samples, filtered or not.
    pub totals: Vec<Weight>,
    /// Whether `total` includes callees.
    pub children: bool,
    /// Whether its weights are of recorded branches, and not of events.
    counts_branches: bool,
    /// The heaviest first.
    pub entries: Vec<Entry>,
}

impl Table {
    /// A table for each event or group that has samples.
    pub fn all(profile: &Profile<'_>, options: &TableOptions) -> Vec<Self> {
        Self::all_of(profile, &Grouping::new(profile, options), options)
    }

    fn all_of(profile: &Profile<'_>, grouping: &Grouping, options: &TableOptions) -> Vec<Self> {
        let totals = profile.totals();
        let groups = profile
            .recording
            .header
            .features
            .groups()
            .filter(|_| options.join_groups)
            .unwrap_or_default();
        let mut tables = Vec::new();
        let mut first = 0;
        while first < totals.len() {
            let group = groups.iter().find(|group| group.members.start == first);
            let end = group
                .map_or(0, |group| group.members.end)
                .clamp(first + 1, totals.len());
            if totals[first..end].iter().any(|total| total.samples > 0) {
                tables.push(Self::new(
                    profile,
                    grouping,
                    options,
                    first..end,
                    totals[first..end].to_vec(),
                ));
            }
            first = end;
        }
        tables
    }

    fn new(
        profile: &Profile<'_>,
        grouping: &Grouping,
        options: &TableOptions,
        events: Range<usize>,
        totals: Vec<Weight>,
    ) -> Self {
        let children = options.children
            && events
                .clone()
                .any(|event| profile.recording.has_stacks(event));
        let mut sums = Sums::new(grouping, options, &events, children);
        let percent_of_all = |percent: f64| totals[0].period as f64 * percent / 100.0;
        let least = percent_of_all(options.percent_limit);
        sums.entries
            .retain(|sum| sum.total[0].period as f64 >= least);
        sums.entries
            .sort_unstable_by_key(|sum| std::cmp::Reverse(sum.strands.len()));

        let grow = |sum: &Sum| {
            let options = options.graph?;
            (options.relative || sum.total[0].period as f64 >= percent_of_all(options.threshold))
                .then_some(())?;
            let strand = |&(stack, start): &(u32, u32)| {
                let (functions, weight) = &sums.stacks[stack as usize];
                (&functions[start as usize..], *weight)
            };
            let mut strands: Vec<_> = sum.strands.iter().map(strand).collect();
            Some(
                Grower {
                    profile,
                    options,
                    total: totals[0].period,
                }
                .fork(&mut strands, sum.total[0].period, 0),
            )
        };
        let threads = if sums.stacks.is_empty() {
            NonZeroUsize::MIN
        } else {
            options.threads
        };
        let graphs = map_in_parallel(&sums.entries, threads, |sum| grow(sum).unwrap_or_default());
        let entry = |(sum, graph): (Sum, _)| Entry {
            cells: grouping.cells(sum.class.0, sum.class.1, &options.keys),
            own: sum.own,
            total: sum.total,
            graph,
            class: sum.class,
            depth: sum.depth,
        };
        let mut entries: Vec<Entry> = sums.entries.into_iter().zip(graphs).map(entry).collect();
        entries.sort_unstable_by(|a, b| {
            let periods = |weights: &'_ [Weight], other: &'_ [Weight]| {
                weights
                    .iter()
                    .map(|it| it.period)
                    .cmp(other.iter().map(|it| it.period))
            };
            // Of two with the same total, the one that does less itself is the caller.
            periods(&b.total, &a.total)
                .then_with(|| periods(&a.own, &b.own))
                .then_with(|| (a.depth, &a.cells).cmp(&(b.depth, &b.cells)))
        });
        Self {
            events,
            totals,
            children,
            counts_branches: options.keys.iter().any(SortKey::is_of_a_branch),
            entries,
        }
    }
}

/// An entry while it is added up.
struct Sum {
    class: (u32, u32),
    own: Vec<Weight>,
    total: Vec<Weight>,
    /// Which stacks its graph is made of, and from which function on.
    strands: Vec<(u32, u32)>,
    /// The last group that counted, so that recursion counts once.
    last_group: Option<usize>,
    depth: usize,
}

#[derive(Default)]
struct Sums {
    entries: Vec<Sum>,
    by_class: FxHashMap<(u32, u32), usize>,
    /// In the graph's order.
    stacks: Vec<(Vec<FunctionId>, Weight)>,
}

impl Sums {
    fn new(
        grouping: &Grouping,
        options: &TableOptions,
        events: &Range<usize>,
        children: bool,
    ) -> Self {
        let mut sums = Self::default();
        let mut steps = Vec::new();
        let from_root = options
            .graph
            .is_some_and(|graph| graph.order == GraphOrder::Caller);
        let groups = grouping
            .groups
            .iter()
            .filter(|(group, _)| events.contains(&group.event));
        for (number, (group, &weight)) in groups.enumerate() {
            let column = group.event - events.start;
            steps.clear();
            steps.extend(grouping.paths.towards_root(group.path));
            if from_root {
                steps.reverse();
            }
            let stack = (options.graph.is_some() && column == 0 && !steps.is_empty()).then(|| {
                sums.stacks.push((
                    steps.iter().map(|(function, _)| *function).collect(),
                    weight,
                ));
                sums.stacks.len() as u32 - 1
            });
            // A sample's own entry shows its whole stack; a caller's shows it from there on.
            sums.entry((group.context, group.leaf), events.len()).own[column] += weight;
            let callers = steps
                .iter()
                .zip(0..)
                .map(|(&(_, site), start)| (site, start))
                .filter(|_| children);
            let depth_of = |start| {
                if from_root {
                    start as usize
                } else {
                    steps.len() - 1 - start as usize
                }
            };
            let callers = callers.map(|(site, start)| (site, start, depth_of(start)));
            for (site, start, depth) in [(group.leaf, 0, usize::MAX)].into_iter().chain(callers) {
                let sum = sums.entry((group.context, site), events.len());
                sum.depth = sum.depth.min(depth);
                if sum.last_group.replace(number) != Some(number) {
                    sum.total[column] += weight;
                    sum.strands.extend(stack.map(|stack| (stack, start)));
                }
            }
        }
        sums
    }

    fn entry(&mut self, class: (u32, u32), columns: usize) -> &mut Sum {
        let index = *self.by_class.entry(class).or_insert_with(|| {
            let zeros = vec![Weight::default(); columns];
            self.entries.push(Sum {
                class,
                own: zeros.clone(),
                total: zeros,
                strands: Vec::new(),
                last_group: None,
                depth: usize::MAX,
            });
            self.entries.len() - 1
        });
        &mut self.entries[index]
    }
}
