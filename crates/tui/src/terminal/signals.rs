//! Gives the terminal back before a signal ends or stops the process.
//!
//! Threads of their own do it, so that it does not wait for whatever the view is working on.

use std::io;
use std::thread::Builder;

use libc::{SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGWINCH, c_int};
use rustix::event::{PollFd, PollFlags, poll};
use signal_hook::iterator::Signals;
use signal_hook::low_level::{emulate_default_handler, raise};

use super::{Shared, Tty};

const ENDING_OR_STOPPING: [c_int; 5] = [SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP];

pub(super) fn watch(shared: &Shared) -> io::Result<()> {
    let mut signals = Signals::new(ENDING_OR_STOPPING.into_iter().chain([SIGCONT]))?;
    let keyboard = shared.lock().keyboard.try_clone()?;
    let shared = shared.clone();
    Builder::new().spawn(move || {
        for signal in &mut signals {
            handle(signal, &mut shared.lock());
        }
    })?;
    // Not every hang-up comes with its signal, and crossterm reads a dead terminal for ever.
    Builder::new().spawn(move || {
        let mut watched = [PollFd::new(&keyboard, PollFlags::empty())];
        if rustix::io::retry_on_intr(|| poll(&mut watched, None)).is_ok() {
            let _ = raise(SIGHUP);
        }
    })?;
    Ok(())
}

fn handle(signal: c_int, tty: &mut Tty) {
    let was_shown = tty.saved.is_some();
    match signal {
        SIGCONT => {}
        SIGTSTP => {
            tty.leave();
            stop(tty);
        }
        _ => {
            tty.leave();
            let _ = emulate_default_handler(signal);
        }
    }
    if was_shown && tty.enter().is_ok() {
        // Wakes the view, which then draws everything.
        let _ = raise(SIGWINCH);
    }
}

/// Returns once the job is in the foreground again. Until then, signals have their default
/// effects: `kill` ends a stopped job, and one that no shell could resume is not stopped.
fn stop(tty: &Tty) {
    // SAFETY: all zeros are a valid `sigaction`, and the default one.
    let default: libc::sigaction = unsafe { std::mem::zeroed() };
    let exchange = |signal, new: &libc::sigaction| {
        let mut old = default;
        // SAFETY: both pointers are valid, and `new` is the default or what was there before.
        unsafe { libc::sigaction(signal, new, &mut old) };
        old
    };
    let ours = ENDING_OR_STOPPING.map(|signal| (signal, exchange(signal, &default)));
    let _ = raise(SIGTSTP);
    // In the background, this stops the job again.
    let _ = rustix::termios::tcdrain(&tty.keyboard);
    for (signal, action) in &ours {
        exchange(*signal, action);
    }
}
