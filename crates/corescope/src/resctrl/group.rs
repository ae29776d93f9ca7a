//! One folder of resctrl, and who keeps it alive.
//!
//! Our monitor groups have names with one prefix, and each of their users has a shared lock on the
//! folder. The last user removes it, and one without users was left by a process that was killed.
//! Whatever changes a group expects resctrl's exclusive lock to be held.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use corescope_events::parse_cpu_list;
use rustix::fs::{Access, AtFlags, CWD, accessat};

use super::Members;
use super::lock::{Lock, is_locked};
use super::mount::{Resctrl, folders};

pub const PREFIX: &str = "corescope-";

/// What a group's members are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Tasks,
    Cpus,
}

#[derive(Debug)]
pub struct Group {
    pub path: PathBuf,
    /// `None` for another tool's group, for a control group, and for a user who may only read.
    hold: Option<Lock>,
}

pub fn name_of(group: &Path) -> &str {
    group.file_name().and_then(|it| it.to_str()).unwrap_or("")
}

/// Whether some corescope made this monitor group.
pub fn is_ours(group: &Path) -> bool {
    name_of(group).starts_with(PREFIX)
        && group.parent().is_some_and(|it| it.ends_with("mon_groups"))
}

pub fn is_abandoned(group: &Path) -> bool {
    is_ours(group) && !is_locked(group)
}

pub fn monitor_groups(control: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let groups = folders(&control.join("mon_groups"));
    groups.into_iter().map(|entry| entry.path())
}

/// Removes the groups that nobody holds. One that is wanted stays: it is warm, and needs no draining.
pub fn reclaim(resctrl: &Resctrl, is_wanted: impl Fn(&str) -> bool) {
    let controls = resctrl.controls();
    let groups = controls.iter().flat_map(|it| monitor_groups(it));
    for group in groups.filter(|it| is_abandoned(it) && !is_wanted(name_of(it))) {
        let _ = fs::remove_dir(group);
    }
}

pub fn members(group: &Path, kind: Kind) -> io::Result<Members> {
    Ok(match kind {
        Kind::Tasks => parse_tasks(&fs::read_to_string(group.join("tasks"))?),
        Kind::Cpus => {
            let list = fs::read_to_string(group.join("cpus_list"))?;
            parse_cpu_list(&list).into_iter().flatten().collect()
        }
    })
}

/// Tasks outside our PID namespace may be listed as 0, which resctrl would take for the writer.
pub fn parse_tasks(list: &str) -> Members {
    let ids = list.split_whitespace().filter_map(|id| id.parse().ok());
    ids.filter(|id| *id != 0).collect()
}

/// Those that have ended are passed over. Older kernels take only one in a write.
pub fn move_tasks(tasks: &Members, group: &Path) -> io::Result<()> {
    let mut file = File::options().write(true).open(group.join("tasks"))?;
    for task in tasks {
        match file.write_all(format!("{task}\n").as_bytes()) {
            Err(error) if error.raw_os_error() == Some(libc::ESRCH) => {}
            result => result?,
        }
    }
    Ok(())
}

pub fn set_cpus(cpus: &Members, group: &Path) -> io::Result<()> {
    let list: Vec<_> = cpus.iter().map(u32::to_string).collect();
    fs::write(group.join("cpus_list"), list.join(",") + "\n")
}

/// At least how long the group has existed: resctrl dates a folder when it is first looked up.
pub fn age(group: &Path) -> Duration {
    let age = |metadata: fs::Metadata| {
        let seconds = metadata.ctime().try_into().ok()?;
        let made = SystemTime::UNIX_EPOCH + Duration::new(seconds, metadata.ctime_nsec() as u32);
        made.elapsed().ok()
    };
    group.metadata().ok().and_then(age).unwrap_or_default()
}

impl Group {
    pub fn join(path: PathBuf) -> Result<Self, crate::diagnosis::Diagnosis> {
        // A user who could not remove it must not keep it alive.
        let may_remove = |parent| accessat(CWD, parent, Access::WRITE_OK, AtFlags::EACCESS).is_ok();
        // Only a test for abandonment takes the exclusive lock, and only for a moment.
        let hold = (is_ours(&path) && path.parent().is_some_and(may_remove))
            .then(|| Lock::shared(&path, Duration::from_millis(100)));
        Ok(Self {
            hold: hold.transpose()?,
            path,
        })
    }

    pub fn is_held(&self) -> bool {
        self.hold.is_some()
    }

    /// The control group of a monitor group.
    pub fn control(&self) -> &Path {
        self.path.ancestors().nth(2).unwrap_or(&self.path)
    }

    /// Removing it returns its members to the control group, whose allocation they had all along.
    pub fn leave(self) {
        if self.hold.map(drop).is_some() && !is_locked(&self.path) {
            let _ = fs::remove_dir(&self.path);
        }
    }
}
