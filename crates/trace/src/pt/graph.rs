//! x86 code as blocks that name their successors, so that a walk needs no lookups.
//!
//! A block gets its number when something first leads to it, and is read when the trace gets there.

use std::cell::Cell;

use rustc_hash::FxHashMap;

use crate::follow::Block;
use crate::isa::{Place, Waypoints};
use crate::{Code, GapCause, Isa, Kind, Range, Space};

/// The graph starts over at this size, about 100 MB.
const MOST_NODES: usize = 1 << 20;
const RECENT_SLOTS: usize = 4096;

/// A node's index, or a value past every index.
pub type Link = u32;
/// The way needs more than a link.
pub const NOWHERE: Link = Link::MAX;

/// What it takes to leave a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Unread,
    Direct,
    /// A direct branch, in a loop that has no other kind.
    Endless,
    Conditional,
    Return,
    Indirect,
    Flawed(GapCause),
}

/// Where a block leads if the next choice is "not taken", and if it is "taken".
pub type Ways = [Link; 2];

/// What leaving a block does besides.
#[derive(Clone, Copy, Debug)]
pub struct Effect {
    /// What it leaves just above the return stack, and how the top then moves.
    pub pushed: Link,
    pub rise: i8,
    /// How many choices it uses up.
    pub choices: u8,
}

impl Effect {
    const NONE: Effect = Effect {
        pushed: NOWHERE,
        rise: 0,
        choices: 0,
    };
}

#[derive(Clone, Copy, Debug)]
pub struct Node {
    pub exit: Exit,
    /// Whether its branch may change the privilege level, and so the address space.
    pub is_far: bool,
    /// The bit of each [`Emitter`](crate::isa::Emitter) among its instructions.
    pub emitters: u8,
    pub range: Range,
    /// Of a direct branch.
    pub target: Link,
    pub space: Space,
}

impl Node {
    pub fn place(&self) -> Place {
        Place {
            address: self.range.start,
            isa: self.range.isa,
        }
    }
}

/// Stands for an address space and an instruction set.
pub type View = u32;

#[derive(Debug, Default)]
pub struct Graph {
    pub nodes: Vec<Node>,
    /// For each node. Each step of a walk waits for these, so they are kept dense.
    pub ways: Vec<Ways>,
    pub effects: Vec<Effect>,
    by_place: FxHashMap<(Space, u64, Isa), Link>,
    views: FxHashMap<(Space, Isa), View>,
    last_view: Option<((Space, Isa), View)>,
    /// The latest targets of indirect branches. It is empty until there is a view.
    recent: Vec<(u64, View, Link)>,
}

#[inline]
fn slot(address: u64) -> usize {
    (address ^ address >> 12) as usize % RECENT_SLOTS
}

impl Graph {
    pub fn is_full(&self) -> bool {
        self.nodes.len() >= MOST_NODES
    }

    /// Never 0.
    pub fn view(&mut self, space: Space, isa: Isa) -> View {
        match self.last_view {
            Some((known, view)) if known == (space, isa) => view,
            _ => {
                self.recent.resize(RECENT_SLOTS, (0, 0, NOWHERE));
                let next = self.views.len() as View + 1;
                let view = *self.views.entry((space, isa)).or_insert(next);
                self.last_view = Some(((space, isa), view));
                view
            }
        }
    }

    #[inline]
    pub fn recall(&self, view: View, address: u64) -> Option<Link> {
        let &(known, seen_in, link) = self.recent.get(slot(address))?;
        ((known, seen_in) == (address, view) && view != 0).then_some(link)
    }

    pub fn remember(&mut self, view: View, address: u64, link: Link) {
        self.recent[slot(address)] = (address, view, link);
    }

    pub fn link(&mut self, space: Space, Place { address, isa }: Place) -> Link {
        *self
            .by_place
            .entry((space, address, isa))
            .or_insert_with(|| {
                self.ways.push([NOWHERE; 2]);
                self.effects.push(Effect::NONE);
                self.nodes.push(Node {
                    exit: Exit::Unread,
                    is_far: false,
                    emitters: 0,
                    range: Range {
                        start: address,
                        end: address,
                        instructions: 0,
                        isa,
                        last_size: 0,
                        kind: Kind::Plain,
                        conditional: false,
                        taken: true,
                    },
                    target: NOWHERE,
                    space,
                });
                self.nodes.len() as Link - 1
            })
    }

    /// Reads a block and those that its direct branches lead to. So an endless loop is known
    /// before any of it runs, whatever the graph held.
    pub fn read(&mut self, code: &mut impl Code, mut link: Link) {
        let mut chain = Vec::new();
        while self.nodes[link as usize].exit == Exit::Unread {
            self.read_one(code, link);
            let node = &self.nodes[link as usize];
            if node.exit != Exit::Direct {
                return;
            }
            chain.push(link);
            link = node.target;
            if chain.len() == MOST_NODES {
                return self.bar(&chain, Exit::Flawed(GapCause::WrongCode));
            }
        }
        let lap = chain.iter().position(|it| *it == link);
        self.bar(&chain[lap.unwrap_or(chain.len())..], Exit::Endless);
    }

    /// Keeps the walk from following these by their links.
    fn bar(&mut self, links: &[Link], exit: Exit) {
        for &link in links {
            self.nodes[link as usize].exit = exit;
            self.ways[link as usize] = [NOWHERE; 2];
        }
    }

    fn read_one(&mut self, code: &mut impl Code, link: Link) {
        let mut node = self.nodes[link as usize];
        let (space, emitters) = (node.space, Cell::new(0));
        let is_branch = |it: &Block| {
            emitters.set(emitters.get() | it.last.emitter.map_or(0, |it| it as u8));
            it.last.kind != Kind::Plain
        };
        let block = Block::read(code, space, node.place(), Waypoints::default(), is_branch);
        let (last, target) = (block.last, block.successor(true));
        (node.range, node.is_far, node.emitters) = (block.range(true), last.is_far, emitters.get());
        node.exit = match (block.flaw, target) {
            (Some(cause), _) => Exit::Flawed(cause),
            (_, Some(target)) => {
                node.target = self.link(space, target);
                match last.conditional {
                    true => Exit::Conditional,
                    false => Exit::Direct,
                }
            }
            _ if last.kind == Kind::Return && !last.is_far => Exit::Return,
            _ => Exit::Indirect,
        };
        let mut effect = Effect::NONE;
        match node.exit {
            Exit::Conditional => effect.choices = 1,
            Exit::Return => (effect.choices, effect.rise) = (1, -1),
            Exit::Flawed(_) => {}
            // A call of the next instruction only fetches its address, and never returns.
            _ if last.kind.is_call() && !last.is_far && target != Some(block.next()) => {
                (effect.pushed, effect.rise) = (self.link(space, block.next()), 1);
            }
            _ => {}
        }
        self.effects[link as usize] = effect;
        self.ways[link as usize] = match node.exit {
            Exit::Conditional => [self.link(space, block.next()), node.target],
            _ => [node.target; 2],
        };
        self.nodes[link as usize] = node;
    }
}
