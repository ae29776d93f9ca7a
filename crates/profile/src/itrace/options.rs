//! The value of `--itrace`: what to make of a hardware trace.

use std::str::FromStr;

const DEFAULT_PERIOD: u64 = 100_000;
const DEFAULT_LAST_BRANCHES: usize = 64;
/// The most frames of a stack, and the most last branches.
const MOST_ENTRIES: usize = 1024;
/// Nanoseconds in each unit of a period. `None` is for instructions.
const UNITS: [(&str, Option<u64>); 5] = [
    ("ms", Some(1_000_000)),
    ("us", Some(1_000)),
    ("ns", Some(1)),
    ("t", Some(1)),
    ("i", None),
];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ItraceOptions {
    /// The instructions for each sample.
    pub(super) period: Option<u64>,
    /// Whether that was given as a time.
    pub(super) is_period_a_time: bool,
    pub(super) all_branches: bool,
    pub(super) calls: bool,
    pub(super) returns: bool,
    pub(super) errors: bool,
    pub(super) stack_depth: Option<usize>,
    pub(super) last_branches: Option<usize>,
    /// How many samples to leave out at the start.
    pub(super) skip: u64,
    pub(super) ignores_timestamps: bool,
    pub(super) timestamps_are_nanoseconds: bool,
}

impl ItraceOptions {
    pub(super) fn has_branches(&self) -> bool {
        self.all_branches || self.calls || self.returns
    }

    pub fn has_errors(&self) -> bool {
        self.errors
    }

    /// A period may go on with a unit, whose letters are options otherwise.
    fn take_period(&mut self, rest: &mut &str) -> Result<(), String> {
        let Some(number) = take_number(rest)? else {
            self.period = Some(DEFAULT_PERIOD);
            return Ok(());
        };
        let unit = UNITS.iter().find(|(name, _)| rest.starts_with(name));
        let nanoseconds = unit.and_then(|&(name, nanoseconds)| {
            *rest = rest[name.len()..].trim_start();
            nanoseconds
        });
        let period = number.saturating_mul(nanoseconds.unwrap_or(1));
        self.is_period_a_time = nanoseconds.is_some() && period > 1;
        self.period = Some(period.max(1));
        Ok(())
    }
}

fn take_number(rest: &mut &str) -> Result<Option<u64>, String> {
    let after = rest.trim_start_matches(|it: char| it.is_ascii_digit());
    let digits = &rest[..rest.len() - after.len()];
    *rest = after.trim_start();
    let number = (!digits.is_empty()).then(|| digits.parse());
    number
        .transpose()
        .map_err(|_| format!("{digits} is too large"))
}

fn take_size(rest: &mut &str, letter: char, default: usize) -> Result<Option<usize>, String> {
    match take_number(rest)? {
        None => Ok(Some(default)),
        Some(size) if (1..=MOST_ENTRIES as u64).contains(&size) => Ok(Some(size as usize)),
        Some(_) => Err(format!("{letter} takes a size from 1 to {MOST_ENTRIES}")),
    }
}

impl FromStr for ItraceOptions {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (mut this, mut rest) = (Self::default(), text.trim());
        while let Some(letter) = rest.chars().next() {
            rest = rest[letter.len_utf8()..].trim_start();
            match letter {
                'i' => this.take_period(&mut rest)?,
                'b' => this.all_branches = true,
                'c' => this.calls = true,
                'r' => this.returns = true,
                'e' => this.errors = true,
                'g' => this.stack_depth = take_size(&mut rest, letter, MOST_ENTRIES)?,
                'l' => this.last_branches = take_size(&mut rest, letter, DEFAULT_LAST_BRANCHES)?,
                's' => {
                    this.skip = take_number(&mut rest)?
                        .ok_or("s takes the number of samples to skip, as in s1000")?;
                }
                'Z' => this.ignores_timestamps = true,
                'T' => this.timestamps_are_nanoseconds = true,
                ',' => {}
                _ => {
                    return Err(format!(
                        "{letter:?} is not supported; use i[PERIOD], b, c, r, e, g[DEPTH], l[COUNT], sCOUNT, Z or T, whose case matters"
                    ));
                }
            }
        }
        if this.ignores_timestamps && this.timestamps_are_nanoseconds {
            return Err("Z ignores the timestamps that T uses; drop one of them".into());
        }
        // As in perf, where these letters alone mean the usual samples with them.
        let is_for_samples = this.stack_depth.or(this.last_branches).is_some();
        if is_for_samples || !(this.has_branches() || this.errors) {
            this.period.get_or_insert(DEFAULT_PERIOD);
        }
        Ok(this)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn parse(text: &str) -> ItraceOptions {
        text.parse().unwrap()
    }

    #[test]
    fn periods_have_perfs_units() {
        for (text, period, is_time) in [
            ("i", 100_000, false),
            ("i1000il", 1000, false),
            (" i 1000 i, l", 1000, false),
            ("i100usle", 100_000, true),
            ("i0ns", 1, false),
            ("i2ms", 2_000_000, true),
            ("g", 100_000, false),
        ] {
            let options = parse(text);
            assert_eq!(
                (options.period, options.is_period_a_time),
                (Some(period), is_time),
                "{text}"
            );
        }
        let options = parse("i0nss1000g8l");
        assert_eq!(
            (options.skip, options.stack_depth, options.last_branches),
            (1000, Some(8), Some(64))
        );
        assert_eq!(parse("cre").period, None);
    }

    #[test]
    fn mistakes_are_named() {
        for (text, hint) in [
            ("B", "case matters"),
            ("l2000", "1 to 1024"),
            ("g0", "1 to 1024"),
            ("s", "s1000"),
            ("i99999999999999999999", "too large"),
            ("ZT", "drop one"),
        ] {
            let error = text.parse::<ItraceOptions>().unwrap_err();
            assert!(error.contains(hint), "{error}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn whatever_parses_is_within_the_limits(text in "[ibcreglsZTmnuté0-9 ,]{0,12}") {
            if let Ok(options) = text.parse::<ItraceOptions>() {
                prop_assert_ne!(options.period, Some(0));
                prop_assert!(options.last_branches.max(options.stack_depth) <= Some(MOST_ENTRIES));
            }
        }
    }
}
