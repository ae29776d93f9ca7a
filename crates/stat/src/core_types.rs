//! Counting on a hybrid CPU, where each core type has a PMU of its own.
//!
//! A thread's event is enabled on every CPU, but can run on its own core type only. Scaling it by
//! the kernel's two times would stretch each type's count over the whole run, so the time that
//! the thread spends on each CPU is measured too.

use std::collections::{BTreeSet, HashMap};
use std::io;

use corescope::internal::{Count, Reading, Scheduled, Site, Task, online_cpus};
use corescope_events::{Catalog, Event, Source};
use corescope_perfdata::AttrFlags;

use crate::error::Error;
use crate::group::{Instance, OpenGroup};
use crate::table::{Row, Table};

/// The CPUs that a group is limited to, if its PMU serves only some of them.
pub fn cpus_of<'a>(events: impl IntoIterator<Item = &'a Event>) -> Option<&'a [u32]> {
    let mut of_threads = events.into_iter().filter(|event| !event.system_wide_only);
    let cpus = of_threads.find_map(|event| event.cpus.as_deref())?;
    (!online_cpus().iter().all(|cpu| cpus.contains(cpu))).then_some(cpus)
}

/// An event that counts nothing, for each thread on each CPU that `groups` are limited to. Its
/// running time is the thread's time there. `None` if no group is limited.
pub fn open_clocks(groups: &[OpenGroup], flags: AttrFlags) -> Result<Option<OpenGroup>, Error> {
    let mut places = BTreeSet::new();
    for group in groups {
        for tid in group.instances.iter().filter_map(|it| it.site.tid()) {
            places.extend(group.cpus.iter().flatten().map(|cpu| (tid, *cpu)));
        }
    }
    if places.is_empty() {
        return Ok(None);
    }
    let online = online_cpus();
    places.retain(|(_, cpu)| online.contains(cpu));
    let site = |(tid, cpu)| Site {
        task: Task::Thread(tid),
        cpu: Some(cpu),
    };
    let clock = Scheduled {
        events: Catalog::host().parse("dummy:u")?.swap_remove(0).events,
        origins: vec![None],
        hindrance: None,
        is_merged: false,
    };
    let sites: Vec<_> = places.into_iter().map(site).collect();
    Ok(Some(OpenGroup::open(&clock, &sites, flags, None)?))
}

/// The nanoseconds that each thread has spent on each CPU so far.
#[derive(Default)]
pub struct Residency(HashMap<(u32, u32), u64>);

impl Residency {
    /// The clocks must start after the counters and be read before them. A counter that was never
    /// multiplexed has then run at least as long as they say.
    pub fn read(clocks: &mut OpenGroup) -> io::Result<Self> {
        let mut times = HashMap::new();
        for instance in &mut clocks.instances {
            instance.read(&clocks.members)?;
            let place = instance.site.tid().zip(instance.site.cpu);
            times.extend(place.map(|place| (place, instance.time_running())));
        }
        Ok(Self(times))
    }

    /// Makes the readings that `instance` has just `added` count as enabled only while its thread
    /// was on `cpus`.
    pub fn confine(&self, instance: &mut Instance, added: &mut [Reading], cpus: &[u32]) {
        let Some(tid) = instance.site.tid() else {
            return;
        };
        let there: u64 = cpus.iter().filter_map(|cpu| self.0.get(&(tid, *cpu))).sum();
        let missed = there.saturating_sub(instance.time_running() + instance.time_missed);
        instance.time_missed += missed;
        for reading in added.iter_mut().filter(|it| it.time_enabled > 0) {
            // Before Linux 6.2, software and hardware events keep time apart.
            let is_real = missed > reading.time_running / 100;
            reading.time_enabled = reading.time_running + if is_real { missed } else { 0 };
        }
    }
}

impl Table {
    /// The same with one row for each name that stood for an event on every core type. The inputs
    /// of metrics stay apart, as each core type has its own formulas.
    #[must_use]
    pub fn merge_core_types(mut self) -> Self {
        let is_input = |row: &Row| (self.metrics.iter()).any(|it| it.inputs.contains(&row.origin));
        let is_part = |row: &Row| row.event.is_per_core_type && !is_input(row);
        let key = |row: &Row| is_part(row).then(|| row.event.name_without_core_type());
        let merge = |parts: Vec<Row>| {
            let is_supported = |row: &Row| row.count != Count::NotSupported;
            let covers_all = parts.iter().all(|row| {
                row.event.missing_on.is_empty() && is_supported(row) == is_supported(&parts[0])
            });
            if !is_part(&parts[0]) || !covers_all {
                return parts;
            }
            let mut whole = match parts[0].event.source {
                // Each core type's group has the same time.
                Source::Tool(_) => parts[0].clone(),
                _ => Row::sum(&parts),
            };
            whole.event.name = whole.event.name_without_core_type();
            (whole.event.cpus, whole.event.is_per_core_type) = (None, false);
            vec![whole]
        };
        let families = crate::table::families(std::mem::take(&mut self.rows), key);
        self.rows = families.into_iter().flat_map(merge).collect();
        self
    }

    /// Each core type's PMU, with the percentage of the target's time that was spent there. Empty
    /// unless there are several.
    pub fn time_by_core_type(&self) -> Vec<(&str, f64)> {
        let mut times: Vec<(&str, u64)> = Vec::new();
        for row in self.rows.iter().filter(|row| row.event.is_per_core_type) {
            let Some(pmu) = row.event.pmu.as_deref() else {
                continue;
            };
            match times.iter_mut().find(|(known, _)| *known == pmu) {
                Some((_, time)) => *time = row.reading.time_enabled.max(*time),
                None => times.push((pmu, row.reading.time_enabled)),
            }
        }
        let all: u64 = times.iter().map(|(_, time)| time).sum();
        let has_split = times.len() > 1 && all > 0;
        let share = |(pmu, time)| (pmu, 100.0 * time as f64 / all as f64);
        times.into_iter().filter(|_| has_split).map(share).collect()
    }
}
