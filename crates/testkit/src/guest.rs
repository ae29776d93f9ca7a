//! Running shell steps in one boot of `scripts/arm64-guest` or `scripts/x86-guest`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::{announce_skip, compile, have, repository, succeed};

const COMPILER: &str = "aarch64-linux-gnu-gcc";

/// What every step may use. Steps run as root, in a folder that anyone may write to.
const PRELUDE: &str = r#"
export PATH=/files:$PATH
cd /out
nobody() {
    program=$(which "$1")
    shift
    start-stop-daemon -S -c nobody -n none -a "$program" -- "$@"
}
"#;

/// The same in the x86 guest, whose shell is bash. `fault NAME VALUE` makes its PMU misbehave.
const X86_PRELUDE: &str = r#"
export PATH=$(dirname "$0"):$PATH HOME=/var/tmp
nobody() { HOME=/var/tmp/nobody setpriv --reuid 65534 --regid 65534 --clear-groups "$@"; }
nobody mkdir /var/tmp/nobody
fault() { echo "$2" >"/sys/module/pmu_registers/parameters/$1"; }
"#;

/// A guest that has yet to boot.
pub struct Guest {
    /// `None` for the arm64 guest, which has an emulated PMU and perf.
    x86_options: Option<String>,
    folder: TempDir,
    script: String,
    /// Those of `scripts/arm64-guest` that choose the CPUs.
    arm64_options: String,
}

/// What a guest left behind.
pub struct GuestOutput {
    folder: TempDir,
}

/// What one step printed, and its exit status.
#[derive(Debug)]
pub struct Step {
    pub stdout: String,
    pub stderr: String,
    pub status: i32,
}

impl Guest {
    /// The arm64 guest, with `corescope` on its `PATH`. `None`, with the skip announced, unless
    /// `scripts/test --guests` has cross-built corescope.
    pub fn new() -> Option<Self> {
        let Some(binary) = std::env::var_os("CORESCOPE_TEST_ARM64_BINARY") else {
            announce_skip("a guest (scripts/test --guests)");
            return None;
        };
        if !have(&["qemu-system-aarch64", "cpio", COMPILER]) {
            return None;
        }
        let mut guest = Self::with(PRELUDE, None);
        guest.add(binary.as_ref(), "corescope");
        Some(guest)
    }

    /// The x86-64 guest, which sees the host's files. `options` are those of `scripts/x86-guest`.
    pub fn x86(options: &str) -> Option<Self> {
        if std::env::var_os("CORESCOPE_TEST_X86_GUEST").is_none() {
            announce_skip("the x86 guest (scripts/test --guests, on x86-64)");
            return None;
        }
        Some(Self::with(X86_PRELUDE, Some(options.into())))
    }

    fn with(prelude: &str, x86_options: Option<String>) -> Self {
        Self {
            x86_options,
            folder: TempDir::new().unwrap(),
            script: prelude.to_owned(),
            arm64_options: String::new(),
        }
    }

    /// Adds shell functions and variables for the steps after it.
    pub fn define(&mut self, definitions: &str) -> &mut Self {
        self.script += definitions;
        self
    }

    /// Counts are exact only with one CPU, the default.
    pub fn cpus(&mut self, cpus: u32) -> &mut Self {
        self.arm64_options = format!("--smp {cpus}");
        self
    }

    /// CPU 0 gets the PMU `armv8_cortex_a53`, and CPU 1 `armv8_cortex_a57`.
    pub fn big_little(&mut self) -> &mut Self {
        self.arm64_options = String::from("--big-little");
        self
    }

    /// Compiles `tests/workloads/SOURCE` to `/files/NAME`, which is on the guest's `PATH`.
    pub fn compile(&mut self, source: &str, flags: &[&str], name: &str) -> &mut Self {
        compile(
            self.x86_options.as_ref().map_or(COMPILER, |_| "gcc"),
            source,
            flags,
            &self.folder.path().join("files").join(name),
        );
        self
    }

    /// Copies a file to `/files/NAME`.
    pub fn add(&mut self, file: &Path, name: &str) -> &mut Self {
        succeed(
            Command::new("install")
                .arg("-D")
                .arg(file)
                .arg(self.folder.path().join("files").join(name)),
        );
        self
    }

    /// Adds shell commands. `nobody COMMAND` runs a command without privilege.
    pub fn step(&mut self, name: &str, commands: &str) -> &mut Self {
        let to = format!("'{name}'");
        self.script +=
            &format!("(\n{commands}\n) >{to}.stdout 2>{to}.stderr\necho $? >{to}.status\n");
        self
    }

    /// Boots, and runs the steps in order.
    pub fn run(self) -> GuestOutput {
        let files = self.folder.path().join("files");
        fs::write(files.join("steps"), &self.script).unwrap();
        succeed(Command::new("chmod").args(["-R", "a+rX"]).arg(&files));
        let out = self.folder.path().join("out");
        if let Some(options) = &self.x86_options {
            fs::create_dir(&out).unwrap();
            succeed(Command::new("chmod").arg("a+rX").arg(self.folder.path()));
            succeed(Command::new("chmod").arg("a+rwx").arg(&out));
            let mut boot = Command::new(repository().join("scripts/x86-guest"));
            boot.args(options.split_whitespace()).current_dir(out);
            succeed(boot.args(["--", "bash"]).arg(files.join("steps")));
        } else {
            let mut boot = Command::new(repository().join("scripts/arm64-guest"));
            boot.arg("--files").arg(files).arg("--out").arg(out);
            boot.args(self.arm64_options.split_whitespace());
            succeed(boot.args(["--", "sh", "/files/steps"]));
        }
        GuestOutput {
            folder: self.folder,
        }
    }
}

impl GuestOutput {
    /// A file that the steps left in their working folder.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join("out").join(name)
    }

    pub fn step(&self, name: &str) -> Step {
        let read = |part| {
            let bytes = fs::read(self.path(&format!("{name}.{part}")));
            String::from_utf8_lossy(&bytes.unwrap_or_else(|_| panic!("no step {name}")))
                .into_owned()
        };
        Step {
            stdout: read("stdout"),
            stderr: read("stderr"),
            status: read("status").trim().parse().unwrap(),
        }
    }

    /// A step that must have succeeded.
    pub fn succeeded(&self, name: &str) -> Step {
        let step = self.step(name);
        assert_eq!(step.status, 0, "{name}:\n{}{}", step.stdout, step.stderr);
        step
    }
}
