//! What `record` and `run` sample, and where it goes.

use std::path::PathBuf;

use corescope_record::{Options, Rate, Regions, RingSizes, Stacks};
use corescope_workload::Target;

use super::catalog::EventDirArgs;

#[derive(clap::Args)]
pub struct SamplingArgs {
    /// Events to sample, in perf's syntax [default: cycles, or cpu-clock without a PMU]
    #[arg(short, long, value_name = "EVENT,...")]
    pub event: Vec<String>,
    #[command(flatten)]
    pub names: EventDirArgs,
    /// Count these too: read them at each drain of the buffer, and share that among its samples
    #[arg(long, value_name = "EVENT,...")]
    also_count: Vec<String>,
    /// Samples a second, or max
    #[arg(short = 'F', long, value_name = "HZ", value_parser = frequency)]
    freq: Option<Rate>,
    /// Sample once in so many events
    #[arg(short, long, value_name = "N", conflicts_with = "freq", value_parser = clap::value_parser!(u64).range(1..1 << 63))]
    count: Option<u64>,
    /// Record stacks: fp, lbr, or dwarf[,SIZE] with the bytes of stack to copy [default size: 32768]
    #[arg(long, value_name = "METHOD")]
    call_graph: Option<Stacks>,
    /// Record the command's regions, and count these events in each
    #[arg(long, value_name = "EVENT,...")]
    region_events: Vec<String>,
    /// The size of each CPU's ring buffer: pages, or bytes with B, K, M or G. After a comma, that for trace
    #[arg(short, long, value_name = "PAGES[,PAGES]")]
    mmap_pages: Option<RingSizes>,
    /// Keep no copies of the sampled binaries
    #[arg(short = 'N', long)]
    no_buildid_cache: bool,
    /// The recording; an existing one becomes FILE.old
    #[arg(short, long, value_name = "FILE", default_value = "perf.data")]
    pub output: PathBuf,
}

fn frequency(text: &str) -> Result<Rate, &'static str> {
    match text.trim().parse() {
        Ok(hertz @ 1..) => Ok(Rate::Frequency(hertz)),
        _ if text.trim().eq_ignore_ascii_case("max") => Ok(Rate::Highest),
        _ => Err("give a whole number of samples a second, or max"),
    }
}

impl SamplingArgs {
    /// The last three apply where the flags say nothing.
    pub fn options(
        &self,
        target: Target,
        default_frequency: u64,
        default_stacks: Stacks,
        default_regions: Regions,
    ) -> Options {
        Options {
            target,
            events: self.event.clone(),
            accesses: None,
            also_count: self.also_count.clone(),
            has_counters_beside: false,
            monitored: Vec::new(),
            rate: self.freq.or(self.count.map(Rate::Period)),
            default_frequency,
            stacks: self.call_graph.unwrap_or(default_stacks),
            keep_stacks: false,
            branches: None,
            data_addresses: false,
            weights: false,
            sample_cpu: false,
            switch_events: false,
            regions: if self.region_events.is_empty() {
                default_regions
            } else {
                Regions::On(self.region_events.clone())
            },
            inherit: true,
            clock: None,
            ring_sizes: self.mmap_pages.unwrap_or_default(),
            trace: None,
            compression: None,
            cache_binaries: !self.no_buildid_cache,
            output: self.output.clone(),
        }
    }
}
