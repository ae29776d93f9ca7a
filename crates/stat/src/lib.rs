//! Counting sessions and their output, as in perf stat.
