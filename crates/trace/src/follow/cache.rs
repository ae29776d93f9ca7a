//! Each basic block is read once, and linked to the blocks that follow it.

use std::hash::BuildHasher;

use hashbrown::HashTable;
use rustc_hash::FxBuildHasher;

use super::block::Block;
use crate::isa::{Place, Waypoints};
use crate::{Code, Isa, Kind, Sink, Space};

/// The cache starts over at this size, about 60 MB.
const MOST_BLOCKS: usize = 1 << 20;

/// A block's index, or a value past every index.
pub type Link = u32;
/// The way out of a block has not been taken yet, or needs more than a link.
pub const UNLINKED: Link = Link::MAX;
/// The trace tells where the way leads.
pub const INDIRECT: Link = Link::MAX - 1;

const RECENT_SLOTS: usize = 2048;

#[derive(Clone, Copy, Debug)]
struct Recent {
    space: Space,
    address: u64,
    isa: Isa,
    link: Link,
}

#[derive(Debug)]
pub struct BlockCache {
    pub waypoints: Waypoints,
    pub blocks: Vec<Block>,
    /// For each block, where it leads when not taken and when taken. Each step of a walk waits
    /// for one of these, so they are kept dense.
    pub links: Vec<[Link; 2]>,
    by_place: HashTable<Link>,
    /// The latest answers of `by_place`, which take one load here and three there.
    recent: Box<[Option<Recent>; RECENT_SLOTS]>,
}

impl BlockCache {
    pub fn new(waypoints: Waypoints) -> BlockCache {
        BlockCache {
            waypoints,
            blocks: Vec::new(),
            links: Vec::new(),
            by_place: HashTable::new(),
            recent: Box::new([None; RECENT_SLOTS]),
        }
    }

    pub fn is_full(&self) -> bool {
        self.blocks.len() >= MOST_BLOCKS
    }

    /// The block from `place` to the next waypoint. A full cache may forget all others.
    #[inline]
    pub fn find(&mut self, code: &mut impl Code, space: Space, place: Place) -> Link {
        let Place { address, isa } = place;
        let slot = (address >> 2 ^ address >> 13) as usize % RECENT_SLOTS;
        if let Some(recent) = self.recent[slot]
            && (recent.address, recent.space, recent.isa) == (address, space, isa)
        {
            return recent.link;
        }
        let link = self.search(code, space, place);
        self.recent[slot] = Some(Recent {
            space,
            address,
            isa,
            link,
        });
        link
    }

    #[inline(never)]
    fn search(&mut self, code: &mut impl Code, space: Space, place: Place) -> Link {
        let is_wanted = |&link: &Link| {
            let block = &self.blocks[link as usize];
            block.place() == place && block.space == space
        };
        match self.by_place.find(hash(space, place.address), is_wanted) {
            Some(&link) => link,
            None => self.add(code, space, place),
        }
    }

    /// Reports a block and follows its link for each of `count` atoms but the last, or until a
    /// link is missing. Returns the block that it stops before, and how many atoms are left.
    ///
    /// Most runs end in an indirect branch. Stopping by the count foresees that sooner than the
    /// chain of loads does. As a function of its own, it keeps the sink's totals in registers.
    #[inline(never)]
    pub fn walk(
        &self,
        mut link: Link,
        mut atoms: u64,
        mut count: u32,
        sink: &mut impl Sink,
    ) -> (Link, u32) {
        let links = &self.links[..];
        let blocks = &self.blocks[..links.len()];
        assert!((link as usize) < links.len());
        while count > 1 {
            let next = links[link as usize][atoms as usize & 1];
            if next as usize >= links.len() {
                break;
            }
            sink.range(blocks[link as usize].range(atoms & 1 == 1));
            (link, atoms, count) = (next, atoms >> 1, count - 1);
        }
        (link, count)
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
        let hash_of = |&link: &Link| {
            let block = &self.blocks[link as usize];
            hash(block.space, block.start)
        };
        self.by_place.insert_unique(hash_of(&link), link, hash_of);
        link
    }
}

#[inline]
fn hash(space: Space, address: u64) -> u64 {
    FxBuildHasher.hash_one((space, address))
}
