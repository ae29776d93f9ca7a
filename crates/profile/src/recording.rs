//! What every part of an analysis shares.

use std::sync::Arc;
use std::time::SystemTime;

use corescope_perfdata::{Attr, Feature, Group, Header, SampleType};
use corescope_symbols::{Arch, SearchPaths};

use crate::binaries::Search;
use crate::dso::Dsos;
use crate::error::Error;
use crate::itrace::Plan;
use crate::names::{NameId, Names};
use crate::regions::{RegionPath, RegionPaths};
use crate::tracepoint::Tracepoint;

pub struct Recording {
    pub header: Header,
    /// `None` if it is unknown, which leaves only stack copies and register names unusable.
    pub arch: Option<Arch>,
    pub written_at: Option<SystemTime>,
    pub dsos: Dsos,
    pub names: Names,
    /// For each event, the one whose samples its own count as. See [`Self::merge_core_types`].
    pub(crate) counted_as: Vec<usize>,
    tracepoints: Vec<Option<Tracepoint>>,
    cgroups: boxcar::Vec<(u64, NameId)>,
    pub(crate) region_paths: RegionPaths,
    /// Set once its hardware trace is to be decoded.
    pub(crate) trace: Option<Plan>,
}

impl Recording {
    /// `written_at` is when the file was last changed; a binary that is newer was not recorded.
    pub fn new(header: Header, paths: SearchPaths, written_at: Option<SystemTime>) -> Self {
        let tracing = header.features.tracing_data();
        let tracepoint = |attr: &Attr| {
            let data = tracing
                .as_ref()
                .filter(|_| attr.kind == Attr::TYPE_TRACEPOINT)?;
            let (_, _, text) = data.find(attr.config)?;
            Some(Tracepoint::parse(text, header.endian, data.long_size))
        };
        Self {
            arch: arch_of(&header),
            dsos: Search::dsos(&header, arch_of(&header), paths, written_at),
            written_at,
            names: Names::default(),
            counted_as: (0..header.events.len()).collect(),
            tracepoints: header
                .events
                .iter()
                .map(|event| tracepoint(&event.attr))
                .collect(),
            cgroups: boxcar::Vec::new(),
            region_paths: RegionPaths::default(),
            trace: None,
            header,
        }
    }

    /// Makes one group of the events, unless some were recorded as a group.
    pub fn group_all_events(&mut self) {
        let Header {
            events, features, ..
        } = &mut self.header;
        let last = events.iter().rposition(|event| !event.is_dummy());
        if features.groups().is_none_or(|groups| groups.is_empty()) {
            let members = 0..last.map_or(0, |last| last + 1);
            features.set_groups(&[Group {
                name: None,
                members,
            }]);
        }
    }

    /// The event whose samples those of the event at `index` count as.
    #[inline]
    pub(crate) fn counted_as(&self, index: usize) -> usize {
        // The events that hardware trace adds come after those of the file.
        self.counted_as.get(index).copied().unwrap_or(index)
    }

    pub(crate) fn name_cgroup(&self, id: u64, path: &str) {
        self.cgroups.push((id, self.names.intern(path)));
    }

    /// The path of the cgroup with this ID.
    pub fn cgroup(&self, id: u64) -> Option<&Arc<str>> {
        self.cgroups
            .iter()
            .find(|(_, (known, _))| *known == id)
            .map(|(_, (_, name))| &self.names[*name])
    }

    /// Fails unless the recorder listened for regions.
    pub fn expect_regions(&self) -> Result<(), Error> {
        let advice = "this recording has no regions; make one with 'corescope run' or 'corescope record --regions'";
        let carrier = self
            .header
            .events
            .iter()
            .find(|event| event.carries_regions());
        carrier.map(drop).ok_or_else(|| Error::Usage(advice.into()))
    }

    /// The regions of a path, innermost first.
    pub fn region_names(&self, path: RegionPath) -> impl Iterator<Item = NameId> + '_ {
        self.region_paths.names(path)
    }

    /// What `run` counted over the whole command, as JSON text with `elapsed_ns` and `counts` as in
    /// `run --json`, and with `warnings`: those that only the recorder could know. It is untrusted.
    pub fn totals(&self) -> Option<String> {
        self.header.features.string(Feature::CORESCOPE_TOTALS)
    }

    /// The format of the event at `index`, if it is a tracepoint.
    pub fn tracepoint(&self, index: usize) -> Option<&Tracepoint> {
        self.tracepoints.get(index)?.as_ref()
    }

    /// Whether the samples of the event at `index` have stacks.
    pub fn has_stacks(&self, index: usize) -> bool {
        let attr = &self.header.events[index].attr;
        attr.sample_type
            .intersects(SampleType::CALLCHAIN | SampleType::STACK_USER)
            || attr.branches_are_calls()
    }

    pub fn has_any_stacks(&self) -> bool {
        (0..self.header.events.len()).any(|event| self.has_stacks(event))
    }

    /// Whether the periods of the event at `index` are nanoseconds.
    pub fn counts_time(&self, index: usize) -> bool {
        const CPU_CLOCK: u64 = 0;
        const TASK_CLOCK: u64 = 1;
        let Attr { kind, config, .. } = self.header.events[index].attr;
        kind == Attr::TYPE_SOFTWARE && matches!(config, CPU_CLOCK | TASK_CLOCK)
    }

    /// A time of the records in nanoseconds since 1970, if the recorder related the two clocks.
    pub fn time_of_day(&self, time: u64) -> Option<u64> {
        let (day, own) = self.header.features.clock_reference()?;
        day.checked_add(time)?.checked_sub(own)
    }

    /// Whether any event's samples have this field.
    pub fn has_field(&self, field: SampleType) -> bool {
        self.header
            .events
            .iter()
            .any(|event| event.attr.sample_type.intersects(field))
    }
}

fn arch_of(header: &Header) -> Option<Arch> {
    if let Some(name) = header.features.string(Feature::ARCH) {
        return Arch::from_name(&name);
    }
    // A killed perf leaves no features, but the registers that it asks for tell the machine.
    header
        .events
        .iter()
        .find_map(|event| match event.attr.sample_regs_user {
            0xff_0fff => Some(Arch::X86_64),
            // With frame pointers, perf asks for the link register alone.
            0x1_ffff_ffff | 0x4001_ffff_ffff | 0x4000_0000 => Some(Arch::Aarch64),
            0xffff_ffff => Some(Arch::Riscv64),
            0x3_ffff_ffff => Some(Arch::S390x),
            // i386 and 32-bit Arm share a mask, so the unwinder tells them apart by the values.
            _ => None,
        })
}
