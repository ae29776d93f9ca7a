//! Which samples of a recording to show, and with which frames.

use std::num::NonZeroUsize;

use anyhow::{Context, ensure};
use corescope_events::parse_cpu_list;
use corescope_perfdata::SampleType;
use corescope_profile::{Filters, Recording, Scope, TimeRanges};

#[derive(clap::Args)]
#[command(next_help_heading = "Selection")]
pub struct SelectionArgs {
    /// Only threads with these names
    #[arg(short, long, value_name = "NAME,...")]
    comms: Vec<String>,
    /// Only samples in these binaries
    #[arg(short, long, value_name = "NAME,...")]
    dsos: Vec<String>,
    /// Only samples in these functions
    #[arg(short = 'S', long, value_name = "NAME,...")]
    symbols: Vec<String>,
    /// Only these processes
    #[arg(long, value_name = "PID,...", value_delimiter = ',', value_parser = trimmed_id)]
    pid: Vec<u32>,
    /// Only these threads
    #[arg(long, value_name = "TID,...", value_delimiter = ',', value_parser = trimmed_id)]
    tid: Vec<u32>,
    /// Only samples inside these regions, at any depth
    #[arg(long, value_name = "NAME,...")]
    region: Vec<String>,
    /// Only these CPUs, such as 0,2-3
    #[arg(short = 'C', long, value_name = "CPUS")]
    cpu: Option<String>,
    /// Only this time: START,STOP in seconds, or a part such as 10%/2 or 0%-10%
    #[arg(long, value_name = "RANGE")]
    time: Option<String>,
    /// Show inlined functions in stacks; the default
    #[arg(long, overrides_with = "no_inline")]
    inline: bool,
    /// Leave inlined functions out
    #[arg(long)]
    no_inline: bool,
}

fn trimmed_id(text: &str) -> Result<u32, std::num::ParseIntError> {
    text.trim().parse()
}

pub fn percentage(text: &str) -> Result<f64, &'static str> {
    let number = text.trim().trim_end_matches('%').parse().ok();
    number
        .filter(|number| (0.0..=100.0).contains(number))
        .ok_or("give a percentage, from 0 to 100")
}

impl SelectionArgs {
    pub fn inlines(&self) -> bool {
        !self.no_inline
    }

    pub fn filters(&self) -> Filters {
        Filters {
            comms: self.comms.clone(),
            dsos: self.dsos.clone(),
            symbols: self.symbols.clone(),
            pids: self.pid.clone(),
            tids: self.tid.clone(),
            regions: self.region.clone(),
        }
    }

    /// Whether any sample may be left out.
    pub fn is_partial(&self) -> bool {
        self.cpu.is_some() || self.time.is_some() || self.filters() != Filters::default()
    }

    pub fn scope(
        &self,
        recording: &Recording,
        threads: NonZeroUsize,
        stacks: bool,
    ) -> anyhow::Result<Scope> {
        let (cpus, times) = (self.cpu.as_deref(), self.time.as_deref());
        ensure!(
            cpus.is_none() || recording.has_field(SampleType::CPU),
            "this recording's samples do not say which CPU they are from; record with --sample-cpu"
        );
        ensure!(
            times.is_none() || recording.has_field(SampleType::TIME),
            "this recording's samples have no times; drop --time"
        );
        if !self.region.is_empty() {
            recording.expect_regions()?;
        }
        let cpus = cpus.map(|list| {
            parse_cpu_list(list)
                .with_context(|| format!("{list:?} is not a list of CPUs, such as 0,2-3"))
        });
        let times =
            times.map(|text| TimeRanges::parse(text, recording.header.features.sample_times()));
        Ok(Scope {
            times: times.transpose()?,
            cpus: cpus.transpose()?,
            stacks,
            ..Scope::new(threads)
        })
    }
}
