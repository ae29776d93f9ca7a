//! The C library: libperf's interface, with overflow detection. `include/` states each function's
//! contract, and `exports.map` lists them.
//!
//! A pointer from C is either null or what the header says it is. Where that is all a function
//! needs, it takes an `Option<&T>`, which has the same ABI.

mod attr;
mod boundary;
mod budget;
mod cpu_list;
mod cpu_map;
mod evlist;
mod evsel;
mod mapping;
mod message;
mod open_options;
mod overflow;
mod read;
mod region;
mod ring;
mod rings;
mod shortcut;
mod signal;
mod slot;
mod table;
mod thread;
mod thread_map;
