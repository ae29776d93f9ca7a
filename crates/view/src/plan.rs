//! Which counter each event gets.

use std::io::{self, Write};

use corescope_events::plan::{Member, Plan};
use serde_json::{Value, json};

use crate::printable;

pub fn write_plan(plan: &Plan, out: &mut impl Write) -> io::Result<()> {
    let width = plan.members().map(|it| it.event.name.chars().count()).max();
    let width = width.unwrap_or(0);
    for (index, group) in plan.groups.iter().enumerate() {
        let pmu = group
            .pmu
            .as_ref()
            .map(|pmu| format!(", on {}", printable(pmu)));
        writeln!(out, "Group {}{}", index + 1, pmu.unwrap_or_default())?;
        for member in &group.members {
            let counter = member.counter.map_or("-".into(), |it| it.to_string());
            let name = printable(&member.event.name);
            let line = format!("  {counter:<9} {name:<width$}  {}", details(member));
            writeln!(out, "{}", line.trim_end())?;
        }
    }
    // Refusals are errors, which the caller prints.
    let is_refusal = |reason: &String| plan.refusals.iter().any(|it| it.reason == *reason);
    let reasons: Vec<_> = plan.reasons.iter().filter(|it| !is_refusal(it)).collect();
    if !reasons.is_empty() {
        writeln!(out, "\nWhy they are not one group:")?;
    }
    let mut reasons = reasons.into_iter();
    reasons.try_for_each(|reason| writeln!(out, "  {}", printable(reason)))
}

fn details(member: &Member) -> String {
    let Some(encoding) = member.event.encoding() else {
        return String::new();
    };
    let mut text = format!("type={} config={:#06x}", encoding.kind, encoding.config[0]);
    if let config1 @ 1.. = encoding.config[1] {
        text += &format!(" config1={config1:#x}");
    }
    if member.precision > 0 {
        text += &format!(" precise_ip={}", member.precision);
    }
    if member.origin.is_none() {
        text += "  (added: the kernel wants it first)";
    }
    text
}

pub fn plan_json(plan: &Plan) -> Value {
    let member = |member: &Member| {
        let encoding = member.event.encoding();
        json!({
            "name": member.event.name,
            "type": encoding.map(|it| it.kind),
            "config": encoding.map(|it| it.config[0]),
            "config1": encoding.map(|it| it.config[1]),
            "precise_ip": member.precision,
            "counter": member.counter.map(|it| it.to_string()),
            "added": member.origin.is_none(),
        })
    };
    let groups = plan.groups.iter().map(|group| {
        json!({"pmu": group.pmu, "events": group.members.iter().map(member).collect::<Value>()})
    });
    json!({
        "groups": groups.collect::<Value>(),
        "reasons": plan.reasons,
        "notes": plan.all_notes(),
    })
}
