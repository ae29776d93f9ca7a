//! Parts of Debian's linux-source-6.12.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{skip, succeed};

const SOURCE: &str = "/usr/src/linux-source-6.12.tar.xz";

/// perf's pmu-events folder, unpacked once under `cache`. `None` after an announced skip.
pub fn pmu_events(cache: &Path) -> Option<PathBuf> {
    if !Path::new(SOURCE).exists() {
        skip("linux-source-6.12");
        return None;
    }
    let folder = cache.join("pmu-events");
    let lock = std::fs::File::create(cache.join("pmu-events.lock")).unwrap();
    lock.lock().unwrap();
    if !folder.exists() {
        let scratch = tempfile::tempdir_in(cache).unwrap();
        let mut tar = Command::new("tar");
        tar.args(["-I", "xz -T0", "-xf", SOURCE, "--strip-components=3", "-C"]);
        succeed(
            tar.arg(scratch.path())
                .arg("linux-source-6.12/tools/perf/pmu-events"),
        );
        std::fs::rename(scratch.path().join("pmu-events"), &folder).unwrap();
    }
    Some(folder)
}
