//! Tests of the `corescope` command: one binary, with a module for each topic.

mod doctor;
mod doctor_guest;
mod encodings;
mod stat;
mod stat_guest;
mod stat_layout;
mod stat_targets;
mod support;
