//! Real captures and those of Arm's models, against OpenCSD.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::read_to_string;
use std::path::{Path, PathBuf};

use corescope_testkit::{have, shared};
use flate2::read::GzDecoder;

use crate::capture::{Capture, captures};
use crate::exercise::in_threads;
use crate::listing::{self, facts_of, installed_listing, packets_of, part_about};
use crate::recorder::{decode_in_pieces, gaps, ranges};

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

fn first_difference(ours: &[String], theirs: &[String]) -> Option<String> {
    let at = ours
        .iter()
        .zip(theirs)
        .take_while(|(ours, theirs)| ours == theirs)
        .count();
    let near = |all: &[String]| {
        all.iter()
            .skip(at.saturating_sub(1))
            .take(3)
            .cloned()
            .collect::<Vec<_>>()
    };
    (ours != theirs).then(|| {
        format!(
            "at {at}:\n  ours   {:?}\n  theirs {:?}",
            near(ours),
            near(theirs)
        )
    })
}

#[test]
fn every_snapshot_gives_the_packets_ranges_and_events_of_the_reference() {
    let folders = snapshots();
    if folders.is_empty() || !have(&["trc_pkt_lister"]) {
        return;
    }
    let (mut failures, mut compared) = (Vec::new(), 0);
    for folder in folders {
        let stored = stored_listing(&folder);
        for (buffer, captures) in by_buffer(&folder) {
            let stored = part_about(&stored, &buffer);
            // Debian's OpenCSD does not know these branches.
            let has_oracle = stored.is_some() || !folder.ends_with("feat_cmpbr");
            let listing = stored.map_or_else(|| installed_listing(&folder, &buffer), str::to_owned);
            let only_id = (captures.len() == 1).then(|| captures[0].config.trace_id());
            let mut by_id = listing::parse(&listing, only_id);
            for capture in captures {
                let (id, items) = (capture.config.trace_id(), capture.decode());
                let theirs = by_id.remove(&id).unwrap_or_default();
                let mut differences = vec![first_difference(
                    &packets_of(&capture.config, &capture.bytes),
                    &theirs.packets,
                )];
                if has_oracle {
                    differences.push(first_difference(&facts_of(&items), &theirs.facts));
                    compared += ranges(&items).len();
                } else {
                    assert_eq!(gaps(&items), []);
                }
                let name = folder.file_name().unwrap().display();
                failures.extend(
                    differences
                        .iter()
                        .flatten()
                        .map(|text| format!("{name} {buffer} {id} {text}")),
                );
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    assert!(compared > 1_800_000, "only {compared} ranges");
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

#[test]
fn results_do_not_depend_on_the_threads() {
    for folder in snapshots() {
        let captures = captures(&folder);
        let sources: Vec<_> = captures
            .iter()
            .map(|it| (it.config, it.memory.clone(), &it.bytes[..]))
            .collect();
        let alone = in_threads(&sources, 1, 5000);
        for (index, capture) in captures.iter().enumerate() {
            let items = alone
                .iter()
                .filter(|chunk| chunk.0 == index)
                .flat_map(|chunk| &chunk.1);
            assert!(items.eq(&capture.decode()), "{}", folder.display());
        }
        for threads in [2, 5] {
            assert!(
                in_threads(&sources, threads, 5000) == alone,
                "{}",
                folder.display()
            );
        }
    }
}
