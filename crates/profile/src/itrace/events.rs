//! The events that trace is turned into, and their records.

use std::sync::Arc;

use corescope_perfdata::auxtrace::{Failure, TraceRecord};
use corescope_perfdata::{
    Attr, AttrFlags, Chunk, Endian, Event, Header, Held, Record, Sample, SampleId, SampleType,
};

use super::options::ItraceOptions;
use super::{Purpose, Visit};
use crate::error::Error;
use crate::space::Space;

const INSTRUCTIONS: u64 = 1;
const BRANCHES: u64 = 4;
const ANY_BRANCH: u64 = 1 << 3;
/// Far from the kernel's own IDs, which count up from 1.
const ID_DISTANCE: u64 = 1_000_000_000;
const CHUNK_BYTES: usize = 64 << 10;

/// Positions among the recording's events.
#[derive(Clone, Copy, Debug)]
pub(super) struct Synthesised {
    pub branches: Option<usize>,
    pub instructions: Option<usize>,
}

impl Synthesised {
    /// Adds the events to `header`. They take after the event that traced.
    pub fn add_to(
        header: &mut Header,
        traced: &Attr,
        options: &ItraceOptions,
        purpose: Purpose,
        has_times: bool,
    ) -> Self {
        use SampleType as S;
        let levels = AttrFlags::EXCLUDE_USER
            | AttrFlags::EXCLUDE_KERNEL
            | AttrFlags::EXCLUDE_HV
            | AttrFlags::EXCLUDE_HOST
            | AttrFlags::EXCLUDE_GUEST;
        let clock = AttrFlags::SAMPLE_ID_ALL | AttrFlags::USE_CLOCKID;
        let mut common = Attr::new(Attr::TYPE_HARDWARE, 0);
        common.clockid = traced.clockid;
        common.flags = traced.flags & (levels | clock);
        common.sample_type = traced.sample_type & (S::CPU | S::ID | S::STREAM_ID);
        common.sample_type |= S::IDENTIFIER | S::IP | S::TID | S::PERIOD;
        common.sample_type.set(S::TIME, has_times);
        common.sample_type.set(S::RAW, purpose != Purpose::File);

        let mut events = header.events.to_vec();
        let highest = events.iter().flat_map(|event| &event.ids).max();
        let first_id = highest
            .map_or(0, |id| id.wrapping_add(1))
            .wrapping_add(ID_DISTANCE);
        let mut add = |attr: Attr| {
            events.push(Event::new(
                attr,
                vec![first_id.wrapping_add(events.len() as u64)],
            ));
            events.len() - 1
        };
        let branches = options.has_branches().then(|| {
            let mut attr = common.clone();
            (attr.config, attr.sample_period) = (BRANCHES, 1);
            attr.sample_type |= S::ADDR;
            add(attr)
        });
        let instructions = options.period.map(|period| {
            let mut attr = common.clone();
            (attr.config, attr.sample_period) = (INSTRUCTIONS, period);
            if let Some(depth) = options.stack_depth {
                attr.sample_type |= S::CALLCHAIN;
                attr.sample_max_stack = depth as u16;
            }
            if options.last_branches.is_some() {
                attr.sample_type |= S::BRANCH_STACK;
                attr.branch_sample_type = ANY_BRANCH;
            }
            add(attr)
        });
        header.events = Header::new(header.endian, events, header.features.clone()).events;
        Self {
            branches,
            instructions,
        }
    }
}

/// Gathers records into chunks, and hands those on.
pub(super) struct Outlet<'a> {
    header: &'a Header,
    visit: &'a mut Visit<'a>,
    bytes: Vec<u8>,
    /// The event and the time of each record.
    labels: Vec<(usize, Option<u64>)>,
    /// The mappings that their addresses are in.
    space: Arc<Space>,
    /// How many samples are still to be left out.
    skip: u64,
    failure: Option<Error>,
}

impl<'a> Outlet<'a> {
    pub fn new(header: &'a Header, skip: u64, visit: &'a mut Visit<'a>) -> Self {
        Self {
            header,
            visit,
            bytes: Vec::new(),
            labels: Vec::new(),
            space: Arc::default(),
            skip,
            failure: None,
        }
    }

    pub fn endian(&self) -> Endian {
        self.header.endian
    }

    pub fn move_to(&mut self, space: &Arc<Space>) {
        if !Arc::ptr_eq(space, &self.space) {
            self.flush();
            self.space = Arc::clone(space);
        }
    }

    #[inline]
    pub fn sample(&mut self, event: usize, sample: &mut Sample<'_>) {
        if self.skip > 0 {
            self.skip -= 1;
            return;
        }
        let Event { attr, ids, .. } = &self.header.events[event];
        (sample.id, sample.stream_id) = (Some(ids[0]), Some(ids[0]));
        // The limits on stacks and last branches keep it well within a record.
        if sample.encode(attr, self.header.endian, &mut self.bytes) {
            self.label(event, sample.time);
        }
    }

    pub fn error(&mut self, failure: Failure<'_>) {
        let (attr, endian) = (&self.header.events[0].attr, self.header.endian);
        TraceRecord::Failure(failure).encode(&SampleId::default(), attr, endian, &mut self.bytes);
        self.label(0, None);
    }

    #[inline]
    fn label(&mut self, event: usize, time: Option<u64>) {
        self.labels.push((event, time));
        if self.bytes.len() >= CHUNK_BYTES {
            self.flush();
        }
    }

    fn flush(&mut self) {
        if self.labels.is_empty() {
            return;
        }
        let chunk = &Arc::new(Chunk::from(self.bytes.clone()));
        let mut offset = 0;
        for (record, (event, time)) in
            Record::all(chunk, self.header.endian).zip(self.labels.drain(..))
        {
            if self.failure.is_none() {
                let held = Held::new(record, event, time, chunk, offset);
                self.failure = (self.visit)(held, Some(&self.space)).err();
            }
            offset += record.bytes.len();
        }
        self.bytes.clear();
    }

    pub fn check(&mut self) -> Result<(), Error> {
        self.failure.take().map_or(Ok(()), Err)
    }

    /// Hands on what has gathered, and then a record of the file, if there is one.
    pub fn pass(&mut self, held: Option<Held<'_>>) -> Result<(), Error> {
        self.flush();
        self.check()?;
        held.map_or(Ok(()), |held| (self.visit)(held, None))
    }
}
