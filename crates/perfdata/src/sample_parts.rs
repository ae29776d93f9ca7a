//! The compound fields of a sample: counter values, registers and branch stacks.

use crate::attr::{Attr, ReadFormat};
use crate::bytes::{Cursor, Encoder, Endian, Words};

/// The counter values in a sample, or from one `read`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Counters<'a> {
    format: ReadFormat,
    pub(crate) words: Words<'a>,
}

/// One counter's running total.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counter {
    /// The count so far.
    pub value: u64,
    /// The kernel's ID of the event.
    pub id: Option<u64>,
    /// Its records that did not fit in the ring so far.
    pub lost: Option<u64>,
    /// Which word of the field holds `value`.
    pub position: usize,
}

fn count_of(format: ReadFormat, fields: ReadFormat) -> usize {
    (format & fields).bits().count_ones() as usize
}

const TIMES: ReadFormat = ReadFormat::TOTAL_TIME_ENABLED.union(ReadFormat::TOTAL_TIME_RUNNING);
const PER_COUNTER: ReadFormat = ReadFormat::ID.union(ReadFormat::LOST);

impl<'a> Counters<'a> {
    /// Decodes the start of `bytes`.
    pub fn parse(bytes: &'a [u8], format: ReadFormat, endian: Endian) -> Option<Self> {
        Self::take(&mut Cursor::new(bytes, endian), format)
    }

    pub(crate) fn take(c: &mut Cursor<'a>, format: ReadFormat) -> Option<Self> {
        let times = count_of(format, TIMES) as u64;
        let stride = 1 + count_of(format, PER_COUNTER) as u64;
        let count = if format.contains(ReadFormat::GROUP) {
            { *c }.u64()?.checked_mul(stride)?.checked_add(1 + times)?
        } else {
            stride + times
        };
        Some(Self {
            format,
            words: c.words(count)?,
        })
    }

    /// The field as it is stored.
    pub fn words(&self) -> Words<'a> {
        self.words
    }

    /// The nanoseconds for which they were meant to count, if the format has that.
    pub fn time_enabled(&self) -> Option<u64> {
        let has_it = self.format.contains(ReadFormat::TOTAL_TIME_ENABLED);
        self.words.get(1).filter(|_| has_it)
    }

    /// The nanoseconds for which they have counted, if the format has that.
    pub fn time_running(&self) -> Option<u64> {
        let has_it = self.format.contains(ReadFormat::TOTAL_TIME_RUNNING);
        // It is the last of the times, which follow the first word.
        self.words
            .get(count_of(self.format, TIMES))
            .filter(|_| has_it)
    }

    /// Each counter, the group's leader first.
    pub fn iter(&self) -> impl Iterator<Item = Counter> + use<'a> {
        let Self { format, words } = *self;
        let times = count_of(format, TIMES);
        // A lone counter has its times between its value and its ID.
        let (first, gap) = if format.contains(ReadFormat::GROUP) {
            (1 + times, 0)
        } else {
            (0, times)
        };
        let stride = 1 + gap + count_of(format, PER_COUNTER);
        (first..words.len())
            .step_by(stride)
            .filter_map(move |position| {
                let field = |flag, at| words.get(at).filter(|_| format.contains(flag));
                Some(Counter {
                    value: words.get(position)?,
                    id: field(ReadFormat::ID, position + gap + 1),
                    lost: field(ReadFormat::LOST, position + stride - 1),
                    position,
                })
            })
    }
}

const ABI_SIMD: u64 = 1 << 2;

/// Sampled registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Registers<'a> {
    /// 1 for a 32-bit task and 2 for a 64-bit one.
    pub abi: u64,
    /// Which registers `values` holds, by the architecture's perf numbering.
    pub mask: u64,
    /// One value for each bit of `mask`, lowest first.
    pub values: Words<'a>,
}

impl<'a> Registers<'a> {
    /// Registers of this ABI.
    pub fn new(abi: u64, mask: u64, values: Words<'a>) -> Self {
        Self { abi, mask, values }
    }

    /// Each register's number and value.
    pub fn iter(&self) -> impl Iterator<Item = (u32, u64)> + use<'a> {
        let mask = self.mask;
        (0..64)
            .filter(move |bit| mask >> bit & 1 == 1)
            .zip(self.values.iter())
    }

    /// The inner `None` is a task that has no such registers, as a kernel thread has no user ones.
    pub(crate) fn take(c: &mut Cursor<'a>, mask: u64) -> Option<Option<Self>> {
        let abi = c.u64()?;
        if abi == 0 {
            return Some(None);
        }
        let values = c.words(mask.count_ones().into())?;
        if abi & ABI_SIMD != 0 {
            // Vector and predicate registers follow, each kind announced by a number and a width.
            let mut size = || c.u64()?.checked_mul(c.u64()?);
            let words = size()?.checked_add(size()?)?;
            c.words(words)?;
        }
        Some(Some(Self::new(abi & !ABI_SIMD, mask, values)))
    }

    pub(crate) fn encode(registers: Option<Self>, e: &mut Encoder<'_>) {
        match registers {
            Some(registers) => e.u64(registers.abi).words(registers.values.iter()),
            None => e.u64(0),
        };
    }
}

/// The most recent branches before a sample, newest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Branches<'a> {
    hardware_index: Option<u64>,
    entries: Words<'a>,
    counters: Words<'a>,
}

/// One taken branch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Branch {
    /// The address of the branch.
    pub from: u64,
    /// The address of its target.
    pub to: u64,
    /// Whether it was mispredicted, if the hardware says.
    pub mispredicted: Option<bool>,
    /// Whether it ran inside a transaction.
    pub in_transaction: bool,
    /// Whether it aborted one.
    pub abort: bool,
    /// Cycles since the branch before, or 0 if the hardware does not count them.
    pub cycles: u16,
    /// `PERF_BR_*`, or 0 if unknown.
    pub kind: u8,
}

const BRANCH_CALL_STACK: u64 = 1 << 11;
const BRANCH_HW_INDEX: u64 = 1 << 17;
const BRANCH_COUNTERS: u64 = 1 << 19;

impl Attr {
    /// Whether the branch stack holds the open calls instead of the last branches.
    pub fn branches_are_calls(&self) -> bool {
        self.branch_sample_type & BRANCH_CALL_STACK != 0
    }
}

impl<'a> Branches<'a> {
    /// Three words for each branch.
    #[doc(hidden)]
    pub fn new(entries: Words<'a>) -> Self {
        Self {
            hardware_index: None,
            counters: Words::new(&[], entries.endian()),
            entries,
        }
    }

    pub(crate) fn take(c: &mut Cursor<'a>, attr: &Attr) -> Option<Self> {
        let has = |flag| attr.branch_sample_type & flag != 0;
        let count = c.u64()?;
        Some(Self {
            hardware_index: c.u64_if(has(BRANCH_HW_INDEX))?,
            entries: c.words(count.checked_mul(3)?)?,
            counters: c.words(if has(BRANCH_COUNTERS) { count } else { 0 })?,
        })
    }

    pub(crate) fn encode(branches: Option<Self>, attr: &Attr, e: &mut Encoder<'_>) {
        let has = |flag| attr.branch_sample_type & flag != 0;
        e.u64(branches.map_or(0, |branches| branches.entries.len() as u64 / 3));
        e.u64_if(
            has(BRANCH_HW_INDEX),
            branches.and_then(|branches| branches.hardware_index),
        );
        if let Some(branches) = branches {
            e.copy_words(branches.entries);
            e.words(branches.counters.iter().filter(|_| has(BRANCH_COUNTERS)));
        }
    }

    /// Each branch, newest first.
    pub fn iter(&self) -> impl Iterator<Item = Branch> + use<'a> {
        let entries = self.entries;
        (0..entries.len()).step_by(3).filter_map(move |at| {
            let flags = entries.get(at + 2)?;
            // Big-endian compilers lay the same bit fields out from the top.
            let field = |start: u32, width: u32| {
                let shift = match entries.endian() {
                    Endian::Little => start,
                    Endian::Big => 64 - start - width,
                };
                flags >> shift & ((1 << width) - 1)
            };
            Some(Branch {
                from: entries.get(at)?,
                to: entries.get(at + 1)?,
                mispredicted: (field(0, 2) != 0).then_some(field(1, 1) == 0),
                in_transaction: field(2, 1) == 1,
                abort: field(3, 1) == 1,
                cycles: field(4, 16) as u16,
                kind: field(20, 4) as u8,
            })
        })
    }
}
