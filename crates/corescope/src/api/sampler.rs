//! Samples, through the kernel's ring buffers.

use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use corescope_perfdata::{
    self as perfdata, AttrFlags, RecordType, Sample, SampleId, SampleType, Side,
};

use super::error::Error;
use super::opened::Opened;
use super::rings::{Rings, Waiter, check_period};
use super::{Counter, Event, Result, Target};
use crate::count::Count;

/// How often to sample, and what besides the address, thread, time, CPU and period.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sampling {
    rate: u64,
    fields: SampleType,
    flags: AttrFlags,
    buffer_size: usize,
}

impl Sampling {
    /// Once in `period` events.
    pub fn every(period: u64) -> Self {
        let fields = SampleType::IP | SampleType::TID | SampleType::TIME | SampleType::CPU;
        Self {
            rate: period,
            fields,
            flags: AttrFlags::SAMPLE_ID_ALL | AttrFlags::WATERMARK,
            buffer_size: 256 << 10,
        }
    }

    /// So many times in a second of running. The kernel adjusts the period.
    pub fn frequency(hertz: u64) -> Self {
        // With a fixed period, this field would make software events overflow every time.
        Self::every(hertz).with(SampleType::PERIOD, AttrFlags::FREQ)
    }

    fn with(self, fields: SampleType, flags: AttrFlags) -> Self {
        Self {
            fields: self.fields | fields,
            flags: self.flags | flags,
            ..self
        }
    }

    /// The kernel's walk of the frame pointers. [`perfdata::chain_items`] decodes it.
    #[must_use]
    pub fn call_chains(self) -> Self {
        self.with(SampleType::CALLCHAIN, AttrFlags::empty())
    }

    /// The address of the data, and where it came from.
    #[must_use]
    pub fn data_addresses(self) -> Self {
        self.with(SampleType::ADDR | SampleType::DATA_SRC, AttrFlags::empty())
    }

    /// A tracepoint's fields.
    #[must_use]
    pub fn raw_data(self) -> Self {
        self.with(SampleType::RAW, AttrFlags::empty())
    }

    /// Records of new code, and of threads that start, get a name or end.
    #[must_use]
    pub fn tasks_and_mappings(self) -> Self {
        use AttrFlags as F;
        self.with(
            SampleType::empty(),
            F::MMAP | F::MMAP2 | F::COMM | F::COMM_EXEC | F::TASK,
        )
    }

    /// Records of getting and leaving a CPU.
    #[must_use]
    pub fn context_switches(self) -> Self {
        self.with(SampleType::empty(), AttrFlags::CONTEXT_SWITCH)
    }

    /// The bytes of each ring, rounded up to a power of two, and at most 1 GiB. The default is 256 KiB.
    #[must_use]
    pub fn buffer_size(self, bytes: usize) -> Self {
        Self {
            buffer_size: bytes,
            ..self
        }
    }
}

/// What a [`Sampler`] gets from the kernel.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Record<'a> {
    /// A sample. Its `period` is always there.
    Sample(&'a Sample<'a>),
    /// A mapping, a task's start or end, a context switch, or [a loss](Side::Lost); and its time.
    Side(Side<'a>, SampleId),
    /// Any other, such as the kernel's pausing of a sampler that fires too often.
    Other(perfdata::Record<'a>),
}

/// Samples one event.
///
/// ```
/// use corescope::{Record, Sampler, Sampling};
///
/// # fn main() -> corescope::Result<()> {
/// # if corescope::Counter::new("dummy").is_err() { eprintln!("SKIPPED: no permission"); return Ok(()); }
/// let mut sampler = Sampler::new("page-faults", Sampling::every(10).data_addresses())?;
/// sampler.enable()?;
/// std::hint::black_box(vec![1_u8; 64 << 20]);
/// let mut pages = Vec::new();
/// sampler.drain(|record| {
///     if let Record::Sample(sample) = record {
///         pages.push(sample.addr);
///     }
/// })?;
/// assert!(!pages.is_empty());
/// # Ok(()) }
/// ```
///
/// Its descriptor, for `poll` or an async runtime, becomes readable each time that a quarter of a
/// ring has filled.
#[derive(Debug)]
pub struct Sampler {
    rings: Rings,
    waiter: Waiter,
    counter: Counter,
}

impl Sampler {
    /// On the calling thread.
    pub fn new(event: impl Into<Event>, sampling: Sampling) -> Result<Self> {
        Self::on(event, sampling, &Target::this_thread())
    }

    /// On any target, with a ring for each of its CPUs or threads.
    pub fn on(event: impl Into<Event>, sampling: Sampling, target: &Target) -> Result<Self> {
        let rate = check_period(sampling.rate)?;
        if sampling.buffer_size > 1 << 30 {
            return Err(Error::misuse("a ring buffer is at most 1 GiB"));
        }
        let size = sampling
            .buffer_size
            .max(rustix::param::page_size())
            .next_power_of_two();
        let opened = Opened::open(&[event.into()], target, true, |attr, _| {
            (attr.sample_period, attr.sample_type, attr.wakeup) =
                (rate, sampling.fields, size as u32 / 4);
            attr.flags |= sampling.flags;
            attr.flags.set(
                AttrFlags::EXCLUDE_CALLCHAIN_KERNEL,
                attr.flags.contains(AttrFlags::EXCLUDE_KERNEL),
            );
        })?;
        let waiter = Waiter::new()?;
        Ok(Self {
            rings: Rings::map(&opened, size, &waiter)?,
            waiter,
            counter: Counter::of(opened),
        })
    }

    /// Starts sampling, or goes on.
    pub fn enable(&self) -> Result<()> {
        self.counter.enable()
    }

    /// Stops sampling. What is in the rings stays.
    pub fn disable(&self) -> Result<()> {
        self.counter.disable()
    }

    /// The count of all events so far, sampled or not.
    pub fn read(&self) -> Result<Count> {
        self.counter.read()
    }

    /// Sleeps until a ring wants draining, a signal comes, or `timeout` has passed.
    pub fn wait(&self, timeout: Duration) -> Result<()> {
        self.waiter.wait(Some(timeout))
    }

    /// Visits the records that are there now, without copying them: one ring after another, and
    /// in order of time within each. A full ring tells of its loss before its next record.
    pub fn drain(&mut self, mut visit: impl FnMut(Record<'_>)) -> Result<()> {
        self.waiter.wait(Some(Duration::ZERO))?;
        let attr = &self.counter.opened.attr;
        self.rings.drain(|record| {
            let sample = (record.kind == RecordType::SAMPLE)
                .then(|| Sample::parse(record, attr))
                .flatten();
            match (
                sample,
                Side::parse(record).zip(SampleId::parse(record, attr)),
            ) {
                (Some(mut sample), _) => {
                    sample.period.get_or_insert(attr.sample_period);
                    visit(Record::Sample(&sample));
                }
                (None, Some((side, id))) => visit(Record::Side(side, id)),
                (None, None) => visit(Record::Other(record)),
            }
        });
        Ok(())
    }

    /// As [`Counter::notes`].
    pub fn notes(&self) -> &[String] {
        self.counter.notes()
    }
}

impl AsFd for Sampler {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.waiter.as_fd()
    }
}
