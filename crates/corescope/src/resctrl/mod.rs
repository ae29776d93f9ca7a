//! Cache occupancy and memory bandwidth, through the kernel's resctrl file system.
//!
//! The hardware tags cache lines with the monitoring ID (RMID) of whoever loaded them, and resctrl
//! gives an RMID to each group, which is a folder. A [`Scope`] says whose lines are wanted, its
//! `Claim` holds the groups for it, and the [`Scheduler`] shares the RMIDs among the claims.

mod claim;
mod counter;
mod group;
mod lock;
mod mount;
mod placement;
#[warn(missing_docs)]
mod reading;
mod refusal;
mod scheduler;
mod scope;
mod survey;
#[cfg(test)]
mod tests;

pub use mount::Resctrl;
pub use reading::{CacheReading, CacheUsage, CacheValue, Gap};
pub use scheduler::Scheduler;
pub use scope::Scope;
pub use survey::spare_rmids;

/// Thread IDs, or CPU numbers.
type Members = std::collections::BTreeSet<u32>;
