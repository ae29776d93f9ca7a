//! resctrl's locking: `flock` on its root, shared to read its structure and exclusive to change it.

use std::fs::{File, TryLockError};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, Instant};

use super::refusal;
use crate::diagnosis::Diagnosis;

const RETRY: Duration = Duration::from_millis(2);

/// An `flock` on a folder. The kernel drops it when its holder dies.
#[derive(Debug)]
pub struct Lock(File);

impl Lock {
    pub fn shared(folder: &Path, patience: Duration) -> Result<Self, Diagnosis> {
        Self::take(folder, patience, File::try_lock_shared)
    }

    pub fn exclusive(folder: &Path, patience: Duration) -> Result<Self, Diagnosis> {
        Self::take(folder, patience, File::try_lock)
    }

    /// Blocking would wait for ever on a tool that is stopped.
    fn take(
        folder: &Path,
        patience: Duration,
        lock: fn(&File) -> Result<(), TryLockError>,
    ) -> Result<Self, Diagnosis> {
        let failed = |error| refusal::failure("lock", folder, &error);
        let file = File::open(folder).map_err(failed)?;
        let deadline = Instant::now() + patience;
        loop {
            match lock(&file) {
                Ok(()) => return Ok(Self(file)),
                Err(TryLockError::Error(error)) => return Err(failed(error)),
                Err(_) if Instant::now() >= deadline => return Err(refusal::locked(folder)),
                Err(_) => std::thread::sleep(RETRY),
            }
        }
    }
}

impl Drop for Lock {
    /// Closing would not do while a forked child has the descriptor too.
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

/// Whether anybody has a lock on the folder. Asking takes one for a moment.
pub fn is_locked(folder: &Path) -> bool {
    File::open(folder).is_ok_and(|file| match file.try_lock() {
        Ok(()) => file.unlock().is_err(),
        Err(_) => true,
    })
}

/// The processes that have a lock on the folder, in order.
pub fn holders(folder: &Path) -> Vec<u32> {
    let Ok(metadata) = folder.metadata() else {
        return Vec::new();
    };
    let (major, minor) = (
        rustix::fs::major(metadata.dev()),
        rustix::fs::minor(metadata.dev()),
    );
    let file = format!("{major:02x}:{minor:02x}:{}", metadata.ino());
    let locks = std::fs::read_to_string("/proc/locks").unwrap_or_default();
    let holder = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [_, "FLOCK", _, _, pid, locked, ..] if locked == file => pid.parse().ok(),
        _ => None,
    };
    let mut pids: Vec<u32> = locks.lines().filter_map(holder).collect();
    pids.sort_unstable();
    pids.dedup();
    pids
}
