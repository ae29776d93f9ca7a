//! The reader and the writer, against public recordings, the installed perf and each other.

mod auxtrace;
mod compression;
mod corpus;
mod damage;
mod limits;
mod made_up;
mod newer;
mod perf_reads;
mod perf_writes;
mod round_trip;
mod support;
mod symbol_tables;
