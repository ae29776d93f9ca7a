//! Two rings for each CPU: one for samples, one for the tracker.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use corescope::internal::{Descriptor, Ring};
use corescope_events::{CallGraph, Event, Group};
use rustix::buffer::spare_capacity;
use rustix::event::{Timespec, epoll};
use rustix::io::Errno;

use crate::attrs::rate_of;
use crate::events::{Instance, OpenEvents};
use crate::options::{Options, Rate};

/// Below this, rings are no longer halved to fit the locked memory.
pub(crate) const SMALLEST_RING: usize = 64 << 10;

pub(crate) struct Rings {
    pub rings: Vec<Ring>,
    epoll: OwnedFd,
    ready: Vec<epoll::Event>,
}

/// Stack copies fill 8 MiB in 60 ms at the default frequency. At a fixed period, nothing bounds
/// a burst of them.
pub(crate) fn preferred_size(options: &Options, groups: &[Group]) -> usize {
    let wanted = |event: &Event| {
        let copies_stacks =
            event.sampling.call_graph.unwrap_or(options.stacks.method) == CallGraph::Dwarf;
        match rate_of(event, options) {
            Rate::Period(_) if copies_stacks => 64 << 20,
            _ if copies_stacks => 8 << 20,
            _ => 2 << 20,
        }
    };
    let largest = groups
        .iter()
        .flat_map(|group| &group.events)
        .map(wanted)
        .max()
        .unwrap_or(0);
    let share_of_all = (512 << 20) / options.target.cpus().len().next_power_of_two();
    largest.min(share_of_all).max(512 << 10)
}

fn tracker_size(size: usize) -> usize {
    (size / 4).clamp(SMALLEST_RING, 256 << 10)
}

/// The locked memory that rings of this size take.
pub(crate) fn locked_bytes(size: usize, cpus: usize) -> u64 {
    (size + tracker_size(size) + 2 * rustix::param::page_size()) as u64 * cpus as u64
}

impl Rings {
    /// With `may_share`, the tracker uses the sample ring where memory is short.
    pub fn map(events: &OpenEvents, size: usize, may_share: bool) -> io::Result<Self> {
        let epoll = epoll::create(epoll::CreateFlags::CLOEXEC)?;
        let mut rings = Self {
            rings: Vec::new(),
            epoll,
            ready: Vec::with_capacity(64),
        };
        let (mut for_samples, mut for_tracker) = (BTreeMap::new(), BTreeMap::new());
        for instance in events.bulk().flat_map(|event| &event.instances) {
            rings.attach(instance, &mut for_samples, size)?;
        }
        for instance in &events.tracker.instances {
            match rings.attach(instance, &mut for_tracker, tracker_size(size)) {
                Err(_) if may_share => rings.attach(instance, &mut for_samples, size)?,
                result => result?,
            }
        }
        Ok(rings)
    }

    fn attach<'a>(
        &mut self,
        instance: &'a Instance,
        owners: &mut BTreeMap<u32, &'a Descriptor>,
        size: usize,
    ) -> io::Result<()> {
        match owners.entry(instance.cpu) {
            Entry::Occupied(owner) => instance.descriptor.set_output(owner.get()),
            Entry::Vacant(place) => {
                self.rings.push(Ring::map(&instance.descriptor, size)?);
                // An event whose thread has ended is ready for ever, so only changes count.
                self.wake_for(place.insert(&instance.descriptor), epoll::EventFlags::ET)
            }
        }
    }

    pub fn wake_for(&self, source: impl AsFd, flags: epoll::EventFlags) -> io::Result<()> {
        Ok(epoll::add(
            &self.epoll,
            source,
            epoll::EventData::new_u64(0),
            epoll::EventFlags::IN | flags,
        )?)
    }

    /// Sleeps until a ring wants draining, or for `timeout`.
    pub fn wait(&mut self, timeout: Duration) -> io::Result<()> {
        self.ready.clear();
        let timeout = Timespec::try_from(timeout).ok();
        match epoll::wait(
            &self.epoll,
            spare_capacity(&mut self.ready),
            timeout.as_ref(),
        ) {
            Ok(_) | Err(Errno::INTR) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }
}
