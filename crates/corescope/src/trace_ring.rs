//! The AUX area: the buffer that tracing hardware fills, beside a ring of records.

use std::ffi::c_void;
use std::io;
use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering;

use corescope_perfdata::auxtrace::Clock;
use rustix::mm::munmap;

use crate::descriptor::Descriptor;
use crate::laps::Laps;
use crate::ring::{Ring, map_shared};
use crate::user_page::read_clock;

/// Offsets in the control page.
const AUX_HEAD: usize = 1056;
const AUX_TAIL: usize = 1064;
const AUX_OFFSET: usize = 1072;
const AUX_SIZE: usize = 1080;

/// How the hardware fills an AUX area.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Filling {
    /// The kernel stops it when the area is full.
    UntilFull,
    /// It goes round and round, and the head counts its bytes.
    Overwriting,
    /// Likewise, but the head starts again with each lap.
    OverwritingWithWrappedHead,
}

/// A mapped AUX area.
pub struct TraceRing {
    records: Ring,
    area: NonNull<c_void>,
    size: usize,
    /// The head at the last copy.
    taken: u64,
    laps: Option<Laps>,
}

// SAFETY: the mapping belongs to the process, and only `&mut self` moves the tail.
unsafe impl Send for TraceRing {}

impl TraceRing {
    /// `records` is the descriptor's own ring, and `size` a power of two of at least a page.
    pub fn map(
        descriptor: &Descriptor,
        records: Ring,
        size: usize,
        filling: Filling,
    ) -> io::Result<Self> {
        let offset = records.mapped_size();
        records
            .position(AUX_OFFSET)
            .store(offset as u64, Ordering::Relaxed);
        records
            .position(AUX_SIZE)
            .store(size as u64, Ordering::Relaxed);
        // A read-only mapping is how the kernel is asked to overwrite.
        let area = map_shared(descriptor, offset, size, filling == Filling::UntilFull)?;
        Ok(Self {
            records,
            area,
            size,
            taken: 0,
            laps: (filling == Filling::OverwritingWithWrappedHead).then(|| Laps::new(size)),
        })
    }

    /// The ring that tells of each stretch of trace.
    pub fn records(&mut self) -> &mut Ring {
        &mut self.records
    }

    /// How the hardware's timestamps become times, if the kernel says.
    pub fn clock(&self) -> Option<Clock> {
        // SAFETY: the ring keeps its control page mapped.
        unsafe { read_clock(self.records.control()) }
    }

    /// Copies the latest `limit` bytes at most that are new, and frees all. Gives their offset too.
    /// Hardware that overwrites must have been stopped.
    pub fn take(&mut self, limit: usize) -> Option<(u64, Vec<u8>)> {
        let mut head = self.records.position(AUX_HEAD).load(Ordering::Acquire);
        if let Some(mut laps) = self.laps.take() {
            head = laps.total(head, |end, length| self.before(end, length));
            self.laps = Some(laps);
        }
        let length = head
            .wrapping_sub(self.taken)
            .min(limit.min(self.size) as u64) as usize;
        if length == 0 {
            return None;
        }
        let bytes = self.before(head, length);
        self.taken = head;
        self.records
            .position(AUX_TAIL)
            .store(head, Ordering::Release);
        Some((head.wrapping_sub(length as u64), bytes))
    }

    /// The `length` bytes that end at `end`, or a whole ring's if that is less.
    fn before(&self, end: u64, length: usize) -> Vec<u8> {
        let length = length.min(self.size);
        let start = (end.wrapping_sub(length as u64) % self.size as u64) as usize;
        let first = length.min(self.size - start);
        let (area, mut bytes) = (self.area.as_ptr().cast::<u8>(), vec![0; length]);
        // SAFETY: both parts lie in the mapping, and together they fill `bytes`. Nothing writes
        // between the tail and the head, or anywhere once the hardware is stopped.
        unsafe {
            ptr::copy_nonoverlapping(area.add(start), bytes.as_mut_ptr(), first);
            ptr::copy_nonoverlapping(area, bytes.as_mut_ptr().add(first), length - first);
        }
        bytes
    }
}

impl Drop for TraceRing {
    fn drop(&mut self) {
        if self.records.is_mapped_here() {
            // SAFETY: this is the whole mapping, and only copies of it have been given out.
            let _ = unsafe { munmap(self.area.as_ptr(), self.size) };
        }
    }
}
