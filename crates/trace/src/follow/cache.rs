//! Each basic block is read once, and linked to the blocks that follow it.

use rustc_hash::FxHashMap;

use super::block::Block;
use crate::isa::{Place, Waypoints};
use crate::{Code, Isa, Kind, Space};

/// The cache starts over at this size, about 80 MB.
const MOST_BLOCKS: usize = 1 << 20;

/// A block's index, or a value past every index.
pub type Link = u32;
/// The way out of a block has not been taken yet, or needs more than a link.
pub const UNLINKED: Link = Link::MAX;
/// The trace tells where the way leads.
pub const INDIRECT: Link = Link::MAX - 1;

#[derive(Debug)]
pub struct BlockCache {
    pub waypoints: Waypoints,
    pub blocks: Vec<Block>,
    /// For each block, where it leads when not taken and when taken. Each step of a walk waits
    /// for one of these, so they are kept dense.
    pub links: Vec<[Link; 2]>,
    by_place: FxHashMap<(Space, u64, Isa), Link>,
}

impl BlockCache {
    pub fn new(waypoints: Waypoints) -> BlockCache {
        BlockCache {
            waypoints,
            blocks: Vec::new(),
            links: Vec::new(),
            by_place: FxHashMap::default(),
        }
    }

    pub fn is_full(&self) -> bool {
        self.blocks.len() >= MOST_BLOCKS
    }

    /// The block from `place` to the next waypoint. A full cache may forget all others.
    #[inline]
    pub fn find(&mut self, code: &mut impl Code, space: Space, place: Place) -> Link {
        match self.by_place.get(&(space, place.address, place.isa)) {
            Some(&link) => link,
            None => self.add(code, space, place),
        }
    }

    #[inline(never)]
    fn add(&mut self, code: &mut impl Code, space: Space, place: Place) -> Link {
        if self.is_full() {
            *self = BlockCache::new(self.waypoints);
        }
        let all = self.waypoints.all;
        let block = Block::read(code, space, place, self.waypoints, |block| {
            all || block.last.kind != Kind::Plain
        });
        let link = self.blocks.len() as Link;
        self.blocks.push(block);
        self.links.push([UNLINKED; 2]);
        self.by_place
            .insert((space, place.address, place.isa), link);
        link
    }
}
