//! Losing the path, and finding it again at a `PSB`.

use super::{Awaited, Flow, Tracing};
use crate::pt::Follower;
use crate::pt::path::Choices;
use crate::{Code, Event, Gap, GapCause, Sink};

impl Flow {
    pub(super) fn psb<C: Code + Sink>(&mut self, offset: u64, f: &mut Follower<C>) {
        self.settle(offset, f);
        self.use_up_choices(f);
        (self.last_address, self.vector) = (0, None);
        self.awaited = Awaited::Status {
            start: offset,
            address: None,
        };
    }

    pub(super) fn psb_end<C: Code + Sink>(&mut self, offset: u64, f: &mut Follower<C>) {
        let Awaited::Status { start, address } = self.awaited else {
            return;
        };
        match address {
            Some(address) => self.arrive(offset, address, f),
            None => {
                self.run_proven(f);
                self.tell_position(offset, f);
                self.tell_skipped(offset, f);
                self.tracing = Tracing::Off;
                f.forget_position();
            }
        }
        // Only now has the walk passed the calls before the `PSB`.
        f.clear_returns();
        if self.told != self.clock.stamp || self.told == self.clock.now {
            self.tell_time(offset, f);
        }
        self.awaited = Awaited::Nothing;
        f.client.event(start, Event::Sync);
        self.release(offset, f);
    }

    /// Packets are missing or unreadable from here on.
    pub(super) fn break_off<C: Code + Sink>(
        &mut self,
        offset: u64,
        cause: GapCause,
        f: &mut Follower<C>,
    ) {
        self.settle(offset, f);
        self.run_proven(f);
        self.tell_skipped(offset, f);
        let address = f.address();
        self.lose(offset, Gap { cause, address }, f);
        if cause == GapCause::Overflow {
            self.in_transaction = false;
            // Its `FUP` tells where the trace goes on. Nothing is skipped on the way there.
            (self.tracing, self.awaited, self.last_address) =
                (Tracing::Off, Awaited::Resumption, 0);
        }
    }

    /// The choices that were left belong to the packets before the `TIP`.
    #[cold]
    pub(super) fn lose_at_tip<C: Code + Sink>(
        &mut self,
        offset: u64,
        gap: Gap,
        f: &mut Follower<C>,
    ) {
        let is_earlier = self.choices.count > 0;
        self.lose(
            if is_earlier {
                self.choices_offset
            } else {
                offset
            },
            gap,
            f,
        );
    }

    /// Calls and returns will pass unseen, so the return stack is of no more use.
    #[cold]
    pub(super) fn lose<C: Code + Sink>(&mut self, offset: u64, gap: Gap, f: &mut Follower<C>) {
        self.tell_position(offset, f);
        f.forget_position();
        f.clear_returns();
        self.has_run = false;
        (self.choices, self.choices_offset) = (Choices::default(), 0);
        self.tracing = Tracing::Lost(offset);
        f.client.event(offset, Event::Gap(gap));
    }
}
