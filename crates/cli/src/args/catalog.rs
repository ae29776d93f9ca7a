//! Where the names of events come from.

use std::path::PathBuf;

use anyhow::Context;
use corescope_events::{Catalog, CpuId};

#[derive(clap::Args)]
pub struct EventDirArgs {
    /// Add the CPU's events from perf's pmu-events folder or Intel's perfmon
    #[arg(long, value_name = "DIR")]
    event_dir: Option<PathBuf>,
}

/// For the commands that open nothing.
#[derive(clap::Args)]
pub struct CpuArgs {
    /// Another CPU: a name such as skylake, or perf's ID such as GenuineIntel-6-55-4
    #[arg(long, value_name = "CPU")]
    pub cpu: Option<String>,
    #[command(flatten)]
    folder: EventDirArgs,
}

impl EventDirArgs {
    pub fn catalog(&self) -> anyhow::Result<Catalog> {
        self.extend(Catalog::host())
    }

    fn extend(&self, mut catalog: Catalog) -> anyhow::Result<Catalog> {
        if let Some(folder) = &self.event_dir {
            catalog.add_folder(folder).context("--event-dir")?;
        }
        Ok(catalog)
    }
}

impl CpuArgs {
    pub fn catalog(&self) -> anyhow::Result<Catalog> {
        match &self.cpu {
            Some(cpu) => self.folder.extend(Catalog::of_cpu(CpuId::parse(cpu)?)),
            None => self.folder.catalog(),
        }
    }
}
