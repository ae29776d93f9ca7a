//! One event of a JSON file in perf's pmu-events or Intel's perfmon format.

use serde_json::Value;

use super::{Details, Entry, Precision};
use crate::cpu::FIRST_FIXED;
use crate::syntax::number;

/// Each field's place in `config`, and its width.
const FIELDS: [(&str, u32, u32); 6] = [
    ("EdgeDetect", 18, 1),
    ("AnyThread", 21, 1),
    ("Invert", 23, 1),
    ("CounterMask", 24, 8),
    ("Equal", 36, 1),
    ("UMaskExt", 40, 8),
];

/// The files give fixed counters' events made-up numbers. These are the ones that Linux takes.
const FIXED_EVENTS: [(&str, u64); 6] = [
    ("inst_retired.any", 0xc0),
    ("inst_retired.any_p", 0xc0),
    ("cpu_clk_unhalted.ref", 0x300),
    ("cpu_clk_unhalted.thread", 0x3c),
    ("cpu_clk_unhalted.core", 0x3c),
    ("cpu_clk_unhalted.thread_any", 0x20_003c),
];

/// The same for Skymont's top-down counters, whose names mean real events on other cores.
const FIXED_TOPDOWN_EVENTS: [(&str, u64); 3] = [
    ("topdown_bad_speculation.all", 0x73),
    ("topdown_fe_bound.all", 0x19c),
    ("topdown_retiring.all", 0x2c2),
];

/// Linux 7.3's files leave out a unit mask whose first byte is 0. These are those of the later
/// files: Arrow Lake's 1.21, Panther Lake's 1.08 and Nova Lake's 1.04.
const LOST_UNIT_MASKS: [(&str, u64); 10] = [
    ("br_inst_retired.cond_taken_fwd", 0x100),
    ("br_inst_retired.far_branch", 0x100),
    ("br_misp_retired.all_branches_cost", 0x8000),
    ("br_misp_retired.all_branches_tpebs", 0x8000),
    ("br_misp_retired.cond_taken_fwd", 0x100),
    ("mem_load_l3_miss_retired.memside_cache", 0x100),
    ("mem_load_retired.l1_hit_l1", 0x100),
    ("mem_load_retired.l2_miss", 0x8000),
    ("mem_store_retired.memside_cache", 0x400),
    ("uops_retired.x87", 0x100),
];

const LOAD_LATENCY_REGISTER: u16 = 0x3f6;
const STORE_LATENCY_EVENTS: [&str; 2] = [
    "mem_trans_retired.store_sample",
    "mem_uops_retired.store_latency",
];

/// An event's fields, over those of the standard event that it refers to.
pub struct Fields<'a> {
    pub own: &'a Value,
    pub standard: Option<&'a Value>,
}

impl Fields<'_> {
    pub fn text(&self, key: &str) -> Option<String> {
        let value = self.own.get(key).or_else(|| self.standard?.get(key))?;
        let text = value.as_str().map_or(value.to_string(), str::to_owned);
        Some(text.trim().to_owned()).filter(|text| !["", "null"].contains(&text.as_str()))
    }

    /// Some fields list alternatives, of which the first will do.
    fn numbers(&self, key: &str) -> Result<Vec<u64>, String> {
        let text = self.text(key).unwrap_or_else(|| "0".into());
        let numbers = text.split(',').map(number).collect::<Result<_, _>>();
        numbers.map_err(|problem| format!("{key}: {problem}"))
    }

    fn number(&self, key: &str, bits: u32) -> Result<u64, String> {
        let value = self.numbers(key)?[0];
        match value.checked_shr(bits).unwrap_or(0) {
            0 => Ok(value),
            _ => Err(format!("{key}: {value:#x} has more than {bits} bits")),
        }
    }

    fn counters(&self, key: &str) -> u64 {
        let bit = |part: &str| {
            let part = part.trim().to_ascii_lowercase();
            let position = match part.strip_prefix("fixed counter") {
                Some(digits) => digits.trim().parse::<u8>().ok()? as u32 + FIRST_FIXED,
                None => part.parse().ok()?,
            };
            1_u64.checked_shl(position)
        };
        let list = self.text(key).unwrap_or_default();
        list.split(',').filter_map(bit).fold(0, |all, it| all | it)
    }

    fn config(&self, name: &str, is_arm: bool) -> Result<u64, String> {
        if is_arm {
            return self.number("EventCode", 16);
        }
        let code = self.number("EventCode", 12)?;
        let topdown = FIXED_TOPDOWN_EVENTS.iter().filter(|_| code == 0);
        if let Some((_, config)) = FIXED_EVENTS.iter().chain(topdown).find(|it| it.0 == name) {
            return Ok(*config);
        }
        let mut config = code & 0xff | code >> 8 << 32;
        // perf's files have the second byte of the unit mask here, and Intel's in `UMaskExt`.
        let unit_mask = match LOST_UNIT_MASKS.iter().find(|it| it.0 == name) {
            Some((_, lost)) if self.text("UMask").is_none() => *lost,
            _ => self.number("UMask", 16)?,
        };
        config |= (unit_mask & 0xff) << 8 | unit_mask >> 8 << 40;
        for (key, place, bits) in FIELDS {
            config |= self.number(key, bits)? << place;
        }
        Ok(config)
    }

    pub fn entry(&self, name: &str, is_arm: bool) -> Result<Entry, String> {
        let name = name.to_ascii_lowercase();
        let addresses = self.numbers("MSRIndex")?.into_iter();
        let addresses = addresses.filter_map(|address| u16::try_from(address).ok());
        let registers: Vec<_> = addresses.filter(|address| *address != 0).collect();
        let description = self.text("BriefDescription");
        let description = description.or_else(|| self.text("PublicDescription"));
        // Latency events work only with PEBS, which the files from Ice Lake on do not say.
        let is_latency =
            registers == [LOAD_LATENCY_REGISTER] || STORE_LATENCY_EVENTS.contains(&&*name);
        Ok(Entry {
            config: self.config(&name, is_arm)?,
            config1: match registers.is_empty() {
                true => 0,
                false => self.number("MSRValue", 64)?,
            },
            precision: match self.number("PEBS", 2)?.max(self.number("Precise", 1)?) {
                _ if is_latency => Precision::Required,
                0 => Precision::Unlisted,
                1 => Precision::Optional,
                _ => Precision::Required,
            },
            is_deprecated: self.number("Deprecated", 1)? == 1,
            details: Some(Box::new(Details {
                description: description.unwrap_or_default(),
                counters: self.counters("Counter"),
                precise_counters: self.counters("PEBScounters"),
                registers,
                runs_alone: self.number("TakenAlone", 1)? == 1,
            })),
            name,
        })
    }
}
