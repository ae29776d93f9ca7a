//! The `corescope` command: parse options, call a crate, print.

mod args;
mod commands;
mod print;
mod progress;

use std::process::ExitCode;

use clap::Parser;

/// Hardware performance monitoring for Linux.
#[derive(Parser)]
#[command(name = "corescope", version, args_override_self = true)]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
}

fn main() -> ExitCode {
    let words = commands::respell_snapshot(std::env::args_os().collect());
    let result = commands::dispatch(Cli::parse_from(words).command);
    progress::stop();
    result.unwrap_or_else(|error| {
        if print::is_closed_pipe(&error) {
            return ExitCode::SUCCESS;
        }
        print::note(&format!("{error:#}"));
        let launch = error.chain().find_map(|cause| match cause.downcast_ref() {
            Some(corescope_record::Error::Workload(error)) => Some(error),
            _ => cause.downcast_ref(),
        });
        ExitCode::from(launch.map_or(1, corescope_workload::Error::exit_code))
    })
}
