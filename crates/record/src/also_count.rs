//! Counters that are read when the rings are drained, and shared among the samples that came out.
//!
//! The kernel's samples carry no counts, so it may batch them. They leave here in the form of
//! `{a,b}:S`, which every reader knows.

use corescope::internal::Shares;
use corescope_perfdata::{
    Attr, AttrFlags, Counters, Endian, Events, ReadFormat, Record, RecordType, Sample, SampleType,
};
use rustc_hash::FxHashMap;

use crate::error::{Error, failed_to};
use crate::events::{Instance, OpenEvent, OpenEvents, is_much_shorter};

/// The sampled event and the counted ones, on one CPU, for one thread or all.
struct Account {
    /// Positions among the samplers, and among the instances of each. The sampled event is first.
    members: Vec<(usize, usize)>,
    /// Of every member's count, the sampled event's included.
    shares: Shares,
    /// The sampled event's total in the file.
    periods: u64,
    /// Whether it has samples in this round, and has been read for them.
    is_read: bool,
}

pub(crate) struct AlsoCount {
    /// By the sampled instance's ID.
    accounts: FxHashMap<u64, Account>,
    latest_time: u64,
}

/// Describes an event's samples as they leave here.
pub(crate) fn with_counts(opened: &Attr) -> Attr {
    let mut attr = opened.clone();
    attr.sample_type |= SampleType::READ;
    attr.read_format = ReadFormat::GROUP | ReadFormat::ID;
    // The totals are those of all threads together.
    attr.flags -= AttrFlags::INHERIT | AttrFlags::PINNED;
    attr
}

impl AlsoCount {
    pub fn new(events: &OpenEvents) -> Self {
        let place = |instance: &Instance| (instance.place, instance.tid);
        let mut accounts = FxHashMap::default();
        for team in &events.teams {
            let mut members_at: FxHashMap<_, Vec<_>> = FxHashMap::default();
            for event in team.clone() {
                for (index, instance) in events.samplers[event].instances.iter().enumerate() {
                    members_at
                        .entry(place(instance))
                        .or_default()
                        .push((event, index));
                }
            }
            // A thread may have ended between the opens.
            for members in members_at.into_values().filter(|it| it[0].0 == team.start) {
                let id = events.samplers[team.start].instances[members[0].1].id;
                let account = Account {
                    shares: Shares::new(members.len()),
                    members,
                    periods: 0,
                    is_read: false,
                };
                accounts.insert(id, account);
            }
        }
        Self {
            accounts,
            latest_time: 0,
        }
    }

    /// Reads the counters of the samples in `records`. The read also makes the CPU hand over the
    /// precise samples that it has batched, so the rings are to be drained once more.
    pub fn read(
        &mut self,
        open: &OpenEvents,
        kernel: &Events,
        records: &[u8],
    ) -> Result<(), Error> {
        for record in Record::all(records, Endian::NATIVE) {
            let event = kernel.index_of(record).unwrap_or(0);
            let time = kernel.time_of(record, event).unwrap_or(0);
            self.latest_time = self.latest_time.max(time);
            if let Some((account, _, period)) = self.sample(record, &kernel[event].attr) {
                account.shares.announce(period);
                if !std::mem::replace(&mut account.is_read, true) {
                    account.read(&open.samplers)?;
                }
            }
        }
        Ok(())
    }

    /// `records`, all of which [`Self::read`] has seen, with running totals in their samples.
    pub fn share(
        &mut self,
        open: &OpenEvents,
        [kernel, live]: [&Events; 2],
        records: &[u8],
    ) -> Vec<u8> {
        let mut out = Vec::with_capacity(2 * records.len());
        for record in Record::all(records, Endian::NATIVE) {
            let event = kernel.index_of(record).unwrap_or(0);
            match self.sample(record, &kernel[event].attr) {
                Some((account, sample, period)) => {
                    account.is_read = false;
                    account.encode(sample, period, &open.samplers, &live[event].attr, &mut out);
                }
                // Without its counts, a sample of an event that only leads would be misread.
                None if record.kind == RecordType::SAMPLE => {}
                None => out.extend_from_slice(record.bytes),
            }
        }
        out
    }

    /// Adds what was counted after the last samples, so that the file has the whole of each count.
    pub fn close(
        &mut self,
        open: &OpenEvents,
        live: &Events,
        out: &mut Vec<u8>,
    ) -> Result<(), Error> {
        for (&id, account) in &mut self.accounts {
            account.read(&open.samplers)?;
            if account.shares.given()[1..] != account.shares.totals[1..] {
                let (event, instance) = account.members[0];
                let mut sample = Sample::default();
                (sample.id, sample.time) = (Some(id), Some(self.latest_time));
                sample.cpu = Some(open.samplers[event].instances[instance].place);
                account.encode(sample, 0, &open.samplers, &live[event].attr, out);
            }
        }
        Ok(())
    }

    fn sample<'a>(
        &mut self,
        record: Record<'a>,
        attr: &Attr,
    ) -> Option<(&mut Account, Sample<'a>, u64)> {
        let sample = (record.kind == RecordType::SAMPLE).then(|| Sample::parse(record, attr))??;
        let period = sample.period.unwrap_or(attr.sample_period);
        Some((self.accounts.get_mut(&sample.id?)?, sample, period))
    }
}

impl Account {
    fn read(&mut self, events: &[OpenEvent]) -> Result<(), Error> {
        let mut sampled_for = 0;
        for (position, &(event, instance)) in self.members.iter().enumerate() {
            // The value and the time that it ran, then an ID and perhaps a count of losses.
            let mut words = [0; 4];
            let has_counter = events[event].instances[instance]
                .descriptor
                .read_words(&mut words)
                .map_err(failed_to("read the counters"))?;
            let [value, ran_for, ..] = words;
            if !has_counter || is_much_shorter(ran_for, sampled_for) {
                return Err(Error::NoCounter(events[event].name.clone()));
            }
            if position == 0 {
                sampled_for = ran_for;
            }
            self.shares.totals[position] = value;
        }
        Ok(())
    }

    fn encode(
        &mut self,
        sample: Sample<'_>,
        period: u64,
        events: &[OpenEvent],
        attr: &Attr,
        out: &mut Vec<u8>,
    ) {
        self.shares.serve(period).for_each(drop);
        // Whenever the kernel adjusts a period, the periods that it states drift from the count,
        // and would spoil each ratio. Readers drop a sample that adds nothing to the total.
        self.periods = match attr.flags.contains(AttrFlags::FREQ) && period > 0 {
            true => self.shares.given()[0].max(self.periods + 1),
            false => self.periods + period,
        };
        let values = std::iter::once(&self.periods).chain(&self.shares.given()[1..]);
        let ids = self
            .members
            .iter()
            .map(|&(event, at)| events[event].instances[at].id);
        let field: Vec<u8> = std::iter::once(self.members.len() as u64)
            .chain(values.zip(ids).flat_map(|(&value, id)| [value, id]))
            .flat_map(u64::to_ne_bytes)
            .collect();
        let mut sample = sample;
        sample.counters = Counters::parse(&field, attr.read_format, Endian::NATIVE);
        // Of a copy of the stack that fills a record, the outer end makes room.
        while !sample.encode(attr, Endian::NATIVE, out) {
            match sample.user_stack {
                Some(copy) if copy.len() > field.len() => {
                    sample.user_stack = Some(&copy[..copy.len() - field.len()])
                }
                _ => break,
            }
        }
    }
}
