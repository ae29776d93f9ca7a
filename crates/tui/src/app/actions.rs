//! What can be done with the current line: zooming, and opening its source.

use std::sync::Arc;

use corescope_profile::{Cell, DsoKind, Explorer, Function, SortKey, Weight};
use corescope_view::{function_label, printable};

use super::{App, Overlay, Page};
use crate::cursor::Cursor;
use crate::key::Key;
use crate::listing::{Label, Line};
use crate::source::Source;
use crate::zoom::{Kind, Zoom};

#[derive(Clone)]
pub enum Action {
    Source,
    /// Asks which, if there are several.
    Choose(Kind),
    ZoomIn(Zoom),
    ZoomOut(Kind),
}

pub struct Choice {
    pub label: String,
    /// How much of the row it has.
    pub weight: Option<Weight>,
    action: Action,
}

pub struct Menu {
    pub title: &'static str,
    /// At least one.
    pub choices: Vec<Choice>,
    pub cursor: Cursor,
}

impl Menu {
    pub fn chosen(&self) -> Action {
        self.choices[self.cursor.at].action.clone()
    }
}

impl<'a> App<'a> {
    pub(super) fn act(&mut self, action: Action) {
        match action {
            Action::Source => self.open_source(),
            Action::Choose(kind) => self.choose(kind),
            Action::ZoomIn(zoom) => self.zoom_in(zoom),
            Action::ZoomOut(kind) => self.zoom_out(kind),
        }
    }

    fn cell(&mut self, keys: &[&str]) -> Option<Cell> {
        let cells = self.page.current_cells(&self.selection)?;
        let mut pairs = self.page.explorer.options.keys.iter().zip(cells);
        let (_, cell) = pairs.find(|(key, _)| keys.contains(&key.name.as_str()))?;
        Some(cell)
    }

    /// That of the current line, or else of its row.
    fn function(&mut self) -> Option<Function> {
        let (listing, context) = self.listing();
        if let Line::Call(node, step) = listing.current()?
            && let Label::Run(functions) = &listing.nodes[node].label
        {
            return Some(context.explorer.profile.function(functions[step]).clone());
        }
        match self.cell(&["symbol", "symbol_to"])? {
            Cell::Function(function) => Some(function),
            _ => None,
        }
    }

    fn name(&mut self, keys: &[&str]) -> Option<Arc<str>> {
        match self.cell(keys)? {
            Cell::Text(name) | Cell::Thread(_, name) => Some(name),
            _ => None,
        }
    }

    fn counts_branches(&self) -> bool {
        let keys = &self.page.explorer.options.keys;
        keys.iter().any(SortKey::is_of_a_branch)
    }

    pub(super) fn open_source(&mut self) {
        if self.counts_branches() {
            return self.say("Source lines are for samples; add --no-branch-stack");
        }
        let Some(function) = self.function() else {
            return self.say("This line has no function; the sort key symbol gives each row one");
        };
        let explorer = &self.page.explorer;
        let event = explorer.tables[self.selection.table].events.start;
        let lines = (explorer.profile).source_lines(&function, event, &explorer.options.filters);
        let title = format!(
            "{} in {}",
            function_label(&function),
            printable(&function.dso)
        );
        let mut source = Source::new(title, &lines, explorer.profile.recording.written_at);
        source.press(Key::Char('H'), self.room.1);
        self.overlays.push(Overlay::Source(source));
    }

    /// The zooms of one kind that the current line leads to.
    fn candidates(&mut self, kind: Kind) -> Vec<(Zoom, Option<Weight>)> {
        let (listing, context) = self.listing();
        let Some(entry) = listing.current().map(|line| listing.entry_of(line)) else {
            return Vec::new();
        };
        let only = match kind {
            Kind::Thread => {
                let threads = context.explorer.threads(context.table, entry).into_iter();
                let zoom = |((tid, name), weight)| (Zoom::Thread(tid, name), Some(weight));
                return threads.map(zoom).collect();
            }
            Kind::Region => {
                let regions = context.explorer.regions(context.table, entry).into_iter();
                let zoom = |(name, weight)| (Zoom::Region(name), Some(weight));
                return regions.map(zoom).collect();
            }
            Kind::Command => self.name(&["comm", "pid"]).map(Zoom::Command),
            Kind::Dso => (self.function().map(|function| function.dso))
                .or_else(|| self.name(&["dso", "dso_to"]))
                .map(Zoom::Dso),
        };
        only.into_iter().map(|zoom| (zoom, None)).collect()
    }

    fn choose(&mut self, kind: Kind) {
        let (title, lack) = match kind {
            Kind::Thread => (
                "Zoom into which of this row's threads?",
                "No thread is known here",
            ),
            Kind::Region => (
                "Zoom into which of this row's regions?",
                "No sample here is in a region",
            ),
            Kind::Dso | Kind::Command => ("", "This line names none; sort by dso or symbol"),
        };
        let choice = |(zoom, weight): (Zoom, _)| Choice {
            label: zoom.label(),
            weight,
            action: Action::ZoomIn(zoom),
        };
        let choices: Vec<_> = self.candidates(kind).into_iter().map(choice).collect();
        match &choices[..] {
            [] => self.say(lack),
            [only] => self.act(only.action.clone()),
            _ => self.offer(title, choices),
        }
    }

    fn offer(&mut self, title: &'static str, choices: Vec<Choice>) {
        self.overlays.push(Overlay::Menu(Menu {
            title,
            choices,
            cursor: Cursor::default(),
        }));
    }

    pub(super) fn open_menu(&mut self) {
        let mut actions = Vec::new();
        if let Some(function) = self.function().filter(|_| !self.counts_branches()) {
            let label = format!("Show the source lines of {}", function_label(&function));
            actions.push((label, Action::Source));
        }
        let has_regions = self
            .page
            .explorer
            .profile
            .recording
            .expect_regions()
            .is_ok();
        for kind in [Kind::Thread, Kind::Command, Kind::Dso, Kind::Region] {
            if let Some(zoom) = self.zoom(kind) {
                actions.push((
                    format!("Zoom out of {}", zoom.label()),
                    Action::ZoomOut(kind),
                ));
            } else if kind == Kind::Thread {
                actions.push(("Zoom into a thread".into(), Action::Choose(kind)));
            } else if kind == Kind::Region && has_regions {
                actions.push(("Zoom into a region".into(), Action::Choose(kind)));
            } else if let Some((zoom, _)) = self.candidates(kind).pop() {
                actions.push((format!("Zoom into {}", zoom.label()), Action::ZoomIn(zoom)));
            }
        }
        let choice = |(label, action)| Choice {
            label,
            weight: None,
            action,
        };
        self.offer("Actions", actions.into_iter().map(choice).collect());
    }

    fn zoom(&self, kind: Kind) -> Option<&Zoom> {
        self.page.zooms.iter().find(|zoom| zoom.kind() == kind)
    }

    pub(super) fn toggle_zoom(&mut self, kind: Kind) {
        match self.zoom(kind) {
            Some(_) => self.zoom_out(kind),
            None => self.choose(kind),
        }
    }

    pub(super) fn toggle_kernel(&mut self) {
        let mut dsos = self.page.explorer.profile.recording.dsos.iter();
        let Some((_, kernel)) = dsos.find(|(_, dso)| matches!(dso.kind, DsoKind::Kernel { .. }))
        else {
            return self.say("The kernel was not recorded");
        };
        let zoom = Zoom::Dso(Arc::clone(&kernel.short_name));
        let was_there = self.zoom(Kind::Dso) == Some(&zoom);
        self.zoom_out(Kind::Dso);
        if !was_there {
            self.zoom_in(zoom);
        }
    }

    /// The cursor stays on its row, if the new page has that.
    fn turn_to(&mut self, zooms: Vec<Zoom>, children: bool) -> Page<'a> {
        let first = &self.earlier.first().unwrap_or(&self.page).explorer;
        let mut options = first.options.clone();
        options.children = children;
        zooms
            .iter()
            .for_each(|zoom| zoom.apply(&mut options.filters));
        let mut page = Page::new(Explorer::new(first.profile, options), zooms);
        if let Some(cells) = self.page.current_cells(&self.selection) {
            page.go_to(&self.selection, &cells);
        }
        std::mem::replace(&mut self.page, page)
    }

    fn zoom_in(&mut self, zoom: Zoom) {
        let zooms = self.page.zooms.iter().cloned().chain([zoom]).collect();
        let left = self.turn_to(zooms, self.page.explorer.options.children);
        self.earlier.push(left);
    }

    /// Returns to the page as it was left, and then repeats the zooms that came later.
    pub(super) fn zoom_out(&mut self, kind: Kind) {
        let Some(level) = self.page.zooms.iter().position(|zoom| zoom.kind() == kind) else {
            return;
        };
        let later = self.page.zooms.split_off(level + 1);
        let children = self.page.explorer.options.children;
        self.earlier.truncate(level + 1);
        if let Some(page) = self.earlier.pop() {
            self.page = page;
        }
        if self.page.explorer.options.children != children {
            self.turn_to(self.page.zooms.clone(), children);
        }
        self.refresh();
        later.into_iter().for_each(|zoom| self.zoom_in(zoom));
    }

    pub(super) fn toggle_children(&mut self) {
        let (_, context) = self.listing();
        let children = context.table().children;
        if !children && !context.has_calls() {
            return self.say("Children need stacks, from 'record -g', and no '-g none' here");
        }
        self.turn_to(self.page.zooms.clone(), !children);
        self.listing().0.cursor.at = 0;
    }
}
