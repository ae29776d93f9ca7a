//! The events that trace is turned into.

use corescope_perfdata::auxtrace::Synth;
use corescope_perfdata::{Attr, AttrFlags, Event, Header, SampleType as S};

use super::hardware::TraceKind;
use super::options::ItraceOptions;
use super::spe::{self, Trigger};
use super::{Purpose, pebs};

const INSTRUCTIONS: u64 = 1;
const BRANCHES: u64 = 4;
const ANY_BRANCH: u64 = 1 << 3;
/// Far from the kernel's own IDs, which count up from 1.
const ID_DISTANCE: u64 = 1_000_000_000;
/// In the config of `intel_pt`.
const PT_POWER_EVENTS: u64 = 1 << 4;

/// Positions among the recording's events.
#[derive(Clone, Debug, Default)]
pub(super) struct Synthesised {
    pub branches: Option<usize>,
    pub instructions: Option<usize>,
    pub transactions: Option<usize>,
    /// Each after the config of its [`Synth`].
    pub synth: Vec<(u64, usize)>,
    /// Each after the event that wrote its PEBS records to the trace.
    pub pebs: Vec<(usize, usize)>,
    pub operations: Vec<(Trigger, usize)>,
}

/// The recording's events, and those that are added to them.
pub(super) struct Maker<'a> {
    events: Vec<Event>,
    first_id: u64,
    /// What all of the new ones start from.
    common: Attr,
    traced: &'a Attr,
    options: &'a ItraceOptions,
}

impl<'a> Maker<'a> {
    /// The events take after the one that traced, and its samples have `place`: a CPU, a time or both.
    pub fn new(
        header: &Header,
        traced: &'a Attr,
        options: &'a ItraceOptions,
        purpose: Purpose,
        place: S,
    ) -> Self {
        let levels = AttrFlags::EXCLUDE_USER
            | AttrFlags::EXCLUDE_KERNEL
            | AttrFlags::EXCLUDE_HV
            | AttrFlags::EXCLUDE_HOST
            | AttrFlags::EXCLUDE_GUEST;
        let clock = AttrFlags::SAMPLE_ID_ALL | AttrFlags::USE_CLOCKID;
        let mut common = Attr::new(Attr::TYPE_HARDWARE, 0);
        (common.clockid, common.sample_period) = (traced.clockid, 1);
        common.flags = traced.flags & (levels | clock);
        common.sample_type = traced.sample_type & (S::ID | S::STREAM_ID) | place;
        common.sample_type |= S::IDENTIFIER | S::IP | S::TID | S::PERIOD;
        common.sample_type.set(S::RAW, purpose != Purpose::File);
        let highest = header.events.iter().flat_map(|event| &event.ids).max();
        Self {
            events: header.events.to_vec(),
            first_id: highest
                .map_or(0, |id| id.wrapping_add(1))
                .wrapping_add(ID_DISTANCE),
            common,
            traced,
            options,
        }
    }

    fn add(&mut self, name: Option<&str>, change: impl FnOnce(&mut Attr)) -> usize {
        let (mut attr, at) = (self.common.clone(), self.events.len());
        change(&mut attr);
        let mut event = Event::new(attr, vec![self.first_id.wrapping_add(at as u64)]);
        name.into_iter()
            .for_each(|name| name.clone_into(&mut event.name));
        self.events.push(event);
        at
    }

    /// One whose samples have any stack and last branches that were asked for.
    fn add_with_history(&mut self, name: Option<&str>, period: u64) -> usize {
        let options = self.options;
        self.add(name, |attr| {
            (attr.config, attr.sample_period) = (INSTRUCTIONS, period);
            if let Some(depth) = options.stack_depth {
                attr.sample_type |= S::CALLCHAIN;
                attr.sample_max_stack = depth as u16;
            }
            if options.last_branches.is_some() {
                attr.sample_type |= S::BRANCH_STACK;
                attr.branch_sample_type = ANY_BRANCH;
            }
        })
    }

    /// Adds the events to `header`. `period` is that of instructions.
    pub fn finish(
        mut self,
        header: &mut Header,
        kind: TraceKind,
        period: Option<u64>,
    ) -> Synthesised {
        let made = match kind {
            TraceKind::ArmSpe => self.of_operations(period),
            _ => self.of_path(period),
        };
        header.events = Header::new(header.endian, self.events, header.features.clone()).events;
        made
    }

    fn of_path(&mut self, period: Option<u64>) -> Synthesised {
        let (options, recorded) = (self.options, self.events.clone());
        let branches = options.has_branches().then(|| {
            self.add(None, |attr| {
                attr.config = BRANCHES;
                attr.sample_type |= S::ADDR;
            })
        });
        let instructions = period.map(|period| self.add_with_history(None, period));
        let transactions = options
            .has('x')
            .then(|| self.add_with_history(Some("transactions"), 1));
        let has_sleep = options.has('p') && self.traced.config & PT_POWER_EVENTS != 0;
        let kinds = [
            (options.has('w'), &[Synth::PTWRITE][..]),
            (options.has('p'), &[Synth::FREQUENCY, Synth::SYNC]),
            (
                has_sleep,
                &[
                    Synth::MWAIT,
                    Synth::POWER_ENTRY,
                    Synth::HALT,
                    Synth::POWER_EXIT,
                ],
            ),
        ];
        let configs = kinds.into_iter().filter(|it| it.0).flat_map(|it| it.1);
        let synth = configs.map(|&config| {
            let event = self.add(Synth::name_of(config), |attr| {
                (attr.kind, attr.config) = (Synth::TYPE, config);
                attr.sample_type |= S::RAW;
            });
            (config, event)
        });
        let synth = synth.collect();
        let writes_to_trace = |it: &(usize, &Event)| {
            options.has('o') && it.1.attr.flags.contains(AttrFlags::AUX_OUTPUT)
        };
        let pebs = recorded
            .iter()
            .enumerate()
            .filter(writes_to_trace)
            .map(|(at, event)| {
                let made = self.add(Some(&event.name), |attr| {
                    let own = &event.attr;
                    (attr.kind, attr.config, attr.sample_period) =
                        (own.kind, own.config, own.sample_period);
                    if own.flags.contains(AttrFlags::FREQ) {
                        attr.sample_period = 1;
                    }
                    attr.sample_type -= S::RAW;
                    pebs::keep_known_fields(attr, own);
                });
                (at, made)
            });
        Synthesised {
            pebs: pebs.collect(),
            operations: Vec::new(),
            branches,
            instructions,
            transactions,
            synth,
        }
    }

    fn of_operations(&mut self, period: Option<u64>) -> Synthesised {
        self.common.sample_type |=
            S::ADDR | S::DATA_SRC | S::WEIGHT | self.traced.sample_type & S::PHYS_ADDR;
        let options = self.options;
        let wanted = spe::EVENTS.into_iter().filter(|it| options.has(it.0));
        let operations = wanted.map(|(_, name, trigger)| {
            let event = self.add(Some(name), |attr| {
                if let Some(period) = period.filter(|_| trigger == Trigger::Any) {
                    (attr.config, attr.sample_period) = (INSTRUCTIONS, period);
                }
            });
            (trigger, event)
        });
        Synthesised {
            operations: operations.collect(),
            ..Synthesised::default()
        }
    }
}
