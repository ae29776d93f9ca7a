//! The events of cache monitoring, and their readings as rows.

use corescope::internal::{CacheScope, Cause, Count, Diagnosis, Reading, Resctrl};
use corescope::{CacheMonitor, CacheReading, CacheUsage, Gap};
use corescope_events::Event;
use corescope_workload::{Paused, Target, cgroup_folder, thread_name};

use crate::table::{CacheFacts, Note, Place, Row};
use crate::{Breakdown, Error, Request};

const WARMING_UP: &str = "warming up: only lines that were loaded since monitoring began are seen, so the true level may be higher";

/// What has an RMID.
#[derive(Clone, PartialEq)]
struct Subject {
    place: Place,
    cgroup: Option<String>,
}

struct Wanted {
    event: Event,
    origin: usize,
    cgroup: Option<String>,
    /// Why this machine cannot measure it.
    absence: Option<Diagnosis>,
}

#[derive(Default)]
pub struct CacheCounters {
    wanted: Vec<Wanted>,
    subjects: Vec<Subject>,
    monitor: Option<CacheMonitor>,
}

impl CacheCounters {
    /// Monitoring starts here.
    pub fn open(request: &Request, command: Option<&Paused>) -> Result<Self, Error> {
        let mut this = Self::default();
        if !request.events().any(|(event, _)| event.is_from_resctrl()) {
            return Ok(this);
        }
        let resctrl = match Resctrl::find() {
            Err(why) if why.cause == Cause::NotMounted => return Err(why.into()),
            found => found,
        };
        for (origin, (event, cgroup)) in request.events().enumerate() {
            let Some((kind, domain)) = event.cache_source() else {
                continue;
            };
            let events = match (&resctrl, domain) {
                (Ok(resctrl), None) if request.per_domain => resctrl
                    .domains
                    .iter()
                    .filter_map(|it| event.in_domain(*it))
                    .collect(),
                (Ok(resctrl), Some(domain)) => {
                    resctrl.check_has(domain).map(|()| vec![event.clone()])?
                }
                _ => vec![event.clone()],
            };
            let offer = resctrl
                .as_ref()
                .map_err(Clone::clone)
                .and_then(|it| it.check_offers(kind));
            this.wanted.extend(events.into_iter().map(|event| Wanted {
                event,
                origin,
                cgroup: cgroup.clone(),
                absence: offer.clone().err(),
            }));
        }
        let (mut kinds, mut scopes) = (Vec::new(), Vec::new());
        for wanted in this.wanted.iter().filter(|it| it.absence.is_none()) {
            kinds.extend(wanted.event.cache_source().map(|it| it.0));
            if this.subjects.iter().all(|it| it.cgroup != wanted.cgroup) {
                for (place, scope) in scopes_of(request, command, &wanted.cgroup)? {
                    let cgroup = wanted.cgroup.clone();
                    this.subjects.push(Subject { place, cgroup });
                    scopes.push(scope);
                }
            }
        }
        if let (Ok(resctrl), false) = (resctrl, scopes.is_empty()) {
            this.monitor = Some(CacheMonitor::of_scopes(resctrl, &kinds, scopes)?);
        }
        Ok(this)
    }

    /// Traffic counts from here on.
    pub fn restart(&mut self) {
        self.monitor.iter_mut().for_each(CacheMonitor::restart);
    }

    pub fn read(&mut self, rows: &mut Vec<Row>, notes: &mut Vec<String>) {
        let usages = self
            .monitor
            .as_mut()
            .map(|it| it.read().to_vec())
            .unwrap_or_default();
        notes.extend(self.monitor.iter().flat_map(CacheMonitor::notes));
        for wanted in &self.wanted {
            if let Some(why) = &wanted.absence {
                let mut row = wanted.row(Place::Everywhere, Count::NotSupported);
                row.note = Some(note(format!("not supported: {why}")));
                rows.push(row);
                continue;
            }
            let all = self.subjects.iter().zip(&usages);
            for (subject, usage) in all.filter(|(subject, _)| subject.cgroup == wanted.cgroup) {
                rows.extend(
                    self.monitor
                        .as_ref()
                        .and_then(|it| wanted.measured(subject, usage, it)),
                );
            }
        }
    }
}

fn note(text: String) -> Note {
    Note {
        text,
        lists_events: true,
    }
}

fn scopes_of(
    request: &Request,
    command: Option<&Paused>,
    cgroup: &Option<String>,
) -> Result<Vec<(Place, CacheScope)>, Error> {
    let target = &request.target;
    Ok(match (cgroup, request.breakdown) {
        (Some(name), Breakdown::Total) if *target == Target::Cpus(Target::Command.cpus()) => {
            vec![(Place::Everywhere, CacheScope::cgroup(&cgroup_folder(name)?))]
        }
        (Some(_), _) => {
            let reason = "a cgroup has one RMID on all CPUs; use -a, without -C and -A";
            return Err(Error::Usage(reason.into()));
        }
        (None, Breakdown::Total) => vec![(
            Place::Everywhere,
            target.cache_scope(command, request.inherit),
        )],
        (None, Breakdown::PerCpu) => {
            let cpus = target.cpus().into_iter();
            cpus.map(|cpu| (Place::Cpu(cpu), CacheScope::cpus(&[cpu])))
                .collect()
        }
        (None, Breakdown::PerThread) => {
            let scope = |tid: u32| {
                let name = thread_name(tid).unwrap_or_default();
                (
                    Place::Thread { tid, name },
                    CacheScope::tasks(&[], &[tid], request.inherit),
                )
            };
            target
                .threads(command)
                .iter()
                .map(|it| scope(it.tid))
                .collect()
        }
    })
}

impl Wanted {
    fn row(&self, place: Place, count: Count) -> Row {
        Row {
            place,
            event: self.event.clone(),
            origin: self.origin,
            cgroup: self.cgroup.clone(),
            count,
            reading: Reading::default(),
            noise: None,
            note: None,
            cache: None,
        }
    }

    fn measured(
        &self,
        subject: &Subject,
        usage: &CacheUsage,
        monitor: &CacheMonitor,
    ) -> Option<Row> {
        let (event, domain) = self.event.cache_source()?;
        let reading = domain.map_or(usage.total(event), |it| usage.in_domain(event, it));
        let mut row = self.row(subject.place.clone(), Count::NotCounted);
        let span = usage.elapsed().as_nanos() as u64;
        row.reading.time_enabled = span;
        let explain = |gap: Gap| {
            usage
                .obstacle()
                .map_or(gap.explanation().into(), |it| it.to_string())
        };
        let (status, text) = match reading {
            CacheReading::Gap(gap) => (
                Some(gap.label()),
                Some(format!("not counted: {}", explain(gap))),
            ),
            CacheReading::Value(value) => {
                let is_scaled = value.coverage() < 1.0 && !event.is_level();
                row.count = if is_scaled {
                    Count::Scaled
                } else {
                    Count::Measured
                }(value.bytes());
                row.reading.value = value.bytes();
                row.reading.time_running = (span as f64 * value.coverage()) as u64;
                let how = if is_scaled {
                    "scaled"
                } else {
                    "the last level that was seen"
                };
                match (value.is_warming_up(), value.missed()) {
                    (true, _) => (Some("warming up"), Some(WARMING_UP.to_owned())),
                    (_, Some(gap)) => (
                        None,
                        Some(format!("{how}, since for a time {}", explain(gap))),
                    ),
                    _ => (None, None),
                }
            }
        };
        row.note = text.map(note);
        row.cache = Some(CacheFacts {
            status,
            capacity: monitor.capacity(domain),
            is_level: event.is_level(),
        });
        Some(row)
    }
}
