//! Cut and overwritten recordings keep every whole sample, and say where and why.

use std::collections::HashSet;
use std::ops::Range;

use corescope_perfdata::{
    Endian, Error, Feature, RecordType, Sample, SampleId, SampleType, Side, chain_items,
};
use corescope_testkit::shared;
use proptest::prelude::*;
use proptest::sample::Index;

use crate::made_up::{
    ATTR_STRIDE, ATTRS_OFFSET, ATTRS_SIZE, BOTH_ORDERS, DATA_SIZE, Form, header, like_perf, noise,
    record, rounds, spans, with_word, word,
};
use crate::support::{Contents, seeded};

/// A recording, and where its samples lie.
struct Intact {
    bytes: Vec<u8>,
    endian: Endian,
    samples: Vec<Range<usize>>,
    data: Range<usize>,
}

impl Intact {
    fn new(bytes: Vec<u8>) -> Self {
        let spans = spans(&bytes);
        let data = spans[0].1.start..spans.last().unwrap().1.end;
        let samples = spans
            .into_iter()
            .filter(|(kind, _)| *kind == RecordType::SAMPLE);
        Self {
            endian: Contents::from_bytes(&bytes).unwrap().header.endian,
            samples: samples.map(|(_, span)| span).collect(),
            bytes,
            data,
        }
    }

    fn like_perf(endian: Endian) -> Self {
        let header = header(endian);
        Self::new(like_perf(&header, &rounds(&header, 3, 20)))
    }

    /// `contents` has every sample outside `harmed`, and no more than there were.
    fn assert_kept(&self, contents: &Contents, harmed: Range<usize>) {
        let samples = contents.samples();
        let found: HashSet<&[u8]> = samples.iter().map(|kept| kept.bytes.as_slice()).collect();
        for span in &self.samples {
            let is_whole = span.end <= harmed.start || span.start >= harmed.end;
            assert!(
                !is_whole || found.contains(&self.bytes[span.clone()]),
                "damage at {harmed:?} lost the sample at {span:?}: {}",
                contents.warnings()
            );
        }
        assert!(samples.len() <= self.samples.len(), "damage at {harmed:?}");
    }

    fn cut(&self, length: usize) -> Option<Contents> {
        match Contents::from_bytes(&self.bytes[..length]) {
            Ok(contents) => {
                let whole = self.samples.iter().filter(|span| span.end <= length);
                assert_eq!(contents.samples().len(), whole.count(), "cut at {length}");
                Some(contents)
            }
            Err(error) => {
                assert!(length < self.samples[0].start, "cut at {length}: {error}");
                assert!(matches!(error, Error::Empty) || error.to_string().contains("offset 0"));
                None
            }
        }
    }

    fn overwrite(&self, start: usize, with: &[u8]) -> Contents {
        let mut bytes = self.bytes.clone();
        let harmed = start..start + with.len();
        bytes[harmed.clone()].copy_from_slice(with);
        let contents =
            Contents::from_bytes(&bytes).unwrap_or_else(|error| panic!("{harmed:?}: {error}"));
        self.assert_kept(&contents, harmed);
        if contents.samples().len() < self.samples.len() {
            assert!(
                contents.warnings().contains("offset 0x"),
                "damage at {start}"
            );
        }
        contents
    }
}

#[test]
fn a_file_cut_at_any_byte() {
    for endian in BOTH_ORDERS {
        let intact = Intact::like_perf(endian);
        for length in 0..intact.bytes.len() - 8 {
            if let Some(contents) = intact.cut(length) {
                assert!(contents.warnings().contains("offset 0x"), "cut at {length}");
            }
        }
    }
}

#[test]
fn a_stream_cut_at_any_byte() {
    let header = header(Endian::Little);
    let intact = Intact::new(Form::PIPE.write(&header, &rounds(&header, 2, 10)));
    let edges: Vec<usize> = spans(&intact.bytes)
        .iter()
        .map(|(_, span)| span.end)
        .collect();
    for length in 0..intact.bytes.len() {
        if let Some(contents) = intact.cut(length) {
            assert_eq!(
                contents.notes.is_damaged(),
                !edges.contains(&length),
                "cut at {length}"
            );
        }
    }
}

#[test]
fn our_own_file_keeps_its_features_when_cut_in_half() {
    let header = header(Endian::Little);
    for form in [Form::FILE, Form::COMPRESSED] {
        let bytes = form.write(&header, &rounds(&header, 10, 50));
        let half = bytes.len() / 2;
        let contents = Contents::from_bytes(&bytes[..half]).unwrap();
        assert!(contents.samples().len() >= 200);
        assert_eq!(
            contents.header.features.string(Feature::HOSTNAME).unwrap(),
            "host"
        );
        assert!(
            contents
                .warnings()
                .contains(&format!("cut at offset {half:#x}"))
        );
    }
}

#[test]
fn overwritten_sizes_in_the_header_and_its_tables() {
    for endian in BOTH_ORDERS {
        let intact = Intact::like_perf(endian);
        let attrs = word(&intact.bytes, ATTRS_OFFSET, endian) as usize;
        let ids = [attrs + 136, attrs + 144 + 136];
        let features = (0..5).map(|entry| intact.data.end + 16 * entry + 8);
        for field in [ATTR_STRIDE, ATTRS_SIZE, DATA_SIZE]
            .into_iter()
            .chain(ids)
            .chain(features)
        {
            let (old, length) = (
                word(&intact.bytes, field, endian),
                intact.bytes.len() as u64,
            );
            for value in [
                0,
                1,
                old / 2,
                old - 8,
                old + 8,
                2 * old,
                length,
                3 << 30,
                u64::MAX,
            ] {
                let contents =
                    Contents::from_bytes(&with_word(&intact.bytes, field, value, endian))
                        .unwrap_or_else(|error| panic!("{value} at {field}: {error}"));
                let warnings = contents.warnings();
                assert_eq!(
                    contents.samples().len(),
                    60,
                    "{value} at {field}: {warnings}"
                );
                assert!(
                    value < length || warnings.contains("offset 0x"),
                    "{value} at {field}"
                );
            }
        }
    }
}

#[test]
fn overwritten_lengths_inside_features() {
    let intact = Intact::like_perf(Endian::Little);
    for offset in (intact.data.end..intact.bytes.len()).step_by(4) {
        decode_everything(&intact.overwrite(offset, &(3_u32 << 30).to_le_bytes()));
    }
}

#[test]
fn overwritten_record_sizes() {
    for endian in BOTH_ORDERS {
        let intact = Intact::like_perf(endian);
        for (_, span) in spans(&intact.bytes) {
            for size in (0..400).step_by(8).chain([1, 9, 333, 2000, u16::MAX]) {
                intact.overwrite(span.start + 6, &endian.u16_bytes(size));
            }
        }
    }
}

#[test]
fn regions_of_zeros_or_noise_at_any_byte() {
    for endian in BOTH_ORDERS {
        let intact = Intact::like_perf(endian);
        for start in intact.data.clone() {
            intact.overwrite(start, &[0; 150]);
            intact.overwrite(start, &noise(start as u64, 150));
        }
    }
}

#[test]
fn a_warning_gives_the_place_the_size_and_the_cause() {
    let intact = Intact::like_perf(Endian::Little);
    let (start, end) = (intact.samples[3].start, intact.samples[8].start);
    assert_eq!(
        intact.overwrite(start, &vec![0; end - start]).warnings(),
        format!(
            "skipped {} damaged bytes at offset {start:#x}: a record is smaller than its header",
            end - start
        )
    );
}

#[test]
fn real_recordings_cut_and_overwritten() {
    for name in [
        "recordings/arm64/dwarf.data",
        "recordings/s390x/dwarf.data",
        "recordings/arm64/group-read.data",
        "corpus/perf-data/quipper-callgraph-3.8.data",
        "corpus/perf-data/quipper-i686-3.4.data",
    ] {
        let Some(path) = shared(name) else { return };
        let intact = Intact::new(std::fs::read(path).unwrap());
        assert!(
            intact
                .cut(intact.bytes.len() / 2)
                .unwrap()
                .warnings()
                .contains("is cut at offset")
        );
        let size = word(&intact.bytes, DATA_SIZE, intact.endian) as usize;
        for start in intact
            .data
            .clone()
            .step_by(size / 40 + 1)
            .filter(|start| start + 4096 < intact.data.end)
        {
            intact.overwrite(start, &[0; 4096]);
            intact.overwrite(start, &noise(start as u64, 4096));
        }
    }
}

#[test]
fn a_stale_header_inside_a_stack_copy_is_not_taken_for_a_sample() {
    let mut header = header(Endian::Little);
    let mut event = header.events[0].clone();
    event.attr.sample_type |= SampleType::STACK_USER;
    let encode = |time, stack: &[u8]| {
        let (mut sample, mut out) = (Sample::default(), Vec::new());
        sample.misc = corescope_perfdata::CpuMode::User as u16;
        (sample.time, sample.user_stack) = (Some(time), Some(stack));
        assert!(sample.encode(&event.attr, Endian::Little, &mut out));
        out
    };
    let stale = [&[0; 128], &encode(1, &[0; 256])[..128]].concat();
    let records = [
        encode(2, &stale),
        encode(3, &[0; 256]),
        encode(4, &[0; 256]),
    ]
    .concat();
    header.events = corescope_perfdata::Events::new(vec![event]);
    let intact = Intact::new(like_perf(&header, &[records]));
    assert_eq!(
        intact
            .overwrite(intact.samples[0].start, &[0; 8])
            .samples()
            .len(),
        2
    );
}

#[test]
fn an_overwritten_payload_size_hides_no_samples() {
    let header = header(Endian::Little);
    let mut rounds = rounds(&header, 2, 10);
    let trace = record(
        header.endian,
        RecordType::AUXTRACE,
        &[&64_u64.to_le_bytes()[..], &[0; 32]].concat(),
    );
    rounds[0].extend([trace, noise(1, 64)].concat());
    let bytes = like_perf(&header, &rounds);
    assert_eq!(Contents::from_bytes(&bytes).unwrap().warnings(), "");
    let field = Contents::from_bytes(&bytes)
        .unwrap()
        .header
        .data
        .unwrap()
        .start as usize
        + 8
        + rounds[0].len()
        - 104;
    for size in [1 << 20, u64::MAX] {
        let contents =
            Contents::from_bytes(&with_word(&bytes, field, size, header.endian)).unwrap();
        assert_eq!(contents.samples().len(), 20);
        assert!(contents.warnings().contains("a record's payload"));
    }
}

/// Every delivered sample must decode, and nothing else may panic.
fn decode_everything(contents: &Contents) {
    let features = &contents.header.features;
    std::hint::black_box((
        (
            features.string(Feature::ARCH),
            features.command_line(),
            features.cpu_counts(),
        ),
        (
            features.pmus(),
            features.groups(),
            features.build_ids(),
            features.tracing_data(),
        ),
    ));
    for kept in &contents.records {
        let (record, attr) = (
            contents.record(kept),
            &contents.header.events[kept.event].attr,
        );
        if kept.kind == RecordType::SAMPLE {
            let sample = contents.decode(kept);
            std::hint::black_box((
                sample
                    .chain
                    .map(|chain| chain_items(chain, sample.mode()).count()),
                sample.counters.map(|counters| counters.iter().count()),
                sample.branches.map(|branches| branches.iter().count()),
            ));
        } else {
            std::hint::black_box((Side::parse(record), SampleId::parse(record, attr)));
        }
    }
}

fn harm() -> impl Strategy<Value = Vec<u8>> {
    use prop::collection::vec;
    prop_oneof![
        vec(any::<u8>(), 1..40),
        vec(Just(0), 1..200),
        vec(Just(0xff), 1..9),
        vec(0..90_u8, 1)
    ]
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn arbitrary_damage_gives_records_or_a_placed_error(
        recording in crate::round_trip::recording(),
        harms in prop::collection::vec((any::<Index>(), harm()), 1..12),
        cut in prop::option::weighted(0.2, any::<Index>()),
    ) {
        let mut bytes = recording.write();
        for (place, harm) in harms {
            let start = place.index(bytes.len());
            bytes[start..].iter_mut().zip(harm).for_each(|(byte, new)| *byte = new);
            let length = cut.map_or(bytes.len(), |cut| 1 + cut.index(bytes.len()));
            match Contents::from_bytes(&bytes[..length]) {
                Ok(contents) => decode_everything(&contents),
                Err(error) => prop_assert!(error.to_string().contains("offset 0"), "{error}"),
            }
        }
    }
}
