//! `corescope cache`: who fills the last-level cache, live.
//!
//! A [`Session`] keeps a roster of targets, reads each into a line at every interval, and lays the
//! lines out as a table, CSV or JSON.

mod busiest;
mod line;
mod records;
mod roster;
mod session;
mod table;
mod target;

pub use session::{Layout, Session};
pub use target::Choice;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Resctrl(#[from] corescope::internal::Diagnosis),
    #[error(transparent)]
    Monitor(#[from] corescope::Error),
    #[error("cannot watch the cache")]
    Workload(#[from] corescope_workload::Error),
    #[error("cannot write the table: {0}")]
    Output(#[from] std::io::Error),
}
