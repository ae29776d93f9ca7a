//! Plans the events of one kind of core.

use super::assign::Contest;
use super::demand::{Demand, Extra, IBS, Leader, Rules, SLOTS_CONTROL};
use super::partition::partition;
use super::{Counter, Item, Member, Plan, PlannedGroup, Refusal, Setting, conflict, ratios};
use crate::cpu::{GENERAL, Pebs, Vendor};
use crate::{Event, Modifiers, Precision};

const WATCHDOG: &str = "the NMI watchdog (sudo sysctl kernel.nmi_watchdog=0 frees it)";
const STRANGER: &str = "something else, such as a hypervisor or another profiler,";

pub struct CorePlanner<'a> {
    rules: Rules<'a>,
    setting: Setting,
    items: Vec<&'a Item<'a>>,
    contest: Contest,
    /// The names of the contest's residents.
    holders: Vec<String>,
    plan: &'a mut Plan,
}

impl<'a> CorePlanner<'a> {
    pub fn run(rules: Rules<'a>, setting: Setting, items: Vec<&'a Item<'a>>, plan: &'a mut Plan) {
        let mut this = Self {
            rules,
            setting,
            items,
            contest: Contest::default(),
            holders: Vec::new(),
            plan,
        };
        this.contest = Contest {
            demands: this.items.iter().map(|it| this.loosest(it)).collect(),
            residents: Vec::from_iter(setting.watchdog.then(|| rules.watchdog())),
            leaders: Leader::ALL.map(|leader| rules.leader(leader)),
        };
        this.holders
            .extend(setting.watchdog.then(|| WATCHDOG.into()));
        if setting.taken > 0 {
            let any = Demand {
                counters: rules.design.counters & GENERAL,
                ..Demand::default()
            };
            let residents = &mut this.contest.residents;
            residents.extend(std::iter::repeat_n(any, setting.taken as usize));
            this.holders.push(STRANGER.into());
        }
        this.place_all();
    }

    fn refuse(&mut self, member: usize, reason: String) {
        let group = self.items[member].group;
        self.plan.refusals.push(Refusal { group, reason });
    }

    fn demand(&self, event: &Event, precision: u8) -> Demand {
        let encoding = event.encoding().unwrap_or_default();
        let mut demand = self.rules.demand(encoding, precision);
        let is_excused = |it: &Leader| *it == Leader::LoadsAux && !self.setting.data_sources;
        demand.needs = demand.needs.filter(|it| !is_excused(it));
        if demand.needs.or(demand.leads) == Some(Leader::Slots) {
            let given = event.modifiers;
            let is_counted = |level: bool| u64::from(level || !given.selects_levels());
            demand.extra = Some(Extra {
                registers: [SLOTS_CONTROL; 2],
                value: is_counted(given.user) | is_counted(given.kernel) << 1,
            });
        }
        demand
    }

    /// The most that `P` may come to. AMD's IBS cannot share a group with counters.
    fn highest(&self, item: &Item<'_>) -> u8 {
        let has_company = || {
            self.items
                .iter()
                .filter(|it| it.group == item.group)
                .count()
                > 1
        };
        match self.rules.design.vendor == Vendor::Amd && has_company() {
            true => 0,
            false => self.rules.highest_precision(item.event),
        }
    }

    /// With `P`, whatever any precision allows.
    fn loosest(&self, item: &Item<'_>) -> Demand {
        self.at_least(item, 0)
    }

    /// With `P`, whatever any precision from `least` on allows.
    fn at_least(&self, item: &Item<'_>, least: u8) -> Demand {
        let event = item.event;
        if !event.modifiers.max_precision {
            return self.demand(event, event.modifiers.precision);
        }
        let highest = self.highest(item);
        let mut demand = self.demand(event, highest);
        if demand.counters != IBS {
            (least..highest)
                .for_each(|lower| demand.counters |= self.demand(event, lower).counters);
        }
        demand
    }

    fn place_all(&mut self) {
        let all: Vec<_> = (0..self.items.len()).collect();
        let is_same_group = |a: &usize, b: &usize| self.items[*a].group == self.items[*b].group;
        let mut given: Vec<_> = all.chunk_by(is_same_group).map(<[_]>::to_vec).collect();
        self.place_ibs(&mut given);
        given.sort_by_key(|members| !self.items[members[0]].leader.pinned);
        let mut bundles = Vec::new();
        for members in given {
            let leader = self.items[members[0]].leader;
            let name = &self.items[members[0]].event.name;
            let (is_pinned, is_exclusive) = (leader.pinned, leader.exclusive);
            let reason = match is_pinned {
                true => format!("{name} is pinned, so its group holds its counters throughout"),
                false => format!("{name} is exclusive, so its group runs alone"),
            };
            let parts = self.bundle(members);
            if !is_pinned && !is_exclusive {
                bundles.extend(parts);
                continue;
            }
            for group in partition(&self.contest, parts).groups {
                self.emit(group.clone(), None);
                if is_pinned && self.contest.fits(&group) {
                    let held = self.contest.everyone(&group).into_iter().copied().collect();
                    self.contest.residents = held;
                    self.holders
                        .push(format!("pinned {}", self.items[group[0]].event.name));
                }
            }
            self.plan.reasons.push(reason);
        }
        let everything: Vec<_> = bundles.concat();
        let is_crowded = !everything.is_empty() && !self.contest.fits(&everything);
        let crowding = is_crowded.then(|| self.conflict_in(&everything));
        self.plan.reasons.extend(crowding.clone());
        let bundles = self.tie_ratios(bundles);
        let partition = partition(&self.contest, bundles);
        self.plan.is_fewest &= partition.is_fewest;
        for group in partition.groups {
            self.emit(group, crowding.clone());
        }
    }

    /// Takes the events that go to AMD's IBS out of their groups. They run beside the counters.
    fn place_ibs(&mut self, given: &mut Vec<Vec<usize>>) {
        let (mut sampled, has_others) = (Vec::new(), self.items.len() > 1);
        for members in given.iter_mut() {
            let has_company = members.len() > 1;
            let own = members.extract_if(.., |it| self.contest.demands[*it].counters == IBS);
            for member in Vec::from_iter(own) {
                let Item { event, is_weak, .. } = self.items[member];
                let reason = format!(
                    "{} needs AMD's IBS, which cannot share a group, though it runs beside the counters",
                    event.name
                );
                if has_company && !is_weak {
                    self.refuse(member, reason.clone());
                }
                self.plan.reasons.extend(has_others.then_some(reason));
                sampled.push(member);
            }
        }
        given.retain(|members| !members.is_empty());
        let crowding = (sampled.len() > 1).then(|| self.conflict_in(&sampled));
        self.plan.reasons.extend(crowding.clone());
        for member in sampled {
            self.emit(vec![member], crowding.clone());
        }
    }

    fn conflict_in(&self, members: &[usize]) -> String {
        let names: Vec<_> = self.items.iter().map(|it| it.event.name.as_str()).collect();
        let set = conflict::smallest(&self.contest, members);
        let mut text = conflict::explain(&self.contest, &set, &names, &self.holders);
        let is_narrowed = |member: &usize| {
            let plain = self.demand(self.items[*member].event, 0).counters;
            plain & !self.contest.demands[*member].counters != 0
        };
        let mut relaxed = self.contest.clone();
        for member in &set {
            relaxed.demands[*member] = self.demand(self.items[*member].event, 0);
        }
        let has_pebs = self.rules.design.vendor == Vendor::Intel;
        if has_pebs && set.iter().any(is_narrowed) && relaxed.fits(&set) {
            text += "; precise sampling (PEBS) sets that limit, so they fit with fewer 'p's";
        }
        text
    }

    /// The members as one bundle if they fit, and otherwise each that fits by itself.
    fn bundle(&mut self, mut members: Vec<usize>) -> Vec<Vec<usize>> {
        for member in members.clone() {
            if !self.contest.fits(&[member]) {
                members.retain(|it| *it != member);
                self.refuse(member, self.why_never(member));
                self.emit(vec![member], None);
            }
        }
        if members.is_empty() || self.contest.fits(&members) {
            return Vec::from_iter(Some(members).filter(|it| !it.is_empty()));
        }
        let reason = self.conflict_in(&members);
        if !self.items[members[0]].is_weak {
            self.refuse(members[0], reason.clone());
        }
        self.plan.reasons.push(reason);
        members.into_iter().map(|member| vec![member]).collect()
    }

    fn why_never(&self, member: usize) -> String {
        let event = self.items[member].event;
        let (name, cpu, design) = (&event.name, self.rules.core.title(), self.rules.design);
        let has_counter = |precision: &u8| self.demand(event, *precision).counters != 0;
        if self.contest.demands[member].counters != 0 {
            return self.conflict_in(&[member]);
        }
        match (0..event.modifiers.precision).rev().find(has_counter) {
            None => format!("{name} needs a counter that {cpu} does not have"),
            Some(0) if design.vendor == Vendor::Amd => {
                format!(
                    "{name} cannot be precise on {cpu}, whose IBS samples only cycles and operations"
                )
            }
            Some(0) if design.pebs == Pebs::Absent => {
                format!("{name} cannot be precise on {cpu}, where Linux turns PEBS off for errata")
            }
            Some(0) => format!("{name} cannot be precise on {cpu}; drop the 'p'"),
            Some(most) => format!("{name} is at most ':{}' on {cpu}", "p".repeat(most.into())),
        }
    }

    /// Joins the bundles that hold the two sides of a ratio, where the result fits.
    fn tie_ratios(&self, mut bundles: Vec<Vec<usize>>) -> Vec<Vec<usize>> {
        let demands = &self.contest.demands;
        let all = || 0..demands.len();
        let led = all().filter_map(|follower| {
            let leader = Some(demands[follower].needs?);
            Some([all().find(|it| demands[*it].leads == leader)?, follower])
        });
        let events: Vec<_> = self.items.iter().map(|item| item.event).collect();
        for pair in led.chain(ratios::pairs(&events)) {
            let holder = |member| bundles.iter().position(|it| it.contains(&member));
            if let [Some(first), Some(second)] = pair.map(holder)
                && first != second
                && self
                    .contest
                    .fits(&[&bundles[first][..], &bundles[second]].concat())
            {
                let joining = std::mem::take(&mut bundles[second]);
                bundles[first].extend(joining);
            }
        }
        bundles.retain(|bundle| !bundle.is_empty());
        bundles
    }

    /// Gives each event with `P`, in order, the highest precision that leaves the group fitting.
    fn settle_precision(&mut self, group: &[usize]) -> Vec<u8> {
        // First each gets some precision, so that one's `ppp` cannot take another's only counter.
        for &member in group {
            let precise = self.at_least(self.items[member], 1);
            let loosest = std::mem::replace(&mut self.contest.demands[member], precise);
            if !self.contest.fits(group) {
                self.contest.demands[member] = loosest;
            }
        }
        let settle = |member: &usize| {
            let event = self.items[*member].event;
            if !event.modifiers.max_precision {
                return event.modifiers.precision;
            }
            let fitting = (0..=self.highest(self.items[*member]))
                .rev()
                .find(|precision| {
                    self.contest.demands[*member] = self.demand(event, *precision);
                    self.contest.fits(group)
                });
            fitting.unwrap_or(0)
        };
        group.iter().map(settle).collect()
    }

    fn emit(&mut self, mut group: Vec<usize>, crowding: Option<String>) {
        group.sort_unstable();
        let precisions = self.settle_precision(&group);
        let demands = &self.contest.demands;
        let assignment = self.contest.assign(&group);
        let mut members = Vec::new();
        for (leader, counter) in assignment.iter().flat_map(|it| it.added.clone()) {
            let follower = group.iter().find(|it| demands[**it].needs == Some(leader));
            let follower = self.items[*follower.unwrap_or(&group[0])].event;
            members.extend(self.leader_for(leader, follower).map(|event| {
                let member = Member {
                    event,
                    origin: None,
                    counter: Some(Counter(counter)),
                    precision: 0,
                    caution: None,
                };
                (leader as usize, member)
            }));
        }
        for (position, index) in group.iter().enumerate() {
            let is_needed =
                |it: &Leader| group.iter().any(|other| demands[*other].needs == Some(*it));
            let rank = demands[*index].leads.filter(is_needed);
            let member = Member {
                counter: assignment.as_ref().map(|it| Counter(it.members[position])),
                precision: precisions[position],
                caution: self.caution(self.items[*index].event, precisions[position]),
                ..Member::of(self.items[*index])
            };
            members.push((rank.map_or(usize::MAX, |it| it as usize), member));
        }
        members.sort_by_key(|(rank, _)| *rank);
        members[0].1.event.only_leads = members[0].0 != usize::MAX;
        self.plan.groups.push(PlannedGroup {
            pmu: Some(self.rules.core.pmu.name.clone()),
            members: members.into_iter().map(|(_, member)| member).collect(),
            crowding,
        });
    }

    fn caution(&self, event: &Event, precision: u8) -> Option<String> {
        let (name, cpu) = (&event.name, self.rules.core.title());
        match precision {
            0 if event.precision == Precision::Required => Some(format!(
                "{name} is made for precise sampling, and its count means little without ':p'"
            )),
            1.. if self.rules.design.vendor == Vendor::Arm => Some(format!(
                "{name} is sampled without precision: Arm's counters have no such mode"
            )),
            1.. if self.rules.design.vendor == Vendor::Intel
                && self.rules.highest_precision(event) == 0
                && self.demand(event, precision).counters != 0 =>
            {
                Some(format!(
                    "{name} is not among the precise events of {cpu}, so it may open and yield no samples; drop the 'p'"
                ))
            }
            _ => None,
        }
    }

    /// It counts at the privilege levels of the event that needs it.
    fn leader_for(&self, leader: Leader, follower: &Event) -> Option<Event> {
        let core = self.rules.core;
        let given = follower.modifiers;
        let levels = [
            (given.user, 'u'),
            (given.kernel, 'k'),
            (given.hypervisor, 'h'),
        ];
        let levels: String = levels.iter().filter(|it| it.0).map(|it| it.1).collect();
        let name = match (core.pmu.is_hybrid(), leader.name()) {
            (true, name) => format!("{}/{name}/{levels}", core.pmu.name),
            (false, name) if levels.is_empty() => name.to_owned(),
            (false, name) => format!("{name}:{levels}"),
        };
        let mut event = core.raw_event(&name, [leader.config(), 0]).ok()?;
        event.modifiers = Modifiers {
            precision: 0,
            max_precision: false,
            ..follower.modifiers
        };
        event.only_leads = true;
        Some(event)
    }
}
