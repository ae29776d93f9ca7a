//! Applies ETMv3 and PTM packets to the path.

use super::address::Address;
use super::packet::{Branch, Content, Mode, Packet, Reason, Start};
use super::{Parser, Settings};
use crate::follow::Follower;
use crate::packet::{Atoms, Lexer, Tally, Token};
use crate::{Code, Context, Event, GapCause, Security, Sink};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Flow {
    settings: Settings,
    lexer: Lexer<Parser>,
    /// Whether an I-sync has come, without which addresses lack their high bits.
    has_started: bool,
    held: Option<Held>,
}

/// ETMv3's latest instruction, which an exception can still cancel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Held {
    offset: u64,
    atom: Atoms,
    cycles_since: u32,
}

impl Flow {
    pub fn new(settings: Settings) -> Flow {
        Flow {
            settings,
            lexer: Lexer::new(Parser::new(settings)),
            has_started: false,
            held: None,
        }
    }

    /// Decodes the whole packets in `bytes`, adds them to `tally`, and returns their size.
    pub fn consume<C: Code + Sink>(
        &mut self,
        bytes: &[u8],
        start: u64,
        tally: &mut Tally,
        follower: &mut Follower<C>,
    ) -> usize {
        let mut used = 0;
        while let Some((token, size)) = self.lexer.next(&bytes[used..]) {
            self.token(start + used as u64, token, follower);
            tally.add(&token);
            used += size;
        }
        used
    }

    /// `leftover` is the offset of an incomplete last packet. Gives the address of the next
    /// instruction, if that is known.
    pub fn finish<C: Code + Sink>(
        &mut self,
        leftover: Option<u64>,
        tally: &mut Tally,
        follower: &mut Follower<C>,
    ) -> Option<u64> {
        self.release(false, follower);
        let next = follower.address();
        if let Some(offset) = leftover {
            let token = self.lexer.leftover();
            self.token(offset, token, follower);
            tally.add(&token);
        }
        next
    }

    fn token<C: Code + Sink>(
        &mut self,
        offset: u64,
        token: Token<Packet>,
        follower: &mut Follower<C>,
    ) {
        let cause = match token {
            Token::Packet(packet) => return self.packet(offset, packet, follower),
            Token::Sync | Token::Skipped | Token::MoreSkipped => return,
            Token::LateSync | Token::Bad | Token::Lost => GapCause::BadPacket,
            Token::Truncated => GapCause::Truncated,
        };
        self.release(false, follower);
        self.has_started = false;
        follower.gap(offset, cause, None);
    }

    fn release<C: Code + Sink>(&mut self, is_cancelled: bool, follower: &mut Follower<C>) {
        if let Some(Held {
            offset,
            atom,
            cycles_since,
        }) = self.held.take()
        {
            if !is_cancelled {
                follower.run_atoms(atom, |_| offset);
            }
            if cycles_since > 0 {
                follower.report(offset, Event::Cycles(cycles_since.into()));
            }
        }
    }

    fn packet<C: Code + Sink>(&mut self, offset: u64, packet: Packet, follower: &mut Follower<C>) {
        let Packet { content, cycles } = packet;
        if let (Content::Atoms(Atoms::NONE) | Content::Other(_), Some(held)) =
            (content, &mut self.held)
        {
            held.cycles_since = held.cycles_since.saturating_add(cycles.unwrap_or(0));
            return;
        }
        self.release(
            matches!(content, Content::Branch(Branch { cancels: true, .. })),
            follower,
        );
        if let Some(cycles) = cycles {
            follower.report(offset, Event::Cycles(cycles.into()));
        }
        let context = follower.context();
        match content {
            Content::Timestamp(time) => follower.report(offset, Event::Timestamp(time)),
            Content::Start(_) if self.settings.traces_only_data => {
                follower.gap(offset, GapCause::UnsupportedSettings, None)
            }
            Content::Start(start) => self.start(offset, start, follower),
            _ if !self.has_started => {}
            Content::Atoms(atoms) if self.settings.is_ptm || atoms.count == 0 => {
                follower.run_atoms(atoms, |_| offset)
            }
            Content::Atoms(atoms) => {
                let (certain, atom) = atoms.split(atoms.count - 1);
                follower.run_atoms(certain, |_| offset);
                self.held = Some(Held {
                    offset,
                    atom,
                    cycles_since: 0,
                });
            }
            Content::Branch(branch) => self.branch(offset, branch, follower),
            Content::Waypoint(address) => match address.place() {
                Some(place) => follower.run_through(offset, place),
                None => follower.lose_track(),
            },
            Content::ContextId(id) => follower.set_context(
                offset,
                Context {
                    context_id: Some(id),
                    ..context
                },
            ),
            Content::Vmid(id) => follower.set_context(
                offset,
                Context {
                    vmid: Some(id.into()),
                    ..context
                },
            ),
            Content::ExceptionReturn => follower.report(offset, Event::ExceptionReturn),
            Content::Other(_) => {}
        }
    }

    fn start<C: Code + Sink>(&mut self, offset: u64, start: Start, follower: &mut Follower<C>) {
        follower.lose_track();
        if start.reason == Reason::Overflow {
            follower.gap(offset, GapCause::Overflow, None);
        }
        if start.reason != Reason::Periodic || !self.has_started {
            follower.report(offset, Event::TraceOn);
        }
        self.has_started = true;
        let context = Context {
            context_id: start.context_id,
            ..in_mode(follower.context(), start.mode)
        };
        follower.set_context(offset, context);
        if let Some(address) = start.in_progress {
            go_to(offset, address, follower);
            follower.run_atoms(Atoms::one(true), |_| offset);
        }
        go_to(offset, start.address, follower);
    }

    fn branch<C: Code + Sink>(&self, offset: u64, branch: Branch, follower: &mut Follower<C>) {
        if let Some(number) = branch.exception {
            let return_address = follower.settle(offset).map(|place| place.address);
            follower.report(
                offset,
                Event::Exception {
                    number,
                    return_address,
                },
            );
        } else if self.settings.is_ptm {
            // The packet stands for the atom of its branch as well.
            follower.run_atoms(Atoms::one(true), |_| offset);
        }
        let old = follower.context();
        if let Some(new) = branch
            .mode
            .map(|mode| in_mode(old, mode))
            .filter(|new| *new != old)
        {
            follower.set_context(offset, new);
        }
        go_to(offset, branch.target, follower);
    }
}

fn in_mode(context: Context, mode: Mode) -> Context {
    Context {
        exception_level: mode.is_hypervisor.then_some(2),
        security: if mode.is_secure {
            Security::Secure
        } else {
            Security::NonSecure
        },
        ..context
    }
}

fn go_to<C: Code + Sink>(offset: u64, address: Address, follower: &mut Follower<C>) {
    match address.place() {
        Some(place) => follower.go_to(place),
        None => follower.gap(offset, GapCause::UnsupportedIsa, Some(address.value.into())),
    }
}
