//! Both kinds of compressed record, whole and damaged.

use std::io::Write;

use corescope_perfdata::{Endian, RecordType};

use crate::made_up::{BOTH_ORDERS, Form, header, record, round, rounds, spans};
use crate::support::Contents;

/// As perf does it: one endless zstd frame, flushed after every `step` bytes.
pub fn compress(plain: &[u8], step: usize, kind: RecordType, endian: Endian) -> Vec<u8> {
    let mut encoder = zstd::Encoder::new(Vec::new(), 1).unwrap();
    let mut out = Vec::new();
    for part in plain.chunks(step) {
        encoder.write_all(part).unwrap();
        encoder.flush().unwrap();
        let mut body = std::mem::take(encoder.get_mut());
        if kind == RecordType::COMPRESSED2 {
            body.splice(..0, endian.u64_bytes(body.len() as u64));
            body.resize(body.len().next_multiple_of(8), 0);
        }
        out.extend(record(endian, kind, &body));
    }
    out
}

fn compressed_spans(bytes: &[u8]) -> Vec<std::ops::Range<usize>> {
    let all = spans(bytes).into_iter();
    all.filter_map(|(kind, span)| (kind == RecordType::COMPRESSED).then_some(span))
        .collect()
}

#[test]
fn records_that_straddle_chunks_read_as_plain_ones() {
    for endian in BOTH_ORDERS {
        let header = header(endian);
        let records = round(&header, 0..200);
        let plain = Form::FILE.write(&header, std::slice::from_ref(&records));
        let plain = Contents::from_bytes(&plain).unwrap();
        assert_eq!(plain.samples().len(), 200);
        for kind in [RecordType::COMPRESSED, RecordType::COMPRESSED2] {
            for (step, form) in [(3, Form::FILE), (101, Form::PIPE), (5001, Form::FILE)] {
                let bytes = form.write(&header, &[compress(&records, step, kind, endian)]);
                let contents = Contents::piped(&bytes, 77).unwrap();
                assert_eq!(contents.samples(), plain.samples());
                assert_eq!(contents.warnings(), "");
            }
        }
    }
}

#[test]
fn a_hole_in_perfs_stream_ends_it_without_inventing_samples() {
    let header = header(Endian::Little);
    let stream = compress(
        &round(&header, 0..400),
        1000,
        RecordType::COMPRESSED,
        header.endian,
    );
    let whole = Form::FILE.write(&header, &[stream]);
    let original = Contents::from_bytes(&whole).unwrap();
    let chunks = compressed_spans(&whole);
    for hole in &chunks[..chunks.len() - 1] {
        let mut bytes = whole.clone();
        bytes[hole.clone()].fill(0);
        let contents = Contents::from_bytes(&bytes).unwrap();
        let before = Contents::from_bytes(&whole[..hole.start]).unwrap();
        assert_eq!(contents.samples(), before.samples());
        assert!(original.samples().starts_with(&contents.samples()));
        let warnings = contents.warnings();
        assert!(
            warnings.contains(&format!("offset {:#x}", hole.start)),
            "{warnings}"
        );
        assert!(warnings.contains("depend on damaged ones"), "{warnings}");
    }
}

#[test]
fn damage_to_our_own_stream_costs_one_round() {
    let header = header(Endian::Little);
    // Rounds of this size take two compressed records each.
    let whole = Form::COMPRESSED.write(&header, &rounds(&header, 3, 5000));
    let chunks = compressed_spans(&whole);
    assert_eq!(chunks.len(), 6);
    let original = Contents::from_bytes(&whole).unwrap();
    let original = original.samples();
    for hole in [&chunks[2], &chunks[3]] {
        for hole in [hole.clone(), hole.start + 8..hole.end] {
            let mut bytes = whole.clone();
            bytes[hole.clone()].fill(0);
            let contents = Contents::from_bytes(&bytes).unwrap();
            assert!(
                contents.samples().starts_with(&original[..5000]),
                "{hole:?}"
            );
            assert!(
                contents.samples().ends_with(&original[10_000..]),
                "{hole:?}"
            );
            assert!(contents.warnings().contains("offset 0x"), "{hole:?}");
        }
    }
}
