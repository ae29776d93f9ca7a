//! Turns ETMv4 and ETE packets into elements, and sees them committed.

use super::address::Address;
use super::atoms::{leading_atoms, packet_of_atom};
use super::element::{Element, Executor};
use super::packet::{ExceptionAddress, Packet};
use super::parse::TRANSACTION_FAILURE;
use super::speculation::{Contradiction, Speculation};
use super::{Parser, Settings};
use crate::follow::Follower;
use crate::packet::{Atoms, Lexer, Tally, Token};
use crate::{Code, Event, GapCause, Sink, Transaction};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Flow {
    settings: Settings,
    lexer: Lexer<Parser>,
    phase: Phase,
    /// A packet that the next address completes, and its offset.
    unfinished: Option<(u64, Unfinished)>,
    speculation: Speculation,
    executor: Executor,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    AwaitsSync,
    AwaitsTraceInfo,
    Decodes,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Unfinished {
    Exception { number: u16, is_target: bool },
    Q { count: Option<u32> },
}

impl Flow {
    pub fn new(settings: Settings) -> Flow {
        Flow {
            settings,
            lexer: Lexer::new(Parser::new(settings)),
            phase: Phase::AwaitsSync,
            unfinished: None,
            speculation: Speculation::default(),
            executor: Executor::new(&settings),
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
        loop {
            let is_plain = self.settings.deepest_speculation == 0 && self.unfinished.is_none();
            if is_plain && self.phase == Phase::Decodes && self.executor.is_ready() {
                used += self.consume_branches(&bytes[used..], start + used as u64, tally, follower);
            }
            let Some((token, size)) = self.lexer.next(&bytes[used..]) else {
                return used;
            };
            self.token(start + used as u64, token, follower);
            tally.add(&token);
            used += size;
        }
    }

    /// The same for atoms and addresses, which are nearly all of a trace, while none can be
    /// cancelled. The atoms of many packets are run at once.
    #[inline(never)]
    fn consume_branches<C: Code + Sink>(
        &mut self,
        bytes: &[u8],
        start: u64,
        tally: &mut Tally,
        follower: &mut Follower<C>,
    ) -> usize {
        let mut used = 0;
        while let Some(window) = bytes[used..].first_chunk::<16>() {
            let (atoms, count) = leading_atoms(window.as_chunks().0[0]);
            let first = start + used as u64;
            if count > 0 {
                self.executor.run_atoms(
                    atoms,
                    |atom| first + packet_of_atom(window, atom) as u64,
                    follower,
                );
            }
            tally.packets += count as u64;
            used += count;
            let after = window[count..].first_chunk();
            if let Some((address, size)) =
                after.and_then(|&after| self.lexer.grammar.addresses.read_usual(after))
            {
                self.executor.go_to(address);
                tally.packets += 1;
                used += size;
            } else if count == 0 {
                break;
            }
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
        self.executor.reach_target(follower);
        let next = follower.address();
        self.discard(follower);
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
        match (token, self.phase) {
            (Token::Packet(packet), Phase::Decodes) => {
                if self.packet(offset, packet, follower).is_err() {
                    self.give_up(offset, GapCause::BadSequence, follower);
                }
            }
            (Token::Packet(Packet::TraceInfo { .. }), Phase::AwaitsTraceInfo)
                if self.settings.traces_data =>
            {
                self.give_up(offset, GapCause::UnsupportedSettings, follower);
            }
            (Token::Packet(Packet::TraceInfo { speculation, .. }), Phase::AwaitsTraceInfo) => {
                self.phase = Phase::Decodes;
                if speculation > 0
                    && self
                        .push(offset, Element::Unseen(speculation), follower)
                        .is_err()
                {
                    self.give_up(offset, GapCause::BadSequence, follower);
                }
            }
            (Token::Packet(Packet::Event(event @ Event::Signals(_))), Phase::AwaitsTraceInfo) => {
                follower.report(offset, event);
            }
            (Token::Packet(Packet::Overflow), Phase::AwaitsTraceInfo) => {
                follower.gap(offset, GapCause::Overflow, None)
            }
            (Token::Sync, Phase::AwaitsSync) => self.phase = Phase::AwaitsTraceInfo,
            (Token::Packet(_) | Token::Sync | Token::Skipped | Token::MoreSkipped, _) => {}
            (Token::LateSync, _) => {
                self.give_up(offset, GapCause::BadPacket, follower);
                self.phase = Phase::AwaitsTraceInfo;
            }
            (Token::Bad | Token::Lost, _) => self.give_up(offset, GapCause::BadPacket, follower),
            (Token::Truncated, _) => self.give_up(offset, GapCause::Truncated, follower),
        }
    }

    /// Reports one gap for all that lies before the next synchronisation point.
    fn give_up<C: Code + Sink>(
        &mut self,
        offset: u64,
        cause: GapCause,
        follower: &mut Follower<C>,
    ) {
        if self.phase != Phase::AwaitsSync {
            self.discard(follower);
            follower.gap(offset, cause, None);
            self.executor = Executor::new(&self.settings);
            self.phase = Phase::AwaitsSync;
        }
    }

    fn discard<C: Code + Sink>(&mut self, follower: &mut Follower<C>) {
        self.unfinished = None;
        self.speculation
            .discard(|offset, element| self.executor.apply(offset, element, follower));
        self.executor.lose_track(follower);
    }

    fn packet<C: Code + Sink>(
        &mut self,
        offset: u64,
        packet: Packet,
        follower: &mut Follower<C>,
    ) -> Result<(), Contradiction> {
        let element = match packet {
            Packet::TraceInfo { .. } => Element::TraceInfo,
            Packet::TraceOn => Element::TraceOn,
            Packet::Atoms(atoms) => Element::Atoms(atoms),
            Packet::Address(address) => return self.address(offset, address, follower),
            Packet::Context(context) => Element::Context(context),
            Packet::AddressAndContext(address, context) => {
                self.push(offset, Element::Context(context), follower)?;
                return self.address(offset, address, follower);
            }
            Packet::Source(address) => Element::Source(address),
            Packet::Q {
                count,
                next: Some(next),
            } => Element::Q { count, next },
            Packet::Q { count, next: None } => {
                return self.await_address(offset, Unfinished::Q { count });
            }
            Packet::Exception {
                number,
                address: ExceptionAddress::Unknown,
            } => self.exception(number, None),
            Packet::Exception { number, address } => {
                let is_target = address == ExceptionAddress::ReturnAndTarget;
                return self.await_address(offset, Unfinished::Exception { number, is_target });
            }
            Packet::FunctionReturn => Element::Unseen(1),
            // The count in a timestamp runs from the last cycle count, and is part of the next.
            Packet::Timestamp { time, .. } => Element::Event(Event::Timestamp(time)),
            Packet::Cycles { cycles, commit } => {
                self.commit(commit, follower)?;
                // It times the element that it commits, so it goes before the newer ones.
                cycles.inspect(|&cycles| follower.report(offset, Event::Cycles(cycles.into())));
                return Ok(());
            }
            Packet::Commit(count) => return self.commit(count, follower),
            Packet::Cancel {
                atoms,
                count,
                mispredicts,
            } => return self.cancel(offset, atoms, count, mispredicts, follower),
            Packet::Discard | Packet::Overflow => {
                self.discard(follower);
                if packet == Packet::Overflow {
                    follower.gap(offset, GapCause::Overflow, None);
                }
                return Ok(());
            }
            Packet::Event(event @ Event::ExceptionReturn) if self.settings.is_m_profile => {
                Element::Counted(event)
            }
            Packet::Event(event @ Event::Transaction(Transaction::Start))
                if self.settings.transactions_speculate =>
            {
                Element::Counted(event)
            }
            Packet::Event(event) => Element::Event(event),
            Packet::Other(_) => return Ok(()),
        };
        self.push(offset, element, follower)
    }

    fn exception(&self, number: u16, address: Option<Address>) -> Element {
        match number {
            TRANSACTION_FAILURE if self.settings.is_ete => {
                Element::Counted(Event::Transaction(Transaction::Failure))
            }
            _ => Element::Exception { number, address },
        }
    }

    fn await_address(&mut self, offset: u64, unfinished: Unfinished) -> Result<(), Contradiction> {
        self.unfinished
            .replace((offset, unfinished))
            .map_or(Ok(()), |_| Err(Contradiction))
    }

    fn address<C: Code + Sink>(
        &mut self,
        offset: u64,
        address: Address,
        follower: &mut Follower<C>,
    ) -> Result<(), Contradiction> {
        match self.unfinished.take() {
            None => self.push(offset, Element::Address(address), follower),
            Some((offset, Unfinished::Q { count })) => self.push(
                offset,
                Element::Q {
                    count,
                    next: address,
                },
                follower,
            ),
            Some((offset, Unfinished::Exception { number, is_target })) => {
                if is_target {
                    self.push(offset, Element::Address(address), follower)?;
                }
                self.push(offset, self.exception(number, Some(address)), follower)
            }
        }
    }

    fn push<C: Code + Sink>(
        &mut self,
        offset: u64,
        element: Element,
        follower: &mut Follower<C>,
    ) -> Result<(), Contradiction> {
        if self.unfinished.is_some() && element.weight() > 0 {
            return Err(Contradiction);
        }
        let apply = |offset, element| self.executor.apply(offset, element, follower);
        self.speculation
            .push(offset, element, self.settings.deepest_speculation, apply)
    }

    fn commit<C: Code + Sink>(
        &mut self,
        count: u32,
        follower: &mut Follower<C>,
    ) -> Result<(), Contradiction> {
        // Without speculation, each element was committed as it came.
        let count = if self.settings.deepest_speculation == 0 {
            0
        } else {
            count
        };
        self.speculation.commit(count, |offset, element| {
            self.executor.apply(offset, element, follower)
        })
    }

    fn cancel<C: Code + Sink>(
        &mut self,
        offset: u64,
        atoms: Atoms,
        count: u32,
        mispredicts: bool,
        follower: &mut Follower<C>,
    ) -> Result<(), Contradiction> {
        if atoms.count > 0 {
            self.push(offset, Element::Atoms(atoms), follower)?;
        }
        self.speculation.cancel(count, |offset, element| {
            self.executor.apply(offset, element, follower)
        })?;
        if mispredicts {
            self.speculation.mispredict()
        } else {
            Ok(())
        }
    }
}
