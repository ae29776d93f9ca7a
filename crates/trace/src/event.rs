//! What trace tells besides the executed ranges.

use std::fmt;

use crate::{Operation, Power};

/// Something that happened between two ranges.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event {
    /// The state that the following ranges run in. It may repeat the previous one.
    Context(Context),
    /// Tracing starts or resumes: the next range does not follow from the last.
    TraceOn,
    /// The core took an exception.
    #[non_exhaustive]
    Exception {
        /// Its type, as the protocol numbers it.
        number: u16,
        /// The preferred return address, where the trace tells it.
        return_address: Option<u64>,
    },
    /// The core returned from an exception. ETE leaves this to [`Kind::ExceptionReturn`].
    ///
    /// [`Kind::ExceptionReturn`]: crate::Kind::ExceptionReturn
    ExceptionReturn,
    /// The value of the trace clock. In Intel PT, it is the TSC's low 56 bits when the range just
    /// before it ended, or if another event is in between, when the next one took place.
    Timestamp(u64),
    /// The point that the next timestamp belongs to.
    TimestampMarker,
    /// The cycles since the previous count.
    Cycles(u64),
    /// A step of a memory transaction.
    Transaction(Transaction),
    /// Events that the unit was programmed to report, one bit each.
    Signals(u8),
    /// A value that the program wrote into the trace with `TRCIT`.
    #[non_exhaustive]
    Instrumentation {
        /// The exception level that wrote it.
        exception_level: u8,
        /// The value.
        value: u64,
    },
    /// Instructions ran, by a path that the trace leaves out (a Q element).
    #[non_exhaustive]
    UnknownPath {
        /// The address of the first, where the trace tells it.
        start: Option<u64>,
        /// The address of the instruction that ran after them.
        next: u64,
        /// How many ran, where the trace tells it.
        instructions: Option<u32>,
    },
    /// Part of the execution cannot be told.
    Gap(Gap),
    /// So many bytes of Intel PT were of no use since the last gap.
    Skipped(u64),
    /// Control came to this address, whose instruction has not run yet.
    Reached(u64),
    /// The next event took place at this address, where the path was not traced.
    OffPath(u64),
    /// Tracing stops, because of the last range's branch or of an interrupt just before.
    #[non_exhaustive]
    TraceOff {
        /// Where control went, where the trace tells it.
        next: Option<u64>,
    },
    /// An interrupt, a fault or the exit from a virtual machine took an x86 core elsewhere.
    #[non_exhaustive]
    Interrupt {
        /// The address of the instruction that was kept from running.
        address: u64,
        /// Its number, where the trace tells it.
        vector: Option<u8>,
    },
    /// Intel PT restated its state, so that decoding could start here.
    Sync,
    /// An x86 core's address space.
    #[non_exhaustive]
    PageTable {
        /// The value of `CR3`.
        address: u64,
        /// Whether the core runs a virtual machine.
        is_guest: bool,
    },
    /// The address of the VMCS of the virtual machine that the core runs next.
    VirtualMachine(u64),
    /// A value that the program wrote into the trace with `PTWRITE`.
    #[non_exhaustive]
    Ptwrite {
        /// The value.
        value: u64,
        /// Its size in bytes.
        size: u8,
        /// Whether the trace gave the instruction's address. If not, that comes from the code, or
        /// without the code is an earlier one.
        is_located: bool,
    },
    /// The core's speed or sleep changed.
    Power(Power),
    /// A field of a PEBS record that was written to the trace.
    #[non_exhaustive]
    PebsField {
        /// The type of its block.
        group: u8,
        /// Its ID in there.
        index: u8,
        /// Its value.
        value: u64,
    },
    /// The fields since the last of these are one record.
    PebsEnd,
    /// An operation that SPE sampled.
    Operation(Operation),
}

/// The state of a core that decides which code an address means.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Context {
    /// The exception level, 0 to 3, where the protocol tells it. Intel PT does not, but asks for
    /// the space of the upper half of addresses, where kernels are, with 1.
    pub exception_level: Option<u8>,
    /// The security state.
    pub security: Security,
    /// Whether the core runs 64-bit code.
    pub is_64_bit: bool,
    /// The context ID, if it is traced. Linux keeps the thread's ID there.
    pub context_id: Option<u32>,
    /// The virtual context ID, if it is traced. Linux at EL2 keeps the thread's ID there.
    pub vmid: Option<u32>,
}

/// An Arm security state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Security {
    #[default]
    NonSecure,
    Secure,
    Realm,
    Root,
}

/// A step of a memory transaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Transaction {
    /// The following ranges are inside a transaction.
    Start,
    /// It took effect.
    Commit,
    /// It was undone, with all the ranges since its start.
    Failure,
}

/// A hole in the decoded execution.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Gap {
    /// Why.
    pub cause: GapCause,
    /// The address at which the path was lost, if one is to blame.
    pub address: Option<u64>,
}

/// Why there is a [`Gap`]. It displays as a short phrase.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum GapCause {
    /// The code at the address is not known. Decoding resumes at the next traced address.
    MissingCode,
    /// The trace cannot have come from the code at the address.
    WrongCode,
    /// The trace leaves out the target of the indirect branch that ends at the address.
    MissingTarget,
    /// The core ran an instruction set that is not decoded: Jazelle or ThumbEE.
    UnsupportedIsa,
    /// The unit gave loads and stores atoms of their own, or traced no instructions.
    UnsupportedSettings,
    /// The bytes are not a packet. Decoding resumes at the next synchronisation point.
    BadPacket,
    /// Packets contradict each other. Decoding resumes at the next synchronisation point.
    BadSequence,
    /// The trace unit lost trace because its buffer was full.
    Overflow,
    /// The capture lacks bytes: its buffer wrapped, or a frame was damaged.
    LostBytes,
    /// The bytes end inside a packet.
    Truncated,
}

impl Event {
    pub(crate) fn gap(cause: GapCause, address: Option<u64>) -> Event {
        Event::Gap(Gap { cause, address })
    }
}

impl fmt::Display for GapCause {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            GapCause::MissingCode => "missing code",
            GapCause::WrongCode => "the code does not match the trace",
            GapCause::MissingTarget => "missing branch target",
            GapCause::UnsupportedIsa => "unsupported instruction set",
            GapCause::UnsupportedSettings => "data trace is not decoded",
            GapCause::BadPacket => "bad packet",
            GapCause::BadSequence => "bad sequence of packets",
            GapCause::Overflow => "trace overflow",
            GapCause::LostBytes => "lost bytes",
            GapCause::Truncated => "truncated packet",
        })
    }
}

impl fmt::Display for Context {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if let Some(level) = self.exception_level {
            write!(f, "EL{level} ")?;
        }
        let security = match self.security {
            Security::NonSecure => "non-secure",
            Security::Secure => "secure",
            Security::Realm => "realm",
            Security::Root => "root",
        };
        write!(f, "{security} {}-bit", if self.is_64_bit { 64 } else { 32 })?;
        if let Some(id) = self.context_id {
            write!(f, " context-id {id:#x}")?;
        }
        if let Some(id) = self.vmid {
            write!(f, " vmid {id:#x}")?;
        }
        Ok(())
    }
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Event::Context(context) => write!(f, "context {context}"),
            Event::TraceOn => f.write_str("trace on"),
            Event::Exception {
                number,
                return_address,
            } => {
                write!(f, "exception {number}")?;
                return_address.map_or(Ok(()), |address| write!(f, " returning to {address:#x}"))
            }
            Event::ExceptionReturn => f.write_str("exception return"),
            Event::Timestamp(time) => write!(f, "timestamp {time}"),
            Event::TimestampMarker => f.write_str("timestamp marker"),
            Event::Cycles(cycles) => write!(f, "cycles {cycles}"),
            Event::Transaction(Transaction::Start) => f.write_str("transaction start"),
            Event::Transaction(Transaction::Commit) => f.write_str("transaction commit"),
            Event::Transaction(Transaction::Failure) => f.write_str("transaction failure"),
            Event::Signals(bits) => write!(f, "signals {bits:#x}"),
            Event::Instrumentation {
                exception_level,
                value,
            } => {
                write!(f, "instrumentation EL{exception_level} {value:#x}")
            }
            Event::UnknownPath {
                start,
                next,
                instructions,
            } => {
                f.write_str("unknown path")?;
                start.map_or(Ok(()), |start| write!(f, " from {start:#x}"))?;
                write!(f, " to {next:#x}")?;
                instructions.map_or(Ok(()), |count| write!(f, " of {count} instructions"))
            }
            Event::Gap(Gap { cause, address }) => {
                write!(f, "gap: {cause}")?;
                address.map_or(Ok(()), |address| write!(f, " at {address:#x}"))
            }
            Event::Skipped(bytes) => write!(f, "skipped {bytes} bytes"),
            Event::Reached(address) => write!(f, "reached {address:#x}"),
            Event::OffPath(address) => write!(f, "off the path at {address:#x}"),
            Event::TraceOff { next } => {
                f.write_str("trace off")?;
                next.map_or(Ok(()), |address| write!(f, " for {address:#x}"))
            }
            Event::Interrupt { address, vector } => {
                write!(f, "interrupt at {address:#x}")?;
                vector.map_or(Ok(()), |vector| write!(f, " vector {vector}"))
            }
            Event::Sync => f.write_str("sync"),
            Event::PageTable { address, is_guest } => {
                let whose = if is_guest { " of a guest" } else { "" };
                write!(f, "page table {address:#x}{whose}")
            }
            Event::VirtualMachine(address) => write!(f, "virtual machine {address:#x}"),
            Event::Ptwrite { value, .. } => write!(f, "ptwrite {value:#x}"),
            Event::Power(power) => power.fmt(f),
            Event::PebsField {
                group,
                index,
                value,
            } => write!(f, "pebs {group}.{index} {value:#x}"),
            Event::PebsEnd => f.write_str("pebs end"),
            Event::Operation(operation) => operation.fmt(f),
        }
    }
}
