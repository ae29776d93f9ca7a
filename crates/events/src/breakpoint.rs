//! `mem:ADDRESS[/LENGTH][:ACCESS][:MODIFIERS]`.

use crate::Encoding;
use crate::error::{Problem, invalid};
use crate::syntax::number;

const READ: u32 = 1;
const WRITE: u32 = 2;
const EXECUTE: u32 = 4;

/// What follows `mem:`.
pub fn strip_prefix(head: &str) -> Option<&str> {
    let (prefix, rest) = head.split_once(':')?;
    prefix.trim().eq_ignore_ascii_case("mem").then_some(rest)
}

/// The encoding, and the modifiers that follow it.
pub fn parse(text: &str) -> Result<(Encoding, &str), Problem> {
    let (place, tail) = text.split_once(':').unwrap_or((text, ""));
    let (letters, after) = tail.split_once(':').unwrap_or((tail, ""));
    let (access, modifiers) = match access(letters.trim()) {
        Some(access) => (access, after),
        None => (READ | WRITE, tail),
    };
    if access & EXECUTE != 0 && access != EXECUTE {
        return invalid("a breakpoint watches execution (x) or data (r, w), not both");
    }
    let (address, length) = match place.split_once('/') {
        Some((address, length)) => (address, number(length)?),
        None if access == EXECUTE && cfg!(target_arch = "x86_64") => (place, 8),
        None => (place, 4),
    };
    if !(1..=8).contains(&length) {
        return invalid("a breakpoint's length is from 1 to 8 bytes");
    }
    let encoding = Encoding {
        kind: Encoding::BREAKPOINT,
        config: [0, number(address)?, length, 0, 0],
        bp_type: access,
    };
    Ok((encoding, modifiers))
}

fn access(letters: &str) -> Option<u32> {
    let add = |bits, letter: char| match letter.to_ascii_lowercase() {
        'r' => Some(bits | READ),
        'w' => Some(bits | WRITE),
        'x' => Some(bits | EXECUTE),
        _ => None,
    };
    letters.chars().try_fold(0, add).filter(|bits| *bits != 0)
}
