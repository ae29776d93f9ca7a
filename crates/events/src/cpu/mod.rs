//! The CPUs that are known by name, and what their counters can do.

mod design;
mod designs;
mod id;
#[rustfmt::skip]
#[path = "../../data/limits.rs"]
mod limits;
mod models;

pub(crate) use design::{
    Design, FIRST_FIXED, FIRST_METRIC, Finest, GENERAL, Limit, Pebs, Register, Vendor,
};
pub use id::CpuId;
pub use models::{MODELS, Model};
