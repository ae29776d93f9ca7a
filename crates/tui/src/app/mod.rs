//! The state of the view, and what each key does to it.

mod actions;
mod page;
mod prompt;

use corescope_profile::Explorer;
use corescope_view::write_header;

pub use actions::Menu;
pub use page::{Page, Selection};
pub use prompt::{Prompt, Question};

use crate::Options;
use crate::help::HELP;
use crate::key::Key;
use crate::listing::{Context, Listing};
use crate::pager::Pager;
use crate::source::Source;
use crate::zoom::Kind;

/// What covers the table.
pub enum Overlay {
    Menu(Menu),
    Source(Source),
    Text(Pager),
}

pub struct App<'a> {
    pub options: Options,
    pub page: Page<'a>,
    /// The pages that zooming has left, the first without any zoom.
    earlier: Vec<Page<'a>>,
    pub selection: Selection,
    /// The last is on top.
    pub overlays: Vec<Overlay>,
    pub prompt: Option<Prompt>,
    /// Is shown until the next key.
    pub message: Option<String>,
    pub warnings: Vec<String>,
    pub shows_headings: bool,
    pub shows_dsos: bool,
    /// The columns and lines that the last screen had for its list.
    pub room: (usize, usize),
    /// Whether the last screen was scrolled sideways as far as its longest line.
    pub is_at_right_end: bool,
    pub has_quit: bool,
}

impl<'a> App<'a> {
    pub fn new(explorer: Explorer<'a>, options: Options) -> Self {
        Self {
            warnings: explorer.profile.warnings(),
            selection: Selection {
                table: 0,
                graph: options.graph.map(|style| style.options),
                search: String::new(),
                percent_limit: options.percent_limit,
            },
            page: Page::new(explorer, Vec::new()),
            options,
            earlier: Vec::new(),
            overlays: Vec::new(),
            prompt: None,
            message: None,
            shows_headings: true,
            shows_dsos: false,
            room: (80, 20),
            is_at_right_end: false,
            has_quit: false,
        }
    }

    pub fn listing(&mut self) -> (&mut Listing, Context<'_>) {
        self.page.listing(&self.selection)
    }

    fn refresh(&mut self) {
        let (listing, context) = self.listing();
        listing.refresh(context);
    }

    fn say(&mut self, message: &str) {
        self.message = Some(message.into());
    }

    pub fn press(&mut self, key: Key) {
        self.message = None;
        if self.prompt.is_some() {
            return self.answer(key);
        }
        let (width, height) = self.room;
        let is_taken = match self.overlays.last_mut() {
            _ if key == Key::Right && self.is_at_right_end => true,
            None => self.press_in_table(key),
            Some(Overlay::Menu(menu)) if key == Key::Enter => {
                let action = menu.chosen();
                self.overlays.pop();
                return self.act(action);
            }
            Some(Overlay::Menu(menu)) => menu.cursor.press(key, menu.choices.len(), height),
            Some(Overlay::Source(source)) => source.press(key, height),
            Some(Overlay::Text(pager)) => pager.press(key, width, height),
        };
        if !is_taken {
            self.press_anywhere(key);
        }
    }

    fn press_anywhere(&mut self, key: Key) {
        match key {
            Key::Char('q') => self.has_quit |= self.overlays.pop().is_none(),
            Key::Escape | Key::Left | Key::Backspace => self.go_back(),
            Key::Help | Key::Char('h' | '?') => self.show(Pager::new("Help", HELP.lines())),
            Key::Char('i') => {
                let mut text = Vec::new();
                let _ = write_header(&self.page.explorer.profile.recording.header, &mut text);
                let text = String::from_utf8_lossy(&text);
                let lines = text.lines().map(|line| line.trim_start_matches(['#', ' ']));
                let lines = lines.filter(|line| !line.trim_matches('=').is_empty());
                self.show(Pager::new("Header", lines));
            }
            Key::Char('w') if self.warnings.is_empty() => self.say("There are no warnings"),
            Key::Char('w') => {
                let paragraphs = self.warnings.iter().flat_map(|warning| [warning, ""]);
                self.show(Pager::new("Warnings", paragraphs));
            }
            Key::Char('n') => self.options.sample_counts ^= true,
            _ => self.say("That key does nothing here; ? lists the keys"),
        }
    }

    fn show(&mut self, pager: Pager) {
        self.overlays.pop_if(|top| matches!(top, Overlay::Text(_)));
        self.overlays.push(Overlay::Text(pager));
    }

    fn go_back(&mut self) {
        if self.overlays.pop().is_some() {
            return;
        }
        if !self.selection.search.is_empty() {
            self.selection.search.clear();
            self.refresh();
        } else if let Some(zoom) = self.page.zooms.last() {
            self.zoom_out(zoom.kind());
        } else {
            self.say("There is nothing to go back to; q quits");
        }
    }

    /// Returns whether the key means something there.
    fn press_in_table(&mut self, key: Key) -> bool {
        let height = self.room.1;
        let (listing, context) = self.listing();
        match key {
            Key::Char('+' | '-' | 'e' | 'E' | 'C') if !context.has_calls() => {
                self.say(
                    "There are no stacks to show; they need 'record -g', and no '-g none' here",
                );
            }
            Key::Enter if listing.toggle(context) => {}
            Key::Enter | Key::Char('m') => self.open_menu(),
            Key::Char('+') => _ = listing.toggle(context),
            Key::Char('-') => listing.close_level(context),
            Key::Char('e') => listing.toggle_row(context),
            Key::Char('E') => listing.open_all(context),
            Key::Char('C') => listing.close_all(context),
            Key::Char('a') => self.open_source(),
            Key::Char('t') => self.toggle_zoom(Kind::Thread),
            Key::Char('d') => self.toggle_zoom(Kind::Dso),
            Key::Char('R') => self.toggle_zoom(Kind::Region),
            Key::Char('k') => self.toggle_kernel(),
            Key::Char('c') => self.toggle_children(),
            Key::Char('/') => self.ask(Question::Search),
            Key::Char('L') => self.ask(Question::PercentLimit),
            Key::Char('H') => self.shows_headings ^= true,
            Key::Char('V') => self.shows_dsos ^= true,
            Key::Tab | Key::BackTab => self.switch_event(key == Key::Tab),
            _ => return listing.cursor.press(key, listing.lines.len(), height),
        }
        true
    }

    fn switch_event(&mut self, forwards: bool) {
        let tables = &self.page.explorer.tables;
        match tables.len() {
            1 if tables[0].events.len() > 1 => {
                self.say("--no-group gives each of these events a table")
            }
            1 => self.say("No other event has samples"),
            count => {
                let step = if forwards { 1 } else { count - 1 };
                self.selection.table = (self.selection.table + step) % count;
                self.refresh();
            }
        }
    }
}
