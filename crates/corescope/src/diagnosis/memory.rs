//! A ring buffer that could not be mapped.

use std::io;

use rustix::process::{Resource, getrlimit};

use super::{Cause, Diagnosis, Fix};
use crate::host;

/// Explains a failed mmap of a ring. `total_bytes` is the size of all the rings that are wanted,
/// control pages included.
pub fn diagnose_mmap(error: &io::Error, total_bytes: u64) -> Diagnosis {
    let wanted = total_bytes.div_ceil(1024);
    let smaller = "use smaller buffers, with -m";
    if error.raw_os_error() != Some(libc::EPERM) {
        let reason = format!("cannot map {wanted} KiB of ring buffers: {error}");
        return Diagnosis::new(Cause::Other, reason, Fix::advice(smaller));
    }
    let cpus = host::online_cpus().len().max(1) as u64;
    let per_cpu = host::sysctl("perf_event_mlock_kb")
        .unwrap_or(0)
        .unsigned_abs();
    let own = getrlimit(Resource::Memlock).current.unwrap_or(u64::MAX) / 1024;
    let reason = format!(
        "{wanted} KiB of ring buffers exceed the locked memory that is left of \
         kernel.perf_event_mlock_kb ({per_cpu} KiB for each of {cpus} CPUs, shared by all of this \
         user's recordings) and 'ulimit -l' ({own} KiB)"
    );
    // Adding to the allowance holds even if another recording has taken all of it.
    let enough = per_cpu + wanted.div_ceil(cpus).next_multiple_of(64);
    let fix = Fix::sysctl("perf_event_mlock_kb", enough).or(smaller);
    Diagnosis::new(Cause::LockedMemory, reason, fix)
}
