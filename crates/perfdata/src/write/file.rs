//! A seekable file that is valid after every write.
//!
//! perf wants the feature table right after the records, where the next round overwrites it.
//! So the payloads go before the records, and each round takes three steps: the header drops
//! its features, the records and a new table are written, and the header takes both in.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use super::trace::with_payloads;
use crate::attr::PORTABLE_SIZE;
use crate::bytes::{Encoder, Endian};
use crate::features::Features;
use crate::file_header::{
    FILE_HEADER_SIZE, FeatureSet, FileHeader, Lifeline, SECTION_SIZE, Section,
};
use crate::read::Header;
use crate::record::{self, RecordType};

pub(super) struct FileSink {
    file: File,
    endian: Endian,
    header: FileHeader,
    lifeline: Lifeline,
    /// Points at the payloads before the records.
    table: Vec<u8>,
    trace_index: Vec<Range<u64>>,
}

impl FileSink {
    pub fn start(file: File, header: &Header, features: &Features) -> io::Result<Self> {
        let endian = header.endian;
        let mut out = vec![0; FILE_HEADER_SIZE];
        let mut attrs = Vec::new();
        for event in header.events.iter() {
            let ids = Section {
                offset: out.len() as u64,
                size: 8 * event.ids.len() as u64,
            };
            Encoder::new(&mut out, endian).words(event.ids.iter().copied());
            ids.encode(Encoder::new(&mut attrs, endian).bytes(&event.attr.encode_portable(endian)));
        }
        let attr_section = Section {
            offset: out.len() as u64,
            size: attrs.len() as u64,
        };
        out.extend(attrs);

        let table_offset = out.len() as u64;
        let (set, table_size, sections) = lay_out(features, table_offset, endian);
        let table = sections[..table_size].to_vec();
        let lifeline = Lifeline {
            features: set,
            table_offset,
            finished: false,
        };
        out.extend(sections);
        out.extend(lifeline.encode(endian));

        // perf takes a file without records for a broken one.
        let start = out.len();
        record::encode(&mut out, endian, RecordType::FINISHED_ROUND, 0, |_| {});
        let header = FileHeader {
            attr_stride: (PORTABLE_SIZE + SECTION_SIZE) as u64,
            attrs: attr_section,
            data: Section {
                offset: start as u64,
                size: (out.len() - start) as u64,
            },
            features: set,
        };
        out[..FILE_HEADER_SIZE].copy_from_slice(&header.encode(endian));
        out.extend(&table);
        file.write_all_at(&out, 0)?;
        Ok(Self {
            file,
            endian,
            header,
            lifeline,
            table,
            trace_index: Vec::new(),
        })
    }

    pub fn append(&mut self, records: &[u8]) -> io::Result<()> {
        let mut next = self.header;
        next.data.size += records.len() as u64;
        self.commit(next, records, &self.table)?;
        for (offset, record, _) in with_payloads(records, self.endian) {
            if record.kind == RecordType::AUXTRACE {
                let start = self.header.data.end() + offset as u64;
                self.trace_index
                    .push(start..start + record.bytes.len() as u64);
            }
        }
        self.header = next;
        Ok(())
    }

    pub fn finish(self, mut features: Features) -> io::Result<()> {
        if !self.trace_index.is_empty() {
            features.set_trace_index(&self.trace_index);
        }
        let (set, _, sections) = lay_out(&features, self.header.data.end(), self.endian);
        self.commit(
            FileHeader {
                features: set,
                ..self.header
            },
            &[],
            &sections,
        )?;
        let lifeline = Lifeline {
            finished: true,
            ..self.lifeline
        }
        .encode(self.endian);
        self.file
            .write_all_at(&lifeline, self.header.data.offset - Lifeline::SIZE as u64)
    }

    fn commit(&self, next: FileHeader, records: &[u8], table: &[u8]) -> io::Result<()> {
        let end = self.header.data.end();
        self.write_header(FileHeader {
            features: FeatureSet::default(),
            ..self.header
        })?;
        let written = self.file.write_all_at(records, end);
        if let Err(error) = written.and_then(|()| self.file.write_all_at(table, next.data.end())) {
            // The old table's space is still allocated, so a full disk can take it back.
            // If not, the header without features is valid too.
            let _ = self.file.set_len(end + self.table.len() as u64);
            let _ = self
                .file
                .write_all_at(&self.table, end)
                .and_then(|()| self.write_header(self.header));
            return Err(error);
        }
        self.write_header(next)
    }

    fn write_header(&self, header: FileHeader) -> io::Result<()> {
        self.file.write_all_at(&header.encode(self.endian), 0)
    }
}

/// A feature table for `offset` followed by its payloads, with its features and its own size.
fn lay_out(features: &Features, offset: u64, endian: Endian) -> (FeatureSet, usize, Vec<u8>) {
    let table_size = features.iter().count() * SECTION_SIZE;
    let (mut table, mut payloads) = (Vec::new(), Vec::new());
    for (_, payload) in features.iter() {
        let offset = offset + (table_size + payloads.len()) as u64;
        Section {
            offset,
            size: payload.len() as u64,
        }
        .encode(&mut Encoder::new(&mut table, endian));
        Encoder::new(&mut payloads, endian).padded(payload, payload.len().next_multiple_of(8));
    }
    table.extend(payloads);
    (
        features.iter().map(|(feature, _)| feature).collect(),
        table_size,
        table,
    )
}
