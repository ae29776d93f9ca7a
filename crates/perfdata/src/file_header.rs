//! The fixed structures of a perf.data file, shared by the reader and the writer.

use crate::bytes::{Cursor, Encoder, Endian};
use crate::features::Feature;

pub(crate) const MAGIC: u64 = u64::from_le_bytes(*b"PERFILE2");
pub(crate) const PIPE_HEADER_SIZE: usize = 16;
pub(crate) const FILE_HEADER_SIZE: usize = 104;
pub(crate) const SECTION_SIZE: usize = 16;
/// The kind of `EVENT_UPDATE` record that names an event.
pub(crate) const UPDATE_NAME: u64 = 2;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Section {
    pub offset: u64,
    pub size: u64,
}

impl Section {
    pub fn take(c: &mut Cursor<'_>) -> Option<Self> {
        Some(Self {
            offset: c.u64()?,
            size: c.u64()?,
        })
    }

    pub fn encode(self, e: &mut Encoder<'_>) {
        e.u64(self.offset).u64(self.size);
    }

    pub fn end(self) -> u64 {
        self.offset.saturating_add(self.size)
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.offset.max(other.offset) < self.end().min(other.end())
    }
}

/// Which feature sections a file has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct FeatureSet([u64; 4]);

impl FeatureSet {
    fn take(c: &mut Cursor<'_>) -> Option<Self> {
        let set = Self([c.u64()?, c.u64()?, c.u64()?, c.u64()?]);
        // A 32-bit big-endian perf stores 32-bit words. Every perf records the host name.
        let swapped = Self(set.0.map(|word| word.rotate_left(32)));
        let has_hostname = |set: Self| set.iter().any(|feature| feature == Feature::HOSTNAME);
        let narrow = c.endian == Endian::Big && !has_hostname(set) && has_hostname(swapped);
        Some(if narrow { swapped } else { set })
    }

    pub fn iter(self) -> impl Iterator<Item = Feature> {
        (0..=255)
            .filter(move |bit| self.0[usize::from(bit / 64)] >> (bit % 64) & 1 == 1)
            .map(Feature)
    }
}

impl FromIterator<Feature> for FeatureSet {
    fn from_iter<I: IntoIterator<Item = Feature>>(features: I) -> Self {
        let mut words = [0; 4];
        for Feature(bit) in features {
            words[usize::from(bit / 64)] |= 1 << (bit % 64);
        }
        Self(words)
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct FileHeader {
    /// The size of an attr and its section of IDs.
    pub attr_stride: u64,
    pub attrs: Section,
    pub data: Section,
    pub features: FeatureSet,
}

impl FileHeader {
    pub fn parse(bytes: &[u8], endian: Endian) -> Option<Self> {
        let mut c = Cursor::new(bytes, endian);
        let (_magic, size, attr_stride) = (c.u64()?, c.u64()?, c.u64()?);
        let (attrs, data) = (Section::take(&mut c)?, Section::take(&mut c)?);
        let _event_types = Section::take(&mut c)?;
        let has_features = size >= FILE_HEADER_SIZE as u64;
        let features = if has_features {
            FeatureSet::take(&mut c)?
        } else {
            FeatureSet::default()
        };
        Some(Self {
            attr_stride,
            attrs,
            data,
            features,
        })
    }

    pub fn encode(&self, endian: Endian) -> Vec<u8> {
        let mut out = Vec::new();
        let mut e = Encoder::new(&mut out, endian);
        e.u64(MAGIC)
            .u64(FILE_HEADER_SIZE as u64)
            .u64(self.attr_stride);
        for section in [self.attrs, self.data, Section::default()] {
            section.encode(&mut e);
        }
        e.words(self.features.0);
        out
    }
}

/// Ends just before the data of corescope's files. It leads to a spare feature table, which
/// serves when the one after the data is gone, and says whether the recorder finished.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Lifeline {
    pub features: FeatureSet,
    pub table_offset: u64,
    pub finished: bool,
}

impl Lifeline {
    pub const SIZE: usize = 56;
    const TAG: [u8; 8] = *b"CSLIFE1\0";

    pub fn parse(bytes: &[u8], endian: Endian) -> Option<Self> {
        let mut c = Cursor::new(bytes.strip_suffix(&Self::TAG)?, endian);
        Some(Self {
            features: FeatureSet::take(&mut c)?,
            table_offset: c.u64()?,
            finished: c.u64()? != 0,
        })
    }

    pub fn encode(&self, endian: Endian) -> Vec<u8> {
        let mut out = Vec::new();
        let mut e = Encoder::new(&mut out, endian);
        e.words(self.features.0)
            .u64(self.table_offset)
            .u64(self.finished.into())
            .bytes(&Self::TAG);
        out
    }
}
