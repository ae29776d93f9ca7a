//! Any settings and bytes, as SPE packets and records.

#![no_main]

use corescope_fuzz::exercise::{Protocol, protocol};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| protocol(Protocol::Spe, bytes));
