//! All that gives records, drained round by round from the start to the end.

use std::time::{Duration, Instant};

use corescope_perfdata::{AttrFlags, Header};
use corescope_workload::{Launch, Paused, Target, Thread, Watch};
use rustix::event::epoll;

use crate::also_count::AlsoCount;
use crate::backlog::{Backlog, Outlet, Pressure, Round};
use crate::cache::CacheSource;
use crate::drain::Drain;
use crate::error::{Error, failed_to};
use crate::events::{OpenEvent, OpenEvents};
use crate::losses::Losses;
use crate::priority::RealTime;
use crate::regions::RegionSource;
use crate::rings::Rings;
use crate::snapshot::{Snapshot, all_threads};

/// The longest that a record lies in its ring.
const ROUND: Duration = Duration::from_millis(40);

pub(crate) struct Sources<'a> {
    pub target: Target,
    /// Until it is started.
    pub command: Option<(&'a Launch, Paused)>,
    pub threads: Vec<Thread>,
    pub events: OpenEvents,
    pub rings: Rings,
    pub regions: Option<RegionSource>,
    pub also_count: Option<AlsoCount>,
    pub cache: Option<CacheSource>,
}

pub(crate) struct Drained {
    pub elapsed: Duration,
    pub lost: u64,
}

impl Sources<'_> {
    pub fn drain_to_the_end(
        &mut self,
        live: &Header,
        drain: &mut Drain<'_>,
        watch: &mut Watch,
        outlet: &Outlet<'_>,
        mut real_time: RealTime,
        warnings: &mut Vec<String>,
    ) -> Result<Drained, Error> {
        // Tracking starts first, so that nothing is mapped unseen between the snapshot and then.
        self.events.tracker.enable()?;
        let mut snapshot = Snapshot {
            attr: &live.events[0].attr,
            pins: &mut drain.pins,
            round: Round::default(),
            unreadable: 0,
        };
        self.take_snapshot(&mut snapshot);
        if snapshot.unreadable > 0 {
            warnings.push(format!(
                "the code of {} running processes has no names, as this user may not read their /proc/PID/maps",
                snapshot.unreadable
            ));
        }
        outlet.send(snapshot.round);
        self.rings
            .wake_for(&*watch, epoll::EventFlags::empty())
            .map_err(failed_to("wait"))?;
        // Counters start before the sampler that they belong to.
        self.events.bulk().rev().try_for_each(OpenEvent::enable)?;
        drain.crowd.threads = self.threads.len() as i64;
        let mut standbys_run = self.events.starts_standbys;
        if standbys_run {
            self.events
                .standbys
                .iter()
                .try_for_each(OpenEvent::enable)?;
        }
        self.cache.iter_mut().for_each(CacheSource::start);
        let start = Instant::now();
        if let Some((_, paused)) = self.command.take() {
            watch.start(paused)?;
        }
        loop {
            let mut round = self.round(live, drain, outlet.backlog)?;
            if !standbys_run && self.needs_standbys(drain) {
                self.events
                    .standbys
                    .iter()
                    .try_for_each(OpenEvent::enable)?;
                standbys_run = true;
            }
            let has_ended = watch.check()?.is_some();
            // Trace that cannot be written is left in its ring, so that the kernel marks the loss.
            let has_room = outlet.backlog.pressure() != Pressure::DropSamples;
            if let Some(trace) = self.rings.trace.as_mut().filter(|_| has_room) {
                round.trace = trace.collect(&self.events.samplers[0], watch.take_prompt())?;
            }
            if !outlet.send(round) || has_ended {
                break;
            }
            real_time.give_up_if_busy();
            self.rings.wait(ROUND).map_err(failed_to("wait"))?;
        }
        let elapsed = start.elapsed();
        self.events.all().try_for_each(OpenEvent::disable)?;
        for rings in &mut self.rings.paired {
            let understudy = self.events.understudy.as_ref();
            rings.total_loss = understudy.map(|it| it.lost(Some(rings.cpu)));
        }
        for rings in &mut self.rings.with_standby {
            let pair = [&self.events.samplers, &self.events.standbys];
            rings.total_losses = Some(pair.map(|it| it[rings.event].lost(Some(rings.cpu))));
        }
        let mut last = self.round(live, drain, &Backlog::default())?;
        if let Some(trace) = &mut self.rings.trace {
            last.trace = trace.collect_last(watch.take_prompt());
        }
        if let Some(also_count) = &mut self.also_count {
            also_count.close(&self.events, &live.events, &mut last.records)?;
        }
        if let Some((cache, carrier)) = self.cache.as_mut().zip(live.events.last()) {
            cache.drain(carrier, true, &mut last.records);
        }
        let losses = Losses::count(&self.events, &drain.dropped);
        losses.encode(&live.events, drain.told_loss, &mut last.records);
        warnings.extend(losses.warning());
        if self.target == Target::Command {
            warnings.extend(self.events.displacement_warnings());
        }
        outlet.send(last);
        Ok(Drained {
            elapsed,
            lost: losses.total(),
        })
    }

    fn needs_standbys(&self, drain: &mut Drain<'_>) -> bool {
        match self.events.are_standbys_costly {
            _ if self.events.standbys.is_empty() => false,
            true => drain.came_too_late,
            false => drain.came_late || drain.came_too_late || drain.crowd.is_large(),
        }
    }

    fn round(
        &mut self,
        live: &Header,
        drain: &mut Drain<'_>,
        backlog: &Backlog,
    ) -> Result<Round, Error> {
        let mut round = drain.round(&mut self.rings, backlog.pressure());
        if let Some(also_count) = &mut self.also_count {
            also_count.read(&self.events, drain.events, &round.records)?;
            let flushed = drain.round(&mut self.rings, backlog.pressure());
            also_count.read(&self.events, drain.events, &flushed.records)?;
            round.records.extend(flushed.records);
            round.files.extend(flushed.files);
            round.records =
                also_count.share(&self.events, [drain.events, &live.events], &round.records);
        }
        if let Some((cache, carrier)) = self.cache.as_mut().zip(live.events.last()) {
            cache.drain(carrier, false, &mut round.records);
        }
        let samples = round.records.len();
        if let Some((regions, carrier)) = self.regions.as_mut().zip(live.events.last()) {
            regions.drain(carrier, backlog.has_room_for_regions(), &mut round.records);
        }
        round.region_bytes = round.records.len() - samples;
        Ok(round)
    }

    fn take_snapshot(&self, snapshot: &mut Snapshot<'_>) {
        if self
            .events
            .samplers
            .iter()
            .any(|event| !event.attr.flags.contains(AttrFlags::EXCLUDE_KERNEL))
        {
            snapshot.kernel();
        }
        match (&self.target, &self.command) {
            (Target::Command, Some((launch, paused))) => {
                snapshot.command(paused.pid(), launch.executable())
            }
            (Target::Cpus(_), _) => snapshot.threads(&all_threads()),
            _ => snapshot.threads(&self.threads),
        }
    }
}
