//! The recording's open events.

use std::io;
use std::ops::Range;

use corescope::internal::{
    Cause, Descriptor, Fallback, Latitude, OpenError, Reading, Site, online_cpus, open_adapting,
};
use corescope_events::{Event, Group};
use corescope_perfdata::{Attr, AttrFlags, Counters, Endian, RunTimes, SampleType};
use corescope_workload::{Target, Thread};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::attrs::{self, Planner};
use crate::error::{Error, failed_to};
use crate::lineup::{kernel_groups, reader_of};
use crate::options::Options;
use crate::standby;
use crate::trace::TracePlan;

/// Events start and stop one after another, so their times may differ by this much.
const SLACK_NS: u64 = 5_000_000;

/// Whether an event that ran for `part` nanoseconds missed some of `whole`, by more than starting
/// and stopping the two at different moments explains.
pub(crate) fn is_much_shorter(part: u64, whole: u64) -> bool {
    part + part / 10 + SLACK_NS < whole
}

/// One event on one CPU or any, for one thread or all.
pub(crate) struct Instance {
    pub descriptor: Descriptor,
    /// Whose rings it writes to: the CPU or, if it has none, the thread.
    pub place: u32,
    pub tid: Option<u32>,
    pub id: u64,
}

pub(crate) struct OpenEvent {
    pub name: String,
    pub attr: Attr,
    latitude: Latitude,
    pub instances: Vec<Instance>,
}

pub(crate) struct OpenEvents {
    /// The user's events, in order.
    pub samplers: Vec<OpenEvent>,
    /// Among those, each event that reads its group's counts, and the members after it.
    pub teams: Vec<Range<usize>>,
    /// Reports mappings and tasks. It has rings of its own, where samples cannot crowd it out,
    /// and wakes the recorder at once, while a mapped file is still there to be opened.
    pub tracker: OpenEvent,
    pub switches: Option<OpenEvent>,
    /// See [`crate::understudy`]. It needs the sample rings to hold nothing but its lead.
    pub understudy: Option<OpenEvent>,
    /// See [`crate::standby`]. Each sampler has one, or none does.
    pub standbys: Vec<OpenEvent>,
    /// Whether they run from the start.
    pub starts_standbys: bool,
    /// Whether they would take a counter from the counts of `run`.
    pub are_standbys_costly: bool,
    /// Where the user gets less than they asked for.
    pub notes: Vec<String>,
}

impl OpenEvents {
    /// `trace` is for the first event, and has the size of its AUX areas.
    pub fn open(
        options: &Options,
        groups: &[Group],
        threads: &[Thread],
        ring_size: usize,
        trace: Option<(&TracePlan, usize)>,
        may_pair: bool,
    ) -> Result<Self, Error> {
        // Fewer samples than this in a ring are lost by the first delay.
        let largest_copy = (ring_size / 8).min(u32::MAX as usize) as u32;
        let mut planner = Planner::new(options, groups, largest_copy);
        let mut opener = Opener { notes: Vec::new() };
        let sites = |events: &[Event]| {
            options
                .target
                .sites(threads, events, !options.is_per_thread())
        };
        let wake_after = (ring_size / 8).min(1 << 20) as u32;
        let (mut samplers, mut teams, mut understudy) = (Vec::new(), Vec::new(), None);
        let is_alone = matches!(groups, [group] if group.events.len() == 1);
        for group in groups {
            let first = samplers.len();
            for (position, event) in group.events.iter().enumerate() {
                let mut attr = planner.sampler(group, position)?;
                if let Some((plan, size)) = trace.filter(|_| samplers.is_empty()) {
                    plan.complete(&mut attr, size);
                }
                samplers.push(OpenEvent::new(
                    &event.name,
                    attr,
                    Latitude::of(event),
                    wake_after,
                ));
            }
            // A standby covers a late wake, so its lead can interrupt the target less often.
            let lead = &mut samplers[first].attr;
            if may_pair && standby::attr_for(lead, true).is_some() {
                lead.wakeup = (ring_size / 4).min(1 << 20) as u32;
            }
            let twin = attrs::understudy(&samplers[first].attr).filter(|_| may_pair && is_alone);
            let is_paired = twin.is_some();
            samplers.extend(twin.map(|attr| {
                OpenEvent::new(
                    &group.events[0].name,
                    attr,
                    Latitude::of(&group.events[0]),
                    wake_after,
                )
            }));
            for part in kernel_groups(group, options) {
                let members = first + part.start..first + part.end + usize::from(is_paired);
                opener.open(
                    &mut samplers[members],
                    &group.events[part],
                    &sites(&group.events),
                )?;
            }
            understudy = samplers.pop_if(|_| is_paired);
            teams.push(first + reader_of(group)..samplers.len());
        }
        let mut track = |flags, wake_after, sites: &[Site]| {
            let mut event = OpenEvent::new(
                "dummy",
                planner.tracker(flags),
                Latitude::default(),
                wake_after,
            );
            opener
                .open(std::slice::from_mut(&mut event), &[], sites)
                .map(|()| event)
        };
        let tracked = match options.target {
            // Code that runs on a traced CPU may have been mapped on any.
            Target::Cpus(_) if trace.is_some() => {
                online_cpus().into_iter().map(Site::cpu).collect()
            }
            _ => sites(&[]),
        };
        let tracker = track(planner.tracked_flags(), 1, &tracked)?;
        // A decoder of trace learns from these which thread ran.
        let switches = (options.switch_events || trace.is_some())
            .then(|| track(AttrFlags::CONTEXT_SWITCH, wake_after, &sites(&[])))
            .transpose()?;
        let mut this = Self {
            samplers,
            teams,
            tracker,
            switches,
            understudy,
            standbys: Vec::new(),
            starts_standbys: false,
            are_standbys_costly: false,
            notes: Vec::new(),
        };
        if may_pair && options.also_count.is_empty() {
            this.open_standbys(options, groups, ring_size, sites);
        }
        this.note(planner.notes.into_iter().chain(opener.notes));
        Ok(this)
    }

    /// A recording does without them if any cannot be opened.
    fn open_standbys(
        &mut self,
        options: &Options,
        groups: &[Group],
        ring_size: usize,
        sites: impl Fn(&[Event]) -> Vec<Site>,
    ) {
        let first = &self.samplers[0].attr;
        self.are_standbys_costly = options.has_counters_beside && !first.is_clock();
        self.starts_standbys = first.is_clock()
            || !self.are_standbys_costly && standby::is_short_lived(first, ring_size);
        // A ring's losses tell of one event only if each CPU has one, as with core types.
        let mut places = FxHashSet::default();
        let mut open = |(lead, group): (&OpenEvent, &Group)| {
            let own = FxHashSet::from_iter(lead.instances.iter().map(|it| it.place));
            let is_alone = group.events.len() == 1 && own.into_iter().all(|it| places.insert(it));
            let mut attr =
                standby::attr_for(&lead.attr, options.keep_stacks).filter(|_| is_alone)?;
            if !self.starts_standbys {
                attr.flags -= AttrFlags::ENABLE_ON_EXEC;
            }
            let wake_after = standby::ring_size(&attr, ring_size) as u32 / 2;
            let mut event = OpenEvent::new(&lead.name, attr, Latitude::default(), wake_after);
            let mut opener = Opener { notes: Vec::new() };
            let opened = opener.open(std::slice::from_mut(&mut event), &[], &sites(&group.events));
            opened.ok().map(|()| event)
        };
        let standbys: Option<_> = self.samplers.iter().zip(groups).map(&mut open).collect();
        self.standbys = standbys.unwrap_or_default();
    }

    /// Whether the samplers' rings hold nothing else, so that their losses are of samples.
    pub fn has_twins(&self) -> bool {
        self.understudy.is_some() || !self.standbys.is_empty()
    }

    /// Adds the notes that are new.
    pub fn note(&mut self, notes: impl IntoIterator<Item = String>) {
        for note in notes {
            if !self.notes.contains(&note) {
                self.notes.push(note);
            }
        }
    }

    /// The nanoseconds that the target has spent on the CPUs that `event` is open on.
    fn time_on_cpus_of(&self, event: &OpenEvent) -> Option<u64> {
        let places: FxHashSet<_> = event.instances.iter().map(|it| it.place).collect();
        // The tracker is a software event, which runs whenever the target does.
        let tracked = (self.tracker.instances.iter()).filter(|it| places.contains(&it.place));
        let time_running = |it| self.tracker.read(it, |counters| counters.time_running());
        tracked.map(time_running).sum()
    }

    /// For how long `event` should have had a counter, and had one. `None` if it keeps no times.
    pub fn run_times(&self, event: &OpenEvent) -> Option<RunTimes> {
        let mut times = RunTimes::default();
        // Each CPU's instance is enabled for all of a thread's time, on whichever CPU.
        let mut enabled: FxHashMap<u32, u64> = FxHashMap::default();
        for instance in &event.instances {
            let own = event.read(instance, |it| {
                Some([
                    it.iter().next()?.value,
                    it.time_enabled()?,
                    it.time_running()?,
                ])
            });
            let [count, own_enabled, running] = own?;
            times.count += count;
            times.running += running;
            let longest = enabled
                .entry(instance.tid.unwrap_or(instance.place))
                .or_default();
            *longest = own_enabled.max(*longest);
        }
        // That includes the time on other types of core, while the tracker starts a little early.
        let whole = self.time_on_cpus_of(event)?.min(enabled.values().sum());
        let was_multiplexed = times.running + times.running / 100 + SLACK_NS < whole;
        times.enabled = if was_multiplexed {
            whole
        } else {
            times.running
        };
        Some(times)
    }

    /// The count of each pinned event, with the target's time on its CPUs as its enabled time. The
    /// position is that among the samplers.
    pub fn pinned_readings(&self) -> impl Iterator<Item = (usize, Reading)> {
        let reading = |(position, event): (usize, &OpenEvent)| {
            event.attr.flags.contains(AttrFlags::PINNED).then_some(())?;
            let whole = self.time_on_cpus_of(event);
            let mut sum = Reading::default();
            for instance in &event.instances {
                sum.value += event.read(instance, |it| Some(it.iter().next()?.value))?;
                sum.time_running += event.read(instance, |it| it.time_running())?;
            }
            // Before Linux 6.2, software and hardware events keep time apart.
            let missed_some = |whole: &u64| sum.time_running < whole - whole / 100;
            sum.time_enabled = Some(whole?).filter(missed_some).unwrap_or(sum.time_running);
            Some((position, sum))
        };
        self.samplers.iter().enumerate().filter_map(reading)
    }

    /// Names the pinned events that another program's kept off the counters for a part of the time.
    pub fn displacement_warnings(&self) -> impl Iterator<Item = String> {
        let readings = self.pinned_readings();
        let displaced =
            readings.filter(|(_, it)| is_much_shorter(it.time_running, it.time_enabled));
        displaced.map(|(position, reading)| {
            format!(
                "'{}' had a counter for only {:.0}% of the time, so the profile is partial; \
                 stop the other profiler that holds the counters",
                self.samplers[position].name,
                100.0 * reading.time_running as f64 / reading.time_enabled as f64
            )
        })
    }

    /// Whether the samples of any event have this field.
    pub fn has_field(&self, field: SampleType) -> bool {
        let mut samplers = self.samplers.iter();
        samplers.any(|it| it.attr.sample_type.contains(field))
    }

    /// All but the tracker.
    pub fn bulk(&self) -> impl DoubleEndedIterator<Item = &OpenEvent> {
        self.samplers.iter().chain(&self.switches)
    }

    pub fn all(&self) -> impl Iterator<Item = &OpenEvent> {
        self.bulk().chain(&self.standbys).chain([&self.tracker])
    }

    /// The events as records refer to them. The trackers pass for a part of the first, as in
    /// perf's files, and so stay out of reports.
    pub fn described(
        &self,
        carrier: Option<fn(&Attr, u64) -> corescope_perfdata::Event>,
        attr_of: impl Fn(&Attr) -> Attr,
    ) -> Vec<corescope_perfdata::Event> {
        let describe = |event: &OpenEvent| {
            let mut described =
                corescope_perfdata::Event::new(attr_of(&event.attr), event.ids().collect());
            described.name.clone_from(&event.name);
            described
        };
        let mut events: Vec<_> = self.samplers.iter().map(describe).collect();
        for (event, twin) in events
            .iter_mut()
            .zip(self.standbys.iter().chain(&self.understudy))
        {
            event.ids.extend(twin.ids());
        }
        use AttrFlags as F;
        let shared =
            F::DISABLED | F::ENABLE_ON_EXEC | F::INHERIT | F::EXCLUDE_KERNEL | F::EXCLUDE_HV;
        for tracker in self.switches.iter().chain([&self.tracker]) {
            events[0].ids.extend(tracker.ids());
            events[0].attr.flags |= tracker.attr.flags - shared;
        }
        if let Some(carrier) = carrier {
            let unused_id = self
                .all()
                .chain(&self.understudy)
                .flat_map(OpenEvent::ids)
                .max()
                .unwrap_or(0)
                + 1;
            events.push(carrier(&events[0].attr, unused_id));
        }
        events
    }
}

impl OpenEvent {
    fn new(name: &str, mut attr: Attr, latitude: Latitude, wake_after: u32) -> Self {
        attr.wakeup = wake_after;
        Self {
            name: name.to_owned(),
            attr,
            latitude,
            instances: Vec::new(),
        }
    }

    fn ids(&self) -> impl Iterator<Item = u64> {
        self.instances.iter().map(|instance| instance.id)
    }

    /// The descriptors that start and stop it. A member has none: it follows its leader.
    fn switches(&self) -> impl Iterator<Item = &Descriptor> {
        let leading = self
            .instances
            .iter()
            .filter(|_| self.attr.flags.contains(AttrFlags::DISABLED));
        leading.map(|instance| &instance.descriptor)
    }

    pub fn enable(&self) -> Result<(), Error> {
        let mut waiting = self
            .switches()
            .filter(|_| !self.attr.flags.contains(AttrFlags::ENABLE_ON_EXEC));
        waiting
            .try_for_each(Descriptor::enable)
            .map_err(failed_to("start the events"))
    }

    pub fn disable(&self) -> Result<(), Error> {
        self.switches()
            .try_for_each(Descriptor::disable)
            .map_err(failed_to("stop the events"))
    }

    fn read<T>(&self, instance: &Instance, field: impl Fn(Counters<'_>) -> Option<T>) -> Option<T> {
        let mut bytes = [0; Descriptor::LONGEST_READ];
        let length = instance.descriptor.read_retrying(&mut bytes).ok()?;
        field(Counters::parse(
            &bytes[..length],
            self.attr.read_format,
            Endian::NATIVE,
        )?)
    }

    /// How many of its records found their ring full, on one CPU or all. Kernels before 6.0 do not say.
    pub fn lost(&self, cpu: Option<u32>) -> u64 {
        let lost = |instance: &Instance| {
            self.read(instance, |counters| {
                let mut all = counters.iter();
                all.find(|counter| counter.id == Some(instance.id))?.lost
            })
        };
        self.instances
            .iter()
            .filter(|it| cpu.is_none_or(|cpu| cpu == it.place))
            .filter_map(lost)
            .sum()
    }
}

struct Opener {
    notes: Vec<String>,
}

impl Opener {
    /// Opens a group wherever the target runs. `events` is empty for a tracker.
    fn open(
        &mut self,
        group: &mut [OpenEvent],
        events: &[Event],
        sites: &[Site],
    ) -> Result<(), Error> {
        let mut vanished = None;
        for site in sites {
            match self.open_at(group, events, site) {
                Err(error) if error.cause() == Cause::NoSuchTask => vanished = Some(error),
                descriptors => {
                    for (event, descriptor) in group.iter_mut().zip(descriptors?) {
                        let id = descriptor
                            .id()
                            .map_err(failed_to::<io::Error>("identify an event"))?;
                        event.instances.push(Instance {
                            descriptor,
                            place: site.cpu.or(site.tid()).unwrap_or(0),
                            tid: site.tid(),
                            id,
                        });
                    }
                }
            }
        }
        match vanished {
            Some(error) if group[0].instances.is_empty() => Err(error.into()),
            _ => Ok(()),
        }
    }

    fn open_at(
        &mut self,
        group: &mut [OpenEvent],
        events: &[Event],
        site: &Site,
    ) -> Result<Vec<Descriptor>, OpenError> {
        let mut descriptors: Vec<Descriptor> = Vec::new();
        let mut leader_inherits = true;
        for (position, event) in group.iter_mut().enumerate() {
            if site.tid().is_none() {
                event.attr.flags -= AttrFlags::ENABLE_ON_EXEC;
            }
            if !leader_inherits {
                event.attr.flags -= AttrFlags::INHERIT;
            }
            let (descriptor, fallbacks) = open_adapting(
                &event.name,
                &mut event.attr,
                event.latitude,
                site,
                descriptors.first(),
            )?;
            leader_inherits &= event.attr.flags.contains(AttrFlags::INHERIT);
            for fallback in fallbacks {
                if let (Fallback::UserOnly(_), Some(source)) = (&fallback, events.get(position)) {
                    event.name = source.user_only_name();
                }
                self.notes.push(fallback.to_string());
            }
            descriptors.push(descriptor);
        }
        Ok(descriptors)
    }
}
