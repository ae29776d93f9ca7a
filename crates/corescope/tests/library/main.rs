//! The library, against the running kernel. The tests of hardware run in the guests.

mod attaching;
mod counting;
mod examples;
mod guest;
mod overflow;
mod planning;
mod resources;
mod sampling;
mod signals;
#[cfg(target_arch = "x86_64")]
mod simulated_x86;
mod support;
