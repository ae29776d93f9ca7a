//! What to count: perf's event syntax, PMU descriptions and CPU event tables.
//!
//! [`Catalog::parse`] turns the text after `-e` into [`Group`]s of encoded [`Event`]s. It reads
//! sysfs and tracefs, and opens no event. [`Catalog::plan`] gives each event a counter.
//!
//! This crate is internal to corescope, and may change in any release.

mod branches;
mod breakpoint;
mod cache;
mod catalog;
mod core_pmu;
mod cpu;
mod cpu_list;
mod error;
mod event;
mod generic;
pub mod listing;
mod machine;
mod metrics;
mod modifiers;
pub mod plan;
mod pmu;
mod suggest;
mod syntax;
pub mod table;
mod terms;
mod tracefs;
mod tracer;

pub use branches::BranchFilter;
pub use cache::CacheEvent;
pub use catalog::Catalog;
pub use cpu::{CpuId, MODELS, Model};
pub use cpu_list::parse_cpu_list;
pub use error::{Error, Problem};
pub use event::{CallGraph, Encoding, Event, Group, Sampling, Source, Tool, Tracepoint};
pub use metrics::Metric;
pub use modifiers::Modifiers;
pub use syntax::{split_groups, split_list};
pub use table::Precision;
pub use tracer::{PmuFiles, Tracer};
