//! How a recording tells one file from another of the same name.

use std::fmt;
use std::io;

use crate::elf::Elf;

/// A build ID, or a hash that stands in for one.
///
/// perf.data has room for 20 bytes and old versions store no length, so IDs compare as they
/// would after being cut or padded with zeros to that size.
#[derive(Clone, Copy)]
pub struct BuildId {
    bytes: [u8; BuildId::MAX],
    length: u8,
}

impl BuildId {
    const MAX: usize = 20;

    /// `None` if `bytes` is empty or all zeros.
    pub fn new(bytes: &[u8]) -> Option<BuildId> {
        let length = bytes.len().min(Self::MAX);
        let mut id = BuildId {
            bytes: [0; Self::MAX],
            length: length as u8,
        };
        id.bytes[..length].copy_from_slice(&bytes[..length]);
        (id.bytes != [0; Self::MAX]).then_some(id)
    }

    /// At most 20 bytes.
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes[..self.length.into()]
    }

    /// The one spelling that equal IDs share.
    pub(crate) fn padded(&self) -> String {
        hex(&self.bytes)
    }

    /// The spellings under which other tools may have filed this ID.
    pub(crate) fn spellings(&self) -> Vec<String> {
        let unpadded = |&length: &usize| self.bytes[length..].iter().all(|&byte| byte == 0);
        let usual = [8, 16, Self::MAX].into_iter().filter(unpadded);
        let others = usual.filter(|&length| length != usize::from(self.length));
        let others = others.map(|length| hex(&self.bytes[..length]));
        std::iter::once(self.to_string()).chain(others).collect()
    }
}

pub(crate) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

impl PartialEq for BuildId {
    fn eq(&self, other: &BuildId) -> bool {
        self.bytes == other.bytes
    }
}

impl Eq for BuildId {}

impl std::hash::Hash for BuildId {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.bytes.hash(state);
    }
}

impl Ord for BuildId {
    fn cmp(&self, other: &BuildId) -> std::cmp::Ordering {
        self.bytes.cmp(&other.bytes)
    }
}

impl PartialOrd for BuildId {
    fn partial_cmp(&self, other: &BuildId) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Display for BuildId {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(&hex(self.as_bytes()))
    }
}

impl fmt::Debug for BuildId {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

/// What a recording knows about a mapped file.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Identity {
    BuildId(BuildId),
    /// The hash of a file that has no build ID.
    Content(BuildId),
    /// Means something only on the machine that recorded it.
    Inode {
        major: u32,
        minor: u32,
        inode: u64,
        generation: u64,
    },
    Unknown,
}

impl Elf {
    /// Its build ID, or else a hash, which takes reading all of it.
    pub fn identity(&self) -> io::Result<Identity> {
        Ok(match self.build_id() {
            Some(id) => Identity::BuildId(id),
            None => (self.content_hash()?).map_or(Identity::Unknown, Identity::Content),
        })
    }

    pub fn content_hash(&self) -> io::Result<Option<BuildId>> {
        let mut hasher = twox_hash::XxHash3_128::new();
        self.source.for_each_chunk(|chunk| {
            hasher.write(chunk);
            Ok(())
        })?;
        Ok(BuildId::new(&hasher.finish_128().to_be_bytes()))
    }
}
