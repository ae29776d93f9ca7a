//! Which CPU this is, in perf's notation.

use std::fmt;
use std::path::Path;

use super::{MODELS, Model};
use crate::{Problem, suggest};

pub(super) const INTEL: &str = "GenuineIntel";
pub(super) const AMD: &str = "AuthenticAMD";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CpuId {
    X86 {
        vendor: String,
        family: u32,
        model: u32,
        stepping: u32,
    },
    /// The value of `MIDR_EL1`.
    Arm(u32),
}

impl CpuId {
    /// `GenuineIntel-6-55-4`, the `GenuineIntel,6,85,4` of a recording, `0x410fd0c0`, or a name.
    pub fn parse(text: &str) -> Result<Self, Problem> {
        let text = text.trim();
        let named = || Model::named(text).and_then(|model| model.ids().next());
        let id = named().or_else(|| Self::from_numbers(text));
        id.ok_or_else(|| {
            let names = MODELS.iter().map(|model| model.name.to_owned());
            let otherwise = "give a name such as skylake, or an ID such as \
                             GenuineIntel-6-55-4 or 0x410fd0c0";
            suggest::unknown(format!("CPU {text:?}"), text, names, otherwise)
        })
    }

    pub(crate) fn from_numbers(text: &str) -> Option<Self> {
        if let Some(digits) = text.to_ascii_lowercase().strip_prefix("0x") {
            return u32::from_str_radix(digits, 16).ok().map(Self::Arm);
        }
        let radix = if text.contains(',') { 10 } else { 16 };
        let parts: Vec<_> = text.split(['-', ',']).map(str::trim).collect();
        let (vendor, family, model, stepping) = match parts[..] {
            [vendor, family, model] => (vendor, family, model, "0"),
            [vendor, family, model, stepping] => (vendor, family, model, stepping),
            _ => return None,
        };
        let mut usual = [INTEL, AMD].into_iter();
        let usual = usual.find(|name| name.eq_ignore_ascii_case(vendor));
        Some(Self::X86 {
            vendor: usual.unwrap_or(vendor).to_owned(),
            family: family.parse().ok()?,
            model: u32::from_str_radix(model, radix).ok()?,
            stepping: u32::from_str_radix(stepping, radix).ok()?,
        })
    }

    /// That of CPU number `cpu`. Arm's cores may differ within one machine.
    pub(crate) fn detect(sysfs: &Path, cpu: u32) -> Option<Self> {
        native::id().or_else(|| {
            let file = format!("devices/system/cpu/cpu{cpu}/regs/identification/midr_el1");
            Self::from_numbers(std::fs::read_to_string(sysfs.join(file)).ok()?.trim())
        })
    }

    /// How many general and fixed counters this Intel machine says that it has. Turning SMT off
    /// doubles the first on some models, and a hypervisor may lower both.
    pub(crate) fn detect_counters() -> Option<(u32, u32)> {
        native::counters().filter(|(general, _)| (1..32).contains(general))
    }

    /// The same without the revision, which event tables ignore.
    pub(crate) fn arm_part(midr: u32) -> u32 {
        midr & !0x00f0_000f
    }
}

impl fmt::Display for CpuId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::X86 {
                vendor,
                family,
                model,
                stepping,
            } => write!(f, "{vendor}-{family}-{model:X}-{stepping:X}"),
            Self::Arm(midr) => write!(f, "{midr:#018x}"),
        }
    }
}

#[cfg(target_arch = "x86_64")]
mod native {
    use std::arch::x86_64::__cpuid;

    pub fn id() -> Option<super::CpuId> {
        let name = __cpuid(0);
        let name = [name.ebx, name.edx, name.ecx].map(u32::to_le_bytes);
        let version = __cpuid(1).eax;
        let field = |first: u32, bits: u32| version >> first & ((1 << bits) - 1);
        let family = field(8, 4);
        Some(super::CpuId::X86 {
            vendor: String::from_utf8_lossy(name.as_flattened()).into_owned(),
            family: family + if family == 0xf { field(20, 8) } else { 0 },
            model: field(4, 4) + if family >= 6 { field(16, 4) << 4 } else { 0 },
            stepping: field(0, 4),
        })
    }

    pub fn counters() -> Option<(u32, u32)> {
        let leaf = __cpuid(0xa);
        Some((leaf.eax >> 8 & 0xff, leaf.edx & 0xf))
    }
}

#[cfg(not(target_arch = "x86_64"))]
mod native {
    pub fn id() -> Option<super::CpuId> {
        None
    }

    pub fn counters() -> Option<(u32, u32)> {
        None
    }
}
