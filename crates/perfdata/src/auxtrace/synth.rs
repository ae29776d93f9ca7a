//! The samples that perf makes up for what Intel PT tells besides the path.

use crate::attr::Attr;

/// By the event's config.
const NAMES: [&str; 7] = ["ptwrite", "mwait", "pwre", "exstop", "pwrx", "cbr", "psb"];

/// The raw field of such a sample. Its numbers are little-endian, as the hardware is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Synth {
    Ptwrite {
        is_located: bool,
        value: u64,
    },
    Mwait {
        hints: u8,
        extensions: u8,
    },
    PowerEntry {
        is_automatic: bool,
        state: u8,
        substate: u8,
    },
    Halt {
        is_located: bool,
    },
    PowerExit {
        deepest_state: u8,
        last_state: u8,
        reasons: u8,
    },
    Frequency {
        ratio: u8,
        nominal_ratio: u8,
        kilohertz: u32,
    },
    Sync {
        offset: u64,
    },
}

#[allow(missing_docs)]
impl Synth {
    /// The type of their events.
    pub const TYPE: u32 = 1 << 31;
    pub const PTWRITE: u64 = 0;
    pub const MWAIT: u64 = 1;
    pub const POWER_ENTRY: u64 = 2;
    pub const HALT: u64 = 3;
    pub const POWER_EXIT: u64 = 4;
    pub const FREQUENCY: u64 = 5;
    pub const SYNC: u64 = 6;

    pub fn name_of(config: u64) -> Option<&'static str> {
        NAMES.get(usize::try_from(config).ok()?).copied()
    }

    /// The config of its event, and its bytes.
    pub fn encode(self) -> (u64, Vec<u8>) {
        let at = |field: u8, low: u32| u64::from(field) << low;
        let (config, flags, payload) = match self {
            Self::Ptwrite { is_located, value } => (Self::PTWRITE, is_located.into(), Some(value)),
            Self::Mwait { hints, extensions } => {
                (Self::MWAIT, 0, Some(at(hints, 0) | at(extensions, 32)))
            }
            Self::PowerEntry {
                is_automatic,
                state,
                substate,
            } => {
                let payload = at(is_automatic.into(), 7) | at(substate, 8) | at(state, 12);
                (Self::POWER_ENTRY, 0, Some(payload))
            }
            Self::Halt { is_located } => (Self::HALT, is_located.into(), None),
            Self::PowerExit {
                deepest_state,
                last_state,
                reasons,
            } => {
                let payload = at(deepest_state, 0) | at(last_state, 4) | at(reasons, 8);
                (Self::POWER_EXIT, 0, Some(payload))
            }
            Self::Frequency {
                ratio,
                nominal_ratio,
                kilohertz,
            } => {
                let flags = at(ratio, 0) | at(nominal_ratio, 16);
                (Self::FREQUENCY, flags as u32, Some(kilohertz.into()))
            }
            Self::Sync { offset } => (Self::SYNC, 0, Some(offset)),
        };
        let payload = payload.into_iter().flat_map(u64::to_le_bytes);
        (
            config,
            flags.to_le_bytes().into_iter().chain(payload).collect(),
        )
    }

    pub fn parse(attr: &Attr, raw: &[u8]) -> Option<Self> {
        let (flags, rest) = raw
            .split_first_chunk::<4>()
            .filter(|_| attr.kind == Self::TYPE)?;
        let is_located = flags[0] & 1 != 0;
        if attr.config == Self::HALT {
            return Some(Self::Halt { is_located });
        }
        let payload = u64::from_le_bytes(*rest.first_chunk()?);
        let field = |low: u32, bits: u32| (payload >> low & ((1 << bits) - 1)) as u8;
        Some(match attr.config {
            Self::PTWRITE => Self::Ptwrite {
                is_located,
                value: payload,
            },
            Self::MWAIT => Self::Mwait {
                hints: field(0, 8),
                extensions: field(32, 2),
            },
            Self::POWER_ENTRY => Self::PowerEntry {
                is_automatic: field(7, 1) != 0,
                state: field(12, 4),
                substate: field(8, 4),
            },
            Self::POWER_EXIT => Self::PowerExit {
                deepest_state: field(0, 4),
                last_state: field(4, 4),
                reasons: field(8, 4),
            },
            Self::FREQUENCY => Self::Frequency {
                ratio: flags[0],
                nominal_ratio: flags[2],
                kilohertz: payload as u32,
            },
            Self::SYNC => Self::Sync { offset: payload },
            _ => return None,
        })
    }
}
