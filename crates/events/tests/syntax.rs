//! The event syntax, on made-up machines.

use corescope_events::{CallGraph, Catalog, Event, parse_cpu_list};
use corescope_testkit::{file_tree, pmu_tree};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tempfile::TempDir;

struct Machine {
    catalog: Catalog,
    _trees: [TempDir; 2],
}

impl Machine {
    fn new(pmus: &[(&str, &'static str)]) -> Self {
        let sysfs = pmu_tree(pmus);
        let tracefs = file_tree([
            ("events/sched/sched_switch/id", "300"),
            ("events/sched/sched_wakeup/id", "301"),
            ("events/sched/enable", "0"),
            ("events/rbd/rbd_open/id", "302"),
        ]);
        let catalog = Catalog::at(sysfs.path().into(), Some(tracefs.path().into()));
        Self {
            catalog,
            _trees: [sysfs, tracefs],
        }
    }

    fn plain() -> Self {
        Self::new(&[
            ("cpu/type", "4"),
            ("cpu/format/event", "config:0-7,32-35"),
            ("cpu/format/umask", "config:8-15"),
            ("cpu/events/mem-loads", "event=0xcd,umask=0x1"),
            ("cpu/events/asks", "event=1,umask=?"),
            ("power/type", "9"),
            ("power/cpumask", "0,4"),
            ("power/format/event", "config:0-7"),
            ("power/events/energy-pkg", "event=2"),
            ("power/events/energy-pkg.scale", "2.5e-10"),
            ("power/events/energy-pkg.unit", "Joules"),
        ])
    }

    fn event(&self, text: &str) -> Event {
        self.catalog.parse(text).unwrap().remove(0).events.remove(0)
    }

    /// The names, with `|` between groups.
    fn outline(&self, text: &str) -> String {
        let names = |events: Vec<Event>| {
            events
                .into_iter()
                .map(|it| it.name)
                .collect::<Vec<_>>()
                .join(" ")
        };
        let groups = self.catalog.parse(text).unwrap().into_iter();
        groups
            .map(|group| names(group.events))
            .collect::<Vec<_>>()
            .join(" | ")
    }
}

#[test]
fn lists_keep_their_order_and_wildcards_expand() {
    let machine = Machine::plain();
    for (text, outline) in [
        (
            " cs , mine { faults , cpu/event=1, umask=2/ u } : k",
            "cs | faults cpu/event=1,umask=2/u",
        ),
        ("mem:0x10/8:w,mem:0x20/name=b/,cs", "mem:0x10/8:w | b | cs"),
        (
            "sched:*:k,rbd:rbd_open",
            "sched:sched_switch:k | sched:sched_wakeup:k | rbd:rbd_open",
        ),
        (
            "{SCHED:sched_[sw]*,cs}",
            "sched:sched_switch sched:sched_wakeup cs",
        ),
        ("cpu/event=1,name='a,b/c'/", "a,b/c"),
    ] {
        assert_eq!(machine.outline(text), outline);
    }
    assert_eq!(
        machine.catalog.parse("mine{cs}").unwrap()[0]
            .name
            .as_deref(),
        Some("mine")
    );
    assert_eq!(
        machine
            .event("sched:sched_wakeup")
            .encoding()
            .unwrap()
            .config[0],
        301
    );
}

#[test]
fn terms_and_alias_properties_are_kept() {
    let machine = Machine::plain();
    let sampling = machine
        .event("cycles/freq=99,call-graph=dwarf,stack-size=1001/")
        .sampling;
    assert_eq!((sampling.frequency, sampling.period), (Some(99), None));
    assert_eq!(
        (sampling.call_graph, sampling.stack_size),
        (Some(CallGraph::Dwarf), Some(1008))
    );
    let energy = machine.event("ENERGY-PKG");
    assert_eq!((energy.scale, energy.unit.as_str()), (2.5e-10, "Joules"));
    assert_eq!(
        (energy.cpus, energy.system_wide_only),
        (Some(vec![0, 4]), true)
    );
    assert_eq!(
        machine
            .event("cpu/umask=2,mem-loads/")
            .encoding()
            .unwrap()
            .config[0],
        0x2cd
    );
    assert_eq!(
        machine
            .event("cpu/asks,umask=3/")
            .encoding()
            .unwrap()
            .config[0],
        0x301
    );
}

#[test]
fn a_hybrid_cpu_gets_each_event_on_both_core_types() {
    let machine = Machine::new(&[
        ("cpu_core/type", "4"),
        ("cpu_core/cpus", "0-3"),
        ("cpu_atom/type", "10"),
        ("cpu_atom/cpus", "4-7"),
    ]);
    assert_eq!(
        machine.outline("{cycles:u,instructions},cs"),
        "cpu_core/cycles/u cpu_core/instructions/ | cpu_atom/cycles/u cpu_atom/instructions/ | cs"
    );
    let atom = machine
        .catalog
        .parse("instructions")
        .unwrap()
        .remove(1)
        .events
        .remove(0);
    assert_eq!(atom.encoding().unwrap().config[0], 10 << 32 | 1);
    assert_eq!(atom.cpus, Some(vec![4, 5, 6, 7]));
    let mut named = machine.event("cpu_atom/instructions/");
    assert!(atom.is_per_core_type && !named.is_per_core_type);
    named.is_per_core_type = true;
    assert_eq!(named, atom);
    assert_eq!(
        machine.catalog.parse("r3c").unwrap()[1].events[0]
            .encoding()
            .unwrap()
            .kind,
        10
    );
}

#[test]
fn mistakes_are_explained() {
    let machine = Machine::plain();
    for (text, expected) in [
        (
            "cs,instrucions:u",
            "event 'instrucions:u': no such event; did you mean 'instructions'?",
        ),
        ("L1-dcache-lod-misses", "'L1-dcache-load-misses'"),
        ("mem_loads", "'mem-loads'"),
        ("sched_switch", "'sched:sched_switch'"),
        (
            "sched:sched_swich",
            "no such tracepoint; did you mean 'sched:sched_switch'?",
        ),
        ("cpus/event=1/", "no such PMU; did you mean 'cpu'?"),
        ("cpu/evnet=1/", "did you mean 'event'?"),
        ("cpu/umask=0x100/", "'umask' is at most 0xff"),
        ("cpu/asks/", "needs a value for 'umask'"),
        ("cpu/event=1", "closing '/'"),
        ("cycles:x", "'x' is not a modifier"),
        ("cycles:pppp", "highest precision"),
        ("cycles/period=0/", "above 0"),
        ("iTLB-stores", "no such event"),
        ("mem:0x10:wx", "not both"),
        ("{cs,{cs}}", "cannot hold another"),
        ("{cs", "closing '}'"),
        ("cs,,cs", "name is missing"),
    ] {
        let message = machine.catalog.parse(text).unwrap_err().to_string();
        assert!(message.contains(expected), "{text}: {message}");
    }
}

const NAMES: &[&str] = &[
    "cycles",
    "LLC-load-misses",
    "r1a8",
    "mem-loads",
    "sched:sched_switch",
    "cpu/event=0x3c,umask=1/",
    "mem:0x10/8:w",
];
const PIECES: &[&str] = &[
    "{", "}", ",", "/", ":", "=", "'", " ", "*", "[", "-", "é", "mem:", "cpu", "cs", "l1d", "r",
    "u", "0x", "9", "name", "period",
];

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::with_cases(128)
    })]

    #[test]
    fn any_text_gives_events_or_an_error(texts in prop::collection::vec(prop::collection::vec(prop::sample::select(PIECES), 0..9), 20)) {
        let machine = Machine::plain();
        for pieces in texts {
            match machine.catalog.parse(&pieces.concat()) {
                Ok(groups) => prop_assert!(!groups.is_empty() && groups.iter().all(|it| !it.events.is_empty())),
                Err(error) => prop_assert!(pieces.concat().contains(&error.event)),
            }
        }
    }

    #[test]
    fn letter_case_and_spaces_change_nothing(name in prop::sample::select(NAMES), noise: u64) {
        let disturb = |(index, letter): (usize, char)| match noise >> index & 1 {
            0 => letter.to_string(),
            _ if ",/:=".contains(letter) => format!(" {letter} "),
            _ => letter.to_uppercase().to_string(),
        };
        let disturbed: String = name.char_indices().map(disturb).collect();
        let machine = Machine::plain();
        prop_assert_eq!(machine.event(&disturbed).source, machine.event(name).source);
    }

    #[test]
    fn a_split_field_takes_its_bits_in_order(event in 0_u64..1 << 12, umask in 0_u64..256) {
        let encoding = Machine::plain().event(&format!("cpu/event={event},umask={umask:#x}/")).encoding();
        prop_assert_eq!(encoding.unwrap().config[0], event & 0xff | umask << 8 | event >> 8 << 32);
    }

    #[test]
    fn a_cpu_list_is_the_union_of_its_ranges(ranges in prop::collection::vec((0_u32..40, 0_u32..5), 1..5)) {
        let text: Vec<_> = ranges.iter().map(|(first, more)| format!("{first}-{}", first + more)).collect();
        let is_listed = |cpu: &u32| ranges.iter().any(|(first, more)| (*first..=first + more).contains(cpu));
        prop_assert_eq!(parse_cpu_list(&text.join(",")), Some((0..50).filter(is_listed).collect()));
    }
}
