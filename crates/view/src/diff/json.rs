//! `diff --json`

use std::io::{self, Write};

use corescope_profile::diff::{
    Change, Code, Comparison, Diff, FunctionRow, StackRow, Tally, Verdict,
};
use serde_json::{Value, json};

use super::{DiffLayout, marked_stacks, percent, verdict_text};

pub fn write_diff_json(diff: &Diff, layout: &DiffLayout, out: &mut impl Write) -> io::Result<()> {
    let side = |side: usize| {
        json!({
            "path": layout.paths[side],
            "lost": diff.lost[side],
            "complete": diff.is_complete[side],
            "truncated_stacks": diff.has_stacks.then_some(diff.truncated[side]),
        })
    };
    let events = diff.events.iter().map(|it| event_json(diff, layout, it));
    let all = json!({
        "a": side(0),
        "b": side(1),
        "compared": if diff.criteria.by_share { "shares" } else { "counts" },
        "confidence_percent": percent(diff.criteria.confidence),
        "min_change_percent": percent(diff.criteria.min_change),
        "renamed": diff.renamed.iter().map(|[a, b]| json!({"a": a, "b": b})).collect::<Value>(),
        "events": events.collect::<Value>(),
        "warnings": diff.warnings,
    });
    writeln!(out, "{all}")
}

fn event_json(diff: &Diff, layout: &DiffLayout, event: &Comparison) -> Value {
    let is_shown = |change| event.is_worth_showing(change, layout.percent_limit);
    let mut functions: Vec<_> = (event.functions.iter())
        .filter(|row| is_shown(&row.own) || is_shown(&row.whole))
        .collect();
    event.sort(&mut functions, diff.criteria.by_share, |row| &row.own);
    let function = |row: &&FunctionRow| {
        let mut object = code_json(&diff.functions[row.function]);
        object["self"] = judged_json(event, &row.own);
        if diff.has_stacks {
            object["children"] = judged_json(event, &row.whole);
        }
        object
    };
    let stack = |row: &StackRow<'_>| {
        let frames = event.towards_root(row.node);
        let mut object = judged_json(event, row.change);
        object["with_callees"] = row.has_callees.into();
        object["stack"] = frames.map(|it| code_json(&diff.functions[it])).collect();
        object
    };
    let stacks = layout.stack_rows(diff, event);
    let scale = |side: usize| Some(event.scales[side]).filter(|&it| it != 1.0);
    let verdicts = event.functions.iter().map(|row| row.own.verdict);
    let has_marks = verdicts.chain(event.overall).any(Verdict::is_marked);
    json!({
        "name": event.event.names[0],
        "name_in_b": event.event.names[1],
        "changed": has_marks || marked_stacks(diff, event) > 0,
        "overall": event.overall.map(verdict_json),
        "exact": event.is_exact,
        "scaled": {"a": scale(0), "b": scale(1)},
        "total": change_json(event, &event.total),
        "drift_percent": event.drift.map(growth),
        "functions": functions.iter().map(function).collect::<Value>(),
        "stacks": diff.has_stacks.then(|| stacks.iter().map(stack).collect::<Value>()),
    })
}

fn code_json(code: &Code) -> Value {
    json!({"symbol": code.name.as_deref(), "dso": *code.dso})
}

/// What is not finite becomes `null`.
fn growth(ratio: f64) -> f64 {
    100.0 * (ratio - 1.0)
}

fn change_json(event: &Comparison, change: &Change) -> Value {
    let shares = event.costs(change, true);
    let side = |side: usize| {
        let Tally {
            samples, period, ..
        } = change.tallies[side];
        json!({"samples": samples, "period": period, "percent": shares[side]})
    };
    json!({
        "a": side(0),
        "b": side(1),
        "change_percent": growth(change.ratio),
        "interval_percent": change.bounds.map(growth),
    })
}

fn judged_json(event: &Comparison, change: &Change) -> Value {
    let mut object = change_json(event, change);
    object["verdict"] = verdict_json(change.verdict);
    object
}

fn verdict_json(verdict: Verdict) -> Value {
    verdict_text(verdict).replace(' ', "_").into()
}
