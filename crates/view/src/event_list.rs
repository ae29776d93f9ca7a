//! The names of events and metrics, as in `perf list`.

use std::io::{self, Write};

use corescope_events::listing::{Kind, Listed};
use corescope_events::{Catalog, Event, Precision};
use serde_json::{Value, json};

use crate::printable;

/// Entries, and the catalog that knows their counters.
pub struct EventList<'a> {
    pub catalog: &'a Catalog,
    pub entries: &'a [Listed],
}

/// perf's words.
fn kind_name(kind: Kind) -> &'static str {
    match kind {
        Kind::Hardware => "Hardware event",
        Kind::Software => "Software event",
        Kind::Tool => "Tool event",
        Kind::Cache => "Hardware cache event",
        Kind::Resctrl => "Cache monitoring event",
        Kind::Pmu => "Kernel PMU event",
        Kind::Vendor => "Vendor event",
        Kind::Libpfm => "libpfm4 event",
        Kind::Tracepoint => "Tracepoint event",
        Kind::Metric => "Metric",
    }
}

impl EventList<'_> {
    /// Whether `:p` yields samples of it. `None` if that is not known.
    fn is_precise(&self, entry: &Listed) -> Option<bool> {
        Some(self.catalog.highest_precision(entry.event.as_ref()?)? > 0)
    }

    fn counters(&self, entry: &Listed) -> Option<Vec<String>> {
        self.catalog.counters_for(entry.event.as_ref()?)
    }

    pub fn write(&self, has_details: bool, out: &mut impl Write) -> io::Result<()> {
        let is_hybrid = self.catalog.core_pmus().len() > 1;
        for entry in self.entries {
            let name = match &entry.other_name {
                Some(other) => format!("{} OR {other}", entry.name),
                None => entry.name.clone(),
            };
            let is_vendors = matches!(entry.kind, Kind::Vendor | Kind::Libpfm);
            let mut tags = vec![kind_name(entry.kind)];
            tags.extend(entry.pmu.as_deref().filter(|_| is_hybrid && is_vendors));
            tags.extend(match entry.event.as_ref().map(|it| it.precision) {
                Some(Precision::Required) => Some("must be precise"),
                _ => (is_vendors && self.is_precise(entry) == Some(true)).then_some("precise"),
            });
            tags.extend(entry.is_deprecated.then_some("deprecated"));
            writeln!(
                out,
                "  {:<50} [{}]",
                printable(&name),
                printable(&tags.join(", "))
            )?;
            let inputs = (!entry.inputs.is_empty()).then(|| entry.inputs.join(", "));
            for text in entry.description.iter().chain(&inputs) {
                writeln!(out, "       [{}]", printable(text))?;
            }
            if let Some(details) = self.details(entry).filter(|_| has_details) {
                writeln!(out, "        {}", printable(&details))?;
            }
        }
        Ok(())
    }

    fn details(&self, entry: &Listed) -> Option<String> {
        let encoding = entry.event.as_ref()?.encoding()?;
        let mut text = spelling(entry)
            .unwrap_or_else(|| format!("type={} config={:#x}", encoding.kind, encoding.config[0]));
        if let Some(counters @ [_, ..]) = self.counters(entry).as_deref() {
            text += &format!(" on {}", counters.join(", "));
        }
        Some(text)
    }

    pub fn write_names(&self, out: &mut impl Write) -> io::Result<()> {
        let mut seen = std::collections::HashSet::new();
        let names = self.entries.iter().map(|entry| printable(&entry.name));
        let names: Vec<_> = names.filter(|name| seen.insert(name.clone())).collect();
        writeln!(out, "{}", names.join(" "))
    }

    /// The capitalised keys are those of `perf list --json`.
    pub fn to_json(&self) -> Value {
        let object = |entry: &Listed| {
            let encoding = entry.event.as_ref().and_then(Event::encoding);
            let is_metric = entry.kind == Kind::Metric;
            let mut object = json!({
                if is_metric { "MetricName" } else { "EventName" }: entry.name,
                "EventAlias": entry.other_name,
                "EventType": kind_name(entry.kind),
                "Unit": entry.pmu,
                "BriefDescription": entry.description,
                "Deprecated": entry.is_deprecated.then_some("1"),
                "Encoding": spelling(entry),
                "type": encoding.map(|it| it.kind),
                "config": encoding.map(|it| it.config[0]),
                "config1": encoding.map(|it| it.config[1]),
                "precise": self.is_precise(entry),
                "counters": self.counters(entry),
                "inputs": is_metric.then_some(&entry.inputs),
            });
            if let Value::Object(fields) = &mut object {
                fields.retain(|_, value| !value.is_null());
            }
            object
        };
        self.entries.iter().map(object).collect()
    }
}

/// A name for it that needs no table.
fn spelling(entry: &Listed) -> Option<String> {
    let [config, rest @ ..] = entry.event.as_ref()?.encoding()?.config;
    let further = rest.iter().zip(1..).filter(|(value, _)| **value != 0);
    let further: String = further
        .map(|(value, it)| format!(",config{it}={value:#x}"))
        .collect();
    Some(format!(
        "{}/config={config:#x}{further}/",
        entry.pmu.as_ref()?
    ))
}
