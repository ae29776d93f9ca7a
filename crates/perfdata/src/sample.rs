//! `PERF_RECORD_SAMPLE`, whose layout its event's attr decides.

use crate::attr::{Attr, SampleType};
use crate::bytes::{Cursor, Endian, Words};
use crate::record::{self, CpuMode, Record, RecordType};
use crate::sample_parts::{Branches, Counters, Registers};

/// Fields of one word each, which come before all others.
pub(crate) const LEADING_FIELDS: SampleType = SampleType::IDENTIFIER
    .union(SampleType::IP)
    .union(SampleType::TID)
    .union(SampleType::TIME)
    .union(SampleType::ADDR)
    .union(SampleType::ID)
    .union(SampleType::STREAM_ID)
    .union(SampleType::CPU)
    .union(SampleType::PERIOD);
const ANY_WEIGHT: SampleType = SampleType::WEIGHT.union(SampleType::WEIGHT_STRUCT);

/// A decoded sample. A field that was not recorded is `None`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Sample<'a> {
    /// `PERF_RECORD_MISC_*` flags.
    pub misc: u16,
    /// The instruction address.
    pub ip: Option<u64>,
    /// The process and thread IDs.
    pub task: Option<(u32, u32)>,
    /// Nanoseconds on the recording's clock.
    pub time: Option<u64>,
    /// The data address.
    pub addr: Option<u64>,
    /// The kernel's ID of the event.
    pub id: Option<u64>,
    /// The ID of the inherited copy of the event.
    pub stream_id: Option<u64>,
    /// The CPU.
    pub cpu: Option<u32>,
    /// How many events the sample stands for. Without it, the attr's fixed period applies.
    pub period: Option<u64>,
    /// Counter values.
    pub counters: Option<Counters<'a>>,
    /// The call chain; see [`chain_items`](crate::chain_items).
    pub chain: Option<Words<'a>>,
    /// A tracepoint's fields.
    pub raw: Option<&'a [u8]>,
    /// The last branches.
    pub branches: Option<Branches<'a>>,
    /// The registers of user space.
    pub user_registers: Option<Registers<'a>>,
    /// The valid part of the copy of the user stack, from the stack pointer up.
    pub user_stack: Option<&'a [u8]>,
    /// A cost, or with `WEIGHT_STRUCT` three of them in 32, 16 and 16 bits.
    pub weight: Option<u64>,
    /// `perf_mem_data_src`.
    pub data_source: Option<u64>,
    /// `PERF_TXN_*` flags.
    pub transaction: Option<u64>,
    /// The registers at the interrupt.
    pub interrupt_registers: Option<Registers<'a>>,
    /// The physical data address.
    pub physical_addr: Option<u64>,
    /// The cgroup's ID.
    pub cgroup: Option<u64>,
    /// The size of the page at `addr`.
    pub data_page_size: Option<u64>,
    /// The size of the page at `ip`.
    pub code_page_size: Option<u64>,
    /// A snapshot of hardware trace.
    pub aux: Option<&'a [u8]>,
}

impl<'a> Sample<'a> {
    /// Decodes a sample of the event that `attr` describes, unless its fields overrun it.
    #[inline]
    pub fn parse(record: Record<'a>, attr: &Attr) -> Option<Self> {
        let mut sample = Self::default();
        sample.fill(record, attr)?;
        Some(sample)
    }

    /// Decodes into `self`, and gives the number of bytes left over.
    #[inline]
    pub(crate) fn fill(&mut self, record: Record<'a>, attr: &Attr) -> Option<usize> {
        let has = |field| attr.sample_type.intersects(field);
        let mut c = record.body();
        self.misc = record.misc;
        let identifier = c.u64_if(has(SampleType::IDENTIFIER))?;
        self.ip = c.u64_if(has(SampleType::IP))?;
        if has(SampleType::TID) {
            self.task = Some((c.u32()?, c.u32()?));
        }
        self.time = c.u64_if(has(SampleType::TIME))?;
        self.addr = c.u64_if(has(SampleType::ADDR))?;
        self.id = c.u64_if(has(SampleType::ID))?.or(identifier);
        self.stream_id = c.u64_if(has(SampleType::STREAM_ID))?;
        if has(SampleType::CPU) {
            self.cpu = Some((c.u32()?, c.u32()?).0);
        }
        self.period = c.u64_if(has(SampleType::PERIOD))?;
        if LEADING_FIELDS.contains(attr.sample_type) {
            return Some(c.rest.len());
        }
        self.fill_tail(c, attr)
    }

    fn fill_tail(&mut self, mut c: Cursor<'a>, attr: &Attr) -> Option<usize> {
        let has = |field| attr.sample_type.intersects(field);
        if has(SampleType::READ) {
            self.counters = Some(Counters::take(&mut c, attr.read_format)?);
        }
        if has(SampleType::CALLCHAIN) {
            let count = c.u64()?;
            self.chain = Some(c.words(count)?);
        }
        if has(SampleType::RAW) {
            let size = c.u32()?;
            self.raw = Some(c.take(size.into())?);
        }
        if has(SampleType::BRANCH_STACK) {
            self.branches = Some(Branches::take(&mut c, attr)?);
        }
        if has(SampleType::REGS_USER) {
            self.user_registers = Registers::take(&mut c, attr.sample_regs_user)?;
        }
        if has(SampleType::STACK_USER) {
            let size = c.u64()?;
            let copy = c.take(size)?;
            let valid = c.u64_if(size != 0)?.unwrap_or(0);
            self.user_stack = Some(copy.get(..usize::try_from(valid).ok()?)?);
        }
        self.weight = c.u64_if(has(ANY_WEIGHT))?;
        self.data_source = c.u64_if(has(SampleType::DATA_SRC))?;
        self.transaction = c.u64_if(has(SampleType::TRANSACTION))?;
        if has(SampleType::REGS_INTR) {
            self.interrupt_registers = Registers::take(&mut c, attr.sample_regs_intr)?;
        }
        self.physical_addr = c.u64_if(has(SampleType::PHYS_ADDR))?;
        self.cgroup = c.u64_if(has(SampleType::CGROUP))?;
        self.data_page_size = c.u64_if(has(SampleType::DATA_PAGE_SIZE))?;
        self.code_page_size = c.u64_if(has(SampleType::CODE_PAGE_SIZE))?;
        if has(SampleType::AUX) {
            let size = c.u64()?;
            self.aux = Some(c.take(size)?);
        }
        Some(c.rest.len())
    }

    /// The privilege level at `ip`.
    #[inline]
    pub fn mode(&self) -> CpuMode {
        CpuMode::from_misc(self.misc)
    }

    /// The weight, or the first part of it: for a load, its latency in cycles.
    #[doc(hidden)]
    pub fn cost(&self, attr: &Attr) -> Option<u64> {
        match attr.sample_type.contains(SampleType::WEIGHT_STRUCT) {
            true => Some(self.weight? & 0xffff_ffff),
            false => self.weight,
        }
    }

    /// Whether it is no real sample, but holds what its counters counted after the last one.
    #[doc(hidden)]
    pub fn is_remainder(&self) -> bool {
        self.misc == 0 && self.ip == Some(0) && self.counters.is_some()
    }

    /// Appends the fields that `attr` asks for as a record, unless they pass 64 KiB.
    #[doc(hidden)]
    #[must_use]
    pub fn encode(&self, attr: &Attr, endian: Endian, out: &mut Vec<u8>) -> bool {
        let has = |field| attr.sample_type.intersects(field);
        record::encode(out, endian, RecordType::SAMPLE, self.misc, |e| {
            e.u64_if(has(SampleType::IDENTIFIER), self.id)
                .u64_if(has(SampleType::IP), self.ip);
            if has(SampleType::TID) {
                let (pid, tid) = self.task.unwrap_or((u32::MAX, u32::MAX));
                e.u32(pid).u32(tid);
            }
            e.u64_if(has(SampleType::TIME), self.time)
                .u64_if(has(SampleType::ADDR), self.addr);
            e.u64_if(has(SampleType::ID), self.id);
            e.u64_if(has(SampleType::STREAM_ID), self.stream_id);
            if has(SampleType::CPU) {
                e.u32(self.cpu.unwrap_or(u32::MAX)).u32(0);
            }
            e.u64_if(has(SampleType::PERIOD), self.period);
            if let Some(counters) = self.counters.filter(|_| has(SampleType::READ)) {
                e.words(counters.words.iter());
            }
            if has(SampleType::CALLCHAIN) {
                let chain = self.chain.unwrap_or(Words::new(&[], endian));
                e.u64(chain.len() as u64).words(chain.iter());
            }
            if has(SampleType::RAW) {
                let raw = self.raw.unwrap_or_default();
                let size = (raw.len() + 4).next_multiple_of(8) - 4;
                e.u32(size as u32).padded(raw, size);
            }
            if has(SampleType::BRANCH_STACK) {
                Branches::encode(self.branches, attr, e);
            }
            if has(SampleType::REGS_USER) {
                Registers::encode(self.user_registers, e);
            }
            if has(SampleType::STACK_USER) {
                let stack = self.user_stack.unwrap_or_default();
                let size = stack.len().next_multiple_of(8);
                e.u64(size as u64)
                    .padded(stack, size)
                    .u64_if(size != 0, Some(stack.len() as u64));
            }
            e.u64_if(has(ANY_WEIGHT), self.weight);
            e.u64_if(has(SampleType::DATA_SRC), self.data_source);
            e.u64_if(has(SampleType::TRANSACTION), self.transaction);
            if has(SampleType::REGS_INTR) {
                Registers::encode(self.interrupt_registers, e);
            }
            e.u64_if(has(SampleType::PHYS_ADDR), self.physical_addr);
            e.u64_if(has(SampleType::CGROUP), self.cgroup);
            e.u64_if(has(SampleType::DATA_PAGE_SIZE), self.data_page_size);
            e.u64_if(has(SampleType::CODE_PAGE_SIZE), self.code_page_size);
            if has(SampleType::AUX) {
                let aux = self.aux.unwrap_or_default();
                let size = aux.len().next_multiple_of(8);
                e.u64(size as u64).padded(aux, size);
            }
        })
    }
}
