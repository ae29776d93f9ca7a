//! The call graph under an entry.

use crate::profile::{FunctionId, Profile, Weight};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GraphOrder {
    /// From the root towards the leaves.
    Caller,
    Callee,
}

#[derive(Clone, Copy, Debug)]
pub struct GraphOptions {
    pub order: GraphOrder,
    /// Branches below this percentage are left out.
    pub threshold: f64,
    /// Whether the percentage is of the parent branch instead of all samples.
    pub relative: bool,
}

/// A run of calls that all of its samples share, and where they part.
#[derive(Debug)]
pub struct Branch {
    pub functions: Vec<FunctionId>,
    pub weight: Weight,
    /// The samples that end here.
    pub own: Weight,
    /// The heaviest first.
    pub children: Vec<Branch>,
}

/// Deeper than any terminal shows, and shallow enough for a thread's stack.
const MAX_FORKS: usize = 1000;

/// What is left of a stack.
pub(super) type Strand<'a> = (&'a [FunctionId], Weight);

pub(super) struct Grower<'a> {
    pub profile: &'a Profile<'a>,
    pub options: GraphOptions,
    pub total: u64,
}

impl Grower<'_> {
    /// Splits `strands` by their first function. Light branches are dropped before they are grown.
    pub fn fork(&self, strands: &mut [Strand<'_>], parent: u64, depth: usize) -> Vec<Branch> {
        let whole = if self.options.relative {
            parent
        } else {
            self.total
        };
        let least = whole as f64 * self.options.threshold / 100.0;
        let first = |strand: &Strand<'_>| strand.0.first().map(|function| function.0);
        strands.sort_unstable_by_key(first);
        let groups = strands
            .chunk_by_mut(|a, b| first(a) == first(b))
            .filter(|group| first(&group[0]).is_some());
        let mut branches: Vec<Branch> = groups
            .filter_map(|group| {
                let weight = sum(group.iter());
                (weight.period as f64 >= least && depth < MAX_FORKS)
                    .then(|| self.grow(group, weight, depth))
            })
            .collect();
        let function = |branch: &Branch| self.profile.function(branch.functions[0]);
        branches.sort_unstable_by(|a, b| {
            b.weight
                .period
                .cmp(&a.weight.period)
                .then_with(|| function(a).cmp(function(b)))
        });
        branches
    }

    fn grow(&self, strands: &mut [Strand<'_>], weight: Weight, depth: usize) -> Branch {
        let shared = strands[1..]
            .iter()
            .fold(strands[0].0, |shared, (functions, _)| {
                &shared[..shared
                    .iter()
                    .zip(*functions)
                    .take_while(|(a, b)| a == b)
                    .count()]
            });
        strands
            .iter_mut()
            .for_each(|(functions, _)| *functions = &functions[shared.len()..]);
        let own = sum(strands.iter().filter(|(functions, _)| functions.is_empty()));
        Branch {
            functions: shared.to_vec(),
            weight,
            own,
            children: self.fork(strands, weight.period, depth + 1),
        }
    }
}

fn sum<'a>(strands: impl Iterator<Item = &'a Strand<'a>>) -> Weight {
    let mut total = Weight::default();
    strands.for_each(|(_, weight)| total += *weight);
    total
}
