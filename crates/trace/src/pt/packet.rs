//! The packets of Intel PT, and what their fields mean.

use std::fmt;

use crate::{Isa, Power};

/// Intel's names for them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    Pad,
    Tnt,
    LongTnt,
    Tip,
    TipPge,
    TipPgd,
    Fup,
    Mode,
    Tsc,
    Tma,
    Mtc,
    Cyc,
    Cbr,
    PsbEnd,
    Pip,
    Vmcs,
    Ovf,
    Stop,
    Mnt,
    Ptw,
    Exstop,
    Mwait,
    Pwre,
    Pwrx,
    Bbp,
    Bip,
    Bep,
    Cfe,
    Evd,
    Trig,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Packet {
    pub kind: Type,
    /// The byte before the payload, which has the short fields.
    pub header: u8,
    pub payload: u64,
}

/// What a `MODE` packet says.
pub enum Mode {
    Exec(Isa),
    Tsx { is_inside: bool, is_abort: bool },
    Unknown,
}

impl Packet {
    /// The choices of a `TNT`, the oldest highest, and their number.
    #[inline]
    pub fn choices(&self) -> (u64, u32) {
        let marked = match self.kind {
            Type::Tnt => u64::from(self.header >> 1),
            _ => self.payload,
        };
        let count = (marked | 1).ilog2();
        (marked & !(1 << count), count)
    }

    /// The address of a `TIP` or `FUP`, which leaves out what it shares with the `last`.
    #[inline]
    pub fn address(&self, last: u64) -> Option<u64> {
        const KEPT: [u64; 8] = [0, !0 << 16, !0 << 32, 0, !0 << 48, 0, 0, 0];
        const SIGN_EXTENDED: u8 = 3;
        let form = self.header >> 5;
        let spare = if form == SIGN_EXTENDED { 16 } else { 0 };
        let low = ((self.payload << spare) as i64 >> spare) as u64;
        (form != 0).then_some(last & KEPT[usize::from(form)] | low)
    }

    /// Whether a `FUP` follows with the packet's address.
    pub fn has_fup(&self) -> bool {
        match self.kind {
            Type::Cfe | Type::Trig => self.payload & 0x80 != 0,
            _ => self.header & 0x80 != 0,
        }
    }

    pub fn mode(&self) -> Mode {
        match (self.payload >> 5, self.payload & 3) {
            (0, 0) => Mode::Exec(Isa::X86_16),
            (0, 1) => Mode::Exec(Isa::X86_64),
            (0, 2) => Mode::Exec(Isa::X86_32),
            (1, bits) => Mode::Tsx {
                is_inside: bits & 1 != 0,
                is_abort: bits & 2 != 0,
            },
            _ => Mode::Unknown,
        }
    }

    /// Of a `TMA`: the crystal clock's low bits, and the TSC's ticks since it last ticked.
    pub fn alignment(&self) -> (u64, u64) {
        (self.payload & 0xffff, self.payload >> 24 & 0x1ff)
    }

    /// Of a `PIP`: `CR3`, and whether it is a guest's.
    pub fn page_table(&self) -> (u64, bool) {
        (self.payload >> 1 << 5, self.payload & 1 != 0)
    }

    /// In bytes.
    pub fn size_of_ptwrite(&self) -> u8 {
        4 << (self.header >> 5 & 1)
    }

    pub fn power(&self) -> Option<Power> {
        let field = |low: u32, bits: u32| (self.payload >> low & ((1 << bits) - 1)) as u8;
        Some(match self.kind {
            Type::Cbr => Power::Frequency { ratio: field(0, 8) },
            Type::Mwait => Power::Request {
                hints: field(0, 8),
                extensions: field(32, 2),
            },
            Type::Pwre => Power::Entry {
                state: field(12, 4),
                substate: field(8, 4),
                is_automatic: field(7, 1) != 0,
            },
            Type::Exstop => Power::Halt {
                is_located: self.has_fup(),
            },
            Type::Pwrx => Power::Exit {
                last_state: field(4, 4),
                deepest_state: field(0, 4),
                reasons: field(8, 4),
            },
            _ => return None,
        })
    }

    fn write_address(&self, f: &mut fmt::Formatter, name: &str) -> fmt::Result {
        let digits = match self.header >> 5 {
            0 => return write!(f, "{name} suppressed"),
            1 => 4,
            2 => 8,
            4 => 12,
            _ => return write!(f, "{name} {:#018x}", self.address(0).unwrap_or(0)),
        };
        write!(
            f,
            "{name} 0x{}{:0digits$x}",
            &"????????????"[digits - 4..],
            self.payload
        )
    }
}

impl fmt::Display for Packet {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (header, payload) = (self.header, self.payload);
        let ip = if self.has_fup() { " ip" } else { "" };
        match self.kind {
            Type::Pad => f.write_str("pad"),
            Type::Tnt | Type::LongTnt => {
                let (choices, count) = self.choices();
                let letter = |at| if choices >> at & 1 == 1 { 'T' } else { 'N' };
                write!(f, "tnt {}", String::from_iter((0..count).rev().map(letter)))
            }
            Type::Tip => self.write_address(f, "tip"),
            Type::TipPge => self.write_address(f, "tip.pge"),
            Type::TipPgd => self.write_address(f, "tip.pgd"),
            Type::Fup => self.write_address(f, "fup"),
            Type::Mode => match self.mode() {
                Mode::Exec(isa) => write!(f, "mode.exec {}-bit", isa.bits()),
                Mode::Tsx { is_abort: true, .. } => f.write_str("mode.tsx abort"),
                Mode::Tsx {
                    is_inside: true, ..
                } => f.write_str("mode.tsx inside"),
                Mode::Tsx { .. } => f.write_str("mode.tsx outside"),
                Mode::Unknown => write!(f, "mode {payload:#x}"),
            },
            Type::Tsc => write!(f, "tsc {payload:#x}"),
            Type::Tma => {
                let (crystal, fast) = self.alignment();
                write!(f, "tma {crystal:#x} fast {fast:#x}")
            }
            Type::Mtc => write!(f, "mtc {payload:#x}"),
            Type::Cyc => write!(f, "cyc {payload:#x}"),
            Type::Cbr => write!(f, "cbr {:#x}", payload as u8),
            Type::PsbEnd => f.write_str("psbend"),
            Type::Pip => {
                let (address, is_guest) = self.page_table();
                write!(
                    f,
                    "pip {address:#x}{}",
                    if is_guest { " guest" } else { "" }
                )
            }
            Type::Vmcs => write!(f, "vmcs {:#x}", payload << 12),
            Type::Ovf => f.write_str("ovf"),
            Type::Stop => f.write_str("stop"),
            Type::Mnt => write!(f, "mnt {payload:#x}"),
            Type::Ptw => write!(f, "ptw {payload:#x}{ip}"),
            Type::Exstop => write!(f, "exstop{ip}"),
            Type::Mwait => write!(f, "mwait {payload:#x}"),
            Type::Pwre => write!(f, "pwre {payload:#x}"),
            Type::Pwrx => write!(f, "pwrx {payload:#x}"),
            Type::Bbp => write!(f, "bbp {:#x}", payload & 0x1f),
            Type::Bip => write!(f, "bip {:#x} {payload:#x}", header >> 3),
            Type::Bep => write!(f, "bep{ip}"),
            Type::Cfe => write!(
                f,
                "cfe {:#x} vector {:#x}{ip}",
                payload & 0x1f,
                payload >> 8
            ),
            Type::Evd => write!(f, "evd {:#x} {payload:#x}", header & 0x3f),
            Type::Trig => write!(f, "trig {:#x}{ip}", payload >> 8 & 0xff),
        }
    }
}
