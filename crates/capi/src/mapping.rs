//! An event's mapped control page, and the pages of records behind it.

use std::ffi::{c_int, c_void};
use std::ptr::{self, NonNull};
use std::sync::atomic::AtomicU64;

use crate::attr::{Flag, Head};
use crate::boundary::{Errno, INVALID, Result};
use crate::cpu_map::ANY_CPU;
use crate::message::refuse;
use crate::slot::Slot;

/// Offsets in the control page.
const DATA_HEAD: usize = 1024;
const DATA_TAIL: usize = 1032;

pub struct Mapping {
    base: NonNull<c_void>,
    page_size: usize,
    data_size: usize,
    process: u32,
}

// SAFETY: the mapping belongs to the process, not to a thread.
unsafe impl Send for Mapping {}

impl Mapping {
    /// The kernel overwrites old records in a ring that is not `writable`.
    pub fn new(slot: &Slot, attr: &Head, pages: c_int, writable: bool) -> Result<Self> {
        let pages = usize::try_from(pages).ok();
        let pages = pages.filter(|pages| pages.count_ones() <= 1);
        let pages = pages.ok_or_else(|| refuse(INVALID, c"pages must be 0 or a power of two"))?;
        if attr.has(Flag::Inherit) && slot.cpu() == ANY_CPU {
            return Err(refuse(
                INVALID,
                c"an inherited event can be mapped only if it is opened on each CPU",
            ));
        }
        // SAFETY: the call has no preconditions.
        let page_size = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
        let length = (pages + 1).checked_mul(page_size).ok_or(INVALID)?;
        let access = libc::PROT_READ | if writable { libc::PROT_WRITE } else { 0 };
        let fd = slot.fd()?;
        // SAFETY: the kernel picks the address, so nothing is replaced.
        let base = unsafe { libc::mmap(ptr::null_mut(), length, access, libc::MAP_SHARED, fd, 0) };
        if base == libc::MAP_FAILED {
            return Err(Errno::last());
        }
        Ok(Self {
            base: NonNull::new(base).ok_or(INVALID)?,
            page_size,
            data_size: length - page_size,
            process: std::process::id(),
        })
    }

    pub fn control_page(&self) -> *mut c_void {
        self.base.as_ptr()
    }

    pub fn data(&self) -> *mut u8 {
        self.base.as_ptr().cast::<u8>().wrapping_add(self.page_size)
    }

    pub fn data_size(&self) -> usize {
        self.data_size
    }

    pub fn head(&self) -> &AtomicU64 {
        self.word(DATA_HEAD)
    }

    pub fn tail(&self) -> &AtomicU64 {
        self.word(DATA_TAIL)
    }

    fn word(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: both offsets are aligned words of the control page, which lives as long as `self`.
        unsafe { AtomicU64::from_ptr(self.base.as_ptr().byte_add(offset).cast()) }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // A forked child does not inherit the mapping, and may have something else at its address.
        if self.process == std::process::id() {
            // SAFETY: this is the whole mapping.
            unsafe { libc::munmap(self.base.as_ptr(), self.page_size + self.data_size) };
        }
    }
}
