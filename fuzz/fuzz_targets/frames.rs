//! Any bytes, as CoreSight frames of each kind.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| corescope_fuzz::exercise::frames(bytes));
