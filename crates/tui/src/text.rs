//! Styled text, measured in a terminal's columns. It has no control characters by now.

use anstyle::Style;
use unicode_width::UnicodeWidthChar;

pub struct Span {
    pub text: String,
    pub style: Style,
}

impl Span {
    pub fn styled(text: impl Into<String>, style: Style) -> Self {
        Self {
            text: text.into(),
            style,
        }
    }
}

impl From<String> for Span {
    fn from(text: String) -> Self {
        Self::styled(text, Style::new())
    }
}

pub fn letter_width(letter: char) -> usize {
    letter.width().unwrap_or(0)
}

pub fn width_of(text: &str) -> usize {
    match text.is_ascii() {
        true => text.len(),
        false => text.chars().map(letter_width).sum(),
    }
}

/// The longest start of `text` that fits into `columns`.
pub fn clip(text: &str, columns: usize) -> &str {
    let mut used = 0;
    let end = text.find(|letter| {
        used += letter_width(letter);
        used > columns
    });
    &text[..end.unwrap_or(text.len())]
}
