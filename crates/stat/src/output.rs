//! Where tables and notes go.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::error::{Error, failed_to};
use crate::{Format, Table};

/// Standard error, as in perf, or a file.
pub struct Output {
    format: Format,
    file: Option<Destination>,
    started: SystemTime,
    has_written: bool,
    announced: Vec<String>,
}

struct Destination {
    file: File,
    path: PathBuf,
    append: bool,
}

impl Output {
    pub fn stderr(format: Format) -> Self {
        Self {
            format,
            file: None,
            started: SystemTime::now(),
            has_written: false,
            announced: Vec::new(),
        }
    }

    /// What the file holds stays there until there is a result to replace it.
    pub fn file(format: Format, path: &Path, append: bool) -> Result<Self, Error> {
        let file = File::options().create(true).append(true).open(path);
        let file = file.map_err(failed_to(format!("create {}", path.display())))?;
        let file = Some(Destination {
            file,
            path: path.to_owned(),
            append,
        });
        Ok(Self {
            file,
            ..Self::stderr(format)
        })
    }

    /// Returns `false` if the reader has gone.
    pub(crate) fn print(&mut self, table: &Table, subject: &str) -> Result<bool, Error> {
        let mut text = self.format.render(table, subject);
        if table.timestamp.is_some() && !self.has_written {
            text.insert_str(0, self.format.interval_heading(table));
        }
        let result = self.write(&text);
        self.announce(table);
        match (result, &self.file) {
            (Ok(()), _) => Ok(true),
            (Err(error), _) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
            (Err(error), Some(to)) => Err(failed_to(format!("write {}", to.path.display()))(error)),
            (Err(error), None) => Err(failed_to("write the counts")(error)),
        }
    }

    fn write(&mut self, text: &str) -> io::Result<()> {
        let is_first = !std::mem::replace(&mut self.has_written, true);
        let Some(Destination { file, append, .. }) = &mut self.file else {
            return io::stderr().write_all(text.as_bytes());
        };
        if is_first && !*append && file.metadata()?.is_file() {
            file.set_len(0)?;
        }
        if is_first && self.format != Format::Json {
            writeln!(
                file,
                "# started on {}\n",
                httpdate::fmt_http_date(self.started)
            )?;
        }
        file.write_all(text.as_bytes())
    }

    /// Notes go to standard error, in a form that a reader of the table there can skip.
    fn announce(&mut self, table: &Table) {
        let shares_stream = self.file.is_none();
        for note in table.notes() {
            let text = match self.format {
                _ if self.announced.contains(&note) => continue,
                // Its objects carry their notes.
                Format::Json if shares_stream => continue,
                Format::Text { .. } if table.timestamp.is_none() => format!("corescope: {note}"),
                _ if shares_stream => format!("# {}", note.replace('\n', "\n# ")),
                _ => format!("corescope: {note}"),
            };
            let _ = writeln!(io::stderr(), "{text}");
            self.announced.push(note);
        }
    }
}
