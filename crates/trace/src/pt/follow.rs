//! Walks x86 code as far as each packet proves that it ran.

use super::graph::{Exit, Graph, Link, NOWHERE, Node};
use super::path::{Choices, Path};
use super::sprint::Sprint;
use crate::follow::Block;
use crate::isa::{Place, Waypoints};
use crate::{Code, Context, Gap, GapCause, Isa, Sink, Space};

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

    /// Runs up to and including the branch that turned tracing off, on its way to `target`.
    pub fn run_out(&mut self, target: Option<u64>) -> Result<(), Gap> {
        // Only a far branch hides its target. But some CPUs also hide that of a direct one which
        // leaves an address filter, so the code after that must not be taken to have run.
        if target.is_none()
            && let Some(direct @ 1..) = self.direct_branches_before_a_near_one()
        {
            let end = self.node().range.end;
            self.leave(true);
            return match direct {
                1 => Ok(()),
                _ => Err(gap(GapCause::MissingTarget, end)),
            };
        }
        self.run_direct(|this| {
            let node = *this.node();
            let goes_to = |link: Link| Some(this.graph.nodes[link as usize].range.start) == target;
            let taken = match node.exit {
                Exit::Direct | Exit::Endless | Exit::Conditional if goes_to(node.target) => true,
                Exit::Conditional if goes_to(this.graph.ways[this.path.at as usize][0]) => false,
                Exit::Conditional if target.is_none() => true,
                Exit::Return | Exit::Indirect => true,
                _ => return None,
            };
            this.leave(taken);
            Some(Ok(()))
        })
    }

    fn direct_branches_before_a_near_one(&mut self) -> Option<usize> {
        if self.node().exit == Exit::Unread {
            self.read();
        }
        let (mut node, mut count) = (self.node(), 0);
        while node.exit == Exit::Direct {
            (node, count) = (&self.graph.nodes[node.target as usize], count + 1);
        }
        (!node.is_far && !matches!(node.exit, Exit::Flawed(_))).then_some(count)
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
