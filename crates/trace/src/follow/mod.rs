//! Follows the program through its code, as the packets of any protocol direct.

mod block;
mod cache;
mod returns;

pub use block::Block;
pub use cache::BlockCache;
use cache::{INDIRECT, Link, UNLINKED};
use returns::ReturnStack;

use crate::isa::Place;
use crate::packet::Atoms;
use crate::{Code, Context, Event, GapCause, Sink, Space};

/// Where the core is, and in what state.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Path {
    position: Position,
    context: Context,
    /// The client's answer, until an event calls it into question.
    space: Option<Space>,
    returns: Option<ReturnStack>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Position {
    Unknown,
    /// After an indirect branch, whose target is on the return stack unless an address comes.
    /// `next` follows the branch in memory. A call puts it on the stack once its target is known.
    Branching {
        next: Place,
        is_call: bool,
    },
    /// The same, once it is clear that no target will come.
    Astray {
        next: Place,
    },
    At(Place),
    /// At the start of this block of the current space.
    In(Link),
}

impl Path {
    pub fn new(has_return_stack: bool) -> Path {
        let returns = has_return_stack.then(ReturnStack::default);
        Path {
            position: Position::Unknown,
            context: Context::default(),
            space: None,
            returns,
        }
    }

    /// Drops what only holds for this cache and the current space.
    pub fn detach(&mut self, cache: &BlockCache) {
        if let Position::In(link) = self.position {
            self.position = Position::At(cache.blocks[link as usize].place());
        }
        self.space = None;
    }
}

pub struct Follower<'a, C> {
    pub path: &'a mut Path,
    pub cache: &'a mut BlockCache,
    pub client: &'a mut C,
}

impl<'a, C: Code + Sink> Follower<'a, C> {
    pub fn new(path: &'a mut Path, cache: &'a mut BlockCache, client: &'a mut C) -> Self {
        Follower {
            path,
            cache,
            client,
        }
    }

    pub fn context(&self) -> Context {
        self.path.context
    }

    /// That of the next instruction, if no later packet is needed to tell it.
    pub fn address(&self) -> Option<u64> {
        match self.path.position {
            Position::At(place) => Some(place.address),
            Position::In(link) => Some(self.cache.blocks[link as usize].start),
            _ => None,
        }
    }

    pub fn set_context(&mut self, offset: u64, context: Context) {
        self.path.context = context;
        self.report(offset, Event::Context(context));
    }

    pub fn report(&mut self, offset: u64, event: Event) {
        if matches!(
            event,
            Event::Context(_) | Event::Timestamp(_) | Event::TraceOn | Event::Exception { .. }
        ) {
            self.path.detach(self.cache);
        }
        self.client.event(offset, event);
    }

    /// Reports a gap, and waits for an address.
    pub fn gap(&mut self, offset: u64, cause: GapCause, address: Option<u64>) {
        self.lose_track();
        self.client.event(offset, Event::gap(cause, address));
    }

    /// Calls and returns will pass unseen, so the return stack is of no more use.
    pub fn lose_track(&mut self) {
        self.path.position = Position::Unknown;
        self.clear_returns();
    }

    pub fn clear_returns(&mut self) {
        if let Some(returns) = &mut self.path.returns {
            returns.clear();
        }
    }

    /// The trace gave the address of the next instruction.
    #[inline]
    pub fn go_to(&mut self, place: Place) {
        if let Some(returns) = &mut self.path.returns
            && let Position::Branching {
                next,
                is_call: true,
            } = self.path.position
        {
            returns.push(next);
        }
        self.path.position = Position::At(place);
    }

    /// The next instruction, now that no address can come for it any more.
    #[inline(never)]
    pub fn settle(&mut self, offset: u64) -> Option<Place> {
        match self.path.position {
            Position::Unknown | Position::Astray { .. } => None,
            Position::At(place) => Some(place),
            Position::In(link) => Some(self.cache.blocks[link as usize].place()),
            Position::Branching { next, .. } => {
                let target = self.path.returns.as_mut().and_then(ReturnStack::pop);
                match target {
                    Some(place) => self.go_to(place),
                    None => {
                        self.gap(offset, GapCause::MissingTarget, Some(next.address));
                        self.path.position = Position::Astray { next };
                    }
                }
                target
            }
        }
    }

    #[inline]
    fn space(&mut self) -> Space {
        *self
            .path
            .space
            .get_or_insert_with(|| self.client.space(&self.path.context))
    }

    #[inline(always)]
    fn current_block(&mut self, offset: impl FnOnce() -> u64) -> Option<Link> {
        let place = match self.path.position {
            Position::At(place) => place,
            Position::In(link) => return Some(link),
            _ => self.settle(offset())?,
        };
        let space = self.space();
        Some(self.cache.find(self.client, space, place))
    }

    /// Runs one block for each atom. `offset_of` gives the offset of the nth atom's packet.
    #[inline(always)]
    pub fn run_atoms(&mut self, atoms: Atoms, offset_of: impl Fn(u32) -> u64) {
        let mut left = atoms.count;
        while left > 0 {
            let done = atoms.count - left;
            let Some(first) = self.current_block(|| offset_of(done)) else {
                return;
            };
            let link;
            (link, left) = self
                .cache
                .walk(first, atoms.bits >> done, left, self.client);
            left -= 1;
            let last = atoms.count - 1 - left;
            let taken = atoms.bits >> last & 1 == 1;
            match self.cache.links[link as usize][usize::from(taken)] {
                UNLINKED => self.leave_unlinked(link, taken, || offset_of(last)),
                next => {
                    let block = &self.cache.blocks[link as usize];
                    self.client.range(block.range(taken));
                    self.path.position = match next {
                        INDIRECT => Position::Branching {
                            next: block.next(),
                            is_call: false,
                        },
                        _ => Position::In(next),
                    };
                }
            }
        }
    }

    /// Leaves a block the slow way, and links it if nothing more has to be done next time.
    #[inline(never)]
    fn leave_unlinked(&mut self, link: Link, taken: bool, offset: impl FnOnce() -> u64) {
        let block = self.cache.blocks[link as usize];
        if block.flaw.is_some() {
            return self.break_off(offset(), &block);
        }
        self.leave(&block, taken);
        let calls = taken && block.last.kind.is_call();
        let next = match self.path.position {
            _ if self.cache.is_full() || calls && self.path.returns.is_some() => return,
            Position::Branching { .. } => INDIRECT,
            Position::At(place) => {
                let space = self.space();
                let next = self.cache.find(self.client, space, place);
                self.path.position = Position::In(next);
                next
            }
            _ => return,
        };
        self.cache.links[link as usize][usize::from(taken)] = next;
    }

    fn leave(&mut self, block: &Block, taken: bool) {
        self.client.range(block.range(taken));
        let is_call = taken && block.last.kind.is_call() && self.path.returns.is_some();
        self.path.position = Position::Branching {
            next: block.next(),
            is_call,
        };
        if let Some(place) = block.successor(taken) {
            self.go_to(place);
        }
    }

    /// Reports as much of a flawed block as there is.
    fn break_off(&mut self, offset: u64, block: &Block) {
        if block.instructions > 0 {
            self.client.range(block.range(!block.last.kind.is_branch()));
        }
        self.gap(
            offset,
            block.flaw.unwrap_or(GapCause::WrongCode),
            Some(block.end()),
        );
    }

    fn read(&mut self, place: Place, is_complete: impl Fn(&Block) -> bool) -> Block {
        let space = self.space();
        Block::read(self.client, space, place, self.cache.waypoints, is_complete)
    }

    /// Runs the instructions before `end`, where an exception struck. With `guesses`, a branch
    /// without a target is taken to have led to the next instruction.
    pub fn run_until(&mut self, offset: u64, end: u64, guesses: bool) {
        let start = match (self.settle(offset), self.path.position) {
            (None, Position::Astray { next }) if guesses && self.path.returns.is_none() => {
                Some(next)
            }
            (start, _) => start,
        };
        let Some(place) = start.filter(|place| place.address < end) else {
            return;
        };
        let block = self.read(place, |block| block.end() >= end);
        match block.flaw {
            None if block.end() == end => self.leave(&block, !block.last.kind.is_branch()),
            _ => self.break_off(offset, &block),
        }
    }

    /// Runs up to and including the instruction at `last`, which alone is taken.
    pub fn run_through(&mut self, offset: u64, last: Place) {
        let place = self
            .settle(offset)
            .filter(|place| place.address <= last.address)
            .unwrap_or(last);
        let block = self.read(place, |block| block.end() > last.address);
        match block.flaw {
            None if block.range(true).last() == last.address => self.leave(&block, true),
            _ => self.break_off(offset, &block),
        }
    }

    /// Runs `count` instructions and goes to `next`. They are a range if none can branch away.
    pub fn run_count(&mut self, offset: u64, count: Option<u32>, next: Place) {
        let start = match self.path.position {
            Position::Branching { .. } if self.path.returns.is_none() => None,
            _ => self.settle(offset),
        };
        let is_last = |block: &Block| Some(block.instructions) == count;
        let block = start
            .map(|place| self.read(place, |block| is_last(block) || block.last.kind.is_branch()));
        let falls_through = |block: &Block| block.end() == next.address;
        match block.filter(|block| block.flaw.is_none() && is_last(block)) {
            Some(block) if falls_through(&block) => self.leave(&block, !block.last.conditional),
            Some(block) if block.last.kind.is_branch() => self.leave(&block, true),
            _ if count == Some(0) => {}
            _ => {
                self.lose_track();
                let start = start.map(|place| place.address);
                self.report(
                    offset,
                    Event::UnknownPath {
                        start,
                        next: next.address,
                        instructions: count,
                    },
                );
            }
        }
        self.go_to(next);
    }
}
