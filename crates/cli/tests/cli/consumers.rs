//! The programs that exports are for, and recordings to give them.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;

use corescope_testkit::{CLibrary, have, repository, skip, stdout_of, succeed};
use serde_json::Value;

use crate::lab::Lab;

/// The name of a region, a function and, in part, a thread of `./page chain`.
pub const HOSTILE: &str = "</script><img src=x>";

/// What `scripts/install-consumers` installs.
pub struct Consumers(PathBuf);

impl Consumers {
    pub fn new() -> Option<Self> {
        let folder = repository().join("tests/consumers");
        if !folder.join(".venv/installed").exists() || !folder.join("node_modules").exists() {
            skip("scripts/install-consumers");
            return None;
        }
        have(&["node", "java"]).then_some(Self(folder))
    }

    pub fn programs(&self) -> PathBuf {
        self.0.join(".venv/bin")
    }

    fn ask(&self, lab: &Lab, script: &str, arguments: &[&str]) -> Vec<Value> {
        let mut python = Command::new(self.programs().join("python"));
        python.arg(self.0.join(script)).args(arguments);
        serde_json::from_str(&stdout_of(python.current_dir(lab.folder()))).unwrap()
    }

    /// The rows of each query.
    pub fn duckdb<const N: usize>(&self, lab: &Lab, queries: [&str; N]) -> [Value; N] {
        self.ask(lab, "duck.py", &queries).try_into().unwrap()
    }

    /// The same, of a trace that must load without a complaint.
    pub fn perfetto<const N: usize>(
        &self,
        lab: &Lab,
        trace: &str,
        queries: [&str; N],
    ) -> [Value; N] {
        let complaints = "select name, value from stats where value > 0 and severity != 'info'";
        let arguments = [&[trace, complaints][..], &queries].concat();
        let mut tables = self.ask(lab, "trace_processor.py", &arguments);
        assert_eq!(tables.remove(0), serde_json::json!([]), "{trace}");
        tables.try_into().unwrap()
    }

    /// Each thread.
    pub fn firefox(&self, lab: &Lab, profile: &str) -> Vec<Value> {
        self.ask(lab, "firefox.py", &[profile])
    }
}

/// Builds `tests/workloads/regions/NAME.c` as `./NAME`, with its function `hostile` renamed.
pub fn lab_with_regions(name: &str) -> Option<Lab> {
    let (library, lab) = (CLibrary::new()?, Lab::new()?);
    have(&["objcopy"]).then_some(())?;
    let source = repository().join(format!("tests/workloads/regions/{name}.c"));
    succeed(
        Command::new("objcopy")
            .args(["--redefine-sym", &format!("hostile={HOSTILE}")])
            .args([library.compile(&source, &[]), lab.path(name)]),
    );
    Some(lab)
}

/// Time at varying stacks and every page fault, with regions that count both.
/// Each ring holds the whole recording, so a recorder that waits for a CPU loses nothing.
pub fn chain() -> Option<Lab> {
    let lab = lab_with_regions("page")?;
    lab.run("run --no-page -m 64M -e cpu-clock/freq=2000/,page-faults/period=1/ --region-events page-faults,task-clock ./page chain");
    Some(lab)
}

/// Each of its page faults, under stacks that the source states.
pub fn ledger() -> Option<Lab> {
    let lab = Lab::new()?;
    lab.build("ledger", &[]);
    lab.run("record -g -e page-faults:u -c 1 -m 32M ./ledger");
    Some(lab)
}

/// Rows of a name and a number.
pub fn by_name(rows: &Value) -> BTreeMap<String, u64> {
    let row = |row: &Value| {
        let number = row[1].as_u64().or(row[1].as_f64().map(|it| it as u64));
        (row[0].as_str().unwrap().to_owned(), number.unwrap())
    };
    rows.as_array().unwrap().iter().map(row).collect()
}

/// From an event of `report --json --sort dso,symbol`: the periods of each function, under the name
/// that exports give it. `column` is `self` or `children`.
pub fn reported(event: &Value, column: &str) -> BTreeMap<String, u64> {
    let mut periods = BTreeMap::new();
    for entry in event["entries"].as_array().unwrap() {
        let name = match (entry["symbol"].as_str(), entry["dso"].as_str().unwrap()) {
            (Some(name), _) => name.to_owned(),
            (None, dso) if dso.starts_with('[') => dso.to_owned(),
            (None, dso) => format!("[{dso}]"),
        };
        *periods.entry(name).or_default() += entry[column]["period"].as_u64().unwrap();
    }
    periods.retain(|_, period| *period > 0);
    periods
}

/// The files of `corpus/perf-data`.
pub fn corpus_files() -> Option<Vec<String>> {
    let folder = corescope_testkit::shared("corpus/perf-data")?;
    let paths = folder.read_dir().unwrap().map(|it| it.unwrap().path());
    let mut files: Vec<_> = paths.map(|it| it.display().to_string()).collect();
    files.retain(|file| file.ends_with(".data"));
    files.sort();
    assert!(files.len() > 50);
    Some(files)
}
