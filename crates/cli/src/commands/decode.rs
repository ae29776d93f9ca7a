//! `corescope decode`

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use corescope_profile::Error::Output;
use corescope_trace::Code;
use corescope_trace::parallel::Intake;
use corescope_trace::snapshot::Snapshot;
use corescope_view::decode::Trace;

use crate::args::input::workers;
use crate::print;

#[derive(clap::Args)]
pub struct Args {
    /// The folder of an Arm trace snapshot
    path: PathBuf,
    /// Count the bytes, packets, ranges, instructions and gaps of each source [default]
    #[arg(long, group = "output")]
    summary: bool,
    /// Print BUFFER ID START END INSTRUCTIONS for each executed range, and events after a #
    #[arg(long, group = "output")]
    ranges: bool,
    /// Print BUFFER ID OFFSET BYTES DESCRIPTION for each packet
    #[arg(long, group = "output")]
    packets: bool,
    /// Print the summary as one JSON object
    #[arg(long, conflicts_with_all = ["ranges", "packets"])]
    json: bool,
    /// How many workers decode it [default: one for each CPU, up to 8]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let snapshot = Snapshot::open(snapshot_folder(&args.path))?;
    let trace = Trace::of_snapshot(&snapshot, workers(args.threads));
    show(&args, &trace, |intake| {
        Ok([snapshot.warnings.clone(), snapshot.read(intake)?].concat())
    })?;
    Ok(ExitCode::SUCCESS)
}

/// A snapshot may also be named by its index file.
fn snapshot_folder(path: &Path) -> &Path {
    let is_index = path
        .file_name()
        .is_some_and(|name| name.eq_ignore_ascii_case("snapshot.ini"));
    path.parent().filter(|_| is_index).unwrap_or(path)
}

/// `read` supplies the bytes of the trace's sources, and returns warnings.
fn show<C: Code + Clone + Sync>(
    args: &Args,
    trace: &Trace<C>,
    read: impl FnOnce(&mut dyn Intake) -> anyhow::Result<Vec<String>>,
) -> anyhow::Result<()> {
    if args.ranges || args.packets {
        let out = &mut print::raw_stdout()?;
        let warnings = match args.ranges {
            true => trace.write_ranges(out, read),
            false => trace.write_packets(out, read),
        };
        print::warnings(&warnings.map_err(Output)??);
        return Ok(());
    }
    let (summary, warnings) = trace.summarize(read);
    let mut warnings = warnings?;
    if summary.is_empty() {
        warnings.push("no source has any trace".into());
    }
    print::warnings(&warnings);
    if args.json {
        let mut json = summary.to_json();
        json["warnings"] = warnings.into();
        return print::json(&json);
    }
    print::result(|out| summary.write(out))
}
