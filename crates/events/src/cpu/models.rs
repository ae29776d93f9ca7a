//! The CPUs that are known by name.

use std::ops::RangeInclusive;

use super::designs::*;
use super::id::{AMD, INTEL};
use super::{CpuId, Design};

#[derive(Debug)]
pub struct Model {
    /// Where the kernel has a table for it alone, usually that table's name.
    pub name: &'static str,
    ids: Ids,
    /// From the biggest kind of core to the smallest.
    pub(crate) cores: &'static [Design],
    /// The name of its table in libpfm4, or nothing.
    pub libpfm: &'static str,
}

#[derive(Debug)]
enum Ids {
    /// Models of family 6.
    Intel(&'static [u32]),
    /// One of those, and its steppings.
    Steppings(u32, RangeInclusive<u32>),
    /// Another of Intel's families, and its models.
    IntelFamily(u32, &'static [u32]),
    /// A family, and its first and last models.
    Amd(u32, &'static [(u32, u32)]),
    Arm(&'static [u32]),
}

use Ids::{Amd, Arm, Intel, IntelFamily, Steppings};

const fn model(
    name: &'static str,
    ids: Ids,
    cores: &'static [Design],
    libpfm: &'static str,
) -> Model {
    Model {
        name,
        ids,
        cores,
        libpfm,
    }
}

const fn arm(name: &'static str, parts: &'static [u32]) -> Model {
    model(name, Arm(parts), &[ARM], "")
}

#[rustfmt::skip]
pub static MODELS: &[Model] = &[
    model("merom", Intel(&[0x0f]), &[MEROM], "core"),
    model("core2", Intel(&[0x17, 0x16, 0x1d]), &[CORE_2], "core"),
    model("nehalemep", Intel(&[0x1a, 0x1e, 0x1f]), &[NEHALEM], "nhm"),
    model("nehalemex", Intel(&[0x2e]), &[NEHALEM], "nhm_ex"),
    model("westmereep-sp", Intel(&[0x25]), &[WESTMERE], "wsm"),
    model("westmereep-dp", Intel(&[0x2c]), &[WESTMERE], "wsm_dp"),
    model("westmereex", Intel(&[0x2f]), &[WESTMERE], "wsm_dp"),
    model("sandybridge", Intel(&[0x2a]), &[SANDY_BRIDGE], "snb"),
    model("jaketown", Intel(&[0x2d]), &[SANDY_BRIDGE], "snb_ep"),
    model("ivybridge", Intel(&[0x3a]), &[IVY_BRIDGE], "ivb"),
    model("ivytown", Intel(&[0x3e]), &[IVY_BRIDGE], "ivb_ep"),
    model("haswell", Intel(&[0x3c, 0x45, 0x46]), &[HASWELL], "hsw"),
    model("haswellx", Intel(&[0x3f]), &[HASWELL], "hsw_ep"),
    model("broadwell", Intel(&[0x3d, 0x47]), &[BROADWELL], "bdw"),
    model("broadwellde", Intel(&[0x56]), &[BROADWELL], "bdw"),
    model("broadwellx", Intel(&[0x4f]), &[BROADWELL], "bdw_ep"),
    model("skylake", Intel(&[0x5e, 0x4e, 0x8e, 0x9e, 0xa5, 0xa6]), &[SKYLAKE], "skl"),
    model("skylakex", Steppings(0x55, 0..=4), &[SKYLAKE], "skx"),
    model("cascadelakex", Steppings(0x55, 5..=15), &[SKYLAKE], "clx"),
    model("icelake", Intel(&[0x7e, 0x7d]), &[SUNNY_COVE], "icl"),
    model("icelakex", Intel(&[0x6a, 0x6c]), &[SUNNY_COVE], "icx"),
    model("tigerlake", Intel(&[0x8c, 0x8d]), &[SUNNY_COVE], "icl"),
    model("rocketlake", Intel(&[0xa7]), &[SUNNY_COVE], "icl"),
    model("sapphirerapids", Intel(&[0x8f]), &[GOLDEN_COVE], "spr"),
    model("emeraldrapids", Intel(&[0xcf]), &[GOLDEN_COVE], "spr"),
    model("graniterapids", Intel(&[0xad, 0xae]), &[REDWOOD_COVE], ""),
    model("diamondrapids", IntelFamily(19, &[0x01]), &[PANTHER_COVE], ""),
    model("alderlake", Intel(&[0x97, 0x9a, 0xb7, 0xba, 0xbf]), &[HYBRID_GOLDEN_COVE, GRACEMONT], ""),
    model("meteorlake", Intel(&[0xaa, 0xac, 0xb5]), &[HYBRID_REDWOOD_COVE, HYBRID_CRESTMONT], ""),
    model("lunarlake", Intel(&[0xbd]), &[LION_COVE, SKYMONT], ""),
    model("arrowlake", Intel(&[0xc6]), &[LION_COVE, SKYMONT], ""),
    model("arrowlake-h", Intel(&[0xc5]), &[LION_COVE, SKYMONT, HYBRID_CRESTMONT], ""),
    model("pantherlake", Intel(&[0xcc, 0xd5, 0xe5]), &[LION_COVE, DARKMONT], ""),
    model("novalake", IntelFamily(18, &[0x01, 0x03]), &[PANTHER_COVE, ARCTIC_WOLF], ""),
    model("bonnell", Intel(&[0x1c, 0x26, 0x27, 0x35, 0x36]), &[BONNELL], "atom"),
    model("silvermont", Intel(&[0x37, 0x4a, 0x4c, 0x4d, 0x5a]), &[SILVERMONT], "slm"),
    model("knightslanding", Intel(&[0x57, 0x85]), &[KNIGHTS_LANDING], "knl"),
    model("goldmont", Intel(&[0x5c, 0x5f]), &[GOLDMONT], "glm"),
    model("goldmontplus", Intel(&[0x7a]), &[GOLDMONT_PLUS], ""),
    model("snowridgex", Intel(&[0x86]), &[TREMONT], "tmt"),
    model("elkhartlake", Intel(&[0x96, 0x9c]), &[TREMONT], "tmt"),
    model("alderlaken", Intel(&[0xbe]), &[GRACEMONT], ""),
    model("sierraforest", Intel(&[0xaf]), &[CRESTMONT], ""),
    model("grandridge", Intel(&[0xb6]), &[CRESTMONT], ""),
    model("clearwaterforest", Intel(&[0xdd]), &[DARKMONT], ""),
    model("amdzen1", Amd(23, &[(0, 0x2f)]), &[ZEN], "amd64_fam17h_zen1"),
    model("amdzen2", Amd(23, &[(0x30, 0xff)]), &[ZEN], "amd64_fam17h_zen2"),
    model("amdzen3", Amd(25, &[(0, 0xf), (0x20, 0x2f), (0x40, 0x5f)]), &[ZEN], "amd64_fam19h_zen3"),
    model("amdzen4", Amd(25, &[(0x10, 0x1f), (0x30, 0x3f), (0x60, 0xff)]), &[ZEN], "amd64_fam19h_zen4"),
    model("amdzen5", Amd(26, &[(0, 0x2f), (0x40, 0x4f), (0x60, 0x7f)]), &[ZEN], ""),
    model("amdzen6", Amd(26, &[(0x50, 0x5f), (0x30, 0x3f), (0x80, 0xff)]), &[ZEN], ""),
    arm("cortex-a34", &[0x410f_d020]),
    arm("cortex-a35", &[0x410f_d040]),
    arm("cortex-a53", &[0x410f_d030, 0x420f_1000]),
    arm("cortex-a55", &[0x410f_d050]),
    arm("cortex-a57", &[0x410f_d070]),
    arm("cortex-a65", &[0x410f_d060]),
    arm("cortex-a72", &[0x410f_d080]),
    arm("cortex-a73", &[0x410f_d090]),
    arm("cortex-a75", &[0x410f_d0a0]),
    arm("cortex-a76", &[0x410f_d0b0]),
    arm("cortex-a77", &[0x410f_d0d0]),
    arm("cortex-a78", &[0x410f_d410, 0x410f_d4b0]),
    arm("cortex-a510", &[0x410f_d460]),
    arm("cortex-a710", &[0x410f_d470]),
    arm("cortex-x1", &[0x410f_d440, 0x410f_d4c0]),
    arm("cortex-x2", &[0x410f_d480]),
    arm("neoverse-e1", &[0x410f_d4a0]),
    arm("neoverse-n1", &[0x410f_d0c0]),
    arm("neoverse-n2", &[0x410f_d490]),
    arm("neoverse-n3", &[0x410f_d8e0]),
    arm("neoverse-v1", &[0x410f_d400]),
    arm("neoverse-v2", &[0x410f_d4f0]),
    arm("neoverse-v3", &[0x410f_d830]),
    arm("emag", &[0x500f_0000]),
    arm("ampereone", &[0xc00f_ac30]),
    arm("ampereonex", &[0xc00f_ac40]),
    arm("thunderx2", &[0x430f_0af0, 0x420f_5160]),
    arm("a64fx", &[0x460f_0010]),
    arm("monaka", &[0x460f_0030]),
    arm("hip08", &[0x480f_d010]),
    arm("t410", &[0x4e0f_0100]),
];

const OTHER_NAMES: [(&str, &str); 24] = [
    ("penryn", "core2"),
    ("nehalem", "nehalemep"),
    ("westmere", "westmereep-sp"),
    ("kabylake", "skylake"),
    ("coffeelake", "skylake"),
    ("cometlake", "skylake"),
    ("cascadelake", "cascadelakex"),
    ("raptorlake", "alderlake"),
    ("wildcatlake", "pantherlake"),
    ("tremont", "snowridgex"),
    ("zen", "amdzen1"),
    ("tgl", "tigerlake"),
    ("adl", "alderlake"),
    ("rpl", "alderlake"),
    ("mtl", "meteorlake"),
    ("lnl", "lunarlake"),
    ("arl", "arrowlake"),
    ("ptl", "pantherlake"),
    ("nvl", "novalake"),
    ("emr", "emeraldrapids"),
    ("gnr", "graniterapids"),
    ("dmr", "diamondrapids"),
    ("srf", "sierraforest"),
    ("cwf", "clearwaterforest"),
];

impl Model {
    /// `Ice Lake`, `icelake`, `zen4` and libpfm's `icl` are all names.
    pub fn named(typed: &str) -> Option<&'static Self> {
        let bare = |name: &str| {
            let letters: String = name.chars().filter(char::is_ascii_alphanumeric).collect();
            let letters = letters.to_ascii_lowercase();
            let mut rest = ["intel", "amd", "arm"].iter();
            let rest = rest.find_map(|vendor| letters.strip_prefix(vendor));
            rest.unwrap_or(&letters).to_owned()
        };
        let typed = Some(bare(typed)).filter(|it| !it.is_empty())?;
        let other = OTHER_NAMES.iter().find(|(name, _)| *name == typed);
        let typed = other.map_or(typed, |(_, name)| bare(name));
        let by_name = MODELS.iter().find(|model| bare(model.name) == typed);
        // Merom's table is Core 2's, but its PEBS is not.
        by_name.or_else(|| MODELS[1..].iter().find(|it| bare(it.libpfm) == typed))
    }

    pub fn of(id: &CpuId) -> Option<&'static Self> {
        MODELS.iter().find(|model| model.ids.contains(id))
    }

    /// Its IDs, the most usual first. Steppings appear only where they tell models apart.
    pub fn ids(&self) -> Box<dyn Iterator<Item = CpuId> + '_> {
        let x86 = |vendor: &str, family, model, stepping| CpuId::X86 {
            vendor: vendor.to_owned(),
            family,
            model,
            stepping,
        };
        match &self.ids {
            Intel(models) => Box::new(models.iter().map(move |it| x86(INTEL, 6, *it, 0))),
            Steppings(model, all) => Box::new(all.clone().map(move |it| x86(INTEL, 6, *model, it))),
            IntelFamily(family, models) => {
                Box::new(models.iter().map(move |it| x86(INTEL, *family, *it, 0)))
            }
            Amd(family, ranges) => {
                let models = ranges.iter().flat_map(|(first, last)| *first..=*last);
                Box::new(models.map(move |model| x86(AMD, *family, model, 0)))
            }
            Arm(parts) => Box::new(parts.iter().copied().map(CpuId::Arm)),
        }
    }

    /// The names that sysfs gives the PMUs of its cores, in the order of `cores`.
    pub fn pmus(&self) -> &'static [&'static str] {
        match (&self.ids, self.cores) {
            (Arm(_), _) => &["armv8_pmuv3_0"],
            (_, [_]) => &["cpu"],
            (_, cores) => &["cpu_core", "cpu_atom", "cpu_lowpower"][..cores.len()],
        }
    }
}

impl Ids {
    fn contains(&self, id: &CpuId) -> bool {
        let (vendor, family, model, stepping) = match id {
            CpuId::Arm(midr) => {
                return matches!(self, Arm(parts) if parts.contains(&CpuId::arm_part(*midr)));
            }
            CpuId::X86 {
                vendor,
                family,
                model,
                stepping,
            } => (vendor.as_str(), *family, model, stepping),
        };
        match (self, vendor, family) {
            (Intel(models), INTEL, 6) => models.contains(model),
            (Steppings(own, steppings), INTEL, 6) => own == model && steppings.contains(stepping),
            (IntelFamily(own, models), INTEL, _) => *own == family && models.contains(model),
            (Amd(own, ranges), AMD, _) => {
                *own == family && ranges.iter().any(|it| (it.0..=it.1).contains(model))
            }
            _ => false,
        }
    }
}
