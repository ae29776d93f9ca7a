//! No recording makes an output panic.

mod exercise;
mod marks;
mod traced;

use corescope_testkit::repository;
use proptest::prelude::*;

fn fixture(name: &str) -> Vec<u8> {
    std::fs::read(repository().join("tests/fixtures").join(name)).unwrap()
}

fn samples(bytes: &[u8]) -> Option<u64> {
    exercise::every_output(bytes, repository().join("tests/fixtures/symfs"))
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn overwritten_words_never_add_samples(
        name in prop::sample::select(&["v1/unwound.data", "v1/kept-stacks.data", "v1/group.pipe", "v2/jit.data"][..]),
        changes in prop::collection::vec((any::<prop::sample::Index>(), prop_oneof![any::<u64>(), 0..70_u64, Just(u64::MAX)]), 1..6),
    ) {
        let mut bytes = fixture(name);
        let whole = samples(&bytes);
        prop_assert!(whole > Some(0));
        for (index, word) in changes {
            let at = 8 * index.index(bytes.len() / 8);
            bytes[at..at + 8].copy_from_slice(&word.to_le_bytes());
        }
        prop_assert!(samples(&bytes) <= whole);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 300, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn damaged_pt_and_spe_end_without_a_panic(
        name in prop::sample::select(&["v1/pt.data", "v1/spe.data"][..]),
        changes in prop::collection::vec((any::<prop::sample::Index>(), prop_oneof![any::<u64>(), 0..70_u64, Just(u64::MAX)]), 1..6),
    ) {
        let mut bytes = fixture(name);
        prop_assert!(samples(&bytes).is_some());
        for (index, word) in changes {
            let at = 8 * index.index(bytes.len() / 8);
            bytes[at..at + 8].copy_from_slice(&word.to_le_bytes());
        }
        samples(&bytes);
    }
}
