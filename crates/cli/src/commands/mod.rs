//! One module per subcommand, each with its `Args` and a `run`.

mod doctor;
mod stat;

use std::process::ExitCode;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Count events
    Stat(stat::Args),
    /// Say what works on this machine, why the rest does not, and how to fix it
    Doctor(doctor::Args),
}

pub fn dispatch(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Stat(args) => stat::run(args),
        Command::Doctor(args) => doctor::run(args),
    }
}
