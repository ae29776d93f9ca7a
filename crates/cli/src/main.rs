//! The `corescope` command: parse options, call a crate, print.

mod args;
mod commands;
mod print;
mod progress;

use std::process::ExitCode;

use clap::parser::ValueSource;
use clap::{CommandFactory, FromArgMatches, Parser};

/// The status of a command that SIGINT ended.
const INTERRUPTED: u8 = 130;

/// Hardware performance monitoring for Linux.
#[derive(Parser)]
#[command(name = "corescope", version, args_override_self = true)]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
}

fn parse() -> Cli {
    let mut words = commands::respell_snapshot(std::env::args_os().collect());
    let matches = Cli::command().get_matches_from(&words);
    let has_default_input = matches.subcommand().is_some_and(|(_, own)| {
        own.ids().any(|id| id == "input")
            && own.value_source("input") == Some(ValueSource::DefaultValue)
    });
    if has_default_input && args::piped::has_piped_recording() {
        words.insert(2, "--input=-".into());
        return Cli::parse_from(words);
    }
    Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit())
}

fn main() -> ExitCode {
    let result = commands::dispatch(parse().command);
    progress::stop();
    let status = result.unwrap_or_else(failure_status);
    if corescope_files::any_mapping_was_cut() {
        print::note(
            "a recording or a binary shrank while it was being read, so the results are incomplete; \
             run this again once nothing writes to it",
        );
        return ExitCode::FAILURE;
    }
    if status == ExitCode::from(INTERRUPTED) {
        corescope_workload::end_if_interrupted();
    }
    status
}

fn failure_status(error: anyhow::Error) -> ExitCode {
    if print::is_closed_pipe(&error) {
        return ExitCode::SUCCESS;
    }
    print::note(&format!("{error:#}"));
    let launch = error.chain().find_map(|cause| match cause.downcast_ref() {
        Some(corescope_record::Error::Workload(error)) => Some(error),
        _ => cause.downcast_ref(),
    });
    ExitCode::from(launch.map_or(1, corescope_workload::Error::exit_code))
}
