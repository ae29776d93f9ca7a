//! The source lines of one function, looked up only when they are asked for.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::sync::Arc;

use super::naming::{Detail, Naming};
use super::tree::{EMPTY_PATH, PathTree};
use super::{Function, Profile, Weight};
use crate::interner::Interner;
use crate::table::Filters;

pub struct SourceLine {
    /// A path and a line number, unless the debug information has none.
    pub place: Option<(Arc<str>, u32)>,
    pub own: Weight,
    /// With the samples in what the line calls.
    pub total: Weight,
}

impl Profile<'_> {
    /// The entries for `function` in a table by symbol and source line, in the order of the source.
    pub fn source_lines(
        &self,
        function: &Function,
        event: usize,
        filters: &Filters,
    ) -> Vec<SourceLine> {
        let Some(id) = self.naming.functions.find(function) else {
            return Vec::new();
        };
        let (mut frames, mut inlines) = (Interner::default(), false);
        let mut keep = |(&frame, number)| {
            let sites = self.naming.sites(number);
            sites.iter().any(|site| site.function.0 == id).then(|| {
                inlines |= sites.len() > 1;
                frames.intern(frame)
            })
        };
        let kept: Vec<Option<u32>> = self.frames.iter().zip(0..).map(&mut keep).collect();
        let detail = Detail {
            symbols: true,
            inlines,
            lines: true,
        };
        let naming = Naming::of(&frames, &self.recording.dsos, detail, NonZeroUsize::MIN);
        let id = naming.functions.find(function);

        // Each stack, reduced to the function's lines.
        let mut tree = PathTree::default();
        let paths = self.stacks.translate(|path, frame| {
            let sites = kept[frame as usize].map_or(&[][..], |frame| naming.sites(frame));
            let sites = sites.iter().filter(|site| Some(site.function.0) == id);
            sites.fold(path, |path, site| tree.extend(path, site.line))
        });
        let is_allowed = |(of_event, values): &(usize, Vec<_>)| {
            *of_event == event && filters.allow_context(values, self)
        };
        let allowed: Vec<bool> = self.contexts.iter().map(is_allowed).collect();
        let mut sums: BTreeMap<Option<u32>, (Weight, Weight)> = BTreeMap::new();
        for (row, &weight) in &self.rows {
            let own = kept[row.leaf as usize].map(|frame| naming.own_site(frame));
            let own = own.filter(|site| Some(site.function.0) == id);
            let path = paths.of(row.stack);
            if (own.is_none() && path == EMPTY_PATH)
                || !allowed[row.context as usize]
                || !filters.allow_function(self.function(self.naming.own_site(row.leaf).function))
            {
                continue;
            }
            let mut lines: Vec<_> = tree.towards_root(path).collect();
            if let Some(site) = own {
                sums.entry(site.line).or_default().0 += weight;
                lines.push(site.line);
            }
            lines.sort_unstable();
            lines.dedup();
            for line in lines {
                sums.entry(line).or_default().1 += weight;
            }
        }
        let spell = |(line, (own, total)): (Option<u32>, _)| SourceLine {
            place: line.map(|line| naming.lines[line].clone()),
            own,
            total,
        };
        let mut lines: Vec<_> = sums.into_iter().map(spell).collect();
        lines.sort_unstable_by(|a, b| a.place.cmp(&b.place));
        lines
    }
}
