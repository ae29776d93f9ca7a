//! A recording to read, whether it is bare or in an archive.

use std::fs::File;
use std::io::{self, Seek};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use corescope_perfdata::{Feature, Reader, Records, thread_files};
use corescope_profile::Recording;
use corescope_symbols::{Bundle, SearchPaths};
use rustix::pipe::{SpliceFlags, pipe, tee};

use crate::error::Error;
use crate::unpack::unpack;

const ZSTD_MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];
/// In both byte orders, and of the first format.
const RECORDING_MAGICS: [&[u8]; 3] = [b"PERFILE2", b"2ELIFREP", b"PERFFILE"];

/// What a file is, by its first bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stored {
    Recording,
    Archive,
}

impl Stored {
    /// `None` for anything else. It takes nothing from a pipe, but waits for its first bytes.
    pub fn in_file(file: &File) -> Option<Self> {
        let mut start = [0; 8];
        let count = file.read_at(&mut start, 0).or_else(|_| {
            let (output, input) = pipe()?;
            match tee(file, input, start.len(), SpliceFlags::empty())? {
                0 => Ok(0),
                _ => rustix::io::read(output, &mut start),
            }
        });
        let start = Some(&start[..count.ok()?]).filter(|it| !it.is_empty())?;
        // A pipe may bring a single byte at first.
        let is_start = |magic: &[u8]| start.iter().zip(magic).all(|(a, b)| a == b);
        match () {
            () if is_start(&ZSTD_MAGIC) => Some(Self::Archive),
            () if RECORDING_MAGICS.into_iter().any(is_start) => Some(Self::Recording),
            () => None,
        }
    }
}

pub struct Input {
    pub(crate) data: File,
    /// The files of `perf record --threads`, by number.
    pub(crate) threads: Vec<(u32, File)>,
    pub(crate) packed: Option<Bundle>,
    pub(crate) origin: Origin,
}

/// What only a recording that is read in place has.
#[derive(Default)]
pub(crate) struct Origin {
    written_at: Option<SystemTime>,
    /// Where its threads' files are, if it turns out to have any.
    folder: Option<Box<Path>>,
    /// Where `perf record --kcore` left the kernel's code and symbols.
    kernel_copy: Option<PathBuf>,
}

impl Input {
    /// A file, a named pipe, or the folder that `perf record --threads` makes.
    pub fn open(path: &Path) -> Result<Self, Error> {
        if path.is_dir() {
            let data = File::open(path.join("data")).map_err(|error| match error.kind() {
                io::ErrorKind::NotFound => corescope_perfdata::Error::NotPerfData,
                _ => error.into(),
            })?;
            let mut input = Self::bare(data);
            input.threads = thread_files(path)?;
            input.origin.kernel_copy = Some(path.join("kcore_dir"));
            return Ok(input);
        }
        let file = File::open(path)?;
        let is_file = file.metadata()?.is_file();
        let mut input = Self::from_file(file)?;
        if input.packed.is_none() && is_file {
            input.origin.folder = path.parent().map(Box::from);
        }
        Ok(input)
    }

    /// An open file or pipe, such as standard input.
    pub fn from_file(file: File) -> Result<Self, Error> {
        match Stored::in_file(&file) {
            Some(Stored::Archive) => unpack(file),
            _ => Ok(Self::bare(file)),
        }
    }

    pub(crate) fn bare(data: File) -> Self {
        let stored = data.metadata().ok().filter(|it| it.is_file());
        Self {
            data,
            threads: Vec::new(),
            packed: None,
            origin: Origin {
                written_at: stored.and_then(|it| it.modified().ok()),
                ..Origin::default()
            },
        }
    }

    /// The recording itself, or the pipe that brings it.
    pub fn file(&self) -> &File {
        &self.data
    }

    /// When its file was last changed, unless it comes through a pipe.
    pub fn written_at(&self) -> Option<SystemTime> {
        self.origin.written_at
    }

    /// Reads the header. An archive's own binaries come before `paths`.
    pub fn read(&mut self, paths: SearchPaths) -> Result<(Recording, Records), Error> {
        let mut reader = Reader::from_file(self.data.try_clone()?)?;
        let has_threads = reader
            .header()
            .features
            .payload(Feature::DIR_FORMAT)
            .is_some();
        if let Some(folder) = self.origin.folder.as_ref().filter(|_| has_threads) {
            self.threads = thread_files(folder)?;
        }
        let copy = |(number, file): &(u32, File)| Ok((*number, file.try_clone()?));
        reader.add_threads(self.threads.iter().map(copy).collect::<io::Result<_>>()?)?;
        let (header, records) = reader.split();
        let copied =
            |name| Some(self.origin.kernel_copy.as_ref()?.join(name)).filter(|it| it.is_file());
        let paths = SearchPaths {
            kcore: copied("kcore"),
            kallsyms: paths.kallsyms.clone().or_else(|| copied("kallsyms")),
            packed: self.packed.clone(),
            ..paths
        };
        Ok((
            Recording::new(header, paths, self.origin.written_at),
            records,
        ))
    }

    /// Stores what a pipe brings, so that it can be read twice.
    pub(crate) fn settle(&mut self) -> Result<(), Error> {
        if !self.data.metadata()?.is_file() {
            let mut copy = tempfile::tempfile().map_err(Error::Temporary)?;
            io::copy(&mut self.data, &mut copy).map_err(Error::Temporary)?;
            copy.rewind()?;
            self.data = copy;
        }
        Ok(())
    }
}
