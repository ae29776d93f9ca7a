//! The text of `/proc/kallsyms`: `ADDRESS TYPE NAME [MODULE]`.
//!
//! A report waits for this list, which has over 100,000 lines and is asked a few hundred
//! questions. So it is parsed as it is read, and all else is left to the look-up.

use std::io::{self, BufRead, BufReader, Read};

use super::{Symbol, hex_field};
use crate::source::{MAX_TABLE, c_string};

const PAGE: u64 = 4096;
/// Stands for the name of a symbol that perf leaves out. It still ends the one before.
const NO_NAME: u32 = u32::MAX;

#[derive(Default)]
pub(crate) struct Kallsyms {
    /// By address.
    lines: Vec<Line>,
    names: Vec<u8>,
    /// The kernel proper has an empty name.
    modules: Vec<String>,
    /// The address of the symbol that was asked for.
    pub reference: Option<u64>,
    /// Whether any address is zero, as all are under `kptr_restrict`.
    pub has_hidden: bool,
}

struct Line {
    address: u64,
    name: u32,
    module: u32,
}

impl Kallsyms {
    pub fn read(text: impl Read, reference_name: Option<&str>) -> io::Result<Kallsyms> {
        let mut text = BufReader::with_capacity(64 << 10, text.take(MAX_TABLE));
        let (mut list, mut line) = (Kallsyms::default(), Vec::new());
        while text.read_until(b'\n', &mut line)? > 0 {
            list.add(line.trim_ascii(), reference_name);
            line.clear();
        }
        if text.into_inner().limit() == 0 {
            return Err(crate::source::invalid("larger than 1 GiB"));
        }
        if !list.lines.is_sorted_by_key(|line| line.address) {
            list.lines.sort_by_key(|line| line.address);
        }
        Ok(list)
    }

    fn add(&mut self, line: &[u8], reference_name: Option<&str>) {
        let Some((address, [kind, b' ' | b'\t', rest @ ..])) = hex_field(line) else {
            return;
        };
        if address == 0 {
            return self.has_hidden = true;
        }
        let (name, module) = split_module(rest.trim_ascii_start());
        if module.is_empty() && reference_name.map(str::as_bytes) == Some(name) {
            self.reference.get_or_insert(address);
        }
        let is_named = matches!(kind.to_ascii_uppercase(), b'T' | b'W' | b'D' | b'B');
        if name.starts_with(b"$") || name.is_empty() || !is_named && !matches!(kind, b'r' | b'R') {
            return;
        }
        // Not `==`: given empty text, whose pointer dangles, AVX-512's memcmp is very slow.
        if self
            .modules
            .last()
            .is_none_or(|last| !last.bytes().eq(module.iter().copied()))
        {
            self.modules
                .push(String::from_utf8_lossy(module).into_owned());
        }
        let offset = if is_named {
            self.names.len() as u32
        } else {
            NO_NAME
        };
        self.lines.push(Line {
            address,
            name: offset,
            module: self.modules.len() as u32 - 1,
        });
        self.names.extend_from_slice(name);
        self.names.push(0);
    }

    pub fn is_empty(&self) -> bool {
        self.lines.iter().all(|line| line.name == NO_NAME)
    }

    /// The symbol at `address`, and its module.
    pub fn find(&self, address: u64) -> Option<(Symbol<'_>, Option<&str>)> {
        let (before, after) = self
            .lines
            .split_at(self.lines.partition_point(|line| line.address <= address));
        let start = before.last()?.address;
        // perf shows the last of several aliases.
        let line = before
            .iter()
            .rev()
            .take_while(|line| line.address == start)
            .find(|line| line.name != NO_NAME)?;
        let module = self.modules[line.module as usize].as_str();
        // The last symbol of a module gets about a page.
        let last_page = start.saturating_add(2 * PAGE - 1) & !(PAGE - 1);
        let end = match after.first() {
            Some(next) if self.modules[next.module as usize] == module => next.address,
            next => next.map_or(last_page, |next| next.address.min(last_page)),
        };
        let raw_name = c_string(&self.names, line.name as usize);
        (address < end).then(|| {
            let symbol = Symbol {
                start,
                size: end - start,
                raw_name,
                is_label: true,
            };
            (symbol, Some(module).filter(|name| !name.is_empty()))
        })
    }
}

fn split_module(text: &[u8]) -> (&[u8], &[u8]) {
    if let Some(text) = text.strip_suffix(b"]")
        && let Some(open) = memchr::memrchr(b'[', text)
    {
        return (text[..open].trim_ascii_end(), &text[open + 1..]);
    }
    (text, b"")
}
