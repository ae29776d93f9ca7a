//! `perf_event_attr`: one model for the system call and for files.

// Fields and flags carry the names that perf_event_open(2) documents.
#![allow(missing_docs)]

use crate::bytes::{Cursor, Encoder, Endian};

bitflags::bitflags! {
    /// The fields of a sample: `PERF_SAMPLE_*`.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct SampleType: u64 {
        const IP = 1 << 0;
        const TID = 1 << 1;
        const TIME = 1 << 2;
        const ADDR = 1 << 3;
        const READ = 1 << 4;
        const CALLCHAIN = 1 << 5;
        const ID = 1 << 6;
        const CPU = 1 << 7;
        const PERIOD = 1 << 8;
        const STREAM_ID = 1 << 9;
        const RAW = 1 << 10;
        const BRANCH_STACK = 1 << 11;
        const REGS_USER = 1 << 12;
        const STACK_USER = 1 << 13;
        const WEIGHT = 1 << 14;
        const DATA_SRC = 1 << 15;
        const IDENTIFIER = 1 << 16;
        const TRANSACTION = 1 << 17;
        const REGS_INTR = 1 << 18;
        const PHYS_ADDR = 1 << 19;
        const AUX = 1 << 20;
        const CGROUP = 1 << 21;
        const DATA_PAGE_SIZE = 1 << 22;
        const CODE_PAGE_SIZE = 1 << 23;
        const WEIGHT_STRUCT = 1 << 24;
        const _ = !0;
    }

    /// The fields of a counter reading: `PERF_FORMAT_*`.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct ReadFormat: u64 {
        const TOTAL_TIME_ENABLED = 1 << 0;
        const TOTAL_TIME_RUNNING = 1 << 1;
        const ID = 1 << 2;
        const GROUP = 1 << 3;
        const LOST = 1 << 4;
        const _ = !0;
    }

    /// The attr's bit field. Bits 15 and 16 hold [`Attr::precise_ip`].
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct AttrFlags: u64 {
        const DISABLED = 1 << 0;
        const INHERIT = 1 << 1;
        const PINNED = 1 << 2;
        const EXCLUSIVE = 1 << 3;
        const EXCLUDE_USER = 1 << 4;
        const EXCLUDE_KERNEL = 1 << 5;
        const EXCLUDE_HV = 1 << 6;
        const EXCLUDE_IDLE = 1 << 7;
        const MMAP = 1 << 8;
        const COMM = 1 << 9;
        const FREQ = 1 << 10;
        const INHERIT_STAT = 1 << 11;
        const ENABLE_ON_EXEC = 1 << 12;
        const TASK = 1 << 13;
        const WATERMARK = 1 << 14;
        const MMAP_DATA = 1 << 17;
        const SAMPLE_ID_ALL = 1 << 18;
        const EXCLUDE_HOST = 1 << 19;
        const EXCLUDE_GUEST = 1 << 20;
        const EXCLUDE_CALLCHAIN_KERNEL = 1 << 21;
        const EXCLUDE_CALLCHAIN_USER = 1 << 22;
        const MMAP2 = 1 << 23;
        const COMM_EXEC = 1 << 24;
        const USE_CLOCKID = 1 << 25;
        const CONTEXT_SWITCH = 1 << 26;
        const WRITE_BACKWARD = 1 << 27;
        const NAMESPACES = 1 << 28;
        const KSYMBOL = 1 << 29;
        const BPF_EVENT = 1 << 30;
        const AUX_OUTPUT = 1 << 31;
        const CGROUP = 1 << 32;
        const TEXT_POKE = 1 << 33;
        const BUILD_ID = 1 << 34;
        const INHERIT_THREAD = 1 << 35;
        const REMOVE_ON_EXEC = 1 << 36;
        const SIGTRAP = 1 << 37;
        const DEFER_CALLCHAIN = 1 << 38;
        const DEFER_OUTPUT = 1 << 39;
        const _ = !0;
    }
}

pub(crate) const SOFTWARE_DUMMY: u64 = 9;
const PRECISE_SHIFT: u32 = 15;
/// The largest attr that perf 6.1 accepts.
pub(crate) const PORTABLE_SIZE: usize = 128;
const FULL_SIZE: usize = 144;
/// The rest only chooses vector registers, whose layout each sample states itself.
pub(crate) const KNOWN_SIZE: usize = 176;

/// How an event is configured.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Attr {
    /// `type`: the PMU.
    pub kind: u32,
    pub config: u64,
    /// The period, or with [`AttrFlags::FREQ`] the frequency.
    pub sample_period: u64,
    pub sample_type: SampleType,
    pub read_format: ReadFormat,
    pub flags: AttrFlags,
    /// Samples between wake-ups, or with [`AttrFlags::WATERMARK`] bytes.
    pub wakeup: u32,
    pub bp_type: u32,
    /// Also a breakpoint's address.
    pub config1: u64,
    /// Also a breakpoint's length.
    pub config2: u64,
    pub branch_sample_type: u64,
    pub sample_regs_user: u64,
    pub sample_stack_user: u32,
    pub clockid: i32,
    pub sample_regs_intr: u64,
    pub aux_watermark: u32,
    pub sample_max_stack: u16,
    pub aux_sample_size: u32,
    pub aux_action: u32,
    pub sig_data: u64,
    pub config3: u64,
    pub config4: u64,
}

impl Attr {
    pub const TYPE_HARDWARE: u32 = 0;
    pub const TYPE_SOFTWARE: u32 = 1;
    pub const TYPE_TRACEPOINT: u32 = 2;
    pub const TYPE_HW_CACHE: u32 = 3;
    pub const TYPE_RAW: u32 = 4;
    pub const TYPE_BREAKPOINT: u32 = 5;

    /// An event of this PMU type and config, with everything else zero.
    pub fn new(kind: u32, config: u64) -> Self {
        Self {
            kind,
            config,
            ..Self::default()
        }
    }

    /// An event that counts nothing.
    #[doc(hidden)]
    pub fn dummy() -> Self {
        Self::new(Self::TYPE_SOFTWARE, SOFTWARE_DUMMY)
    }

    /// The kernel's timer for a clock event fires at most once in this many nanoseconds.
    pub const SHORTEST_CLOCK_PERIOD: u64 = 10_000;

    /// Whether it is `cpu-clock` or `task-clock`.
    pub fn is_clock(&self) -> bool {
        self.kind == Self::TYPE_SOFTWARE && self.config <= 1
    }

    /// Whether it asks a clock for more samples than its timer gives. The kernel accepts that, and
    /// states the period that was asked for in each sample.
    pub fn outruns_its_clock(&self) -> bool {
        self.is_clock()
            && match self.flags.contains(AttrFlags::FREQ) {
                true => self.sample_period > 1_000_000_000 / Self::SHORTEST_CLOCK_PERIOD,
                false => (1..Self::SHORTEST_CLOCK_PERIOD).contains(&self.sample_period),
            }
    }

    /// The requested precision, from 0 to 3.
    pub fn precise_ip(&self) -> u8 {
        (self.flags.bits() >> PRECISE_SHIFT) as u8 & 3
    }

    /// Sets the precision, from 0 to 3.
    pub fn set_precise_ip(&mut self, level: u8) {
        let others = self.flags.bits() & !(3 << PRECISE_SHIFT);
        self.flags = AttrFlags::from_bits_retain(others | u64::from(level & 3) << PRECISE_SHIFT);
    }

    /// Decodes an attr of any size. Missing fields are zero and unknown ones are dropped.
    pub fn decode(bytes: &[u8], endian: Endian) -> Self {
        let mut padded = [0; FULL_SIZE];
        let known = bytes.len().min(FULL_SIZE);
        padded[..known].copy_from_slice(&bytes[..known]);
        Self::decode_full(Cursor::new(&padded, endian)).unwrap_or_default()
    }

    fn decode_full(mut c: Cursor<'_>) -> Option<Self> {
        let (kind, _size) = (c.u32()?, c.u32()?);
        Some(Self {
            kind,
            config: c.u64()?,
            sample_period: c.u64()?,
            sample_type: SampleType::from_bits_retain(c.u64()?),
            read_format: ReadFormat::from_bits_retain(c.u64()?),
            flags: AttrFlags::from_bits_retain(decode_flags(c.u64()?, c.endian)),
            wakeup: c.u32()?,
            bp_type: c.u32()?,
            config1: c.u64()?,
            config2: c.u64()?,
            branch_sample_type: c.u64()?,
            sample_regs_user: c.u64()?,
            sample_stack_user: c.u32()?,
            clockid: c.u32()? as i32,
            sample_regs_intr: c.u64()?,
            aux_watermark: c.u32()?,
            sample_max_stack: (c.u16()?, c.u16()?).0,
            aux_sample_size: c.u32()?,
            aux_action: c.u32()?,
            sig_data: c.u64()?,
            config3: c.u64()?,
            config4: c.u64()?,
        })
    }

    /// Encodes the attr in 128 bytes, which old kernels and perf 6.1 accept, unless a later
    /// field is in use.
    pub fn encode(&self, endian: Endian) -> Vec<u8> {
        let size = match (self.config3, self.config4) {
            (0, 0) => PORTABLE_SIZE,
            (_, 0) => PORTABLE_SIZE + 8,
            _ => FULL_SIZE,
        };
        self.encode_sized(endian, size)
    }

    /// Encodes the attr in 128 bytes, dropping later fields. None of them shapes a record.
    pub(crate) fn encode_portable(&self, endian: Endian) -> Vec<u8> {
        self.encode_sized(endian, PORTABLE_SIZE)
    }

    fn encode_sized(&self, endian: Endian, size: usize) -> Vec<u8> {
        let mut out = Vec::with_capacity(FULL_SIZE);
        let mut e = Encoder::new(&mut out, endian);
        e.u32(self.kind)
            .u32(size as u32)
            .u64(self.config)
            .u64(self.sample_period);
        e.u64(self.sample_type.bits()).u64(self.read_format.bits());
        e.u64(encode_flags(self.flags.bits(), endian));
        e.u32(self.wakeup)
            .u32(self.bp_type)
            .u64(self.config1)
            .u64(self.config2);
        e.u64(self.branch_sample_type).u64(self.sample_regs_user);
        e.u32(self.sample_stack_user)
            .u32(self.clockid as u32)
            .u64(self.sample_regs_intr);
        e.u32(self.aux_watermark).u16(self.sample_max_stack).u16(0);
        e.u32(self.aux_sample_size)
            .u32(self.aux_action)
            .u64(self.sig_data);
        e.u64(self.config3).u64(self.config4);
        out.truncate(size);
        out
    }
}

// Big-endian compilers lay bit fields out from the top bit, so the flags run backwards while
// the two bits of `precise_ip` keep their own order.
fn decode_flags(stored: u64, endian: Endian) -> u64 {
    match endian {
        Endian::Little => stored,
        Endian::Big => swap_precise_bits(stored.reverse_bits()),
    }
}

fn encode_flags(flags: u64, endian: Endian) -> u64 {
    match endian {
        Endian::Little => flags,
        Endian::Big => swap_precise_bits(flags).reverse_bits(),
    }
}

fn swap_precise_bits(flags: u64) -> u64 {
    let differ = (flags >> PRECISE_SHIFT ^ flags >> (PRECISE_SHIFT + 1)) & 1;
    flags ^ (differ * 3) << PRECISE_SHIFT
}
