//! Real captures and those of Arm's models, against OpenCSD.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::read_to_string;
use std::path::{Path, PathBuf};
use std::process::Command;

use corescope_testkit::{have, shared, stdout_of};
use corescope_trace::Packets;
use flate2::read::GzDecoder;

use crate::listing::{self, Facts, counts_skipped_bytes_alike, facts_of};
use crate::support::{Capture, captures, decode_in_pieces};

fn snapshots() -> Vec<PathBuf> {
    let Some(corpus) = shared("corpus/coresight") else {
        return Vec::new();
    };
    let folders = ["etm", "ete"]
        .iter()
        .flat_map(|family| fs::read_dir(corpus.join(family)).unwrap());
    let mut folders: Vec<_> = folders.map(|entry| entry.unwrap().path()).collect();
    folders.sort();
    assert_eq!(folders.len(), 31);
    folders
}

/// The listings of a newer OpenCSD that come with a snapshot, if they go beyond packets.
fn stored_listing(folder: &Path) -> String {
    let open = |name| File::open(folder.join(name)).ok();
    let file = open("reference_multi_sess.ppl.gz").or_else(|| open("reference.ppl.gz"));
    let listing = file.map(|file| read_to_string(GzDecoder::new(file)).unwrap());
    listing
        .filter(|text| text.contains("OCSD_GEN_TRC_ELEM"))
        .unwrap_or_default()
}

fn installed_listing(folder: &Path, buffer: &str, options: &[&str]) -> String {
    let work = tempfile::tempdir().unwrap();
    let mut lister = Command::new("trc_pkt_lister");
    lister
        .current_dir(&work)
        .arg("-ss_dir")
        .arg(folder)
        .args(["-logstdout", "-src_name", buffer]);
    stdout_of(
        lister
            .args(options)
            .args(buffer.starts_with("DSTREAM").then_some("-dstream_format")),
    )
}

fn by_buffer(folder: &Path) -> BTreeMap<String, Vec<Capture>> {
    let mut buffers = BTreeMap::<_, Vec<_>>::new();
    for capture in captures(folder) {
        buffers
            .entry(capture.buffer.clone())
            .or_default()
            .push(capture);
    }
    buffers
}

fn first_difference(ours: &Facts, theirs: &Facts) -> Option<String> {
    if !ours.keys().eq(theirs.keys()) {
        return Some(format!("IDs {:?} and {:?}", ours.keys(), theirs.keys()));
    }
    ours.iter()
        .zip(theirs.values())
        .find(|((_, ours), theirs)| ours != theirs)
        .map(|((id, ours), theirs)| {
            let at = ours
                .iter()
                .zip(theirs)
                .take_while(|(ours, theirs)| ours == theirs)
                .count();
            let near = |facts: &[String]| {
                facts
                    .iter()
                    .skip(at.saturating_sub(1))
                    .take(3)
                    .cloned()
                    .collect::<Vec<_>>()
            };
            format!(
                "ID {id}, fact {at}:\n  ours   {:?}\n  theirs {:?}",
                near(ours),
                near(theirs)
            )
        })
}

#[test]
fn every_snapshot_gives_the_ranges_and_events_of_the_reference() {
    if !have(&["trc_pkt_lister"]) {
        return;
    }
    let mut failures = Vec::new();
    for folder in snapshots() {
        let mut stored = listing::parse(&stored_listing(&folder));
        for (buffer, captures) in by_buffer(&folder) {
            let theirs = stored.remove(&buffer).or_else(|| {
                listing::parse(&installed_listing(&folder, &buffer, &["-decode_only"]))
                    .remove(&buffer)
            });
            let ours = captures
                .iter()
                .map(|capture| (capture.config.trace_id(), facts_of(&capture.decode())));
            let ours: Facts = ours.filter(|(_, facts)| !facts.is_empty()).collect();
            let difference = first_difference(&ours, &theirs.unwrap());
            failures
                .extend(difference.map(|text| format!("{} {buffer}: {text}", folder.display())));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

/// The bytes of each packet, as a listing shows them.
fn listed_packets(listing: &str, id: Option<u8>, with_skipped: bool) -> Vec<String> {
    let lines = listing
        .split("Idx:")
        .filter(|line| with_skipped || !line.contains("NOTSYNC"));
    let lines = lines.filter(|line| id.is_none_or(|id| line.contains(&format!("; ID:{id:x}; ["))));
    let bytes = |line: &str| Some(line.split_once("];\t")?.0.split_once('[')?.1.to_owned());
    lines.filter_map(bytes).collect()
}

#[test]
fn every_snapshot_gives_the_packets_of_the_reference() {
    if !have(&["trc_pkt_lister"]) {
        return;
    }
    let mut failures = Vec::new();
    for folder in snapshots() {
        let stored = stored_listing(&folder);
        for (buffer, captures) in by_buffer(&folder) {
            let stored = stored
                .split("\nUsing ")
                .find(|part| part.starts_with(&format!("{buffer} ")));
            let listing =
                stored.map_or_else(|| installed_listing(&folder, &buffer, &[]), str::to_owned);
            for capture in &captures {
                let with_skipped = counts_skipped_bytes_alike(&capture.config);
                let mut ours: Vec<String> = Vec::new();
                let mut keep = |packet: corescope_trace::Packet| {
                    if with_skipped || !packet.is_skipped() {
                        ours.push(
                            packet
                                .bytes()
                                .iter()
                                .map(|byte| format!("{byte:#04x} "))
                                .collect(),
                        );
                    }
                };
                let mut packets = Packets::new(&capture.config);
                packets.feed(&capture.bytes, &mut keep);
                packets.finish(&mut keep);
                let id = (captures.len() > 1).then(|| capture.config.trace_id());
                let theirs = listed_packets(&listing, id, with_skipped);
                let labelled = |packets| Facts::from([(capture.config.trace_id(), packets)]);
                let difference = first_difference(&labelled(ours), &labelled(theirs));
                failures.extend(
                    difference.map(|text| format!("{} {buffer}: {text}", folder.display())),
                );
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn results_do_not_depend_on_how_real_trace_is_cut() {
    for capture in snapshots().iter().flat_map(|folder| captures(folder)) {
        let whole = capture.decode();
        for size in [1, 7, 4096] {
            let cut = decode_in_pieces(
                &capture.config,
                capture.memory.clone(),
                &capture.bytes,
                size,
            );
            assert!(cut == whole, "{} in pieces of {size}", capture.buffer);
        }
    }
}
