//! A whole recording: open the events, run its threads, and sum up.

use std::path::PathBuf;
use std::time::Duration;

use corescope::internal::{REGIONS_VARIABLE, Reading};
use corescope_events::{Catalog, Event, Group};
use corescope_perfdata::{AttrFlags, Endian, SampleType};
use corescope_workload::{Exit, Launch, Paused, Watch};

use crate::also_count::AlsoCount;
use crate::archive::archive;
use crate::backlog::{Backlog, Outlet, Round};
use crate::cache::{self, CacheSource};
use crate::drain::Drain;
use crate::error::Error;
use crate::events::OpenEvents;
use crate::headers::Headers;
use crate::lineup::Lineup;
use crate::memory::NO_ADDRESSES;
use crate::options::{Options, Regions};
use crate::output::{self, Written};
use crate::priority::{raise_priority, urgently};
use crate::regions::RegionSource;
use crate::shelf::Shelf;
use crate::sizing::{advice_on_rings, open_and_map};
use crate::sources::{Drained, Sources};
use crate::trace::{TracePlan, TraceRings};
use crate::whereabouts;

/// How long signals stay caught while the last records are written.
const PATIENCE: Duration = Duration::from_secs(1);

/// A recording whose events are open, and have not started.
pub struct Recorder<'a> {
    options: Options,
    groups: Vec<Group>,
    trace: Option<TracePlan>,
    held: Option<Vec<Group>>,
    sources: Sources<'a>,
}

/// What is known when the target has ended, and the file is still open.
pub struct Ending<'a> {
    pub elapsed: Duration,
    pub exit: Option<Exit>,
    /// Those so far.
    pub warnings: &'a [String],
    /// The count of each pinned event, as it was opened. None if the kernel throttled any.
    pub counts: Vec<(Event, Reading)>,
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
    /// Where the recording is now.
    pub path: PathBuf,
    /// The recording. `None` for a pipe.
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
            None => lineup(&[options.default_event().into()])?,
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
        let open = |mut lineup: Lineup| {
            let trace = lineup.trace.as_ref();
            let (mut events, rings) = open_and_map(options, &lineup.groups, trace, &threads)?;
            events.note(std::mem::take(&mut lineup.notes));
            Ok((lineup, events, rings))
        };
        let is_default = options.events.is_empty() && options.accesses.is_none();
        let clock_will_do = is_default && !options.wants_branch_records();
        let (lineup, mut events, rings) = match open(wanted) {
            Err(Error::Open(error)) if clock_will_do && error.cause().is_unsupported() => {
                let (lineup, mut events, rings) = open(lineup(&["cpu-clock".into()])?)?;
                events.notes.insert(
                    0,
                    format!(
                        "sampling cpu-clock instead of cycles: {}",
                        error.diagnosis.reason
                    ),
                );
                (lineup, events, rings)
            }
            result => result?,
        };
        // A virtual machine may list the events of `--mem`, and open them only without PEBS.
        let mut opened = (lineup.groups.iter().flat_map(|it| &it.events)).zip(&events.samplers);
        if options.events.is_empty()
            && options.accesses.is_some()
            && opened.any(|(event, it)| event.modifiers.max_precision && it.attr.precise_ip() == 0)
        {
            return Err(Error::Usage(NO_ADDRESSES.to_owned()));
        }
        if options.wants_branch_records() && !events.has_field(SampleType::BRANCH_STACK) {
            return Err(Error::Usage(String::from(
                "-b, -j and --call-graph lbr add to samples, and no event here takes them; add one such as cycles",
            )));
        }
        if options.keep_stacks && !events.has_field(SampleType::STACK_USER) {
            return Err(Error::Usage(String::from(
                "--keep-stacks stores the stack copies of DWARF; add -g",
            )));
        }
        events.notes.extend(notes);
        Ok(Self {
            options: options.clone(),
            groups: lineup.groups,
            trace: lineup.trace,
            held: lineup.held,
            sources: Sources {
                target: options.target.clone(),
                also_count: (!options.also_count.is_empty()).then(|| AlsoCount::new(&events)),
                cache: None,
                command,
                threads,
                events,
                rings,
                regions,
            },
        })
    }

    /// The command, which has yet to exec.
    pub fn command(&self) -> Option<&Paused> {
        self.sources.command.as_ref().map(|(_, paused)| paused)
    }

    /// The counters that the recording keeps, as pinned groups, given
    /// [`Options::has_counters_beside`]. `None` if it has none to spare.
    pub fn held_counters(&self) -> Option<Vec<Group>> {
        self.held.clone()
    }

    /// Where the user gets less than they asked for.
    pub fn notes(&self) -> &[String] {
        &self.sources.events.notes
    }

    /// Records until the command or the attached tasks end, or a signal comes.
    pub fn record(self) -> Result<Summary, Error> {
        self.record_with_totals(|_| None)
    }

    /// Also stores the text that `totals` makes of the ending.
    pub fn record_with_totals(
        mut self,
        totals: impl FnOnce(Ending<'_>) -> Option<String>,
    ) -> Result<Summary, Error> {
        let options = &self.options.clone();
        let mut watch = Watch::new(&options.target)?;
        let trace = self.trace.take();
        if options.takes_snapshots() {
            watch.catch_prompts();
        }
        // From here on, a signal leaves no group behind.
        self.sources.cache = CacheSource::open(options, self.command())?;
        let Headers {
            kernel,
            live,
            stored,
        } = Headers::new(options, &self.groups, &self.sources, trace.as_ref())?;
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

        if let Some((plan, rings)) = trace.as_ref().zip(self.sources.rings.trace.as_ref()) {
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
        let shelf = Shelf::new(drain.pins.descriptors.clone());
        let (drained, exit, written) = std::thread::scope(|threads| {
            let (busy, idle) = crossbeam_channel::bounded::<()>(0);
            let archiver = threads.spawn(|| {
                raise_priority();
                archive(to_keep)
            });
            let writer = threads.spawn(|| {
                let _busy = busy;
                raise_priority();
                output::write_rounds(
                    writer,
                    (&live, &stored),
                    rounds,
                    &backlog,
                    (shelf, keepsakes),
                    trace.as_ref(),
                )
            });
            let outlet = Outlet {
                sender,
                backlog: &backlog,
            };
            let drained = urgently(|real_time| {
                self.sources.drain_to_the_end(
                    &live,
                    &mut drain,
                    &mut watch,
                    &outlet,
                    real_time,
                    &mut warnings,
                )
            });
            // Its groups go now, while signals are still caught.
            warnings.extend(
                self.sources
                    .cache
                    .take()
                    .iter()
                    .flat_map(CacheSource::warnings),
            );
            warnings.extend(
                self.sources
                    .rings
                    .trace
                    .iter()
                    .flat_map(TraceRings::warnings),
            );
            let exit = watch.finish();
            if drain.shortened > 0 {
                warnings.push(format!(
                    "so as to lose no samples, the copies of {} stacks were shortened",
                    drain.shortened
                ));
            }
            if let (Ok(drained), Ok(exit)) = (&drained, &exit) {
                let mut counts = pinned_counts(&self.groups, &self.sources.events);
                counts.retain(|_| !drain.was_throttled);
                let ending = Ending {
                    elapsed: drained.elapsed,
                    exit: *exit,
                    warnings: &warnings,
                    counts,
                };
                outlet.send(Round {
                    totals: totals(ending),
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
            path: path.clone(),
            error,
            samples,
        })?;
        let (final_path, warning) = match &file {
            Some(file) => whereabouts::secure(file, &options.output)
                .map_err(|error| Error::Deleted { path, error })?,
            None => (options.output.clone(), None),
        };
        warnings.extend(warning);
        let Drained { elapsed, lost } = drained?;

        if lost.max(tally.lost) > 0 {
            warnings.extend(advice_on_rings(
                options,
                &self.groups,
                self.sources.rings.size,
            ));
        }
        let mut recorded_warnings = Vec::new();
        recorded_warnings.extend(corescope_profile::loss_warning(
            lost.max(tally.lost),
            tally.samples,
        ));
        recorded_warnings.extend(corescope_profile::thinning_warning(
            tally.thinned,
            tally.samples,
        ));
        recorded_warnings.extend(corescope_profile::throttle_warning(tally.throttles));
        recorded_warnings.extend(tally.unwatched);
        recorded_warnings.extend(tally.stacks.warning());
        recorded_warnings
            .extend(corescope_profile::skid_warning(&stored).filter(|_| tally.stacks.stacks > 0));
        recorded_warnings.extend(self.sources.regions.iter().flat_map(RegionSource::warnings));
        Ok(Summary {
            samples: tally.samples,
            bytes,
            trace_bytes: self.sources.rings.trace.as_ref().map(|it| it.bytes),
            elapsed,
            exit: exit?,
            path: final_path,
            file,
            recorded_warnings,
            warnings,
        })
    }
}

fn pinned_counts(groups: &[Group], open: &OpenEvents) -> Vec<(Event, Reading)> {
    let count = |(position, reading): (usize, Reading)| {
        let mut event = groups
            .iter()
            .flat_map(|it| &it.events)
            .nth(position)?
            .clone();
        let sampler = &open.samplers[position];
        event.name.clone_from(&sampler.name);
        event.modifiers.user |= sampler.attr.flags.contains(AttrFlags::EXCLUDE_KERNEL);
        Some((event, reading))
    };
    open.pinned_readings().filter_map(count).collect()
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

fn join<T>(thread: std::thread::ScopedJoinHandle<'_, T>) -> T {
    thread
        .join()
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
