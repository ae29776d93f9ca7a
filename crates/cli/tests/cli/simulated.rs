//! The x86 guest with its workloads, and the reading of what its steps leave.
//!
//! `scripts/x86-guest.d/pmu-registers.c` states the true counts.

use std::ops::Deref;

use corescope_perfdata::{Event, Reader};
use corescope_testkit::{Guest, GuestOutput, stdout_of};
use serde_json::Value;

use crate::lab::{Folded, WITH_FRAME_POINTERS};
use crate::support::*;

/// The stack that `steady` spends its time in.
pub const STEADY: &str = "main;outer;middle;spin";

/// Has `steady` and `callers` on its `PATH`. `record NAME ARGUMENT...` writes `NAME.data`.
pub fn machine(options: &str) -> Option<Guest> {
    let mut guest = x86_guest(options)?;
    guest.compile("steady.c", &[WITH_FRAME_POINTERS, "-static"], "steady");
    guest.compile("callers.c", &["-static"], "callers");
    // The first run of a program reads it from the host, which would count as its time.
    guest.define("cat \"$(command -v steady)\" \"$(command -v callers)\" >/dev/null\n");
    // The CPUs take turns on one clock, so a recorder on the other CPU would stall the workload
    // for a whole tick, at moments that depend on the host.
    guest.define("taskset -pc 0 $$ >/dev/null\n");
    guest.define("record() { $as corescope record -N -o \"$1.data\" \"${@:2}\"; }\n");
    Some(guest)
}

/// What a guest left, read with the host's corescope.
pub struct Results(pub GuestOutput);

impl Deref for Results {
    type Target = GuestOutput;

    fn deref(&self) -> &GuestOutput {
        &self.0
    }
}

impl Results {
    /// The output of a reading command on the recording of a step, which must have succeeded.
    pub fn read(&self, step: &str, command: &str) -> String {
        self.succeeded(step);
        let mut command = corescope(command);
        stdout_of(command.arg("-fi").arg(self.path(&format!("{step}.data"))))
    }

    pub fn report(&self, step: &str, arguments: &str) -> Value {
        let command = format!("report --json {arguments}");
        serde_json::from_str(&self.read(step, command.trim())).unwrap()
    }

    pub fn folded(&self, step: &str) -> Folded {
        Folded::parse(&self.read(step, "export --format folded"))
    }

    /// The events of a step's recording, without those that only carry other records.
    pub fn events(&self, step: &str) -> Vec<Event> {
        self.succeeded(step);
        let reader = Reader::open(&self.path(&format!("{step}.data"))).unwrap();
        let events = reader.header().events.iter();
        events.filter(|it| !it.is_dummy()).cloned().collect()
    }

    /// The message of a step that must have been refused.
    #[track_caller]
    pub fn refusal(&self, step: &str) -> String {
        let step = self.step(step);
        assert_eq!(step.status, 1, "{step:?}");
        step.stderr
    }

    /// The objects that a step's `stat -j` printed.
    pub fn rows(&self, step: &str) -> Vec<Value> {
        let text = self.succeeded(step).stderr;
        text.lines()
            .map(|it| serde_json::from_str(it).unwrap())
            .collect()
    }
}

/// The samples of all the events in a report.
pub fn samples(report: &Value) -> f64 {
    let events = report["events"].as_array().unwrap().iter();
    events.map(|it| it["samples"].as_f64().unwrap()).sum()
}

/// The row of `event` among the objects of `stat -j`, with or without a forced `u`.
#[track_caller]
pub fn row<'a>(rows: &'a [Value], event: &str) -> &'a Value {
    let spellings = [event.to_owned(), format!("{event}:u"), format!("{event}u")];
    let found = rows
        .iter()
        .find(|row| spellings.iter().any(|it| row["event"] == **it));
    found.unwrap_or_else(|| panic!("no {event} in {rows:#?}"))
}

#[track_caller]
pub fn value(rows: &[Value], event: &str) -> f64 {
    let row = row(rows, event);
    let value = row["counter-value"].as_str().unwrap().parse();
    value.unwrap_or_else(|_| panic!("no count in {row}"))
}

/// Asserts that `actual` is within `percent` of `expected`.
#[track_caller]
pub fn assert_within(actual: f64, expected: f64, percent: f64, what: &str) {
    assert!(
        (actual - expected).abs() <= expected * percent / 100.0,
        "{what}: {actual} is not within {percent}% of {expected}"
    );
}
