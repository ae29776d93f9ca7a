//! From addresses to names: symbol tables, and the text formats that fill them.

mod demangle;
mod gnu_spelling;
mod jit_dump;
mod jit_map;
mod kallsyms;
mod symbol_list;
mod table;

pub use demangle::demangle;
pub use jit_dump::{JitCode, JitDump};
pub use jit_map::JitMap;
pub(crate) use kallsyms::Kallsyms;
pub use symbol_list::SymbolList;
pub(crate) use table::{Binding, Candidate, Table, TableBuilder};

/// A named range of addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Symbol<'a> {
    /// In the same space as the query.
    pub start: u64,
    pub size: u64,
    /// As stored: see [`demangle`].
    pub raw_name: &'a [u8],
    /// It states no size, so its code may run on into the next symbol.
    pub is_label: bool,
}

impl<'a> Symbol<'a> {
    /// This symbol, which was found at `found_at`, in the space where that is called `query`.
    pub(crate) fn rebased(self, found_at: u64, query: u64) -> Symbol<'a> {
        Symbol {
            start: query.wrapping_sub(found_at - self.start),
            ..self
        }
    }
}

/// Splits a hexadecimal field, with or without `0x`, from the start of a trimmed line.
fn hex_field(line: &[u8]) -> Option<(u64, &[u8])> {
    const DIGITS: [u8; 256] = {
        let mut digits = [0xff; 256];
        let mut byte = 0;
        while byte < 256 {
            if let Some(digit) = (byte as u8 as char).to_digit(16) {
                digits[byte] = digit as u8;
            }
            byte += 1;
        }
        digits
    };
    let line = line.strip_prefix(b"0x").unwrap_or(line);
    let mut value = 0;
    for (index, &byte) in line.iter().enumerate().take(17) {
        match DIGITS[usize::from(byte)] {
            0xff if index > 0 && byte.is_ascii_whitespace() => {
                return Some((value, line[index..].trim_ascii_start()));
            }
            0xff => break,
            digit => value = value << 4 | u64::from(digit),
        }
    }
    None
}

/// Each line, without the white space around it.
fn trimmed_lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut start = 0;
    memchr::memchr_iter(b'\n', text)
        .chain([text.len()])
        .map(move |end| {
            let line = &text[start..end];
            start = end + 1;
            line.trim_ascii()
        })
}
