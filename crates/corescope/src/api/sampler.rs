//! Samples, through the kernel's ring buffers.

use std::collections::HashMap;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use corescope_events::BranchFilter;
use corescope_perfdata::{
    self as perfdata, Attr, AttrFlags, Endian, RecordType, Sample, SampleId, SampleType, Side,
};

use super::companions::{Apart, Companions, Reads};
use super::error::Error;
use super::group::reading;
use super::opened::{Opened, VALUES};
use super::rings::{Rings, Waiter, check_period};
use super::{Event, Result, Target};
use crate::attr::{LBR_CALL_STACK, record_branches, states_fixed_period};
use crate::count::Count;

/// How often to sample, and what besides the address, thread, time, CPU and period.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sampling {
    rate: u64,
    fields: SampleType,
    flags: AttrFlags,
    branches: Option<BranchFilter>,
    user_registers: u64,
    stack_size: u32,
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
            branches: None,
            user_registers: 0,
            stack_size: 0,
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

    /// What an unwinder needs: [`Sample::user_registers`], and up to `bytes` of the user's stack in
    /// [`Sample::user_stack`]. `registers` has a bit for each, numbered as in `asm/perf_regs.h`.
    /// `bytes` is a multiple of 8 below 64 KiB.
    ///
    /// With a precise event, the registers and the stack are of different moments.
    #[must_use]
    pub fn stack_copies(self, registers: u64, bytes: u32) -> Self {
        let fields = SampleType::REGS_USER | SampleType::STACK_USER;
        Self {
            user_registers: registers,
            stack_size: bytes,
            ..self.with(fields, AttrFlags::empty())
        }
    }

    /// The last taken branches that pass `filter`, in [`Sample::branches`]. This takes a hardware
    /// event, and a CPU with branch records such as Intel's LBR.
    #[must_use]
    pub fn branches(self, filter: BranchFilter) -> Self {
        Self {
            branches: Some(filter),
            ..self
        }
    }

    /// Instead of the last branches, the calls of user code that have not returned, innermost first.
    #[must_use]
    pub fn lbr_call_stacks(self) -> Self {
        self.branches(LBR_CALL_STACK)
    }

    /// The address of the data, and where it came from.
    #[must_use]
    pub fn data_addresses(self) -> Self {
        self.with(SampleType::ADDR | SampleType::DATA_SRC, AttrFlags::empty())
    }

    /// The cost of what was sampled, such as a load's latency in cycles.
    #[must_use]
    pub fn weights(self) -> Self {
        self.with(SampleType::WEIGHT, AttrFlags::empty())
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
    opened: Opened,
    companions: Option<Companions>,
    /// For the sample being visited.
    counts: Vec<u64>,
    notes: Vec<String>,
}

impl Sampler {
    /// On the calling thread.
    pub fn new(event: impl Into<Event>, sampling: Sampling) -> Result<Self> {
        Self::on(event, sampling, &Target::this_thread())
    }

    /// On any target, with a ring for each of its CPUs or threads.
    pub fn on(event: impl Into<Event>, sampling: Sampling, target: &Target) -> Result<Self> {
        Self::open(&[event.into()], sampling, target)
    }

    /// Samples `event`, and counts `others` beside it. [`Self::drain_with_counts`] gives each
    /// sample its part of them.
    ///
    /// ```
    /// use corescope::{Reads, Record, Sampler, Sampling, Target};
    ///
    /// # fn main() -> corescope::Result<()> {
    /// # if corescope::Counter::new("dummy").is_err() { eprintln!("SKIPPED: no permission"); return Ok(()); }
    /// // With a PMU: "mem_load_retired.l2_miss:pp" beside "instructions".
    /// let (sampling, target) = (Sampling::every(10), Target::this_thread());
    /// let mut sampler =
    ///     Sampler::counting("page-faults", sampling, ["task-clock"], Reads::InEachSample, &target)?;
    /// sampler.enable()?;
    /// std::hint::black_box(vec![1_u8; 64 << 20]);
    /// let mut nanoseconds = std::collections::HashMap::new();
    /// sampler.drain_with_counts(|record, counts| {
    ///     if let Record::Sample(sample) = record {
    ///         *nanoseconds.entry(sample.ip).or_insert(0) += counts[0];
    ///     }
    /// })?;
    /// assert!(nanoseconds.values().sum::<u64>() > 0);
    /// # Ok(()) }
    /// ```
    pub fn counting(
        event: impl Into<Event>,
        sampling: Sampling,
        others: impl IntoIterator<Item = impl Into<Event>>,
        reads: Reads,
        target: &Target,
    ) -> Result<Self> {
        let mut events = vec![event.into()];
        events.extend(others.into_iter().map(Into::into));
        let sampling = sampling.with(SampleType::IDENTIFIER, AttrFlags::empty());
        let mut this = match reads {
            Reads::InEachSample => Self {
                companions: Some(Companions::InSamples(HashMap::new())),
                ..Self::open(
                    &events,
                    sampling.with(SampleType::READ, AttrFlags::empty()),
                    target,
                )?
            },
            // Counts that were multiplexed apart from the samples could not be shared among them.
            Reads::AtEachDrain => {
                let pinned = sampling.with(SampleType::empty(), AttrFlags::PINNED);
                let mut this = Self::open(&events[..1], pinned, target)?;
                let counted = Opened::open(&events[1..], target, true, |attr, _| {
                    attr.flags.set(AttrFlags::PINNED, leads(attr));
                })?;
                let unsaid = counted
                    .notes
                    .iter()
                    .filter(|note| !this.opened.notes.contains(note));
                this.notes.extend(unsaid.cloned());
                this.companions = Some(Companions::AtDrains(Box::new(Apart::new(
                    &this.opened,
                    counted,
                )?)));
                this
            }
        };
        this.counts = vec![0; events.len() - 1];
        Ok(this)
    }

    /// The first event is sampled, and leads the others.
    fn open(events: &[Event], sampling: Sampling, target: &Target) -> Result<Self> {
        let rate = check_period(sampling.rate)?;
        if sampling.buffer_size > 1 << 30 {
            return Err(Error::misuse("a ring buffer is at most 1 GiB"));
        }
        let is_valid_copy = sampling.user_registers != 0
            && sampling.stack_size < 64 << 10
            && sampling.stack_size.is_multiple_of(8);
        if sampling.fields.contains(SampleType::STACK_USER) && !is_valid_copy {
            return Err(Error::misuse(
                "a stack copy needs at least one register, and a size that is a multiple of 8 below 64 KiB",
            ));
        }
        let size = sampling
            .buffer_size
            .max(rustix::param::page_size())
            .next_power_of_two();
        let opened = Opened::open(events, target, true, |attr, _| {
            if leads(attr) {
                (attr.sample_period, attr.sample_type, attr.wakeup) =
                    (rate, sampling.fields, size as u32 / 4);
                if states_fixed_period(attr.kind, rate) {
                    attr.sample_type |= SampleType::PERIOD;
                }
                if let Some(filter) = sampling.branches {
                    record_branches(attr, filter);
                }
                (attr.sample_regs_user, attr.sample_stack_user) =
                    (sampling.user_registers, sampling.stack_size);
                attr.flags |= sampling.flags;
                attr.flags.set(
                    AttrFlags::EXCLUDE_CALLCHAIN_KERNEL,
                    attr.flags.contains(AttrFlags::EXCLUDE_KERNEL),
                );
            }
        })?;
        let waiter = Waiter::new()?;
        Ok(Self {
            rings: Rings::map(&opened, size, &waiter)?,
            waiter,
            companions: None,
            counts: Vec::new(),
            notes: opened.notes.clone(),
            opened,
        })
    }

    fn apart(&self) -> Option<&Opened> {
        match &self.companions {
            Some(Companions::AtDrains(apart)) => Some(&apart.opened),
            _ => None,
        }
    }

    /// Starts sampling, or goes on.
    pub fn enable(&self) -> Result<()> {
        self.apart()
            .into_iter()
            .chain([&self.opened])
            .try_for_each(Opened::enable)
    }

    /// Stops sampling. What is in the rings stays.
    pub fn disable(&self) -> Result<()> {
        [&self.opened]
            .into_iter()
            .chain(self.apart())
            .try_for_each(Opened::disable)
    }

    /// The count of all events so far, sampled or not.
    pub fn read(&self) -> Result<Count> {
        Ok(totals(&self.opened)?[0])
    }

    /// The whole count of each event that is [counted](Self::counting) beside the sampled one. It
    /// includes what came after the last sample.
    pub fn read_others(&self) -> Result<Vec<Count>> {
        match self.apart() {
            Some(counted) => totals(counted),
            None => Ok(totals(&self.opened)?.split_off(1)),
        }
    }

    /// Sleeps until a ring wants draining, a signal comes, or `timeout` has passed.
    pub fn wait(&self, timeout: Duration) -> Result<()> {
        self.waiter.wait(Some(timeout))
    }

    /// Visits the records that are there now, without copying them: one ring after another, and
    /// in order of time within each. A full ring tells of its loss before its next record.
    pub fn drain(&mut self, mut visit: impl FnMut(Record<'_>)) -> Result<()> {
        self.drain_with_counts(|record, _| visit(record))
    }

    /// As [`Self::drain`], with a sample's part of each event that is [counted](Self::counting)
    /// beside it. Other records get no counts. [`Reads::AtEachDrain`] copies the records once.
    pub fn drain_with_counts(&mut self, mut visit: impl FnMut(Record<'_>, &[u64])) -> Result<()> {
        self.waiter.wait(Some(Duration::ZERO))?;
        let attr = &self.opened.attr;
        let mut held = Vec::new();
        if let Some(Companions::AtDrains(apart)) = &mut self.companions {
            // A read makes the CPU hand over the precise samples that it has batched.
            totals(&self.opened)?;
            apart.read()?;
            self.rings.drain(|record| {
                held.extend_from_slice(record.bytes);
                if let Some(sample) = sample_in(record, attr)
                    && let Some(shares) = apart.shares_of(&sample)
                {
                    shares.announce(sample.period.unwrap_or(0));
                }
            });
        }
        let was_held = self.apart().is_some();
        let mut deliver = |record: perfdata::Record<'_>| {
            if let Some(sample) = sample_in(record, attr) {
                let companions = self.companions.as_mut();
                let served =
                    companions.and_then(|it| it.serve(&sample, attr.flags, &mut self.counts));
                return visit(
                    Record::Sample(&sample),
                    served.map_or(&[], |()| &self.counts),
                );
            }
            match Side::parse(record).zip(SampleId::parse(record, attr)) {
                Some((side, id)) => visit(Record::Side(side, id), &[]),
                None => visit(Record::Other(record), &[]),
            }
        };
        match was_held {
            true => perfdata::Record::all(&held, Endian::NATIVE).for_each(deliver),
            false => self.rings.drain(&mut deliver),
        }
        Ok(())
    }

    /// As [`Counter::notes`](crate::Counter::notes).
    pub fn notes(&self) -> &[String] {
        &self.notes
    }
}

/// Only a group's leader is opened disabled.
fn leads(attr: &Attr) -> bool {
    attr.flags.contains(AttrFlags::DISABLED)
}

fn totals(opened: &Opened) -> Result<Vec<Count>> {
    let zeros = vec![0; VALUES + opened.names.len()];
    let mut sums = zeros.clone();
    opened.read(&mut sums, &mut zeros.clone(), &zeros)?;
    let count = |position| reading(&sums, position).unwrap_or_default().count();
    Ok((0..opened.names.len()).map(count).collect())
}

fn sample_in<'a>(record: perfdata::Record<'a>, attr: &Attr) -> Option<Sample<'a>> {
    let mut sample = (record.kind == RecordType::SAMPLE).then(|| Sample::parse(record, attr))??;
    sample.period.get_or_insert(attr.sample_period);
    Some(sample)
}

impl AsFd for Sampler {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.waiter.as_fd()
    }
}
