//! A list's rings, and waiting for their records.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ffi::{c_int, c_short};
use std::sync::{Arc, Mutex};

use libc::{POLLERR, POLLHUP, POLLIN, pollfd};

use crate::attr::Flag;
use crate::boundary::{Result, check, lend, lock};
use crate::cpu_map::ANY_CPU;
use crate::evsel::Evsel;
use crate::mapping::Mapping;
use crate::ring::Ring;

/// What `poll` passes over.
const IGNORED: pollfd = pollfd {
    fd: -1,
    events: 0,
    revents: 0,
};

#[derive(Default)]
pub struct Rings {
    /// Those written forwards, then those that are overwritten.
    rings: Vec<Arc<Ring>>,
    /// Each mapped descriptor, and its ring. One without a ring would always report a hang-up.
    writers: Vec<(pollfd, Arc<Ring>)>,
}

impl Rings {
    /// Maps a ring for each CPU, or for each thread of the events that follow it to any CPU.
    pub fn map(evsels: &[Arc<Evsel>], pages: c_int) -> Result<Self> {
        let mut by_place = BTreeMap::new();
        let mut writers = Vec::new();
        for evsel in evsels {
            let attr = evsel.head();
            let overwrite = attr.has(Flag::WriteBackward);
            for (index, slot) in evsel.open_slots(None)?.enumerate() {
                let fd = slot.fd()?;
                let thread = (slot.cpu() == ANY_CPU).then_some(index);
                let ring = match by_place.entry((overwrite, slot.cpu(), thread)) {
                    Entry::Vacant(place) => {
                        let mapping = Mapping::new(slot, &attr, pages, !overwrite)?;
                        &place
                            .insert((fd, Arc::new(Ring::new(mapping, overwrite))))
                            .1
                    }
                    Entry::Occupied(place) => {
                        slot.set_output(place.get().0)?;
                        &place.into_mut().1
                    }
                };
                ring.add_writer();
                let events = POLLERR | POLLHUP | if overwrite { 0 } else { POLLIN };
                writers.push((
                    pollfd {
                        fd,
                        events,
                        revents: 0,
                    },
                    ring.clone(),
                ));
            }
        }
        let rings: Vec<_> = by_place.into_values().map(|(_, ring)| ring).collect();
        for (ring, next) in rings.iter().zip(rings.iter().skip(1)) {
            if ring.is_overwritten() == next.is_overwritten() {
                ring.set_next(next);
            }
        }
        Ok(Self { rings, writers })
    }

    pub fn first(&self, overwrite: bool) -> *const Ring {
        lend(
            self.rings
                .iter()
                .find(|ring| ring.is_overwritten() == overwrite),
        )
    }

    /// Waits without the lock, so that other threads can read the rings meanwhile.
    pub fn poll(this: &Mutex<Self>, timeout: c_int) -> Result<c_int> {
        let mut fds: Vec<_> = lock(this).writers.iter().map(|(fd, _)| *fd).collect();
        // With nothing to wait for, an endless wait would never end.
        if timeout < 0 && fds.iter().all(|fd| fd.fd == IGNORED.fd) {
            return Ok(0);
        }
        // SAFETY: the length is the array's.
        let ready = check(unsafe { libc::poll(fds.as_mut_ptr(), fds.len() as _, timeout) })?;
        for ((writer, _), polled) in lock(this).writers.iter_mut().zip(fds) {
            writer.revents = polled.revents;
        }
        Ok(ready)
    }

    /// Stops waiting for the descriptors that last reported one of `events`, and counts the rest.
    pub fn filter(&mut self, events: c_short) -> c_int {
        let mut left = 0;
        for (writer, ring) in self
            .writers
            .iter_mut()
            .filter(|(writer, _)| writer.fd != IGNORED.fd)
        {
            if writer.revents & events == 0 {
                left += 1;
            } else {
                *writer = IGNORED;
                ring.remove_writer();
            }
        }
        left
    }

    /// For when the descriptors are closed, and their numbers may come to mean something else.
    pub fn forget_descriptors(&mut self) {
        self.writers.clear();
    }
}
