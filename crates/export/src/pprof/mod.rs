//! pprof's profile: each distinct stack once, with its samples and its count of each event.

mod messages;

use std::collections::BTreeMap;
use std::io::{self, Write};

use corescope_files::name_from_bytes;
use corescope_profile::{DsoId, DsoKind, Filters, Frame, FrameStack, Profile};
use corescope_symbols::Identity;
use corescope_view::printable;
use prost::Message;

use crate::document::Series;
use crate::numbering::Numbering;
use messages::{Function, Label, Line, Location, Mapping, Sample, ValueType};

/// Where a file's first byte is said to be mapped. pprof takes a mapping at 0 for a made-up one.
const FILE_BASE: u64 = 0x5500_0000_0000;

#[derive(Default)]
struct Strings(Numbering<String>);

impl Strings {
    /// pprof prints names to a terminal as they are.
    fn of(&mut self, text: &str) -> u64 {
        self.0.of(printable(text).into_owned()) as u64
    }
}

pub fn write(
    profile: &Profile<'_>,
    series: &[Series],
    filters: &Filters,
    warnings: &[String],
    out: &mut impl Write,
) -> io::Result<()> {
    let mut strings = Strings::default();
    // The format keeps the first for the empty text.
    strings.of("");
    let mut message = messages::Profile::default();
    for Series { name, is_time, .. } in series {
        let samples = (format!("{name} samples"), "count");
        let events = (name.clone(), if *is_time { "nanoseconds" } else { "count" });
        let types = [samples, events].map(|(name, unit)| ValueType {
            name: strings.of(&name),
            unit: strings.of(unit),
        });
        message.sample_types.extend(types);
    }
    message.period_type = message.sample_types.get(1).copied();
    message.default_sample_type = message.period_type.map_or(0, |it| it.name);
    let recording = profile.recording;
    if let Some((first, last)) = recording.header.features.sample_times() {
        message.time_nanos = recording.time_of_day(first).unwrap_or(0);
        message.duration_nanos = last.saturating_sub(first);
    }
    message.comments = warnings.iter().map(|it| strings.of(it)).collect();

    let mut frames = Numbering::default();
    for stack in profile.frame_stacks(filters) {
        let Some(values) = values(&stack, series) else {
            continue;
        };
        let labels = [("comm", Some(stack.comm)), ("region", stack.region)].into_iter();
        let label = |(key, text): (&str, Option<&std::sync::Arc<str>>)| {
            text.map(|text| Label {
                key: strings.of(key),
                text: strings.of(text),
            })
        };
        message.samples.push(Sample {
            locations: profile.frames_of(&stack).map(|it| frames.id(it)).collect(),
            values,
            labels: labels.filter_map(label).collect(),
        });
    }
    add_code(profile, &frames, &mut strings, &mut message);
    message.strings = strings.0.iter().cloned().collect();
    out.write_all(&message.encode_to_vec())
}

/// `None` for an event that is not exported.
fn values(stack: &FrameStack<'_>, series: &[Series]) -> Option<Vec<i64>> {
    let at = (series.iter()).position(|it| it.events.contains(&stack.event))?;
    let mut values = vec![0; 2 * series.len()];
    let amounts = [stack.weight.samples, stack.weight.period];
    values[2 * at..][..2].copy_from_slice(&amounts.map(|it| it.try_into().unwrap_or(i64::MAX)));
    Some(values)
}

fn add_code(
    profile: &Profile<'_>,
    frames: &Numbering<Frame>,
    strings: &mut Strings,
    message: &mut messages::Profile,
) {
    let mappings = mappings(profile, frames, strings);
    let mut functions = Numbering::default();
    for (&frame, id) in frames.iter().zip(1..) {
        let lines = profile.levels(frame).map(|level| {
            let (file, number) = level.line.map_or(("", 0), |(file, line)| (file, line));
            let name = profile.function(level.function).label();
            Line {
                function: functions.id((strings.of(&name), strings.of(file))),
                number,
            }
        });
        let mapping = &mappings[&frame.dso];
        message.locations.push(Location {
            id,
            mapping: mapping.id,
            address: (frame.instruction_offset()).wrapping_add(base(profile, frame.dso)),
            lines: lines.collect(),
        });
    }
    let function = |(&(name, file), id)| Function { id, name, file };
    message.functions = functions.iter().zip(1..).map(function).collect();
    message.mappings = mappings.into_values().collect();
    message.mappings.sort_by_key(|mapping| mapping.id);
}

/// What makes an address of a frame's offset.
fn base(profile: &Profile<'_>, dso: DsoId) -> u64 {
    match profile.recording.dsos[dso].kind {
        DsoKind::File => FILE_BASE,
        _ => 0,
    }
}

/// One for each binary, whatever processes had it. pprof takes the first for the program.
fn mappings(
    profile: &Profile<'_>,
    frames: &Numbering<Frame>,
    strings: &mut Strings,
) -> BTreeMap<DsoId, Mapping> {
    let dsos = &profile.recording.dsos;
    let mut extents = BTreeMap::new();
    for frame in frames.iter() {
        let offset = frame.instruction_offset();
        let (first, last, count) = extents.entry(frame.dso).or_insert((offset, offset, 0));
        (*first, *last, *count) = (offset.min(*first), offset.max(*last), *count + 1);
    }
    let mut extents = Vec::from_iter(extents);
    extents.sort_by_key(|&(id, (.., count))| {
        let name = &dsos[id].short_name;
        let is_program = dsos[id].kind == DsoKind::File && !name.contains(".so");
        (
            !is_program || name.starts_with('['),
            std::cmp::Reverse(count),
        )
    });
    let mapping = |((dso, (first, last, _)), id): ((DsoId, (u64, u64, u64)), u64)| {
        let (base, first) = (base(profile, dso), first & !0xfff);
        let mapping = Mapping {
            id,
            start: first.wrapping_add(base),
            limit: last.wrapping_add(base).saturating_add(1),
            file_offset: if base == 0 { 0 } else { first },
            path: strings.of(&name_from_bytes(&dsos[dso].path)),
            build_id: match &dsos[dso].identity {
                Identity::BuildId(id) => strings.of(&id.to_string()),
                _ => 0,
            },
            // Or else pprof would name the code again, from whatever file is at that path now.
            has_functions: true,
            has_filenames: true,
            has_line_numbers: true,
            has_inline_frames: true,
        };
        (dso, mapping)
    };
    extents.into_iter().zip(1..).map(mapping).collect()
}
