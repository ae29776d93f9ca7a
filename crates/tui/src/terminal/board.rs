//! A screen of plain lines, for a caller that catches the signals itself.

use std::io::{self, Read, Write};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::termios::{self, OptionalActions, SpecialCodeIndex};

use super::Tty;
use crate::text::clip;

/// Has the terminal until it is dropped.
pub struct Board {
    tty: Tty,
    shown: Vec<u8>,
}

impl Board {
    pub fn start(tty: Tty) -> io::Result<Self> {
        let mut this = Self {
            tty,
            shown: Vec::new(),
        };
        this.tty.enter()?;
        // Nothing would give the terminal back after Ctrl-Z or Ctrl-\.
        let mut modes = termios::tcgetattr(&this.tty.keyboard)?;
        modes.special_codes[SpecialCodeIndex::VSUSP] = 0;
        modes.special_codes[SpecialCodeIndex::VQUIT] = 0;
        termios::tcsetattr(&this.tty.keyboard, OptionalActions::Now, &modes)?;
        Ok(this)
    }

    pub fn width(&self) -> usize {
        termios::tcgetwinsize(&self.tty.screen).map_or(0, |size| size.ws_col.into())
    }

    /// The bytes that have been typed. It does not wait.
    pub fn keys(&mut self) -> Vec<u8> {
        let mut keys = vec![0; 64];
        let mut watched = [PollFd::new(&self.tty.keyboard, PollFlags::IN)];
        let length = match poll(&mut watched, Some(&Timespec::default())) {
            Ok(1) => self.tty.keyboard.read(&mut keys).unwrap_or(0),
            _ => 0,
        };
        keys.truncate(length);
        keys
    }

    /// `footer` goes at the bottom, over as much of `body` as it must. Both are printable.
    pub fn draw(&mut self, body: &[String], footer: &[String]) -> io::Result<()> {
        let size = termios::tcgetwinsize(&self.tty.screen)?;
        let (width, height) = (usize::from(size.ws_col), usize::from(size.ws_row));
        let padded = body.iter().map(String::as_str).chain(std::iter::repeat(""));
        let lines = padded.take(height.saturating_sub(footer.len()));
        let mut frame = Vec::new();
        for (at, line) in (1..=height).zip(lines.chain(footer.iter().map(String::as_str))) {
            write!(frame, "\x1b[{at};1H\x1b[2K{}", clip(line, width))?;
        }
        if frame != self.shown {
            self.tty.screen.write_all(&frame)?;
            self.shown = frame;
        }
        Ok(())
    }
}

impl Drop for Board {
    fn drop(&mut self) {
        self.tty.leave();
    }
}
