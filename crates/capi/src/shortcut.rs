//! The control page of an event's first slot, where a read finds it in the fewest instructions.

use std::ffi::c_void;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::atomic::{AtomicI32, AtomicPtr};

use crate::slot::Slot;
use crate::thread;
use crate::thread_map::ANY_THREAD;

/// C may not map, unmap or close an event while another thread reads it.
pub struct Shortcut {
    thread: AtomicI32,
    page: AtomicPtr<c_void>,
}

impl Shortcut {
    pub fn none() -> Self {
        Self {
            thread: ANY_THREAD.into(),
            page: AtomicPtr::default(),
        }
    }

    pub fn lead_to(&self, slot: Option<&Slot>) {
        self.thread.store(ANY_THREAD, Relaxed);
        if let Some((slot, page)) = slot.zip(slot.and_then(Slot::page)) {
            self.page.store(page.as_ptr(), Relaxed);
            self.thread.store(slot.thread(), Release);
        }
    }

    /// Only for the thread that the event counts.
    #[inline(always)]
    pub fn page(&self) -> Option<NonNull<c_void>> {
        let is_own = thread::is_current(self.thread.load(Relaxed));
        // SAFETY: a real thread is stored only after a page, and no caller is `ANY_THREAD`.
        is_own.then(|| unsafe { NonNull::new_unchecked(self.page.load(Relaxed)) })
    }
}
