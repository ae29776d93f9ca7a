//! Options that several commands share.

pub mod target;
