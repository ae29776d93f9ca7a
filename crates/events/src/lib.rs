//! What to count: perf's event syntax and PMU descriptions.
