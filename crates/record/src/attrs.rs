//! From options and events to attrs: those that the kernel gets, and those that the file states.

use corescope::internal::{
    LBR_CALL_STACK, base_attr, fit_period, is_ibs, record_branches, states_fixed_period, sysctl,
    takes_a_counter,
};
use corescope_events::{CallGraph, Event, Group};
use corescope_perfdata::{Attr, AttrFlags, ReadFormat, SampleType};
use corescope_symbols::Arch;
use corescope_workload::Target;

use crate::backlog::SHORT_COPY;
use crate::clock::Clock;
use crate::error::Error;
use crate::lineup::reader_of;
use crate::options::{Options, Rate, Stacks};

const DEFAULT_COPY: u32 = 32 << 10;
const AARCH64_LINK_REGISTER: u64 = 1 << 30;
const STACK_COPY: SampleType = SampleType::REGS_USER.union(SampleType::STACK_USER);

pub(crate) fn host_arch() -> Option<Arch> {
    Arch::from_name(&rustix::system::uname().machine().to_string_lossy())
}

fn rate_of(event: &Event, options: &Options) -> Rate {
    let own = event
        .sampling
        .frequency
        .map(Rate::Frequency)
        .or(event.sampling.period.map(Rate::Period));
    own.or(options.rate)
        .unwrap_or(match event.encoding().map(|encoding| encoding.kind) {
            Some(Attr::TYPE_TRACEPOINT | Attr::TYPE_BREAKPOINT) => Rate::Period(1),
            _ => Rate::Frequency(options.default_frequency),
        })
}

fn states_period(event: &Event, options: &Options) -> bool {
    match rate_of(event, options) {
        Rate::Period(period) => event
            .encoding()
            .is_some_and(|it| states_fixed_period(it.kind, period)),
        _ => true,
    }
}

pub(crate) struct Planner<'a> {
    options: &'a Options,
    /// The fields that every record has, so that any of them can be placed in time.
    common_fields: SampleType,
    highest_frequency: u64,
    /// What the rings have room for.
    largest_copy: u32,
    /// Where the user gets less than they asked for.
    pub notes: Vec<String>,
}

impl<'a> Planner<'a> {
    pub fn new(options: &'a Options, groups: &[Group], largest_copy: u32) -> Self {
        let events = || groups.iter().flat_map(|group| &group.events);
        // Decoders add events to a trace, and the kernel labels it by CPU.
        let traces = events().any(|it| it.tracer().is_some());
        let mut common_fields = SampleType::TID | SampleType::TIME;
        common_fields.set(
            SampleType::IDENTIFIER,
            events().count() > 1 || options.has_marks() || traces,
        );
        let by_cpu =
            matches!(options.target, Target::Cpus(_)) || events().any(|it| it.tracepoint.is_some());
        common_fields.set(SampleType::CPU, options.sample_cpu || by_cpu || traces);
        let highest_frequency =
            sysctl("perf_event_max_sample_rate").map_or(100_000, |it| it.unsigned_abs());
        Self {
            options,
            common_fields,
            highest_frequency,
            largest_copy,
            notes: Vec::new(),
        }
    }

    /// The attr of the event at `position` in `group`.
    pub fn sampler(&mut self, group: &Group, position: usize) -> Result<Attr, Error> {
        let event = &group.events[position];
        let Some(mut attr) = base_attr(event) else {
            return Err(Error::Usage(format!(
                "'{}' cannot be sampled; count it with 'corescope stat'",
                event.name
            )));
        };
        let (reader, reads_at_drains) = (reader_of(group), !self.options.also_count.is_empty());
        let leads = position == 0 || reads_at_drains && position > reader;
        self.follow_target(&mut attr, leads);
        if reads_at_drains {
            // Counts that were multiplexed apart from the samples could not be shared among them.
            attr.flags.set(AttrFlags::PINNED, leads);
        }
        // A pinned event that finds no counter stops, which only its running time shows. The
        // format of counts that samples carry stays perf's.
        let is_read_in_samples = group.events.iter().any(|it| it.modifiers.sample_read);
        if reads_at_drains || event.modifiers.pinned && !is_read_in_samples {
            attr.read_format |= ReadFormat::TOTAL_TIME_RUNNING;
        }
        // The file's closing account tells from these how much an event was multiplexed.
        let may_wait = takes_a_counter(attr.kind) && event.tracer().is_none();
        if may_wait && !reads_at_drains && !is_read_in_samples {
            attr.read_format |= ReadFormat::TOTAL_TIME_ENABLED | ReadFormat::TOTAL_TIME_RUNNING;
        }
        attr.sample_type |= SampleType::IP;
        if event.tracer().is_some() {
            // Its plan does the rest.
            return Ok(attr);
        }
        if event.tracepoint.is_some() {
            attr.sample_type |= SampleType::RAW;
        }
        if self.options.data_addresses {
            attr.sample_type |= SampleType::ADDR | SampleType::DATA_SRC;
        }
        if self.options.weights {
            attr.sample_type |= SampleType::WEIGHT_STRUCT;
        }
        let leader_reads = group.events[reader].modifiers.sample_read;
        if leader_reads || event.modifiers.sample_read {
            attr.sample_type |= SampleType::READ;
            attr.read_format
                .set(ReadFormat::GROUP, group.events.len() > 1);
        }
        // The members of a group that its leader reads take no samples, but share the leader's.
        let sampled = if leader_reads || reads_at_drains || event.only_leads {
            &group.events[reader]
        } else {
            event
        };
        if std::ptr::eq(sampled, event) {
            self.set_rate(&mut attr, event);
            self.notes.extend(fit_period(event, &mut attr));
        }
        attr.sample_type
            .set(SampleType::PERIOD, states_period(sampled, self.options));
        self.set_stacks(&mut attr, sampled)?;
        // perf wants the leader's fields on each member that it reads, where the kernel allows them.
        if std::ptr::eq(sampled, event) || takes_a_counter(attr.kind) && !reads_at_drains {
            self.set_branches(&mut attr, sampled)?;
        }
        Ok(attr)
    }

    fn set_branches(&self, attr: &mut Attr, event: &Event) -> Result<(), Error> {
        let filter = event.sampling.branches.or(self.options.branches);
        let method = event.sampling.call_graph;
        let is_lbr = method.unwrap_or(self.options.stacks.method) == CallGraph::Lbr;
        match (filter.filter(|it| !it.is_empty()), is_lbr) {
            (Some(_), true) => {
                return Err(Error::Usage(String::from(
                    "the CPU's branch records hold either the last branches or the call stack; \
                     use --call-graph dwarf or fp beside -b, -j or branch_type",
                )));
            }
            (_, true) if attr.flags.contains(AttrFlags::EXCLUDE_USER) => {
                return Err(Error::Usage(format!(
                    "LBR stacks hold user code only, which '{}' leaves out; use --call-graph fp",
                    event.name
                )));
            }
            (_, true) => record_branches(attr, LBR_CALL_STACK),
            (Some(filter), _) => record_branches(attr, filter),
            (None, false) => {}
        }
        Ok(())
    }

    /// An event that counts nothing, for the records that `flags` asks for.
    pub fn tracker(&self, flags: AttrFlags) -> Attr {
        let mut attr = Attr::dummy();
        attr.flags = flags | AttrFlags::EXCLUDE_KERNEL | AttrFlags::EXCLUDE_HV;
        self.follow_target(&mut attr, true);
        attr.read_format |= ReadFormat::TOTAL_TIME_RUNNING;
        attr
    }

    /// The records that say which code is where.
    pub fn tracked_flags(&self) -> AttrFlags {
        use AttrFlags as F;
        let mut flags =
            F::MMAP | F::MMAP2 | F::BUILD_ID | F::COMM | F::COMM_EXEC | F::TASK | F::KSYMBOL;
        // perf reads unwind tables through the mappings of data.
        flags.set(
            F::MMAP_DATA,
            self.options.data_addresses || self.options.keep_stacks,
        );
        flags
    }

    fn follow_target(&self, attr: &mut Attr, leads: bool) {
        let target = &self.options.target;
        attr.sample_type = self.common_fields;
        attr.read_format = ReadFormat::ID | ReadFormat::LOST;
        attr.flags |= AttrFlags::SAMPLE_ID_ALL | AttrFlags::WATERMARK;
        attr.flags
            .set(AttrFlags::USE_CLOCKID, self.options.clock().is_some());
        attr.clockid = self.options.clock().map_or(0, Clock::number);
        attr.flags.set(AttrFlags::DISABLED, leads);
        attr.flags.set(
            AttrFlags::ENABLE_ON_EXEC,
            leads && *target == Target::Command,
        );
        attr.flags.set(
            AttrFlags::INHERIT,
            self.options.inherit
                && !self.options.is_per_thread()
                && !matches!(target, Target::Cpus(_)),
        );
    }

    fn set_rate(&mut self, attr: &mut Attr, event: &Event) {
        let highest = self.highest_frequency;
        let frequency = match rate_of(event, self.options) {
            Rate::Period(period) => return attr.sample_period = period,
            Rate::Frequency(frequency) => frequency,
            Rate::Highest => highest,
        };
        if frequency > highest {
            self.notes.push(format!(
                "sampling at {highest} Hz instead of {frequency}, which is above kernel.perf_event_max_sample_rate"
            ));
        }
        attr.sample_period = frequency.min(highest);
        attr.flags |= AttrFlags::FREQ;
    }

    fn set_stacks(&mut self, attr: &mut Attr, event: &Event) -> Result<(), Error> {
        let Options {
            stacks,
            keep_stacks,
            ..
        } = *self.options;
        let method = event.sampling.call_graph.unwrap_or(stacks.method);
        if method == CallGraph::None {
            return Ok(());
        }
        attr.sample_type |= SampleType::CALLCHAIN;
        attr.flags.set(
            AttrFlags::EXCLUDE_CALLCHAIN_KERNEL,
            attr.flags.contains(AttrFlags::EXCLUDE_KERNEL),
        );
        match (method, host_arch()) {
            (CallGraph::Dwarf, Some(arch)) => {
                let wanted = event
                    .sampling
                    .stack_size
                    .or(stacks.copy_size)
                    .unwrap_or(DEFAULT_COPY);
                let wanted = wanted.min(Stacks::LARGEST_COPY).next_multiple_of(8);
                if wanted > self.largest_copy {
                    let cause = match self.options.ring_sizes.records {
                        Some(_) => "-m makes the ring buffers small",
                        None => "this user may lock little memory for ring buffers",
                    };
                    self.notes.push(format!(
                        "copying {} bytes of each stack instead of {wanted}, as {cause}",
                        self.largest_copy
                    ));
                }
                attr.sample_type |= STACK_COPY;
                attr.sample_regs_user = arch.register_mask();
                attr.sample_stack_user = wanted.min(self.largest_copy);
                // perf would show the kernel's user frames and then its own. A precise sample
                // needs the first of those, which tells where its interrupt came.
                let is_precise = attr.precise_ip() > 0 || is_ibs(event);
                attr.flags.set(
                    AttrFlags::EXCLUDE_CALLCHAIN_USER,
                    keep_stacks && !is_precise,
                );
            }
            (CallGraph::Dwarf, None) => {
                return Err(Error::Usage(String::from(
                    "DWARF stacks are not supported on this architecture; use --call-graph fp",
                )));
            }
            (CallGraph::FramePointer, Some(Arch::Aarch64)) => {
                attr.sample_type |= SampleType::REGS_USER;
                attr.sample_regs_user = AARCH64_LINK_REGISTER;
            }
            _ => {}
        }
        Ok(())
    }
}

/// A twin of `lead` with short copies of the stack, if the two would hit in lockstep.
pub(crate) fn understudy(lead: &Attr) -> Option<Attr> {
    let counts_hits =
        [Attr::TYPE_SOFTWARE, Attr::TYPE_TRACEPOINT].contains(&lead.kind) && !lead.is_clock();
    let is_plain =
        !lead.flags.contains(AttrFlags::FREQ) && !lead.sample_type.contains(SampleType::READ);
    (counts_hits && is_plain && lead.sample_stack_user as usize > 4 * SHORT_COPY).then(|| {
        let mut attr = lead.clone();
        attr.flags -= AttrFlags::DISABLED
            | AttrFlags::ENABLE_ON_EXEC
            | AttrFlags::PINNED
            | AttrFlags::EXCLUSIVE;
        attr.sample_stack_user = SHORT_COPY as u32;
        attr
    })
}

/// Describes an event's records as they are once the recorder has been over them.
pub(crate) fn stored(opened: &Attr, keep_stacks: bool) -> Attr {
    let mut attr = opened.clone();
    if attr.sample_type.contains(SampleType::STACK_USER) && !keep_stacks {
        attr.sample_type -= STACK_COPY;
        (attr.sample_regs_user, attr.sample_stack_user) = (0, 0);
    }
    if attr.sample_type.contains(SampleType::CALLCHAIN) {
        let limit = sysctl("perf_event_max_stack").and_then(|limit| limit.try_into().ok());
        attr.sample_max_stack = limit.unwrap_or(0);
    }
    // See `GroupTotals`.
    if attr.sample_type.contains(SampleType::READ) {
        attr.flags -= AttrFlags::INHERIT;
    }
    attr
}
