//! A snapshot's trace buffers.

use std::io::Read;
use std::path::{Path, PathBuf};

use super::Error;
use super::files::{locate, open_regular};
use super::ini::{Ini, list};
use crate::parallel::{End, Intake};
use crate::{Deformatter, Framing, Piece};

/// Each line of a listing repeats it.
pub(super) const LONGEST_NAME: usize = 128;
const WINDOW: usize = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Format {
    Raw,
    Frames,
    Dstream,
}

#[derive(Debug)]
pub struct Buffer {
    pub name: String,
    /// The parts of the capture, in order.
    pub files: Vec<PathBuf>,
    pub(super) format: Format,
    /// The trace ID of each source that writes to it, and its index.
    pub(super) sources: Vec<(u8, usize)>,
}

impl Buffer {
    pub(super) fn describe(folder: &Path, trace: &Ini, section: &str) -> Result<Buffer, Error> {
        let section = trace.section(section);
        let name = section.require("name")?.to_owned();
        if name.len() > LONGEST_NAME {
            return Err(trace.invalid(format!(
                "a buffer's name is longer than the limit of {LONGEST_NAME} bytes"
            )));
        }
        let format = match section.require("format")?.to_ascii_lowercase().as_str() {
            "source_data" => Format::Raw,
            "coresight" => Format::Frames,
            "dstream_coresight" => Format::Dstream,
            other => {
                let known = "source_data, coresight or dstream_coresight";
                return Err(
                    trace.invalid(format!("the format of {name} is {other}, and not {known}"))
                );
            }
        };
        let files = list(section.require("file")?)
            .map(|file| locate(folder, file))
            .collect();
        Ok(Buffer {
            name,
            files,
            format,
            sources: Vec::new(),
        })
    }

    /// Gives each source its bytes, and returns a warning about those that have no source.
    pub(super) fn read(&self, intake: &mut dyn Intake) -> Result<Option<String>, Error> {
        let decoded = || self.sources.iter().map(|&(_, source)| source);
        let mut by_id = [None; 128];
        self.sources
            .iter()
            .for_each(|&(id, source)| by_id[usize::from(id)] = Some(source));
        let mut unclaimed = [0u64; 128];
        let (mut deformatter, mut window) = (None, Vec::with_capacity(WINDOW));
        let open = |path: &PathBuf| open_regular(path).map_err(Error::unreadable(path));
        let files = self.files.iter().map(open).collect::<Result<Vec<_>, _>>()?;
        for (path, file) in self.files.iter().zip(files) {
            while !intake.is_closed() {
                window.clear();
                if (&file)
                    .take(WINDOW as u64)
                    .read_to_end(&mut window)
                    .map_err(Error::unreadable(path))?
                    == 0
                {
                    break;
                }
                let deformatter =
                    deformatter.get_or_insert_with(|| Deformatter::new(self.framing(&window)));
                deformatter.feed(&window, |piece| match piece {
                    Piece::Run { id, bytes } => match by_id[usize::from(id)] {
                        Some(source) => intake.bytes(source, bytes),
                        None => unclaimed[usize::from(id)] += bytes.len() as u64,
                    },
                    Piece::Barrier => {
                        decoded().for_each(|source| intake.interrupt(source, End::Loss))
                    }
                });
            }
        }
        decoded().for_each(|source| intake.interrupt(source, End::Stop));
        Ok(self.unclaimed_warning(&unclaimed))
    }

    /// A stranger's snapshot could have a listing show any file of the user's.
    pub(super) fn outside_warning(&self, folder: &Path) -> Option<String> {
        let folder = folder.canonicalize().ok()?;
        let mut files = self.files.iter().flat_map(|file| file.canonicalize());
        let outside = files.find(|file| !file.starts_with(&folder))?;
        Some(format!(
            "{} is read from {}, which is outside the snapshot",
            self.name,
            outside.display()
        ))
    }

    fn framing(&self, start: &[u8]) -> Framing {
        match self.format {
            Format::Raw => Framing::Raw(self.sources.first().map_or(0, |&(id, _)| id)),
            Format::Frames => Framing::detect(start),
            Format::Dstream => Framing::Dstream,
        }
    }

    fn unclaimed_warning(&self, bytes_by_id: &[u64]) -> Option<String> {
        let ids = (0..).zip(bytes_by_id).filter(|(_, bytes)| **bytes > 0);
        let ids: Vec<_> = ids.map(|(id, _): (u8, _)| id.to_string()).collect();
        let (name, total) = (&self.name, bytes_by_id.iter().sum::<u64>());
        (total > 0).then(|| {
            let ids = ids.join(", ");
            format!("{total} bytes of {name} are not decoded: the snapshot has no ETM, ETE or PTM with trace ID {ids}")
        })
    }
}
