//! What a later perf may add changes nothing but one note.

use corescope_perfdata::{Feature, RecordType};

use crate::made_up::{
    ATTR_STRIDE, ATTRS_OFFSET, ATTRS_SIZE, BOTH_ORDERS, Form, header, record, rounds, with_word,
    word,
};
use crate::support::Contents;

fn assert_one_note(newer: &[u8], older: &[u8]) {
    let [newer, older] = [newer, older].map(|bytes| Contents::from_bytes(bytes).unwrap());
    assert_eq!(older.samples().len(), 40);
    assert_eq!(newer.samples(), older.samples());
    assert_eq!(*newer.header.events, *older.header.events);
    assert!(!newer.notes.is_damaged());
    assert_eq!(
        newer.notes.messages(),
        [
            "skipped what this version does not know: record type 40 (1 of them), record type 99 (1 of them), feature 60, the end of 200-byte attrs"
        ]
    );
}

fn with_unknown_records(
    mut rounds: Vec<Vec<u8>>,
    endian: corescope_perfdata::Endian,
) -> Vec<Vec<u8>> {
    rounds[0].extend(record(endian, RecordType(40), &[0; 48]));
    rounds[0].extend(record(endian, RecordType(99), &[7; 24]));
    rounds
}

#[test]
fn in_a_file() {
    for endian in BOTH_ORDERS {
        let mut header = header(endian);
        let rounds = rounds(&header, 2, 20);
        let older = Form::FILE.write(&header, &rounds);
        header.features.set_payload(Feature(60), vec![1; 16]);
        let mut newer = Form::FILE.write(&header, &with_unknown_records(rounds, endian));

        let (table, moved) = (word(&newer, ATTRS_OFFSET, endian) as usize, newer.len());
        for entry in newer[table..][..2 * 144].to_vec().chunks(144) {
            newer.extend([&entry[..128], &[0; 16], &[0xee; 56], &entry[128..]].concat());
        }
        for (field, value) in [(ATTR_STRIDE, 216), (ATTRS_OFFSET, moved), (ATTRS_SIZE, 432)] {
            newer = with_word(&newer, field, value as u64, endian);
        }
        assert_one_note(&newer, &older);
    }
}

#[test]
fn in_a_pipe() {
    for endian in BOTH_ORDERS {
        let header = header(endian);
        let rounds = rounds(&header, 2, 20);
        let older = Form::PIPE.write(&header, &rounds);
        let mut newer = older[..16].to_vec();
        for event in header.events.iter() {
            let mut body = event.attr.encode(endian);
            body[4..8].copy_from_slice(&endian.u32_bytes(200));
            body.resize(200, 0);
            body.extend(event.ids.iter().flat_map(|&id| endian.u64_bytes(id)));
            newer.extend(record(endian, RecordType::ATTR, &body));
        }
        newer.extend(record(
            endian,
            RecordType::FEATURE,
            &[endian.u64_bytes(60), [1; 8]].concat(),
        ));
        newer.extend(with_unknown_records(rounds, endian).concat());
        assert_one_note(&newer, &older);
    }
}
