//! One scope, the groups that it has at the moment, and what they have measured.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::counter::{Counter, open_all};
use super::group::{self, Group, name_of};
use super::reading::{CacheUsage, Lapse, Layout, Tally};
use super::survey::census;
use super::{Gap, Members, Resctrl, Scope};

/// A convention: how long it really takes to load every line anew depends on the program.
const WARM_UP: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Waiting,
    Watched,
    Ended,
}

/// A monitor group lies under one control group, so a scope has a part for each that it is in.
#[derive(Debug)]
pub struct Part {
    pub group: Group,
    counters: Vec<Counter>,
}

#[derive(Debug)]
pub struct Claim {
    pub scope: Scope,
    pub state: State,
    /// When the state began.
    pub since: Instant,
    /// How long its past turns have lasted. Turns vary, since RMIDs drain at their own pace.
    pub served: Duration,
    /// While it waits, those that it has gathered so far.
    pub parts: Vec<Part>,
    /// It gave its groups up so that others could have a turn.
    pub has_had_a_turn: bool,
    /// Since when a new member has been in another monitor's group.
    pub contested: Option<Instant>,
    /// `None` if it has been warm from the start.
    warm_at: Option<Instant>,
    /// The time up to which `usage` has been kept. `None` before the first try for a group.
    accounted: Option<Instant>,
    /// For the whole machine, the groups that its sums were last made of.
    census: Vec<u64>,
    usage: CacheUsage,
    values: Vec<Result<u64, Gap>>,
}

/// How a claim's groups differ from its scope.
pub enum Drift {
    None,
    Ended,
    /// Its groups cannot be put right: they are gone, or are someone else's and have changed.
    Lost,
    Members {
        missing: Members,
        /// For each part, those that do not belong in it.
        strays: Vec<Members>,
    },
}

impl Part {
    pub fn new(group: Group) -> Self {
        Self {
            group,
            counters: Vec::new(),
        }
    }
}

impl Claim {
    pub fn new(scope: Scope, layout: Arc<Layout>) -> Self {
        let counters = layout.events.len() * layout.domains.len();
        Self {
            scope,
            state: State::Waiting,
            since: Instant::now(),
            served: Duration::ZERO,
            parts: Vec::new(),
            has_had_a_turn: false,
            contested: None,
            warm_at: None,
            accounted: None,
            census: Vec::new(),
            usage: CacheUsage {
                tallies: vec![Tally::default(); counters],
                layout,
                ..CacheUsage::default()
            },
            values: Vec::new(),
        }
    }

    /// Whether the group has this scope's name. Any other is only read, while it happens to fit.
    pub fn owns(&self, part: &Part) -> bool {
        name_of(&part.group.path) == self.scope.name
    }

    pub fn borrows(&self) -> bool {
        self.parts.iter().any(|part| !self.owns(part))
    }

    pub fn rmids(&self) -> usize {
        self.parts.iter().filter(|it| it.group.is_held()).count()
    }

    pub fn lapse(&self) -> Option<&Lapse> {
        let is_waiting = self.state == State::Waiting;
        self.usage.lapse.as_ref().filter(|_| is_waiting)
    }

    /// Expects resctrl's lock, of either kind.
    pub fn drift(&mut self) -> Drift {
        let (Some(kind), false) = (self.scope.kind(), self.state == State::Ended) else {
            return Drift::None;
        };
        // A borrowed group's holder may put children out before they are seen in it.
        if self.state == State::Waiting || self.borrows() {
            self.scope.find_children();
        }
        let mut wanted = self.scope.members();
        let (mut tagged, mut strays) = (Members::new(), Vec::new());
        for part in self.parts.iter().filter(|_| self.state == State::Watched) {
            let Ok(members) = group::members(&part.group.path, kind) else {
                return Drift::Lost;
            };
            let is_own = self.owns(part);
            let mut strangers = self.scope.strangers(&members, &wanted);
            if !is_own && !strangers.is_empty() {
                return Drift::Lost;
            } else if self.scope.adopt(&strangers) {
                strangers.clear();
            }
            tagged.extend(members);
            strays.push(strangers);
        }
        if self.scope.has_ended(&wanted) && self.scope.has_ended(&tagged) {
            return Drift::Ended;
        }
        wanted.retain(|it| !tagged.contains(it) && self.scope.exists(*it));
        match self.state {
            State::Watched if wanted.is_empty() && strays.iter().all(Members::is_empty) => {
                self.contested = None;
                Drift::None
            }
            _ => Drift::Members {
                missing: wanted,
                strays,
            },
        }
    }

    /// Starts to measure with the parts that it has.
    pub fn watch(&mut self, resctrl: &Resctrl) {
        let is_first_try = self.accounted.is_none();
        let is_machine = self.scope.kind().is_none();
        if is_machine {
            // Each control group's counters include those of its monitor groups.
            self.census = census(resctrl);
            let controls = resctrl.controls().into_iter();
            self.parts = controls.flat_map(Group::join).map(Part::new).collect();
        }
        let Layout { events, domains } = &*self.usage.layout;
        for part in &mut self.parts {
            part.counters = open_all(&part.group.path, events, domains);
            part.counters.iter_mut().for_each(Counter::start);
        }
        let now = Instant::now();
        self.account(now);
        let age = self.parts.iter().map(|it| group::age(&it.group.path)).min();
        let is_warm = is_machine || std::mem::take(&mut self.scope.is_new);
        self.warm_at = (!is_warm).then(|| now + WARM_UP.saturating_sub(age.unwrap_or_default()));
        (self.state, self.since) = (State::Watched, now);
        if is_first_try {
            self.usage.lapse = None;
        }
    }

    /// Goes on waiting, in its place in the queue.
    pub fn wait(&mut self, lapse: Lapse) {
        self.accounted.get_or_insert_with(Instant::now);
        self.usage.lapse = Some(lapse);
    }

    /// Gives up its groups, under resctrl's exclusive lock, and joins the queue.
    /// What they have counted since the last sample is dropped.
    pub fn leave(&mut self, gap: Gap) {
        self.parts.drain(..).for_each(|part| part.group.leave());
        if self.state == State::Watched {
            self.served += self.since.elapsed();
        }
        (self.since, self.contested) = (Instant::now(), None);
        self.state = State::Waiting;
        self.wait(Lapse { gap, why: None });
    }

    pub fn end(&mut self, resctrl: &Resctrl) {
        self.sample(resctrl);
        self.leave(Gap::Ended);
        self.state = State::Ended;
    }

    /// Returns the nanoseconds that it added.
    #[inline]
    fn account(&mut self, now: Instant) -> u64 {
        let before = self.accounted.replace(now);
        let nanoseconds = before.map_or(0, |it| (now - it).as_nanos().max(1) as u64);
        self.usage.span += nanoseconds;
        nanoseconds
    }

    /// Brings the tallies up to now.
    pub fn sample(&mut self, resctrl: &Resctrl) {
        if self.state == State::Ended {
            return;
        }
        let now = Instant::now();
        let nanoseconds = self.account(now);
        let (State::Watched, Some((first, rest))) = (self.state, self.parts.split_first_mut())
        else {
            return;
        };
        self.values.clear();
        self.values
            .extend(first.counters.iter_mut().map(Counter::advance));
        for part in rest {
            for (sum, counter) in self.values.iter_mut().zip(&mut part.counters) {
                let value = counter.advance();
                *sum = sum.and_then(|sum| Ok(sum.saturating_add(value?)));
            }
        }
        // A group that is removed takes its past traffic out of the machine's sum.
        let has_changed = self.scope.kind().is_none() && census(resctrl) != self.census;
        let is_warm = self.warm_at.is_none_or(|at| now >= at);
        let Layout { events, domains } = &*self.usage.layout;
        let tallies = self.usage.tallies.chunks_mut(domains.len());
        for ((event, tallies), values) in events
            .iter()
            .zip(tallies)
            .zip(self.values.chunks(domains.len()))
        {
            for (tally, value) in tallies.iter_mut().zip(values) {
                match event.is_level() {
                    true => tally.set_level(*value, nanoseconds, is_warm),
                    false if has_changed => tally.add_traffic(Err(Gap::Reset), nanoseconds),
                    false => tally.add_traffic(*value, nanoseconds),
                }
            }
        }
        if has_changed {
            let accounted = self.accounted.take();
            self.watch(resctrl);
            self.accounted = accounted;
        }
    }

    /// Hands over what was measured since the last call.
    pub fn take_usage(&mut self, resctrl: &Resctrl, into: &mut CacheUsage) {
        self.sample(resctrl);
        if !Arc::ptr_eq(&into.layout, &self.usage.layout) {
            into.layout = Arc::clone(&self.usage.layout);
        }
        into.tallies.clone_from(&self.usage.tallies);
        into.span = std::mem::take(&mut self.usage.span);
        into.lapse = match self.state {
            State::Watched => self.usage.lapse.take(),
            _ => self.usage.lapse.clone(),
        };
        self.usage.tallies.fill(Tally::default());
    }
}
