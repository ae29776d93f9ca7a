//! Options that several commands share.

pub mod input;
pub mod sampling;
pub mod selection;
pub mod target;
