//! The records of Arm SPE.

use corescope_testkit::traced::SpeRecord;
use corescope_trace::snapshot::Memory;
use corescope_trace::{Config, GapCause};

use crate::recorder::{decode, decode_in_pieces, events, gaps};

fn load() -> SpeRecord {
    SpeRecord {
        address: 0xffff_8000_0801_0000,
        operation: (1, 0),
        events: 0x1e,
        data_address: Some(0x2a00_ffff_1234_5678),
        physical_address: Some(0x8_1234_5678),
        source: Some(8),
        latency: 300,
        context: Some(77),
        timestamp: Some(1000),
        ..SpeRecord::default()
    }
}

#[test]
fn a_record_becomes_an_operation() {
    let branch = SpeRecord {
        address: 0x40_0000,
        operation: (2, 1),
        events: 0x82,
        target: Some(0x40_0040),
        ..SpeRecord::default()
    };
    let bytes = [load().encode(), branch.encode()].concat();
    let items = decode_in_pieces(&Config::Spe, Memory::default(), &bytes, 3);
    assert_eq!(
        Vec::from_iter(events(&items).map(|(offset, event)| format!("{offset} {event}"))),
        [
            "0 load at 0xffff800008010000 EL1 events 0x1e virtual 0xffff12345678 physical 0x812345678 source 8 \
             latency 300 issue 150 context-id 0x4d timestamp 1000",
            "57 branch at 0x400000 EL0 events 0x82 target 0x400040 latency 0 issue 0",
        ]
    );
}

#[test]
fn a_damaged_record_is_one_gap_and_spares_the_others() {
    let (whole, address) = (load().encode(), Some(load().address));
    let (headless, endless) = (&whole[9..], &whole[..16]);
    let bad = [&whole[..9], &[0xff, 0xfe], &whole[9..]].concat();
    let bytes = [headless, &whole, &bad, &whole, endless].concat();
    let items = decode(&Config::Spe, Memory::default(), &bytes);
    assert_eq!(
        gaps(&items),
        [
            (0, GapCause::BadSequence, None),
            (114, GapCause::BadPacket, address),
            (221, GapCause::Truncated, address)
        ]
    );
    assert_eq!(items.len(), 5);
}
