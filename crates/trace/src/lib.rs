//! Hardware trace: from bytes to packets to executed ranges.

#![warn(missing_docs)]

mod client;
mod config;
mod deformat;
mod event;
mod isa;
mod range;

pub use client::{Code, Sink, Space};
pub use config::{Config, Etm3Registers, Etm4Registers};
pub use deformat::{Deformatter, Framing, Piece};
pub use event::{Context, Event, Gap, GapCause, Security, Transaction};
pub use isa::Isa;
pub use range::{Kind, Range};
