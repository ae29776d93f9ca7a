//! Places records and trace on one axis.

use corescope_perfdata::{AttrFlags, Header, Held, Record, SampleType, Words};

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

/// From the hardware's counter to the records' time, as `TIME_CONV` gives it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Conversion {
    shift: u32,
    multiplier: u64,
    zero: u64,
    /// For a counter of fewer than 64 bits: a full value near the others, and the bits that count.
    short: Option<(u64, u64)>,
}

impl Conversion {
    pub const IDENTITY: Self = Self {
        shift: 0,
        multiplier: 1,
        zero: 0,
        short: None,
    };

    pub fn parse(record: Record<'_>) -> Option<Self> {
        const CAPABILITIES: usize = 48;
        let words = Words::new(record.bytes, record.endian);
        let capabilities = record.bytes.get(CAPABILITIES..);
        let (has_zero, is_short) = match capabilities {
            Some([has_zero, is_short, ..]) => (*has_zero != 0, *is_short != 0),
            _ => (true, false),
        };
        Some(Self {
            shift: words.get(1)?.try_into().ok().filter(|it| *it < 64)?,
            multiplier: words.get(2).filter(|it| *it != 0 && has_zero)?,
            zero: words.get(3)?,
            short: words.get(4).zip(words.get(5)).filter(|_| is_short),
        })
    }

    pub fn time(&self, counter: u64) -> u64 {
        let ticks = self.short.map_or(counter, |(near, mask)| {
            near.wrapping_add(counter.wrapping_sub(near) & mask)
        });
        let scaled = (u128::from(ticks) * u128::from(self.multiplier)) >> self.shift;
        self.zero.wrapping_add(scaled as u64)
    }
}
