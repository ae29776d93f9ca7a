//! A function's hot lines, in their source text.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::time::SystemTime;

use corescope_profile::{SourceLine, Weight};
use corescope_view::printable;

use crate::cursor::Cursor;
use crate::key::Key;
use crate::text::width_of;

/// So many lines are shown before and after each that has samples.
const CONTEXT_LINES: u32 = 4;
const MAX_FILE_BYTES: u64 = 64 << 20;
const TAB_WIDTH: usize = 8;

pub enum Item {
    /// A file's path, with any remark about it.
    File(String),
    Gap,
    Line {
        number: Option<u32>,
        text: String,
        /// Its own samples, and those with its callees'.
        weights: Option<(Weight, Weight)>,
    },
}

pub struct Source {
    pub title: String,
    pub items: Vec<Item>,
    pub cursor: Cursor,
    /// The items that have samples, the hottest first.
    by_heat: Vec<usize>,
}

impl Source {
    pub fn new(title: String, lines: &[SourceLine], recorded_at: Option<SystemTime>) -> Self {
        fn path(line: &SourceLine) -> Option<&str> {
            line.place.as_ref().map(|(path, _)| &**path)
        }
        let mut files: Vec<_> = lines.chunk_by(|a, b| path(a) == path(b)).collect();
        files.sort_by_key(|lines| Reverse(lines.iter().map(|line| line.total.period).max()));
        let mut items = Vec::new();
        for lines in files {
            if !items.is_empty() {
                items.push(Item::File(String::new()));
            }
            match path(&lines[0]) {
                Some(path) => list_file(path, lines, recorded_at, &mut items),
                None => items.push(Item::Line {
                    number: None,
                    text: "(no line is known: build with -g, or install the debug information)"
                        .into(),
                    weights: Some((lines[0].own, lines[0].total)),
                }),
            }
        }
        let heat = |at: usize| match &items[at] {
            Item::Line { weights, .. } => weights.map(|(own, total)| (total.period, own.period)),
            _ => None,
        };
        let mut by_heat: Vec<usize> = (0..items.len()).filter(|&at| heat(at).is_some()).collect();
        by_heat.sort_by_key(|&at| Reverse(heat(at)));
        Self {
            title,
            items,
            cursor: Cursor::default(),
            by_heat,
        }
    }

    /// The file of the first line in sight, if its name has been scrolled out.
    pub fn file_above(&self) -> Option<&str> {
        let mut items = self.items.get(..=self.cursor.top)?.iter().rev().enumerate();
        items.find_map(|(distance, item)| match item {
            Item::File(name) => Some((distance > 0).then_some(name.as_str())),
            _ => None,
        })?
    }

    /// Returns whether the key means something here.
    pub fn press(&mut self, key: Key, height: usize) -> bool {
        let count = self.by_heat.len();
        let rank = self.by_heat.iter().position(|&at| at == self.cursor.at);
        let rank = match (key, rank) {
            (Key::Tab, Some(rank)) => (rank + 1) % count,
            (Key::BackTab, Some(rank)) => (rank + count - 1) % count,
            (Key::Tab | Key::BackTab | Key::Char('H'), _) => 0,
            _ => return self.cursor.press(key, self.items.len(), height),
        };
        if let Some(&at) = self.by_heat.get(rank) {
            self.cursor.centre_on(at, height);
        }
        true
    }
}

fn list_file(
    path: &str,
    hot: &[SourceLine],
    recorded_at: Option<SystemTime>,
    items: &mut Vec<Item>,
) {
    let (bytes, remark) = match read(path) {
        Ok((bytes, changed)) if recorded_at.is_some_and(|recorded| changed > recorded) => {
            (bytes, "Changed since the recording: ".into())
        }
        Ok((bytes, _)) => (bytes, String::new()),
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            (Vec::new(), "No source text at ".into())
        }
        Err(error) => (Vec::new(), format!("No source text ({}): ", error.kind())),
    };
    items.push(Item::File(format!("{remark}{}", printable(path))));
    let text = String::from_utf8_lossy(&bytes);
    let text: Vec<&str> = text.trim_start_matches('\u{feff}').lines().collect();
    let text_of = |number: u32| text.get((number as usize).checked_sub(1)?);

    let mut shown = BTreeMap::new();
    for line in hot {
        let number = line.place.as_ref().map_or(0, |&(_, number)| number);
        let around = number.saturating_sub(CONTEXT_LINES)..=number.saturating_add(CONTEXT_LINES);
        for near in around.filter(|&near| text_of(near).is_some()) {
            shown.entry(near).or_insert(None);
        }
        shown.insert(number, Some((line.own, line.total)));
    }
    let mut previous = None;
    for (number, weights) in shown {
        if previous.replace(number).is_some_and(|it| it + 1 < number) && !text.is_empty() {
            items.push(Item::Gap);
        }
        items.push(Item::Line {
            number: Some(number),
            text: text_of(number).map_or_else(String::new, |text| expand_tabs(text)),
            weights,
        });
    }
}

/// A binary chose the path, so it may name a pipe or a device.
fn read(path: &str) -> io::Result<(Vec<u8>, SystemTime)> {
    let metadata = std::fs::metadata(path)?;
    if !metadata.is_file() {
        return Err(io::ErrorKind::InvalidFilename.into());
    }
    if metadata.len() > MAX_FILE_BYTES {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    let file = (File::options().read(true).custom_flags(libc::O_NONBLOCK)).open(path)?;
    let mut bytes = Vec::new();
    file.take(metadata.len()).read_to_end(&mut bytes)?;
    Ok((bytes, metadata.modified()?))
}

fn expand_tabs(line: &str) -> String {
    let (mut shown, mut columns) = (String::new(), 0);
    for (position, part) in line.split('\t').map(printable).enumerate() {
        if position > 0 {
            let padding = TAB_WIDTH - columns % TAB_WIDTH;
            shown.extend(std::iter::repeat_n(' ', padding));
            columns += padding;
        }
        columns += width_of(&part);
        shown.push_str(&part);
    }
    shown
}

#[cfg(test)]
mod tests {
    use super::*;

    fn listed(path: &str, numbers: &[u32], recorded_at: Option<SystemTime>) -> Vec<String> {
        let line = |&number: &u32| SourceLine {
            place: Some((path.into(), number)),
            own: Weight::default(),
            total: Weight::default(),
        };
        let lines: Vec<_> = numbers.iter().map(line).collect();
        let spell = |item: &Item| match item {
            Item::File(text) => text.replace(path, "PATH"),
            Item::Gap => "...".into(),
            Item::Line { number, text, .. } => format!("{} {text}", number.unwrap()),
        };
        let source = Source::new(String::new(), &lines, recorded_at);
        source.items.iter().map(spell).collect()
    }

    #[test]
    fn source_text_stays_text() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let path = file.path().to_str().unwrap();
        std::fs::write(path, b"\xef\xbb\xbfa\tb\r\n\x1b[2J\xff\r\n").unwrap();
        assert_eq!(
            listed(path, &[1, u32::MAX], None),
            [
                "PATH",
                "1 a       b",
                "2 \\u{1b}[2J\u{fffd}",
                "...",
                "4294967295 "
            ]
        );
        let stale = listed(path, &[1], Some(SystemTime::UNIX_EPOCH));
        assert_eq!(stale[0], "Changed since the recording: PATH");
    }

    #[test]
    fn without_a_readable_file_the_numbers_remain() {
        let folder = tempfile::tempdir().unwrap();
        let pipe = folder.path().join("pipe");
        rustix::fs::mkfifoat(rustix::fs::CWD, &pipe, rustix::fs::Mode::RWXU).unwrap();
        for path in [pipe, folder.path().join("missing.c")] {
            let lines = listed(path.to_str().unwrap(), &[3, 90], None);
            assert!(lines[0].starts_with("No source text"), "{lines:?}");
            assert_eq!(lines[1..], ["3 ", "90 "]);
        }
    }
}
