//! Finding a cgroup by name.

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use corescope::internal::Task;
use rustix::fs::{Mode, OFlags};

use crate::Error;

/// Opens a cgroup, named from the root of the hierarchy that has the `perf_event` controller.
pub fn open_cgroup(name: &str) -> Result<Task, Error> {
    Ok(Task::Cgroup(Arc::new(find(name)?.1)))
}

/// The folder of such a cgroup.
pub fn cgroup_folder(name: &str) -> Result<PathBuf, Error> {
    Ok(find(name)?.0)
}

fn find(name: &str) -> Result<(PathBuf, OwnedFd), Error> {
    let mounts = std::fs::read_to_string("/proc/self/mounts").unwrap_or_default();
    let root = hierarchy(&mounts).ok_or_else(|| {
        let reason =
            "no cgroup hierarchy is mounted\n  fix: sudo mount -t cgroup2 none /sys/fs/cgroup";
        Error::Target(reason.to_owned())
    })?;
    let relative = Path::new(name).strip_prefix(&root);
    let path = root.join(relative.unwrap_or(Path::new(name.trim_start_matches('/'))));
    match rustix::fs::open(&path, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty()) {
        Ok(folder) => Ok((path, folder)),
        Err(error) => Err(Error::Target(format!(
            "cannot open cgroup '{name}': {error}; give a folder under {}",
            root.display()
        ))),
    }
}

/// A version 1 mount takes the controller away from version 2.
fn hierarchy(mounts: &str) -> Option<PathBuf> {
    let find = |wanted: fn(&str, &str) -> bool| {
        mounts
            .lines()
            .find_map(|line| match line.split(' ').collect::<Vec<_>>()[..] {
                [_, path, kind, options, ..] if wanted(kind, options) => Some(PathBuf::from(path)),
                _ => None,
            })
    };
    find(|kind, options| kind == "cgroup" && options.split(',').any(|it| it == "perf_event"))
        .or_else(|| find(|kind, _| kind == "cgroup2"))
}
