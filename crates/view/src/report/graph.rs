//! The call graph under an entry, as text.

use corescope_profile::{Branch, Entry, FunctionId, Profile, Weight};
use rustc_hash::FxHashMap;

use super::style::{GraphStyle, Shape};
use crate::text::{Append, function_label, percent};

const MARGIN: &str = "            ";
const PIPE: &str = "|          ";
const GAP: &str = "           ";

pub(super) struct GraphPrinter<'a> {
    profile: &'a Profile<'a>,
    style: GraphStyle,
    labels: FxHashMap<FunctionId, String>,
    /// What starts each line at the current depth.
    prefix: String,
    out: Vec<u8>,
}

impl<'a> GraphPrinter<'a> {
    pub fn new(profile: &'a Profile<'a>, style: GraphStyle) -> Self {
        Self {
            profile,
            style,
            labels: FxHashMap::default(),
            prefix: String::new(),
            out: Vec::new(),
        }
    }

    /// `all` is the period of all the table's samples.
    pub fn render(&mut self, entry: &Entry, all: u64) -> &[u8] {
        self.out.clear();
        self.prefix = String::from(MARGIN);
        match (self.style.shape, &entry.graph[..]) {
            (_, []) => return &self.out,
            (Shape::Flat | Shape::Folded, roots) => {
                self.chains(roots, all);
                return &self.out;
            }
            (_, [trunk]) if trunk.weight == entry.total[0] => {
                self.out.text(MARGIN).text("|\n").text(MARGIN).text("---");
                self.prefix.push_str("   ");
                self.run(trunk, all);
            }
            (_, roots) => self.fork(roots, entry.total[0], all),
        }
        self.out.text("\n")
    }

    fn function(&mut self, id: FunctionId) -> &mut Vec<u8> {
        self.out.text(
            self.labels
                .entry(id)
                .or_insert_with(|| function_label(self.profile.function(id))),
        )
    }

    /// The first function goes on the line that has been started.
    fn run(&mut self, branch: &Branch, all: u64) {
        for (position, &id) in branch.functions.iter().enumerate() {
            self.out.text(if position == 0 { "" } else { &self.prefix });
            self.function(id).text("\n");
        }
        self.fork(&branch.children, branch.weight, all);
    }

    fn fork(&mut self, branches: &[Branch], parent: Weight, all: u64) {
        let is_fractal = self.style.shape == Shape::Fractal;
        let whole = if is_fractal { parent.period } else { all };
        let rest = branches.iter().fold(parent, |rest, branch| Weight {
            samples: rest.samples - branch.weight.samples,
            period: rest.period.saturating_sub(branch.weight.period),
        });
        let shows_rest = is_fractal && rest.samples > 0 && !branches.is_empty();
        for (position, branch) in branches.iter().enumerate() {
            let continues = shows_rest || position + 1 < branches.len();
            self.start_branch(continues, branch.weight, whole);
            self.prefix.push_str(if continues { PIPE } else { GAP });
            self.run(branch, all);
            self.prefix.truncate(self.prefix.len() - PIPE.len());
        }
        if shows_rest {
            self.start_branch(false, rest, whole);
            self.out.text("[...]\n");
        }
    }

    fn start_branch(&mut self, continues: bool, weight: Weight, whole: u64) {
        let amount = self.style.amount(weight, whole);
        self.out
            .text(&self.prefix)
            .text(PIPE)
            .text("\n")
            .text(&self.prefix);
        self.out
            .text(if continues { "|--" } else { " --" })
            .text(amount)
            .text("--");
    }

    /// Each whole chain by itself, the heaviest first.
    fn chains(&mut self, roots: &[Branch], all: u64) {
        let mut chains = Vec::new();
        collect_chains(roots, &mut Vec::new(), &mut chains);
        chains.retain(|(weight, _)| percent(weight.period, all) >= self.style.options.threshold);
        chains.sort_by_key(|(weight, _)| std::cmp::Reverse(weight.period));
        let (before, after_amount, between, after) = match self.style.shape {
            Shape::Folded => ("", " ", ";", "\n"),
            _ => (GAP, "\n                ", "\n                ", "\n\n"),
        };
        for (weight, functions) in chains {
            let amount = self.style.amount(weight, all);
            self.out.text(before).text(amount);
            for (position, id) in functions.into_iter().enumerate() {
                self.out
                    .text(if position == 0 { after_amount } else { between });
                self.function(id);
            }
            self.out.text(after);
        }
    }
}

fn collect_chains(
    branches: &[Branch],
    path: &mut Vec<FunctionId>,
    chains: &mut Vec<(Weight, Vec<FunctionId>)>,
) {
    for branch in branches {
        path.extend(&branch.functions);
        if branch.own.samples > 0 {
            chains.push((branch.own, path.clone()));
        }
        collect_chains(&branch.children, path, chains);
        path.truncate(path.len() - branch.functions.len());
    }
}
