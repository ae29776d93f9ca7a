//! Work whose cost is known.

use std::ptr;
use std::sync::{Mutex, MutexGuard, PoisonError};

use corescope::{Counter, Delivery, Listener, Overflow};
use corescope_testkit::{announce_skip, may_count};

pub const DELIVERIES: [Delivery; 4] = [
    Delivery::RealTime,
    Delivery::SIGIO,
    Delivery::SigTrap,
    Delivery::Descriptor,
];

/// Signals and descriptors belong to the process, so the tests take turns.
pub fn turn() -> Option<MutexGuard<'static, ()>> {
    static TURN: Mutex<()> = Mutex::new(());
    may_count().then(|| TURN.lock().unwrap_or_else(PoisonError::into_inner))
}

pub fn is_in_guest() -> bool {
    std::env::var_os("CORESCOPE_TEST_IN_GUEST").is_some()
}

/// Exact counts of instructions, system-wide modes and sysctls are for the guest.
pub fn turn_in_guest() -> Option<MutexGuard<'static, ()>> {
    if !is_in_guest() {
        announce_skip(
            "to run in the guest, as guest::the_whole_suite_passes_on_an_emulated_pmu has it do",
        );
    }
    turn().filter(|_| is_in_guest())
}

pub fn has_pmu() -> bool {
    Counter::new("cycles:u").is_ok()
}

/// Fresh pages, each of which faults once.
pub struct Pages {
    start: usize,
    count: usize,
    touched: usize,
}

impl Pages {
    pub fn new(count: usize) -> Self {
        let size = (count + 1) * rustix::param::page_size();
        // SAFETY: the kernel picks the address, and the advice is for that mapping.
        let start = unsafe {
            let start = libc::mmap(
                ptr::null_mut(),
                size,
                libc::PROT_READ | libc::PROT_WRITE,
                libc::MAP_PRIVATE | libc::MAP_ANONYMOUS,
                -1,
                0,
            );
            assert_ne!(start, libc::MAP_FAILED);
            libc::madvise(start, size, libc::MADV_NOHUGEPAGE);
            start as usize
        };
        let mut pages = Self {
            start,
            count: count + 1,
            touched: 0,
        };
        pages.touch(1);
        pages
    }

    pub fn next_address(&self) -> usize {
        self.start + self.touched * rustix::param::page_size()
    }

    #[inline(never)]
    pub fn touch(&mut self, count: usize) {
        assert!(self.touched + count <= self.count);
        for _ in 0..count {
            // SAFETY: the address is inside the mapping.
            unsafe { (self.next_address() as *mut u8).write_volatile(1) };
            self.touched += 1;
        }
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: this is the whole mapping.
        unsafe { libc::munmap(self.start as _, self.count * rustix::param::page_size()) };
    }
}

/// On arm64 and x86-64, exactly two instructions for each iteration.
#[inline(never)]
pub fn spin(iterations: u64) {
    #[cfg(target_arch = "aarch64")]
    // SAFETY: the loop touches only its own register.
    unsafe {
        std::arch::asm!("2: subs {0}, {0}, 1", "b.ne 2b", inout(reg) iterations => _);
    }
    #[cfg(target_arch = "x86_64")]
    // SAFETY: as above.
    unsafe {
        std::arch::asm!("2: sub {0}, 1", "jnz 2b", inout(reg) iterations => _);
    }
    #[cfg(not(any(target_arch = "aarch64", target_arch = "x86_64")))]
    (0..iterations).for_each(|step| _ = std::hint::black_box(step));
}

pub fn heard(listener: &Listener) -> Vec<Overflow> {
    std::iter::from_fn(|| listener.try_next().unwrap()).collect()
}

pub fn stops(listener: &Listener) -> Vec<bool> {
    heard(listener)
        .iter()
        .map(|overflow| overflow.stopped)
        .collect()
}

pub fn own_thread() -> u32 {
    rustix::thread::gettid().as_raw_pid() as u32
}

/// The CPUs that this thread may run on.
pub fn allowed_cpus() -> Vec<u32> {
    let allowed = rustix::thread::sched_getaffinity(None).unwrap();
    (0..rustix::thread::CpuSet::MAX_CPU)
        .filter(|cpu| allowed.is_set(*cpu))
        .map(|cpu| cpu as u32)
        .collect()
}

pub fn move_to(cpu: u32) {
    let mut only = rustix::thread::CpuSet::new();
    only.set(cpu as usize);
    rustix::thread::sched_setaffinity(None, &only).unwrap();
}

/// Code and stack fault in as they are first used, which adds a few.
#[track_caller]
pub fn assert_about(count: corescope::Count, expected: u64, slack: u64) {
    assert!(
        matches!(count, corescope::Count::Measured(value) if (expected..=expected + slack).contains(&value)),
        "{count} is not {expected}"
    );
}
