//! Intel PT: packets and flow against libipt, and samples against perf.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::Path;

use anyhow::{Context, ensure};
use corescope_testkit::pt::{self, Build, Kernel, Libipt, Settings, Walk};
use corescope_testkit::shared;
use corescope_testkit::traced::Rings;
use corescope_trace::{Config, Packets, PtSettings, PtType};

use crate::measure::{Job, Lab};
use crate::trace::{INJECT, same_samples};

/// The first argument with which this program only runs [`tally`].
pub const TALLY: &str = "--tally-packets";
/// About a million instructions, which no branch predictor learns by heart.
const ROUNDS: u32 = 12;
const REAL_BUFFER: std::ops::Range<usize> = 0x77b8..0x77b8 + 137_728;

/// Prints what the peer's mode of this name does.
pub fn tally(path: &Path) -> anyhow::Result<()> {
    let mut reader = BufReader::with_capacity(64 << 10, File::open(path)?);
    let (mut packets, mut count, mut sum) = (
        Packets::new(&Config::Pt(PtSettings::default())),
        0_u64,
        0_u64,
    );
    while !reader.fill_buf()?.is_empty() {
        packets.feed(reader.buffer(), |packet| {
            use PtType::*;
            count += 1;
            if let Some(packet) = packet.of_pt() {
                let is_summed = matches!(packet.kind, Tip | TipPge | TipPgd | Fup | Mtc);
                sum = sum.wrapping_add(packet.payload * u64::from(is_summed));
            }
        });
        reader.consume(reader.buffer().len());
    }
    println!("{count} {sum}");
    Ok(())
}

fn same_text(peer: &Path, ours: &Path) -> anyhow::Result<String> {
    let text = fs::read_to_string(ours)?;
    ensure!(text == fs::read_to_string(peer)?, "the answers differ");
    Ok(text.split_whitespace().collect::<Vec<_>>().join(" "))
}

pub fn compare(lab: &Lab) -> anyhow::Result<()> {
    let folder = lab.path("pt");
    fs::create_dir_all(&folder)?;
    let libipt = Libipt::new(&folder)
        .context("libipt is missing")?
        .program
        .display()
        .to_string();
    let real = shared("corpus/intel-pt/quipper-intel_pt-4.14.data")
        .context("the public trace is missing")?;
    fs::write(
        lab.path("real.pt"),
        fs::read(real)?[REAL_BUFFER].repeat(500),
    )?;
    let this = std::env::current_exe()?.display().to_string();
    let (peer, ours) = (
        Job::new(&libipt, "tally real.pt"),
        Job::new(&this, &format!("{TALLY} real.pt")),
    );
    lab.compare("PT packets, 69 MB", &peer, &ours, same_text)?;

    let kernel = Kernel::new(&folder);
    let walk = Walk::of_winding(&folder, Build::Static, ROUNDS)
        .context("the program cannot be stepped")?;
    let walk = kernel.serve(&walk, 1_000_003);
    let code = format!("--protocol pt --image {}", walk.mappings[0].path.display());
    let decode = |file: &str, threads: u32| {
        Job::ours(&format!(
            "decode {file} {code} --summary --threads {threads}"
        ))
    };
    let variants = [
        ("perf's settings", Settings::default()),
        (
            "noretcomp",
            Settings {
                compresses_returns: false,
                ..Settings::default()
            },
        ),
        (
            "cyc",
            Settings {
                counts_cycles: true,
                ..Settings::default()
            },
        ),
    ];
    for (name, settings) in variants {
        let stream = pt::trace(&walk, &settings);
        let (copies, mappings) = (200, Libipt::arguments(&walk.mappings).join(" "));
        fs::write(lab.path("made.pt"), stream.bytes.repeat(copies))?;
        let (instructions, megabytes) = (
            copies * stream.path.len(),
            copies * stream.bytes.len() / 1_000_000,
        );
        let is_whole = |peer: &Path, ours: &Path| {
            let tells_all = |path| {
                anyhow::Ok(
                    fs::read_to_string(path)?
                        .split_whitespace()
                        .any(|it| it == instructions.to_string()),
                )
            };
            ensure!(
                tells_all(peer)? && tells_all(ours)?,
                "instructions are missing"
            );
            Ok(format!("{instructions} instructions"))
        };
        let peer = Job::new(&libipt, &format!("blocks made.pt {mappings}"));
        lab.compare(
            &format!("PT flow, {name}, {megabytes} MB"),
            &peer,
            &decode("made.pt", 1),
            is_whole,
        )?;
    }

    let stream = pt::trace(&walk, &Settings::default());
    fs::write(lab.path("made.pt"), stream.bytes.repeat(1000))?;
    let is_same = |one: &Path, two: &Path| same_text(one, two).map(|_| "the summary".into());
    lab.compare(
        "PT flow, two threads against one",
        &decode("made.pt", 1),
        &decode("made.pt", 2),
        is_same,
    )?;

    let mut long = walk.clone();
    long.moves = walk.moves.repeat(60);
    let stream = pt::trace(&long, &Settings::default());
    let setup = pt::setup(Rings::PerCpu, &Settings::default(), false);
    let input = pt::record(&folder, setup, &kernel, &[walk], &stream, usize::MAX).data;
    let inject = format!("inject -i {} {INJECT} -o -", input.display());
    let ours = |threads: u32| Job::ours(&format!("{inject} --symfs pt/symfs --threads {threads}"));
    let name = format!("PT inject {INJECT}, {} instructions", stream.path.len());
    lab.compare(&name, &Job::new("perf", &inject), &ours(1), |_, _| {
        same_samples(lab)
    })?;
    lab.compare(
        "PT inject, two threads against one",
        &ours(1),
        &ours(2),
        |_, _| same_samples(lab),
    )
}
