//! Reading files that may change or shrink meanwhile, or may not be files at all.

use std::fs::{File, Metadata, OpenOptions};
use std::io::{self, Read};
use std::ops::{Deref, Range};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::sync::{Arc, OnceLock};

use corescope_files::Mapping;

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
        file: File,
        stamp: Stamp,
        mapping: OnceLock<Option<Bytes>>,
    },
    Memory(Bytes),
}

#[derive(PartialEq)]
pub(crate) struct Stamp {
    size: u64,
    modified: (i64, i64),
}

impl Stamp {
    pub fn of(file: &File) -> io::Result<Stamp> {
        let metadata = file.metadata()?;
        Ok(Stamp {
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
    pub fn from_file(file: File) -> io::Result<Source> {
        Ok(Source::File {
            stamp: Stamp::of(&file)?,
            file,
            mapping: OnceLock::new(),
        })
    }

    pub fn size(&self) -> u64 {
        match self {
            Source::File { stamp, .. } => stamp.size,
            Source::Memory(bytes) => bytes.len() as u64,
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
            Source::File { file, stamp, .. } => {
                let mut bytes = vec![0; size as usize];
                file.read_exact_at(&mut bytes, offset)?;
                stamp.check(file)?;
                Ok(bytes)
            }
            Source::Memory(bytes) => Ok(bytes[offset as usize..][..size as usize].to_vec()),
        }
    }

    /// Like `read`, without the copy. For DWARF, of which most is never looked at.
    pub fn map(&self, offset: u64, size: u64) -> Option<Bytes> {
        match self {
            Source::File {
                file,
                stamp,
                mapping,
            } => {
                stamp.check(file).ok()?;
                let map = || Mapping::whole(file).ok().map(Bytes::new);
                mapping.get_or_init(map).as_ref()?.slice(offset, size)
            }
            Source::Memory(bytes) => bytes.slice(offset, size),
        }
    }
}
