//! The targets that are watched at the moment, with their monitor and their counters.

use corescope::internal::{Resctrl, spare_rmids};
use corescope::{CacheEvent, CacheMonitor, CacheUsage, Count, Group};

use crate::busiest::Busiest;
use crate::line::Line;
use crate::target::Target;
use crate::{Choice, Error};

const MOST_HISTORY: usize = 120;
/// As many as a screen holds.
const MOST_BY_DEFAULT: usize = 20;
/// How long the first look for busy processes takes.
const FIRST_LOOK: std::time::Duration = std::time::Duration::from_millis(200);

struct Entry {
    target: Target,
    name: String,
    /// `instructions` and `cycles`.
    counters: Option<Group>,
    /// One for each of its lines.
    histories: Vec<Vec<Option<u64>>>,
}

pub struct Roster {
    choice: Choice,
    lasting: Vec<Target>,
    busiest: Option<(Busiest, usize)>,
    monitor: CacheMonitor,
    /// In the monitor's order.
    entries: Vec<Entry>,
    notes: Vec<String>,
    /// Whether counters are still worth trying.
    has_pmu: bool,
}

impl Roster {
    pub fn open(mut choice: Choice, command: Option<u32>) -> Result<Self, Error> {
        let resctrl = Resctrl::find()?;
        let mut busiest = None;
        if choice.is_empty() && command.is_none() {
            resctrl.check_writable()?;
            // One is left for whoever comes next.
            let spare = spare_rmids(&resctrl)
                .unwrap_or(0)
                .saturating_sub(1)
                .clamp(1, MOST_BY_DEFAULT);
            busiest = Some((Busiest::default(), choice.top.unwrap_or(spare)));
            choice.machine = true;
        }
        let mut first = Vec::new();
        if let Some(pid) = command.filter(|_| choice.is_empty()) {
            match choice.per_thread {
                true => choice.pids.push(pid),
                false => first.push(Target::Command(pid)),
            }
        }
        first.extend(choice.lasting()?);
        let lasting = first.clone();
        first.extend(choice.threads());
        let first = distinct(first);
        let (events, scopes) = (
            resctrl.events.clone(),
            first.iter().map(Target::scope).collect(),
        );
        let absent = CacheEvent::ALL
            .iter()
            .filter_map(|it| resctrl.check_offers(*it).err());
        let mut this = Self {
            notes: absent.map(|why| why.reason).collect(),
            monitor: CacheMonitor::of_scopes(resctrl, &events, scopes)?,
            entries: Vec::new(),
            has_pmu: true,
            choice,
            lasting,
            busiest,
        };
        first.into_iter().for_each(|target| this.enter(target));
        if this.busiest.is_some() {
            this.update();
            std::thread::sleep(FIRST_LOOK);
            this.update();
        }
        this.monitor.read();
        Ok(this)
    }

    fn note(&mut self, text: String) {
        if !self.notes.contains(&text) {
            self.notes.push(text);
        }
    }

    fn enter(&mut self, target: Target) {
        let open = || {
            let group = Group::on(["instructions", "cycles"], &target.counted())?;
            group.enable().map(|()| group)
        };
        let counters = match self.has_pmu.then(open) {
            Some(Err(error)) if error.cause() != corescope::Cause::NoSuchTask => {
                self.has_pmu = !error.cause().is_unsupported();
                self.note(format!("no IPC: {error}"));
                None
            }
            opened => opened.and_then(Result::ok),
        };
        counters
            .iter()
            .flat_map(Group::notes)
            .for_each(|note| self.note(format!("IPC: {note}")));
        self.entries.push(Entry {
            name: target.name().unwrap_or_default(),
            histories: Vec::new(),
            target,
            counters,
        });
    }

    /// Follows the threads and the busy processes that come and go.
    pub fn update(&mut self) {
        let mut wanted = [self.lasting.clone(), self.choice.threads()].concat();
        if let Some((busiest, most)) = &mut self.busiest {
            let pids = busiest.choose(*most).iter();
            wanted.extend(pids.map(|&pid| Target::Process {
                pid,
                inherits: false,
            }));
        }
        let is_kept: Vec<_> = self
            .entries
            .iter()
            .map(|it| wanted.contains(&it.target))
            .collect();
        self.entries.retain(|entry| wanted.contains(&entry.target));
        wanted.retain(|target| self.entries.iter().all(|it| it.target != *target));
        let added = distinct(wanted);
        self.monitor
            .change(|at| is_kept[at], added.iter().map(Target::scope).collect());
        added.into_iter().for_each(|target| self.enter(target));
    }

    /// What each target has used since the last call.
    pub fn read(&mut self, per_domain: bool) -> Vec<Line> {
        let usages = self.monitor.read().to_vec();
        let domains = match per_domain {
            true => self.monitor.domains().iter().copied().map(Some).collect(),
            false => vec![None],
        };
        let mut lines = Vec::new();
        for (entry, usage) in self.entries.iter_mut().zip(&usages) {
            lines.extend(entry.lines(usage, &domains, &self.monitor));
        }
        let obstacles = usages.iter().filter_map(CacheUsage::obstacle);
        let notes = obstacles
            .map(|it| it.to_string())
            .chain(self.monitor.notes());
        notes.for_each(|note| self.note(note));
        lines
    }

    /// Where less is measured than was asked for. Later calls may add to the list.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// Its domains, and their size together.
    pub fn caches(&self) -> (usize, Option<u64>) {
        (self.monitor.domains().len(), self.monitor.capacity(None))
    }
}

fn distinct(targets: Vec<Target>) -> Vec<Target> {
    let mut kept = Vec::new();
    for target in targets {
        if !kept.contains(&target) {
            kept.push(target);
        }
    }
    kept
}

impl Entry {
    fn ipc(&mut self) -> Option<f64> {
        let group = self.counters.as_mut()?;
        let counts = group.read().ok()?;
        let [instructions, cycles] = [0, 1].map(|at| counts.get(at).and_then(Count::value));
        group.reset().ok()?;
        Some(instructions? as f64 / cycles.filter(|it| *it > 0)? as f64)
    }

    fn lines(
        &mut self,
        usage: &CacheUsage,
        domains: &[Option<u32>],
        monitor: &CacheMonitor,
    ) -> Vec<Line> {
        let ipc = self.ipc();
        if let Some(name) = self.target.name() {
            self.name = name;
        }
        self.histories.resize(domains.len(), Vec::new());
        let line = |(&domain, history): (&Option<u32>, &mut Vec<_>)| {
            let reading = |event: &CacheEvent| {
                domain.map_or(usage.total(*event), |it| usage.in_domain(*event, it))
            };
            history.drain(..history.len().saturating_sub(MOST_HISTORY - 1));
            history.push(reading(&CacheEvent::Occupancy).value().map(|it| it.bytes()));
            Line {
                target: self.target.clone(),
                name: self.name.clone(),
                readings: CacheEvent::ALL.iter().map(reading).collect(),
                capacity: monitor.capacity(domain),
                history: history.clone(),
                domain,
                ipc,
            }
        };
        domains.iter().zip(&mut self.histories).map(line).collect()
    }
}
