//! From records to processes, stacks and tables.
//!
//! [`Machine`] follows processes and their mappings. [`analyse`] runs a recording through it and
//! hands each sample, with its stack, to workers. [`Profile`] is what those add up to, and
//! [`Table`] is a profile grouped by sort keys. [`Timeline`] keeps the times.
//!
//! This crate is internal to corescope, and may change in any release.

mod attribute;
mod binaries;
mod clock;
mod data_source;
pub mod diff;
mod dso;
mod error;
mod event_choice;
mod frame;
mod host;
mod interner;
mod itrace;
mod jit;
mod jit_files;
mod machine;
mod names;
mod pipeline;
mod profile;
mod ratio;
mod record_counts;
mod recording;
mod regions;
mod rewrite;
mod space;
mod stack;
mod stored_symbols;
mod table;
mod time_ranges;
mod timeline;
mod touch;
mod tracepoint;

pub use binaries::Loader;
pub use data_source::DataSource;
pub use dso::{Dso, DsoId, DsoKind, Dsos};
pub use error::Error;
pub use event_choice::{WholeEvent, base_event_name};
pub use frame::Frame;
pub use host::describe_host;
pub use itrace::{BranchFlags, ItraceOptions, Purpose, StreamCode, Streams, TraceKind, Traced};
pub use jit::is_jitdump;
pub use machine::{CodeUser, LiveMachine, Machine, Task, is_anonymous};
pub use names::{NameId, Names};
pub use pipeline::{
    Analysis, Consumer, GroupReads, Observed, Quality, Scope, StackTally, analyse, loss_warning,
    skid_warning, thinning_warning, throttle_warning,
};
pub use profile::{BinaryNames, FrameStack, Leaf, Level, Speller};
pub use profile::{Function, FunctionId, Profile, ProfileOptions, SourceLine, Weight};
pub use ratio::Ratio;
pub use record_counts::RecordCounts;
pub use recording::Recording;
pub use regions::{Counted, Region, RegionPath, RegionSummary, Regions, Total, explain_miss};
pub use rewrite::{Rewritten, rewrite};
pub use stack::{Stack, StackEnd, UserUnwinder};
pub use table::name_list;
pub use table::{Attribution, SideBySide};
pub use table::{
    Branch, Calls, Cell, Direction, Entry, Explorer, Filters, Fork, GraphOptions, GraphOrder,
    SortKey, Table, TableOptions,
};
pub use time_ranges::TimeRanges;
pub use timeline::{
    Call, CallTree, Departure, Loss, Point, Reading, Span, SpanSource, Spans, Stay, Thread,
    TimedSample, Timeline, Track, Unit,
};
pub use touch::touch_all_code;
pub use tracepoint::{Field, FieldValue, Tracepoint};
