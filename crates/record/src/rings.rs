//! The rings of each CPU: one for samples, one for the tracker, and maybe those of an understudy,
//! of a standby or of trace.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use corescope::internal::Ring;
use corescope_events::{CallGraph, Group};
use corescope_perfdata::Attr;
use rustix::buffer::spare_capacity;
use rustix::event::{Timespec, epoll};
use rustix::io::Errno;

use crate::events::{Instance, OpenEvents};
use crate::options::Options;
use crate::standby::{self, GapFiller};
use crate::trace::{TracePlan, TraceRings};
use crate::understudy::Pairing;

/// Below this, rings are no longer halved to fit the locked memory.
pub(crate) const SMALLEST_RING: usize = 64 << 10;
const LARGEST_UNDERSTUDY_RING: usize = 8 << 20;

pub(crate) struct PairedRings {
    pub cpu: u32,
    pub lead: Ring,
    pub understudy: Ring,
    pub pairing: Pairing,
    /// The understudy's loss as its ring has told it, and at the end as its counters do.
    pub told_loss: u64,
    pub total_loss: Option<u64>,
}

pub(crate) struct RingsWithStandby {
    pub cpu: u32,
    /// The position of the lead among the samplers.
    pub event: usize,
    pub lead: Ring,
    pub standby: Ring,
    pub standby_attr: Attr,
    pub filler: GapFiller,
    /// The losses of those two as their rings have told them, and at the end as their counters do.
    pub told_losses: [u64; 2],
    pub total_losses: Option<[u64; 2]>,
}

pub(crate) struct Rings {
    /// Of each CPU's ring for samples.
    pub size: usize,
    pub single: Vec<Ring>,
    pub paired: Vec<PairedRings>,
    pub with_standby: Vec<RingsWithStandby>,
    pub trace: Option<TraceRings>,
    epoll: OwnedFd,
    ready: Vec<epoll::Event>,
}

/// Stack copies fill 8 MiB in 60 ms at the default frequency.
pub(crate) fn preferred_size(options: &Options, groups: &[Group]) -> usize {
    let mut methods = groups
        .iter()
        .flat_map(|group| &group.events)
        .map(|it| it.sampling.call_graph);
    let copies_stacks =
        methods.any(|method| method.unwrap_or(options.stacks.method) == CallGraph::Dwarf);
    let share_of_all = (512 << 20) / options.target.cpus().len().next_power_of_two();
    share_of_all.clamp(512 << 10, if copies_stacks { 8 << 20 } else { 2 << 20 })
}

fn tracker_size(size: usize) -> usize {
    (size / 4).clamp(SMALLEST_RING, 256 << 10)
}

/// The locked memory that rings of this size take.
pub(crate) fn locked_bytes(size: usize, trace_size: Option<usize>, places: usize) -> u64 {
    let page = rustix::param::page_size();
    let trace = trace_size.map_or(0, |trace| trace + tracker_size(size) + page);
    (size + tracker_size(size) + 2 * page + trace) as u64 * places as u64
}

/// Each CPU's ring, and the event that owns it.
type ByCpu<'a> = BTreeMap<u32, (&'a Instance, Ring)>;

impl Rings {
    /// With `may_share`, the tracker uses the sample ring where memory is short. `trace` is for
    /// the first event, and has the size of its AUX areas.
    pub fn map(
        events: &OpenEvents,
        size: usize,
        trace: Option<(&TracePlan, usize)>,
        may_share: bool,
    ) -> io::Result<Self> {
        let epoll = epoll::create(epoll::CreateFlags::CLOEXEC)?;
        let mut rings = Self {
            size,
            single: Vec::new(),
            with_standby: Vec::new(),
            paired: Vec::new(),
            trace: None,
            epoll,
            ready: Vec::with_capacity(64),
        };
        let [
            mut for_samples,
            mut for_understudy,
            mut for_switches,
            mut for_tracker,
        ] = Default::default();
        let (tracers, samplers) = events.samplers.split_at(trace.iter().len());
        if let Some((plan, trace_size)) = trace {
            // Samples must not crowd out the records without which trace cannot be found.
            let mut for_trace = ByCpu::new();
            for instance in &tracers[0].instances {
                rings.attach(instance, &mut for_trace, tracker_size(size))?;
            }
            rings.trace = Some(TraceRings::map(plan, for_trace.into_values(), trace_size)?);
        }
        for instance in samplers.iter().flat_map(|event| &event.instances) {
            rings.attach(instance, &mut for_samples, size)?;
        }
        for instance in events.switches.iter().flat_map(|event| &event.instances) {
            match events.has_twins() {
                true => rings.attach(instance, &mut for_switches, (size / 4).max(SMALLEST_RING))?,
                false => rings.attach(instance, &mut for_samples, size)?,
            }
        }
        for instance in events.understudy.iter().flat_map(|event| &event.instances) {
            rings.attach(
                instance,
                &mut for_understudy,
                size.min(LARGEST_UNDERSTUDY_RING),
            )?;
        }
        for instance in &events.tracker.instances {
            match rings.attach(instance, &mut for_tracker, tracker_size(size)) {
                Err(_) if may_share && !events.has_twins() => {
                    rings.attach(instance, &mut for_samples, size)?
                }
                result => result?,
            }
        }
        for (event, standby) in events.standbys.iter().enumerate() {
            let mut for_standby = ByCpu::new();
            for instance in &standby.instances {
                rings.attach(
                    instance,
                    &mut for_standby,
                    standby::ring_size(&standby.attr, size),
                )?;
            }
            let attr = &standby.attr;
            let pair = |(cpu, (_, standby))| {
                Some(RingsWithStandby {
                    cpu,
                    event,
                    lead: for_samples.remove(&cpu)?.1,
                    standby,
                    standby_attr: attr.clone(),
                    filler: GapFiller::new(attr.sample_period, events.starts_standbys),
                    told_losses: [0; 2],
                    total_losses: None,
                })
            };
            rings
                .with_standby
                .extend(for_standby.into_iter().filter_map(pair));
        }
        for (cpu, (_, lead)) in for_samples {
            match for_understudy.remove(&cpu) {
                Some((_, understudy)) => {
                    let pairing = Pairing::default();
                    rings.paired.push(PairedRings {
                        cpu,
                        lead,
                        understudy,
                        pairing,
                        told_loss: 0,
                        total_loss: None,
                    });
                }
                None => rings.single.push(lead),
            }
        }
        rings.single.extend(
            for_switches
                .into_values()
                .chain(for_tracker.into_values())
                .map(|(_, ring)| ring),
        );
        Ok(rings)
    }

    fn attach<'a>(
        &self,
        instance: &'a Instance,
        rings: &mut ByCpu<'a>,
        size: usize,
    ) -> io::Result<()> {
        match rings.entry(instance.place) {
            Entry::Occupied(owner) => instance.descriptor.set_output(&owner.get().0.descriptor),
            Entry::Vacant(place) => {
                place.insert((instance, Ring::map(&instance.descriptor, size)?));
                // An event whose thread has ended is ready for ever, so only changes count.
                self.wake_for(&instance.descriptor, epoll::EventFlags::ET)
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
