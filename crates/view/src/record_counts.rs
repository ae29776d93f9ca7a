//! `report --stats`

use std::io::{self, Write};

use corescope_perfdata::{Header, RecordType};
use corescope_profile::RecordCounts;
use serde_json::{Map, Value, json};

use crate::text::{percent, printable};

fn type_name(kind: RecordType) -> String {
    kind.name()
        .map_or_else(|| format!("UNKNOWN_{}", kind.0), str::to_owned)
}

pub fn write_record_counts(
    header: &Header,
    counts: &RecordCounts,
    out: &mut impl Write,
) -> io::Result<()> {
    let total = counts.by_type.values().sum();
    writeln!(
        out,
        "\nAggregated stats:\n{:>16} events: {total:10}",
        "TOTAL"
    )?;
    for (kind, count) in &counts.by_type {
        writeln!(
            out,
            "{:>16} events: {count:10}  ({:4.1}%)",
            type_name(*kind),
            percent(*count, total)
        )?;
    }
    for (event, count) in header
        .events
        .iter()
        .zip(&counts.samples)
        .filter(|(_, count)| **count > 0)
    {
        writeln!(
            out,
            "{} stats:\n{:>16} events: {count:10}",
            printable(&event.name),
            "SAMPLE"
        )?;
    }
    Ok(())
}

pub fn record_counts_json(header: &Header, counts: &RecordCounts) -> Value {
    let records: Map<_, _> = counts
        .by_type
        .iter()
        .map(|(kind, count)| (type_name(*kind), json!(count)))
        .collect();
    let events = header
        .events
        .iter()
        .zip(&counts.samples)
        .map(|(event, count)| json!({"name": event.name, "samples": count}));
    json!({"records": records, "events": events.collect::<Vec<_>>(), "warnings": counts.warnings})
}
