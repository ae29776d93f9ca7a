//! What to measure: `-p`, `-t`, `-a`, `-C` and the command.

use std::ffi::OsString;

use corescope_workload::{Error, Launch, Selection, Target};

#[derive(clap::Args)]
#[command(next_help_heading = "Target")]
pub struct TargetArgs {
    /// Running processes, with all their threads
    #[arg(short, long, value_name = "PID,...", value_delimiter = ',')]
    pid: Vec<u32>,
    /// Running threads
    #[arg(short, long, value_name = "TID,...", value_delimiter = ',')]
    tid: Vec<u32>,
    /// Everything on every CPU; the default without a command
    #[arg(short, long)]
    all_cpus: bool,
    /// Everything on these CPUs, such as 0,2-3
    #[arg(short = 'C', long, value_name = "CPUS")]
    cpu: Option<String>,
    /// The command to measure; with -p, -t, -a or -C it only sets the duration
    #[arg(trailing_var_arg = true)]
    command: Vec<OsString>,
}

impl TargetArgs {
    pub fn has_command(&self) -> bool {
        !self.command.is_empty()
    }

    pub fn resolve(&self) -> Result<(Target, Option<Launch>), Error> {
        let selection = Selection {
            pids: self.pid.clone(),
            tids: self.tid.clone(),
            all_cpus: self.all_cpus,
            cpu_list: self.cpu.clone(),
        };
        let has_command = self.has_command();
        let launch = has_command.then(|| Launch::new(&self.command));
        let (target, launch) = (
            Target::resolve(&selection, has_command)?,
            launch.transpose()?,
        );
        if let (Target::Command, Some(launch)) = (&target, &launch) {
            ensure_watchable(launch)?;
        }
        Ok((target, launch))
    }
}

/// Such a command would seem to count and sample nothing.
pub fn ensure_watchable(launch: &Launch) -> Result<(), Error> {
    launch.why_hidden().map_or(Ok(()), |reason| {
        Err(Error::Target(format!(
            "{} {reason}, so the kernel would hide it from the start; run corescope as its owner, or watch it with -a",
            launch.executable().display()
        )))
    })
}
