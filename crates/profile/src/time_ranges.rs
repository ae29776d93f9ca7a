//! The value of `--time`.

use std::ops::{Range, RangeInclusive};

use crate::error::Error;

const NANOSECONDS: u64 = 1_000_000_000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TimeRanges(Vec<RangeInclusive<u64>>);

impl TimeRanges {
    /// Takes `START,STOP` in seconds, either of which may be left out, with spaces between
    /// ranges; or parts of `span` such as `10%/2` and `0%-10%`, with commas between them.
    pub fn parse(text: &str, span: Option<(u64, u64)>) -> Result<Self, Error> {
        let ranges: Option<Vec<_>> = if text.contains('%') {
            let span = span.ok_or_else(|| {
                usage("this recording does not state its first and last time, so give --time in seconds")
            })?;
            text.replace(' ', "")
                .split(',')
                .map(|part| share_of(span, part))
                .collect()
        } else {
            let tight = text.split(',').map(str::trim).collect::<Vec<_>>().join(",");
            tight.split_whitespace().map(between_seconds).collect()
        };
        let valid = |ranges: &Vec<RangeInclusive<u64>>| {
            !ranges.is_empty() && !ranges.iter().any(RangeInclusive::is_empty)
        };
        ranges.filter(valid).map(Self).ok_or_else(|| {
            usage(&format!(
                "--time {text:?} is not a range; give START,STOP in seconds as script prints them, or a part such as 10%/2 or 0%-10%"
            ))
        })
    }

    /// From the first time to the last.
    pub(crate) fn hull(&self) -> Range<u64> {
        let start = self.0.iter().map(|range| *range.start()).min();
        let last = self.0.iter().map(|range| *range.end()).max();
        start.unwrap_or(0)..last.unwrap_or(0).saturating_add(1)
    }

    #[inline]
    pub fn contains(&self, time: u64) -> bool {
        self.0.iter().any(|range| range.contains(&time))
    }
}

fn usage(message: &str) -> Error {
    Error::Usage(message.to_owned())
}

fn between_seconds(text: &str) -> Option<RangeInclusive<u64>> {
    let (start, stop) = text.split_once(',').unwrap_or((text, ""));
    let bound = |text: &str, open| {
        if text.is_empty() {
            Some(open)
        } else {
            nanoseconds(text)
        }
    };
    Some(bound(start, 0)?..=bound(stop, u64::MAX)?)
}

/// Exact, where a float would round a long uptime.
fn nanoseconds(seconds: &str) -> Option<u64> {
    let (whole, fraction) = seconds.split_once('.').unwrap_or((seconds, ""));
    let fraction: u64 = format!("{fraction:0<9}")
        .parse()
        .ok()
        .filter(|_| fraction.len() <= 9)?;
    format!("0{whole}")
        .parse::<u64>()
        .ok()?
        .checked_mul(NANOSECONDS)?
        .checked_add(fraction)
}

fn share_of((first, last): (u64, u64), text: &str) -> Option<RangeInclusive<u64>> {
    let percent = |text: &str| text.strip_suffix('%')?.parse::<f64>().ok();
    let (from, to) = match text.split_once('-') {
        Some((from, to)) => (percent(from)?, percent(to)?),
        None => {
            let (size, number) = text.split_once('/').unwrap_or((text, "1"));
            let (size, number) = (percent(size)?, f64::from(number.parse::<u32>().ok()?));
            (size * (number - 1.0), size * number)
        }
    };
    let at = |percent: f64| {
        first.saturating_add((last.saturating_sub(first) as f64 * percent / 100.0).round() as u64)
    };
    // Parts that meet must not share a sample.
    let stop = if to >= 100.0 {
        last
    } else {
        at(to).saturating_sub(1)
    };
    (from >= 0.0 && to <= 100.000_001).then(|| at(from)..=stop)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Option<Vec<RangeInclusive<u64>>> {
        TimeRanges::parse(text, Some((1000, 2000)))
            .ok()
            .map(|ranges| ranges.0)
    }

    #[test]
    fn seconds_are_exact_and_either_end_may_be_open() {
        assert_eq!(
            parse("346832.330193001, 346833"),
            Some(vec![346_832_330_193_001..=346_833_000_000_000])
        );
        assert_eq!(parse(",.5"), Some(vec![0..=500_000_000]));
        assert_eq!(
            parse("1,2 3,"),
            Some(vec![
                NANOSECONDS..=2 * NANOSECONDS,
                3 * NANOSECONDS..=u64::MAX
            ])
        );
    }

    #[test]
    fn shares_divide_the_span() {
        assert_eq!(parse("10%/2"), Some(vec![1100..=1199]));
        assert_eq!(
            parse("0%-10%, 90%-100%"),
            Some(vec![1000..=1099, 1900..=2000])
        );
    }

    #[test]
    fn nonsense_is_refused() {
        for text in [
            "",
            "2,1",
            "a,b",
            "1.0000000001,",
            "10%/0",
            "10%/11",
            "99999999999999999999,",
        ] {
            assert_eq!(parse(text), None, "{text}");
        }
    }
}
