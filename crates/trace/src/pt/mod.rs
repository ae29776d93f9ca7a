//! Intel Processor Trace.

mod clock;
mod flow;
mod follow;
mod graph;
mod lexer;
mod packet;
mod path;
mod sprint;

pub use clock::MOST_LOOKAHEAD;
pub use flow::Flow;
pub use follow::Follower;
pub use graph::Graph;
pub use lexer::{Lexer, PSB};
pub use packet::{Packet, Type};
pub use path::Path;
