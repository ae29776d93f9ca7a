//! Any readable recording as a clean one, in the forms that perf 6.1 accepts.

use std::collections::BTreeMap;
use std::io;
use std::num::NonZeroUsize;

use corescope_perfdata::write::Writer;
use corescope_perfdata::{
    Attr, AttrFlags, BuildIdEntry, Counter, Event, Feature, Features, Header, Held, ReadFormat,
    Record, RecordType, Records, Sample, SampleType, Side,
};

use crate::error::Error;
use crate::pipeline::Deferred;
use crate::recording::Recording;

const ROUND_BYTES: usize = 1 << 20;
/// perf 6.1 refuses an attr with any later bit.
const KNOWN_FLAGS: u64 = (AttrFlags::SIGTRAP.bits() << 1) - 1;
const KNOWN_SAMPLE_FIELDS: u64 = (SampleType::WEIGHT_STRUCT.bits() << 1) - 1;
const KNOWN_READ_FIELDS: u64 = (ReadFormat::LOST.bits() << 1) - 1;
const KNOWN_BRANCH_FILTERS: u64 = (1 << 19) - 1;

pub struct Rewritten {
    pub samples: u64,
    pub warnings: Vec<String>,
}

/// `create` starts the output, given its header. Trace that is decoded gives way to its samples,
/// and with `strips` so do the file's own samples and the records about the trace.
pub fn rewrite(
    recording: &Recording,
    records: Records,
    strips: bool,
    threads: NonZeroUsize,
    create: impl FnOnce(&Header) -> io::Result<Writer>,
) -> Result<Rewritten, Error> {
    let (old, mut warnings) = (&recording.header, Vec::new());
    let new = &portable_header(recording, &mut warnings);
    let mut copier = Copier {
        recording,
        strips,
        old,
        new,
        writer: create(new)?,
        deferred: Deferred::default(),
        tally: Tally::default(),
        unfinished: None,
    };
    let records = match recording.trace {
        Some(_) => records,
        None => records.with_payloads(),
    };
    let findings = recording.in_order(records, 0..0, threads, |held, _| copier.copy(held))?;
    copier.drop_unfinished();
    for (bytes, event) in copier.deferred.abandon() {
        copier.sample(&bytes, event);
    }
    let Copier {
        mut writer, tally, ..
    } = copier;
    if let Some((first, last)) = tally.span {
        writer.features().set_sample_times(first, last);
    }
    writer.finish()?;

    warnings.extend(findings.notes.messages());
    warnings.extend(findings.warnings);
    let left_out: Vec<_> = tally
        .left_out
        .iter()
        .map(|(kind, count)| format!("{count} {kind}"))
        .collect();
    if !left_out.is_empty() {
        warnings.push(format!(
            "left out the records that perf 6.1 cannot read: {}",
            left_out.join(", ")
        ));
    }
    Ok(Rewritten {
        samples: tally.samples,
        warnings,
    })
}

fn portable_header(recording: &Recording, warnings: &mut Vec<String>) -> Header {
    let old = &recording.header;
    let mut events = old.events.to_vec();
    for Event { attr, .. } in &mut events {
        attr.flags &= AttrFlags::from_bits_retain(KNOWN_FLAGS);
        attr.sample_type &= SampleType::from_bits_retain(KNOWN_SAMPLE_FIELDS);
        attr.read_format &= ReadFormat::from_bits_retain(KNOWN_READ_FIELDS);
        attr.branch_sample_type &= KNOWN_BRANCH_FILTERS;
        attr.aux_action = 0;
    }
    let mut features = old.features.clone();
    if recording.trace.is_some() {
        identify_all(&mut events);
        if recording.has_field(SampleType::BRANCH_STACK) {
            features.set_payload(Feature::BRANCH_STACK, Vec::new());
        }
    }
    if let (None, Some(arch)) = (features.string(Feature::ARCH), recording.arch) {
        features.set_string(Feature::ARCH, &format!("{arch:?}").to_ascii_lowercase());
    }

    features.remove(Feature::DIR_FORMAT);
    mend(&mut features);

    // perf refuses a whole file for one tracepoint without a format.
    let mut tracing = features.tracing_data().unwrap_or_default();
    let tracepoints = events
        .iter()
        .filter(|event| event.attr.kind == Attr::TYPE_TRACEPOINT);
    let unknown: Vec<&Event> = tracepoints
        .filter(|event| tracing.find(event.attr.config).is_none())
        .collect();
    if !unknown.is_empty() {
        warnings.push(format!(
            "the formats of {} tracepoints are lost, so their fields cannot be shown",
            unknown.len()
        ));
        unknown
            .iter()
            .for_each(|event| tracing.add_blank_format(event.attr.config));
    }
    // Other recorders, which state no version, end this feature in a way of their own.
    if !tracing.formats.is_empty()
        && (!unknown.is_empty() || features.payload(Feature::VERSION).is_none())
    {
        features.set_tracing_data(&tracing);
    }
    Header::new(old.endian, events, features)
}

/// Events with different fields are told apart only by an ID in a fixed place.
fn identify_all(events: &mut [Event]) {
    let highest = events.iter().flat_map(|event| &event.ids).max().copied();
    for (event, distance) in events.iter_mut().zip(1..) {
        event.attr.sample_type |= SampleType::IDENTIFIER;
        if event.ids.is_empty() {
            event.ids.push(highest.unwrap_or(0).wrapping_add(distance));
        }
    }
}

/// perf stops at the first feature that it cannot parse.
fn mend(features: &mut Features) {
    use Feature as F;
    if let Some(arguments) = features.command_line() {
        features.set_command_line(&arguments);
    }
    let strings = [
        F::HOSTNAME,
        F::OSRELEASE,
        F::VERSION,
        F::ARCH,
        F::CPUDESC,
        F::CPUID,
    ]
    .map(|it| (it, features.string(it).is_some()));
    let others = [
        (F::TRACING_DATA, features.tracing_data().is_some()),
        (F::NRCPUS, features.cpu_counts().is_some()),
        (F::CMDLINE, features.command_line().is_some()),
        (F::PMU_MAPPINGS, features.pmus().is_some()),
        (F::GROUP_DESC, features.groups().is_some()),
    ];
    strings
        .into_iter()
        .chain(others)
        .filter(|(_, is_sound)| !is_sound)
        .for_each(|(feature, _)| features.remove(feature));
}

#[derive(Default)]
struct Tally {
    samples: u64,
    span: Option<(u64, u64)>,
    left_out: BTreeMap<&'static str, u64>,
}

impl Tally {
    fn count(&mut self, time: Option<u64>) {
        self.samples += 1;
        if let Some(time) = time {
            let (first, last) = self.span.unwrap_or((time, time));
            self.span = Some((first.min(time), last.max(time)));
        }
    }
}

struct Copier<'a> {
    recording: &'a Recording,
    strips: bool,
    old: &'a Header,
    new: &'a Header,
    writer: Writer,
    deferred: Deferred,
    tally: Tally,
    /// Where a buffer of hardware trace starts in the pending bytes, and how much of it is to come.
    unfinished: Option<(usize, u64)>,
}

impl Copier<'_> {
    fn copy(&mut self, held: Held<'_>) -> Result<(), Error> {
        use RecordType as T;
        let record = held.record;
        if record.kind == T::PAYLOAD {
            if let Some((start, missing)) = self.unfinished {
                self.writer.pending().extend_from_slice(record.bytes);
                self.unfinished = Some((start, missing.saturating_sub(record.bytes.len() as u64)))
                    .filter(|(_, missing)| *missing > 0);
            }
            return Ok(());
        }
        self.drop_unfinished();
        if self.writer.pending().len() >= ROUND_BYTES {
            self.writer.flush()?;
        }
        match record.kind {
            T::SAMPLE if self.recording.is_synthesised(held.event) => {
                self.writer.pending().extend_from_slice(record.bytes);
                self.tally.count(held.time);
            }
            T::AUXTRACE_INFO | T::AUXTRACE if self.recording.trace.is_some() => {}
            T::SAMPLE | T::CALLCHAIN_DEFERRED | T::AUX | T::ITRACE_START | T::AUX_OUTPUT_HW_ID
                if self.strips => {}
            T::SAMPLE => {
                let sample = Sample::parse(record, &self.old.events[held.event].attr);
                if !sample.is_some_and(|sample| self.deferred.hold(held, &sample)) {
                    self.sample(record.bytes, held.event);
                }
            }
            T::CALLCHAIN_DEFERRED => {
                if let Some(Side::DeferredChain { cookie, chain }) = Side::parse(record) {
                    self.deferred
                        .complete(cookie, chain, self.old)
                        .iter()
                        .for_each(|(bytes, event)| self.sample(bytes, *event));
                }
            }
            T::BUILD_ID => {
                let entry = BuildIdEntry::parse(record)
                    .filter(|entry| !self.writer.features().build_ids().contains(entry));
                if let Some(entry) = entry {
                    self.writer.features().add_build_id(&entry);
                    self.writer.pending().extend_from_slice(record.bytes);
                }
            }
            // These are in the new header, or were only a wrapping.
            T::ATTR
            | T::EVENT_TYPE
            | T::TRACING_DATA
            | T::FEATURE
            | T::FINISHED_ROUND
            | T::COMPRESSED
            | T::COMPRESSED2 => {}
            kind if kind > T::FINISHED_INIT
                || kind.name().is_none()
                || !self.recording.recorded_header().events.knows_ids_in(record) =>
            {
                // The reader's own note covers those without a name.
                kind.name()
                    .into_iter()
                    .for_each(|name| *self.tally.left_out.entry(name).or_default() += 1);
            }
            kind if kind.is_from_kernel() && self.gains_identifier(held.event) => {
                let (event, pending) = (&self.new.events[held.event], self.writer.pending());
                record.copy_with_word(event.ids[0], pending);
            }
            _ => {
                self.unfinished = Some((self.writer.pending().len(), record.payload_size()))
                    .filter(|(_, size)| *size > 0);
                self.writer.pending().extend_from_slice(record.bytes);
            }
        }
        Ok(())
    }

    /// Whether the event's records other than samples get one at their end.
    fn gains_identifier(&self, event: usize) -> bool {
        let (old, new) = (&self.old.events[event].attr, &self.new.events[event].attr);
        (new.sample_type - old.sample_type).contains(SampleType::IDENTIFIER)
            && new.flags.contains(AttrFlags::SAMPLE_ID_ALL)
    }

    /// The reader warns of a buffer that was cut.
    fn drop_unfinished(&mut self) {
        if let Some((start, _)) = self.unfinished.take() {
            self.writer.pending().truncate(start);
        }
    }

    fn sample(&mut self, bytes: &[u8], event: usize) {
        let (old, new, endian) = (
            &self.old.events[event].attr,
            &self.new.events[event].attr,
            self.old.endian,
        );
        let Some(mut sample) =
            Record::at(bytes, endian).and_then(|record| Sample::parse(record, old))
        else {
            return;
        };
        sample.id = sample.id.or(self.new.events[event].ids.first().copied());
        // perf stops at a group without members, and counts nothing for unknown ones.
        let is_known = |counter: Counter| {
            counter
                .id
                .is_none_or(|id| self.old.events.index_of_id(id).is_some())
        };
        if old.read_format.contains(ReadFormat::GROUP)
            && sample.counters.is_some_and(|it| !it.iter().any(is_known))
        {
            return *self.tally.left_out.entry("SAMPLE").or_default() += 1;
        }
        if (old.sample_type, old.branch_sample_type) == (new.sample_type, new.branch_sample_type) {
            self.writer.pending().extend_from_slice(bytes);
        } else if !sample.encode(new, endian, self.writer.pending()) {
            return *self.tally.left_out.entry("SAMPLE").or_default() += 1;
        }
        self.tally.count(sample.time);
    }
}
