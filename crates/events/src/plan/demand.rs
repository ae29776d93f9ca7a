//! What one event asks of a core, by the rules of Linux's drivers.

use crate::core_pmu::Core;
use crate::cpu::{Design, FIRST_FIXED, FIRST_METRIC, Finest, GENERAL, Limit, Pebs, Vendor};
use crate::table::{Details, Part};
use crate::{Encoding, Event, Precision};

const CYCLES: u64 = 0x3c;
const INSTRUCTIONS: u64 = 0xc0;
const LOAD_LATENCY: u64 = 0x1cd;
/// Counts across an aborted transaction, which only counter 2 can.
const CHECKPOINTED: u64 = 1 << 33;
const SLOTS_COUNTER: u64 = 1 << (FIRST_FIXED + 3);
/// Stands for a generic event that has no limits.
const ORDINARY: u64 = 0xc4;
const AMD_CYCLES: u64 = 0x76;
const AMD_OPERATIONS: u64 = 0xc1;
/// Grows by more than one counter can hold in a cycle.
const AMD_FLOPS: u64 = 0x03;
const AMD_EVENT: u64 = 0xf_0000_00ff;
const ARM_CYCLES: u64 = 0x11;
/// AMD samples precisely with a unit of its own, which takes no counter.
pub const IBS: u64 = 1 << 63;

pub const OFFCORE_REGISTERS: [u16; 2] = [0x1a6, 0x1a7];
/// The first and the last of the four that replace those from Nova Lake on.
pub const OFFMODULE_REGISTERS: [u16; 2] = [0x3e0, 0x3e3];

/// Holds the privilege levels of `slots`, which all top-down events are shares of.
pub const SLOTS_CONTROL: u16 = 0x38d;

/// An event that the kernel wants ahead of certain others in their group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Leader {
    Slots,
    LoadsAux,
}

impl Leader {
    pub const ALL: [Self; 2] = [Self::Slots, Self::LoadsAux];

    pub fn name(self) -> &'static str {
        match self {
            Self::Slots => "slots",
            Self::LoadsAux => "mem-loads-aux",
        }
    }

    pub fn config(self) -> u64 {
        match self {
            Self::Slots => 0x400,
            Self::LoadsAux => 0x8203,
        }
    }
}

/// A value for a register that all of a core's counters share. Equal values need only one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extra {
    /// The first and the last address of those that will do.
    pub registers: [u16; 2],
    pub value: u64,
}

impl Extra {
    /// How many registers will do.
    pub fn choices(&self) -> usize {
        usize::from(self.registers[1] - self.registers[0]) + 1
    }

    /// Whether each of its registers will also do for `other`.
    pub fn is_within(&self, other: &Self) -> bool {
        other.registers[0] <= self.registers[0] && self.registers[1] <= other.registers[1]
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Demand {
    /// Any one of these will do. None, if the core cannot count it.
    pub counters: u64,
    /// It takes an even counter and the next.
    pub is_pair: bool,
    /// No other general counter may run beside it.
    pub runs_alone: bool,
    pub extra: Option<Extra>,
    pub needs: Option<Leader>,
    pub leads: Option<Leader>,
}

/// A core whose counters are known.
#[derive(Clone, Copy)]
pub struct Rules<'a> {
    pub core: &'a Core,
    pub design: &'a Design,
}

impl<'a> Rules<'a> {
    pub fn of(core: &'a Core) -> Option<Self> {
        let design = core.design.as_ref()?;
        Some(Self { core, design })
    }

    /// What the kernel would put in the counter and in its extra register.
    fn lower(&self, encoding: Encoding) -> [u64; 2] {
        let generic = encoding.config[0] as u32;
        match (encoding.kind, generic, self.design.vendor) {
            (Encoding::HARDWARE, 0, Vendor::Intel) => [CYCLES, 0],
            (Encoding::HARDWARE, 0, Vendor::Amd) => [AMD_CYCLES, 0],
            (Encoding::HARDWARE, 0, Vendor::Arm) => [ARM_CYCLES, 0],
            (Encoding::HARDWARE, _, Vendor::Intel) => {
                let rest = [INSTRUCTIONS, 0x4f2e, 0x412e, 0xc4, 0xc5, 0x13c];
                let other = match generic {
                    9 => self.design.reference_cycles,
                    _ => ORDINARY,
                };
                [rest.get(generic as usize - 1).copied().unwrap_or(other), 0]
            }
            (Encoding::HARDWARE, ..) => [ORDINARY, 0],
            (Encoding::CACHE, ..) => {
                let event = self.design.caches.iter().find(|it| it.0 == generic);
                // Each has an off-core value of its own. Only that they differ matters.
                [
                    event.map_or(ORDINARY, |it| it.1.into()),
                    !u64::from(generic),
                ]
            }
            _ => [encoding.config[0], encoding.config[1]],
        }
    }

    pub fn demand(&self, encoding: Encoding, precision: u8) -> Demand {
        let [config, config1] = self.lower(encoding);
        let general = self.design.counters & GENERAL;
        match self.design.vendor {
            Vendor::Intel => {
                let mut demand = self.intel_demand(config, config1, precision);
                if let (Some(extra), Encoding::CACHE) = (&mut demand.extra, encoding.kind) {
                    extra.registers = self.registers(config, 0).unwrap_or(extra.registers);
                }
                demand
            }
            Vendor::Amd => {
                let is_pair = config & AMD_EVENT == AMD_FLOPS;
                Demand {
                    counters: match (precision, config) {
                        (0, _) if is_pair => general & 0x5555_5555,
                        (0, _) => general,
                        (1 | 2, AMD_CYCLES | AMD_OPERATIONS) => IBS,
                        _ => 0,
                    },
                    is_pair,
                    ..Demand::default()
                }
            }
            // Its driver takes no notice of precision.
            Vendor::Arm => Demand {
                counters: Limit::find(self.design.limits, config).unwrap_or(general)
                    & self.design.counters,
                ..Demand::default()
            },
        }
    }

    fn intel_demand(&self, config: u64, config1: u64, precision: u8) -> Demand {
        let has_metrics = self.design.counters & SLOTS_COUNTER != 0;
        if has_metrics && config & 0xf8ff == 0x8000 {
            return Demand {
                counters: u64::from(precision == 0) << (FIRST_METRIC + (config >> 8 & 7) as u32),
                needs: Some(Leader::Slots),
                ..Demand::default()
            };
        }
        let is_load = config & 0xffff == LOAD_LATENCY && precision > 0;
        let mut leaders = Leader::ALL.into_iter();
        let registers = self.registers(config, config1);
        // The driver changes the unit mask to that of a free register, and then applies the limits.
        let variants = (0..4).map(|register| config & !0xff00 | 0x100 << register);
        let variants = variants.filter(|_| registers == Some(OFFMODULE_REGISTERS));
        let counters = |all, config| all | self.intel_counters(config, precision);
        let mut demand = Demand {
            counters: variants.chain([config]).fold(0, counters),
            extra: registers.map(|registers| Extra {
                registers,
                value: config1,
            }),
            needs: (is_load && self.design.needs_loads_aux).then_some(Leader::LoadsAux),
            leads: leaders.find(|leader| leader.config() == config),
            ..Demand::default()
        };
        self.apply_folder(&mut demand, [config, config1], precision);
        demand
    }

    fn intel_counters(&self, config: u64, precision: u8) -> u64 {
        let design = self.design;
        let config = match (config, precision) {
            (CYCLES, 1..) => design.precise_cycles[usize::from(precision == 3)],
            _ => config,
        };
        // Event number 0 is made up for the fixed counters, so no other knows it.
        let usual = if config & 0xff == 0 { 0 } else { GENERAL };
        let counted = Limit::find(design.limits, config).unwrap_or(usual);
        let listed = Limit::find(design.precise_limits, config);
        let mut counters = match (precision, design.pebs) {
            (0, _) => counted,
            (_, Pebs::Absent) => 0,
            (_, Pebs::Some) => listed.unwrap_or(0),
            (_, Pebs::All) => listed.unwrap_or(counted),
        };
        counters = match design.finest {
            Finest::Nowhere if precision == 3 => 0,
            Finest::Only(own, _) if precision == 3 && config == INSTRUCTIONS => own,
            // This one is made for the purpose, and has a counter of its own.
            Finest::Only(_, kept) if precision == 3 && config != 0x100 => counters & kept,
            _ => counters,
        };
        if config & CHECKPOINTED != 0 {
            counters &= 0b100;
        }
        counters & design.counters
    }

    fn registers(&self, config: u64, value: u64) -> Option<[u16; 2]> {
        let mut all = self.design.registers.iter();
        let own = all.clone().find(|it| it.event == config as u16)?.address;
        if (OFFMODULE_REGISTERS[0]..=OFFMODULE_REGISTERS[1]).contains(&own) {
            return Some(OFFMODULE_REGISTERS);
        }
        let is_offcore = |address| OFFCORE_REGISTERS.contains(&address);
        let other = all.find(|it| {
            it.address != own && is_offcore(own) && is_offcore(it.address) && value & !it.valid == 0
        });
        let other = other.map_or(own, |it| it.address);
        Some([own.min(other), own.max(other)])
    }

    /// A folder says which events run alone, and all that is known of an unknown CPU's limits.
    fn apply_folder(&self, demand: &mut Demand, config: [u64; 2], precision: u8) {
        if !self.core.has_folder {
            return;
        }
        let same = self
            .core
            .entries()
            .filter(|entry| entry.config == config[0]);
        let same = same.filter_map(|it| Some((it.config1, it.details.as_deref()?)));
        let same: Vec<(u64, &Details)> = same.collect();
        demand.runs_alone = same.iter().any(|it| it.0 == config[1] && it.1.runs_alone);
        if self.core.model.is_some() {
            return;
        }
        let counters = |details: &Details| match details.precise_counters {
            counters @ 1.. if precision > 0 => counters,
            _ => details.counters,
        };
        if let listed @ 1.. = same.iter().fold(0, |all, it| all | counters(it.1)) {
            demand.counters = listed & self.design.counters;
        }
        demand.extra = same.iter().find_map(|(_, details)| {
            let addresses = details.registers.iter().copied();
            Some(Extra {
                registers: [addresses.clone().min()?, addresses.max()?],
                value: config[1],
            })
        });
    }

    /// The highest precision at which the event gets a counter and yields samples.
    pub fn highest_precision(&self, event: &Event) -> u8 {
        let Some(encoding) = event.encoding() else {
            return 0;
        };
        let [config, _] = self.lower(encoding);
        // Before Ice Lake the kernel opens any event as precise, though most then never fire.
        let is_listed = || {
            let mut entries = self.core.table(Part::Main).entries().iter();
            event.precision != Precision::Unlisted
                || [CYCLES, INSTRUCTIONS].contains(&config)
                || entries.any(|it| it.config == config && it.precision != Precision::Unlisted)
        };
        if self.design.vendor == Vendor::Arm || self.design.pebs == Pebs::Some && !is_listed() {
            return 0;
        }
        let has_counter = |precision: &u8| self.demand(encoding, *precision).counters != 0;
        (1..=3).rev().find(has_counter).unwrap_or(0)
    }

    pub fn watchdog(&self) -> Demand {
        self.demand(Encoding::new(Encoding::HARDWARE, 0), 0)
    }

    pub fn leader(&self, leader: Leader) -> Demand {
        self.demand(Encoding::new(Encoding::RAW, leader.config()), 0)
    }
}
