//! The packets of ETMv3 and PTM, with their compressed fields restored.

use std::fmt;

use super::address::Address;
use crate::packet::{Atoms, labelled};

/// The part of the context that comes with addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mode {
    pub is_secure: bool,
    pub is_hypervisor: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    Periodic,
    TraceOn,
    Overflow,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Branch {
    pub target: Address,
    pub exception: Option<u16>,
    /// Whether the last traced instruction did not complete.
    pub cancels: bool,
    pub mode: Option<Mode>,
}

/// The whole state of the core: an I-sync.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Start {
    pub reason: Reason,
    pub address: Address,
    /// A load or store that was still in progress, and ran before `address`.
    pub in_progress: Option<Address>,
    pub mode: Mode,
    pub context_id: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    Start(Start),
    Atoms(Atoms),
    Branch(Branch),
    /// The last instruction that ran before an exception.
    Waypoint(Address),
    ContextId(u32),
    Vmid(u8),
    Timestamp(u64),
    ExceptionReturn,
    /// It says nothing about the path. The text is its name.
    Other(&'static str),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Packet {
    pub content: Content,
    pub cycles: Option<u32>,
}

impl From<Content> for Packet {
    fn from(content: Content) -> Packet {
        Packet {
            content,
            cycles: None,
        }
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(if self.is_secure {
            "secure"
        } else {
            "non-secure"
        })?;
        f.write_str(if self.is_hypervisor {
            " hypervisor"
        } else {
            ""
        })
    }
}

impl fmt::Display for Packet {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.content {
            Content::Start(Start {
                reason,
                address,
                in_progress,
                mode,
                context_id,
            }) => {
                let reason = match reason {
                    Reason::Periodic => "periodic",
                    Reason::TraceOn => "trace-on",
                    Reason::Overflow => "overflow",
                };
                write!(f, "instruction sync {reason} address {address} mode {mode}")?;
                labelled(f, "in-progress", in_progress)?;
                labelled(f, "context-id", context_id.map(|id| format!("{id:#x}")))?;
            }
            Content::Atoms(Atoms { count: 0, .. }) => f.write_str("wait")?,
            Content::Atoms(atoms) => write!(f, "atoms {atoms}")?,
            Content::Branch(Branch {
                target,
                exception,
                cancels,
                mode,
            }) => {
                write!(f, "branch {target}{}", if cancels { " cancel" } else { "" })?;
                labelled(f, "exception", exception)?;
                labelled(f, "mode", mode)?;
            }
            Content::Waypoint(address) => write!(f, "waypoint {address}")?,
            Content::ContextId(id) => write!(f, "context-id {id:#x}")?,
            Content::Vmid(id) => write!(f, "vmid {id:#x}")?,
            Content::Timestamp(time) => write!(f, "timestamp {time}")?,
            Content::ExceptionReturn => f.write_str("exception return")?,
            Content::Other(name) => f.write_str(name)?,
        }
        labelled(f, "cycles", self.cycles)
    }
}
