//! ETMv4 and ETE: bytes to packets, packets to committed elements, and those to the path.

mod address;
mod atoms;
mod element;
mod flow;
mod packet;
mod parse;
mod settings;
mod speculation;

pub use flow::Flow;
pub use packet::Packet;
pub use parse::Parser;
pub use settings::Settings;
