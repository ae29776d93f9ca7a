//! Recordings from other machines, whose contents their own perf has stated.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::read_to_string;

use corescope_perfdata::{Endian, Feature, RecordType, Side};
use corescope_testkit::shared;
use flate2::read::GzDecoder;

use crate::support::{Contents, parse_script};

fn for_each_file(mut check: impl FnMut(&BTreeMap<&str, &str>, &std::path::Path)) {
    let Some(corpus) = shared("corpus") else {
        return;
    };
    let table = fs::read_to_string(corpus.join("EXPECTED.tsv")).unwrap();
    let (titles, rows) = table.split_once('\n').unwrap();
    assert!(rows.lines().count() > 50);
    for row in rows.lines() {
        let row: BTreeMap<_, _> = titles.split('\t').zip(row.split('\t')).collect();
        check(&row, &corpus.join(row["file"]));
    }
}

#[test]
fn every_public_file_gives_its_sample_count() {
    let mut failures = Vec::new();
    for_each_file(|row, path| {
        let contents = Contents::at(path);
        let count = contents.samples().len();
        if count.to_string() != row["samples_total"] || contents.notes.is_damaged() {
            failures.push(format!(
                "{path:?}: {count} samples; {}",
                contents.warnings()
            ));
        }
    });
    assert!(failures.is_empty(), "{failures:#?}");
}

#[test]
fn every_public_file_gives_the_same_through_a_pipe() {
    for_each_file(|_, path| {
        let piped = Contents::piped(&fs::read(path).unwrap(), 4093).unwrap();
        let stored = Contents::at(path);
        assert!(piped.records == stored.records, "{path:?}");
        assert_eq!(*piped.header.events, *stored.header.events, "{path:?}");
        assert_eq!(piped.warnings(), stored.warnings(), "{path:?}");
    });
}

#[test]
fn samples_belong_to_the_events_that_perf_gives_them() {
    let mut failures = Vec::new();
    for_each_file(|row, path| {
        let contents = Contents::at(path);
        let events = &contents.header.events;
        let mut counts = vec![0; events.len()];
        for kept in contents.samples() {
            match contents.decode(kept).counters {
                None => counts[kept.event] += 1,
                Some(counters) => counters.iter().for_each(|counter| {
                    counts[events.index_of_id(counter.id.unwrap()).unwrap()] += 1
                }),
            }
        }
        let named = events.iter().zip(counts).filter(|(_, count)| *count > 0);
        let named: Vec<_> = named
            .map(|(event, count)| format!("{}={count}", event.name))
            .collect();
        let expected = match row["file"] {
            // perf 6.1 cannot read the name that this recording has.
            "perf-data/simpleperf-perf_with_tracepoint_event.data" => {
                row["samples_per_event"].replace("unknown tracepoint", "sched:sched_switch")
            }
            name if name.contains("quipper-piped.header_fe") => {
                row["samples_per_event"].replace(":uH", ":u")
            }
            _ => row["samples_per_event"].to_owned(),
        };
        if expected != "-" && named.join(";") != expected {
            failures.push(format!("{path:?}: {named:?} is not {expected}"));
        }
    });
    assert!(failures.is_empty(), "{failures:#?}");
}

#[test]
fn features_and_side_records_of_public_files_decode() {
    for_each_file(|row, path| {
        let contents = Contents::at(path);
        for (column, feature) in [("arch", Feature::ARCH), ("perf_version", Feature::VERSION)] {
            if row[column] != "-" {
                let found = contents.header.features.string(feature);
                assert_eq!(found.as_deref(), Some(row[column]), "{path:?}");
            }
        }
        for kept in &contents.records {
            use RecordType as T;
            if matches!(kept.kind, T::MMAP | T::MMAP2 | T::COMM | T::FORK | T::EXIT) {
                assert!(Side::parse(contents.record(kept)).is_some(), "{path:?}");
            }
        }
    });
}

#[test]
fn foreign_recordings_give_what_their_native_perf_printed() {
    let Some(folder) = shared("recordings") else {
        return;
    };
    let arm64 = ["dwarf", "fp", "group-read"].map(|name| ("arm64", name, Endian::Little));
    let s390x = ["dwarf", "pipe", "group-read"].map(|name| ("s390x", name, Endian::Big));
    for (arch, name, endian) in arm64.into_iter().chain(s390x) {
        let path = folder.join(arch).join(name).with_extension("data");
        let script = File::open(path.with_extension("script.txt.gz")).unwrap();
        let expected = parse_script(&read_to_string(GzDecoder::new(script)).unwrap());
        assert!(expected.len() > 50, "{path:?}");
        let piped = Contents::piped(&fs::read(&path).unwrap(), 61).unwrap();
        for contents in [Contents::at(&path), piped] {
            assert_eq!(contents.header.endian, endian);
            assert_eq!(contents.warnings(), "", "{path:?}");
            assert_eq!(contents.lines(), expected, "{path:?}");
        }
    }
}

#[test]
fn big_endian_attr_flags_and_features_decode() {
    use corescope_perfdata::AttrFlags as F;
    let Some(path) = shared("recordings/s390x/group-read.data") else {
        return;
    };
    let Contents { header, .. } = Contents::at(&path);
    let member = F::EXCLUDE_KERNEL | F::EXCLUDE_HV | F::SAMPLE_ID_ALL | F::EXCLUDE_GUEST;
    assert_eq!(header.events[1].attr.flags | F::EXCLUDE_GUEST, member);
    assert!(header.events[0].attr.flags.contains(F::DISABLED | F::MMAP2));
    assert_eq!(header.features.string(Feature::ARCH).unwrap(), "s390x");
    assert_eq!(header.features.total_memory(), Some(1_012_684));
    assert_eq!(header.features.groups().unwrap()[0].members, 0..2);
}
