//! Address filters: from perf's syntax, which has symbols, to the kernel's, which has numbers.

use std::fmt;
use std::path::PathBuf;

use super::filter_symbols::{Choice, Functions};

const SYNTAX: &str = "write filter|start|stop|tracestop START [/ SIZE] [@ FILE]";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Action {
    Only,
    Start,
    Stop,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Filter {
    pub action: Action,
    /// An offset in `file`, or else an address in the kernel.
    start: u64,
    pub size: Option<u64>,
    pub file: Option<PathBuf>,
}

/// As the kernel reads it.
impl fmt::Display for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let action = match self.action {
            Action::Only => "filter",
            Action::Start => "start",
            Action::Stop => "stop",
        };
        write!(f, "{action} {:#x}", self.start)?;
        if let Some(size) = self.size {
            write!(f, "/{size:#x}")?;
        }
        self.file
            .iter()
            .try_for_each(|file| write!(f, "@{}", file.display()))
    }
}

#[derive(Clone, Copy)]
enum Place<'a> {
    Number(u64),
    Function(&'a str, Choice),
    Everything,
}

/// The filters in `text`, which spaces or commas separate.
pub(super) fn parse(text: &str) -> Result<Vec<Filter>, String> {
    let mut scanner = Scanner(text);
    let mut filters = vec![scanner.filter()?];
    while scanner.eat(',') || !scanner.0.is_empty() {
        filters.push(scanner.filter()?);
    }
    Ok(filters)
}

struct Scanner<'a>(&'a str);

impl<'a> Scanner<'a> {
    fn eat(&mut self, mark: char) -> bool {
        self.0 = self.0.trim_start();
        self.0
            .strip_prefix(mark)
            .map(|rest| self.0 = rest)
            .is_some()
    }

    /// The text up to a space or one of `marks`.
    fn word(&mut self, marks: &str) -> &'a str {
        let text = self.0.trim_start();
        let end = text.find(|it: char| it.is_whitespace() || marks.contains(it));
        let word;
        (word, self.0) = text.split_at(end.unwrap_or(text.len()));
        word
    }

    fn place(&mut self) -> Result<Place<'a>, String> {
        let word = self.word(",/@#");
        if word.starts_with(|first: char| first.is_ascii_digit()) {
            let number = match word.to_ascii_lowercase().strip_prefix("0x") {
                Some(digits) => u64::from_str_radix(digits, 16),
                None => word.parse(),
            };
            let advice = |_| format!("{word:?} is not a decimal or 0x number");
            return number.map(Place::Number).map_err(advice);
        }
        let choice = match self.eat('#').then(|| self.word(",/@")) {
            None => Choice::Only,
            Some("0" | "g" | "G") => Choice::Global,
            Some(number) => Choice::Nth(number.parse().map_err(|_| "put a number or g after '#'")?),
        };
        match word {
            "" => Err(format!("an address or a function is missing; {SYNTAX}")),
            "*" => Ok(Place::Everything),
            name => Ok(Place::Function(name, choice)),
        }
    }

    fn filter(&mut self) -> Result<Filter, String> {
        let word = self.word(",");
        let (action, is_range) = match word.to_ascii_lowercase().as_str() {
            "filter" => (Action::Only, true),
            "tracestop" => (Action::Stop, true),
            "start" => (Action::Start, false),
            "stop" => (Action::Stop, false),
            _ => return Err(format!("{word:?} is no action; {SYNTAX}")),
        };
        let from = self.place()?;
        let to = self.eat('/').then(|| self.place()).transpose()?;
        let file = self
            .eat('@')
            .then(|| real_path(self.word(",")))
            .transpose()?;
        let (start, size) = locate(from, to, &mut Functions::of(file.as_deref()))?;
        let size = match size {
            _ if !is_range && to.is_none() => None,
            0 => return Err(format!("'{word}' needs a size above 0; give one after '/'")),
            size => Some(size),
        };
        Ok(Filter {
            action,
            start,
            size,
            file,
        })
    }
}

fn real_path(name: &str) -> Result<PathBuf, String> {
    let path =
        std::fs::canonicalize(name).map_err(|error| format!("cannot find {name:?}: {error}"))?;
    match path.to_str() {
        _ if !path.is_file() => Err(format!(
            "{name:?} is not a file; name a program or a library"
        )),
        Some(text) if !text.contains([' ', ',', '\n']) => Ok(path),
        _ => Err(format!(
            "the kernel takes no spaces or commas in {path:?}; move the file"
        )),
    }
}

/// The start, and the size or 0.
fn locate(
    from: Place<'_>,
    to: Option<Place<'_>>,
    functions: &mut Functions<'_>,
) -> Result<(u64, u64), String> {
    let mut extent = |place| match place {
        Place::Number(number) => Ok(number..number),
        Place::Function(name, choice) => functions.find(name, choice),
        Place::Everything => functions.extent(),
    };
    let first = extent(from)?;
    let size = match to {
        None => first.end - first.start,
        Some(Place::Number(size)) => size,
        Some(last) => (extent(last)?.end.checked_sub(first.start))
            .ok_or("the range ends before it starts; swap its functions")?,
    };
    Ok((first.start, size))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    #[test]
    fn numbers_are_read_however_they_are_spaced() {
        let filters = parse(" filter 0X10/32,start 7 STOP 0x9 , tracestop 1 / 2 ").unwrap();
        assert_eq!(
            filters.iter().map(Filter::to_string).collect::<Vec<_>>(),
            ["filter 0x10/0x20", "start 0x7", "stop 0x9", "stop 0x1/0x2"]
        );
        for text in [
            "",
            "filter",
            "filter 1",
            "filter 1/0",
            "start 1,",
            "start 1x",
            "pid > 1",
            "start 1 @",
        ] {
            assert!(parse(text).is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn what_is_accepted_means_the_same_to_the_kernel(
            words in prop::collection::vec(
                prop::sample::select(&["filter 1", "start 2", "stop ", " ", ",", "/3", "0x", "4", "@", "\u{a0}"][..]),
                0..5,
            ),
        ) {
            for filter in parse(&words.concat()).unwrap_or_default() {
                prop_assert_eq!(parse(&filter.to_string()), Ok(vec![filter]));
            }
        }
    }
}
