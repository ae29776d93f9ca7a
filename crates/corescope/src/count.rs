//! What a counter says, and how far it can be trusted.

/// A counter's value, with the nanoseconds that it was meant to count and that it did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Reading {
    pub value: u64,
    pub time_enabled: u64,
    pub time_running: u64,
}

/// A count, or the reason why there is none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Count {
    /// Exact: the event had a counter all the time.
    Measured(u64),
    /// An estimate: the event shared its counter, and ran for part of the time.
    Scaled(u64),
    /// The event never ran: it was not enabled, its target did not run, or no counter was free.
    NotCounted,
    /// The machine lacks the event. The library gives an error instead.
    NotSupported,
}

impl Reading {
    #[inline]
    pub fn count(&self) -> Count {
        if self.time_running == 0 {
            Count::NotCounted
        } else if self.time_running >= self.time_enabled {
            Count::Measured(self.value)
        } else {
            let scaled = u128::from(self.value) * u128::from(self.time_enabled)
                / u128::from(self.time_running);
            Count::Scaled(scaled.try_into().unwrap_or(u64::MAX))
        }
    }

    /// What was added after `earlier`.
    pub fn since(&self, earlier: &Self) -> Self {
        Self {
            value: self.value.saturating_sub(earlier.value),
            time_enabled: self.time_enabled.saturating_sub(earlier.time_enabled),
            time_running: self.time_running.saturating_sub(earlier.time_running),
        }
    }
}

impl std::ops::Add for Reading {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            value: self.value.saturating_add(other.value),
            time_enabled: self.time_enabled.saturating_add(other.time_enabled),
            time_running: self.time_running.saturating_add(other.time_running),
        }
    }
}

/// The number, with `(scaled)` after an estimate; or why there is none.
impl std::fmt::Display for Count {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(&match self {
            Self::Measured(value) => value.to_string(),
            Self::Scaled(value) => format!("{value} (scaled)"),
            Self::NotCounted => String::from("<not counted>"),
            Self::NotSupported => String::from("<not supported>"),
        })
    }
}

impl Count {
    /// The number, whether it is exact or an estimate.
    #[inline]
    pub fn value(self) -> Option<u64> {
        match self {
            Self::Measured(value) | Self::Scaled(value) => Some(value),
            Self::NotCounted | Self::NotSupported => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn running_time_decides_what_a_value_means() {
        let count = |value, time_enabled, time_running| {
            Reading {
                value,
                time_enabled,
                time_running,
            }
            .count()
        };
        assert_eq!(count(0, 9, 9), Count::Measured(0));
        assert_eq!(count(0, 9, 0), Count::NotCounted);
        assert_eq!(count(100, 12, 3), Count::Scaled(400));
        assert_eq!(count(1 << 50, 1 << 41, 1 << 40), Count::Scaled(1 << 51));
    }
}
