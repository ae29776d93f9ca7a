//! A position in the graph of x86 code, and the loop that moves it by the bits of `TNT` packets.

use std::hint::select_unpredictable;

use super::graph::{Graph, Link, NOWHERE, Node, View};
use crate::isa::Place;
use crate::{Range, Sink, Space};

/// The choices that no branch has used yet.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Choices {
    /// The oldest is the highest.
    bits: u64,
    pub count: u32,
}

impl Choices {
    pub fn next(&self) -> Option<bool> {
        (self.count > 0).then_some(self.bits >> 63 == 1)
    }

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
    pub(super) at: Link,
    /// A ring, deeper than the hardware's. The stack reaches down from `top` to a [`NOWHERE`].
    pub(super) returns: [Link; 256],
    pub(super) top: u8,
    /// That of the links, if there are any.
    pub(super) space: Option<Space>,
    /// 0 once an event has called the space or the instruction set into question.
    pub(super) view: View,
    /// While there are no links: the position, and the stack from its top down.
    pub(super) parked: Option<(Option<Place>, Vec<Place>)>,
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
    /// Follows links until the choices are used up, or if `IS_EAGER`, until one is lacking.
    ///
    /// Which kind of branch comes next is too hard to predict, so all take the same steps.
    #[inline(always)]
    pub fn walk<const IS_EAGER: bool>(
        &mut self,
        graph: &Graph,
        choices: Choices,
        sink: &mut impl Sink,
    ) -> Choices {
        let ways = &graph.ways[..];
        let (effects, nodes) = (&graph.effects[..ways.len()], &graph.nodes[..ways.len()]);
        let (
            mut at,
            mut top,
            Choices {
                mut bits,
                mut count,
            },
        ) = (self.at as usize, self.top, choices);
        assert!(at < ways.len());
        loop {
            let (effect, is_taken) = (effects[at], bits >> 63 == 1);
            let back = select_unpredictable(is_taken, self.returns[usize::from(top)], NOWHERE);
            let next = select_unpredictable(effect.rise < 0, back, ways[at][usize::from(is_taken)])
                as usize;
            if count < if IS_EAGER { effect.choices.into() } else { 1 } || next >= ways.len() {
                break;
            }
            sink.range(Range {
                taken: is_taken | (effect.choices == 0),
                ..nodes[at].range
            });
            self.returns[usize::from(top.wrapping_add(1))] = effect.pushed;
            top = top.wrapping_add_signed(effect.rise);
            (at, bits, count) = (
                next,
                bits << effect.choices,
                count - u32::from(effect.choices),
            );
        }
        (self.at, self.top) = (at as Link, top);
        Choices { bits, count }
    }

    /// Reports the block as left by its branch, and keeps the return stack.
    #[inline(always)]
    pub fn leave(&mut self, graph: &Graph, taken: bool, sink: &mut impl Sink) {
        let (at, top) = (self.at as usize, self.top);
        let (node, effect) = (&graph.nodes[at], graph.effects[at]);
        sink.range(Range {
            taken,
            ..node.range
        });
        self.returns[usize::from(top.wrapping_add(1))] = effect.pushed;
        let is_in_stack = (effect.rise >= 0) | (self.returns[usize::from(top)] != NOWHERE);
        self.top = top.wrapping_add_signed(effect.rise * i8::from(is_in_stack));
        self.at = if taken {
            node.target
        } else {
            graph.ways[at][0]
        };
    }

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
