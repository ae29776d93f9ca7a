//! The two spellings of a list of CPUs: a program's and the kernel's.

use std::ffi::c_int;

/// Far beyond any kernel's limit. It keeps a mistyped range from taking gigabytes.
const MOST_CPUS: usize = 1 << 20;

/// A list such as `0,2-3`, with numbers written as in C, in order. A CPU may appear only once.
/// Like libperf, this stops at the first item that does not start with a digit.
pub fn from_argument(text: &str) -> Option<Vec<c_int>> {
    let items = text.split(',');
    let items = items.take_while(|item| item.starts_with(|c: char| c.is_ascii_digit()));
    let cpus = expand(items, c_number)?;
    cpus.is_sorted_by(|a, b| a < b).then_some(cpus)
}

/// A line of sysfs, in order and without repeats.
pub fn from_line(line: &str) -> Option<Vec<c_int>> {
    let items = line.split([',', ' ', '\t', '\n', '\r']);
    let mut cpus = expand(items.filter(|item| !item.is_empty()), |n| n.parse().ok())?;
    cpus.dedup();
    Some(cpus)
}

fn expand<'a>(
    items: impl Iterator<Item = &'a str>,
    number: fn(&str) -> Option<c_int>,
) -> Option<Vec<c_int>> {
    let mut cpus = Vec::new();
    for item in items {
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        let (first, last) = (number(first)?, number(last)?);
        let more = usize::try_from(last.checked_sub(first)?).ok()?;
        if last == c_int::MAX || cpus.len() + more >= MOST_CPUS {
            return None;
        }
        cpus.extend(first..=last);
    }
    cpus.sort_unstable();
    (!cpus.is_empty()).then_some(cpus)
}

fn c_number(text: &str) -> Option<c_int> {
    let (digits, radix) = match text.as_bytes() {
        [b'0', b'x' | b'X', ..] => (&text[2..], 16),
        [b'0', ..] => (text, 8),
        _ => (text, 10),
    };
    u32::from_str_radix(digits, radix).ok()?.try_into().ok()
}
