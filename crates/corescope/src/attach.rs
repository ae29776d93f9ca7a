//! Opening inherited events on threads that are running, and may start others at any moment.

use std::os::fd::AsFd;
use std::time::Duration;

use corescope_perfdata::{Attr, AttrFlags};
use rustix::io::Errno;

use crate::attr::{restrict_to_user, takes_a_counter};
use crate::descriptor::{Descriptor, open_undiagnosed};
use crate::diagnosis::{Cause, Diagnosis, Fix, OpenError};
use crate::site::Site;

/// A failed one takes a millisecond or more, so together they outlast a pool that is starting up.
const GROUP_ATTEMPTS: usize = 1000;
/// Each opens everything again, and a process that never stops starting threads fails them all.
const LISTING_ATTEMPTS: usize = 4;

/// What to tell the user when [`open_on_every_thread`] could not keep up.
pub const THREADS_MAY_BE_MISSED: &str =
    "threads kept starting while the events were being opened, and those may not be counted";

/// Calls `open` with the threads of `list`, and again if more have come meanwhile: nothing tells
/// whether those have inherited the events. The flag says whether none can have been missed.
pub fn open_on_every_thread<Thread: Ord, T, E>(
    list: impl Fn() -> Vec<Thread>,
    mut open: impl FnMut(&[Thread]) -> Result<T, E>,
) -> Result<(T, bool), E> {
    let mut attempts = 0;
    loop {
        let mut listed = list();
        let opened = open(&listed)?;
        listed.sort_unstable();
        let is_complete = list().iter().all(|it| listed.binary_search(it).is_ok());
        attempts += 1;
        if is_complete || attempts == LISTING_ATTEMPTS {
            return Ok((opened, is_complete));
        }
    }
}

/// Calls `open`, which opens an inherited group of events of these `kinds` on the thread `tid`,
/// until no task has a part of the group only. While one has, the group cannot be read.
pub fn open_inherited_group<T>(
    name: &str,
    tid: u32,
    kinds: &[u32],
    mut open: impl FnMut() -> Result<T, OpenError>,
    leader: impl Fn(&T) -> Option<&Descriptor>,
) -> Result<T, OpenError> {
    let _anchors = anchors(tid, kinds);
    for _ in 0..GROUP_ATTEMPTS {
        let group = open()?;
        if !leader(&group).is_some_and(is_torn) {
            return Ok(group);
        }
    }
    Err(OpenError {
        event: name.to_owned(),
        errno: libc::ECHILD,
        diagnosis: Box::new(Diagnosis {
            cause: Cause::Other,
            reason: format!("thread {tid} starts other tasks faster than its group can be opened"),
            fix: Fix::advice("use a smaller group, or count without inheritance"),
        }),
    })
}

/// A thread whose events are all inherited may trade them for its child's copies at a context
/// switch, and then no member can join the leader. An event that is not inherited prevents that.
fn anchors(tid: u32, kinds: &[u32]) -> [Option<Descriptor>; 2] {
    const CYCLES: u64 = 0;
    let anchor = |mut attr: Attr| {
        attr.flags |= AttrFlags::DISABLED | AttrFlags::EXCLUDE_GUEST;
        restrict_to_user(&mut attr);
        open_undiagnosed(&attr, &Site::thread(tid), None).ok()
    };
    // Before Linux 6.2, a thread's hardware events are traded apart from the others.
    let has_hardware = kinds.iter().any(|&kind| takes_a_counter(kind));
    [
        anchor(Attr::dummy()),
        has_hardware
            .then(|| anchor(Attr::new(Attr::TYPE_HARDWARE, CYCLES)))
            .flatten(),
    ]
}

/// A task that is just starting or ending has a part of the group too, but only for a moment.
fn is_torn(leader: &Descriptor) -> bool {
    let mut bytes = vec![0; Descriptor::LONGEST_READ];
    (0..10).all(|_| {
        let differs = rustix::io::read(leader.as_fd(), &mut bytes[..]) == Err(Errno::CHILD);
        if differs {
            std::thread::sleep(Duration::from_micros(100));
        }
        differs
    })
}
