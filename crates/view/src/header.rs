//! `report --header-only`

use std::io::{self, Write};

use corescope_perfdata::{Attr, AttrFlags, Event, Feature, Header};
use serde_json::{Value, json};

use crate::text::printable;

pub fn write_header(header: &Header, out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "# ========")?;
    for line in lines(header) {
        writeln!(out, "# {}", printable(&line))?;
    }
    writeln!(out, "# ========\n#")
}

fn lines(header: &Header) -> Vec<String> {
    let features = &header.features;
    let string = |label: &str, feature| {
        features
            .string(feature)
            .map(|text| format!("{label} : {text}"))
    };
    let mut lines = Vec::new();
    if let Some(data) = &header.data {
        lines.push(format!("data offset    : {}", data.start));
        lines.push(format!("data size      : {}", data.end - data.start));
        lines.push(format!("feat offset    : {}", data.end));
    }
    lines.extend(string("hostname", Feature::HOSTNAME));
    lines.extend(string("os release", Feature::OSRELEASE));
    lines.extend(string("perf version", Feature::VERSION));
    lines.extend(string("arch", Feature::ARCH));
    if let Some((available, online)) = features.cpu_counts() {
        lines.extend([
            format!("nrcpus online : {online}"),
            format!("nrcpus avail : {available}"),
        ]);
    }
    lines.extend(string("cpudesc", Feature::CPUDESC));
    lines.extend(string("cpuid", Feature::CPUID));
    lines.extend(
        features
            .total_memory()
            .map(|size| format!("total memory : {size} kB")),
    );
    lines.extend(
        features
            .command_line()
            .map(|arguments| format!("cmdline : {} ", arguments.join(" "))),
    );
    lines.extend(header.events.iter().map(event_line));
    if let Some(pmus) = features.pmus() {
        let pmus: Vec<_> = pmus
            .iter()
            .map(|(kind, name)| format!("{name} = {kind}"))
            .collect();
        lines.push(format!("pmu mappings: {}", pmus.join(", ")));
    }
    for group in features.groups().unwrap_or_default() {
        let members = header.events.get(group.members).unwrap_or_default();
        let names: Vec<_> = members.iter().map(|event| event.name.as_str()).collect();
        lines.push(format!(
            "group: {}{{{}}}",
            group.name.unwrap_or_default(),
            names.join(",")
        ));
    }
    if let Some((first, last)) = features.sample_times() {
        let seconds = |time: u64| {
            format!(
                "{}.{:06}",
                time / 1_000_000_000,
                time % 1_000_000_000 / 1000
            )
        };
        lines.push(format!("time of first sample : {}", seconds(first)));
        lines.push(format!("time of last sample : {}", seconds(last)));
        lines.push(format!(
            "sample duration : {:10.3} ms",
            last.saturating_sub(first) as f64 / 1e6
        ));
    }
    lines.extend(
        features
            .compression_level()
            .map(|level| format!("compressed : Zstd, level = {level}")),
    );
    lines
}

fn event_line(
    Event {
        name, attr, ids, ..
    }: &Event,
) -> String {
    let ids: Vec<_> = ids.iter().map(u64::to_string).collect();
    let mut parts = vec![format!(
        "event : name = {name}, , id = {{ {} }}",
        ids.join(", ")
    )];
    let mut add = |label: &str, value: String| {
        if !matches!(value.as_str(), "" | "0" | "0x0") {
            parts.push(format!("{label} = {value}"));
        }
    };
    add("type", attr.kind.to_string());
    add("config", format!("{:#x}", attr.config));
    add(
        "{ sample_period, sample_freq }",
        attr.sample_period.to_string(),
    );
    add("sample_type", sample_fields(attr).join("|"));
    add(
        "read_format",
        attr.read_format
            .iter_names()
            .map(|(name, _)| name)
            .collect::<Vec<_>>()
            .join("|"),
    );
    attr.flags
        .iter_names()
        .for_each(|(flag, _)| add(&flag.to_ascii_lowercase(), String::from("1")));
    add("precise_ip", attr.precise_ip().to_string());
    add("bp_type", attr.bp_type.to_string());
    add("{ bp_addr, config1 }", format!("{:#x}", attr.config1));
    add("{ bp_len, config2 }", format!("{:#x}", attr.config2));
    add(
        "branch_sample_type",
        format!("{:#x}", attr.branch_sample_type),
    );
    add("sample_regs_user", format!("{:#x}", attr.sample_regs_user));
    add("sample_stack_user", attr.sample_stack_user.to_string());
    add("sample_max_stack", attr.sample_max_stack.to_string());
    parts.join(", ")
}

fn sample_fields(attr: &Attr) -> Vec<&'static str> {
    attr.sample_type
        .iter_names()
        .map(|(name, _)| name)
        .collect()
}

/// What the recording does not state is `null`.
pub fn header_json(header: &Header) -> Value {
    let features = &header.features;
    let event = |Event { name, attr, .. }: &Event| {
        let by_frequency = attr.flags.contains(AttrFlags::FREQ);
        json!({
            "name": name,
            "type": attr.kind,
            "config": attr.config,
            "frequency": by_frequency.then_some(attr.sample_period),
            "period": (!by_frequency).then_some(attr.sample_period),
            "sample_type": sample_fields(attr),
        })
    };
    json!({
        "hostname": features.string(Feature::HOSTNAME),
        "os_release": features.string(Feature::OSRELEASE),
        "recorder_version": features.string(Feature::VERSION),
        "arch": features.string(Feature::ARCH),
        "cpu": features.string(Feature::CPUDESC),
        "cpus_online": features.cpu_counts().map(|(_, online)| online),
        "command_line": features.command_line(),
        "first_sample_ns": features.sample_times().map(|(first, _)| first),
        "last_sample_ns": features.sample_times().map(|(_, last)| last),
        "events": header.events.iter().map(event).collect::<Vec<_>>(),
    })
}
