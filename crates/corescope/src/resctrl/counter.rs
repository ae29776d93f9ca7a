//! One event's file, for one group and one cache.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use corescope_events::CacheEvent;
use rustix::process::{Resource, getrlimit};

use super::Gap;

#[derive(Debug)]
pub struct Counter {
    source: Source,
    /// For traffic, the last total, or why there is nothing to subtract from the next.
    previous: Option<Result<u64, Gap>>,
}

#[derive(Debug)]
enum Source {
    Open(File),
    Closed(PathBuf),
}

/// A counter for each event and domain. Their files stay open, which makes a read several times
/// cheaper, as far as that leaves half of the process's descriptors to others.
pub fn open_all(group: &Path, events: &[CacheEvent], domains: &[u32]) -> Vec<Counter> {
    let budget = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX) / 2;
    let open = |event: &CacheEvent, domain: &u32| {
        let path = group.join(format!("mon_data/mon_L3_{domain:02}/{event}"));
        let file = File::open(&path).ok();
        let file = file.filter(|file| u64::from(file.as_raw_fd().unsigned_abs()) < budget);
        Counter {
            source: file.map_or(Source::Closed(path), Source::Open),
            previous: (!event.is_level()).then_some(Err(Gap::Unavailable)),
        }
    };
    let counters = events
        .iter()
        .flat_map(|event| domains.iter().map(move |domain| open(event, domain)));
    counters.collect()
}

#[inline]
fn parse(text: &[u8]) -> Result<u64, Gap> {
    let mut value = 0_u64;
    // No counter reaches 20 digits, so the sum cannot overflow.
    for (position, byte) in text.iter().take(20).enumerate() {
        match byte {
            b'0'..=b'9' if position < 19 => value = value * 10 + u64::from(byte - b'0'),
            b'\n' if position > 0 => return Ok(value),
            _ => break,
        }
    }
    Err(match text.trim_ascii() {
        b"Unavailable" => Gap::Unavailable,
        b"Unassigned" => Gap::Unassigned,
        _ => Gap::Error,
    })
}

impl Counter {
    #[inline]
    fn read(&self) -> Result<u64, Gap> {
        let mut text = [0; 32];
        let mut read = |file: &File| io::Result::Ok(rustix::io::pread(file, &mut text, 0)?);
        let length = match &self.source {
            Source::Open(file) => read(file),
            Source::Closed(path) => File::open(path).and_then(|file| read(&file)),
        };
        parse(&text[..length.map_err(|_| Gap::Error)?])
    }

    /// Makes traffic count from now. AMD starts to count for an RMID when it is first asked.
    pub fn start(&mut self) {
        if self.previous.is_some() {
            self.previous = Some(self.read().or_else(|_| self.read()));
        }
    }

    /// The level, or the traffic since the last call. A counter may start again from zero after
    /// any gap, so no difference is taken across one.
    #[inline]
    pub fn advance(&mut self) -> Result<u64, Gap> {
        let now = self.read();
        match &mut self.previous {
            None => now,
            Some(previous) => {
                let before = std::mem::replace(previous, now);
                now?.checked_sub(before?).ok_or(Gap::Reset)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_number_is_a_value() {
        assert_eq!(parse(b"0\n"), Ok(0));
        assert_eq!(parse(b"9223372036854775807\n"), Ok(i64::MAX as u64));
        assert_eq!(parse(b"Unavailable\n"), Err(Gap::Unavailable));
        for text in ["", "\n", "12", "-1\n", "1 2\n", "99999999999999999999\n"] {
            assert_eq!(parse(text.as_bytes()), Err(Gap::Error), "{text:?}");
        }
    }
}
