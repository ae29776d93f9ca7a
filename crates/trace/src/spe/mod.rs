//! Arm's Statistical Profiling Extension: a record of packets for each sampled operation.

mod operation;
mod packet;
mod records;

pub use operation::{Operation, OperationKind};
pub use packet::{Packet, next};
pub use records::Records;
