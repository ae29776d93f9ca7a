//! Layouts and ratios, on counts whose answers are known.

use std::time::Duration;

use corescope::internal::Reading;
use corescope_events::Catalog;

use crate::Format;
use crate::repeat::Runs;
use crate::table::{Place, Row, Table};

const TEXT: Format = Format::Text {
    group_digits: false,
};

fn csv() -> Format {
    Format::Csv {
        separator: ",".into(),
    }
}

/// Two seconds in which each event ran throughout.
fn table(counts: &[(&str, u64)]) -> Table {
    let catalog = Catalog::at("/nonexistent".into(), None);
    let row = |&(name, value): &(&str, u64)| {
        let reading = Reading {
            value,
            time_enabled: 1000,
            time_running: 1000,
        };
        Row {
            place: Place::Everywhere,
            event: catalog.parse(name).unwrap().remove(0).events.remove(0),
            origin: 0,
            cgroup: None,
            count: reading.count(),
            reading,
            noise: None,
            note: None,
            cache: None,
        }
    };
    Table {
        rows: counts.iter().map(row).collect(),
        elapsed: Duration::from_secs(2),
        ..Table::default()
    }
}

#[test]
fn ratios_have_their_known_values() {
    let table = table(&[
        ("task-clock", 1_000_000_000),
        ("cycles", 3_000_000_000),
        ("stalled-cycles-backend", 1_500_000_000),
        ("instructions", 6_000_000_000),
        ("branches", 2_000_000),
        ("branch-misses", 50_000),
        ("instructions:k", 7),
    ]);
    let expected = "\
        1000.00,msec,task-clock,1000,100.00,0.500,CPUs utilized\n\
        3000000000,,cycles,1000,100.00,3.000,GHz\n\
        1500000000,,stalled-cycles-backend,1000,100.00,50.00,backend cycles idle\n\
        6000000000,,instructions,1000,100.00,2.00,insn per cycle\n\
        ,,,,,0.25,stalled cycles per insn\n\
        2000000,,branches,1000,100.00,2.000,M/sec\n\
        50000,,branch-misses,1000,100.00,2.50,of all branches\n\
        7,,instructions:k,1000,100.00,,\n";
    assert_eq!(csv().render(&table, ""), expected);
    let grouped = Format::Text { group_digits: true }.render(&table, "");
    assert!(grouped.contains("  1,000.00 msec task-clock "), "{grouped}");
    assert!(
        grouped
            .contains(" 50,000      branch-misses                    #    2.50% of all branches")
    );
}

#[test]
fn an_estimate_and_a_missing_count_say_so() {
    let mut table = table(&[("cycles", 100), ("instructions", 0)]);
    for (row, running) in table.rows.iter_mut().zip([250, 0]) {
        row.reading.time_running = running;
        row.count = row.reading.count();
    }
    let expected = "400,,cycles,250,25.00,,\n<not counted>,,instructions,0,0.00,,\n";
    assert_eq!(csv().render(&table, ""), expected);
    assert!(TEXT.render(&table, "").contains("  (25.00%)\n"));
    assert_eq!(table.to_json()[1]["counter-value"], "<not counted>");
    assert_eq!(
        table.to_json()[1].get("metric-value"),
        Some(&serde_json::Value::Null)
    );
}

#[test]
fn repeated_runs_give_the_mean_and_its_standard_error() {
    let mut runs = Runs::default();
    for count in [90, 100, 110] {
        runs.add(table(&[("faults", count)]));
    }
    let mean = runs.mean();
    assert_eq!(csv().render(&mean, ""), "100,,faults,5.77%,1000,100.00,,\n");
    assert!(
        TEXT.render(&mean, "'x'")
            .contains("stats for 'x' (3 runs):")
    );
}

#[test]
fn a_thread_name_stays_text() {
    let mut table = table(&[("faults", 1)]);
    table.rows[0].place = Place::Thread {
        tid: 7,
        name: "=a,\"\n\x1b[2J".into(),
    };
    assert_eq!(
        csv().render(&table, ""),
        "\"'=a,\"\"\\n\\u{1b}[2J-7\",1,,faults,1000,100.00,,\n"
    );
    assert!(!TEXT.render(&table, "").contains('\x1b'));
    let line = Format::Json.render(&table, "");
    assert!(!line.contains('\x1b'));
    let json: serde_json::Value = serde_json::from_str(&line).unwrap();
    assert_eq!(json["thread"], "=a,\"\n\x1b[2J-7");
}
