//! ETMv3 and PTM, the protocols of 32-bit cores. They share most of their packets, but ETMv3
//! has an atom for each instruction and PTM one for each branch.

mod address;
mod flow;
mod packet;
mod parse;
mod parse_etm;
mod parse_ptm;
mod settings;

pub use flow::Flow;
pub use packet::Packet;
pub use parse::Parser;
pub use settings::Settings;
