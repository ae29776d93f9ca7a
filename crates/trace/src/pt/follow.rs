//! Walks x86 code as far as each packet proves that it ran.

use std::hint::select_unpredictable;

use super::graph::{BACK, Exit, Graph, Link, NOWHERE, Node, View};
use crate::follow::Block;
use crate::isa::{Place, Waypoints};
use crate::{Code, Context, Gap, GapCause, Isa, Range, Sink, Space};

/// The choices that no branch has used yet.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Choices {
    /// The oldest is the highest.
    bits: u64,
    pub count: u32,
}

impl Choices {
    #[inline]
    pub fn has_room_for(&self, count: u32) -> bool {
        self.count + count < u64::BITS
    }

    #[inline]
    pub fn add(&mut self, bits: u64, count: u32) {
        self.count += count;
        self.bits |= bits << 1 << (u64::BITS - 1 - self.count);
    }
}

/// Where the core is, and where its calls return to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Path {
    at: Link,
    /// A ring, deeper than the hardware's. The stack reaches down from `top` to a [`NOWHERE`].
    returns: [Link; 256],
    top: u8,
    /// That of the links, if there are any.
    space: Option<Space>,
    /// 0 once an event has called the space or the instruction set into question.
    view: View,
    /// While there are no links: the position, and the stack from its top down.
    parked: Option<(Option<Place>, Vec<Place>)>,
}

impl Default for Path {
    fn default() -> Path {
        Path {
            at: NOWHERE,
            returns: [NOWHERE; 256],
            top: 0,
            space: None,
            view: 0,
            parked: None,
        }
    }
}

impl Path {
    /// Drops what only holds for this graph and the current space.
    pub fn park(&mut self, graph: &Graph) {
        let place = |link: Link| graph.nodes.get(link as usize).map(Node::place);
        let stack =
            (0..u8::MAX).map(|depth| self.returns[usize::from(self.top.wrapping_sub(depth))]);
        let live = || (place(self.at), stack.map_while(place).collect());
        let parked = Some(self.parked.clone().unwrap_or_else(live));
        *self = Path {
            // With nothing to keep, it equals a fresh path.
            parked: parked.filter(|it| *it != (None, Vec::new())),
            ..Path::default()
        };
    }
}

pub struct Follower<'a, C> {
    path: &'a mut Path,
    graph: &'a mut Graph,
    pub client: &'a mut C,
}

fn gap(cause: GapCause, address: u64) -> Gap {
    Gap {
        cause,
        address: Some(address),
    }
}

impl<'a, C: Code + Sink> Follower<'a, C> {
    pub fn new(path: &'a mut Path, graph: &'a mut Graph, client: &'a mut C) -> Self {
        let mut this = Follower {
            path,
            graph,
            client,
        };
        this.unpark();
        this
    }

    fn unpark(&mut self) {
        if let Some((at, stack)) = self.path.parked.take() {
            let isa = at.map_or(Isa::X86_64, |it| it.isa);
            let space = self.client.space(&context(isa));
            self.path.space = Some(space);
            self.path.at = at.map_or(NOWHERE, |place| self.link(space, place));
            self.path.top = stack.len() as u8;
            for (depth, place) in stack.into_iter().rev().enumerate() {
                self.path.returns[depth + 1] = self.link(space, place);
            }
        }
    }

    /// A kernel's code is the same in every process, and so is read only once.
    fn link(&mut self, mut space: Space, place: Place) -> Link {
        if place.address >> 63 == 1 {
            space = self.client.space(&Context {
                exception_level: Some(1),
                ..context(place.isa)
            });
        }
        self.graph.link(space, place)
    }

    fn node(&self) -> &Node {
        &self.graph.nodes[self.path.at as usize]
    }

    /// That of the next instruction.
    pub fn address(&self) -> Option<u64> {
        let node = self.graph.nodes.get(self.path.at as usize)?;
        Some(node.range.start)
    }

    pub fn doubt_view(&mut self) {
        self.path.view = 0;
    }

    pub fn clear_returns(&mut self) {
        self.path.returns[usize::from(self.path.top)] = NOWHERE;
    }

    pub fn forget_position(&mut self) {
        self.path.at = NOWHERE;
    }

    #[inline]
    pub fn go_to(&mut self, address: u64, isa: Isa) {
        self.path.at = match self.graph.recall(self.path.view, address) {
            Some(link) => link,
            None => self.search(Place { address, isa }),
        };
    }

    #[inline(never)]
    fn search(&mut self, place: Place) -> Link {
        let space = self.client.space(&context(place.isa));
        if self.path.space.replace(space).is_some_and(|it| it != space) {
            self.path.park(self.graph);
            self.unpark();
        }
        self.make_room();
        let view = self.graph.view(space, place.isa);
        self.path.view = view;
        self.graph.recall(view, place.address).unwrap_or_else(|| {
            let link = self.link(space, place);
            self.graph.remember(view, place.address, link);
            link
        })
    }

    fn make_room(&mut self) {
        if self.graph.is_full() {
            self.path.park(self.graph);
            *self.graph = Graph::default();
            self.unpark();
        }
    }

    #[inline(never)]
    fn read(&mut self) {
        self.make_room();
        self.graph.read(self.client, self.path.at);
    }

    /// Follows links until the choices are used up, or if `IS_EAGER`, until one is lacking.
    ///
    /// Which kind of branch comes next is too hard to predict, so all take the same steps.
    #[inline(always)]
    fn walk<const IS_EAGER: bool>(&mut self, choices: &mut Choices) {
        let (nodes, returns) = (&self.graph.nodes[..], &mut self.path.returns);
        let (mut at, mut top) = (self.path.at, self.path.top);
        let Choices {
            mut bits,
            mut count,
        } = *choices;
        let mut node = &nodes[at as usize];
        while count >= if IS_EAGER { node.choices.into() } else { 1 } {
            let is_taken = bits >> 63 == 1;
            let next = select_unpredictable(is_taken, node.next[1], node.next[0]);
            let next = select_unpredictable(next == BACK, returns[usize::from(top)], next);
            let Some(successor) = nodes.get(next as usize) else {
                break;
            };
            self.client.range(Range {
                taken: is_taken | (node.choices == 0),
                ..node.range
            });
            returns[usize::from(top.wrapping_add(1))] = node.pushed;
            top = top.wrapping_add_signed(node.rise);
            (bits, count) = (bits << node.choices, count - u32::from(node.choices));
            (at, node) = (next, successor);
        }
        (self.path.at, self.path.top) = (at, top);
        *choices = Choices { bits, count };
    }

    /// Reports the block as left by its branch, and keeps the return stack.
    #[inline]
    fn leave(&mut self, taken: bool) {
        let node = &self.graph.nodes[self.path.at as usize];
        self.client.range(Range {
            taken,
            ..node.range
        });
        let Path { returns, top, .. } = self.path;
        returns[usize::from(top.wrapping_add(1))] = node.pushed;
        if node.rise >= 0 || returns[usize::from(*top)] != NOWHERE {
            *top = top.wrapping_add_signed(node.rise);
        }
        self.path.at = if taken { node.target } else { node.next[0] };
    }

    /// Why the walk cannot go on as the trace says. It reports as much of the block as there is.
    #[cold]
    fn obstacle(&mut self) -> Gap {
        let Node { range, exit, .. } = *self.node();
        let Exit::Flawed(cause) = exit else {
            return gap(GapCause::WrongCode, range.last());
        };
        if range.instructions > 0 {
            self.client.range(range);
        }
        self.forget_position();
        gap(cause, range.end)
    }

    #[cold]
    fn obstacle_to(&mut self, choices: Choices) -> Gap {
        let Node { range, exit, .. } = *self.node();
        if exit == Exit::Return && choices.count > 0 && choices.bits >> 63 == 1 {
            self.leave(true);
            return gap(GapCause::MissingTarget, range.end);
        }
        self.obstacle()
    }

    /// Uses up the choices, unless it comes to an indirect branch whose `TIP` is deferred.
    #[inline(never)]
    pub fn run_choices(&mut self, choices: &mut Choices) -> Result<(), Gap> {
        loop {
            self.walk::<false>(choices);
            match self.node().exit {
                _ if choices.count == 0 => return Ok(()),
                Exit::Indirect => return Ok(()),
                Exit::Unread => self.read(),
                _ => return Err(self.obstacle_to(*choices)),
            }
        }
    }

    /// Runs up to and including the next branch that takes a `TIP`, and says whether that is far.
    #[inline(always)]
    pub fn run_to_tip(&mut self, choices: &mut Choices) -> Result<bool, Gap> {
        loop {
            self.walk::<true>(choices);
            let Node { exit, is_far, .. } = *self.node();
            if (exit == Exit::Indirect) | (exit == Exit::Return) & (choices.count == 0) {
                self.leave(true);
                return Ok(is_far);
            }
            match exit {
                Exit::Unread => self.read(),
                _ => return Err(self.obstacle_to(*choices)),
            }
        }
    }

    /// Runs up to and including the branch that turned tracing off, on its way to `target`.
    pub fn run_out(&mut self, target: Option<u64>) -> Result<(), Gap> {
        self.run_direct(|this| {
            let node = *this.node();
            let goes_to = |link: Link| Some(this.graph.nodes[link as usize].range.start) == target;
            let taken = match node.exit {
                Exit::Direct | Exit::Endless | Exit::Conditional if goes_to(node.target) => true,
                Exit::Conditional if goes_to(node.next[0]) => false,
                Exit::Conditional if target.is_none() => true,
                Exit::Return | Exit::Indirect => true,
                _ => return None,
            };
            this.leave(taken);
            Some(Ok(()))
        })
    }

    /// Runs the instructions before `address`.
    pub fn run_until(&mut self, address: u64, isa: Isa) -> Result<(), Gap> {
        if self.address() != Some(address) {
            self.run_direct(|this| {
                let node = *this.node();
                let is_flawed = matches!(node.exit, Exit::Flawed(_));
                let length = address.wrapping_sub(node.range.start);
                let size = node.range.end.wrapping_sub(node.range.start);
                (length < size + u64::from(is_flawed)).then(|| this.run_part(&node, length))
            })?;
        }
        self.go_to(address, isa);
        Ok(())
    }

    fn run_part(&mut self, node: &Node, size: u64) -> Result<(), Gap> {
        if size > 0 {
            let is_complete = |block: &Block| u64::from(block.size) >= size;
            let (space, place) = (node.space, node.place());
            let block = Block::read(self.client, space, place, Waypoints::default(), is_complete);
            if u64::from(block.size) != size || block.flaw.is_some() {
                return Err(gap(GapCause::WrongCode, block.range(true).last()));
            }
            self.client.range(block.range(true));
        }
        Ok(())
    }

    /// Follows direct branches until `ends` takes over a block.
    fn run_direct(
        &mut self,
        mut ends: impl FnMut(&mut Self) -> Option<Result<(), Gap>>,
    ) -> Result<(), Gap> {
        let mut lap_start = None;
        loop {
            if self.node().exit == Exit::Unread {
                self.read();
            }
            if let Some(outcome) = ends(self) {
                return outcome;
            }
            match self.node().exit {
                Exit::Direct => {}
                Exit::Endless if lap_start != Some(self.path.at) => {
                    lap_start.get_or_insert(self.path.at);
                }
                _ => return Err(self.obstacle()),
            }
            self.leave(true);
        }
    }
}

fn context(isa: Isa) -> Context {
    Context {
        is_64_bit: isa == Isa::X86_64,
        ..Context::default()
    }
}
