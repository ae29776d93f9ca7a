//! Changes of a core's power state.

use std::fmt;

/// What Intel PT tells of a core's speed and sleep. States are numbered as `MWAIT` takes them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Power {
    /// The core's clock is now `ratio` times that of the bus.
    #[non_exhaustive]
    Frequency { ratio: u8 },
    /// `MWAIT` asked for sleep.
    #[non_exhaustive]
    Request { hints: u8, extensions: u8 },
    /// The thread goes to sleep, by the hardware's own choice if `is_automatic`.
    #[non_exhaustive]
    Entry {
        state: u8,
        substate: u8,
        is_automatic: bool,
    },
    /// Execution stopped. It did so at the address last [reached](crate::Event::Reached) if `is_located`.
    #[non_exhaustive]
    Halt { is_located: bool },
    /// The core woke up.
    #[non_exhaustive]
    Exit {
        last_state: u8,
        deepest_state: u8,
        reasons: u8,
    },
}

impl fmt::Display for Power {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Power::Frequency { ratio } => write!(f, "core to bus ratio {ratio}"),
            Power::Request { hints, extensions } => {
                write!(f, "mwait hints {hints:#x} extensions {extensions:#x}")
            }
            Power::Entry {
                state,
                substate,
                is_automatic,
            } => {
                let by = if is_automatic { " by hardware" } else { "" };
                write!(f, "sleep in state {state}.{substate}{by}")
            }
            Power::Halt { .. } => f.write_str("execution stop"),
            Power::Exit {
                last_state,
                deepest_state,
                reasons,
            } => {
                write!(
                    f,
                    "wake from state {last_state} deepest {deepest_state} reasons {reasons:#x}"
                )
            }
        }
    }
}
