//! Records on their way to a worker, by reference.

use std::num::NonZeroU64;
use std::sync::Arc;

use corescope_perfdata::Chunk;

use crate::machine::Task;

const MAX_ITEMS: usize = 8192;
/// Every batch in flight keeps its windows of the file resident.
const MAX_BYTES: usize = 1 << 20;

#[derive(Clone, Copy)]
pub(super) struct Item {
    pub chunk: u32,
    pub offset: u32,
    pub task: u32,
    /// The event whose attr gives the record's layout.
    pub layout: u16,
    /// The event that it counts for, which in a group's sample is each member in turn.
    pub event: u16,
    /// How far that member moved since the sample before.
    pub delta: Option<NonZeroU64>,
}

#[derive(Default)]
pub(super) struct Batch {
    pub chunks: Vec<Arc<Chunk>>,
    pub tasks: Vec<Task>,
    pub items: Vec<Item>,
    pub bytes: usize,
}

impl Batch {
    #[inline]
    pub fn is_full(&self) -> bool {
        self.items.len() >= MAX_ITEMS || self.bytes >= MAX_BYTES
    }

    /// Takes the contents, leaving room for as many again.
    pub fn take(&mut self) -> Self {
        let items = Vec::with_capacity(self.items.len());
        std::mem::replace(
            self,
            Self {
                items,
                ..Self::default()
            },
        )
    }

    #[inline]
    pub fn keep(&mut self, chunk: &Arc<Chunk>) -> u32 {
        let recent = self
            .chunks
            .iter()
            .enumerate()
            .rev()
            .take(4)
            .find(|(_, kept)| Arc::ptr_eq(kept, chunk));
        let recent = recent.map(|(index, _)| index);
        recent.unwrap_or_else(|| {
            self.chunks.push(Arc::clone(chunk));
            self.chunks.len() - 1
        }) as u32
    }
}
