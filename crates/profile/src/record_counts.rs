//! How many records of each type a recording holds.

use std::collections::BTreeMap;

use corescope_perfdata::{Header, RecordType, Records};

use crate::error::Error;

pub struct RecordCounts {
    pub by_type: BTreeMap<RecordType, u64>,
    /// Sample records, by the index of the event that overflowed.
    pub samples: Vec<u64>,
    pub warnings: Vec<String>,
}

impl RecordCounts {
    pub fn read(header: &Header, records: Records) -> Result<Self, Error> {
        let (mut by_type, mut samples) = (BTreeMap::new(), vec![0; header.events.len()]);
        let notes = records.in_order(header, |held| {
            *by_type.entry(held.record.kind).or_default() += 1;
            samples[held.event] += u64::from(held.record.kind == RecordType::SAMPLE);
            Ok::<(), Error>(())
        })?;
        Ok(Self {
            by_type,
            samples,
            warnings: notes.messages(),
        })
    }
}
