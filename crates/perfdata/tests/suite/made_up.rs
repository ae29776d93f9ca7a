//! Recordings whose every byte is known.

use std::fs;
use std::ops::Range;

use corescope_perfdata::write::Writer;
use corescope_perfdata::{
    Attr, AttrFlags, CpuMode, Endian, Event, Feature, Features, Header, Mmap, Record, RecordType,
    Sample, SampleId, SampleType, Side, Words,
};
use tempfile::NamedTempFile;

use crate::support::Contents;

pub const BOTH_ORDERS: [Endian; 2] = [Endian::Little, Endian::Big];

/// Offsets in the file header.
pub const ATTR_STRIDE: usize = 16;
pub const ATTRS_OFFSET: usize = 24;
pub const ATTRS_SIZE: usize = 32;
pub const DATA_OFFSET: usize = 40;
pub const DATA_SIZE: usize = 48;
pub const FEATURE_BITS: Range<usize> = 72..104;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Form {
    pub pipe: bool,
    pub compression: Option<u32>,
}

impl Form {
    pub const FILE: Self = Self::new(false, None);
    pub const PIPE: Self = Self::new(true, None);
    pub const COMPRESSED: Self = Self::new(false, Some(1));
    pub const ALL: [Self; 4] = [
        Self::FILE,
        Self::PIPE,
        Self::COMPRESSED,
        Self::new(true, Some(3)),
    ];

    const fn new(pipe: bool, compression: Option<u32>) -> Self {
        Self { pipe, compression }
    }

    pub fn start(self, header: &Header, file: fs::File) -> Writer {
        if self.pipe {
            Writer::to_pipe(Box::new(file), header, self.compression).unwrap()
        } else {
            Writer::to_file(file, header, self.compression).unwrap()
        }
    }

    /// A finished recording of these rounds of records.
    pub fn write(self, header: &Header, rounds: &[Vec<u8>]) -> Vec<u8> {
        let file = NamedTempFile::new().unwrap();
        let mut writer = self.start(header, file.reopen().unwrap());
        for round in rounds {
            writer.pending().extend(round);
            writer.flush().unwrap();
        }
        writer.finish().unwrap();
        fs::read(file.path()).unwrap()
    }
}

/// Two events: one whose samples have a fixed size, and one with call chains.
pub fn header(endian: Endian) -> Header {
    use SampleType as S;
    let event = |config, more, ids: [u64; 2]| {
        let mut attr = Attr::new(Attr::TYPE_SOFTWARE, config);
        attr.sample_period = 1;
        attr.sample_type = S::IDENTIFIER | S::IP | S::TID | S::TIME | S::PERIOD | more;
        attr.flags = AttrFlags::SAMPLE_ID_ALL | AttrFlags::EXCLUDE_GUEST;
        Event::new(attr, ids.to_vec())
    };
    let mut features = Features::new(endian);
    features.set_string(Feature::HOSTNAME, "host");
    features.set_string(Feature::ARCH, "x86_64");
    features.set_cpu_counts(2, 2);
    features.set_command_line(&["record".to_owned(), "true".to_owned()]);
    let events = vec![
        event(0, S::empty(), [100, 101]),
        event(2, S::CALLCHAIN, [102, 103]),
    ];
    Header::new(endian, events, features)
}

/// One sample for each number, which gives its time, and a mapping before every tenth.
pub fn round(header: &Header, numbers: Range<u64>) -> Vec<u8> {
    let (mut out, endian) = (Vec::new(), header.endian);
    for number in numbers {
        let event = &header.events[number as usize % 2];
        let (task, time, id) = (Some((70, 71)), Some(1000 + number), Some(event.ids[0]));
        if number % 10 == 0 {
            let mut trailer = SampleId::default();
            (trailer.task, trailer.time, trailer.id) = (task, time, id);
            let mut mmap = Mmap::new(CpuMode::User, 0x40_0000, 0x1000, 0, b"/made/up");
            (mmap.pid, mmap.tid) = (70, 71);
            Side::Mmap(mmap).encode(&trailer, &event.attr, endian, &mut out);
        }
        let chain = noise(number, 8 * (number as usize % 7));
        let mut sample = Sample::default();
        (sample.task, sample.time, sample.id) = (task, time, id);
        (sample.ip, sample.period) = (Some(0x40_0000 + number), Some(1 + number));
        sample.misc = CpuMode::User as u16;
        sample.chain = Some(Words::new(&chain, endian));
        assert!(sample.encode(&event.attr, endian, &mut out));
    }
    out
}

pub fn rounds(header: &Header, count: u64, each: u64) -> Vec<Vec<u8>> {
    let round = |at| round(header, at * each..(at + 1) * each);
    (0..count).map(round).collect()
}

/// A file as perf would leave it: without our spare copy of the features.
pub fn like_perf(header: &Header, rounds: &[Vec<u8>]) -> Vec<u8> {
    let mut bytes = Form::FILE.write(header, rounds);
    let start = word(&bytes, DATA_OFFSET, header.endian) as usize;
    bytes[start - 8..start].fill(0);
    bytes
}

pub fn record(endian: Endian, kind: RecordType, body: &[u8]) -> Vec<u8> {
    let size = endian.u16_bytes(u16::try_from(8 + body.len()).unwrap());
    [&endian.u32_bytes(kind.0)[..], &[0, 0], &size, body].concat()
}

pub fn word(bytes: &[u8], offset: usize, endian: Endian) -> u64 {
    endian.u64(*bytes[offset..].first_chunk().unwrap())
}

pub fn with_word(bytes: &[u8], offset: usize, value: u64, endian: Endian) -> Vec<u8> {
    let mut changed = bytes.to_vec();
    changed[offset..offset + 8].copy_from_slice(&endian.u64_bytes(value));
    changed
}

pub fn noise(seed: u64, length: usize) -> Vec<u8> {
    let step = |state: &u64| {
        Some(
            state
                .wrapping_mul(0x2545_f491_4f6c_dd1d)
                .wrapping_add(0x9e37_79b9),
        )
    };
    let states = std::iter::successors(Some(seed), step).skip(2);
    states
        .map(|state| (state >> 56) as u8)
        .take(length)
        .collect()
}

/// Where each record of an undamaged recording lies.
pub fn spans(bytes: &[u8]) -> Vec<(RecordType, Range<usize>)> {
    let header = Contents::from_bytes(bytes).unwrap().header;
    let data = header.data.unwrap_or(16..bytes.len() as u64);
    let mut end = data.start as usize;
    let records = Record::all(&bytes[end..data.end as usize], header.endian);
    let span = |record: Record<'_>| {
        end += record.bytes.len();
        (record.kind, end - record.bytes.len()..end)
    };
    records.map(span).collect()
}
