//! Keeps each claim's groups true to its scope, and shares too few RMIDs in turns.

use std::sync::Arc;
use std::time::{Duration, Instant};

use corescope_events::CacheEvent;

use super::claim::{Claim, Drift, State};
use super::group::{self, Kind, is_ours};
use super::lock::{Lock, is_locked};
use super::placement::{Obstacle, Placement, evict};
use super::reading::{Lapse, Layout};
use super::survey::{Survey, all_groups};
use super::{CacheUsage, Gap, Members, Resctrl, Scope};
use crate::diagnosis::{Cause, Diagnosis, Fix};

/// How long a claim keeps its RMID while others wait.
const TURN: Duration = Duration::from_secs(2);
/// How long to wait for resctrl's lock, or for a first RMID.
const PATIENCE: Duration = Duration::from_secs(5);
/// The same for routine work, which can be left for the next time.
const MOMENT: Duration = Duration::from_millis(20);
/// How long another monitor gets to let go of a task that has moved from its cgroup to ours.
const HANDOVER: Duration = Duration::from_millis(1500);
/// Threads may start while their siblings are being moved, so the list is made again this often.
const MOST_PASSES: usize = 8;
/// Without a reader for this long, counters are sampled anyway, lest a reset go unseen.
const UNATTENDED: Duration = Duration::from_secs(2);

const TAKING_TURNS: &str = "there are more targets than free RMIDs, so they take turns of 2 s: each reading says how much of its time was covered";
const CPUS_MISS_TASKS: &str = "a task that has a resctrl group of its own is counted there, and not for the CPUs that it runs on";

#[derive(Debug)]
pub struct Scheduler {
    resctrl: Resctrl,
    layout: Arc<Layout>,
    claims: Vec<Claim>,
    /// What the kernel last said instead of giving an RMID, while claims wait for one.
    scarcity: Option<Obstacle>,
    /// When an RMID was last gained or given up.
    progressed: Instant,
    /// A lock on resctrl's `info`, by which a monitor without any RMID asks the others for one.
    plea: Option<Lock>,
    last_read: Option<Instant>,
    notes: Vec<String>,
}

impl Scheduler {
    pub fn new(resctrl: Resctrl, events: &[CacheEvent]) -> Result<Self, Diagnosis> {
        events.iter().try_for_each(|it| resctrl.check_offers(*it))?;
        let offered = resctrl.events.iter().copied();
        let layout = Layout {
            events: offered.filter(|it| events.contains(it)).collect(),
            domains: resctrl.domains.clone(),
        };
        Ok(Self {
            resctrl,
            layout: Arc::new(layout),
            claims: Vec::new(),
            scarcity: None,
            progressed: Instant::now(),
            plea: None,
            last_read: None,
            notes: Vec::new(),
        })
    }

    /// It comes last in what is read, and is watched from the next [`tend`](Self::tend) on.
    pub fn add(&mut self, scope: Scope) {
        let mut claim = Claim::new(scope, Arc::clone(&self.layout));
        // A newcomer has no past to make up for.
        let queue = self.claims.iter().filter(|it| it.has_had_a_turn);
        claim.served = queue.map(|it| it.served).min().unwrap_or_default();
        if claim.scope.kind().is_none() {
            claim.watch(&self.resctrl);
        }
        self.claims.push(claim);
    }

    /// Drops the scopes at the positions that `is_kept` refuses.
    pub fn retain(&mut self, is_kept: impl Fn(usize) -> bool) {
        let mut positions = 0..;
        let gone = |_: &mut Claim| !positions.next().is_some_and(&is_kept);
        let mut gone: Vec<_> = self.claims.extract_if(.., gone).collect();
        gone.retain(|claim| claim.rmids() > 0);
        // Without the lock, the groups are left for the next monitor to reclaim.
        if !gone.is_empty()
            && let Ok(_lock) = Lock::exclusive(&self.resctrl.root, PATIENCE)
        {
            self.sample_machine();
            gone.iter_mut().for_each(|claim| claim.leave(Gap::Ended));
            self.sample_machine();
        }
    }

    /// Waits until a scope has an RMID. Fails if none gets one, or if any never could.
    pub fn start(&mut self) -> Result<(), Diagnosis> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let lock = Lock::exclusive(&self.resctrl.root, PATIENCE)?;
            self.arrange();
            drop(lock);
            let lapses = self.claims.iter().filter_map(Claim::lapse);
            if let Some(why) = lapses.filter_map(|it| it.why.as_deref()).next() {
                return Err(why.clone());
            }
            if let Some(first) = self.claims.first()
                && self.claims.iter().all(|it| it.state == State::Ended)
            {
                let reason = format!("there is no {}", first.scope);
                let fix = Fix::advice("name one that exists");
                return Err(Diagnosis::new(Cause::NoSuchTask, reason, fix));
            }
            let mut of_groups = self.claims.iter().filter(|it| it.scope.kind().is_some());
            let is_served = of_groups.any(|it| it.state == State::Watched);
            let (Some(scarcity), false) = (&self.scarcity, is_served) else {
                self.restart();
                return Ok(());
            };
            let shared = all_groups(&self.resctrl)
                .into_iter()
                .filter(|it| is_ours(it));
            let may_come = scarcity.gap == Gap::Draining || shared.count() > 1;
            let is_late = Instant::now() >= deadline;
            match &scarcity.why {
                Some(why) if is_late || !may_come => return Err(why.clone()),
                None if is_late => {
                    self.restart();
                    return Ok(());
                }
                _ => std::thread::sleep(Duration::from_millis(100)),
            }
        }
    }

    /// The routine work, to be done several times a second.
    pub fn tend(&mut self) {
        let Ok(lock) = Lock::shared(&self.resctrl.root, MOMENT) else {
            return;
        };
        let is_unattended = self.last_read.is_none_or(|it| it.elapsed() > UNATTENDED);
        let mut has_work = self.rmids() > 1 && self.is_asked();
        for claim in &mut self.claims {
            if claim.state == State::Waiting || !matches!(claim.drift(), Drift::None) {
                has_work = true;
            } else if is_unattended || claim.scope.kind().is_none() {
                claim.sample(&self.resctrl);
            }
        }
        drop(lock);
        if !has_work {
            (self.scarcity, self.plea) = (None, None);
        } else if let Ok(_lock) = Lock::exclusive(&self.resctrl.root, MOMENT) {
            self.arrange();
            self.rotate();
            self.sample_machine();
        }
    }

    /// What each scope has used since the last call.
    pub fn read(&mut self, usages: &mut Vec<CacheUsage>) {
        usages.resize_with(self.claims.len(), CacheUsage::default);
        for (claim, usage) in self.claims.iter_mut().zip(usages) {
            claim.take_usage(&self.resctrl, usage);
        }
        self.last_read = Some(Instant::now());
    }

    /// Forgets what was used so far. This is no reader's visit, so the counters stay attended.
    pub fn restart(&mut self) {
        self.read(&mut Vec::new());
        self.last_read = None;
    }

    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    fn note(&mut self, text: &str) {
        if !self.notes.iter().any(|it| it == text) {
            self.notes.push(text.to_owned());
        }
    }

    /// Around a change of groups, this keeps the gap in the machine's traffic short.
    fn sample_machine(&mut self) {
        let machines = self
            .claims
            .iter_mut()
            .filter(|it| it.scope.kind().is_none());
        machines.for_each(|claim| claim.sample(&self.resctrl));
    }

    fn rmids(&self) -> usize {
        self.claims.iter().map(Claim::rmids).sum()
    }

    fn is_asked(&self) -> bool {
        self.plea.is_none() && is_locked(&self.resctrl.root.join("info"))
    }

    fn unused_rmids(&self) -> usize {
        let groups = all_groups(&self.resctrl);
        self.resctrl.rmids.saturating_sub(groups.len())
    }

    /// Mends the claims that have drifted, and serves those that wait, the least served first.
    fn arrange(&mut self) {
        let waiting = || self.claims.iter().filter(|it| it.state == State::Waiting);
        group::reclaim(&self.resctrl, |name| {
            waiting().any(|it| it.scope.name == name)
        });
        self.scarcity = None;
        let mut unsettled: Vec<usize> = (0..self.claims.len()).collect();
        unsettled.sort_by_key(|&at| {
            let claim = &self.claims[at];
            (claim.state != State::Watched, claim.served, claim.since)
        });
        for _ in 0..MOST_PASSES {
            // Members are listed before the survey, so that it knows where each of them is.
            let jobs = unsettled
                .drain(..)
                .filter_map(|at| Some((at, self.prepare(at)?)));
            let jobs: Vec<_> = jobs.collect();
            if jobs.is_empty() {
                break;
            }
            let resctrl = self.resctrl.clone();
            let mut placement = Placement {
                survey: Survey::take(&resctrl, self.kinds()),
                resctrl: &resctrl,
            };
            for (at, missing) in jobs {
                if self.place(at, &missing, &mut placement) {
                    unsettled.push(at);
                }
            }
        }
        self.plead();
    }

    fn kinds(&self) -> &'static [Kind] {
        let has_cpus = self
            .claims
            .iter()
            .any(|it| it.scope.kind() == Some(Kind::Cpus));
        match has_cpus || cfg!(target_arch = "aarch64") {
            true => &[Kind::Tasks, Kind::Cpus],
            false => &[Kind::Tasks],
        }
    }

    /// Does what needs no survey. Returns the members that are still to be placed, if any.
    fn prepare(&mut self, at: usize) -> Option<Members> {
        let claim = &mut self.claims[at];
        let kind = claim.scope.kind()?;
        match claim.drift() {
            Drift::None => return None,
            Drift::Ended => {
                claim.end(&self.resctrl);
                return None;
            }
            Drift::Members { missing, .. } if claim.state == State::Waiting => {
                return Some(missing);
            }
            Drift::Members { missing, strays } => {
                let mut parts = claim.parts.iter().zip(&strays);
                if parts.all(|(part, strays)| evict(kind, strays, &part.group).is_ok()) {
                    return Some(missing).filter(|it| !it.is_empty());
                }
            }
            Drift::Lost => {}
        }
        claim.leave(Gap::Overlap);
        self.prepare(at)
    }

    /// Returns whether the claim is worth another look.
    fn place(&mut self, at: usize, missing: &Members, placement: &mut Placement<'_>) -> bool {
        let was_watched = self.claims[at].state == State::Watched;
        let result = match was_watched {
            true => self.mend(at, missing, placement),
            false => self.serve(at, missing, placement),
        };
        let (Err(obstacle), claim) = (result, &mut self.claims[at]) else {
            return true;
        };
        let gap = obstacle.gap;
        if was_watched
            && gap == Gap::Overlap
            && !claim.borrows()
            && claim.contested.get_or_insert_with(Instant::now).elapsed() < HANDOVER
        {
            return false;
        }
        // Parts are kept while the rest is awaited, but not for ever: there may never be enough.
        let is_hopeless = !claim.parts.is_empty()
            && claim.since.elapsed() > 2 * PATIENCE
            && self.progressed.elapsed() > 2 * PATIENCE;
        if was_watched || !obstacle.is_scarcity() || is_hopeless {
            claim.leave(gap);
        }
        if obstacle.is_scarcity() {
            claim.wait(Lapse { gap, why: None });
            if !was_watched {
                self.scarcity.get_or_insert(obstacle);
            }
        } else {
            let why = obstacle.why.map(Arc::new);
            claim.wait(Lapse { gap, why });
        }
        was_watched
    }

    /// Adds to the groups that the claim has. If others are needed, it has to start again.
    fn mend(
        &mut self,
        at: usize,
        missing: &Members,
        placement: &mut Placement<'_>,
    ) -> Result<(), Obstacle> {
        let claim = &mut self.claims[at];
        let kind = claim.scope.kind().unwrap_or(Kind::Tasks);
        for wish in placement.plan(&mut claim.scope, missing)? {
            if !claim.parts.iter().any(|it| it.group.path == wish.group) {
                let gap = if wish.is_own {
                    Gap::Waiting
                } else {
                    Gap::Overlap
                };
                return Err(Obstacle { gap, why: None });
            }
            placement.fill(kind, &wish)?;
        }
        Ok(())
    }

    fn serve(
        &mut self,
        at: usize,
        members: &Members,
        placement: &mut Placement<'_>,
    ) -> Result<(), Obstacle> {
        let wishes = placement.plan(&mut self.claims[at].scope, members)?;
        let is_wished = |path: &std::path::Path| wishes.iter().any(|it| it.group == path);
        let parts = &mut self.claims[at].parts;
        for part in parts.extract_if(.., |part| !is_wished(&part.group.path)) {
            part.group.leave();
        }
        for wish in &wishes {
            let claim = &self.claims[at];
            if claim.parts.iter().any(|it| it.group.path == wish.group) {
                continue;
            }
            let exists = wish.group.is_dir();
            // Two monitors that take turns must both let go of a group that they share.
            let is_spent =
                || claim.has_had_a_turn && is_ours(&wish.group) && group::age(&wish.group) >= TURN;
            match &self.scarcity {
                Some(scarcity) if !exists || is_spent() => {
                    return Err(Obstacle {
                        gap: scarcity.gap,
                        why: None,
                    });
                }
                _ if !exists && self.rmids() > 0 && self.is_asked() && self.unused_rmids() < 2 => {
                    return Err(Obstacle::NOT_ITS_TURN);
                }
                _ => placement.obtain(&mut self.claims[at], wish)?,
            }
            if !exists {
                self.progressed = Instant::now();
            }
        }
        let kind = self.claims[at].scope.kind().unwrap_or(Kind::Tasks);
        for wish in &wishes {
            placement.fill(kind, wish)?;
        }
        self.claims[at].watch(&self.resctrl);
        if kind == Kind::Cpus && placement.survey.has_moved(Kind::Tasks) {
            self.note(CPUS_MISS_TASKS);
        }
        Ok(())
    }

    fn plead(&mut self) {
        let Some(scarcity) = self.scarcity.clone() else {
            self.plea = None;
            return;
        };
        if self.rmids() > 0 {
            self.plea = None;
            return self.note(TAKING_TURNS);
        }
        if self.plea.is_none() {
            self.plea = Lock::shared(&self.resctrl.root.join("info"), MOMENT).ok();
        }
        if let Some(why) = scarcity.why
            && self.progressed.elapsed() > 2 * PATIENCE
            && !self
                .notes
                .iter()
                .any(|it| it.ends_with(&why.fix.to_string()))
        {
            self.note(&why.to_string());
        }
    }

    /// Frees an RMID for each claim that waits, from those that have had theirs the longest.
    fn rotate(&mut self) {
        let waits = |claim: &&Claim| claim.lapse().is_some_and(|it| it.why.is_none());
        let mut wanted = match &self.scarcity {
            None => 0,
            // Those that were freed last time are on their way, unless their lines never leave.
            Some(it) if it.gap == Gap::Draining && self.progressed.elapsed() < PATIENCE => 0,
            Some(_) if self.progressed.elapsed() < TURN => 0,
            Some(_) => self.claims.iter().filter(waits).count(),
        };
        let is_asked = self.rmids() > 1 && self.is_asked() && self.unused_rmids() == 0;
        wanted = wanted.max(is_asked.into());
        let mut holders: Vec<_> = self.claims.iter_mut().collect();
        holders.retain(|it| it.state == State::Watched && it.rmids() > 0);
        holders.retain(|it| is_asked || it.since.elapsed() >= TURN);
        holders.sort_by_key(|it| it.since);
        for claim in holders.into_iter().take(wanted) {
            claim.sample(&self.resctrl);
            claim.leave(Gap::Waiting);
            (claim.has_had_a_turn, self.progressed) = (true, Instant::now());
        }
    }
}

impl Drop for Scheduler {
    fn drop(&mut self) {
        self.retain(|_| false);
    }
}
