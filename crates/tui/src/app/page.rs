//! The tables under one set of zooms.

use corescope_profile::{Cell, Explorer, GraphOptions};

use crate::listing::{Context, Line, Listing};
use crate::zoom::Zoom;

/// What is shown of any page.
pub struct Selection {
    pub table: usize,
    pub graph: Option<GraphOptions>,
    pub search: String,
    pub percent_limit: f64,
}

pub struct Page<'a> {
    pub explorer: Explorer<'a>,
    pub zooms: Vec<Zoom>,
    /// For each table that has been looked at.
    listings: Vec<Option<Listing>>,
}

impl<'a> Page<'a> {
    pub fn new(explorer: Explorer<'a>, zooms: Vec<Zoom>) -> Self {
        Self {
            listings: explorer.tables.iter().map(|_| None).collect(),
            explorer,
            zooms,
        }
    }

    pub fn listing<'s>(&'s mut self, selection: &'s Selection) -> (&'s mut Listing, Context<'s>) {
        let context = Context {
            explorer: &self.explorer,
            table: selection.table,
            graph: selection.graph,
            search: &selection.search,
            percent_limit: selection.percent_limit,
        };
        let listing = self.listings[selection.table].get_or_insert_with(|| Listing::new(context));
        (listing, context)
    }

    /// The cells of the row that the cursor is on, or under.
    pub fn current_cells(&mut self, selection: &Selection) -> Option<Vec<Cell>> {
        let (listing, context) = self.listing(selection);
        let entry = listing.entry_of(listing.current()?);
        Some(context.table().entries[entry].cells.clone())
    }

    /// Moves the cursor to the row with these cells, if there is one.
    pub fn go_to(&mut self, selection: &Selection, cells: &[Cell]) {
        let (listing, context) = self.listing(selection);
        let mut entries = context.table().entries.iter();
        if let Some(entry) = entries.position(|entry| entry.cells == cells) {
            listing.go_to(Line::Row(entry));
        }
    }
}
