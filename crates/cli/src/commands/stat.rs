//! `corescope stat`

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::builder::NonEmptyStringValueParser;
use clap::{ArgAction, value_parser};
use corescope_stat::{Breakdown, Format, Output, Request, Session, Wanted};
use corescope_workload::Exit;

use super::record::exit_status;
use crate::args::catalog::EventDirArgs;
use crate::args::output::protect_recordings;
use crate::args::target::TargetArgs;

#[derive(clap::Args)]
pub struct Args {
    /// Events to count, in perf's syntax
    #[arg(short, long, value_name = "EVENT,...")]
    event: Vec<String>,
    /// Metrics to compute, such as IPC or TopdownL1; 'corescope list metric' shows them
    #[arg(short = 'M', long, value_name = "METRIC,...")]
    metrics: Vec<String>,
    #[command(flatten)]
    names: EventDirArgs,
    /// Add cache events; up to three times for more
    #[arg(short, long, action = ArgAction::Count)]
    detailed: u8,
    /// Leave out the threads and processes that the target starts
    #[arg(short = 'i', long)]
    no_inherit: bool,
    /// Count only in this cgroup, or in one for each event
    #[arg(short = 'G', long, value_name = "NAME,...", value_delimiter = ',')]
    cgroup: Vec<String>,
    /// Show each CPU
    #[arg(short = 'A', long)]
    no_aggr: bool,
    /// Show each thread
    #[arg(long, conflicts_with = "no_aggr")]
    per_thread: bool,
    /// Show each last-level cache, for llc_occupancy and the mbm events
    #[arg(long)]
    per_domain: bool,
    /// Add up each event over the core types of a hybrid CPU
    #[arg(long)]
    hybrid_merge: bool,
    /// Print the counts of every so many milliseconds
    #[arg(short = 'I', long, value_name = "MS", value_parser = value_parser!(u32).range(1..))]
    interval_print: Option<u32>,
    /// Run the command this many times, and print means with their standard errors
    #[arg(short, long, value_name = "N", value_parser = value_parser!(u32).range(1..), conflicts_with = "interval_print")]
    repeat: Option<u32>,
    /// Start counting after this many milliseconds
    #[arg(short = 'D', long, value_name = "MS", allow_negative_numbers = true)]
    delay: Option<u32>,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    target: TargetArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
struct OutputArgs {
    /// Print fields with this separator
    #[arg(short = 'x', long, value_name = "SEP", value_parser = NonEmptyStringValueParser::new())]
    field_separator: Option<String>,
    /// Print a JSON object for each count
    #[arg(short, long, alias = "json-output", conflicts_with = "field_separator")]
    json: bool,
    /// Write to this file, not to standard error
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Add to the file
    #[arg(long, requires = "output")]
    append: bool,
    /// Group digits in thousands; the default in any locale but C
    #[arg(short = 'B', long, conflicts_with_all = ["field_separator", "json"])]
    big_num: bool,
    /// Do not group digits
    #[arg(long, overrides_with = "big_num")]
    no_big_num: bool,
}

impl OutputArgs {
    fn open(&self) -> anyhow::Result<Output> {
        let format = match &self.field_separator {
            Some(separator) => Format::Csv {
                separator: separator.replace("\\t", "\t"),
            },
            None if self.json => Format::Json,
            None if self.big_num || self.no_big_num => Format::Text {
                group_digits: self.big_num,
            },
            None => Format::text(),
        };
        match self.output.as_ref().filter(|path| path.as_os_str() != "-") {
            Some(path) => {
                protect_recordings(path)?;
                Ok(Output::file(format, path, self.append)?)
            }
            None => Ok(Output::stderr(format)),
        }
    }
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (target, command) = args.target.resolve()?;
    let wanted = Wanted {
        events: &args.event,
        metrics: &args.metrics,
        detail: args.detailed.into(),
    };
    let mut request = Request::new(args.names.catalog()?, target, wanted)?;
    request.inherit = !args.no_inherit;
    request.merges_core_types = args.hybrid_merge;
    request.confine(&args.cgroup)?;
    request.break_down(match (args.no_aggr, args.per_thread) {
        (true, _) => Breakdown::PerCpu,
        (_, true) => Breakdown::PerThread,
        _ => Breakdown::Total,
    })?;
    if args.per_domain {
        request.split_domains()?;
    }
    let milliseconds = |count: u32| Duration::from_millis(count.into());
    let session = Session {
        request,
        command,
        delay: milliseconds(args.delay.unwrap_or(0)),
        interval: args.interval_print.map(milliseconds),
        runs: args.repeat.unwrap_or(1),
    };
    let exit = session.run(&mut args.output.open()?)?;
    // CSV and JSON share standard error, where the exit status has to say it alone.
    let is_for_people = !args.output.json && args.output.field_separator.is_none();
    Ok(exit_status(exit.map(|exit| Exit {
        signal: exit.signal.filter(|_| is_for_people),
        ..exit
    })))
}
