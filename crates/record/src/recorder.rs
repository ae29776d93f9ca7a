//! A whole recording: open, start, drain until the end, and sum up.

use std::time::{Duration, Instant};

use corescope::internal::REGIONS_VARIABLE;
use corescope_events::{Catalog, Group};
use corescope_perfdata::{
    Attr, AttrFlags, Endian, Event, Features, Header, SampleId, SampleType, Side,
};
use corescope_workload::{Exit, Launch, Paused, Target, Thread, Watch};
use crossbeam_channel::Sender;
use rustix::event::epoll;

use crate::also_count::{AlsoCount, with_counts};
use crate::archive::archive;
use crate::backlog::{Backlog, Pressure, Round};
use crate::cache::{self, CacheSource};
use crate::drain::Drain;
use crate::error::{Error, failed_to};
use crate::events::{OpenEvent, OpenEvents};
use crate::lineup::Lineup;
use crate::options::{Options, Regions};
use crate::output::{self, Written};
use crate::priority::urgently;
use crate::regions::RegionSource;
use crate::rings::Rings;
use crate::sizing::open_and_map;
use crate::snapshot::{Snapshot, all_threads};
use crate::trace::{TracePlan, TraceRings};
use crate::{attrs, describe};

/// The longest that a record lies in its ring.
const ROUND: Duration = Duration::from_millis(40);
/// How long signals stay caught while the last records are written.
const PATIENCE: Duration = Duration::from_secs(1);

/// A recording whose events are open, and have not started.
pub struct Recorder<'a> {
    options: Options,
    command: Option<(&'a Launch, Paused)>,
    threads: Vec<Thread>,
    groups: Vec<Group>,
    events: OpenEvents,
    rings: Rings,
    regions: Option<RegionSource>,
    also_count: Option<AlsoCount>,
    cache: Option<CacheSource>,
    trace: Option<TracePlan>,
}

/// How a recording went.
pub struct Summary {
    pub samples: u64,
    /// Of records.
    pub bytes: u64,
    /// How many of those are hardware trace, if that was recorded.
    pub trace_bytes: Option<u64>,
    /// From the start of the command or the events to their end.
    pub elapsed: Duration,
    pub exit: Option<Exit>,
    /// The recording, even if the command has deleted it. `None` for a pipe.
    pub file: Option<std::fs::File>,
    /// What a report on the file would say again.
    pub recorded_warnings: Vec<String>,
    /// What only the recorder knows.
    pub warnings: Vec<String>,
}

impl<'a> Recorder<'a> {
    pub fn open(
        catalog: &Catalog,
        mut options: Options,
        launch: Option<&'a Launch>,
    ) -> Result<Self, Error> {
        for lists in [&mut options.events, &mut options.also_count] {
            options.monitored.extend(cache::extract(catalog, lists)?);
        }
        let options = &options;
        let lineup = |lists: &[String]| Lineup::new(catalog, options, lists);
        let wanted = match options.accesses {
            _ if !options.events.is_empty() => lineup(&options.events)?,
            Some(accesses) => lineup(&accesses.events(catalog)?)?,
            None => lineup(&["cycles:P".into()])?,
        };
        let mut notes = Vec::new();
        let regions = open_regions(options, launch.is_some(), &mut notes)?;
        let spawn = |launch: &Launch| match &regions {
            Some(regions) => launch
                .clone()
                .with_variable(REGIONS_VARIABLE, regions.address())
                .spawn(),
            None => launch.spawn(),
        };
        let command = launch
            .map(|launch| spawn(launch).map(|paused| (launch, paused)))
            .transpose()?;
        let threads = options
            .target
            .threads(command.as_ref().map(|(_, paused)| paused));
        let open = |Lineup {
                        groups,
                        trace,
                        notes,
                    }| {
            let (mut events, rings) = open_and_map(options, &groups, trace.as_ref(), &threads)?;
            events.notes.extend(notes);
            Ok((groups, trace, (events, rings)))
        };
        let is_default = options.events.is_empty() && options.accesses.is_none();
        let (groups, trace, (mut events, rings)) = match open(wanted) {
            Err(Error::Open(error)) if is_default && error.cause().is_unsupported() => {
                let (groups, trace, (mut events, rings)) = open(lineup(&["cpu-clock".into()])?)?;
                events.notes.insert(
                    0,
                    format!(
                        "sampling cpu-clock instead of cycles: {}",
                        error.diagnosis.reason
                    ),
                );
                (groups, trace, (events, rings))
            }
            result => result?,
        };
        if options.keep_stacks
            && !events
                .samplers
                .iter()
                .any(|it| it.attr.sample_type.contains(SampleType::STACK_USER))
        {
            return Err(Error::Usage(String::from(
                "--keep-stacks stores the stack copies of DWARF; add -g",
            )));
        }
        events.notes.extend(notes);
        Ok(Self {
            also_count: (!options.also_count.is_empty()).then(|| AlsoCount::new(&events)),
            cache: None,
            trace,
            regions,
            options: options.clone(),
            command,
            threads,
            groups,
            events,
            rings,
        })
    }

    /// The command, which has yet to exec.
    pub fn command(&self) -> Option<&Paused> {
        self.command.as_ref().map(|(_, paused)| paused)
    }

    /// Where the user gets less than they asked for.
    pub fn notes(&self) -> &[String] {
        &self.events.notes
    }

    /// Records until the command or the attached tasks end, or a signal comes.
    pub fn record(self) -> Result<Summary, Error> {
        self.record_with_totals(|_, _, _| None)
    }

    /// Also stores the text that `totals` makes of the elapsed time, the exit and the warnings so far.
    pub fn record_with_totals(
        mut self,
        totals: impl FnOnce(Duration, Option<Exit>, &[String]) -> Option<String>,
    ) -> Result<Summary, Error> {
        let options = &self.options.clone();
        let mut watch = Watch::new(&options.target)?;
        let trace = self.trace.take();
        if trace.as_ref().is_some_and(|it| it.snapshots.is_some()) {
            watch.catch_prompts();
        }
        // From here on, a signal leaves no group behind.
        self.cache = CacheSource::open(options, self.command())?;
        let carrier: Option<fn(&Attr, u64) -> Event> = match (&self.regions, &self.cache) {
            (Some(_), _) => Some(Event::for_marks),
            (_, Some(_)) => Some(Event::for_readings),
            _ => None,
        };
        let header = |attr_of: &dyn Fn(&Attr) -> Attr, features| {
            Header::new(
                Endian::NATIVE,
                self.events.described(carrier, attr_of),
                features,
            )
        };
        let drained_form = match self.also_count {
            Some(_) => with_counts,
            None => Attr::clone,
        };
        let kernel = header(&Attr::clone, Features::new(Endian::NATIVE));
        let live = header(&drained_form, Features::new(Endian::NATIVE));
        let stored = header(
            &|attr| {
                let mut attr = attrs::stored(&drained_form(attr), options.keep_stacks);
                attr.sample_type.set(
                    SampleType::TIME,
                    trace.as_ref().is_none_or(|it| it.is_timed),
                );
                attr
            },
            describe::features(&self.groups)?,
        );
        let path = if options.output == *"-" {
            "standard output".into()
        } else {
            options.output.display().to_string()
        };
        let (mut writer, file) = match output::create(&options.output, &stored, options.compression)
        {
            Ok(created) => created,
            Err(error) => return Err(Error::Create { path, error }),
        };

        if let Some((plan, rings)) = trace.as_ref().zip(self.rings.trace.as_ref()) {
            if let Some(clock) = rings.clock() {
                clock.encode(Endian::NATIVE, writer.pending());
            }
            if !plan
                .info(rings.clock())
                .encode(Endian::NATIVE, writer.pending())
            {
                return Err(Error::Usage(String::from(
                    "a recording cannot describe the trace units of so many CPUs; choose some with -C",
                )));
            }
        }

        let (backlog, mut drain, mut warnings) =
            (Backlog::default(), Drain::new(&kernel.events), Vec::new());
        let (sender, rounds) = crossbeam_channel::unbounded();
        let (keepsakes, to_keep) = crossbeam_channel::unbounded();
        let keepsakes = options.cache_binaries.then_some(keepsakes);
        let (drained, exit, written) = std::thread::scope(|threads| {
            let (busy, idle) = crossbeam_channel::bounded::<()>(0);
            let archiver = threads.spawn(|| archive(to_keep));
            let writer = threads.spawn(|| {
                let _busy = busy;
                output::write_rounds(
                    writer,
                    (&live, &stored),
                    rounds,
                    &backlog,
                    keepsakes,
                    trace.as_ref(),
                )
            });
            let outlet = Outlet {
                sender,
                backlog: &backlog,
            };
            let drained = urgently(|| {
                self.drain_to_the_end(&live, &mut drain, &mut watch, &outlet, &mut warnings)
            });
            // Its groups go now, while signals are still caught.
            warnings.extend(self.cache.take().iter().flat_map(CacheSource::warnings));
            warnings.extend(self.rings.trace.iter().flat_map(TraceRings::warnings));
            let exit = watch.finish();
            if drain.shortened > 0 {
                warnings.push(format!(
                    "so as to lose no samples, the copies of {} stacks were shortened",
                    drain.shortened
                ));
            }
            if let (Ok(drained), Ok(exit)) = (&drained, &exit) {
                outlet.send(Round {
                    totals: totals(drained.elapsed, *exit, &warnings),
                    ..Round::default()
                });
            }
            drop(outlet);
            // An output may stall for ever. Without the watch, the next signal ends this process.
            let _ = idle.recv_timeout(PATIENCE);
            drop(watch);
            warnings.extend(join(archiver));
            (drained, exit, join(writer))
        });
        let Written { tally, bytes } = written.map_err(|(error, samples)| Error::Write {
            path,
            error,
            samples,
        })?;
        let Drained { elapsed, lost } = drained?;

        let mut recorded_warnings = Vec::new();
        recorded_warnings.extend(corescope_profile::loss_warning(
            lost.max(tally.lost),
            tally.samples,
        ));
        recorded_warnings.extend(corescope_profile::throttle_warning(tally.throttles));
        recorded_warnings.extend(tally.unwatched);
        recorded_warnings.extend(tally.stacks.warning());
        recorded_warnings.extend(self.regions.iter().flat_map(RegionSource::warnings));
        Ok(Summary {
            samples: tally.samples,
            bytes,
            trace_bytes: self.rings.trace.as_ref().map(|it| it.bytes),
            elapsed,
            exit: exit?,
            file,
            recorded_warnings,
            warnings,
        })
    }

    fn drain_to_the_end(
        &mut self,
        live: &Header,
        drain: &mut Drain<'_>,
        watch: &mut Watch,
        outlet: &Outlet<'_>,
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
        self.cache.iter_mut().for_each(CacheSource::start);
        let start = Instant::now();
        if let Some((_, paused)) = self.command.take() {
            watch.start(paused)?;
        }
        loop {
            let mut round = self.round(live, drain, outlet.backlog)?;
            let has_ended = watch.check()?.is_some();
            // Trace that cannot be written is left in its ring, so that the kernel marks the loss.
            let has_room = outlet.backlog.pressure() != Pressure::DropSamples;
            if let Some(trace) = self.rings.trace.as_mut().filter(|_| has_room) {
                round.trace = trace.collect(&self.events.samplers[0], watch.take_prompt())?;
            }
            if !outlet.send(round) || has_ended {
                break;
            }
            self.rings.wait(ROUND).map_err(failed_to("wait"))?;
        }
        let elapsed = start.elapsed();
        self.events.all().try_for_each(OpenEvent::disable)?;
        for rings in &mut self.rings.paired {
            rings.total_loss = Some(
                self.events
                    .understudy
                    .as_ref()
                    .and_then(|it| it.lost(Some(rings.cpu)))
                    .unwrap_or(0),
            );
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
        let lost = self.close_accounts(live, &drain.dropped, &mut last);
        outlet.send(last);
        Ok(Drained { elapsed, lost })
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
        match (&self.options.target, &self.command) {
            (Target::Command, Some((launch, paused))) => {
                snapshot.command(paused.pid(), launch.executable())
            }
            (Target::Cpus(_), _) => snapshot.threads(&all_threads()),
            _ => snapshot.threads(&self.threads),
        }
    }

    /// Adds each event's total loss, as perf does: a ring tells of a loss only once it has room.
    fn close_accounts(&self, live: &Header, dropped: &[u64], round: &mut Round) -> u64 {
        let mut totals = dropped.to_vec();
        // What a lead lost has been made up for, or is among the dropped.
        for (position, event) in self
            .events
            .all()
            .enumerate()
            .skip(self.events.understudy.iter().len())
        {
            totals[if position < self.events.samplers.len() {
                position
            } else {
                0
            }] += event.lost(None).unwrap_or(0);
        }
        for (event, &total) in live
            .events
            .iter()
            .zip(&totals)
            .filter(|(_, total)| **total > 0)
        {
            let mut id = SampleId::default();
            id.id = event.ids.first().copied();
            Side::LostSamples(total).encode(&id, &event.attr, Endian::NATIVE, &mut round.records);
        }
        totals.iter().sum()
    }
}

fn open_regions(
    options: &Options,
    has_command: bool,
    notes: &mut Vec<String>,
) -> Result<Option<RegionSource>, Error> {
    let open = |events: &[String]| RegionSource::open(events, options.clock().unwrap_or_default());
    match &options.regions {
        Regions::Off => Ok(None),
        _ if !has_command => Err(Error::Usage(String::from(
            "only a command that corescope starts can hand over its regions; give one after --",
        ))),
        Regions::On(events) => open(events).map(Some),
        Regions::IfPossible => Ok(open(&[])
            .inspect_err(|error| notes.push(format!("regions are not recorded: {error}")))
            .ok()),
    }
}

struct Drained {
    elapsed: Duration,
    lost: u64,
}

/// The way to the writing thread. Dropping it ends the file.
struct Outlet<'a> {
    sender: Sender<Round>,
    backlog: &'a Backlog,
}

impl Outlet<'_> {
    /// Whether the writer is still there.
    fn send(&self, round: Round) -> bool {
        self.backlog.add(&round);
        self.sender.send(round).is_ok()
    }
}

fn join<T>(thread: std::thread::ScopedJoinHandle<'_, T>) -> T {
    thread
        .join()
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
