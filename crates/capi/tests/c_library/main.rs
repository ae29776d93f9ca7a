//! The C library, as it is installed and through C programs.

mod guest;
mod install;
mod interface;
mod libperf;
mod programs;
mod support;
