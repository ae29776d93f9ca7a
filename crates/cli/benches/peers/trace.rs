//! Samples from a real CoreSight trace, against perf with OpenCSD.

use std::fs;

use anyhow::{Context, ensure};
use corescope_testkit::traced::wrap_real_trace;

use crate::agreement;
use crate::measure::{Job, Lab};

pub const INJECT: &str = "--itrace=i1000il --strip";

/// Gives the folder of a recording with so many MiB of trace.
fn recording(lab: &Lab, mebibytes: usize) -> anyhow::Result<String> {
    let folder = lab.path(&format!("trace-{mebibytes}"));
    if !folder.join("perf.data").exists() {
        wrap_real_trace(&folder, mebibytes).context("the public trace is missing")?;
    }
    Ok(folder.display().to_string())
}

pub fn compare(lab: &Lab) -> anyhow::Result<()> {
    for mebibytes in [1, 16] {
        let folder = recording(lab, mebibytes)?;
        let input = format!("-i {folder}/perf.data");
        let with_code = format!("{input} --symfs {folder}/symfs");
        // To standard output, so that neither tool waits for a disk.
        let peer = Job::new(
            "perf",
            &format!("--buildid-dir {folder}/.debug inject {input} {INJECT} -o -"),
        );
        let ours = Job::ours(&format!("inject {with_code} {INJECT} --threads 1 -o -"));
        lab.compare(
            &format!("inject {INJECT}, {mebibytes} MiB"),
            &peer,
            &ours,
            |_, _| same_samples(lab),
        )?;
        if mebibytes == 1 {
            let arguments = format!("script {with_code} --itrace=b");
            let (peer, ours) = (Job::new("perf", &arguments), Job::ours(&arguments));
            lab.compare(
                "script --itrace=b, 1 MiB",
                &peer,
                &ours,
                agreement::traced_branches,
            )?;
        }
    }
    for mebibytes in [16, 1024] {
        let folder = recording(lab, mebibytes)?;
        let job = Job::ours(&format!(
            "report --stdio -i {folder}/perf.data --symfs {folder}/symfs --itrace=i1000"
        ));
        println!(
            "- report --itrace=i1000, {mebibytes} MiB: {:.0} MB",
            lab.peak(&job, "ours.out")?
        );
    }
    Ok(())
}

pub fn same_samples(lab: &Lab) -> anyhow::Result<String> {
    let read = |file: &str| {
        lab.run(
            &Job::new("perf", &format!("script -i {file} -F period,ip,brstack")),
            Some("samples"),
        )?;
        // perf repeats the last sample of a buffer, with the period 0.
        let text = fs::read_to_string(lab.path("samples"))?;
        let lines = text
            .lines()
            .filter(|line| !line.trim_start().starts_with("0 "));
        anyhow::Ok(
            lines
                .map(|line| line.replace("/P/", "/-/"))
                .collect::<Vec<_>>(),
        )
    };
    let (theirs, ours) = (read("peer.out")?, read("ours.out")?);
    ensure!(
        !ours.is_empty() && ours == theirs,
        "perf reads other samples from ours"
    );
    Ok(format!("{} samples", ours.len()))
}
