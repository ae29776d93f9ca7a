//! `report --json`

use corescope_perfdata::CpuMode;
use corescope_profile::{Branch, Cell, Entry, Function, Profile, SortKey, Table, Weight};
use serde_json::{Map, Value, json};

use crate::text::percent;

/// Each table must be of one event. With `graphs`, entries have a `graph`.
pub fn report_json(
    profile: &Profile<'_>,
    tables: &[Table],
    keys: &[SortKey],
    graphs: bool,
) -> Value {
    let event = |table: &Table| {
        let entries = table
            .entries
            .iter()
            .map(|entry| entry_json(profile, table, entry, keys, graphs));
        json!({
            "name": profile.recording.header.events[table.events.start].name,
            "samples": table.totals[0].samples,
            "period": table.totals[0].period,
            "entries": entries.collect::<Vec<_>>(),
        })
    };
    let stacks = &profile.quality.stacks;
    json!({
        "lost": profile.quality.lost(),
        "stacks": (stacks.stacks > 0).then(|| json!({"total": stacks.stacks, "truncated": stacks.truncated()})),
        "events": tables.iter().map(event).collect::<Vec<_>>(),
        "warnings": profile.warnings(),
    })
}

fn entry_json(
    profile: &Profile<'_>,
    table: &Table,
    entry: &Entry,
    keys: &[SortKey],
    graphs: bool,
) -> Value {
    let all = table.totals[0].period;
    let mut object = Map::new();
    for (key, cell) in keys.iter().zip(&entry.cells) {
        let value = match cell {
            Cell::Missing => Value::Null,
            Cell::Number(number) => json!(number),
            Cell::Address(address) => json!(format!("{address:#x}")),
            Cell::Text(text) | Cell::File(text) => json!(**text),
            Cell::Thread(tid, name) => json!(format!("{tid}:{name}")),
            Cell::Line(path, line) => json!(format!("{path}:{line}")),
            Cell::Function(function) if key.name == "symbol" => {
                object.extend(function_json(function));
                continue;
            }
            Cell::Function(function) => json!(function.name.as_deref()),
        };
        object.insert(key.name.clone(), value);
    }
    object.insert("self".into(), weight_json(entry.own[0], all).into());
    if table.children {
        object.insert("children".into(), weight_json(entry.total[0], all).into());
    }
    if graphs {
        object.insert("graph".into(), branches_json(profile, &entry.graph, all));
    }
    object.into()
}

fn object<const N: usize>(fields: [(&str, Value); N]) -> Map<String, Value> {
    fields
        .into_iter()
        .map(|(name, value)| (name.to_owned(), value))
        .collect()
}

fn function_json(function: &Function) -> Map<String, Value> {
    object([
        ("symbol", json!(function.name.as_deref())),
        (
            "offset",
            json!((!function.inlined).then(|| format!("{:#x}", function.offset))),
        ),
        ("inlined", json!(function.inlined)),
        (
            "kernel",
            json!(matches!(
                function.mode,
                CpuMode::Kernel | CpuMode::GuestKernel
            )),
        ),
    ])
}

fn weight_json(weight: Weight, all: u64) -> Map<String, Value> {
    object([
        ("samples", json!(weight.samples)),
        ("period", json!(weight.period)),
        ("percent", json!(percent(weight.period, all))),
    ])
}

fn branches_json(profile: &Profile<'_>, branches: &[Branch], all: u64) -> Value {
    let branch = |branch: &Branch| {
        let mut object = weight_json(branch.weight, all);
        object.insert(
            "functions".into(),
            branch
                .functions
                .iter()
                .map(|id| function_json(profile.function(*id)))
                .collect(),
        );
        object.insert(
            "branches".into(),
            branches_json(profile, &branch.children, all),
        );
        object
    };
    branches.iter().map(branch).collect()
}
