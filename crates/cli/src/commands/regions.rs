//! `corescope regions`

use std::process::ExitCode;

use anyhow::Context;
use corescope_profile::Regions;
use corescope_view::RegionTable;

use crate::args::input::InputArgs;
use crate::print;

#[derive(clap::Args)]
pub struct Args {
    /// The recording or archive; - is standard input
    #[arg(short, long, value_name = "FILE", default_value = "perf.data")]
    input: std::path::PathBuf,
    /// Read a file that another user owns
    #[arg(short, long)]
    force: bool,
    /// Give each thread rows of its own
    #[arg(long)]
    per_thread: bool,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let input = InputArgs::plain(&args.input, args.force);
    let (recording, records) = input.open()?;
    recording.expect_regions()?;
    let (regions, warnings) =
        Regions::read(&recording, records).with_context(|| input.failure())?;
    print::warnings(&warnings);
    if regions.instances.is_empty() {
        print::note(
            "the command marked no regions; it does that with corescope::region in Rust, or corescope_region_begin in C",
        );
    }
    let table = RegionTable::new(&regions, &recording.names, args.per_thread);
    match args.json {
        true => {
            let mut json = table.to_json();
            json["warnings"] = warnings.into();
            print::json(&json)?;
        }
        false => print::result(|out| table.write(out))?,
    }
    Ok(ExitCode::SUCCESS)
}
