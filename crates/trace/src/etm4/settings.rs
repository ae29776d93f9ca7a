//! What the registers of an ETMv4 or ETE unit say about its trace.

use crate::Etm4Registers;
use crate::bits::{bit, field};
use crate::isa::Waypoints;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Settings {
    pub is_ete: bool,
    pub is_m_profile: bool,
    pub guesses_after_gaps: bool,
    pub has_return_stack: bool,
    pub has_q_elements: bool,
    pub traces_conditions: bool,
    /// Whether loads or stores have atoms, as they do with data trace.
    pub traces_data: bool,
    pub cycle_counts_commit: bool,
    /// Whether the start of a transaction counts when elements are committed or cancelled.
    pub transactions_speculate: bool,
    pub deepest_speculation: u32,
    pub context_id_size: usize,
    pub vmid_size: usize,
    pub waypoints: Waypoints,
}

impl Settings {
    pub fn new(registers: &Etm4Registers, is_ete: bool) -> Settings {
        let &Etm4Registers {
            trcconfigr,
            trcidr0,
            trcidr1,
            trcidr2,
            ..
        } = registers;
        let is_recent = is_ete || field(trcidr1, 4, 8) >= 0x43;
        Settings {
            is_ete,
            is_m_profile: registers.m_profile,
            guesses_after_gaps: registers.guesses_after_gaps,
            has_return_stack: bit(trcconfigr, 12),
            has_q_elements: field(trcidr0, 15, 2) != 0,
            traces_conditions: !is_ete && bit(trcidr0, 6) && field(trcconfigr, 8, 3) != 0,
            traces_data: !is_ete && field(trcidr0, 1, 2) != 0 && field(trcconfigr, 1, 2) != 0,
            cycle_counts_commit: !bit(trcidr0, 29),
            transactions_speculate: !bit(trcidr0, 30),
            deepest_speculation: registers.trcidr8,
            context_id_size: field(trcidr2, 5, 5).min(4) as usize,
            vmid_size: field(trcidr2, 10, 5).min(4) as usize,
            waypoints: Waypoints {
                waits: is_recent && bit(trcidr2, 31),
                transaction_starts: is_ete,
                ..Waypoints::default()
            },
        }
    }
}
