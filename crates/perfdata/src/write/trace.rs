//! Finding the hardware trace among the records that are being written.

use crate::bytes::Endian;
use crate::record::{Record, RecordType};

/// Each record of `bytes` with its offset, and the size of it and its payload together.
pub(super) fn with_payloads(
    bytes: &[u8],
    endian: Endian,
) -> impl Iterator<Item = (usize, Record<'_>, usize)> {
    let mut offset = 0;
    std::iter::from_fn(move || {
        let (start, record) = (offset, Record::at(&bytes[offset..], endian)?);
        let size = (record.bytes.len() as u64).saturating_add(record.payload_size());
        offset += size.min((bytes.len() - start) as u64) as usize;
        Some((start, record, offset - start))
    })
}

/// Whether perf seeks such records in the file itself, and so misses compressed ones.
pub(super) fn must_stay_plain(kind: RecordType) -> bool {
    use RecordType as T;
    matches!(
        kind,
        T::AUXTRACE_INFO | T::AUXTRACE | T::AUX | T::AUX_OUTPUT_HW_ID
    )
}
