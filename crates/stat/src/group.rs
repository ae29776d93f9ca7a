//! One group of events, opened on each of its sites.

use std::io;

use corescope::internal::{
    Cause, Count, Descriptor, Fallback, Latitude, OpenError, Reading, Scheduled, Site, base_attr,
    open_adapting, open_inherited_group,
};
use corescope_events::{Event, Precision};
use corescope_perfdata::{Attr, AttrFlags, ReadFormat};

use crate::core_types;
use crate::table::Note;

pub struct OpenGroup {
    pub members: Vec<Member>,
    pub instances: Vec<Instance>,
    pub cgroup: Option<String>,
    /// The only CPUs on which it can count for a thread, if those are not all.
    pub cpus: Option<Vec<u32>>,
    pub starts_on_exec: bool,
    /// Why it may not have its counters, or not all the time.
    pub hindrance: Option<String>,
}

pub struct Member {
    pub event: Event,
    /// `None` for a leader that was added, which gets no row.
    pub origin: Option<usize>,
    pub note: Option<Note>,
    /// What to show in place of a count, if it could not be opened.
    pub absence: Option<Count>,
    /// `None` if the kernel does not count it.
    attr: Option<Attr>,
}

/// The group on one site.
pub struct Instance {
    pub site: Site,
    /// Each with the index of its member, the leader first.
    descriptors: Vec<(usize, Descriptor)>,
    previous: Vec<Reading>,
    /// On a hybrid CPU, how long its thread has been on its core type without its counters.
    pub time_missed: u64,
}

impl Member {
    fn new((event, origin): (&Event, &Option<usize>)) -> Self {
        let unreliable = || Note {
            text: "made for precise sampling ('corescope record'), so its count means little"
                .into(),
            lists_events: true,
        };
        let partial = event.core_type_note().map(|text| Note {
            text,
            lists_events: false,
        });
        Self {
            event: event.clone(),
            origin: *origin,
            note: partial.or_else(|| (event.precision == Precision::Required).then(unreliable)),
            absence: None,
            attr: base_attr(event),
        }
    }

    /// `None` if the event is left out, and its row says why.
    fn open(
        &mut self,
        site: &Site,
        flags: AttrFlags,
        leader: Option<&Descriptor>,
        hindrance: Option<&str>,
    ) -> Result<Option<Descriptor>, OpenError> {
        let (Some(attr), None) = (&mut self.attr, self.absence) else {
            return Ok(None);
        };
        attr.read_format =
            ReadFormat::GROUP | ReadFormat::TOTAL_TIME_ENABLED | ReadFormat::TOTAL_TIME_RUNNING;
        attr.flags |= flags;
        if leader.is_some() {
            // Members follow their leader. Enabled separately, some would miss their first stretch.
            attr.flags -= AttrFlags::DISABLED | AttrFlags::ENABLE_ON_EXEC;
        }
        let event = &mut self.event;
        let error = match open_adapting(&event.name, attr, Latitude::of(event), site, leader) {
            Ok((descriptor, fallbacks)) => {
                for fallback in fallbacks {
                    if let Fallback::UserOnly(_) = fallback {
                        event.name = event.user_only_name();
                        event.modifiers.user = true;
                    }
                    let text = match event.core_type_note() {
                        Some(partial) => format!("{partial}; {fallback}"),
                        None => fallback.to_string(),
                    };
                    self.note = Some(Note {
                        text,
                        lists_events: false,
                    });
                }
                return Ok(Some(descriptor));
            }
            Err(error) if error.cause() == Cause::GroupDoesNotFit => error.because(hindrance),
            Err(error) => error,
        };
        if error.cause().is_unsupported() {
            self.absence = Some(Count::NotSupported);
            self.note = Some(Note {
                text: format!("not supported: {}", error.diagnosis),
                lists_events: true,
            });
        } else if error.cause() == Cause::KernelDenied && !event.modifiers.selects_levels() {
            // It happens only in the kernel, so `:u` would open and read a false 0.
            self.absence = Some(Count::NotCounted);
            self.note = Some(Note {
                text: Fallback::UserOnly(*error.diagnosis).to_string(),
                lists_events: false,
            });
        } else {
            return Err(error);
        }
        Ok(None)
    }
}

impl OpenGroup {
    /// Opens the group disabled, with `flags` added to each attr.
    pub fn open(
        scheduled: &Scheduled,
        sites: &[Site],
        flags: AttrFlags,
        cgroup: Option<String>,
    ) -> Result<Self, OpenError> {
        let members = scheduled.events.iter().zip(&scheduled.origins);
        let mut group = Self {
            members: members.map(Member::new).collect(),
            hindrance: scheduled.hindrance.clone(),
            instances: Vec::new(),
            cgroup,
            cpus: core_types::cpus_of(&scheduled.events).map(<[_]>::to_vec),
            starts_on_exec: flags.contains(AttrFlags::ENABLE_ON_EXEC),
        };
        let mut gone = None;
        for site in sites {
            match group.open_on(site, flags | AttrFlags::DISABLED) {
                // A thread may end between being listed and being opened.
                Err(error) if error.cause() == Cause::NoSuchTask => gone = Some(error),
                result => group.instances.push(result?),
            }
        }
        match gone {
            Some(error) if group.instances.is_empty() => Err(error),
            _ => Ok(group),
        }
    }

    /// A group that is left out, for this reason.
    pub fn not_counted(scheduled: &Scheduled, reason: &str) -> Result<Self, OpenError> {
        let mut group = Self::open(scheduled, &[], AttrFlags::empty(), None)?;
        for member in &mut group.members {
            member.absence = Some(Count::NotCounted);
            member.note = Some(Note {
                text: format!("not counted: {reason}"),
                lists_events: true,
            });
        }
        Ok(group)
    }

    fn open_on(&mut self, site: &Site, flags: AttrFlags) -> Result<Instance, OpenError> {
        let attrs = self.members.iter().filter_map(|it| it.attr.as_ref());
        let kinds: Vec<_> = attrs.map(|attr| attr.kind).collect();
        // A command that waits for its exec starts nothing meanwhile.
        let can_tear =
            kinds.len() > 1 && flags.contains(AttrFlags::INHERIT) && !self.starts_on_exec;
        let Some(tid) = site.tid().filter(|_| can_tear) else {
            return self.open_members(site, flags);
        };
        let name = self.members[0].event.name.clone();
        let open = || self.open_members(site, flags);
        open_inherited_group(&name, tid, &kinds, open, Instance::leader)
    }

    fn open_members(&mut self, site: &Site, flags: AttrFlags) -> Result<Instance, OpenError> {
        let mut descriptors: Vec<(usize, Descriptor)> = Vec::new();
        for (index, member) in self.members.iter_mut().enumerate() {
            let leader = descriptors.first().map(|(_, leader)| leader);
            let opened = member.open(site, flags, leader, self.hindrance.as_deref())?;
            descriptors.extend(opened.map(|descriptor| (index, descriptor)));
        }
        let previous = vec![Reading::default(); self.members.len()];
        Ok(Instance {
            site: site.clone(),
            descriptors,
            previous,
            time_missed: 0,
        })
    }

    pub fn leaders(&self) -> impl Iterator<Item = &Descriptor> {
        self.instances.iter().filter_map(Instance::leader)
    }
}

impl Instance {
    fn leader(&self) -> Option<&Descriptor> {
        Some(&self.descriptors.first()?.1)
    }

    /// How long the group had run by the last read.
    pub fn time_running(&self) -> u64 {
        let times = self.previous.iter().map(|it| it.time_running);
        times.max().unwrap_or(0)
    }

    /// What each member has added since the last call. `None` if a pinned group lost its counters.
    pub fn read(&mut self, members: &[Member]) -> io::Result<Option<Vec<Reading>>> {
        let mut added = vec![Reading::default(); members.len()];
        let Some(leader) = self.leader() else {
            return Ok(Some(added));
        };
        let Some(readings) = leader.read_group(self.descriptors.len())? else {
            return Ok(None);
        };
        for (&(index, _), now) in self.descriptors.iter().zip(readings) {
            added[index] = now.since(&self.previous[index]);
            if members[index].event.snapshot {
                added[index].value = now.value;
            }
            self.previous[index] = now;
        }
        Ok(Some(added))
    }
}
