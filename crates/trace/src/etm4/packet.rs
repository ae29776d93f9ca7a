//! The packets of ETMv4 and ETE, with their compressed fields restored.

use std::fmt;

use super::address::Address;
use crate::packet::{Atoms, labelled};
use crate::{Context, Event};

/// What the address after an exception packet is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExceptionAddress {
    /// There is none.
    Unknown,
    Return,
    /// The return address, and also the target of the branch before.
    ReturnAndTarget,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Packet {
    /// `speculation` elements from before are still to be committed or cancelled.
    TraceInfo {
        speculation: u32,
        cycle_threshold: u32,
    },
    TraceOn,
    Atoms(Atoms),
    Address(Address),
    /// The IDs are given only if they have changed.
    Context(Context),
    AddressAndContext(Address, Context),
    /// The address of a branch that was taken, when those before it were not.
    Source(Address),
    Q {
        count: Option<u32>,
        next: Option<Address>,
    },
    Exception {
        number: u16,
        address: ExceptionAddress,
    },
    FunctionReturn,
    Timestamp {
        time: u64,
        cycles: Option<u32>,
    },
    Cycles {
        cycles: Option<u32>,
        commit: u32,
    },
    Commit(u32),
    /// In this order: more atoms, elements taken back, and a last atom that was wrong.
    Cancel {
        atoms: Atoms,
        count: u32,
        mispredicts: bool,
    },
    Discard,
    Overflow,
    Event(Event),
    /// It says nothing about the path. The text is its name.
    Other(&'static str),
}

impl fmt::Display for Packet {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Packet::TraceInfo {
                speculation,
                cycle_threshold,
            } => {
                write!(
                    f,
                    "trace info speculation {speculation} cycle-threshold {cycle_threshold}"
                )
            }
            Packet::TraceOn => f.write_str("trace on"),
            Packet::Atoms(atoms) => write!(f, "atoms {atoms}"),
            Packet::Address(address) => write!(f, "address {address}"),
            Packet::Context(context) => write!(f, "context {context}"),
            Packet::AddressAndContext(address, context) => {
                write!(f, "address {address} context {context}")
            }
            Packet::Source(address) => write!(f, "source address {address}"),
            Packet::Q { count, next } => {
                f.write_str("q")?;
                labelled(f, "instructions", count)?;
                labelled(f, "address", next)
            }
            Packet::Exception { number, .. } => write!(f, "exception {number}"),
            Packet::FunctionReturn => f.write_str("function return"),
            Packet::Timestamp { time, cycles } => {
                write!(f, "timestamp {time}")?;
                labelled(f, "cycles", cycles)
            }
            Packet::Cycles { cycles, commit } => {
                match cycles {
                    Some(cycles) => write!(f, "cycles {cycles}")?,
                    None => f.write_str("cycles unknown")?,
                }
                labelled(f, "commit", (commit > 0).then_some(commit))
            }
            Packet::Commit(count) => write!(f, "commit {count}"),
            Packet::Cancel {
                atoms,
                count,
                mispredicts,
            } => {
                write!(
                    f,
                    "cancel {count}{}",
                    if mispredicts { " mispredict" } else { "" }
                )?;
                labelled(f, "after atoms", (atoms.count > 0).then_some(atoms))
            }
            Packet::Discard => f.write_str("discard"),
            Packet::Overflow => f.write_str("overflow"),
            Packet::Event(event) => event.fmt(f),
            Packet::Other(name) => f.write_str(name),
        }
    }
}
