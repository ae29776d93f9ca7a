//! `COMPRESSED` records, in the form that perf 6.1 reads.

use std::io;

use super::trace::{must_stay_plain, with_payloads};
use crate::bytes::Endian;
use crate::features::Features;
use crate::record::{self, HEADER_SIZE, Record, RecordType};

/// perf allocates this much for what one record expands to.
const BLOCK_SIZE: usize = 1 << 20;
const MAX_DATA_PER_RECORD: usize = u16::MAX as usize - HEADER_SIZE;

pub(super) struct Compressor {
    zstd: zstd::bulk::Compressor<'static>,
    level: u32,
    records: Vec<u8>,
    bytes_in: u64,
    bytes_out: u64,
}

impl Compressor {
    pub fn new(level: u32) -> io::Result<Self> {
        let mut zstd = zstd::bulk::Compressor::new(level as i32)?;
        zstd.include_checksum(true)?;
        Ok(Self {
            zstd,
            level,
            records: Vec::new(),
            bytes_in: 0,
            bytes_out: 0,
        })
    }

    pub fn describe(&self, features: &mut Features) {
        let ratio = self.bytes_in.checked_div(self.bytes_out).unwrap_or(1);
        features.set_compression(self.level, ratio as u32, BLOCK_SIZE as u32);
    }

    pub fn compress(&mut self, plain: &[u8], endian: Endian) -> io::Result<&mut Vec<u8>> {
        self.records.clear();
        let mut done = 0;
        for (offset, record, size) in with_payloads(plain, endian) {
            if must_stay_plain(record.kind) {
                // A pipe's reader stops looking for the settings at the first compressed record.
                let leads = record.kind == RecordType::AUXTRACE_INFO;
                let start = if leads { done } else { offset };
                self.add_blocks(&plain[done..start], endian)?;
                done = offset + size;
                self.records.extend_from_slice(&plain[start..done]);
            }
        }
        self.add_blocks(&plain[done..], endian)?;
        self.bytes_in += plain.len() as u64;
        self.bytes_out += self.records.len() as u64;
        Ok(&mut self.records)
    }

    /// Each block of whole records is a zstd frame of its own, so damage costs only that block.
    fn add_blocks(&mut self, mut plain: &[u8], endian: Endian) -> io::Result<()> {
        while !plain.is_empty() {
            let limit = plain.len().min(BLOCK_SIZE);
            let whole: usize = Record::all(&plain[..limit], endian)
                .map(|record| record.bytes.len())
                .sum();
            let (block, rest) = plain.split_at(if whole == 0 { limit } else { whole });
            for piece in self.zstd.compress(block)?.chunks(MAX_DATA_PER_RECORD) {
                record::encode(&mut self.records, endian, RecordType::COMPRESSED, 0, |e| {
                    e.bytes(piece);
                });
            }
            plain = rest;
        }
        Ok(())
    }
}
