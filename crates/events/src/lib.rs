//! What to count: perf's event syntax and PMU descriptions.
//!
//! [`Catalog::parse`] turns the text after `-e` into [`Group`]s of encoded [`Event`]s. It reads
//! sysfs and tracefs, and opens no event.

mod breakpoint;
mod catalog;
mod cpu_list;
mod error;
mod event;
mod generic;
mod modifiers;
mod pmu;
mod suggest;
mod syntax;
mod terms;
mod tracefs;

pub use catalog::Catalog;
pub use cpu_list::parse_cpu_list;
pub use error::{Error, Problem};
pub use event::{CallGraph, Encoding, Event, Group, Sampling, Source, Tool, Tracepoint};
pub use modifiers::Modifiers;
pub use syntax::split_list;
