//! Feature sections: what a recording says about its machine and its events.

use std::collections::BTreeMap;

use crate::attr::Attr;
use crate::bytes::{Cursor, Encoder, Endian, until_nul};
use crate::events::Event;
use crate::record::{self, CpuMode, Record, RecordType, named_numbers};
use crate::tracing::TracingData;

/// The number of a feature section: `HEADER_*`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Feature(pub u8);

named_numbers! { Feature:
    TRACING_DATA = 1, BUILD_ID = 2, HOSTNAME = 3, OSRELEASE = 4, VERSION = 5, ARCH = 6, NRCPUS = 7,
    CPUDESC = 8, CPUID = 9, TOTAL_MEM = 10, CMDLINE = 11, EVENT_DESC = 12, CPU_TOPOLOGY = 13,
    NUMA_TOPOLOGY = 14, BRANCH_STACK = 15, PMU_MAPPINGS = 16, GROUP_DESC = 17, AUXTRACE = 18,
    STAT = 19, CACHE = 20, SAMPLE_TIME = 21, MEM_TOPOLOGY = 22, CLOCKID = 23, DIR_FORMAT = 24,
    BPF_PROG_INFO = 25, BPF_BTF = 26, COMPRESSED = 27, CPU_PMU_CAPS = 28, CLOCK_DATA = 29,
    HYBRID_TOPOLOGY = 30, PMU_CAPS = 31, CPU_DOMAIN_INFO = 32, E_MACHINE = 33, CLN_SIZE = 34,
    MEMORY_RANGES = 35, SIMPLEPERF_FILE = 128, SIMPLEPERF_META_INFO = 129,
    SIMPLEPERF_FILE2 = 132, HIPERF_SYMBOLS = 192, CORESCOPE_TOTALS = 240,
    CORESCOPE_BOOT_ID = 241,
}

const MISC_BUILD_ID_SIZE: u16 = 1 << 15;
const BUILD_ID_CAPACITY: usize = 20;

/// The build ID of a file that has samples.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BuildIdEntry {
    /// Whether the file is the kernel's or a program's.
    pub mode: CpuMode,
    /// The ID. Old recorders pad it with zeros to 20 bytes.
    pub id: Vec<u8>,
    /// The path that mappings use for the file.
    pub path: Vec<u8>,
}

impl BuildIdEntry {
    /// Decodes an entry of the feature, or a `BUILD_ID` record.
    pub fn parse(record: Record<'_>) -> Option<Self> {
        let mut c = record.body();
        let (_pid, field) = (c.u32()?, c.array::<24>()?);
        let size = match record.misc & MISC_BUILD_ID_SIZE {
            0 => BUILD_ID_CAPACITY,
            _ => usize::from(field[BUILD_ID_CAPACITY]).min(BUILD_ID_CAPACITY),
        };
        Some(Self {
            mode: record.mode(),
            id: field[..size].to_vec(),
            path: until_nul(c.rest).to_vec(),
        })
    }

    pub(crate) fn encode(&self, kind: RecordType, endian: Endian, out: &mut Vec<u8>) {
        let id = &self.id[..self.id.len().min(BUILD_ID_CAPACITY)];
        record::encode(
            out,
            endian,
            kind,
            self.mode as u16 | MISC_BUILD_ID_SIZE,
            |e| {
                e.u32(u32::MAX)
                    .padded(id, BUILD_ID_CAPACITY)
                    .padded(&[id.len() as u8], 4);
                e.padded(&self.path, (self.path.len() + 5).next_multiple_of(8) - 4);
            },
        );
    }
}

/// Events that the kernel scheduled together.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Group {
    /// Its name, if the user gave one.
    pub name: Option<String>,
    /// The indices of its events, the leader first.
    pub members: std::ops::Range<usize>,
}

impl Group {
    /// The name of a group whose counts were read at each drain, and shared among its samples.
    #[doc(hidden)]
    pub const READ_AT_DRAINS: &str = "read at each drain";

    /// Whether it has that name.
    #[doc(hidden)]
    pub fn is_read_at_drains(&self) -> bool {
        self.name.as_deref() == Some(Self::READ_AT_DRAINS)
    }
}

const ANONYMOUS_GROUP: &str = "{anon_group}";

/// The feature sections of a recording. Each getter is `None` for an absent or damaged one.
#[derive(Clone, Debug)]
pub struct Features {
    endian: Endian,
    sections: BTreeMap<Feature, Vec<u8>>,
}

impl Features {
    /// No sections yet.
    pub fn new(endian: Endian) -> Self {
        Self {
            endian,
            sections: BTreeMap::new(),
        }
    }

    /// Every section's payload, in the order of their numbers.
    pub fn iter(&self) -> impl Iterator<Item = (Feature, &[u8])> {
        self.sections
            .iter()
            .map(|(feature, payload)| (*feature, payload.as_slice()))
    }

    /// One section's payload.
    pub fn payload(&self, feature: Feature) -> Option<&[u8]> {
        self.sections.get(&feature).map(Vec::as_slice)
    }

    pub(crate) fn endian(&self) -> Endian {
        self.endian
    }

    fn cursor(&self, feature: Feature) -> Option<Cursor<'_>> {
        Some(Cursor::new(self.payload(feature)?, self.endian))
    }

    fn list<T>(
        &self,
        feature: Feature,
        item: impl Fn(&mut Cursor<'_>) -> Option<T>,
    ) -> Option<Vec<T>> {
        let mut c = self.cursor(feature)?;
        (0..c.u32()?).map(|_| item(&mut c)).collect()
    }

    /// A section that is one string, such as `HOSTNAME` or `ARCH`.
    pub fn string(&self, feature: Feature) -> Option<String> {
        self.cursor(feature)?.sized_string()
    }

    /// How many CPUs were available, and how many of those were online.
    pub fn cpu_counts(&self) -> Option<(u32, u32)> {
        let mut c = self.cursor(Feature::NRCPUS)?;
        Some((c.u32()?, c.u32()?))
    }

    /// The machine's memory in KiB.
    pub fn total_memory(&self) -> Option<u64> {
        self.cursor(Feature::TOTAL_MEM)?.u64()
    }

    /// The recorder's arguments.
    pub fn command_line(&self) -> Option<Vec<String>> {
        // hiperf stores one string.
        self.list(Feature::CMDLINE, |c| c.sized_string())
            .or_else(|| Some(vec![self.string(Feature::CMDLINE)?]))
    }

    /// Each PMU's type and name.
    pub fn pmus(&self) -> Option<Vec<(u32, String)>> {
        self.list(Feature::PMU_MAPPINGS, |c| {
            Some((c.u32()?, c.sized_string()?))
        })
    }

    /// How many branches the CPU's records hold. Of several core types, the least.
    pub fn branch_record_depth(&self) -> Option<usize> {
        let capability = |c: &mut Cursor<'_>| Some((c.sized_string()?, c.sized_string()?));
        let of_one_pmu = |c: &mut Cursor<'_>| {
            let capabilities: Option<Vec<_>> = (0..c.u32()?).map(|_| capability(c)).collect();
            Some((capabilities?, c.sized_string()?).0)
        };
        let of_cpu = self.list(Feature::CPU_PMU_CAPS, capability);
        let of_others = self.list(Feature::PMU_CAPS, of_one_pmu).unwrap_or_default();
        let all = of_cpu.into_iter().chain(of_others).flatten();
        all.filter(|(name, _)| name == "branches")
            .filter_map(|(_, depth)| depth.parse().ok())
            .min()
    }

    /// The groups of two or more events.
    pub fn groups(&self) -> Option<Vec<Group>> {
        self.list(Feature::GROUP_DESC, |c| {
            let name = Some(c.sized_string()?).filter(|name| name != ANONYMOUS_GROUP);
            let (leader, count) = (c.u32()? as usize, c.u32()? as usize);
            Some(Group {
                name,
                members: leader..leader.checked_add(count)?,
            })
        })
    }

    /// The times of the first and last samples.
    pub fn sample_times(&self) -> Option<(u64, u64)> {
        let mut c = self.cursor(Feature::SAMPLE_TIME)?;
        Some((c.u64()?, c.u64()?)).filter(|&(_, last)| last != 0)
    }

    /// One moment in nanoseconds: since 1970, and on the clock of the records.
    pub fn clock_reference(&self) -> Option<(u64, u64)> {
        let mut c = self.cursor(Feature::CLOCK_DATA)?;
        let (version, _clock) = (c.u32()?, c.u32()?);
        (version == 1).then_some((c.u64()?, c.u64()?))
    }

    /// Whether the samples are in `data.N` files beside this one.
    pub(crate) fn has_thread_files(&self) -> bool {
        let version = self.cursor(Feature::DIR_FORMAT).and_then(|mut c| c.u64());
        version.is_some_and(|version| version != 0)
    }

    /// The zstd level of a compressed recording.
    pub fn compression_level(&self) -> Option<u32> {
        let mut c = self.cursor(Feature::COMPRESSED)?;
        Some((c.u32()?, c.u32()?, c.u32()?).2)
    }

    /// The build IDs of the files that have samples.
    pub fn build_ids(&self) -> Vec<BuildIdEntry> {
        let payload = self.payload(Feature::BUILD_ID).unwrap_or_default();
        Record::all(payload, self.endian)
            .filter_map(BuildIdEntry::parse)
            .collect()
    }

    /// The formats of the recorded tracepoints.
    pub fn tracing_data(&self) -> Option<TracingData> {
        TracingData::parse(self.payload(Feature::TRACING_DATA)?)
    }

    /// One of the `key=value` facts that simpleperf records.
    pub fn simpleperf_fact(&self, key: &str) -> Option<String> {
        let mut c = self.cursor(Feature::SIMPLEPERF_META_INFO)?;
        let mut pairs = std::iter::from_fn(|| Some((c.c_string()?, c.c_string()?)));
        let (_, value) = pairs.find(|(name, _)| *name == key.as_bytes())?;
        Some(String::from_utf8_lossy(value).into_owned())
    }

    pub(crate) fn described_events(&self) -> Option<Vec<Event>> {
        let mut c = self.cursor(Feature::EVENT_DESC)?;
        let (count, attr_size) = (c.u32()?, c.u32()?.max(64));
        let event = |_| {
            let attr = Attr::decode(c.take(attr_size.into())?, self.endian);
            let (id_count, name) = (c.u32()?, c.sized_string()?);
            Some(Event {
                name,
                attr,
                ids: c.words(id_count.into())?.iter().collect(),
            })
        };
        (0..count).map(event).collect()
    }
}

/// The writing side.
#[doc(hidden)]
impl Features {
    pub fn set_payload(&mut self, feature: Feature, payload: Vec<u8>) {
        self.sections.insert(feature, payload);
    }

    pub fn remove(&mut self, feature: Feature) {
        self.sections.remove(&feature);
    }

    fn start(&mut self, feature: Feature) -> Encoder<'_> {
        let payload = self.sections.entry(feature).or_default();
        payload.clear();
        Encoder::new(payload, self.endian)
    }

    fn set_list<T>(&mut self, feature: Feature, items: &[T], put: impl Fn(&mut Encoder<'_>, &T)) {
        let mut e = self.start(feature);
        e.u32(items.len() as u32);
        items.iter().for_each(|item| put(&mut e, item));
    }

    pub fn set_string(&mut self, feature: Feature, text: &str) {
        self.start(feature).sized_string(text);
    }

    pub fn set_cpu_counts(&mut self, available: u32, online: u32) {
        self.start(Feature::NRCPUS).u32(available).u32(online);
    }

    pub fn set_total_memory(&mut self, kibibytes: u64) {
        self.start(Feature::TOTAL_MEM).u64(kibibytes);
    }

    #[doc(hidden)]
    pub fn set_clock_reference(&mut self, clock: i32, (day, own): (u64, u64)) {
        let version = 1;
        (self.start(Feature::CLOCK_DATA).u32(version))
            .u32(clock as u32)
            .u64(day)
            .u64(own);
    }

    pub fn set_command_line(&mut self, arguments: &[String]) {
        self.set_list(Feature::CMDLINE, arguments, |e, argument| {
            e.sized_string(argument);
        });
    }

    pub fn set_pmus(&mut self, pmus: &[(u32, String)]) {
        self.set_list(Feature::PMU_MAPPINGS, pmus, |e, (kind, name)| {
            e.u32(*kind).sized_string(name);
        });
    }

    /// Takes each PMU's name, with the names and values in its `caps` folder.
    pub fn set_pmu_capabilities(&mut self, pmus: &[(String, Vec<(String, String)>)]) {
        let put = |e: &mut Encoder<'_>, (name, value): &(String, String)| {
            e.sized_string(name).sized_string(value);
        };
        match pmus {
            [] => {}
            [(name, own)] if name == "cpu" => self.set_list(Feature::CPU_PMU_CAPS, own, put),
            _ => self.set_list(Feature::PMU_CAPS, pmus, |e, (name, own)| {
                e.u32(own.len() as u32);
                own.iter().for_each(|capability| put(e, capability));
                e.sized_string(name);
            }),
        }
    }

    pub fn set_groups(&mut self, groups: &[Group]) {
        self.set_list(Feature::GROUP_DESC, groups, |e, group| {
            e.sized_string(group.name.as_deref().unwrap_or(ANONYMOUS_GROUP));
            e.u32(group.members.start as u32)
                .u32(group.members.len() as u32);
        });
    }

    pub fn set_sample_times(&mut self, first: u64, last: u64) {
        self.start(Feature::SAMPLE_TIME).u64(first).u64(last);
    }

    pub fn add_build_id(&mut self, entry: &BuildIdEntry) {
        entry.encode(
            RecordType(0),
            self.endian,
            self.sections.entry(Feature::BUILD_ID).or_default(),
        );
    }

    pub fn set_tracing_data(&mut self, data: &TracingData) {
        data.encode(&mut self.start(Feature::TRACING_DATA));
    }

    pub(crate) fn set_compression(&mut self, level: u32, ratio: u32, largest_block: u32) {
        const ZSTD: u32 = 1;
        self.start(Feature::COMPRESSED)
            .u32(0)
            .u32(ZSTD)
            .u32(level)
            .u32(ratio)
            .u32(largest_block);
    }

    pub(crate) fn describe_events(&mut self, events: &[Event]) {
        let endian = self.endian;
        let mut e = self.start(Feature::EVENT_DESC);
        e.u32(events.len() as u32)
            .u32(crate::attr::PORTABLE_SIZE as u32);
        for event in events {
            e.bytes(&event.attr.encode_portable(endian))
                .u32(event.ids.len() as u32);
            e.sized_string(&event.name).words(event.ids.iter().copied());
        }
    }
}
