//! One module per subcommand, each with its `Args` and a `run`.

use std::process::ExitCode;

#[derive(clap::Subcommand)]
pub enum Command {}

pub fn dispatch(command: Command) -> anyhow::Result<ExitCode> {
    match command {}
}
