//! Whether a peer and corescope gave the same answer. Each says what it compared.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::Path;

use anyhow::{Context, ensure};

use crate::recordings::REFERENCE_PERIOD;

/// The event count, and each function's own share in hundredths of a percent.
fn read_report(path: &Path) -> anyhow::Result<(String, BTreeMap<String, f64>)> {
    let (mut total, mut shares) = (String::new(), BTreeMap::new());
    for line in BufReader::new(File::open(path)?).lines() {
        let line = line?;
        if line.starts_with("# Event count") {
            total = line;
        } else if let Some((columns, symbol)) =
            line.split_once(" [.] ").or(line.split_once(" [k] "))
            && let Some(share) = columns
                .split_whitespace()
                .rev()
                .find_map(|word| word.strip_suffix('%')?.parse::<f64>().ok())
        {
            *shares.entry(symbol.trim().to_owned()).or_default() += share;
        }
    }
    Ok((total, shares))
}

pub fn self_shares(peer: &Path, ours: &Path) -> anyhow::Result<String> {
    let ((peer_total, peer), (our_total, ours)) = (read_report(peer)?, read_report(ours)?);
    ensure!(
        !peer_total.is_empty() && peer_total == our_total,
        "{peer_total} against {our_total}"
    );
    // perf 6.1 leaves Rust's newer names mangled, and some addresses without a name.
    let named = peer.iter().filter(|(name, share)| {
        **share > 0.0 && !name.starts_with("_R") && !name.starts_with("0x")
    });
    let (mut count, mut covered) = (0, 0.0);
    for (name, share) in named {
        let own = ours
            .get(name)
            .with_context(|| format!("we have no {name}"))?;
        ensure!(
            (own - share).abs() < 0.005,
            "{name} has {share}% against {own}%"
        );
        (count, covered) = (count + 1, covered + share);
    }
    ensure!(
        covered > 90.0,
        "only {covered}% of samples could be compared"
    );
    Ok(format!("self shares of {count} functions"))
}

pub fn lines(peer: &Path, ours: &Path) -> anyhow::Result<String> {
    let lines = |path| anyhow::Ok(BufReader::new(File::open(path)?).lines());
    let (mut ours, mut count) = (lines(ours)?, 0);
    for line in lines(peer)? {
        let (line, own) = (line?, ours.next().context("ours ends early")??);
        // We name a few PLT entries that perf does not.
        let known = line.split(" [unknown] ").next().unwrap_or_default();
        ensure!(own.starts_with(known), "\n{line}\n{own}");
        count += 1;
    }
    ensure!(ours.next().is_none(), "ours is longer");
    Ok(format!("{count} lines"))
}

pub fn sample_totals(samply: &Path, folded: &Path) -> anyhow::Result<String> {
    let profile: serde_json::Value = serde_json::from_slice(&fs::read(samply)?)?;
    let threads = profile["threads"]
        .as_array()
        .context("samply's profile has no threads")?;
    let theirs: u64 = threads
        .iter()
        .filter_map(|thread| thread["samples"]["length"].as_u64())
        .sum();
    let weight = |line: &str| line.rsplit_once(' ')?.1.parse::<u64>().ok();
    let ours = fs::read_to_string(folded)?
        .lines()
        .filter_map(weight)
        .sum::<u64>()
        / REFERENCE_PERIOD;
    ensure!(theirs == ours, "{theirs} samples against {ours}");
    Ok(format!("{ours} samples"))
}
