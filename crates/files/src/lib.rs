//! Files that others may change, and names that are not text.
//!
//! This crate is internal to corescope, and may change in any release.

mod draft;
mod mapping;
mod name;

pub use draft::Draft;
pub use mapping::{Mapping, any_mapping_was_cut};
pub use name::{name_from_bytes, printable};
