//! The loop that nearly all of a trace goes through: `TNT`s, and near `TIP`s to known blocks.

use super::graph::{Exit, Graph};
use super::path::{Choices, Path};
use super::{Lexer, Type};
use crate::Sink;

/// The part of a flow's state that it needs.
#[derive(Clone, Copy)]
pub struct Sprint {
    pub choices: Choices,
    pub choices_offset: u64,
    pub last_address: u64,
    pub packets: u64,
    pub skips_timing: bool,
    /// Padding at this offset matters to the clock.
    pub counted_until: u64,
}

impl Sprint {
    /// Gives the number of bytes that it is done with. It may have walked part of the way to the
    /// next packet's branch.
    ///
    /// It calls nothing but the sink, and so keeps that one's totals in registers.
    #[inline(never)]
    pub fn run(
        &mut self,
        (bytes, start): (&[u8], u64),
        path: &mut Path,
        graph: &Graph,
        sink: &mut impl Sink,
    ) -> usize {
        let (mut rest, mut this) = (bytes, *self);
        while let Some((packet, size)) = Lexer::common(rest) {
            let offset = start + (bytes.len() - rest.len()) as u64;
            if packet.kind == Type::Tnt {
                let (bits, count) = packet.choices();
                if !this.choices.has_room_for(count) {
                    break;
                }
                if this.choices.count == 0 {
                    this.choices_offset = offset;
                }
                this.choices.add(bits, count);
                rest = &rest[1..];
            } else if packet.kind == Type::Tip
                && let Some(target) = packet.address(this.last_address)
                && let Some(link) = graph.recall(path.view, target)
            {
                this.choices = path.walk::<true>(graph, this.choices, sink);
                let node = &graph.nodes[path.at as usize];
                let is_return = (node.exit == Exit::Return) & (this.choices.count == 0);
                if node.is_far | !(is_return | (node.exit == Exit::Indirect)) {
                    break;
                }
                path.leave(graph, true, sink);
                (path.at, this.last_address, rest) = (link, target, &rest[size..]);
            } else if packet.kind == Type::Pad && offset != this.counted_until
                || matches!(packet.kind, Type::Mtc | Type::Cyc) && this.skips_timing
            {
                rest = &rest[size..];
            } else {
                break;
            }
            this.packets += 1;
        }
        *self = this;
        bytes.len() - rest.len()
    }
}
