//! Which events are read as a ratio, and so belong in one group.

use crate::Event;

/// A part and its whole, for the generic events that are not `X-load-misses` and `X-loads`.
const RATIOS: [(&str, &str); 5] = [
    ("instructions", "cycles"),
    ("branch-misses", "branches"),
    ("cache-misses", "cache-references"),
    ("stalled-cycles-frontend", "cycles"),
    ("stalled-cycles-backend", "cycles"),
];

fn whole_of(part: &str) -> Option<String> {
    match RATIOS.iter().find(|ratio| ratio.0 == part) {
        Some((_, whole)) => Some(whole.to_string()),
        None => Some(part.strip_suffix("-load-misses")?.to_owned() + "-loads"),
    }
}

/// Pairs of positions: a generic event and its whole, then one event at two privilege levels.
pub fn pairs(events: &[&Event]) -> Vec<[usize; 2]> {
    let names: Vec<_> = events.iter().map(|event| event.generic_name()).collect();
    let levels = |index: usize| {
        let given = events[index].modifiers;
        (given.user, given.kernel, given.hypervisor)
    };
    let all = || 0..events.len();
    let shares = all().filter_map(|part| {
        let whole = Some(whole_of(names[part].as_ref()?)?);
        let is_whole = |it: &usize| names[*it] == whole && levels(*it) == levels(part);
        // A pinned event has a group of its own.
        let whole = all().find(|it| is_whole(it) && !events[*it].modifiers.pinned)?;
        Some([part, whole])
    });
    let by_level = all().filter_map(|later| {
        let is_same = |it: &usize| events[*it].source == events[later].source;
        let earlier = (0..later).find(|it| is_same(it) && levels(*it) != levels(later))?;
        Some([earlier, later])
    });
    shares.chain(by_level).collect()
}
