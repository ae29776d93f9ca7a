//! The feature sections: what a recording says about its machine and events.

use std::{fs, io};

use corescope::internal::online_cpus;
use corescope_events::{Catalog, Group, Tracepoint, parse_cpu_list};
use corescope_perfdata::{Endian, Feature, Features, TracingData};
use corescope_profile::describe_host;

use crate::clock::Clock;
use crate::error::{Error, failed_to};

pub(crate) fn features(groups: &[Group], clock: Option<Clock>) -> Result<Features, Error> {
    let mut features = Features::new(Endian::NATIVE);
    describe_machine(&mut features);
    if let Some(clock) = clock {
        features.set_clock_reference(clock.number(), (Clock::Realtime.now(), clock.now()));
    }
    let arguments = std::env::args_os().map(|argument| argument.to_string_lossy().into_owned());
    features.set_command_line(&arguments.collect::<Vec<_>>());

    let mut end = 0;
    let place = |group: &Group| {
        let start = end;
        end += group.events.len();
        corescope_perfdata::Group {
            name: group.name.clone(),
            members: start..end,
        }
    };
    let proper_groups: Vec<_> = groups
        .iter()
        .map(place)
        .filter(|group| group.members.len() > 1)
        .collect();
    if !proper_groups.is_empty() {
        features.set_groups(&proper_groups);
    }
    let events = groups.iter().flat_map(|group| &group.events);
    let tracepoints: Vec<_> = events
        .filter_map(|event| event.tracepoint.as_ref())
        .collect();
    if !tracepoints.is_empty() {
        features.set_tracing_data(
            &tracing_data(&tracepoints).map_err(failed_to("read the tracepoints' formats"))?,
        );
    }
    Ok(features)
}

/// perf and the compilers' tools look for this mark, and read the depth of the records here.
pub(crate) fn mark_branch_records(features: &mut Features) {
    features.set_payload(Feature::BRANCH_STACK, Vec::new());
    features.set_pmu_capabilities(&Catalog::host().core_capabilities());
}

fn describe_machine(features: &mut Features) {
    describe_host(features);
    features.set_string(
        Feature::VERSION,
        concat!("corescope ", env!("CARGO_PKG_VERSION")),
    );

    let online = online_cpus();
    let present = fs::read_to_string("/sys/devices/system/cpu/present")
        .ok()
        .and_then(|list| parse_cpu_list(list.trim()));
    let highest = present.iter().flatten().chain(&online).max();
    features.set_cpu_counts(highest.map_or(0, |cpu| cpu + 1), online.len() as u32);
    let pmu = |entry: fs::DirEntry| {
        let kind = fs::read_to_string(entry.path().join("type"))
            .ok()?
            .trim()
            .parse()
            .ok()?;
        Some((kind, entry.file_name().into_string().ok()?))
    };
    let entries = fs::read_dir("/sys/bus/event_source/devices")
        .into_iter()
        .flatten()
        .flatten();
    let mut pmus: Vec<(u32, String)> = entries.filter_map(pmu).collect();
    pmus.sort_unstable();
    if !pmus.is_empty() {
        features.set_pmus(&pmus);
    }
}

fn tracing_data(tracepoints: &[&Tracepoint]) -> io::Result<TracingData> {
    let events = tracepoints[0].tracefs.join("events");
    let mut data = TracingData::default();
    data.long_size = size_of::<usize>() as u8;
    data.page_size = rustix::param::page_size() as u32;
    data.header_page = fs::read(events.join("header_page"))?;
    data.header_event = fs::read(events.join("header_event"))?;
    for Tracepoint { system, name, .. } in tracepoints {
        let format = (
            system.clone(),
            fs::read_to_string(events.join(system).join(name).join("format"))?,
        );
        if !data.formats.contains(&format) {
            data.formats.push(format);
        }
    }
    Ok(data)
}
