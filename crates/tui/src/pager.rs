//! A page of text: help, the header or warnings.

use corescope_view::printable;

use crate::cursor::Cursor;
use crate::key::Key;
use crate::text::{letter_width, width_of};

pub struct Pager {
    pub title: &'static str,
    paragraphs: Vec<String>,
    cursor: Cursor,
}

impl Pager {
    pub fn new<'a>(title: &'static str, paragraphs: impl Iterator<Item = &'a str>) -> Self {
        Self {
            title,
            paragraphs: paragraphs.map(|text| printable(text).into()).collect(),
            cursor: Cursor::default(),
        }
    }

    fn lines(&self, width: usize) -> Vec<String> {
        let wrapped = self.paragraphs.iter().flat_map(|text| wrap(text, width));
        wrapped.collect()
    }

    /// The cursor is the first line in sight. Returns whether the key was one that scrolls.
    pub fn press(&mut self, key: Key, width: usize, height: usize) -> bool {
        let tops = self.lines(width).len().saturating_sub(height) + 1;
        key.is_movement() && self.cursor.press(key, tops, height)
    }

    /// The lines in sight, and whether more follow.
    pub fn window(&mut self, width: usize, height: usize) -> (Vec<String>, bool) {
        let lines = self.lines(width);
        self.cursor.at = self.cursor.at.min(lines.len().saturating_sub(height));
        let has_more = self.cursor.at + height < lines.len();
        let window = lines.into_iter().skip(self.cursor.at).take(height);
        (window.collect(), has_more)
    }
}

/// Breaks between words where it can.
fn wrap(text: &str, width: usize) -> Vec<String> {
    let (mut lines, mut line, mut used) = (Vec::new(), String::new(), 0);
    for word in text.split_inclusive(' ') {
        let mut needed = width_of(word.trim_end());
        for letter in word.chars() {
            let columns = letter_width(letter);
            if used > 0 && letter != ' ' && used + needed.max(columns) > width {
                lines.push(std::mem::take(&mut line));
                used = 0;
            }
            line.push(letter);
            (used, needed) = (used + columns, 0);
        }
    }
    lines.push(line);
    lines
}

#[cfg(test)]
mod tests {
    use super::wrap;

    #[test]
    fn wrapping_loses_nothing_and_counts_columns() {
        assert_eq!(wrap("one two three", 7), ["one two ", "three"]);
        assert_eq!(wrap("a 日本語です", 5), ["a ", "日本", "語で", "す"]);
        assert_eq!(wrap("ab", 0), ["a", "b"]);
        assert_eq!(wrap("", 9), [""]);
    }
}
