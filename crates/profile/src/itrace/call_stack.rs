//! A thread's open calls, rebuilt from its branches.
//!
//! Calls and returns alone go wrong at the first tail call, `longjmp`, signal or gap. So each
//! entry knows where it returns to, and which function it is in.

use std::ops::Range;

use crate::frame::Frame;

/// Past this, the outer half is forgotten.
const MOST_DEPTH: usize = 1 << 15;
/// How many entries are searched for the one that a branch leads to.
const REACH: usize = 1024;
/// The most that a system call which is restarted goes back by.
const RESTART: u64 = 4;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Function {
    pub addresses: Range<u64>,
    pub start: Frame,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Origin {
    Call(u64),
    Exception(u64),
    /// It was running when the trace began or resumed. Entries under it are not known to be its callers.
    Unseen,
}

/// One run of a function.
#[derive(Clone, Debug)]
pub(super) struct Activation {
    /// With the address that it returns to.
    pub origin: Origin,
    pub function: Option<Function>,
    pub since: u64,
    /// The [tick](Witness::tick) at which it began. Times cannot order calls between two timestamps.
    pub began: u64,
}

/// What a stack needs to know, and to tell.
pub(super) trait Witness {
    fn function_at(&mut self, address: u64) -> Option<Function>;
    fn now(&self) -> u64;
    /// A number that is greater each time.
    fn tick(&mut self) -> u64;
    /// `is_seen` unless a gap or the end of the trace hides when it ended.
    fn ended(&mut self, activation: &Activation, is_seen: bool);
}

#[derive(Default)]
pub(super) struct CallStack {
    entries: Vec<Activation>,
    /// Where the thread would go on, if the trace stopped without a loss.
    stopped_at: Option<u64>,
}

impl Activation {
    fn returns_to(&self) -> Option<u64> {
        match self.origin {
            Origin::Call(address) | Origin::Exception(address) => Some(address),
            Origin::Unseen => None,
        }
    }

    fn holds(&self, address: u64) -> bool {
        (self.function.as_ref()).is_some_and(|it| it.addresses.contains(&address))
    }

    fn is_exception(&self) -> bool {
        matches!(self.origin, Origin::Exception(_))
    }
}

fn is_entry(function: &Option<Function>, address: u64) -> bool {
    (function.as_ref()).is_some_and(|it| it.addresses.start == address)
}

impl CallStack {
    /// The calls that are open, not counting the function that the trace began in.
    pub fn depth(&self) -> usize {
        self.entries.len().saturating_sub(1)
    }

    /// Innermost first, as far as they are known.
    pub fn return_addresses(&self) -> impl Iterator<Item = Origin> {
        let origins = self.entries.iter().rev().map(|it| it.origin);
        origins.take_while(|it| *it != Origin::Unseen)
    }

    /// `target` is `None` where the trace stops.
    #[inline]
    pub fn call(&mut self, origin: Origin, target: Option<u64>, witness: &mut impl Witness) {
        if self.entries.len() >= MOST_DEPTH {
            let outer = self.entries.drain(1..MOST_DEPTH / 2);
            outer.rev().for_each(|it| witness.ended(&it, false));
            self.entries[1].origin = Origin::Unseen;
        }
        self.entries.push(Activation {
            function: target.and_then(|target| witness.function_at(target)),
            since: witness.now(),
            began: witness.tick(),
            origin,
        });
    }

    #[inline]
    pub fn jump(&mut self, target: u64, is_indirect: bool, witness: &mut impl Witness) {
        if self.entries.last().is_some_and(|top| top.holds(target)) {
            return;
        }
        let function = witness.function_at(target);
        // That is how `longjmp` and the landing of a C++ exception look.
        let may_unwind = is_indirect && !is_entry(&function, target);
        if !(may_unwind && self.unwind_into(target, witness)) {
            self.become_(function, witness);
        }
    }

    #[inline]
    pub fn return_to(&mut self, target: u64, witness: &mut impl Witness) {
        if self.leave_for(target, witness) {
            return;
        }
        let function = witness.function_at(target);
        match self.entries.last().map(|top| top.origin) {
            // A signal's handler returns to a trampoline.
            Some(Origin::Exception(_)) => self.become_(function, witness),
            // A retpoline, whose call only served to make a return address.
            Some(Origin::Call(_)) if is_entry(&function, target) => {
                self.pop_to(self.entries.len() - 1, true, witness);
                self.become_(function, witness);
            }
            _ if self.unwind_into(target, witness) => {}
            Some(Origin::Unseen) => {
                // The caller has been there for as long as its callee.
                let Activation { since, began, .. } = self.entries[self.entries.len() - 1];
                self.pop_to(self.entries.len() - 1, true, witness);
                self.entries.push(Activation {
                    origin: Origin::Unseen,
                    function,
                    since,
                    began,
                });
            }
            _ => self.start_anew(function, witness),
        }
    }

    pub fn return_from_exception(&mut self, target: u64, witness: &mut impl Witness) {
        if self.leave_for(target, witness) || self.restart(target, witness) {
            return;
        }
        let function = witness.function_at(target);
        match self
            .find(Activation::is_exception)
            .filter(|_| is_entry(&function, target))
        {
            // A signal's handler takes the exception's place.
            Some(at) => {
                self.pop_to(at + 1, true, witness);
                self.become_(function, witness);
            }
            None => {
                self.pop_to(0, true, witness);
                self.start_anew(function, witness);
            }
        }
    }

    /// The trace stops. `next` is the instruction that comes next, if that is known.
    pub fn stop(&mut self, next: Option<u64>) {
        self.stopped_at = next;
    }

    /// The trace begins, or goes on after a stop or a gap.
    pub fn resume(&mut self, address: u64, witness: &mut impl Witness) {
        if self.stopped_at.take() == Some(address)
            || self.leave_for(address, witness)
            || self.restart(address, witness)
        {
            return;
        }
        let function = witness.function_at(address);
        // An untraced kernel has started a signal's handler.
        let is_handler = |top: &Activation| top.is_exception() && top.function.is_none();
        match is_entry(&function, address) && self.entries.last().is_some_and(is_handler) {
            true => self.become_(function, witness),
            false => self.start_anew(function, witness),
        }
    }

    /// The program is gone, or the trace has ended.
    pub fn clear(&mut self, witness: &mut impl Witness) {
        self.pop_to(0, false, witness);
        self.stopped_at = None;
    }

    #[inline]
    fn find(&self, is_it: impl Fn(&Activation) -> bool) -> Option<usize> {
        let first = self.entries.len().saturating_sub(REACH);
        Some(first + self.entries[first..].iter().rposition(is_it)?)
    }

    #[inline]
    fn pop_to(&mut self, length: usize, is_seen: bool, witness: &mut impl Witness) {
        while self.entries.len() > length
            && let Some(activation) = self.entries.pop()
        {
            witness.ended(&activation, is_seen);
        }
    }

    /// Ends the calls up to the one that returns to `target`, if there is one.
    #[inline]
    fn leave_for(&mut self, target: u64, witness: &mut impl Witness) -> bool {
        let found = self.find(|it| it.returns_to() == Some(target));
        found.map(|at| self.pop_to(at, true, witness)).is_some()
    }

    fn restart(&mut self, target: u64, witness: &mut impl Witness) -> bool {
        let is_just_after = |address: u64| (1..=RESTART).contains(&address.wrapping_sub(target));
        let found = self.find(Activation::is_exception);
        let found = found.filter(|&at| self.entries[at].returns_to().is_some_and(is_just_after));
        found.map(|at| self.pop_to(at, true, witness)).is_some()
    }

    /// Ends the calls above the innermost caller that holds `target`, if there is one.
    fn unwind_into(&mut self, target: u64, witness: &mut impl Witness) -> bool {
        let found = self.find(|it| it.holds(target));
        found.map(|at| self.pop_to(at + 1, true, witness)).is_some()
    }

    /// Another function takes over the innermost call, as by a tail call.
    fn become_(&mut self, function: Option<Function>, witness: &mut impl Witness) {
        match self.entries.last_mut() {
            Some(top) if top.function == function => {}
            Some(top) => {
                witness.ended(top, true);
                (top.function, top.since, top.began) = (function, witness.now(), witness.tick());
            }
            None => self.start_anew(function, witness),
        }
    }

    /// Older entries stay, as a return may prove them right, but only those from before the first gap.
    fn start_anew(&mut self, function: Option<Function>, witness: &mut impl Witness) {
        let earlier = self.find(|it| it.origin == Origin::Unseen);
        if let Some(at) = earlier.filter(|&at| at > 0 || self.entries.len() == 1) {
            self.pop_to(at, false, witness);
        }
        self.entries.push(Activation {
            origin: Origin::Unseen,
            since: witness.now(),
            began: witness.tick(),
            function,
        });
    }
}
