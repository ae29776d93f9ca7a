//! Any settings and bytes, as Intel PT packets and ranges.

#![no_main]

use corescope_fuzz::exercise::{Protocol, protocol};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| protocol(Protocol::Pt, bytes));
