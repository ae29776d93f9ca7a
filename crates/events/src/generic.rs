//! The names that need no PMU description: hardware, software, cache, raw, tool and resctrl events.

use crate::{CacheEvent, Encoding, Source, Tool};

/// Spellings, indexed by `config`.
type Table = &'static [&'static [&'static str]];

const HARDWARE: Table = &[
    &["cycles", "cpu-cycles"],
    &["instructions"],
    &["cache-references"],
    &["cache-misses"],
    &["branches", "branch-instructions"],
    &["branch-misses"],
    &["bus-cycles"],
    &["stalled-cycles-frontend", "idle-cycles-frontend"],
    &["stalled-cycles-backend", "idle-cycles-backend"],
    &["ref-cycles"],
];

const SOFTWARE: Table = &[
    &["cpu-clock"],
    &["task-clock"],
    &["page-faults", "faults"],
    &["context-switches", "cs"],
    &["cpu-migrations", "migrations"],
    &["minor-faults"],
    &["major-faults"],
    &["alignment-faults"],
    &["emulation-faults"],
    &["dummy"],
    &["bpf-output"],
    &["cgroup-switches"],
];

const CACHES: Table = &[
    &["L1-dcache", "l1-d", "l1d", "L1-data"],
    &["L1-icache", "l1-i", "l1i", "L1-instruction"],
    &["LLC", "L2"],
    &["dTLB", "d-tlb", "Data-TLB"],
    &["iTLB", "i-tlb", "Instruction-TLB"],
    &["branch", "bpu", "btb", "bpc"],
    &["node"],
];

/// The first spelling precedes `-misses`; the second stands alone.
const OPERATIONS: Table = &[
    &["load", "loads", "read"],
    &["store", "stores", "write"],
    &[
        "prefetch",
        "prefetches",
        "speculative-read",
        "speculative-load",
    ],
];

const RESULTS: Table = &[&["refs", "Reference", "ops", "access"], &["misses", "miss"]];

/// Each generic event, and the common events of Arm's architecture that stand for it, best first.
const ARM_NAMES: [(&str, &[&str]); 21] = [
    ("cycles", &["cpu_cycles"]),
    ("instructions", &["inst_retired"]),
    ("cache-references", &["l1d_cache"]),
    ("cache-misses", &["l1d_cache_refill"]),
    ("branches", &["br_retired", "pc_write_retired"]),
    ("branch-misses", &["br_mis_pred"]),
    ("bus-cycles", &["bus_cycles"]),
    ("stalled-cycles-frontend", &["stall_frontend"]),
    ("stalled-cycles-backend", &["stall_backend"]),
    ("L1-dcache-loads", &["l1d_cache"]),
    ("L1-dcache-load-misses", &["l1d_cache_refill"]),
    ("L1-icache-loads", &["l1i_cache"]),
    ("L1-icache-load-misses", &["l1i_cache_refill"]),
    ("LLC-loads", &["ll_cache_rd"]),
    ("LLC-load-misses", &["ll_cache_miss_rd"]),
    ("dTLB-loads", &["l1d_tlb"]),
    ("dTLB-load-misses", &["l1d_tlb_refill"]),
    ("iTLB-loads", &["l1i_tlb"]),
    ("iTLB-load-misses", &["l1i_tlb_refill"]),
    ("branch-loads", &["br_pred"]),
    ("branch-load-misses", &["br_mis_pred"]),
];

/// The aliases that an Arm PMU may have for a generic event, best first.
pub fn arm_names<'a>(generic: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    let row = ARM_NAMES.iter().find(|(name, _)| *name == generic);
    row.map_or(&[][..], |row| row.1).iter().copied()
}

const TOOLS: [(&str, Tool); 3] = [
    ("duration_time", Tool::DurationTime),
    ("user_time", Tool::UserTime),
    ("system_time", Tool::SystemTime),
];

pub fn lookup(name: &str) -> Option<Source> {
    if let Some((_, tool)) = TOOLS.iter().find(|tool| tool.0.eq_ignore_ascii_case(name)) {
        return Some(Source::Tool(*tool));
    }
    if let Some(event) = CacheEvent::named(name) {
        return Some(Source::Resctrl(event, None));
    }
    let whole = |kind, table: Table| {
        let named = |row: &&[&str]| row.iter().any(|it| it.eq_ignore_ascii_case(name));
        Some(Encoding::new(kind, table.iter().position(named)? as u64))
    };
    whole(Encoding::HARDWARE, HARDWARE)
        .or_else(|| whole(Encoding::SOFTWARE, SOFTWARE))
        .or_else(|| cache(name))
        .or_else(|| Some(Encoding::new(Encoding::RAW, raw(name)?)))
        .map(Source::Kernel)
}

/// The value of `r1a8` or `r0x1a8`.
pub fn raw(name: &str) -> Option<u64> {
    let lower = name.to_ascii_lowercase();
    let digits = lower.strip_prefix("r0x").or(lower.strip_prefix('r'))?;
    let value = u64::from_str_radix(digits, 16).ok();
    value.filter(|_| !digits.starts_with('+'))
}

/// `CACHE[-OPERATION][-RESULT]`, the last two in either order.
fn cache(name: &str) -> Option<Encoding> {
    let name = format!("-{name}");
    let (cache, mut rest) = next_part(&name, CACHES)?;
    let (mut operation, mut result) = (None, None);
    while !rest.is_empty() {
        let (slot, part) = match next_part(rest, OPERATIONS) {
            Some(part) => (&mut operation, part),
            None => (&mut result, next_part(rest, RESULTS)?),
        };
        if slot.replace(part.0).is_some() {
            return None;
        }
        rest = part.1;
    }
    cache_encoding(cache, operation.unwrap_or(0), result.unwrap_or(0))
}

fn cache_encoding(cache: usize, operation: usize, result: usize) -> Option<Encoding> {
    let possible = match CACHES[cache][0] {
        "L1-icache" => OPERATIONS[operation][0] != "store",
        "iTLB" | "branch" => OPERATIONS[operation][0] == "load",
        _ => true,
    };
    let config = cache | operation << 8 | result << 16;
    possible.then_some(Encoding::new(Encoding::CACHE, config as u64))
}

/// The row of the spelling that follows a leading dash, and the text after it.
fn next_part(text: &str, table: Table) -> Option<(usize, &str)> {
    let text = text.strip_prefix('-')?;
    table.iter().enumerate().find_map(|(index, row)| {
        row.iter().find_map(|spelling| {
            let (head, rest) = text.split_at_checked(spelling.len())?;
            let ends = rest.is_empty() || rest.starts_with('-');
            (ends && head.eq_ignore_ascii_case(spelling)).then_some((index, rest))
        })
    })
}

pub fn is_clock(encoding: Encoding) -> bool {
    encoding.kind == Encoding::SOFTWARE && encoding.config[0] <= 1
}

pub fn name_of(encoding: Encoding) -> Option<String> {
    // The upper half selects a core type.
    let config = encoding.config[0] as u32 as usize;
    match encoding.kind {
        Encoding::HARDWARE => Some(HARDWARE.get(config)?[0].to_owned()),
        Encoding::SOFTWARE => Some(SOFTWARE.get(config)?[0].to_owned()),
        Encoding::CACHE => {
            let cache = CACHES.get(config & 0xff)?[0];
            let operation = OPERATIONS.get(config >> 8 & 0xff)?;
            Some(match config >> 16 {
                0 => format!("{cache}-{}", operation[1]),
                _ => format!("{cache}-{}-misses", operation[0]),
            })
        }
        _ => None,
    }
}

/// Each event's name, and its other spelling if it has one.
pub fn spellings() -> impl Iterator<Item = (String, Option<&'static str>)> {
    let simple = HARDWARE.iter().chain(SOFTWARE);
    let simple = simple.map(|row| (row[0], row.get(1).copied()));
    let caches = (0..CACHES.len()).flat_map(|cache| {
        (0..OPERATIONS.len()).flat_map(move |operation| {
            (0..RESULTS.len())
                .filter_map(move |result| name_of(cache_encoding(cache, operation, result)?))
        })
    });
    let simple = simple.chain(TOOLS.map(|tool| (tool.0, None)));
    let simple = simple.chain(CacheEvent::ALL.iter().map(|event| (event.name(), None)));
    let simple = simple.map(|(name, other)| (name.to_owned(), other));
    simple.chain(caches.map(|name| (name, None)))
}

/// Every name worth suggesting.
pub fn names() -> impl Iterator<Item = String> {
    spellings().flat_map(|(name, other)| [name].into_iter().chain(other.map(str::to_owned)))
}
