//! Counting sessions and their output, as in perf stat.
//!
//! A [`Request`] is opened as `Counters`, whose readings make a [`Table`], which a [`Format`]
//! lays out. [`Session`] runs all of that for `corescope stat`.

mod beside;
mod cache;
mod core_types;
mod counters;
mod error;
mod group;
mod output;
mod ratios;
mod render;
mod repeat;
mod request;
mod session;
mod table;

pub use beside::CountersBeside;
use counters::Counters;
pub use error::Error;
pub use output::Output;
pub use render::Format;
pub use request::{Breakdown, Request, Wanted};
pub use session::Session;
pub use table::Table;
