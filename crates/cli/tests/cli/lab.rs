//! A folder in which one user builds, records and reads, with corescope and with perf.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::{Mutex, MutexGuard, PoisonError};

use corescope_testkit::{Unprivileged, compile, have, may_count, stdout_of, succeed};
use serde_json::Value;
use tempfile::TempDir;

use crate::support::{CORESCOPE, stderr};

pub const WITH_FRAME_POINTERS: &str = "-fno-omit-frame-pointer";
pub const WITHOUT_FRAME_POINTERS: &str = "-fomit-frame-pointer";

enum User {
    Own(TempDir),
    Unprivileged(Unprivileged),
}

pub struct Lab {
    user: User,
    /// One user's recordings share their locked memory, and crowd each other off the CPUs.
    _turn: MutexGuard<'static, ()>,
}

fn take_turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Lab {
    /// For reading only, which needs no permission.
    pub fn plain() -> Self {
        Self {
            user: User::Own(TempDir::new().unwrap()),
            _turn: take_turn(),
        }
    }

    pub fn new() -> Option<Self> {
        (may_count() && have(&["gcc"])).then(Self::plain)
    }

    pub fn with_perf() -> Option<Self> {
        Self::new().filter(|_| have(&["perf"]))
    }

    pub fn unprivileged() -> Option<Self> {
        let user = Unprivileged::new().filter(|_| have(&["gcc"]))?;
        Some(Self {
            user: User::Unprivileged(user),
            _turn: take_turn(),
        })
    }

    pub fn folder(&self) -> &Path {
        match &self.user {
            User::Own(folder) => folder.path(),
            User::Unprivileged(user) => user.folder(),
        }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder().join(name)
    }

    /// Builds `tests/workloads/NAME.c` as `./NAME`.
    pub fn build(&self, name: &str, flags: &[&str]) -> &Self {
        compile("gcc", &format!("{name}.c"), flags, &self.path(name));
        self
    }

    fn command(&self, mut command: Command, arguments: &str) -> Command {
        command
            .args(arguments.split(' '))
            .current_dir(self.folder());
        command.env("HOME", self.folder()).env("LC_ALL", "C");
        for variable in ["XDG_CACHE_HOME", "CORESCOPE_CACHE_DIR", "PERF_BUILDID_DIR"] {
            command.env_remove(variable);
        }
        command
    }

    /// Arguments are separated by single spaces.
    pub fn corescope(&self, arguments: &str) -> Command {
        match &self.user {
            User::Own(_) => self.command(Command::new(CORESCOPE), arguments),
            User::Unprivileged(user) => self.command(user.command(CORESCOPE), arguments),
        }
    }

    /// With corescope as `$0`.
    pub fn shell(&self, script: &str) -> Command {
        let mut command = self.command(Command::new("sh"), "-c");
        command.args([script, CORESCOPE]);
        command
    }

    /// A line as the lab's user would type it, with corescope installed.
    pub fn typed(&self, line: &str) -> Command {
        let shell = match &self.user {
            User::Own(_) => Command::new("/bin/sh"),
            User::Unprivileged(user) => user.command("/bin/sh"),
        };
        let program = PathBuf::from(self.corescope("").get_program());
        let path = format!(
            "{}:{}",
            program.parent().unwrap().display(),
            std::env::var("PATH").unwrap()
        );
        let mut command = self.command(shell, "-c");
        command.arg(line).env("PATH", path);
        command
    }

    /// Whether `unshare` may make namespaces here. If not, the skip has been announced.
    pub fn has_namespaces(&self) -> bool {
        let trial = "unshare -rmpf --mount-proc mount -t tmpfs none /tmp";
        let works = have(&["unshare"]) && self.shell(trial).output().unwrap().status.success();
        if !works {
            corescope_testkit::announce_skip("the right to make namespaces");
        }
        works
    }

    pub fn perf(&self, arguments: &str) -> String {
        stdout_of(&mut self.command(Command::new("perf"), arguments))
    }

    pub fn run(&self, arguments: &str) -> Output {
        succeed(&mut self.corescope(arguments))
    }

    pub fn text(&self, arguments: &str) -> String {
        stdout_of(&mut self.corescope(arguments))
    }

    pub fn remarks(&self, arguments: &str) -> String {
        stderr(&self.run(arguments))
    }

    /// The message of a command that must fail, without a panic.
    pub fn refusal(&self, arguments: &str) -> String {
        let output = self.corescope(arguments).output().unwrap();
        assert!(
            matches!(output.status.code(), Some(1 | 2)),
            "{arguments}: {}\n{}",
            output.status,
            stderr(&output)
        );
        stderr(&output)
    }

    pub fn report(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.text(format!("report --json {arguments}").trim())).unwrap()
    }

    pub fn folded(&self, arguments: &str) -> Folded {
        Folded::parse(&self.text(format!("export --format folded {arguments}").trim()))
    }

    /// The number of sample records, as corescope counts them.
    pub fn samples(&self, file: &str) -> u64 {
        self.report(&format!("--stats -i {file}"))["records"]["SAMPLE"]
            .as_u64()
            .unwrap_or(0)
    }

    pub fn samples_by_perf(&self, file: &str) -> u64 {
        let stats = self.perf(&format!("report -f --stats -i {file}"));
        let count = stats
            .split_once(" SAMPLE events:")
            .and_then(|(_, rest)| rest.split_whitespace().next());
        count
            .unwrap_or_else(|| panic!("perf finds no samples:\n{stats}"))
            .parse()
            .unwrap()
    }
}

/// The weight of each stack.
#[derive(Debug, PartialEq)]
pub struct Folded(pub BTreeMap<String, u64>);

impl Folded {
    pub fn parse(text: &str) -> Self {
        let entry = |line: &str| {
            line.rsplit_once(' ')
                .map(|(stack, weight)| (stack.to_owned(), weight.parse().unwrap()))
                .unwrap()
        };
        Self(text.lines().map(entry).collect())
    }

    /// Of the stacks that have these whole names in a row, such as `main;work`.
    pub fn weight(&self, calls: &str) -> u64 {
        let has_calls = |stack: &str| format!(";{stack};").contains(&format!(";{calls};"));
        self.0
            .iter()
            .filter(|(stack, _)| has_calls(stack))
            .map(|(_, weight)| weight)
            .sum()
    }

    pub fn percent(&self, calls: &str) -> f64 {
        100.0 * self.weight(calls) as f64 / self.0.values().sum::<u64>() as f64
    }
}

/// The first event's entry for a function.
#[track_caller]
pub fn entry<'a>(report: &'a Value, symbol: &str) -> &'a Value {
    let mut entries = report["events"][0]["entries"].as_array().unwrap().iter();
    entries
        .find(|entry| entry["symbol"] == symbol)
        .unwrap_or_else(|| panic!("no {symbol} in {report}"))
}
