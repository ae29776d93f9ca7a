//! The records that describe the machine around the samples.

use crate::attr::Attr;
use crate::bytes::{Cursor, Encoder, Endian, Words, until_nul};
use crate::events::SampleId;
use crate::jit_files::JitProcess;
use crate::record::{self, CpuMode, Record, RecordType};

/// Bit 13 of `misc` means one thing for each type of record.
const MISC_MMAP_DATA: u16 = 1 << 13;
const MISC_COMM_EXEC: u16 = 1 << 13;
const MISC_FORK_SYNTHESISED: u16 = 1 << 13;
const MISC_SWITCH_OUT: u16 = 1 << 13;
const MISC_SWITCH_PREEMPTED: u16 = 1 << 14;
const MISC_MMAP_BUILD_ID: u16 = 1 << 14;
/// perf counts the samples that its `--filter` left out on purpose in such a record.
const MISC_LOST_SAMPLES_FILTERED: u16 = 1 << 15;
/// "CSTHIN01": a kind of `EVENT_UPDATE` that perf passes over.
const UPDATE_THINNED: u64 = 0x4353_5448_494e_3031;
const PROT_READ: u32 = 1;
const PROT_EXEC: u32 = 4;
const MAP_PRIVATE: u32 = 2;
const ID_CAPACITY: usize = 20;
/// corescope's additions to a mapping follow its path in this order, where perf does not look.
const CONTENT_HASH_TAG: &[u8; 8] = b"CSHASH1\0";
const LAYOUT_TAG: &[u8; 8] = b"CSLAYT1\0";
const JIT_PROCESS_TAG: &[u8; 8] = b"CSPROC1\0";

/// What the kernel said to identify a mapped file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FileId<'a> {
    /// Nothing: an `MMAP` record.
    Unknown,
    /// Its place on disk.
    #[allow(missing_docs)]
    Inode {
        major: u32,
        minor: u32,
        inode: u64,
        generation: u64,
    },
    /// Its build ID.
    BuildId(&'a [u8]),
}

/// `MMAP` or `MMAP2`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Mmap<'a> {
    /// Whose address space it is in.
    pub mode: CpuMode,
    /// The process.
    pub pid: u32,
    /// The thread.
    pub tid: u32,
    /// The first address.
    pub start: u64,
    /// The length in bytes.
    pub length: u64,
    /// The offset in the file that `start` maps.
    pub offset: u64,
    /// The file's identity.
    pub file: FileId<'a>,
    /// corescope's hash of a file that has no build ID.
    pub content_hash: Option<&'a [u8]>,
    /// corescope's hash of where the file keeps its code, which a build ID does not fix.
    pub layout: Option<u64>,
    /// For generated code or a jitdump: the process, as corescope saw it alive.
    pub jit_process: Option<JitProcess>,
    /// `PROT_*`.
    pub protection: u32,
    /// `MAP_*`.
    pub flags: u32,
    /// The file's path, or a name such as `[vdso]`.
    pub path: &'a [u8],
}

impl<'a> Mmap<'a> {
    /// A private mapping of code, with no identity, owned by no process yet.
    pub fn new(mode: CpuMode, start: u64, length: u64, offset: u64, path: &'a [u8]) -> Self {
        let (pid, tid, protection, flags) = (u32::MAX, 0, PROT_READ | PROT_EXEC, MAP_PRIVATE);
        let (file, content_hash) = (FileId::Unknown, None);
        Self {
            mode,
            pid,
            tid,
            start,
            length,
            offset,
            file,
            content_hash,
            layout: None,
            jit_process: None,
            protection,
            flags,
            path,
        }
    }

    /// Whether it holds code.
    pub fn is_executable(&self) -> bool {
        self.protection & PROT_EXEC != 0
    }

    fn parse(record: Record<'a>) -> Option<Self> {
        let mut c = record.body();
        let (pid, tid) = (c.u32()?, c.u32()?);
        let mut mmap = Self {
            pid,
            tid,
            ..Self::new(record.mode(), c.u64()?, c.u64()?, c.u64()?, b"")
        };
        if record.kind == RecordType::MMAP2 {
            mmap.file = if record.misc & MISC_MMAP_BUILD_ID != 0 {
                FileId::BuildId(take_id(&mut c)?)
            } else {
                let (major, minor, inode, generation) = (c.u32()?, c.u32()?, c.u64()?, c.u64()?);
                FileId::Inode {
                    major,
                    minor,
                    inode,
                    generation,
                }
            };
            (mmap.protection, mmap.flags) = (c.u32()?, c.u32()?);
        }
        // Some recorders leave the protection zero, so the flag has the last word.
        match record.misc & MISC_MMAP_DATA {
            0 => mmap.protection |= PROT_EXEC,
            _ => mmap.protection &= !PROT_EXEC,
        }
        mmap.path = until_nul(c.rest);
        let after_path = c.rest.get((mmap.path.len() + 1).next_multiple_of(8)..);
        c.rest = after_path.unwrap_or_default();
        if take_tag(&mut c, CONTENT_HASH_TAG) {
            mmap.content_hash = take_id(&mut c);
        }
        if take_tag(&mut c, LAYOUT_TAG) {
            mmap.layout = c.u64();
        }
        if take_tag(&mut c, JIT_PROCESS_TAG) {
            mmap.jit_process = JitProcess::parse(&mut c);
        }
        Some(mmap)
    }

    fn header(&self) -> (RecordType, u16) {
        let misc = self.mode as u16 | flag(!self.is_executable(), MISC_MMAP_DATA);
        match self.file {
            FileId::Unknown => (RecordType::MMAP, misc),
            FileId::Inode { .. } => (RecordType::MMAP2, misc),
            FileId::BuildId(_) => (RecordType::MMAP2, misc | MISC_MMAP_BUILD_ID),
        }
    }

    fn encode<'e, 'o>(&self, e: &'e mut Encoder<'o>) -> &'e mut Encoder<'o> {
        e.u32(self.pid)
            .u32(self.tid)
            .u64(self.start)
            .u64(self.length)
            .u64(self.offset);
        match self.file {
            FileId::Unknown => {}
            FileId::Inode {
                major,
                minor,
                inode,
                generation,
            } => {
                e.u32(major).u32(minor).u64(inode).u64(generation);
            }
            FileId::BuildId(id) => put_id(e, id),
        }
        if self.file != FileId::Unknown {
            e.u32(self.protection).u32(self.flags);
        }
        e.c_string(self.path);
        if let Some(hash) = self.content_hash {
            put_id(e.bytes(CONTENT_HASH_TAG), hash);
        }
        if let Some(layout) = self.layout {
            e.bytes(LAYOUT_TAG).u64(layout);
        }
        if let Some(process) = self.jit_process {
            process.encode(e.bytes(JIT_PROCESS_TAG));
        }
        e
    }
}

fn take_tag(c: &mut Cursor<'_>, tag: &[u8; 8]) -> bool {
    let rest = c.rest.strip_prefix(tag);
    c.rest = rest.unwrap_or(c.rest);
    rest.is_some()
}

fn take_id<'a>(c: &mut Cursor<'a>) -> Option<&'a [u8]> {
    let [size, ..] = c.array::<4>()?;
    c.take(ID_CAPACITY as u64)?.get(..size.into())
}

fn put_id(e: &mut Encoder<'_>, id: &[u8]) {
    let id = &id[..id.len().min(ID_CAPACITY)];
    e.padded(&[id.len() as u8], 4).padded(id, ID_CAPACITY);
}

fn flag(set: bool, bit: u16) -> u16 {
    if set { bit } else { 0 }
}

/// `COMM`: a thread got a name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Comm<'a> {
    pub pid: u32,
    pub tid: u32,
    pub name: &'a [u8],
    /// Whether that was by starting a new program.
    pub exec: bool,
}

/// `FORK` or `EXIT`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct TaskChange {
    pub pid: u32,
    pub parent_pid: u32,
    pub tid: u32,
    pub parent_tid: u32,
    pub time: u64,
    /// The task was there before the recording, so its mappings follow in full.
    pub synthesised: bool,
}

/// `SWITCH` or `SWITCH_CPU_WIDE`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Switch {
    /// Whether the thread left the CPU.
    pub out: bool,
    /// Whether it could have run on.
    pub preempted: bool,
    /// The process and thread on the other side, in a CPU-wide recording.
    pub other: Option<(u32, u32)>,
}

/// `KSYMBOL`: the kernel made or freed code, such as a BPF program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct KernelSymbol<'a> {
    pub address: u64,
    pub length: u32,
    pub kind: u16,
    pub removed: bool,
    pub name: &'a [u8],
}

/// A decoded record other than a sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
#[non_exhaustive]
pub enum Side<'a> {
    Mmap(Mmap<'a>),
    Comm(Comm<'a>),
    Fork(TaskChange),
    Exit(TaskChange),
    Switch(Switch),
    KernelSymbol(KernelSymbol<'a>),
    /// Records that found the ring full.
    Lost {
        id: u64,
        count: u64,
    },
    /// Samples that the hardware dropped, or a recorder's closing total.
    LostSamples(u64),
    /// Samples that corescope left out in order to keep up. Others carry their periods.
    Thinned {
        id: u64,
        count: u64,
    },
    /// The user part of earlier samples' call chains.
    DeferredChain {
        cookie: u64,
        chain: Words<'a>,
    },
    Cgroup {
        id: u64,
        path: &'a [u8],
    },
}

impl<'a> Side<'a> {
    /// Decodes `record`, if it is one of these and whole.
    pub fn parse(record: Record<'a>) -> Option<Self> {
        let mut c = record.body();
        let has = |bit| record.misc & bit != 0;
        Some(match record.kind {
            RecordType::MMAP | RecordType::MMAP2 => Self::Mmap(Mmap::parse(record)?),
            RecordType::COMM => {
                let (pid, tid) = (c.u32()?, c.u32()?);
                Self::Comm(Comm {
                    pid,
                    tid,
                    name: until_nul(c.rest),
                    exec: has(MISC_COMM_EXEC),
                })
            }
            RecordType::FORK | RecordType::EXIT => {
                let (pid, parent_pid, tid, parent_tid) = (c.u32()?, c.u32()?, c.u32()?, c.u32()?);
                let (time, synthesised) = (c.u64()?, has(MISC_FORK_SYNTHESISED));
                let task = TaskChange {
                    pid,
                    parent_pid,
                    tid,
                    parent_tid,
                    time,
                    synthesised,
                };
                if record.kind == RecordType::FORK {
                    Self::Fork(task)
                } else {
                    Self::Exit(task)
                }
            }
            RecordType::SWITCH | RecordType::SWITCH_CPU_WIDE => Self::Switch(Switch {
                out: has(MISC_SWITCH_OUT),
                preempted: has(MISC_SWITCH_PREEMPTED),
                other: match record.kind {
                    RecordType::SWITCH => None,
                    _ => Some((c.u32()?, c.u32()?)),
                },
            }),
            RecordType::KSYMBOL => Self::KernelSymbol(KernelSymbol {
                address: c.u64()?,
                length: c.u32()?,
                kind: c.u16()?,
                removed: c.u16()? & 1 == 1,
                name: until_nul(c.rest),
            }),
            RecordType::LOST => Self::Lost {
                id: c.u64()?,
                count: c.u64()?,
            },
            RecordType::LOST_SAMPLES if !has(MISC_LOST_SAMPLES_FILTERED) => {
                Self::LostSamples(c.u64()?)
            }
            RecordType::EVENT_UPDATE if c.u64()? == UPDATE_THINNED => Self::Thinned {
                id: c.u64()?,
                count: c.u64()?,
            },
            RecordType::CALLCHAIN_DEFERRED => {
                let (cookie, count) = (c.u64()?, c.u64()?);
                Self::DeferredChain {
                    cookie,
                    chain: c.words(count)?,
                }
            }
            RecordType::CGROUP => Self::Cgroup {
                id: c.u64()?,
                path: until_nul(c.rest),
            },
            _ => return None,
        })
    }

    /// Appends the record, ending with the parts of `id` that `attr` asks for.
    #[doc(hidden)]
    pub fn encode(&self, id: &SampleId, attr: &Attr, endian: Endian, out: &mut Vec<u8>) {
        let (kind, misc) = self.header();
        record::encode(out, endian, kind, misc, |e| {
            self.encode_body(e);
            if kind.is_from_kernel() {
                id.encode(attr, e);
            }
        });
    }

    fn header(&self) -> (RecordType, u16) {
        match self {
            Self::Mmap(mmap) => mmap.header(),
            Self::Comm(comm) => (RecordType::COMM, flag(comm.exec, MISC_COMM_EXEC)),
            Self::Fork(task) => (
                RecordType::FORK,
                flag(task.synthesised, MISC_FORK_SYNTHESISED),
            ),
            Self::Exit(_) => (RecordType::EXIT, 0),
            Self::Switch(switch) => (
                switch
                    .other
                    .map_or(RecordType::SWITCH, |_| RecordType::SWITCH_CPU_WIDE),
                flag(switch.out, MISC_SWITCH_OUT) | flag(switch.preempted, MISC_SWITCH_PREEMPTED),
            ),
            Self::KernelSymbol(_) => (RecordType::KSYMBOL, 0),
            Self::Lost { .. } => (RecordType::LOST, 0),
            Self::LostSamples(_) => (RecordType::LOST_SAMPLES, 0),
            Self::Thinned { .. } => (RecordType::EVENT_UPDATE, 0),
            Self::DeferredChain { .. } => (RecordType::CALLCHAIN_DEFERRED, CpuMode::User as u16),
            Self::Cgroup { .. } => (RecordType::CGROUP, 0),
        }
    }

    fn encode_body(&self, e: &mut Encoder<'_>) {
        match *self {
            Self::Mmap(mmap) => mmap.encode(e),
            Self::Comm(comm) => e.u32(comm.pid).u32(comm.tid).c_string(comm.name),
            Self::Fork(task) | Self::Exit(task) => e
                .u32(task.pid)
                .u32(task.parent_pid)
                .u32(task.tid)
                .u32(task.parent_tid)
                .u64(task.time),
            Self::Switch(Switch {
                other: Some((pid, tid)),
                ..
            }) => e.u32(pid).u32(tid),
            Self::Switch(_) => e,
            Self::KernelSymbol(symbol) => {
                e.u64(symbol.address).u32(symbol.length).u16(symbol.kind);
                e.u16(symbol.removed.into()).c_string(symbol.name)
            }
            Self::Lost { id, count } => e.u64(id).u64(count),
            Self::LostSamples(count) => e.u64(count),
            Self::Thinned { id, count } => e.u64(UPDATE_THINNED).u64(id).u64(count),
            Self::DeferredChain { cookie, chain } => {
                e.u64(cookie).u64(chain.len() as u64).words(chain.iter())
            }
            Self::Cgroup { id, path } => e.u64(id).c_string(path),
        };
    }
}
