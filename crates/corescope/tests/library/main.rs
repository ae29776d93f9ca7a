//! The library, against the running kernel. The tests of hardware run in the arm64 guest.

mod attaching;
mod counting;
mod examples;
mod guest;
mod overflow;
mod planning;
mod resources;
mod sampling;
mod signals;
mod support;
