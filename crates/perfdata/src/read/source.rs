//! Where bytes come from: windows of a file, or reads from a pipe.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use corescope_files::Mapping;

use super::chunk::Chunk;

/// Mapped pages count as resident, so a file is mapped this much at a time.
const WINDOW_SIZE: u64 = 2 << 20;
const READ_SIZE: usize = 256 << 10;

pub(super) enum Storage {
    File { file: File, length: u64 },
    Memory(Arc<Vec<u8>>),
}

impl Storage {
    pub fn file(file: File) -> io::Result<Self> {
        Ok(Self::File {
            length: file.metadata()?.len(),
            file,
        })
    }

    pub fn len(&self) -> u64 {
        match self {
            Self::File { length, .. } => *length,
            Self::Memory(bytes) => bytes.len() as u64,
        }
    }

    /// The `size` bytes at `offset`, or as many of them as exist.
    pub fn read_up_to(&self, offset: u64, size: usize) -> io::Result<Vec<u8>> {
        let offset = offset.min(self.len());
        let size = (self.len() - offset).min(size as u64) as usize;
        match self {
            Self::File { file, .. } => {
                let mut bytes = vec![0; size];
                file.read_exact_at(&mut bytes, offset)?;
                Ok(bytes)
            }
            Self::Memory(bytes) => Ok(bytes[offset as usize..][..size].to_vec()),
        }
    }

    pub fn window(&self, offset: u64, size: usize) -> io::Result<Chunk> {
        match self {
            Self::File { file, .. } if size > 0 => {
                if file.metadata()?.len() < offset + size as u64 {
                    return Err(io::Error::other("the file shrank while it was being read"));
                }
                Mapping::window(file, offset, size).map(Chunk::mapped)
            }
            _ => self.read_up_to(offset, size).map(Chunk::from),
        }
    }
}

enum Input {
    Stored {
        storage: Arc<Storage>,
        end: u64,
    },
    Stream {
        pipe: File,
        scratch: Vec<u8>,
        ended: bool,
    },
}

/// One sequence of records, seen through a moving window.
pub(super) struct Source {
    input: Input,
    pub window: Arc<Chunk>,
    /// The offset of the window in its file.
    pub offset: u64,
    /// The number of its file, in a folder that has one for each recording thread.
    pub thread: Option<u32>,
}

impl Source {
    pub fn stored(storage: Storage, range: Range<u64>) -> Self {
        Self::new(
            Input::Stored {
                storage: Arc::new(storage),
                end: range.end,
            },
            range.start,
        )
    }

    pub fn stream(pipe: File, offset: u64) -> Self {
        Self::new(
            Input::Stream {
                pipe,
                scratch: vec![0; READ_SIZE],
                ended: false,
            },
            offset,
        )
    }

    fn new(input: Input, offset: u64) -> Self {
        Self {
            input,
            window: Arc::new(Vec::new().into()),
            offset,
            thread: None,
        }
    }

    /// Where the input ends, unless it is a stream.
    pub fn end(&self) -> Option<u64> {
        match self.input {
            Input::Stored { end, .. } => Some(end),
            Input::Stream { .. } => None,
        }
    }

    /// Whether the window reaches the end of the input.
    pub fn at_end(&self) -> bool {
        match &self.input {
            Input::Stored { end, .. } => self.offset + self.window.len() as u64 >= *end,
            Input::Stream { ended, .. } => *ended,
        }
    }

    /// Another source of the same bytes. A stream is first read to its end, into a temporary file.
    pub fn duplicate(&mut self) -> io::Result<Self> {
        let (storage, end) = match &mut self.input {
            Input::Stored { storage, end } => (Arc::clone(storage), *end),
            Input::Stream { pipe, .. } => {
                let mut spool = tempfile::tempfile()?;
                spool.seek(SeekFrom::Start(self.offset))?;
                spool.write_all(&self.window)?;
                io::copy(pipe, &mut spool)?;
                let storage = Storage::file(spool)?;
                let end = storage.len();
                *self = Self::stored(storage, self.offset..end);
                return self.duplicate();
            }
        };
        Ok(Self {
            thread: self.thread,
            ..Self::new(Input::Stored { storage, end }, self.offset)
        })
    }

    /// Like [`Self::duplicate`], from `position` in the window on, and this one keeps its window.
    pub fn duplicate_from(&mut self, position: usize) -> io::Result<Self> {
        let window = Arc::clone(&self.window);
        let mut rest = self.duplicate()?;
        rest.offset += position as u64;
        self.window = window;
        Ok(rest)
    }

    /// Drops the window and the `unread` bytes after it, which must be stored ones.
    pub fn jump(&mut self, unread: u64) -> io::Result<()> {
        self.offset += unread;
        self.advance(self.window.len())
    }

    /// Drops `consumed` bytes from the window and extends it, unless the input has ended.
    pub fn advance(&mut self, consumed: usize) -> io::Result<()> {
        self.offset += consumed as u64;
        let kept = &self.window[consumed..];
        // Growing in proportion keeps a long look ahead linear.
        let growth = kept.len() as u64;
        self.window = Arc::new(match &mut self.input {
            Input::Stored { storage, end } => {
                let size = end
                    .saturating_sub(self.offset)
                    .min(WINDOW_SIZE.max(2 * growth));
                storage
                    .window(self.offset, size as usize)?
                    .placed(storage, self.offset)
            }
            Input::Stream {
                pipe,
                scratch,
                ended,
            } => {
                let mut bytes = kept.to_vec();
                let added = if kept.len() > READ_SIZE {
                    pipe.take(growth).read_to_end(&mut bytes)?
                } else {
                    let count = read_some(pipe, scratch)?;
                    bytes.extend_from_slice(&scratch[..count]);
                    count
                };
                *ended = added == 0;
                bytes.into()
            }
        });
        Ok(())
    }
}

fn read_some(pipe: &mut File, buffer: &mut [u8]) -> io::Result<usize> {
    loop {
        match pipe.read(buffer) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            result => return result,
        }
    }
}
