//! The perf.data format: records, a reader and a writer.
//!
//! Records borrow their bytes and decode each field in the recording's byte order, so any
//! host reads any file.
//!
//! A file is read through mappings. So that one that is truncated meanwhile cannot end the process,
//! the first installs a handler for SIGBUS, which passes on every fault that is not its own. The
//! missing part reads as zeros, which are reported as damage.
//!
//! ```no_run
//! use corescope_perfdata::{Reader, RecordType, Sample};
//!
//! let (header, records) = Reader::open("perf.data".as_ref())?.split();
//! let notes = records.in_order(&header, |held| {
//!     if held.record.kind == RecordType::SAMPLE {
//!         let attr = &header.events[held.event].attr;
//!         println!("{:x?}", Sample::parse(held.record, attr).map(|sample| sample.ip));
//!     }
//!     Ok::<(), corescope_perfdata::Error>(())
//! })?;
//! for warning in notes.messages() {
//!     eprintln!("{warning}");
//! }
//! # Ok::<(), corescope_perfdata::Error>(())
//! ```

#![warn(missing_docs)]

mod attr;
pub mod auxtrace;
mod bytes;
mod chain;
mod coverage;
mod error;
mod event_name;
mod events;
mod features;
mod file_header;
mod jit_files;
#[doc(hidden)]
#[allow(missing_docs)]
pub mod marks;
mod read;
mod record;
mod sample;
mod sample_parts;
mod side;
mod symbol_tables;
mod tracing;
#[doc(hidden)]
pub mod write;

pub use attr::{Attr, AttrFlags, ReadFormat, SampleType};
pub use bytes::{Endian, Words};
pub use chain::{ChainCut, ChainItem, chain_items};
pub use coverage::{RunTimes, Throttle};
pub use error::Error;
pub use events::{Event, Events, SampleId};
pub use features::{BuildIdEntry, Feature, Features, Group};
pub use jit_files::{JitFilePiece, JitProcess};
#[doc(hidden)]
pub use read::Progress;
pub use read::{Chunk, Header, Held, Notes, Reader, Records};
pub use record::{CpuMode, Record, RecordType};
pub use sample::Sample;
pub use sample_parts::{Branch, Branches, Counter, Counters, Registers};
pub use side::{Comm, FileId, KernelSymbol, Mmap, Side, Switch, TaskChange};
pub use tracing::TracingData;

#[doc(hidden)]
pub use chain::ChainBuilder;
#[doc(hidden)]
pub use read::{Order, thread_files};
#[doc(hidden)]
pub use symbol_tables::{Addressing, KallsymsRecords, SymbolTable};
