//! Intel PT whose path is known: programs are single-stepped, and a model of the hardware traces them.

mod kernel;
mod libipt;
mod packets;
mod random;
mod recording;
mod tracer;
mod walk;

pub use kernel::Kernel;
pub use libipt::Libipt;
pub use packets::PtPackets;
pub use random::RandomTrace;
pub use recording::{clock, record, setup};
pub use tracer::{Settings, Stream, trace};
pub use walk::{Build, Mapping, Move, Walk};
