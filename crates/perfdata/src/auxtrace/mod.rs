//! Hardware trace in a recording: how it was set up, and where its bytes are.
//!
//! [`Header::trace_info`](crate::Header::trace_info) says whether there is any. The kernel
//! announces each stretch of trace with a [`Span`], and the recorder stores one or more of them
//! as a [`Buffer`], which may come before or after its spans. So a decoder takes two passes:
//!
//! ```no_run
//! use corescope_perfdata::auxtrace::TraceRecord;
//! use corescope_perfdata::{Error, Reader};
//!
//! let (header, mut records) = Reader::open("perf.data".as_ref())?.split();
//! let mut buffers = Vec::new();
//! records.duplicate()?.in_order(&header, |held| {
//!     if let Some(TraceRecord::Buffer(buffer)) = TraceRecord::parse(held.record) {
//!         buffers.extend(held.payload().map(|payload| (buffer, payload)));
//!     }
//!     Ok::<(), Error>(())
//! })?;
//! for (buffer, payload) in buffers {
//!     println!("{:?}: {:x?}", buffer.cpu, &*payload.read(0..16)?);
//! }
//! # Ok::<(), Error>(())
//! ```

mod arm_spe;
mod clock;
pub mod coresight;
mod index;
mod info;
mod intel_pt;
mod records;
mod synth;

pub use crate::read::Payload;
pub use arm_spe::ArmSpe;
pub use clock::Clock;
pub use coresight::{CoreSight, CoreSightError};
pub use info::{Info, Kind};
pub use intel_pt::IntelPt;
pub use records::{Buffer, Failure, HardwareId, Span, SpanFlags, TraceRecord};
#[doc(hidden)]
pub use synth::Synth;
