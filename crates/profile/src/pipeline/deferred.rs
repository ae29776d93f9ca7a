//! Samples whose user frames the kernel sends later, on the way back to user space.

use corescope_perfdata::{
    ChainBuilder, ChainItem, Header, Held, Record, Sample, Words, chain_items,
};
use rustc_hash::FxHashMap;

/// A thread that never returns to user space must not hold back its samples without limit.
const MAX_WAITING_BYTES: usize = 64 << 20;

/// A sample record, and the index of its event.
pub(crate) type Waiting = (Vec<u8>, usize);

#[derive(Default)]
pub(crate) struct Deferred {
    by_cookie: FxHashMap<u64, Vec<Waiting>>,
    bytes: usize,
}

impl Deferred {
    /// Keeps the sample if its chain is unfinished, and says so.
    pub fn hold(&mut self, held: Held<'_>, sample: &Sample<'_>) -> bool {
        let last = sample
            .chain
            .and_then(|chain| chain_items(chain, sample.mode()).last());
        let (Some(ChainItem::Deferred(cookie)), true) = (last, self.bytes < MAX_WAITING_BYTES)
        else {
            return false;
        };
        self.bytes += held.record.bytes.len();
        self.by_cookie
            .entry(cookie)
            .or_default()
            .push((held.record.bytes.to_vec(), held.event));
        true
    }

    /// The samples that waited for `user`, with it joined on.
    pub fn complete(&mut self, cookie: u64, user: Words<'_>, header: &Header) -> Vec<Waiting> {
        let mut samples = self.by_cookie.remove(&cookie).unwrap_or_default();
        let mut builder = ChainBuilder::new(header.endian);
        for (bytes, event) in &mut samples {
            self.bytes -= bytes.len();
            let attr = &header.events[*event].attr;
            let mut join = || {
                let mut sample = Sample::parse(Record::at(bytes, header.endian)?, attr)?;
                sample.chain = Some(builder.joined(sample.chain?, user));
                let mut joined = Vec::new();
                sample
                    .encode(attr, header.endian, &mut joined)
                    .then_some(joined)
            };
            if let Some(joined) = join() {
                *bytes = joined;
            }
        }
        samples
    }

    /// The samples whose user frames never came.
    pub fn abandon(&mut self) -> Vec<Waiting> {
        let mut cookies: Vec<_> = self.by_cookie.drain().collect();
        cookies.sort_unstable_by_key(|(cookie, _)| *cookie);
        cookies
            .into_iter()
            .flat_map(|(_, samples)| samples)
            .collect()
    }
}
