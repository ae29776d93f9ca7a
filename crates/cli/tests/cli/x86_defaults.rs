//! The everyday commands on six x86 CPUs, as root and not, with and without the NMI watchdog.

use serde_json::Value;

use crate::simulated::*;
use crate::support::*;

/// Milliseconds of CPU time.
const BIG_MS: f64 = 120.0;
const SMALL_MS: f64 = 60.0;

/// Each event's count in a microsecond, on a big and on a small core.
const RATES: [(&str, f64, f64); 5] = [
    ("cycles", 1000.0, 1000.0),
    ("instructions", 2000.0, 1000.0),
    ("branches", 400.0, 200.0),
    ("branch-misses", 10.0, 8.0),
    ("L1-dcache-loads", 500.0, 250.0),
];
const TOPDOWN: [&str; 4] = [
    "retiring",
    "bad_speculation",
    "frontend_bound",
    "backend_bound",
];

/// One CPU, user and setting of the watchdog.
struct Case<'a> {
    results: &'a Results,
    cpu: &'static str,
    is_root: bool,
    has_watchdog: bool,
}

fn label(is_root: bool, has_watchdog: bool) -> String {
    let user = if is_root { "root" } else { "nobody" };
    format!("{user}-watchdog{}", u8::from(has_watchdog))
}

fn check(cpu: &'static str) {
    let Some(mut guest) = machine(&format!("--cpu {cpu} --watchdog")) else {
        return;
    };
    let work = match cpu {
        "alderlake" => format!("steady 0 0 {BIG_MS} 1 {SMALL_MS}"),
        _ => format!("steady 0 0 {BIG_MS}"),
    };
    let cases = [(true, true), (false, true), (true, false), (false, false)];
    for (is_root, has_watchdog) in cases {
        let name = label(is_root, has_watchdog);
        guest.define(&format!(
            "echo {} >/proc/sys/kernel/nmi_watchdog; as={}\n",
            u8::from(has_watchdog),
            if is_root { "" } else { "nobody" }
        ));
        let run = format!("run --json --no-page -N -o {name}-run.data");
        for (step, command) in [
            ("run", &*run),
            ("stat", "stat -j"),
            ("detailed", "stat -j -dd"),
            ("topdown", "stat -j -M TopdownL1"),
        ] {
            let command = format!("$as corescope {command} {work}");
            guest.step(&format!("{name}-{step}"), &command);
        }
        for flag in ["", "-g", "--mem", "-b"] {
            let step = format!("{name}-record{flag}");
            guest.step(&step, &format!("record {step} {flag} {work}"));
        }
        guest.step(&format!("{name}-doctor"), "$as corescope doctor --json");
    }
    let results = &Results(guest.run());
    for (is_root, has_watchdog) in cases {
        let case = Case {
            results,
            cpu,
            is_root,
            has_watchdog,
        };
        case.run_has_true_counts_and_a_whole_profile();
        case.stat_has_true_counts();
        case.topdown_is_true_or_says_why_not();
        case.record_samples_all_the_time();
        case.mem_has_every_access_or_says_why_not();
        case.branches_are_the_calls_or_say_why_not();
        case.doctor_sees_the_counters();
    }
}

impl Case<'_> {
    fn step(&self, name: &str) -> String {
        format!("{}-{name}", label(self.is_root, self.has_watchdog))
    }

    fn small_ms(&self) -> f64 {
        if self.cpu == "alderlake" {
            SMALL_MS
        } else {
            0.0
        }
    }

    /// The drivers stop the counters while they take a sample, and `:u` leaves out the kernel's
    /// part of the time, so counts may fall some percent short of it.
    #[track_caller]
    fn assert_covers_the_time(&self, actual: f64, expected: f64, what: &str) {
        let what = format!("{} {}", self.cpu, self.step(what));
        assert_within(actual, 0.96 * expected, 7.0, &what);
    }

    /// In frequency mode, the kernel's search for the period takes some extra samples at first.
    #[track_caller]
    fn assert_sampled_throughout(&self, samples: f64, expected: f64, what: &str) {
        let plausible = 0.9 * expected..1.03 * expected + 40.0;
        let step = self.step(what);
        assert!(
            plausible.contains(&samples),
            "{} {step}: {samples} samples, not {expected}",
            self.cpu
        );
    }

    fn run_has_true_counts_and_a_whole_profile(&self) {
        let step = self.step("run");
        let output = self.results.succeeded(&step);
        let run: Value = serde_json::from_str(&output.stdout).unwrap();
        let rows = run["counts"].as_array().unwrap();
        for (event, big, small) in &RATES[..4] {
            let truth = 1e3 * (big * BIG_MS + small * self.small_ms());
            self.assert_covers_the_time(value(rows, event), truth, event);
            // Beside the watchdog and the sampler, Core 2 has one counter left for two events.
            let is_short = self.cpu == "core2" && self.has_watchdog && event.starts_with("branch");
            let running = &row(rows, event)["pcnt-running"];
            assert_eq!(
                *running == 100.0,
                !is_short,
                "{step}: {event} ran {running}%"
            );
        }
        let events = run["report"]["events"].as_array().unwrap();
        assert_eq!(events.len(), 1, "{step}: one profile");
        let milliseconds = BIG_MS + self.small_ms();
        self.assert_sampled_throughout(samples(&run["report"]), 0.999 * milliseconds, "run");
        let periods = events[0]["period"].as_f64().unwrap();
        self.assert_covers_the_time(periods, 1e6 * milliseconds, "periods");
        self.assert_stacks_are_whole("run");
    }

    fn assert_stacks_are_whole(&self, name: &str) {
        let step = self.step(name);
        let mut events = self.results.events(&step).into_iter();
        assert!(events.all(|it| it.attr.precise_ip() == 0), "{step}");
        let folded = self.results.folded(&step);
        assert!(folded.percent(STEADY) > 90.0, "{step}: {folded:?}");
        assert_eq!(folded.weight("spin"), folded.weight(STEADY), "{step}");
    }

    fn stat_has_true_counts(&self) {
        for (name, events) in [("stat", &RATES[..4]), ("detailed", &RATES[..])] {
            let rows = self.results.rows(&self.step(name));
            for (event, big, small) in events {
                let parts = match self.cpu {
                    "alderlake" => vec![
                        (format!("cpu_core/{event}/"), big * BIG_MS),
                        (format!("cpu_atom/{event}/"), small * SMALL_MS),
                    ],
                    "alderlake-p" => vec![(format!("cpu_core/{event}/"), big * BIG_MS)],
                    // Its number for loads, 0x0f40, has the rate of any other event.
                    "core2" if *event == "L1-dcache-loads" => {
                        vec![(event.to_string(), 13.0 * BIG_MS)]
                    }
                    _ => vec![(event.to_string(), big * BIG_MS)],
                };
                for (event, truth) in parts {
                    self.assert_covers_the_time(value(&rows, &event), 1e3 * truth, &event);
                }
            }
            for row in rows
                .iter()
                .filter(|it| it["counter-value"] == "<not supported>")
            {
                assert_has(row["note"].as_str().unwrap(), "has no such event");
            }
        }
    }

    fn topdown_is_true_or_says_why_not(&self) {
        let step = self.step("topdown");
        let big = [40.0, 10.2, 20.0, 29.8];
        let truths = match self.cpu {
            "core2" => return assert_has(&self.results.refusal(&step), "needs top-down events"),
            "skylake" => return assert_has(&self.results.refusal(&step), "only for whole cores"),
            "zen4" => vec![[40.0, 10.0, 20.0, 30.0]],
            "alderlake" => vec![big, [20.0, 5.0, 30.0, 45.0]],
            _ => vec![big],
        };
        let rows = self.results.rows(&step);
        for (position, metric) in TOPDOWN.into_iter().enumerate() {
            let own = rows.iter().filter(|row| row["metric-unit"] == metric);
            let shares: Vec<_> = own
                .map(|row| row["metric-value"].as_f64().unwrap())
                .collect();
            assert_eq!(shares.len(), truths.len(), "{step}: {metric}");
            for (share, truth) in shares.into_iter().zip(&truths) {
                assert_near(share, truth[position], 0.1);
            }
        }
    }

    fn record_samples_all_the_time(&self) {
        for name in ["record", "record-g"] {
            let report = self.results.report(&self.step(name), "");
            let truth = 4.0 * (BIG_MS + self.small_ms());
            self.assert_sampled_throughout(samples(&report), truth, name);
        }
        self.assert_stacks_are_whole("record-g");
        // IBS, which makes AMD's cycles precise, cannot leave the kernel out.
        let is_precise = self.cpu != "zen4" || self.is_root;
        for event in self.results.events(&self.step("record")) {
            assert_eq!(event.attr.precise_ip() > 0, is_precise, "{event:?}");
        }
    }

    fn mem_has_every_access_or_says_why_not(&self) {
        let step = self.step("record--mem");
        let sources: &[&str] = match self.cpu {
            "core2" => return assert_has(&self.results.refusal(&step), "from Nehalem on"),
            "zen4" if !self.is_root => {
                return assert_has(&self.results.refusal(&step), "cannot leave the kernel out");
            }
            "zen4" => &["L1", "L2", "L3", "RAM"],
            _ => &["L2", "L3", "RAM"],
        };
        assert!(!self.results.step(&step).stderr.contains("turns"), "{step}");
        let report = self.results.report(&step, "--mem --sort mem");
        let events = report["events"].as_array().unwrap();
        let expected = match self.cpu {
            "zen4" => 1,
            "alderlake" => 4,
            _ => 2,
        };
        assert_eq!(events.len(), expected, "{step}: {report:#}");
        for event in events {
            let name = event["name"].as_str().unwrap();
            let milliseconds = if name.starts_with("cpu_atom") {
                SMALL_MS
            } else {
                BIG_MS
            };
            let count = event["samples"].as_f64().unwrap();
            self.assert_sampled_throughout(count, 4.0 * milliseconds, name);
            let of_source = |source: &&str| -> f64 {
                let entries = event["entries"].as_array().unwrap().iter();
                let own = entries.filter(|it| it["mem"].as_str().unwrap().contains(source));
                own.map(|it| it["self"]["samples"].as_f64().unwrap()).sum()
            };
            // The simulator's loads hit each source in turn. A third of IBS's operations are loads.
            let counts: Vec<_> = sources.iter().map(of_source).collect();
            match (name.contains("stores"), self.cpu) {
                (true, _) => {}
                (_, "zen4") => (counts[1..].iter())
                    .for_each(|it| assert_within(*it, count / 12.0, 10.0, &event.to_string())),
                _ => (counts.iter())
                    .for_each(|it| assert_within(*it, count / 3.0, 10.0, &event.to_string())),
            }
        }
    }

    fn branches_are_the_calls_or_say_why_not(&self) {
        let step = self.step("record-b");
        if self.cpu == "zen4" {
            return assert_has(&self.results.refusal(&step), "has no branch records");
        }
        let script = self.results.read(&step, "script -F ip,sym,brstacksym");
        let in_spin: Vec<_> = script.lines().filter(|it| it.contains(" spin ")).collect();
        let truth = 4.0 * (BIG_MS + self.small_ms());
        self.assert_sampled_throughout(script.lines().count() as f64, truth, "record-b");
        assert!(in_spin.len() as f64 > 0.8 * truth, "{step}: {script}");
        let calls = regex_lite::Regex::new(
            r" spin +middle\+\w+/spin\+0x0/\S+ +outer\+\w+/middle\+0x0/\S+ +main\+\w+/outer\+0x0/",
        );
        let calls = calls.unwrap();
        // The simulator follows frame pointers, which a function's first and last instructions lack.
        let whole = in_spin.iter().filter(|line| calls.is_match(line)).count();
        assert!(whole + 3 >= in_spin.len(), "{step}: {script}");
    }

    fn doctor_sees_the_counters(&self) {
        let text = self.results.succeeded(&self.step("doctor")).stdout;
        let all: Value = serde_json::from_str(&text).unwrap();
        let finding = |check: &str| {
            let mut findings = all["findings"].as_array().unwrap().iter();
            findings.find(|it| it["check"] == check).unwrap()
        };
        let core_types = match self.cpu {
            "alderlake" => " on cpu_core and cpu_atom",
            "alderlake-p" => " on cpu_core",
            _ => "",
        };
        assert_eq!(
            finding("hardware")["summary"],
            format!("'cycles' opens and counts{core_types}")
        );
        assert_eq!(
            finding("nmi-watchdog")["status"] == "ok",
            !self.has_watchdog
        );
        assert_eq!(finding("kernel-space")["status"] == "ok", self.is_root);
    }
}

#[test]
fn core_2() {
    check("core2");
}

#[test]
fn skylake() {
    check("skylake");
}

#[test]
fn sapphire_rapids() {
    check("sapphirerapids");
}

#[test]
fn alder_lake() {
    check("alderlake");
}

#[test]
fn alder_lake_without_small_cores() {
    check("alderlake-p");
}

#[test]
fn zen_4() {
    check("zen4");
}
