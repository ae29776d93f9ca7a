//! The buffer through which the kernel hands over an event's records.

use std::ffi::c_void;
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicU64, Ordering};

use corescope_perfdata::{Endian, Record};
use rustix::mm::munmap;

use crate::descriptor::Descriptor;

/// Offsets in the control page.
const DATA_HEAD: usize = 1024;
const DATA_TAIL: usize = 1032;
const RECORDS_READ_AHEAD: usize = 8;

/// A mapped ring. The kernel drops new records, and counts them, while it is full.
pub struct Ring {
    control: NonNull<c_void>,
    page_size: usize,
    size: usize,
    /// A record that runs over the end, in one piece.
    joined: Vec<u8>,
    process: u32,
}

// SAFETY: the mapping belongs to the process, and only `&mut self` moves the tail.
unsafe impl Send for Ring {}

pub(crate) fn map_shared(
    descriptor: &Descriptor,
    offset: usize,
    size: usize,
    is_writable: bool,
) -> io::Result<NonNull<c_void>> {
    let access = libc::PROT_READ | if is_writable { libc::PROT_WRITE } else { 0 };
    let fd = descriptor.as_fd().as_raw_fd();
    // SAFETY: the kernel picks the address, so nothing is replaced.
    let address = unsafe {
        libc::mmap(
            ptr::null_mut(),
            size,
            access,
            libc::MAP_SHARED,
            fd,
            offset as libc::off_t,
        )
    };
    if address == libc::MAP_FAILED {
        return Err(io::Error::last_os_error());
    }
    NonNull::new(address).ok_or(io::ErrorKind::AddrNotAvailable.into())
}

impl Ring {
    /// `size` must be a power of two, of at least a page.
    pub fn map(descriptor: &Descriptor, size: usize) -> io::Result<Self> {
        let page_size = rustix::param::page_size();
        let control = map_shared(descriptor, 0, page_size + size, true)?;
        Ok(Self {
            control,
            page_size,
            size,
            joined: Vec::new(),
            process: std::process::id(),
        })
    }

    /// A forked child does not get the mapping, and may have something else at its address.
    pub(crate) fn is_mapped_here(&self) -> bool {
        self.process == std::process::id()
    }

    pub(crate) fn control(&self) -> NonNull<c_void> {
        self.control
    }

    /// With the control page.
    pub(crate) fn mapped_size(&self) -> usize {
        self.page_size + self.size
    }

    pub(crate) fn position(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: all callers' offsets are aligned words of the control page, which lives as long as
        // `self`, and the kernel reads and writes each of them whole.
        unsafe { AtomicU64::from_ptr(self.control.as_ptr().byte_add(offset).cast()) }
    }

    /// The bytes from `tail` up to `head`, or to the end of the ring if that comes first.
    ///
    /// # Safety
    ///
    /// The kernel must have published `head`, and the result must not be used once the tail has
    /// moved past it.
    unsafe fn unread<'a>(&self, tail: u64, head: u64) -> &'a [u8] {
        let start = tail as usize & (self.size - 1);
        let length = head.wrapping_sub(tail).min((self.size - start) as u64) as usize;
        // SAFETY: the range lies in the mapping, and the kernel leaves it alone until the tail moves.
        unsafe {
            std::slice::from_raw_parts(
                self.control
                    .as_ptr()
                    .byte_add(self.page_size + start)
                    .cast(),
                length,
            )
        }
    }

    /// The share of the ring that holds unread records.
    pub fn fullness(&self) -> f64 {
        let [head, tail] =
            [DATA_HEAD, DATA_TAIL].map(|it| self.position(it).load(Ordering::Relaxed));
        head.wrapping_sub(tail) as f64 / self.size as f64
    }

    /// Visits the records that are there now, in place, and frees each afterwards.
    pub fn drain(&mut self, mut visit: impl FnMut(Record<'_>)) {
        let head = self.position(DATA_HEAD).load(Ordering::Acquire);
        let mut tail = self.position(DATA_TAIL).load(Ordering::Relaxed);
        while tail != head {
            // SAFETY: `head` was just read, and the tail is stored after the last use.
            let mut bytes = unsafe { self.unread(tail, head) };
            // Records mostly have one size, so this overlaps the cache misses of their headers.
            while let Some(record) = Record::at(bytes, Endian::NATIVE) {
                let size = record.bytes.len();
                std::hint::black_box(bytes.get(RECORDS_READ_AHEAD * size).copied());
                visit(record);
                (bytes, tail) = (&bytes[size..], tail.wrapping_add(size as u64));
                self.position(DATA_TAIL).store(tail, Ordering::Release);
            }
            if !bytes.is_empty() {
                // SAFETY: as above.
                let wrapped = unsafe { self.unread(tail.wrapping_add(bytes.len() as u64), head) };
                self.joined.clear();
                self.joined.extend_from_slice(bytes);
                self.joined
                    .extend_from_slice(&wrapped[..wrapped.len().min(u16::MAX.into())]);
                let record = Record::at(&self.joined, Endian::NATIVE);
                tail = record.map_or(head, |record| tail.wrapping_add(record.bytes.len() as u64));
                record.map(&mut visit);
                self.position(DATA_TAIL).store(tail, Ordering::Release);
            }
        }
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        if self.is_mapped_here() {
            // SAFETY: this is the whole mapping, and no record outlives `drain`.
            let _ = unsafe { munmap(self.control.as_ptr(), self.mapped_size()) };
        }
    }
}
