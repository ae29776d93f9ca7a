//! Running commands, and their wall time and peak memory.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, ensure};

const MOST_ROUNDS: usize = 7;
/// No further round starts after this many seconds.
const BUDGET: f64 = 25.0;

/// A program, then its arguments.
pub struct Job(pub Vec<String>);

impl Job {
    /// `arguments` are separated by single spaces.
    pub fn new(program: &str, arguments: &str) -> Self {
        Self(
            [program]
                .into_iter()
                .chain(arguments.split(' '))
                .map(str::to_owned)
                .collect(),
        )
    }

    pub fn ours(arguments: &str) -> Self {
        Self::new(env!("CARGO_BIN_EXE_corescope"), arguments)
    }
}

/// The folder in which everything runs.
pub struct Lab(PathBuf);

impl Lab {
    pub fn new(folder: PathBuf) -> anyhow::Result<Self> {
        fs::create_dir_all(&folder)?;
        Ok(Self(folder.canonicalize()?))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    /// Gives the wall time in seconds. Each run has an empty home, and so no cache of any tool's.
    pub fn run(&self, job: &Job, output: Option<&str>) -> anyhow::Result<f64> {
        let home = tempfile::tempdir_in(&self.0)?;
        let stdout = output
            .map(|name| File::create(self.path(name)))
            .transpose()?
            .map_or_else(Stdio::null, Stdio::from);
        let mut command = Command::new(&job.0[0]);
        command
            .args(&job.0[1..])
            .current_dir(&self.0)
            .env("HOME", home.path());
        command
            .env_remove("XDG_CACHE_HOME")
            .env_remove("CORESCOPE_CACHE_DIR")
            .env_remove("PERF_BUILDID_DIR");
        command
            .stdin(Stdio::null())
            .stdout(stdout)
            .stderr(File::create(self.path("stderr"))?);
        let start = Instant::now();
        let status = command
            .status()
            .with_context(|| format!("cannot run {}", job.0[0]))?;
        let elapsed = start.elapsed();
        ensure!(
            status.success(),
            "{:?} failed: {}",
            job.0,
            fs::read_to_string(self.path("stderr"))?
        );
        Ok(elapsed.as_secs_f64())
    }

    /// In megabytes.
    pub fn peak(&self, job: &Job, output: &str) -> anyhow::Result<f64> {
        let mut measured = Job::new("time", "-f %M -o peak");
        measured.0.extend(job.0.iter().cloned());
        self.run(&measured, Some(output))?;
        Ok(fs::read_to_string(self.path("peak"))?
            .trim()
            .parse::<f64>()?
            * 1024.0
            / 1e6)
    }

    /// The medians of runs that take turns.
    pub fn times(&self, first: &Job, second: &Job) -> anyhow::Result<(f64, f64)> {
        let (start, mut times) = (Instant::now(), [Vec::new(), Vec::new()]);
        while times[0].len() < MOST_ROUNDS && start.elapsed().as_secs_f64() < BUDGET {
            times[0].push(self.run(first, None)?);
            times[1].push(self.run(second, None)?);
        }
        let [first, second] = times.map(|mut times| {
            times.sort_by(f64::total_cmp);
            times[times.len() / 2]
        });
        Ok((first, second))
    }

    /// Prints a row of the table. `agree` gets the peer's output and ours, and fails if they differ.
    pub fn compare(
        &self,
        name: &str,
        peer: &Job,
        ours: &Job,
        agree: impl Fn(&Path, &Path) -> anyhow::Result<String>,
    ) -> anyhow::Result<()> {
        let (peer_peak, our_peak) = (self.peak(peer, "peer.out")?, self.peak(ours, "ours.out")?);
        let answer = agree(&self.path("peer.out"), &self.path("ours.out"))
            .with_context(|| format!("{name}: the answers differ"))?;
        let (peer_time, our_time) = self.times(peer, ours)?;
        let program = peer.0[0].rsplit('/').next().unwrap_or_default();
        let ratio = peer_time / our_time;
        println!(
            "| {name} | {program} | {peer_time:.3} s | {our_time:.3} s | {ratio:.2} | {peer_peak:.0} MB | {our_peak:.0} MB | {answer} |"
        );
        Ok(())
    }
}
