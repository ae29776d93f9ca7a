//! `corescope record`

use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;

use corescope_record::{
    Accesses, BranchFilter, Clock, Options, Recorder, Regions, Snapshots, Stacks, TraceOptions,
};
use corescope_workload::{Exit, survive_prompts};

use crate::args::is_same_file;
use crate::args::sampling::SamplingArgs;
use crate::args::target::TargetArgs;
use crate::print;

/// perf's.
const DEFAULT_FREQUENCY: u64 = 4000;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Access {
    #[value(alias = "loads")]
    Load,
    #[value(alias = "stores")]
    Store,
}

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    sampling: SamplingArgs,
    /// Record stacks, by DWARF
    #[arg(short = 'g')]
    stacks: bool,
    /// Store the copies of stacks, as perf does, and unwind them in reports
    #[arg(long)]
    keep_stacks: bool,
    /// Record the last taken branches with each sample
    #[arg(short, long)]
    branch_any: bool,
    /// Record only these branches: any_call, any_ret, call, ind_call, ind_jmp, cond; at the levels u, k, hv
    #[arg(
        short = 'j',
        long,
        value_name = "FILTER,...",
        conflicts_with = "branch_any"
    )]
    branch_filter: Option<BranchFilter>,
    /// Record each sample's data address and source
    #[arg(short, long)]
    data: bool,
    /// Record each sample's weight, such as a load's latency
    #[arg(short = 'W', long)]
    weight: bool,
    /// Sample loads and stores, or one of the two, with their addresses, sources and latencies
    #[arg(long, value_name = "ACCESS", num_args = 0..=1, require_equals = true, value_delimiter = ',', ignore_case = true)]
    mem: Option<Vec<Access>>,
    /// Leave out the loads that take fewer cycles [default: 30]
    #[arg(
        long,
        value_name = "CYCLES",
        requires = "mem",
        conflicts_with = "event"
    )]
    ldlat: Option<u32>,
    /// Record each sample's CPU
    #[arg(long)]
    sample_cpu: bool,
    /// Record when threads get and leave a CPU
    #[arg(long)]
    switch_events: bool,
    /// Record the regions that the command marks in its source
    #[arg(long)]
    regions: bool,
    /// Leave out the threads and processes that the target starts
    #[arg(short = 'i', long)]
    no_inherit: bool,
    /// The clock of all times; a jitdump file needs monotonic
    #[arg(short = 'k', long, value_name = "CLOCK")]
    clockid: Option<Clock>,
    /// Trace only here: filter|start|stop|tracestop START [/ SIZE] [@ FILE], by numbers or functions
    #[arg(long, value_name = "FILTER,...")]
    filter: Vec<String>,
    /// Keep only the latest trace: at each SIGUSR2 and, with e, at the end
    #[arg(short = 'S', long, value_name = "[e][SIZE]", num_args = 0..=1, require_equals = true, default_missing_value = "")]
    snapshot: Option<Snapshots>,
    /// Trace into a buffer for each thread instead of each CPU, without new threads
    #[arg(long)]
    per_thread: bool,
    /// Compress with zstd, at this level
    #[arg(
        short = 'z', long, value_name = "LEVEL", num_args = 0..=1, require_equals = true,
        default_missing_value = "1", value_parser = clap::value_parser!(u32).range(1..=22),
    )]
    compression_level: Option<u32>,
    /// Print only warnings and errors
    #[arg(short, long)]
    quiet: bool,
    #[command(flatten)]
    target: TargetArgs,
}

impl Args {
    fn accesses(&self) -> anyhow::Result<Option<Accesses>> {
        let Some(kinds) = &self.mem else {
            return Ok(None);
        };
        anyhow::ensure!(
            kinds.is_empty() || self.sampling.event.is_empty(),
            "-e already says what to sample; use plain --mem with it"
        );
        let wants = |kind| kinds.is_empty() || kinds.contains(&kind);
        anyhow::ensure!(
            self.ldlat.is_none() || wants(Access::Load),
            "--ldlat concerns loads; drop it, or use plain --mem"
        );
        Ok(Some(Accesses {
            loads: wants(Access::Load),
            stores: wants(Access::Store),
            least_latency: self.ldlat,
        }))
    }
}

/// Turns perf's `-Se` into `-S=e`. clap would take it for `-S -e`.
pub fn respell_snapshot(mut words: Vec<OsString>) -> Vec<OsString> {
    let value = |word: &OsString| {
        let value = word.to_str()?.strip_prefix("-S")?;
        (!value.is_empty() && value.parse::<Snapshots>().is_ok()).then(|| value.to_owned())
    };
    let is_ours = |before: &[OsString]| {
        let parser = <Args as clap::Args>::augment_args(clap::Command::new("record"))
            .args_override_self(true);
        let matches = parser.try_get_matches_from(&before[1..]);
        let args = matches.and_then(|it| <Args as clap::FromArgMatches>::from_arg_matches(&it));
        args.is_ok_and(|args| !args.target.has_command())
    };
    if words.get(1).is_some_and(|word| word == "record") {
        for at in 2..words.len() {
            if let Some(value) = value(&words[at]).filter(|_| is_ours(&words[..at])) {
                words[at] = format!("-S={value}").into();
            }
        }
    }
    words
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    survive_prompts();
    let (target, launch) = args.target.resolve()?;
    let options = Options {
        keep_stacks: args.keep_stacks,
        branches: (args.branch_filter).or(args.branch_any.then_some(BranchFilter::ANY)),
        accesses: args.accesses()?,
        data_addresses: args.data || args.mem.is_some(),
        weights: args.weight || args.mem.is_some(),
        sample_cpu: args.sample_cpu,
        switch_events: args.switch_events,
        inherit: !args.no_inherit,
        clock: args.clockid,
        compression: args.compression_level,
        trace: Some(TraceOptions {
            filters: args.filter.clone(),
            snapshots: args.snapshot,
            per_thread: args.per_thread,
        }),
        ..args.sampling.options(
            target,
            DEFAULT_FREQUENCY,
            if args.stacks {
                Stacks::DWARF
            } else {
                Stacks::NONE
            },
            if args.regions {
                Regions::On(Vec::new())
            } else {
                Regions::Off
            },
        )
    };
    let shares_stdout = options.output == *"-"
        || is_same_file(&options.output, "/dev/stdout")
            && !is_same_file(&options.output, "/dev/null");
    let launch = launch.map(|launch| launch.stdout_to_stderr(shares_stdout));
    let recorder = Recorder::open(
        &args.sampling.names.catalog()?,
        options.clone(),
        launch.as_ref(),
    )?;
    recorder.notes().iter().for_each(|note| print::note(note));
    let summary = recorder.record()?;
    print::warnings(&summary.warnings);
    print::warnings(&summary.recorded_warnings);
    if !args.quiet {
        let (megabytes, path) = (
            summary.bytes as f64 / f64::from(1 << 20),
            summary.path.display(),
        );
        let contents = match (summary.samples, summary.trace_bytes) {
            (samples, None) => format!("{samples} samples"),
            (0, Some(bytes)) => format!("{bytes} bytes of trace"),
            (samples, Some(bytes)) => format!("{samples} samples, {bytes} bytes of trace"),
        };
        let line = format!(
            "[ corescope record: Captured and wrote {megabytes:.3} MB {path} ({contents}) ]"
        );
        let _ = writeln!(std::io::stderr(), "{line}");
    }
    Ok(exit_status(summary.exit))
}

/// The command's own, with a note if a signal ended it.
pub fn exit_status(exit: Option<Exit>) -> ExitCode {
    if let Some(signal) = exit.and_then(|exit| exit.signal) {
        print::note(&format!("the command was ended by signal {signal}"));
    }
    ExitCode::from(exit.map_or(0, |exit| exit.code))
}
