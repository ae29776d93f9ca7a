//! The packets that move the path on: `TNT`, `TIP` and `FUP`.

use super::{Awaited, Flow, Tracing};
use crate::pt::Follower;
use crate::{Code, Event, Gap, GapCause, Sink, Transaction};

impl Flow {
    pub(super) fn tnt<C: Code + Sink>(
        &mut self,
        offset: u64,
        (bits, count): (u64, u32),
        f: &mut Follower<C>,
    ) {
        if count == 0 {
            return;
        }
        self.settle(offset, f);
        self.has_run = false;
        if !self.choices.has_room_for(count) {
            self.use_up_choices(f);
        }
        if self.is_time_due && self.walks() {
            // The time is that of the first of its branches.
            self.add_choices(offset, bits >> (count - 1), 1);
            self.run_choices(f);
            self.tell_time(offset, f);
            return self.tnt(offset, (bits & !(1 << (count - 1)), count - 1), f);
        }
        self.add_choices(offset, bits, count);
    }

    pub(super) fn add_choices(&mut self, offset: u64, bits: u64, count: u32) {
        if self.walks() {
            if self.choices.count == 0 {
                self.choices_offset = offset;
            }
            self.choices.add(bits, count);
        }
    }

    /// Some are left if they come after a branch whose `TIP` is deferred.
    pub(super) fn run_choices<C: Code + Sink>(&mut self, f: &mut Follower<C>) {
        if self.choices.count > 0 {
            match f.run_choices(&mut self.choices) {
                Err(gap) => self.lose(self.choices_offset, gap, f),
                Ok(()) if self.choices.count == 0 => self.choices_offset = 0,
                Ok(()) => {}
            }
        }
    }

    /// The same, where no `TIP` can be deferred any longer.
    pub(super) fn use_up_choices<C: Code + Sink>(&mut self, f: &mut Follower<C>) {
        self.run_choices(f);
        if self.choices.count > 0 {
            let gap = Gap {
                cause: GapCause::WrongCode,
                address: f.address(),
            };
            self.lose(self.choices_offset, gap, f);
        }
    }

    /// Runs all that the packets so far prove, where no more of the path follows.
    pub(super) fn run_proven<C: Code + Sink>(&mut self, f: &mut Follower<C>) {
        self.run_choices(f);
        if std::mem::take(&mut self.has_run) {
            f.step();
        } else if self.choices.count > 0 {
            f.run_without_target();
            (self.choices, self.choices_offset) = Default::default();
        }
    }

    /// A packet has come that none of the awaited ones would have let by.
    pub(super) fn settle<C: Code + Sink>(&mut self, offset: u64, f: &mut Follower<C>) -> Awaited {
        if matches!(self.awaited, Awaited::Status { .. }) {
            self.psb_end(offset, f);
        }
        if !self.held.is_empty() {
            self.release_here(offset, f);
        }
        std::mem::replace(&mut self.awaited, Awaited::Nothing)
    }

    /// Reports a transfer that no instruction made, if one was awaited.
    pub(super) fn finish_transfer<C: Code + Sink>(
        &mut self,
        offset: u64,
        f: &mut Follower<C>,
    ) -> bool {
        let Awaited::Target { from, is_abort } = self.settle(offset, f) else {
            return false;
        };
        self.tell_time(offset, f);
        if self.settings.ignores_code {
            f.client.event(offset, Event::Reached(from));
        }
        let event = match is_abort {
            true => Event::Transaction(Transaction::Failure),
            false => Event::Interrupt {
                address: from,
                vector: self.vector.take(),
            },
        };
        f.client.event(offset, event);
        true
    }

    pub(super) fn tip<C: Code + Sink>(
        &mut self,
        offset: u64,
        target: Option<u64>,
        f: &mut Follower<C>,
    ) {
        let mut is_near = false;
        if !self.finish_transfer(offset, f) && self.walks() {
            match f.run_to_tip(&mut self.choices) {
                Err(gap) => self.lose_at_tip(offset, gap, f),
                Ok(is_far) => is_near = !is_far,
            }
            if self.choices.count == 0 {
                self.choices_offset = 0;
            }
        }
        f.forget_position();
        self.has_run = false;
        match target {
            Some(target) if is_near => {
                self.tell_time(offset, f);
                f.go_to(target, self.isa);
            }
            Some(target) => self.resume(offset, target, f),
            None if self.walks() => {
                let (cause, address) = (GapCause::MissingTarget, None);
                self.lose(offset, Gap { cause, address }, f);
            }
            None => {}
        }
    }

    pub(super) fn enable<C: Code + Sink>(
        &mut self,
        offset: u64,
        address: u64,
        f: &mut Follower<C>,
    ) {
        self.settle(offset, f);
        self.use_up_choices(f);
        if self.tracing == Tracing::On {
            // Some CPUs give the address in a `PSB+` just before they turn tracing on.
            self.run_proven(f);
            if f.address() == Some(address) {
                return self.tell_time(offset, f);
            }
            self.tell_position(offset, f);
            self.tracing = Tracing::Off;
        }
        self.resume(offset, address, f);
    }

    pub(super) fn disable<C: Code + Sink>(
        &mut self,
        offset: u64,
        next: Option<u64>,
        f: &mut Follower<C>,
    ) {
        if !self.finish_transfer(offset, f) {
            self.use_up_choices(f);
            if self.walks()
                && let Err(gap) = f.run_out(next, self.has_run)
            {
                self.lose(offset, gap, f);
            }
        }
        f.forget_position();
        self.has_run = false;
        self.tell_time(offset, f);
        self.tell_skipped(offset, f);
        if std::mem::replace(&mut self.tracing, Tracing::Off) == Tracing::On {
            f.client.event(offset, Event::TraceOff { next });
        }
    }

    /// Goes on at an address that may be in another space, and so is reported before its code is read.
    pub(super) fn resume<C: Code + Sink>(
        &mut self,
        offset: u64,
        address: u64,
        f: &mut Follower<C>,
    ) {
        self.tell_time(offset, f);
        self.tell_skipped(offset, f);
        if std::mem::replace(&mut self.tracing, Tracing::On) != Tracing::On {
            f.client.event(offset, Event::TraceOn);
        }
        f.client.event(offset, Event::Reached(address));
        if self.walks() {
            f.doubt_view();
            f.go_to(address, self.isa);
        }
    }

    /// Runs the instructions before `address`, or else resumes there.
    pub(super) fn arrive<C: Code + Sink>(
        &mut self,
        offset: u64,
        address: u64,
        f: &mut Follower<C>,
    ) {
        self.use_up_choices(f);
        if self.walks() {
            match f.run_until(address, self.isa, std::mem::take(&mut self.has_run)) {
                Ok(()) => return f.client.event(offset, Event::Reached(address)),
                Err(gap) => self.lose(offset, gap, f),
            }
        }
        self.resume(offset, address, f);
    }

    pub(super) fn fup<C: Code + Sink>(
        &mut self,
        offset: u64,
        address: Option<u64>,
        f: &mut Follower<C>,
    ) {
        if let Awaited::Status {
            address: status, ..
        } = &mut self.awaited
        {
            *status = address;
            return;
        }
        let Some(address) = address else {
            self.settle(offset, f);
            return;
        };
        if self.tracing == Tracing::Off && self.awaited != Awaited::Resumption {
            return self.fup_off_the_path(offset, address, f);
        }
        let is_abort = self.awaited == Awaited::Abort;
        let is_transfer = !matches!(self.awaited, Awaited::Place | Awaited::Resumption);
        if !(is_transfer && self.settings.ignores_code && self.tracing == Tracing::On) {
            self.arrive(offset, address, f);
        }
        self.awaited = match is_transfer {
            true => Awaited::Target {
                from: address,
                is_abort,
            },
            false => {
                // The `FUP` of a `PTW` has the address of its instruction, and not of the next.
                self.has_run = self.walks() && self.holds_ptwrite();
                self.vector = None;
                self.tell_time(offset, f);
                Awaited::Nothing
            }
        };
        self.release(offset, f);
    }

    /// Events still have a `FUP` outside an address filter, or if no branches are traced. It does
    /// not turn tracing on.
    fn fup_off_the_path<C: Code + Sink>(&mut self, offset: u64, address: u64, f: &mut Follower<C>) {
        self.awaited = Awaited::Nothing;
        self.tell_time(offset, f);
        for event in self.held.drain(..) {
            f.client.event(offset, Event::OffPath(address));
            f.client.event(offset, event);
        }
    }
}
