//! Seeded random input, for what must hold whatever the bytes are.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::exercise::{self, Protocol};

pub fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(8),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

/// Noise, with `starts` often enough that most of it is decoded.
fn noise(starts: &'static [&'static [u8]]) -> impl Strategy<Value = Vec<u8>> {
    let part = prop_oneof![
        1 => proptest::sample::select(starts).prop_map(<[u8]>::to_vec),
        2 => vec(any::<u8>(), 0..12),
        2 => vec(0x80u8.., 0..12),
    ];
    (any::<[u8; 16]>(), any::<bool>(), vec(part, 0..200)).prop_map(
        |(mut header, has_threads, parts)| {
            header[15] = if has_threads { 0xff } else { 0 };
            [header.to_vec(), parts.concat()].concat()
        },
    )
}

const ETM4_STARTS: &[&[u8]] = &[
    &[
        0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0x80, 1, 0, 0x81, 0x30, 0x95, 4,
    ],
    &[
        0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0x80, 1, 4, 2, 0x81, 0x20, 0x96, 4,
    ],
    &[0x2d, 1],
    &[0x2e, 1],
];
const ETM3_STARTS: &[&[u8]] = &[
    &[0, 0, 0, 0, 0, 0x80, 8, 1, 1, 0, 0, 1],
    &[0, 0, 0, 0, 0, 0x80, 8, 4, 0, 0, 0, 1],
];
const PT_STARTS: &[&[u8]] = &[
    &[
        2, 0x82, 2, 0x82, 2, 0x82, 2, 0x82, 2, 0x82, 2, 0x82, 2, 0x82, 2, 0x82, 0x3d, 40, 0, 2,
        0x23,
    ],
    &[
        2, 0x82, 2, 0x82, 2, 0x82, 2, 0x82, 2, 0x82, 2, 0x82, 2, 0x82, 2, 0x82, 0x19, 1, 1, 1, 0,
        0, 0, 0, 2, 0x73, 0, 0, 0, 0, 0, 2, 0x23, 0x31, 20, 0,
    ],
    &[0x0b, 0x59, 1, 0x2d, 30, 0, 0x0b, 0x59, 2],
];
const SPE_STARTS: &[&[u8]] = &[&[0xb0], &[0x01], &[0x71], &[0x49, 0]];
const PORT_STARTS: &[&[u8]] = &[
    &[0xff, 0xff, 0xff, 0x7f],
    &[0xff, 0x7f],
    &[0xff; 19],
    &[0x21],
];

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn etm4(input in noise(ETM4_STARTS)) {
        exercise::protocol(Protocol::Etm4, &input);
    }

    #[test]
    fn ete(input in noise(ETM4_STARTS)) {
        exercise::protocol(Protocol::Ete, &input);
    }

    #[test]
    fn etm3(input in noise(ETM3_STARTS)) {
        exercise::protocol(Protocol::Etm3, &input);
    }

    #[test]
    fn ptm(input in noise(ETM3_STARTS)) {
        exercise::protocol(Protocol::Ptm, &input);
    }

    #[test]
    fn pt(input in noise(PT_STARTS)) {
        exercise::protocol(Protocol::Pt, &input);
    }

    #[test]
    fn spe(input in noise(SPE_STARTS)) {
        exercise::protocol(Protocol::Spe, &input);
    }

    #[test]
    fn frames(input in noise(PORT_STARTS)) {
        exercise::frames(&input);
    }
}
