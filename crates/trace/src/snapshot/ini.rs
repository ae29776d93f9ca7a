//! The `.ini` dialect of snapshots. Keys may repeat and hold colons, which the usual parsers refuse.

use std::io::Read;
use std::path::{Path, PathBuf};

use super::Error;
use super::files::{locate, open_regular};

const LARGEST_FILE: u64 = 1 << 20;

pub struct Ini {
    path: PathBuf,
    /// In bytes.
    pub size: usize,
    sections: Vec<(String, Vec<(String, String)>)>,
}

/// Names and keys are matched in any letter case.
#[derive(Clone, Copy)]
pub struct Section<'a> {
    file: &'a Ini,
    pub name: &'a str,
    pub entries: &'a [(String, String)],
}

impl Ini {
    pub fn read(folder: &Path, name: &str) -> Result<Ini, Error> {
        let path = &locate(folder, name);
        let mut bytes = Vec::with_capacity(4096);
        open_regular(path)
            .and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes))
            .map_err(Error::unreadable(path))?;
        let mut ini = Ini {
            path: path.to_owned(),
            size: bytes.len(),
            sections: Vec::new(),
        };
        if bytes.len() as u64 > LARGEST_FILE {
            return Err(ini.invalid("it is larger than the limit of 1 MiB".into()));
        }
        for (index, line) in text_of(&bytes)
            .replace("\r\n", "\n")
            .split(['\n', '\r'])
            .enumerate()
        {
            if ini.add_line(line).is_none() {
                let number = index + 1;
                return Err(ini.invalid(format!(
                    "line {number} is neither a [section] nor a key=value in one"
                )));
            }
        }
        Ok(ini)
    }

    fn add_line(&mut self, line: &str) -> Option<()> {
        let starts_comment =
            |&(at, _): &(usize, &str)| at == 0 || line[..at].ends_with(char::is_whitespace);
        let comment = line.match_indices([';', '#']).find(starts_comment);
        let line = line[..comment.map_or(line.len(), |(at, _)| at)].trim();
        if let Some(name) = line.strip_prefix('[') {
            self.sections
                .push((name.strip_suffix(']')?.trim().to_owned(), Vec::new()));
        } else if !line.is_empty() {
            let (key, value) = line.split_once('=')?;
            let entry = (
                key.trim().to_owned(),
                value.trim().trim_matches('"').to_owned(),
            );
            self.sections.last_mut()?.1.push(entry);
        }
        Some(())
    }

    pub fn invalid(&self, problem: String) -> Error {
        Error::Invalid {
            path: self.path.clone(),
            problem,
        }
    }

    pub fn sections(&self) -> impl Iterator<Item = Section<'_>> {
        self.sections.iter().map(|(name, entries)| Section {
            file: self,
            name,
            entries,
        })
    }

    /// A missing section is an empty one.
    pub fn section<'a>(&'a self, name: &'a str) -> Section<'a> {
        let found = self
            .sections()
            .find(|section| section.name.eq_ignore_ascii_case(name));
        found.unwrap_or(Section {
            file: self,
            name,
            entries: &[],
        })
    }
}

impl<'a> Section<'a> {
    /// A register's key may end in attributes, as in `TRCIDR0(id:0x78)`.
    pub fn get(&self, key: &str) -> Option<&'a str> {
        let is_wanted = |full: &str| {
            full.split('(')
                .next()
                .is_some_and(|name| name.trim_end().eq_ignore_ascii_case(key))
        };
        self.entries
            .iter()
            .find(|(full, _)| is_wanted(full))
            .map(|(_, value)| value.as_str())
    }

    pub fn require(&self, key: &str) -> Result<&'a str, Error> {
        self.get(key).ok_or_else(|| self.lacks(key))
    }

    pub fn lacks(&self, key: &str) -> Error {
        self.file.invalid(format!("[{}] has no {key}", self.name))
    }

    pub fn number(&self, key: &str) -> Result<Option<u64>, Error> {
        let parse = |text: &str| {
            let number = match text.strip_prefix("0x").or_else(|| text.strip_prefix("0X")) {
                Some(digits) => u64::from_str_radix(digits, 16),
                None => text.parse(),
            };
            number.map_err(|_| {
                self.file
                    .invalid(format!("{key} in [{}] is not a number", self.name))
            })
        };
        self.get(key).map(parse).transpose()
    }
}

/// The items of a value that commas divide.
pub fn list(value: &str) -> impl Iterator<Item = &str> {
    value
        .split(',')
        .map(str::trim)
        .filter(|item| !item.is_empty())
}

fn text_of(bytes: &[u8]) -> String {
    let wide = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(
            &rest
                .as_chunks()
                .0
                .iter()
                .copied()
                .map(unit)
                .collect::<Vec<_>>(),
        )
    };
    match bytes {
        [0xff, 0xfe, rest @ ..] => wide(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => wide(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => String::from_utf8_lossy(rest).into_owned(),
    }
}
