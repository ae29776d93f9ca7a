//! The fewest groups that hold some bundles of events.
//!
//! That is bin packing. First fit gives an answer, and a search then tries for one group fewer
//! until it reaches what counting proves to be the least.

use super::assign::Contest;
use super::demand::Demand;

/// Tries of a bundle in a group, after which the best so far stands. They take a few milliseconds.
const MOST_TRIES: u32 = 12_000;
/// Real limits are nested or apart, and have far fewer unions than this.
const MOST_UNIONS: usize = 256;

pub struct Partition {
    pub groups: Vec<Vec<usize>>,
    /// `false` if the search gave up before it could rule out fewer.
    pub is_fewest: bool,
}

/// Each bundle must fit by itself.
pub fn partition(contest: &Contest, mut bundles: Vec<Vec<usize>>) -> Partition {
    let everything = bundles.concat();
    if contest.fits(&everything) {
        return Partition {
            groups: Vec::from_iter(Some(everything).filter(|it| !it.is_empty())),
            is_fewest: true,
        };
    }
    // The hardest first, and like ones side by side.
    bundles.sort_by_cached_key(|bundle| {
        let demands = || bundle.iter().map(|member| &contest.demands[*member]);
        let share = |it: &Demand| match it.runs_alone {
            true => 10_000,
            false => {
                (1000 << u32::from(it.is_pair)) / it.counters.count_ones().max(1)
                    + 500 * u32::from(it.extra.is_some())
            }
        };
        let weight: u32 = demands().map(share).sum();
        let kinds = demands().map(|it| (it.counters, it.extra.map(|it| it.value)));
        (std::cmp::Reverse(weight), kinds.collect::<Vec<_>>())
    });
    let mut search = Search {
        contest,
        bundles: &bundles,
        groups: Vec::new(),
        tries_left: MOST_TRIES,
    };
    let mut groups = search.first_fit();
    let least = least_groups(contest, &everything);
    while groups.len() > least && search.place(0, 0, groups.len() - 1) {
        groups = std::mem::take(&mut search.groups);
    }
    let is_fewest = groups.len() <= least || search.tries_left > 0;
    Partition { groups, is_fewest }
}

/// The sets of counters that some of the events are confined to.
pub fn unions(contest: &Contest, members: &[usize]) -> Vec<u64> {
    let mut unions = Vec::new();
    for mask in contest.everyone(members).into_iter().map(reach) {
        if !unions.contains(&mask) {
            let wider: Vec<u64> = unions.iter().map(|union| union | mask).collect();
            unions.push(mask);
            unions.extend(
                wider
                    .into_iter()
                    .take(MOST_UNIONS.saturating_sub(unions.len())),
            );
            unions.sort_unstable();
            unions.dedup();
        }
    }
    unions
}

/// The counters that it may come to hold.
pub fn reach(demand: &Demand) -> u64 {
    demand.counters | demand.counters << u32::from(demand.is_pair)
}

fn least_groups(contest: &Contest, members: &[usize]) -> usize {
    let all = contest.everyone(members);
    let (residents, rest) = all.split_at(contest.residents.len());
    let by_counters = unions(contest, members).into_iter().map(|union| {
        let load = |demands: &[&Demand]| -> usize {
            let confined = demands.iter().filter(|it| reach(it) & !union == 0);
            confined.map(|it| 1 + usize::from(it.is_pair)).sum()
        };
        let room = (union.count_ones() as usize).saturating_sub(load(residents));
        load(rest).div_ceil(room.max(1))
    });
    let extras = || rest.iter().filter_map(|demand| demand.extra);
    let by_registers = extras().map(|extra| {
        let rivals = extras().filter(|it| it.is_within(&extra));
        let mut values: Vec<_> = rivals.map(|it| it.value).collect();
        values.sort_unstable();
        values.dedup();
        values.len().div_ceil(extra.choices())
    });
    by_counters.chain(by_registers).fold(2, usize::max)
}

struct Search<'a> {
    contest: &'a Contest,
    bundles: &'a [Vec<usize>],
    groups: Vec<Vec<usize>>,
    tries_left: u32,
}

impl Search<'_> {
    fn first_fit(&self) -> Vec<Vec<usize>> {
        let mut groups: Vec<Vec<usize>> = Vec::new();
        for bundle in self.bundles {
            let has_room =
                |group: &&mut Vec<usize>| self.contest.fits(&[&group[..], bundle].concat());
            match groups.iter_mut().find(has_room) {
                Some(group) => group.extend(bundle),
                None => groups.push(bundle.clone()),
            }
        }
        groups
    }

    fn are_alike(&self, first: &[usize], second: &[usize]) -> bool {
        let demand = |member: &usize| &self.contest.demands[*member];
        first.iter().map(demand).eq(second.iter().map(demand))
    }

    /// Places the bundles from `next` on in at most `most` groups. The one before went to `last`.
    fn place(&mut self, next: usize, last: usize, most: usize) -> bool {
        let Some(bundle) = self.bundles.get(next) else {
            return true;
        };
        // Swapping like bundles, or like groups, gives nothing new.
        let follows_its_like = next > 0 && self.are_alike(&self.bundles[next - 1], bundle);
        let first = if follows_its_like { last } else { 0 };
        for index in first..most.min(self.groups.len() + 1) {
            if self.tries_left == 0 {
                return false;
            }
            self.tries_left -= 1;
            if index == self.groups.len() {
                self.groups.push(Vec::new());
            }
            let before = self.groups[index].len();
            if index > first && self.are_alike(&self.groups[index - 1], &self.groups[index]) {
                continue;
            }
            self.groups[index].extend(bundle);
            if self.contest.fits(&self.groups[index]) && self.place(next + 1, index, most) {
                return true;
            }
            self.groups[index].truncate(before);
            self.groups.pop_if(|group| group.is_empty());
        }
        false
    }
}
