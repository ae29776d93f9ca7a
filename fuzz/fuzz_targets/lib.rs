//! The checks of the trace decoder, which its property tests also run.

#[path = "../../crates/trace/tests/suite/exercise.rs"]
pub mod exercise;
#[path = "../../crates/trace/tests/suite/recorder.rs"]
pub mod recorder;
