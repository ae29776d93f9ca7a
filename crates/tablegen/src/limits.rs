//! Reads the numbers in the lists that Linux's Intel driver schedules events by.

use std::fmt::Write;
use std::path::Path;

use anyhow::{Context, Result, bail};
use regex_lite::Regex;

const EVENT: u64 = 0xff;
const EVENT_AND_MASK: u64 = 0xffff;
/// Edge, invert, the counter mask, and the two bits for transactions.
const FILTERS: u64 = 0x3_ff84_0000;
/// Those, any-thread and pin control.
const ALL_FLAGS: u64 = FILTERS | 0x28_0000;
const GENERAL: u64 = 0xffff_ffff;

/// Lists for CPUs before Core 2, or that differ from another only in bits that do not matter here.
const UNUSED: [&str; 3] = ["CORE", "V1", "SNB_REGISTERS"];

/// Rust constants for the lists in the driver's folder.
pub fn source(driver: &Path) -> Result<String> {
    let read = |name| std::fs::read_to_string(driver.join(name)).context(name);
    let text = read("core.c")? + &read("ds.c")?;
    let text = Regex::new(r"(?s)/\*.*?\*/")?.replace_all(&text, "");
    let list = Regex::new(
        r"(?s)(?:intel_)?(\w+?)_(event_constraints|extra_regs|hw_cache_event_ids)\s*\[[^=;{}()]*=\s*\{(.*?)\n\};",
    )?;
    let call = Regex::new(r"(\w+)\(([^)]*)\)")?;
    let mut source = String::from("\nuse super::{Limit, Register};\n");
    for found in list.captures_iter(&text) {
        let (prefix, body) = (found[1].to_uppercase(), &found[3]);
        let calls = call.captures_iter(body).map(|call| {
            let arguments = call[2].split(',').map(|it| it.trim().to_owned());
            (call[1].to_owned(), arguments.collect::<Vec<_>>())
        });
        let (name, kind, rows): (_, _, Result<Vec<_>>) = match &found[2] {
            _ if prefix.ends_with("_HW_CACHE") => continue,
            "event_constraints" => {
                let rows = calls.filter(|(name, _)| !name.starts_with("METRIC"));
                (
                    prefix,
                    "Limit",
                    rows.map(|it| limit(&it.0, &it.1)).collect(),
                )
            }
            "extra_regs" => {
                let rows = calls.map(|(_, arguments)| register(&arguments));
                (prefix + "_REGISTERS", "Register", rows.collect())
            }
            _ => (prefix + "_CACHES", "(u32, u32)", caches(body)),
        };
        if !UNUSED.contains(&name.as_str()) {
            let rows = rows.context(name.clone())?.join(",\n    ");
            writeln!(
                source,
                "\npub const {name}: &[{kind}] = &[\n    {rows},\n];"
            )?;
        }
    }
    Ok(source)
}

fn number(text: &str) -> Result<u64> {
    let digits = text.trim_end_matches(['u', 'l', 'U', 'L']);
    let value = match digits.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16),
        None => digits.parse(),
    };
    value.with_context(|| format!("{text:?} is no number"))
}

/// The macro's name says which bits of the event it compares.
fn limit(name: &str, arguments: &[String]) -> Result<String> {
    let numbers: Result<Vec<_>> = arguments.iter().map(|it| number(it)).collect();
    let (first, last, mut counters) = match numbers?[..] {
        [code, counters] => (code, code, counters),
        [first, last, counters] => (first, last, counters),
        _ => bail!("{name} has other arguments than expected"),
    };
    let kind = name.trim_start_matches("INTEL_");
    let mask = match kind.split("_CONSTRAINT").next().unwrap_or_default() {
        "EVENT" | "EXCLEVT" => EVENT,
        "UEVENT" => EVENT_AND_MASK,
        "UBIT_EVENT" => EVENT | first,
        "ALL_EVENT" => ALL_FLAGS,
        "FLAGS_EVENT" => EVENT | ALL_FLAGS,
        "FLAGS_UEVENT" | "PLD" | "PSD" | "PST" | "HYBRID_LDLAT" | "HYBRID_STLAT" => {
            EVENT_AND_MASK | ALL_FLAGS
        }
        "FIXED_EVENT" => {
            // Event number 0 is made up, so no general counter knows it.
            counters = 1 << (32 + counters) | if first & EVENT == 0 { 0 } else { GENERAL };
            EVENT_AND_MASK | FILTERS
        }
        _ => bail!("{name} is a new kind of constraint"),
    };
    Ok(format!(
        "Limit {{ mask: {mask:#x}, first: {first:#x}, last: {last:#x}, counters: {counters:#x} }}"
    ))
}

fn register(arguments: &[String]) -> Result<String> {
    let (event, name, valid) = match arguments {
        [event] => (event, "MSR_PEBS_LD_LAT_THRESHOLD", 0xffff),
        [event, name, valid, _] => (event, name.as_str(), number(valid)?),
        _ => bail!("a register has other arguments than expected"),
    };
    let address = match name {
        "MSR_OFFCORE_RSP_0" => 0x1a6,
        "MSR_OFFCORE_RSP_1" => 0x1a7,
        "MSR_OMR_0" => 0x3e0,
        "MSR_OMR_1" => 0x3e1,
        "MSR_OMR_2" => 0x3e2,
        "MSR_OMR_3" => 0x3e3,
        "MSR_PEBS_LD_LAT_THRESHOLD" => 0x3f6,
        "MSR_PEBS_FRONTEND" => 0x3f7,
        "MSR_SNOOP_RSP_0" => 0x1328,
        "MSR_SNOOP_RSP_1" => 0x1329,
        _ => bail!("{name} is a new register"),
    };
    let event = number(event)?;
    Ok(format!(
        "Register {{ event: {event:#x}, address: {address:#x}, valid: {valid:#x} }}"
    ))
}

/// Each generic cache event's `config`, with the event that counts it.
fn caches(body: &str) -> Result<Vec<String>> {
    const PARTS: [&[&str]; 3] = [
        &["L1D", "L1I", "LL", "DTLB", "ITLB", "BPU", "NODE"],
        &["OP_READ", "OP_WRITE", "OP_PREFETCH"],
        &["RESULT_ACCESS", "RESULT_MISS"],
    ];
    let (mut config, mut rows) = ([0; 4], Vec::new());
    for found in Regex::new(r"C\(\s*(\w+)\s*\)\s*\]\s*=\s*(0x\w+)?")?.captures_iter(body) {
        for (byte, names) in config.iter_mut().zip(PARTS) {
            let position = names.iter().position(|name| *name == &found[1]);
            *byte = position.map_or(*byte, |position| position as u8);
        }
        let event = found.get(2).map_or(Ok(0), |it| number(it.as_str()))?;
        if event != 0 {
            rows.push(format!("({:#x}, {event:#x})", u32::from_le_bytes(config)));
        }
    }
    Ok(rows)
}
