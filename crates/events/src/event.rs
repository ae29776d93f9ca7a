//! A resolved event, and groups of them.

use std::path::PathBuf;

use crate::{BranchFilter, CacheEvent, Modifiers, Precision};

/// Events that the kernel schedules together. An event outside braces is a group of one.
#[derive(Clone, Debug, PartialEq)]
pub struct Group {
    /// The name before the opening brace.
    pub name: Option<String>,
    /// Never empty. The first is the leader.
    pub events: Vec<Event>,
}

/// One thing to count.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Event {
    /// The name to show: as typed, or that of the `name=` term.
    pub name: String,
    pub source: Source,
    /// Its own modifiers together with its group's.
    pub modifiers: Modifiers,
    pub sampling: Sampling,
    /// The sysfs name of the PMU, if the event was resolved through one.
    pub pmu: Option<String>,
    /// The only CPUs to open it on, if its PMU names any.
    pub cpus: Option<Vec<u32>>,
    /// It is one core type's part of a name that was given without a PMU.
    pub is_per_core_type: bool,
    /// The PMUs of the core types that lack that name.
    pub missing_on: Vec<String>,
    /// The same event by its PMU's own number. Before Linux 6.6, Arm's drivers take no core type
    /// in a generic event.
    pub alias_encoding: Option<Encoding>,
    /// The PMU counts for a whole package or device, never for a thread.
    pub system_wide_only: bool,
    /// What a count is multiplied by to give `unit`.
    pub scale: f64,
    pub unit: String,
    /// The count is a level, not a running total.
    pub snapshot: bool,
    pub tracepoint: Option<Tracepoint>,
    /// What the vendor's table says, if the name came from one.
    pub precision: Precision,
    /// Where `P` starts its search. Above it, the event may open and then never fire.
    pub most_precision: u8,
    /// It heads a planned group only because the kernel wants it there, and takes no samples.
    pub only_leads: bool,
    /// For a tracer, the bits of `config` that its terms settle, even as zeros.
    pub given_config: u64,
}

/// Who does the counting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Kernel(Encoding),
    Tool(Tool),
    /// resctrl, in one cache domain or in all.
    Resctrl(CacheEvent, Option<u32>),
}

/// The fields of `perf_event_attr` that select an event.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Encoding {
    pub kind: u32,
    /// `config`, then `config1` to `config4`.
    pub config: [u64; 5],
    pub bp_type: u32,
}

/// A time that `stat` measures itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tool {
    DurationTime,
    UserTime,
    SystemTime,
}

/// The terms that override the recorder's options for one event.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Sampling {
    pub period: Option<u64>,
    pub frequency: Option<u64>,
    pub call_graph: Option<CallGraph>,
    pub stack_size: Option<u32>,
    /// An empty filter turns branch records off.
    pub branches: Option<BranchFilter>,
}

/// The value of a `call-graph=` term.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallGraph {
    None,
    FramePointer,
    Dwarf,
    /// The calls that the CPU keeps in its branch records.
    Lbr,
}

/// Where a tracepoint is described: `tracefs/events/system/name`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tracepoint {
    pub system: String,
    pub name: String,
    /// The root of tracefs.
    pub tracefs: PathBuf,
}

impl Encoding {
    pub(crate) const HARDWARE: u32 = 0;
    pub(crate) const SOFTWARE: u32 = 1;
    pub(crate) const TRACEPOINT: u32 = 2;
    pub(crate) const CACHE: u32 = 3;
    pub const RAW: u32 = 4;
    pub(crate) const BREAKPOINT: u32 = 5;

    pub const fn new(kind: u32, config: u64) -> Self {
        Self {
            kind,
            config: [config, 0, 0, 0, 0],
            bp_type: 0,
        }
    }

    /// Whether the kernel picks the CPU's own PMU for this type.
    pub fn is_for_cpu(&self) -> bool {
        matches!(self.kind, Self::HARDWARE | Self::CACHE | Self::RAW)
    }
}

impl Event {
    pub(crate) fn new(name: &str, source: Source) -> Self {
        let (scale, unit) = match source {
            Source::Tool(_) => (1.0, "ns"),
            Source::Resctrl(..) => (1.0, "Bytes"),
            Source::Kernel(encoding) if crate::generic::is_clock(encoding) => (1e-6, "msec"),
            Source::Kernel(_) => (1.0, ""),
        };
        Self {
            name: name.to_owned(),
            source,
            modifiers: Modifiers::default(),
            sampling: Sampling::default(),
            pmu: None,
            cpus: None,
            is_per_core_type: false,
            missing_on: Vec::new(),
            alias_encoding: None,
            system_wide_only: false,
            scale,
            unit: unit.to_owned(),
            snapshot: false,
            tracepoint: None,
            precision: Precision::Unlisted,
            most_precision: 3,
            only_leads: false,
            given_config: 0,
        }
    }

    /// Sets `config` and `config1`.
    pub(crate) fn set_configs(&mut self, configs: [u64; 2]) {
        if let Source::Kernel(encoding) = &mut self.source {
            encoding.config[..2].copy_from_slice(&configs);
        }
    }

    /// The same cache event, in one domain.
    pub fn in_domain(&self, domain: u32) -> Option<Self> {
        let (event, _) = self.cache_source()?;
        let name = format!("{event}/domain={domain}/");
        Some(Self::new(&name, Source::Resctrl(event, Some(domain))))
    }

    /// The event of cache monitoring that it is, and its domain if it has only one.
    pub fn cache_source(&self) -> Option<(CacheEvent, Option<u32>)> {
        match self.source {
            Source::Resctrl(event, domain) => Some((event, domain)),
            _ => None,
        }
    }

    pub fn is_from_resctrl(&self) -> bool {
        self.cache_source().is_some()
    }

    /// `None` for what `perf_event_open` does not count.
    pub fn encoding(&self) -> Option<Encoding> {
        match self.source {
            Source::Kernel(encoding) => Some(encoding),
            Source::Tool(_) | Source::Resctrl(..) => None,
        }
    }

    /// perf's first name for a generic event (`branches`, `L1-dcache-load-misses`), however it
    /// was spelled.
    pub fn generic_name(&self) -> Option<String> {
        crate::generic::name_of(self.encoding()?)
    }

    /// Whether a count limited to user space is zero, whatever happens.
    pub fn fires_only_in_kernel(&self) -> bool {
        match &self.tracepoint {
            // These two report the user's registers. `perf probe -x` names its groups `probe_*`.
            Some(Tracepoint { system, .. }) => {
                !(system == "syscalls" || system == "uprobes" || system.starts_with("probe_"))
            }
            None => matches!(
                self.generic_name().as_deref(),
                Some("context-switches" | "cpu-migrations" | "cgroup-switches")
            ),
        }
    }

    /// The name without its core type: `cpu_core/cycles/u` becomes `cycles:u`.
    pub fn name_without_core_type(&self) -> String {
        match self.name.splitn(3, '/').collect::<Vec<_>>()[..] {
            [_, name, ""] if self.is_per_core_type => name.to_owned(),
            [_, name, modifiers] if self.is_per_core_type => {
                format!("{name}:{}", modifiers.trim_start_matches(':'))
            }
            _ => self.name.clone(),
        }
    }

    /// What to tell the user of a name that only some core types have.
    pub fn core_type_note(&self) -> Option<String> {
        let (name, missing) = (self.name_without_core_type(), self.missing_on.join(" and "));
        (!missing.is_empty())
            .then(|| format!("{missing} has no '{name}', so the work on those cores is left out"))
    }

    /// Makes it keep its counter, instead of being multiplexed.
    pub fn pin(&mut self) {
        // Any modifier would otherwise bring guests back in.
        self.modifiers.host |= self.modifiers.excludes_guest();
        self.modifiers.pinned = true;
    }

    /// The name with a `u` modifier added, as perf shows an event that it had to restrict.
    pub fn user_only_name(&self) -> String {
        let tail = self.name.rsplit_once([':', '/']).map(|(_, tail)| tail);
        let ends_in_modifiers = tail.is_some_and(|tail| Modifiers::parse(tail).is_ok());
        let separator = if ends_in_modifiers { "" } else { ":" };
        format!("{}{separator}u", self.name)
    }
}
