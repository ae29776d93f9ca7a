//! Opening the nearest thing to an attr that this kernel and this user allow.

use std::fmt;

use corescope_events::{BranchFilter, Encoding, Event};
use corescope_perfdata::{Attr, AttrFlags, ReadFormat, SampleType};
use rustix::io::Errno;

use crate::attr::restrict_to_user;
use crate::descriptor::{Descriptor, open_undiagnosed};
use crate::diagnosis::{Attempt, Cause, Diagnosis, OpenError};
use crate::site::Site;

/// What the user left open about an event.
#[derive(Clone, Copy, Debug, Default)]
pub struct Latitude {
    /// Any precision will do.
    lower_precision: bool,
    /// User space alone will do.
    pub user_only: bool,
    /// Guests may be counted, for a PMU that cannot leave them out.
    with_guests: bool,
    /// Guests may be left out, for a PMU that cannot count them, such as Apple's.
    without_guests: bool,
    /// See [`Event::alias_encoding`].
    alias_encoding: Option<Encoding>,
}

impl Latitude {
    /// Everything that the event's modifiers do not settle.
    pub fn of(event: &Event) -> Self {
        Self {
            lower_precision: event.modifiers.max_precision,
            user_only: !event.modifiers.selects_levels() && !event.fires_only_in_kernel(),
            with_guests: !event.modifiers.host,
            without_guests: !event.modifiers.guest,
            alias_encoding: event.alias_encoding,
        }
    }

    /// `attr`, and the other forms in which some PMU or kernel wants the same request.
    fn equivalents(self, attr: &Attr) -> Vec<Attr> {
        let mut forms = vec![attr.clone()];
        if let Some(alias) = self.alias_encoding.filter(|it| it.kind != attr.kind) {
            let mut form = attr.clone();
            (form.kind, form.config) = (alias.kind, alias.config[0]);
            forms.push(form);
        }
        let may_toggle = match attr.flags.contains(AttrFlags::EXCLUDE_GUEST) {
            true => self.with_guests,
            false => self.without_guests,
        };
        for mut form in forms.clone().into_iter().filter(|_| may_toggle) {
            form.flags ^= AttrFlags::EXCLUDE_GUEST;
            forms.push(form);
        }
        forms
    }
}

/// Something that was given up, for the caller to announce once.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fallback {
    /// The kernel's side is left out, for this reason.
    UserOnly(Diagnosis),
    /// The kernel is too old for this.
    Without(&'static str),
}

impl fmt::Display for Fallback {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::UserOnly(why) => write!(f, "measuring user space only (:u): {why}"),
            Self::Without(feature) => write!(f, "this kernel is too old for {feature}"),
        }
    }
}

/// A feature, and how to do without it.
type Feature = (&'static str, fn(&mut Attr));

/// Newest first.
const RECENT_FEATURES: [Feature; 7] = [
    (
        "group reads in the samples of new threads (Linux 6.12), which go unsampled",
        |attr| {
            if attr.sample_type.contains(SampleType::READ) {
                attr.flags -= AttrFlags::INHERIT;
            }
        },
    ),
    ("counts of lost samples (Linux 6.0)", |attr| {
        attr.read_format -= ReadFormat::LOST
    }),
    ("build IDs in mmap records (Linux 5.12)", |attr| {
        attr.flags -= AttrFlags::BUILD_ID
    }),
    ("weights in several parts (Linux 5.12)", |attr| {
        if attr.sample_type.contains(SampleType::WEIGHT_STRUCT) {
            attr.sample_type ^= SampleType::WEIGHT_STRUCT | SampleType::WEIGHT;
        }
    }),
    ("text-poke and cgroup records (Linux 5.9)", |attr| {
        attr.flags -= AttrFlags::TEXT_POKE | AttrFlags::CGROUP;
    }),
    ("the hardware index of branch records (Linux 5.7)", |attr| {
        attr.branch_sample_type &= !BranchFilter::HARDWARE_INDEX.bits();
    }),
    ("BPF symbol records (Linux 5.1)", |attr| {
        attr.flags -= AttrFlags::KSYMBOL | AttrFlags::BPF_EVENT;
    }),
];

/// Opens `attr`, or the nearest attr that opens. On success `attr` is the one that did, so the
/// same event opens at once on its other sites.
pub fn open_adapting(
    name: &str,
    attr: &mut Attr,
    latitude: Latitude,
    site: &Site,
    leader: Option<&Descriptor>,
) -> Result<(Descriptor, Vec<Fallback>), OpenError> {
    let opener = Opener {
        latitude,
        site,
        leader,
    };
    let errno = match opener.open(attr) {
        Ok(opened) => return Ok(opened),
        Err(errno) => errno,
    };
    let mut user_only = attr.clone();
    restrict_to_user(&mut user_only);
    if latitude.user_only
        && matches!(errno, Errno::ACCESS | Errno::PERM)
        && let Ok((descriptor, mut fallbacks)) = opener.open(&mut user_only)
    {
        *attr = user_only;
        let why = Diagnosis::kernel_denied(Cause::KernelDenied);
        fallbacks.push(Fallback::UserOnly(why));
        return Ok((descriptor, fallbacks));
    }
    // Diagnose the least demanding form, so that nothing the user left open gets the blame.
    let known = latitude.equivalents(attr).into_iter().find(counts_plainly);
    let mut attr = known.unwrap_or_else(|| attr.clone());
    if latitude.lower_precision {
        attr.set_precise_ip(0);
    }
    let errno = open_undiagnosed(&attr, site, leader).err().unwrap_or(errno);
    Err(Attempt {
        attr: &attr,
        site,
        leader,
    }
    .explain(name, errno))
}

/// Whether the PMU knows the event in this form, whatever else is asked of it.
fn counts_plainly(attr: &Attr) -> bool {
    let mut plain = Attr::new(attr.kind, attr.config);
    plain.flags = AttrFlags::DISABLED | attr.flags & AttrFlags::EXCLUDE_GUEST;
    restrict_to_user(&mut plain);
    open_undiagnosed(&plain, &Site::thread(0), None).is_ok()
}

struct Opener<'a> {
    latitude: Latitude,
    site: &'a Site,
    leader: Option<&'a Descriptor>,
}

impl Opener<'_> {
    /// Changes `attr` only on success.
    fn open(&self, attr: &mut Attr) -> Result<(Descriptor, Vec<Fallback>), Errno> {
        let first_errno = match self.open_quietly(attr) {
            Ok(descriptor) => return Ok((descriptor, Vec::new())),
            Err(errno) => errno,
        };
        let (mut older, mut dropped) = (attr.clone(), Vec::new());
        let mut errno = first_errno;
        for (feature, remove) in RECENT_FEATURES {
            let before = older.clone();
            remove(&mut older);
            if errno != Errno::INVAL || older == before {
                continue;
            }
            dropped.push(Fallback::Without(feature));
            match self.open_quietly(&mut older) {
                Ok(descriptor) => {
                    *attr = older;
                    return Ok((descriptor, dropped));
                }
                Err(next) => errno = next,
            }
        }
        Err(errno)
    }

    /// Tries the variants that need no announcement, best first.
    fn open_quietly(&self, attr: &mut Attr) -> Result<Descriptor, Errno> {
        let highest = attr.precise_ip();
        let lowest = if self.latitude.lower_precision {
            0
        } else {
            highest
        };
        let mut errno = Errno::INVAL;
        for precision in (lowest..=highest).rev() {
            for mut variant in self.latitude.equivalents(attr) {
                variant.set_precise_ip(precision);
                match open_undiagnosed(&variant, self.site, self.leader) {
                    Ok(descriptor) => {
                        *attr = variant;
                        return Ok(descriptor);
                    }
                    Err(next) => errno = next,
                }
                let has_alias = self.latitude.alias_encoding.is_some();
                if !(matches!(errno, Errno::INVAL | Errno::OPNOTSUPP)
                    || errno == Errno::NOENT && has_alias)
                {
                    break;
                }
            }
        }
        Err(errno)
    }
}
