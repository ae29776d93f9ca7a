//! Random paths, encoded in each way that ETMv4 has, must come back as they were.

use corescope_trace::encode::Etm4Encoder;
use corescope_trace::{Config, Etm4Registers, Event};
use proptest::collection::vec;
use proptest::prelude::*;

use crate::any_bytes::seeded;
use crate::exercise::in_threads;
use crate::listing::assert_opencsd_agrees;
use crate::program::{BASE, LOOP, Step, path};
use crate::recorder::{decode, events, gaps, ranges};

const RETURN_STACK: u32 = 1 << 12;
const COMMITS_APART: u32 = 1 << 29;

fn config(change: impl FnOnce(&mut Etm4Registers)) -> Config {
    let mut registers = Etm4Encoder::registers(0x10);
    change(&mut registers);
    Config::Etm4(registers)
}

fn started() -> Etm4Encoder {
    let mut trace = Etm4Encoder::default();
    trace.sync().trace_on().context(0, None, None).address(BASE);
    trace
}

/// Atoms are packed up to each address.
fn add_steps(trace: &mut Etm4Encoder, steps: &[Step], has_return_stack: bool) {
    let address = |step: &Step| step.target.filter(|_| !(has_return_stack && step.returns));
    for run in steps.split_inclusive(|step| address(step).is_some()) {
        trace.atoms(&run.iter().map(Step::atom).collect::<String>());
        if let Some(target) = run.last().and_then(address) {
            trace.address(target);
        }
    }
}

#[track_caller]
fn assert_path(config: &Config, trace: &Etm4Encoder, steps: &[Step]) {
    let items = decode(config, LOOP, &trace.bytes);
    let found: Vec<_> = ranges(&items)
        .iter()
        .map(|range| (range.start, range.end, range.taken))
        .collect();
    let expected: Vec<_> = steps
        .iter()
        .map(|step| (step.start, step.end, step.taken))
        .collect();
    assert_eq!((found, gaps(&items)), (expected, vec![]));
}

fn paths() -> impl Strategy<Value = Vec<Step>> {
    vec(any::<bool>(), 1..300).prop_map(|choices| path(&choices))
}

fn long_path() -> Vec<Step> {
    path(
        &(0..5000u32)
            .map(|index| index.count_ones() % 3 == 0)
            .collect::<Vec<_>>(),
    )
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn with_and_without_a_return_stack(steps in paths(), has_return_stack: bool) {
        let mut trace = started();
        add_steps(&mut trace, &steps, has_return_stack);
        let config = config(|unit| unit.trcconfigr |= if has_return_stack { RETURN_STACK } else { 0 });
        assert_path(&config, &trace, &steps);
    }

    /// OpenCSD's issue 74.
    #[test]
    fn commits_inside_cycle_counts_are_as_good_as_separate_ones(steps in paths(), batch in 1..32usize, cycles in 0..20u32) {
        let (mut apart, mut inside) = (started(), started());
        for steps in steps.chunks(batch) {
            add_steps(&mut apart, steps, false);
            add_steps(&mut inside, steps, false);
            apart.commit(steps.len() as u32).cycles(cycles, None);
            inside.cycles(cycles, Some(steps.len() as u32));
        }
        assert_path(&config(|unit| unit.trcidr8 = 32), &apart, &steps);
        let config = config(|unit| (unit.trcidr8, unit.trcidr0) = (32, unit.trcidr0 & !COMMITS_APART));
        assert_path(&config, &inside, &steps);
        let items = decode(&config, LOOP, &inside.bytes);
        let counts = events(&items).filter(|&(_, event)| event == Event::Cycles(cycles.into()));
        prop_assert_eq!(counts.count(), steps.len().div_ceil(batch));
    }

    #[test]
    fn wrong_guesses_leave_no_trace(steps in paths(), guesses in vec((any::<bool>(), "[EN]{0,5}"), 300)) {
        let mut trace = started();
        for (step, (is_wrong, wrong_path)) in steps.iter().zip(&guesses) {
            if *is_wrong {
                trace.atoms(Step { taken: !step.taken, ..*step }.atom()).address(0x1018).atoms(wrong_path);
                trace.cancel(wrong_path.len() as u32).mispredict();
            } else {
                trace.atoms(step.atom());
            }
            step.target.map(|target| trace.address(target));
        }
        // The depth of 8 has committed all others.
        trace.commit(1);
        let config = config(|unit| unit.trcidr8 = 8);
        let found = ranges(&decode(&config, LOOP, &trace.bytes)).len();
        prop_assert!(found + 7 >= steps.len() && found > 0);
        assert_path(&config, &trace, &steps[..found]);
    }
}

#[test]
fn opencsd_reads_the_encoder_and_the_return_stack_alike() {
    for has_return_stack in [false, true] {
        let mut trace = started();
        add_steps(&mut trace, &long_path(), has_return_stack);
        trace.timestamp(0x1234_5678_9abc_def0).atoms("E");
        let config =
            config(|unit| unit.trcconfigr |= if has_return_stack { RETURN_STACK } else { 0 });
        assert_opencsd_agrees(&config, LOOP, &trace.bytes);
    }
}

/// A worker that starts at a synchronisation point cannot know what was in flight.
#[test]
fn speculation_across_synchronisation_points_survives_threads() {
    let (mut trace, steps) = (started(), long_path());
    for (index, steps) in steps.chunks(50).enumerate() {
        add_steps(&mut trace, steps, false);
        trace.sync_with((50 * (index as u32 + 1)).min(1000), 0);
    }
    trace.commit(1000);
    let config = config(|unit| unit.trcidr8 = 1000);
    let alone = decode(&config, LOOP, &trace.bytes);
    assert_eq!(ranges(&alone).len(), steps.len());
    let chunks = in_threads(&[(config, LOOP, &trace.bytes)], 3, 500);
    assert!(chunks.len() > 5);
    assert!(chunks.into_iter().flat_map(|(_, items)| items).eq(alone));
}
