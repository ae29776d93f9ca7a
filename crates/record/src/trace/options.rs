//! The options that concern hardware trace.

use std::str::FromStr;

use crate::options::{bytes, parse_ring_size};

#[derive(Clone, Debug, Default)]
pub struct TraceOptions {
    /// Address filters, in perf's syntax.
    pub filters: Vec<String>,
    pub snapshots: Option<Snapshots>,
    /// Rings follow threads instead of CPUs.
    pub per_thread: bool,
}

/// The value of `-m`, in bytes for each CPU: `RECORDS`, `RECORDS,TRACE` or `,TRACE`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RingSizes {
    pub records: Option<usize>,
    pub trace: Option<usize>,
}

impl FromStr for RingSizes {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (records, trace) = match text.split_once(',') {
            Some((records, trace)) => (
                Some(records).filter(|it| !it.trim().is_empty()),
                Some(trace),
            ),
            None => (Some(text), None),
        };
        Ok(Self {
            records: records.map(parse_ring_size).transpose()?,
            trace: trace.map(parse_ring_size).transpose()?,
        })
    }
}

/// The value of `-S`: `[e][SIZE]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Snapshots {
    /// Take one more at the end.
    pub at_exit: bool,
    /// The bytes to keep of each ring, if not all.
    pub size: Option<usize>,
}

impl FromStr for Snapshots {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        /// A snapshot that starts inside one of CoreSight's frames cannot be decoded.
        const GRAIN: usize = 16;
        let text = text.trim();
        let (at_exit, size) = text
            .strip_prefix('e')
            .map_or((false, text), |size| (true, size));
        let hex = || usize::from_str_radix(size.strip_prefix("0x")?, 16).ok();
        let size = match size.parse().ok().or_else(hex).or_else(|| bytes(size)) {
            _ if size.is_empty() => None,
            Some(size @ 1..=0x4000_0000) => Some(size.next_multiple_of(GRAIN)),
            _ => {
                return Err(
                    "give e for a snapshot at the end, a size in bytes up to 1G, or both, as in e64K",
                );
            }
        };
        Ok(Self { at_exit, size })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn snapshots_take_an_exit_flag_and_a_size() {
        let parse = |text: &str| text.parse().ok().map(|it: Snapshots| (it.at_exit, it.size));
        assert_eq!(parse(""), Some((false, None)));
        assert_eq!(parse("e"), Some((true, None)));
        assert_eq!(parse("e64k"), Some((true, Some(65_536))));
        assert_eq!(parse("0x1e"), Some((false, Some(32))));
        assert_eq!(["0", "ee", "4e", "2G"].map(parse), [None; 4]);
    }

    #[test]
    fn either_ring_size_may_be_left_out() {
        let parse = |text: &str| {
            text.parse()
                .ok()
                .map(|it: RingSizes| (it.records, it.trace))
        };
        assert_eq!(parse("1M"), Some((Some(1 << 20), None)));
        assert_eq!(parse(",3M"), Some((None, Some(4 << 20))));
        assert_eq!(parse("1M, 2M"), Some((Some(1 << 20), Some(2 << 20))));
        assert_eq!(["", ",", "1,", "1,2,3"].map(parse), [None; 4]);
    }
}
