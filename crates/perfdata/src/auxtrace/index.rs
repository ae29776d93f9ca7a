//! The `AUXTRACE` feature: where in the file each buffer's record is. perf needs it to cut
//! buffers into their spans.

use std::ops::Range;

use crate::bytes::{Encoder, Words};
use crate::features::{Feature, Features};

impl Features {
    /// The place of each `AUXTRACE` record in the file, without its payload.
    #[doc(hidden)]
    pub fn trace_index(&self) -> Option<Vec<Range<u64>>> {
        let words = Words::new(self.payload(Feature::AUXTRACE)?, self.endian());
        // perf puts a count before the pairs, and simpleperf does not.
        let words: Vec<u64> = words.iter().skip(words.len() % 2).collect();
        let place = |&[offset, size]: &[u64; 2]| Some(offset..offset.checked_add(size)?);
        words.as_chunks().0.iter().map(place).collect()
    }

    pub(crate) fn set_trace_index(&mut self, places: &[Range<u64>]) {
        let mut payload = Vec::new();
        let pairs = places.iter().flat_map(|it| [it.start, it.end - it.start]);
        Encoder::new(&mut payload, self.endian())
            .u64(places.len() as u64)
            .words(pairs);
        self.set_payload(Feature::AUXTRACE, payload);
    }
}
