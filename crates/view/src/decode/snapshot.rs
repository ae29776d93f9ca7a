//! An Arm snapshot as a [`Trace`].

use std::num::NonZeroUsize;

use corescope_trace::snapshot::{Memory, Snapshot};

use super::{Follow, Source, Trace};

impl Follow for Memory {}

impl Trace<Memory> {
    /// Its bytes come from [`Snapshot::read`].
    pub fn of_snapshot(snapshot: &Snapshot, threads: NonZeroUsize) -> Self {
        let sources = snapshot.sources.iter().map(|source| Source {
            buffer: snapshot.buffers[source.buffer].name.clone(),
            id: source.lane.config.trace_id(),
            config: source.lane.config,
            code: source.lane.code,
        });
        Trace {
            sources: sources.collect(),
            codes: snapshot.memories.clone(),
            threads,
            splits_skipped: true,
        }
    }
}
