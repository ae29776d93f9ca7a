//! What `/proc` tells of a live process that may write a JIT map.

use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rustix::time::{ClockId, clock_gettime};

use super::under;

/// The times of files lag the clock by up to a tick.
const TICK: Duration = Duration::from_millis(10);

#[derive(Clone, Debug)]
pub struct LiveProcess {
    /// Its PID in its own namespace.
    pub inner_pid: u32,
    pub started_at: SystemTime,
    pub user: u32,
    /// Its own `/tmp`, as this process reaches it.
    pub tmp: PathBuf,
}

impl LiveProcess {
    /// `None` once it has been reaped.
    pub fn of(pid: u32) -> Option<LiveProcess> {
        let folder = PathBuf::from(format!("/proc/{pid}"));
        let read =
            |name| Some(String::from_utf8_lossy(&fs::read(folder.join(name)).ok()?).into_owned());
        let (status, stat) = (read("status")?, read("stat")?);
        let last_number = |key: &str| {
            let values = status.lines().find_map(|line| line.strip_prefix(key))?;
            values.split_whitespace().next_back()?.parse().ok()
        };
        // The start is field 22. The name, which is field 2, may hold anything.
        let ticks: u64 = stat.rsplit_once(") ")?.1.split(' ').nth(19)?.parse().ok()?;
        let since_boot =
            Duration::from_secs(ticks) / rustix::param::clock_ticks_per_second() as u32;
        let uptime = Duration::try_from(clock_gettime(ClockId::Boottime)).ok()?;
        Some(LiveProcess {
            inner_pid: last_number("NSpid:").unwrap_or(pid),
            started_at: SystemTime::now() - uptime.saturating_sub(since_boot),
            user: last_number("Uid:")?,
            tmp: under(&folder.join("root"), Path::new("/tmp")),
        })
    }

    pub fn map_name(&self) -> String {
        format!("perf-{}.map", self.inner_pid)
    }

    /// Whether the map with this metadata can be its own. Anyone can write to `/tmp`, and an
    /// earlier process with the same PID may have left a map there.
    pub fn may_own(&self, map: &Metadata) -> bool {
        let reader = rustix::process::geteuid().as_raw();
        map.is_file()
            && [0, self.user, reader].contains(&map.uid())
            && map
                .modified()
                .is_ok_and(|time| time + TICK >= self.started_at)
    }
}
