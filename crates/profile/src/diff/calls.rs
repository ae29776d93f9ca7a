//! The stacks of both recordings in one tree.

use rustc_hash::FxHashMap;

use super::Comparison;
use super::collect::Run;
use super::gaps::Weighing;
use super::judge::{Change, Family, Judge, Tally};
use super::matching::Matching;
use crate::frame::Frame;
use crate::profile::tree::{EMPTY_PATH, PathId, PathTree};

pub struct Node {
    /// The caller's node and this one's function. The root stands for all stacks, and has neither.
    pub call: Option<(usize, usize)>,
    /// Of the stack that ends here.
    pub own: Change,
    /// Of all stacks that begin so.
    pub whole: Change,
}

pub struct StackRow<'a> {
    pub node: usize,
    pub change: &'a Change,
    /// Whether it stands for all stacks that begin so.
    pub has_callees: bool,
}

struct Branch {
    call: Option<(usize, usize)>,
    own: [Tally; 2],
    whole: [Tally; 2],
}

pub(super) struct Calls {
    /// In all functions, whether shown or not.
    pub totals: [Tally; 2],
    /// By the function that was compiled.
    pub own: FxHashMap<usize, [Tally; 2]>,
    pub own_shown: FxHashMap<usize, [Tally; 2]>,
    /// How many events are under `[truncated]` in one recording, and under their callers in the other.
    pub displaced: f64,
    /// Depth first, and siblings by name, so that the order does not depend on the workers.
    branches: Vec<Branch>,
}

impl Calls {
    /// The tree has the samples that were taken in the functions that are `shown`.
    pub fn new(
        runs: &[Run<'_>; 2],
        weighings: &[Weighing; 2],
        matching: &Matching,
        shown: &[bool],
    ) -> Self {
        let (mut totals, mut tree) = ([Tally::default(); 2], PathTree::default());
        let mut own: FxHashMap<usize, [Tally; 2]> = FxHashMap::default();
        let mut ends: FxHashMap<PathId, [Tally; 2]> = FxHashMap::default();
        let mut cut: FxHashMap<usize, [Tally; 2]> = FxHashMap::default();
        for (side, (run, of_frames)) in runs.iter().zip(&matching.of_frames).enumerate() {
            let paths = run.stacks.translate(|path, frame| {
                let functions = of_frames[frame as usize].iter();
                functions.fold(path, |path, &function| tree.extend(path, function))
            });
            // A stack's root is its first step, so every step learns it from its parent.
            let roots = run.stacks.translate(|root, frame| match root {
                EMPTY_PATH => frame,
                _ => root,
            });
            for (&(of_event, leaf, path), &tally) in &run.tallies {
                if let Some(scale) = weighings[side].scale_of(of_event) {
                    let tally = tally.scaled(scale);
                    let function = of_frames[leaf as usize][0];
                    totals[side] += tally;
                    own.entry(function).or_default()[side] += tally;
                    if shown[function] {
                        if run.frames[roots.of(path)] == Frame::TRUNCATED {
                            cut.entry(function).or_default()[side] += tally;
                        }
                        ends.entry(paths.of(path)).or_default()[side] += tally;
                    }
                }
            }
        }
        let mut own_shown = own.clone();
        own_shown.retain(|&function, _| shown[function]);
        Self {
            displaced: displaced(&own, &cut, totals),
            totals,
            own,
            own_shown,
            branches: grow(&tree, &ends),
        }
    }

    /// By function. Under recursion, a sample counts once.
    pub fn with_callees(&self) -> FxHashMap<usize, [Tally; 2]> {
        let mut sums: FxHashMap<usize, [Tally; 2]> = FxHashMap::default();
        let mut open: Vec<(usize, usize)> = Vec::new();
        let mut depths: FxHashMap<usize, u32> = FxHashMap::default();
        for (index, branch) in self.branches.iter().enumerate() {
            let Some((caller, function)) = branch.call else {
                continue;
            };
            while let Some((_, left)) = open.pop_if(|(node, _)| *node != caller) {
                *depths.entry(left).or_default() -= 1;
            }
            open.push((index, function));
            let depth = depths.entry(function).or_default();
            if *depth == 0 {
                add(sums.entry(function).or_default(), branch.whole);
            }
            *depth += 1;
        }
        sums
    }

    pub fn judge(&self, judge: &Judge) -> Vec<Node> {
        // A node that has all of its caller's samples is the same test again.
        let tests = self.branches.iter().flat_map(|branch| {
            let caller = branch.call.map(|(caller, _)| self.branches[caller].whole);
            let whole = (caller != Some(branch.whole)).then_some(&branch.whole);
            let own = (branch.own != branch.whole).then_some(&branch.own);
            whole.into_iter().chain(own)
        });
        let mut family = Family::new(judge, tests);
        let node = |branch: &Branch| Node {
            call: branch.call,
            own: family.judge(branch.own),
            whole: family.judge(branch.whole),
        };
        self.branches.iter().map(node).collect()
    }
}

/// Only a change in the share of a function's stacks that were cut moves events between stacks.
fn displaced(
    own: &FxHashMap<usize, [Tally; 2]>,
    cut: &FxHashMap<usize, [Tally; 2]>,
    totals: [Tally; 2],
) -> f64 {
    const NEGLIGIBLE: f64 = 0.01;
    let moved = |(function, cut): (&usize, &[Tally; 2])| {
        let [a, b] = own[function].map(|it| it.period as f64);
        let change = cut[1].period as f64 / b - cut[0].period as f64 / a;
        // Whole numbers add up alike in any order. A function of only one side gives NaN, and so 0.
        (change * a.max(b)) as i128
    };
    let moved = cut.iter().map(moved).sum::<i128>().abs() as f64;
    let total = totals[0].period.max(totals[1].period) as f64;
    if moved > NEGLIGIBLE * total {
        moved
    } else {
        0.0
    }
}

fn add(sums: &mut [Tally; 2], [a, b]: [Tally; 2]) {
    sums[0] += a;
    sums[1] += b;
}

fn grow(tree: &PathTree<usize>, ends: &FxHashMap<PathId, [Tally; 2]>) -> Vec<Branch> {
    let steps: Vec<_> = tree.steps().collect();
    let mut wholes = ends.clone();
    let mut callees: FxHashMap<PathId, Vec<(usize, PathId)>> = FxHashMap::default();
    for (path, &(parent, function)) in steps.iter().enumerate().rev() {
        if let Some(&whole) = wholes.get(&(path as PathId)) {
            add(wholes.entry(parent).or_default(), whole);
            (callees.entry(parent).or_default()).push((function, path as PathId));
        }
    }
    let (mut branches, mut pending) = (Vec::new(), vec![(None, EMPTY_PATH)]);
    while let Some((call, path)) = pending.pop() {
        let mut below = callees.remove(&path).unwrap_or_default();
        below.sort_unstable();
        let index = branches.len();
        let below = below.into_iter().rev();
        pending.extend(below.map(|(function, path)| (Some((index, function)), path)));
        let [own, whole] = [ends, &wholes].map(|it| it.get(&path).copied().unwrap_or_default());
        branches.push(Branch { call, own, whole });
    }
    branches
}

impl Comparison {
    /// The functions of a node's stack, from the node outwards.
    pub fn towards_root(&self, node: usize) -> impl Iterator<Item = usize> + '_ {
        std::iter::successors(self.nodes[node].call, |&(caller, _)| {
            self.nodes[caller].call
        })
        .map(|(_, function)| function)
    }

    /// Each whole stack. Also the deepest calls that are marked where no stack under them is,
    /// as when a change is spread over many small ones.
    pub fn stack_rows(&self) -> Vec<StackRow<'_>> {
        let mut is_explained = vec![false; self.nodes.len()];
        let mut rows = Vec::new();
        for (index, node) in self.nodes.iter().enumerate().rev() {
            let Some((caller, _)) = node.call else {
                continue;
            };
            let row = |change, has_callees| StackRow {
                node: index,
                change,
                has_callees,
            };
            if node.own.samples() > 0 {
                rows.push(row(&node.own, false));
            }
            let is_marked_below = is_explained[index] || node.own.verdict.is_marked();
            if node.whole.verdict.is_marked() && !is_marked_below {
                rows.push(row(&node.whole, true));
            }
            is_explained[caller] |= is_marked_below || node.whole.verdict.is_marked();
        }
        rows.reverse();
        rows
    }
}
