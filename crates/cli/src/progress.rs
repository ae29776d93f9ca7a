//! A progress bar on standard error, for work that turns out to be long.
//!
//! There is one terminal, so there is one bar. Whatever prints ends it first.

use std::io;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use corescope_perfdata::{Progress, Records};
use corescope_tui::is_ours_to_draw_on;
use indicatif::{ProgressBar, ProgressStyle};
use rustix::fs::{FileType, fstat};

const DELAY: Duration = Duration::from_millis(500);
const INTERVAL: Duration = Duration::from_millis(100);

const OPENING: &str = "{spinner} Reading the recording, {elapsed}";
const STREAM: &str = "{spinner} Reading the recording: {bytes}, {elapsed}";
const FILE: &str = "Reading the recording [{wide_bar}] {percent:>3}% of {total_bytes}, {eta} left";
const FINISHING: &str = "{spinner} Naming and adding up, {elapsed}";

/// The pass over the records, and its length in bytes if that is known.
type Pass = (Progress, Option<u64>);
type Painter = (Sender<Pass>, JoinHandle<()>);

fn painter() -> MutexGuard<'static, Option<Painter>> {
    static PAINTER: Mutex<Option<Painter>> = Mutex::new(None);
    PAINTER.lock().unwrap_or_else(PoisonError::into_inner)
}

/// What reads our results may be a pager, which has the terminal.
fn is_piped() -> bool {
    let kind = fstat(io::stdout()).map(|status| FileType::from_raw_mode(status.st_mode));
    matches!(kind, Ok(FileType::Fifo | FileType::Socket))
}

/// Work on a recording begins, of a length that is not known yet.
pub fn start() {
    let mut painter = painter();
    if painter.is_none() && is_ours_to_draw_on(io::stderr()) && !is_piped() {
        let (sender, passes) = mpsc::channel();
        let thread = std::thread::Builder::new().spawn(move || paint(&passes));
        *painter = thread.ok().map(|thread| (sender, thread));
    }
}

/// Shows how much of `records` has been read.
pub fn follow(records: &Records) {
    start();
    if let Some((sender, _)) = &*painter() {
        let _ = sender.send((records.progress(), records.size()));
    }
}

/// Leaves no trace of the bar.
pub fn stop() {
    if let Some((sender, thread)) = painter().take() {
        drop(sender);
        let _ = thread.join();
    }
}

fn paint(passes: &mpsc::Receiver<Pass>) {
    let started = Instant::now();
    let (mut pass, mut bar) = (None, None);
    loop {
        match passes.recv_timeout(INTERVAL) {
            Ok(new) => pass = Some(new),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => break,
        }
        // The job may have been sent to the background since.
        if started.elapsed() >= DELAY && is_ours_to_draw_on(io::stderr()) {
            let new = || ProgressBar::no_length().with_elapsed(started.elapsed());
            update(bar.get_or_insert_with(new), pass.as_ref());
        }
    }
    if let Some(bar) = bar {
        bar.finish_and_clear();
    }
}

fn update(bar: &ProgressBar, pass: Option<&Pass>) {
    let read = pass.map_or(0, |(progress, _)| progress.bytes_read());
    let template = match pass {
        None => OPENING,
        Some((_, None)) => STREAM,
        Some((_, Some(size))) if read < *size => FILE,
        Some(_) => FINISHING,
    };
    if let Ok(style) = ProgressStyle::with_template(template) {
        bar.set_style(style.progress_chars("=> ").tick_chars("-\\|/ "));
    }
    bar.update(|state| {
        state.set_len(pass.and_then(|(_, size)| *size).unwrap_or(u64::MAX));
        state.set_pos(read);
    });
}
