//! The `corescope` command: parse options, call a crate, print.

mod args;
mod commands;

use std::process::ExitCode;

use clap::Parser;

/// Hardware performance monitoring for Linux.
#[derive(Parser)]
#[command(name = "corescope", version)]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
}

fn main() -> ExitCode {
    commands::dispatch(Cli::parse().command).unwrap_or_else(|error| {
        eprintln!("corescope: {error:#}");
        let launch = error.chain().find_map(|it| it.downcast_ref());
        ExitCode::from(launch.map_or(1, corescope_workload::Error::exit_code))
    })
}
