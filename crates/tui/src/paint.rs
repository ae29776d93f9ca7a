//! A row as the characters and escape sequences of one line.

use std::fmt::Write;

use anstyle::{Effects, Style};

use crate::screen::Row;
use crate::text::{clip, width_of};

struct Brush {
    line: String,
    /// The columns that are left.
    room: usize,
    is_highlighted: bool,
    has_colour: bool,
}

impl Brush {
    fn put(&mut self, text: &str, mut style: Style) {
        if self.is_highlighted {
            style = Style::new()
                .effects(style.get_effects().remove(Effects::DIMMED))
                .invert();
        } else if !self.has_colour {
            style = style.fg_color(None);
        }
        let shown = clip(text, self.room);
        self.room -= width_of(shown);
        if !shown.is_empty() {
            let _ = write!(self.line, "{style}{shown}{style:#}");
        }
        // Half of a wide character.
        if shown.len() < text.len() && self.room > 0 {
            self.pad(self.room);
        }
    }

    fn pad(&mut self, columns: usize) {
        self.put(&" ".repeat(columns), Style::new());
    }
}

pub fn paint(row: &Row, width: usize, has_colour: bool) -> String {
    let mut brush = Brush {
        line: String::new(),
        room: width,
        is_highlighted: row.is_highlighted,
        has_colour,
    };
    for span in &row.fixed {
        brush.put(&span.text, span.style);
    }
    let mut hidden = row.shift;
    for span in &row.rest {
        let (gone, mut text) = span.text.split_at(clip(&span.text, hidden).len());
        hidden -= width_of(gone);
        if hidden > 0 && !text.is_empty() {
            // The other half of a wide character.
            (text, hidden) = (&text[clip(text, 2).len()..], 0);
            brush.pad(1);
        }
        brush.put(text, span.style);
    }
    if let Some(aside) = &row.aside
        && let Some(gap @ 2..) = brush.room.checked_sub(width_of(&aside.text))
    {
        brush.pad(gap);
        brush.put(&aside.text, aside.style);
    }
    if row.is_highlighted {
        brush.pad(brush.room);
    }
    brush.line
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wide_character_is_whole_or_blank_at_either_edge() {
        let painted = |shift, width| {
            let row = Row {
                fixed: vec![String::from("|").into()],
                rest: vec![String::from("日本語").into(), String::from("ab").into()],
                shift,
                ..Row::default()
            };
            paint(&row, width, true)
        };
        assert_eq!(painted(0, 80), "|日本語ab");
        assert_eq!(painted(0, 4), "|日 ");
        assert_eq!(painted(1, 80), "| 本語ab");
        assert_eq!(painted(7, 80), "|b");
        assert_eq!(painted(99, 80), "|");
        assert_eq!(painted(1, 0), "");
    }
}
