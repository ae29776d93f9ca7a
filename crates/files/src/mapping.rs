//! Read-only mappings of files that another process may truncate.
//!
//! Reading a mapped page beyond the end of its file raises SIGBUS. The first mapping installs a
//! handler, which puts zeros in place of such pages and passes every other SIGBUS on.

use std::fs::File;
use std::io;
use std::ops::Deref;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Mutex, OnceLock, PoisonError};

use libc::{c_int, c_void};
use memmap2::{Mmap, MmapOptions, UncheckedAdvice};
use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous};

/// The addresses of one live mapping. It is vacant while `end` is 0.
#[derive(Default)]
struct Slot {
    start: AtomicUsize,
    end: AtomicUsize,
}

/// The handler reads this without a lock.
static SLOTS: boxcar::Vec<Slot> = boxcar::Vec::new();
static VACANT_SLOTS: Mutex<Vec<usize>> = Mutex::new(Vec::new());
static PREVIOUS_HANDLER: OnceLock<libc::sigaction> = OnceLock::new();
static WAS_CUT: AtomicBool = AtomicBool::new(false);

/// Whether any mapping's file has shrunk under its reader, which then read zeros.
pub fn any_mapping_was_cut() -> bool {
    WAS_CUT.load(Ordering::Relaxed)
}

/// Bytes of a file. Their readers must take them for untrusted, as the file may still change.
#[derive(Debug)]
pub struct Mapping {
    bytes: Mmap,
    slot: usize,
}

impl Mapping {
    pub fn whole(file: &File) -> io::Result<Self> {
        Self::new(file, &MmapOptions::new())
    }

    /// A part that is about to be read, so its pages are mapped at once.
    pub fn window(file: &File, offset: u64, size: usize) -> io::Result<Self> {
        Self::new(file, MmapOptions::new().offset(offset).len(size).populate())
    }

    fn new(file: &File, options: &MmapOptions) -> io::Result<Self> {
        PREVIOUS_HANDLER.get_or_init(install_handler);
        // SAFETY: the mapping is only read, as bytes whose every value is expected, and the
        // handler keeps it readable if the file shrinks.
        let bytes = unsafe { options.map(file)? };
        let vacant = VACANT_SLOTS
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .pop();
        let slot = vacant.unwrap_or_else(|| SLOTS.push(Slot::default()));
        let range = bytes.as_ptr_range();
        SLOTS[slot]
            .start
            .store(range.start as usize, Ordering::SeqCst);
        SLOTS[slot].end.store(range.end as usize, Ordering::SeqCst);
        Ok(Self { bytes, slot })
    }

    /// Stops its pages from counting as resident until they are read again.
    pub fn release_pages(&self) {
        // SAFETY: the mapping is never written, so dropped pages come back with the same contents.
        // Failure only costs memory.
        let _ = unsafe { self.bytes.unchecked_advise(UncheckedAdvice::DontNeed) };
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        SLOTS[self.slot].end.store(0, Ordering::SeqCst);
        let mut vacant = VACANT_SLOTS.lock().unwrap_or_else(PoisonError::into_inner);
        vacant.push(self.slot);
    }
}

impl Deref for Mapping {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.bytes
    }
}

impl AsRef<[u8]> for Mapping {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

/// Returns the action that it replaces.
fn install_handler() -> libc::sigaction {
    // SAFETY: all zeros are a valid `sigaction`, both pointers are to locals, and the handler is
    // async-signal-safe.
    unsafe {
        let (mut ours, mut previous): (libc::sigaction, libc::sigaction) = std::mem::zeroed();
        ours.sa_sigaction = on_bus_error as *const () as libc::sighandler_t;
        ours.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
        libc::sigaction(libc::SIGBUS, &ours, &mut previous);
        previous
    }
}

extern "C" fn on_bus_error(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes a valid `info` under SA_SIGINFO.
    let (code, address) = unsafe { ((*info).si_code, (*info).si_addr() as usize) };
    if code == libc::BUS_ADRERR && replace_with_zeros(address).is_some() {
        return WAS_CUT.store(true, Ordering::Relaxed);
    }
    let previous = PREVIOUS_HANDLER.get();
    let (handler, flags) = previous.map_or((libc::SIG_DFL, 0), |it| (it.sa_sigaction, it.sa_flags));
    // SAFETY: the previous handler is called in the way that its flags declare.
    unsafe {
        if handler == libc::SIG_DFL || handler == libc::SIG_IGN {
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        } else if flags & libc::SA_SIGINFO != 0 {
            let handler: extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void) =
                std::mem::transmute(handler);
            handler(signal, info, context);
        } else {
            std::mem::transmute::<libc::sighandler_t, extern "C" fn(c_int)>(handler)(signal);
        }
    }
}

/// From the page of `address` to the end of its mapping, if that is one of ours.
fn replace_with_zeros(address: usize) -> Option<()> {
    let end = SLOTS.iter().find_map(|(_, slot)| {
        let end = slot.end.load(Ordering::SeqCst);
        let start = slot.start.load(Ordering::SeqCst);
        // Another thread may be giving this slot to a new mapping.
        ((start..end).contains(&address) && slot.end.load(Ordering::SeqCst) == end).then_some(end)
    })?;
    let page = address & !(rustix::param::page_size() - 1);
    let flags = MapFlags::PRIVATE | MapFlags::FIXED;
    // SAFETY: these pages belong to a mapping that the faulting thread is borrowing, and their
    // part of the file is gone.
    let zeros = unsafe { mmap_anonymous(page as *mut c_void, end - page, ProtFlags::READ, flags) };
    zeros.ok().map(drop)
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn the_part_of_a_file_that_is_cut_off_reads_as_zeros() {
        let page = rustix::param::page_size();
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(&vec![7; 4 * page]).unwrap();
        let whole = Mapping::whole(&file).unwrap();
        let window = Mapping::window(&file, page as u64 + 5, 2 * page).unwrap();
        let sum = |bytes: &[u8]| bytes.iter().map(|it| usize::from(*it)).sum::<usize>();
        assert_eq!(sum(&whole), 7 * 4 * page);
        assert!(!any_mapping_was_cut());
        file.set_len(2 * page as u64).unwrap();
        assert_eq!(sum(std::hint::black_box(&whole)), 7 * 2 * page);
        assert_eq!(sum(&window), 7 * (page - 5));
        assert!(any_mapping_was_cut());
    }
}
