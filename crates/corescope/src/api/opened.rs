//! A group of events, opened wherever its target runs.

use std::collections::HashSet;

use corescope_events::{Catalog, Sampling};
use corescope_perfdata::{Attr, AttrFlags, ReadFormat};
use rustix::thread::{CpuSet, Pid, sched_getaffinity};

use super::error::{Error, Result, failed_to};
use super::{Event, Target};
use crate::adapt::{Fallback, Latitude, open_adapting};
use crate::attach::{THREADS_MAY_BE_MISSED, open_inherited_group, open_on_every_thread};
use crate::attr::{base_attr, takes_a_counter};
use crate::descriptor::Descriptor;
use crate::diagnosis::{Cause, OpenError};
use crate::host::online_cpus;
use crate::precise::{direct_precise, fit_period};
use crate::schedule::{host_setting, refusal};
use crate::site::Site;
use crate::trial::{Members, drop_absent_core_types};

/// A read gives the number of events and the two times, and then each count.
pub(super) const ENABLED: usize = 1;
pub(super) const RUNNING: usize = 2;
pub(super) const VALUES: usize = 3;

/// One thread's events for different CPUs or core types are started, stopped and read one after
/// another. So many nanoseconds may fall between them without any having lost its counter.
const MAX_SKEW: u64 = 100_000;

#[derive(Debug)]
pub(super) struct Instance {
    pub site: Site,
    /// The PMU of its first event that names one. It tells the core types of a hybrid CPU apart.
    pub pmu: Option<String>,
    /// The leader first.
    pub descriptors: Vec<Descriptor>,
    /// Whether its thread's time is in an instance for another CPU or type of core already.
    repeats_time: bool,
}

#[derive(Debug, Default)]
pub(super) struct Opened {
    /// Those of one thread are adjacent.
    pub instances: Vec<Instance>,
    /// The first leader's.
    pub attr: Attr,
    pub names: Vec<String>,
    pub notes: Vec<String>,
    /// It never shares a counter, so time that it missed was spent on CPUs that it leaves out.
    pub is_exact: bool,
}

impl Instance {
    pub fn leader(&self) -> &Descriptor {
        &self.descriptors[0]
    }
}

/// The events as one group, or one for each PMU that serves them.
fn resolve(events: &[Event]) -> Result<Vec<Vec<corescope_events::Event>>> {
    let invalid = |message: String| Error::new(Cause::InvalidEvent, message);
    let list = match events {
        [] => return Err(Error::misuse("a group needs at least one event")),
        [event] => event.to_string(),
        _ => format!(
            "{{{}}}",
            events
                .iter()
                .map(Event::to_string)
                .collect::<Vec<_>>()
                .join(",")
        ),
    };
    let groups = Catalog::host()
        .parse(&list)
        .map_err(|error| invalid(error.to_string()))?;
    let variants: Vec<_> = groups.into_iter().map(|group| group.events).collect();
    let pmus = |variant: &Vec<corescope_events::Event>| {
        variant.iter().map(|it| it.pmu.clone()).collect::<Vec<_>>()
    };
    let bare = |name: &str| name.split('/').nth(1).unwrap_or(name).to_owned();
    let differ_by_pmu = variants.windows(2).all(|pair| {
        pmus(&pair[0]) != pmus(&pair[1]) && bare(&pair[0][0].name) == bare(&pair[1][0].name)
    });
    if !differ_by_pmu || variants.iter().any(|variant| variant.len() != events.len()) {
        return Err(invalid(format!(
            "'{list}' stands for more than {} event; give each by itself, in a Group",
            events.len()
        )));
    }
    for event in variants.iter().flatten() {
        // Some aliases in sysfs bring a period.
        let mut terms = event.sampling;
        terms.period = terms.period.filter(|_| list.contains("period"));
        if terms != Sampling::default() || event.modifiers.sample_read || event.modifiers.weak {
            return Err(invalid(format!(
                "'{}' has terms or modifiers that only 'corescope record' and 'stat' take",
                event.name
            )));
        }
    }
    Ok(variants)
}

impl Opened {
    /// Opens the group disabled. `configure` completes each attr.
    pub fn open(
        events: &[Event],
        target: &Target,
        needs_ring: bool,
        configure: impl Fn(&mut Attr, &Site),
    ) -> Result<Self> {
        let mut variants = resolve(events)?;
        drop_absent_core_types(&mut variants, |variant| variant, Members::AreNeeded);
        let all = variants.iter().flatten();
        let mut notes: Vec<_> = all.filter_map(|event| event.core_type_note()).collect();
        for variant in variants.iter_mut().filter(|_| needs_ring) {
            let directed = direct_precise(&Catalog::host(), variant);
            notes.extend(directed.map_err(|why| Error::new(Cause::NotSupported, why))?);
        }
        let (mut this, is_complete) = open_on_every_thread(
            || target.threads_to_keep_up_with(),
            |_| Self::open_everywhere(events, &variants, target, needs_ring, &configure),
        )?;
        notes.extend((!is_complete).then(|| THREADS_MAY_BE_MISSED.to_owned()));
        this.note(notes);
        Ok(this)
    }

    fn note(&mut self, notes: impl IntoIterator<Item = String>) {
        for note in notes {
            if !self.notes.contains(&note) {
                self.notes.push(note);
            }
        }
    }

    fn open_everywhere(
        events: &[Event],
        variants: &[Vec<corescope_events::Event>],
        target: &Target,
        needs_ring: bool,
        configure: impl Fn(&mut Attr, &Site),
    ) -> Result<Self> {
        let sites = target.sites(needs_ring)?;
        let mut this = Self {
            names: events.iter().map(Event::to_string).collect(),
            ..Self::default()
        };
        let mut vanished = None;
        let mut threads = HashSet::new();
        this.is_exact = true;
        let counts_on = |cpu: &u32| variants.iter().any(|variant| serves(variant, *cpu));
        let is_limited = variants[0].iter().any(|event| event.cpus.is_some());
        let may_leave = |tid| !allowed_cpus(tid).iter().all(counts_on);
        let skips_cpus = target.is_a_task_on_one_cpu()
            || is_limited && sites.iter().filter_map(Site::tid).any(may_leave);
        for variant in variants {
            let is_served = |site: &&Site| site.cpu.is_none_or(|cpu| serves(variant, cpu));
            for site in sites.iter().filter(is_served) {
                let mut attrs = attrs(variant, target)?;
                // Time on other CPUs would look like time without a counter, and be scaled up.
                if skips_cpus {
                    attrs[0].flags |= AttrFlags::PINNED;
                }
                attrs.iter_mut().for_each(|attr| configure(attr, site));
                if attrs[0].sample_period != 0 {
                    this.note(fit_period(&variant[0], &mut attrs[0]));
                }
                match this.open_at(variant, &mut attrs, site) {
                    // A thread may end between being listed and being opened.
                    Err(error) if error.cause() == Cause::NoSuchTask => vanished = Some(error),
                    descriptors => {
                        let repeats_time = site.tid().is_some_and(|tid| !threads.insert(tid));
                        this.is_exact &= attrs[0].flags.contains(AttrFlags::PINNED)
                            || !attrs.iter().any(|attr| takes_a_counter(attr.kind));
                        this.instances.push(Instance {
                            site: site.clone(),
                            pmu: variant.iter().find_map(|event| event.pmu.clone()),
                            descriptors: descriptors.map_err(|it| explained(it, variant))?,
                            repeats_time,
                        });
                        this.attr = attrs.swap_remove(0);
                    }
                }
            }
        }
        this.instances.sort_by_key(|instance| instance.site.tid());
        match vanished {
            _ if !this.instances.is_empty() => Ok(this),
            Some(error) => Err(Error::opening(error)),
            None => Err(Error::new(
                Cause::NotSupported,
                format!("the PMU of '{}' does not serve that CPU", this.names[0]),
            )),
        }
    }

    fn open_at(
        &mut self,
        events: &[corescope_events::Event],
        attrs: &mut [Attr],
        site: &Site,
    ) -> std::result::Result<Vec<Descriptor>, OpenError> {
        let can_tear = attrs.len() > 1 && attrs[0].flags.contains(AttrFlags::INHERIT);
        let Some(tid) = site.tid().filter(|_| can_tear) else {
            return self.open_members(events, attrs, site);
        };
        let kinds: Vec<_> = attrs.iter().map(|attr| attr.kind).collect();
        let open = || self.open_members(events, attrs, site);
        open_inherited_group(&events[0].name, tid, &kinds, open, |group| group.first())
    }

    fn open_members(
        &mut self,
        events: &[corescope_events::Event],
        attrs: &mut [Attr],
        site: &Site,
    ) -> std::result::Result<Vec<Descriptor>, OpenError> {
        let mut descriptors = Vec::new();
        for (position, event) in events.iter().enumerate() {
            // The leader may have had to give up inheritance, and a group must agree on it.
            let inherits = attrs[0].flags.contains(AttrFlags::INHERIT);
            let attr = &mut attrs[position];
            attr.flags.set(AttrFlags::INHERIT, inherits);
            let (descriptor, fallbacks) = open_adapting(
                &event.name,
                attr,
                Latitude::of(event),
                site,
                descriptors.first(),
            )?;
            descriptors.push(descriptor);
            if fallbacks
                .iter()
                .any(|it| matches!(it, Fallback::UserOnly(_)))
            {
                self.names[position] = event.user_only_name();
            }
            self.note(fallbacks.iter().map(Fallback::to_string));
        }
        Ok(descriptors)
    }

    pub fn enable(&self) -> Result<()> {
        self.instances
            .iter()
            .try_for_each(|it| it.leader().enable())
            .map_err(failed_to("start counting"))
    }

    pub fn disable(&self) -> Result<()> {
        self.instances
            .iter()
            .try_for_each(|it| it.leader().disable())
            .map_err(failed_to("stop counting"))
    }

    /// Fills `sums` with the totals since `baseline`. All three have the length of a read.
    #[inline]
    pub fn read(&self, sums: &mut [u64], scratch: &mut [u64], baseline: &[u64]) -> Result<()> {
        let mut is_whole = self.instances[0]
            .leader()
            .read_words(sums)
            .map_err(failed_to("read the counters"))?;
        if self.instances.len() > 1 {
            is_whole &= self.add_other_instances(sums, scratch)?;
        }
        sums.iter_mut()
            .zip(baseline)
            .for_each(|(sum, base)| *sum = sum.saturating_sub(*base));
        if self.is_exact {
            sums[ENABLED] = sums[RUNNING];
        }
        // A pinned group that has lost its counters reads as nothing.
        sums[RUNNING] *= u64::from(is_whole);
        Ok(())
    }

    /// Adds them to the first instance's read in `sums`, and says whether all have their counters.
    /// A thread's enabled time is that during which all of its instances were enabled.
    fn add_other_instances(&self, sums: &mut [u64], scratch: &mut [u64]) -> Result<bool> {
        let (mut is_whole, mut skew, mut thread_enabled) = (true, 0, sums[ENABLED]);
        for instance in &self.instances[1..] {
            is_whole &= instance
                .leader()
                .read_words(scratch)
                .map_err(failed_to("read the counters"))?;
            if instance.repeats_time {
                sums[ENABLED] = sums[ENABLED].wrapping_sub(thread_enabled);
                scratch[ENABLED] = scratch[ENABLED].min(thread_enabled);
                skew = MAX_SKEW;
            }
            thread_enabled = scratch[ENABLED];
            sums.iter_mut()
                .zip(&*scratch)
                .for_each(|(sum, word)| *sum = sum.wrapping_add(*word));
        }
        sums[ENABLED] = sums[ENABLED].saturating_sub(skew).max(sums[RUNNING]);
        Ok(is_whole)
    }
}

/// The online CPUs that the thread may run on now.
fn allowed_cpus(tid: u32) -> Vec<u32> {
    let mut cpus = online_cpus();
    if let Ok(allowed) = sched_getaffinity(Pid::from_raw(tid as i32)) {
        cpus.retain(|&cpu| cpu as usize >= CpuSet::MAX_CPU || allowed.is_set(cpu as usize));
    }
    cpus
}

fn serves(events: &[corescope_events::Event], cpu: u32) -> bool {
    let mut lists = events.iter().filter_map(|event| event.cpus.as_ref());
    lists.all(|cpus| cpus.contains(&cpu))
}

fn explained(error: OpenError, events: &[corescope_events::Event]) -> Error {
    let reason = refusal(&Catalog::host(), events, host_setting());
    Error::opening(error.because(reason.as_deref()))
}

fn attrs(events: &[corescope_events::Event], target: &Target) -> Result<Vec<Attr>> {
    let attr = |(position, event): (usize, &corescope_events::Event)| {
        let not_the_kernels = || {
            Error::new(
                Cause::InvalidEvent,
                match event.is_from_resctrl() {
                    true => format!("'{}' is not a counter; use a CacheMonitor", event.name),
                    false => format!(
                        "only 'corescope stat' measures '{}'; use a clock",
                        event.name
                    ),
                },
            )
        };
        let mut attr = base_attr(event).ok_or_else(not_the_kernels)?;
        attr.read_format =
            ReadFormat::GROUP | ReadFormat::TOTAL_TIME_ENABLED | ReadFormat::TOTAL_TIME_RUNNING;
        // Members follow their leader. Enabled by itself, a clock would wait for a context switch.
        attr.flags.set(AttrFlags::DISABLED, position == 0);
        attr.flags.set(AttrFlags::INHERIT, target.inherits());
        Ok(attr)
    };
    events.iter().enumerate().map(attr).collect()
}
