//! The solver against brute force, on made-up cores.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::assign::Contest;
use super::conflict;
use super::demand::{Demand, Extra, Leader};
use super::partition::partition;
use crate::cpu::GENERAL;

const FIXED: u64 = 1 << 32;
const METRIC: u64 = 1 << 48;

/// Tries every counter for every event, and then every register.
fn can_seat(rest: &[Demand], taken: u64, filled: &[(u16, u64)], loner_is_out: bool) -> bool {
    let Some((first, rest)) = rest.split_first() else {
        return true;
    };
    let width = if first.is_pair { 0b11 } else { 0b1 };
    let barred = if loner_is_out { GENERAL } else { 0 };
    let mut counters = (0..50).filter(|it| (first.counters & !barred) >> it & 1 == 1);
    counters.any(|counter| {
        let seat = |filled: &[(u16, u64)]| {
            let loner_is_out = loner_is_out || first.runs_alone;
            can_seat(rest, taken | width << counter, filled, loner_is_out)
        };
        let fill = |Extra { registers, value }| {
            (registers[0]..=registers[1]).any(|register| {
                let is_free = filled.iter().all(|it| it.0 != register || it.1 == value);
                is_free && seat(&[filled, &[(register, value)]].concat())
            })
        };
        taken & width << counter == 0 && first.extra.map_or_else(|| seat(filled), fill)
    })
}

fn members(set: usize) -> Vec<usize> {
    (0..16).filter(|it| set >> it & 1 == 1).collect()
}

fn fits_by_force(contest: &Contest, set: usize) -> bool {
    let mut all: Vec<_> = members(set).iter().map(|it| contest.demands[*it]).collect();
    if all.iter().any(|it| it.needs.is_some()) && all.iter().all(|it| it.leads.is_none()) {
        all.push(contest.leaders[0]);
    }
    all.extend(&contest.residents);
    all.sort_by_key(|demand| !demand.runs_alone);
    can_seat(&all, 0, &[], false)
}

/// Over every way to cut `set`, by the part that holds its lowest event.
fn fewest_by_force(set: usize, is_group: &[bool]) -> usize {
    let mut fewest = vec![0; set + 1];
    for subset in (1..=set).filter(|it| it & !set == 0) {
        let lowest = subset & subset.wrapping_neg();
        let parts =
            (1..=subset).filter(|it| it & !subset == 0 && it & lowest != 0 && is_group[*it]);
        fewest[subset] = parts.map(|it| 1 + fewest[subset ^ it]).min().unwrap_or(99);
    }
    fewest[set]
}

fn on(counters: u64) -> Demand {
    Demand {
        counters,
        ..Demand::default()
    }
}

fn slots() -> Demand {
    Demand {
        leads: Some(Leader::Slots),
        ..on(FIXED << 3)
    }
}

fn intel_demand() -> impl Strategy<Value = Demand> {
    let extra = |registers, value| Some(Extra { registers, value });
    let registers = prop::sample::select(&[[1, 2], [1, 2], [1, 1], [3, 3]][..]);
    prop_oneof![
        8 => (1_u64..16).prop_map(on),
        2 => (0_u64..16, 0..2).prop_map(|(general, fixed)| on(general | FIXED << fixed)),
        4 => (registers, 0_u64..4).prop_map(move |(it, value)| Demand { extra: extra(it, value), ..on(15) }),
        3 => (0_u64..6).prop_map(move |value| Demand { extra: extra([4, 6], value), ..on(15) }),
        1 => Just(Demand { runs_alone: true, ..on(15) }),
        1 => (0..2).prop_map(|it| Demand { needs: Some(Leader::Slots), ..on(METRIC << it) }),
        1 => Just(slots()),
    ]
}

fn contests() -> impl Strategy<Value = Contest> {
    let pair = Demand {
        is_pair: true,
        ..on(0b1_0101)
    };
    let amd = prop::sample::select(vec![on(63), on(63), pair]);
    let cores = prop_oneof![
        6 => (prop::collection::vec(intel_demand(), 1..9), Just(on(15 | FIXED << 1))),
        1 => (prop::collection::vec(amd, 1..9), Just(on(63))),
    ];
    (cores, any::<bool>()).prop_map(|((demands, watchdog), is_on)| Contest {
        demands,
        residents: Vec::from_iter(is_on.then_some(watchdog)),
        leaders: [slots(), Demand::default()],
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::with_cases(1000)
    })]

    #[test]
    fn the_planner_agrees_with_brute_force(contest in contests(), ties: u8) {
        let everything = (1 << contest.demands.len()) - 1;
        let fitting: Vec<_> = (0..=everything).map(|set| fits_by_force(&contest, set)).collect();
        for (set, fits) in fitting.iter().enumerate() {
            prop_assert_eq!(contest.fits(&members(set)), *fits, "{:?}", members(set));
        }

        let placeable: usize = members(everything).iter().map(|it| 1 << it).filter(|it| fitting[*it]).sum();
        let mut bundles: Vec<usize> = Vec::new();
        for member in members(placeable) {
            match bundles.last_mut() {
                Some(last) if ties >> member & 1 == 1 && fitting[*last | 1 << member] => *last |= 1 << member,
                _ => bundles.push(1 << member),
            }
        }
        let is_group = |(set, fits): (usize, &bool)| *fits && bundles.iter().all(|it| [0, *it].contains(&(it & set)));
        let is_group: Vec<_> = fitting.iter().enumerate().map(is_group).collect();
        let found = partition(&contest, bundles.iter().copied().map(members).collect());
        prop_assert!(found.is_fewest);
        prop_assert_eq!(found.groups.len(), fewest_by_force(placeable, &is_group));
        let sets: Vec<usize> = found.groups.iter().map(|it| it.iter().map(|it| 1 << it).sum()).collect();
        prop_assert_eq!(sets.iter().sum::<usize>(), placeable);
        for (group, set) in found.groups.iter().zip(sets) {
            prop_assert!(is_group[set]);
            let mut taken = 0;
            for (member, counter) in group.iter().zip(contest.assign(group).unwrap().members) {
                let demand = contest.demands[*member];
                let held = (1 + 2 * u64::from(demand.is_pair)) << counter;
                prop_assert!(demand.counters >> counter & 1 == 1 && taken & held == 0);
                taken |= held;
            }
        }

        let misfits = (0..=everything).filter(|set| set & !placeable == 0 && !fitting[*set]);
        if let Some(least) = misfits.map(usize::count_ones).min() {
            let set = conflict::smallest(&contest, &members(placeable));
            prop_assert!(!fitting[set.iter().map(|it| 1 << it).sum::<usize>()]);
            prop_assert_eq!(set.len(), least as usize);
        }
    }
}
