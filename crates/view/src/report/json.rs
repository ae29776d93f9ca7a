//! `report --json`

use corescope_perfdata::CpuMode;
use corescope_profile::{
    Attribution, Branch, Cell, Entry, Function, Profile, SideBySide, SortKey, Table, TableOptions,
    Weight,
};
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

/// The tables of several events, with their counts side by side.
pub fn groups_json(profile: &Profile<'_>, options: &TableOptions) -> Value {
    let joined = TableOptions {
        join_groups: true,
        graph: None,
        ..options.clone()
    };
    let group = |table: &Table| {
        let together = SideBySide::of(table, profile.recording)?;
        let events = &profile.recording.header.events[table.events.clone()];
        let counts = |weights: &[Weight]| weights.iter().map(|it| it.period).collect::<Value>();
        let entry = |entry: &Entry| {
            let mut object = cells_json(entry, &options.keys);
            object.insert("self".into(), counts(&entry.own));
            if table.children {
                object.insert("children".into(), counts(&entry.total));
            }
            let ratios = together
                .ratios
                .iter()
                .map(|it| (it.name.clone(), entry.ratio(it)));
            object.insert("ratios".into(), ratios.collect());
            object
        };
        Some(json!({
            "events": events.iter().map(|event| &event.name).collect::<Vec<_>>(),
            "attribution": match together.attribution {
                Attribution::Sampled => "sampled",
                Attribution::ReadInSamples => "read_in_samples",
                Attribution::ReadAtDrains => "read_at_drains",
            },
            "totals": counts(&table.totals),
            "entries": table.entries.iter().map(entry).collect::<Vec<_>>(),
        }))
    };
    Table::all(profile, &joined)
        .iter()
        .filter_map(group)
        .collect()
}

fn cells_json(entry: &Entry, keys: &[SortKey]) -> Map<String, Value> {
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
    object
}

fn entry_json(
    profile: &Profile<'_>,
    table: &Table,
    entry: &Entry,
    keys: &[SortKey],
    graphs: bool,
) -> Value {
    let all = table.totals[0].period;
    let mut object = cells_json(entry, keys);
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
