//! Tests of the `corescope` command: one binary, with a module for each topic.

mod archive;
mod binaries;
mod corpus;
mod damaged;
mod doctor;
mod doctor_guest;
mod encodings;
mod fixtures;
mod foreign;
mod jit;
mod lab;
mod layouts;
mod made_up;
mod perf_agreement;
mod record_durability;
mod record_guest;
mod record_options;
mod record_truth;
mod report;
mod sample_fields;
mod stat;
mod stat_guest;
mod stat_layout;
mod stat_targets;
mod stored_symbols;
mod support;
