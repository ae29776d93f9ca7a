//! `corescope cache`

use std::ffi::OsString;
use std::io::{IsTerminal, stdout};
use std::process::ExitCode;
use std::time::Duration;

use clap::value_parser;
use corescope_cache::{Choice, Layout, Session};
use corescope_tui::{Tty, is_ours_to_draw_on};
use corescope_workload::{Launch, Selection, Target};

use super::record::exit_status;
use crate::print;

#[derive(clap::Args)]
pub struct Args {
    /// Running processes, a row for each [default: the machine and its busiest processes]
    #[arg(short, long, value_name = "PID,...", value_delimiter = ',')]
    pid: Vec<u32>,
    /// Running threads
    #[arg(short, long, value_name = "TID,...", value_delimiter = ',')]
    tid: Vec<u32>,
    /// Cgroups, with those below them
    #[arg(short = 'G', long, value_name = "NAME,...", value_delimiter = ',')]
    cgroup: Vec<String>,
    /// CPUs, such as 0,2-3
    #[arg(short = 'C', long, value_name = "CPUS")]
    cpu: Option<String>,
    /// The whole machine, which takes no RMID and no privilege
    #[arg(short, long)]
    all_cpus: bool,
    /// How many of the busiest processes to watch [default: the free RMIDs but one, up to 20]
    #[arg(long, value_name = "N", conflicts_with_all = ["pid", "tid", "cgroup", "cpu", "all_cpus", "command"])]
    top: Option<usize>,
    /// A row, and an RMID, for each thread of -p or of the command
    #[arg(long)]
    per_thread: bool,
    /// A row for each last-level cache
    #[arg(long)]
    per_domain: bool,
    /// The milliseconds between readings
    #[arg(short = 'I', long, value_name = "MS", default_value_t = 1000, value_parser = value_parser!(u32).range(1..))]
    interval_print: u32,
    /// Stop after so many readings
    #[arg(short = 'n', long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    interval_count: Option<u64>,
    /// Print one table after another
    #[arg(long, group = "layout")]
    stdio: bool,
    /// Print CSV; the default when piped
    #[arg(long, group = "layout")]
    csv: bool,
    /// Print a JSON object for each row
    #[arg(short, long, group = "layout")]
    json: bool,
    /// The command to watch; beside another target it only sets the duration
    #[arg(trailing_var_arg = true)]
    command: Vec<OsString>,
}

impl Args {
    fn choice(&self) -> anyhow::Result<Choice> {
        let mut choice = Choice {
            cgroups: self.cgroup.clone(),
            machine: self.all_cpus,
            per_thread: self.per_thread,
            top: self.top,
            ..Choice::default()
        };
        let tasks = Selection {
            pids: self.pid.clone(),
            tids: self.tid.clone(),
            ..Selection::default()
        };
        if let Target::Tasks { pids, tids } = Target::resolve(&tasks, true)? {
            (choice.pids, choice.tids) = (pids, tids);
        }
        let cpus = Selection {
            cpu_list: self.cpu.clone(),
            ..Selection::default()
        };
        if let Target::Cpus(cpus) = Target::resolve(&cpus, true)? {
            choice.cpus = cpus;
        }
        anyhow::ensure!(
            !self.per_thread
                || !self.pid.is_empty()
                || !self.command.is_empty() && choice.is_empty(),
            "--per-thread shows the threads of -p or of a command; give one of the two"
        );
        Ok(choice)
    }

    /// A command needs the screen for its own output.
    fn layout(&self) -> Layout {
        let may_draw = !self.stdio && self.command.is_empty() && is_ours_to_draw_on(stdout());
        match (
            self.json,
            self.csv || !self.stdio && !stdout().is_terminal(),
        ) {
            (true, _) => Layout::Json,
            (_, true) => Layout::Csv,
            _ => Tty::open()
                .ok()
                .filter(|_| may_draw)
                .map_or(Layout::Tables, Layout::Live),
        }
    }
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let layout = args.layout();
    let is_for_programs = matches!(layout, Layout::Csv | Layout::Json);
    let launch = (!args.command.is_empty()).then(|| Launch::new(&args.command));
    let session = Session {
        choice: args.choice()?,
        command: launch
            .transpose()?
            .map(|it| it.stdout_to_stderr(is_for_programs)),
        interval: Duration::from_millis(args.interval_print.into()),
        count: args.interval_count,
        per_domain: args.per_domain,
    };
    Ok(exit_status(session.run(layout, print::note)?))
}
