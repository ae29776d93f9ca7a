//! simpleperf's and hiperf's symbol sections, written here by their published layouts.

use corescope_perfdata::{Addressing, Endian, Feature, Features, SymbolTable};
use proptest::prelude::*;

use crate::support::seeded;

fn tables() -> impl Strategy<Value = Vec<SymbolTable>> {
    let text = || prop::collection::vec(1..=255_u8, 0..200);
    let symbols = prop::collection::vec((any::<u64>(), any::<u32>(), text()), 0..5);
    let addressing = prop_oneof![
        Just(Addressing::Kernel),
        Just(Addressing::MappingOffset(0)),
        any::<u64>().prop_map(Addressing::FileOffset),
    ];
    let table = (text(), addressing, symbols);
    prop::collection::vec(
        table.prop_map(|(path, addressing, symbols)| SymbolTable {
            path,
            addressing,
            symbols,
        }),
        0..5,
    )
}

fn sized(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_le_bytes(), bytes].concat()
}

fn varint(value: u64) -> Vec<u8> {
    match value {
        ..0x80 => vec![value as u8],
        _ => [vec![value as u8 | 0x80], varint(value >> 7)].concat(),
    }
}

fn number(field: u64, value: u64) -> Vec<u8> {
    // Protobuf leaves out zeros.
    match value {
        0 => Vec::new(),
        _ => [varint(field << 3), varint(value)].concat(),
    }
}

fn nested(field: u64, bytes: &[u8]) -> Vec<u8> {
    [&varint(field << 3 | 2), &varint(bytes.len() as u64), bytes].concat()
}

fn encode(feature: Feature, table: &SymbolTable) -> Vec<u8> {
    let (kind, address, offset): (u32, u64, u64) = match table.addressing {
        Addressing::Kernel => (0, 0, 0),
        Addressing::MappingOffset(bias) => (1, bias, 0),
        Addressing::FileOffset(bias) => (2, bias.wrapping_add(0x1000), 0x1000),
    };
    let symbols = |text: fn(&[u8]) -> Vec<u8>| {
        let mut out = (table.symbols.len() as u32).to_le_bytes().to_vec();
        for (address, size, name) in &table.symbols {
            out.extend([&address.to_le_bytes()[..], &size.to_le_bytes(), &text(name)].concat());
        }
        out
    };
    let start = [&kind.to_le_bytes()[..], &address.to_le_bytes()].concat();
    let offset_bytes = offset.to_le_bytes().to_vec();
    match feature {
        Feature::SIMPLEPERF_FILE => {
            let text = |text: &[u8]| [text, b"\0"].concat();
            sized(&[text(&table.path), start, symbols(text), offset_bytes].concat())
        }
        Feature::SIMPLEPERF_FILE2 => {
            let mut out = [
                nested(1, &table.path),
                number(2, kind.into()),
                number(3, address),
            ]
            .concat();
            for (address, size, name) in &table.symbols {
                out.extend(nested(
                    4,
                    &[
                        number(1, *address),
                        number(2, (*size).into()),
                        nested(3, name),
                    ]
                    .concat(),
                ));
            }
            out.extend(nested(if kind == 1 { 7 } else { 6 }, &number(1, offset)));
            out.extend(nested(99, b"of a later version"));
            sized(&out)
        }
        _ => {
            let text = |text: &[u8]| sized(&[text, b"\0"].concat());
            [
                text(&table.path),
                start,
                offset_bytes,
                text(b"b111d"),
                symbols(text),
            ]
            .concat()
        }
    }
}

fn read(feature: Feature, payload: &[u8]) -> Vec<SymbolTable> {
    let mut features = Features::new(Endian::Little);
    features.set_payload(feature, payload.to_vec());
    SymbolTable::all(&features)
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn whole_tables_are_read_and_damage_spares_those_before_it(
        tables in tables(),
        feature in prop::sample::select(&SymbolTable::FEATURES[..]),
        place: prop::sample::Index,
        noise: u8,
    ) {
        let mut payload = match feature {
            Feature::HIPERF_SYMBOLS => (tables.len() as u32).to_le_bytes().to_vec(),
            _ => Vec::new(),
        };
        let mut ends = Vec::new();
        for table in &tables {
            payload.extend(encode(feature, table));
            ends.push(payload.len());
        }
        prop_assert_eq!(&read(feature, &payload), &tables);

        let place = place.index(payload.len() + 1);
        let whole = &tables[..ends.partition_point(|&end| end <= place)];
        prop_assert_eq!(read(feature, &payload[..place]), whole);
        payload[place..].iter_mut().step_by(7).for_each(|byte| *byte ^= noise);
        prop_assert!(read(feature, &payload).starts_with(whole));
    }
}
