//! An event's slots, by CPU and thread.

use std::ffi::c_int;
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{Arc, Mutex};

use crate::boundary::{Errno, INVALID, Result, lock};
use crate::slot::Slot;

pub struct Table {
    cpus: usize,
    threads: usize,
    slots: Vec<Slot>,
}

impl Table {
    pub fn slots(&self) -> &[Slot] {
        &self.slots
    }

    #[inline]
    pub fn on_cpu(&self, index: c_int) -> Result<&[Slot]> {
        let index = usize::try_from(index).ok().filter(|&i| i < self.cpus);
        Ok(&self.slots[index.ok_or(INVALID)? * self.threads..][..self.threads])
    }

    pub fn on_thread(&self, index: c_int) -> Result<impl Iterator<Item = &Slot>> {
        let index = usize::try_from(index).ok().filter(|&i| i < self.threads);
        Ok(self
            .slots
            .iter()
            .skip(index.ok_or(INVALID)?)
            .step_by(self.threads))
    }

    #[inline]
    pub fn slot(&self, cpu: c_int, thread: c_int) -> Option<&Slot> {
        self.on_cpu(cpu).ok()?.get(usize::try_from(thread).ok()?)
    }
}

/// The table in use. A signal handler on another thread may be searching one while the event is
/// closed, so each shape's table is kept, and used again, until the event is deleted.
#[derive(Default)]
pub struct Tables {
    current: AtomicPtr<Table>,
    kept: Mutex<Vec<Arc<Table>>>,
}

impl Tables {
    /// Async-signal-safe.
    #[inline]
    pub fn current(&self) -> Option<&Table> {
        // SAFETY: `kept` holds every table that was ever current, for as long as `self` lives.
        unsafe { self.current.load(Ordering::Acquire).as_ref() }
    }

    /// Makes a table of closed slots current.
    pub fn begin(&self, cpus: usize, threads: usize) -> Result<&Table> {
        let mut kept = lock(&self.kept);
        let known = kept
            .iter()
            .position(|t| (t.cpus, t.threads) == (cpus, threads));
        let index = known.unwrap_or(kept.len());
        if known.is_none() {
            let (mut slots, length) = (Vec::new(), cpus.saturating_mul(threads));
            slots
                .try_reserve_exact(length)
                .map_err(|_| Errno(libc::ENOMEM))?;
            slots.resize_with(length, Slot::closed);
            kept.push(Arc::new(Table {
                cpus,
                threads,
                slots,
            }));
        }
        self.current
            .store(Arc::as_ptr(&kept[index]).cast_mut(), Ordering::Release);
        self.current().ok_or(INVALID)
    }

    /// Closes every slot.
    pub fn end(&self) {
        if let Some(table) = self.current() {
            table.slots.iter().for_each(Slot::close);
        }
        self.current.store(ptr::null_mut(), Ordering::Release);
    }
}
