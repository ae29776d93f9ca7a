//! Samples whose periods do not add up to the truth: short clock periods, throttling and multiplexing.

use std::fs::{self, File};

use corescope_perfdata::write::Writer;
use corescope_perfdata::{
    Attr, AttrFlags, CpuMode, Endian, Event, Features, Header, Mmap, ReadFormat, RecordType,
    RunTimes, Sample, SampleId, SampleType, Side,
};
use corescope_testkit::{have, stdout_of};
use serde_json::Value;

use crate::lab::*;
use crate::made_up::KERNEL;
use crate::simulated::{Results, machine};
use crate::support::*;

const MS: u64 = 1_000_000;
const CPU_CLOCK: (&str, u32, u64) = ("cpu-clock", Attr::TYPE_SOFTWARE, 0);
const BRANCHES: (&str, u32, u64) = ("branches", Attr::TYPE_HARDWARE, 4);
const MISSES: (&str, u32, u64) = ("branch-misses", Attr::TYPE_HARDWARE, 5);

/// A made-up run of two functions, `f0` and then `f1`. The first event occurs once a nanosecond.
#[derive(Clone, Copy)]
struct Story {
    events: &'static [(&'static str, u32, u64)],
    milliseconds: [u64; 2],
    /// The period in the attr and the samples, and the true one.
    periods: [u64; 2],
    /// For each function: how many milliseconds of every four are sampled.
    sampled: [u64; 2],
    /// How the recording accounts for the rest.
    account: Account,
}

#[derive(Clone, Copy, PartialEq)]
enum Account {
    None,
    Throttles,
    RunTimes,
}

const WHOLE: Story = Story {
    events: &[CPU_CLOCK],
    milliseconds: [2000, 2000],
    periods: [250_000; 2],
    sampled: [4, 4],
    account: Account::None,
};

impl Story {
    fn write(self, lab: &Lab, file: &str) {
        let endian = Endian::Little;
        let event = |(id, &(name, kind, config)): (u64, &(&str, u32, u64))| {
            let mut attr = Attr::new(kind, config);
            attr.sample_type = SampleType::IDENTIFIER
                | SampleType::IP
                | SampleType::TID
                | SampleType::TIME
                | SampleType::PERIOD;
            attr.read_format =
                ReadFormat::TOTAL_TIME_ENABLED | ReadFormat::TOTAL_TIME_RUNNING | ReadFormat::ID;
            (attr.sample_period, attr.flags) = (self.periods[0], AttrFlags::SAMPLE_ID_ALL);
            let mut event = Event::new(attr, vec![id]);
            event.name = name.into();
            event
        };
        let events: Vec<_> = (1..).zip(self.events).map(event).collect();
        let (attr, mut records) = (&events[0].attr, Vec::new());
        let mmap = Mmap::new(
            CpuMode::Kernel,
            KERNEL,
            1 << 24,
            KERNEL,
            b"[kernel.kallsyms]_text",
        );
        Side::Mmap(mmap).encode(&SampleId::default(), attr, endian, &mut records);
        let throttle = |kind: RecordType, time: u64, records: &mut Vec<u8>| {
            let words = [
                u64::from(kind.0) | 56 << 48,
                time,
                1,
                1,
                1 << 32 | 1,
                time,
                1,
            ];
            if self.account == Account::Throttles {
                records.extend(words.iter().flat_map(|it| it.to_le_bytes()));
            }
        };
        let (mut now, mut running) = (MS, 0);
        for (function, sampled) in self.sampled.into_iter().enumerate() {
            for _ in 0..self.milliseconds[function] / 4 {
                for time in (now..now + sampled * MS).step_by(self.periods[1] as usize) {
                    let mut sample = Sample::default();
                    (sample.misc, sample.task) = (CpuMode::Kernel as u16, Some((1, 1)));
                    (sample.id, sample.time) = (Some(1), Some(time));
                    sample.ip = Some(KERNEL + 16 * (function as u64 + 1));
                    sample.period = Some(self.periods[0]);
                    assert!(sample.encode(attr, endian, &mut records));
                }
                if sampled < 4 {
                    throttle(RecordType::THROTTLE, now + sampled * MS, &mut records);
                    throttle(RecordType::UNTHROTTLE, now + 4 * MS, &mut records);
                }
                (now, running) = (now + 4 * MS, running + sampled * MS);
            }
        }
        if self.account == Account::RunTimes {
            let (count, enabled) = (running, now - MS);
            RunTimes {
                count,
                enabled,
                running,
            }
            .encode(&events[0], endian, &mut records);
        }
        let header = Header::new(endian, events, Features::new(endian));
        let mut writer =
            Writer::to_file(File::create(lab.path(file)).unwrap(), &header, None).unwrap();
        writer.pending().extend(records);
        writer.finish().unwrap();
        let symbols = ["_text", "f0", "f1", "_etext"]
            .iter()
            .zip((KERNEL..).step_by(16));
        let lines = symbols.map(|(name, address)| format!("{address:x} T {name}\n"));
        fs::write(lab.path("kallsyms"), lines.collect::<String>()).unwrap();
    }
}

/// The first event's part of `diff --json`.
fn compare(lab: &Lab, arguments: &str) -> Value {
    let all: Value = serde_json::from_str(&lab.text(&format!("diff --json {arguments}"))).unwrap();
    all["events"][0].clone()
}

/// Compares both ways round. Every interval must hold the truth, and every mark must be true.
#[track_caller]
fn compare_stories(lab: &Lab, a: Story, b: Story) -> Value {
    a.write(lab, "a");
    b.write(lab, "b");
    for (files, [a, b]) in [("b a", [b, a]), ("a b", [a, b])] {
        for by_share in [false, true] {
            let flag = if by_share { " --shares" } else { "" };
            let found = compare(lab, &format!("--kallsyms kallsyms {files}{flag}"));
            let cost = |it: Story, function: usize| {
                let whole: u64 = if by_share {
                    it.milliseconds.iter().sum()
                } else {
                    1
                };
                it.milliseconds[function] as f64 / whole as f64
            };
            for function in [0, 1] {
                let truth = 100.0 * (cost(b, function) / cost(a, function) - 1.0);
                let change = change_of(&found, &format!("f{function}"));
                let bound = |at: usize| change["interval_percent"][at].as_f64();
                assert!(
                    bound(0).unwrap() <= truth && bound(1).is_none_or(|high| truth <= high),
                    "{files}{flag}: {truth} is outside {change}"
                );
                let is_true = match change["verdict"].as_str().unwrap() {
                    "slower" => truth > 0.0,
                    "faster" => truth < 0.0,
                    "unchanged" => truth.abs() < 15.0,
                    verdict => ["too_few", "drift"].contains(&verdict),
                };
                assert!(is_true, "{files}{flag}: {truth} is not {change}");
            }
            assert!(
                a.milliseconds != b.milliseconds || found["changed"] == false,
                "{found}"
            );
        }
    }
    compare(lab, "--kallsyms kallsyms a b")
}

fn change_of<'a>(event: &'a Value, symbol: &str) -> &'a Value {
    let mut functions = event["functions"].as_array().unwrap().iter();
    &functions.find(|it| it["symbol"] == symbol).unwrap()["self"]
}

fn total(event: &Value, side: &str) -> f64 {
    event["total"][side]["period"].as_f64().unwrap()
}

#[test]
fn a_stored_period_under_the_timers_floor_is_weighed_as_the_floor() {
    let lab = Lab::plain();
    let short = Story {
        milliseconds: [200, 200],
        ..WHOLE
    };
    for (events, asked) in [
        (&[CPU_CLOCK], 1000),
        (&[("task-clock", Attr::TYPE_SOFTWARE, 1)], 9999),
    ] {
        let found = compare_stories(
            &lab,
            short,
            Story {
                events,
                periods: [asked, 10_000],
                ..short
            },
        );
        assert_eq!(total(&found, "b"), 400e6);
        // The first adds up the samples by address, and the second looks at each.
        for arguments in ["-i b", "-i b --time 0,10"] {
            assert_eq!(lab.report(arguments)["events"][0]["period"], 400 * MS);
        }
        assert_has(&lab.remarks("report -i b"), "is inferred to be 10000 ns");
    }
}

#[test]
fn the_recorder_raises_a_period_to_the_timers_floor() {
    let Some(lab) = Lab::with_perf() else { return };
    lab.build("steady", &[]);
    for how in [
        "record -e cpu-clock -c 1000",
        "record -e task-clock/period=1/",
        "run --no-page --call-graph fp -e cpu-clock -c 9999",
    ] {
        assert_has(
            &lab.remarks(&format!("{how} ./steady 20")),
            "timer fires no faster",
        );
        assert_has(&lab.perf("evlist -F"), "sample_period=10000\n");
    }
}

#[test]
fn the_same_time_is_not_faster_at_a_period_that_the_kernel_throttles() {
    let Some(lab) = Lab::with_perf() else { return };
    lab.build("steady", &[]);
    lab.run("record -e cpu-clock -F 1000 -o slow ./steady 300");
    lab.run("record -e cpu-clock -c 1000 -o ours ./steady 300");
    lab.perf("record -e cpu-clock -c 1000 -o perfs ./steady 300");
    for files in ["slow ours", "slow perfs", "perfs slow"] {
        let found = compare(&lab, files);
        assert!(
            !["faster", "slower"].contains(&found["overall"].as_str().unwrap()),
            "{found}"
        );
    }
}

#[test]
fn a_throttled_clock_is_scaled_and_gives_no_false_verdict() {
    let lab = Lab::plain();
    let throttled = |sampled| Story {
        sampled,
        account: Account::Throttles,
        ..WHOLE
    };
    for sampled in [[2, 2], [4, 1]] {
        let found = compare_stories(&lab, WHOLE, throttled(sampled));
        assert_near(total(&found, "b"), 4e9, 1e3);
        assert_has(&lab.text("diff a b"), "so its counts are scaled by");
    }
    // A change beyond all that the pauses can hide is still found, and a hidden one is not denied.
    let found = compare_stories(
        &lab,
        WHOLE,
        Story {
            milliseconds: [2000, 6000],
            ..throttled([3, 3])
        },
    );
    assert_eq!(change_of(&found, "f1")["verdict"], "slower");
    compare_stories(
        &lab,
        WHOLE,
        Story {
            milliseconds: [2000, 2600],
            ..throttled([4, 3])
        },
    );
}

#[test]
fn a_throttled_counter_widens_the_intervals() {
    let lab = Lab::plain();
    let whole = Story {
        events: &[BRANCHES],
        ..WHOLE
    };
    for sampled in [[1, 1], [4, 2]] {
        let found = compare_stories(
            &lab,
            whole,
            Story {
                sampled,
                account: Account::Throttles,
                ..whole
            },
        );
        assert_eq!(found["scaled"]["b"], Value::Null);
        assert_has(&lab.text("diff a b"), "B was throttled");
    }
}

#[test]
fn a_multiplexed_event_is_scaled() {
    let lab = Lab::plain();
    let whole = Story {
        events: &[BRANCHES],
        ..WHOLE
    };
    let multiplexed = |sampled| Story {
        sampled: [sampled; 2],
        account: Account::RunTimes,
        ..whole
    };
    for sampled in [1, 2] {
        let found = compare_stories(&lab, whole, multiplexed(sampled));
        assert_eq!(found["scaled"]["b"], 4.0 / sampled as f64);
        assert_eq!(
            (total(&found, "b"), &found["overall"]),
            (4e9, &"unchanged".into())
        );
        assert_has(&lab.text("diff a b"), "samples, scaled)");
        assert_has(&lab.remarks("report -i b"), "was multiplexed");
    }
    // Without scaling, the slower function would look faster.
    let found = compare_stories(
        &lab,
        whole,
        Story {
            milliseconds: [2000, 3000],
            ..multiplexed(2)
        },
    );
    assert_eq!(change_of(&found, "f0")["verdict"], "unchanged");
    assert_eq!(change_of(&found, "f1")["verdict"], "slower");
    if have(&["perf"]) {
        assert_eq!(lab.samples_by_perf("b"), 10_000);
    }
}

#[test]
fn events_that_may_have_been_multiplexed_are_never_called_faster() {
    let lab = Lab::plain();
    let alone = Story {
        events: &[BRANCHES],
        ..WHOLE
    };
    let shared = Story {
        events: &[BRANCHES, MISSES],
        sampled: [2, 2],
        ..WHOLE
    };
    compare_stories(&lab, alone, shared);
    assert_has(&lab.text("diff a b"), "B may have been multiplexed");
    // Two recordings of the same events lose the same share.
    let found = compare_stories(
        &lab,
        shared,
        Story {
            milliseconds: [2000, 1000],
            ..shared
        },
    );
    assert_eq!(change_of(&found, "f1")["verdict"], "faster");
}

#[test]
fn a_recording_that_was_cut_short_is_never_called_faster() {
    let lab = Lab::plain();
    WHOLE.write(&lab, "whole");
    let bytes = fs::read(lab.path("whole")).unwrap();
    for part in [2, 5] {
        fs::write(lab.path("cut"), &bytes[..bytes.len() / part]).unwrap();
        for files in ["whole cut", "cut whole"] {
            let found = compare(&lab, &format!("--kallsyms kallsyms {files}"));
            assert_eq!(
                (&found["changed"], &found["overall"]),
                (&false.into(), &"too_few".into())
            );
        }
    }
}

#[test]
fn events_that_a_real_driver_multiplexes_are_scaled_to_the_truth() {
    for (cpu, work) in [
        ("skylake", "steady 300"),
        ("alderlake", "steady 0 0 150 1 150"),
    ] {
        let Some(mut guest) = machine(&format!("--cpu {cpu}")) else {
            return;
        };
        let crowd = ["branches"].into_iter().chain(["branch-misses"; 15]);
        let crowd = crowd.collect::<Vec<_>>().join(",");
        for (step, events) in [("alone", "branches"), ("crowded", &crowd)] {
            guest.step(step, &format!("record {step} -c 200000 -e {events} {work}"));
        }
        let results = Results(guest.run());
        let files = ["alone", "crowded"].map(|step| {
            results.succeeded(step);
            results.path(&format!("{step}.data"))
        });
        let found: Value =
            serde_json::from_str(&stdout_of(corescope("diff -f --json").args(&files))).unwrap();
        let found = &found["events"][0];
        assert_eq!(found["scaled"]["a"], Value::Null, "{cpu}: {found}");
        assert!(
            found["scaled"]["b"].as_f64().unwrap() > 1.5,
            "{cpu}: {found}"
        );
        assert_near(total(found, "b") / total(found, "a"), 1.0, 0.08);
        assert_eq!(found["changed"], false, "{cpu}: {found}");
        let mut perf = std::process::Command::new("perf");
        assert_has(
            &stdout_of(perf.args(["report", "-f", "--stdio", "-i"]).arg(&files[1])),
            "spin",
        );
    }
}

#[test]
fn stacks_that_only_one_recording_cut_are_not_marked() {
    let Some(lab) = Lab::new() else { return };
    lab.build("ledger", &[WITHOUT_FRAME_POINTERS])
        .build("deep", &[WITHOUT_FRAME_POINTERS]);
    for (how, work) in [
        ("-e page-faults:u -c 1", "./ledger"),
        ("-e cpu-clock -F 1000", "./deep 8 200"),
    ] {
        lab.run(&format!("record -o whole {how} -g {work}"));
        lab.run(&format!("record -o cut {how} --call-graph dwarf,8 {work}"));
        for files in ["whole cut", "cut whole"] {
            let found = compare(&lab, files);
            let mut functions = found["functions"].as_array().unwrap().iter();
            let main = &functions.find(|it| it["symbol"] == "main").unwrap()["children"];
            assert_eq!(main["verdict"], "too_few", "{found}");
            let stacks = found["stacks"].as_array().unwrap();
            assert!(
                stacks
                    .iter()
                    .all(|it| it["verdict"] != "new" && it["verdict"] != "gone"),
                "{found}"
            );
        }
        assert_has(&lab.text("diff whole cut"), "More stacks are [truncated]");
    }
}
