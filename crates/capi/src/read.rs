//! Reading and scaling counts.

use std::ffi::c_int;
use std::mem::MaybeUninit;

use corescope::internal::read_user_page;

use crate::attr::{Flag, Head};
use crate::boundary::{Errno, INVALID, Result, or_negated};
use crate::evsel::Evsel;
use crate::slot::Slot;
use crate::thread;

const FORMAT_ENABLED: u64 = 1 << 0;
const FORMAT_RUNNING: u64 = 1 << 1;
const FORMAT_ID: u64 = 1 << 2;
const FORMAT_GROUP: u64 = 1 << 3;
const FORMAT_LOST: u64 = 1 << 4;

/// Enough for a group of 20, and small enough for a signal handler's stack.
const USUAL_WORDS: usize = 64;
/// The kernel refuses to form a group that is longer to read.
const MOST_WORDS: usize = 2048;

/// `struct perf_counts_values`.
#[repr(C)]
#[derive(Default)]
pub struct Counts {
    pub value: u64,
    enabled: u64,
    running: u64,
    id: u64,
    lost: u64,
}

/// One `read`. Of a group, this gives the leader's counts. Async-signal-safe.
#[inline(always)]
pub fn from_kernel(fd: c_int, format: u64) -> Result<Counts> {
    match read_into::<USUAL_WORDS>(fd, format) {
        Err(Errno(libc::ENOSPC | libc::ECHILD | libc::EINTR)) => read_patiently(fd, format),
        result => result,
    }
}

/// An inherited group answers ECHILD while a child is taking its copy apart.
#[cold]
#[inline(never)]
fn read_patiently(fd: c_int, format: u64) -> Result<Counts> {
    for _ in 0..1000 {
        match read_into::<MOST_WORDS>(fd, format) {
            Err(Errno(libc::ECHILD | libc::EINTR)) => {
                std::thread::sleep(std::time::Duration::from_micros(100));
            }
            result => return result,
        }
    }
    Err(Errno(libc::ECHILD))
}

#[inline(always)]
fn read_into<const WORDS: usize>(fd: c_int, format: u64) -> Result<Counts> {
    let mut buffer = MaybeUninit::<[u64; WORDS]>::uninit();
    // SAFETY: the length is the buffer's.
    let length = match unsafe { libc::read(fd, buffer.as_mut_ptr().cast(), WORDS * 8) } {
        -1 => return Err(Errno::last()),
        // A pinned event that lost its counter.
        0 => return Err(Errno(libc::ENODATA)),
        length => length as usize,
    };
    // SAFETY: the kernel has written `length` bytes.
    let words = unsafe { std::slice::from_raw_parts(buffer.as_ptr().cast::<u64>(), length / 8) };
    let mut words = words.iter().copied();
    let mut next_if = |field: u64| match format & field == field {
        true => words.next().unwrap_or(0),
        false => 0,
    };
    // A group starts with its size, and has its values after the times.
    let first = next_if(0);
    let (enabled, running) = (next_if(FORMAT_ENABLED), next_if(FORMAT_RUNNING));
    let value = if format & FORMAT_GROUP == 0 {
        first
    } else {
        next_if(0)
    };
    let (id, lost) = (next_if(FORMAT_ID), next_if(FORMAT_LOST));
    Ok(Counts {
        value,
        enabled,
        running,
        id,
        lost,
    })
}

/// Reads the hardware counter itself, where that gives the same answer as the kernel.
#[inline]
fn from_user_space(slot: &Slot, attr: &Head) -> Option<Counts> {
    let page = slot.page()?;
    let needs_kernel = attr.read_format & (FORMAT_GROUP | FORMAT_ID | FORMAT_LOST) != 0;
    if needs_kernel || attr.has(Flag::Inherit) || slot.thread() != thread::current() {
        return None;
    }
    // SAFETY: the page is mapped, and its event is on the calling thread.
    let reading = unsafe { read_user_page(page) }?;
    Some(Counts {
        value: reading.value,
        enabled: reading.time_enabled,
        running: reading.time_running,
        ..Counts::default()
    })
}

#[unsafe(no_mangle)]
extern "C" fn perf_evsel__read(
    evsel: Option<&Evsel>,
    cpu: c_int,
    thread: c_int,
    counts: Option<&mut MaybeUninit<Counts>>,
) -> c_int {
    or_negated(|| {
        let counts = counts.ok_or(INVALID)?.write(Counts::default());
        let evsel = evsel.ok_or(INVALID)?;
        let slot = evsel.slot(cpu, thread).ok_or(INVALID)?;
        let (fd, attr) = (slot.fd().or(Err(INVALID))?, evsel.head());
        // The kernel would answer with the leader's count. This is libperf's error too.
        if attr.read_format & FORMAT_GROUP != 0 && evsel.is_member() {
            return Err(Errno(libc::ENOSPC));
        }
        *counts = match from_user_space(slot, &attr) {
            Some(counts) => counts,
            None => from_kernel(fd, attr.read_format)?,
        };
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn perf_counts_values__scale(
    counts: Option<&mut Counts>,
    scale: bool,
    outcome: Option<&mut MaybeUninit<i8>>,
) {
    let (never_ran, unchanged, scaled) = (-1, 0, 1);
    let result = match counts {
        None => never_ran,
        Some(_) if !scale => unchanged,
        Some(counts) if counts.running == 0 => {
            counts.value = 0;
            never_ran
        }
        Some(counts) if counts.running >= counts.enabled => unchanged,
        Some(counts) => {
            let whole = u128::from(counts.value) * u128::from(counts.enabled);
            counts.value = u64::try_from(whole / u128::from(counts.running)).unwrap_or(u64::MAX);
            scaled
        }
    };
    if let Some(outcome) = outcome {
        outcome.write(result);
    }
}
