//! The perf.data format: records, a reader and a writer.

#![warn(missing_docs)]

mod attr;
mod bytes;

pub use attr::{Attr, AttrFlags, ReadFormat, SampleType};
pub use bytes::Endian;
