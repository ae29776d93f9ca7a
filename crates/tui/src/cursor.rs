//! A place in a list, and the part of the list that is in sight.

use std::ops::Range;

use crate::key::Key;

const SIDEWAYS_STEP: usize = 16;

#[derive(Clone, Copy, Default)]
pub struct Cursor {
    pub at: usize,
    pub top: usize,
    /// How many columns are scrolled out to the left.
    pub shift: usize,
}

impl Cursor {
    /// Returns whether the key was one that moves.
    pub fn press(&mut self, key: Key, length: usize, height: usize) -> bool {
        let page = height.max(1);
        match key {
            Key::Up => self.at = self.at.saturating_sub(1),
            Key::Down => self.at += 1,
            Key::PageUp => {
                (self.at, self.top) = (self.at.saturating_sub(page), self.top.saturating_sub(page));
            }
            Key::PageDown | Key::Char(' ') => {
                (self.at, self.top) = (self.at + page, self.top + page)
            }
            Key::Home => self.at = 0,
            Key::End => self.at = length,
            Key::Right => self.shift += SIDEWAYS_STEP,
            Key::Left if self.shift > 0 => self.shift = self.shift.saturating_sub(SIDEWAYS_STEP),
            _ => return false,
        }
        self.window(length, height);
        true
    }

    /// Scrolls as little as brings the cursor into sight.
    pub fn window(&mut self, length: usize, height: usize) -> Range<usize> {
        self.at = self.at.min(length.saturating_sub(1));
        let lowest = (self.at + 1).saturating_sub(height.max(1));
        self.top = (self.top.min(length.saturating_sub(height))).clamp(lowest, self.at);
        self.top..length.min(self.top + height)
    }

    pub fn centre_on(&mut self, at: usize, height: usize) {
        (self.at, self.top) = (at, at.saturating_sub(height / 2));
    }
}
