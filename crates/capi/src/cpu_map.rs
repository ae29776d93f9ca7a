//! `perf/cpumap.h`: shared, unchanging sets of CPUs. The empty set is the null pointer.

use std::ffi::{CStr, c_char, c_int};
use std::sync::Arc;

use crate::boundary::{hand_over, share, take_over};
use crate::cpu_list;

/// "Whichever CPU the thread is on".
pub const ANY_CPU: c_int = -1;

/// Ascending, and never empty.
#[derive(PartialEq)]
pub struct CpuMap(Vec<c_int>);

#[repr(C)]
struct Cpu(c_int);

impl CpuMap {
    fn of(cpus: Vec<c_int>) -> Option<Arc<Self>> {
        (!cpus.is_empty()).then(|| Arc::new(Self(cpus)))
    }

    /// Where to open events. The empty set counts as "any CPU".
    pub fn places(map: Option<&Self>) -> &[c_int] {
        map.map_or(&[ANY_CPU], |map| &map.0)
    }
}

fn members(map: Option<&CpuMap>) -> &[c_int] {
    map.map_or(&[], |map| &map.0)
}

fn online() -> Option<Vec<c_int>> {
    let listed = std::fs::read_to_string("/sys/devices/system/cpu/online").ok();
    listed.as_deref().and_then(cpu_list::from_line).or_else(|| {
        // SAFETY: the call has no preconditions.
        let count = unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) };
        Some((0..c_int::try_from(count).ok()?).collect())
    })
}

#[unsafe(no_mangle)]
extern "C" fn perf_cpu_map__new_any_cpu() -> *const CpuMap {
    hand_over(|| CpuMap::of(vec![ANY_CPU]))
}

#[unsafe(no_mangle)]
extern "C" fn perf_cpu_map__new_online_cpus() -> *const CpuMap {
    hand_over(|| CpuMap::of(online()?))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn perf_cpu_map__new(list: *const c_char) -> *const CpuMap {
    // SAFETY: C passes a string or null.
    let list = (!list.is_null()).then(|| unsafe { CStr::from_ptr(list) });
    hand_over(|| {
        CpuMap::of(match list {
            None => online()?,
            Some(list) if list.is_empty() => vec![ANY_CPU],
            Some(list) => cpu_list::from_argument(&list.to_string_lossy())?,
        })
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn perf_cpu_map__read(file: *mut libc::FILE) -> *const CpuMap {
    hand_over(|| {
        if file.is_null() {
            return None;
        }
        // SAFETY: C passes an open stream.
        let bytes = std::iter::from_fn(|| u8::try_from(unsafe { libc::fgetc(file) }).ok());
        let line = bytes
            .skip_while(u8::is_ascii_whitespace)
            .take_while(|byte| byte.is_ascii_digit() || b",- \t".contains(byte));
        CpuMap::of(cpu_list::from_line(
            &line.map(char::from).collect::<String>(),
        )?)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn perf_cpu_map__get(map: *const CpuMap) -> *const CpuMap {
    // SAFETY: C passes a live map or null.
    hand_over(|| unsafe { share(map) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn perf_cpu_map__put(map: *const CpuMap) {
    // SAFETY: C gives up this reference.
    drop(unsafe { take_over(map) });
}

#[unsafe(no_mangle)]
unsafe extern "C" fn perf_cpu_map__merge(
    map: *const CpuMap,
    other: *const CpuMap,
) -> *const CpuMap {
    // SAFETY: C gives up its reference to the first map, and keeps the second.
    let (map, other) = unsafe { (take_over(map), share(other)) };
    hand_over(|| {
        let mut cpus = [members(map.as_deref()), members(other.as_deref())].concat();
        cpus.sort_unstable();
        cpus.dedup();
        reuse_or_make(cpus, [map, other])
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn perf_cpu_map__intersect(
    map: *const CpuMap,
    other: *const CpuMap,
) -> *const CpuMap {
    // SAFETY: C passes live maps or null, and keeps both.
    let (map, other) = unsafe { (share(map), share(other)) };
    hand_over(|| {
        let mut cpus = members(map.as_deref()).to_vec();
        cpus.retain(|cpu| members(other.as_deref()).binary_search(cpu).is_ok());
        reuse_or_make(cpus, [map, other])
    })
}

/// Programs compare handles to learn whether an operation changed anything.
fn reuse_or_make(cpus: Vec<c_int>, operands: [Option<Arc<CpuMap>>; 2]) -> Option<Arc<CpuMap>> {
    let same = operands.into_iter().flatten().find(|map| map.0 == cpus);
    same.or_else(|| CpuMap::of(cpus))
}

#[unsafe(no_mangle)]
extern "C" fn perf_cpu_map__cpu(map: Option<&CpuMap>, index: c_int) -> Cpu {
    let cpu = usize::try_from(index)
        .ok()
        .and_then(|i| members(map).get(i));
    Cpu(*cpu.unwrap_or(&ANY_CPU))
}

#[unsafe(no_mangle)]
extern "C" fn perf_cpu_map__nr(map: Option<&CpuMap>) -> c_int {
    CpuMap::places(map).len() as c_int
}

#[unsafe(no_mangle)]
extern "C" fn perf_cpu_map__min(map: Option<&CpuMap>) -> Cpu {
    let real = members(map).iter().find(|&&cpu| cpu != ANY_CPU);
    Cpu(*real.unwrap_or(&ANY_CPU))
}

#[unsafe(no_mangle)]
extern "C" fn perf_cpu_map__max(map: Option<&CpuMap>) -> Cpu {
    Cpu(*members(map).last().unwrap_or(&ANY_CPU))
}

#[unsafe(no_mangle)]
extern "C" fn perf_cpu_map__has(map: Option<&CpuMap>, cpu: Cpu) -> bool {
    members(map).binary_search(&cpu.0).is_ok()
}

#[unsafe(no_mangle)]
extern "C" fn perf_cpu_map__equal(map: Option<&CpuMap>, other: Option<&CpuMap>) -> bool {
    map == other
}

#[unsafe(no_mangle)]
extern "C" fn perf_cpu_map__is_empty(map: Option<&CpuMap>) -> bool {
    map.is_none()
}

#[unsafe(no_mangle)]
extern "C" fn perf_cpu_map__has_any_cpu(map: Option<&CpuMap>) -> bool {
    members(map).starts_with(&[ANY_CPU])
}

#[unsafe(no_mangle)]
extern "C" fn perf_cpu_map__has_any_cpu_or_is_empty(map: Option<&CpuMap>) -> bool {
    CpuMap::places(map).starts_with(&[ANY_CPU])
}

#[unsafe(no_mangle)]
extern "C" fn perf_cpu_map__is_any_cpu_or_is_empty(map: Option<&CpuMap>) -> bool {
    CpuMap::places(map) == [ANY_CPU]
}
