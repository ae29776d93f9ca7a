//! The recordings that are analysed. perf makes each once.

use std::fs;

use anyhow::Context;

use crate::measure::{Job, Lab};

pub const SEARCH: &str = r"rg -j1 -n \b\w+\s+\w+\b /usr/include";
pub const REFERENCE_PERIOD: u64 = 200_000;

const PARSE: &str = "
import argparse, ast, inspect, sys, time
source, end = inspect.getsource(argparse), time.process_time() + int(sys.argv[1])
while time.process_time() < end:
    compile(ast.parse(source), 'argparse', 'exec')
";

/// The file of `reference` or `flat`, or of either with `-tenfold`.
pub fn get(lab: &Lab, name: &str) -> anyhow::Result<String> {
    let file = format!("{name}.data");
    if lab.path(&file).exists() {
        return Ok(file);
    }
    let scale = if name.ends_with("-tenfold") { 10 } else { 1 };
    let mut job = Job::new("perf", "record -N -e cpu-clock -o unfinished.data");
    let workload = if name.starts_with("reference") {
        let frequency = 1_000_000_000 / REFERENCE_PERIOD;
        job.0
            .extend(Job::new("-F", &format!("{frequency} --call-graph dwarf -m 1024 --")).0);
        let search: Vec<_> = SEARCH.split(' ').map(|word| format!("'{word}'")).collect();
        [
            "sh",
            "-c",
            &format!("for _ in $(seq $0); do {}; done", search.join(" ")),
            &(10 * scale).to_string(),
        ]
        .map(str::to_owned)
    } else {
        job.0.extend(Job::new("-c", "20000 -m 1024 --").0);
        ["python3.11-dbg", "-c", PARSE, &(30 * scale).to_string()].map(str::to_owned)
    };
    job.0.extend(workload);
    eprintln!("Recording {file}");
    lab.run(&job, None)?;
    fs::rename(lab.path("unfinished.data"), lab.path(&file))?;
    Ok(file)
}

/// As perf counts them.
pub fn samples(lab: &Lab, file: &str) -> anyhow::Result<u64> {
    lab.run(
        &Job::new("perf", &format!("report --stats -i {file}")),
        Some("stats.out"),
    )?;
    let stats = fs::read_to_string(lab.path("stats.out"))?;
    let counts = stats
        .split_once("TOTAL events:")
        .context("perf cannot read the file")?
        .1;
    let count = counts
        .split_once(" SAMPLE events:")
        .and_then(|(_, rest)| rest.split_whitespace().next());
    Ok(count.unwrap_or("0").parse()?)
}
