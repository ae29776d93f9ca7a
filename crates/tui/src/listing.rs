//! One table as lines: the rows that pass the search, and the calls under those that are open.

use std::collections::HashMap;
use std::ops::Range;

use corescope_profile::{
    Calls, Cell, Direction, Explorer, FunctionId, GraphOptions, GraphOrder, Table, Weight,
};
use corescope_view::{cell_text, percent};

use crate::cursor::Cursor;
use crate::text::width_of;

/// What opening everything leaves closed: branches below this percentage.
const MAIN_SHARE: f64 = 0.5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Line {
    Row(usize),
    /// A node, and one of its functions.
    Call(usize, usize),
}

pub enum Label {
    Row,
    Heading(Direction),
    /// Calls that follow each other in all of the node's samples.
    Run(Vec<FunctionId>),
}

pub struct Node {
    pub label: Label,
    pub entry: usize,
    pub depth: usize,
    pub weight: Weight,
    pub parent: Option<usize>,
    pub is_open: bool,
    /// Becomes `children` when the node is first opened.
    calls: Calls,
    children: Option<Range<usize>>,
}

impl Node {
    fn length(&self) -> usize {
        match &self.label {
            Label::Run(functions) => functions.len(),
            _ => 1,
        }
    }

    pub fn can_open(&self) -> bool {
        let has_children = self.children.as_ref().is_some_and(|it| !it.is_empty());
        has_children || !self.calls.is_empty() || self.length() > 1
    }
}

/// What decides which lines there are.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub explorer: &'a Explorer<'a>,
    pub table: usize,
    pub graph: Option<GraphOptions>,
    pub search: &'a str,
    pub percent_limit: f64,
}

impl<'a> Context<'a> {
    pub fn table(&self) -> &'a Table {
        &self.explorer.tables[self.table]
    }

    pub fn has_calls(&self) -> bool {
        let recording = self.explorer.profile.recording;
        self.graph.is_some() && recording.has_stacks(self.table().events.start)
    }

    fn share(&self, weight: Weight) -> f64 {
        percent(weight.period, self.table().totals[0].period)
    }
}

#[derive(Default)]
pub struct Listing {
    pub lines: Vec<Line>,
    pub cursor: Cursor,
    pub nodes: Vec<Node>,
    /// How many of the lines are rows.
    pub row_count: usize,
    /// For each sort key, its widest cell.
    pub widths: Vec<usize>,
    /// All the samples that pass the filters.
    pub selected: Weight,
    /// For each entry, what a search looks at.
    names: Vec<String>,
    /// The node of each entry that has been opened.
    roots: HashMap<usize, usize>,
}

impl Listing {
    pub fn new(context: Context<'_>) -> Self {
        let keys = &context.explorer.options.keys;
        let mut this = Self {
            widths: keys.iter().map(|key| key.heading.len()).collect(),
            ..Self::default()
        };
        for entry in &context.table().entries {
            let is_code = |cell: &Cell| matches!(cell, Cell::Function(_) | Cell::Line(..));
            let has_code = entry.cells.iter().any(is_code);
            let mut name = String::new();
            for ((cell, key), width) in entry.cells.iter().zip(keys).zip(&mut this.widths) {
                let text = cell_text(cell, key);
                *width = width_of(&text).max(*width);
                if is_code(cell) || !has_code {
                    name.push_str(&text.to_lowercase());
                    name.push('\n');
                }
            }
            this.names.push(name);
            this.selected += entry.own[0];
        }
        this.refresh(context);
        this
    }

    pub fn current(&self) -> Option<Line> {
        self.lines.get(self.cursor.at).copied()
    }

    pub fn entry_of(&self, line: Line) -> usize {
        match line {
            Line::Row(entry) => entry,
            Line::Call(node, _) => self.nodes[node].entry,
        }
    }

    /// A row has none until it is first opened.
    pub fn node_of(&self, line: Line) -> Option<usize> {
        match line {
            Line::Row(entry) => self.roots.get(&entry).copied(),
            Line::Call(node, _) => Some(node),
        }
    }

    fn line_of(&self, node: usize) -> Line {
        match self.nodes[node].label {
            Label::Row => Line::Row(self.nodes[node].entry),
            _ => Line::Call(node, 0),
        }
    }

    /// Lists the lines anew. The cursor stays on its line, or else its row, or goes to the top.
    pub fn refresh(&mut self, context: Context<'_>) {
        let current = self.current();
        let wanted = context.search.trim().to_lowercase();
        let (mut lines, mut rows) = (Vec::new(), 0);
        for (position, entry) in context.table().entries.iter().enumerate() {
            if context.share(entry.total[0]) >= context.percent_limit
                && self.names[position].contains(&wanted)
            {
                rows += 1;
                lines.push(Line::Row(position));
                if let Some(&root) = self.roots.get(&position) {
                    self.list_calls(root, context, &mut lines);
                }
            }
        }
        (self.lines, self.row_count) = (lines, rows);
        if !current.is_some_and(|it| self.go_to(it) || self.go_to(Line::Row(self.entry_of(it)))) {
            self.cursor.at = 0;
        }
    }

    /// Returns whether the line is listed.
    pub fn go_to(&mut self, line: Line) -> bool {
        let position = self.lines.iter().position(|it| *it == line);
        position.inspect(|&at| self.cursor.at = at).is_some()
    }

    fn list_calls(&self, root: usize, context: Context<'_>, lines: &mut Vec<Line>) {
        let mut waiting = vec![root];
        while let Some(id) = waiting.pop() {
            let node = &self.nodes[id];
            if let (Label::Run(_), Some(graph)) = (&node.label, context.graph)
                && (percent(node.weight.period, self.whole(id, context)) < graph.threshold
                    || context.share(node.weight) < context.percent_limit)
            {
                continue;
            }
            if id != root {
                let shown = if node.is_open { node.length() } else { 1 };
                lines.extend((0..shown).map(|step| Line::Call(id, step)));
            }
            if node.is_open {
                waiting.extend(node.children.clone().into_iter().flatten().rev());
            }
        }
    }

    /// What a node's percentage is of.
    pub fn whole(&self, node: usize, context: Context<'_>) -> u64 {
        match (self.nodes[node].parent, context.graph) {
            (Some(parent), Some(graph)) if graph.relative => self.nodes[parent].weight.period,
            _ => context.table().totals[0].period,
        }
    }

    fn add(&mut self, parent: usize, label: Label, weight: Weight, calls: Calls) {
        self.nodes.push(Node {
            label,
            entry: self.nodes[parent].entry,
            depth: self.nodes[parent].depth + 1,
            weight,
            parent: Some(parent),
            is_open: false,
            calls,
            children: None,
        });
    }

    /// An entry's node, with its callees and its callers open under it.
    fn root(&mut self, entry: usize, context: Context<'_>) -> usize {
        if let Some(&root) = self.roots.get(&entry) {
            return root;
        }
        let (root, weight) = (self.nodes.len(), context.table().entries[entry].total[0]);
        self.roots.insert(entry, root);
        self.nodes.push(Node {
            label: Label::Row,
            entry,
            depth: 0,
            weight,
            parent: None,
            is_open: false,
            calls: Calls::default(),
            children: None,
        });
        let directions = match context.graph.map(|graph| graph.order) {
            Some(GraphOrder::Callee) => [Direction::Callers, Direction::Callees],
            _ => [Direction::Callees, Direction::Callers],
        };
        for direction in directions {
            let calls = context.explorer.calls(context.table, entry, direction);
            if !calls.is_empty() {
                self.add(root, Label::Heading(direction), weight, calls);
            }
        }
        let headings = root + 1..self.nodes.len();
        self.nodes[root].children = Some(headings.clone());
        for heading in headings {
            self.open(heading, context);
        }
        root
    }

    /// Returns the node's children.
    fn open(&mut self, node: usize, context: Context<'_>) -> Range<usize> {
        self.nodes[node].is_open = true;
        if let Some(children) = &self.nodes[node].children {
            return children.clone();
        }
        let (first, calls) = (
            self.nodes.len(),
            std::mem::take(&mut self.nodes[node].calls),
        );
        for fork in context.explorer.forks(context.table, calls) {
            self.add(node, Label::Run(fork.functions), fork.weight, fork.rest);
        }
        let children = first..self.nodes.len();
        self.nodes[node].children.insert(children).clone()
    }

    fn open_down_to(&mut self, root: usize, whole: u64, context: Context<'_>) {
        let mut waiting = vec![root];
        while let Some(node) = waiting.pop() {
            if node == root || percent(self.nodes[node].weight.period, whole) >= MAIN_SHARE {
                waiting.extend(self.open(node, context));
            }
        }
    }

    fn close(&mut self, node: usize) {
        self.nodes[node].is_open = false;
        self.go_to(self.line_of(node));
    }

    /// Opens or closes the current line. Returns whether there is anything under it.
    pub fn toggle(&mut self, context: Context<'_>) -> bool {
        let node = match self.current().filter(|_| context.has_calls()) {
            Some(Line::Row(entry)) => self.root(entry, context),
            Some(Line::Call(node, 0)) => node,
            _ => return false,
        };
        if self.nodes[node].is_open {
            self.close(node);
        } else {
            self.open(node, context);
        }
        self.refresh(context);
        self.nodes[node].can_open()
    }

    /// Closes the current line, or else the one that it is under.
    pub fn close_level(&mut self, context: Context<'_>) {
        if let Some(id) = self.current().and_then(|line| self.node_of(line)) {
            let node = &self.nodes[id];
            let is_open = node.is_open && node.can_open();
            self.close(node.parent.filter(|_| !is_open).unwrap_or(id));
            self.refresh(context);
        }
    }

    /// Opens the main branches of the current row, or closes it.
    pub fn toggle_row(&mut self, context: Context<'_>) {
        if let Some(line) = self.current() {
            let root = self.root(self.entry_of(line), context);
            match self.nodes[root].is_open {
                true => self.close(root),
                false => self.open_down_to(root, self.nodes[root].weight.period, context),
            }
            self.refresh(context);
        }
    }

    pub fn open_all(&mut self, context: Context<'_>) {
        let table = context.table();
        for line in self.lines.clone() {
            if let Line::Row(entry) = line
                && context.share(table.entries[entry].total[0]) >= MAIN_SHARE
            {
                let root = self.root(entry, context);
                self.open_down_to(root, table.totals[0].period, context);
            }
        }
        self.refresh(context);
    }

    pub fn close_all(&mut self, context: Context<'_>) {
        for node in &mut self.nodes {
            node.is_open = matches!(node.label, Label::Heading(_));
        }
        self.refresh(context);
    }
}
