//! `diff` of recordings whose periods understate the truth: short, multiplexed or throttled.
