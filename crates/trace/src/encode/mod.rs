//! Makes up trace, for tests.

mod etm4;
mod frames;

pub use etm4::Etm4Encoder;
pub use frames::frames;
