//! The packets whose events may have to wait for a `FUP` to tell their place.

use super::{Awaited, Flow, Tracing};
use crate::isa::Emitter;
use crate::pt::packet::Mode;
use crate::pt::{Follower, Packet};
use crate::{Code, Event, Power, Sink, Transaction};

/// No instruction causes more events.
const MOST_HELD: usize = 8;
/// The types of `CFE` that have an interrupt's vector: an interrupt, the exit from a virtual
/// machine for one, and a user interrupt.
const TYPES_WITH_VECTOR: [u64; 3] = [0x1, 0x9, 0xc];

impl Flow {
    pub(super) fn mode<C: Code + Sink>(&mut self, offset: u64, mode: Mode, f: &mut Follower<C>) {
        match mode {
            Mode::Exec(isa) => {
                f.doubt_view();
                // Event trace reports the interrupt flag so, with a `FUP` in place of the `TIP`.
                if std::mem::replace(&mut self.isa, isa) == isa {
                    self.await_place();
                }
            }
            // With tracing off it has no `FUP`.
            Mode::Tsx {
                is_inside,
                is_abort,
            } if self.tracing == Tracing::Off && !self.is_in_status() => {
                let step = match (is_inside, is_abort) {
                    (_, true) => Transaction::Failure,
                    (true, _) => Transaction::Start,
                    _ => Transaction::Commit,
                };
                if std::mem::replace(&mut self.in_transaction, is_inside) != is_inside {
                    self.locate(offset, Event::Transaction(step), false, f);
                }
            }
            Mode::Tsx { is_abort: true, .. }
                if matches!(self.awaited, Awaited::Nothing | Awaited::Place) =>
            {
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

    /// Without a `FUP` of its own, the `CFE` of an interrupt shares that of the transfer, which
    /// only comes while tracing is on.
    pub(super) fn control_flow_event(&mut self, packet: &Packet) {
        let has_vector = TYPES_WITH_VECTOR.contains(&(packet.payload & 0x1f));
        self.vector =
            (has_vector && self.tracing != Tracing::Off).then_some((packet.payload >> 8) as u8);
        if packet.has_fup() {
            self.await_place();
        }
    }

    fn is_in_status(&self) -> bool {
        matches!(self.awaited, Awaited::Status { .. })
    }

    /// Goes to the instruction that caused a packet, unless a far branch, an interrupt or a `PSB` did.
    pub(super) fn run_to_emitter<C: Code + Sink>(
        &mut self,
        offset: u64,
        emitter: Emitter,
        f: &mut Follower<C>,
    ) {
        self.run_choices(f);
        if matches!(self.awaited, Awaited::Nothing | Awaited::Place)
            && self.walks()
            && self.choices.count == 0
            && let Some(address) = f.find(emitter, self.has_run)
        {
            match f.run_until(address, f.isa(), self.has_run) {
                Ok(()) => self.has_run = true,
                Err(gap) => self.lose(offset, gap, f),
            }
        }
    }

    pub(super) fn holds_ptwrite(&self) -> bool {
        (self.held.iter()).any(|it| matches!(it, Event::Ptwrite { .. }))
    }

    pub(super) fn await_place(&mut self) {
        if self.awaited == Awaited::Nothing {
            self.awaited = Awaited::Place;
        }
    }

    pub(super) fn power<C: Code + Sink>(&mut self, offset: u64, power: Power, f: &mut Follower<C>) {
        let event = Event::Power(power);
        match power {
            Power::Request { .. } => self.hold(offset, event, f),
            Power::Entry { .. } if !self.held.is_empty() => self.hold(offset, event, f),
            _ if self.is_in_status() => self.hold(offset, event, f),
            // A change of speed may come between any event and its `FUP`.
            Power::Frequency { .. } if !self.held.is_empty() => self.hold(offset, event, f),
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

    /// Reports the events that have no `FUP`, or whose `FUP` was lost.
    pub(super) fn release_here<C: Code + Sink>(&mut self, offset: u64, f: &mut Follower<C>) {
        match self.holds_ptwrite() {
            true => self.run_to_emitter(offset, Emitter::Ptwrite, f),
            false => self.run_choices(f),
        }
        for event in &mut self.held {
            if let Event::Ptwrite { is_located, .. } | Event::Power(Power::Halt { is_located }) =
                event
            {
                *is_located = false;
            }
        }
        self.tell_position(offset, f);
        self.tell_time(offset, f);
        self.release(offset, f);
    }

    pub(super) fn release<C: Code + Sink>(&mut self, offset: u64, f: &mut Follower<C>) {
        (self.held.drain(..)).for_each(|event| f.client.event(offset, event));
    }
}
