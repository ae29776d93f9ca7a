//! Each kind of core. The lists of limits are generated from the kernel's source.

use super::design::{Design, FIRST_FIXED, Finest, Limit, Pebs, TOPDOWN_COUNTERS, Vendor, counters};
use super::id::{AMD, INTEL};
use super::{CpuId, GENERAL, limits as kernel};

type Files = &'static [(&'static str, &'static str)];

const X86_FORMATS: Files = &[
    ("format/event", "config:0-7"),
    ("format/umask", "config:8-15"),
    ("format/edge", "config:18"),
    ("format/inv", "config:23"),
    ("format/cmask", "config:24-31"),
];
const ANY_THREAD: Files = &[("format/any", "config:21")];
const OFFCORE: Files = &[("format/offcore_rsp", "config1:0-63")];
const OFFMODULE: Files = &[("format/offmodule_rsp", "config1:0-63")];
/// The unit mask has a second byte, and `eq` makes the counter mask an exact match.
const WIDE_FORMATS: Files = &[
    ("format/umask", "config:8-15,40-47"),
    ("format/eq", "config:36"),
];
const SNOOP: Files = &[("format/snoop_rsp", "config1:0-63")];
const FRONTEND: Files = &[("format/frontend", "config1:0-23")];
const TRANSACTIONS: Files = &[
    ("format/in_tx", "config:32"),
    ("format/in_tx_cp", "config:33"),
];
const NEHALEM_LOADS: Files = &[
    ("format/ldlat", "config1:0-15"),
    ("events/mem-loads", "event=0x0b,umask=0x10,ldlat=3"),
];
const LOADS: Files = &[
    ("format/ldlat", "config1:0-15"),
    ("events/mem-loads", "event=0xcd,umask=0x1,ldlat=3"),
];
const LOADS_AUX: Files = &[("events/mem-loads-aux", "event=0x03,umask=0x82")];
const SAMPLED_STORES: Files = &[("events/mem-stores", "event=0xcd,umask=0x2")];
const RETIRED_STORES: Files = &[("events/mem-stores", "event=0xd0,umask=0x82")];
const ATOM_MEMORY: Files = &[
    ("format/ldlat", "config1:0-15"),
    ("events/mem-loads", "event=0xd0,umask=0x5,ldlat=3"),
    ("events/mem-stores", "event=0xd0,umask=0x6"),
];
/// As they are with SMT on, like the number of counters.
const SLOT_EVENTS: Files = &[
    ("events/topdown-total-slots", "event=0x3c,any=1"),
    ("events/topdown-total-slots.scale", "2"),
    ("events/topdown-slots-issued", "event=0xe,umask=0x1"),
    ("events/topdown-slots-retired", "event=0xc2,umask=0x2"),
    ("events/topdown-fetch-bubbles", "event=0x9c,umask=0x1"),
    ("events/topdown-recovery-bubbles.scale", "2"),
];
const RECOVERY: Files = &[(
    "events/topdown-recovery-bubbles",
    "event=0xd,umask=0x3,cmask=1,any=1",
)];
const SKYLAKE_RECOVERY: Files = &[(
    "events/topdown-recovery-bubbles",
    "event=0xd,umask=0x1,cmask=1,any=1",
)];
const GOLDMONT_SLOT_EVENTS: Files = &[
    ("events/topdown-total-slots", "event=0x3c"),
    ("events/topdown-total-slots.scale", "3"),
    ("events/topdown-slots-issued", "event=0xe"),
    ("events/topdown-slots-retired", "event=0xc2"),
    ("events/topdown-fetch-bubbles", "event=0x9c"),
    ("events/topdown-recovery-bubbles", "event=0xca,umask=0x2"),
];
const TOPDOWN_1: Files = &[
    ("events/slots", "umask=0x4"),
    ("events/topdown-retiring", "umask=0x80"),
    ("events/topdown-bad-spec", "umask=0x81"),
    ("events/topdown-fe-bound", "umask=0x82"),
    ("events/topdown-be-bound", "umask=0x83"),
];
const TOPDOWN_2: Files = &[
    ("events/topdown-heavy-ops", "umask=0x84"),
    ("events/topdown-br-mispredict", "umask=0x85"),
    ("events/topdown-fetch-lat", "umask=0x86"),
    ("events/topdown-mem-bound", "umask=0x87"),
];
/// Later files replace earlier ones.
const ATOM_TOPDOWN: Files = &[
    ("events/topdown-retiring", "event=0xc2"),
    ("events/topdown-bad-spec", "event=0x73"),
    ("events/topdown-fe-bound", "event=0x71"),
    ("events/topdown-be-bound", "event=0x74"),
];
const TREMONT_TOPDOWN: Files = &[("events/topdown-bad-spec", "event=0x73,umask=0x6")];
const CRESTMONT_TOPDOWN: Files = &[("events/topdown-retiring", "event=0x72")];
const SKYMONT_TOPDOWN: Files = &[
    ("events/topdown-retiring", "event=0xc2,umask=0x2"),
    ("events/topdown-fe-bound", "event=0x9c,umask=0x1"),
    ("events/topdown-be-bound", "event=0xa4,umask=0x2"),
];

const FIXED_0: u64 = 1 << FIRST_FIXED;
const CYCLES: u64 = 0x3c;
/// The cycles in which fewer than 16 of something retire, which is all of them.
const CYCLES_BY_INSTRUCTIONS: u64 = 0x1080_00c0;
const CYCLES_BY_UOPS: u64 = 0x1080_01c2;
const CYCLES_BY_DISTRIBUTION: u64 = 0x1080_01c0;

/// What Intel promises of any of its CPUs, with the benefit of the doubt for precision.
const ARCHITECTURAL: Design = Design {
    vendor: Vendor::Intel,
    counters: counters(4, 3),
    limits: kernel::V5_GEN,
    precise_limits: &[],
    registers: &[],
    caches: &[],
    pebs: Pebs::All,
    finest: Finest::Anywhere,
    precise_cycles: [CYCLES; 2],
    reference_cycles: 0x300,
    needs_loads_aux: false,
    files: &[X86_FORMATS],
};

pub const CORE_2: Design = Design {
    counters: counters(2, 3),
    limits: kernel::CORE2,
    precise_limits: kernel::CORE2_PEBS,
    caches: kernel::CORE2_CACHES,
    pebs: Pebs::Some,
    finest: Finest::Nowhere,
    precise_cycles: [CYCLES_BY_INSTRUCTIONS; 2],
    ..ARCHITECTURAL
};

/// Linux turns its PEBS off, for errata.
pub const MEROM: Design = Design {
    pebs: Pebs::Absent,
    ..CORE_2
};

pub const NEHALEM: Design = Design {
    counters: counters(4, 3),
    limits: kernel::NEHALEM,
    precise_limits: kernel::NEHALEM_PEBS,
    registers: kernel::NEHALEM_REGISTERS,
    caches: kernel::NEHALEM_CACHES,
    files: &[X86_FORMATS, ANY_THREAD, OFFCORE, NEHALEM_LOADS],
    ..CORE_2
};

pub const WESTMERE: Design = Design {
    limits: kernel::WESTMERE,
    precise_limits: kernel::WESTMERE_PEBS,
    registers: kernel::WESTMERE_REGISTERS,
    caches: kernel::WESTMERE_CACHES,
    ..NEHALEM
};

#[rustfmt::skip]
pub const SANDY_BRIDGE: Design = Design {
    limits: kernel::SNB,
    precise_limits: kernel::SNB_PEBS,
    registers: kernel::SNBEP_REGISTERS,
    caches: kernel::SNB_CACHES,
    precise_cycles: [CYCLES_BY_UOPS; 2],
    files: &[X86_FORMATS, ANY_THREAD, OFFCORE, LOADS, SAMPLED_STORES, SLOT_EVENTS, RECOVERY],
    ..NEHALEM
};

pub const IVY_BRIDGE: Design = Design {
    limits: kernel::IVB,
    precise_limits: kernel::IVB_PEBS,
    finest: Finest::Anywhere,
    precise_cycles: [CYCLES_BY_UOPS, CYCLES_BY_DISTRIBUTION],
    ..SANDY_BRIDGE
};

#[rustfmt::skip]
pub const HASWELL: Design = Design {
    limits: kernel::HSW,
    precise_limits: kernel::HSW_PEBS,
    caches: kernel::HSW_CACHES,
    files: &[X86_FORMATS, ANY_THREAD, OFFCORE, TRANSACTIONS, LOADS, RETIRED_STORES, SLOT_EVENTS, RECOVERY],
    ..IVY_BRIDGE
};

pub const BROADWELL: Design = Design {
    limits: kernel::BDW,
    precise_limits: kernel::BDW_PEBS,
    ..HASWELL
};

#[rustfmt::skip]
pub const SKYLAKE: Design = Design {
    limits: kernel::SKL,
    precise_limits: kernel::SKL_PEBS,
    registers: kernel::SKL_REGISTERS,
    caches: kernel::SKL_CACHES,
    precise_cycles: [CYCLES_BY_INSTRUCTIONS, CYCLES_BY_DISTRIBUTION],
    files: &[X86_FORMATS, ANY_THREAD, OFFCORE, TRANSACTIONS, FRONTEND, LOADS, RETIRED_STORES, SLOT_EVENTS, SKYLAKE_RECOVERY],
    ..HASWELL
};

#[rustfmt::skip]
pub const SUNNY_COVE: Design = Design {
    counters: counters(8, 4),
    limits: kernel::ICL,
    precise_limits: kernel::ICL_PEBS,
    registers: kernel::ICL_REGISTERS,
    caches: kernel::SKL_CACHES,
    finest: Finest::Only(FIXED_0, u64::MAX),
    files: &[X86_FORMATS, OFFCORE, TRANSACTIONS, FRONTEND, LOADS, RETIRED_STORES, TOPDOWN_1],
    ..ARCHITECTURAL
};

#[rustfmt::skip]
pub const GOLDEN_COVE: Design = Design {
    limits: kernel::GLC,
    precise_limits: kernel::GLC_PEBS,
    registers: kernel::GLC_REGISTERS,
    caches: kernel::GLC_CACHES,
    finest: Finest::Only(FIXED_0, 0b1),
    reference_cycles: 0x13c,
    needs_loads_aux: true,
    files: &[X86_FORMATS, OFFCORE, TRANSACTIONS, FRONTEND, LOADS, LOADS_AUX, SAMPLED_STORES, TOPDOWN_1, TOPDOWN_2],
    ..SUNNY_COVE
};

#[rustfmt::skip]
pub const REDWOOD_COVE: Design = Design {
    registers: kernel::RWC_REGISTERS,
    needs_loads_aux: false,
    files: &[X86_FORMATS, OFFCORE, TRANSACTIONS, FRONTEND, LOADS, SAMPLED_STORES, TOPDOWN_1, TOPDOWN_2],
    ..GOLDEN_COVE
};

pub const HYBRID_GOLDEN_COVE: Design = Design {
    caches: kernel::ADL_GLC_CACHES,
    ..GOLDEN_COVE
};

pub const HYBRID_REDWOOD_COVE: Design = Design {
    caches: kernel::ADL_GLC_CACHES,
    ..REDWOOD_COVE
};

/// The driver treats Cougar Cove the same.
#[rustfmt::skip]
pub const LION_COVE: Design = Design {
    counters: counters(10, 4),
    limits: kernel::LNC,
    precise_limits: kernel::LNC_PEBS,
    registers: kernel::LNC_REGISTERS,
    files: &[X86_FORMATS, WIDE_FORMATS, OFFCORE, TRANSACTIONS, FRONTEND, LOADS, SAMPLED_STORES, TOPDOWN_1, TOPDOWN_2],
    ..HYBRID_REDWOOD_COVE
};

/// Coyote Cove has the same counters and limits.
#[rustfmt::skip]
pub const PANTHER_COVE: Design = Design {
    counters: counters(8, 4),
    limits: kernel::PNC,
    precise_limits: kernel::PNC_PEBS,
    registers: kernel::PNC_REGISTERS,
    caches: kernel::PNC_CACHES,
    files: &[X86_FORMATS, WIDE_FORMATS, OFFMODULE, TRANSACTIONS, FRONTEND, LOADS, SAMPLED_STORES, TOPDOWN_1, TOPDOWN_2],
    ..LION_COVE
};

pub const BONNELL: Design = Design {
    limits: kernel::GEN,
    precise_limits: kernel::ATOM_PEBS,
    caches: kernel::ATOM_CACHES,
    files: &[X86_FORMATS, ANY_THREAD],
    ..CORE_2
};

pub const SILVERMONT: Design = Design {
    limits: kernel::SLM,
    precise_limits: kernel::SLM_PEBS,
    registers: kernel::SLM_REGISTERS,
    caches: kernel::SLM_CACHES,
    files: &[X86_FORMATS, ANY_THREAD, OFFCORE],
    ..CORE_2
};

pub const KNIGHTS_LANDING: Design = Design {
    registers: kernel::KNL_REGISTERS,
    ..SILVERMONT
};

pub const GOLDMONT: Design = Design {
    limits: kernel::SLM,
    precise_limits: kernel::GLM_PEBS,
    registers: kernel::GLM_REGISTERS,
    caches: kernel::GLM_CACHES,
    pebs: Pebs::Some,
    files: &[X86_FORMATS, OFFCORE, GOLDMONT_SLOT_EVENTS],
    ..ARCHITECTURAL
};

pub const GOLDMONT_PLUS: Design = Design {
    precise_limits: &[],
    caches: kernel::GLP_CACHES,
    pebs: Pebs::All,
    finest: Finest::Only(0b1, 0b1),
    ..GOLDMONT
};

pub const TREMONT: Design = Design {
    registers: kernel::TNT_REGISTERS,
    finest: Finest::Only(FIXED_0 | 0b1, 0b1),
    files: &[X86_FORMATS, OFFCORE, ATOM_TOPDOWN, TREMONT_TOPDOWN],
    ..GOLDMONT_PLUS
};

pub const GRACEMONT: Design = Design {
    counters: counters(6, 3),
    limits: kernel::GRT,
    precise_limits: kernel::GRT_PEBS,
    registers: kernel::GRT_REGISTERS,
    reference_cycles: 0x13c,
    files: &[X86_FORMATS, OFFCORE, ATOM_MEMORY, ATOM_TOPDOWN],
    ..TREMONT
};

#[rustfmt::skip]
pub const CRESTMONT: Design = Design {
    counters: counters(8, 3),
    precise_limits: kernel::CMT_PEBS,
    registers: kernel::CMT_REGISTERS,
    finest: Finest::Only(FIXED_0 | 0b11, 0b11),
    files: &[X86_FORMATS, OFFCORE, SNOOP, ATOM_MEMORY, ATOM_TOPDOWN, CRESTMONT_TOPDOWN],
    ..GRACEMONT
};

/// Beside other cores, the driver gives it Gracemont's top-down events.
pub const HYBRID_CRESTMONT: Design = Design {
    files: &[X86_FORMATS, OFFCORE, SNOOP, ATOM_MEMORY, ATOM_TOPDOWN],
    ..CRESTMONT
};

#[rustfmt::skip]
pub const SKYMONT: Design = Design {
    counters: counters(8, 3) | TOPDOWN_COUNTERS,
    limits: kernel::SKT,
    files: &[X86_FORMATS, WIDE_FORMATS, OFFCORE, SNOOP, ATOM_MEMORY, ATOM_TOPDOWN, SKYMONT_TOPDOWN],
    ..CRESTMONT
};

pub const DARKMONT: Design = Design {
    precise_limits: kernel::DKT_PEBS,
    ..SKYMONT
};

#[rustfmt::skip]
pub const ARCTIC_WOLF: Design = Design {
    limits: kernel::ARW,
    registers: kernel::ARW_REGISTERS,
    files: &[X86_FORMATS, WIDE_FORMATS, OFFMODULE, SNOOP, ATOM_MEMORY, ATOM_TOPDOWN, SKYMONT_TOPDOWN],
    ..DARKMONT
};

pub const ZEN: Design = Design {
    vendor: Vendor::Amd,
    counters: counters(6, 0),
    limits: &[],
    pebs: Pebs::Absent,
    files: &[X86_FORMATS, &[("format/event", "config:0-7,32-35")]],
    ..ARCHITECTURAL
};

/// Six counters and one for cycles. Some chips are built with more, which sysfs does not say.
pub const ARM: Design = Design {
    vendor: Vendor::Arm,
    counters: counters(6, 1),
    limits: &[Limit {
        mask: 0xffff,
        first: 0x11,
        last: 0x11,
        counters: FIXED_0 | GENERAL,
    }],
    pebs: Pebs::Absent,
    files: &[&[
        ("format/event", "config:0-15"),
        ("format/long", "config1:0"),
        ("format/rdpmc", "config1:1"),
    ]],
    ..ARCHITECTURAL
};

impl Design {
    /// What can be assumed of a CPU that is not known by name.
    pub fn assumed_for(id: &CpuId) -> Option<Self> {
        match id {
            CpuId::X86 { vendor, .. } if vendor == INTEL => Some(ARCHITECTURAL),
            CpuId::X86 { vendor, family, .. } => (vendor == AMD && *family >= 23).then_some(ZEN),
            CpuId::Arm(_) => Some(ARM),
        }
    }
}
