//! OpenCSD's listings, and our results in the same terms.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use corescope_testkit::{have, stdout_of};
use corescope_trace::encode::write_snapshot;
use corescope_trace::{Config, Event, Kind, Packet, Packets, Transaction};

use crate::program::{BASE, Program};
use crate::recorder::{Item, decode};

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

pub fn installed_listing(folder: &Path, buffer: &str) -> String {
    let work = tempfile::tempdir().unwrap();
    let mut lister = Command::new("trc_pkt_lister");
    lister.current_dir(&work).arg("-ss_dir").arg(folder).args([
        "-decode",
        "-logstdout",
        "-src_name",
        buffer,
    ]);
    stdout_of(lister.args(buffer.starts_with("DSTREAM").then_some("-dstream_format")))
}

/// Checks the packets and the results of made-up trace against OpenCSD.
#[track_caller]
pub fn assert_opencsd_agrees(config: &Config, code: Program, bytes: &[u8]) {
    if have(&["trc_pkt_lister"]) {
        let folder = tempfile::tempdir().unwrap();
        write_snapshot(folder.path(), config, "source_data", bytes, BASE, code.0).unwrap();
        let theirs = parse(&installed_listing(folder.path(), "ETB_0"), Some(0))
            .remove(&0)
            .unwrap();
        assert_eq!(packets_of(config, bytes), theirs.packets);
        assert_eq!(facts_of(&decode(config, code, bytes)), theirs.facts);
    }
}

/// The part of a listing that is about one of its buffers.
pub fn part_about<'a>(listing: &'a str, buffer: &str) -> Option<&'a str> {
    match listing.contains("Source name = ") {
        true => listing
            .split("Source name = ")
            .find(|part| part.starts_with(&format!("{buffer}."))),
        false => listing
            .split_once(&format!("Using {buffer} as"))
            .map(|(_, part)| part),
    }
}

/// The bytes of a trace ID's packets, and the facts that were decoded from them.
#[derive(Default)]
pub struct Listed {
    pub packets: Vec<String>,
    pub facts: Vec<String>,
}

/// Unformatted trace is listed under `only_id`.
pub fn parse(listing: &str, only_id: Option<u8>) -> BTreeMap<u8, Listed> {
    let mut by_id = BTreeMap::<_, Listed>::new();
    for entry in listing.split("Idx:") {
        let Some((id, rest)) = entry
            .split_once("; ID:")
            .and_then(|(_, rest)| rest.split_once("; "))
        else {
            continue;
        };
        let listed = by_id.entry(only_id.unwrap_or(hex(id) as u8)).or_default();
        if let Some(element) = rest.strip_prefix("OCSD_GEN_TRC_ELEM_") {
            listed.facts.extend(fact(element));
        } else if !rest.contains("\tNOTSYNC") {
            listed.packets.push(between(rest, "[", ']').to_owned());
        }
    }
    by_id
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
            "unknown {:#x} {}",
            number("next 0x", ']'),
            between(element, "num_i(", ')')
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
            Item::Event(
                _,
                Event::UnknownPath {
                    next, instructions, ..
                },
            ) => format!("unknown {next:#x} {}", instructions?),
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

/// Without the skipped bytes of the older protocols, which OpenCSD cuts wherever a frame ends.
pub fn packets_of(config: &Config, bytes: &[u8]) -> Vec<String> {
    let mut listed = Vec::new();
    let mut keep = |packet: Packet| {
        if !packet.is_skipped() || matches!(config, Config::Etm4(_) | Config::Ete(_)) {
            listed.push(
                packet
                    .bytes()
                    .iter()
                    .map(|byte| format!("{byte:#04x} "))
                    .collect(),
            );
        }
    };
    let mut packets = Packets::new(config);
    packets.feed(bytes, &mut keep);
    packets.finish(&mut keep);
    listed
}
