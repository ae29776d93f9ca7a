//! Shared helpers of corescope's tests.

mod c_library;
mod guest;
mod libpfm;
mod newest_linux;
pub mod pt;
mod sysfs;
mod terminal;
pub mod traced;
mod user;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

pub use c_library::CLibrary;
pub use guest::{Guest, GuestOutput, Step};
pub use libpfm::{Libpfm, LibpfmAttr, LibpfmEvent, Refusal};
pub use newest_linux::{newest_perf, pmu_events};
pub use sysfs::{add_resctrl, file_tree, pmu_tree, resctrl_group};
pub use terminal::Terminal;
pub use user::{Unprivileged, is_root, may_count, paranoid_level};

/// The root of the repository.
pub fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// Announces that the running test lacks `what`. Under `scripts/test`, which installs
/// everything, that is a failure.
pub fn skip(what: &str) {
    let strict = std::env::var_os("CORESCOPE_TEST_STRICT").is_some();
    assert!(!strict, "this test needs {what}");
    announce_skip(what);
}

/// Announces a skip that no installation can prevent, such as for missing hardware.
pub fn announce_skip(what: &str) {
    let thread = std::thread::current();
    let line = format!(
        "SKIPPED {}: needs {what}\n",
        thread.name().unwrap_or("test")
    );
    // The harness captures `eprintln!`, but not this.
    let _ = std::io::stderr().write_all(line.as_bytes());
}

/// Whether every program is on `PATH`. If not, the skip has been announced.
pub fn have(programs: &[&str]) -> bool {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let found = |name: &str| std::env::split_paths(&path).any(|dir| dir.join(name).is_file());
    let missing = programs.iter().find(|name| !found(name));
    missing.inspect(|name| skip(name)).is_none()
}

/// A file or folder of the public test data beside the repository, or an announced skip.
/// CI must have the data.
pub fn shared(relative: &str) -> Option<PathBuf> {
    let path = repository().join("../shared").join(relative);
    if path.exists() {
        return Some(path);
    }
    assert!(
        std::env::var_os("CI").is_none(),
        "CI needs ../shared/{relative}"
    );
    announce_skip(&format!("../shared/{relative}"));
    None
}

/// Runs a command that must succeed.
pub fn succeed(command: &mut Command) -> Output {
    let output = command
        .output()
        .unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(
        output.status.success(),
        "{command:?}: {}\n{stderr}",
        output.status
    );
    output
}

/// The standard output of a command that must succeed.
pub fn stdout_of(command: &mut Command) -> String {
    String::from_utf8_lossy(&succeed(command).stdout).into_owned()
}

/// Compiles `tests/workloads/SOURCE` to `output` with `-O2 -g` and then `flags`.
pub fn compile(compiler: &str, source: &str, flags: &[&str], output: &Path) {
    succeed(
        Command::new(compiler)
            .args(["-O2", "-g"])
            .arg(repository().join("tests/workloads").join(source))
            .args(flags)
            .args(["-pthread", "-o"])
            .arg(output),
    );
}
