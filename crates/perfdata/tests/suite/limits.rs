//! Each stated limit is enforced before the work that it bounds.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;

use corescope_perfdata::{Endian, Error, Reader, RecordType};
use tempfile::NamedTempFile;

use crate::made_up::{
    ATTR_STRIDE, ATTRS_OFFSET, ATTRS_SIZE, DATA_OFFSET, DATA_SIZE, Form, header, like_perf, record,
    round, rounds, with_word, word,
};
use crate::support::Contents;

const LE: Endian = Endian::Little;

fn small_file() -> Vec<u8> {
    let header = header(LE);
    like_perf(&header, &rounds(&header, 1, 10))
}

fn data_end(bytes: &[u8]) -> usize {
    (word(bytes, DATA_OFFSET, LE) + word(bytes, DATA_SIZE, LE)) as usize
}

/// Reads `bytes` followed by a hole, so that a huge section lies inside the file.
fn in_a_huge_file(bytes: &[u8]) -> Contents {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(bytes).unwrap();
    file.as_file().set_len(8 << 30).unwrap();
    Contents::at(file.path())
}

#[test]
fn what_is_no_recording_is_refused_by_name() {
    assert!(matches!(Contents::from_bytes(b""), Err(Error::Empty)));
    assert!(matches!(Contents::piped(b"", 1), Err(Error::Empty)));
    assert!(matches!(
        Contents::from_bytes(&[b'x'; 200]),
        Err(Error::NotPerfData)
    ));
    let folder = tempfile::TempDir::new().unwrap();
    assert!(matches!(
        Reader::open(folder.path()),
        Err(Error::NotPerfData)
    ));
}

#[test]
fn the_size_and_number_of_attrs() {
    let bytes = small_file();
    let without_copy = &bytes[..data_end(&bytes)];
    for (field, value, expected) in [
        (ATTR_STRIDE, 16 + 4104, "offset 0x10: an attr of 4104 bytes"),
        (ATTRS_SIZE, 144 * 65_536, "offset 0x20: 65536 events"),
    ] {
        let error = Reader::from_bytes(with_word(without_copy, field, value, LE))
            .err()
            .unwrap();
        assert!(error.to_string().contains(expected), "{error}");
    }
}

#[test]
fn an_endless_stream_of_attrs() {
    let header = header(LE);
    let start = Form::PIPE.write(&header, &[]);
    let attrs = record(LE, RecordType::ATTR, &header.events[0].attr.encode(LE)).repeat(100);
    let (output, mut input) = io::pipe().unwrap();
    let writer = std::thread::spawn(move || {
        input.write_all(&start).unwrap();
        std::iter::repeat(())
            .take_while(|()| input.write_all(&attrs).is_ok())
            .count()
            * attrs.len()
    });
    let error = Reader::from_file(File::from(OwnedFd::from(output)))
        .err()
        .unwrap();
    assert!(error.to_string().contains("65536 events"), "{error}");
    assert!(writer.join().unwrap() < 32 << 20);
}

#[test]
fn the_number_of_ids() {
    let bytes = small_file();
    let field = word(&bytes, ATTRS_OFFSET, LE) as usize + 128;
    let bytes = with_word(
        &with_word(&bytes, field, 1 << 20, LE),
        field + 8,
        8 * 4_194_305,
        LE,
    );
    let contents = in_a_huge_file(&bytes);
    assert!(contents.warnings().contains("limit of 4194304"));
    assert_eq!(contents.header.events[0].ids, [100, 101]);
    assert_eq!(contents.samples().len(), 10);
}

#[test]
fn the_size_of_features() {
    let bytes = small_file();
    let contents = in_a_huge_file(&with_word(&bytes, data_end(&bytes) + 8, 3 << 30, LE));
    assert!(
        contents
            .warnings()
            .ends_with("limit of 1 GiB; lost: HOSTNAME")
    );
    assert_eq!(contents.samples().len(), 10);
}

#[test]
fn decompression() {
    let header = header(LE);

    let filler = record(LE, RecordType::THREAD_MAP, &[0; 65_000]);
    let mut frame = zstd::Encoder::new(Vec::new(), 1).unwrap();
    for _ in 0..256 {
        frame.write_all(&filler).unwrap();
    }
    let bomb = record(LE, RecordType::COMPRESSED, &frame.finish().unwrap());
    let bytes = Form::FILE.write(&header, &[round(&header, 0..10), bomb.repeat(1000)]);

    let (header, records) = Reader::from_bytes(bytes).unwrap().split();
    let (mut samples, mut delivered) = (0, 0);
    let notes = records.in_order(&header, |held| {
        samples += usize::from(held.record.kind == RecordType::SAMPLE);
        delivered += held.record.bytes.len();
        Ok::<(), Error>(())
    });
    let warnings = notes.unwrap().messages().join("\n");
    assert!(warnings.contains("limit of 4096 times"), "{warnings}");
    assert!(delivered < 256 << 20, "{delivered}");
    assert_eq!(samples, 10);
}

#[test]
fn the_zstd_window() {
    let header = header(LE);
    let asks_for_a_gibibyte = [0x28, 0xb5, 0x2f, 0xfd, 0, (30 - 10) << 3, 0, 0];
    let frame = record(LE, RecordType::COMPRESSED, &asks_for_a_gibibyte);
    let bytes = Form::FILE.write(&header, &[frame, round(&header, 0..10)]);
    let contents = Contents::from_bytes(&bytes).unwrap();
    assert!(contents.warnings().contains("too much memory"));
    assert_eq!(contents.samples().len(), 10);
}

#[test]
fn the_period() {
    let header = header(LE);
    for (period, kept) in [(1 << 48, 1), ((1 << 48) + 1, 0)] {
        let sample = with_word(&round(&header, 2..3), 40, period, LE);
        let contents = Contents::from_bytes(&Form::FILE.write(&header, &[sample])).unwrap();
        assert_eq!(contents.samples().len(), kept);
        assert_eq!(contents.warnings().contains("impossible period"), kept == 0);
    }
}
