//! Hardware performance monitoring for Linux.

mod adapt;
mod attr;
mod checkup;
mod count;
mod descriptor;
mod diagnosis;
mod host;
mod ring;
mod site;
mod user_page;

/// What corescope's own crates build on. Nothing here is stable.
#[doc(hidden)]
pub mod internal {
    pub use crate::adapt::{Fallback, Latitude, open_adapting};
    pub use crate::attr::{base_attr, restrict_to_user};
    pub use crate::checkup::{Finding, Status, checkup};
    pub use crate::count::{Count, Reading};
    pub use crate::descriptor::{Descriptor, open};
    pub use crate::diagnosis::{Cause, Diagnosis, Fix, OpenError, diagnose_mmap};
    pub use crate::host::{check_open_is_survivable, online_cpus, sysctl};
    pub use crate::ring::Ring;
    pub use crate::site::{Site, Task};
    pub use crate::user_page::read_user_page;
}
