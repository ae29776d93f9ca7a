//! OpenCSD's listings, and our results in the same terms.

use std::collections::BTreeMap;

use corescope_trace::{Config, Event, Kind, Transaction};

use crate::support::Item;

/// The facts about each trace ID of one buffer, in order.
pub type Facts = BTreeMap<u8, Vec<String>>;

fn between<'a>(text: &'a str, before: &str, after: char) -> &'a str {
    let rest = text
        .split_once(before)
        .unwrap_or_else(|| panic!("no {before} in {text}"))
        .1;
    rest.split(after).next().unwrap()
}

fn hex(text: &str) -> u64 {
    u64::from_str_radix(text.trim(), 16).unwrap()
}

/// The facts of each buffer in a listing.
pub fn parse(listing: &str) -> BTreeMap<String, Facts> {
    let mut buffers = BTreeMap::new();
    for part in listing.split("\nUsing ").skip(1) {
        let facts: &mut Facts = buffers
            .entry(part.split(' ').next().unwrap().to_owned())
            .or_default();
        for line in part.lines() {
            let Some((start, element)) = line.split_once("; OCSD_GEN_TRC_ELEM_") else {
                continue;
            };
            let id = hex(start.rsplit("ID:").next().unwrap()) as u8;
            facts.entry(id).or_default().extend(fact(element));
        }
        facts.retain(|_, facts| !facts.is_empty());
    }
    buffers
}

fn fact(element: &str) -> Option<String> {
    let number = |before, after| hex(between(element, before, after));
    Some(match element.split('(').next()? {
        "INSTR_RANGE" => {
            let (start, end) = (number("range=0x", ':'), number(":[0x", ']'));
            let (count, size) = (
                between(element, "num_i(", ')'),
                between(element, "last_sz(", ')'),
            );
            let isa = between(element, "ISA=", ')');
            let words: Vec<_> = element
                .split_once("ISA=")?
                .1
                .split([' ', ')'])
                .filter(|word| !word.is_empty())
                .collect();
            let call = if element.contains("b+link") {
                " call"
            } else {
                ""
            };
            let last = match words[2] {
                "BR" => format!("direct{call} {}", words[1]),
                "iBR" => format!("indirect{call} {}", words[1]),
                _ => "other".into(),
            };
            format!("range {start:#x} {end:#x} {count} {size} {isa} {last}")
        }
        "EXCEPTION" => format!("exception {}", number("num (0x", ')')),
        "TIMESTAMP" => format!("timestamp {}", number("TS=0x", ']')),
        "I_RANGE_NOPATH" => format!(
            "unknown {:#x} {:#x}",
            number("first 0x", ':'),
            number("next 0x", ']')
        ),
        "MEMTRANS" => format!("transaction {}", between(element, "(", ')')),
        "INSTRUMENTATION" => format!("instrumentation {:#x}", number("; 0x", ')')),
        _ => return None,
    })
}

pub fn facts_of(items: &[Item]) -> Vec<String> {
    let fact = |item: &Item| {
        Some(match *item {
            Item::Range(range) => {
                let atom = if range.taken { "E" } else { "N" };
                let call = if range.kind.is_call() { " call" } else { "" };
                let last = match range.kind {
                    Kind::Jump | Kind::Call => format!("direct{call} {atom}"),
                    kind if kind.is_indirect() => format!("indirect{call} {atom}"),
                    _ => "other".into(),
                };
                let (isa, size) = (range.isa, range.last_size);
                format!(
                    "range {:#x} {:#x} {} {size} {isa:?} {last}",
                    range.start, range.end, range.instructions
                )
            }
            Item::Event(_, Event::Exception { number, .. }) => format!("exception {number}"),
            Item::Event(_, Event::Timestamp(time)) => format!("timestamp {time}"),
            Item::Event(_, Event::UnknownPath { start, next, .. }) => {
                format!("unknown {start:#x} {next:#x}")
            }
            Item::Event(_, Event::Transaction(Transaction::Failure)) => "transaction Fail".into(),
            Item::Event(_, Event::Transaction(step)) => format!("transaction {step:?}"),
            Item::Event(_, Event::Instrumentation { value, .. }) => {
                format!("instrumentation {value:#x}")
            }
            Item::Event(..) => return None,
        })
    };
    items.iter().filter_map(fact).collect()
}

/// OpenCSD cuts the skipped bytes of the older protocols wherever a frame ends.
pub fn counts_skipped_bytes_alike(config: &Config) -> bool {
    matches!(config, Config::Etm4(_) | Config::Ete(_))
}
