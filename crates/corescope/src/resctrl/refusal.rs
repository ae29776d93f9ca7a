//! Why resctrl cannot be used as wanted, each with its remedy.

use std::io;
use std::path::Path;

use super::group::{is_ours, name_of};
use super::lock::holders;
use super::survey::all_groups;
use super::{Resctrl, Scope};
use crate::diagnosis::{Cause, Diagnosis, Fix};

const MOST_NAMES: usize = 4;

fn quoting(status: Option<&str>) -> String {
    status.map_or_else(String::new, |it| format!(" (last_cmd_status: {it})"))
}

/// Such as `corescope (process 12)`.
fn named_holders(folder: &Path) -> Option<String> {
    let named = |pid: &u32| {
        let name = std::fs::read_to_string(format!("/proc/{pid}/comm")).unwrap_or_default();
        format!("{} (process {pid})", name.trim().escape_debug())
    };
    let names: Vec<_> = holders(folder).iter().map(named).collect();
    (!names.is_empty()).then(|| names.join(" and "))
}

/// For a `mkdir` or a write that has just failed.
pub fn of_change(resctrl: &Resctrl, path: &Path, error: &io::Error) -> Diagnosis {
    let status = resctrl.last_status();
    match error.raw_os_error() {
        Some(libc::ENOSPC) => exhausted(resctrl, Some(&status)),
        Some(libc::EBUSY) => draining(resctrl, &status),
        Some(libc::EACCES | libc::EPERM | libc::EROFS) => forbidden(path, error, Some(&status)),
        _ => {
            let mut diagnosis = failure("change", path, error);
            diagnosis.reason += &quoting(Some(&status));
            diagnosis
        }
    }
}

pub fn exhausted(resctrl: &Resctrl, status: Option<&str>) -> Diagnosis {
    let groups = all_groups(resctrl);
    let describe = |group: &std::path::PathBuf| {
        let name = name_of(group).escape_debug();
        match named_holders(group) {
            Some(holders) => format!("{name} of {holders}"),
            None => name.to_string(),
        }
    };
    let mut names = vec![String::from("the default group")];
    names.extend(groups.iter().skip(1).take(MOST_NAMES).map(describe));
    if groups.len() > names.len() {
        names.push(format!("{} more", groups.len() - names.len()));
    }
    Diagnosis::new(
        Cause::NoRmid,
        format!(
            "no RMID is left{}: all {} belong to {}",
            quoting(status),
            resctrl.rmids,
            names.join(", ")
        ),
        Fix::advice(format!(
            "end another monitor, or rmdir a group under {} that is no longer used",
            resctrl.root.display()
        )),
    )
}

fn draining(resctrl: &Resctrl, status: &str) -> Diagnosis {
    let threshold = resctrl.root.join("info/L3_MON/max_threshold_occupancy");
    Diagnosis::new(
        Cause::NoRmid,
        format!(
            "the free RMIDs are still draining{}: lines of their last users remain in the cache",
            quoting(Some(status))
        ),
        Fix::advice(format!(
            "try again later, or raise {}, the bytes that an RMID may still hold when it is used again",
            threshold.display()
        )),
    )
}

pub fn forbidden(path: &Path, error: &io::Error, status: Option<&str>) -> Diagnosis {
    let advice = match error.kind() {
        io::ErrorKind::ReadOnlyFilesystem => "mount resctrl writable, or run outside the container",
        _ => "run as root; CAP_PERFMON does not cover resctrl",
    };
    Diagnosis::new(
        Cause::ResctrlDenied,
        format!(
            "no permission to change {}: {error}{}",
            path.display(),
            quoting(status)
        ),
        Fix::advice(advice),
    )
}

pub fn failure(action: &str, path: &Path, error: &io::Error) -> Diagnosis {
    Diagnosis::new(
        Cause::Other,
        format!("cannot {action} {}: {error}", path.display()),
        Fix::advice("see whether another tool is changing resctrl, and try again"),
    )
}

pub fn locked(folder: &Path) -> Diagnosis {
    let holders = named_holders(folder).unwrap_or_else(|| "another program".into());
    Diagnosis::new(
        Cause::Other,
        format!("{} is locked by {holders}", folder.display()),
        Fix::advice("wait for that to finish, and try again"),
    )
}

/// A task or a CPU has one RMID, so two sets that share only some cannot both be measured.
pub fn overlap(scope: &Scope, group: &Path) -> Diagnosis {
    let (holder, advice) = match is_ours(group) {
        true => (
            named_holders(group).unwrap_or_else(|| "another corescope".into()),
            "watch exactly what that does, which shares its RMID, or wait for it to end",
        ),
        false => (
            String::from("another tool"),
            "watch exactly that group's members, or have its owner release them",
        ),
    };
    Diagnosis::new(
        Cause::Overlap,
        format!(
            "{scope} partly overlaps {}, which {holder} holds, and nothing can have two RMIDs",
            group.display().to_string().escape_debug()
        ),
        Fix::advice(advice),
    )
}

/// With MPAM, a task follows its CPU's allocation only while it has no RMID of its own.
pub fn would_reallocate(scope: &Scope) -> Diagnosis {
    Diagnosis::new(
        Cause::NotSupported,
        format!(
            "monitoring {scope} could change its cache allocation, which comes from the CPUs that it runs on"
        ),
        Fix::advice("watch those CPUs instead, or put the tasks into their control group"),
    )
}
