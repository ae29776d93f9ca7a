//! What a decoder needs from its caller: the code that ran, and a place for the results.

use crate::{Context, Event, Range};

/// Names one address space. Blocks are cached by it, so the same value must always mean the
/// same code: give a new one when a mapping changes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Space(pub u64);

/// The memory of the traced program.
pub trait Code {
    /// The address space that the core now runs in. Asked before the first range that follows
    /// a context, a timestamp, a trace-on, an exception or a reset. Intel PT asks at the next
    /// traced address instead, and after a change of page table too.
    fn space(&mut self, context: &Context) -> Space;

    /// The code from `address` to the end of the piece that holds it, if it is known.
    /// The decoder may ask for the target of a branch before the trace shows that it ran.
    fn bytes(&mut self, space: Space, address: u64) -> Option<&[u8]>;

    /// Whether Intel PT's address filters let the code at `address` be traced. Some CPUs hide the
    /// target of a direct branch that leaves a filter, and then only this tells where the path ended.
    fn is_traced(&mut self, _space: Space, _address: u64) -> bool {
        true
    }
}

/// Receives what the core did, in order.
pub trait Sink {
    /// These instructions ran.
    fn range(&mut self, range: Range);

    /// Something else happened. `offset` is that of its packet, among all the bytes that the
    /// decoder has been fed.
    fn event(&mut self, offset: u64, event: Event);
}
