//! Reading a counter without a system call, through its control page.

use std::ffi::c_void;
use std::ptr::NonNull;
use std::sync::atomic::{Ordering, compiler_fence, fence};

use corescope_perfdata::auxtrace::Clock;

use crate::count::Reading;

/// The start of `perf_event_mmap_page`.
#[repr(C)]
#[derive(Default)]
struct Page {
    _versions: [u32; 2],
    lock: u32,
    index: u32,
    offset: i64,
    time_enabled: u64,
    time_running: u64,
    capabilities: u64,
    pmc_width: u16,
    time_shift: u16,
    time_mult: u32,
    time_offset: u64,
    time_zero: u64,
    _size: u64,
    time_cycles: u64,
    time_mask: u64,
}

const CAN_READ_COUNTER: u64 = 1 << 2;
const CAN_READ_TIME: u64 = 1 << 3;
const HAS_TIME_ZERO: u64 = 1 << 4;
const HAS_SHORT_TIME: u64 = 1 << 5;
/// Intel's top-down register holds packed fractions, which only the kernel turns into counts.
const PACKED_METRICS: u32 = 1 << 29;

/// The instructions that read the hardware.
trait Cpu {
    fn counter(&self, number: u32) -> Option<u64>;
    fn clock(&self) -> u64;
}

/// The event's count, or `None` if that takes a `read`.
///
/// A counter that has never lost its place keeps the two times that the page last stated: they
/// are equal, which is all that its count depends on.
///
/// # Safety
///
/// `page` must be the mapped control page of an event that counts the calling thread.
#[inline(always)]
pub unsafe fn read_user_page(page: NonNull<c_void>) -> Option<Reading> {
    // SAFETY: as the caller promises.
    unsafe { read(page.cast().as_ptr(), &Native, true) }
}

/// The same in fewer instructions, for a counter that has never lost its place.
///
/// # Safety
///
/// As for [`read_user_page`].
#[inline(always)]
pub unsafe fn read_unshared(page: NonNull<c_void>) -> Option<Reading> {
    // SAFETY: as the caller promises.
    unsafe { read(page.cast().as_ptr(), &Native, false) }
}

/// # Safety
///
/// `page` must be readable, and `cpu` able to read whatever it allows.
#[inline(always)]
unsafe fn read(page: *const Page, cpu: &impl Cpu, may_be_shared: bool) -> Option<Reading> {
    macro_rules! field {
        ($name:ident) => {
            // SAFETY: the page is readable. The kernel changes it while this thread is interrupted.
            unsafe { (&raw const (*page).$name).read_volatile() }
        };
    }
    loop {
        let lock = field!(lock);
        compiler_fence(Ordering::SeqCst);
        let (index, capabilities) = (field!(index), field!(capabilities));
        if index == 0 || capabilities & CAN_READ_COUNTER == 0 {
            return None;
        }
        let (mut time_enabled, mut time_running) = (field!(time_enabled), field!(time_running));
        if time_enabled != time_running || time_running == 0 {
            if !may_be_shared || capabilities & CAN_READ_TIME == 0 {
                return None;
            }
            let mut cycles = cpu.clock();
            if capabilities & HAS_SHORT_TIME != 0 {
                let base = field!(time_cycles);
                cycles = base.wrapping_add(cycles.wrapping_sub(base) & field!(time_mask));
            }
            let nanoseconds =
                (u128::from(cycles) * u128::from(field!(time_mult))) >> (field!(time_shift) & 63);
            let since = field!(time_offset).wrapping_add(nanoseconds as u64);
            (time_enabled, time_running) = (
                time_enabled.wrapping_add(since),
                time_running.wrapping_add(since),
            );
        }
        let number = index - 1;
        if cfg!(not(target_arch = "aarch64")) && number & PACKED_METRICS != 0 {
            return None;
        }
        let unused_bits = 64_u32.wrapping_sub(field!(pmc_width).into());
        let counted = (cpu.counter(number)? as i64)
            .wrapping_shl(unused_bits)
            .wrapping_shr(unused_bits);
        let value = field!(offset).wrapping_add(counted) as u64;
        compiler_fence(Ordering::SeqCst);
        if field!(lock) == lock {
            return Some(Reading {
                value,
                time_enabled,
                time_running,
            });
        }
    }
}

/// How readings of the hardware's clock become the times of records, if the kernel says.
///
/// # Safety
///
/// `page` must be a mapped control page.
pub(crate) unsafe fn read_clock(page: NonNull<c_void>) -> Option<Clock> {
    // SAFETY: as the caller promises. The kernel may change the page at any time.
    let copy = || unsafe { page.cast::<Page>().read_volatile() };
    let steady = || {
        let before = copy().lock;
        fence(Ordering::Acquire);
        let page = copy();
        fence(Ordering::Acquire);
        (before % 2 == 0 && copy().lock == before).then_some(page)
    };
    let page = (0..10_000).find_map(|_| steady())?;
    let mut clock = Clock::default();
    (clock.shift, clock.mult, clock.zero) = (page.time_shift, page.time_mult, page.time_zero);
    clock.short =
        (page.capabilities & HAS_SHORT_TIME != 0).then_some((page.time_cycles, page.time_mask));
    (page.capabilities & HAS_TIME_ZERO != 0).then_some(clock)
}

/// The TSC, or Arm's virtual counter.
pub fn read_hardware_clock() -> u64 {
    Native.clock()
}

struct Native;

#[cfg(target_arch = "x86_64")]
impl Cpu for Native {
    #[inline(always)]
    fn counter(&self, number: u32) -> Option<u64> {
        let (low, high): (u32, u32);
        // SAFETY: the page has just said that this thread may read this counter.
        unsafe {
            std::arch::asm!("rdpmc", in("ecx") number, out("eax") low, out("edx") high, options(nostack, preserves_flags))
        };
        Some(u64::from(high) << 32 | u64::from(low))
    }

    #[inline(always)]
    fn clock(&self) -> u64 {
        // SAFETY: it touches no memory.
        unsafe { std::arch::x86_64::_rdtsc() }
    }
}

#[cfg(target_arch = "aarch64")]
impl Cpu for Native {
    #[inline(always)]
    fn counter(&self, number: u32) -> Option<u64> {
        // A register's name is part of the instruction.
        macro_rules! read {
            ($($number:literal)* ; $($other:literal => $name:literal),*) => {
                match number {
                    $($number => read!(concat!("pmevcntr", $number, "_el0")),)*
                    $($other => read!($name),)*
                    _ => return None,
                }
            };
            ($name:expr) => {{
                let value: u64;
                // SAFETY: the page has just said that this thread may read this counter.
                unsafe { std::arch::asm!(concat!("mrs {}, ", $name), out(reg) value, options(nostack, preserves_flags)) };
                value
            }};
        }
        Some(
            read!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30; 31 => "pmccntr_el0"),
        )
    }

    #[inline(always)]
    fn clock(&self) -> u64 {
        let value: u64;
        // SAFETY: the page has just said that this thread may read the clock.
        unsafe {
            std::arch::asm!("mrs {}, cntvct_el0", out(reg) value, options(nostack, preserves_flags))
        };
        value
    }
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
impl Cpu for Native {
    fn counter(&self, _: u32) -> Option<u64> {
        None
    }

    /// No counter can be read here, and no trace is stamped with it.
    fn clock(&self) -> u64 {
        0
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    /// A 48-bit counter at -5. The kernel may interrupt the first read of it.
    struct Simulated {
        interrupts: Cell<Option<*mut Page>>,
    }

    impl Cpu for Simulated {
        fn counter(&self, number: u32) -> Option<u64> {
            assert_eq!(number, 2);
            if let Some(page) = self.interrupts.take() {
                // SAFETY: the test owns the page.
                unsafe { ((*page).lock, (*page).offset) = (2, 2005) };
            }
            Some((1 << 48) - 5)
        }

        fn clock(&self) -> u64 {
            0xff00_0010
        }
    }

    fn reading(change: impl FnOnce(&mut Page), is_interrupted: bool) -> Option<(u64, u64, u64)> {
        let mut page = Page {
            index: 3,
            offset: 1005,
            time_enabled: 50,
            time_running: 50,
            pmc_width: 48,
            ..Page::default()
        };
        page.capabilities = CAN_READ_COUNTER;
        change(&mut page);
        let page = &raw mut page;
        // SAFETY: the page is a local, and the CPU is simulated.
        let reading = unsafe {
            read(
                page,
                &Simulated {
                    interrupts: Cell::new(is_interrupted.then_some(page)),
                },
                true,
            )
        };
        reading.map(|it| (it.value, it.time_enabled, it.time_running))
    }

    #[test]
    fn the_counter_is_sign_extended_and_read_again_after_an_update() {
        assert_eq!(reading(|_| {}, false), Some((1000, 50, 50)));
        assert_eq!(reading(|_| {}, true), Some((2000, 50, 50)));
    }

    #[test]
    fn a_shared_counters_times_are_brought_up_to_date() {
        let shared = |page: &mut Page| {
            (page.time_enabled, page.time_mult, page.time_shift) = (100, 3, 1);
            (page.time_cycles, page.time_mask, page.time_offset) =
                (0x100, 0xff, 0_u64.wrapping_sub(0x180));
            page.capabilities |= CAN_READ_TIME | HAS_SHORT_TIME;
        };
        assert_eq!(reading(shared, false), Some((1000, 124, 74)));
    }

    #[test]
    fn what_user_space_cannot_know_is_left_to_the_kernel() {
        assert_eq!(reading(|page| page.index = 0, false), None);
        assert_eq!(reading(|page| page.capabilities = 0, false), None);
        assert_eq!(reading(|page| page.time_enabled = 100, false), None);
        #[cfg(not(target_arch = "aarch64"))]
        assert_eq!(reading(|page| page.index = PACKED_METRICS + 1, false), None);
    }
}
