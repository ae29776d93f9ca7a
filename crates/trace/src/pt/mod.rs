//! Intel Processor Trace.

mod clock;
mod flow;
mod follow;
mod graph;
mod lexer;
mod packet;

pub use clock::MOST_LOOKAHEAD;
pub use flow::Flow;
pub use follow::{Follower, Path};
pub use graph::Graph;
pub use lexer::{Lexer, PSB};
pub use packet::{Packet, Type};
