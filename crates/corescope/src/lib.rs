//! Hardware performance monitoring for Linux: count events, hear of their overflows, and sample them.
//!
//! ```
//! # fn main() -> corescope::Result<()> {
//! # if corescope::Counter::new("dummy").is_err() { eprintln!("SKIPPED: no permission"); return Ok(()); }
//! let mut faults = corescope::Counter::new("page-faults")?;
//! let (_pages, count) = faults.measure(|| vec![1_u8; 64 << 20])?;
//! println!("{count} page faults");
//! # assert!(count.value() > Some(0));
//! # Ok(()) }
//! ```
//!
//! | To | Use |
//! |---|---|
//! | Count one event | [`Counter`] |
//! | Count several over the same instructions | [`Group`] |
//! | See which events fit the counters together | [`Planner`] |
//! | Be told every so many events | [`Listener`] and [`Alarm`] |
//! | See where events happen | [`Sampler`] |
//! | See that, and what other events counted there | [`Sampler::counting`] |
//! | See who fills the last-level cache, and their memory traffic | [`CacheMonitor`] |
//! | Mark parts of the program, for `corescope run` or for its own totals | [`region()`] |
//! | Watch another thread, a process, a CPU or a cgroup | [`Target`] |
//!
//! Everything starts disabled, and is closed on drop and on exec. A [`Count`] says whether it was
//! measured, and an [`Error`] says what is in the way and how to fix it.

mod adapt;
#[warn(missing_docs)]
mod api;
mod arena;
mod attach;
mod attr;
mod checkup;
mod count;
mod descriptor;
mod diagnosis;
mod host;
mod laps;
mod precise;
mod resctrl;
mod ring;
mod schedule;
mod shares;
mod site;
mod trace_ring;
mod trial;
mod user_page;

#[cfg(feature = "tracing")]
pub use api::region::RegionLayer;
pub use api::region::{
    Region, RegionHandle, RegionTotal, keep_region_totals, region, region_totals,
};
pub use api::{
    Access, Alarm, AlarmId, CacheMonitor, Counter, Counts, Delivery, Error, Event, Group, Hardware,
    Listener, Overflow, Placement, Plan, Planner, Reads, Record, Result, Sampler, Sampling,
    Software, Target,
};
pub use corescope_events::{BranchFilter, CacheEvent};
/// The types of a [`Record`]'s fields.
pub use corescope_perfdata as perfdata;
pub use count::Count;
pub use diagnosis::{Cause, Fix};
pub use resctrl::{CacheReading, CacheUsage, CacheValue, Gap};

/// What corescope's own crates build on. Nothing here is stable.
#[doc(hidden)]
pub mod internal {
    pub use crate::adapt::{Fallback, Latitude, open_adapting};
    pub use crate::api::region::{begin as begin_region, end as end_region, link as link_regions};
    pub use crate::arena::{
        ArenaReader, MOST_EVENTS as MOST_REGION_EVENTS, VARIABLE as REGIONS_VARIABLE,
    };
    pub use crate::attach::{THREADS_MAY_BE_MISSED, open_inherited_group, open_on_every_thread};
    pub use crate::attr::{
        LBR_CALL_STACK, base_attr, record_branches, restrict_to_user, states_fixed_period,
        takes_a_counter,
    };
    pub use crate::checkup::{Finding, Status, checkup};
    pub use crate::count::{Count, Reading};
    pub use crate::descriptor::{Descriptor, open};
    pub use crate::diagnosis::{Cause, Diagnosis, Fix, OpenError, diagnose_mmap};
    pub use crate::host::{
        TaskState, check_open_is_survivable, is_alive, is_virtual_machine, mount_point,
        online_cpus, process_of, sysctl, threads_of,
    };
    pub use crate::precise::{direct_precise, fit_period, ibs_event, is_ibs, spe_pmu};
    pub use crate::resctrl::{Resctrl, Scope as CacheScope, spare_rmids};
    pub use crate::ring::Ring;
    pub use crate::schedule::{Scheduled, host_setting, needs_plan, schedule_beside};
    pub use crate::shares::Shares;
    pub use crate::site::{Site, Task};
    pub use crate::trace_ring::{Filling, TraceRing};
    pub use crate::trial::{Members, drop_absent_core_types, run_at_once};
    pub use crate::user_page::{read_hardware_clock, read_unshared, read_user_page};
    pub use corescope_events::split_list as split_event_list;
}
