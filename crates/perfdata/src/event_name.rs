//! perf's spelling of an event that a recording does not name.

use crate::attr::{Attr, AttrFlags};

const HARDWARE: [&str; 10] = [
    "cycles",
    "instructions",
    "cache-references",
    "cache-misses",
    "branches",
    "branch-misses",
    "bus-cycles",
    "stalled-cycles-frontend",
    "stalled-cycles-backend",
    "ref-cycles",
];
const SOFTWARE: [&str; 12] = [
    "cpu-clock",
    "task-clock",
    "page-faults",
    "context-switches",
    "cpu-migrations",
    "minor-faults",
    "major-faults",
    "alignment-faults",
    "emulation-faults",
    "dummy",
    "bpf-output",
    "cgroup-switches",
];
const CACHES: [&str; 7] = [
    "L1-dcache",
    "L1-icache",
    "LLC",
    "dTLB",
    "iTLB",
    "branch",
    "node",
];
const CACHE_OPERATIONS: [[&str; 2]; 3] = [
    ["loads", "load-misses"],
    ["stores", "store-misses"],
    ["prefetches", "prefetch-misses"],
];

pub(crate) fn name_from_attr(attr: &Attr) -> String {
    // The upper half of a hardware event's config names a hybrid CPU's PMU.
    let number = attr.config as u32 as usize;
    let known = match attr.kind {
        Attr::TYPE_HARDWARE => HARDWARE.get(number).map(ToString::to_string),
        Attr::TYPE_SOFTWARE => SOFTWARE.get(number).map(ToString::to_string),
        Attr::TYPE_HW_CACHE => cache_name(number),
        Attr::TYPE_RAW => Some(format!("raw {:#x}", attr.config)),
        Attr::TYPE_BREAKPOINT => Some(format!("mem:{:#x}", attr.config1)),
        Attr::TYPE_TRACEPOINT => return format!("tracepoint {}", attr.config),
        _ => None,
    };
    let name = known.unwrap_or_else(|| format!("type {} config {:#x}", attr.kind, attr.config));
    match modifiers(attr) {
        letters if letters.is_empty() => name,
        letters => format!("{name}:{letters}"),
    }
}

fn cache_name(config: usize) -> Option<String> {
    let operation = CACHE_OPERATIONS
        .get(config >> 8 & 0xff)?
        .get(config >> 16)?;
    Some(format!("{}-{operation}", CACHES.get(config & 0xff)?))
}

fn modifiers(attr: &Attr) -> String {
    use AttrFlags as F;
    let counted = |levels: &[(F, char)]| -> String {
        let kept = levels
            .iter()
            .filter(|(excluded, _)| !attr.flags.contains(*excluded));
        kept.map(|(_, letter)| letter).collect()
    };
    let mut letters = String::new();
    if attr
        .flags
        .intersects(F::EXCLUDE_KERNEL | F::EXCLUDE_USER | F::EXCLUDE_HV)
    {
        letters += &counted(&[
            (F::EXCLUDE_KERNEL, 'k'),
            (F::EXCLUDE_USER, 'u'),
            (F::EXCLUDE_HV, 'h'),
        ]);
    }
    letters += &"p".repeat(attr.precise_ip().into());
    // perf leaves guests out of a bare event and keeps them in a modified one, and spells
    // only what departs from that.
    if attr.flags.contains(F::EXCLUDE_HOST)
        || attr.flags.contains(F::EXCLUDE_GUEST) != letters.is_empty()
    {
        letters += &counted(&[(F::EXCLUDE_HOST, 'H'), (F::EXCLUDE_GUEST, 'G')]);
    }
    letters
}
