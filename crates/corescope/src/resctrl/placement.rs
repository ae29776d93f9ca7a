//! Putting a scope's members into groups, without taking any from another monitor.
//!
//! All of this expects resctrl's exclusive lock.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::claim::{Claim, Part};
use super::group::{self, Group, Kind, name_of};
use super::survey::{Seat, Survey};
use super::{Gap, Members, Resctrl, Scope, refusal};
use crate::diagnosis::{Cause, Diagnosis};

/// Why a claim has no groups.
#[derive(Clone, Debug)]
pub struct Obstacle {
    pub gap: Gap,
    /// `None` if it is only not this claim's turn.
    pub why: Option<Diagnosis>,
}

impl Obstacle {
    pub const NOT_ITS_TURN: Self = Self {
        gap: Gap::Waiting,
        why: None,
    };

    pub fn is_scarcity(&self) -> bool {
        matches!(self.gap, Gap::Waiting | Gap::Draining)
    }
}

impl From<Diagnosis> for Obstacle {
    fn from(why: Diagnosis) -> Self {
        Self {
            gap: match why.cause {
                Cause::Overlap => Gap::Overlap,
                Cause::NoRmid => Gap::Waiting,
                _ => Gap::Refused,
            },
            why: Some(why),
        }
    }
}

/// A group to use, with the members that it is to have.
pub struct Wish {
    pub group: PathBuf,
    pub is_own: bool,
    control: Rc<Path>,
    members: Members,
}

pub struct Placement<'a> {
    pub resctrl: &'a Resctrl,
    pub survey: Survey,
}

/// Whether a task has merely inherited its place in a group that will put it out anyway.
fn is_stray(task: u32, group: &Path) -> bool {
    Scope::of_only(name_of(group)).is_some_and(|mut scope| !scope.members().contains(&task))
}

impl Placement<'_> {
    /// The groups that `members` are to be in: one under each of their control groups, so that
    /// their allocations stay as they are.
    pub fn plan(&self, scope: &mut Scope, members: &Members) -> Result<Vec<Wish>, Diagnosis> {
        let kind = scope.kind().unwrap_or(Kind::Tasks);
        let mut by_control: BTreeMap<Rc<Path>, Members> = BTreeMap::new();
        for &member in members {
            let control = self.survey.seat_of(kind, member).control.clone();
            by_control.entry(control).or_default().insert(member);
        }
        if by_control.is_empty() {
            // An empty cgroup holds nothing, which takes a group to measure.
            by_control.insert(self.resctrl.root.as_path().into(), Members::new());
        }
        let mut wishes = Vec::new();
        for (control, members) in by_control {
            let holder = members.iter().find_map(|&member| {
                let group = self.survey.seat_of(kind, member).monitor.as_deref()?;
                (name_of(group) != scope.name && !is_stray(member, group)).then_some(group)
            });
            if let Some(group) = holder {
                let tagged = group::members(group, kind).unwrap_or_default();
                let is_left_out = |it: &u32| !tagged.contains(it) && scope.exists(*it);
                if members.iter().any(is_left_out) || !scope.strangers(&tagged, &members).is_empty()
                {
                    return Err(refusal::overlap(scope, group));
                }
            } else if cfg!(target_arch = "aarch64")
                && (kind, &*control) == (Kind::Tasks, &*self.resctrl.root)
                && self.survey.has_allocation_by_cpu()
            {
                return Err(refusal::would_reallocate(scope));
            }
            wishes.push(Wish {
                group: holder.map_or_else(
                    || control.join("mon_groups").join(&scope.name),
                    Path::to_path_buf,
                ),
                is_own: holder.is_none(),
                control,
                members,
            });
        }
        Ok(wishes)
    }

    /// Makes the group if need be, and adds it to the claim's parts.
    pub fn obtain(&self, claim: &mut Claim, wish: &Wish) -> Result<(), Obstacle> {
        if wish.is_own && !wish.group.is_dir() {
            std::fs::create_dir(&wish.group).map_err(|error| {
                let parent = wish.control.join("mon_groups");
                let mut obstacle =
                    Obstacle::from(refusal::of_change(self.resctrl, &parent, &error));
                if error.raw_os_error() == Some(libc::EBUSY) {
                    obstacle.gap = Gap::Draining;
                }
                obstacle
            })?;
        }
        claim
            .parts
            .push(Part::new(Group::join(wish.group.clone())?));
        Ok(())
    }

    /// The kernel refuses a member of another control group, so this cannot change an allocation.
    pub fn fill(&mut self, kind: Kind, wish: &Wish) -> Result<(), Diagnosis> {
        let is_outside = |it: &&u32| {
            self.survey.seat_of(kind, **it).monitor.as_deref() != Some(wish.group.as_path())
        };
        let outside: Members = wish.members.iter().filter(is_outside).copied().collect();
        if !wish.is_own || outside.is_empty() {
            return Ok(());
        }
        let result = match kind {
            Kind::Tasks => group::move_tasks(&outside, &wish.group),
            Kind::Cpus => {
                let present = group::members(&wish.group, kind).unwrap_or_default();
                group::set_cpus(&(&present | &outside), &wish.group)
            }
        };
        result.map_err(|error| refusal::of_change(self.resctrl, &wish.group, &error))?;
        let seat = Seat {
            control: wish.control.clone(),
            monitor: Some(wish.group.as_path().into()),
        };
        self.survey.seat(kind, &outside, &seat);
        Ok(())
    }
}

/// Returns members to the control group that they are in already.
pub fn evict(kind: Kind, strays: &Members, group: &Group) -> std::io::Result<()> {
    match kind {
        _ if strays.is_empty() => Ok(()),
        Kind::Tasks => group::move_tasks(strays, group.control()),
        Kind::Cpus => group::set_cpus(&(&group::members(&group.path, kind)? - strays), &group.path),
    }
}
