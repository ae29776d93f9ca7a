//! `perf/threadmap.h`: shared lists of thread IDs.

use std::ffi::{c_char, c_int};
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

use libc::pid_t;

use crate::boundary::{INVALID, hand_over, or_errno, share, take_over};

/// "Whichever thread is on the CPU".
pub const ANY_THREAD: pid_t = -1;

pub struct ThreadMap(Vec<AtomicI32>);

impl ThreadMap {
    /// What to open events on. No map counts as "any thread".
    pub fn places(map: Option<&Self>) -> Vec<pid_t> {
        match map {
            Some(map) => map.0.iter().map(|tid| tid.load(Relaxed)).collect(),
            None => vec![ANY_THREAD],
        }
    }
}

fn entry(map: Option<&ThreadMap>, index: c_int) -> Option<&AtomicI32> {
    map?.0.get(usize::try_from(index).ok()?)
}

#[unsafe(no_mangle)]
extern "C" fn perf_thread_map__new_dummy() -> *const ThreadMap {
    hand_over(|| Some(Arc::new(ThreadMap(vec![ANY_THREAD.into()]))))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn perf_thread_map__new_array(
    count: c_int,
    tids: *const pid_t,
) -> *const ThreadMap {
    hand_over(|| {
        let count = usize::try_from(count).ok()?;
        let mut entries = Vec::new();
        entries.try_reserve_exact(count).ok()?;
        if tids.is_null() {
            entries.resize_with(count, || ANY_THREAD.into());
        } else {
            // SAFETY: C passes `count` IDs.
            let tids = unsafe { std::slice::from_raw_parts(tids, count) };
            entries.extend(tids.iter().copied().map(AtomicI32::new));
        }
        Some(Arc::new(ThreadMap(entries)))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn perf_thread_map__get(map: *const ThreadMap) -> *const ThreadMap {
    // SAFETY: C passes a live map or null.
    hand_over(|| unsafe { share(map) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn perf_thread_map__put(map: *const ThreadMap) {
    // SAFETY: C gives up this reference.
    drop(unsafe { take_over(map) });
}

#[unsafe(no_mangle)]
extern "C" fn perf_thread_map__nr(map: Option<&ThreadMap>) -> c_int {
    map.map_or(1, |map| map.0.len() as c_int)
}

#[unsafe(no_mangle)]
extern "C" fn perf_thread_map__pid(map: Option<&ThreadMap>, index: c_int) -> pid_t {
    entry(map, index).map_or(ANY_THREAD, |tid| tid.load(Relaxed))
}

#[unsafe(no_mangle)]
extern "C" fn perf_thread_map__set_pid(map: Option<&ThreadMap>, index: c_int, tid: pid_t) {
    or_errno(|| {
        entry(map, index).ok_or(INVALID)?.store(tid, Relaxed);
        Ok(())
    });
}

/// libperf's public functions cannot name a thread, so its answer is always null as well.
#[unsafe(no_mangle)]
extern "C" fn perf_thread_map__comm(map: Option<&ThreadMap>, index: c_int) -> *mut c_char {
    if entry(map, index).is_none() {
        INVALID.set();
    }
    ptr::null_mut()
}
