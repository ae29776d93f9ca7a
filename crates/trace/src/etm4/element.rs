//! Elements: what the packets say about the path, once speculation is out of the way.

use super::Settings;
use super::address::Address;
use crate::follow::Follower;
use crate::packet::Atoms;
use crate::{Code, Context, Event, Sink, Transaction};

/// The return address of an M-profile exception that follows another at once.
const TAIL_CHAIN: u64 = 0xffff_fffe;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Element {
    Atoms(Atoms),
    Address(Address),
    Context(Context),
    Source(Address),
    Q {
        count: Option<u32>,
        next: Address,
    },
    Exception {
        number: u16,
        address: Option<Address>,
    },
    TraceInfo,
    TraceOn,
    /// An event that is committed or cancelled as an atom is.
    Counted(Event),
    Event(Event),
    /// Elements that count, but do not move the path or came before the first trace info.
    Unseen(u32),
}

impl Element {
    /// How many it counts for in commits and cancellations: the protocol's P0 elements.
    pub fn weight(&self) -> u32 {
        match self {
            Element::Atoms(Atoms { count, .. }) | Element::Unseen(count) => *count,
            Element::Source(_)
            | Element::Q { .. }
            | Element::Exception { .. }
            | Element::Counted(_) => 1,
            _ => 0,
        }
    }

    /// The older part, of a `weight` less than its own, and the newer part.
    pub fn split(self, weight: u32) -> (Element, Element) {
        match self {
            Element::Atoms(atoms) => {
                let (older, newer) = atoms.split(weight);
                (Element::Atoms(older), Element::Atoms(newer))
            }
            _ => (
                Element::Unseen(weight),
                Element::Unseen(self.weight() - weight),
            ),
        }
    }

    /// Whether it holds even if the instructions around it never ran.
    pub fn outlives_cancellation(&self) -> bool {
        use Event::{Cycles, Signals, Timestamp, TimestampMarker};
        matches!(
            self,
            Element::TraceInfo
                | Element::Event(Cycles(_) | Signals(_) | Timestamp(_) | TimestampMarker)
        )
    }
}

/// Applies committed elements to the path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Executor {
    /// Until a context comes, an address does not tell its instruction set.
    has_context: bool,
    /// An address may come before its context, so it is kept until it is needed.
    target: Option<Address>,
    guesses_after_gaps: bool,
}

impl Executor {
    pub fn new(settings: &Settings) -> Executor {
        Executor {
            has_context: false,
            target: None,
            guesses_after_gaps: settings.guesses_after_gaps,
        }
    }

    /// Whether atoms and addresses can go straight to the follower.
    pub fn is_ready(&self) -> bool {
        self.has_context
    }

    #[inline]
    pub fn go_to(&mut self, address: Address) {
        self.target = Some(address);
    }

    #[inline(always)]
    pub fn run_atoms<C: Code + Sink>(
        &mut self,
        atoms: Atoms,
        offset_of: impl Fn(u32) -> u64,
        follower: &mut Follower<C>,
    ) {
        self.reach_target(follower);
        follower.run_atoms(atoms, offset_of);
    }

    #[inline]
    pub fn reach_target<C: Code + Sink>(&mut self, follower: &mut Follower<C>) {
        if let Some(target) = self.target.take().filter(|_| self.has_context) {
            follower.go_to(target.place(follower.context().is_64_bit));
        }
    }

    pub fn lose_track<C: Code + Sink>(&mut self, follower: &mut Follower<C>) {
        self.target = None;
        follower.lose_track();
    }

    pub fn apply<C: Code + Sink>(
        &mut self,
        offset: u64,
        element: Element,
        follower: &mut Follower<C>,
    ) {
        let old = follower.context();
        match element {
            Element::Atoms(atoms) => self.run_atoms(atoms, |_| offset, follower),
            Element::Address(address) => self.go_to(address),
            Element::Context(new) => {
                self.has_context = true;
                let (context_id, vmid) = (new.context_id.or(old.context_id), new.vmid.or(old.vmid));
                follower.set_context(
                    offset,
                    Context {
                        context_id,
                        vmid,
                        ..new
                    },
                );
            }
            Element::Source(_) | Element::Q { .. } if !self.has_context => self.target = None,
            Element::Source(address) => {
                self.reach_target(follower);
                follower.run_through(offset, address.place(old.is_64_bit));
            }
            Element::Q { count, next } => {
                self.reach_target(follower);
                follower.run_count(offset, count, next.place(old.is_64_bit));
            }
            Element::Exception { number, address } => {
                self.reach_target(follower);
                let return_address = address.map(|address| address.place(old.is_64_bit).address);
                match return_address {
                    None => follower.lose_track(),
                    Some(TAIL_CHAIN) if !old.is_64_bit => {}
                    Some(end) => follower.run_until(offset, end, self.guesses_after_gaps),
                }
                self.target = address;
                follower.report(
                    offset,
                    Event::Exception {
                        number,
                        return_address,
                    },
                );
            }
            Element::TraceInfo => {
                self.reach_target(follower);
                follower.clear_returns();
            }
            Element::TraceOn => {
                self.lose_track(follower);
                follower.report(offset, Event::TraceOn);
            }
            Element::Counted(event) | Element::Event(event) => {
                if event == Event::Transaction(Transaction::Failure) {
                    self.lose_track(follower);
                }
                follower.report(offset, event);
            }
            Element::Unseen(_) => {}
        }
    }
}
