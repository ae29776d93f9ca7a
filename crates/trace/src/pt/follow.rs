//! Walks x86 code as far as each packet proves that it ran.

use super::graph::{Exit, Graph, Link, NOWHERE, Node};
use super::path::{Choices, Path};
use super::sprint::Sprint;
use crate::follow::Block;
use crate::isa::{Emitter, Place, Waypoints};
use crate::{Code, Context, Gap, GapCause, Isa, Kind, Range, Sink, Space};

/// How many blocks, joined by direct branches, are searched for the instruction that caused a packet.
const MAX_LOOKAHEAD: usize = 256;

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

    /// That of the next instruction, which has to be known.
    pub fn isa(&self) -> Isa {
        self.node().range.isa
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

    pub fn sprint(&mut self, sprint: &mut Sprint, bytes: &[u8], start: u64) -> usize {
        sprint.run((bytes, start), self.path, self.graph, self.client)
    }

    fn leave(&mut self, taken: bool) {
        self.path.leave(self.graph, taken, self.client);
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
        if exit == Exit::Return && choices.next() == Some(true) {
            self.leave(true);
            return gap(GapCause::MissingTarget, range.end);
        }
        self.obstacle()
    }

    /// Uses up the choices, unless it comes to an indirect branch whose `TIP` is deferred.
    pub fn run_choices(&mut self, choices: &mut Choices) -> Result<(), Gap> {
        loop {
            *choices = walk_apart(self.path, self.graph, *choices, self.client);
            match self.node().exit {
                _ if choices.count == 0 => return Ok(()),
                Exit::Indirect => return Ok(()),
                Exit::Unread => self.read(),
                _ => return Err(self.obstacle_to(*choices)),
            }
        }
    }

    /// Runs up to and including the next branch that takes a `TIP`, and says whether that is far.
    pub fn run_to_tip(&mut self, choices: &mut Choices) -> Result<bool, Gap> {
        loop {
            *choices = self.path.walk::<true>(self.graph, *choices, self.client);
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

    /// Runs up to and including an indirect branch whose deferred `TIP` never came.
    pub fn run_without_target(&mut self) {
        self.leave(true);
        self.forget_position();
    }

    /// Runs the next instruction, which is no branch.
    pub fn step(&mut self) {
        if self.address().is_some() {
            let node = *self.node();
            let (space, place) = (node.space, node.place());
            let block = Block::read(self.client, space, place, Waypoints::default(), |_| true);
            if block.flaw.is_none() && block.last.kind == Kind::Plain {
                self.client.range(block.range(true));
                self.path.at = self.link(space, block.next());
            }
        }
    }

    /// Runs up to and including the instruction that turned tracing off, on its way to `target`.
    /// With `is_spent`, the next instruction has caused a packet already.
    ///
    /// The return stack stays as it is, since the call's return, or the return's call, is not traced.
    pub fn run_out(&mut self, target: Option<u64>, mut is_spent: bool) -> Result<(), Gap> {
        // A `mov` to CR3 that gave a `PIP` left tracing on, unless no far branch can have ended it.
        let may_end_at_spent = is_spent && target.is_none();
        is_spent &= !may_end_at_spent || self.ahead().any(|node| node.is_far);
        self.run_direct(|this| {
            let (node, skips_first) = (*this.node(), std::mem::take(&mut is_spent));
            let early = target.is_none().then_some(Emitter::MovToCr3);
            let range = match early.and_then(|it| this.part_up_to(&node, it, skips_first)) {
                Some(part) => part,
                None => Range {
                    taken: this.way_out(&node, target)?,
                    ..node.range
                },
            };
            this.client.range(range);
            Some(Ok(()))
        })
    }

    /// If the block's branch can have turned tracing off: whether it was taken.
    fn way_out(&mut self, node: &Node, target: Option<u64>) -> Option<bool> {
        let mut leaves_for = |link: Link| {
            let address = self.graph.nodes[link as usize].range.start;
            target.map_or_else(
                || !self.client.is_traced(node.space, address),
                |it| it == address,
            )
        };
        match node.exit {
            Exit::Direct | Exit::Endless | Exit::Conditional if leaves_for(node.target) => {
                Some(true)
            }
            Exit::Conditional if leaves_for(self.graph.ways[self.path.at as usize][0]) => {
                Some(false)
            }
            Exit::Conditional if target.is_none() => Some(true),
            Exit::Return | Exit::Indirect => Some(true),
            _ => None,
        }
    }

    /// The blocks that run next unless something interrupts them.
    fn ahead(&mut self) -> impl Iterator<Item = &Node> {
        if self.node().exit == Exit::Unread {
            self.read();
        }
        let next = |node: &&Node| self.direct_successor(node);
        std::iter::successors(Some(self.node()), next).take(MAX_LOOKAHEAD)
    }

    fn direct_successor(&self, node: &Node) -> Option<&Node> {
        matches!(node.exit, Exit::Direct | Exit::Endless)
            .then(|| &self.graph.nodes[node.target as usize])
    }

    /// The address of the next such instruction, if no branch on the way to it takes a packet.
    pub fn find(&mut self, emitter: Emitter, skips_first: bool) -> Option<u64> {
        let has_it = |(_, node): &(usize, &Node)| node.emitters & emitter as u8 != 0;
        // The first block may have none but the one that is skipped.
        let candidates = {
            let mut all = self
                .ahead()
                .enumerate()
                .filter(has_it)
                .map(|(at, it)| (at, *it));
            [all.next(), all.next()]
        };
        candidates.into_iter().flatten().find_map(|(at, node)| {
            Some(
                self.part_up_to(&node, emitter, skips_first && at == 0)?
                    .last(),
            )
        })
    }

    /// The block's instructions up to and including the first such one.
    fn part_up_to(&mut self, node: &Node, emitter: Emitter, skips_first: bool) -> Option<Range> {
        (node.emitters & emitter as u8 != 0).then_some(())?;
        let is_found =
            |it: &Block| it.last.emitter == Some(emitter) && it.instructions > skips_first.into();
        let is_complete = |it: &Block| is_found(it) || it.last.kind != Kind::Plain;
        let block = Block::read(
            self.client,
            node.space,
            node.place(),
            Waypoints::default(),
            is_complete,
        );
        (block.flaw.is_none() && is_found(&block)).then(|| block.range(true))
    }

    /// Runs the instructions before `address`. With `must_move`, that is at least one.
    pub fn run_until(&mut self, address: u64, isa: Isa, mut must_move: bool) -> Result<(), Gap> {
        if must_move || self.address() != Some(address) {
            self.run_direct(|this| {
                let node = *this.node();
                let is_flawed = matches!(node.exit, Exit::Flawed(_));
                let length = address.wrapping_sub(node.range.start);
                let size = node.range.end.wrapping_sub(node.range.start);
                let least = std::mem::take(&mut must_move).into();
                ((least..size + u64::from(is_flawed)).contains(&length))
                    .then(|| this.run_part(&node, length))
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

/// As a function of its own, it keeps the sink's totals in registers.
#[inline(never)]
fn walk_apart(path: &mut Path, graph: &Graph, choices: Choices, sink: &mut impl Sink) -> Choices {
    path.walk::<false>(graph, choices, sink)
}

fn context(isa: Isa) -> Context {
    Context {
        is_64_bit: isa == Isa::X86_64,
        ..Context::default()
    }
}
