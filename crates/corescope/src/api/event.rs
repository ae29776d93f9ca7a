//! What to count.

use std::fmt;

/// An event, by name or by type.
///
/// A name is in perf's syntax: `cycles:u`, `L1-dcache-load-misses`, `r01cd`,
/// `cpu/event=0xcd,umask=1/` or `syscalls:sys_enter_read`. It is resolved when it is opened. On a
/// hybrid CPU, a generic event counts on every type of core.
///
/// ```
/// use corescope::{Event, Hardware, Software};
///
/// assert_eq!(Event::from(Software::PageFaults), Event::from("page-faults"));
/// assert_eq!(Event::from(Hardware::Cycles).user_only().to_string(), "cycles:u");
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Event(String);

macro_rules! generic_events {
    ($(#[$doc:meta])* $type:ident { $($variant:ident = $name:literal),+ $(,)? }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum $type {
            $(#[doc = concat!("`", $name, "`")] $variant),+
        }

        impl From<$type> for Event {
            fn from(event: $type) -> Self {
                Self::from(match event { $($type::$variant => $name),+ })
            }
        }
    };
}

generic_events! {
    /// The events that the kernel maps to each CPU's own.
    Hardware {
        Cycles = "cycles",
        Instructions = "instructions",
        CacheReferences = "cache-references",
        CacheMisses = "cache-misses",
        Branches = "branches",
        BranchMisses = "branch-misses",
        BusCycles = "bus-cycles",
        StalledCyclesFrontend = "stalled-cycles-frontend",
        StalledCyclesBackend = "stalled-cycles-backend",
        ReferenceCycles = "ref-cycles",
    }
}

generic_events! {
    /// The events that the kernel counts itself, with or without a PMU. Clocks count nanoseconds.
    Software {
        CpuClock = "cpu-clock",
        TaskClock = "task-clock",
        PageFaults = "page-faults",
        MinorFaults = "minor-faults",
        MajorFaults = "major-faults",
        ContextSwitches = "context-switches",
        CpuMigrations = "cpu-migrations",
        AlignmentFaults = "alignment-faults",
        EmulationFaults = "emulation-faults",
    }
}

/// What a [watchpoint](Event::watchpoint) counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Access {
    /// Stores.
    Write,
    /// Loads and stores.
    ReadOrWrite,
}

impl Event {
    /// An event of the CPU's own PMU, by its number in the CPU's manual.
    pub fn raw(config: u64) -> Self {
        Self(format!("r{config:x}"))
    }

    /// Each execution of the instruction at `address`.
    pub fn breakpoint(address: usize) -> Self {
        Self(format!("mem:{address:#x}:x"))
    }

    /// Each access to 1, 2, 4 or 8 aligned bytes.
    pub fn watchpoint(address: usize, length: usize, access: Access) -> Self {
        Self(format!(
            "mem:{address:#x}/{length}:{}",
            if access == Access::Write { "w" } else { "rw" }
        ))
    }

    /// Leaves out what the kernel does. For an event that has no modifiers yet.
    #[must_use]
    pub fn user_only(self) -> Self {
        let separator = if self.0.ends_with('/') { "" } else { ":" };
        Self(format!("{}{separator}u", self.0))
    }
}

impl From<&str> for Event {
    fn from(name: &str) -> Self {
        Self(name.trim().to_owned())
    }
}

impl From<String> for Event {
    fn from(name: String) -> Self {
        Self::from(name.as_str())
    }
}

impl From<&String> for Event {
    fn from(name: &String) -> Self {
        Self::from(name.as_str())
    }
}

impl From<&Event> for Event {
    fn from(event: &Event) -> Self {
        event.clone()
    }
}

/// Its name, in perf's syntax.
impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}
