//! The kernel's `0-3,8` notation.

/// Far above the kernel's `NR_CPUS`; it keeps a mistyped range from filling memory.
const LIMIT: u32 = 1 << 16;

/// The CPUs of a list such as `0-3,8`, sorted and without repeats.
pub fn parse_cpu_list(text: &str) -> Option<Vec<u32>> {
    let mut cpus = std::collections::BTreeSet::new();
    for range in text.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let first: u32 = first.trim().parse().ok()?;
        let last: u32 = last.trim().parse().ok()?;
        if first > last || last >= LIMIT {
            return None;
        }
        cpus.extend(first..=last);
    }
    Some(cpus.into_iter().collect())
}
