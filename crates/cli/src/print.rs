//! Results go to standard output, and everything else to standard error.

use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::os::fd::AsFd;

use corescope_view::printable;

use crate::progress;

/// Without the standard library's line buffer.
pub fn raw_stdout() -> io::Result<File> {
    let out = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    if out.is_terminal() {
        progress::stop();
    }
    Ok(out)
}

pub fn buffered(
    file: File,
    write: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>,
) -> anyhow::Result<()> {
    if file.is_terminal() {
        progress::stop();
    }
    let mut out = BufWriter::with_capacity(256 << 10, file);
    Ok(write(&mut out)
        .and_then(|()| out.flush())
        .map_err(corescope_profile::Error::Output)?)
}

pub fn result(write: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>) -> anyhow::Result<()> {
    buffered(raw_stdout()?, write)
}

pub fn json(value: &serde_json::Value) -> anyhow::Result<()> {
    result(|out| writeln!(out, "{value}"))
}

/// A remark of ours, which may have several lines. A closed standard error is no failure.
pub fn note(text: &str) {
    progress::stop();
    let lines: Vec<_> = text.lines().map(printable).collect();
    let _ = writeln!(io::stderr(), "corescope: {}", lines.join("\n"));
}

/// Each may quote a recording, and so stays on its line.
pub fn warnings(warnings: &[String]) {
    warnings
        .iter()
        .for_each(|warning| note(&format!("warning: {}", printable(warning))));
}

/// Whether the failure is only that the reader of our results has gone, as `head` does.
pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(corescope_profile::Error::Output(error)) if error.kind() == io::ErrorKind::BrokenPipe)
}
