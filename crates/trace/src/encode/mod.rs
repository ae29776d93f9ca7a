//! Makes up trace, for tests.

mod etm4;
mod frames;
mod snapshot;

pub use etm4::Etm4Encoder;
pub use frames::frames;
pub use snapshot::write_snapshot;
