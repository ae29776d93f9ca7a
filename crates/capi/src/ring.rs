//! `perf/mmap.h`: reading one ring, a record at a time.

use std::ffi::c_int;
use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, fence};
use std::sync::{Arc, Mutex};

use crate::boundary::{Errno, INVALID, Result, guard, lock, or_errno, or_negated};
use crate::mapping::Mapping;

const HEADER: usize = 8;
const SIZE_IN_HEADER: usize = 6;

pub struct Ring {
    overwrite: bool,
    next: AtomicPtr<Ring>,
    reader: Mutex<Reader>,
}

/// Positions count bytes without wrapping at the ring's end. In a ring that is overwritten the
/// kernel counts down, so reading upwards from its head gives the newest record first.
struct Reader {
    /// `None` once every writer has gone and every record has been consumed.
    mapping: Option<Mapping>,
    writers: usize,
    position: u64,
    /// In a ring that is overwritten: the head at the start of this pass, and after the last.
    newest: u64,
    seen: u64,
    /// A record that runs over the end, in one piece.
    joined: Vec<u64>,
}

impl Ring {
    pub fn new(mapping: Mapping, overwrite: bool) -> Self {
        let reader = Reader {
            mapping: Some(mapping),
            writers: 0,
            position: 0,
            newest: 0,
            seen: 0,
            joined: Vec::new(),
        };
        Self {
            overwrite,
            next: AtomicPtr::default(),
            reader: Mutex::new(reader),
        }
    }

    pub fn is_overwritten(&self) -> bool {
        self.overwrite
    }

    pub fn next(&self) -> *const Self {
        self.next.load(Relaxed)
    }

    pub fn set_next(&self, next: &Arc<Self>) {
        self.next.store(Arc::as_ptr(next).cast_mut(), Relaxed);
    }

    pub fn add_writer(&self) {
        lock(&self.reader).writers += 1;
    }

    pub fn remove_writer(&self) {
        lock(&self.reader).writers -= 1;
    }
}

impl Reader {
    fn mapping(&self) -> Result<&Mapping> {
        self.mapping.as_ref().ok_or(Errno(libc::ENOENT))
    }

    fn head(&self) -> Result<u64> {
        // Only a relaxed load is allowed on a read-only page.
        let head = self.mapping()?.head().load(Relaxed);
        fence(Acquire);
        Ok(head)
    }

    /// How many bytes from `position` on hold records.
    fn available(&self, overwrite: bool) -> Result<u64> {
        let size = self.mapping()?.data_size() as u64;
        Ok(if overwrite {
            let fresh = self.seen.wrapping_sub(self.newest).min(size);
            fresh.saturating_sub(self.position.wrapping_sub(self.newest))
        } else {
            self.head()?.wrapping_sub(self.position).min(size)
        })
    }

    fn next_record(&mut self, overwrite: bool) -> Option<NonNull<u8>> {
        let available = self.available(overwrite).ok()? as usize;
        if available < HEADER {
            return None;
        }
        let mapping = self.mapping.as_ref()?;
        let (data, ring_size) = (mapping.data(), mapping.data_size());
        let offset = (self.position % ring_size as u64) as usize;
        // SAFETY: records are multiples of 8 bytes, as is checked below, so a header never wraps.
        let size = usize::from(unsafe {
            data.add(offset + SIZE_IN_HEADER)
                .cast::<u16>()
                .read_volatile()
        });
        if !(HEADER..=available).contains(&size) || !size.is_multiple_of(8) {
            return None;
        }
        self.position = self.position.wrapping_add(size as u64);
        let before_end = ring_size - offset;
        if size <= before_end {
            return NonNull::new(data.wrapping_add(offset));
        }
        self.joined.resize(size / 8, 0);
        let joined = self.joined.as_mut_ptr().cast::<u8>();
        // SAFETY: the two parts lie in the ring, and together fill `joined`.
        unsafe {
            joined.copy_from(data.add(offset), before_end);
            joined.add(before_end).copy_from(data, size - before_end);
        }
        NonNull::new(joined)
    }
}

#[unsafe(no_mangle)]
extern "C" fn perf_mmap__read_init(ring: Option<&Ring>) -> c_int {
    or_negated(|| {
        let ring = ring.ok_or(INVALID)?;
        let mut reader = lock(&ring.reader);
        let head = reader.head()?;
        if ring.overwrite {
            (reader.newest, reader.position) = (head, head);
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn perf_mmap__read_event(ring: Option<&Ring>) -> *mut u8 {
    let record = guard(None, || lock(&ring?.reader).next_record(ring?.overwrite));
    record.map_or(ptr::null_mut(), NonNull::as_ptr)
}

#[unsafe(no_mangle)]
extern "C" fn perf_mmap__consume(ring: Option<&Ring>) {
    or_errno(|| {
        let ring = ring.ok_or(INVALID)?;
        let mut reader = lock(&ring.reader);
        if !ring.overwrite {
            reader.mapping()?.tail().store(reader.position, Release);
        }
        let read_up_to = if ring.overwrite {
            reader.seen
        } else {
            reader.position
        };
        if reader.writers == 0 && reader.head()? == read_up_to {
            reader.mapping = None;
        }
        Ok(())
    });
}

#[unsafe(no_mangle)]
extern "C" fn perf_mmap__read_done(ring: Option<&Ring>) {
    or_errno(|| {
        let mut reader = lock(&ring.ok_or(INVALID)?.reader);
        // Records that arrived during this pass are left for the next.
        reader.seen = reader.newest;
        Ok(())
    });
}
