//! Ties each packet of Intel PT to the instruction that caused it.

mod branches;
mod events;
mod recovery;

use super::clock::{Clock, Premature};
use super::follow::Follower;
use super::path::Choices;
use super::sprint::Sprint;
use super::{Lexer, Packet, Type};
use crate::isa::Emitter;
use crate::packet::{Tally, Token};
use crate::{Code, Event, GapCause, Isa, PtSettings, Sink};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Flow {
    settings: PtSettings,
    lexer: Lexer,
    clock: Clock,
    /// Whether a timing packet has come since the last timestamp was reported.
    is_time_due: bool,
    told: u64,
    /// What the next address is compressed against.
    last_address: u64,
    /// Of the code at the next address.
    isa: Isa,
    tracing: Tracing,
    choices: Choices,
    /// That of the first packet that they are from, or 0.
    choices_offset: u64,
    awaited: Awaited,
    /// Events whose place the next `FUP` may tell.
    held: Vec<Event>,
    /// Whether a packet has shown that the instruction at the position ran. It is reported with
    /// those after it, and no later packet can be of that same run of it.
    has_run: bool,
    vector: Option<u8>,
    pebs_group: u8,
    in_transaction: bool,
    /// Whether `TNT` and `TIP` need no more than a walk.
    is_smooth: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Tracing {
    Off,
    On,
    /// Since this offset, no packet could be tied to the code.
    Lost(u64),
}

/// What the next packets with addresses mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Awaited {
    Nothing,
    /// The `FUP` only tells a place.
    Place,
    /// It tells where the path goes on after an overflow.
    Resumption,
    /// It tells where a transaction failed.
    Abort,
    /// The `TIP` tells where control was sent from this address.
    Target {
        from: u64,
        is_abort: bool,
    },
    /// The packets from the `PSB` at `start` to `PSBEND` restate the state, and maybe the address.
    Status {
        start: u64,
        address: Option<u64>,
    },
}

impl Flow {
    pub fn new(settings: PtSettings) -> Flow {
        Flow {
            settings,
            lexer: Lexer::default(),
            clock: Clock::default(),
            is_time_due: false,
            told: 0,
            last_address: 0,
            isa: Isa::X86_64,
            tracing: Tracing::Off,
            choices: Choices::default(),
            choices_offset: 0,
            awaited: Awaited::Nothing,
            held: Vec::new(),
            has_run: false,
            vector: None,
            pebs_group: 0,
            in_transaction: false,
            is_smooth: false,
        }
    }

    /// Gives the number of bytes that it is done with. No more follow if `is_last`.
    pub fn consume<C: Code + Sink>(
        &mut self,
        (bytes, start, is_last): (&[u8], u64, bool),
        tally: &mut Tally,
        f: &mut Follower<C>,
    ) -> usize {
        let mut used = 0;
        loop {
            if self.is_smooth {
                used += self.hurry(&bytes[used..], start + used as u64, tally, f);
            }
            let (offset, mut lexer) = (start + used as u64, self.lexer);
            let Some((token, size)) = lexer.next(&bytes[used..]) else {
                return used;
            };
            match token {
                Token::Packet(packet) => {
                    let ahead = (lexer, &bytes[used + size..], is_last);
                    match self.timing(offset, size, &packet, ahead) {
                        Ok(true) => self.note_time(f),
                        Ok(false) => self.packet(offset, packet, f),
                        Err(Premature) => return used,
                    }
                }
                Token::Sync => self.psb(offset, f),
                Token::Lost => self.break_off(offset, GapCause::BadPacket, f),
                _ => {}
            }
            tally.add(&token);
            (used, self.lexer) = (used + size, lexer);
            self.is_smooth = lexer == Lexer::Aligned
                && self.walks()
                && self.awaited == Awaited::Nothing
                && !self.is_time_due
                && !self.has_run
                && self.held.is_empty();
        }
    }

    /// Does with the commonest packets what [`packet`](Self::packet) would.
    fn hurry<C: Code + Sink>(
        &mut self,
        bytes: &[u8],
        start: u64,
        tally: &mut Tally,
        f: &mut Follower<C>,
    ) -> usize {
        let mut sprint = Sprint {
            choices: self.choices,
            choices_offset: self.choices_offset,
            last_address: self.last_address,
            packets: 0,
            skips_timing: !self.knows_rates(),
            counted_until: self.clock.counted_until,
        };
        let used = f.sprint(&mut sprint, bytes, start);
        (self.choices, self.last_address) = (sprint.choices, sprint.last_address);
        self.choices_offset = if sprint.choices.count == 0 {
            0
        } else {
            sprint.choices_offset
        };
        tally.packets += sprint.packets;
        used
    }

    /// `leftover` is the offset of bytes that are no whole packet.
    pub fn finish<C: Code + Sink>(
        &mut self,
        leftover: Option<u64>,
        end: u64,
        tally: &mut Tally,
        f: &mut Follower<C>,
    ) {
        let token = leftover.map(|_| self.lexer.leftover());
        token.iter().for_each(|token| tally.add(token));
        match leftover.filter(|_| token == Some(Token::Truncated)) {
            Some(offset) => self.break_off(offset, GapCause::Truncated, f),
            None => {
                self.settle(end, f);
                self.run_proven(f);
                self.tell_position(end, f);
            }
        }
        self.tell_skipped(end, f);
    }

    fn walks(&self) -> bool {
        self.tracing == Tracing::On && !self.settings.ignores_code
    }

    /// If not, `MTC` and `CYC` tell nothing.
    fn knows_rates(&self) -> bool {
        self.settings.tsc_per_crystal.1 != 0 || self.settings.nominal_ratio != 0
    }

    /// Whether the packet is one that moves the clock.
    #[inline]
    fn timing(
        &mut self,
        offset: u64,
        size: usize,
        packet: &Packet,
        ahead: (Lexer, &[u8], bool),
    ) -> Result<bool, Premature> {
        let (knows_rates, clock, settings) = (self.knows_rates(), &mut self.clock, &self.settings);
        match packet.kind {
            Type::Tsc => clock.tsc(offset, packet.payload),
            _ if !knows_rates => return Ok(false),
            Type::Mtc => clock.mtc(offset, packet.payload as u8, ahead, settings)?,
            Type::Cyc => clock.cyc(offset + size as u64, packet.payload, settings),
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// The choices so far were made before the clock moved.
    fn note_time<C: Code + Sink>(&mut self, f: &mut Follower<C>) {
        if self.clock.now != 0 {
            self.run_choices(f);
            self.is_time_due = true;
        }
    }

    fn tell_time<C: Code + Sink>(&mut self, offset: u64, f: &mut Follower<C>) {
        if self.is_time_due {
            // A `PSB` has the time of its `TSC`, which an `MTC` may have overtaken.
            let Clock { now, stamp, .. } = self.clock;
            let is_of_psb =
                matches!(self.awaited, Awaited::Status { .. }) && (self.told..now).contains(&stamp);
            (self.told, self.is_time_due) = (if is_of_psb { stamp } else { now }, is_of_psb);
            f.client.event(offset, Event::Timestamp(self.told));
            f.doubt_view();
        }
    }

    fn tell_position<C: Code + Sink>(&mut self, offset: u64, f: &mut Follower<C>) {
        if let Some(address) = f.address() {
            f.client.event(offset, Event::Reached(address));
        }
    }

    fn tell_skipped<C: Code + Sink>(&mut self, offset: u64, f: &mut Follower<C>) {
        if let Tracing::Lost(since) = self.tracing
            && offset > since
        {
            f.client.event(offset, Event::Skipped(offset - since));
        }
    }

    fn packet<C: Code + Sink>(&mut self, offset: u64, packet: Packet, f: &mut Follower<C>) {
        let payload = packet.payload;
        if self.awaited == Awaited::Resumption && !may_precede_resumption(packet.kind) {
            self.awaited = Awaited::Nothing;
        }
        match packet.kind {
            Type::Pad => self.clock.pad(offset),
            Type::Tnt | Type::LongTnt => self.tnt(offset, packet.choices(), f),
            Type::Tip | Type::TipPge | Type::TipPgd | Type::Fup => {
                let address = packet.address(self.last_address);
                self.last_address = address.unwrap_or(self.last_address);
                match (packet.kind, address) {
                    (Type::Tip, _) => self.tip(offset, address, f),
                    (Type::TipPgd, _) => self.disable(offset, address, f),
                    (Type::TipPge, Some(address)) => self.enable(offset, address, f),
                    (Type::Fup, _) => self.fup(offset, address, f),
                    _ => {}
                }
            }
            Type::Mode => self.mode(offset, packet.mode(), f),
            Type::Tma => self.clock.tma(&packet, &self.settings),
            Type::PsbEnd => self.psb_end(offset, f),
            Type::Ovf => self.break_off(offset, GapCause::Overflow, f),
            Type::Pip => {
                let (address, is_guest) = packet.page_table();
                self.run_to_emitter(offset, Emitter::MovToCr3, f);
                (f.client).event(offset, Event::PageTable { address, is_guest });
                f.doubt_view();
            }
            Type::Vmcs => {
                self.run_to_emitter(offset, Emitter::Vmptrld, f);
                f.client.event(offset, Event::VirtualMachine(payload << 12));
                f.doubt_view();
            }
            Type::Ptw => {
                let event = Event::Ptwrite {
                    value: payload,
                    size: packet.size_of_ptwrite(),
                    is_located: packet.has_fup(),
                };
                self.locate(offset, event, packet.has_fup(), f);
            }
            Type::Cbr if !self.clock.cbr(payload as u8) => {}
            Type::Cbr | Type::Mwait | Type::Pwre | Type::Exstop | Type::Pwrx => {
                if let Some(power) = packet.power() {
                    self.power(offset, power, f);
                }
            }
            Type::Bbp => self.pebs_group = payload as u8 & 0x1f,
            Type::Bip => {
                let event = Event::PebsField {
                    group: self.pebs_group,
                    index: packet.header >> 3,
                    value: payload,
                };
                self.run_choices(f);
                f.client.event(offset, event);
            }
            Type::Bep => {
                self.pebs_group = 0;
                self.locate(offset, Event::PebsEnd, packet.has_fup(), f);
            }
            Type::Cfe => self.control_flow_event(&packet),
            Type::Trig if packet.has_fup() => self.await_place(),
            Type::Trig | Type::Stop | Type::Mnt | Type::Evd | Type::Tsc | Type::Mtc | Type::Cyc => {
            }
        }
    }
}

/// Any other packet between an `OVF` and a `FUP` shows that the overflow ended with tracing off.
fn may_precede_resumption(kind: Type) -> bool {
    use Type::*;
    matches!(kind, Fup | Pad | Mnt | Cbr | Tsc | Tma | Mtc | Cyc)
}
