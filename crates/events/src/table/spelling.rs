//! The modifiers after a vendor's event name, in perf's spelling or libpfm's.

use crate::Modifiers;
use crate::error::{Problem, invalid};
use crate::syntax::number;

/// libpfm's modifiers that are terms to perf.
const TERMS: [(&str, &str); 9] = [
    ("c", "cmask"),
    ("e", "edge"),
    ("i", "inv"),
    ("t", "any"),
    ("intx", "in_tx"),
    ("intxcp", "in_tx_cp"),
    ("ldlat", "ldlat"),
    ("period", "period"),
    ("freq", "freq"),
];

/// Those that are letters to perf.
const LETTERS: [(&str, char); 8] = [
    ("u", 'u'),
    ("k", 'k'),
    ("h", 'h'),
    ("g", 'G'),
    ("mg", 'G'),
    ("mh", 'H'),
    ("pinned", 'D'),
    ("excl", 'e'),
];

/// Modifiers, translated to perf's.
#[derive(Debug, Default)]
pub struct Suffix {
    pub letters: String,
    /// `key=value`, each followed by a comma.
    pub terms: String,
    /// The cycles that a front-end stall must last.
    pub frontend_threshold: Option<u64>,
}

fn libpfm_key(part: &str) -> String {
    let key = part.split_once('=').map_or(part, |(key, _)| key);
    key.trim().to_ascii_lowercase()
}

/// Whether the text between two colons is a modifier in either spelling.
pub fn is_modifier(part: &str) -> bool {
    let key = libpfm_key(part);
    Modifiers::parse(part).is_ok()
        || part.contains('=')
        || key == "precise"
        || TERMS.iter().any(|term| term.0 == key)
        || LETTERS.iter().any(|letter| letter.0 == key)
}

impl Suffix {
    /// A lone `e` is exclusive to perf and an edge to libpfm, so the rest of the spelling decides.
    pub fn parse(parts: &[&str], name_is_libpfms: bool) -> Result<Self, Problem> {
        let is_perfs = |part: &str| Modifiers::parse(part).is_ok();
        let is_libpfms = name_is_libpfms || !parts.iter().all(|part| is_perfs(part));
        let mut suffix = Self::default();
        let mut switched_off = String::new();
        for part in parts {
            if is_perfs(part) && !(is_libpfms && *part == "e") {
                suffix.letters += part;
                continue;
            }
            let key = libpfm_key(part);
            let value = part.split_once('=').map_or(Ok(1), |it| value_of(it.1))?;
            if let Some((_, term)) = TERMS.iter().find(|term| term.0 == key) {
                suffix.terms += &format!("{term}={value},");
            } else if let Some((_, letter)) = LETTERS.iter().find(|letter| letter.0 == key) {
                match value {
                    0 => switched_off.push(*letter),
                    _ => suffix.letters.push(*letter),
                }
            } else {
                match (key.as_str(), value) {
                    ("precise", ..=3) => suffix.letters += &"p".repeat(value as usize),
                    ("precise", _) => return invalid("'precise' is at most 3"),
                    ("fe_thres", 1..=0xfff) => suffix.frontend_threshold = Some(value),
                    ("fe_thres", _) => return invalid("'fe_thres' is from 1 to 4095"),
                    _ => return Err(unknown(&key)),
                }
            }
        }
        let levels = ['u', 'k', 'h'];
        if switched_off.contains(levels) && !suffix.letters.contains(levels) {
            let rest = ['u', 'k'].into_iter();
            let rest: String = rest.filter(|it| !switched_off.contains(*it)).collect();
            if rest.is_empty() {
                return invalid("with both 'u' and 'k' off, nothing would be counted");
            }
            suffix.letters += &rest;
        }
        Ok(suffix)
    }
}

fn value_of(text: &str) -> Result<u64, Problem> {
    match text.trim() {
        "y" | "Y" | "t" | "T" => Ok(1),
        "n" | "N" | "f" | "F" => Ok(0),
        text => number(text),
    }
}

fn unknown(key: &str) -> Problem {
    let mut known: Vec<_> = TERMS.iter().map(|term| term.0).collect();
    known.extend(LETTERS.iter().map(|letter| letter.0));
    known.extend(["precise", "fe_thres"]);
    Problem::Invalid(format!(
        "{key:?} is not a modifier; they are perf's letters and libpfm's {}",
        known.join(" ")
    ))
}
