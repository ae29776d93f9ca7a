//! A counter's control page, which only the thread that it counts may use.

use std::cell::Cell;
use std::ffi::c_void;
use std::ptr::{self, NonNull};
use std::sync::Once;
use std::sync::atomic::{AtomicU64, Ordering};

use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};

use crate::count::Reading;
use crate::descriptor::Descriptor;
use crate::user_page::{read_unshared, read_user_page};

thread_local! {
    /// Unlike the kernel's IDs, these are never used twice. 0 is a thread that has none.
    static THREAD: Cell<u64> = const { Cell::new(0) };
}

fn thread_number() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    static AT_FORK: Once = Once::new();
    // A forked child has none of the pages.
    extern "C" fn forget() {
        THREAD.set(0);
    }
    // SAFETY: the handler only writes a thread-local word.
    AT_FORK.call_once(|| unsafe {
        libc::pthread_atfork(None, None, Some(forget));
    });
    if THREAD.get() == 0 {
        THREAD.set(NEXT.fetch_add(1, Ordering::Relaxed));
    }
    THREAD.get()
}

#[derive(Debug)]
pub(super) struct ControlPage {
    address: NonNull<c_void>,
    thread: u64,
    process: u32,
}

// SAFETY: other threads never read the page, and any thread may unmap it.
unsafe impl Send for ControlPage {}
// SAFETY: as above.
unsafe impl Sync for ControlPage {}

impl ControlPage {
    /// `descriptor` must count the calling thread alone.
    pub fn map(descriptor: &Descriptor) -> Option<Self> {
        let size = rustix::param::page_size();
        // SAFETY: the kernel picks the address, so nothing is replaced.
        let address = unsafe {
            mmap(
                ptr::null_mut(),
                size,
                ProtFlags::READ,
                MapFlags::SHARED,
                descriptor,
                0,
            )
        };
        Some(Self {
            address: NonNull::new(address.ok()?)?,
            thread: thread_number(),
            process: std::process::id(),
        })
    }

    #[inline(always)]
    pub fn read_unshared(&self) -> Option<Reading> {
        // SAFETY: the page is mapped, and this is the thread that its event counts.
        (THREAD.get() == self.thread).then(|| unsafe { read_unshared(self.address) })?
    }

    pub fn read(&self) -> Option<Reading> {
        // SAFETY: the page is mapped, and this is the thread that its event counts.
        (THREAD.get() == self.thread).then(|| unsafe { read_user_page(self.address) })?
    }
}

impl Drop for ControlPage {
    fn drop(&mut self) {
        if self.process == std::process::id() {
            // SAFETY: this is the whole mapping, and nothing borrows from it.
            let _ = unsafe { munmap(self.address.as_ptr(), rustix::param::page_size()) };
        }
    }
}
