//! Reading a recording: its header, then its records in order of time.

mod chunk;
mod file;
mod framing;
mod inflate;
mod lookahead;
mod notes;
mod order;
mod payload;
mod pipe;
mod plausible;
mod progress;
mod records;
mod sections;
mod source;

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::Path;
use std::sync::Arc;

pub use chunk::{Chunk, Held};
pub use notes::Notes;
pub use order::Order;
pub use payload::Payload;
#[doc(hidden)]
pub use progress::Progress;
pub use records::Records;

use crate::attr::Attr;
use crate::auxtrace::Info;
use crate::bytes::{Cursor, Endian};
use crate::error::Error;
use crate::events::{Event, Events};
use crate::features::{Feature, Features};
use crate::file_header::{MAGIC, PIPE_HEADER_SIZE};
use source::{Source, Storage};

/// More events than this are refused. perf's widest wildcard opens a few thousand.
const MAX_EVENTS: usize = 65_535;

/// All that a recording says before its records.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Header {
    /// The byte order of the machine that recorded.
    pub endian: Endian,
    /// The events.
    pub events: Events,
    /// The feature sections.
    pub features: Features,
    /// Where the records lie in the file. A pipe-mode recording does not say.
    pub data: Option<std::ops::Range<u64>>,
    /// The settings of its hardware trace, if it has any.
    pub trace_info: Option<Info>,
}

impl Header {
    /// The header of a recording that is about to be written.
    #[doc(hidden)]
    pub fn new(endian: Endian, events: Vec<Event>, features: Features) -> Self {
        Self {
            endian,
            events: Events::new(events),
            features,
            data: None,
            trace_info: None,
        }
    }

    /// Whether one of AMD's IBS units sampled the event.
    pub fn is_from_ibs(&self, event: &Event) -> bool {
        let mut pmus = self.features.pmus().into_iter().flatten();
        pmus.any(|(kind, name)| kind == event.attr.kind && name.starts_with("ibs_"))
    }

    /// Gives the events the best names that the features have for them.
    fn named(
        endian: Endian,
        mut events: Vec<Event>,
        features: Features,
        notes: &mut Notes,
    ) -> Self {
        let described = Events::new(features.described_events().unwrap_or_default());
        let tracing = features.tracing_data();
        let same_count = described.len() == events.len();
        for (position, event) in events.iter_mut().enumerate() {
            let by_id = event.ids.first().and_then(|&id| described.index_of_id(id));
            if let Some(index) = by_id.or(same_count.then_some(position)) {
                // hiperf spells generic events in its own way, as `hw-cpu-cycles`.
                let name = &described[index].name;
                if features.payload(Feature::VERSION).is_some()
                    || !(name.starts_with("hw-") || name.starts_with("sw-"))
                {
                    event.name.clone_from(name);
                }
            } else if event.attr.kind == Attr::TYPE_TRACEPOINT
                && let Some((system, name, _)) = tracing
                    .as_ref()
                    .and_then(|data| data.find(event.attr.config))
            {
                event.name = format!("{system}:{name}");
            }
        }
        let unknown = features
            .iter()
            .filter(|(feature, _)| feature.name().is_none());
        notes
            .unknown_features
            .extend(unknown.map(|(feature, _)| feature));
        Self::new(endian, events, features)
    }
}

/// An open recording.
pub struct Reader {
    header: Header,
    records: Records,
}

impl Reader {
    /// Opens a file, a named pipe, or the folder that `perf record --threads` makes.
    pub fn open(path: &Path) -> Result<Self, Error> {
        if !path.is_dir() {
            let mut reader = Self::from_file(File::open(path)?)?;
            if reader
                .header
                .features
                .payload(Feature::DIR_FORMAT)
                .is_some()
            {
                reader.add_threads(thread_files(path.parent().unwrap_or(path))?)?;
            }
            return Ok(reader);
        }
        let mut reader = match File::open(path.join("data")) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                return Err(Error::NotPerfData);
            }
            file => Self::from_file(file?)?,
        };
        reader.add_threads(thread_files(path)?)?;
        Ok(reader)
    }

    /// Adds the records of [`thread_files`].
    #[doc(hidden)]
    pub fn add_threads(&mut self, files: Vec<(u32, File)>) -> io::Result<()> {
        if files.is_empty() && self.header.features.has_thread_files() {
            self.records.notes.damage(String::from(
                "the data.N files of 'perf record --threads' are missing, with all their samples; name the whole folder with -i",
            ));
        }
        if let Some((missing, _)) = (0..).zip(&files).find(|(at, (number, _))| at != number) {
            let note = format!("data.{missing} is missing from the folder, with all its samples");
            self.records.notes.damage(note);
        }
        for (number, file) in files {
            let storage = Storage::file(file)?;
            let length = storage.len();
            let mut source = Source::stored(storage, 0..length);
            source.thread = Some(number);
            self.records.sources.push(source);
        }
        Ok(())
    }

    /// Reads an open file, or a pipe such as standard input.
    pub fn from_file(file: File) -> Result<Self, Error> {
        if file.metadata()?.is_file() {
            return Self::from_storage(Storage::file(file)?);
        }
        let mut start = Vec::new();
        (&file)
            .take(PIPE_HEADER_SIZE as u64)
            .read_to_end(&mut start)?;
        match identify(&start)? {
            (endian, true) => pipe::open(Source::stream(file, PIPE_HEADER_SIZE as u64), endian),
            (_, false) => {
                // A file's features come after its records, so a piped file must be kept.
                let mut spool = tempfile::tempfile()?;
                io::copy(&mut start.chain(file), &mut spool)?;
                spool.rewind()?;
                Self::from_storage(Storage::file(spool)?)
            }
        }
    }

    /// Reads a recording that is in memory.
    pub fn from_bytes(bytes: Vec<u8>) -> Result<Self, Error> {
        Self::from_storage(Storage::Memory(Arc::new(bytes)))
    }

    fn from_storage(storage: Storage) -> Result<Self, Error> {
        let length = storage.len();
        match identify(&storage.read_up_to(0, PIPE_HEADER_SIZE)?)? {
            (endian, true) => pipe::open(
                Source::stored(storage, PIPE_HEADER_SIZE as u64..length),
                endian,
            ),
            (endian, false) => file::open(storage, endian),
        }
    }

    /// The events and features.
    pub fn header(&self) -> &Header {
        &self.header
    }

    /// Parts the header from the records, so that both can be in use at once.
    pub fn split(self) -> (Header, Records) {
        (self.header, self.records)
    }
}

/// The `data.N` files in a folder of `perf record --threads`, by number.
pub fn thread_files(folder: &Path) -> io::Result<Vec<(u32, File)>> {
    let mut files = Vec::new();
    for entry in std::fs::read_dir(Path::new(".").join(folder))? {
        let path = entry?.path();
        let name = path.file_name().and_then(|name| name.to_str());
        let number = name.and_then(|name| name.strip_prefix("data.")?.parse::<u32>().ok());
        if let Some(number) = number.filter(|_| path.is_file()) {
            files.push((number, File::open(path)?));
        }
    }
    files.sort_by_key(|(number, _)| *number);
    Ok(files)
}

/// The byte order of a recording that starts so, and whether it is in pipe mode.
fn identify(start: &[u8]) -> Result<(Endian, bool), Error> {
    if start.is_empty() {
        return Err(Error::Empty);
    }
    let matches = |endian| {
        let mut c = Cursor::new(start, endian);
        let (magic, size) = (c.u64()?, c.u64()?);
        // The first format's magic is text, which leaves the size to show the byte order.
        let first_format = start.starts_with(b"PERFFILE") && size <= u16::MAX.into();
        (magic == MAGIC || first_format).then_some((endian, size == PIPE_HEADER_SIZE as u64))
    };
    matches(Endian::Little)
        .or(matches(Endian::Big))
        .ok_or_else(|| {
            if start.starts_with(b"PERFILE2") || start.starts_with(b"2ELIFREP") {
                Error::header(start.len() as u64, "the file ends there")
            } else {
                Error::NotPerfData
            }
        })
}
