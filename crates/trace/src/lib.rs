//! Hardware trace: from bytes to packets to executed ranges.
//!
//! Each layer can be used alone:
//!
//! | Layer | Takes | Gives |
//! |---|---|---|
//! | [`Deformatter`] | A capture | The bytes of each source |
//! | [`Packets`] | One source's bytes | Packets |
//! | [`Decoder`] | One source's bytes, and the [`Code`] that ran | [`Range`]s and [`Event`]s |

#![warn(missing_docs)]

mod bits;
mod client;
mod config;
mod decoder;
mod deformat;
#[doc(hidden)]
#[allow(missing_docs)]
pub mod encode;
mod etm3;
mod etm4;
mod event;
mod follow;
mod isa;
mod packet;
#[doc(hidden)]
#[allow(missing_docs)]
pub mod parallel;
mod range;
#[doc(hidden)]
#[allow(missing_docs)]
pub mod snapshot;

pub use client::{Code, Sink, Space};
pub use config::{Config, Etm3Registers, Etm4Registers};
pub use decoder::Decoder;
pub use deformat::{Deformatter, Framing, Piece};
pub use event::{Context, Event, Gap, GapCause, Security, Transaction};
pub use isa::Isa;
pub use packet::{Packet, Packets, sync_points};
pub use range::{Kind, Range};

#[doc(hidden)]
pub use decoder::Checkpoint;
