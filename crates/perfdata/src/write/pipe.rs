//! The start of a pipe-mode stream: the header as records.

use crate::bytes::Encoder;
use crate::features::{Feature, Features};
use crate::file_header::{MAGIC, PIPE_HEADER_SIZE, UPDATE_NAME};
use crate::read::Header;
use crate::record::{self, RecordType};

/// What fits in a record beside an attr.
const MAX_IDS: usize = 8000;

pub(super) fn preamble(header: &Header, features: &Features) -> std::io::Result<Vec<u8>> {
    let endian = header.endian;
    let mut out = Vec::new();
    Encoder::new(&mut out, endian)
        .u64(MAGIC)
        .u64(PIPE_HEADER_SIZE as u64);
    for event in header.events.iter() {
        // With one event, no record needs an ID to be understood.
        if event.ids.len() > MAX_IDS && header.events.len() > 1 {
            let advice =
                format!("a pipe holds at most {MAX_IDS} descriptors of an event; write to a file");
            return Err(std::io::Error::other(advice));
        }
        record::encode(&mut out, endian, RecordType::ATTR, 0, |e| {
            e.bytes(&event.attr.encode_portable(endian))
                .words(event.ids.iter().copied().take(MAX_IDS));
        });
    }
    for (feature, payload) in features.iter() {
        let size = payload.len().next_multiple_of(8);
        match feature {
            Feature::TRACING_DATA => {
                record::encode(&mut out, endian, RecordType::TRACING_DATA, 0, |e| {
                    e.u32(size as u32).u32(0);
                });
                Encoder::new(&mut out, endian).padded(payload, size);
            }
            Feature::BUILD_ID => {
                for entry in features.build_ids() {
                    entry.encode(RecordType::BUILD_ID, endian, &mut out);
                }
            }
            // perf stops at a feature record that it does not know.
            _ if feature > Feature::PMU_CAPS => {}
            // perf tells the versions of some features apart by their size, so there is no padding.
            _ => {
                record::encode(&mut out, endian, RecordType::FEATURE, 0, |e| {
                    e.u64(feature.0.into()).bytes(payload);
                });
            }
        }
    }
    // The feature that names the events is left out if it outgrows a record.
    for event in header.events.iter() {
        if let Some(&id) = event.ids.first() {
            record::encode(&mut out, endian, RecordType::EVENT_UPDATE, 0, |e| {
                e.u64(UPDATE_NAME).u64(id).c_string(event.name.as_bytes());
            });
        }
    }
    Ok(out)
}
