//! What the registers of an ETMv3 or PTM unit say about its trace.

use crate::Etm3Registers;
use crate::bits::{bit, field};
use crate::isa::Waypoints;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Settings {
    pub is_ptm: bool,
    pub is_cycle_accurate: bool,
    pub has_return_stack: bool,
    /// Whether a branch address of any length can announce exception bytes.
    pub has_short_exceptions: bool,
    pub traces_data: bool,
    pub traces_data_addresses: bool,
    pub traces_only_data: bool,
    pub context_id_size: usize,
    pub timestamp_bits: u32,
    pub has_gray_timestamps: bool,
    pub waypoints: Waypoints,
}

impl Settings {
    pub fn new(registers: &Etm3Registers, is_ptm: bool) -> Settings {
        let &Etm3Registers {
            etmcr,
            etmccer,
            etmidr,
            ..
        } = registers;
        let minor_version = field(etmidr, 4, 4);
        // The first PTM has neither of the bits that describe timestamps.
        let describes_timestamps = !is_ptm || minor_version > 0;
        Settings {
            is_ptm,
            is_cycle_accurate: bit(etmcr, 12),
            has_return_stack: is_ptm && bit(etmcr, 29),
            has_short_exceptions: is_ptm || minor_version >= 4 && bit(etmidr, 20),
            traces_data: !is_ptm && field(etmcr, 1, 3) != 0,
            traces_data_addresses: !is_ptm && bit(etmcr, 3),
            traces_only_data: !is_ptm && bit(etmcr, 20),
            context_id_size: [0, 1, 2, 4][field(etmcr, 14, 2) as usize],
            timestamp_bits: if describes_timestamps && bit(etmccer, 29) {
                64
            } else {
                48
            },
            has_gray_timestamps: !(describes_timestamps && bit(etmccer, 28)),
            waypoints: Waypoints {
                all: !is_ptm,
                data_barriers: is_ptm && bit(etmccer, 24),
                ..Waypoints::default()
            },
        }
    }
}
