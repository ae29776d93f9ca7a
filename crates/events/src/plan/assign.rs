//! Whether some events fit a core at once, and on which counters. This is a bipartite matching.

use super::demand::{Demand, Extra, Leader};
use crate::cpu::{FIRST_FIXED, GENERAL};

/// More than any core has counters.
const MOST: usize = 64;

/// The events that compete for one core.
#[derive(Clone, Debug, Default)]
pub struct Contest {
    pub demands: Vec<Demand>,
    /// What holds a counter at all times: the watchdog, and pinned events.
    pub residents: Vec<Demand>,
    /// What each of [`Leader::ALL`] asks, where it has to be added.
    pub leaders: [Demand; 2],
}

/// The counter of each member, and of each leader that had to be added.
pub struct Assignment {
    pub members: Vec<u8>,
    pub added: Vec<(Leader, u8)>,
}

impl Contest {
    fn missing_leaders(&self, members: &[usize]) -> impl Iterator<Item = Leader> + use<> {
        let (mut needed, mut present) = ([false; 2], [false; 2]);
        for demand in members.iter().map(|member| &self.demands[*member]) {
            demand
                .needs
                .into_iter()
                .for_each(|it| needed[it as usize] = true);
            demand
                .leads
                .into_iter()
                .for_each(|it| present[it as usize] = true);
        }
        let leaders = Leader::ALL.into_iter();
        leaders.filter(move |it| needed[*it as usize] && !present[*it as usize])
    }

    /// The residents, then the members, then the leaders that they lack.
    pub fn everyone(&self, members: &[usize]) -> Vec<&Demand> {
        let mut all = Vec::with_capacity(self.residents.len() + members.len() + 2);
        all.extend(&self.residents);
        all.extend(members.iter().map(|member| &self.demands[*member]));
        all.extend(
            self.missing_leaders(members)
                .map(|it| &self.leaders[it as usize]),
        );
        all
    }

    pub fn fits(&self, members: &[usize]) -> bool {
        self.place(members).is_some()
    }

    pub fn assign(&self, members: &[usize]) -> Option<Assignment> {
        let placed = self.place(members)?;
        let (own, rest) = placed[self.residents.len()..].split_at(members.len());
        Some(Assignment {
            members: own.to_vec(),
            added: self.missing_leaders(members).zip(rest.to_vec()).collect(),
        })
    }

    fn place(&self, members: &[usize]) -> Option<[u8; MOST]> {
        let all = self.everyone(members);
        if all.len() > MOST || !registers_suffice(&all) {
            return None;
        }
        let given = &all[..self.residents.len() + members.len()];
        let loner = given.iter().position(|demand| demand.runs_alone);
        let mut matching = Matching::default();
        for (index, demand) in all.iter().enumerate() {
            // A leader serves the event that runs alone, and so is no company to it.
            let is_spared =
                demand.leads.is_some() && loner.is_some_and(|it| all[it].needs == demand.leads);
            let is_barred = loner.is_some_and(|it| it != index) && !is_spared;
            matching.wanted[index] = demand.counters & if is_barred { !GENERAL } else { u64::MAX };
        }
        matching.complete(&all).then_some(matching.counter_of)
    }
}

/// Two values' choices of registers are nested or apart, so counting settles it.
pub fn registers_suffice(all: &[&Demand]) -> bool {
    let mut extras: Vec<Extra> = Vec::new();
    for extra in all.iter().filter_map(|demand| demand.extra) {
        let shares = |it: &&mut Extra| {
            it.value == extra.value && (it.is_within(&extra) || extra.is_within(it))
        };
        match extras.iter_mut().find(shares) {
            Some(known) if extra.is_within(known) => *known = extra,
            Some(_) => {}
            None => extras.push(extra),
        }
    }
    let rivals = |extra: &Extra| extras.iter().filter(|it| it.is_within(extra)).count();
    extras.iter().all(|extra| rivals(extra) <= extra.choices())
}

struct Matching {
    wanted: [u64; MOST],
    counter_of: [u8; MOST],
    holder_of: [u8; MOST],
    taken: u64,
}

impl Default for Matching {
    fn default() -> Self {
        Self {
            wanted: [0; MOST],
            counter_of: [0; MOST],
            holder_of: [0; MOST],
            taken: 0,
        }
    }
}

pub fn bits(mut mask: u64) -> impl Iterator<Item = u8> {
    std::iter::from_fn(move || {
        let lowest = (mask != 0).then_some(mask.trailing_zeros() as u8);
        mask &= mask.wrapping_sub(1);
        lowest
    })
}

impl Matching {
    /// Only AMD has pairs, and its other events can use any counter, so pairs go first and stay.
    fn complete(&mut self, all: &[&Demand]) -> bool {
        let mut paired = 0;
        let (pairs, singles) = (all.iter().enumerate(), all.iter().enumerate());
        for (index, _) in pairs.filter(|it| it.1.is_pair) {
            let Some(counter) = bits(self.wanted[index] & !paired).next() else {
                return false;
            };
            self.counter_of[index] = counter;
            paired |= 0b11 << counter;
        }
        let mut singles = singles.filter(|it| !it.1.is_pair);
        singles.all(|(index, _)| self.seat(index, &mut paired.clone()))
    }

    /// Gives it a free counter, a fixed one if it can, or else moves another event.
    fn seat(&mut self, index: usize, tried: &mut u64) -> bool {
        let open = self.wanted[index] & !*tried;
        *tried |= open;
        let free = open & !self.taken;
        let fixed = free >> FIRST_FIXED << FIRST_FIXED;
        let counter = bits(fixed).chain(bits(free)).next().or_else(|| {
            bits(open).find(|counter| self.seat(self.holder_of[*counter as usize].into(), tried))
        });
        let Some(counter) = counter else { return false };
        self.taken |= 1 << counter;
        self.holder_of[counter as usize] = index as u8;
        self.counter_of[index] = counter;
        true
    }
}
