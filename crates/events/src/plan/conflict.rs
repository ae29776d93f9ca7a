//! The smallest set of events that do not fit together, and why in words.

use super::Counter;
use super::assign::{Contest, bits, registers_suffice};
use super::demand::{Demand, OFFCORE_REGISTERS, OFFMODULE_REGISTERS, SLOTS_CONTROL};
use super::partition::{reach, unions};

/// `members` must not fit. Any set that does not is too many for some counters or a register, or
/// has an event that runs alone. So the smallest lies among the events of one such kind.
pub fn smallest(contest: &Contest, members: &[usize]) -> Vec<usize> {
    let those = |is_wanted: &dyn Fn(&Demand) -> bool| -> Vec<usize> {
        let all = members.iter().copied();
        all.filter(|it| is_wanted(&contest.demands[*it])).collect()
    };
    let mut suspects = vec![members.to_vec()];
    for union in unions(contest, members) {
        let is_confined = |demand: &Demand| reach(demand) & !union == 0;
        let leader = |it: &Demand| Some(&contest.leaders[it.needs? as usize]);
        suspects.push(those(&|it| {
            is_confined(it) || leader(it).is_some_and(is_confined)
        }));
    }
    for member in members {
        let demand = &contest.demands[*member];
        if let Some(extra) = demand.extra {
            suspects.push(those(&|it| it.extra.is_some_and(|it| it.is_within(&extra))));
        }
        let others = members
            .iter()
            .filter(|it| demand.runs_alone && *it != member);
        suspects.extend(others.map(|other| vec![*member.min(other), *member.max(other)]));
    }
    suspects.sort();
    suspects.dedup();
    suspects.retain(|set| !contest.fits(set));
    let shrunk = suspects.into_iter().map(|set| shrink(contest, set));
    shrunk.min_by_key(Vec::len).unwrap_or_default()
}

/// Drops what the conflict does not need: the last first, and those that take two counters last.
fn shrink(contest: &Contest, mut set: Vec<usize>) -> Vec<usize> {
    let is_heavy =
        |it: &usize| contest.demands[*it].is_pair || contest.demands[*it].needs.is_some();
    set.sort_by_key(|member| !is_heavy(member));
    let is_too_many = |length: &usize| !contest.fits(&set[..*length]);
    set.truncate((0..set.len()).find(is_too_many).unwrap_or(set.len()));
    for position in (0..set.len()).rev() {
        let member = set.remove(position);
        if contest.fits(&set) {
            set.insert(position, member);
        }
    }
    set.sort_unstable();
    set
}

/// `a, b and c`
pub fn listed<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    let items: Vec<_> = items.into_iter().map(|it| it.to_string()).collect();
    match items.split_last() {
        Some((last, rest @ [_, ..])) => format!("{} and {last}", rest.join(", ")),
        _ => items.concat(),
    }
}

/// `general0-3` and `fixed1`
pub fn counter_ranges(mask: u64) -> Vec<String> {
    let firsts = bits(mask & !(mask << 1));
    let range = |(first, last): (u8, u8)| match last - first {
        0 => Counter(first).to_string(),
        _ => format!("{}-{}", Counter(first), Counter(last).number()),
    };
    firsts.zip(bits(mask & !(mask >> 1))).map(range).collect()
}

/// Why `set` does not fit. `names` goes with the demands, and `holders` with the residents.
pub fn explain(contest: &Contest, set: &[usize], names: &[&str], holders: &[String]) -> String {
    let events = listed(set.iter().map(|member| names[*member]));
    let unhindered = Contest {
        residents: Vec::new(),
        ..contest.clone()
    };
    let all = unhindered.everyone(set);
    let loner = set.iter().find(|it| contest.demands[**it].runs_alone);
    let extra = all.iter().find_map(|demand| demand.extra);
    let registers_are_short = !registers_suffice(&contest.everyone(set));
    let mut text = match (loner, extra) {
        (_, Some(extra)) if registers_are_short && extra.registers[0] == SLOTS_CONTROL => {
            format!("{events} need the one slots counter at different privilege levels")
        }
        (_, Some(extra)) if registers_are_short => format!(
            "{events} need different values in {}",
            match extra.registers {
                OFFMODULE_REGISTERS => "the four off-module response registers",
                [first, second] if first != second => "the two off-core response registers",
                [first, _] if OFFCORE_REGISTERS.contains(&first) =>
                    "one off-core response register",
                [0x3f6, _] => "the one load-latency register",
                [0x3f7, _] => "the one front-end register",
                _ => "one shared register",
            }
        ),
        (Some(loner), _) => format!(
            "{events} conflict: {} must have the general counters to itself",
            names[*loner]
        ),
        _ => {
            let needed: usize = all.iter().map(|it| 1 + usize::from(it.is_pair)).sum();
            let usable = all.iter().fold(0, |mask, it| mask | reach(it));
            let added = all[set.len()..].iter().filter_map(|it| it.leads);
            let with: String = added.map(|it| format!(", with {},", it.name())).collect();
            format!(
                "{events}{with} {} {needed} counter{}, but can use only {}",
                if set.len() == 1 { "needs" } else { "need" },
                if needed == 1 { "" } else { "s" },
                listed(counter_ranges(usable))
            )
        }
    };
    if unhindered.fits(set) {
        let verb = if holders.len() == 1 { "holds" } else { "hold" };
        text += &format!(", and {} {verb} what is missing", listed(holders));
    }
    text
}
