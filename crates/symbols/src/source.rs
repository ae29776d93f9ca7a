//! Reading files that may change or shrink meanwhile, or may not be files at all.

use std::fs::{File, Metadata, OpenOptions};
use std::io::{self, Read, Write};
use std::ops::{Deref, Range};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock, OnceLock};

use corescope_files::Mapping;
use rustix::process::{Resource, getrlimit};

/// The most that one table or text file may take in memory.
pub(crate) const MAX_TABLE: u64 = 1 << 30;

pub(crate) fn invalid(what: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, what)
}

/// Opens a regular file. Opening a FIFO would block, and opening a device can have effects.
pub(crate) fn open_regular(path: &Path) -> io::Result<File> {
    let regular = |metadata: Metadata| match metadata.is_file() {
        true => Ok(()),
        false => Err(invalid("not a regular file")),
    };
    regular(path.metadata()?)?;
    let flags = libc::O_NONBLOCK | libc::O_NOCTTY;
    let file = OpenOptions::new()
        .read(true)
        .custom_flags(flags)
        .open(path)?;
    regular(file.metadata()?)?;
    Ok(file)
}

/// All of a regular file, which may be one in `/proc` that does not know its size.
pub(crate) fn read_regular(path: &Path) -> io::Result<Vec<u8>> {
    let file = open_regular(path)?;
    let too_large = || invalid("larger than 1 GiB");
    let size = file.metadata()?.len();
    if size > MAX_TABLE {
        return Err(too_large());
    }
    let mut bytes = Vec::with_capacity(size as usize + 1);
    match file.take(MAX_TABLE + 1).read_to_end(&mut bytes)? as u64 {
        ..=MAX_TABLE => Ok(bytes),
        _ => Err(too_large()),
    }
}

/// Passes the whole file to `consume`, without moving its position.
pub(crate) fn for_each_chunk(
    file: &File,
    mut consume: impl FnMut(&[u8]) -> io::Result<()>,
) -> io::Result<()> {
    let size = file.metadata()?.len();
    let mut buffer = vec![0; 1 << 17];
    let mut offset = 0;
    while offset < size {
        let length = (size - offset).min(buffer.len() as u64);
        let chunk = &mut buffer[..length as usize];
        file.read_exact_at(chunk, offset)?;
        consume(chunk)?;
        offset += length;
    }
    Ok(())
}

/// The bytes from `offset` up to the next NUL.
pub(crate) fn c_string(table: &[u8], offset: usize) -> &[u8] {
    let tail = table.get(offset..).unwrap_or_default();
    &tail[..memchr::memchr(0, tail).unwrap_or(tail.len())]
}

/// A shared piece of a buffer or of a mapping.
#[derive(Clone)]
pub(crate) struct Bytes {
    owner: Arc<dyn AsRef<[u8]> + Send + Sync>,
    range: Range<usize>,
}

impl Bytes {
    pub fn new(owner: impl AsRef<[u8]> + Send + Sync + 'static) -> Bytes {
        Bytes {
            range: 0..owner.as_ref().len(),
            owner: Arc::new(owner),
        }
    }

    pub fn slice(&self, offset: u64, size: u64) -> Option<Bytes> {
        let start = self.range.start.checked_add(offset.try_into().ok()?)?;
        let end = start.checked_add(size.try_into().ok()?)?;
        (end <= self.range.end).then(|| Bytes {
            owner: self.owner.clone(),
            range: start..end,
        })
    }
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &(*self.owner).as_ref()[self.range.clone()]
    }
}

impl AsRef<[u8]> for Bytes {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

/// The contents of a binary as they were when it was opened: after a change, reads fail.
pub(crate) enum Source {
    File {
        handle: Handle,
        stamp: Stamp,
        mapping: OnceLock<Option<Bytes>>,
    },
    Memory(Bytes),
}

/// A recording may have more binaries than a process may have descriptors.
pub(crate) enum Handle {
    Open(File),
    /// Is opened anew for each read.
    Closed(PathBuf),
}

static OPEN_FILES: AtomicU64 = AtomicU64::new(0);
static MAX_OPEN_FILES: LazyLock<u64> =
    LazyLock::new(|| (getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX) / 4).min(8192));
/// A process has a limited number of mappings too, so smaller parts of a closed file are copied.
const MIN_MAPPED_PART: u64 = 256 << 10;

impl Handle {
    fn open(file: File) -> Handle {
        OPEN_FILES.fetch_add(1, Ordering::Relaxed);
        Handle::Open(file)
    }

    fn with<T>(&self, access: impl FnOnce(&File) -> io::Result<T>) -> io::Result<T> {
        match self {
            Handle::Open(file) => access(file),
            Handle::Closed(path) => access(&open_regular(path)?),
        }
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        if matches!(self, Handle::Open(_)) {
            OPEN_FILES.fetch_sub(1, Ordering::Relaxed);
        }
    }
}

#[derive(PartialEq)]
pub(crate) struct Stamp {
    inode: u64,
    size: u64,
    modified: (i64, i64),
}

impl Stamp {
    pub fn of(file: &File) -> io::Result<Stamp> {
        let metadata = file.metadata()?;
        Ok(Stamp {
            inode: metadata.ino(),
            size: metadata.len(),
            modified: (metadata.mtime(), metadata.mtime_nsec()),
        })
    }

    pub fn check(&self, file: &File) -> io::Result<()> {
        match *self == Stamp::of(file)? {
            true => Ok(()),
            false => Err(invalid("the file changed while it was being read")),
        }
    }
}

impl Source {
    /// Keeps `file` open.
    pub fn from_file(file: File) -> io::Result<Source> {
        Ok(Source::File {
            stamp: Stamp::of(&file)?,
            handle: Handle::open(file),
            mapping: OnceLock::new(),
        })
    }

    /// Keeps `file` open while descriptors are plenty, and otherwise finds it again at `path`.
    pub fn from_file_at(file: File, path: &Path) -> io::Result<Source> {
        if OPEN_FILES.load(Ordering::Relaxed) < *MAX_OPEN_FILES {
            return Source::from_file(file);
        }
        Ok(Source::File {
            stamp: Stamp::of(&file)?,
            handle: Handle::Closed(path.to_owned()),
            mapping: OnceLock::new(),
        })
    }

    pub fn size(&self) -> u64 {
        match self {
            Source::File { stamp, .. } => stamp.size,
            Source::Memory(bytes) => bytes.len() as u64,
        }
    }

    pub fn is_unchanged(&self) -> bool {
        match self {
            Source::File { handle, stamp, .. } => handle.with(|file| stamp.check(file)).is_ok(),
            Source::Memory(_) => true,
        }
    }

    pub fn open_file(&self) -> Option<&File> {
        match self {
            Source::File {
                handle: Handle::Open(file),
                ..
            } => Some(file),
            _ => None,
        }
    }

    pub fn read(&self, offset: u64, size: u64) -> io::Result<Vec<u8>> {
        if size > MAX_TABLE {
            return Err(invalid("a table is larger than 1 GiB"));
        }
        if offset.checked_add(size).is_none_or(|end| end > self.size()) {
            return Err(invalid("a table lies beyond the end of the file"));
        }
        match self {
            Source::File { handle, stamp, .. } => handle.with(|file| {
                let mut bytes = vec![0; size as usize];
                file.read_exact_at(&mut bytes, offset)?;
                stamp.check(file)?;
                Ok(bytes)
            }),
            Source::Memory(bytes) => Ok(bytes[offset as usize..][..size as usize].to_vec()),
        }
    }

    /// Like `read`, without the copy. For DWARF, of which most is never looked at.
    pub fn map(&self, offset: u64, size: u64) -> Option<Bytes> {
        match self {
            Source::File {
                handle: Handle::Closed(_),
                ..
            } if size < MIN_MAPPED_PART => self.read(offset, size).ok().map(Bytes::new),
            Source::File {
                handle,
                stamp,
                mapping,
            } => {
                let whole = handle.with(|file| {
                    stamp.check(file)?;
                    Ok(mapping.get_or_init(|| Mapping::whole(file).ok().map(Bytes::new)))
                });
                whole.ok()?.as_ref()?.slice(offset, size)
            }
            Source::Memory(bytes) => bytes.slice(offset, size),
        }
    }

    /// Passes all the contents to `consume`.
    pub fn for_each_chunk(
        &self,
        mut consume: impl FnMut(&[u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        match self {
            Source::File { handle, stamp, .. } => handle.with(|file| {
                for_each_chunk(file, consume)?;
                stamp.check(file)
            }),
            Source::Memory(bytes) => consume(bytes),
        }
    }

    /// Fills the empty file `copy` with the contents.
    pub fn copy_to(&self, mut copy: &File) -> io::Result<()> {
        // The kernel copies faster, or shares the blocks, but not between all file systems.
        let mut copied = 0;
        while let Some(file) = self.open_file().filter(|_| copied < self.size()) {
            let (step, mut written) = ((self.size() - copied).min(1 << 30) as usize, copied);
            let result = rustix::fs::copy_file_range(
                file,
                Some(&mut copied),
                copy,
                Some(&mut written),
                step,
            );
            if !matches!(result, Ok(1..)) {
                break;
            }
        }
        match copied == self.size() && self.is_unchanged() {
            true => Ok(()),
            false => self.for_each_chunk(|chunk| copy.write_all(chunk)),
        }
    }
}
