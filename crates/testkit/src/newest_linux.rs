//! The perf and the source that `scripts/newest-linux` unpacks.

use std::path::PathBuf;

use crate::skip;

fn cached(part: &str, relative: &str) -> Option<PathBuf> {
    let variable = |name| std::env::var_os(name).filter(|it| !it.is_empty());
    let cache = variable("XDG_CACHE_HOME").map(PathBuf::from);
    let cache = cache.or_else(|| Some(PathBuf::from(variable("HOME")?).join(".cache")));
    let path = cache.map(|it| it.join(format!("corescope-newest-{part}/{relative}")));
    let path = path.filter(|it| it.exists());
    if path.is_none() {
        skip(&format!("what 'scripts/newest-linux {part}' unpacks"));
    }
    path
}

/// The path of perf 7.3. `None` after an announced skip.
pub fn newest_perf() -> Option<PathBuf> {
    cached("perf", "bin/perf")
}

/// Linux 7.3's pmu-events folder. `None` after an announced skip.
pub fn pmu_events() -> Option<PathBuf> {
    cached("source", "linux-7.3/tools/perf/pmu-events")
}
