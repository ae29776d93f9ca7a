//! The public interface.

mod cache;
mod companions;
mod control_page;
mod counter;
mod error;
mod event;
mod group;
mod opened;
mod overflow;
mod planner;
pub(crate) mod region;
mod rings;
mod sampler;
mod target;

pub use cache::CacheMonitor;
pub use companions::Reads;
pub use counter::Counter;
pub use error::{Error, Result};
pub use event::{Access, Event, Hardware, Software};
pub use group::{Counts, Group};
pub use overflow::{Alarm, AlarmId, Delivery, Listener, Overflow};
pub use planner::{Placement, Plan, Planner};
pub use sampler::{Record, Sampler, Sampling};
pub use target::Target;
