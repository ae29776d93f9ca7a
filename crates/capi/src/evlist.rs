//! `perf/evlist.h`: events that are opened, started and mapped together.

use std::cell::UnsafeCell;
use std::ffi::{c_int, c_short, c_ulong};
use std::ptr;
use std::sync::{Arc, Mutex};

use crate::boundary::{
    Errno, INVALID, Result, guard, lend, lock, or_errno, or_minus_one, or_negated, share, take_over,
};
use crate::cpu_map::CpuMap;
use crate::evsel::{Evsel, Maps};
use crate::message::refuse;
use crate::ring::Ring;
use crate::rings::Rings;
use crate::thread_map::ThreadMap;

#[derive(Default)]
pub struct Evlist {
    /// Not behind a lock, because signal handlers walk it to find the event that overflowed.
    evsels: UnsafeCell<Vec<Arc<Evsel>>>,
    maps: Mutex<Option<Maps>>,
    rings: Mutex<Rings>,
}

impl Evlist {
    pub fn evsels(&self) -> &[Arc<Evsel>] {
        // SAFETY: only adding and removing change it, and C may not overlap those with other calls.
        unsafe { &*self.evsels.get() }
    }

    /// Opens all of the events, or none.
    pub fn open(&self, flags: c_ulong) -> Result {
        self.close();
        let opened = self.evsels().iter().try_for_each(|evsel| {
            let maps = evsel.links().maps.clone();
            evsel.open(maps.cpus.as_deref(), maps.threads.as_deref(), flags)
        });
        opened.inspect_err(|_| self.close())
    }

    pub fn close(&self) {
        lock(&self.rings).forget_descriptors();
        self.evsels().iter().rev().for_each(|evsel| evsel.close());
    }

    /// Acts on every event even if one fails, on members either before or after the others.
    fn switch(&self, members_first: bool, act: fn(&Evsel, Option<c_int>) -> Result) -> Result {
        let those = |members| {
            self.evsels()
                .iter()
                .filter(move |evsel| evsel.is_member() == members)
        };
        let mut outcome = Ok(());
        for evsel in those(members_first).chain(those(!members_first)) {
            outcome = outcome.and(act(evsel, None));
        }
        outcome
    }

    fn position(&self, evsel: *const Evsel) -> Option<usize> {
        self.evsels()
            .iter()
            .position(|own| Arc::as_ptr(own) == evsel)
    }
}

#[unsafe(no_mangle)]
extern "C" fn perf_evlist__new() -> Box<Evlist> {
    Box::default()
}

#[unsafe(no_mangle)]
extern "C" fn perf_evlist__delete(list: Option<Box<Evlist>>) {
    guard((), || drop(list));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn perf_evlist__add(list: Option<&Evlist>, handle: *const Evsel) {
    or_errno(|| {
        // SAFETY: C passes a live event or null.
        let (list, evsel) = list.zip(unsafe { share(handle) }).ok_or(INVALID)?;
        if std::mem::replace(&mut evsel.links().is_listed, true) {
            return Err(refuse(
                Errno(libc::EBUSY),
                c"the event is in a list already",
            ));
        }
        if let Some(maps) = &*lock(&list.maps) {
            evsel.links().maps = maps.clone();
        }
        // SAFETY: C gives its reference to the list, and makes no other call on the list meanwhile.
        unsafe { (*list.evsels.get()).extend(take_over(handle)) };
        Ok(())
    });
}

#[unsafe(no_mangle)]
extern "C" fn perf_evlist__remove(list: Option<&Evlist>, handle: *const Evsel) {
    or_errno(|| {
        let list = list.ok_or(INVALID)?;
        let position = list.position(handle).ok_or(INVALID)?;
        // SAFETY: C makes no other call on the list meanwhile.
        let evsel = unsafe { (*list.evsels.get()).remove(position) };
        evsel.links().is_listed = false;
        // The reference is C's again.
        std::mem::forget(evsel);
        Ok(())
    });
}

#[unsafe(no_mangle)]
extern "C" fn perf_evlist__next(list: Option<&Evlist>, previous: *const Evsel) -> *const Evsel {
    lend(list.and_then(|list| match previous.is_null() {
        true => list.evsels().first(),
        false => list.evsels().get(list.position(previous)? + 1),
    }))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn perf_evlist__set_maps(
    list: Option<&Evlist>,
    cpus: *const CpuMap,
    threads: *const ThreadMap,
) {
    // SAFETY: C passes live maps or null, and keeps its references.
    let maps = unsafe {
        Maps {
            cpus: share(cpus),
            threads: share(threads),
        }
    };
    or_errno(|| {
        let list = list.ok_or(INVALID)?;
        for evsel in list.evsels() {
            evsel.links().maps = maps.clone();
        }
        *lock(&list.maps) = Some(maps);
        Ok(())
    });
}

#[unsafe(no_mangle)]
extern "C" fn perf_evlist__set_leader(list: Option<&Evlist>) {
    or_errno(|| {
        let (leader, members) = list.ok_or(INVALID)?.evsels().split_first().ok_or(INVALID)?;
        for member in members {
            let mut links = member.links();
            (links.leader, links.has_members) = (Some(Arc::downgrade(leader)), false);
        }
        let mut links = leader.links();
        (links.leader, links.has_members) = (None, !members.is_empty());
        Ok(())
    });
}

#[unsafe(no_mangle)]
extern "C" fn perf_evlist__nr_groups(list: Option<&Evlist>) -> c_int {
    let evsels = list.map_or(&[][..], Evlist::evsels);
    evsels
        .iter()
        .filter(|evsel| evsel.links().has_members)
        .count() as c_int
}

#[unsafe(no_mangle)]
extern "C" fn perf_evlist__open(list: Option<&Evlist>) -> c_int {
    or_negated(|| list.ok_or(INVALID)?.open(0))
}

#[unsafe(no_mangle)]
extern "C" fn perf_evlist__close(list: Option<&Evlist>) {
    or_errno(|| list.map(Evlist::close).ok_or(INVALID));
}

/// A member that is enabled under a running leader may not count until the next context switch.
#[unsafe(no_mangle)]
extern "C" fn perf_evlist__enable(list: Option<&Evlist>) {
    or_errno(|| list.ok_or(INVALID)?.switch(true, Evsel::enable));
}

#[unsafe(no_mangle)]
extern "C" fn perf_evlist__disable(list: Option<&Evlist>) {
    or_errno(|| list.ok_or(INVALID)?.switch(false, Evsel::disable));
}

#[unsafe(no_mangle)]
extern "C" fn perf_evlist__mmap(list: Option<&Evlist>, pages: c_int) -> c_int {
    or_minus_one(|| {
        let list = list.ok_or(INVALID)?;
        // The kernel allows an event only one size of ring at a time.
        *lock(&list.rings) = Rings::default();
        *lock(&list.rings) = Rings::map(list.evsels(), pages)?;
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn perf_evlist__munmap(list: Option<&Evlist>) {
    or_errno(|| {
        *lock(&list.ok_or(INVALID)?.rings) = Rings::default();
        Ok(())
    });
}

#[unsafe(no_mangle)]
extern "C" fn perf_evlist__next_mmap(
    list: Option<&Evlist>,
    previous: Option<&Ring>,
    overwrite: bool,
) -> *const Ring {
    guard(ptr::null(), || match previous {
        Some(ring) => ring.next(),
        None => list.map_or(ptr::null(), |list| lock(&list.rings).first(overwrite)),
    })
}

#[unsafe(no_mangle)]
extern "C" fn perf_evlist__poll(list: Option<&Evlist>, timeout: c_int) -> c_int {
    let mut ready = -1;
    or_errno(|| {
        ready = Rings::poll(&list.ok_or(INVALID)?.rings, timeout)?;
        Ok(())
    });
    ready
}

#[unsafe(no_mangle)]
extern "C" fn perf_evlist__filter_pollfd(list: Option<&Evlist>, events: c_short) -> c_int {
    guard(0, || {
        list.map_or(0, |list| lock(&list.rings).filter(events))
    })
}
