//! The time stamp counter, as far as the timing packets tell it.
//!
//! `TSC` gives its value now and then, and `TMA` ties that to the crystal clock, whose ticks `MTC`
//! reports. `CYC` counts the core's cycles in between.

use super::{Lexer, Packet, Type};
use crate::PtSettings;
use crate::packet::Token;

/// How far to look for the `MTC` that tells how fast the core runs.
pub const MOST_LOOKAHEAD: usize = 16 << 10;
/// A `TSC` may be this much older than the packets before it.
const MOST_SLIP: u64 = 1 << 16;
/// A core that seems this much slower than its `CBR` says was halted for a while.
const MOST_SLOWDOWN: f64 = 1.25;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Clock {
    /// 0 until a `TSC`.
    pub now: u64,
    /// That of the last `TSC`.
    pub stamp: u64,
    crystal: Option<Crystal>,
    cycles: Option<Cycles>,
    /// The core's clock over the bus's, or 0.
    ratio: u8,
    /// The offset after the last `CYC`. It dates the packet there to the cycle.
    pub counted_until: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Crystal {
    /// The time of an `MTC`, and the crystal's ticks since.
    origin: u64,
    ticks: u64,
    last_mtc: u8,
    /// The bits of `last_mtc` that are known. A `TMA` lacks the high ones of a long period.
    known: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Cycles {
    origin: u64,
    count: u64,
    /// So many ticks of the TSC will have passed in so many cycles.
    pace: Option<(u64, u64)>,
}

/// More bytes have to arrive first.
pub struct Premature;

fn ticks_of(crystal_ticks: u64, settings: &PtSettings) -> u64 {
    let (ticks, per) = settings.tsc_per_crystal;
    let (ticks, per) = (u64::from(ticks), u64::from(per));
    (crystal_ticks / per)
        .wrapping_mul(ticks)
        .wrapping_add(crystal_ticks % per * ticks / per)
}

impl Crystal {
    /// Gives the time of the next `MTC`.
    fn advance(&mut self, mtc: u8, settings: &PtSettings) -> u64 {
        let periods = u64::from(mtc.wrapping_sub(self.last_mtc).wrapping_sub(1) & self.known) + 1;
        self.ticks = self
            .ticks
            .wrapping_add(periods << (settings.mtc_period & 15));
        (self.last_mtc, self.known) = (mtc, u8::MAX);
        self.origin.wrapping_add(ticks_of(self.ticks, settings))
    }
}

impl Clock {
    #[inline]
    pub fn pad(&mut self, offset: u64) {
        self.counted_until += u64::from(offset == self.counted_until && offset > 0);
    }

    pub fn tsc(&mut self, offset: u64, value: u64) {
        (self.stamp, self.crystal) = (value, None);
        if self.now.wrapping_sub(value) >= MOST_SLIP {
            self.now = value;
        }
        if offset == self.counted_until {
            self.count_from_now(None);
        }
    }

    pub fn tma(&mut self, packet: &Packet, settings: &PtSettings) {
        let ((crystal, fast), period) = (packet.alignment(), settings.mtc_period & 15);
        if self.now != 0 && settings.tsc_per_crystal.1 != 0 {
            let since_mtc = ticks_of(crystal & ((1 << period) - 1), settings);
            self.crystal = Some(Crystal {
                origin: self.stamp.wrapping_sub(fast).wrapping_sub(since_mtc),
                ticks: 0,
                last_mtc: (crystal >> period) as u8,
                known: (0xffff >> period.max(8)) as u8,
            });
        }
    }

    /// `ahead` are the bytes after the packet, which are all that there will be if `is_last`.
    pub fn mtc(
        &mut self,
        offset: u64,
        mtc: u8,
        (lexer, ahead, is_last): (Lexer, &[u8], bool),
        settings: &PtSettings,
    ) -> Result<(), Premature> {
        let Some(mut crystal) = self.crystal else {
            return Ok(());
        };
        let now = self.now.max(crystal.advance(mtc, settings));
        if offset == self.counted_until {
            let seen = &ahead[..ahead.len().min(MOST_LOOKAHEAD)];
            let pace = match self.pace_until_next_mtc(now, crystal, lexer, seen, settings) {
                Err(_) if is_last || seen.len() == MOST_LOOKAHEAD => None,
                pace => pace?,
            };
            self.now = now;
            self.count_from_now(pace);
        }
        (self.now, self.crystal) = (now, Some(crystal));
        Ok(())
    }

    /// Whether the ratio is news.
    pub fn cbr(&mut self, ratio: u8) -> bool {
        let is_news = std::mem::replace(&mut self.ratio, ratio) != ratio;
        // Without any `CYC`, this lets the state after a `PSB` be the same whatever came before.
        if is_news || self.counted_until == 0 {
            self.count_from_now(self.cycles.and_then(|it| it.pace));
        }
        is_news
    }

    /// `end` is the offset after the packet.
    pub fn cyc(&mut self, end: u64, count: u64, settings: &PtSettings) {
        self.counted_until = end;
        let nominal = self.nominal_pace(settings);
        if let Some(cycles) = &mut self.cycles {
            cycles.count = cycles.count.wrapping_add(count);
            if let Some(pace) = cycles.pace.map(quotient).or(nominal) {
                let now = cycles.origin as f64 + cycles.count as f64 * pace;
                self.now = self.now.max(now as u64);
            }
        }
    }

    fn count_from_now(&mut self, pace: Option<(u64, u64)>) {
        self.cycles = (self.now != 0).then_some(Cycles {
            origin: self.now,
            count: 0,
            pace,
        });
    }

    fn nominal_pace(&self, settings: &PtSettings) -> Option<f64> {
        (self.ratio != 0 && settings.nominal_ratio != 0)
            .then(|| f64::from(settings.nominal_ratio) / f64::from(self.ratio))
    }

    /// `None` if the core may have stopped or changed its speed before then.
    fn pace_until_next_mtc(
        &self,
        now: u64,
        mut crystal: Crystal,
        mut lexer: Lexer,
        mut ahead: &[u8],
        settings: &PtSettings,
    ) -> Result<Option<(u64, u64)>, Premature> {
        use Type::*;
        let (mut cycles, mut is_counted) = (0_u64, false);
        loop {
            let (token, size) = lexer.next(ahead).ok_or(Premature)?;
            ahead = &ahead[size..];
            let Token::Packet(Packet { kind, payload, .. }) = token else {
                return Ok(None);
            };
            match kind {
                Pad => continue,
                Cyc => cycles = cycles.wrapping_add(payload),
                Mtc => {
                    let Some(ticks) = crystal.advance(payload as u8, settings).checked_sub(now)
                    else {
                        return Ok(None);
                    };
                    if is_counted {
                        let is_halted = (self.nominal_pace(settings))
                            .is_some_and(|it| quotient((ticks, cycles)) / it > MOST_SLOWDOWN);
                        return Ok((cycles != 0 && !is_halted).then_some((ticks, cycles)));
                    }
                }
                Cbr if payload as u8 != self.ratio => return Ok(None),
                Tsc | Tma | TipPgd | Stop | Exstop | Mwait | Pwre | Pwrx | Ovf => return Ok(None),
                _ => {}
            }
            is_counted = kind == Cyc;
        }
    }
}

fn quotient((ticks, cycles): (u64, u64)) -> f64 {
    ticks as f64 / cycles as f64
}
