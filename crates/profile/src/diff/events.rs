//! Which event of one recording is which of the other.

use corescope_perfdata::{Attr, AttrFlags, SampleType};

use crate::error::Error;
use crate::event_choice::{WholeEvent, base_event_name};
use crate::recording::Recording;

pub struct EventPair {
    pub names: [String; 2],
    /// Whether it counts nanoseconds.
    pub is_time: bool,
    /// Indices of events. A hybrid CPU has one for each type of core.
    pub(super) members: [Vec<usize>; 2],
    /// Whether the same work counts for more on a machine that is running slowly.
    pub(super) follows_speed: bool,
    /// Whether every occurrence makes a sample.
    pub(super) counts_all: [bool; 2],
    pub(super) warning: Option<String>,
    has_stacks: [bool; 2],
}

/// An event on every type of core.
struct Candidate<'a> {
    name: String,
    attr: &'a Attr,
    members: Vec<usize>,
}

impl EventPair {
    /// The events that both have, in A's order, and a warning about any others.
    pub fn find(
        recordings: [&Recording; 2],
        typed: Option<&str>,
    ) -> Result<(Vec<Self>, Vec<String>), Error> {
        let chosen = recordings.map(|it| {
            typed.and_then(|typed| Some(it.events_called(typed)).filter(|it| !it.is_empty()))
        });
        let [ours, mut theirs] = [0, 1].map(|side| {
            let is_wanted = |index| match &chosen[side] {
                Some(chosen) => chosen.contains(&index),
                // It may have another name on this side.
                None => typed.is_none() || chosen[1 - side].is_some(),
            };
            candidates(recordings[side], is_wanted)
        });
        let mut partners: Vec<_> = ours.iter().map(|_| None).collect();
        let likenesses: [fn(&Candidate<'_>, &Candidate<'_>) -> bool; 3] = [
            |a, b| a.name == b.name,
            |a, b| is_same_kind(a, b) && modes(a.attr) == modes(b.attr),
            is_same_kind,
        ];
        for is_like in likenesses {
            for (a, partner) in ours.iter().zip(&mut partners) {
                if partner.is_none() {
                    let found = theirs.iter().position(|b| is_like(a, b));
                    *partner = found.map(|at| theirs.remove(at));
                }
            }
        }
        let (mut pairs, mut alone) = (Vec::new(), Vec::new());
        for (a, partner) in ours.into_iter().zip(partners) {
            match partner {
                Some(b) => pairs.push(Self::new([a, b], recordings)),
                None => alone.push(format!("only A has {}", a.name)),
            }
        }
        alone.extend(theirs.iter().map(|b| format!("only B has {}", b.name)));
        if pairs.is_empty() {
            return Err(nothing_in_common(recordings, typed));
        }
        let warning = (typed.is_none() && !alone.is_empty())
            .then(|| format!("not compared: {}", alone.join("; ")));
        Ok((pairs, Vec::from_iter(warning)))
    }

    /// Whether each recording has stacks, and of all the events that the other has them of.
    pub fn have_stacks(pairs: &[Self]) -> [bool; 2] {
        [0, 1].map(|side| {
            let has = || pairs.iter().map(|pair| pair.has_stacks);
            has().any(|has| has[side]) && has().all(|has| has[side] || !has[1 - side])
        })
    }

    fn new(both: [Candidate<'_>; 2], recordings: [&Recording; 2]) -> Self {
        let [a, b] = &both;
        let warning = (modes(a.attr) != modes(b.attr)).then(|| {
            format!(
                "A has {} and B has {}, which do not count the same of user and kernel code; record both with :u",
                a.name, b.name
            )
        });
        Self {
            is_time: a.attr.is_clock(),
            follows_speed: a.attr.is_clock() || base_event_name(&a.name).ends_with("cycles"),
            counts_all: [a, b].map(|it| counts_all(it.attr)),
            has_stacks: [0, 1].map(|side| recordings[side].has_stacks(both[side].members[0])),
            names: [a, b].map(|it| it.name.clone()),
            members: both.map(|it| it.members),
            warning,
        }
    }
}

fn candidates(recording: &Recording, is_wanted: impl Fn(usize) -> bool) -> Vec<Candidate<'_>> {
    let events = &recording.header.events;
    let wanted = (0..events.len()).filter(|&it| !events[it].is_dummy() && is_wanted(it));
    let candidate = |WholeEvent { name, members }| Candidate {
        attr: &events[members[0]].attr,
        name,
        members,
    };
    let whole = recording.across_cores(wanted);
    whole.into_iter().map(candidate).collect()
}

fn nothing_in_common(recordings: [&Recording; 2], typed: Option<&str>) -> Error {
    let [a, b] = recordings.map(|recording| {
        let all = candidates(recording, |_| true);
        let names: Vec<_> = all.into_iter().map(|it| it.name).collect();
        names.join(", ")
    });
    let wanted = typed.map(|it| format!(" {it:?}")).unwrap_or_default();
    Error::Usage(format!(
        "the recordings have no event{wanted} in common: A has {a}, and B has {b}; record both with the same -e"
    ))
}

fn is_same_kind(a: &Candidate<'_>, b: &Candidate<'_>) -> bool {
    // Other encodings mean something only on one CPU, or in one boot.
    let generic = [
        Attr::TYPE_HARDWARE,
        Attr::TYPE_SOFTWARE,
        Attr::TYPE_HW_CACHE,
    ];
    let [first, second] = [a, b].map(|it| base_event_name(&it.name));
    first.eq_ignore_ascii_case(&second)
        || a.attr.is_clock() && b.attr.is_clock()
        || generic.contains(&a.attr.kind)
            && (a.attr.kind, a.attr.config) == (b.attr.kind, b.attr.config)
}

fn modes(attr: &Attr) -> AttrFlags {
    attr.flags & (AttrFlags::EXCLUDE_USER | AttrFlags::EXCLUDE_KERNEL)
}

/// A timer or a PMU cannot interrupt at every event, whatever its period.
fn counts_all(attr: &Attr) -> bool {
    let of_the_kernel = [
        Attr::TYPE_SOFTWARE,
        Attr::TYPE_TRACEPOINT,
        Attr::TYPE_BREAKPOINT,
    ];
    of_the_kernel.contains(&attr.kind)
        && !attr.is_clock()
        && attr.sample_period == 1
        && !attr.flags.contains(AttrFlags::FREQ)
        && !attr.sample_type.contains(SampleType::READ)
}
