//! The rings of an open event, and waiting for them.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use corescope_perfdata::Record;
use rustix::event::{Timespec, epoll};
use rustix::io::Errno;

use super::error::{Error, Result, failed_to};
use super::opened::Opened;
use crate::diagnosis::diagnose_mmap;
use crate::ring::Ring;

/// Becomes readable when any of its sources does.
#[derive(Debug)]
pub(super) struct Waiter(OwnedFd);

impl Waiter {
    pub fn new() -> Result<Self> {
        epoll::create(epoll::CreateFlags::CLOEXEC)
            .map(Self)
            .map_err(failed_to("make a descriptor to wait on"))
    }

    /// An event whose thread has ended is ready for ever, so only changes count.
    pub fn add(&self, source: impl AsFd) -> Result<()> {
        let flags = epoll::EventFlags::IN | epoll::EventFlags::ET;
        epoll::add(&self.0, source, epoll::EventData::new_u64(0), flags)
            .map_err(failed_to("wait on an event"))
    }

    /// Takes what is ready, after waiting up to `timeout` for it.
    pub fn wait(&self, timeout: Option<Duration>) -> Result<()> {
        let mut ready = [const { std::mem::MaybeUninit::<epoll::Event>::uninit() }; 64];
        match epoll::wait(
            &self.0,
            &mut ready,
            timeout.and_then(|it| Timespec::try_from(it).ok()).as_ref(),
        ) {
            Ok(_) | Err(Errno::INTR) => Ok(()),
            Err(error) => Err(failed_to("wait")(error)),
        }
    }
}

impl AsFd for Waiter {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// One for each CPU that the event is opened on, or else for each thread.
pub(super) struct Rings(Vec<Ring>);

impl Rings {
    pub fn map(opened: &Opened, size: usize, waiter: &Waiter) -> Result<Self> {
        let (mut rings, mut owners) = (Vec::new(), BTreeMap::new());
        let refused = |error: io::Error| {
            let total = (size + rustix::param::page_size()) * opened.instances.len();
            Error::diagnosed(diagnose_mmap(&error, total as u64), error.raw_os_error())
        };
        for instance in &opened.instances {
            match instance.site.cpu.and_then(|cpu| owners.get(&cpu)) {
                Some(owner) => instance
                    .leader()
                    .set_output(owner)
                    .map_err(failed_to("share a ring buffer"))?,
                None => {
                    rings.push(Ring::map(instance.leader(), size).map_err(refused)?);
                    waiter.add(instance.leader())?;
                    owners.extend(instance.site.cpu.map(|cpu| (cpu, instance.leader())));
                }
            }
        }
        Ok(Self(rings))
    }

    pub fn drain(&mut self, mut visit: impl FnMut(Record<'_>)) {
        if self.0.first().is_some_and(Ring::is_mapped_here) {
            self.0.iter_mut().for_each(|ring| ring.drain(&mut visit));
        }
    }
}

impl std::fmt::Debug for Rings {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} rings", self.0.len())
    }
}

/// The kernel takes periods below 2^63.
pub(super) fn check_period(period: u64) -> Result<u64> {
    Some(period)
        .filter(|period| (1..1 << 63).contains(period))
        .ok_or_else(|| Error::misuse("a period or frequency is at least 1, and below 2^63"))
}
