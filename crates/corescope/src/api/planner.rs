//! Which counter each event would get.

use corescope_events::plan::{Member, Setting};
use corescope_events::{Catalog, CpuId, Group, split_list};

use super::{Error, Event, Result};
use crate::diagnosis::Cause;
use crate::schedule::host_setting;

/// Packs events into the fewest groups that fit a CPU's counters. It opens nothing.
///
/// ```
/// # fn main() -> corescope::Result<()> {
/// let core_2 = corescope::Planner::for_cpu("GenuineIntel-6-17")?;
/// let plan = core_2.plan(["MEM_LOAD_RETIRED:L2_MISS:p", "INSTRUCTIONS_RETIRED"])?;
/// let [group] = &plan.groups[..] else { panic!("{:?}", plan.reasons) };
/// assert_eq!(group[0].counter.as_deref(), Some("general0"));
/// assert_eq!(group[1].counter.as_deref(), Some("fixed0"));
/// # Ok(()) }
/// ```
pub struct Planner {
    catalog: Catalog,
    setting: Setting,
}

/// Groups that each fit the counters. On one kind of core, they take turns.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Plan {
    /// Each with its leader first, as [`Group::new`](crate::Group::new) takes it.
    pub groups: Vec<Vec<Placement>>,
    /// Why there is more than one group: the fewest events that conflict, and over what.
    pub reasons: Vec<String>,
    /// What had to be assumed, and which events may mislead.
    pub notes: Vec<String>,
}

/// An event of a [`Plan`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Placement {
    /// As given; its part for one kind of core; or a leader that the kernel wants.
    pub event: Event,
    /// Such as `general0` or `fixed1`. `None` if it takes none of a core's, or they are not known.
    pub counter: Option<String>,
    /// The `type` of its `perf_event_attr`.
    pub kind: u32,
    /// Its `config`.
    pub config: u64,
    /// Its `config1`.
    pub config1: u64,
    /// Its `precise_ip`: as given or, for `:P`, the highest that fits.
    pub precise_ip: u8,
}

fn invalid(error: impl ToString) -> Error {
    Error::new(Cause::InvalidEvent, error.to_string())
}

impl Planner {
    /// For this machine, with its NMI watchdog as it is now.
    pub fn new() -> Self {
        Self {
            catalog: Catalog::host(),
            setting: host_setting(),
        }
    }

    /// For a CPU that need not be here, without a watchdog. Takes perf's CPU ID, such as
    /// `GenuineIntel-6-55-4`, or a name such as `skylake`.
    pub fn for_cpu(cpu: &str) -> Result<Self> {
        let id = CpuId::parse(cpu).map_err(|problem| Error::misuse(problem.to_string()))?;
        Ok(Self {
            catalog: Catalog::of_cpu(id),
            setting: Setting::default(),
        })
    }

    /// Whether to leave a counter for the NMI watchdog.
    #[must_use]
    pub fn watchdog(mut self, is_on: bool) -> Self {
        self.setting.watchdog = is_on;
        self
    }

    /// Events that are given as one name in braces, `{a,b}`, stay in one group. If they cannot, or
    /// an event has no counter at all, the error has [`Cause::GroupDoesNotFit`] and says why.
    pub fn plan(&self, events: impl IntoIterator<Item = impl Into<Event>>) -> Result<Plan> {
        let (mut groups, mut names) = (Vec::new(), Vec::new());
        for event in events {
            let list = event.into().to_string();
            let parsed = self.catalog.parse(&list).map_err(invalid)?;
            names.extend(self.names_of(&list, &parsed)?);
            groups.extend(parsed);
        }
        let plan = self.catalog.plan(&groups, self.setting);
        if let Some(refusal) = plan.refusals.first() {
            return Err(Error::new(Cause::GroupDoesNotFit, &refusal.reason));
        }
        let place = |member: &Member| {
            let name = member.origin.map_or(&member.event.name, |it| &names[it]);
            let not_the_kernels = || invalid(format!("'{name}' is not a counter"));
            let encoding = member.event.encoding().ok_or_else(not_the_kernels)?;
            Ok(Placement {
                event: name.into(),
                counter: member.counter.map(|counter| counter.to_string()),
                kind: encoding.kind,
                config: encoding.config[0],
                config1: encoding.config[1],
                precise_ip: member.precision,
            })
        };
        let groups = plan
            .groups
            .iter()
            .map(|it| it.members.iter().map(place).collect());
        Ok(Plan {
            groups: groups.collect::<Result<_>>()?,
            notes: plan.all_notes(),
            reasons: plan.reasons,
        })
    }

    /// For each event that `list` stands for, a name that stands for it alone.
    fn names_of(&self, list: &str, parsed: &[Group]) -> Result<Vec<String>> {
        let mut candidates = Vec::new();
        for text in split_list(list).map_err(invalid)? {
            let groups = self.catalog.parse(&text).map_err(invalid)?;
            let events: Vec<_> = groups.into_iter().flat_map(|it| it.events).collect();
            let is_alone = events.len() == 1;
            candidates.extend(events.into_iter().map(|event| {
                let name = if is_alone { &text } else { &event.name };
                (name.clone(), event)
            }));
        }
        // A group that is split by kind of core keeps its order on each.
        let name = |event: &corescope_events::Event| {
            let is_same =
                |it: &corescope_events::Event| (it.source, &it.pmu) == (event.source, &event.pmu);
            let mut same = (0..candidates.len()).filter(|it| is_same(&candidates[*it].1));
            match (same.next(), same.next()) {
                (Some(first), Some(_)) => candidates.remove(first).0,
                (Some(only), None) => candidates[only].0.clone(),
                _ => event.name.clone(),
            }
        };
        Ok(parsed.iter().flat_map(|it| &it.events).map(name).collect())
    }
}

impl Default for Planner {
    fn default() -> Self {
        Self::new()
    }
}

impl std::fmt::Debug for Planner {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut fields = f.debug_struct("Planner");
        fields
            .field("cpu", &self.catalog.cpu())
            .finish_non_exhaustive()
    }
}
