//! The packets whose events may have to wait for a `FUP` to tell their place.

use super::{Awaited, Flow};
use crate::pt::Follower;
use crate::pt::packet::Mode;
use crate::{Code, Event, Power, Sink, Transaction};

/// No instruction causes more events.
const MOST_HELD: usize = 8;

impl Flow {
    pub(super) fn mode<C: Code + Sink>(&mut self, offset: u64, mode: Mode, f: &mut Follower<C>) {
        match mode {
            Mode::Exec(isa) => {
                self.isa = isa;
                f.doubt_view();
                // Event trace reports the interrupt flag so, with a `FUP` in place of the `TIP`.
                self.await_place();
            }
            Mode::Tsx { is_abort: true, .. } if self.awaited == Awaited::Nothing => {
                (self.in_transaction, self.awaited) = (false, Awaited::Abort);
            }
            Mode::Tsx { is_inside, .. } => {
                let was_inside = std::mem::replace(&mut self.in_transaction, is_inside);
                let step = match is_inside {
                    true => Transaction::Start,
                    false => Transaction::Commit,
                };
                if was_inside != is_inside {
                    self.hold(offset, Event::Transaction(step), f);
                }
                self.await_place();
            }
            Mode::Unknown => {}
        }
    }

    pub(super) fn await_place(&mut self) {
        if self.awaited == Awaited::Nothing {
            self.awaited = Awaited::Place;
        }
    }

    pub(super) fn power<C: Code + Sink>(&mut self, offset: u64, power: Power, f: &mut Follower<C>) {
        let (event, is_restated) = (
            Event::Power(power),
            matches!(self.awaited, Awaited::Status { .. }),
        );
        match power {
            Power::Request { .. } => self.hold(offset, event, f),
            Power::Entry { .. } if !self.held.is_empty() => self.hold(offset, event, f),
            _ if is_restated => self.hold(offset, event, f),
            Power::Halt { is_located } => self.locate(offset, event, is_located, f),
            _ => self.locate(offset, event, false, f),
        }
    }

    /// Reports an event at the next `FUP` if it `has_fup`, and else where the path has come to.
    pub(super) fn locate<C: Code + Sink>(
        &mut self,
        offset: u64,
        event: Event,
        has_fup: bool,
        f: &mut Follower<C>,
    ) {
        self.hold(offset, event, f);
        match has_fup {
            true => self.await_place(),
            false => self.release_here(offset, f),
        }
    }

    pub(super) fn hold<C: Code + Sink>(&mut self, offset: u64, event: Event, f: &mut Follower<C>) {
        if self.held.len() == MOST_HELD {
            self.release_here(offset, f);
        }
        self.held.push(event);
    }

    pub(super) fn release_here<C: Code + Sink>(&mut self, offset: u64, f: &mut Follower<C>) {
        self.run_choices(f);
        self.tell_position(offset, f);
        self.tell_time(offset, f);
        self.release(offset, f);
    }

    pub(super) fn release<C: Code + Sink>(&mut self, offset: u64, f: &mut Follower<C>) {
        (self.held.drain(..)).for_each(|event| f.client.event(offset, event));
    }
}
