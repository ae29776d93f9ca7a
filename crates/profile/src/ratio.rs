//! The ratios worth showing between events that were counted over the same code.

/// One event's count over another's, or over time.
#[derive(Clone, Debug, PartialEq)]
pub struct Ratio {
    pub name: String,
    /// Positions in the list of events.
    pub numerator: usize,
    /// `None` for nanoseconds.
    pub denominator: Option<usize>,
    pub scale: f64,
}

/// Names that stand for one event are separated by spaces.
const INSTRUCTIONS: &str = "instructions inst_retired.any inst_retired instructions_retired";
const CYCLES: &str = "cycles cpu-cycles cpu_cycles cpu_clk_unhalted.thread";
const CLOCKS: &str = "task-clock cpu-clock";
/// A name, a numerator, a denominator and a scale.
const PAIRS: [(&str, &str, &str, f64); 5] = [
    ("IPC", INSTRUCTIONS, CYCLES, 1.0),
    (
        "branch-miss%",
        "branch-misses",
        "branches branch-instructions",
        100.0,
    ),
    ("cache-miss%", "cache-misses", "cache-references", 100.0),
    (
        "L1d-miss%",
        "l1-dcache-load-misses",
        "l1-dcache-loads",
        100.0,
    ),
    ("LLC-miss%", "llc-load-misses", "llc-loads", 100.0),
];

/// An event's name, and the privilege levels that it is limited to.
fn split(event: &str) -> (&str, String) {
    let is_modifiers = |text: &str| text.chars().all(|letter| "ukhpPGHSDIWe".contains(letter));
    let (name, modifiers) = event
        .rsplit_once([':', '/'])
        .filter(|(_, it)| is_modifiers(it))
        .unwrap_or((event, ""));
    // On a hybrid CPU, `cycles` is called `cpu_core/cycles/`.
    let name = name
        .trim_end_matches('/')
        .rsplit('/')
        .next()
        .unwrap_or(name);
    (
        name,
        "ukh"
            .chars()
            .filter(|level| modifiers.contains(*level))
            .collect(),
    )
}

fn is(name: &str, names: &str) -> bool {
    names
        .split(' ')
        .any(|known| known.eq_ignore_ascii_case(name))
}

impl Ratio {
    /// For counts that come without a time, unless one of them is a clock's. If no pair is known,
    /// each event is set against the first.
    pub(crate) fn without_time(events: &[String]) -> Vec<Self> {
        let name = |position: usize| split(&events[position]).0;
        let clock = (0..events.len()).find(|&position| is(name(position), CLOCKS));
        let mut ratios = Self::between(events);
        ratios.retain_mut(|ratio| {
            ratio.denominator = ratio.denominator.or(clock);
            ratio.denominator.is_some() && !is(name(ratio.numerator), CLOCKS)
        });
        let against_first = |numerator| Self {
            name: format!("{}/{}", name(numerator), name(0)),
            numerator,
            denominator: Some(0),
            scale: 1.0,
        };
        if ratios.is_empty() {
            ratios.extend((1..events.len()).map(against_first));
        }
        ratios
    }

    /// The well-known pairs; and each other event per thousand instructions, or else per millisecond.
    pub fn between(events: &[String]) -> Vec<Self> {
        let events: Vec<_> = events.iter().map(|event| split(event)).collect();
        let mut ratios: Vec<Self> = Vec::new();
        for (numerator, (name, levels)) in events.iter().enumerate() {
            // The first event's total may be only the sum of its samples' periods, so a counter
            // of the same event makes the better denominator.
            let find = |names| {
                let is_it = |at: &usize| is(events[*at].0, names) && events[*at].1 == *levels;
                (1..events.len()).chain([0]).find(is_it)
            };
            let pair = PAIRS.iter().find_map(|&(label, above, below, scale)| {
                Some((
                    label.to_owned(),
                    Some(find(below).filter(|_| is(name, above))?),
                    scale,
                ))
            });
            let (label, denominator, scale) = match (pair, find(INSTRUCTIONS)) {
                (Some(pair), _) => pair,
                _ if is(name, CLOCKS) => (String::from("on-CPU%"), None, 100.0),
                _ if is(name, CYCLES) => (String::from("cycles/ns"), None, 1.0),
                (_, Some(below)) if below != numerator => {
                    (format!("{name}/kinsn"), Some(below), 1e3)
                }
                _ => (format!("{name}/ms"), None, 1e6),
            };
            let is_taken = ratios.iter().any(|ratio| ratio.name == label);
            let name = if is_taken {
                format!("{label}:{levels}")
            } else {
                label
            };
            ratios.push(Self {
                name,
                numerator,
                denominator,
                scale,
            });
        }
        ratios
    }

    /// `None` if the denominator is zero.
    pub fn of(&self, counts: &[u64], nanoseconds: u64) -> Option<f64> {
        let below = self.denominator.map_or(nanoseconds, |event| counts[event]);
        (below > 0).then(|| self.scale * counts[self.numerator] as f64 / below as f64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ratios(events: &str, counts: &[u64]) -> Vec<(String, Option<f64>)> {
        let events: Vec<String> = events.split(' ').map(String::from).collect();
        Ratio::between(&events)
            .into_iter()
            .map(|it| (it.name.clone(), it.of(counts, 2_000_000)))
            .collect()
    }

    #[test]
    fn samples_take_their_time_from_a_clock_or_do_without() {
        let ratios = |events: &str, counts: &[u64]| {
            let events: Vec<String> = events.split(' ').map(String::from).collect();
            let describe = |it: &Ratio| format!("{}={}", it.name, it.of(counts, 0).unwrap());
            Ratio::without_time(&events)
                .iter()
                .map(describe)
                .collect::<Vec<_>>()
        };
        assert_eq!(
            ratios(
                "cpu_core/mem_load_retired.l2_miss/pp cpu_core/instructions/",
                &[3, 2000]
            ),
            ["mem_load_retired.l2_miss/kinsn=1.5"]
        );
        assert_eq!(ratios("cpu-clock faults", &[2_000_000, 8]), ["faults/ms=4"]);
        assert_eq!(
            ratios("cycles:pp instructions cycles", &[93, 200, 100]),
            ["IPC=2"]
        );
        assert_eq!(ratios("faults cs", &[8, 2]), ["cs/faults=0.25"]);
    }

    #[test]
    fn events_pair_up_only_at_the_same_privilege_levels() {
        let all = ratios(
            "cycles:u instructions:u cache-misses:u page-faults",
            &[4000, 6000, 3, 10],
        );
        assert_eq!(
            all[1..],
            [
                ("IPC".into(), Some(1.5)),
                ("cache-misses/kinsn".into(), Some(0.5)),
                ("page-faults/ms".into(), Some(5.0))
            ]
        );
        assert_eq!(
            ratios("branches branch-misses", &[0, 0])[1],
            ("branch-miss%".into(), None)
        );
        assert_eq!(
            ratios("task-clock", &[500_000]),
            [("on-CPU%".into(), Some(25.0))]
        );
    }
}
