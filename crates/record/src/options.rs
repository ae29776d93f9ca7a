//! What to record.

use std::path::PathBuf;
use std::str::FromStr;

use corescope_events::Event;
pub use corescope_events::{BranchFilter, CallGraph};
use corescope_workload::Target;

use crate::clock::Clock;
use crate::memory::Accesses;
use crate::trace::{RingSizes, TraceOptions};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rate {
    /// Samples a second, lowered to the kernel's limit.
    Frequency(u64),
    /// That limit.
    Highest,
    /// Events a sample.
    Period(u64),
}

/// The value of `--call-graph`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stacks {
    pub method: CallGraph,
    /// How much of the user stack the kernel copies for DWARF.
    pub(crate) copy_size: Option<u32>,
}

impl Stacks {
    pub const NONE: Self = Self {
        method: CallGraph::None,
        copy_size: None,
    };
    pub const DWARF: Self = Self {
        method: CallGraph::Dwarf,
        copy_size: None,
    };
    pub(crate) const LARGEST_COPY: u32 = 65_528;
}

impl FromStr for Stacks {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.to_ascii_lowercase();
        match text.split(',').map(str::trim).collect::<Vec<_>>()[..] {
            ["no" | "none"] => Ok(Self::NONE),
            ["fp"] => Ok(Self {
                method: CallGraph::FramePointer,
                copy_size: None,
            }),
            ["lbr"] => Ok(Self {
                method: CallGraph::Lbr,
                copy_size: None,
            }),
            ["dwarf"] => Ok(Self::DWARF),
            ["dwarf", size] => match size
                .parse()
                .ok()
                .or_else(|| u32::try_from(bytes(size)?).ok())
            {
                Some(size @ 1..=Self::LARGEST_COPY) => Ok(Self {
                    copy_size: Some(size),
                    ..Self::DWARF
                }),
                _ => Err(format!(
                    "the size of the stack copy is in bytes, at most {}",
                    Self::LARGEST_COPY
                )),
            },
            _ => Err(String::from("use fp, lbr, dwarf or dwarf,SIZE")),
        }
    }
}

/// A size with a unit, such as `8M`.
pub(crate) fn bytes(text: &str) -> Option<usize> {
    let (number, unit) = text.split_at(text.find(|letter: char| !letter.is_ascii_digit())?);
    let shift = match unit.trim().to_ascii_lowercase().as_str() {
        "b" => 0,
        "k" | "kb" | "kib" => 10,
        "m" | "mb" | "mib" => 20,
        "g" | "gb" | "gib" => 30,
        _ => return None,
    };
    number.parse::<usize>().ok()?.checked_mul(1 << shift)
}

/// A value of `-m`, pages or a size, in bytes. As in perf, it is rounded up to a power of two.
pub(crate) fn parse_ring_size(text: &str) -> Result<usize, String> {
    let (text, page) = (text.trim(), rustix::param::page_size());
    let size = text
        .parse::<usize>()
        .ok()
        .and_then(|pages| pages.checked_mul(page))
        .or_else(|| bytes(text));
    match size {
        Some(size @ 1..=0x4000_0000) => Ok(size.max(page).next_power_of_two()),
        _ => Err(String::from(
            "give a number of pages, or a size such as 8M, up to 1G",
        )),
    }
}

/// Whether to record the regions that the command marks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Regions {
    Off,
    /// Their times, unless the machine does not allow it.
    IfPossible,
    /// Their times, and what the events in these lists count in them.
    On(Vec<String>),
}

#[derive(Clone, Debug)]
pub struct Options {
    pub target: Target,
    /// Lists in perf's syntax. None means cycles, or the CPU clock where there is no PMU.
    pub events: Vec<String>,
    /// What to sample instead, if there are no `events`.
    pub accesses: Option<Accesses>,
    /// Lists of events to read at each drain, and share among its samples.
    pub also_count: Vec<String>,
    /// Whether the caller counts hardware events beside the recording, so that the sampled ones
    /// must be pinned.
    pub has_counters_beside: bool,
    /// The events of cache monitoring. The recorder moves those in the lists here.
    pub monitored: Vec<Event>,
    pub rate: Option<Rate>,
    /// For events other than tracepoints and breakpoints, if there is no `rate`.
    pub default_frequency: u64,
    pub stacks: Stacks,
    /// Store the copies of stacks, and leave unwinding to the reader.
    pub keep_stacks: bool,
    /// The taken branches that each sample lists.
    pub branches: Option<BranchFilter>,
    pub data_addresses: bool,
    /// Each sample's cost, such as a load's latency.
    pub weights: bool,
    pub sample_cpu: bool,
    pub switch_events: bool,
    pub regions: Regions,
    pub inherit: bool,
    /// The `CLOCK_*` of all times, instead of the kernel's own for events.
    pub clock: Option<Clock>,
    pub ring_sizes: RingSizes,
    /// `None` refuses events that trace.
    pub trace: Option<TraceOptions>,
    /// A zstd level.
    pub compression: Option<u32>,
    /// Whether to keep a copy of each sampled binary.
    pub cache_binaries: bool,
    /// `-` is standard output.
    pub output: PathBuf,
}

impl Options {
    /// Whether each thread has rings, instead of each CPU.
    pub(crate) fn is_per_thread(&self) -> bool {
        self.trace.as_ref().is_some_and(|it| it.per_thread)
    }

    /// What to sample if nothing is named. The registers of a precise sample and its copy of the
    /// stack are of different moments, so stacks that are copied do without precision.
    pub(crate) fn default_event(&self) -> &'static str {
        match self.stacks.method {
            CallGraph::Dwarf => "cycles",
            _ => "cycles:P",
        }
    }

    pub(crate) fn wants_branch_records(&self) -> bool {
        self.branches.is_some() || self.stacks.method == CallGraph::Lbr
    }

    pub(crate) fn takes_snapshots(&self) -> bool {
        self.trace.as_ref().is_some_and(|it| it.snapshots.is_some())
    }

    /// Whether the recording may get regions or readings.
    pub(crate) fn has_marks(&self) -> bool {
        self.regions != Regions::Off || !self.monitored.is_empty()
    }

    /// A program cannot read the kernel's own clock for events, so marks need another.
    pub(crate) fn clock(&self) -> Option<Clock> {
        self.clock.or(self.has_marks().then(Clock::default))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn call_graphs_are_read_as_people_type_them() {
        for text in ["dwarf,16384", "DWARF, 16k", " dwarf , 16 KiB"] {
            assert_eq!(
                text.parse(),
                Ok(Stacks {
                    copy_size: Some(16_384),
                    ..Stacks::DWARF
                })
            );
        }
        for text in [
            "",
            "lbr,8",
            "fp,8",
            "dwarf,0",
            "dwarf,65529",
            "dwarf,99999999999G",
        ] {
            assert!(text.parse::<Stacks>().is_err(), "{text}");
        }
    }

    #[test]
    fn ring_sizes_round_up_to_a_power_of_two() {
        let page = rustix::param::page_size();
        assert_eq!(parse_ring_size("3"), Ok(4 * page));
        assert_eq!(parse_ring_size("5m"), Ok(8 << 20));
        assert_eq!(parse_ring_size("1B"), Ok(page));
        assert!(parse_ring_size("0").is_err() && parse_ring_size("2G").is_err());
    }
}
