//! Running shell steps in one boot of `scripts/arm64-guest`.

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

/// A guest that has yet to boot. It has an emulated PMU, and `corescope` and `perf` on its `PATH`.
pub struct Guest {
    folder: TempDir,
    script: String,
    cpus: u32,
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
    /// `None`, with the skip announced, unless `scripts/test --guests` has cross-built corescope.
    pub fn new() -> Option<Self> {
        let Some(binary) = std::env::var_os("CORESCOPE_TEST_ARM64_BINARY") else {
            announce_skip("a guest (scripts/test --guests)");
            return None;
        };
        if !have(&["qemu-system-aarch64", "cpio", COMPILER]) {
            return None;
        }
        let folder = TempDir::new().unwrap();
        let mut install = Command::new("install");
        succeed(
            install
                .arg("-D")
                .arg(binary)
                .arg(folder.path().join("files/corescope")),
        );
        Some(Self {
            folder,
            script: PRELUDE.to_owned(),
            cpus: 1,
        })
    }

    /// Counts are exact only with one CPU, the default.
    pub fn cpus(&mut self, cpus: u32) -> &mut Self {
        self.cpus = cpus;
        self
    }

    /// Cross-compiles `tests/workloads/SOURCE` to `/files/NAME`, which is on the guest's `PATH`.
    pub fn compile(&mut self, source: &str, flags: &[&str], name: &str) -> &mut Self {
        compile(
            COMPILER,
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
        let to = format!("'/out/{name}'");
        self.script +=
            &format!("(\n{commands}\n) >{to}.stdout 2>{to}.stderr\necho $? >{to}.status\n");
        self
    }

    /// Boots, and runs the steps in order.
    pub fn run(self) -> GuestOutput {
        let files = self.folder.path().join("files");
        fs::write(files.join("steps"), &self.script).unwrap();
        succeed(Command::new("chmod").args(["-R", "a+rX"]).arg(&files));
        let mut boot = Command::new(repository().join("scripts/arm64-guest"));
        boot.arg("--files")
            .arg(files)
            .arg("--out")
            .arg(self.folder.path().join("out"));
        succeed(boot.args(["--smp", &self.cpus.to_string(), "--", "sh", "/files/steps"]));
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
