//! The terminal: taking it, drawing on it, reading keys, and always giving it back.

mod board;
mod signals;

pub use board::Board;

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crossterm::event::{self, Event, KeyCode, KeyModifiers};
use rustix::termios::{self, LocalModes, OptionalActions, Termios};

use crate::app::App;
use crate::key::Key;
use crate::paint::paint;
use crate::screen::compose;

/// The alternate screen, no cursor, and no wrapping, should the terminal find a name wider than we do.
const ENTER: &[u8] = b"\x1b[?1049h\x1b[?25l\x1b[?7l";
const LEAVE: &[u8] = b"\x1b[0m\x1b[?7h\x1b[?25h\x1b[?1049l";
/// Keys that arrive together are drawn once, up to this many.
const MOST_KEYS_AT_ONCE: usize = 64;

fn can_move_cursor() -> bool {
    std::env::var_os("TERM").is_some_and(|name| !name.is_empty() && name != "dumb")
}

/// Whether `stream` is a terminal that can move its cursor, with this process in its foreground.
pub fn is_ours_to_draw_on(stream: impl AsFd) -> bool {
    // Not rustix's calls: they rule out 0, which is any group outside our PID namespace.
    // SAFETY: no memory is involved.
    can_move_cursor() && unsafe { libc::tcgetpgrp(stream.as_fd().as_raw_fd()) == libc::getpgrp() }
}

/// A terminal that can show the view, as yet untouched.
pub struct Tty {
    keyboard: File,
    screen: File,
    /// The modes to go back to, while the view has the terminal.
    saved: Option<Termios>,
}

impl Tty {
    /// The error says what is lacking.
    pub fn open() -> io::Result<Self> {
        let lack = |reason| Err(io::Error::other(reason));
        if !io::stdout().is_terminal() {
            return lack("standard output is not a terminal");
        }
        if !can_move_cursor() {
            return lack("TERM is dumb or not set");
        }
        let size = termios::tcgetwinsize(io::stdout())?;
        if size.ws_row == 0 || size.ws_col == 0 {
            return lack("the terminal does not know its size, which 'stty rows 24 cols 80' sets");
        }
        // The same choice as crossterm's, which reads the keys.
        let keyboard = match io::stdin().is_terminal() {
            true => io::stdin().as_fd().try_clone_to_owned().map(File::from),
            false => File::open("/dev/tty"),
        };
        let Ok(keyboard) = keyboard else {
            return lack("there is no terminal to read keys from");
        };
        Ok(Self {
            keyboard,
            screen: io::stdout().as_fd().try_clone_to_owned()?.into(),
            saved: None,
        })
    }

    fn enter(&mut self) -> io::Result<()> {
        let mut modes = termios::tcgetattr(&self.keyboard)?;
        let is_new = self.saved.is_none();
        self.saved.get_or_insert_with(|| modes.clone());
        modes.make_raw();
        // As signals, Ctrl-C and Ctrl-Z work in the middle of a long step, and on a whole pipeline.
        modes.local_modes |= LocalModes::ISIG;
        termios::tcsetattr(&self.keyboard, OptionalActions::Now, &modes)?;
        self.screen.write_all(if is_new { ENTER } else { b"" })
    }

    /// A terminal that has gone needs nothing put back, so errors do not matter.
    fn leave(&mut self) {
        if let Some(modes) = self.saved.take() {
            let _ = self.screen.write_all(LEAVE);
            let _ = termios::tcsetattr(&self.keyboard, OptionalActions::Now, &modes);
        }
    }
}

/// The terminal, for the view, the signals' thread and the panic hook.
#[derive(Clone)]
struct Shared(Arc<Mutex<Tty>>);

impl Shared {
    fn lock(&self) -> MutexGuard<'_, Tty> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub struct Session {
    tty: Shared,
    has_colour: bool,
    /// The lines on the screen, as far as they are known.
    shown: Vec<String>,
}

impl Session {
    pub fn start(tty: Tty) -> io::Result<Self> {
        let tty = Shared(Arc::new(Mutex::new(tty)));
        let session = Self {
            tty: tty.clone(),
            has_colour: std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty()),
            shown: Vec::new(),
        };
        // From its first use on, crossterm notices changes of size.
        event::poll(Duration::ZERO)?;
        signals::watch(&tty)?;
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            tty.lock().leave();
            report(panic);
        }));
        session.tty.lock().enter()?;
        Ok(session)
    }

    /// Writes the lines that have changed, all at once.
    pub fn draw(&mut self, app: &mut App<'_>) -> io::Result<()> {
        let size = termios::tcgetwinsize(&self.tty.lock().screen)?;
        let width = size.ws_col.into();
        let rows = compose(app, width, size.ws_row.into());
        let lines: Vec<_> = rows
            .iter()
            .map(|row| paint(row, width, self.has_colour))
            .collect();
        let mut frame = Vec::new();
        for (at, line) in lines.iter().enumerate() {
            if self.shown.get(at) != Some(line) {
                write!(frame, "\x1b[{};1H\x1b[2K{line}", at + 1)?;
            }
        }
        self.shown = lines;
        let mut tty = self.tty.lock();
        // A panic on another thread may have given the terminal back.
        match tty.saved {
            Some(_) => tty.screen.write_all(&frame),
            None => Ok(()),
        }
    }

    /// Waits for something to happen. There are no keys if it only calls for drawing again.
    pub fn keys(&mut self) -> io::Result<Vec<Key>> {
        let mut keys = Vec::new();
        loop {
            match event::read()? {
                Event::Key(key)
                    if (key.code, key.modifiers) == (KeyCode::Char('l'), KeyModifiers::CONTROL) =>
                {
                    self.shown.clear();
                }
                Event::Key(key) => {
                    // Esc and a letter in quick succession cannot be told from Alt and that letter.
                    if key.modifiers.contains(KeyModifiers::ALT) && key.code.as_char().is_some() {
                        keys.push(Key::Escape);
                    }
                    keys.extend(Key::of(key));
                }
                Event::Resize(..) => self.shown.clear(),
                _ => {}
            }
            if keys.len() >= MOST_KEYS_AT_ONCE || !event::poll(Duration::ZERO)? {
                return Ok(keys);
            }
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.tty.lock().leave();
    }
}

#[cfg(test)]
mod tests {
    use corescope_testkit::Terminal;

    use super::{Session, Tty};

    #[test]
    fn a_panic_gives_the_terminal_back_and_stays_readable() {
        if std::env::var_os("IN_TERMINAL").is_some() {
            let _session = Session::start(Tty::open().unwrap()).unwrap();
            panic!("on purpose");
        }
        let folder = tempfile::tempdir().unwrap();
        let Some(terminal) = Terminal::new(folder.path(), 100, 40) else {
            return;
        };
        let tests = std::env::current_exe().unwrap();
        terminal.start(&format!(
            "IN_TERMINAL=1 RUST_BACKTRACE=0 '{}' --nocapture a_panic",
            tests.display()
        ));
        assert_eq!(terminal.status(), 101);
        terminal.wait_for("\non purpose\n");
        terminal.assert_restored();
        assert!(terminal.written().contains("\x1b[?1049h"));
    }
}
