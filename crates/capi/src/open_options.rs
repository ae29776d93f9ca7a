//! Opening events with `struct perf_evsel_open_opts`.

use std::ffi::{c_int, c_ulong};
use std::mem::offset_of;

use crate::boundary::{INVALID, Result, or_negated};
use crate::cpu_map::CpuMap;
use crate::evlist::Evlist;
use crate::evsel::Evsel;
use crate::message::refuse;
use crate::signal::Delivery;
use crate::thread_map::ThreadMap;

/// A size beyond this is a mistake, not a later version.
const LARGEST: usize = 4096;

#[repr(C)]
#[derive(Default)]
struct Options<'a> {
    size: usize,
    open_flags: c_ulong,
    fcntl_flags: c_int,
    signal: c_int,
    owner_type: c_int,
    handler: Option<&'a libc::sigaction>,
}

impl<'a> Options<'a> {
    /// Fields that the caller's version lacks are zero, and those that ours lacks must be.
    ///
    /// # Safety
    ///
    /// `source` is null, or points to as many bytes as its first field says.
    unsafe fn copy(source: *const Self) -> Result<Self> {
        let mut options = Self::default();
        if source.is_null() {
            return Ok(options);
        }
        // SAFETY: the caller's promise.
        let size = unsafe { source.cast::<usize>().read() };
        let splits_pointer = (offset_of!(Self, handler) + 1..size_of::<Self>()).contains(&size);
        if !(size_of::<usize>()..=LARGEST).contains(&size) || splits_pointer {
            return Err(refuse(
                INVALID,
                c"set sz to the size of struct perf_evsel_open_opts",
            ));
        }
        let (source, known) = (source.cast::<u8>(), size.min(size_of::<Self>()));
        // SAFETY: the caller's promise, and no more than our own size is written.
        let unknown = unsafe {
            (&raw mut options).cast::<u8>().copy_from(source, known);
            std::slice::from_raw_parts(source.add(known), size - known)
        };
        if unknown.iter().any(|&byte| byte != 0) {
            return Err(refuse(
                INVALID,
                c"the options use a field that this library lacks",
            ));
        }
        Ok(options)
    }

    fn delivery(&self) -> Result<Option<Delivery<'a>>> {
        let wanted =
            self.signal != 0 || self.handler.is_some() || self.fcntl_flags & libc::O_ASYNC != 0;
        if !wanted && self.owner_type != 0 {
            return Err(refuse(INVALID, c"owner_type needs a signal"));
        }
        wanted
            .then(|| Delivery::new(self.owner_type, self.signal, self.handler))
            .transpose()
    }

    /// Applies all but the open flags to events that have just been opened.
    fn apply(&self, evsels: &[&Evsel]) -> Result {
        if let Some(delivery) = self.delivery()? {
            // Events that only count may stand beside one that samples.
            let samples = |evsel: &Evsel| evsel.head().period != 0;
            let any_samples = evsels.iter().any(|evsel| samples(evsel));
            for evsel in evsels.iter().filter(|evsel| samples(evsel) || !any_samples) {
                delivery.arm(evsel, None)?;
            }
        }
        let flags = self.fcntl_flags & !libc::O_ASYNC;
        for evsel in evsels.iter().filter(|_| flags != 0) {
            evsel
                .open_slots(None)?
                .try_for_each(|slot| slot.change_status_flags(|before| before | flags))?;
        }
        Ok(())
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn perf_evsel__open_opts(
    evsel: Option<&Evsel>,
    cpus: Option<&CpuMap>,
    threads: Option<&ThreadMap>,
    options: *const Options<'_>,
) -> c_int {
    or_negated(|| {
        // SAFETY: C passes options or null.
        let (evsel, options) = (evsel.ok_or(INVALID)?, unsafe { Options::copy(options) }?);
        evsel.open(cpus, threads, options.open_flags)?;
        options.apply(&[evsel]).inspect_err(|_| evsel.close())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn perf_evlist__open_opts(
    list: Option<&Evlist>,
    options: *const Options<'_>,
) -> c_int {
    or_negated(|| {
        // SAFETY: C passes options or null.
        let (list, options) = (list.ok_or(INVALID)?, unsafe { Options::copy(options) }?);
        list.open(options.open_flags)?;
        let applied = options.apply(
            &list
                .evsels()
                .iter()
                .map(|evsel| &**evsel)
                .collect::<Vec<_>>(),
        );
        applied.inspect_err(|_| list.close())
    })
}
