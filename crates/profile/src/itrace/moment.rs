//! Gives each record a place on one axis.

use corescope_perfdata::{AttrFlags, Header, Held, SampleType};

/// A time in nanoseconds; in a recording without times, a record's number.
pub(super) type Moment = u64;

/// Gives each record of a pass its moment.
pub(super) struct Moments {
    are_times: bool,
    latest: Moment,
}

impl Moments {
    pub fn are_times(header: &Header) -> bool {
        let mut attrs = header.events.iter().map(|event| &event.attr);
        attrs.any(|attr| {
            attr.sample_type.contains(SampleType::TIME)
                && attr.flags.contains(AttrFlags::SAMPLE_ID_ALL)
        })
    }

    pub fn new(are_times: bool) -> Self {
        Self {
            are_times,
            latest: 0,
        }
    }

    #[inline]
    pub fn of(&mut self, held: &Held<'_>) -> Moment {
        self.latest = match self.are_times {
            true => self.latest.max(held.time.unwrap_or(0)),
            false => self.latest + 1,
        };
        self.latest
    }

    pub fn latest(&self) -> Moment {
        self.latest
    }
}
