//! Shared pieces of a recording, each freed when the last record in it has been used.

use std::ops::Deref;
use std::sync::Arc;

use corescope_files::Mapping;

use super::source::Storage;
use crate::record::Record;

/// Bytes that hold records or hardware trace.
pub struct Chunk {
    backing: Backing,
    /// What it is a window of, and from which offset.
    origin: Option<(Arc<Storage>, u64)>,
}

enum Backing {
    Owned(Vec<u8>),
    Mapped(Mapping),
}

impl From<Vec<u8>> for Chunk {
    fn from(bytes: Vec<u8>) -> Self {
        Self {
            backing: Backing::Owned(bytes),
            origin: None,
        }
    }
}

impl Chunk {
    pub(super) fn mapped(window: Mapping) -> Self {
        Self {
            backing: Backing::Mapped(window),
            origin: None,
        }
    }

    pub(super) fn placed(self, storage: &Arc<Storage>, offset: u64) -> Self {
        Self {
            origin: Some((Arc::clone(storage), offset)),
            ..self
        }
    }

    pub(super) fn origin(&self) -> Option<&(Arc<Storage>, u64)> {
        self.origin.as_ref()
    }

    pub(super) fn is_mapped(&self) -> bool {
        matches!(self.backing, Backing::Mapped(_))
    }

    /// Stops a window from counting as resident until it is read again.
    pub(super) fn release_pages(&self) {
        if let Backing::Mapped(window) = &self.backing {
            window.release_pages();
        }
    }
}

impl Deref for Chunk {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match &self.backing {
            Backing::Owned(bytes) => bytes,
            Backing::Mapped(window) => window,
        }
    }
}

/// A record and the chunk that it lies in. Keeping the chunk keeps the record without a copy.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Held<'a> {
    /// The record.
    pub record: Record<'a>,
    /// The index of its event.
    pub event: usize,
    /// Its time, if it has one.
    pub time: Option<u64>,
    /// What holds its bytes.
    pub chunk: &'a Arc<Chunk>,
    /// Where it starts in `chunk`.
    pub offset: usize,
}

impl<'a> Held<'a> {
    #[doc(hidden)]
    pub fn new(
        record: Record<'a>,
        event: usize,
        time: Option<u64>,
        chunk: &'a Arc<Chunk>,
        offset: usize,
    ) -> Self {
        Self {
            record,
            event,
            time,
            chunk,
            offset,
        }
    }
}
