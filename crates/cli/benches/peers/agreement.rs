//! Whether a peer and corescope gave the same answer. Each says what it compared.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::Path;

use anyhow::{Context, ensure};

use crate::recordings::REFERENCE_PERIOD;

/// The event count, and the own percentages in each function's rows.
fn read_report(path: &Path) -> anyhow::Result<(String, BTreeMap<String, Vec<f64>>)> {
    let (mut total, mut shares) = (String::new(), BTreeMap::<_, Vec<_>>::new());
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
            shares
                .entry(symbol.trim().to_owned())
                .or_default()
                .push(share);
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
    let named = peer.iter().filter(|(name, rows)| {
        rows.iter().any(|share| *share > 0.0) && !name.starts_with("_R") && !name.starts_with("0x")
    });
    let (mut count, mut covered) = (0, 0.0);
    for (name, rows) in named {
        let own = ours
            .get(name)
            .with_context(|| format!("we have no {name}"))?;
        let rounding = 0.005 * (rows.len() + own.len()) as f64;
        let (share, own): (f64, f64) = (rows.iter().sum(), own.iter().sum());
        ensure!(
            (own - share).abs() < rounding,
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
    lines_and_more(peer, ours, 0)
}

/// perf leaves out the last branch of a CoreSight trace.
pub fn traced_branches(peer: &Path, ours: &Path) -> anyhow::Result<String> {
    lines_and_more(peer, ours, 1)
}

fn lines_and_more(peer: &Path, ours: &Path, more: usize) -> anyhow::Result<String> {
    let lines = |path| anyhow::Ok(BufReader::new(File::open(path)?).lines());
    let (mut ours, mut count) = (lines(ours)?, 0);
    for line in lines(peer)? {
        let (line, own) = (line?, ours.next().context("ours ends early")??);
        // perf leaves some PLT entries unnamed, and takes others for the `_init` before them.
        let doubt = [" [unknown] ", " _init+", " @plt+"]
            .into_iter()
            .find_map(|name| line.find(name));
        let known = &line[..doubt.unwrap_or(line.len())];
        ensure!(own.starts_with(known), "\n{line}\n{own}");
        count += 1;
    }
    ensure!(ours.count() == more, "ours has another length");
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
