//! Which group each task and CPU is in.

use std::collections::HashMap;
use std::os::unix::fs::DirEntryExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use super::group::{Kind, is_abandoned, members, monitor_groups};
use super::lock::Lock;
use super::mount::{Resctrl, folders};
use super::{Members, refusal};
use crate::diagnosis::Diagnosis;

/// Where a task or a CPU is.
#[derive(Clone, Debug)]
pub struct Seat {
    pub control: Rc<Path>,
    pub monitor: Option<Rc<Path>>,
}

/// Good for as long as resctrl's lock is held, and for the tasks that were listed before it.
pub struct Survey {
    default: Seat,
    seats: HashMap<(Kind, u32), Seat>,
}

impl Survey {
    pub fn take(resctrl: &Resctrl, kinds: &[Kind]) -> Self {
        let seat = |control: &Path, monitor: Option<&Path>| Seat {
            control: control.into(),
            monitor: monitor.map(Rc::from),
        };
        let mut this = Self {
            default: seat(&resctrl.root, None),
            seats: HashMap::new(),
        };
        let mut note = |group: &Path, seat: Seat| {
            for &kind in kinds {
                this.seat(kind, &members(group, kind).unwrap_or_default(), &seat);
            }
        };
        // A control group lists the members of its monitor groups too.
        for control in resctrl.controls() {
            if control != resctrl.root {
                note(&control, seat(&control, None));
            }
            for group in monitor_groups(&control) {
                note(&group, seat(&control, Some(&group)));
            }
        }
        this
    }

    pub fn seat(&mut self, kind: Kind, members: &Members, seat: &Seat) {
        let seats = members.iter().map(|it| ((kind, *it), seat.clone()));
        self.seats.extend(seats);
    }

    pub fn seat_of(&self, kind: Kind, member: u32) -> &Seat {
        self.seats.get(&(kind, member)).unwrap_or(&self.default)
    }

    /// Whether any is outside the default group.
    pub fn has_moved(&self, kind: Kind) -> bool {
        self.seats.keys().any(|(its, _)| *its == kind)
    }

    pub fn has_allocation_by_cpu(&self) -> bool {
        let mut seats = self.seats.iter();
        seats.any(|((kind, _), seat)| *kind == Kind::Cpus && seat.control != self.default.control)
    }
}

/// Every group, each of which has an RMID. The default group is the first.
pub fn all_groups(resctrl: &Resctrl) -> Vec<PathBuf> {
    let mut groups = resctrl.controls();
    groups.extend(groups.clone().iter().flat_map(|it| monitor_groups(it)));
    groups
}

/// The inode numbers of the groups, which tell a group from a later one of its name.
pub fn census(resctrl: &Resctrl) -> Vec<u64> {
    let parents = resctrl
        .controls()
        .into_iter()
        .map(|it| it.join("mon_groups"));
    let parents = parents.chain([resctrl.root.clone()]);
    let groups = parents.flat_map(|parent| folders(&parent));
    let mut numbers: Vec<_> = groups.map(|entry| entry.ino()).collect();
    numbers.sort_unstable();
    numbers
}

/// How many RMIDs are free, draining or abandoned, if any. Nothing is changed to find out.
pub fn spare_rmids(resctrl: &Resctrl) -> Result<usize, Diagnosis> {
    let _lock = Lock::shared(&resctrl.root, Duration::from_secs(1))?;
    let groups = all_groups(resctrl);
    let taken = groups.iter().filter(|it| !is_abandoned(it)).count();
    match resctrl.rmids.saturating_sub(taken) {
        0 => Err(refusal::exhausted(resctrl, None)),
        spare => Ok(spare),
    }
}
